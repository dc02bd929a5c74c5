"""Operands of the operators that rearrange, gather and scatter data of any shape."""

import math
from dataclasses import replace

import numpy as np

from tosa_ref.conformance.operands.call import Call, TypedOperator
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.values import extreme_values
from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape


def along_an_axis(op: TypedOperator, x: Array) -> Call:
    return op.call(x, axis=op.draw.integer(0, x.ndim - 1))


def joined(op: TypedOperator, first: Array, axis: int, count: int) -> Call:
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    sizes = op.draw.integers(1, 3, (count - 1,)).tolist()
    return op.call(first, *(op.data(*before, n, *after) for n in sizes), axis=axis)


def concat(op: TypedOperator, x: Array, position: int = 0) -> Call:
    count = max(position + 1, op.draw.choice((1, 2, 2, 2, 2, 3, 3, 5)))
    call = joined(op, x, op.draw.integer(0, x.ndim - 1), count)
    if count > 1 and x.size < 100 and op.draw.happens(20):  # as long as the level allows
        more = [*call.operands[1:]] * op.level.max_tensor_list_size
        operands = (call.operands[0], *more)[: op.level.max_tensor_list_size]
        return replace(call, operands=operands)
    return call


def pad(op: TypedOperator, x: Array) -> Call:
    padding = op.draw.integers(0, 3 if x.ndim < 4 else 1, (2 * x.ndim,))
    padding[:2] = op.draw.shuffled([1, 2]) if x.size < 1000 else 0
    return op.call(x, padding, op.draw.random(op.in_t, (1,)))


def pad_lightly(op: TypedOperator, x: Array) -> Call:
    """Often with zeros, and from rank 4 mostly where a convolution could absorb it."""
    padding = op.draw.among([0, 0, 0, 1, 2], (2 * x.ndim,))
    if op.draw.happens(35):  # the same along each axis
        padding = np.tile(op.draw.choice(((1, 1), (1, 1), (0, 1), (2, 2))), x.ndim)
    if x.ndim >= 4 and op.draw.happens(85):
        padding[:2] = padding[-2:] = 0
    value = op.data(1) if op.draw.happens(70) else op.draw.among(extreme_values(op.in_t), (1,))
    return op.call(x, padding, value if op.draw.happens(45) else [0])


def reshape(op: TypedOperator, x: Array) -> Call:
    return op.call(x, regrouped(op.draw, x.size, op.draw.integer(x.size > 1, 5)))


def reshape_lightly(op: TypedOperator, x: Array) -> Call:
    """To much the same sizes: in another order, with two merged, or with a 1 more or fewer."""
    sizes, at = list(x.shape), op.draw.integer(0, x.ndim)
    merged = [*sizes[:at], math.prod(sizes[at : at + 2]), *sizes[at + 2 :]]
    squeezed, widened = [n for n in sizes if n > 1], [*sizes[:at], 1, *sizes[at:]]
    shape = op.draw.choice((op.draw.shuffled(sizes), merged, squeezed, widened))
    return op.call(x, np.array(shape, np.int64))


def regrouped(draw: Draw, size: int, rank: int) -> Array:
    """A shape of this size and rank."""
    sizes = np.ones(rank, np.int64)
    for factor in range(2, size + 1):
        while size % factor == 0:
            sizes[draw.integer(0, rank - 1)] *= factor
            size //= factor
    return sizes


