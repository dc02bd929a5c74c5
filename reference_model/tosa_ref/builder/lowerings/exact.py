"""fp32 quotients and roots that are rounded once. TOSA has reciprocals, and 41 * (1 / 41) < 1."""

import math

import numpy as np

from tosa_ref.builder.lowerings.steps import both, emit
from tosa_ref.builder.value import Value


def quotient(a: Value, b: Value) -> Value:
    reciprocal = emit("RECIPROCAL", b)
    rough = a * reciprocal
    if b.constant is not None and (np.abs(np.frexp(b.constant)[0]) == 0.5).all():
        return rough  # powers of two
    return _corrected(rough, _residual(a, rough, b) * reciprocal)


def root(x: Value) -> Value:
    rough = emit("RECIPROCAL", emit("RSQRT", x))
    return _corrected(rough, _residual(x, rough, rough) * emit("RECIPROCAL", rough + rough))


def _corrected(x: Value, correction: Value) -> Value:
    magnitude = emit("ABS", correction)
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
