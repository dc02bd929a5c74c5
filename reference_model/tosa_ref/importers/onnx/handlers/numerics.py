"""Arithmetic in which TOSA's nearest operator would give another result than ONNX's."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import as_type, emit, emit_broadcast, widened
from tosa_ref.dtypes import INT32


def both(*masks: Value) -> Value:
    return reduce(lambda a, b: emit_broadcast("LOGICAL_AND", a, b), masks)


def in_fp32(function: Callable[..., Value], x: Value, *others: Value) -> Value:
    """A function of several steps, rounded to the type of `x` only at the end."""
    return as_type(function(*map(widened, (x, *others))), x.dtype)


def is_finite(x: Value) -> Value:
    return x.builder.abs(x) < math.inf


def quotient(a: Value, b: Value) -> Value:
    """`a / b` of fp32, rounded once. TOSA only has a reciprocal, and 41 * (1 / 41) is below 1."""
    if b.constant is not None and (np.abs(np.frexp(b.constant)[0]) == 0.5).all():
        return a / b  # powers of two
    reciprocal = emit("RECIPROCAL", b)
    rough = a * reciprocal
    return _corrected(rough, _residual(a, rough, b) * reciprocal)


def root(x: Value) -> Value:
    """The square root of fp32, rounded once."""
    rough = x.builder.sqrt(x)
    return _corrected(rough, _residual(x, rough, rough) / (rough + rough))


def _corrected(x: Value, correction: Value) -> Value:
    magnitude = x.builder.abs(correction)
    return x.builder.select(both(magnitude > 0, magnitude < math.inf), x + correction, x)


def _residual(total: Value, a: Value, b: Value) -> Value:
    """`total - a * b`, where the two are close. The product's error is found by Dekker's method."""
    product, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
    return (total - product) - (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2)


def _halves(x: Value) -> tuple[Value, Value]:
    """Two numbers of 12 bits that add up to `x`."""
    scaled = x * 4097.0
    high = scaled - (scaled - x)
    return high, x - high


# An int32 may stand for an int64, so it must never wrap around or saturate unnoticed. TOSA's ADD
# and SUB make a run unpredictable if they overflow, and these lead other overflows to one of them.


def product(a: Value, b: Value) -> Value:
    wrapped = a * b
    if a.dtype is not INT32:
        return wrapped
    rank = wrapped.rank
    left, right = (a.builder.reshape(x, (1,) * (rank - x.rank) + x.shape) for x in (a, b))
    half = emit("MUL", left, right, 1)  # with a shift, it does not wrap
    return wrapped - half + half


def unless_too_large(result: Value, estimate: Value) -> Value:
    """An int32 `result`, given the same as a float."""
    g = result.builder
    excess = g.select(g.abs(widened(estimate)) < 2.0**31 - 2**12, 0, INT32.max)
    return result + (excess + excess)
