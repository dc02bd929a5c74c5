"""Elementwise unary operators."""

import math

import numpy as np

from tosa_ref.dtypes import FP32, Array, DType
from tosa_ref.graph import Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.accuracy import AbsError, Rule, Ulp
from tosa_ref.ops.checks import require_none
from tosa_ref.ops.families import Elementwise, FloatFunction, Ufunc, check_zero_point, unary
from tosa_ref.ops.numerics import clip, unsigned
from tosa_ref.ops.signature import (
    BOOLS,
    FLOATS,
    INT64S,
    INTS,
    Signature,
    T,
    paired,
    rows,
    scalar,
    tensor,
)


def _require_negatable(values: Array, dtype: DType) -> None:
    require_none(values == dtype.min, "overflow", f"overflows {dtype}", "-({})", values)


class Abs(Elementwise):
    op = "ABS"
    keeps_scale = True
    signature = unary(rows("PRO-INT", "int32") + FLOATS + INT64S)
    fixes_special_values = True
    interval = intervals.monotone

    def eval(self, input1: Array) -> list[Array]:
        if self.in_t.is_integer:
            _require_negatable(input1, self.in_t)
        return [np.abs(input1)]


class Negate(Elementwise):
    op = "NEGATE"
    keeps_scale = True
    signature = Signature(
        inputs=[tensor("input1", T), scalar("input1_zp", T), scalar("output_zp", T)],
        outputs=[tensor("output", T)],
        types=paired(INTS, after="int32") + paired(FLOATS + INT64S, after="same"),
        columns="in_out_t acc_t",
    )
    fixes_special_values = True
    interval = intervals.monotone

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        input1, input1_zp, output_zp = inputs
        check_zero_point("input1_zp", input1_zp)
        check_zero_point("output_zp", output_zp)
        return [self.output(input1.shape)]

    def eval(self, input1: Array, input1_zp: Array, output_zp: Array) -> list[Array]:
        if self.in_t.is_float:
            return [-input1]
        acc_t = self.row.types[1]
        if self.in_t is acc_t:
            _require_negatable(input1, acc_t)
        negated = np.subtract(input1_zp.item() + output_zp.item(), input1, dtype=acc_t.numpy)
        return [clip(negated, self.out_t.min, self.out_t.max)]


class BitwiseNot(Ufunc):
    op = "BITWISE_NOT"
    signature = unary(INTS + INT64S)
    ufunc = np.invert


class LogicalNot(Ufunc):
    op = "LOGICAL_NOT"
    signature = unary(BOOLS)
    ufunc = np.logical_not


class Clz(Elementwise):
    op = "CLZ"
    signature = unary(rows("PRO-INT", "int32") + INT64S)

    def eval(self, input1: Array) -> list[Array]:
        bits = unsigned(input1)
        for power in range(self.in_t.bits.bit_length() - 1):
            bits = bits | bits >> (1 << power)  # set every bit below the highest
        return [self.in_t.bits - np.bitwise_count(bits)]


class Ceil(FloatFunction):
    op = "CEIL"
    function = np.ceil

    def accuracy(self, spec: str) -> Rule:
        return Ulp(0.5)


class Floor(FloatFunction):
    op = "FLOOR"
    function = np.floor

    def accuracy(self, spec: str) -> Rule:
        return Ulp(0.5)


class Reciprocal(FloatFunction):
    op = "RECIPROCAL"
    function = np.reciprocal

    def accuracy(self, spec: str) -> Rule:
        return Ulp(1)


class Rsqrt(FloatFunction):
    op = "RSQRT"
    function = staticmethod(lambda x: 1 / np.sqrt(x))

    def accuracy(self, spec: str) -> Rule:
        return Ulp(2)


class Exp(FloatFunction):
    op = "EXP"
    function = np.exp

    def accuracy(self, spec: str) -> Rule:
        return AbsError(base_bound=3 if self.in_t is FP32 else 1)

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return [2 * np.abs(inputs[0])]


class Log(FloatFunction):
    op = "LOG"
    function = np.log

    def accuracy(self, spec: str) -> Rule:
        return AbsError(lower_bound=0.5)

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return [np.full_like(inputs[0], 5)]


class Cos(FloatFunction):
    op = "COS"
    function = np.cos
    interval = intervals.gentle

    def accuracy(self, spec: str) -> Rule:
        return AbsError(base_bound=1, normal_divisor=2, bound_as_magnitude=True)

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return [1 + np.abs(inputs[0])]


class Sin(FloatFunction):
    op = "SIN"
    function = np.sin
    interval = intervals.gentle

    def accuracy(self, spec: str) -> Rule:
        least = math.pi * self.in_t.normal_min
        return AbsError(base_bound=2, normal_divisor=2, bound_as_magnitude=True, max_compare=least)

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return [inputs[0]]
