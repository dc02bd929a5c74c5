"""Cutting a large operator into parts that fit the cache, and that threads can share."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosa_ref.dtypes import Array, assign
from tosa_ref.graph import Shape
from tosa_ref.workers.threads import share

Tile = tuple[slice, ...]

_ALL = slice(None)
WHOLE = (_ALL,)


def stretches(length: int, most: int) -> list[slice]:
    """Slices of similar size that cover `length`, each of at most `most`.

    If there are several, their number is even where it can be, so that two threads end together.
    """
    if length <= most:
        return [slice(0, length)]
    count = min(length, 2 * -(-length // (2 * most)))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def tiles(shape: Shape, most: int) -> list[Tile]:
    """Indices that cut `shape` into blocks of similar size, each of at most `most` positions."""
    axis, inner = 0, math.prod(shape[1:])
    if shape[0] * inner <= most:
        return [WHOLE]
    while inner > max(most, 1):
        axis += 1
        inner //= shape[axis]
    singles = ([slice(i, i + 1) for i in range(size)] for size in shape[:axis])
    return list(itertools.product(*singles, stretches(shape[axis], max(most // inner, 1))))


def part_of(values: Array, tile: Tile) -> Array:
    """What a tile of the result reads of an operand that is broadcast."""
    if tile == WHOLE:
        return values
    return values[
        tuple(cut if size > 1 else _ALL for cut, size in zip(tile, values.shape, strict=False))
    ]


def in_parts(
    function: Callable[..., Array],
    operands: Sequence[Array],
    shape: Shape,
    dtype: np.dtype[Any],
    axes: int,
    most: int,
) -> Array:
    """`function(*operands)`, of this shape and type, by tiles of `most` positions.

    Along the first `axes` axes, each position must depend only on the same one of the operands.
    """
    largest = max(operands, key=np.size)
    if not largest.flags.c_contiguous:  # a transposed operand is read as it lies
        order = sorted(range(axes), key=lambda axis: -abs(largest.strides[axis]))
        if order != sorted(order):
            operands = [x.transpose(*order, *range(axes, x.ndim)) for x in operands]
            shape = *(shape[axis] for axis in order), *shape[axes:]
            result = _filled(function, operands, np.empty(shape, dtype), axes, most)
            return result.transpose(*map(order.index, range(axes)), *range(axes, len(shape)))
    return _filled(function, operands, np.empty(shape, dtype), axes, most)


def _filled(
    function: Callable[..., Array], operands: Sequence[Array], result: Array, axes: int, most: int
) -> Array:
    def fill(tile: Tile) -> None:
        parts = [x[tile] if x.shape == result.shape else part_of(x, tile) for x in operands]
        assign(result[tile], function(*parts))

    share(fill, tiles(result.shape[:axes], most))
    return result
