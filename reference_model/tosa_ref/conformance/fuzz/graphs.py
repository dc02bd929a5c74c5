"""Seeded random graphs, of the same parts as the generated tests: chains, constants and sizes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosa_ref.conformance.operands import (
    UnsuitableError,
    chains,
    control,
    fusion,
    idioms,
    parts,
    singles,
    sources,
    webs,
)
from tosa_ref.conformance.operands.call import TypedOperator, usable
from tosa_ref.conformance.operands.chains import Link
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.parts import Part, data_positions, ranks
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.dtypes import FP32, INT8, INT32, Array, DType
from tosa_ref.errors import InputError
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.graph import DRAFT_VERSION, Graph
from tosa_ref.ops import OPERATORS, families
from tosa_ref.ops.signature import DRAFT
from tosa_ref.target import SPECS, Target

_OPERATORS = 60, 100  # the least number in a graph is drawn from these
_TRIES = 4
_MOST_PARTS = 2000  # that are tried: a target file can rule nearly all out
_KINDS = (
    *[sources.special] * 4,
    *[sources.varied] * 3,
    sources.negative,
    sources.edgy,
    sources.tied,
    sources.large,
)
# These have many types and attributes, so they are drawn more often.
_VARIED = (
    *("CAST", "CAST", "RESCALE", "RESCALE", "CONV2D", "CONV2D", "DEPTHWISE_CONV2D"),
    *("TRANSPOSE_CONV2D", "AVG_POOL2D", "MATMUL", "MUL", "PAD"),
)


class GraphSource:
    """The graphs of a target. Graph N depends on nothing but the arguments, the seed and N.

    They are of the version `spec`, whatever more the target allows.
    """

    def __init__(self, target: Target | None = None, spec: str = SPECS[0]) -> None:
        self.target = usable(target or Target(), spec)
        if not parts.offered_by(self.target):
            raise InputError("the target has no operator that random graphs can have")

    def graph(self, seed: int, number: int) -> tuple[Graph, dict[str, Array]]:
        """A legal graph, and inputs for which it is predictable."""
        draw = Draw(seed, str(number))
        # Half keep to the profiles, so that an extension that is missing does not hide the rest.
        plain = self.target.having(self.target.spec, self.target.profiles)
        is_plain = not draw.happens(50) and parts.offered_by(plain)
        sketch = Sketch(draw, plain if is_plain else self.target)
        size = draw.integer(*_OPERATORS)
        with evaluating():
            for _ in range(_MOST_PARTS):
                if len(sketch.steps) >= size:
                    break
                sketch.attempt(partial(_add_any_part, sketch))
        if not sketch.steps:
            raise InputError("no random graph could be drawn within the target's limits")
        test = sketch.test()
        if self.target.spec == DRAFT:
            test.graph.version = DRAFT_VERSION
        return test.graph, dict(test.inputs)


def _add_any_part(sketch: Sketch) -> None:
    way = sketch.draw.choice(_WAYS)
    kind, must_show = sketch.draw.choice(_KINDS), way not in (_constant, _folded, _extreme)
    parts.add_part(sketch, way(sketch), kind, _TRIES, must_show)


def _offered(sketch: Sketch) -> dict[str, list[TypedOperator]]:
    return parts.offered_by(sketch.target)


def _any_name(draw: Draw, names: Sequence[str]) -> str:
    """Mostly one of the operators that compilers do most with."""
    merged = [name for name in (*names, *_VARIED) if name in parts.MERGED and name in names]
    return draw.choice(merged if merged and draw.happens(60) else names)


def _any_operator(sketch: Sketch) -> TypedOperator:
    ops = _offered(sketch)[_any_name(sketch.draw, list(_offered(sketch)))]
    return parts.any_usual(sketch.draw, ops, 55)


def _reader(sketch: Sketch, dtype: DType, allowed: range, before: str) -> Link:
    """An operator that can take a tensor of this type and rank, after the one named `before`.

    It is often the same, or one of its family, or one that converters put after it.
    """
    draw, offered = sketch.draw, _offered(sketch)
    family = [name for name in offered if OPERATORS[name].__base__ is OPERATORS[before].__base__]
    likely = draw.choice([[before], family, *[idioms.followers(before)] * 2, *[[]] * 3])
    likely = [name for name in likely if name in offered]
    for number in range(30):
        name = draw.choice(likely) if likely and number < 4 else _any_name(draw, list(offered))
        if link := webs.reader(sketch, offered[name], dtype, allowed):
            return link
    raise UnsuitableError


def _chained(sketch: Sketch, links: Sequence[Link]) -> Part:
    rare = chains.twins, chains.long_chain, chains.constant_chain
    return partial(sketch.draw.choice([*[chains.chain] * 7, *[chains.shared] * 2, *rare]), links)


def _pair(sketch: Sketch) -> Part:
    op = _any_operator(sketch)
    return _chained(sketch, [Link([op]), _reader(sketch, op.out_t, ranks(op, None), op.node.op)])


def _idiom(sketch: Sketch) -> Part:
    draw, offered = sketch.draw, _offered(sketch)
    movers = parts.offered(sketch.target.spec, sketch.target.features)["REVERSE"]
    types = [op.in_t for op in movers if op.in_t.bits > 1]
    usual = [dtype for dtype in (FP32, FP32, FP32, INT8, INT8, INT32) if dtype in types]
    dtype = draw.choice(usual if draw.happens(80) else types)
    table = idioms.AROUND_ANY if draw.happens(30) else idioms.idioms_for(dtype)
    # Networks are mostly layers and softmaxes.
    common = {name: table[name] for name in table if "layer" in name or "softmax" in name}
    if common and draw.happens(25):
        table = common
    links = idioms.any_links(draw, table, offered, dtype, _any_name(draw, list(offered)))
    return _chained(sketch, links)


def _fused(sketch: Sketch) -> Part:
    draw, offered = sketch.draw, _offered(sketch)
    layers = [draw.choice(fusion.WEIGHTED) for _ in range(2)]
    if not (kernels := offered.get("CONV2D") or offered.get(fusion.LAYERS[layers[0]].op)):
        raise UnsuitableError
    is_float = draw.happens(45)
    kernels = [op for op in kernels if op.in_t.is_float == is_float] or kernels
    dtype = parts.any_usual(draw, kernels, 75).in_t
    if dtype.is_integer and len(sketch.target.profiles) > 1 and draw.happens(10):
        layers = ["quantise", layers[0], "dequantise"]
    return partial(fusion.fused, offered, dtype, layers)


def _continued(sketch: Sketch) -> Part:
    """One more operator on a result that is there, so that chains grow long and branch."""
    x = webs.any_result(sketch)
    assert x.step
    link = _reader(sketch, x.dtype, range(x.data.ndim, x.data.ndim + 1), x.step.call.op)
    return partial(chains.chain, [link], x=x)


def _constant(sketch: Sketch) -> Part:
    if all(len(data_positions(ops[0])) < 2 for ops in _offered(sketch).values()):
        raise UnsuitableError
    draw, op = sketch.draw, _any_operator(sketch)
    while len(data_positions(op)) < 2:
        op = _any_operator(sketch)
    position = draw.choice([1, *data_positions(op)])
    values = sources.notable(op.input_t(position))
    value = np.asarray(values[min(draw.integers(0, len(values) - 1, (2,)))])
    kind = draw.choice(sources.PATTERNS) if draw.happens(40) else singles.filled_with(value)
    dynamic = "EXT-DYNAMIC" in sketch.target.features and draw.happens(15)
    return partial(singles.with_constants, op, {position: kind}, dynamic=dynamic)


def _folded(sketch: Sketch) -> Part:
    op, is_splat = _any_operator(sketch), sketch.draw.happens(75)
    if not issubclass(op.node, families.Elementwise):  # few of the others are ever folded
        op = _any_operator(sketch)

    def part(sketch: Sketch, kind: Kind) -> Item:
        return singles.folded(op, sketch, sources.splat if is_splat else kind)

    return part


def _extreme(sketch: Sketch) -> Part:
    op = _any_operator(sketch)
    if op.node.op in (*parts.KERNELS, "REDUCE_SUM") and op.in_t.is_integer:
        axis, width = sketch.draw.choice((None, -1, -1, -3)), parts.LONG_SUMS[0]
        return lambda sketch, _: singles.sized(op, 0, axis, width, sketch, sources.large)
    return lambda sketch, _: singles.with_constants(op, {}, sketch, sources.extreme)


def _sized(sketch: Sketch) -> Part:
    draw, op = sketch.draw, _any_operator(sketch)
    position = draw.choice([0, *data_positions(op)[: 1 if op.node.moves_data else 2]])
    axis, width = draw.choice((None, -1, -1, -2, -3)), draw.choice(parts.WIDTHS[:-1])
    return partial(singles.sized, op, position, axis, width)


def _stateful(sketch: Sketch) -> Part:
    x, features = webs.any_result(sketch), sketch.target.features
    rows = OPERATORS["VARIABLE"].signature.types
    ways = [control.branch, control.loop] * ("EXT-CONTROLFLOW" in features)
    if any(row.types[0] is x.dtype and sketch.target.meets(row.need) for row in rows):
        ways.append(control.variable)
    if not ways or sketch.target.file:  # a sketch does not check these against the target
        raise UnsuitableError
    return partial(sketch.draw.choice(ways), x)


def _nested(sketch: Sketch) -> Part:
    if "EXT-CONTROLFLOW" not in sketch.target.features or sketch.target.file:
        raise UnsuitableError
    return partial(control.nested, [_fused(sketch), _pair(sketch)], sketch.draw.happens(50))


_WAYS: Sequence[Callable[[Sketch], Part]] = (
    *[_fused] * 12,
    *[_pair] * 7,
    *[_idiom] * 4,
    *[_continued] * 5,
    *[_constant] * 5,
    *[_folded] * 6,
    *[_extreme] * 3,
    *[_sized] * 6,
    _stateful,
    _nested,
)
