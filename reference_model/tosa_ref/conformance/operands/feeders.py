"""Operators that give an operand in place of an input, as compilers fuse those into its reader.

A chain grows forwards, so only one operand of each operator is a result. These grow backwards from
any operand. Each gives a call whose result has the shape of `data`, and mostly its values.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError, around, elementwise, movement, sources
from tosa_ref.conformance.operands.call import Call, TypedOperator
from tosa_ref.conformance.operands.network import Offered
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import Array


def fed(offered: Offered, sketch: Sketch, leaf: Item) -> Item:
    """Often the result of up to three operators, in place of this input or constant."""
    # Converters make the ranks of operands equal with a RESHAPE.
    is_widened = leaf.shape[:1] == (1,) and sketch.draw.happens(15)
    if not (is_widened or (leaf.shape and sketch.draw.happens(15 if leaf.is_constant else 50))):
        return leaf
    names = [sketch.draw.choice(_USUAL) for _ in range(sketch.draw.choice((1, 1, 1, 2, 2, 3)))]
    if sketch.draw.happens(12):
        names = sketch.draw.shuffled(sketch.draw.choice(_TOGETHER))
    if is_widened:
        names = ["RESHAPE"]
    results: list[Item] = []
    sketch.attempt(lambda: results.append(fed_by(offered, names, sketch, leaf)))
    return results[0] if results else leaf


def fed_by(offered: Offered, names: Sequence[str], sketch: Sketch, leaf: Item) -> Item:
    """The first of `names` gives the result, and the next gives its first operand."""
    if not names:
        return leaf
    ops = [op for op in offered.get(names[0], ()) if op.out_t is leaf.dtype]
    if not (ops and leaf.data.ndim):
        raise UnsuitableError
    op = min((sketch.draw.choice(ops) for _ in range(2)), key=_unusualness)
    call = _FEEDERS[names[0]](replace(op, draw=sketch.draw, source=sources.varied), leaf.data)
    first, *rest = (Item(np.asarray(tensor.value), tensor.dtype) for tensor in call.operands)
    for item in [first, *rest] if op.signature.inputs[0].variadic else [first]:
        item.is_input = leaf.is_input
    result = sketch.add(call, [fed_by(offered, names[1:], sketch, first), *rest])
    if result.shape != leaf.shape:
        raise UnsuitableError
    return result


def _unusualness(op: TypedOperator) -> tuple[bool, bool]:
    """Networks mostly widen a value within its kind, and mostly have signed ones."""
    return op.is_unsigned, op.in_t.is_float != op.out_t.is_float or op.in_t.bits > op.out_t.bits


def _usual_axis(op: TypedOperator, data: Array) -> int:
    return op.draw.choice((data.ndim - 1, op.draw.integer(0, data.ndim - 1)))


def _reshaped(op: TypedOperator, data: Array) -> Call:
    other = movement.reshape_lightly(op, data)["shape"].tolist()
    if data.shape[0] == 1 and op.draw.happens(60):
        fewest = list(itertools.dropwhile(lambda size: size == 1, data.shape))
        other = op.draw.choice((fewest, data.shape[1:]))
    return op.call(data.reshape(other), np.array(data.shape, np.int64))


def _transposed(op: TypedOperator, data: Array) -> Call:
    perms = around(op, data).attributes["perms"]
    return op.call(data.transpose(np.argsort(perms)), perms=perms)


def _sliced(op: TypedOperator, data: Array) -> Call:
    """Often along one axis alone, as when a tensor is split into equal pieces."""
    whole, starts, only = data, [], op.draw.choice((None, None, _usual_axis(op, data)))
    for axis, size in enumerate(data.shape):
        if only is None:
            before, after = op.draw.choice(((0, 0), (0, 0), (0, 2), (1, 0), (1, 1), (0, size)))
        else:
            before, after = op.draw.choice(((0, size), (size, 0))) if axis == only else (0, 0)
        whole = whole.take(np.arange(-before, size + after), axis, mode="wrap")
        starts.append(before)
    return op.call(whole, starts, data.shape)


def _joined(op: TypedOperator, data: Array) -> Call:
    axis = _usual_axis(op, data)
    return op.call(*np.array_split(data, min(data.shape[axis], 2), axis), axis=axis)


def _tiled(op: TypedOperator, data: Array) -> Call:
    axis = op.draw.choice((0, op.draw.integer(0, data.ndim - 1)))
    multiples = [size if i == axis else 1 for i, size in enumerate(data.shape)]
    return op.call(data.take([0], axis), multiples)


def _converted(op: TypedOperator, data: Array) -> Call:
    is_kept = op.in_t.is_float >= op.out_t.is_float
    return elementwise.applied(op, typed(data, op.in_t) if is_kept else op.data(*data.shape))


def _affine(op: TypedOperator, data: Array) -> Call:
    """With a scalar or a vector. Now and then it is the vector that gives its axis a size."""
    axis = _usual_axis(op, data)
    length = op.draw.choice((1, data.shape[axis], data.shape[axis]))
    vector = sources.small(
        op.draw, op.in_t, tuple(length if i == axis else 1 for i in range(data.ndim))
    )
    data = data.take([0], axis) if length > 1 and op.draw.happens(40) else data
    return elementwise.applied(op, typed(data, op.in_t), vector)


def _limited(op: TypedOperator, data: Array) -> Call:
    quarters = 3 if op.node.op == "MINIMUM" else 1
    limit = np.sort(data.astype(np.float64), axis=None)[data.size * quarters // 4]
    return op.call(data, np.full((1,) * data.ndim, limit))


def _of_new_data(op: TypedOperator, data: Array) -> Call:
    return around(op, op.data(*data.shape))


_FEEDERS: dict[str, Callable[[TypedOperator, Array], Call]] = {
    "RESHAPE": _reshaped,
    "TRANSPOSE": _transposed,
    "SLICE": _sliced,
    "CONCAT": _joined,
    "TILE": _tiled,
    "CAST": _converted,
    **dict.fromkeys(["ADD", "SUB", "MUL"], _affine),
    **dict.fromkeys(["MINIMUM", "MAXIMUM"], _limited),
    **dict.fromkeys(["RESCALE", "CLAMP", "NEGATE", "REVERSE"], _of_new_data),
}
NAMES = tuple(_FEEDERS)
_USUAL = *NAMES, *["TRANSPOSE"] * 5, *["RESHAPE"] * 4, "SLICE", "SLICE", "CAST", "MUL", "MUL", "ADD"
_TOGETHER = (
    ("MINIMUM", "MAXIMUM"),
    ("CAST", "TRANSPOSE"),
    ("RESHAPE", "TRANSPOSE"),
    ("RESHAPE", "TILE"),
    ("TRANSPOSE", "TILE"),
    ("ADD", "MUL"),
)
