"""Convolutions, products, pools and normalisations."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.arguments import Integers, axes_of, axis_of, with_size
from tosa_ref.builder.lowerings.operation import check_size
from tosa_ref.builder.lowerings.steps import as_type, emit, widened
from tosa_ref.builder.lowerings.windows import requested, sliding
from tosa_ref.dtypes import FP32, INT32, Array
from tosa_ref.graph import Shape
from tosa_ref.importers.onnx.handlers.numerics import in_fp32, unless_too_large
from tosa_ref.importers.onnx.handlers.reductions import along, total
from tosa_ref.importers.onnx.node import Node, built_by, handles, require

handles("Conv")(built_by(Builder.conv))
handles("ConvTranspose")(built_by(Builder.conv_transpose))


@handles("MatMul")
def matmul(n: Node, a: Value, b: Value) -> Value:
    require(a.dtype.is_float or a.dtype is INT32, "is not supported for {}", a.dtype)
    if a.dtype.is_float:
        return a @ b
    return unless_too_large(a @ b, n.g.abs(as_type(a, FP32)) @ n.g.abs(as_type(b, FP32)))


@handles("Gemm", since=7)
def _gemm(
    n: Node, a: Value, b: Value, c: Value | None = None, *, alpha: float, beta: float, **flags: bool
) -> Value:
    g, bias = n.g, c if beta else None
    require(a.dtype.is_float, "is not supported for {}", a.dtype)
    matmul = partial(g.matmul, trans_a=flags["transA"], trans_b=flags["transB"])
    if alpha == 1 and (beta == 1 or bias is None):
        return matmul(a, b, bias)
    scaled = matmul(widened(a), widened(b)) * alpha
    return as_type(scaled if bias is None else scaled + widened(bias) * beta, a.dtype)


@handles("MaxPool")
def _max_pool(n: Node, x: Value, storage_order: int = 0, **window: Any) -> tuple[Value, ...]:
    g, largest = n.g, n.g.max_pool(x, **_pool_options(window))
    if not n.wants(1):
        return (largest,)
    taps = _taps(x.shape[2:], **window)
    taps = np.where(taps < 0, taps.max(axis=0), taps)  # for padding, the last element again
    values = g.gather(g.reshape(x, (0, 0, -1)), taps, axis=2)
    positions = g.select(values == g.reshape(largest, (0, 0, 1, -1)), taps, taps.max(axis=0))
    first = emit("REDUCE_MIN", positions, axis=2)
    plane = np.arange(math.prod(x.shape[2:]))
    if storage_order:
        first = g.gather(plane.reshape(x.shape[2:], order="F").ravel(), first)
    starts = np.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], 1, 1) * plane.size
    return largest, g.reshape(first + starts, largest.shape)


def _taps(
    sizes: Shape,
    kernel_shape: Shape,
    strides: Integers = 1,
    pads: Integers = 0,
    dilations: Integers = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
) -> Array:
    """[taps, windows]: where each tap is in the flattened image, or -1 in the padding."""
    given = requested(sizes, kernel_shape, strides, pads, dilations, auto_pad)
    windows = list(sliding(given, ceil_mode))
    image = np.arange(math.prod(sizes)).reshape(sizes)
    padded = np.pad(image, [(w.before, max(w.overhang, 0)) for w in windows], constant_values=-1)
    views = np.lib.stride_tricks.sliding_window_view(padded, [w.extent for w in windows])
    starts = [slice(0, w.outputs * w.stride, w.stride) for w in windows]
    taps = views[*starts, *(slice(None, None, w.dilation) for w in windows)]
    return taps.reshape(-1, math.prod(kernel_shape)).T


@handles("Col2Im", constants=[1, 2])
def _col2im(n: Node, x: Value, image_shape: Array, block_shape: Array, **window: Any) -> Value:
    """Each pixel is a sum over the taps. One that never meets it reads a zero, added at the end."""
    g, sizes = n.g, tuple(image_shape.tolist())
    check_size(g, (math.prod(block_shape.tolist()), *sizes), INT32)
    taps = _taps(sizes, tuple(block_shape.tolist()), **window)
    require(x.shape[2] == taps.shape[1], "has {} blocks, not {}", x.shape[2], taps.shape[1])
    sources = np.full((len(taps), math.prod(sizes) + 1), taps.size)
    np.put_along_axis(sources, taps, np.arange(taps.size).reshape(taps.shape), axis=1)
    columns = g.pad(g.reshape(widened(x), (0, -1, taps.size)), [0, 1], axes=2)
    sums = total(g.gather(columns, sources[:, :-1], axis=2), [2])
    return as_type(g.reshape(sums, (0, 0, *sizes)), x.dtype)


def _pool_options(window: dict[str, Any]) -> dict[str, Any]:
    disputed = window["auto_pad"] == "VALID" and window.get("ceil_mode")
    require(not disputed, "is ambiguous with both ceil_mode and auto_pad=VALID")
    return window


@handles("AveragePool")
def _average_pool(n: Node, x: Value, count_include_pad: int = 0, **window: Any) -> Value:
    """Where `ceil_mode` takes a window past the padding, what is beyond does not count.

    So say PyTorch and ONNX Runtime. One of ONNX's tests, of a dilated window, says otherwise.
    """
    options = _pool_options(window)
    if count_include_pad and options.get("ceil_mode") and options["auto_pad"] == "NOTSET":
        steps = options.get("strides", 1), options.pop("pads", 0), options.get("dilations", 1)
        given = requested(x.shape[2:], options["kernel_shape"], *steps, "NOTSET")
        windows = list(sliding(given, ceil_mode=True))
        disputed = any(w.dilation > 1 and w.overhang > w.after for w in windows)
        require(not disputed, "is ambiguous where a dilated window passes the padding")
        padded = n.g.pad(x, np.array([(w.before, w.after) for w in windows]), axes=range(2, x.rank))
        means = n.g.avg_pool(padded, **options)
        return n.g.slice(means, 0, [w.outputs for w in windows], range(2, x.rank))
    return n.g.avg_pool(x, count_include_pad=bool(count_include_pad), **options)


@handles("LpPool", since=2)
def _lp_pool(n: Node, x: Value, *, p: int, **window: Any) -> Value:
    means = n.g.avg_pool(n.g.abs(widened(x)) ** p, count_include_pad=True, **_pool_options(window))
    return as_type((means * math.prod(window["kernel_shape"])) ** (1 / p), x.dtype)


@handles("GlobalAveragePool")
def _global_average_pool(n: Node, x: Value) -> Value:
    return n.g.reduce_mean(x, range(2, x.rank)) if x.rank > 2 else x


@handles("GlobalMaxPool")
def _global_max_pool(n: Node, x: Value) -> Value:
    return along("REDUCE_MAX", x, range(2, x.rank))


def _norm(x: Value, p: int, axes: Sequence[int]) -> Value:
    return total(x.builder.abs(x) ** p, axes) ** (1 / p)


@handles("GlobalLpPool", since=2)
def _global_lp_pool(n: Node, x: Value, *, p: int) -> Value:
    return in_fp32(lambda wide: _norm(wide, p, range(2, x.rank)), x)


@handles("LpNormalization")
def _lp_normalization(n: Node, x: Value, *, axis: int, p: int) -> Value:
    norm = _norm(widened(x), p, [axis_of(axis, x.rank)])
    return as_type(n.g.select(norm == 0, 0, widened(x) / norm), x.dtype)


@handles("BatchNormalization", since=9)
def _batch_normalization(
    n: Node, x: Value, *statistics: Value, epsilon: float, momentum: float, training_mode: int = 0
) -> Value:
    require(not training_mode and len(n.proto.output) == 1, "is not supported in training mode")
    scale, bias, mean, var = statistics
    return n.g.batch_norm(x, scale, bias, mean, var, epsilon)


# ONNX's bodies take a variance as mean(x**2) - mean(x)**2, which cancels if the mean is large.


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """`x` less its mean, that mean, and the variance. All are fp32."""
    wide, count = widened(x), math.prod(x.shape[axis] for axis in axes)
    mean = total(wide, axes) / count
    centred = wide - mean
    return centred, mean, total(centred * centred, axes) / count


@handles("LayerNormalization")
def _layer_normalization(
    n: Node,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> tuple[Value, ...]:
    centred, mean, variance = _moments(x, range(axis_of(axis, x.rank), x.rank))
    inverse = emit("RSQRT", variance + epsilon)
    y = centred * inverse * widened(scale)
    y = as_type(y if bias is None else y + widened(bias), x.dtype)
    return y, *(n.g.cast(v, stash_type) if n.wants(i) else v for i, v in ((1, mean), (2, inverse)))


@handles("GroupNormalization", since=21)
def _group_normalization(
    n: Node,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: int,
) -> Value:
    centred, _, variance = _moments(n.g.reshape(x, (x.shape[0], num_groups, -1)), [2])
    y = n.g.reshape(centred * emit("RSQRT", variance + epsilon), x.shape)
    return as_type(_per_channel(y, scale, bias), x.dtype)


@handles("InstanceNormalization", since=6)
def _instance_normalization(n: Node, x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
    centred, _, variance = _moments(x, range(2, x.rank))
    return as_type(_per_channel(centred * emit("RSQRT", variance + epsilon), scale, bias), x.dtype)


def _per_channel(x: Value, scale: Value, bias: Value) -> Value:
    shape = with_size((1,) * x.rank, 1, x.shape[1])
    return x * x.builder.reshape(widened(scale), shape) + x.builder.reshape(widened(bias), shape)


@handles("MeanVarianceNormalization")
def _mean_variance_normalization(
    n: Node, x: Value, *, axes: Sequence[int], epsilon: float = 1e-9
) -> Value:
    centred, _, variance = _moments(x, axes_of(axes, x.rank) or range(x.rank))
    return as_type(centred / (n.g.sqrt(variance) + epsilon), x.dtype)


@handles("LRN")
def _lrn(n: Node, x: Value, *, alpha: float, beta: float, bias: float, size: int) -> Value:
    g, wide = n.g, widened(x)
    squares = g.reshape(wide * wide, (x.shape[0], 1, x.shape[1], -1))
    pads = [((size - 1) // 2, size // 2), (0, 0)]
    means = g.avg_pool(squares, (size, 1), pads=np.array(pads), count_include_pad=True)
    return as_type(wide * (g.reshape(means, x.shape) * alpha + bias) ** -beta, x.dtype)
