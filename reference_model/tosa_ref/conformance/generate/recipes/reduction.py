"""Reductions, ARGMAX and ARGMIN. Data is made as lanes: each row of a matrix gives one result."""

import math

import numpy as np

from tosa_ref.conformance.generate.case import Case
from tosa_ref.conformance.generate.recipe import Recipe, covers
from tosa_ref.conformance.generate.recipes.data_layout import AlongAxis
from tosa_ref.conformance.generate.recipes.dot_products import DotProduct
from tosa_ref.conformance.generate.scenario import scenario
from tosa_ref.conformance.generate.values import (
    combinations,
    extreme_values,
    stepped,
    summable_values,
    typed,
)
from tosa_ref.dtypes import BOOL, Array
from tosa_ref.graph import Shape
from tosa_ref.ops import reduction


class Reduction(AlongAxis):
    def lanes(self, count: int, length: int) -> Array:
        raise NotImplementedError

    def extremes(self) -> Array:
        return extreme_values(self.in_t)

    def on(self, lanes: Array) -> Case:
        return self.case(lanes, axis=1)

    def along(self, shape: Shape, axis: int) -> Case:
        others = shape[:axis] + shape[axis + 1 :]
        data = self.lanes(math.prod(others), shape[axis]).reshape(*others, -1)
        return self.case(np.moveaxis(data, -1, axis), axis=axis)

    def typical(self) -> Case:
        return self.along((3, 4, 5, 2), 1)

    def axis(self, axis: int) -> Case:
        return self.along((3, 4, 1), 2).but(axis=axis)

    def edges(self) -> Case:
        return self.on(np.stack(combinations(*[self.extremes()] * 3), axis=1))

    @scenario(AlongAxis.axes, per_row=6)
    def rank(self, rank: int, _: str, axis: int) -> Case:
        return self.along(self.draw.shape(rank), axis)

    @scenario(per_row=2)
    def length_1(self) -> Case:
        return self.on(self.extremes()[:, None])

    @scenario([(19, 67), (9, 300)], per_row=2)
    def long_lanes(self, shape: Shape) -> Case:
        return self.along(shape, 1) if self.draw.integer(0, 1) else self.along(shape[::-1], 0)

    @scenario(when=lambda r: not r.is_float() or r.in_t.bits == 32, per_row=0)
    def large(self) -> Case:
        return self.along((2, self.draw.large_size()), 1)


@covers(reduction.Reduction)
class Selection(Reduction):
    def lanes(self, count: int, length: int) -> Array:
        """In most lanes one element decides, and in the first two that is the last and first."""
        places = self.draw.integers(0, length - 1, (count, 1))
        places[:2, 0] = [length - 1, 0][:count]
        decides = (np.arange(length) == places) & (np.arange(count)[:, None] % 3 < 2)
        seeks_least = self.node.op.endswith(("MIN", "ALL"))
        if self.in_t is BOOL:
            return np.asarray(decides ^ seeks_least)
        values = self.draw.random(self.in_t, (count, length))
        if length < 32:
            return values
        halves = (
            values.astype(np.float64) / 2 if self.is_float() else (values - np.fmod(values, 2)) // 2
        )
        best = 32 if self.is_float() else self.in_t.max
        return typed(np.where(decides, -best if seeks_least else best, halves), self.in_t)

    @scenario(when=lambda r: r.in_t is not BOOL, per_row=1)
    def neighbours(self) -> Case:
        """Ties, and values that a narrower type would take for ties."""
        values = np.repeat(self.draw.wide(self.in_t, (61, 1)), 9, axis=1)
        return self.on(stepped(values, self.draw.integers(-1, 1, values.shape), self.in_t))

    @scenario(when=Recipe.is_float)
    def scattered_specials(self) -> Case:
        shape = 37, 19
        specials = self.draw.among(self.extremes(), shape)
        return self.on(np.where(self.draw.chance(9, shape), specials, self.lanes(*shape)))

    @scenario(when=Recipe.is_float, per_row=1)
    def subnormals(self) -> Case:
        return self.on(self.draw.subnormal(self.in_t, (61, 3)))


class Arithmetic(Reduction):
    def extremes(self) -> Array:
        return summable_values(self.in_t)


@covers(reduction.ReduceProduct)
class Product(Arithmetic):
    def lanes(self, count: int, length: int) -> Array:
        """At most 12 factors from 1/2 to 2, so that no order overflows. The rest are 1 or -1."""
        factors = self.draw.floats(self.in_t, (count, length), -1, 0)
        places = self.draw.integers(0, length - 1, (count, 12))
        places[:, :2] = 0, length - 1
        chosen = np.zeros((count, length), bool)
        np.put_along_axis(chosen, places, True, 1)
        return np.where(chosen, factors, np.sign(factors))


@covers(reduction.ReduceSum)
class Sum(Arithmetic, DotProduct):
    def lanes(self, count: int, length: int) -> Array:
        values = self.draw.plain(self.in_t, (count, length))
        return values if self.is_float() else values // (length + 1)

    def on(self, lanes: Array) -> Case:
        if not self.is_float():  # keep the lanes that overflow in no order
            highs, lows = (limit(lanes, 0).sum(1, object) for limit in (np.maximum, np.minimum))
            lanes = lanes[(highs <= self.in_t.max) & (lows >= self.in_t.min)]
        return super().on(lanes)

    @scenario(when=Recipe.is_float)
    def long_sum(self) -> Case:
        return self.on(self.heavy(self.in_t, (3, 1031)))

    def appendix_case(self, s: int) -> Case:
        return self.case(self.appendix_data(s, 23, 0, np.arange(23)[:, None], (31, 23, 33)), axis=1)
