"""The sums of a convolution: windows of the input times the kernel, a tile at a time."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.ops.dot_product import Accumulator
from tosa_ref.ops.windows import Region, as_slices, tiles, windows

# Elements unfolded at a time: few enough for the cache, unless BLAS would then get too few rows to
# be worth its reading of the weights; and never so many that memory matters.
_CACHED_ELEMENTS = 1 << 17
_LEAST_ROWS = 512
_MOST_ELEMENTS = 1 << 21

# Takes windows [N, *outputs, *taps, C] and the weights of those taps. Returns how many positions
# make a good tile, and the function from a tile of windows to its sums [N, *outputs, OC].
Kernel = Callable[[Accumulator, Array, Array], tuple[int, Callable[[Array], Array]]]


def correlate(
    output: Array,
    input: Array,
    input_zp: int,
    weight: Array,
    bias: Array | None,
    regions: Iterable[Region],
    kernel: Kernel,
    accumulator: Accumulator,
) -> None:
    """Fill the regions of `output`. `weight` is [*taps, C, ...], in the accumulator's type."""
    for region in regions:
        view = windows(input, region, accumulator.work, zero_point=input_zp)
        target = output[:, *as_slices(span.outputs for span in region)]
        positions, sums_of = kernel(accumulator, view, weight[as_slices(s.taps for s in region)])
        # The bias is repeated along a whole row, which spares NumPy a short loop per position.
        biases = None if bias is None else np.empty(target.shape[-2:], accumulator.total)
        if biases is not None:
            biases[...] = bias
        for tile in tiles(target.shape[:-1], positions):
            sums = sums_of(view[tile])
            target[tile] = accumulator.finish(
                sums, None if biases is None else biases[: sums.shape[-2]]
            )


def dense(
    accumulator: Accumulator, view: Array, weight: Array
) -> tuple[int, Callable[[Array], Array]]:
    """Every output channel sums over all input channels: a matrix product of unfolded windows."""
    matrix = weight.reshape(-1, weight.shape[-1])
    length, channels = matrix.shape

    def sums_of(tile: Array) -> Array:
        unfolded = np.ascontiguousarray(tile).reshape(-1, length)
        sums = accumulator.matmul(unfolded, matrix)
        if accumulator.may_overflow:
            accumulator.expose_overflows(sums, unfolded, matrix)
        return sums.reshape(*tile.shape[: 1 - weight.ndim], channels)

    width = length + channels
    return max(_CACHED_ELEMENTS // width, min(_LEAST_ROWS, _MOST_ELEMENTS // width), 1), sums_of


def depthwise(
    accumulator: Accumulator, view: Array, weight: Array
) -> tuple[int, Callable[[Array], Array]]:
    """Each output channel sums over one input channel. `weight` is [KH, KW, C, M]."""
    kh, kw, channels, multiplier = weight.shape
    # Where windows are one position apart, a row's positions and channels form one long axis.
    merged = view.strides[2] == channels * view.strides[5] and view.shape[2] > 1
    repeats = view.shape[2] if merged and weight.size * view.shape[2] <= _MOST_ELEMENTS else 1
    rows = np.tile(weight.transpose(3, 0, 1, 2), repeats)

    def sums_of(tile: Array) -> Array:
        n, oh, ow = tile.shape[:3]
        group = ow if repeats > 1 else 1
        terms = tile.transpose(0, 1, 3, 4, 2, 5).reshape(n, oh, kh, kw, -1, group * channels)
        sums = np.empty((n, oh, ow, channels, multiplier), accumulator.total)
        for m, row in enumerate(rows[..., : group * channels]):
            sums[..., m] = np.einsum("nhyxwc,yxc->nhwc", terms, row).reshape(n, oh, ow, channels)
        if accumulator.may_overflow:
            a = np.moveaxis(tile, -1, 0).reshape(channels, -1, kh * kw)
            b = weight.reshape(kh * kw, channels, multiplier).swapaxes(0, 1)
            accumulator.expose_overflows(
                sums.reshape(-1, channels, multiplier).swapaxes(0, 1), a, b
            )
        return sums.reshape(n, oh, ow, -1)

    width = math.prod(weight.shape) if accumulator.may_overflow else 4 * channels * multiplier
    return max(_CACHED_ELEMENTS // width, 1), sums_of
