"""Tests of chains, constants and sizes. Each has a few parts, which are drawn independently.

The parts of a test have the same operators and needs, so one that a backend lacks hides no other.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from tosa_ref.conformance.operands import chains, fusion, idioms, parts, singles, sources, webs
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.chains import Link
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.parts import Part, any_of, data_positions, ranks
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BF16, BOOL, FP16, FP32, INT8, INT16, INT32, DType
from tosa_ref.errors import TosaError
from tosa_ref.ops import OPERATORS, families
from tosa_ref.ops.signature import ANY_PROFILE
from tosa_ref.target import EXTENSIONS, PROFILES, SPECS, Need, Target

Features = frozenset[str]
Drawn = Iterator[tuple[Part, Kind]]

CHAINS = "chains"  # their folder

_TRIES, _LAST_TRIES = 6, 2000
_FUSIONS = 40  # for each time that an operator is in `fusion.CORES`
_EVERYTHING = frozenset({*PROFILES, *EXTENSIONS})
_ANY_PROFILE = frozenset(PROFILES[:1])  # stands for either
_KINDS = (
    sources.special,
    sources.varied,
    sources.edgy,
    sources.negative,
    sources.special,
    sources.tied,
    sources.varied,
)
_CONVERTED = sources.edgy, sources.varied, sources.special, sources.varied, sources.varied
_GLUE = {
    "PRO-INT": ("RESHAPE", "ADD", "CLAMP", "CAST", "RESCALE"),
    "PRO-FP": ("RESHAPE", "ADD", "CLAMP", "CAST"),
}
_IDIOM_TYPES = (
    (INT8, "PRO-INT"),
    (INT32, "PRO-INT"),
    (FP32, "PRO-FP"),
    (INT8, "PRO-INT EXT-DOUBLEROUND"),
    (INT16, "PRO-INT EXT-INT16"),
    (FP16, "PRO-FP"),
)


class ComposedTest(NamedTuple):
    name: str
    ops: tuple[str, ...]
    scenario: str  # "pair", "idiom", "web", "fusion", "constants" or "sizes"
    features: Features  # that a backend needs, all of them
    draw_parts: Callable[[Draw], Drawn]
    rule: str = ""  # none is negative

    @property
    def op(self) -> str:
        """The operator under test. A chain has none."""
        return self.ops[0] if len(self.ops) == 1 else ""

    @property
    def path(self) -> str:
        return f"{self.op.lower() or CHAINS}/{self.name}"

    @property
    def needs(self) -> tuple[Need, ...]:
        return (Need.parse(" and ".join(sorted(self.features)) or ANY_PROFILE),)

    def case(
        self, seed: int, attempt: int = 0, within: Target | None = None, one_part: bool = False
    ) -> TestCase:
        """A part that cannot be drawn is left out: not every result can be a shift, or an index."""
        draw = Draw(seed, self.name + "+" * attempt)
        either = frozenset(sorted(within.profiles)[-1:]) if within else _ANY_PROFILE
        sketch = Sketch(draw, parts.target_of(SPECS[0], self.features or either, within))
        drawn, must_show = list(self.draw_parts(draw)), self.scenario != "constants"
        for part, kind in drawn:
            if parts.add_part(sketch, part, kind, _TRIES, must_show) and one_part:
                break
        tries = 0 if within else _LAST_TRIES  # a target file can rule every part out
        if sketch.steps or any(parts.add_part(sketch, *each, tries) for each in drawn):
            return sketch.test()
        raise TosaError("no part of it could be drawn")


def composed_tests(ops: Collection[str], size: str) -> Iterator[ComposedTest]:
    """Those that have one of `ops`, or all. They are the same whatever the target."""
    every = parts.offered(SPECS[0], _EVERYTHING)
    wanted = set(ops or every)
    rows = ((name, label) for name in every if name in wanted for label in _rows(name))
    alone = itertools.chain.from_iterable(itertools.starmap(_single_tests, rows))
    pairs = (
        test
        for pair in itertools.product(every, repeat=2)
        if wanted.intersection(pair) and (size != "smoke" or pair in _SMOKE_PAIRS)
        for test in _pair_tests(pair[0], pair[1], size == "full")
    )
    longer = _idiom_tests(wanted, size), _web_tests(wanted), _fusion_tests(wanted)
    for test in itertools.chain(alone, pairs, *longer):
        if size != "smoke" or test.name in _SMOKE:
            yield test


_SMOKE_PAIRS = ("CONV2D", "RESCALE"), ("PAD", "AVG_POOL2D"), ("CLAMP", "CLAMP")
_SMOKE = {
    *("conv2d_int32_then_rescale", "pad_int8_then_avg_pool2d", "clamp_fp32_then_clamp"),
    *("layer_conv2d_clamp_int8", "reshaped_transpose_fp32", "softmax_fp32"),
    *("mul_int8_int32_splats", "mul_fp32_constant_input2"),
    *("matmul_int8_int32_long_b_axis_-1", "reduce_max_fp32_long_input_axis_-2"),
}


def _features(op: TypedOperator) -> Features:
    """One set of profiles and extensions that runs it. It is empty if either profile will do."""
    needs = (need.choices for need in op.needs())
    own = {name for choices in needs if len(choices) == 1 for name in choices[0]}
    for choices in (need.choices for need in op.needs()):
        if len(choices) > 1 and not {*map(frozenset, zip(PROFILES))} <= {*choices}:
            own |= choices[0]
    return frozenset(own.union(*(EXTENSIONS[name][:1] for name in own if name in EXTENSIONS)))


def _suffix(features: Features) -> str:
    return "".join(f"_{name[4:].lower()}" for name in sorted(features) if name in EXTENSIONS)


# Pairs.


@cache
def _ends(name: str) -> tuple[dict[Any, list[TypedOperator]], dict[Any, list[Link]]]:
    """By type and features, the operator as it can give a tensor and as it can take one."""
    giving, taking = defaultdict(list), defaultdict(list)
    for op in parts.offered(SPECS[0], _EVERYTHING)[name]:
        if (features := _features(op)).isdisjoint({"EXT-INEXACTROUND"}):
            giving[op.out_t, features].append(op)
            for position in data_positions(op):
                taking[op.input_t(position), features].append(Link([op], position))
    return giving, taking


def _joints(first: str, second: str) -> dict[tuple[DType, Features], list[Any]]:
    """The ways in which one can feed the other, by the type between them and the features."""
    joints = defaultdict(list)
    for ((given, own), ops), ((taken, other), links) in itertools.product(
        _ends(first)[0].items(), _ends(second)[1].items()
    ):
        if given is taken:
            out = ranks(ops[0], None)
            if fit := [k for k in links if any(r in out for r in ranks(k.ops[0], k.position))]:
                joints[given, own | other].append((ops, fit))
    return joints


def _pair_tests(first: str, second: str, is_full: bool) -> Iterator[ComposedTest]:
    """An integer and a float type, and more for the operators that compilers most often merge."""
    joints, count = _joints(first, second), chains.interest(first, second)
    converts = OPERATORS[first].converts, OPERATORS[second].converts
    taken: set[object] = set()
    order = FP32, INT8, INT32, BOOL, INT16, FP16, BF16

    def preference(key: tuple[DType, Features]) -> tuple[int, int, list[str]]:
        return len(key[1]), order.index(key[0]) if key[0] in order else 9, sorted(key[1])

    for dtype, features in sorted(joints, key=preference):
        is_plain = features.issubset(PROFILES) and len(features) < 2
        group = dtype if count > 1 and dtype not in (INT16, FP16) else dtype.is_float
        is_usual = is_plain and group not in taken and (group is dtype or count == 1)
        is_needed = not taken  # an operator such as FFT2D is only in an extension
        is_converted = all(converts) or (first == second and count > 1 and is_plain)
        is_requantised = second == "RESCALE" and count > 1 and len(features) == 2
        if is_usual or is_needed or is_converted or is_requantised or (is_full and is_plain):
            taken.add(group)
            profiles = "_" + "_".join(sorted(features & {*PROFILES})).replace("PRO-", "")
            clash = sum(t is dtype and _suffix(f) == _suffix(features) for t, f in joints) > 1
            name = f"{first}_{dtype}_then_{second}{_suffix(features)}{profiles.rstrip('_') * clash}"
            drawn = partial(_pair_parts, first, second, dtype, features)
            yield ComposedTest(name.lower(), (first, second), "pair", features, drawn)


def _pair_parts(first: str, second: str, dtype: DType, features: Features, draw: Draw) -> Drawn:
    """`first` feeds each operand of `second` in turn. Two conversions get each pair of types."""
    routes: dict[object, tuple[list[TypedOperator], list[TypedOperator], int]] = {}
    converts = OPERATORS[first].converts and OPERATORS[second].converts
    for ops, links in _joints(first, second)[dtype, features]:
        for op, ((other,), position, *_) in itertools.product(ops, links):
            key = (op.in_t, other.out_t) if converts else position
            route = routes.setdefault(key, ([], [], position))
            route[0].append(op)
            route[1].append(other)
    every = list(routes.values())
    count = chains.interest(first, second) if len(features) < 2 else 3
    is_elementwise = all(issubclass(OPERATORS[op], families.Elementwise) for op in (first, second))
    if is_for_specials := count == 1 and dtype.is_float and is_elementwise and not converts:
        count = 3  # so that each special value is likely to be there
    if converts and first == second:  # each pair of types has a rule of its own
        count = len(every) * (2 if first == "CAST" or len(features) > 1 else 5)
    every += every[:1] * (count // 2 - 1 if not converts else 0)  # the first operand matters most
    for number in range(max(len(every), count)):
        firsts, seconds, position = every[number % len(every)]
        links = [Link(firsts), Link(seconds, position)]
        way = chains.chain if converts and number < len(every) else _way(draw, number)
        kinds = _CONVERTED if converts else _KINDS
        turn = number // len(every) if converts else number
        yield partial(way, links), sources.special if is_for_specials else kinds[turn % len(kinds)]


def _way(draw: Draw, number: int) -> Callable[..., Item]:
    """A chain's first example is plain. Later ones may be doubled, long, branched or constant."""
    others = chains.chain, chains.twins, chains.long_chain, chains.shared, chains.constant_chain
    return others[number % 5] if number % 5 == 3 or draw.happens(50) else chains.chain


