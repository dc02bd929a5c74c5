"""Operands of elementwise operators and RESCALE, whose values must meet the REQUIREs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tosa_ref.conformance.operands.call import Call, TypedOperator, nearest
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import INT8, INT16, INT32, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import activation, cast, elementwise_binary, elementwise_unary


def data_types(op: TypedOperator) -> list[DType]:
    return [op.dtype(a) for a in op.signature.inputs if not a.constant]


def applied(op: TypedOperator, *data: Array) -> Call:
    """The call for any data: what would be unpredictable is mended, and constants are drawn."""
    return nearest(_APPLIED, op.node, TypedOperator.call)(op, *data)


def broadcast(op: TypedOperator, x: Array, position: int = 0) -> Call:
    """With other operands whose shapes broadcast with that of `x`."""

    def other(dtype: DType) -> Array:
        sizes = (op.draw.choice((1, size, max(size, 2))) for size in x.shape)
        ones = (1,) * x.ndim
        vector, unbatched = ones[1:] + x.shape[-1:], ones[:1] + x.shape[1:]
        shapes = x.shape, x.shape, ones, vector, unbatched, tuple(sizes)
        return op.data(*op.draw.choice((*shapes, shapes[-1])), dtype=dtype)

    return applied(op, *(x if i == position else other(t) for i, t in enumerate(data_types(op))))


def mended(values: Array, bad: Array, neutral: Any) -> Array:
    """`values` with `neutral` in each place that is broadcast to a `bad` one."""
    axes = tuple(axis for axis, size in enumerate(values.shape) if size == 1)
    return np.where(np.any(bad, axes, keepdims=True), neutral, values)


def _one_mended(a: Array, b: Array, bad: Array, neutral: int) -> tuple[Array, Array]:
    """Mend the larger operand, which loses the least."""
    return (mended(a, bad, neutral), b) if a.size > b.size else (a, mended(b, bad, neutral))


def overflows(values: Array, dtype: DType = INT32) -> Array:
    return np.asarray((values < dtype.min) | (values > dtype.max), bool)


def _sum(op: TypedOperator, a: Array, b: Array) -> Call:
    if op.in_t.is_integer:
        exact = (np.add if op.node.op == "ADD" else np.subtract)(a, b, dtype=object)
        a, b = _one_mended(a, b, overflows(exact, op.in_t), 0)
        if op.node.op == "SUB":  # even 0 - b can overflow
            a = mended(a, overflows(np.subtract(a, b, dtype=object), op.in_t), -1)
    return op.call(a, b)


def _intdiv(op: TypedOperator, a: Array, b: Array) -> Call:
    b = np.where(b == 0, 3, b)
    return op.call(*_one_mended(a, b, (a == op.in_t.min) & (b == -1), 7))


def _pow(op: TypedOperator, *data: Array) -> Call:
    x, y = (values.astype(np.float64) for values in data)
    x, y = np.where(np.isfinite(x), np.abs(x), 2), np.where(np.isfinite(y), y, 0.5)
    # Far beyond the range of fp32, the specification's error bound is no longer a number.
    y = mended(y, np.abs(y) * (np.abs(np.frexp(x)[1]) + 1) > 800, 1.5)
    # A subnormal may be flushed, and only positive powers of 0 are defined.
    least = op.in_t.normal_min
    return op.call(mended(x, (x < least) & (y < least), 1.5), y)


def _negation(op: TypedOperator, x: Array) -> Call:
    wide = op.in_t.is_integer and op.in_t.bits >= 32
    return op.call(np.maximum(x, -op.in_t.max) if wide else x)


def _table(op: TypedOperator, x: Array) -> Call:
    if op.in_t is INT8:
        return op.call(x, op.draw.permutation(256) + INT8.min)
    table = [op.draw.integer(INT16.min, INT16.max)]
    for step in op.draw.mixed(INT16, (512,)).tolist():  # a step must fit int16 too
        table.append(min(max(table[-1] + step, INT16.min), INT16.max))
    return op.call(x, table)


def _cast(op: TypedOperator, x: Array) -> Call:
    if op.in_t.is_float and not op.out_t.is_float:
        x = np.where(np.isnan(x), typed(-2.5, op.in_t), x)
    return op.call(x)


def clamp(op: TypedOperator, x: Array, limits: Any) -> Call:
    low, high = sorted(typed(limits, op.in_t).tolist())
    return op.call(x, min_val=low, max_val=high)


_APPLIED: dict[type, Callable[..., Call]] = {
    elementwise_binary.Add: _sum,
    elementwise_binary.Sub: _sum,
    elementwise_binary.Mul: lambda op, a, b: op.call(a, b, [0]),
    elementwise_binary.IntDiv: _intdiv,
    elementwise_binary.Pow: _pow,
    elementwise_binary.Shift: lambda op, a, b: op.call(a, b & (op.in_t.bits - 1)),
    elementwise_binary.Table: _table,
    elementwise_unary.Abs: _negation,
    elementwise_unary.Negate: _negation,
    activation.Clamp: lambda op, x: clamp(op, x, op.draw.random(op.in_t, (2,))),
    cast.Cast: _cast,
}


def clamp_within(op: TypedOperator, x: Array) -> Call:
    """With limits among the values of `x`, or as networks have them."""
    top = op.in_t.normal_max if op.in_t.is_float else op.in_t.max
    values = np.nan_to_num(op.draw.among(x.ravel(), (2,)).astype(np.float64), posinf=4, neginf=-4)
    own = low, high = np.round(values * 16) / 16  # the last bits may depend on the platform
    least, most = (-np.inf, np.inf) if op.in_t.is_float else (op.in_t.min, top)
    usual = (0, 6), (0, top), (0, most), (-1, 1), (least, high), (low, top)
    whole = (least, most), (-top, top)
    return clamp(op, x, op.draw.choice((*[own] * 7, *usual, op.draw.choice(whole))))


def regular_table(op: TypedOperator, x: Array) -> Call:
    """One that a compiler could take for arithmetic: a line, perhaps cut off or with a kink."""
    count, step = (256, 1) if op.in_t is INT8 else (513, 128)
    line = (np.arange(count) - count // 2) * step
    bent = np.where(line < 0, line // 4, line)
    table = op.draw.choice((line, -line, np.maximum(line, 0), bent, line * 3, np.abs(line)))
    return op.call(x, np.clip(table, op.in_t.min, op.in_t.max))


def mul(op: TypedOperator, x: Array, position: int = 0) -> Call:
    call = broadcast(op, x, position)
    if op.in_t is INT32 and op.draw.happens(60):
        return op.call(
            call["input1"], call["input2"], [op.draw.choice((1, 2, 8, op.draw.integer(1, 40)))]
        )
    return call


def rescale_side(op: TypedOperator, side: str) -> tuple[int, int, int]:
    """The least value, the largest and the zero point of the input or the output."""
    argument = op.zero_points()[side == "output"]
    dtype = op.dtype(argument)
    offset = -dtype.min if op.choices[f"{side}_unsigned"] else 0
    zero_point = op.zero_point(argument) + offset
    if dtype is INT16 and op.draw.integer(0, 2) == 0:
        zero_point = 0
    return dtype.min + offset, dtype.max + offset, zero_point


def scales(op: TypedOperator, shape: Shape, least: int, most: int) -> tuple[Array, Array]:
    """Multipliers and shifts that scale by about 2^least to 2^most."""
    mul_t, channels = op.input_t(1), shape[-1:] if op.choices["per_channel"] else (1,)
    multiplier = op.draw.integers(1 << (mul_t.bits - 2), mul_t.max, channels)
    return multiplier, np.clip(mul_t.bits - 1 - op.draw.integers(least, most, channels), 2, 62)


def rescale(op: TypedOperator, x: Array, by_powers: bool = False) -> Call:
    """With scales that bring the largest value of `x` to about the end of the output's type."""
    (_, high, input_zp), (_, _, output_zp) = rescale_side(op, "input"), rescale_side(op, "output")
    moved = op.in_t is INT8 or op.choices["input_unsigned"]  # by the zero point
    largest = high if moved else int(np.abs(x.astype(np.int64)).max())
    gain = min(min(op.out_t.bits - 1, 20) - largest.bit_length(), 12)
    multiplier, shift = scales(op, x.shape, gain - 1, gain + 1)
    if by_powers or op.draw.happens(20):  # a power of two gives many ties
        multiplier = np.full_like(multiplier, 1 << (op.input_t(1).bits - 2))
    return op.call(x, multiplier, shift, [input_zp], [output_zp])


def rescale_simply(op: TypedOperator, x: Array) -> Call:
    """By 1 or a small power of two, or with only the multipliers or the shifts differing."""
    call, bits = rescale(op, x), op.input_t(1).bits
    multiplier, shift = call["multiplier"], call["shift"]
    if op.choices["per_channel"] and op.draw.happens(50):
        same = op.draw.choice((multiplier, shift))
        alike = np.full_like(same, same.flat[0])
        multiplier, shift = (alike, shift) if same is multiplier else (multiplier, alike)
    else:
        multiplier = np.full_like(multiplier, 1 << (bits - 2))
        shift = np.full_like(shift, bits - 2 + op.draw.choice((0, 0, 0, 1, 2, -1)))
    return op.call(x, multiplier, shift, call["input_zp"], call["output_zp"])
