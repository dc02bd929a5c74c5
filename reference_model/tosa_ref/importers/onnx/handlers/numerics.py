"""Arithmetic in which TOSA's nearest operator would give another result than ONNX's."""

import math
from collections.abc import Callable

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import as_type, emit, widened
from tosa_ref.dtypes import INT32


def in_fp32(function: Callable[..., Value], x: Value, *others: Value) -> Value:
    """A function of several steps, rounded to the type of `x` only at the end."""
    return as_type(function(*map(widened, (x, *others))), x.dtype)


def is_finite(x: Value) -> Value:
    return x.builder.abs(x) < math.inf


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
