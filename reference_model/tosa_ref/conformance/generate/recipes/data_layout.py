"""Data layout operators, and those that gather and scatter."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tosa_ref.conformance.generate.case import Case, Vector
from tosa_ref.conformance.generate.recipe import LEVEL, Recipe, covers
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import edge_values, every_value, extreme_values
from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape
from tosa_ref.ops import data_layout, scatter_gather


class Movement(Recipe):
    """Subclasses draw their parameters for data of any shape."""

    def on(self, data: Array) -> Case:
        return self.case(data)

    def data_of(self, *shape: int) -> Array:
        return self.draw.mixed(self.in_t, shape)

    def typical(self) -> Case:
        return self.on(self.draw.plain(self.in_t, (3, 4, 5)))

    def edges(self) -> Case:
        values = (every_value if self.in_t.bits <= 8 else edge_values)(self.in_t)
        return self.on(self.draw.among(values, (4, 7, 19)))

    @scenario(Recipe.ranks, lambda r: len(r.ranks()) > 1, per_row=4)
    def rank(self, rank: int) -> Case:
        return self.on(self.data_of(*self.draw.shape(rank)))

    @scenario([(1, 1, 1), (1, 5, 1), (4, 1, 3), (2, 3, 67), (2, 259, 2)], per_row=1)
    def shape(self, shape: Shape) -> Case:
        return self.on(self.data_of(*shape))

    @scenario(per_row=0)
    def large(self) -> Case:
        return self.on(self.data_of(1, self.draw.large_size(), 1))

    @scenario(per_row=0)
    def merged(self) -> Vector:
        """Compilers make one operator of two alike."""
        first = self.typical().settled()
        return first.then(self.on(self.data_of(*first.outputs[0].shape)))


class AlongAxis(Recipe):
    """For an operator with an `axis`, whose typical case has rank 3."""

    def axes(self) -> list[tuple[int, str, int]]:
        return [(rank, "axis", axis) for rank in self.ranks() for axis in range(rank)]

    @illegal("axis-range", [-1, 3])
    def axis(self, axis: int) -> Case:
        return self.typical().but(axis=axis)


@covers(data_layout.Reverse)
class Reverse(Movement, AlongAxis):
    def on(self, data: Array) -> Case:
        return self.case(data, axis=int(np.argmax(data.shape)))

    @scenario(AlongAxis.axes, per_row=5)
    def rank(self, rank: int, _: str, axis: int) -> Case:  # type: ignore[override]
        return self.case(self.data_of(*self.draw.shape(rank)), axis=axis)


@covers(data_layout.Concat)
class Concat(Reverse):
    def on(self, data: Array) -> Case:
        return self._joined(data, 1, 2)

    def _joined(self, first: Array, axis: int, count: int) -> Case:
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        sizes = self.draw.integers(1, 3, (count - 1,)).tolist()
        return self.case(first, *(self.data_of(*before, n, *after) for n in sizes), axis=axis)

    def rank(self, rank: int, _: str, axis: int) -> Case:  # type: ignore[override]
        return self._joined(self.data_of(*self.draw.shape(rank)), axis, self.draw.integer(2, 4))

    @scenario([1, 5, 9, 33, LEVEL.max_tensor_list_size], per_row=1)
    def inputs(self, count: int) -> Case:
        return self._joined(self.data_of(2, 3), self.draw.integer(0, 1), count)

    @scenario(per_row=1)
    def repeated_input(self) -> Case:
        return self._joined(self.data_of(2, 3), self.draw.integer(0, 1), 3).repeating(2)

    @illegal("rank-mismatch")
    def higher_rank(self) -> Case:
        return self.typical().with_extra_axis("input1_1")

    @illegal("shape-mismatch", [0, 2])
    def other_size_of_axis(self, axis: int) -> Case:
        return self.typical().longer("input1_1", axis, by=-1)

    @illegal("operand-type")
    def mixed_types(self) -> Case:
        other = next(dtype for dtype in self.foreign_types if dtype is not self.in_t)
        return self.typical().retyped({"input1_1": other})


@covers(data_layout.Pad)
class Pad(Movement):
    def on(self, data: Array) -> Case:
        padding = self.draw.integers(0, 3 if data.ndim < 4 else 1, (2 * data.ndim,))
        padding[:2] = self.draw.shuffled([1, 2]) if data.size < 1000 else 0
        return self.case(data, padding, self.draw.random(self.in_t, (1,)))

    @scenario(lambda r: range(len(extreme_values(r.in_t))), per_row=4)
    def extreme_value(self, index: int) -> Case:
        return self.case(self.data_of(2, 3), [1, 0, 2, 1], extreme_values(self.in_t)[[index]])

    @scenario([(0, 0, 0, 0), (0, 0, 0, 300), (259, 0, 0, 0)], per_row=1)
    def padding(self, padding: Shape) -> Case:
        return self.case(self.data_of(2, 3), padding, self.draw.random(self.in_t, (1,)))

    @illegal("padding-negative", [(-1, 1), (1, -1)])
    def negative(self, pair: Shape) -> Case:
        return self.typical().but(padding=[0, 0, *pair, 0, 0]).giving((3, 4, 5))

    @illegal("padding-length", [4, 8])
    def values(self, count: int) -> Case:
        return self.typical().but(padding=[0] * count).giving((3, 4, 5))


@covers(data_layout.Reshape)
class Reshape(Movement):
    def on(self, data: Array) -> Case:
        return self.case(data, [*data.shape[::-1], 1][: LEVEL.max_rank])

    @scenario(Recipe.ranks, per_row=2)
    def to_rank(self, rank: int) -> Case:
        shape = self.draw.shape(rank)
        data = self.data_of(math.prod(shape[:1]), math.prod(shape[1:]))
        return self.case(data, np.array(shape[::-1], np.int64))

    @illegal("size-mismatch", [(5, 4, 2), (5, 4, 4)])
    def to(self, shape: Shape) -> Case:
        return self.typical().but(shape=shape).giving(shape)


@covers(data_layout.Slice)
class Slice(Movement):
    def on(self, data: Array) -> Case:
        starts = [self.draw.integer(0, n // 2) for n in data.shape]
        rests = [n - start for n, start in zip(data.shape, starts, strict=True)]
        return self.case(data, starts, [self.draw.integer((n + 1) // 2, n) for n in rests])

    @scenario(["whole", "last", "far"], per_row=1)
    def part(self, name: str) -> Case:
        parts = {
            "whole": ([0, 0], [3, 300]),
            "last": ([2, 299], [1, 1]),
            "far": ([1, 257], [2, 43]),
        }
        return self.case(self.data_of(3, 300), *parts[name])

    def _sliced(self, start: Sequence[int], size: Sequence[int]) -> Case:
        return self.typical().but(start=start, size=size).giving((2, 2, 2))

    @illegal("start-negative")
    def negative(self) -> Case:
        return self._sliced([0, -1, 0], [2, 2, 2])

    @illegal("size-positive", [0, -2])
    def size(self, size: int) -> Case:
        return self._sliced([0, 2, 0], [2, size, 2])

    @illegal("slice-bounds", [(2, 0, 0), (0, 0, 4)])
    def start(self, start: Shape) -> Case:
        return self._sliced(start, [2, 2, 2])

    @illegal("start-length", [2, 4])
    def starts(self, count: int) -> Case:
        return self._sliced([0] * count, [2, 2, 2])

    @illegal("size-length", [2, 4])
    def sizes(self, count: int) -> Case:
        return self._sliced([0, 0, 0], [2] * count)


@covers(data_layout.Tile)
class Tile(Movement):
    def on(self, data: Array) -> Case:
        counts = [2, 3, 1, 2, 1, 1] if data.size < 10_000 else [2, 1, 1]
        return self.case(data, self.draw.shuffled(counts[: data.ndim]))

    @scenario([(1, 1), (1, 259), (17, 5)], per_row=1)
    def multiples(self, multiples: Shape) -> Case:
        return self.case(self.data_of(2, 3), multiples)

    @illegal("multiples-positive", [0, -1])
    def multiple(self, count: int) -> Case:
        return self.typical().but(multiples=[1, count, 1]).giving((3, 4, 5))

    @illegal("multiples-length", [2, 4])
    def values(self, count: int) -> Case:
        return self.typical().but(multiples=[1] * count).giving((3, 4, 5))


@covers(data_layout.Transpose)
class Transpose(Movement):
    def on(self, data: Array) -> Case:
        """One cycle through all the axes, which from rank 3 on is not its own inverse."""
        cycle = self.draw.permutation(data.ndim)
        return self.case(data, perms=tuple(np.roll(cycle, 1)[np.argsort(cycle)].tolist()))

    @scenario([p for n in (2, 3, 4) for p in itertools.permutations(range(n))], per_row=4)
    def perms(self, perms: Shape) -> Case:
        return self.case(self.data_of(*self.draw.shape(len(perms))), perms=perms)

    @scenario([3, 5], per_row=1)
    def equal_sizes_rank(self, rank: int) -> Case:
        return self.on(self.data_of(*[3] * rank))

    def merged(self) -> Vector:
        """The two orders do not commute."""
        first = self.case(self.data_of(3, 3, 3), perms=(1, 0, 2))
        return first.then(self.case(first["input1"], perms=(0, 2, 1)))

    def _cube(self, perms: Shape) -> Case:
        return self.on(self.data_of(2, 2, 2)).but(perms=perms)

    @illegal("perms-length", [(1, 0), (1, 0, 2, 3)])
    def other_rank(self, perms: Shape) -> Case:
        return self._cube(perms)

    @illegal("perms-range", [-1, 3])
    def axis(self, axis: int) -> Case:
        return self._cube((1, 0, axis))

    @illegal("perms-repeated")
    def twice(self) -> Case:
        return self._cube((1, 0, 1))


@covers(scatter_gather.Gather)
class Gather(Movement):
    def on(self, data: Array) -> Case:
        batch, rows, _ = data.shape
        return self.case(data, self.indices(rows - 1, (batch, min(rows, 40) + 3)))

    def indices(self, last: int, shape: Shape) -> Array:
        """Each batch has the last row and the first."""
        indices = self.draw.integers(0, last, shape)
        indices[:, 1:3] = last, 0
        return indices

    @scenario(per_row=1)
    def one_index(self) -> Case:
        return self.case(self.data_of(2, 5, 3), [[4], [1]])

    @illegal("batch-mismatch")
    def other_batch(self) -> Case:
        return self.typical().longer("values", 0)


@covers(scatter_gather.RowGather)
class RowGather(Gather):
    def on(self, data: Array) -> Case:
        return self._runs(data, min(data.shape[1], self.draw.integer(2, 3)))

    def _runs(self, data: Array, row_count: int) -> Case:
        return self.case(data, self.indices(data.shape[1] - row_count, (len(data), 5)), [row_count])

    def one_index(self) -> Case:
        return self.case(self.data_of(2, 5, 3), [[3], [1]], [2])

    @scenario([1, 7], per_row=1)
    def row_count(self, count: int) -> Case:
        return self._runs(self.data_of(2, 7, 3), count)

    @illegal("row-count-positive", [0, -1])
    def rows_of(self, count: int) -> Case:
        return self.typical().but(row_count=[count])


@covers(scatter_gather.Scatter)
class Scatter(Gather):
    def on(self, data: Array) -> Case:
        return self._scattered(data, min(data.shape[1] // 2 + 1, 40))

    def _scattered(self, data: Array, width: int) -> Case:
        batch, rows, channels = data.shape
        last_and_others = ([rows - 1, *self.draw.permutation(rows - 1)] for _ in range(batch))
        indices = [self.draw.shuffled(row[:width]) for row in last_and_others]
        return self.case(data, indices, self.data_of(batch, width, channels))

    def one_index(self) -> Case:
        return self.case(self.data_of(2, 5, 3), [[0], [3]], self.data_of(2, 1, 3))

    @scenario(per_row=1)
    def every_row(self) -> Case:
        return self._scattered(self.data_of(2, 7, 3), 7)

    def other_batch(self) -> Case:
        return self.typical().resized(indices=(2, 3))

    @illegal("batch-mismatch")
    def fewer_inputs(self) -> Case:
        return self.typical().resized(input=(2, 3, 5))

    @illegal("width-mismatch")
    def narrower_input(self) -> Case:
        return self.typical().resized(input=(3, 2, 5))

    @illegal("channels-mismatch")
    def fewer_channels(self) -> Case:
        return self.typical().resized(input=(3, 3, 4))
