"""How far ordinary rounding moves an output that has no useful bound. It is evidence, not proof."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.judge.limits import may_flush, ulp
from tosa_ref.dtypes import FP8UE8M0, Array, DType, convert
from tosa_ref.ops.numerics import fp64

# In yardsticks. Right backends are within about 2, and most faults are hundreds away.
LIMIT = 6.0
_LEAST_LIMIT = 4.0  # where rounding alone takes much of the output
_CLEARLY_WITHIN = 3.0  # so that further samples would change nothing
_NEIGHBOURS = 32
_MANY_VALUES = 8


class Sample(NamedTuple):
    """An output of a disturbed run, in a row of fp64."""

    values: Array
    gain: float


class Measurement(NamedTuple):
    multiple: float  # of the yardstick; infinite for a difference that no sample has
    limit: float
    error: float  # the largest
    size: float  # the largest magnitude in the reference
    failed: Array  # the elements that are beyond the limit
    allowed: Array  # the error that each may have

    @property
    def is_ordinary(self) -> bool:
        return self.multiple <= self.limit


def is_discrete(dtype: DType) -> bool:
    return dtype.kind in ("int", "bool") or dtype is FP8UE8M0


def measure(
    result: Array, centre: Array, reference: Array, dtype: DType, samples: Iterable[Sample]
) -> Measurement:
    """How far `result` is from `centre`, against how far the samples are from `reference`.

    All are rows of fp64. A sample only widens the yardstick, so no more are taken than are needed.
    """
    errors, odd = differences(result, centre, dtype)
    if is_discrete(dtype):
        return _among_samples(result, errors, odd, reference, samples)
    sizes = np.where(_in_range(reference, dtype), np.abs(reference), 0)
    spread = own = ulp(dtype, sizes) / 2 if dtype.is_float else np.zeros_like(sizes)
    pooled, typical = _pooling(sizes, own), _rms(own)
    distance = _distance(errors, odd, own, typical, sizes)
    for values, gain in samples if distance.multiple else ():
        moved = np.abs(values - reference) / max(gain, 1)
        moved[~(np.isfinite(moved) & _in_range(reference, dtype))] = 0
        spread, typical = np.maximum(spread, moved), max(typical, _rms(moved))
        if odd.any():
            odd &= ~_explains(values, result, reference)
        distance = _distance(errors, odd, pooled(spread), typical, sizes)
        if distance.multiple <= _CLEARLY_WITHIN:
            break
    return distance


def differences(result: Array, reference: Array, dtype: DType) -> tuple[Array, Array]:
    """Each finite error, and where else a NaN or an infinity makes the two differ."""
    errors = np.abs(result - reference)
    if may_flush(dtype):
        errors[(result == 0) & (np.abs(reference) < dtype.normal_min)] = 0
    odd = ~np.isfinite(errors)
    if odd.any():
        errors[odd] = 0
        stored = fp64(convert(reference, dtype.numpy)) if dtype.is_float else reference
        odd &= ~((result == stored) | np.isnan(result) & np.isnan(stored))
    return errors, odd


def _explains(sample: Array, result: Array, reference: Array) -> Array:
    """Where a sample shows that rounding can change an element's class to that of the result."""
    same_class = (sample == result) | np.isfinite(sample) & np.isfinite(result)
    overflowed = np.isnan(sample) & ~np.isnan(reference)  # to either infinity, or to NaN
    return np.asarray(same_class | overflowed & ~np.isfinite(result))


def _among_samples(
    result: Array, errors: Array, odd: Array, reference: Array, samples: Iterable[Sample]
) -> Measurement:
    """An integer may be what a sample gives for that very element, or among many that they give.

    A few values far apart say nothing of those between: they may be the ways of ARGMAX's near tie.
    """
    failed, seen = (errors > 0) | odd, [reference]
    for values, _ in samples if failed.any() else ():
        seen.append(values)
        ordered = np.sort(seen, axis=0)
        count = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
        is_range = (count >= _MANY_VALUES) | (np.ptp(ordered, axis=0) < 2 * count)
        is_between = (ordered[0] <= result) & (result <= ordered[-1])
        failed &= ~((values == result) | is_range & is_between)
        if not failed.any():
            break
    multiple = math.inf if failed.any() else float(errors.any())
    size, allowed = float(np.abs(reference).max()), np.zeros_like(errors)
    return Measurement(multiple, LIMIT, float(errors.max()), size, failed, allowed)


def _in_range(reference: Array, dtype: DType) -> Array:
    """The elements that do not surely overflow. The others say nothing of the scale of errors."""
    return np.asarray(np.abs(reference) < (2 * dtype.normal_max if dtype.is_float else np.inf))


def _pooling(sizes: Array, own_rounding: Array) -> Callable[[Array], Array]:
    """A few samples say little of one element, so it takes the widest spread of similar elements.

    Those are all the elements that are no larger, and the next few that are larger. A larger one
    counts only if it is near in size, or if its spread is far more than its size explains. So an
    attention mask of -1e9 does not widen the yardstick of the other elements.
    """
    order = np.argsort(sizes.astype(np.float32))
    ordered, own_rounding = sizes[order], own_rounding[order]
    zeros = np.count_nonzero(sizes == 0)
    ahead = min(_NEIGHBOURS, (order.size - zeros) // 4)
    next_few = (np.maximum(np.arange(order.size), zeros) + ahead).clip(max=order.size - 1)
    like_size = np.minimum(next_few, np.searchsorted(ordered, 16 * ordered, "right") - 1)

    def pooled(spread: Array) -> Array:
        spread, yardsticks = spread[order], np.empty_like(spread)
        noisy = np.where(spread > 16 * own_rounding, spread, 0)
        widest, noisiest = np.maximum.accumulate([spread, noisy], axis=1)
        yardsticks[order] = np.maximum(widest[like_size], noisiest[next_few])
        return yardsticks

    return pooled


def _distance(
    errors: Array, odd: Array, yardsticks: Array, typical: float, sizes: Array
) -> Measurement:
    """The RMS shows a small error in every element, and the largest shows one wrong element."""
    multiples = np.divide(errors, yardsticks, out=np.zeros_like(errors), where=errors > 0)
    multiples[odd] = np.inf
    multiple, limit = float(multiples.max()), LIMIT
    if typical:
        multiple = max(multiple, _rms(errors) / typical)
        limit = min(max(_rms(sizes) / 2 / typical, _LEAST_LIMIT), LIMIT)  # so that zeros fail
    error, size = math.inf if odd.any() else float(errors.max()), float(sizes.max())
    return Measurement(multiple, limit, error, size, multiples > limit, yardsticks * limit)


def _rms(values: Array) -> float:
    return float(np.linalg.norm(values)) / math.sqrt(values.size)
