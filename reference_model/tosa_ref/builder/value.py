"""Value: a tensor of a graph that is being built."""

import reprlib
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tosa_ref.dtypes import BOOL, FP32, INT32, Array, DType, as_dtype
from tosa_ref.errors import InputError
from tosa_ref.graph import Block, Shape, Tensor
from tosa_ref.inputs import as_array, fitted_values

if TYPE_CHECKING:
    from tosa_ref.builder import Builder
    from tosa_ref.builder.core import GraphBuilder


class Value:
    """`block` is where it is computed. A constant or a variable joins each block that uses it."""

    __array_ufunc__ = None  # so that `array + value` comes here, and not element by element

    def __init__(self, builder: "GraphBuilder", tensor: Tensor, block: Block | None) -> None:
        self.builder = builder
        self.tensor = tensor
        self.block = block

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return self.tensor.rank

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def constant(self) -> Array | None:
        """The elements, if this is a constant."""
        return self.tensor.value if self.tensor.variable is None else None

    def __repr__(self) -> str:
        return f"<Value {self.name!r} {self.tensor.type}>"

    def __bool__(self) -> bool:
        if self.dtype is BOOL:  # `if x > 0` would silently take the first branch
            raise InputError(f"Python cannot branch on {self!r}: use select, cond or while_loop")
        return True

    @property
    def _operations(self) -> "Builder":
        return cast("Builder", self.builder)

    def __neg__(self) -> "Value":
        return self._operations.neg(self)

    def __add__(self, other: "Operand") -> "Value":
        return self._operations.add(self, other)

    def __radd__(self, other: "Operand") -> "Value":
        return self._operations.add(other, self)

    def __sub__(self, other: "Operand") -> "Value":
        return self._operations.sub(self, other)

    def __rsub__(self, other: "Operand") -> "Value":
        return self._operations.sub(other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return self._operations.mul(self, other)

    def __rmul__(self, other: "Operand") -> "Value":
        return self._operations.mul(other, self)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._operations.div(self, other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return self._operations.div(other, self)

    def __matmul__(self, other: "Operand") -> "Value":
        return self._operations.matmul(self, other)

    def __rmatmul__(self, other: "Operand") -> "Value":
        return self._operations.matmul(other, self)

    def __pow__(self, other: "Operand") -> "Value":
        return self._operations.pow(self, other)

    def __rpow__(self, other: "Operand") -> "Value":
        return self._operations.pow(other, self)

    def __gt__(self, other: "Operand") -> "Value":
        return self._operations.greater(self, other)

    def __ge__(self, other: "Operand") -> "Value":
        return self._operations.greater_or_equal(self, other)

    def __lt__(self, other: "Operand") -> "Value":
        return self._operations.greater(other, self)

    def __le__(self, other: "Operand") -> "Value":
        return self._operations.greater_or_equal(other, self)


# A Value, or what can become a constant: an array, a number or nested lists of them.
Operand = Value | Any


def own_dtype(operand: Operand) -> DType | None:
    """The TOSA type that an operand has already. Lists, numbers, int64 and float64 have none."""
    if isinstance(operand, Value):
        return operand.dtype
    if not isinstance(operand, np.ndarray | np.generic) or operand.dtype == np.int64:
        return None
    try:
        return as_dtype(operand.dtype)
    except ValueError:
        return None


def natural_dtype(operand: Operand) -> DType:
    """The type of a constant that nothing else decides."""
    if dtype := own_dtype(operand):
        return dtype
    return {"b": BOOL, "f": FP32}.get(as_array("a constant", operand).dtype.kind, INT32)


def constant_values(values: Any, dtype: DType, name: str, unsigned: bool = False) -> Array:
    """A private, read-only copy in `dtype`. Floats may be rounded; nothing else may be lost."""
    array = as_array(name, values)
    if array.dtype == object:
        raise InputError(f"{name!r} needs numbers, not {reprlib.repr(values)}")
    if (
        array.dtype != dtype.numpy
        and array.dtype.kind in "biufV"
        and array.dtype.type is not np.void
    ):
        floats = dtype.is_float or dtype.element
        exact = floats or not array.size or (dtype is BOOL and np.isin(array, (0, 1)).all())
        array = array.astype(np.float64 if floats else dtype.numpy) if exact else array
    fitted = np.array(fitted_values(array, Tensor(name, array.shape, dtype), "it", unsigned))
    fitted.flags.writeable = False
    return fitted


def checked_dtype(dtype: Any) -> DType:
    try:
        return as_dtype(dtype)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