# Idioms.


def _idiom_tests(wanted: set[str], size: str) -> Iterator[ComposedTest]:
    for index, (dtype, listed) in enumerate(_IDIOM_TYPES):
        features = frozenset(listed.split())
        ops, is_main = parts.offered(SPECS[0], features), index < 3
        table = idioms.idioms_for(dtype) | (idioms.AROUND_ANY if is_main or size == "full" else {})
        for number, idiom in enumerate(idioms.expanded(table, list(ops))):
            if wanted.isdisjoint(idiom.ops) or not (is_main or size == "full" or number % 3 == 0):
                continue
            if "EXT-DOUBLEROUND" in features and "RESCALE" not in idiom.ops:
                continue
            if size != "full" and _is_far_fetched(idiom, dtype):
                continue
            name = f"{idiom.name}_{dtype}{_suffix(features - {'EXT-INT16'})}"
            if (size != "smoke" or name in _SMOKE) and idiom.links(ops, dtype):
                drawn = partial(_idiom_parts, idiom, dtype, features)
                yield ComposedTest(name, tuple(idiom.ops), "idiom", features, drawn)


def _is_far_fetched(idiom: idioms.Idiom, dtype: DType) -> bool:
    """Whether it has integer conversions around an operator that compilers do little with."""
    is_converted = idiom.name.startswith(("rescaled", "cast")) and dtype.is_integer
    return is_converted and not {*idiom.ops} <= parts.MERGED


