"""Framework operations whose result has a size that depends on the data.

TOSA has no such tensors. Where constants decide the size, the result is exact. Otherwise it has
room for every element: the first `count` are the result, and the rest are zeros.
"""

from typing import NamedTuple

import numpy as np

from tosa_ref.builder.arguments import axis_of, check, flag, with_size
from tosa_ref.builder.indexing import Indexing
from tosa_ref.builder.lowering import DATA, operation
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import BOOL, INT32, Array


class Filtered(NamedTuple):
    values: Value
    count: Value  # type: ignore[assignment]  # an int32 scalar: how many values are in use


class Unique(NamedTuple):
    values: Value
    inverse_indices: Value  # for each element of the input, its position among the values
    count: Value  # type: ignore[assignment]


class Filtering(Indexing):
    @operation
    def compress(self, x: Operand, condition: Operand, axis: int | None = None) -> Filtered:
        """`(values, count)`: the slices along `axis`, or the elements, where `condition` holds.

        Unless `condition` is a constant, zeros follow them up to its length.
        """
        data, mask = self._operand("x", x), self._operand("condition", condition, [BOOL])
        if axis is None:
            data, axis = self.reshape(data, -1), 0
        axis = axis_of(axis, data.rank)
        size = data.shape[axis]
        message = "needs a vector of at most {} conditions, not the shape {}"
        check(mask.rank == 1 and mask.shape[0] <= size, message, size, mask.shape)
        if mask.constant is not None:
            return self._exactly(data, np.flatnonzero(mask.constant), axis)
        slots, count = self._slots(mask)
        data = self._part(data, axis, 0, mask.shape[0])
        return Filtered(self._compact(data, axis, slots, count), count)

    @operation
    def setdiff1d(self, x: Operand, y: Operand) -> Filtered:
        """`(values, count)`: the elements of `x` that are not in `y`, in order and with repeats.

        Unless both are constants, zeros follow them up to the size of `x`.
        """
        data, other = (self.reshape(value, -1) for value in self._operands(DATA, x=x, y=y))
        if data.constant is not None and other.constant is not None:
            found = np.isin(data.constant.astype(np.float64), other.constant.astype(np.float64))
            return self.compress(data, ~found)
        matches = self.equal(self.reshape(data, (-1, 1)), other)
        absent = self._op("LOGICAL_NOT", self._op("REDUCE_ANY", matches, axis=1))
        return self.compress(data, self.reshape(absent, -1))

    @operation
    def unique(self, x: Operand, *, sorted: bool = True) -> Unique:
        """`(values, inverse_indices, count)`: the distinct elements of `x`, and where each went.

        They ascend, with NaNs last and all distinct; without `sorted` they are in order of first
        occurrence. Unless `x` is a constant, zeros follow them up to its size.
        """
        data = self.reshape(self._operand("x", x), -1)
        if data.constant is not None:
            firsts, inverse = _unique(data.constant.astype(np.float64), flag("sorted", sorted))
            values, count = self._exactly(data, firsts, 0)
            return Unique(values, self.const(inverse), count)
        row, ramp = self._computable(data), self.const(np.arange(data.shape[0]))
        column, own = self.reshape(row, (-1, 1)), self.reshape(ramp, (-1, 1))
        candidates = self.select(self.equal(column, row), ramp, own)
        first = self.reshape(self._op("REDUCE_MIN", candidates, axis=1), -1)
        is_first = self.equal(first, ramp)
        slots, count = self._slots(is_first)
        if flag("sorted", sorted):
            smaller = column > row
            if data.dtype.is_float:
                before_nan = self.select(self.equal(row, row), True, own > ramp)
                smaller = self.select(self.equal(column, column), smaller, before_nan)
            counted = self.cast(self._elementwise("LOGICAL_AND", smaller, is_first), INT32)
            rank = self.reshape(self._op("REDUCE_SUM", counted, axis=1), -1)
            slots = self.select(is_first, rank, slots)
        return Unique(self._compact(data, 0, slots, count), self._take(slots, first, 0), count)

    def _exactly(self, x: Value, positions: Array, axis: int) -> Filtered:
        check(positions.size, "keeps nothing, and TOSA has no empty tensors")
        return Filtered(self._take(x, self.const(positions), axis), self.const(positions.size))

    def _slots(self, mask: Value) -> tuple[Value, Value]:
        """Where each element goes if those of `mask` move to the front, and how many those are.

        The others move to the back, since SCATTER must not write any place twice.
        """
        size, sums = mask.shape[0], self.cast(mask, INT32)
        for bit in range((size - 1).bit_length()):
            sums += self._pad(sums, [(1 << bit, -(1 << bit))])
        count = self._reshape(self._part(sums, 0, size - 1, 1), ())
        return self.select(mask, sums - 1, count - sums + np.arange(size)), count

    def _compact(self, x: Value, axis: int, slots: Value, count: Value) -> Value:
        table = self._movable(self._around(x, axis))
        size = x.shape[axis]
        moved = self._op("SCATTER", table, self.expand(slots, (table.shape[0], size)), table)
        in_use = count > np.arange(size).reshape(with_size((1,) * x.rank, axis, size))
        return self.select(in_use, self._reshape(self._convert(moved, x.dtype), x.shape), 0)


def _unique(values: Array, ascending: bool) -> tuple[Array, Array]:
    """Where each distinct value first occurs, and each element's position among those."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True, equal_nan=False)
    if ascending:
        return firsts, inverse
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[inverse]
