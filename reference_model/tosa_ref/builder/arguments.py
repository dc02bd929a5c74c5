"""Checks of the builder's arguments. Most messages continue the name of an operation."""

import operator
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np

from tosa_ref.builder.value import Value
from tosa_ref.dtypes import INT32, SHAPE, Array, DType, DTypeLike, as_dtype
from tosa_ref.errors import InputError, brackets
from tosa_ref.graph import Shape

T = TypeVar("T")

# An integer, several of them, or a constant that holds them.
Integers = int | Iterable[int] | Value

# TensorProto.DataType
_ONNX_TYPES = {1: "fp32", 3: "int8", 5: "int16", 6: "int32", 7: "int64", 9: "bool", 10: "fp16"}
_ONNX_TYPES |= {16: "bf16", 17: "fp8e4m3", 19: "fp8e5m2"}


def check(condition: object, message: str, *values: Any) -> None:
    if not condition:
        shown = (brackets(value) if isinstance(value, tuple) else value for value in values)
        raise InputError(message.format(*shown))


def converted(value: Any, convert: Callable[[Any], T], needs: str) -> T:
    """`convert(value)`, which Python or NumPy may refuse in many ways."""
    try:
        return convert(value)
    except (TypeError, ValueError, LookupError, OverflowError):
        raise InputError(f"{needs}, not {reprlib.repr(value)}") from None


def known(name: str, value: Any) -> Any:
    """`value`, or its elements if it is a constant."""
    if not isinstance(value, Value):
        return value
    check(value.constant is not None, "needs {} to be a constant, not {!r}", name, value)
    return value.constant


def integers(name: str, value: Integers) -> Shape:
    def flattened(nested: Any) -> Shape:
        parts = (known(name, part) for part in np.array(nested, object).ravel())
        return _indices(item for part in parts for item in np.ravel(part).tolist())

    return converted(value, flattened, f"needs integers for {name}")


def _indices(items: Iterable[Any]) -> Shape:
    return tuple(map(operator.index, items))


def integer(name: str, value: Any) -> int:
    values = integers(name, value)
    check(len(values) == 1, "needs one integer for {}, not {}", name, values)
    return values[0]


def flag(name: str, value: Any) -> bool:
    """A bool, or 0 or 1 as in ONNX."""
    needs = f"needs {name} to be true or false"
    return converted(value, lambda given: {0: False, 1: True}[np.asarray(given).item()], needs)


def reals(name: str, value: Any) -> Array:
    needs = f"needs numbers for {name}"
    return converted(known(name, value), lambda given: np.asarray(given, np.float64), needs)


def checked_shape(name: str, sizes: Iterable[int], dtype: DType) -> Shape:
    shape = converted(sizes, _indices, f"the shape of {name!r} should be a list of integers")
    positive = min(shape, default=1) > 0 or dtype is SHAPE
    check(positive, "{!r} has the shape {}, but sizes must be at least 1", name, shape)
    return shape


def checked_dtype(dtype: Any) -> DType:
    try:
        return as_dtype(dtype)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def target_type(to: DTypeLike | int) -> DType:
    """As `checked_dtype`, or from ONNX's code."""
    try:
        if isinstance(to, int | np.integer):
            check(to in _ONNX_TYPES, "TOSA has no type like ONNX's type {}", to)
            to = _ONNX_TYPES[int(to)]
        return checked_dtype(to)
    except InputError as error:
        raise InputError(f"cannot give that type: {error.message}") from None


def per_axis(name: str, value: Integers, count: int, least: int | None = 1) -> Shape:
    """A value for each of `count` axes. One integer stands for them all."""
    values = integers(name, value)
    if isinstance(value, int | np.integer):
        values *= count
    check(len(values) == count, "needs {} values for {}, not {}", count, name, values)
    small = least is not None and min(values, default=least) < least
    check(not small, "needs {} to be at least {}, not {}", name, least, values)
    return values if least is None else _int32s(name, values)


def _int32s(name: str, values: Shape) -> Shape:
    largest = max(map(abs, values), default=0)
    check(largest <= INT32.max, "needs {} to fit int32, not {}", name, values)
    return values


def paddings(pads: Integers, count: int) -> list[tuple[int, int]]:
    """(before, after) for each axis, from: all befores and then all afters, as in ONNX; a pair for
    each axis; an amount for each axis; or one amount."""
    values = _int32s("pads", integers("pads", pads))
    if np.array(known("pads", pads), object).shape == (count, 2):
        return list(zip(values[0::2], values[1::2], strict=True))
    wrong = len(values) not in (1, count, 2 * count)
    check(not wrong, "needs {} or {} values for pads, not {}", count, 2 * count, values)
    values *= 2 * count // max(len(values), 1)
    return list(zip(values[:count], values[count:], strict=True))


def axes_of(axes: Integers, rank: int) -> Shape:
    """Distinct axes, counted from the front."""
    given = integers("axes", axes)
    for axis in given:
        check(-rank <= axis < rank, "has no axis {} in a tensor of rank {}", axis, rank)
    wrapped = tuple(axis % rank for axis in given)
    check(len(set(wrapped)) == len(wrapped), "has an axis twice in {}", given)
    return wrapped


def axis_of(axis: int, rank: int) -> int:
    return axes_of(integer("axis", axis), rank)[0]


def choice(name: str, value: object, options: Collection[str]) -> str:
    """One of `options`, in either case."""
    found = [option for option in options if option.lower() == str(value).lower()]
    check(found, "needs {} to be one of {}, not {!r}", name, ", ".join(options), value)
    return found[0]


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"cannot broadcast {' with '.join(map(brackets, shapes))}") from None


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
