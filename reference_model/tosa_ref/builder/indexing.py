"""Framework operations that pick elements by position."""

import numpy as np

from tosa_ref.builder.arguments import (
    Integers,
    axes_of,
    axis_of,
    check,
    choice,
    integers,
    paddings,
    per_axis,
    with_size,
)
from tosa_ref.builder.elementwise import Elementwise
from tosa_ref.builder.lowering import DATA, INTEGERS, NUMBERS, operation
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import BOOL, INT8, INT32

_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


class Indexing(Elementwise):
    @operation
    def gather(self, x: Operand, indices: Operand, axis: int = 0) -> Value:
        """Slices of `x`: the shape of `indices` replaces `axis`. Indices may be negative."""
        data = self._operand("x", x)
        axis = axis_of(axis, data.rank)
        return self._take(data, self._indices(indices, data.shape[axis]), axis)

    @operation
    def gather_elements(self, x: Operand, indices: Operand, axis: int = 0) -> Value:
        """For each index, the element of `x` at its position, but with the index along `axis`."""
        data = self._operand("x", x)
        axis = axis_of(axis, data.rank)
        size = data.shape[axis]
        positions = self._indices(indices, size)
        used = with_size(positions.shape, axis, size)
        fits = positions.rank == data.rank and all(map(int.__le__, used, data.shape))
        message = "needs indices that fit in {} apart from axis {}, not {}"
        check(fits, message, data.shape, axis, positions.shape)
        data = self._move_axis(self._crop(data, (0,) * data.rank, used), axis, -1)
        positions = self._move_axis(positions, axis, -1)
        rows = self._gather(self._around(data, data.rank - 1), self.flatten(positions, -1))
        return self._move_axis(self._reshape(rows, positions.shape), -1, axis)

    @operation
    def one_hot(
        self, indices: Operand, depth: int, values: Operand = (0.0, 1.0), axis: int = -1
    ) -> Value:
        """A new axis of size `depth` that has `values[1]` at each index and `values[0]` elsewhere.

        Indices may be negative. One that is out of range marks nothing.
        """
        positions = self.cast(self._operand("indices", indices, NUMBERS), INT32)
        depth, axis = per_axis("depth", depth, 1)[0], axis_of(axis, positions.rank + 1)
        pair = self._operand("values", values, DATA)
        check(pair.shape == (2,), "needs values to be [off, on], not of shape {}", pair.shape)
        shape = positions.shape
        positions = self._reshape(positions, (*shape[:axis], 1, *shape[axis:]))
        self._check_size(with_size(positions.shape, axis, depth), pair.dtype)
        ramp = np.arange(depth).reshape(with_size((1,) * positions.rank, axis, depth))
        hot = self.equal(self._wrapped(positions, depth), ramp)
        return self.select(hot, self._part(pair, 0, 1, 1), self._part(pair, 0, 0, 1))

    @operation
    def slice(
        self,
        x: Operand,
        starts: Integers,
        ends: Integers | None = None,
        axes: Integers | None = None,
        steps: Integers = 1,
        *,
        sizes: Integers | None = None,
    ) -> Value:
        """`x[start:end:step]` along each of `axes`, which by default are the first ones.

        Args:
            sizes: instead of `ends`, how many elements to take, or -1 for all that there are.
                Then `starts` may be computed by the graph, and are clamped so that the slice fits.
        """
        data = self._operand("x", x)
        check((ends is None) != (sizes is None), "needs either ends or sizes")
        firsts = self._starts(starts, computed=sizes is not None)
        chosen = axes_of(range(len(firsts)) if axes is None else axes, data.rank)
        firsts *= len(chosen) if isinstance(starts, int) else 1
        check(len(firsts) == len(chosen), "has {} starts for {} axes", len(firsts), len(chosen))
        name, given = ("ends", ends) if sizes is None else ("sizes", sizes)
        limits = per_axis(name, () if given is None else given, len(chosen), least=None)
        strides = per_axis("steps", steps, len(chosen), least=None)
        check(all(strides), "cannot take a step of 0")
        ranges = [range(size) for size in data.shape]
        for axis, first, limit, step in zip(chosen, firsts, limits, strides, strict=True):
            if isinstance(first, Value):
                data = self._slice_from(data, axis, first, limit, step)
                ranges[axis] = range(data.shape[axis])
            else:
                select = _until if sizes is None else _counted
                ranges[axis] = select(data.shape[axis], first, limit, step)
                check(ranges[axis], "selects nothing on axis {}; TOSA has no empty tensors", axis)
        return self._strided(data, ranges)

    @operation
    def pad(
        self,
        x: Operand,
        pads: Integers,
        constant_value: Operand = 0,
        axes: Integers | None = None,
        *,
        mode: str = "constant",
    ) -> Value:
        """`x` with more elements around it, or fewer where an amount is negative.

        Args:
            pads: for `axes` (by default all), every amount before and then every amount after.
                Or a pair for each axis, an amount for each axis, or one amount.
            mode: "constant", "reflect", "symmetric", "edge" or "wrap", as in NumPy.
        """
        data, mode = self._operand("x", x), choice("mode", mode, _PAD_MODES)
        chosen = axes_of(range(data.rank) if axes is None else axes, data.rank)
        given = dict(zip(chosen, paddings(pads, len(chosen)), strict=True))
        amounts = [given.get(axis, (0, 0)) for axis in range(data.rank)]
        if mode == "constant":
            fill = self._operand("constant_value", constant_value, [data.dtype])
            check(fill.tensor.size == 1, "needs one constant_value, not the shape {}", fill.shape)
            return self._pad(data, amounts, self._reshape(fill, (1,)))
        data = self._trim(data, amounts)
        for axis, (before, after) in enumerate(amounts):
            if before > 0 or after > 0:
                widths = max(before, 0), max(after, 0)
                size = data.shape[axis] + sum(widths)
                self._check_size(with_size(data.shape, axis, size), data.dtype)
                positions = np.pad(np.arange(data.shape[axis]), widths, mode)  # type: ignore[call-overload]
                data = self._take(data, self.const(positions), axis)
        return data

    def _pad(self, x: Value, amounts: list[tuple[int, int]], fill: Operand = 0) -> Value:
        padding = [max(amount, 0) for pair in amounts for amount in pair]
        if not any(padding):
            padded = x
        elif isinstance(fill, Value) and fill.constant is None:  # PAD would need EXT-DYNAMIC
            inside = self._op("PAD", self.expand(True, x.shape), padding, False)
            padded = self.select(inside, self._op("PAD", x, padding, 0), fill)
        else:
            padded = self._op("PAD", x, padding, fill)
        return self._trim(padded, amounts)

    def _trim(self, x: Value, amounts: list[tuple[int, int]]) -> Value:
        """`x` less the amounts that are negative."""
        start = tuple(max(-before, 0) for before, _ in amounts)
        size = tuple(n + min(a, 0) + min(b, 0) for n, (a, b) in zip(x.shape, amounts, strict=True))
        check(min(size, default=1) > 0, "leaves nothing; TOSA has no empty tensors")
        return self._crop(x, start, size)

    def _starts(self, starts: Integers, computed: bool) -> list[int | Value]:
        if computed and isinstance(starts, Value) and starts.constant is None:
            vector = self.reshape(self._wide(self._operand("starts", starts, INTEGERS)), -1)
            return [*self.split(vector, vector.shape[0])]
        return [*integers("starts", starts)]

    def _slice_from(self, x: Value, axis: int, start: Value, count: int, step: int) -> Value:
        size = x.shape[axis]
        offsets = _counted(size, 0, count, abs(step))
        check(offsets, "selects nothing on axis {}; TOSA has no empty tensors", axis)
        low, high = (0, size - 1 - offsets[-1]) if step > 0 else (offsets[-1], size - 1)
        first = self.clip(self._wrapped(start, size), low, high)
        return self._take(x, first + np.arange(len(offsets)) * step, axis)

    def _strided(self, x: Value, ranges: list[range]) -> Value:
        start = tuple(min(r[0], r[-1]) for r in ranges)
        x = self._crop(x, start, tuple(abs(r[-1] - r[0]) + 1 for r in ranges))
        for axis, picked in enumerate(ranges):
            if len(picked) > 1 and picked.step == -1:
                x = self._reverse(x, axis)
            elif len(picked) > 1 and picked.step != 1:
                x = self._take(x, self.const(np.array(picked) - start[axis]), axis)
        return x

    def _indices(self, indices: Operand, size: int) -> Value:
        """int32 indices, counted from the front."""
        positions = self._wide(self._operand("indices", indices, INTEGERS))
        if (known := positions.constant) is not None:
            for index in int(known.min()), int(known.max()):
                check(-size <= index < size, "has the index {}, outside a size of {}", index, size)
        return self._wrapped(positions, size)

    def _wrapped(self, positions: Value, size: int) -> Value:
        return positions + self.select(positions < 0, size, 0)

    def _take(self, x: Value, positions: Value, axis: int) -> Value:
        shape = with_size(x.shape, axis, *positions.shape)
        self._check_size(shape, x.dtype)
        if x.constant is not None and positions.constant is not None:
            return self.const(x.constant.take(positions.constant, axis), x.dtype)
        table, row = self._around(x, axis), self._reshape(positions, (1, positions.tensor.size))
        rows = self._gather(table, self.tile(row, (table.shape[0], 1)))
        return self._reshape(rows, shape)

    def _gather(self, table: Value, indices: Value) -> Value:
        return self._convert(self._op("GATHER", self._movable(table), indices), table.dtype)

    def _movable(self, x: Value) -> Value:
        """GATHER and SCATTER do not take bool."""
        return self._convert(x, INT8) if x.dtype is BOOL else x


def _until(size: int, start: int, end: int, step: int) -> range:
    # Unlike Python, ONNX takes a start before the front to be the first element, either way.
    return range(size)[max(start, -size) : end : step]


def _counted(size: int, start: int, count: int, step: int) -> range:
    check(-size <= start < size, "has the start {}, outside a size of {}", start, size)
    rest = range(size)[start::step]
    check(-1 <= count <= len(rest), "cannot take {} elements where there are {}", count, len(rest))
    return rest if count == -1 else rest[:count]
