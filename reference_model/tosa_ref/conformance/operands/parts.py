"""A part is a small subgraph of a test or a random graph. This is what all kinds of part share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError, around, is_drawn, sources
from tosa_ref.conformance.operands.call import Call, TypedOperator, typed_operators
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.dtypes import BOOL, FP32, INT8, INT32
from tosa_ref.graph import Shape
from tosa_ref.ops import OPERATORS, fft
from tosa_ref.target import SPECS, Target

# Each part is drawn by a function of the sketch and the kind of its data.
Part = Callable[[Sketch, Kind], Item]

WIDTHS = 8, 16, 32, 64, 128, 256  # of vectors and tiles
LONG_SUMS = 1024, 4096  # terms, for which a narrow partial sum has no room

_RANKS = 0, 1, 1, *[2, 3] * 4, *[4] * 8, 5, 6
TAME = sources.varied, sources.varied, sources.small, sources.signs, sources.small
# The operators that compilers fuse, merge and move across each other.
KERNELS = {"CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL", "AVG_POOL2D", "MAX_POOL2D"}
MERGED = KERNELS | {
    *("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "CLAMP", "NEGATE", "CAST", "RESCALE", "TABLE"),
    *("TRANSPOSE", "RESHAPE", "PAD", "SLICE", "CONCAT", "TILE", "REVERSE", "RESIZE", "REDUCE_SUM"),
    *("REDUCE_MAX", "ARGMAX"),
}
_PICKY_TRIES = 3
WEIGHTS = "weight", "bias"  # which many compilers take only as constants


@cache
def offered(spec: str, features: frozenset[str]) -> dict[str, list[TypedOperator]]:
    """By name, the operators that parts can have, in each row of types and choice of modes."""
    return offered_by(target_of(spec, features))


@lru_cache(maxsize=64)
def offered_by(target: Target) -> dict[str, list[TypedOperator]]:
    every = {
        name: [
            op
            for row in node.signature.types
            if target.meets(row.need)
            for op in typed_operators(node, node.signature, row, target)
            if is_drawn(op)
        ]
        for name, node in sorted(OPERATORS.items())
    }
    return {name: ops for name, ops in every.items() if ops}


@cache
def target_of(spec: str, features: frozenset[str], within: Target | None = None) -> Target:
    if within:
        return within.having(spec, features)
    profiles = [name for name in features if name.startswith("PRO-")]
    return Target(spec, profiles, features.difference(profiles) or ["none"])


def supported(sketch: Sketch, ops: Sequence[TypedOperator]) -> Sequence[TypedOperator]:
    """As a target file has them, with its limits. If it has none, those of the same types."""
    if not sketch.target.file:
        return ops
    types, modes = (
        {(op.in_t, op.out_t) for op in ops},
        {(op.row, *op.choices.values()) for op in ops},
    )
    own = offered_by(sketch.target).get(ops[0].node.op, [])
    if alike := [op for op in own if (op.in_t, op.out_t) in types]:
        return [op for op in alike if (op.row, *op.choices.values()) in modes] or alike
    raise UnsuitableError


def any_of(draw: Draw, ops: Sequence[TypedOperator]) -> TypedOperator:
    """Unsigned values are rare, as they are in networks."""
    if not ops:
        raise UnsuitableError
    op = draw.choice(ops)
    for _ in range(3):
        if op.is_unsigned:
            op = draw.choice(ops)
    return op


def any_usual(draw: Draw, ops: Sequence[TypedOperator], percent: int) -> TypedOperator:
    """This often, one in the types that networks mostly have."""
    usual = [op for op in ops if op.in_t in (INT8, INT32, FP32)]
    return any_of(draw, usual if usual and draw.happens(percent) else ops)


def data_positions(op: TypedOperator) -> list[int]:
    """Those of the operands that need not be constants. A list counts as two."""
    inputs = op.signature.inputs
    return [0, 1] if inputs[0].variadic else [i for i, a in enumerate(inputs) if not a.constant]


def ranks(op: TypedOperator, position: int | None, spec: str = SPECS[0]) -> range:
    """Those that an operand can have, or with no position the result."""
    argument = op.signature.outputs[0] if position is None else op.argument(position)
    if op.node.op == "MATMUL" and spec == SPECS[0]:
        return range(3, 4)
    return range(argument.min_rank, min(argument.max_rank, op.level.max_rank) + 1)


def any_rank(draw: Draw, *allowed: range) -> int:
    if suitable := [rank for rank in _RANKS if all(rank in each for each in allowed)]:
        return draw.choice(suitable)
    raise UnsuitableError


def add_part(sketch: Sketch, part: Part, kind: Kind, tries: int, must_show: bool = True) -> bool:
    """Try `kind` of data, and then tamer ones. The first tries must give a result that `shows`."""

    def grow(number: int) -> None:
        result = part(sketch, kind if number < 2 else TAME[(number - 2) % len(TAME)])
        if must_show and number < _PICKY_TRIES and not shows(result):
            raise UnsuitableError

    return any(sketch.attempt(partial(grow, number)) for number in range(tries))


def shows(item: Item) -> bool:
    """Whether a mistake would be seen in it: it is not mostly NaN or saturated, nor all alike."""
    data = item.data
    if item.dtype.is_float:
        lost = ~np.isfinite(data.astype(np.float32))
    else:
        lost = (item.dtype is not BOOL) & ((data == item.dtype.min) | (data == item.dtype.max))
    is_flat = data.size > 1 and bool((data == data.flat[0]).all())
    return not is_flat and bool(np.count_nonzero(lost) <= 0.7 * data.size)


def first_call(sketch: Sketch, op: TypedOperator, kind: Kind, shape: Shape, at: int = 0) -> Call:
    """A call on new data, whose operand in the position `at` has this shape."""
    if issubclass(op.node, fft.Fourier):
        shape = shape[0], *(1 << (size.bit_length() - 1) for size in shape[1:])
    op = replace(supported(sketch, [op])[0], draw=sketch.draw, source=kind)
    return around(op, op.data(*shape, dtype=op.input_t(at)), at)


def leaves(op: TypedOperator, call: Call, is_input: Callable[[int], bool]) -> list[Item]:
    """An input or a constant for each operand. One tensor that is there twice stays one."""
    fixed = op.signature.constant_positions
    items = {
        tensor: Item(np.asarray(tensor.value), tensor.dtype, i not in fixed and is_input(i))
        for i, tensor in enumerate(call.operands)
    }
    return [items[tensor] for tensor in call.operands]


def is_usually_input(draw: Draw, op: TypedOperator, position: int) -> bool:
    return op.argument(position).name not in WEIGHTS and (not position or draw.happens(40))


def long_shape(draw: Draw, rank: int, axes: list[int], width: int, is_data: bool = True) -> Shape:
    sizes = [draw.choice((1, 2, 3, 3, 4, 5) if rank < 5 else (1, 2, 3)) for _ in range(rank)]
    if rank > 3 and is_data:  # the first axis is the batch
        sizes[0] = draw.choice((1, 1, 2))
    for axis in axes:
        own = width if len(axes) == 1 else min(width, draw.choice(WIDTHS[:4]))
        sizes[axis] = own + draw.choice((0, 1, 1, own - 1, *draw.integers(2, own - 1, (4,))))
    while math.prod(sizes) > 6000 and (short := [n for n in sizes if 1 < n < WIDTHS[0]]):
        sizes[sizes.index(max(short))] -= 1
    return tuple(map(int, sizes))
