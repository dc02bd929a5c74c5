"""Convolutions and pools."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.conformance.generate.appendix_a import MIN_DOT_PRODUCTS
from tosa_ref.conformance.generate.case import Case
from tosa_ref.conformance.generate.draw import Source
from tosa_ref.conformance.generate.recipe import LEVEL, Recipe, covers
from tosa_ref.conformance.generate.recipes.dot_products import ENDS, DotProduct
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import (
    combinations,
    extreme_values,
    summable_values,
    typed,
)
from tosa_ref.dtypes import BLOCK_SIZE, FP32, INT4, INT8, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import convolution, pooling
from tosa_ref.ops.signature import DRAFT, Row


class Axis(NamedTuple):
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    steps: int = 3  # positions of the window, or more if the input would be empty

    @property
    def size(self) -> int:
        reach = (self.kernel - 1) * self.dilation + 1 - self.before - self.after
        return max(self.steps - 1, -((reach - 1) // self.stride)) * self.stride + reach


class Geometry(NamedTuple):
    axes: Sequence[Axis]  # depth, height and width. Most operators take only the last two.
    batch: int = 1
    channels: int = 3
    filters: int = 2  # output channels, or the channel multiplier
    one_bias: bool = False


# Backends have special code for many of these.
_GEOMETRIES = {
    "asymmetric": Geometry([Axis(2, 1, 1, 0, 1), Axis(3, 2, 1, 2, 1), Axis(2, 3, 2, 1, 0, 4)], 2),
    "pointwise": Geometry([Axis(steps=2), Axis(), Axis(steps=4)], 2, 19, 5),
    "pointwise_padded": Geometry([Axis(1, 1, 1, 1), Axis(1, 1, 1, 1, 0), Axis(1, 1, 1, 0, 2, 5)]),
    "pointwise_strided": Geometry([Axis(1, 2), Axis(1, 3), Axis(1, 2)], filters=1),
    "same_3x3": Geometry([Axis(3, 1, 1, 1, 1, n) for n in (2, 5, 6)], 1, 4, 4),
    "halving_3x3": Geometry([Axis(3, 2, 1, 0, 1)] * 3, filters=1),
    "tiled_2x2": Geometry([Axis(2, 2)] * 3, 3, 2, 3, one_bias=True),
    "dilated": Geometry([Axis(2, 1, 2), Axis(3, 1, 3, 1, 2), Axis(2, 2, 2, 0, 1)], one_bias=True),
    "large_kernel": Geometry([Axis(), Axis(5, 1, 1, 4, 2, 6), Axis(7, 2, 1, 3, 6, 7)], 1, 1),
    "global": Geometry([Axis(n, steps=1) for n in (2, 4, 5)], 2, 2, 3),
    "mostly_padding": Geometry([Axis(2, 1, 1, 1, 1), Axis(3, 1, 1, 2, 2), Axis(2, 1, 1, 3, 4, 7)]),
    "many_channels": Geometry([Axis(steps=1), Axis(2, steps=1), Axis(steps=2)], 1, 67, 35),
    "long_rows": Geometry([Axis(steps=1), Axis(2, steps=2), Axis(3, 1, 1, 1, 0, 261)], 1, 1),
}
_MOST = LEVEL.max_kernel
_LIMITS = {
    "kernel": Axis(_MOST, steps=2),
    "stride": Axis(2, LEVEL.max_stride, steps=2),
    "dilation": Axis(2, 1, _MOST // 2, steps=2),
    "pad": Axis(2, LEVEL.max_stride, 1, _MOST, _MOST, 2),
}


class Window(Recipe):
    def dimensions(self) -> int:
        return self.data_argument.min_rank - 2

    def on(self, geometry: Geometry, source: Source) -> Case:
        raise NotImplementedError

    def fitted(self, geometry: Geometry) -> list[Axis]:
        return list(geometry.axes[-self.dimensions() :])

    def window_attributes(self, axes: Sequence[Axis]) -> dict[str, Any]:
        pad = tuple(amount for axis in axes for amount in (axis.before, axis.after))
        kernel, stride, dilation, *_ = zip(*axes, strict=True)
        every = {"kernel": kernel, "stride": stride, "dilation": dilation}
        every |= {"pad": pad, "out_pad": pad}
        return {name: value for name, value in every.items() if self.takes(name)}

    def input_shape(self, geometry: Geometry) -> Shape:
        return geometry.batch, *(axis.size for axis in self.fitted(geometry)), geometry.channels

    def kernel_index(self, geometry: Geometry, shape: Shape, channels: int) -> Array:
        """Appendix A's k for each element of a tensor of `shape`, whose channels come last."""
        _, *positions, channel = np.indices(shape, sparse=True)
        k = np.zeros((), np.int64)
        for position, axis in zip(positions, self.fitted(geometry), strict=True):
            k = k * axis.kernel + position % axis.kernel
        return np.asarray(k * channels + channel % channels)

    def usual_choices(self) -> dict[str, Any]:
        return {name: self.node.attributes[name].default for name in self.choices}

    def typical(self) -> Case:
        return self.on(_GEOMETRIES["asymmetric"], self.draw.plain)

    @scenario(_GEOMETRIES, per_row=9)
    def window(self, name: str) -> Case:
        return self.on(_GEOMETRIES[name], self.draw.plain)

    def _network_windows(self) -> list[tuple[int, str, int, str]]:
        """Each has a kernel of its own in some backend, which may forget the other attributes."""
        if self.in_t not in (INT8, FP32) or INT4 in self.row.types:
            return []
        pool = self.takes("kernel")
        sizes = [(2, 1), (2, 2), (3, 1), (3, 2), *[(1, 1), (1, 2), (5, 1)] * (not pool)]
        kinds = ["valid", "before", "after", "same", *["dilated"] * self.takes("dilation")]
        return [(k, "stride", s, kind) for k, s in sizes for kind in kinds[: 2 if k == 1 else None]]

    @scenario(_network_windows, lambda r: r.choices == r.usual_choices())
    def square(self, kernel: int, _: str, stride: int, kind: str) -> Case:
        half = max(kernel // 2, 1)
        pads = {"valid": (0, 0), "before": (half, 0), "after": (0, half)}.get(kind, (half, half))
        dilation = 1 + (kind == "dilated")
        axes = [Axis(kernel, stride, dilation, *pads, steps) for steps in (2, 3, 4)]
        return self.on(Geometry(axes, 1, 2, 1 + (stride == 1)), self.draw.plain)

    @scenario(range(9), per_row=1)
    def random_window(self, _: int) -> Case:
        ranges = (1, 4), (1, 4), (1, 3), (0, 3), (0, 3), (1, 4)
        axes = [Axis(*(self.draw.integer(*limits) for limits in ranges)) for _ in range(3)]
        batch, channels, filters = (self.draw.integer(1, most) for most in (3, 9, 5))
        return self.on(Geometry(axes, batch, channels, filters), self.draw.plain)

    def _limits(self) -> list[tuple[str, str]]:
        names = [name for name in _LIMITS if name != "dilation" or self.takes(name)]
        return [(name, axis) for name in names for axis in self.axis_names()]

    @scenario(_limits, per_row=1)
    def limit(self, what: str, name: str) -> Case:
        far = _LIMITS[what]
        if what == "pad" and self.takes("kernel"):  # a pool's must be larger
            far = far._replace(kernel=_MOST)
        axes = [far if axis == name else Axis(steps=1) for axis in "dyx"]
        return self.on(Geometry(axes, 1, 1, 1), self.draw.plain)

    def axis_names(self) -> str:
        return "dyx"[-self.dimensions() :]

    def broken(self, name: str, legal: Axis, **changes: int) -> Case:
        """A case that is legal with `legal` as the axis `name`, with changes to its attributes."""
        axes = [legal if axis == name else Axis(2) for axis in self.axis_names()]
        changed = [axis._replace(**changes) if axis is legal else axis for axis in axes]
        return self.on(Geometry(axes), self.draw.plain).but(**self.window_attributes(changed))

    @illegal("stride-positive", lambda r: [(a, n) for a in r.axis_names() for n in (0, -1)])
    def stride(self, name: str, stride: int) -> Case:
        return self.broken(name, Axis(2, steps=1), stride=stride)

    def _slides(self) -> bool:
        return self.takes("pad")

    @illegal("pad-negative", axis_names, _slides)
    def before(self, name: str) -> Case:
        return self.broken(name, Axis(2), before=-1, after=1)

    @illegal("pad-negative", axis_names, _slides)
    def after(self, name: str) -> Case:
        return self.broken(name, Axis(2), before=1, after=-1)

    @illegal("inexact-division", axis_names, _slides)
    def remainder(self, name: str) -> Case:
        return self.broken(name, Axis(2, 2), after=1)

    @illegal("window-size", axis_names, _slides)
    def larger_than_input(self, name: str) -> Case:
        return self.broken(name, Axis(3, 1, 1, 1, 0, 1), before=0)

    @illegal("output-shape", axis_names)
    def longer(self, name: str) -> Case:
        return self.lengthened(1 + self.axis_names().index(name))


@covers(convolution.DepthwiseConv2d)
class Convolution(Window, DotProduct):
    def _is_depthwise(self) -> bool:
        return issubclass(self.node, convolution.DepthwiseConv2d)

    def shapes(self, geometry: Geometry) -> tuple[Shape, Shape, Shape]:
        kernel = [axis.kernel for axis in self.fitted(geometry)]
        _, _, channels, filters, one_bias = geometry
        weight, biases = (filters, *kernel, channels), filters
        if self._is_depthwise():
            weight, biases = (*kernel, channels, filters), channels * filters
        return self.input_shape(geometry), weight, (1 if one_bias else biases,)

    def on(self, geometry: Geometry, source: Source) -> Case:
        input, weight, bias = self.shapes(geometry)
        weights = source(self.input_t(1), weight)
        biases = self.draw.plain(self.out_t, bias)
        return self.case(
            source(self.in_t, input),
            weights,
            biases if self.is_float() else biases // 2,  # the other half is room for the sum
            **self.window_attributes(self.fitted(geometry)),
        )

    def edges(self) -> Case:
        """Nothing is padded, as the specification allows two results for 0 times infinity."""
        return self.on(Geometry([Axis(2), Axis(2, steps=4), Axis(2, 2)], 2, 3, 5), self.extreme)

    @scenario(when=Recipe.is_float)
    def special_input(self) -> Case:
        case = self.typical()
        return case.but(input=self.extreme(self.in_t, case["input"].shape))

    @scenario(per_row=1)
    def long_sum(self) -> Case:
        self.zero_point_ends = "max", "max"
        side, channels = (27, 2) if self._is_depthwise() else (3, 131)
        axes = [Axis(steps=1), Axis(side, steps=2), Axis(side, steps=3)]
        return self.on(Geometry(axes, 1, channels), self.heavy)

    @scenario(ENDS, lambda r: not r.is_float(), per_row=3)
    def every_product(self, *ends: str) -> Case:
        """Even two such products overflow the type that holds one."""
        case = self.on(Geometry([Axis(3, steps=2)] * 3, 1, 8), self.draw.plain)
        source = self.at_ends(*ends)
        data = (source(t.dtype, t.shape) for t in case.operands[:2])
        return self.case(*data, case["bias"], **case.attributes)

    def appendix_case(self, s: int) -> Case:
        width = 3 if self._is_depthwise() else 2
        axes = [Axis(2, steps=2), Axis(3, steps=12), Axis(width, steps=11)]
        geometry = Geometry(axes, 1, 4, 8 // (self.dimensions() - 1))
        input, weight, bias = self.shapes(geometry)
        channels = 1 if self._is_depthwise() else geometry.channels
        ks = math.prod(axis.kernel for axis in self.fitted(geometry)) * channels
        k = np.arange(ks).reshape((*weight[:2], 1, 1) if self._is_depthwise() else weight[1:])
        return self.case(
            self.appendix_data(s, ks, 0, self.kernel_index(geometry, input, channels), input),
            self.appendix_data(s, ks, 1, k, weight),
            self.appendix_data(s, ks, 2, np.zeros(1), bias),
            **self.window_attributes(self.fitted(geometry)),
        )

    @illegal("dilation-positive", Window.axis_names, lambda r: r.takes("dilation"))
    def dilation(self, name: str) -> Case:
        return self.broken(name, Axis(1), dilation=0)

    @illegal("channels-mismatch")
    def fewer_channels(self) -> Case:
        return self.typical().longer("weight", 2 if self._is_depthwise() else -1, by=-1)

    @illegal("bias-length")
    def more_biases(self) -> Case:
        return self.typical().longer("bias")


@covers(convolution.Conv2d)
class DenseConvolution(Convolution):
    @classmethod
    def suits(cls, row: Row) -> bool:
        return row.need.since < DRAFT


@covers(convolution.TransposeConv2d)
class TransposeConvolution(DenseConvolution):
    def input_shape(self, geometry: Geometry) -> Shape:
        return geometry.batch, *(axis.steps for axis in self.fitted(geometry)), geometry.channels

    @scenario([(-1, 0, 0, -2), (-2, -2, -1, -1), (2, -1, -3, 1)], per_row=3)
    def out_pad(self, pad: Shape) -> Case:
        axes = [Axis(3, 2, 1, pad[0], pad[1]), Axis(4, 3, 1, pad[2], pad[3])]
        return self.on(Geometry(axes), self.draw.plain)

    @illegal("out-pad-range", Window.axis_names)
    def whole_kernel_before(self, name: str) -> Case:
        return self.broken(name, Axis(2), before=-2, after=2)

    @illegal("out-pad-range", Window.axis_names)
    def whole_kernel_after(self, name: str) -> Case:
        return self.broken(name, Axis(2), before=2, after=-2)


@covers(convolution.Conv2d)
class MixedConvolution(Convolution):
    """1.1 has hundreds of these rows, so each has one test."""

    borrows = ("typical",)

    @classmethod
    def suits(cls, row: Row) -> bool:
        return not DenseConvolution.suits(row)

    @scenario(per_row=1)
    def typical(self) -> Case:
        axes = [Axis(steps=2), Axis(2, 1, 1, 1, 0, 2), Axis(1, 2, steps=2)]
        return self.on(Geometry(axes, 1, 2 * BLOCK_SIZE, 3), self.draw.plain)


@covers(convolution.TransposeConv2d)
class MixedTransposeConvolution(MixedConvolution, TransposeConvolution):
    pass


@covers(pooling.Pool)
class Pool(Window):
    def fitted(self, geometry: Geometry) -> list[Axis]:
        return [
            Axis(kernel, stride, 1, min(before, kernel - 1), min(after, kernel - 1), steps)
            for kernel, stride, _, before, after, steps in super().fitted(geometry)
        ]

    def on(self, geometry: Geometry, source: Source) -> Case:
        data = source(self.in_t, self.input_shape(geometry))
        return self.case(data, **self.window_attributes(self.fitted(geometry)))

    def extremes(self) -> Array:
        return extreme_values(self.in_t)

    def edges(self) -> Case:
        """Each channel mixes two extreme values, so that whole windows have only the one."""
        first, second = combinations(self.extremes(), self.extremes())
        geometry = Geometry([Axis(2, 1, 1, 1, 0), Axis(3, 1, 1, 1, 2, 5)], 1, len(first))
        return self.on(geometry, lambda _, s: np.where(self.draw.chance(2, s), first, second))

    @scenario(per_row=1)
    def negative_values(self) -> Case:
        """Padding must not count as zeros."""

        def source(dtype: DType, shape: Shape) -> Array:
            return typed(-np.abs(self.draw.random(dtype, shape).astype(np.float64)), dtype)

        return self.on(_GEOMETRIES["same_3x3"], source)

    @illegal("kernel-positive", Window.axis_names)
    def kernel(self, name: str) -> Case:
        return self.broken(name, Axis(1), kernel=0)

    @illegal("pad-kernel", Window.axis_names)
    def whole_kernel_before(self, name: str) -> Case:
        return self.broken(name, Axis(2, 1, 1, 1, 1), before=2, after=0)

    @illegal("pad-kernel", Window.axis_names)
    def whole_kernel_after(self, name: str) -> Case:
        return self.broken(name, Axis(2, 1, 1, 1, 1), before=0, after=2)


@covers(pooling.AvgPool2d, pooling.AvgPool2dAdaptive)
class AveragePool(Pool, DotProduct):
    def extremes(self) -> Array:
        return summable_values(self.in_t)

    @scenario()
    def long_sum(self) -> Case:
        self.zero_point_ends = "max", "max"
        return self.on(Geometry([Axis(23, steps=2), Axis(29, steps=1)]), self.heavy)

    @scenario(["min", "max"], lambda r: not r.is_float())
    def global_sum(self, end: str) -> Case:
        source = self.at_ends(end, "max" if end == "min" else "min")
        return self.on(Geometry([Axis(23, steps=1), Axis(29, steps=1)]), source)

    @scenario(when=lambda r: not r.is_float())
    def ties(self) -> Case:
        """Small sums of either sign, over every count of elements that a 6x7 window can have."""
        self.zero_point_ends = "zero", "zero"
        geometry = Geometry([Axis(6, 1, 1, 5, 5, 11), Axis(7, 1, 1, 6, 6, 13)], 1, 16)
        return self.on(geometry, lambda _, shape: self.draw.integers(-9, 9, shape))

    def appendix_case(self, s: int) -> Case:
        geometry = Geometry([Axis(3, steps=10), Axis(4, steps=MIN_DOT_PRODUCTS // 40)], 1, 4)

        def source(_: DType, shape: Shape) -> Array:
            return self.appendix_data(s, 3 * 4, 0, self.kernel_index(geometry, shape, 4), shape)

        return self.on(geometry, source)
