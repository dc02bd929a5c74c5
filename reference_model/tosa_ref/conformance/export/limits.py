"""The judge's allowances, as numbers of the tensor's own type that a bench can compare with."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.judge.compare import Expectation, expected_scales, scales_name
from tosa_ref.conformance.judge.limits import (
    Allowance,
    dot_product_unit,
    is_unsigned,
    statistical_limits,
)
from tosa_ref.dtypes import BLOCK_SIZE, BOOL, MXINT8, Array, DType, convert
from tosa_ref.ops.accuracy import DotProduct, ScaledUlp
from tosa_ref.ops.numerics import chunks, fp64

# A result with one of these values passes just if its bit, from the lowest, is set in `special`.
SPECIAL_VALUES = 0.0, -0.0, np.inf, -np.inf, np.nan

_ANYTHING = Allowance(np.zeros(1), np.array([-np.inf]), np.array([np.inf]), nan=True)
_NO_LIMIT = 1e300  # neither C nor JSON can write an infinity


class Statistics(NamedTuple):
    """Limits on the errors of a whole tensor. Each is (result - reference) / unit."""

    reference: Array
    unit: Array
    max_sum: float  # of the errors, in magnitude
    max_squares: float  # their sum


class Limits(NamedTuple):
    """What each element of a plain tensor may be. Where `low` is above `high`, no number may."""

    low: Array
    high: Array
    special: Array | None = None  # for a float type
    unsigned: bool = False  # the limits and the results are to be read so
    statistics: Statistics | None = None


def why_undecided(expected: Expectation) -> str:
    """Why a result within its limits may yet be wrong, if it may."""
    if expected.unbounded:
        return expected.unbounded
    return "its values go by the scales that the device chose" * _goes_by_scales(expected)


def limits_of(expected: Expectation) -> list[Limits]:
    """Those of the values and then, if they are block-scaled, those of the scales."""
    values = _limits(expected._replace(allowed=None) if _goes_by_scales(expected) else expected)
    if not expected.tensor.dtype.element:
        return [values]
    low, high, special, *_ = _limits(expected_scales(expected))
    assert special is not None
    return [values, Limits(low[::BLOCK_SIZE], high[::BLOCK_SIZE], special[::BLOCK_SIZE])]


def _goes_by_scales(expected: Expectation) -> bool:
    tensor, rule = expected.tensor, expected.rule
    return isinstance(rule, ScaledUlp) and bool(tensor.dtype.element or scales_name(tensor, rule))


def _limits(expected: Expectation) -> Limits:
    dtype, size = expected.tensor.dtype.element or expected.tensor.dtype, expected.tensor.size
    low, high = np.empty(size, dtype.numpy), np.empty(size, dtype.numpy)
    special = np.empty(size, np.int8) if dtype.is_float and dtype is not MXINT8 else None
    unsigned = is_unsigned(expected.rule)
    for chunk in chunks(size):
        allowed = expected.allowance(chunk) if expected.allowed else _ANYTHING
        if special is None:
            low[chunk], high[chunk] = _integer_range(allowed, dtype, unsigned)
        else:
            low[chunk], high[chunk] = _float_range(allowed, dtype)
            special[chunk] = _special(allowed)
    statistics = None if special is None else _statistics(expected)
    return Limits(low, high, special, unsigned, statistics)


def _integer_range(allowed: Allowance, dtype: DType, unsigned: bool) -> tuple[Array, Array]:
    """mxint8 counts as an integer here: its sixty-fourths."""
    low, high = allowed.low, allowed.high
    held = np.dtype(f"{'u' if unsigned else 'i'}{dtype.numpy.itemsize}")
    if low.dtype == high.dtype == dtype.numpy and not unsigned:
        return low, high
    least, most = (0, 1) if dtype is BOOL else (np.iinfo(held).min, np.iinfo(held).max)
    if low.dtype.kind == "f":
        steps = 64 if dtype is MXINT8 else 1
        low, high = np.ceil(low * steps), np.floor(high * steps)
    is_empty = ~((low <= most) & (high >= least))
    low, high = (
        np.select([end <= least, end >= most], np.array([least, most], held), end.astype(held))
        for end in (low, high)
    )
    low[is_empty], high[is_empty] = most, least
    return low.view(dtype.numpy), high.view(dtype.numpy)


def _float_range(allowed: Allowance, dtype: DType) -> tuple[Array, Array]:
    """The least and the greatest value of `dtype` from `allowed.low` to `allowed.high`."""
    lowest, largest = _ends(dtype)
    low = _inwards(allowed.low, lowest, largest)
    high = _inwards(allowed.high, largest, lowest)
    is_empty = ~((allowed.low <= fp64(low)) & (fp64(high) <= allowed.high))  # so for a NaN
    return np.where(is_empty, largest, low), np.where(is_empty, lowest, high)


@cache
def _ends(dtype: DType) -> tuple[Array, Array]:
    """The lowest and the largest value of a float type: infinities, if it has them."""
    candidates = np.array(
        [-np.inf, dtype.normal_lowest, dtype.normal_min, dtype.normal_max, np.inf]
    )
    held = convert(candidates, dtype.numpy)
    exact = held[fp64(held) == candidates]
    return exact[:1], exact[-1:]


def _inwards(limit: Array, outer: Array, inner: Array) -> Array:
    """`limit` in the type of the two ends, rounded towards `inner`."""
    ends = fp64(outer)[0], fp64(inner)[0]
    nearest = convert(np.clip(limit, min(ends), max(ends)), outer.dtype)
    is_outside = fp64(nearest) < limit if ends[0] < ends[1] else fp64(nearest) > limit
    return np.where(is_outside, np.nextafter(nearest, inner), nearest)


def _special(allowed: Allowance) -> Array:
    answers = (allowed.permits(np.full(allowed.reference.shape, v)) for v in SPECIAL_VALUES)
    return np.asarray(sum(passes.astype(np.int8) << bit for bit, passes in enumerate(answers)))


def _statistics(expected: Expectation) -> Statistics | None:
    rule, size = expected.rule, expected.tensor.size
    if not isinstance(rule, DotProduct) or rule.s is None or (bounds := expected.bounds) is None:
        return None
    max_bias, max_variance = statistical_limits(rule, size)
    if max_bias == np.inf and max_variance >= rule.abs_bound**2:
        return None  # the limits of each element imply that
    unit = dot_product_unit(expected.tensor.dtype, bounds)
    max_sum, max_squares = min(max_bias, _NO_LIMIT), min(max_variance * size, _NO_LIMIT)
    return Statistics(np.ravel(expected.reference), np.ravel(unit), max_sum, max_squares)
