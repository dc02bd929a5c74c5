"""The signal and the noise at each pair of tensors, for one sample."""

import math
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_ref.comparison.encoding import Pair
from tosa_ref.comparison.feeding import both_inputs
from tosa_ref.comparison.network import Values, computed
from tosa_ref.datasets.samples import Sample
from tosa_ref.dtypes import Array
from tosa_ref.evaluation.traverser import SubgraphTraverser, TraverserOptions
from tosa_ref.graph import Graph


@dataclass
class Tally:
    """Sums of squares and counts, which add up over samples."""

    signal: float = 0
    noise: float = 0
    own_signal: float = 0
    own_noise: float = 0
    saturated: float = 0
    elements: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(x + y for x, y in zip(astuple(self), astuple(other), strict=True)))


class Measurement(NamedTuple):
    tallies: list[Tally]  # for each pair
    scores: tuple[Array, Array] | None  # a classifier's output in each graph, as real numbers


def decibels(signal: float, noise: float) -> float:
    if not noise:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf


@dataclass
class Meter:
    """Runs each graph twice: as it is, and with every layer reading the same clean operands."""

    graphs: tuple[Graph, Graph]
    options: TraverserOptions
    pairs: list[Pair]  # those of the inputs are first
    scores: Pair | None

    @cached_property
    def _traversers(self) -> list[SubgraphTraverser]:
        return [SubgraphTraverser(graph, **self.options) for graph in self.graphs]

    @np.errstate(all="ignore")
    def __call__(self, sample: Sample) -> Measurement:
        (a, b), pairs = self._traversers, self.pairs
        a_inputs, b_inputs = both_inputs(a, b, pairs[: len(a.inputs)], sample.arrays)
        a_names, b_names = {pair.a for pair in pairs}, {pair.b for pair in pairs}
        a_plain, b_plain = computed(a, a_inputs, a_names), computed(b, b_inputs, b_names)
        a_clean, b_clean, before = _clean(pairs, a_plain, b_plain)
        a_own = computed(a, a_inputs, a_names, a_clean)
        b_own = computed(b, b_inputs, b_names, b_clean)
        tallies = [
            _tally(p, a_plain[p.a], b_plain[p.b], before.get(p.b, a_own[p.a]), b_own[p.b])
            for p in pairs
        ]
        if not (last := self.scores):
            return Measurement(tallies, None)
        given = last.b_encoding.decode(b_plain[last.b])
        return Measurement(tallies, (last.real(a_plain[last.a], given.shape), given))


def _clean(pairs: list[Pair], a: Values, b: Values) -> tuple[Values, Values, Values]:
    """The reference's values as near as the changed graph can hold them, in the form of each.

    Where several tensors stand for one, each converts the one before. That is the third result.
    """
    a_clean, b_clean, before = Values(), Values(), Values()
    for pair in pairs:
        if pair.a in a_clean:
            before[pair.b] = a_clean[pair.a]
        b_clean[pair.b] = pair.to_b(a_clean.get(pair.a, a[pair.a]), b[pair.b].shape)
        a_clean[pair.a] = pair.to_a(b_clean[pair.b], a[pair.a].shape)
    return a_clean, b_clean, before


def _tally(pair: Pair, a: Array, b: Array, a_own: Array, b_own: Array) -> Tally:
    encoding = pair.b_encoding
    real, given = unmasked(pair, a_own, b_own)
    # A limit at zero is a ReLU's, and one that the reference shares is no loss.
    step = encoding.scale * encoding.dtype.is_integer
    saturated = encoding.at_limit(b_own) & (given != 0) & (np.abs(real - given) > step)
    so_far = powers(*unmasked(pair, a, b))
    return Tally(*so_far, *powers(real, given), int(saturated.sum()), b.size)


def unmasked(pair: Pair, a: Array, b: Array) -> tuple[Array, Array]:
    """Both as real numbers, with 0 where both hold a mask: -inf, or a number that stands for it.

    Otherwise two ways to write an attention mask would differ without end, or it would drown
    the scores beside it.
    """
    real, given = pair.real(a, b.shape), pair.b_encoding.decode(b)
    own, other = pair.a_encoding.dtype, pair.b_encoding
    if not own.is_float or not (low := real <= own.normal_lowest / 2).any():
        return real, given
    lowest = other.dtype.normal_lowest if other.dtype.is_float else own.normal_lowest
    masked = low & (given <= max(lowest, own.normal_lowest) / 2)
    return np.where(masked, 0, real), np.where(masked, 0, given)


def powers(real: Array, given: Array) -> tuple[float, float]:
    """An infinity or a NaN that only one of them has is noise without end."""
    same = (real == given) | (np.isnan(real) & np.isnan(given))
    noise = float(np.square(np.where(same, 0, real - given)).sum())
    return float(np.square(real[np.isfinite(real)]).sum()), math.inf if math.isnan(noise) else noise
