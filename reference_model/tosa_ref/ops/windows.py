"""Sliding windows over the spatial axes of a channels-last tensor, for convolutions and pools."""

import itertools
import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape
from tosa_ref.ops.checks import Demand, error_if
from tosa_ref.ops.numerics import widen


class Span(NamedTuple):
    """Some outputs along one axis, and the taps of the kernel that they use.

    The i-th of these outputs multiplies the j-th of these taps with the input at
    `first + i * stride + j * dilation`, which is padding if it is outside `range(size)`.
    """

    size: int
    outputs: range
    taps: range
    first: int
    stride: int
    dilation: int

    @property
    def extent(self) -> tuple[int, int]:
        """Where the inputs read start and stop."""
        reach = (len(self.taps) - 1) * self.dilation
        last = self.first + (len(self.outputs) - 1) * self.stride
        return self.first + min(reach, 0), last + max(reach, 0) + 1

    @property
    def padding(self) -> int:
        """The longer of the two stretches of padding read."""
        start, stop = self.extent
        return max(0, -start, stop - self.size)

    def inside(self) -> tuple[Array, Array]:
        """For each output, where the taps that meet the input start and stop."""
        positions = self.first + np.arange(len(self.outputs)) * self.stride
        step = abs(self.dilation)
        if self.dilation < 0:
            positions = self.size - 1 - positions
        starts, stops = -(positions // step), (self.size - 1 - positions) // step + 1
        return np.maximum(starts, 0), np.minimum(stops, len(self.taps))

    def without_padding(self) -> Iterator["Span"]:
        """The same work in parts that read no padding. Outputs that read nothing else drop out."""
        done = 0
        for (start, stop), run in itertools.groupby(np.transpose(self.inside()).tolist()):
            count = len(list(run))
            if start < stop:
                yield self._replace(
                    outputs=self.outputs[done : done + count],
                    taps=self.taps[start:stop],
                    first=self.first + done * self.stride + start * self.dilation,
                )
            done += count


Region = tuple[Span, ...]  # one span for each spatial axis


def sliding_spans(
    sizes: Shape, kernel: Shape, stride: Shape, pad: Shape, dilation: Shape
) -> list[Span]:
    """The span of each axis, after the checks that convolutions and pools share."""
    error_if(min(pad) < 0, "pad-negative", "has negative padding in {}", pad)
    check_stride(stride)
    error_if(min(dilation) < 1, "dilation-positive", "needs a positive dilation, not {}", dilation)
    spans = []
    for size, taps, step, gap, before, after in zip(
        sizes, kernel, stride, dilation, pad[0::2], pad[1::2], strict=True
    ):
        padded, window = before + size + after, (taps - 1) * gap + 1
        message = "has a window of {} on a padded size of {}"
        error_if(padded < window, "window-size", message, window, padded)
        message += ", which a stride of {} does not cover exactly"
        error_if((padded - window) % step, "inexact-division", message, window, padded, step)
        outputs = range((padded - window) // step + 1)
        spans.append(Span(size, outputs, range(taps), -before, step, gap))
    return spans


def check_stride(stride: Shape) -> None:
    error_if(min(stride) < 1, "stride-positive", "needs a positive stride, not {}", stride)


def window_demands(kernel: Sequence[int], stride: Shape, pad: Shape) -> list[Demand]:
    return [
        Demand(max(kernel), "max_kernel", "max-kernel", "a kernel size"),
        Demand(max(pad), "max_kernel", "max-pad", "padding"),
        Demand(max(stride), "max_stride", "max-stride", "a stride"),
    ]


def regions(axes: Sequence[Sequence[Span]], may_pad: bool = True) -> Iterator[Region]:
    """Each combination of spans, split where padding is not allowed or would dwarf the input."""

    def parts(span: Span) -> Iterator[Span]:
        whole = span.padding <= (span.size if may_pad else 0)
        return iter([span]) if whole else span.without_padding()

    return itertools.product(*([part for span in spans for part in parts(span)] for spans in axes))


def as_slices(ranges: Iterator[range]) -> tuple[slice, ...]:
    return tuple(slice(r.start, r.stop, r.step) for r in ranges)


class Windows:
    """Views [N, *outputs, *taps, C], in `dtype`, of one region of inputs of the given shape."""

    def __init__(self, shape: Shape, region: Region, dtype: np.dtype[Any]) -> None:
        batch, *_, channels = shape
        extents = [span.extent for span in region]
        self.dtype, self.rows = dtype, region[0]
        self.padded = batch, *(stop - start for start, stop in extents), channels
        self.is_padded = any(span.padding for span in region)
        self.source: tuple[slice, ...] = (slice(None),)
        self.inside: tuple[slice, ...] = (slice(None),)
        outputs, taps = [len(s.outputs) for s in region], [len(s.taps) for s in region]
        self.shape = batch, *outputs, *taps, channels
        self.offset, by_output, by_tap = 0, [], []
        for axis, (span, (start, stop)) in enumerate(zip(region, extents, strict=True), 1):
            source, inside = _overlap(start, stop, span.size)
            self.source += (source,)
            self.inside += (inside,)
            step = math.prod(self.padded[axis + 1 :]) * dtype.itemsize
            self.offset += (span.first - start) * step
            by_output.append(span.stride * step)
            by_tap.append(span.dilation * step)
        whole = math.prod(self.padded[1:]) * dtype.itemsize
        self.strides = whole, *by_output, *by_tap, dtype.itemsize

    def band(self, batch: slice, rows: slice = slice(None)) -> "Windows":
        """Those of a part of the batch, and of some rows of the outputs."""
        count, (first, stop, _) = len(range(self.shape[0])[batch]), rows.indices(self.shape[1])
        top, bottom = self.rows.extent
        top += first * self.rows.stride
        bottom -= (self.shape[1] - stop) * self.rows.stride
        source, inside = _overlap(top, bottom, self.rows.size)
        band = copy(self)
        band.source = batch, source, *self.source[2:]
        band.inside = slice(None), inside, *self.inside[2:]
        band.padded = count, bottom - top, *self.padded[2:]
        band.shape = count, stop - first, *self.shape[2:]
        band.strides = math.prod(band.padded[1:]) * self.dtype.itemsize, *self.strides[1:]
        return band

    def of(self, input: Array, fill: float = 0, zero_point: int = 0) -> Array:
        """The windows of `input - zero_point`, padded with `fill`."""
        values = widen(input[self.source])
        if self.is_padded:
            padded = np.empty(self.padded, self.dtype)
            padded.fill(fill + zero_point)
            padded[self.inside] = values
        else:
            padded = values.astype(self.dtype, order="C", copy=bool(zero_point))
        if zero_point:
            padded -= zero_point
        return np.ndarray(self.shape, self.dtype, padded, self.offset, self.strides)


def _overlap(start: int, stop: int, size: int) -> tuple[slice, slice]:
    """Where `range(start, stop)` meets an axis: counted along the axis, and from `start`."""
    low = max(start, 0)
    high = max(min(stop, size), low)
    return slice(low, high), slice(low - start, high - start)