def slice_most(op: TypedOperator, x: Array) -> Call:
    starts = [op.draw.integer(0, n // 2) for n in x.shape]
    rests = [n - start for n, start in zip(x.shape, starts, strict=True)]
    return op.call(x, starts, [op.draw.integer((n + 1) // 2, n) for n in rests])


def slice_some_axes(op: TypedOperator, x: Array) -> Call:
    sizes = [op.draw.choice((n, op.draw.integer(1, n))) for n in x.shape]
    return op.call(x, [op.draw.integer(0, n) for n in np.subtract(x.shape, sizes).tolist()], sizes)


def slice_one_index(op: TypedOperator, x: Array) -> Call:
    axis = op.draw.integer(0, x.ndim - 1)
    starts = [op.draw.integer(0, n - 1) if i == axis else 0 for i, n in enumerate(x.shape)]
    return op.call(x, starts, [1 if i == axis else n for i, n in enumerate(x.shape)])


def tile(op: TypedOperator, x: Array) -> Call:
    counts = [2, 3, 1, 2, 1, 1] if x.size < 10_000 else [2, 1, 1, 1, 1, 1]
    return op.call(x, op.draw.shuffled(counts[: x.ndim]))


def tile_some_axes(op: TypedOperator, x: Array) -> Call:
    return op.call(x, op.draw.among([1, 1, 1, 2, 3], (x.ndim,)))


def transpose_in_a_cycle(op: TypedOperator, x: Array) -> Call:
    """One through all the axes, which from rank 3 on is not its own inverse."""
    cycle = op.draw.permutation(x.ndim)
    return op.call(x, perms=tuple(np.roll(cycle, 1)[np.argsort(cycle)].tolist()))


def transpose(op: TypedOperator, x: Array) -> Call:
    return op.call(x, perms=tuple(op.draw.permutation(x.ndim).tolist()))


def transpose_as_usual(op: TypedOperator, x: Array) -> Call:
    """Of a matrix, or between channels first and channels last."""
    axes = list(range(x.ndim))
    usual = (
        axes[:-2] + axes[-2:][::-1],
        axes[:1] + axes[2:] + axes[1:2],
        axes[:1] + axes[1:][-1:] + axes[1:-1],
    )
    return op.call(x, perms=tuple(op.draw.choice(usual if x.ndim > 2 else usual[:1])))


def _indices(op: TypedOperator, last: int, shape: Shape) -> Array:
    """Each batch has the last row and the first."""
    indices = op.draw.integers(0, last, shape)
    indices[:, 1:3] = last, 0
    return indices


def gather(op: TypedOperator, x: Array) -> Call:
    batch, rows, _ = x.shape
    return op.call(x, _indices(op, rows - 1, (batch, min(rows, 40) + 3)))


def gather_any(op: TypedOperator, x: Array) -> Call:
    return op.call(x, op.draw.integers(0, x.shape[1] - 1, (len(x), op.draw.size())))


def gather_all(op: TypedOperator, x: Array) -> Call:
    """Each row once, so that the result could take the place of `x`."""
    return op.call(x, [op.draw.permutation(x.shape[1]) for _ in x])


def gather_in_order(op: TypedOperator, x: Array) -> Call:
    """Indices that a compiler could take for a slice or a reversal, in the first batch at least."""
    batch, rows, _ = x.shape
    start, step = op.draw.integer(0, rows // 2), op.draw.choice((1, 1, 2, -1))
    indices = np.tile(np.arange(start, rows)[::step], (batch, 1))
    indices[1:] = (indices[1:] + op.draw.integer(0, 1)) % rows
    return op.call(x, indices)


def row_gather(op: TypedOperator, x: Array, row_count: int = 0) -> Call:
    row_count = row_count or min(x.shape[1], op.draw.integer(2, 3))
    return op.call(x, _indices(op, x.shape[1] - row_count, (len(x), 5)), [row_count])


def scatter(op: TypedOperator, x: Array, width: int = 0) -> Call:
    batch, rows, channels = x.shape
    width = width or min(rows // 2 + 1, 40)
    last_and_others = ([rows - 1, *op.draw.permutation(rows - 1)] for _ in range(batch))
    indices = [op.draw.shuffled(row[:width]) for row in last_and_others]
    return op.call(x, indices, op.data(batch, width, channels))


def scatter_any(op: TypedOperator, x: Array) -> Call:
    return scatter(op, x, op.draw.integer(1, x.shape[1]))


def indexing(op: TypedOperator, x: Array, position: int) -> Call:
    """A gather or scatter with rows enough for `x` as its indices, or as what it writes."""
    batch, width, *channels = x.shape
    # Indices beyond these rows make the call unpredictable, and so are refused.
    rows = max(width, min(int(x.max()), 1000) if position == 1 else 0) + op.draw.integer(3, 5)
    values = op.data(batch, rows, *channels or [op.draw.size()])
    if op.takes("input"):
        return scatter(op, values, width)
    return row_gather(op, values) if op.takes("row_count") else gather(op, values)
