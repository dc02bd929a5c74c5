"""The framework's `pow`. TOSA's POW is unpredictable for a negative base, 0 ** 0 and infinities."""

import math

from tosa_ref.builder.arguments import broadcast, check
from tosa_ref.builder.graph_builder import GraphBuilder
from tosa_ref.builder.lowerings import elementwise
from tosa_ref.builder.lowerings.elementwise import cast, clip, equal, select
from tosa_ref.builder.lowerings.layout import expand
from tosa_ref.builder.lowerings.operation import NUMBERS, operand, operation
from tosa_ref.builder.lowerings.steps import as_type, both, emit, emit_broadcast, ranked, widened
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import FP32, INT32

_MOST_FACTORS = 16  # beyond this, the rounding errors of repeated multiplication add up


@operation
def pow(g: GraphBuilder, x: Operand, y: Operand) -> Value:
    """`x ** y` in the type of `x`, with C's results for negative, zero and infinite floats.

    An integer to an integer power wraps around, and a fraction is rounded towards zero. To a float
    power it saturates, and is exact if that power is whole.
    """
    base = operand(g, "x", x, NUMBERS, y.dtype if isinstance(y, Value) else None)
    exponent = operand(g, "y", y, NUMBERS)
    shape, wide, times = broadcast(base.shape, exponent.shape), widened(base), widened(exponent)
    if base.dtype.is_float:
        result = _float_power(g, wide, times)
    elif exponent.dtype.is_integer:
        result = _integer_power(g, wide, times)
        if times.constant is None:
            result = select(g, both(times < 0, wide != 1, wide != -1), 0, result)
    else:
        result = _saturating_power(g, wide, times)
        if base.dtype is not INT32:
            result = clip(g, result, base.dtype.min, base.dtype.max)
    return expand(g, cast(g, result, base.dtype), shape)


def _saturating_power(g: GraphBuilder, base: Value, exponent: Value) -> Value:
    """An int32 to a float power. fp32 holds only 24 bits, so whole powers are done in integers."""
    rough = _float_power(g, as_type(base, FP32), exponent)
    # Any higher power overflows, unless it is of -1, 0 or 1, which fp32 gets right.
    count = cast(g, clip(g, exponent, 0, INT32.bits - 1), INT32)
    whole = equal(g, as_type(count, FP32), exponent)
    if whole.constant is not None and not whole.constant.any():
        return cast(g, rough, INT32)
    exact = _integer_power(g, base, count, bits=5)
    # Well below 2**32, a power has wrapped around only if its sign has changed.
    fits = both(elementwise.abs(g, rough) < 0.75 * 2**32, equal(g, exact < 0, rough < 0))
    saturated = select(g, fits, exact, select(g, rough < 0, INT32.min, INT32.max))
    return select(g, whole, saturated, cast(g, rough, INT32))


def _integer_power(g: GraphBuilder, base: Value, exponent: Value, bits: int = 31) -> Value:
    if (known := exponent.constant) is not None:
        check(known.min() >= 0, "cannot raise integers to the power {}", known.min())
        if known.size == 1:
            return _by_squaring(g, base, known.item())
        bits = int(known.max()).bit_length()
    result = g.const(1, INT32)
    for bit in range(bits):
        base = base * base if bit else base
        is_set = emit("BITWISE_AND", exponent, 1 << bit) > 0
        result = emit_broadcast("SELECT", is_set, result * base, result)
    return result


def _by_squaring(g: GraphBuilder, base: Value, count: int) -> Value:
    if count < 2:
        return base if count else g.const(1, base.dtype)
    even = _by_squaring(g, base * base, count // 2)
    return even * base if count % 2 else even


def _float_power(g: GraphBuilder, x: Value, exponent: Value) -> Value:
    if exponent.constant is not None and exponent.constant.size == 1:
        count = float(exponent.constant.item())
        rounds_twice = count < -1 and g.workspace.exact  # as in (1 / 41) ** 2 * 41 ** 2
        if count.is_integer() and abs(count) <= _MOST_FACTORS and not rounds_twice:
            base = emit("RECIPROCAL", x) if count < 0 else x
            return _by_squaring(g, base, int(abs(count)))
    rank = max(x.rank, exponent.rank)
    x, exponent = ranked(x, rank), ranked(exponent, rank)
    y = as_type(exponent, FP32)
    magnitude = elementwise.abs(g, x)
    finite = both(magnitude > 0, magnitude < math.inf)
    usual = both(finite, elementwise.abs(g, y) < math.inf)
    power = emit("POW", select(g, usual, magnitude, 1), select(g, usual, y, 1))
    # Elsewhere the result is 0, infinity or NaN, as exp(y log x) gives it, or else 1.
    limit = emit("EXP", y * emit("LOG", magnitude))
    unit = both(equal(g, magnitude, 1), equal(g, y, y))
    one = emit("LOGICAL_OR", equal(g, x, 1), equal(g, y, 0))
    limit = select(g, emit("LOGICAL_OR", one, unit), 1, limit)
    return _signed(g, select(g, usual, power, limit), x, exponent, finite)


def _signed(g: GraphBuilder, power: Value, x: Value, y: Value, finite: Value) -> Value:
    """`x ** y` from `abs(x) ** y`."""
    negative = x + emit("RECIPROCAL", x) < 0  # true of -0 and -infinity too
    if y.dtype.is_integer:  # only its last bit matters here, and fp32 would round that away
        y = as_type(y - y / 2 * 2, FP32)
    half = y * 0.5
    odd = equal(g, half - emit("FLOOR", half), 0.5)
    power = select(g, both(negative, odd), -power, power)
    imaginary = both(both(negative, finite), y > emit("FLOOR", y))
    return select(g, imaginary, math.nan, power)
