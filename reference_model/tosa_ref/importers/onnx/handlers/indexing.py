"""Operators that pick or place elements by position."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.arguments import axis_of, integer, with_size
from tosa_ref.builder.lowerings.steps import (
    as_type,
    both,
    computable,
    emit,
    emit_broadcast,
    movable,
    part,
)
from tosa_ref.dtypes import BOOL, INT32, Array
from tosa_ref.importers.onnx.handlers.numerics import product
from tosa_ref.importers.onnx.node import Node, built_by, handles, require

handles("Gather")(built_by(Builder.gather))
handles("GatherElements")(built_by(Builder.gather_elements))


def ramp(shape: tuple[int, ...], axis: int) -> Array:
    """The positions along one axis, ready to broadcast with `shape`."""
    return np.arange(shape[axis]).reshape(with_size((1,) * len(shape), axis, -1))


@handles("Pad", constants=[1, 3], since=2)
def _pad(
    n: Node, x: Value, pads: Any, value: Any = None, axes: Array | None = None, *, mode: str
) -> Value:
    return n.g.pad(x, pads, 0 if value is None else value, axes, mode=mode)


@handles("OneHot", constants=[1], since=11)
def _one_hot(n: Node, indices: Value, depth: Array, values: Value, *, axis: int) -> Value:
    return n.g.one_hot(indices, int(depth.item()), values, axis)


@handles("Compress", constants=[1])
def _compress(n: Node, x: Value, condition: Array, axis: int | None = None) -> Value:
    return n.g.compress(x, condition, axis).values


@handles("Trilu")
def _trilu(n: Node, x: Value, k: Value | None = None, *, upper: int) -> Value:
    rows, columns = x.shape[-2:]
    diagonals = n.g.const(np.arange(columns)) - np.arange(rows)[:, None]
    limit = 0 if k is None else n.g.reshape(k, ())
    return n.g.select(diagonals >= limit if upper else diagonals <= limit, x, 0)


@handles("ReverseSequence")
def _reverse_sequence(
    n: Node, x: Value, lengths: Value, *, batch_axis: int, time_axis: int
) -> Value:
    ends = n.g.reshape(lengths, with_size((1,) * x.rank, batch_axis, -1))
    times = ramp(x.shape, time_axis)
    sources = n.g.select(ends > times, ends - 1 - times, times)
    return n.g.gather_elements(x, n.g.expand(sources, x.shape), time_axis)


def _checked(g: Builder, indices: Value, size: int) -> Value:
    """Counted from the front. Looking them up makes a run unpredictable if one is out of range."""
    return g.gather(np.arange(size), indices)


def _flat_indices(g: Builder, indices: Value, sizes: tuple[int, ...]) -> Value:
    """Each row of `indices` as one position among `sizes`."""
    flat = g.const(0)
    for column, size in enumerate(sizes):
        flat = flat * size + _checked(g, part(indices, indices.rank - 1, column, 1), size)
    return flat


@handles("GatherND")
def _gather_nd(n: Node, x: Value, indices: Value, batch_dims: int = 0) -> Value:
    g, end = n.g, batch_dims + indices.shape[-1]
    require(end <= x.rank, "has {} indices for a rank of {}", end, x.rank)
    batches, sizes = math.prod(x.shape[:batch_dims]), x.shape[batch_dims:end]
    table = movable(g.reshape(x, (batches, math.prod(sizes), -1)))
    rows = emit("GATHER", table, g.reshape(_flat_indices(g, indices, sizes), (batches, -1)))
    return g.reshape(as_type(rows, x.dtype), indices.shape[:-1] + x.shape[end:])


@handles("ScatterND")
def _scatter_nd(
    n: Node, x: Value, indices: Value, updates: Value, reduction: str = "none"
) -> Value:
    sizes = x.shape[: indices.shape[-1]]
    table = n.g.reshape(x, (math.prod(sizes), -1))
    rows = _scatter(n.g, table, _flat_indices(n.g, indices, sizes), updates, reduction)
    return n.g.reshape(rows, x.shape)


@handles("torch.index_put")
def _index_put(n: Node, x: Value, mask: Value, value: Value) -> Value:
    """`x[mask] = value`. See `idioms`."""
    require(mask.shape == x.shape[: mask.rank], "has a mask that does not fit")
    chosen = n.g.reshape(n.g.cast(mask, BOOL), mask.shape + (1,) * (x.rank - mask.rank))
    return n.g.select(chosen, n.g.reshape(value, ()), x)


@handles("Scatter")
@handles("ScatterElements")
def _scatter_elements(
    n: Node, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    g, axis = n.g, axis_of(axis, x.rank)
    flat = g.const(0)
    for other, size in enumerate(x.shape):
        own = indices if other == axis else g.const(ramp(indices.shape, other))
        flat = flat * size + _checked(g, own, size)
    return g.reshape(_scatter(g, g.reshape(x, (-1, 1)), flat, updates, reduction), x.shape)


_COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "add": lambda a, b: a + b,
    "mul": product,
    "max": partial(emit_broadcast, "MAXIMUM"),
    "min": partial(emit_broadcast, "MINIMUM"),
}


def _scatter(g: Builder, table: Value, rows: Value, updates: Value, reduction: str) -> Value:
    """A matrix with some rows updated. SCATTER must not write one twice, so reductions loop."""
    rows, dtype = g.reshape(rows, (1, -1)), table.dtype
    count = rows.shape[1]
    table, updates = g.reshape(table, (1, *table.shape)), g.reshape(updates, (1, count, -1))
    if reduction == "none":
        return as_type(emit("SCATTER", movable(table), rows, movable(updates)), dtype)
    require(reduction in _COMBINE, "is not supported with the reduction {!r}", reduction)
    wide = computable(updates)

    def step(index: Value, table: Value) -> tuple[Value, Value]:
        row, update = (emit("GATHER", x, index) for x in (g.reshape(rows, (1, -1, 1)), wide))
        row = g.reshape(row, (1, 1))
        combined = _COMBINE[reduction](emit("GATHER", table, row), update)
        return index + 1, emit("SCATTER", table, row, combined)

    _, result = g.while_loop(lambda index, _: index < count, step, [[0]], computable(table))
    return g.cast(result, dtype)


@handles("TopK", constants=[1], since=10)
def _top_k(
    n: Node, x: Value, k: Array, *, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    """Takes the best that is left, `k` times. Of equals the first wins, and NaN is the largest."""
    g, axis, count = n.g, axis_of(axis, x.rank), integer("K", k)
    size = x.shape[axis]
    require(0 < count <= size, "cannot take {} of {}", count, size)
    keys, positions = computable(x), ramp(x.shape, axis)
    low, high = (-math.inf, math.inf) if x.dtype.is_float else (INT32.min, INT32.max)
    keys = g.select(keys == keys, keys, high)
    reduction, worst = ("REDUCE_MAX", low) if largest else ("REDUCE_MIN", high)
    free, picks = g.const(np.ones((1,) * x.rank, bool)), []
    for _ in range(count):
        best = emit(reduction, g.select(free, keys, worst), axis=axis)
        picks.append(
            emit("REDUCE_MIN", g.select(both(free, keys == best), positions, size), axis=axis)
        )
        free = both(free, picks[-1] != positions)
    indices = g.concat(picks, axis)
    return g.gather_elements(x, indices, axis), indices
