"""The sums of a convolution: windows of the input times the kernel, a tile at a time."""

import math
from collections.abc import Sequence

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape
from tosa_ref.ops.dot_product import Accumulator
from tosa_ref.ops.windows import Region, Span, Windows, as_slices, regions, tiles

# Elements unfolded at a time: few enough for the cache, unless BLAS would then get too few rows to
# be worth its reading of the weights; and never so many that memory matters.
_CACHED_ELEMENTS = 1 << 17
_LEAST_ROWS = 512
_MOST_ELEMENTS = 1 << 21


class Kernel:
    """Fills one region of the output. Subclasses form the sums of a tile of windows."""

    def __init__(self, correlation: "Correlation", region: Region) -> None:
        self.accumulator = correlation.accumulator
        self.windows = Windows(correlation.input_shape, region, self.accumulator.work)
        self.target = (slice(None), *as_slices(span.outputs for span in region))
        self.positions = self.windows.shape[: len(region) + 1]
        most = self.prepare(correlation.weight[as_slices(span.taps for span in region)])
        self.tiles = list(tiles(self.positions, max(most, 1)))
        # The bias is repeated along a whole row, which spares NumPy a short loop per position.
        self.biases = np.empty((self.positions[-1], correlation.shape[-1]), self.accumulator.total)
        self.biases[...] = correlation.bias

    def prepare(self, weight: Array) -> int:
        """Arrange the weights of the region's taps. Return how many positions make a good tile."""
        raise NotImplementedError

    def sums(self, tile: Array) -> Array:
        """From windows [N, *outputs, *taps, C] to [N, *outputs, OC]."""
        raise NotImplementedError

    def fill(self, output: Array, input: Array, input_zp: int) -> None:
        view, target = self.windows.of(input, zero_point=input_zp), output[self.target]
        for tile in self.tiles:
            sums = self.sums(view[tile])
            self.accumulator.finish(sums, self.biases[: sums.shape[-2]], target[tile])


class Dense(Kernel):
    """Weights are [*taps, C, OC], and the sums a matrix product of unfolded windows."""

    def prepare(self, weight: Array) -> int:
        self.matrix = weight.reshape(-1, weight.shape[-1])
        width = sum(self.matrix.shape)
        return max(_CACHED_ELEMENTS // width, min(_LEAST_ROWS, _MOST_ELEMENTS // width))

    def sums(self, tile: Array) -> Array:
        unfolded = np.ascontiguousarray(tile).reshape(-1, len(self.matrix))
        sums = self.accumulator.matmul(unfolded, self.matrix)
        if self.accumulator.may_overflow:
            self.accumulator.expose_overflows(sums, unfolded, self.matrix)
        return sums.reshape(*tile.shape[: len(self.positions)], -1)


class Depthwise(Kernel):
    """Weights are [KH, KW, C, M], and each output channel sums over one input channel."""

    def prepare(self, weight: Array) -> int:
        self.weight = weight
        kh, kw, channels, multiplier = weight.shape
        # Where windows are one position apart, a row's positions and channels form one long axis.
        width, strides = self.positions[2], self.windows.strides
        self.merged = strides[2] == channels * strides[5] and weight.size * width <= _MOST_ELEMENTS
        rows = np.empty((multiplier, kh, kw, width if self.merged else 1, channels), weight.dtype)
        rows[...] = weight.transpose(3, 0, 1, 2)[..., None, :]
        self.rows = rows.reshape(multiplier, kh, kw, -1)
        unfolds = self.accumulator.may_overflow
        return _CACHED_ELEMENTS // (weight.size if unfolds else 4 * channels * multiplier)

    def sums(self, tile: Array) -> Array:
        n, oh, ow, kh, kw, channels = tile.shape
        length = ow * channels if self.merged else channels
        terms = tile.transpose(0, 1, 3, 4, 2, 5).reshape(n, oh, kh, kw, -1, length)
        sums = np.empty((n, oh, ow, channels, len(self.rows)), self.accumulator.total)
        for m, row in enumerate(self.rows[..., :length]):
            sums[..., m] = np.einsum("nhyxwc,yxc->nhwc", terms, row).reshape(n, oh, ow, channels)
        if self.accumulator.may_overflow:
            a = np.moveaxis(tile, -1, 0).reshape(channels, -1, kh * kw)
            b = self.weight.reshape(kh * kw, channels, -1).swapaxes(0, 1)
            by_channel = sums.reshape(-1, channels, len(self.rows)).swapaxes(0, 1)
            self.accumulator.expose_overflows(by_channel, a, b)
        return sums.reshape(n, oh, ow, -1)


class Correlation:
    """All that a convolution can work out before it has its input.

    `weight` is in the accumulator's type, and laid out as `kernel` wants it.
    """

    def __init__(
        self,
        kernel: type[Kernel],
        accumulator: Accumulator,
        shapes: tuple[Shape, Shape],
        spans: Sequence[Sequence[Span]],
        weight: Array,
        bias: Array,
        input_zp: int,
    ) -> None:
        self.kernel, self.accumulator, self.spans = kernel, accumulator, spans
        self.input_shape, self.shape = shapes
        self.weight, self.bias, self.input_zp = weight, bias, input_zp
        self._divide(may_pad=True)

    def __call__(self, input: Array) -> Array:
        output = self._output(input)
        if self._padding_may_matter(output) and not np.isfinite(self.weight).all():
            self._divide(may_pad=False)
            output = self._output(input)
        return self.accumulator.checked(output)

    def _divide(self, may_pad: bool) -> None:
        self.parts = [self.kernel(self, region) for region in regions(self.spans, may_pad)]
        covered = sum(math.prod(part.positions) for part in self.parts)
        self.has_gaps = covered < math.prod(self.shape[:-1])
        is_float = self.accumulator.acc_t.is_float
        self.padded = [part for part in self.parts if is_float and part.windows.is_padded]

    def _output(self, input: Array) -> Array:
        output = np.empty(self.shape, self.accumulator.storage)
        if self.has_gaps:
            output[...] = self.bias.astype(self.accumulator.total) + 0  # no products sum to +0
        for part in self.parts:
            part.fill(output, input, self.input_zp)
        return output

    def _padding_may_matter(self, output: Array) -> bool:
        """Padding is skipped, which differs from multiplying zeros if a weight is not finite.

        Such a weight spoils every sum of its channel, so one position of each part will show it.
        """
        corner = (0,) * (output.ndim - 1)
        return not all(np.isfinite(output[part.target][corner]).all() for part in self.padded)
