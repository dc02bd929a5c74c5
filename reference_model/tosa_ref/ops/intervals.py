"""What an operator's exact result can be, when its operands are only known to lie in intervals.

An operator declares one of these functions as its `interval`. Each takes the node, in precise mode,
and its operands. The judge adds the error that the operator's accuracy rule allows.
"""

import itertools
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tosa_ref.dtypes import BOOL, Array
from tosa_ref.graph import Tensor

if TYPE_CHECKING:
    from tosa_ref.ops.node import GraphNode


class Interval(NamedTuple):
    """Of each element. Where it can only be NaN, so are `low` and `high`."""

    low: Array
    high: Array
    nan: Array  # where it may be NaN

    @classmethod
    def exactly(cls, values: Array) -> "Interval":
        nan = np.isnan(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
        return cls(values, values, nan)

    @classmethod
    def unknown(cls, tensor: Tensor) -> "Interval":
        dtype, shape = tensor.dtype, tensor.shape
        if dtype.is_integer or dtype is BOOL:
            low, high = (False, True) if dtype is BOOL else (dtype.min, dtype.max)
            ends = np.full(shape, low, dtype.numpy), np.full(shape, high, dtype.numpy)
            return cls(*ends, np.zeros(shape, bool))
        return cls(np.full(shape, -np.inf), np.full(shape, np.inf), np.ones(shape, bool))

    @property
    def is_exact(self) -> bool:
        """Whether it came from `exactly`. Even a bound of no width leaves a zero's sign free."""
        return self.low is self.high

    @property
    def uncertain(self) -> Array:
        return np.asarray((self.low < self.high) | self.nan & (self.low == self.high))

    @property
    def magnitude(self) -> Array:
        """The largest that each element can have."""
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    def unless(self, unknown: Array, tensor: Tensor) -> "Interval":
        """With nothing known of some elements."""
        if not unknown.any():
            return self
        pairs = zip(Interval.unknown(tensor), self, strict=True)
        return Interval(*(np.where(unknown, other, own) for other, own in pairs))


Intervals = list[Interval] | None  # of each output; None if nothing is known


def hull(*values: Array) -> Interval:
    """The least interval that holds them all."""
    nan = reduce(np.logical_or, (Interval.exactly(value).nan for value in values))
    return Interval(*map(np.array, (reduce(np.fmin, values), reduce(np.fmax, values), nan)))


def monotone(node: "GraphNode", *operands: Interval) -> Intervals:
    """For an elementwise function that is monotone in each operand, on each side of zero."""
    corners = itertools.product(*map(_turning_points, operands))
    return [hull(*(node.run(list(corner))[0] for corner in corners))]


def increasing(node: "GraphNode", *operands: Interval) -> Intervals:
    """For a function that never falls as an element of its first operand rises."""
    # A maximum that ignores NaN can fall when an element becomes one.
    operand, parameters = _without_maybe_nan(operands[0], node.inputs[0]), operands[1:]

    def run(values: Array) -> Array:
        return node.run([values, *(p.low for p in parameters)])[0]

    extremes = [operand.low, operand.high]
    if operand.nan.any():
        extremes.append(np.where(operand.nan, np.nan, operand.low))
    low, high, *with_nan = map(run, extremes)
    interval = hull(low, high, *with_nan)
    if not interval.nan.any():
        return [interval]
    # An infinite end with a weight of 0 gives NaN, which hides the results short of that end.
    inner = run(np.where(operand.uncertain, 0, operand.low))
    one_hidden = (np.isnan(low) | np.isnan(high)) & np.isfinite(inner)
    both_hidden = np.isnan(interval.low) & ~np.isnan(inner)
    return [interval.unless(one_hidden | both_hidden, node.outputs[0])]


def multilinear(node: "GraphNode", *operands: Interval) -> Intervals:
    """For sums of products of distinct elements, which move most when all magnitudes grow."""
    if not node.out_t.is_float:
        return None
    middles, radii = zip(*map(_middle_and_radius, operands, node.inputs), strict=True)
    sizes = list(map(np.abs, middles))
    (middle,), (least,) = node.run(list(middles)), node.run(sizes)
    (most,) = node.run([size + radius for size, radius in zip(sizes, radii, strict=True)])
    interval = _around(middle, most - least, node.outputs[0])
    nans = [np.isnan(values) for values in middles]
    if any(nan.any() for nan in nans):  # NaN reaches every sum that it is a term of
        (reached,) = node.run([np.where(nan, np.nan, 0.0) for nan in nans])
        interval = _nan_at(np.isnan(reached), interval)
    return [interval]


def gentle(node: "GraphNode", *operands: Interval, axes: tuple[int, ...] = ()) -> Intervals:
    """For a function that moves no further than its operands do in all, along `axes`."""
    middles, radii = zip(*map(_middle_and_radius, operands, node.inputs), strict=True)
    radius = np.sum(sum(radii), axes, keepdims=True)
    results = zip(node.run(list(middles)), node.outputs, strict=True)
    intervals = [_around(result, radius, tensor) for result, tensor in results]
    return intervals if axes else [_nan_at(np.isnan(middles[0]), intervals[0])]


def pointwise(node: "GraphNode", *operands: Interval) -> Intervals:
    """For any elementwise function: it is known only where all of its operands are."""
    (result,) = node.run([operand.low for operand in operands])
    uncertain = reduce(np.logical_or, (x.uncertain for x in operands if not x.is_exact))
    return [hull(result).unless(uncertain, node.outputs[0])]


def _turning_points(operand: Interval) -> list[Array]:
    low, high, nan = operand
    if operand.is_exact:
        return [low]
    points = [low, high]
    if (spans_zero := (low <= 0) & (high >= 0)).any():
        zeros = (0.0, -0.0) if low.dtype.kind == "f" else (low.dtype.type(0),)
        points += [np.where(spans_zero, zero, low) for zero in zeros]
    return [*points, np.where(nan, np.nan, low)] if nan.any() else points


def _without_maybe_nan(operand: Interval, tensor: Tensor) -> Interval:
    return operand.unless(operand.nan & (operand.low <= operand.high), tensor)


def _middle_and_radius(operand: Interval, tensor: Tensor) -> tuple[Array, Array]:
    """An element that may be infinite or NaN has an infinite radius."""
    if operand.is_exact:
        return operand.low, np.zeros_like(operand.low)
    low, high, _ = _without_maybe_nan(operand, tensor)
    unbounded = np.isinf(low) | np.isinf(high)
    return np.where(unbounded, 0, (low + high) / 2), np.where(unbounded, np.inf, (high - low) / 2)


def _nan_at(certain: Array, interval: Interval) -> Interval:
    low, high = (np.where(certain, np.nan, end) for end in interval[:2])
    return Interval(low, high, interval.nan | certain)


def _around(middle: Array, radius: Array, tensor: Tensor) -> Interval:
    low, high = np.asarray(middle - radius), np.asarray(middle + radius)
    interval = Interval(low, high, np.zeros(low.shape, bool))
    return interval.unless(~np.isfinite(high - low), tensor)
