"""Convolutions and matrix products of 8-bit integers. Their int32 sums are exact."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.arguments import with_size
from tosa_ref.builder.lowerings.steps import as_type, transposed
from tosa_ref.builder.lowerings.windows import requested, sliding
from tosa_ref.dtypes import INT8, INT32, Array
from tosa_ref.importers.onnx.node import Node, require
from tosa_ref.importers.onnx.quantized.forms import (
    Affine,
    Dual,
    affine_of,
    dual,
    is_constant,
    on_one_grid,
    plain,
)
from tosa_ref.importers.onnx.quantized.rules import Step, rule_for
from tosa_ref.importers.onnx.quantized.unsigned import Stored, offset_of, signed

_MOST_BIAS = 1 << 30  # leaves the other half of int32 for the sums


class _Factor(NamedTuple):
    values: Value  # int8
    zero: int | Value  # a Value is int32, and broadcasts with the result
    ones: tuple[int, ...]  # the least shape of ones that can stand in for `values`


def _factor(values: Value, zero: Value, ones: tuple[int, ...]) -> _Factor:
    require(values.dtype is INT8, "needs int8 or uint8, not {}", values.dtype)
    distinct = [] if zero.constant is None else np.unique(zero.constant).tolist()
    return _Factor(values, distinct[0] if len(distinct) == 1 else as_type(zero, INT32), ones)


def _sums(product: Callable[..., Value], x: _Factor, w: _Factor, bias: Any = None) -> Value:
    """TOSA takes one constant zero point for each operand. Any other is multiplied out."""

    def ones(factor: _Factor) -> _Factor:
        return _Factor(factor.values.builder.const(np.ones(factor.ones, np.int8)), 0, ())

    if isinstance(w.zero, Value):
        return _sums(product, x, w._replace(zero=0), bias) - w.zero * _sums(product, x, ones(w))
    if isinstance(x.zero, Value):
        return _sums(product, x._replace(zero=0), w, bias) - x.zero * _sums(product, ones(x), w)
    return product(x.values, w.values, bias, x.zero, w.zero)


def _multiplied(a: Value, b: Value, a_zero: Value, b_zero: Value, bias: Any = None) -> Value:
    def product(x: Value, w: Value, bias: Any, x_zero: int, w_zero: int) -> Value:
        return a.builder.matmul(x, w, bias, a_zero_point=x_zero, b_zero_point=w_zero)

    inner = a.shape[-1]
    rows = _factor(a, a_zero, (1, inner)[-a.rank :])
    return _sums(product, rows, _factor(b, b_zero, (inner, 1)[: b.rank]), bias)


def _convolved(
    method: Callable[..., Value],
    x: Value,
    w: Value,
    x_zero: Value,
    w_zero: Value,
    bias: Any,
    options: dict[str, Any],
) -> Value:
    g, extents = x.builder, x.shape[2:]
    if x_zero.constant is None:  # TOSA would pad with its own zero point
        steps = options.get("strides", 1), options.get("pads", 0), options.get("dilations", 1)
        windows = list(sliding(requested(extents, w.shape[2:], *steps, options["auto_pad"])))
        amounts = np.array([(window.before, window.after) for window in windows])
        x = g.pad(x, amounts, x_zero, axes=range(2, x.rank))
        options = options | {"pads": 0, "auto_pad": "NOTSET"}
        extents = tuple(window.extent for window in windows)

    def product(x: Value, w: Value, bias: Any, x_zero: int, w_zero: int) -> Value:
        return method(g, x, w, bias, x_zero_point=x_zero, w_zero_point=w_zero, **options)

    filter_axis = int(method is Builder.conv_transpose)
    one_filter = with_size(w.shape, filter_axis, 1) if options["group"] == 1 else w.shape
    w_zero = g.reshape(w_zero, with_size((1,) * x.rank, 1, -1))
    data = _factor(x, x_zero, (1, x.shape[1], *extents))
    return _sums(product, data, _factor(w, w_zero, one_filter), bias)


def _zero_of(n: Node, x: Stored, zero: Stored | None) -> Value:
    return n.g.const(-offset_of(x), INT8) if zero is None else signed(n, zero)


@rule_for("MatMulInteger", always=True)
def _matmul_integer(
    step: Step, a: Stored, b: Stored, a_zero: Stored | None = None, b_zero: Stored | None = None
) -> Value:
    n = step.n
    rows, columns = _zero_of(n, a, a_zero), _zero_of(n, b, b_zero)
    rows = n.g.reshape(rows, (-1, 1)) if rows.rank == 1 and rows.shape != (1,) else rows
    rows, columns = (n.g.reshape(z, ()) if z.shape == (1,) else z for z in (rows, columns))
    return _multiplied(signed(n, a), signed(n, b), rows, columns)


@rule_for("ConvInteger", always=True)
def _conv_integer(
    step: Step,
    x: Stored,
    w: Stored,
    x_zero: Stored | None = None,
    w_zero: Stored | None = None,
    **options: Any,
) -> Value:
    n = step.n
    zeros = n.g.reshape(_zero_of(n, x, x_zero), ()), _zero_of(n, w, w_zero)
    return _convolved(Builder.conv, signed(n, x), signed(n, w), *zeros, None, options)


@rule_for("Conv", "ConvTranspose")
def _conv(step: Step, x: Any, w: Any, bias: Any = None, **options: Any) -> Dual | None:
    n, is_transposed = step.n, step.n.proto.op_type == "ConvTranspose"
    data, weight = on_one_grid(x), _weight(w, int(is_transposed))
    if not (data and weight) or not (bias is None or is_constant(bias)):
        return None
    rank, groups = len(weight.values.shape), options["group"] if is_transposed else 1
    scale, zero = (np.tile(v.ravel(), groups if v.ndim else 1) for v in (weight.scale, weight.zero))
    scale = scale * data.scale
    whole, rest = _split_bias(bias, scale)
    method = Builder.conv_transpose if is_transposed else Builder.conv
    zeros = n.g.const(data.zero), n.g.const(zero)
    sums = _convolved(method, data.integers, weight.integers, *zeros, whole, options)
    upright = with_size((1,) * rank, 1, -1)
    return _scaled(
        data, sums, scale.reshape(upright), rest if rest is None else rest.reshape(upright)
    )


@rule_for("MatMul", "Gemm")
def _matmul(
    step: Step, a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, **flags: int
) -> Dual | None:
    g = step.n.g
    data, weight = on_one_grid(a), _weight(b, -2 if flags.get("transB") else -1)
    if not (data and weight and alpha > 0) or not (c is None or is_constant(c)):
        return None
    x, w = (
        transposed(form.integers, (1, 0)) if flags.get(flag) else form.integers
        for form, flag in ((data, "transA"), (weight, "transB"))
    )
    if min(x.rank, w.rank) < 2:
        return None
    scale = data.scale * weight.scale.ravel() * np.float32(alpha)
    whole, rest = _split_bias(c if beta else None, scale, beta)
    sums = _multiplied(x, w, g.const(data.zero), g.const(weight.zero.ravel()), whole)
    return _scaled(data, sums, scale.reshape((1,) * (sums.rank - 1) + (-1,)), rest)


def _weight(item: Any, axis: int) -> Affine | None:
    """8-bit weights whose scale and zero point vary with nothing but the output channel."""
    form = affine_of(item)
    if not (form and form.is_8_bit):
        return None
    fits = (not v.ndim or v.size == v.shape[axis] for v in (form.scale, form.zero))
    return form if all(fits) else None


def _split_bias(bias: Any, scale: Array, factor: float = 1) -> tuple[Array | None, Array | None]:
    """The bias in whole units of `scale`, and what is left over, if anything."""
    if bias is None:
        return None, None
    form = affine_of(bias)
    real = (form.constant(np.float64) if form else plain(bias).astype(np.float64)) * factor
    with np.errstate(all="ignore"):
        units = np.rint(real / scale)
    whole = np.where(np.abs(units) <= _MOST_BIAS, units, 0)
    rest = real - whole * scale
    return whole.astype(np.int32), rest if rest.any() else None


def _scaled(data: Affine, sums: Value, scale: Array, rest: Array | None) -> Dual:
    return dual(Affine(data.n, sums, scale, np.array(0), data.dtype, rest))
