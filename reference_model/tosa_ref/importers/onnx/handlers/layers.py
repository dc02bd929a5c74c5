"""Convolutions, products, pools and normalisations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.arguments import axis_of, with_size
from tosa_ref.builder.lowerings.steps import as_type, emit, widened
from tosa_ref.builder.lowerings.windows import requested, sliding
from tosa_ref.dtypes import FP32, INT32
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
    n: Node, a: Value, b: Value, c: Value | None = None, *, alpha: float, beta: float, **flags: int
) -> Value:
    g, bias = n.g, c if beta else None
    require(a.dtype.is_float, "is not supported for {}", a.dtype)
    a, b = g.transpose(a) if flags["transA"] else a, g.transpose(b) if flags["transB"] else b
    if alpha == 1 and (beta == 1 or bias is None):
        return g.matmul(a, b, bias)
    scaled = widened(a) @ widened(b) * alpha
    return as_type(scaled if bias is None else scaled + widened(bias) * beta, a.dtype)


@handles("MaxPool")
def _max_pool(n: Node, x: Value, storage_order: int = 0, **window: Any) -> Value:
    require(not n.wants(1), "cannot give the indices")
    return n.g.max_pool(x, **_pool_options(window))


def _pool_options(window: dict[str, Any]) -> dict[str, Any]:
    disputed = window["auto_pad"] == "VALID" and window.get("ceil_mode")
    require(not disputed, "is ambiguous with both ceil_mode and auto_pad=VALID")
    return window


@handles("AveragePool")
def _average_pool(n: Node, x: Value, count_include_pad: int = 0, **window: Any) -> Value:
    """Where `ceil_mode` takes a window past the padding, what is beyond does not count."""
    options = _pool_options(window)
    if count_include_pad and options.get("ceil_mode") and options["auto_pad"] == "NOTSET":
        steps = options.get("strides", 1), options.pop("pads", 0), options.get("dilations", 1)
        given = requested(x.shape[2:], options["kernel_shape"], *steps, "NOTSET")
        windows = list(sliding(given, ceil_mode=True))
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


@handles("LRN")
def _lrn(n: Node, x: Value, *, alpha: float, beta: float, bias: float, size: int) -> Value:
    g, wide = n.g, widened(x)
    squares = g.reshape(wide * wide, (x.shape[0], 1, x.shape[1], -1))
    pads = [((size - 1) // 2, size // 2), (0, 0)]
    means = g.avg_pool(squares, (size, 1), pads=np.array(pads), count_include_pad=True)
    return as_type(wide * (g.reshape(means, x.shape) * alpha + bias) ** -beta, x.dtype)
