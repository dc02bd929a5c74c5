"""Sums of products through BLAS: exact for integers, and in fp64 for floats."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tosa_ref.dtypes import FP32, Array, DType, assign
from tosa_ref.graph import Shape
from tosa_ref.ops.checks import require_within
from tosa_ref.ops.numerics import chunks, fp64, largest
from tosa_ref.ops.parts import stretches
from tosa_ref.ops.signature import BLOCK_TYPES, Row

_EXACT_BELOW = {np.dtype(np.float32): 1 << 24, np.dtype(np.float64): 1 << 53}
_SHORTEST_PART = 128  # adding up shorter parts would cost more than fp32 saves
# A block of columns is enough work to be worth handing to a thread, and has enough columns to be
# worth BLAS's reading of the rows. To read a weight or write a sum costs many products.
_BLOCK_PRODUCTS = 1 << 23
_READING, _WRITING = 16, 32
_LEAST_COLUMNS = 192


def largest_magnitude(dtype: DType, zero_point: float) -> int:
    """The largest |value - zero_point| of an integer type, or 0 for a float type."""
    return int(max(zero_point - dtype.min, dtype.max - zero_point)) if dtype.is_integer else 0


def unscaled(values: Array) -> Array:
    """An operand as plain numbers. In fp64, a value times its scale is exact."""
    return fp64(values) if values.dtype.names else values


def with_zero_points(table: Iterable[Row]) -> list[Row]:
    """`table` with columns for the zero points of its first two, fp32 where block-scaled."""
    return [
        Row((*row.types, *(FP32 if t.element else t for t in row.types[:2])), row.need)
        for row in table
    ]


def mixed_pairs(types: str) -> list[str]:
    """Every pair among these types and the block-scaled ones, those of one type first."""
    pairs = itertools.product([*types.split(), *BLOCK_TYPES], repeat=2)
    return [f"{a} {b}" for a, b in sorted(pairs, key=lambda pair: pair[0] != pair[1])]


def column_blocks(left: Shape, columns: int, is_all: bool) -> list[slice]:
    """How to cut a matrix product, so that large weights are never converted all at once.

    If it `is_all` of an operator, and not one of several tiles, threads need more blocks.
    """
    *batch, rows, length = left
    column = math.prod(batch) * (rows * (length + _WRITING) + length * _READING)
    most = _BLOCK_PRODUCTS * (1 if is_all else 8) // column
    return stretches(columns, max(most, min(4 * rows, _LEAST_COLUMNS)))


class Accumulator:
    """How one operator forms its sums of `length` products and a bias.

    Float arithmetic on integers is exact, in any order, while the sum of their magnitudes is below
    2^24 in fp32 or 2^53 in fp64. So `largest_product` says how long a part of a sum BLAS may take.
    It also proves, for all but very long sums, that no partial sum can overflow.
    """

    def __init__(
        self,
        acc_t: DType,
        storage: np.dtype[Any],
        length: int,
        largest_product: int,
        bias: Array | None = None,
        in_parts: bool = True,
    ) -> None:
        self.acc_t = acc_t
        self.work: np.dtype[Any] = np.dtype(np.float64)  # the type of the operands
        self.total = self.work  # of the sums
        self.storage = storage  # of the results
        self.part = length
        self.may_overflow = False
        if acc_t.is_integer:
            largest_bias = 0 if bias is None else largest(bias)
            self.may_overflow = length * largest_product + largest_bias > acc_t.max
            self.total = self.storage = np.dtype(np.int64) if self.may_overflow else acc_t.numpy
            if largest_product * (min(length, _SHORTEST_PART) if in_parts else length) < 1 << 24:
                self.work = np.dtype(np.float32)
            parts = -(-length // (_EXACT_BELOW[self.work] // largest_product))
            self.part = -(-length // parts)

    def operand(self, values: Array, zero_point: float) -> Array:
        converted = unscaled(values).astype(self.work, order="C", copy=bool(zero_point))
        if zero_point:
            converted -= zero_point
        return converted

    def multiply(self, a: Array, b: Array, bias: Array | None, output: Array) -> None:
        """Put `a @ b + bias` in `output`, whose rows may be spread over several axes."""
        sums = self.matmul(a, b)
        if self.may_overflow:
            self.expose_overflows(sums, a, b)
        self.finish(sums.reshape(output.shape), bias, output)

    def matmul(self, a: Array, b: Array) -> Array:
        """The sums of `a @ b`, in a type that holds them exactly if they are integers."""
        part = self.part
        if part >= a.shape[-1] and not self.may_overflow:
            return np.asarray(a @ b)
        sums: Array = (a[..., :part] @ b[..., :part, :]).astype(self.total, copy=False)
        for start in range(part, a.shape[-1], part):
            terms = slice(start, start + part)
            sums += (a[..., terms] @ b[..., terms, :]).astype(self.total)
        return sums

    def finish(self, sums: Array, bias: Array | None, output: Array) -> None:
        """Add the bias to `sums`, and round them into `output`."""
        if bias is not None and sums.dtype != self.total:  # integers, as BLAS left them
            output[...] = sums
            sums = output
        if bias is not None:
            # A sum that has overflowed stays as it is, so that the bias cannot hide it.
            sums += np.where(self._outside(sums), 0, bias) if self.may_overflow else bias
        if sums is not output:
            assign(output, sums)

    def expose_overflows(self, sums: Array, a: Array, b: Array) -> None:
        """Put in `sums`, which is `a @ b`, any partial sum on the way that overflows."""
        b = np.broadcast_to(b, (*a.shape[:-2], *b.shape[-2:]))
        *batch, rows, columns = np.nonzero(self.matmul(abs(a), abs(b)) > self.acc_t.max)
        for chunk in chunks(len(rows), a.shape[-1]):
            *outer, row, column = (index[chunk] for index in (*batch, rows, columns))
            products = a[*outer, row].astype(np.int64) * b.mT[*outer, column].astype(np.int64)
            partial_sums = products.cumsum(1)
            outside = self._outside(partial_sums)
            last = np.where(outside.any(1), outside.argmax(1), -1)
            sums[*outer, row, column] = partial_sums[np.arange(len(last)), last]
            if outside.any():
                return  # one is enough to make the result unpredictable

    def checked(self, results: Array) -> Array:
        if self.may_overflow:
            problem = f"has a sum that overflows {self.acc_t}"
            require_within(results, self.acc_t.min, self.acc_t.max, "overflow", problem)
        return results

    def _outside(self, sums: Array) -> Array:
        return (sums < self.acc_t.min) | (sums > self.acc_t.max)
