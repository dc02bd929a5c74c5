"""What the lowerings of all framework operations share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from tosa_ref.builder.arguments import broadcast, check, with_size
from tosa_ref.builder.core import GraphBuilder
from tosa_ref.builder.resolve import BuildValidator, resolve
from tosa_ref.builder.value import Operand, Value, constant_values, natural_dtype, own_dtype
from tosa_ref.dtypes import BF16, BOOL, FP8E4M3, FP8E5M2, FP16, FP32, INT8, INT16, INT32, DType
from tosa_ref.errors import TosaError
from tosa_ref.graph import Shape, Tensor
from tosa_ref.target import Target

FLOATS = (FP16, BF16, FP32)
FP8S = (FP8E4M3, FP8E5M2)
INTEGERS = (INT8, INT16, INT32)
NUMBERS = INTEGERS + FLOATS
DATA = (BOOL, *NUMBERS, *FP8S)

Method = TypeVar("Method", bound=Callable[..., Any])


def operation(method: Method) -> Method:
    """A framework operation: it adds all its operators or none, and its errors bear its name."""

    @functools.wraps(method)
    def wrapper(self: "Lowering", /, *arguments: Any, **options: Any) -> Any:
        try:
            with self._transaction():
                result = method(self, *arguments, **options)
        except TosaError as error:
            if error.operator.isupper():
                error.message = f"lowers to {error.operator}, which {error.message}"
            elif error.rule and not error.operator:  # a constant beyond the level
                error.message = error.message.removeprefix("the graph ")
            error.operator, error.tensor = method.__name__, ""
            raise
        # A result must not be the variable itself, or a later assignment would change it.
        is_variable = isinstance(result, Value) and result.tensor.variable is not None
        return self._op("IDENTITY", result) if is_variable else result

    return cast(Method, wrapper)


class Lowering(GraphBuilder):
    @functools.cached_property
    def _folder(self) -> BuildValidator:
        """For operators on constants. The target will never see them, so it need not have them."""
        return BuildValidator(self._graph, Target(level=self._validator.level.name))

    def _check_size(self, shape: Shape, dtype: DType) -> None:
        """Refuse a result beyond the level before NumPy makes indices as large."""
        self._validator.check_tensor_level(Tensor("result", shape, dtype))

    def _op(
        self, op: str, *operands: Operand, dtype: DType | None = None, **attributes: Any
    ) -> Value:
        """One operator, or its result if the operands are constants and it is no larger."""
        if all(not isinstance(item, Value) or item.constant is not None for item in operands):
            node = resolve(self._folder, op, operands, attributes, dtype, None)
            if node.outputs[0].size <= sum(tensor.size for tensor in node.inputs):
                with np.errstate(all="ignore"):
                    (result,) = node.run([np.asarray(tensor.value) for tensor in node.inputs])
                return self.const(result, node.out_t)
        return self.operator(op, operands, attributes, dtype=dtype)[0]

    def _operand(
        self, name: str, item: Operand, types: Sequence[DType] = DATA, dtype: DType | None = None
    ) -> Value:
        """`item` as a Value of one of `types`. An array becomes `dtype`, or the only choice."""
        try:
            self._check_visible(item)
            if not isinstance(item, Value):
                dtype = dtype or (types[0] if len(types) == 1 else _plain_dtype([item], types))
                item = self.const(constant_values(item, dtype, name), dtype)
        except TosaError as error:
            error.message = f"has a bad operand: {error.message}"
            raise
        if item.dtype not in types:
            check(False, "needs {} to be {}, not {}", name, _either(types), item.dtype)
        return item

    def _operands(self, types: Sequence[DType], /, **items: Operand) -> list[Value]:
        """Values of one type. Arrays and numbers take that of the Values among them."""
        given = [*dict.fromkeys(item.dtype for item in items.values() if isinstance(item, Value))]
        message = "needs operands of one type, not {} and {}; cast one first"
        check(len(given) < 2, message, *given[:2])
        dtype = given[0] if given else _plain_dtype([*items.values()], types)
        return [self._operand(name, item, types, dtype) for name, item in items.items()]

    def _elementwise(self, op: str, *operands: Value, **attributes: Any) -> Value:
        """An operator on operands that broadcast as in NumPy."""
        rank = len(broadcast(*(operand.shape for operand in operands)))
        shift = [0] if op == "MUL" else []
        return self._op(op, *(self._ranked(v, rank) for v in operands), *shift, **attributes)

    def _ranked(self, x: Value, rank: int) -> Value:
        return self._reshape(x, (1,) * (rank - x.rank) + x.shape)

    def _convert(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self._op("CAST", x, dtype=dtype)

    def _wide(self, x: Value) -> Value:
        """`x` as int32 or fp32, to compute several steps with one rounding and no overflow."""
        return self._convert(x, FP32 if x.dtype.is_float else INT32)

    # Constants are rearranged by NumPy, since no operator can move int4 weights or int48 biases.

    def _reshape(self, x: Value, shape: Shape) -> Value:
        if shape == x.shape:
            return x
        if x.constant is not None:
            return self.const(x.constant.reshape(shape), x.dtype)
        return self._op("RESHAPE", x, shape)

    def _transpose(self, x: Value, perms: Shape) -> Value:
        if perms == tuple(range(x.rank)):
            return x
        if x.constant is not None:
            return self.const(x.constant.transpose(perms), x.dtype)
        return self._op("TRANSPOSE", x, perms=perms)

    def _reverse(self, x: Value, axis: int) -> Value:
        if x.constant is not None:
            return self.const(np.flip(x.constant, axis), x.dtype)
        return self._op("REVERSE", x, axis=axis)

    def _crop(self, x: Value, start: Shape, size: Shape) -> Value:
        if size == x.shape:
            return x
        if x.constant is not None:
            box = tuple(slice(first, first + n) for first, n in zip(start, size, strict=True))
            return self.const(x.constant[box], x.dtype)
        return self._op("SLICE", x, start, size)

    def _part(self, x: Value, axis: int, start: int, size: int) -> Value:
        return self._crop(x, with_size((0,) * x.rank, axis, start), with_size(x.shape, axis, size))

    def _move_axis(self, x: Value, source: int, target: int) -> Value:
        perms = [axis for axis in range(x.rank) if axis != source % x.rank]
        perms.insert(target % x.rank, source % x.rank)
        return self._transpose(x, tuple(perms))

    def _around(self, x: Value, axis: int) -> Value:
        """`x` as [all axes before, `axis`, all axes after]."""
        before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
        return self._reshape(x, (before, x.shape[axis], after))


def _plain_dtype(items: Sequence[Operand], types: Sequence[DType]) -> DType:
    """The type for arrays and numbers with no Value among them."""
    if typed := next(filter(None, map(own_dtype, items)), None):
        return typed
    natural = [natural_dtype(item) for item in items]
    return FP32 if FP32 in natural or all(dtype.is_float for dtype in types) else natural[0]


def _either(types: Sequence[DType]) -> str:
    return " or ".join(filter(None, [", ".join(map(str, types[:-1])), str(types[-1])]))
