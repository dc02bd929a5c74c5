"""Precise runs in which each inexact result is disturbed, as plain arithmetic would disturb it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.judge.flushing import flushed, without_subnormals
from tosa_ref.conformance.judge.limits import may_flush
from tosa_ref.dtypes import FP8E4M3, FP32, Array, DType, convert
from tosa_ref.ops import accuracy
from tosa_ref.ops.accuracy import EXACT, Rule
from tosa_ref.ops.context import RunState
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import CHUNK, chunks, fp64
from tosa_ref.ops.rescale import Rescale

_MOST_LOST = 0.2  # of a sum. Any more, and zero would be within the limit


class Style(NamedTuple):
    """How one run is disturbed."""

    seed: int
    gain: float = 1  # more than 1 brings out the near ties that a backend may break the other way
    narrow: bool = False  # results are then rounded to their types, and so may tie or overflow
    flushing: bool = False  # and subnormal ones become zero


# In the order of use. Most results need only the first.
STYLES = (
    Style(0),
    Style(1, gain=0, narrow=True),
    Style(2, narrow=True),
    *(Style(seed, 3, narrow=seed % 3 > 0, flushing=seed % 3 > 1) for seed in range(3, 12)),
)
# Among a million integers, some are sure to be nearer a tie than any of those runs strays. So their
# runs stray much further, and in pairs, each the opposite of the other.
DISCRETE_STYLES = (
    *STYLES[:6],
    *(Style(seed, gain) for seed in range(12, 16) for gain in (12, -12)),
)


@dataclass
class Rounding:
    """The hook of a disturbed run."""

    spec: str
    flush: Collection[DType]
    style: Style
    decisions: list[bool] = field(default_factory=list)  # of control flow

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.style.seed)

    def __call__(self, node: GraphNode, operands: list[Array], state: RunState) -> list[Array]:
        if node.block_attributes:
            self.decisions = state.decisions
            return node.run(operands)
        operands, rule = flushed(node, operands, self.flush), node.accuracy(self.spec)
        results = node.run(operands)
        if rule is EXACT:
            return results
        if isinstance(node, Rescale):
            return [self._inexactly_rescaled(node, operands, results[0])]
        if isinstance(rule, accuracy.DotProduct | accuracy.MaxRelative):
            results = list(map(partial(self._summed, node), results, node.term_sizes(*operands)))
            bias = node.added_last(*operands)
            if bias is not None and node.out_t.normal_frac < node.acc_t.normal_frac:
                results = [self._rounded_before(bias, results[0], node.out_t)]
        if isinstance(rule, accuracy.Ulp) and rule.ulp <= 0.5:
            return [self._correctly_rounded(results[0], node.out_t)]
        pairs = zip(results, node.outputs, strict=True)
        return [
            self._rounded(result, tensor.dtype, _ulps(rule, tensor.dtype))
            for result, tensor in pairs
        ]

    def held(self, shown: Array, dtype: DType) -> Array:
        """A value that a backend showed, as it may have held it: even before it overflowed."""
        if self.style.gain > 1 and not self.style.narrow:
            overflowed = np.isinf(shown) | np.isnan(shown) & (dtype is FP8E4M3)
            shown = np.where(overflowed, np.copysign(2 * dtype.normal_max, shown), shown)
        return self._rounded(shown, dtype)

    def _inexactly_rescaled(self, node: Rescale, operands: list[Array], least: Array) -> Array:
        """Either end of the allowed range at random, or with no gain, the nearest integer.

        An output may follow from several near ties, and random choices can miss the usual ones.
        """
        if not self.style.gain:
            return node.scaled(*operands)
        (most,) = node.bounds(self.spec, *operands) or [least]
        return np.where(self._noise(most.shape) * self.style.gain < 0, least, most)

    def _correctly_rounded(self, values: Array, dtype: DType) -> Array:
        """What the type holds exactly stays so, like a whole number passing through floats."""
        rounded = self._rounded(values, dtype)
        is_held = convert(values, dtype.numpy) == values
        if self.style.flushing:
            is_held &= np.abs(values) >= dtype.normal_min
        return np.where(is_held, values, rounded)

    def _rounded(self, values: Array, dtype: DType, ulps: float = 0.5) -> Array:
        if dtype.element:
            values = values.copy()
            values["value"] = self._rounded(values["value"], dtype.element, ulps)
            return values
        if not dtype.normal_frac:  # scales and mxint8 have steps, and no relative error
            ulps = 0
        factors = _factors(self.style.gain * ulps * 2.0**-dtype.normal_frac)
        values = self._times(values, factors)
        if self.style.narrow:
            values = fp64(convert(values, dtype.numpy))
        return (
            without_subnormals(values, dtype)
            if self.style.flushing and may_flush(dtype)
            else values
        )

    def _summed(self, node: GraphNode, sums: Array, sizes: Array) -> Array:
        """With the errors of adding up terms, whose magnitudes come to `sizes`, in a row."""
        terms, unit = max(node.dot_length, 1), 2.0 ** (-1 - node.acc_t.normal_frac)
        gain = self.style.gain
        # Each partial sum is rounded. With terms of mixed signs, those errors come to about half a
        # rounding of `sizes`. With terms of one sign, they walk at the size of the sum itself.
        deviations = np.asarray(0.6 * math.sqrt(terms) * np.abs(sums) + sizes)
        if not math.isfinite(deviations.sum()):
            deviations = np.where(np.isfinite(deviations), deviations, 0)
        errors = self._times(deviations, _uniform(gain * math.sqrt(3) * unit / 2))
        errors += sums
        # Then the terms become too small to change the sum, and are lost.
        if (lost := min((terms * unit) ** 2 / 4, _MOST_LOST)) > unit:
            one_sign = np.nan_to_num(np.abs(sums) / sizes)
            errors *= 1 - min(abs(gain), 3) * lost * one_sign
        if self.style.flushing:  # then a zero has the sign that ours has not
            errors[sums == 0] = -0.0
            # And a partial sum that can overflow does, or a term that we skip makes it NaN.
            errors[~(sizes <= node.acc_t.normal_max)] = np.nan
        return errors

    def _rounded_before(self, bias: Array, results: Array, dtype: DType) -> Array:
        """Where a bias cancels a sum, the sum's rounding is larger than that of the result."""
        sums = results - bias
        cancelled = np.nan_to_num(np.abs(sums) - np.abs(results), posinf=0).clip(0)
        half_ulp = self.style.gain * 2.0 ** (-1 - dtype.normal_frac)
        if self.style.narrow:  # and the sum may overflow though the result would not
            sums = fp64(convert(sums, dtype.numpy))
            results = np.where(np.isinf(sums) & np.isfinite(results), sums, results)
        return np.where(cancelled, results + self._times(cancelled, _uniform(half_ulp)), results)

    def _noise(self, shape: tuple[int, ...]) -> Array:
        return self._times(np.ones(shape), _uniform(1))

    def _times(self, values: Array, table: Array) -> Array:
        """Each value times a random entry. To draw new numbers would cost more than the run."""
        flat, products = values.reshape(-1), np.empty(values.size)
        for chunk in chunks(flat.size):
            part, start = flat[chunk], self.random.integers(CHUNK)
            np.multiply(part, table[start : start + part.size], out=products[chunk])
        return products.reshape(values.shape)


def _ulps(rule: Rule, dtype: DType) -> float:
    library = 2 if dtype is FP32 else 1  # the error of an ordinary exp, tanh or rsqrt
    match rule:
        case accuracy.Ulp(ulp):
            return min(ulp, library)
        case accuracy.AbsError() | accuracy.Precomputed():
            return library
        case accuracy.ReduceProduct(n):
            return math.sqrt(n) / 2
    return 0.5


@lru_cache(32)
def _uniform(limit: float) -> Array:
    return _unit_noise() * limit


@lru_cache(32)
def _factors(limit: float) -> Array:
    return 1 + _unit_noise() * limit


@cache
def _unit_noise() -> Array:
    return np.random.default_rng(0).uniform(-1, 1, 2 * CHUNK)
