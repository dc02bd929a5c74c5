"""Operands whose shapes must fit together: of convolutions, pools, MATMUL, FFTs and RESIZE."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.conformance.operands.call import Call, TypedOperator
from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape
from tosa_ref.ops.convolution import DepthwiseConv2d
from tosa_ref.ops.matmul import MatMulT
from tosa_ref.target import Level

# Kernels and strides.
_USUAL_WINDOWS = *[(1, 1), (3, 1), (3, 2)] * 2, (2, 2), (1, 2), (5, 1), (5, 2), (4, 2), (7, 2)
_USUAL_WINDOWS += (3, 3), (4, 4)  # patches


class Axis(NamedTuple):
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    steps: int = 3  # positions of the window, or more if the input would be empty

    @property
    def reach(self) -> int:
        """The size of an input that has room for just one position."""
        return (self.kernel - 1) * self.dilation + 1 - self.before - self.after

    @property
    def size(self) -> int:
        return max(self.steps - 1, -((self.reach - 1) // self.stride)) * self.stride + self.reach


class Geometry(NamedTuple):
    axes: Sequence[Axis]  # depth, height and width. Most operators take only the last two.
    batch: int = 1
    channels: int = 3
    filters: int = 2  # output channels, or the channel multiplier
    one_bias: bool = False


def axis_names(op: TypedOperator) -> str:
    return "dyx" if op.data_argument.min_rank == 5 else "yx"


def is_depthwise(op: TypedOperator) -> bool:
    return issubclass(op.node, DepthwiseConv2d)


def fitted(op: TypedOperator, axes: Sequence[Axis]) -> list[Axis]:
    """Those that the operator has. A pool has no dilation, and less padding than its kernel."""
    own = [_within(op.level, axis) for axis in axes[-len(axis_names(op)) :]]
    if not op.takes("kernel"):
        return own
    return [
        Axis(kernel, stride, 1, min(before, kernel - 1), min(after, kernel - 1), steps)
        for kernel, stride, _, before, after, steps in own
    ]


def _within(level: Level, axis: Axis) -> Axis:
    """What passes a limit is cut to it. The level counts a kernel's size times its dilation."""
    kernel, before, after = (min(n, level.max_kernel) for n in (axis.kernel, *axis[3:5]))
    stride = min(axis.stride, level.max_stride)
    dilation = min(axis.dilation, level.max_kernel // kernel)
    return Axis(kernel, stride, dilation, before, after, axis.steps)


def window_attributes(op: TypedOperator, axes: Sequence[Axis]) -> dict[str, Any]:
    pad = tuple(amount for axis in axes for amount in (axis.before, axis.after))
    kernel, stride, dilation, *_ = zip(*axes, strict=True)
    every = {"kernel": kernel, "stride": stride, "dilation": dilation, "pad": pad, "out_pad": pad}
    return {name: value for name, value in every.items() if op.takes(name)}


def shapes(op: TypedOperator, geometry: Geometry) -> list[Shape]:
    """Of the input, and for a convolution of the weight and the bias too."""
    axes, (_, batch, channels, filters, one_bias) = fitted(op, geometry.axes), geometry
    input = batch, *(axis.steps if op.takes("out_pad") else axis.size for axis in axes), channels
    if op.takes("kernel"):
        return [input]
    kernel = [axis.kernel for axis in axes]
    weight, biases = (filters, *kernel, channels), filters
    if is_depthwise(op):
        weight, biases = (*kernel, channels, filters), channels * filters
    return [input, weight, (1 if one_bias else biases,)]


def windowed(op: TypedOperator, geometry: Geometry, *data: Array) -> Call:
    """The call on data of the geometry's `shapes`."""
    return op.call(*data, **window_attributes(op, fitted(op, geometry.axes)))


def window(op: TypedOperator, x: Array, position: int = 0, usual: Axis | None = None) -> Call:
    """A convolution or pool with room for `x` as its input, weight or bias.

    Each axis is like `usual`, where that fits.
    """
    draw, depthwise = op.draw, is_depthwise(op)
    batch, channels, filters = draw.integer(1, 2), draw.size(), draw.size()
    filters = draw.choice((1, 1, 2, 3)) if depthwise else filters
    usual = usual or (_usual_axis(op) if draw.happens(55) else None)
    axes = [usual or _any_axis(op) for _ in axis_names(op)]
    if position == 0:
        batch, *sizes, channels = x.shape
        axes = _axes_over(op, sizes, usual)
        filters = channels if not depthwise and channels < 20 and draw.happens(20) else filters
        filters = min(filters, 2) if channels > 600 else filters  # or the weights would be huge
    elif position == 1:
        filters, *kernel, channels = (x.shape[-1], *x.shape[:-1]) if depthwise else x.shape
        axes = [_any_axis(op, size) for size in kernel]
        axes = [Axis(size, usual.stride) for size in kernel] if usual else axes
    else:
        channels, filters = (len(x), 1) if depthwise else (channels, len(x))
    geometry = Geometry(axes, batch, channels, filters, one_bias=draw.happens(20))
    data = [op.data(*shape, dtype=op.input_t(i)) for i, shape in enumerate(shapes(op, geometry))]
    if op.takes("bias") and draw.happens(25):  # as converters write a layer that has none
        data[-1] = np.zeros_like(data[-1])
    return windowed(op, geometry, *data)


def _axes_over(op: TypedOperator, sizes: Sequence[int], usual: Axis | None) -> list[Axis]:
    """Networks take a mean with one pool over a whole image, however large."""
    is_large = max(sizes) >= 16 and op.takes("kernel")
    is_possible = op.takes("kernel") or (op.takes("pad") and max(sizes) < 40)
    if is_possible and op.draw.happens(40 if is_large else 15):
        return _over_all(op, sizes)
    is_same = usual and op.takes("pad") and usual.before and op.draw.happens(50)
    fit = _padded_same if is_same else _stretched
    return [(usual and fit(op, usual, size)) or _axis_over(op, size) for size in sizes]


def _padded_same(op: TypedOperator, axis: Axis, size: int) -> Axis | None:
    """TensorFlow's SAME: one position for each stride, with any odd padding at the end."""
    total = max(
        (size - 1) // axis.stride * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - size, 0
    )
    return _stretched(op, axis._replace(before=total // 2, after=total - total // 2), size)


def _over_all(op: TypedOperator, sizes: Sequence[int]) -> list[Axis]:
    """A window of the input's size. Now and then padding lets it slide."""
    pad, stride = op.draw.choice(((0, 1), (0, 1), (0, 1), (0, 2), (1, 1), (1, 2)))
    pad *= min(sizes) > 1
    return [Axis(size, stride, 1, pad, pad, steps=1) for size in sizes]


def _usual_axis(op: TypedOperator) -> Axis:
    """As networks have on every axis, and libraries have kernels for."""
    kernel, stride = op.draw.choice(_USUAL_WINDOWS)
    pad = op.draw.choice((0, kernel // 2, kernel // 2, kernel // 2, 1))
    pad *= op.draw.choice((-1, -1, 1)) if op.takes("out_pad") and pad < kernel else 1
    dilation = op.draw.choice((1, 1, 1, 1, 2))
    return fitted(op, [Axis(kernel, stride, dilation, pad, pad)])[0]


def _stretched(op: TypedOperator, axis: Axis, size: int) -> Axis | None:
    """For an input of this size, with the padding after it changed if the stride needs that."""
    if op.takes("out_pad"):
        return axis._replace(steps=size)
    for change in 0, -1, 1, 2:
        (own,) = fitted(op, [axis._replace(after=max(axis.after + change, 0))])
        steps, remainder = divmod(size - own.reach, own.stride)
        if steps >= 0 and not remainder:
            return own._replace(steps=steps + 1)
    return None


def _any_axis(op: TypedOperator, kernel: int = 0) -> Axis:
    draw = op.draw
    kernel, stride = kernel or draw.choice((1, 2, 3, 3, 4)), draw.choice((1, 1, 2, 3))
    dilation = draw.choice((1, 1, 1, 2))
    if draw.happens(12):  # past what hardware does in one step
        stride, dilation = draw.choice(((4, 1), (5, 1), (1, 3), (2, 3), (6, 1), (1, 4)))
    pads = (0, 0, 1, 1 - kernel) if op.takes("out_pad") else (0, 0, 1, 1, 2)
    axis = Axis(kernel, stride, dilation, draw.choice(pads), draw.choice(pads))
    return fitted(op, [axis])[0]


def _axis_over(op: TypedOperator, size: int) -> Axis:
    """One whose input has this size, which its stride must divide exactly."""
    while True:
        axis = _any_axis(op)
        if op.takes("out_pad"):
            return axis._replace(steps=size)
        steps, remainder = divmod(size - axis.reach, axis.stride)
        if steps >= 0 and not remainder:
            return axis._replace(steps=steps + 1)


def product(op: TypedOperator, a: Array, b: Array) -> Call:
    """a times b, for which MATMUL_T needs b transposed."""
    return op.call(a, b.mT if issubclass(op.node, MatMulT) else b)


def matmul(op: TypedOperator, x: Array, position: int = 0) -> Call:
    batch, size = x.shape[:-2], op.draw.choice((op.draw.size(), op.draw.size(), x.shape[-1] % 70))
    size = size or 1
    if position == 0:
        return product(op, x, op.data(*batch, x.shape[-1], size, dtype=op.input_t(1)))
    channels = x.shape[-1 if issubclass(op.node, MatMulT) else -2]
    return op.call(op.data(*batch, size, channels), x)


def fourier(op: TypedOperator, x: Array) -> Call:
    return op.call(x, *(op.data(*x.shape) for _ in op.signature.inputs[1:]))


class Sampling(NamedTuple):
    """One axis of RESIZE."""

    size: int
    n: int = 1
    d: int = 1
    offset: int = 0
    border: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.n - self.offset + self.border

    def exact(self) -> "Sampling":
        """With the border cut back to the last output."""
        return self._replace(border=self.border - self.span % self.d)


def resampled(op: TypedOperator, data: Array, y: Sampling, x: Sampling) -> Call:
    return op.call(data, [y.n, y.d, x.n, x.d], [y.offset, x.offset], [y.border, x.border])


def resize(op: TypedOperator, x: Array) -> Call:
    def sampling(size: int) -> Sampling:
        n, d = op.draw.choice(((1, 1), (2, 1), (4, 2), (3, 1), (3, 2), (1, 2), (2, 3)))
        return Sampling(size, n, d, *op.draw.integers(-n, n - 1, (2,)).tolist()).exact()

    if op.draw.happens(50):
        return resampled(op, x, *map(sampling, x.shape[1:3]))
    # By a whole factor, as frameworks have it.
    factor = op.draw.choice((1, 2, 2, 2, 3, 4, 8))
    from_corner, corners_aligned = (factor, 1, 0, factor - 1), (factor, 1, 0, 0)
    from_centres = 2 * factor, 2, 1 - factor, factor - 1
    same = op.draw.choice((from_corner, corners_aligned, from_centres, from_centres))
    return resampled(op, x, *(Sampling(size, *same).exact() for size in x.shape[1:3]))
