"""Tensor operators: the convolutions."""

import math
from functools import cache
from typing import ClassVar

import numpy as np

from tosa_ref.dtypes import Array, DType
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.accuracy import Rule, dot_product_rule, least_bias, magnitudes
from tosa_ref.ops.attributes import accumulator_type, flag, integers
from tosa_ref.ops.checks import Demand, error_if
from tosa_ref.ops.correlation import Correlation, Dense, Depthwise
from tosa_ref.ops.dot_product import (
    Accumulator,
    largest_magnitude,
    mixed_pairs,
    unscaled,
    with_zero_points,
)
from tosa_ref.ops.families import check_dimension, check_zero_point
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Argument, Row, Signature, deduced, rows, scalar, tensor
from tosa_ref.ops.windows import Span, check_stride, sliding_spans, window_demands

_TYPES = (
    rows("PRO-INT", "int8 int8 int32 int32")
    + rows("EXT-INT4", "int8 int4 int32 int32")
    + rows("EXT-INT16", "int16 int8 int48 int48")
    + rows("PRO-FP", "fp16 fp16 fp16 fp32", "fp16 fp16 fp16 fp16", "fp32 fp32 fp32 fp32")
    + rows("EXT-BF16", "bf16 bf16 bf16 fp32")
    + rows("EXT-FP8E4M3", "fp8e4m3 fp8e4m3 fp16 fp16")
    + rows("EXT-FP8E5M2", "fp8e5m2 fp8e5m2 fp16 fp16")
)


@cache
def _mixed_types() -> list[Row]:
    """The draft and Arm's tools differ in the rows with 16-bit results. These are those of both."""
    narrow = mixed_pairs("bf16 fp16 fp8e4m3 fp8e5m2")
    table = deduced(
        *(f"{pair} fp32 fp32" for pair in mixed_pairs("fp32 bf16 fp16 fp8e4m3 fp8e5m2")),
        *(
            f"{pair} {out_t} {acc_t}"
            for out_t in ("fp16", "bf16")
            for acc_t in ("fp32", out_t)
            for pair in mixed_pairs(f"{out_t} fp8e4m3 fp8e5m2")
        ),
        *(f"{pair} fp16 {acc_t}" for acc_t in ("fp32", "bf16") for pair in narrow),
    )
    return with_zero_points(table)


def _operands(rank: int, in_zp_t: str, weight_zp_t: str) -> tuple[list[Argument], list[Argument]]:
    inputs = [
        tensor("input", "in_t", rank),
        tensor("weight", "weight_t", rank),
        tensor("bias", "out_t", rank=1),
        scalar("input_zp", in_zp_t),
        scalar("weight_zp", weight_zp_t),
    ]
    return inputs, [tensor("output", "out_t", rank)]


def _signature(rank: int) -> Signature:
    operands = _operands(rank, "in_zp_t", "weight_zp_t")
    columns = "in_t weight_t out_t acc_t in_zp_t weight_zp_t"
    return Signature(*operands, with_zero_points(_TYPES), columns, _mixed_types)


