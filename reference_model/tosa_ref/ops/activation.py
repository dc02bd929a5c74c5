"""Activation functions."""

import math

import numpy as np

from tosa_ref.dtypes import FP32, Array
from tosa_ref.graph import Tensor
from tosa_ref.ops import intervals, numerics
from tosa_ref.ops.accuracy import AbsError, Rule, Ulp
from tosa_ref.ops.attributes import element, nan_propagation_mode
from tosa_ref.ops.checks import error_if
from tosa_ref.ops.families import Elementwise, FloatFunction, unary
from tosa_ref.ops.signature import FLOATS, rows


class Clamp(Elementwise):
    op = "CLAMP"
    keeps_scale = True
    signature = unary(rows("PRO-INT", "int8") + rows("EXT-INT16", "int16") + FLOATS, "input")
    min_val = element()
    max_val = element()
    nan_mode = nan_propagation_mode()
    interval = intervals.monotone

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        low, high = self.min_val, self.max_val
        error_if(high < low, "max-below-min", "has max_val {} below min_val {}", high, low)
        error_if(math.isnan(low) or math.isnan(high), "limit-nan", "has a NaN as a limit")
        if self.in_t.is_integer:  # a file can hold no others, but a graph in memory can
            fits = self.in_t.min <= low and high <= self.in_t.max and not (low % 1 or high % 1)
            error_if(not fits, "limit-type", "needs {} limits, not {}", self.in_t, (low, high))
        return super().check_tensor_attributes(*inputs)

    def eval(self, input: Array) -> list[Array]:
        clipped = numerics.clip(numerics.widen(input), self.min_val, self.max_val)
        if self.nan_mode == "IGNORE" and self.in_t.is_float:
            return [np.where(np.isnan(clipped), self.min_val, clipped)]
        return [clipped]


class Erf(FloatFunction):
    op = "ERF"
    signature = unary(FLOATS, "input")
    function = staticmethod(numerics.erf)
    fixes_special_values = False

    def accuracy(self, spec: str) -> Rule:
        return Ulp(5)


class Sigmoid(FloatFunction):
    op = "SIGMOID"
    signature = unary(FLOATS, "input")
    function = staticmethod(lambda x: 1 / (1 + np.exp(-x)))

    def accuracy(self, spec: str) -> Rule:
        return AbsError()

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return [2 * (1 + np.abs(inputs[0]))]


class Tanh(FloatFunction):
    op = "TANH"
    signature = unary(FLOATS, "input")
    function = np.tanh

    def accuracy(self, spec: str) -> Rule:
        return AbsError(base_bound=12 if self.in_t is FP32 else 4, lower_bound=0.5)

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return [8 * np.abs(inputs[0])]
