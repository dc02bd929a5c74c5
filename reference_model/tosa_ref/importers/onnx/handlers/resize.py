"""Resize. For each axis, which elements make each result, and with what weights, is a constant."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.arguments import axes_of, with_size
from tosa_ref.builder.lowerings.images import channels_first, channels_last
from tosa_ref.builder.lowerings.operation import FLOATS, check_size
from tosa_ref.builder.lowerings.steps import as_type, emit
from tosa_ref.dtypes import FP32, INT8, INT16, Array
from tosa_ref.errors import TosaError
from tosa_ref.importers.onnx.node import Node, handles, require

_TIE = 1e-9  # a position this near to a half or a whole is there, but for rounding

_NEAREST = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "floor": lambda x: np.floor(x + _TIE),
    "ceil": lambda x: np.ceil(x - _TIE),
}


class _Axis(NamedTuple):
    size: int
    outputs: int
    scale: float
    positions: Array  # in the input, of each result


class _Taps(NamedTuple):
    """Both are [outputs, taps]."""

    indices: Array
    weights: Array


@handles("Resize", constants=[1, 2, 3], since=11)
def _resize(
    n: Node,
    x: Value,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    coordinate_transformation_mode: str,
    extrapolation_value: float,
    mode: str,
    **filtering: Any,
) -> Value:
    can_blend = x.dtype.is_float or x.dtype is INT8
    require(mode == "nearest" or can_blend, "of {} is supported only as nearest", x.dtype)
    chosen = axes_of(range(x.rank) if axes is None else axes, x.rank)
    old = np.array([x.shape[axis] for axis in chosen])
    new, factors = _sizes(old, scales, sizes, keep_aspect_ratio_policy)
    resized = dict(zip(chosen, new.tolist(), strict=True))
    require(new.min() > 0, "leaves nothing, and TOSA has no empty tensors")
    check_size(n.g, tuple(resized.get(a, size) for a, size in enumerate(x.shape)), x.dtype)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    spans = np.reshape(roi, (2, -1)).T if crops and roi is not None else [(0, 1)] * len(chosen)
    plan = {
        axis: _axis(coordinate_transformation_mode, old[i], new[i], factors[i], spans[i])
        for i, axis in enumerate(chosen)
    }
    taps = {axis: _taps(plan[axis], mode, **filtering) for axis in plan}
    moving = {axis: t for axis, t in taps.items() if not _same(t, _unmoved(x.shape[axis]))}
    y = _by_resize(x, plan, moving, mode) or _by_gathering(x, moving)
    for axis, (size, _, _, positions) in plan.items() if crops else ():
        inside = (positions >= 0) & (positions <= size - 1)
        y = n.g.select(inside.reshape(with_size((1,) * x.rank, axis, -1)), y, extrapolation_value)
    return y


def _sizes(
    old: Array, scales: Array | None, sizes: Array | None, policy: str
) -> tuple[Array, Array]:
    """The new sizes, and the scales that place the samples."""
    if sizes is None or not sizes.size:
        require(scales is not None and scales.size, "needs scales or sizes")
        factors = np.asarray(scales, np.float32)
        return np.floor(old.astype(np.float32) * factors).astype(int), np.array(
            list(map(_meant, factors))
        )
    if policy == "stretch":
        return sizes, sizes / old
    factor = {"not_larger": min, "not_smaller": max}[policy](sizes / old)
    return np.floor(old * factor + 0.5).astype(int), np.full(len(old), factor)


def _meant(scale: np.float32) -> float:
    """0.6 is stored as a little more, and 3 / 0.6 must not fall short of 5."""
    fraction = float(Fraction(float(scale)).limit_denominator(1024))
    return fraction if np.float32(fraction) == scale else float(scale)


def _axis(mode: str, size: int, outputs: int, scale: float, span: Any) -> _Axis:
    index, exact = np.arange(outputs), size * scale
    centres = (index + 0.5) / scale - 0.5
    start, end = map(float, span)
    fractions = index / max(outputs - 1, 1)
    cropped = start + (end - start) * (fractions if outputs > 1 else fractions + 0.5)
    positions = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + size / 2 * (1 - outputs / exact),
        "pytorch_half_pixel": centres if outputs > 1 else np.zeros(1),
        "align_corners": fractions * (size - 1),
        "asymmetric": index / scale,
        "tf_half_pixel_for_nn": centres + 0.5,
        "tf_crop_and_resize": cropped * (size - 1),
    }
    return _Axis(int(size), int(outputs), scale, positions[mode])


def _taps(
    axis: _Axis,
    mode: str,
    *,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    antialias: int = 0,
) -> _Taps:
    positions = axis.positions[:, None]
    if mode == "nearest":
        indices, weights = _NEAREST[nearest_mode](positions), np.ones_like(positions)
    else:
        narrowing = min(axis.scale, 1) if antialias else 1
        reach = math.ceil({"linear": 1, "cubic": 2}[mode] / narrowing)
        indices = np.floor(positions) + np.arange(1 - reach, reach + 1)
        distance = np.abs(indices - positions) * narrowing
        weights = (
            np.maximum(1 - distance, 0) if mode == "linear" else _cubic(distance, cubic_coeff_a)
        )
        if exclude_outside:
            weights *= (indices >= 0) & (indices < axis.size)
        sums = weights.sum(axis=1, keepdims=True)
        weights /= np.where(sums, sums, 1)
    return _Taps(indices.clip(0, axis.size - 1).astype(int), weights)


def _cubic(x: Array, a: float) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


def _unmoved(size: int) -> _Taps:
    return _Taps(np.arange(size)[:, None], np.ones((size, 1)))


def _same(a: _Taps, b: _Taps) -> bool:
    """Whether each result gives the same weight to each element."""
    if len(a.indices) != len(b.indices):
        return False
    indices, weights = np.hstack([a.indices, b.indices]), np.hstack([a.weights, -b.weights])
    balance = (indices[:, :, None] == indices[:, None, :]) @ weights[:, :, None]
    return bool(np.abs(balance).max() < 1e-7)


def _by_gathering(x: Value, taps: dict[int, _Taps]) -> Value:
    g, y = x.builder, x
    for axis, (indices, weights) in taps.items():
        if indices.shape[1] == 1:
            y = g.gather(y, indices[:, 0], axis)
            continue
        shares = weights.reshape(weights.shape + (1,) * (x.rank - 1 - axis))
        sums = emit("REDUCE_SUM", g.gather(as_type(y, FP32), indices, axis) * shares, axis=axis + 1)
        y = g.reshape(sums, with_size(y.shape, axis, len(indices)))
    return as_type(y, x.dtype)


def _by_resize(x: Value, plan: dict[int, _Axis], taps: dict[int, _Taps], mode: str) -> Value | None:
    """TOSA's RESIZE, if it can take the very same samples."""
    types = (*FLOATS, INT8, INT16) if mode == "nearest" else FLOATS
    if x.rank != 4 or not taps or min(taps) < 2 or x.dtype not in types:
        return None
    rows, columns = (
        _sampling(plan[axis], taps[axis], mode) if axis in taps else (1, 1, 0, 0) for axis in (2, 3)
    )
    if not (rows and columns):
        return None
    operands = rows[:2] + columns[:2], (rows[2], columns[2]), (rows[3], columns[3])
    name = "NEAREST_NEIGHBOR" if mode == "nearest" else "BILINEAR"
    try:
        return channels_first(emit("RESIZE", channels_last(x), *operands, mode=name), 4)
    except TosaError:  # beyond its limits
        return None


def _sampling(axis: _Axis, taps: _Taps, mode: str) -> tuple[int, ...] | None:
    """RESIZE's n, d, offset and border, by which result i lies at (i * d + offset) / n."""
    first = axis.positions[0]
    step = Fraction(axis.positions[1] - first if axis.outputs > 1 else 1).limit_denominator(1024)
    n, d = 2 * step.denominator, 2 * step.numerator
    start = round(first * n)
    for offset in start, start - 1, start - n // 2:  # RESIZE takes the nearest, and halves go up
        own = axis._replace(positions=(np.arange(axis.outputs) * d + offset) / n)
        kind = "nearest" if mode == "nearest" else "linear"
        options: Any = {
            "nearest_mode": "round_prefer_ceil",
            "cubic_coeff_a": 0,
            "exclude_outside": 0,
        }
        if _same(taps, _taps(own, kind, **options)):
            return n, d, offset, (axis.outputs - 1) * d + offset - (axis.size - 1) * n
    return None
