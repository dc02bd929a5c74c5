"""Framework operations that rearrange a tensor."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tosa_ref.builder.arguments import (
    Integers,
    axes_of,
    axis_of,
    broadcast,
    check,
    integer,
    integers,
    per_axis,
    with_size,
)
from tosa_ref.builder.lowering import DATA, Lowering, operation
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import INT4, INT32, INT48


class Layout(Lowering):
    @operation
    def identity(self, x: Operand) -> Value:
        """A copy of `x`."""
        return self._op("IDENTITY", self._operand("x", x, (*DATA, INT4, INT48)))

    @operation
    def shape(self, x: Operand, start: int = 0, end: int | None = None) -> Value:
        """The sizes of the axes `start:end`, as an int32 constant."""
        shape = self._operand("x", x, (*DATA, INT4, INT48)).shape
        sizes = shape[integer("start", start) : None if end is None else integer("end", end)]
        check(sizes, "of {} selects no axes, and TOSA has no empty tensors", shape)
        return self.const(sizes, INT32)

    @operation
    def reshape(self, x: Operand, shape: Integers) -> Value:
        """`x` with another shape, in which 0 copies that axis's size and one -1 is inferred."""
        data, given = self._operand("x", x), integers("shape", shape)
        sizes = [data.shape[i] if n == 0 and i < data.rank else n for i, n in enumerate(given)]
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = data.tensor.size // max(1, -math.prod(sizes))
        fits = min(sizes, default=1) > 0 and math.prod(sizes) == data.tensor.size
        check(fits, "cannot make {} into {}", data.shape, given)
        return self._reshape(data, tuple(sizes))

    @operation
    def flatten(self, x: Operand, axis: int = 1) -> Value:
        """A matrix: the axes before `axis` become its rows, and the others its columns."""
        data, axis = self._operand("x", x), integer("axis", axis)
        axis = axis if axis == data.rank else axis_of(axis, data.rank)
        return self._reshape(data, (math.prod(data.shape[:axis]), math.prod(data.shape[axis:])))

    @operation
    def transpose(self, x: Operand, perm: Integers | None = None) -> Value:
        """Axis `i` of the result is axis `perm[i]` of `x`. By default, the axes are reversed."""
        data = self._operand("x", x)
        perms = axes_of(range(data.rank)[::-1] if perm is None else perm, data.rank)
        check(len(perms) == data.rank, "needs every axis of {} in perm, not {}", data.shape, perms)
        return self._transpose(data, perms)

    @operation
    def concat(self, inputs: Sequence[Operand], axis: int = 0) -> Value:
        """Any number of tensors, joined along `axis`."""
        values = self._tensor_list(inputs)
        first, axis = values[0], axis_of(axis, values[0].rank)
        for other in values:
            same = with_size(other.shape, axis) == with_size(first.shape, axis)
            clash = first.shape, other.shape, axis
            check(same and other.rank == first.rank, "cannot join {} with {} on axis {}", *clash)
        most = self._validator.level.max_tensor_list_size
        while len(values) > 1:
            parts = (values[start : start + most] for start in range(0, len(values), most))
            values = [self._op("CONCAT", *p, axis=axis) if len(p) > 1 else p[0] for p in parts]
        return values[0]

    @operation
    def stack(self, inputs: Sequence[Operand], axis: int = 0) -> Value:
        """Tensors of one shape, joined along a new axis."""
        values = self._tensor_list(inputs)
        shape, axis = values[0].shape, axis_of(axis, values[0].rank + 1)
        for other in values:
            check(other.shape == shape, "needs one shape, not {} and {}", shape, other.shape)
        stacked = *shape[:axis], 1, *shape[axis:]
        return self.concat([self._reshape(value, stacked) for value in values], axis)

    @operation
    def split(
        self,
        x: Operand,
        split: Integers | None = None,
        axis: int = 0,
        *,
        num_outputs: int | None = None,
    ) -> list[Value]:
        """Consecutive parts of `x`. Give one of the following.

        Args:
            split: the size of each part. Or a count, and the last part takes the remainder too.
            num_outputs: a count, as in ONNX: the last part is the smaller if they cannot be equal.
        """
        data = self._operand("x", x)
        axis = axis_of(axis, data.rank)
        size = data.shape[axis]
        check((split is None) != (num_outputs is None), "needs either split or num_outputs")
        if split is None or isinstance(split, int | np.integer):
            count = integer("num_outputs", num_outputs) if split is None else int(split)
            check(1 <= count <= size, "cannot cut a size of {} into {} parts", size, count)
            each = -(-size // count) if split is None else size // count
            split = (each,) * (count - 1) + (size - each * (count - 1),)
        sizes = integers("split", split)
        fits = sum(sizes) == size and min(sizes) > 0
        check(fits, "needs positive sizes that add up to {}, not {}", size, sizes)
        if len(sizes) == 1:
            return [self.identity(data)]
        starts = itertools.accumulate(sizes, initial=0)
        return [self._part(data, axis, *part) for part in zip(starts, sizes, strict=False)]

    @operation
    def tile(self, x: Operand, repeats: Integers) -> Value:
        """`x` repeated along each axis."""
        data = self._operand("x", x)
        multiples = per_axis("repeats", repeats, data.rank)
        return self._op("TILE", data, multiples) if math.prod(multiples) > 1 else data

    @operation
    def expand(self, x: Operand, shape: Integers) -> Value:
        """`x` broadcast with `shape`. Either may have the 1 that gives way."""
        data, sizes = self._operand("x", x), integers("shape", shape)
        check(min(sizes, default=1) > 0, "needs positive sizes, not {}", sizes)
        sizes = broadcast(data.shape, sizes)
        data = self._ranked(data, len(sizes))
        return self.tile(data, [n // own for n, own in zip(sizes, data.shape, strict=True)])

    def _tensor_list(self, inputs: Sequence[Operand]) -> list[Value]:
        check(isinstance(inputs, list | tuple) and inputs, "needs a list of at least one tensor")
        return self._operands(DATA, **{f"inputs[{i}]": item for i, item in enumerate(inputs)})
