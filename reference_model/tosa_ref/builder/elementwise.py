"""Framework operations on each element: arithmetic, comparisons, activations and casts."""

import math
from collections.abc import Sequence

from tosa_ref.builder.arguments import broadcast, check, flag, target_type
from tosa_ref.builder.layout import Layout
from tosa_ref.builder.lowering import DATA, FLOATS, FP8S, NUMBERS, operation
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import BOOL, FP16, FP32, INT32, DType, DTypeLike


class Elementwise(Layout):
    @operation
    def add(self, a: Operand, b: Operand) -> Value:
        """`a + b`. int8 and int16 wrap around; int32 must not overflow."""
        return self._arithmetic("ADD", a=a, b=b)

    @operation
    def sub(self, a: Operand, b: Operand) -> Value:
        """`a - b`. int8 and int16 wrap around; int32 must not overflow."""
        return self._arithmetic("SUB", a=a, b=b)

    @operation
    def mul(self, a: Operand, b: Operand) -> Value:
        """`a * b`. Integers wrap around."""
        return self._arithmetic("MUL", a=a, b=b)

    @operation
    def div(self, a: Operand, b: Operand) -> Value:
        """`a / b`. Integers are rounded towards zero; floats are multiplied by a reciprocal."""
        x, y = self._operands(NUMBERS, a=a, b=b)
        if x.dtype.is_integer:
            check(y.constant is None or y.constant.all(), "divides integers by zero")
            return self._arithmetic("INTDIV", a=x, b=y)
        reciprocal = self._op("RECIPROCAL", self._wide(y))
        return self._convert(self._elementwise("MUL", self._wide(x), reciprocal), x.dtype)

    @operation
    def neg(self, x: Operand) -> Value:
        """`-x`."""
        data = self._operand("x", x, NUMBERS)
        return self._convert(self._op("NEGATE", self._computable(data), 0, 0), data.dtype)

    @operation
    def abs(self, x: Operand) -> Value:
        """The magnitude of each element."""
        return self._arithmetic("ABS", x=x)

    @operation
    def sqrt(self, x: Operand) -> Value:
        """The square root, or NaN for a negative element."""
        data = self._operand("x", x, FLOATS)
        root = self._op("RECIPROCAL", self._op("RSQRT", self._wide(data)))
        return self._convert(root, data.dtype)

    @operation
    def equal(self, a: Operand, b: Operand) -> Value:
        """Where `a` equals `b`. On Values, `==` is Python's identity and not this."""
        return self._compare("EQUAL", a, b, DATA)

    @operation
    def greater(self, a: Operand, b: Operand) -> Value:
        """`a > b`."""
        return self._compare("GREATER", a, b)

    @operation
    def greater_or_equal(self, a: Operand, b: Operand) -> Value:
        """`a >= b`."""
        return self._compare("GREATER_EQUAL", a, b)

    @operation
    def select(self, condition: Operand, x: Operand, y: Operand) -> Value:
        """`x` where `condition` holds, and `y` elsewhere, all broadcast together.

        A vector of conditions that fits the first axis and not the last one chooses whole rows.
        """
        mask, values = self._operand("condition", condition, [BOOL]), self._operands(DATA, x=x, y=y)
        shape, dtype = broadcast(values[0].shape, values[1].shape), values[0].dtype
        if len(shape) > 1 and mask.shape == shape[:1] and shape[-1] not in (1, shape[0]):
            mask = self._reshape(mask, mask.shape + (1,) * (len(shape) - 1))
        values = [self._convert(value, FP16 if dtype in FP8S else dtype) for value in values]
        return self._convert(self._elementwise("SELECT", mask, *values), dtype)

    @operation
    def relu(self, x: Operand) -> Value:
        """`max(x, 0)`."""
        return self.clip(x, 0)

    @operation
    def prelu(self, x: Operand, slope: Operand) -> Value:
        """`x * slope` where `x` is negative. A slope per NCHW channel has shape [C,1,1]."""
        data, factor = self._operands(NUMBERS, x=x, slope=slope)
        fits = broadcast(data.shape, factor.shape) == data.shape
        check(fits, "cannot broadcast the slope {} to {}", factor.shape, data.shape)
        return self.select(data < 0, data * factor, data)

    @operation
    def sigmoid(self, x: Operand) -> Value:
        """`1 / (1 + exp(-x))`."""
        return self._op("SIGMOID", self._operand("x", x, FLOATS))

    @operation
    def tanh(self, x: Operand) -> Value:
        """The hyperbolic tangent."""
        return self._op("TANH", self._operand("x", x, FLOATS))

    @operation
    def clip(self, x: Operand, min: Operand | None = None, max: Operand | None = None) -> Value:
        """`x` kept within the limits given, which may be tensors. If they cross, `max` wins."""
        given = {name: limit for name, limit in (("min", min), ("max", max)) if limit is not None}
        data, *values = self._operands(NUMBERS, x=x, **given)
        limits, dtype = dict(zip(given, values, strict=True)), data.dtype
        numbers = {
            name: float(limit.constant.item()) if dtype.is_float else limit.constant.item()
            for name, limit in limits.items()
            if limit.constant is not None and limit.tensor.size == 1 and limit.rank <= data.rank
        }
        low = numbers.get("min", -math.inf if dtype.is_float else dtype.min)
        high = numbers.get("max", math.inf if dtype.is_float else dtype.max)
        if len(numbers) == len(limits) and dtype is not INT32 and low <= high:
            return self._op("CLAMP", data, min_val=low, max_val=high)
        for name, limit in limits.items():
            data = self._arithmetic("MAXIMUM" if name == "min" else "MINIMUM", x=data, limit=limit)
        return data

    @operation
    def cast(self, x: Operand, to: DTypeLike | int, *, saturate: bool = True) -> Value:
        """`x` in another type: a name, a NumPy type or ONNX's code.

        Floats become integers by truncation, with saturation, and NaN becomes 0. With `saturate`,
        what is too large for an fp8 type becomes its largest value.
        """
        data, dtype = self._operand("x", x), target_type(to)
        check(dtype in DATA, "cannot give {}: TOSA has no cast to it", dtype)
        if data.dtype is dtype:
            return data
        if not (data.dtype.is_float or dtype.is_float):
            return self._convert(data, dtype)
        if dtype is BOOL:
            return self._op("LOGICAL_NOT", self.equal(data, 0))
        if data.dtype is BOOL:
            return self.select(data, self.const(1, dtype), 0)
        if dtype.is_integer:
            return self._convert(self._truncate(self._computable(data)), dtype)
        if data.dtype.is_float or dtype in FP8S:
            data = self._convert(data, FP32)  # the only type with casts to and from all floats
        if dtype in FP8S and flag("saturate", saturate):
            data = self.clip(data, -dtype.normal_max, dtype.normal_max)
        return self._convert(data, dtype)

    def _truncate(self, x: Value) -> Value:
        """CAST rounds to nearest, and is unpredictable for NaN."""
        positive = self._op("FLOOR", self._op("MAXIMUM", x, 0, nan_mode="IGNORE"))
        negative = self._op("CEIL", self._op("MINIMUM", x, 0, nan_mode="IGNORE"))
        return positive + negative

    def _computable(self, x: Value) -> Value:
        """`x` in a type that TOSA's arithmetic takes."""
        return x if x.dtype in FLOATS else self._wide(x)

    def _arithmetic(self, op: str, /, **operands: Operand) -> Value:
        values = self._operands(NUMBERS, **operands)
        return self._convert(self._elementwise(op, *map(self._computable, values)), values[0].dtype)

    def _compare(self, op: str, a: Operand, b: Operand, types: Sequence[DType] = NUMBERS) -> Value:
        return self._elementwise(op, *map(self._computable, self._operands(types, a=a, b=b)))
