"""Elementwise operators, activation functions, comparisons and CAST."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.conformance.generate.case import Case, Vector
from tosa_ref.conformance.generate.draw import Source
from tosa_ref.conformance.generate.recipe import Recipe, covers
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import (
    combinations,
    edge_values,
    every_value,
    landmarks,
    stepped,
    typed,
)
from tosa_ref.dtypes import BOOL, INT8, INT16, INT32, INT48, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import (
    activation,
    cast,
    data_nodes,
    elementwise_binary,
    elementwise_unary,
    families,
)
from tosa_ref.ops.signature import DRAFT
from tosa_ref.target import Need


@covers(families.Elementwise, data_nodes.Identity)
class Elementwise(Recipe):
    def types(self) -> list[DType]:
        return [self.dtype(a) for a in self.signature.inputs if not a.constant]

    def arity(self) -> int:
        return len(self.types())

    def on(self, *data: Array) -> Case:
        """The case for any data. A subclass mends what would be unpredictable, and completes it."""
        return self.case(*data)

    def drawn(self, source: Source, *shapes: Shape) -> Case:
        """With one shape for each operand, or one for all."""
        return self.on(*map(source, self.types(), shapes * self.arity()))

    def typical(self) -> Case:
        return self.drawn(self.draw.plain, (2, 3, 5))

    def edges(self) -> Case:
        values = landmarks if self.arity() == 1 else edge_values
        return self.on(*combinations(*map(values, self.types())))

    @scenario(Recipe.ranks, per_row=1)
    def rank(self, rank: int) -> Case:
        return self.drawn(self.draw.mixed, self.draw.shape(rank))

    @scenario(per_row=1)
    def wide(self) -> Case:
        return self.drawn(self.draw.wide, (3, 1, 691))

    @scenario(per_row=0)
    def large(self) -> Case:
        return self.drawn(self.draw.mixed, (self.draw.large_size(),))

    @scenario(when=Recipe.is_float, per_row=1)
    def subnormals(self) -> Case:
        def source(dtype: DType, shape: Shape) -> Array:
            return (self.draw.subnormal if dtype.is_float else self.draw.plain)(dtype, shape)

        return self.drawn(source, (7, 37))

    @scenario(when=lambda r: r.in_t is not BOOL and sum(t.bits for t in r.types()) <= 16)
    def whole_range(self) -> Case:
        return self.on(*combinations(*map(every_value, self.types())))

    @scenario(when=lambda r: r.arity() == 2 and r.in_t is not BOOL, per_row=1)
    def neighbours(self) -> Case:
        """Operands that are equal, or as near as they can be."""
        values = self.draw.wide(self.in_t, (263,))
        return self.on(values, stepped(values, self.draw.integers(-1, 1, (263,)), self.in_t))

    @scenario(lambda r: r.ranks()[1:], lambda r: r.arity() > 1, per_row=3)
    def broadcast_rank(self, rank: int) -> Case:
        """Each axis has size 1 in one operand, and the operands take turns at it."""
        shape, turns = self.draw.shape(rank), self.draw.permutation(rank + 1)[:rank]
        turns = (turns + self.draw.integer(0, 2)) % (self.arity() + (rank > 3))
        shapes = [tuple(np.where(turns == i, 1, shape).tolist()) for i in range(self.arity())]
        return self.drawn(self.draw.mixed, *shapes)

    @scenario(lambda r: range(1, r.arity() + 1), lambda r: r.arity() > 1, per_row=1)
    def broadcast_input(self, number: int) -> Case:
        shapes: list[Shape] = [(3, 4, 5)] * self.arity()
        shapes[number - 1] = (1, 1, 1)
        return self.drawn(self.draw.random, *shapes)

    def _constants(self) -> Sequence[float]:
        return (0, 1) if self.in_t is BOOL else (0, 1, -1, 2, *[0.5] * self.is_float())

    @scenario(_constants, lambda r: r.arity() == 2, per_row=2)
    def by_constant(self, value: float) -> Case:
        """Compilers rewrite these, and the rewrite may not hold for every first operand."""
        case = self.on(landmarks(self.in_t), typed([value], self.in_t))
        return replace(case, feed="first")

    @scenario(when=lambda r: r.arity() == 2, per_row=1)
    def same_operand(self) -> Case:
        """x - x is not always 0, nor x == x always true."""
        values = landmarks(self.in_t)
        mended = self.on(values, values)
        a, b = mended["input1"], mended["input2"]
        values = a[(a == b) | ((a != a) & (b != b))]
        return self.on(values, values).repeating(1)

    def _numbers(self) -> Sequence[int]:
        return range(1, self.arity() + 1) if self.arity() > 1 else ()

    @illegal("rank-mismatch", _numbers)
    def lower_rank(self, number: int) -> Case:
        return self.typical().resized(**{f"input{number}": (3, 5)})

    @illegal("broadcast", _numbers)
    def clashing_input(self, number: int) -> Case:
        return self.typical().resized(**{f"input{number}": (2, 2, 5)})

    @illegal("output-shape", _numbers)
    def shape_of_broadcast_input(self, number: int) -> Case:
        return self.typical().resized(**{f"input{number}": (2, 1, 5)}).giving((2, 1, 5))


def _mended(values: Array, bad: Array, neutral: Any) -> Array:
    """`values` with `neutral` in each place that is broadcast to a `bad` one."""
    axes = tuple(axis for axis, size in enumerate(values.shape) if size == 1)
    return np.where(np.any(bad, axes, keepdims=True), neutral, values)


def _one_mended(a: Array, b: Array, bad: Array, neutral: int) -> tuple[Array, Array]:
    """Mend the larger operand, which loses the least."""
    return (_mended(a, bad, neutral), b) if a.size > b.size else (a, _mended(b, bad, neutral))


def _overflows(values: Array, dtype: DType = INT32) -> Array:
    return np.asarray((values < dtype.min) | (values > dtype.max), bool)


@covers(elementwise_binary.Add, elementwise_binary.Sub)
class Sum(Elementwise):
    def on(self, *data: Array) -> Case:
        a, b = data
        if not self.is_float():
            exact = (np.add if self.node.op == "ADD" else np.subtract)(a, b, dtype=object)
            a, b = _one_mended(a, b, _overflows(exact, self.in_t), 0)
            if self.node.op == "SUB":  # even 0 - b can overflow
                a = _mended(a, _overflows(np.subtract(a, b, dtype=object), self.in_t), -1)
        return self.case(a, b)


@covers(elementwise_binary.Mul)
class Mul(Elementwise):
    def on(self, *data: Array) -> Case:
        return self.case(*data, [0])

    @scenario((1, 2, 7, 15, 16, 30, 31, 32, 33, 47, 62, 63), lambda r: r.in_t is INT32)
    def shift(self, shift: int) -> Case:
        """Edges, random products and ties."""
        half = min(shift - 1, 30), min(max(shift - 31, 0), 30)
        odd = 2 * self.draw.integers(-(2 ** (30 - half[1])), 2 ** (30 - half[1]) - 1, (64,)) + 1
        ties = typed(odd << half[1], INT32), self.draw.among([-(1 << half[0]), 1 << half[0]], (64,))
        edges = combinations(edge_values(INT32), edge_values(INT32))
        a, b = (
            np.concatenate([edge, tie, self.draw.random(INT32, (400,))])
            for edge, tie in zip(edges, ties, strict=True)
        )
        # The rounding is an addition in 64 bits, which must not overflow either.
        bad = _overflows(((a * b >> (shift - 1)) + 1) >> 1) | (a * b >= 1 << 62)
        return self.case(a, _mended(b, bad, 1), [shift])

    @scenario([1, 32], lambda r: r.in_t is INT32)
    def constant_with_shift(self, shift: int) -> Case:
        return replace(self.shift(shift), feed="none")

    @scenario([3, 33], lambda r: r.in_t is INT32, needs="EXT-DYNAMIC")
    def dynamic_shift(self, shift: int) -> Case:
        return replace(self.shift(shift), feed="all")


@covers(elementwise_binary.IntDiv)
class IntDiv(Elementwise):
    def on(self, *data: Array) -> Case:
        a, b = data
        b = np.where(b == 0, 3, b)
        return self.case(*_one_mended(a, b, (a == self.in_t.min) & (b == -1), 7))


@covers(elementwise_binary.Pow)
class Pow(Elementwise):
    def on(self, *data: Array) -> Case:
        x, y = (values.astype(np.float64) for values in data)
        x, y = np.where(np.isfinite(x), np.abs(x), 2), np.where(np.isfinite(y), y, 0.5)
        # Far beyond the range of fp32, the specification's error bound is no longer a number.
        y = _mended(y, np.abs(y) * (np.abs(np.frexp(x)[1]) + 1) > 800, 1.5)
        # A subnormal may be flushed, and only positive powers of 0 are defined.
        least = self.in_t.normal_min
        return self.case(_mended(x, (x < least) & (y < least), 1.5), y)


@covers(elementwise_binary.Shift)
class Shift(Elementwise):
    def needs(self) -> list[Need]:
        return super().needs() + [Need.parse("PRO-INT")] * self.choices.get("round", False)

    def on(self, *data: Array) -> Case:
        return self.case(data[0], data[1] & (self.in_t.bits - 1))

    def edges(self) -> Case:
        values = np.concatenate([edge_values(self.in_t), self.draw.plain(self.in_t, (16,))])
        return self.case(*combinations(values, np.arange(self.in_t.bits)))

    def whole_range(self) -> Case:
        return self.case(*combinations(every_value(self.in_t), np.arange(self.in_t.bits)))

    @scenario(when=lambda r: r.in_t.bits < 32, per_row=1, needs="PRO-INT")
    def then_widened(self) -> Vector:
        """A backend that holds narrow results in wider registers must extend their sign."""
        b, case = Builder(), self.edges()
        inputs = [b.input(t.name, t.shape, t.dtype) for t in case.operands]
        (shifted,) = b.operator(self.node.op, inputs, self.choices)
        graph = b.build({"output": b.operator("CAST", [shifted], dtype=INT32)[0]})
        return Vector(graph, {name: case[name] for name in graph.main.inputs})


@covers(elementwise_unary.Abs, elementwise_unary.Negate)
class Negation(Elementwise):
    def on(self, *data: Array) -> Case:
        wide = self.in_t.is_integer and self.in_t.bits >= 32
        return self.case(np.maximum(data[0], -self.in_t.max) if wide else data[0])


@covers(elementwise_binary.Table)
class Table(Elementwise):
    def on(self, *data: Array) -> Case:
        if self.in_t is INT8:
            return self.case(*data, self.draw.permutation(256) + INT8.min)
        table = [self.draw.integer(INT16.min, INT16.max)]
        for step in self.draw.mixed(INT16, (512,)).tolist():  # a step must fit int16 too
            table.append(min(max(table[-1] + step, INT16.min), INT16.max))
        return self.case(*data, table)


@covers(activation.Clamp)
class Clamp(Elementwise):
    def on(self, *data: Array) -> Case:
        low, high = sorted(self.draw.random(self.in_t, (2,)).tolist())
        return self.case(*data, min_val=low, max_val=high)

    def _limits(self) -> dict[str, tuple[float, float]]:
        limits = {"relu6": (0, 6), "equal": (3, 3), "positive": (2, 100), "negative": (-100, -2)}
        if not self.is_float():
            low, high = self.in_t.min, self.in_t.max
            return {**limits, "widest": (low, high), "nearly_widest": (low + 1, high - 1)}
        widest = -self.in_t.normal_max, self.in_t.normal_max
        return {**limits, "widest": widest, "relu": (0, np.inf), "infinite": (-np.inf, np.inf)}

    def typical(self) -> Case:
        return self.case(self.draw.plain(self.in_t, (2, 3, 5)), **self._pair(-1, 1))

    def _pair(self, *limits: float) -> dict[str, Any]:
        low, high = typed(limits, self.in_t).tolist()
        return {"min_val": low, "max_val": high}

    @scenario(_limits)
    def limits(self, name: str) -> Case:
        return self.case(landmarks(self.in_t), **self._pair(*self._limits()[name]))

    @scenario([(2, 4), (5, 9), (-6, -2)], per_row=1)
    def merged(self, limits: tuple[int, int]) -> Vector:
        """Compilers make one of two, whose ranges may not even overlap."""
        values = landmarks(self.in_t)
        first = self.case(values, **self._pair(0, 3))
        return first.then(self.case(values, **self._pair(*limits)))

    @illegal("max-below-min", per_row=1)
    def swapped_limits(self) -> Case:
        return self.typical().but(**self._pair(2, 1))

    @illegal("limit-nan", ["min_val", "max_val"], Recipe.is_float, per_row=2)
    def nan(self, name: str) -> Case:
        return self.typical().but(**{name: np.nan})


@covers(cast.Cast)
class Cast(Elementwise):
    foreign_types = (INT48,)  # 1.1 has most other pairs

    def on(self, *data: Array) -> Case:
        (values,) = data
        if self.is_float() and not self.out_t.is_float:
            values = np.where(np.isnan(values), typed(-2.5, self.in_t), values)
        return self.case(values)

    @scenario(when=lambda r: r.in_t.is_integer, since=DRAFT)
    def input_unsigned(self) -> Case:
        return self.edges().but(input_unsigned=True)

    @illegal("unsigned-type", lambda r: [r.in_t.kind] * (not r.in_t.is_integer), since=DRAFT)
    def unsigned(self, _: str) -> Case:
        return self.typical().but(input_unsigned=True)

    @scenario(when=lambda r: not r.out_t.is_float)
    def there_and_back(self) -> Vector:
        """The two do not cancel. The first is exact, as a judge needs it to be."""
        there = self.edges().settled()
        back = there.retyped({"input": self.out_t, "output": self.in_t})
        return there.then(back)

    def _rounds(self) -> bool:
        if self.out_t.is_float:
            digits = self.in_t.normal_frac if self.is_float() else self.in_t.bits - 2
            return digits > self.out_t.normal_frac and self.in_t is not BOOL
        return self.is_float()

    @scenario(when=_rounds)
    def ties(self) -> Case:
        """Values halfway between two results, and those next to them, to both ends of the range."""
        out_t = self.out_t
        if out_t.is_float:
            ends = typed([out_t.normal_min, out_t.normal_max, -out_t.normal_max], out_t)
            sample = self.draw.wide(out_t, (200,)), self.draw.floats(out_t, (100,), 0, 30), ends
            below = np.concatenate(sample).astype(np.float64)
            halves = np.ldexp(np.sign(below), np.frexp(below)[1] - out_t.normal_frac - 2)
            exact = np.concatenate([below + halves, [out_t.normal_min / 2]])
        else:
            exact = np.concatenate([np.arange(-9, 9), self.draw.random(out_t, (200,))]) + 0.5
        most = self.in_t.normal_max if self.is_float() else self.in_t.max
        least = self.in_t.normal_min if self.is_float() else 1
        values = typed(exact[(least <= abs(exact)) & (abs(exact) <= most)], self.in_t)
        return self.on(np.stack([stepped(values, step, self.in_t) for step in (-1, 0, 1)]))
