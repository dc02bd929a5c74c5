"""The specification's Appendix A: six sets of data for floating-point dot products."""

import math

import numpy as np

from tosa_ref.dtypes import Array, DType

DATA_SETS = range(6)
MIN_DOT_PRODUCTS = 1000


def set_data(number: int, count: int) -> Array:
    """The first `count` values of a sequence between -1 and 1."""
    m = (8 * number + 1) * 0x705A5E75 % (1 << 32)
    # The recurrence r = r * m + 1 sums the powers of m.
    r = np.full(count, m, np.uint32).cumprod(dtype=np.uint32).cumsum(dtype=np.uint32) + np.uint32(1)
    magnitudes = (r & 0x7FFFFFFF).astype(np.float32) / np.float32(0x7FFFFFFF)
    return np.asarray(np.where(r >> 31, -magnitudes, magnitudes), np.float64)


def bound_parameter(in_t: DType, out_t: DType) -> float:
    """B: the largest value of `in_t` whose square `out_t` can hold."""
    fraction, exponent = math.frexp(min(math.sqrt(out_t.normal_max), in_t.normal_max))
    digits = in_t.normal_frac + 1
    return math.ldexp(math.floor(math.ldexp(fraction, digits)), exponent - digits)


def tosa_pro_fp_data(s: int, ks: int, p: int, k: Array, b: float) -> Array:
    """A tensor for the parameter `p`, given each element's index `k` within the kernel."""

    def sequence(offset: int, step: int = 1, start: int = 0) -> Array:
        return set_data(3 * s + offset, step * k.size)[start::step].reshape(k.shape)

    if s == 1:
        scale = b * b / (ks + 1) if p == 2 else b / math.sqrt(ks + 1)
        return scale * (np.where(sequence(p, 2) < 0, -0.75, 0.75) + 0.25 * sequence(p, 2, 1))
    if p == 2:
        return np.zeros(k.shape)
    if s == 0:
        return np.where((sequence(0) < 0) == bool(p), sequence(1), 0.0)
    if s == 2:
        return np.where(k == 0, 1.0, sequence(p) / math.sqrt(ks))
    if s == 3:
        first = sequence(p, 2)
        return np.where(k == 0, np.copysign(16.0, first), _exp(2 * first) * sequence(p, 2, 1))
    if s == 4:
        chosen = (sequence(0) < 0) == bool(p)
        others = np.where(chosen, b / math.sqrt(ks) * sequence(1), 0.0)
        return np.where(k == ks // 2, np.where(chosen, 0.5, -0.5), others)
    return b / math.sqrt(ks) * sequence(p)


def _exp(x: Array) -> Array:
    """For |x| <= 2, by its series: the last bit of a library's exp differs between platforms."""
    total = np.ones_like(x)
    for n in range(24, 0, -1):
        total = 1 + total * x / n
    return total
