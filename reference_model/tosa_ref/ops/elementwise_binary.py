"""Elementwise binary operators."""

import numpy as np

from tosa_ref.dtypes import BF16, FP32, INT8, INT16, INT32, INT64, Array
from tosa_ref.ops import intervals, numerics
from tosa_ref.ops.accuracy import EXACT, Precomputed, Rule, Ulp, abs_error_bound
from tosa_ref.ops.attributes import flag, nan_propagation_mode
from tosa_ref.ops.checks import extremes, require, require_none, require_within
from tosa_ref.ops.families import Elementwise, Ufunc, binary
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.numerics import comparable, fp64, unsigned, widen
from tosa_ref.ops.signature import (
    ANY_PROFILE,
    BOOLS,
    DRAFT,
    FLOATS,
    INT64S,
    INTS,
    Signature,
    paired,
    rows,
    scalar,
    tensor,
)
from tosa_ref.target import Need, is_later

_WIDE_INTS = rows(ANY_PROFILE, "int32") + INT64S
_ALL_INTS = INTS + INT64S
_ONE = np.array(1, np.int64)  # NumPy is slower to take a Python number


class Arithmetic(Elementwise):
    signature = binary(_WIDE_INTS + FLOATS)
    interval = intervals.monotone

    def accuracy(self, spec: str) -> Rule:
        if not self.out_t.is_float:
            return EXACT
        return Ulp(1 if self.out_t is BF16 and is_later(spec, "1.0") else 0.5)


class Add(Arithmetic):
    op = "ADD"
    keeps_scale = True

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        return [numerics.apply_add(input1, input2, self.out_t)]


class Sub(Arithmetic):
    op = "SUB"
    keeps_scale = True

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        return [numerics.apply_sub(input1, input2, self.out_t)]


class Mul(Arithmetic):
    op = "MUL"
    signature = Signature(
        inputs=[tensor("input1", "in_t"), tensor("input2", "in_t"), scalar("shift", INT8)],
        outputs=[tensor("output", "out_t")],
        types=rows("PRO-INT", "int8 int32", "int16 int32")
        + paired(_WIDE_INTS + FLOATS, after="same"),
    )

    def eval(self, input1: Array, input2: Array, shift: Array) -> list[Array]:
        bits = shift.item()
        require(0 <= bits <= 63, "shift-range", "has the shift {}, outside 0..63", bits)
        message = "has the shift {}, but only int32 may be shifted"
        require(self.in_t is INT32 or bits == 0, "shift-nonzero", message, bits)
        if self.in_t.is_float:
            return [widen(input1) * widen(input2)]
        if bits == 0:
            return [np.multiply(input1, input2, dtype=self.storage())]  # keeps the low bits
        # The rounding bit is added after most of the shift, where it cannot overflow int64.
        product = ((input1.astype(np.int64) * input2 >> (bits - 1)) + _ONE) >> _ONE
        require_within(product, INT32.min, INT32.max, "overflow", "overflows int32")
        return [product]

    def interval(self, *inputs: Interval) -> Intervals:
        wraps = self.in_t.is_integer and self.in_t is self.out_t
        return (intervals.pointwise if wraps else intervals.monotone)(self, *inputs)


class IntDiv(Elementwise):
    op = "INTDIV"
    signature = binary(_WIDE_INTS)

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        if extremes(input2)[0] < 1:
            a, b = np.broadcast_arrays(input1, input2)
            require_none(b == 0, "division-by-zero", "divides by zero", "{} / 0", a)
            overflows = (a == self.in_t.min) & (b == -1)
            require_none(overflows, "overflow", f"overflows {self.in_t}", "{} / -1", a)
        floor = input1 // input2
        return [floor + ((floor < 0) & (floor * input2 != input1))]  # towards zero


class Pow(Elementwise):
    op = "POW"
    signature = binary(FLOATS)
    part_size = 1 << 16

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        x, y = np.broadcast_arrays(fp64(input1), fp64(input2))
        operands = "{} ** {}", x, y
        require_none(x < 0, "base-negative", "has a negative base", *operands)
        require_none((x == 0) & (y <= 0), "zero-power", "needs a positive power of 0", *operands)
        not_finite = ~(np.isfinite(x) & np.isfinite(y))
        require_none(not_finite, "not-finite", "has an operand that is not finite", *operands)
        return [np.power(np.abs(x), y)]  # a power of -0 is +0 too

    def accuracy(self, spec: str) -> Rule:
        return Precomputed()

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        x, y = inputs
        reference, exponent = self.eval(x, y)[0], y * np.log(x)
        mul_err = abs_error_bound(self.in_t, exponent, 5.5, np.abs(0.55 * y))
        err_base = 3 if self.in_t is FP32 else 1
        exp_err = abs_error_bound(self.in_t, reference, err_base + 2 * np.abs(exponent + mul_err))
        return [np.where((x == 0) | (y == 0), 0.0, reference * np.expm1(mul_err) + exp_err)]


