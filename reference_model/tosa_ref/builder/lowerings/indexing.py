"""Framework operations that pick elements by position."""

from collections.abc import Sequence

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
from tosa_ref.builder.graph_builder import GraphBuilder
from tosa_ref.builder.lowerings.elementwise import cast, clip, equal, select
from tosa_ref.builder.lowerings.layout import expand, flatten, reshape, split, tile
from tosa_ref.builder.lowerings.operation import (
    DATA,
    INTEGERS,
    NUMBERS,
    check_size,
    operand,
    operands,
    operation,
)
from tosa_ref.builder.lowerings.steps import (
    around,
    as_type,
    cropped,
    emit,
    emit_broadcast,
    flipped,
    movable,
    move_axis,
    part,
    reshaped,
)
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import INT32, INT64, DType

_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


@operation
def gather(g: GraphBuilder, x: Operand, indices: Operand, axis: int = 0) -> Value:
    """Slices of `x`: the shape of `indices` replaces `axis`. Indices may be negative."""
    data = operand(g, "x", x)
    axis = axis_of(axis, data.rank)
    return take(g, data, _indices(g, indices, data.shape[axis]), axis)


@operation
def gather_elements(g: GraphBuilder, x: Operand, indices: Operand, axis: int = 0) -> Value:
    """For each index, the element of `x` at its position, but with the index along `axis`."""
    data = operand(g, "x", x)
    axis = axis_of(axis, data.rank)
    size = data.shape[axis]
    positions = _indices(g, indices, size)
    used = with_size(positions.shape, axis, size)
    fits = positions.rank == data.rank and all(map(int.__le__, used, data.shape))
    message = "needs indices that fit in {} apart from axis {}, not {}"
    check(fits, message, data.shape, axis, positions.shape)
    data = move_axis(cropped(data, (0,) * data.rank, used), axis, -1)
    positions = move_axis(positions, axis, -1)
    rows = _gather(around(data, data.rank - 1), flatten(g, positions, -1))
    return move_axis(reshaped(rows, positions.shape), -1, axis)


@operation
def one_hot(
    g: GraphBuilder,
    indices: Operand,
    depth: int,
    values: Operand | None = None,
    axis: int = -1,
    *,
    on_value: Operand | None = None,
    off_value: Operand | None = None,
) -> Value:
    """A new axis of size `depth` that has `on_value` at each index and `off_value` elsewhere.

    Indices may be negative. One that is out of range marks nothing.

    Args:
        values: `[off_value, on_value]` as one tensor, as in ONNX. By default they are 0 and 1.
    """
    positions = _positions(g, "indices", indices, NUMBERS)
    depth, axis = per_axis("depth", depth, 1)[0], axis_of(axis, positions.rank + 1)
    on, off = _on_and_off(g, values, on_value, off_value)
    shape = positions.shape
    positions = reshaped(positions, (*shape[:axis], 1, *shape[axis:]))
    check_size(g, with_size(positions.shape, axis, depth), on.dtype)
    ramp = np.arange(depth).reshape(with_size((1,) * positions.rank, axis, depth))
    hot = equal(g, _wrapped(g, positions, depth), ramp)
    return select(g, hot, on, off)


def _on_and_off(
    g: GraphBuilder, values: Operand | None, on: Operand | None, off: Operand | None
) -> list[Value]:
    given = {name: v for name, v in (("on_value", on), ("off_value", off)) if v is not None}
    if not given:
        pair = operand(g, "values", (0.0, 1.0) if values is None else values)
        check(pair.shape == (2,), "needs values to be [off, on], not of shape {}", pair.shape)
        return [part(pair, 0, 1, 1), part(pair, 0, 0, 1)]
    check(values is None, "takes either values, or on_value and off_value")
    typed = dict(zip(given, operands(g, DATA, **given), strict=True))
    for name, value in typed.items():
        check(value.tensor.size == 1, "needs one {}, not the shape {}", name, value.shape)
    both = {"on_value": 1, "off_value": 0} | typed
    return [reshaped(value, (1,)) for value in operands(g, DATA, **both)]


