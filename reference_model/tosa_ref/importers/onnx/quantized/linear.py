"""Into and out of integers: QuantizeLinear, DequantizeLinear, and casts of unsigned types."""

import math
from contextlib import suppress
from typing import Any

import ml_dtypes
import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.arguments import axis_of, with_size
from tosa_ref.builder.lowerings.exact import quotient
from tosa_ref.builder.lowerings.operation import FP8S
from tosa_ref.builder.lowerings.steps import as_type, emit, emit_broadcast, ranked
from tosa_ref.dtypes import FP32, INT32, Array, DType
from tosa_ref.errors import TosaError, brackets
from tosa_ref.graph import Shape
from tosa_ref.importers.onnx.handlers.reductions import along
from tosa_ref.importers.onnx.node import Node, numpy_type, require, tosa_type, type_of
from tosa_ref.importers.onnx.quantized.forms import (
    Affine,
    Dual,
    Grid,
    dual,
    is_constant,
    plain,
    rounded,
)
from tosa_ref.importers.onnx.quantized.rules import Step, rule_for
from tosa_ref.importers.onnx.quantized.unsigned import (
    SIGNED,
    Stored,
    Unsigned,
    is_unsigned,
    offset_of,
    signed,
    unsigned,
)


@rule_for("DequantizeLinear", always=True)
def _dequantize(
    step: Step,
    x: Stored,
    scale: Any,
    zero: Stored | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Dual | Value | Array:
    n, scale = step.n, plain(scale)
    dtype = numpy_type(output_dtype) if output_dtype else type_of(scale)
    zero = np.zeros((), _own_type(x)) if zero is None else zero
    require(offset_of(zero) == offset_of(x), "needs a zero point of the type {}", _own_type(x))
    x, zero = _widened(x), _widened(zero)
    scale, zero = (_spread(n, item, x.shape, axis, block_size) for item in (scale, zero))
    if isinstance(scale, np.ndarray) and isinstance(zero, np.ndarray) and zero.dtype.kind in "iu":
        zeros = zero.astype(np.int64) - offset_of(x)
        form = Affine(n, x, _compact(scale.astype(np.float32)), _compact(zeros), dtype)
        return dual(form) if _is_usable(scale) and not block_size else form.floats()
    values, middle = (as_type(signed(n, item), FP32) for item in (x, zero))
    centred = values - middle if middle.constant is None or middle.constant.any() else values
    return as_type(centred * as_type(n.value(scale), FP32), tosa_type(dtype))


@rule_for("QuantizeLinear", always=True)
def _quantize(
    step: Step,
    x: Any,
    scale: Any,
    zero: Stored | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Stored:
    n, scale = step.n, plain(scale)
    zero = np.zeros((), numpy_type(output_dtype or 2)) if zero is None else zero
    dtype, work = _own_type(zero), numpy_type(precision) if precision else type_of(scale)
    floats = plain(x)
    scale, zero = (_spread(n, item, floats.shape, axis, block_size) for item in (scale, zero))
    known = isinstance(scale, np.ndarray) and isinstance(zero, np.ndarray)
    if known and is_constant(x) and "int" in dtype.name:
        limits = ml_dtypes.iinfo(dtype)
        return rounded(floats.astype(work), scale, zero, limits.min, limits.max).astype(dtype)
    result = None
    if known and isinstance(x, Dual) and dtype in (np.int8, np.uint8):
        result = _from_integers(x, scale, zero)
    if result is None:
        a, b = (as_type(n.value(item), tosa_type(work)) for item in (floats, scale))
        result = _shifted(as_type(a / b, FP32), signed(n, zero), saturate)
    return unsigned(result) if dtype in SIGNED else result


@rule_for("DynamicQuantizeLinear", always=True)
def _dynamic_quantize(step: Step, x: Any) -> tuple[Stored, ...]:
    return dynamically_quantized(step.n, step.n.value(plain(x)))


def dynamically_quantized(n: Node, data: Value) -> tuple[Stored, Value, Stored]:
    """With its scale and zero point. ONNX's body would divide every element exactly."""
    g = n.g
    axes = range(data.rank)[::-1]
    low = g.clip(g.reshape(along("REDUCE_MIN", data, axes), ()), max=0)
    high = g.clip(g.reshape(along("REDUCE_MAX", data, axes), ()), min=0)
    scale = g.select(high == low, 1, quotient(high - low, g.const(255.0)))
    zero = _shifted(quotient(-low, scale), signed(n, np.zeros((), np.uint8)))
    return unsigned(_shifted(data / scale, zero)), scale, unsigned(zero)


@rule_for("Cast", always=True)
def _cast(step: Step, x: Any, *, to: int, **options: Any) -> Any:
    n, dtype = step.n, numpy_type(to)
    if isinstance(x, Dual):  # PyTorch's exporter casts floats to the type that they have
        return x if x.floats is not None and x.floats.dtype.numpy == dtype else None
    if isinstance(x, np.ndarray) or not (is_unsigned(x) or dtype in SIGNED):
        return None
    if isinstance(x, Unsigned):
        if x.dtype == dtype:
            return x
        x = as_type(x.signed, INT32) + offset_of(x)
    if dtype not in SIGNED:
        return step.ordinary([x])[0]
    bits = as_type(n.g.cast(x, INT32), SIGNED[dtype])
    return unsigned(emit("BITWISE_XOR", bits, bits.dtype.min))


@rule_for("CastLike")
def _cast_like(step: Step, x: Any, like: Any, **options: Any) -> Array | None:
    """Of a constant, as for a zero point that is left out."""
    return x.astype(like.dtype) if isinstance(x, np.ndarray) and is_unsigned(like) else None


def _own_type(item: Stored) -> np.dtype[Any]:
    return item.dtype.numpy if isinstance(item, Value) else item.dtype


def _widened(item: Stored) -> Stored:
    """Constants of fewer than 8 bits, in a type that TOSA has."""
    if isinstance(item, np.ndarray) and item.dtype.kind == "V":
        if "int" in item.dtype.name:
            return item.astype(np.int8)
        if item.dtype not in (dtype.numpy for dtype in FP8S):
            return item.astype(np.float32)
    return item


def _spread(n: Node, item: Any, shape: Shape, axis: int, block_size: int) -> Any:
    """A scale or zero point, ready to broadcast with a tensor of `shape`."""
    if isinstance(item, Unsigned):
        return Unsigned(_spread(n, item.signed, shape, axis, block_size))
    is_array = isinstance(item, np.ndarray)
    if math.prod(item.shape) == 1:
        return item.reshape(()) if is_array else n.g.reshape(item, ())
    axis = axis_of(axis, len(shape))
    size = shape[axis]
    wanted = with_size(shape, axis, -(-size // block_size)) if block_size else (size,)
    message = "needs scales and zero points of the shape {}, not {}"
    require(item.shape == wanted, message, brackets(wanted), brackets(item.shape))
    if block_size:
        blocks = np.arange(size) // block_size
        return item.take(blocks, axis) if is_array else n.g.gather(item, blocks, axis)
    upright = with_size((1,) * len(shape), axis, size)
    return item.reshape(upright) if is_array else n.g.reshape(item, upright)


def _compact(values: Array) -> Array:
    return np.asarray(values.flat[0] if (values == values.flat[0]).all() else values)


def _is_usable(scale: Array) -> bool:
    return bool(((scale > 0) & np.isfinite(scale)).all())


def _from_integers(x: Dual, scale: Array, zero: Any) -> Value | None:
    if scale.size == zero.size == 1 and _is_usable(scale):
        with suppress(TosaError):  # the floats can do what the integers cannot
            return x.form.on(Grid(float(scale), int(zero) - offset_of(zero)))
    return None


def _shifted(steps: Value, zero: Value, saturate: int = 1) -> Value:
    """`steps`, rounded to even, plus `zero`, and saturated to its type."""
    g = steps.builder
    dtype: DType = zero.dtype
    middle = as_type(zero, FP32)
    if dtype.is_float:  # adding 0 would lose the sign of -0
        is_zero = middle.constant is not None and not middle.constant.any()
        return g.cast(steps if is_zero else steps + middle, dtype, saturate=bool(saturate))
    require(dtype is not INT32, "cannot give int32")
    low = ranked(dtype.min - middle, steps.rank)
    steps = emit("MAXIMUM", steps, low, nan_mode="IGNORE")  # CAST has no result for NaN
    steps = emit_broadcast("MINIMUM", steps, dtype.max - middle)
    return as_type(as_type(steps, INT32) + as_type(zero, INT32), dtype)