class Convolution(GraphNode):
    """Subclasses say how the kernel slides, and how the weights are laid out."""

    signature = _signature(rank=4)
    depthwise: ClassVar[bool] = False
    acc_type = accumulator_type()
    local_bound = flag()
    multiplies = True
    interval = intervals.multilinear

    def slide(self, sizes: Shape, kernel: Shape) -> tuple[Shape, list[list[Span]]]:
        """Check the geometry. Return the output's spatial shape, and the spans of each axis."""
        raise NotImplementedError

    @property
    def kernel(self) -> Shape:
        return self.inputs[1].shape[:2] if self.depthwise else self.inputs[1].shape[1:-1]

    def filters(self, weight: Array) -> Array:
        if self.depthwise:
            return weight.reshape(math.prod(self.kernel), -1).T
        return super().filters(weight)

    def check_tensor_attributes(
        self, input: Tensor, weight: Tensor, bias: Tensor, input_zp: Tensor, weight_zp: Tensor
    ) -> list[Tensor]:
        check_zero_point("input_zp", input_zp)
        check_zero_point("weight_zp", weight_zp)
        return self._check_shapes(input, weight, bias)

    def _check_shapes(self, input: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        batch, *sizes, channels = input.shape
        check_dimension(
            "channels", input=channels, weight=weight.shape[2 if self.depthwise else -1]
        )
        out_sizes, self._spans = self.slide(tuple(sizes), self.kernel)
        out_channels = channels * weight.shape[3] if self.depthwise else weight.shape[0]
        message = "has {} biases for {} output channels"
        error_if(
            bias.size not in (1, out_channels), "bias-length", message, bias.size, out_channels
        )
        return [self.output((batch, *out_sizes, out_channels))]

    def eval(
        self, input: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array
    ) -> list[Array]:
        correlation = self.prepared(self._correlation, weight, bias, input_zp, weight_zp)
        return [correlation(unscaled(input))]

    def prepared_size(self, *operands: Array) -> int:
        """Large weights stay where the graph has them, unless they must be converted whole."""
        weight = operands[0]
        stays = weight is self.inputs[1].value and not (self.depthwise or weight.dtype.names)
        return 0 if stays else weight.size

    def _convolve(self, input: Array, weight: Array, bias: Array) -> list[Array]:
        return [self._correlation(weight, bias)(unscaled(input))]

    def _correlation(self, weight: Array, bias: Array, *zero_points: Array) -> Correlation:
        input_zp, weight_zp = [int(zero_point.item()) for zero_point in zero_points] or (0, 0)
        largest = math.prod(map(largest_magnitude, self.row.types[:2], (input_zp, weight_zp)))
        # With one input channel, depthwise weights are those of an ordinary convolution.
        dense = not self.depthwise or weight.shape[2] == 1
        accumulator = Accumulator(
            self.acc_type, self.storage(), self.dot_length, largest, bias, dense
        )
        weight = unscaled(weight)
        if dense and self.depthwise:
            weight = weight.transpose(3, 0, 1, 2)
        kernel = Dense if dense else Depthwise
        shapes = self.inputs[0].shape, self.outputs[0].shape
        offsets = input_zp, weight_zp
        return Correlation(kernel, accumulator, shapes, self._spans, weight, bias, offsets)

    @property
    def dot_length(self) -> int:
        return math.prod(self.kernel) * (1 if self.depthwise else self.inputs[0].shape[-1])

    def accuracy(self, spec: str) -> Rule:
        return dot_product_rule(self.dot_length, self.in_t, self.acc_type, self.out_t, spec)

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        if not self.out_t.is_float:
            return None
        return self._bounds(spec, inputs[0], inputs[1], inputs[2], *self.row.types[:2])

    def _bounds(
        self, spec: str, input: Array, weight: Array, bias: Array, in_t: DType, weight_t: DType
    ) -> list[Array]:
        input = magnitudes(input, in_t, self.local_bound)
        weight = magnitudes(weight, weight_t)
        bias = np.maximum(np.abs(bias), least_bias(in_t, self.out_t, spec))
        (bounds,) = self._convolve(input, weight, bias)
        if (special := ~np.isfinite(weight)).any():
            # The bound does multiply padding, and 0 times such a weight is NaN.
            (met,) = self._convolve(np.ones_like(input), special, np.zeros(1))
            bounds[met < self._per_channel(special)] = np.nan
        return [bounds]

    def term_sizes(self, *inputs: Array) -> list[Array]:
        """An implementation may multiply padding too, and 0 times an infinity is NaN."""
        (sizes,) = super().term_sizes(*inputs)
        if (special := ~np.isfinite(unscaled(inputs[1]))).any():
            sizes[..., self._per_channel(special) > 0] = np.nan
        return [sizes]

    def added_last(self, *inputs: Array) -> Array:
        return inputs[[argument.name for argument in self.signature.inputs].index("bias")]

    def _per_channel(self, flags: Array) -> Array:
        """For each output channel, how many of its weights are flagged."""
        return np.ravel(flags.sum((0, 1) if self.depthwise else tuple(range(1, flags.ndim))))


class Conv2d(Convolution):
    op = "CONV2D"
    pad = integers(4, default=0)
    stride = integers(2, default=1)
    dilation = integers(2, default=1)

    def slide(self, sizes: Shape, kernel: Shape) -> tuple[Shape, list[list[Span]]]:
        spans = sliding_spans(sizes, kernel, self.stride, self.pad, self.dilation)
        return tuple(len(span.outputs) for span in spans), [[span] for span in spans]

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        dilated = [size * gap for size, gap in zip(self.kernel, self.dilation, strict=True)]
        return window_demands(dilated, self.stride, self.pad)


class Conv3d(Conv2d):
    op = "CONV3D"
    signature = _signature(rank=5)
    pad = integers(6, default=0)
    stride = integers(3, default=1)
    dilation = integers(3, default=1)


class DepthwiseConv2d(Conv2d):
    op = "DEPTHWISE_CONV2D"
    signature = Signature(
        *_operands(4, "in_t", "weight_t"),
        _TYPES,
        "in_t weight_t out_t acc_t",
        draft=lambda: deduced("fp8e4m3 fp8e4m3 fp32 fp32", "fp8e5m2 fp8e5m2 fp32 fp32"),
    )
    depthwise = True


class TransposeConv2d(Convolution):
    op = "TRANSPOSE_CONV2D"
    out_pad = integers(4, default=0)
    stride = integers(2, default=1)

    def slide(self, sizes: Shape, kernel: Shape) -> tuple[Shape, list[list[Span]]]:
        check_stride(self.stride)
        out_sizes, axes, pad = [], [], self.out_pad
        for size, taps, step, before, after in zip(
            sizes, kernel, self.stride, pad[0::2], pad[1::2], strict=True
        ):
            message = "has out_pad {}, which takes off a whole kernel {}"
            error_if(min(before, after) <= -taps, "out-pad-range", message, pad, kernel)
            out = (size - 1) * step + before + after + taps
            error_if(out < 1, "out-pad-range", "has out_pad {}, which leaves no output", pad)
            out_sizes.append(out)
            axes.append(_phases(size, taps, step, before, out))
        return tuple(out_sizes), axes

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        return window_demands(self.kernel, self.stride, self.out_pad)


def _phases(size: int, taps: int, stride: int, before: int, out: int) -> list[Span]:
    """Outputs a stride apart use taps a stride apart: an ordinary convolution, read backwards."""
    spans = []
    for phase in range(min(stride, taps)):
        first, start = divmod(phase + before, stride)
        if outputs := range(start, out, stride):
            spans.append(Span(size, outputs, range(phase, taps, stride), -first, 1, -1))
    return spans