@operation
def slice(
    g: GraphBuilder,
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
    data = operand(g, "x", x)
    check((ends is None) != (sizes is None), "needs either ends or sizes")
    firsts = _starts(g, starts, computed=sizes is not None)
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
            data = _slice_from(g, data, axis, first, limit, step)
            ranges[axis] = range(data.shape[axis])
        else:
            pick = _until if sizes is None else _counted
            ranges[axis] = pick(data.shape[axis], first, limit, step)
            check(ranges[axis], "selects nothing on axis {}; TOSA has no empty tensors", axis)
    return _strided(g, data, ranges)


@operation
def pad(
    g: GraphBuilder,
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
    data, mode = operand(g, "x", x), choice("mode", mode, _PAD_MODES)
    chosen = axes_of(range(data.rank) if axes is None else axes, data.rank)
    given = dict(zip(chosen, paddings(pads, len(chosen)), strict=True))
    amounts = [given.get(axis, (0, 0)) for axis in range(data.rank)]
    if mode == "constant":
        fill = operand(g, "constant_value", constant_value, [data.dtype])
        check(fill.tensor.size == 1, "needs one constant_value, not the shape {}", fill.shape)
        return pad_with(g, data, amounts, reshaped(fill, (1,)))
    data = _trim(data, amounts)
    for axis, (before, after) in enumerate(amounts):
        if before > 0 or after > 0:
            widths = max(before, 0), max(after, 0)
            size = data.shape[axis] + sum(widths)
            check_size(g, with_size(data.shape, axis, size), data.dtype)
            positions = np.pad(np.arange(data.shape[axis]), widths, mode)  # type: ignore[call-overload]
            data = take(g, data, g.const(positions), axis)
    return data


def pad_with(g: GraphBuilder, x: Value, amounts: list[tuple[int, int]], fill: Operand = 0) -> Value:
    padding = [max(amount, 0) for pair in amounts for amount in pair]
    if not any(padding):
        padded = x
    elif isinstance(fill, Value) and fill.constant is None:  # PAD would need EXT-DYNAMIC
        inside = emit("PAD", expand(g, True, x.shape), padding, False)
        padded = select(g, inside, emit("PAD", x, padding, 0), fill)
    else:
        padded = emit("PAD", x, padding, fill)
    return _trim(padded, amounts)


def _trim(x: Value, amounts: list[tuple[int, int]]) -> Value:
    """`x` less the amounts that are negative."""
    start = tuple(max(-before, 0) for before, _ in amounts)
    size = tuple(n + min(a, 0) + min(b, 0) for n, (a, b) in zip(x.shape, amounts, strict=True))
    check(min(size, default=1) > 0, "leaves nothing; TOSA has no empty tensors")
    return cropped(x, start, size)


def _starts(g: GraphBuilder, starts: Integers, computed: bool) -> list[int | Value]:
    if computed and isinstance(starts, Value) and starts.constant is None:
        vector = reshape(g, _positions(g, "starts", starts), -1)
        return [*split(g, vector, vector.shape[0])]
    return [*integers("starts", starts)]


def _slice_from(g: GraphBuilder, x: Value, axis: int, start: Value, count: int, step: int) -> Value:
    size = x.shape[axis]
    offsets = _counted(size, 0, count, abs(step))
    check(offsets, "selects nothing on axis {}; TOSA has no empty tensors", axis)
    low, high = (0, size - 1 - offsets[-1]) if step > 0 else (offsets[-1], size - 1)
    first = clip(g, _wrapped(g, start, size), low, high)
    return take(g, x, first + np.arange(len(offsets)) * step, axis)


def _strided(g: GraphBuilder, x: Value, ranges: list[range]) -> Value:
    start = tuple(min(r[0], r[-1]) for r in ranges)
    x = cropped(x, start, tuple(abs(r[-1] - r[0]) + 1 for r in ranges))
    for axis, picked in enumerate(ranges):
        if len(picked) > 1 and picked.step == -1:
            x = flipped(x, axis)
        elif len(picked) > 1 and picked.step != 1:
            x = take(g, x, g.const(np.array(picked) - start[axis]), axis)
    return x


def _indices(g: GraphBuilder, indices: Operand, size: int) -> Value:
    """int32 indices, counted from the front."""
    given = operand(g, "indices", indices, (*INTEGERS, INT64))
    if (known := given.constant) is not None:
        for index in int(known.min()), int(known.max()):
            check(-size <= index < size, "has the index {}, outside a size of {}", index, size)
    return _wrapped(g, _positions(g, "indices", given), size)


def _positions(
    g: GraphBuilder, name: str, item: Operand, types: Sequence[DType] = INTEGERS
) -> Value:
    """`item` as int32. An int64 saturates, since wrapping around could bring it into range."""
    positions = operand(g, name, item, (*types, INT64))
    if positions.dtype is INT64:
        positions = emit_broadcast("MAXIMUM", positions, g.const(INT32.min, INT64))
        positions = emit_broadcast("MINIMUM", positions, g.const(INT32.max, INT64))
    return cast(g, positions, INT32)


def _wrapped(g: GraphBuilder, positions: Value, size: int) -> Value:
    return positions + select(g, positions < 0, size, 0)


def take(g: GraphBuilder, x: Value, positions: Value, axis: int) -> Value:
    shape = with_size(x.shape, axis, *positions.shape)
    check_size(g, shape, x.dtype)
    if x.constant is not None and positions.constant is not None:
        return g.const(x.constant.take(positions.constant, axis), x.dtype)
    table, row = around(x, axis), reshaped(positions, (1, positions.tensor.size))
    rows = _gather(table, tile(g, row, (table.shape[0], 1)))
    return reshaped(rows, shape)


def _gather(table: Value, indices: Value) -> Value:
    return as_type(emit("GATHER", movable(table), indices), table.dtype)


def _until(size: int, start: int, end: int, step: int) -> range:
    # Unlike Python, ONNX takes a start before the front to be the first element, either way.
    return range(size)[max(start, -size) : end : step]


def _counted(size: int, start: int, count: int, step: int) -> range:
    check(-size <= start < size, "has the start {}, outside a size of {}", start, size)
    rest = range(size)[start::step]
    check(-1 <= count <= len(rest), "cannot take {} elements where there are {}", count, len(rest))
    return rest if count == -1 else rest[:count]
