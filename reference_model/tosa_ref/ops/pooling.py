"""Tensor operators: the pools."""

import math
from typing import Any

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops import intervals, numerics
from tosa_ref.ops.accuracy import Rule, dot_product_rule, least_bias, magnitudes
from tosa_ref.ops.attributes import accumulator_type, integers, nan_propagation_mode
from tosa_ref.ops.checks import Demand, error_if
from tosa_ref.ops.correlation import Correlation, Depthwise
from tosa_ref.ops.dot_product import Accumulator, largest_magnitude
from tosa_ref.ops.families import check_zero_point, values_of
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.scaling import reciprocal_scale
from tosa_ref.ops.signature import (
    FLOATS,
    FP8S,
    Signature,
    T,
    extended,
    paired,
    rows,
    scalar,
    shape,
    tensor,
)
from tosa_ref.ops.windows import Windows, as_slices, regions, sliding_spans, window_demands


class Pool(GraphNode):
    keeps_scale = True
    kernel = integers(2)
    stride = integers(2, default=1)
    pad = integers(4, default=0)
    interval = intervals.increasing

    def check_tensor_attributes(self, input: Tensor, *zero_points: Tensor) -> list[Tensor]:
        for name, zero_point in zip(("input_zp", "output_zp"), zero_points, strict=False):
            check_zero_point(name, zero_point)
        kernel, pad = self.kernel, self.pad
        error_if(min(kernel) < 1, "kernel-positive", "needs a positive kernel, not {}", kernel)
        too_wide = max(pad[:2]) >= kernel[0] or max(pad[2:]) >= kernel[1]
        error_if(too_wide, "pad-kernel", "needs padding {} below the kernel {}", pad, kernel)
        batch, height, width, channels = input.shape
        self.spans = sliding_spans((height, width), kernel, self.stride, pad, (1, 1))
        return [self.output((batch, *(len(span.outputs) for span in self.spans), channels))]

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        return window_demands(self.kernel, self.stride, self.pad)


class AvgPool2d(Pool):
    op = "AVG_POOL2D"
    signature = Signature(
        inputs=[tensor("input", T, rank=4), scalar("input_zp", T), scalar("output_zp", T)],
        outputs=[tensor("output", T, rank=4)],
        columns="in_out_t acc_t",
        types=rows("PRO-INT", "int8 int32")
        + rows("EXT-INT16", "int16 int32")
        + paired(FLOATS, after="fp32")
        + paired(rows("PRO-FP", "fp16") + FP8S, after="fp16"),
    )
    acc_type = accumulator_type()

    def eval(self, input: Array, input_zp: Array, output_zp: Array, *_: Array) -> list[Array]:
        sums_of, counts = self.prepared(self._prepare, input_zp, output_zp)
        sums = sums_of(input)
        if self.in_t.is_float:
            return [sums / counts]
        # The mean of values that fit 17 bits cannot fail the REQUIREs of apply_scale_32.
        means = reciprocal_scale(counts).apply(sums) + output_zp.item()
        return [numerics.clip(means, self.out_t.min, self.out_t.max)]

    def _prepare(self, input_zp: Array, _: Array) -> tuple[Correlation, Array]:
        """The sums, as a depthwise convolution with weights of 1, and how many terms each has."""
        input, spans = self.inputs[0], [[span] for span in self.spans]
        length = max(len(y.taps) * len(x.taps) for y, x in regions(spans))
        zero_point = int(input_zp.item())
        largest = largest_magnitude(self.in_t, zero_point)
        accumulator = Accumulator(self.acc_type, np.dtype(np.float64), length, largest, None, False)
        ones = np.broadcast_to(np.ones(1, accumulator.work), (*self.kernel, input.shape[3], 1))
        shapes, bias = (input.shape, self.outputs[0].shape), np.zeros(1)
        sums = Correlation(Depthwise, accumulator, shapes, spans, ones, bias, (zero_point, 0))
        rows, columns = (stops - starts for starts, stops in (span.inside() for span in self.spans))
        return sums, np.multiply.outer(rows, columns)[..., None]  # padding does not count

    @property
    def dot_length(self) -> int:
        return math.prod(self.kernel)

    def accuracy(self, spec: str) -> Rule:
        return dot_product_rule(self.dot_length, self.in_t, self.acc_type, self.out_t, spec)

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        if not self.in_t.is_float:
            return None
        (means,) = self.eval(magnitudes(inputs[0], self.in_t), *inputs[1:])
        return [means + least_bias(self.in_t, self.out_t, spec)]


class MaxPool2d(Pool):
    op = "MAX_POOL2D"
    signature = Signature(
        inputs=[tensor("input", T, rank=4)],
        outputs=[tensor("output", T, rank=4)],
        types=rows("PRO-INT", "int8") + rows("EXT-INT16", "int16") + FLOATS + FP8S,
    )
    nan_mode = nan_propagation_mode()

    def eval(self, input: Array, *_: Array) -> list[Array]:
        values, maximum = numerics.comparable(input, self.nan_mode), numerics.maximum(self.nan_mode)
        # Padding is a value that never wins.
        loser = np.nan if self.nan_mode == "IGNORE" else -np.inf
        fill = loser if self.in_t.is_float else self.in_t.min
        output = np.empty(self.outputs[0].shape, values.dtype)
        for y, x in regions([[span] for span in self.spans]):
            # Down the columns first, over whole rows, and then along the few rows that are left.
            every_column = x._replace(outputs=range(x.size), taps=range(1), first=0, stride=1)
            view = Windows(values.shape, (y, every_column), values.dtype).of(values, fill)
            rows = _fold(maximum, view[..., 0, :].transpose(3, 0, 1, 2, 4))
            every_row = y._replace(size=len(y.outputs), taps=range(1), first=0, stride=1)
            view = Windows(rows.shape, (every_row, x), values.dtype).of(rows, fill)
            target = as_slices(span.outputs for span in (y, x))
            output[:, *target] = _fold(maximum, view[..., 0, :, :].transpose(3, 0, 1, 2, 4))
        return [output]


def _adaptive(fixed: Signature) -> Signature:
    geometry = shape("kernel", 2), shape("stride", 2), shape("pad", 4)
    columns = " ".join(fixed.columns)
    return Signature(
        [*fixed.inputs, *geometry], fixed.outputs, [], columns, lambda: extended(fixed.types)
    )


class AdaptivePool(Pool):
    """The geometry comes as the last three operands."""

    kernel: Any = ()
    stride: Any = ()
    pad: Any = ()

    def check_tensor_attributes(self, input: Tensor, *others: Tensor) -> list[Tensor]:
        self.kernel, self.stride, self.pad = map(values_of, others[-3:])
        return super().check_tensor_attributes(input, *others[:-3])


class AvgPool2dAdaptive(AdaptivePool, AvgPool2d):
    op = "AVG_POOL2D_ADAPTIVE"
    signature = _adaptive(AvgPool2d.signature)
    acc_type = accumulator_type()


class MaxPool2dAdaptive(AdaptivePool, MaxPool2d):
    op = "MAX_POOL2D_ADAPTIVE"
    signature = _adaptive(MaxPool2d.signature)
    nan_mode = nan_propagation_mode()


def _fold(ufunc: np.ufunc, taps: Array) -> Array:
    """Reduce the first axis, a whole tap at a time: far faster than `reduce` on a strided view."""
    result: Array = taps[0].copy()
    for tap in taps[1:]:
        ufunc(result, tap, out=result)
    return result