def _idiom_parts(idiom: idioms.Idiom, dtype: DType, features: Features, draw: Draw) -> Drawn:
    links = idiom.links(parts.offered(SPECS[0], features), dtype)
    is_layout = all(OPERATORS[op].moves_data for op in idiom.ops)
    is_undone = idiom.ops[0] == idiom.ops[-1] and len(links) == 3 and {*idiom.ops} <= parts.MERGED
    for number in range(12 if is_undone else 8 if is_layout else 5 if len(links) < 7 else 3):
        way = chains.shared if number == 2 and draw.happens(30) else _way(draw, number)
        yield partial(way, links), _KINDS[(number + 1) % 2 if number < 3 else number % len(_KINDS)]
    if dtype.is_integer and "REDUCE_SUM" in idiom.ops:
        yield from [(partial(chains.long_sum, links), sources.large)] * 2


# Webs and fusions.


def _web_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    """Each operator among a few that nearly every backend has."""
    for profile, glue in _GLUE.items():
        features = frozenset([profile])
        for name in parts.offered(SPECS[0], features):
            ops = tuple(dict.fromkeys([name, *glue]))
            if wanted.intersection(ops):
                drawn = partial(_web_parts, ops, features)
                yield ComposedTest(f"web_{name}_{profile[4:]}".lower(), ops, "web", features, drawn)


def _web_parts(ops: tuple[str, ...], features: Features, draw: Draw) -> Drawn:
    offered = {name: parts.offered(SPECS[0], features)[name] for name in ops}
    for name in [ops[0], *draw.shuffled([*ops[:1] * 8, *ops * 5])]:
        yield partial(webs.woven, offered, name), sources.varied