class Extremum(Elementwise):
    keeps_scale = True
    signature = binary(rows("PRO-INT", "int32") + FLOATS + INT64S)
    nan_mode = nan_propagation_mode()
    interval = intervals.monotone


class Maximum(Extremum):
    op = "MAXIMUM"

    def eval(self, *inputs: Array) -> list[Array]:
        a, b = (comparable(x, self.nan_mode) for x in inputs)
        return [numerics.settle_zeros(numerics.maximum(self.nan_mode)(a, b), a, b)]


class Minimum(Extremum):
    op = "MINIMUM"

    def eval(self, *inputs: Array) -> list[Array]:
        a, b = (comparable(x, self.nan_mode) for x in inputs)
        return [numerics.settle_zeros(numerics.minimum(self.nan_mode)(a, b), b, a)]


class Shift(Elementwise):
    signature = binary(rows(ANY_PROFILE, "int8", "int16", "int32") + INT64S)

    def require_amounts(self, input2: Array) -> None:
        require_within(input2, 0, self.in_t.bits - 1, "shift-range", "cannot shift by input2")


class ArithmeticRightShift(Shift):
    op = "ARITHMETIC_RIGHT_SHIFT"
    signature = binary(_ALL_INTS)
    round = flag()

    def needs(self) -> list[Need]:
        rounds_int64 = self.round and self.in_t is INT64  # other types need PRO-INT anyway
        return [*super().needs(), *[Need.parse("PRO-INT", DRAFT)] * rounds_int64]

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        self.require_amounts(input2)
        if not self.round:
            return [input1 >> input2]
        last_bit_out = (input1 + input1) >> input2 & 1  # doubled, so that a shift of 0 has none
        return [(input1 >> input2) + last_bit_out]


class LogicalLeftShift(Shift):
    op = "LOGICAL_LEFT_SHIFT"

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        self.require_amounts(input2)
        return [unsigned(input1) << unsigned(input2)]


class LogicalRightShift(Shift):
    op = "LOGICAL_RIGHT_SHIFT"

    def eval(self, input1: Array, input2: Array) -> list[Array]:
        self.require_amounts(input2)
        return [unsigned(input1) >> unsigned(input2)]


class BitwiseAnd(Ufunc):
    op = "BITWISE_AND"
    signature = binary(_ALL_INTS)
    ufunc = np.bitwise_and


class BitwiseOr(Ufunc):
    op = "BITWISE_OR"
    signature = binary(_ALL_INTS)
    ufunc = np.bitwise_or


class BitwiseXor(Ufunc):
    op = "BITWISE_XOR"
    signature = binary(_ALL_INTS)
    ufunc = np.bitwise_xor


class LogicalAnd(Ufunc):
    op = "LOGICAL_AND"
    signature = binary(BOOLS)
    ufunc = np.logical_and
    interval = intervals.monotone


class LogicalOr(Ufunc):
    op = "LOGICAL_OR"
    signature = binary(BOOLS)
    ufunc = np.logical_or
    interval = intervals.monotone


class LogicalXor(Ufunc):
    op = "LOGICAL_XOR"
    signature = binary(BOOLS)
    ufunc = np.logical_xor


class Table(Elementwise):
    op = "TABLE"
    signature = Signature(
        inputs=[tensor("input1", "in_t"), tensor("table", "table_t", rank=1, constant=True)],
        outputs=[tensor("output", "out_t")],
        types=rows("PRO-INT", "int8 int8 int8") + rows("EXT-INT16", "int16 int16 int32"),
    )
    part_size = 1 << 17

    def eval(self, input1: Array, table: Array) -> list[Array]:
        size = 256 if self.in_t is INT8 else 513
        message = "has a table of {} entries, but {} needs {}"
        require(len(table) == size, "table-length", message, len(table), self.in_t, size)
        if self.in_t is INT8:
            # As unsigned, the negative inputs come second, so swap the table's halves.
            swapped = np.concatenate([table[128:], table[:128]])
            return [swapped.take(unsigned(input1), mode="wrap")]  # the fastest mode
        return [self.prepared(_Interpolation, table).of(input1)]


class _Interpolation:
    """apply_lookup_s: between the two entries that the top 9 bits choose, by the low 7."""

    def __init__(self, table: Array) -> None:
        entries = table.astype(np.int32)
        # A negative index counts from the end, so the negative inputs' entries come second.
        self.bases, self.slopes = np.roll([entries[:-1] << 7, np.diff(entries)], 256, axis=1)
        least, most = extremes(self.slopes)
        self.is_steep = least < INT16.min or most > INT16.max

    def of(self, values: Array) -> Array:
        if self.is_steep:
            met, problem = self.slopes.take(values >> 7), "meets too steep a step in its table"
            require_within(met, INT16.min, INT16.max, "table-slope", problem)
        index = (values >> 7).astype(np.intp)
        result: Array = self.bases.take(index) + self.slopes.take(index) * (values & 0x7F)
        return result
