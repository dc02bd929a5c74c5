"""The steps that lowerings are made of. They take checked Values, and fold constants."""

import math
from functools import reduce
from typing import Any

import numpy as np

from tosa_ref.builder.arguments import broadcast, with_size
from tosa_ref.builder.graph_builder import shared
from tosa_ref.builder.lowerings.operation import FLOATS
from tosa_ref.builder.resolve import resolve
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import BOOL, FP32, INT8, INT32, DType
from tosa_ref.errors import TosaError
from tosa_ref.graph import Shape

_FEW = 64  # elements. A result so small may be a shape, which only a constant can give


def emit(
    op: str, x: Value, *others: Operand, dtype: DType | None = None, **attributes: Any
) -> Value:
    """One operator, or its result if the operands are constants and it is small or no larger."""
    g, items = x.builder, (x, *others)
    try:
        if all(not isinstance(item, Value) or item.constant is not None for item in items):
            node = resolve(g.workspace.folder, op, items, attributes, dtype, None)
            if node.outputs[0].size <= max(sum(tensor.size for tensor in node.inputs), _FEW):
                with np.errstate(all="ignore"):
                    (result,) = node.run([np.asarray(tensor.value) for tensor in node.inputs])
                return g.const(result, node.out_t)
        return g.operator(op, items, attributes, dtype=dtype)[0]
    except TosaError as error:
        raise type(error)(f"lowers to {op}, which {error.message}", rule=error.rule) from None


def emit_broadcast(op: str, *values: Value) -> Value:
    """An operator on operands that broadcast as in NumPy."""
    rank = len(broadcast(*(value.shape for value in values)))
    x, *others = (ranked(value, rank) for value in values)
    shift = [0] if op == "MUL" else []
    return emit(op, x, *others, *shift)


def both(*masks: Value) -> Value:
    return reduce(lambda a, b: emit_broadcast("LOGICAL_AND", a, b), masks)


def as_type(x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else emit("CAST", x, dtype=dtype)


def widened(x: Value) -> Value:
    """`x` as int32 or fp32, to compute several steps with one rounding and no overflow."""
    return as_type(x, FP32 if x.dtype.is_float else INT32)


def computable(x: Value) -> Value:
    """`x` in a type that TOSA's arithmetic takes."""
    return x if x.dtype in FLOATS else widened(x)


def movable(x: Value) -> Value:
    """GATHER and SCATTER do not take bool."""
    return as_type(x, INT8) if x.dtype is BOOL else x


def ranked(x: Value, rank: int) -> Value:
    return reshaped(x, (1,) * (rank - x.rank) + x.shape)


# Constants are rearranged by NumPy, since no operator can move int4 weights or int48 biases.


def reshaped(x: Value, shape: Shape) -> Value:
    if shape == x.shape:
        return x
    if x.constant is not None:
        return shared(x.builder, x.constant.reshape(shape), x.dtype)
    return emit("RESHAPE", x, shape)


def transposed(x: Value, perms: Shape) -> Value:
    if perms == tuple(range(x.rank)):
        return x
    if x.constant is not None:
        return shared(x.builder, x.constant.transpose(perms).copy(), x.dtype)
    return emit("TRANSPOSE", x, perms=perms)


def flipped(x: Value, axis: int) -> Value:
    if x.constant is not None:
        return x.builder.const(np.flip(x.constant, axis), x.dtype)
    return emit("REVERSE", x, axis=axis)


def cropped(x: Value, start: Shape, size: Shape) -> Value:
    if size == x.shape:
        return x
    if x.constant is not None:
        box = tuple(slice(first, first + n) for first, n in zip(start, size, strict=True))
        return x.builder.const(x.constant[box], x.dtype)
    return emit("SLICE", x, start, size)


def part(x: Value, axis: int, start: int, size: int) -> Value:
    return cropped(x, with_size((0,) * x.rank, axis, start), with_size(x.shape, axis, size))


def move_axis(x: Value, source: int, target: int) -> Value:
    perms = [axis for axis in range(x.rank) if axis != source % x.rank]
    perms.insert(target % x.rank, source % x.rank)
    return transposed(x, tuple(perms))


def around(x: Value, axis: int) -> Value:
    """`x` as [all axes before, `axis`, all axes after]."""
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    return reshaped(x, (before, x.shape[axis], after))