def _fusion_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    for profile in PROFILES:
        features = frozenset([profile])
        offered = parts.offered(SPECS[0], features)
        for name, weight in Counter(fusion.CORES).items():
            ops = tuple(op for op in dict.fromkeys([name, *fusion.AROUND]) if op in offered)
            tests = (weight + 1) // 2
            for number in range(tests if name in offered and wanted.intersection(ops) else 0):
                drawn = partial(_fusion_parts, ops, features, _FUSIONS * weight // tests)
                label = f"fused_{name}_{profile[4:]}_{number}".lower()
                yield ComposedTest(label, ops, "fusion", features, drawn)


def _fusion_parts(ops: tuple[str, ...], features: Features, count: int, draw: Draw) -> Drawn:
    offered = {name: parts.offered(SPECS[0], features)[name] for name in ops}
    for number in range(count):
        yield partial(fusion.fused, offered, ops[0]), _KINDS[number % len(_KINDS)]


# Constants and sizes.


@cache
def _rows(name: str) -> dict[str, tuple[Features, list[TypedOperator]]]:
    """By a label, the operator in each row of types, with the modes that need nothing more."""
    rows: dict[str, tuple[Features, list[TypedOperator]]] = {}
    for op in parts.offered(SPECS[0], _EVERYTHING)[name]:
        types = [op.in_t, *map(op.input_t, data_positions(op)[1:2] * op.takes("weight")), op.out_t]
        mode = "_double_round" * (op.choices.get("rounding_mode") == "DOUBLE_ROUND")
        label = "_".join([name.lower(), *map(str, dict.fromkeys(types))]) + mode
        features, ops = rows.setdefault(label, (_features(op), []))
        if _features(op) == features:
            ops.append(op)
    return rows


def _single_tests(name: str, label: str) -> Iterator[ComposedTest]:
    """The floats of extensions get the fewest, as compilers treat them like the others."""

    def test(what: str, draw_parts: Callable[..., Drawn], *arguments: object) -> ComposedTest:
        scenario = "sizes" if draw_parts is _sized_parts else "constants"
        drawn = partial(draw_parts, name, label, *arguments)
        return ComposedTest(f"{label}_{what}".lower(), (name,), scenario, features, drawn)

    features, (op, *_) = _rows(name)[label]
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
            yield dynamic._replace(features=(features or _ANY_PROFILE) | {"EXT-DYNAMIC"})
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
    features, ops = _rows(name)[label]
    is_folded = issubclass(ops[0].node, families.Elementwise) and features.issubset(PROFILES)
    for kind in [sources.splat] * (10 if is_folded else 4) + [sources.edgy, sources.parameter]:
        yield partial(singles.folded, any_of(draw, ops)), kind


def _constant_parts(name: str, label: str, position: int, draw: Draw) -> Drawn:
    ops = _rows(name)[label][1]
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
    ops = _rows(name)[label][1]
    for position, kind in itertools.product((0, 1), (sources.splat, sources.parameter)):
        part = partial(singles.with_constants, any_of(draw, ops), {position: kind}, dynamic=True)
        yield part, sources.varied


def _extreme_parts(name: str, label: str, draw: Draw) -> Drawn:
    """Small sizes, with the attributes that select kernels and the data that strains them."""
    ops = _rows(name)[label][1]
    for kind in (sources.large, sources.extreme, sources.large, sources.special) * 4:
        yield partial(singles.with_constants, any_of(draw, ops), {}), kind
    if ops[0].in_t.is_integer:
        for axis in (-1, -1, -1, -2, -3, None) * 2:
            width = draw.choice(parts.LONG_SUMS)
            yield partial(singles.sized, any_of(draw, ops), 0, axis, width), sources.large


def _sized_parts(name: str, label: str, position: int, axis: int | None, draw: Draw) -> Drawn:
    """An example for each width. With no `axis`, some have two long axes, and some the last."""
    features, ops = _rows(name)[label]
    kinds = draw.shuffled([*[sources.varied] * 3, sources.special, sources.large, sources.tied])
    widths = parts.WIDTHS if features.issubset(PROFILES) else parts.WIDTHS[::2]
    times = 2 if name in parts.KERNELS and ops[0].in_t in (INT8, FP32) else 1
    for width, kind in [*zip(widths, kinds, strict=False)] * times:
        own = axis or (None if width in (16, 64, 128) else -1)
        yield partial(singles.sized, any_of(draw, ops), position, own, width), kind
