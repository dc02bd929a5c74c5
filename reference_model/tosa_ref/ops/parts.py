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
    while inner > max(most, 1):
        axis += 1
        inner //= shape[axis]
    singles = ([slice(i, i + 1) for i in range(size)] for size in shape[:axis])
    return list(itertools.product(*singles, stretches(shape[axis], max(most // inner, 1))))


def part_of(values: Array, tile: Tile) -> Array:
    """What a tile of the result reads of an operand that is broadcast."""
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
    order = _memory_order(max(operands, key=np.size), axes)
    result = np.empty([shape[axis] for axis in order] + [*shape[axes:]], dtype)
    operands = [x.transpose(*order, *range(axes, x.ndim)) for x in operands]

    def fill(tile: Tile) -> None:
        assign(result[tile], function(*(part_of(x, tile) for x in operands)))

    share(fill, tiles(result.shape[:axes], most))
    return result.transpose(*map(order.index, range(axes)), *range(axes, result.ndim))


def _memory_order(values: Array, axes: int) -> list[int]:
    """The first axes, the slowest first. A transposed operand is read as it lies."""
    if values.flags.c_contiguous:
        return list(range(axes))
    return sorted(range(axes), key=lambda axis: -abs(values.strides[axis]))
