"""The sums of a convolution: windows of the input times the kernel, a tile at a time."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape
from tosa_ref.ops.dot_product import Accumulator, column_blocks
from tosa_ref.ops.parts import Tile, tiles
from tosa_ref.ops.windows import Region, Span, Windows, as_slices, regions
from tosa_ref.workers.threads import share

# Elements unfolded at a time: few enough for the cache, unless BLAS would then get too few rows to
# be worth its reading of the weights; and never so many that memory matters.
_CACHED_ELEMENTS = 1 << 17
_LEAST_ROWS = 512
_MOST_ELEMENTS = 1 << 21
_MOST_BIASES = 1 << 15
_KEPT_BYTES = 1 << 19


class Kernel:
    """Fills one region of the output. Subclasses form the sums of a tile of windows.

    The input is converted and padded a band of rows at a time. A band is one tile, unless its rows
    are very long, or it must be tall so as not to read mostly its neighbours' rows.
    """

    def __init__(self, correlation: "Correlation", region: Region) -> None:
        self.accumulator = correlation.accumulator
        self.input_zp, self.weight_zp = correlation.zero_points
        self.windows = Windows(correlation.input_shape, region, self.accumulator.work)
        self.target = (slice(None), *as_slices(span.outputs for span in region))
        self.positions = self.windows.shape[: len(region) + 1]
        taps = as_slices(span.taps for span in region)
        self.most = max(self.prepare(correlation.weight, taps), 1)
        self.bands = self._bands() if math.prod(self.positions) > self.most else []
        # The bias is repeated along a whole row, which spares NumPy a short loop per position.
        row = min(self.positions[-1], self.most), correlation.shape[-1]
        shape = row if math.prod(row) <= _MOST_BIASES else (1, row[1])
        self.biases = np.empty(shape, self.accumulator.total)
        self.biases[...] = correlation.bias

    def prepare(self, weight: Array, taps: Tile) -> int:
        """Arrange the weights of the region's taps. Return how many positions make a good tile."""
        raise NotImplementedError

    def convolve(self, windows: Array, biases: Array, output: Array) -> None:
        """From windows [N, *outputs, *taps, C] to [N, *outputs, OC]."""
        raise NotImplementedError

    def fill(self, output: Array, input: Array) -> None:
        if self.bands:
            share(partial(self._fill_band, output[self.target], input), self.bands)
        else:  # all is one tile
            windows = self.windows.of(input, 0, self.input_zp)
            self.convolve(windows, self.biases, output[self.target])

    def _bands(self) -> list[tuple[Tile, Windows]]:
        span = self.windows.rows
        overlap = abs(span.dilation) * (len(span.taps) - 1) // span.stride
        rows = max(self.most // math.prod(self.positions[2:]), overlap)
        return [(tile, self.windows.band(*tile)) for tile in tiles(self.positions[:2], rows)]

    def _fill_band(self, output: Array, input: Array, band: tuple[Tile, Windows]) -> None:
        target, view = output[band[0]], band[1].of(input, 0, self.input_zp)
        share(partial(self._fill_tile, target, view), tiles(target.shape[:-1], self.most))

    def _fill_tile(self, output: Array, windows: Array, tile: Tile) -> None:
        target = output[tile]
        self.convolve(windows[tile], self.biases[: target.shape[-2]], target)


class Dense(Kernel):
    """Weights are [OC, *taps, C], and the sums a matrix product of unfolded windows."""

    def prepare(self, weight: Array, taps: Tile) -> int:
        self.weight = weight[:, *taps]
        self.length = self.weight.size // len(weight)
        cached = _CACHED_ELEMENTS // (self.length + len(weight))
        most = max(cached, min(_LEAST_ROWS, _MOST_ELEMENTS // self.length), 1)
        rows = math.prod(self.positions)
        self.blocks = column_blocks((min(rows, most), self.length), len(weight), rows <= most)
        # Few enough weights are kept converted, and more of them if several tiles use them.
        itemsize = self.accumulator.work.itemsize
        most_kept = _CACHED_ELEMENTS if rows > most else _KEPT_BYTES // itemsize
        self.matrix = self._matrix(slice(None)) if self.weight.size <= most_kept else None
        return most

    def convolve(self, windows: Array, biases: Array, output: Array) -> None:
        unfolded = np.ascontiguousarray(windows).reshape(-1, self.length)
        if self.matrix is not None and len(self.blocks) == 1:
            self.accumulator.multiply(unfolded, self.matrix, biases, output)
        else:
            share(partial(self._fill_block, unfolded, biases, output), self.blocks)

    def _fill_block(self, unfolded: Array, biases: Array, output: Array, channels: slice) -> None:
        matrix = self._matrix(channels) if self.matrix is None else self.matrix[:, channels]
        self.accumulator.multiply(unfolded, matrix, biases[:, channels], output[..., channels])

    def _matrix(self, channels: slice) -> Array:
        weight = self.accumulator.operand(self.weight[channels], self.weight_zp)
        return weight.reshape(-1, self.length).T


class Depthwise(Kernel):
    """Weights are [KH, KW, C, M], and each output channel sums over one input channel."""

    def prepare(self, weight: Array, taps: Tile) -> int:
        self.weight = weight = self.accumulator.operand(weight[taps], self.weight_zp)
        kh, kw, channels, multiplier = weight.shape
        # Where windows are one position apart, a row's positions and channels form one long axis.
        width, strides = self.positions[2], self.windows.strides
        self.merged = strides[2] == channels * strides[5] and weight.size * width <= _MOST_ELEMENTS
        rows = np.empty((multiplier, kh, kw, width if self.merged else 1, channels), weight.dtype)
        rows[...] = weight.transpose(3, 0, 1, 2)[..., None, :]
        self.rows = rows.reshape(multiplier, kh, kw, -1)
        unfolds = self.accumulator.may_overflow
        return _CACHED_ELEMENTS // (weight.size if unfolds else 2 * channels * multiplier)

    def convolve(self, windows: Array, biases: Array, output: Array) -> None:
        n, oh, ow, kh, kw, channels = windows.shape
        length = ow * channels if self.merged else channels
        terms = windows.transpose(0, 1, 3, 4, 2, 5).reshape(n, oh, kh, kw, -1, length)
        each = [np.einsum("nhyxwc,yxc->nhwc", terms, row) for row in self.rows[..., :length]]
        sums = (np.stack(each, -1) if len(each) > 1 else each[0]).reshape(output.shape)
        if self.accumulator.may_overflow:
            sums = sums.astype(self.accumulator.total, order="C")
            a = np.moveaxis(windows, -1, 0).reshape(channels, -1, kh * kw)
            b = self.weight.reshape(kh * kw, channels, -1).swapaxes(0, 1)
            by_channel = sums.reshape(-1, channels, len(self.rows)).swapaxes(0, 1)
            self.accumulator.expose_overflows(by_channel, a, b)
        self.accumulator.finish(sums, biases, output)


class Correlation:
    """All that a convolution can work out before it has its input.

    `weight` is laid out as `kernel` wants it. The zero points are the input's and the weight's.
    """

    def __init__(
        self,
        kernel: type[Kernel],
        accumulator: Accumulator,
        shapes: tuple[Shape, Shape],
        spans: Sequence[Sequence[Span]],
        weight: Array,
        bias: Array,
        zero_points: tuple[int, int],
    ) -> None:
        self.kernel, self.accumulator, self.spans = kernel, accumulator, spans
        self.input_shape, self.shape = shapes
        self.weight, self.bias, self.zero_points = weight, bias, zero_points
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
            part.fill(output, input)
        return output

    def _padding_may_matter(self, output: Array) -> bool:
        """Padding is skipped, which differs from multiplying zeros if a weight is not finite.

        Such a weight spoils every sum of its channel, so one position of each part will show it.
        """
        corner = (0,) * (output.ndim - 1)
        return not all(np.isfinite(output[part.target][corner]).all() for part in self.padded)
