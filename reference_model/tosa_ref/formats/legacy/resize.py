"""The recipe for RESIZE, which until 0.30 had a stride and an output size in place of a scale."""

import numpy as np

from tosa_ref.dtypes import SHAPE
from tosa_ref.errors import UnsupportedError
from tosa_ref.formats.legacy.releases import V0_40
from tosa_ref.formats.legacy.rewriter import Rewriter, bad_attribute
from tosa_ref.graph import Tensor

_MAX_NUMERATOR = 2048
_MAX_SIZE = 16383
_FP32_NOISE = 2.0**-22  # what a producer's few fp32 operations on a ratio leave

# Output i lies at (i * d + offset) / n in the input.
Sampling = tuple[int, int, int]  # n, d, offset


def resize(old: Rewriter) -> None:
    input, output = old.operands(1)
    if old.release < V0_40:
        input = _strides_to_scales(old, input, output)
    shapes = [old.constant(n, old.attribute(n), SHAPE) for n in ("scale", "offset", "border")]
    mode = old.attribute("mode")
    mode = "NEAREST_NEIGHBOR" if mode == "NEAREST" else mode
    old.emit("RESIZE", [input, *shapes], output, mode=mode)


def _strides_to_scales(old: Rewriter, input: Tensor, output: Tensor) -> Tensor:
    """Give the operator the attributes of 0.40, and return its input."""
    suffix = "_fp" if input.dtype.is_float else ""
    names = "output_size", f"stride{suffix}", f"offset{suffix}"
    sizes, strides, offsets = map(old.attribute, names)
    if input.rank != 4 or not len(sizes) == len(strides) == len(offsets) == 2:
        message = "needs an input of rank 4, and two values each of output_size, stride and offset"
        raise bad_attribute(message)
    if min(input.shape[1:3]) < 1:
        raise UnsupportedError(f"needs a known height and width for 1.0's border, not {input.type}")
    axes = zip(strides, offsets, sizes, strict=True)
    samplings = [
        _float_sampling(old, *axis) if suffix else _fixed_point(old, *axis[:2]) for axis in axes
    ]
    used, borders = [], []
    for (n, d, offset), size, out in zip(samplings, input.shape[1:3], sizes, strict=True):
        last = (out - 1) * d + offset
        # A border can leave out at most 16 rows, so any more are cut off first.
        used.append(size if last >= (size - 17) * n else max(last // n + 2, 1))
        borders.append(last - (used[-1] - 1) * n)
    old.attributes["scale"] = [number for sampling in samplings for number in sampling[:2]]
    old.attributes["offset"] = [offset for _, _, offset in samplings]
    old.attributes["border"] = borders
    return old.crop(input, (0, 0), used)


def _fixed_point(old: Rewriter, stride: int, offset: int) -> Sampling:
    shift = old.attribute("shift")
    if not 1 <= shift <= 11:
        raise bad_attribute(f"has the shift {shift}, outside 1..11")
    return 1 << shift, stride, offset


def _float_sampling(old: Rewriter, stride: float, offset: float, size: int) -> Sampling:
    """The simplest ratios that the fp32 stride and offset stand for."""
    if not (0 < stride <= _MAX_SIZE and abs(offset) <= _MAX_SIZE and 0 < size <= _MAX_SIZE):
        message = f"cannot take {size} samples with the stride {stride:g} from {offset:g}"
        raise bad_attribute(message)
    n = np.arange(1, _MAX_NUMERATOR + 1)
    d, start = np.rint(stride * n), np.rint(offset * n)
    fits = abs(d / n - stride) <= _FP32_NOISE * stride
    fits &= abs(start / n - offset) <= _FP32_NOISE * max(1, stride, abs(offset))
    first = fits.argmax()
    sampling = int(n[first]), int(d[first]), int(start[first])
    nearest = old.attribute("mode") == "NEAREST"
    if not fits[first] or (nearest and not _same_neighbours(sampling, stride, offset, size)):
        raise UnsupportedError(
            f"has the stride {stride:.9g} and the offset {offset:.9g}, and no scale of 1.0 "
            "samples the same points"
        )
    return sampling


def _same_neighbours(sampling: Sampling, stride: float, offset: float, size: int) -> bool:
    """Whether fp32 rounding leaves each position on the same side of a tie as the ratio does."""
    n, d, start = sampling
    index = np.arange(size)
    positions = index.astype(np.float32) * np.float32(stride) + np.float32(offset)
    exact = (2 * (index * d + start) + n) // (2 * n)
    return bool((np.floor(positions.astype(np.float64) + 0.5).clip(0) == exact.clip(0)).all())
