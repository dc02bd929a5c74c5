"""Tests of one operator with special constants, extreme values or long axes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from tosa_ref.conformance.generate.composed.record import (
    EITHER_PROFILE,
    EVERYTHING,
    ComposedTest,
    Drawn,
    Features,
    features_of,
)
from tosa_ref.conformance.operands import parts, singles, sources
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.parts import any_of, data_positions, ranks
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.dtypes import BF16, BOOL, FP32, INT8, INT32
from tosa_ref.ops import families
from tosa_ref.target import PROFILES, SPECS

_OUTER_AXES = -2, -3, -4


@cache
def rows(name: str) -> dict[str, tuple[Features, list[TypedOperator]]]:
    """By a label, the operator in each row of types, with the modes that need nothing more."""
    rows: dict[str, tuple[Features, list[TypedOperator]]] = {}
    for op in parts.offered(SPECS[0], EVERYTHING)[name]:
        types = [op.in_t, *map(op.input_t, data_positions(op)[1:2] * op.takes("weight")), op.out_t]
        mode = "_double_round" * (op.choices.get("rounding_mode") == "DOUBLE_ROUND")
        label = "_".join([name.lower(), *map(str, dict.fromkeys(types))]) + mode
        features, ops = rows.setdefault(label, (features_of(op), []))
        if features_of(op) == features:
            ops.append(op)
    return rows


def single_tests(name: str, label: str) -> Iterator[ComposedTest]:
    """The floats of extensions get the fewest, as compilers treat them like the others."""

    def test(what: str, draw_parts: Callable[..., Drawn], *arguments: object) -> ComposedTest:
        scenario = "sizes" if draw_parts is _sized_parts else "constants"
        drawn = partial(draw_parts, name, label, *arguments)
        return ComposedTest(f"{label}_{what}".lower(), (name,), scenario, features, drawn)

    features, (op, *_) = rows(name)[label]
    is_plain, is_elementwise = features <= {*PROFILES}, issubclass(op.node, families.Elementwise)
    positions, is_common = data_positions(op), is_plain or op.in_t.is_integer
    yield test("splats", _folded_parts)
    if is_common or not is_elementwise:
        yield test("long_axes", _sized_parts, 0, None)
    if len(positions) > 1 and (is_common or (is_elementwise and op.in_t is BF16)):
        for position in positions:
            what = op.argument(position).name + f"_{position}" * op.argument(0).variadic
            yield test(f"constant_{what}", _constant_parts, position)
        if is_plain and any(a.constant and not a.sizes for a in op.signature.inputs):
            dynamic = test("constant_and_dynamic", _dynamic_parts)
            yield dynamic._replace(features=(features or EITHER_PROFILE) | {"EXT-DYNAMIC"})
    if is_common and not (is_elementwise or op.node.moves_data or op.node.converts):
        yield test("extreme_values", _extreme_parts)
    if is_plain and op.in_t in (INT8, INT32, FP32, BOOL) and not is_elementwise:
        for position in positions[: 1 if op.node.moves_data else 2]:
            allowed = ranks(op, position)
            for axis in range(-1, -1 - (allowed[0] if len(allowed) == 1 else 3), -1):
                what = f"long_{op.argument(position).name}_axis_{axis}"
                yield test(what, _sized_parts, position, axis)


def _folded_parts(name: str, label: str, draw: Draw) -> Drawn:
    """Every operand is a constant: mostly splats, which have folds of their own."""
    features, ops = rows(name)[label]
    is_folded = issubclass(ops[0].node, families.Elementwise) and features.issubset(PROFILES)
    for kind in [sources.splat] * (20 if is_folded else 4) + [sources.edgy, sources.parameter]:
        yield partial(singles.folded, any_of(draw, ops)), kind
    yield partial(singles.folded_twice, any_of(draw, ops)), sources.varied


def _constant_parts(name: str, label: str, position: int, draw: Draw) -> Drawn:
    ops = rows(name)[label][1]
    values, is_layout = sources.notable(ops[0].input_t(position)), ops[0].node.moves_data
    if not issubclass(ops[0].node, families.Elementwise):
        values = values[: 2 if is_layout else 3]
    patterns: Sequence[Kind] = sources.PATTERNS
    if not ops[0].takes("weight") and name != "MATMUL":
        patterns = sources.nearly_splat, sources.powers_of_two, sources.diagonal, sources.tied
    # A constant may be broadcast or not, so those with the most rules are there twice.
    for kind in (*map(singles.filled_with, [*values, *values[:2]]), *patterns, sources.splat):
        yield partial(singles.with_constants, any_of(draw, ops), {position: kind}), sources.special


def _dynamic_parts(name: str, label: str, draw: Draw) -> Drawn:
    ops = rows(name)[label][1]
    for position, kind in itertools.product((0, 1), (sources.splat, sources.parameter)):
        part = partial(singles.with_constants, any_of(draw, ops), {position: kind}, dynamic=True)
        yield part, sources.varied


def _extreme_parts(name: str, label: str, draw: Draw) -> Drawn:
    """Small sizes, with the attributes that select kernels and the data that strains them."""
    ops = rows(name)[label][1]
    for kind in (sources.large, sources.extreme, sources.large, sources.special) * 4:
        yield partial(singles.with_constants, any_of(draw, ops), {}), kind
    if ops[0].in_t.is_integer:
        for axis in (-1, -1, -1, -2, -3, None) * 2:
            width = draw.choice(parts.LONG_SUMS)
            yield partial(singles.sized, any_of(draw, ops), 0, axis, width), sources.large


def _sized_parts(name: str, label: str, position: int, axis: int | None, draw: Draw) -> Drawn:
    """Without an axis: the last one, two at once, and each of the outer ones in turn."""
    features, ops = rows(name)[label]
    kinds = draw.shuffled([*[sources.varied] * 3, sources.special, sources.large, sources.tied])
    widths = parts.WIDTHS if features.issubset(PROFILES) else parts.WIDTHS[::2]
    times = 2 if name in parts.KERNELS and ops[0].in_t in (INT8, FP32) else 1
    for width, kind in [*zip(widths, kinds, strict=False)] * times:
        own = axis or (None if width in (16, 64, 128) else -1)
        yield partial(singles.sized, any_of(draw, ops), position, own, width), kind
    for outer in () if axis else _OUTER_AXES:
        width = draw.choice(widths)
        yield partial(singles.sized, any_of(draw, ops), 0, outer, width), sources.varied
