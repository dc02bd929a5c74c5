"""The specification's arithmetic helpers, where NumPy's own rules differ from them."""

import math
from functools import cache

import numpy as np

from tosa_ref.dtypes import Array, DType, convert
from tosa_ref.ops.checks import extremes, require_none

# Elements worked on at a time, so that their 64-bit temporaries stay in the processor's cache.
CHUNK = 1 << 15

_FP32, _FP64 = np.dtype(np.float32), np.dtype(np.float64)
# A zero that ties with a limit must keep its sign. NumPy 2.0 gives it the limit's.
_CLIP_CHANGES_ZEROS = np.__version__.startswith("2.0.")
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def widen(values: Array) -> Array:
    """Floats in at least fp32, where NumPy computes natively.

    fp32 has over twice the digits of any narrower float, so a sum or product rounded to fp32 and
    then to that type is the same as one rounded once.
    """
    narrow = values.itemsize < 4 and values.dtype.kind not in "biu"
    return convert(values, _FP32) if narrow else values


def fp64(values: Array) -> Array:
    """Block-scaled values come multiplied by their scales."""
    return convert(values, _FP64)


def unsigned(values: Array) -> Array:
    """The same bits, read as unsigned."""
    return values.view(_UNSIGNED[values.itemsize])


def apply_add(a: Array, b: Array, dtype: DType) -> Array:
    total: Array = widen(a) + widen(b)
    if dtype.is_integer and largest(a) + largest(b) > dtype.max:
        require_none((total < a) != (b < 0), "overflow", f"overflows {dtype}", "{} + {}", a, b)
    return total


def apply_sub(a: Array, b: Array, dtype: DType) -> Array:
    result: Array = widen(a) - widen(b)
    if dtype.is_integer and largest(a) + largest(b) > dtype.max:
        require_none((result > a) != (b < 0), "overflow", f"overflows {dtype}", "{} - {}", a, b)
    return result


def largest(values: Array) -> int:
    """The largest magnitude among integers."""
    least, most = extremes(values)
    return max(-least, most)


def comparable(values: Array, nan_mode: str) -> Array:
    """Operands for `maximum` and `minimum`."""
    values = widen(values)
    # fmax and fmin only ignore a quiet NaN, and any arithmetic makes a signalling one quiet.
    return values * 1 if nan_mode == "IGNORE" and values.dtype.kind == "f" else values


def maximum(nan_mode: str) -> np.ufunc:
    return np.fmax if nan_mode == "IGNORE" else np.maximum


def minimum(nan_mode: str) -> np.ufunc:
    return np.fmin if nan_mode == "IGNORE" else np.minimum


def settle_zeros(result: Array, *preferred: Array) -> Array:
    """Give each zero the sign of the first of `preferred` that is zero there.

    Which of +0 and -0 wins a tie in NumPy depends on the order in memory and on the processor.
    There is no tie unless all have zeros.
    """
    if result.dtype.kind == "f" and all((x == 0).any() for x in sorted(preferred, key=np.size)):
        zero = result == 0
        for operand in reversed(preferred):
            result = np.where(zero & (operand == 0), operand, result)
    return result


def clip(values: Array, low: float, high: float) -> Array:
    # Python numbers as limits would cost a check of their range on every call.
    clipped: Array = values.clip(np.array(low, values.dtype), np.array(high, values.dtype))
    if _CLIP_CHANGES_ZEROS and values.dtype.kind == "f" and 0 in (low, high):
        return settle_zeros(clipped, values)
    return clipped


def chunks(length: int, width: int = 1) -> list[slice]:
    """Slices that cover `length` rows of `width` elements, about a CHUNK at a time."""
    step = max(1, CHUNK // width)
    return [slice(start, start + step) for start in range(0, length, step)]


def erf(values: Array) -> Array:
    """The error function in fp64: its value at the nearest of many points, plus the area between.

    Over a width h about m, exp(-x^2) has the area h exp(-m^2) (1 + (2 m^2 - 1) h^2 / 12 + O(h^4)).
    """
    steps = np.minimum(np.abs(values), _ERF_END) * _ERF_STEPS
    nearest = np.rint(steps)
    width = (steps - nearest) * (1 / _ERF_STEPS)
    exponent = np.square(steps + nearest) * (-0.25 / _ERF_STEPS**2)
    slope = 2 / math.sqrt(math.pi)  # at 0
    area = ((exponent + 0.5) * (-slope / 6) * np.square(width) + slope) * width * np.exp(exponent)
    area += _erf_points().take(nearest.astype(np.intp), mode="clip")  # a NaN has no index
    result: Array = np.copysign(area, values)
    return result


_ERF_END = 6  # from here on, erf rounds to 1
_ERF_STEPS = 2048


@cache
def _erf_points() -> Array:
    points = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    return np.fromiter(map(math.erf, points.tolist()), np.float64)
