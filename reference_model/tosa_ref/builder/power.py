"""The framework's `pow`. TOSA's POW is unpredictable for a negative base, 0 ** 0 and infinities."""

import math

from tosa_ref.builder.arguments import broadcast, check
from tosa_ref.builder.elementwise import Elementwise
from tosa_ref.builder.lowering import NUMBERS, operation
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import FP32, INT32

_MOST_FACTORS = 16  # beyond this, the rounding errors of repeated multiplication add up


class Power(Elementwise):
    @operation
    def pow(self, x: Operand, y: Operand) -> Value:
        """`x ** y` in the type of `x`, with C's results for negative, zero and infinite floats.

        An integer to an integer power wraps around, and that power must not be negative.
        """
        base = self._operand("x", x, NUMBERS, y.dtype if isinstance(y, Value) else None)
        exponent = self._operand("y", y, NUMBERS, FP32 if base.dtype.is_float else None)
        shape, wide = broadcast(base.shape, exponent.shape), self._wide(base)
        if base.dtype.is_integer and exponent.dtype.is_integer:
            result = self._integer_power(wide, self._wide(exponent))
        else:
            result = self._float_power(self._convert(wide, FP32), self._convert(exponent, FP32))
        return self.expand(self.cast(result, base.dtype), shape)

    def _integer_power(self, base: Value, exponent: Value) -> Value:
        bits = INT32.bits - 1
        if (known := exponent.constant) is not None:
            check(known.min() >= 0, "cannot raise integers to the power {}", known.min())
            if known.size == 1:
                return self._by_squaring(base, known.item())
            bits = int(known.max()).bit_length()
        result = self.const(1, INT32)
        for bit in range(bits):
            base = base * base if bit else base
            is_set = self._op("BITWISE_AND", exponent, 1 << bit) > 0
            result = self._elementwise("SELECT", is_set, result * base, result)
        return result

    def _by_squaring(self, base: Value, count: int) -> Value:
        if count < 2:
            return base if count else self.const(1, base.dtype)
        even = self._by_squaring(base * base, count // 2)
        return even * base if count % 2 else even

    def _float_power(self, x: Value, y: Value) -> Value:
        if y.constant is not None and y.constant.size == 1:
            count = float(y.constant.item())
            if count.is_integer() and abs(count) <= _MOST_FACTORS:
                base = self._op("RECIPROCAL", x) if count < 0 else x
                return self._by_squaring(base, int(abs(count)))
        rank = max(x.rank, y.rank)
        x, y = self._ranked(x, rank), self._ranked(y, rank)
        magnitude = self.abs(x)
        finite = self._both(magnitude > 0, magnitude < math.inf)
        usual = self._both(finite, self.abs(y) < math.inf)
        power = self._op("POW", self.select(usual, magnitude, 1), self.select(usual, y, 1))
        # Elsewhere the result is 0, infinity or NaN, as exp(y log x) gives it, or else 1.
        limit = self._op("EXP", y * self._op("LOG", magnitude))
        unit = self._both(self.equal(magnitude, 1), self.equal(y, y))
        one = self._op("LOGICAL_OR", self.equal(x, 1), self.equal(y, 0))
        limit = self.select(self._op("LOGICAL_OR", one, unit), 1, limit)
        return self._signed(self.select(usual, power, limit), x, y, finite)

    def _signed(self, power: Value, x: Value, y: Value, finite: Value) -> Value:
        """`x ** y` from `abs(x) ** y`."""
        negative = x + self._op("RECIPROCAL", x) < 0  # true of -0 and -infinity too
        half = y * 0.5
        odd = self.equal(half - self._op("FLOOR", half), 0.5)
        power = self.select(self._both(negative, odd), -power, power)
        imaginary = self._both(self._both(negative, finite), y > self._op("FLOOR", y))
        return self.select(imaginary, math.nan, power)

    def _both(self, a: Value, b: Value) -> Value:
        return self._op("LOGICAL_AND", a, b)
