"""Framework operations on each element: arithmetic, comparisons, activations and casts."""

import math
from collections.abc import Sequence

from tosa_ref.builder.arguments import broadcast, check, flag, target_type
from tosa_ref.builder.graph_builder import GraphBuilder
from tosa_ref.builder.lowerings.exact import quotient, root
from tosa_ref.builder.lowerings.operation import (
    DATA,
    FLOATS,
    FP8S,
    NUMBERS,
    operand,
    operands,
    operation,
)
from tosa_ref.builder.lowerings.steps import (
    as_type,
    computable,
    emit,
    emit_broadcast,
    widened,
)
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import BOOL, FP16, FP32, INT32, INT64, DType, DTypeLike


@operation
def add(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a + b`. int8 and int16 wrap around; int32 must not overflow."""
    return _arithmetic(g, "ADD", a=a, b=b)


@operation
def sub(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a - b`. int8 and int16 wrap around; int32 must not overflow."""
    return _arithmetic(g, "SUB", a=a, b=b)


@operation
def mul(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a * b`. Integers wrap around."""
    return _arithmetic(g, "MUL", a=a, b=b)


@operation
def div(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a / b`. Integers are rounded towards zero; floats are multiplied by a reciprocal."""
    x, y = operands(g, NUMBERS, a=a, b=b)
    if x.dtype.is_integer:
        check(y.constant is None or y.constant.all(), "divides integers by zero")
        return _arithmetic(g, "INTDIV", a=x, b=y)
    if g.workspace.exact:
        return as_type(quotient(widened(x), widened(y)), x.dtype)
    reciprocal = emit("RECIPROCAL", widened(y))
    return as_type(emit_broadcast("MUL", widened(x), reciprocal), x.dtype)


@operation
def neg(g: GraphBuilder, x: Operand) -> Value:
    """`-x`."""
    data = operand(g, "x", x, NUMBERS)
    return as_type(emit("NEGATE", computable(data), 0, 0), data.dtype)


@operation
def abs(g: GraphBuilder, x: Operand) -> Value:
    """The magnitude of each element."""
    return _arithmetic(g, "ABS", x=x)


@operation
def sqrt(g: GraphBuilder, x: Operand) -> Value:
    """The square root, or NaN for a negative element."""
    data = operand(g, "x", x, FLOATS)
    if g.workspace.exact:
        return as_type(root(widened(data)), data.dtype)
    return as_type(emit("RECIPROCAL", emit("RSQRT", widened(data))), data.dtype)


@operation
def equal(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a == b`."""
    return _compare(g, "EQUAL", a, b, DATA)


@operation
def greater(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a > b`."""
    return _compare(g, "GREATER", a, b)


@operation
def greater_or_equal(g: GraphBuilder, a: Operand, b: Operand) -> Value:
    """`a >= b`."""
    return _compare(g, "GREATER_EQUAL", a, b)


@operation
def select(g: GraphBuilder, condition: Operand, x: Operand, y: Operand) -> Value:
    """`x` where `condition` holds, and `y` elsewhere, all broadcast together as in NumPy."""
    mask, values = operand(g, "condition", condition, [BOOL]), operands(g, DATA, x=x, y=y)
    dtype = values[0].dtype
    values = [as_type(value, FP16 if dtype in FP8S else dtype) for value in values]
    return as_type(emit_broadcast("SELECT", mask, *values), dtype)


@operation
def relu(g: GraphBuilder, x: Operand) -> Value:
    """`max(x, 0)`."""
    return clip(g, x, 0)


@operation
def prelu(g: GraphBuilder, x: Operand, slope: Operand) -> Value:
    """`x * slope` where `x` is negative. A slope per NCHW channel has shape [C,1,1]."""
    data, factor = operands(g, NUMBERS, x=x, slope=slope)
    fits = broadcast(data.shape, factor.shape) == data.shape
    check(fits, "cannot broadcast the slope {} to {}", factor.shape, data.shape)
    return select(g, data < 0, data * factor, data)


@operation
def sigmoid(g: GraphBuilder, x: Operand) -> Value:
    """`1 / (1 + exp(-x))`."""
    return emit("SIGMOID", operand(g, "x", x, FLOATS))


@operation
def tanh(g: GraphBuilder, x: Operand) -> Value:
    """The hyperbolic tangent."""
    return emit("TANH", operand(g, "x", x, FLOATS))


@operation
def clip(
    g: GraphBuilder, x: Operand, min: Operand | None = None, max: Operand | None = None
) -> Value:
    """`x` kept within the limits given, which may be tensors. If they cross, `max` wins."""
    given = {name: limit for name, limit in (("min", min), ("max", max)) if limit is not None}
    data, *values = operands(g, NUMBERS, x=x, **given)
    limits, dtype = dict(zip(given, values, strict=True)), data.dtype
    numbers = {
        name: float(limit.constant.item()) if dtype.is_float else limit.constant.item()
        for name, limit in limits.items()
        if limit.constant is not None and limit.tensor.size == 1 and limit.rank <= data.rank
    }
    low = numbers.get("min", -math.inf if dtype.is_float else dtype.min)
    high = numbers.get("max", math.inf if dtype.is_float else dtype.max)
    if len(numbers) == len(limits) and dtype is not INT32 and low <= high:
        return emit("CLAMP", data, min_val=low, max_val=high)
    for name, limit in limits.items():
        data = _arithmetic(g, "MAXIMUM" if name == "min" else "MINIMUM", x=data, limit=limit)
    return data


@operation
def cast(g: GraphBuilder, x: Operand, to: DTypeLike | int, *, saturate: bool = True) -> Value:
    """`x` in another type: a name, a NumPy type or ONNX's code.

    Floats become integers by truncation, with saturation, and NaN becomes 0. With `saturate`,
    what is too large for an fp8 type becomes its largest value.
    """
    data, dtype = operand(g, "x", x, (*DATA, INT64)), target_type(to)
    check(dtype in (*DATA, INT64), "cannot give {}: TOSA has no cast to it", dtype)
    if data.dtype is dtype:
        return data
    if INT64 in (data.dtype, dtype):
        floats = data.dtype.is_float or dtype.is_float
        check(not floats, "cannot turn {} into {}; go by way of int32", data.dtype, dtype)
        data = data if dtype is BOOL else as_type(data, INT32)
    if not (data.dtype.is_float or dtype.is_float):
        return as_type(data, dtype)
    if dtype is BOOL:
        return emit("LOGICAL_NOT", equal(g, data, 0))
    if data.dtype is BOOL:
        return select(g, data, g.const(1, dtype), 0)
    if dtype.is_integer:
        return as_type(_truncate(computable(data)), dtype)
    if data.dtype.is_float or dtype in FP8S:
        data = as_type(data, FP32)  # the only type with casts to and from all floats
    if dtype in FP8S and flag("saturate", saturate):
        data = clip(g, data, -dtype.normal_max, dtype.normal_max)
    return as_type(data, dtype)


def _truncate(x: Value) -> Value:
    """CAST rounds to nearest, and is unpredictable for NaN."""
    positive = emit("FLOOR", emit("MAXIMUM", x, 0, nan_mode="IGNORE"))
    negative = emit("CEIL", emit("MINIMUM", x, 0, nan_mode="IGNORE"))
    return positive + negative


def _arithmetic(g: GraphBuilder, op: str, /, **items: Operand) -> Value:
    values = operands(g, NUMBERS, **items)
    return as_type(emit_broadcast(op, *map(computable, values)), values[0].dtype)


def _compare(
    g: GraphBuilder, op: str, a: Operand, b: Operand, types: Sequence[DType] = NUMBERS
) -> Value:
    return emit_broadcast(op, *map(computable, operands(g, types, a=a, b=b)))
