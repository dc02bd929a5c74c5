"""Arithmetic, comparisons, logic and casts."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.lowerings.steps import (
    as_type,
    both,
    computable,
    emit,
    emit_broadcast,
    widened,
)
from tosa_ref.dtypes import FP32, INT32, Array
from tosa_ref.importers.onnx.handlers.numerics import in_fp32, is_finite, product, unless_too_large
from tosa_ref.importers.onnx.node import (
    Item,
    Node,
    built_by,
    handles,
    numpy_type,
    require,
    tosa_type,
    type_of,
)

_BUILT: dict[str, Callable[..., Any]] = {
    "Abs": Builder.abs,
    "Add": Builder.add,
    "Sub": Builder.sub,
    "Div": Builder.div,
    "Sqrt": Builder.sqrt,
    "Neg": Builder.neg,
    "Equal": Builder.equal,
    "Greater": Builder.greater,
    "GreaterOrEqual": Builder.greater_or_equal,
    "Less": lambda g, a, b: g.greater(b, a),
    "LessOrEqual": lambda g, a, b: g.greater_or_equal(b, a),
    "Where": Builder.select,
    "Clip": Builder.clip,
}
_ONE_TO_ONE = {
    "And": "LOGICAL_AND",
    "Or": "LOGICAL_OR",
    "Xor": "LOGICAL_XOR",
    "Not": "LOGICAL_NOT",
    "BitwiseAnd": "BITWISE_AND",
    "BitwiseOr": "BITWISE_OR",
    "BitwiseXor": "BITWISE_XOR",
    "BitwiseNot": "BITWISE_NOT",
    "Ceil": "CEIL",
    "Floor": "FLOOR",
    "Cos": "COS",
    "Sin": "SIN",
    "Erf": "ERF",
    "Exp": "EXP",
    "Reciprocal": "RECIPROCAL",
}


def _one_to_one(op: str, n: Node, *inputs: Value) -> Value:
    return emit_broadcast(op, *inputs)


def _extreme(op: str, n: Node, *inputs: Value) -> Value:
    return as_type(reduce(partial(emit_broadcast, op), map(computable, inputs)), inputs[0].dtype)


for _name, _method in _BUILT.items():
    handles(_name)(built_by(_method))
for _name, _op in _ONE_TO_ONE.items():
    handles(_name)(partial(_one_to_one, _op))
handles("Max")(partial(_extreme, "MAXIMUM"))
handles("Min")(partial(_extreme, "MINIMUM"))


@handles("Sum")
def _sum(n: Node, *inputs: Value) -> Value:
    return reduce(n.g.add, inputs)


@handles("Mean")
def _mean(n: Node, *inputs: Value) -> Value:
    return as_type(_sum(n, *map(widened, inputs)) / len(inputs), inputs[0].dtype)


@handles("Mul")
def _mul(n: Node, a: Value, b: Value) -> Value:
    return product(a, b)


@handles("Pow")
def _pow(n: Node, x: Value, y: Value) -> Value:
    power = n.g.pow(x, y)
    return unless_too_large(power, n.g.pow(as_type(x, FP32), y)) if x.dtype is INT32 else power


@handles("Mod")
def _mod(n: Node, a: Value, b: Value, *, fmod: int) -> Value:
    g, x, y = n.g, widened(a), widened(b)
    if x.dtype.is_float:
        rest = _float_remainder(g, g.abs(x), g.abs(y))
        rest = g.select(_is_negative(x), -rest, rest)
    else:
        y = g.select(y == -1, 1, y)  # the same remainder, and no overflow
        rest = x - x / y * y
    if not fmod:
        rest = g.select(both(rest != 0, (rest < 0) != (y < 0)), rest + y, rest)
        if x.dtype.is_float:
            rest = g.select(rest == 0, g.select(y < 0, -0.0, 0.0), rest)
    return as_type(rest, a.dtype)


def _is_negative(x: Value) -> Value:
    """True of -0 too."""
    return x + emit("RECIPROCAL", x) < 0


def _float_remainder(g: Builder, a: Value, b: Value) -> Value:
    """Of magnitudes, by long division. Every step of that is exact, whatever the quotient."""

    def unfinished(rest: Value, multiple: Value) -> Value:
        return emit("REDUCE_ANY", g.reshape(rest >= b, -1), axis=0)

    def step(rest: Value, multiple: Value) -> tuple[Value, Value]:
        too_small, too_large = multiple + multiple <= rest, both(multiple > rest, rest >= b)
        fits = both(multiple <= rest, multiple + multiple > rest)
        factor = g.select(too_small, 2.0, g.select(too_large, 0.5, 1.0))
        return g.select(fits, rest - multiple, rest), multiple * factor

    start = g.select(both(is_finite(a), b > 0), a, math.nan)
    results: list[Value] = g.while_loop(unfinished, step, start, g.expand(b, start.shape))
    return results[0]


@handles("Sign")
def _sign(n: Node, x: Value) -> Value:
    return n.g.select(x > 0, 1, n.g.select(x < 0, -1, x))


@handles("Round")
def _round(n: Node, x: Value) -> Value:
    return in_fp32(to_nearest_even, x)


def to_nearest_even(x: Value) -> Value:
    """CAST rounds so, and from 2**23 fp32 has no fraction."""
    g, has_fraction = x.builder, x.builder.abs(x) < 2.0**23
    rounded = as_type(as_type(g.select(has_fraction, x, 0), INT32), FP32)
    return g.select(has_fraction, g.select(rounded == 0, x * 0, rounded), x)  # keeping -0


@handles("IsNaN")
def _is_nan(n: Node, x: Value) -> Value:
    return x != x


@handles("IsInf")
def _is_inf(n: Node, x: Value, *, detect_negative: int, detect_positive: int) -> Value:
    high, low = (
        math.inf if detect_positive else math.nan,
        -math.inf if detect_negative else math.nan,
    )
    return emit("LOGICAL_OR", widened(x) == high, widened(x) == low)


@handles("BitShift")
def _bit_shift(n: Node, x: Value, y: Value, *, direction: str) -> Value:
    bits = x.dtype.bits
    inside = both(y >= 0, y < bits)
    amount = n.g.select(inside, y, bits - 1)
    if direction == "RIGHT":
        return emit_broadcast("ARITHMETIC_RIGHT_SHIFT", x, amount)
    require(x.dtype is not INT32, "to the left is supported only for int8 and int16")
    return n.g.select(inside, emit_broadcast("LOGICAL_LEFT_SHIFT", x, amount), 0)


@handles("Cast", since=6)
def _cast(n: Node, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    return _converted(n, x, numpy_type(to), saturate)  # `round_mode` is for a type that TOSA lacks


@handles("CastLike", raw=True)
def _cast_like(
    n: Node, x: Item, like: Value | Array, *, saturate: int = 1, round_mode: str = ""
) -> Item:
    dtype = type_of(like)
    if isinstance(x, np.ndarray) and dtype.itemsize > 1:
        with np.errstate(all="ignore"):
            return x.astype(dtype)
    return _converted(n, n.value(x), dtype, saturate)


def _converted(n: Node, x: Value, dtype: np.dtype[Any], saturate: int) -> Value:
    result = n.g.cast(x, tosa_type(dtype), saturate=bool(saturate))
    return unless_too_large(result, x) if dtype == np.int64 and x.dtype.is_float else result


@handles("Dropout", constants=[2], raw=True, since=7)
def _dropout(
    n: Node, x: Value | Array, ratio: Any = None, training: Array | None = None, seed: int = 0
) -> tuple[Item, Item]:
    drops_none = isinstance(ratio, np.ndarray) and not ratio
    require(not training or drops_none, "is random in training mode")
    return x, np.broadcast_to(True, x.shape)
