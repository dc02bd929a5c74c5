"""GridSample: a GATHER for each corner around the points."""

import itertools
import math
from typing import Any

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import as_type, both, emit, move_axis, part, widened
from tosa_ref.dtypes import INT32
from tosa_ref.importers.onnx.handlers.arithmetic import to_nearest_even
from tosa_ref.importers.onnx.node import Node, handles, require


@handles("GridSample")
def _grid_sample(
    n: Node, x: Value, grid: Value, *, align_corners: int, mode: str, padding_mode: str
) -> Value:
    require(x.dtype.is_float, "is not supported for {}", x.dtype)
    require(mode in ("linear", "bilinear", "nearest"), "is not supported in the mode {}", mode)
    g, (batch, channels, *sizes) = n.g, x.shape
    table = move_axis(g.reshape(widened(x), (batch, channels, -1)), 1, 2)
    points = g.reshape(widened(grid), (batch, -1, len(sizes)))
    taps: list[list[tuple[Value, Any]]] = []
    for axis, size in enumerate(sizes):  # a point has its coordinates in the other order
        at = _position(part(points, 2, len(sizes) - 1 - axis, 1), size, align_corners, padding_mode)
        low = to_nearest_even(at) if mode == "nearest" else emit("FLOOR", at)
        taps.append([(low, 1)] if mode == "nearest" else [(low, low + 1 - at), (low + 1, at - low)])
    result = g.const(0.0)
    for corner in itertools.product(*taps):
        index, inside = g.const(0), g.const(True)
        for (position, _), size in zip(corner, sizes, strict=True):
            index = index * size + g.cast(g.clip(position, 0, size - 1), INT32)
            inside = both(inside, position >= 0, position < size)
        samples = g.select(inside, emit("GATHER", table, g.reshape(index, (batch, -1))), 0)
        result += math.prod((weight for _, weight in corner), start=samples)
    result = g.reshape(move_axis(result, 2, 1), (batch, channels, *grid.shape[1:-1]))
    return as_type(result, x.dtype)


def _position(unit: Value, size: int, align_corners: int, padding_mode: str) -> Value:
    """From a coordinate between -1 and 1 to one in elements."""
    g = unit.builder
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    at = (unit + 1) * (span / 2) + low
    if padding_mode == "zeros":
        return g.clip(at, -2, size + 1)
    if padding_mode == "reflection" and span:
        phase = at - low - emit("FLOOR", (at - low) / (2 * span)) * (2 * span)
        at = low + span - g.abs(phase - span)
    return g.clip(at, 0, size - 1)
