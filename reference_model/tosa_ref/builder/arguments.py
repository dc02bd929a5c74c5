"""Checks of the arguments of framework operations. Messages continue the operation's name."""

import operator
import reprlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from tosa_ref.builder.value import Value
from tosa_ref.dtypes import INT32, Array
from tosa_ref.errors import InputError, brackets
from tosa_ref.graph import Shape

# An integer, several of them, or a constant that holds them.
Integers = int | Iterable[int] | Value


def check(condition: object, message: str, *values: Any) -> None:
    if not condition:
        shown = (brackets(value) if isinstance(value, tuple) else value for value in values)
        raise InputError(message.format(*shown))


def known(name: str, value: Any) -> Any:
    """`value`, or its elements if it is a constant."""
    if not isinstance(value, Value):
        return value
    check(value.constant is not None, "needs {} to be a constant, not {!r}", name, value)
    return value.constant


def integers(name: str, value: Integers) -> Shape:
    parts = (known(name, part) for part in np.array(value, object).flat)
    try:
        return tuple(operator.index(item) for part in parts for item in np.ravel(part).tolist())
    except TypeError:
        raise InputError(f"needs integers for {name}, not {reprlib.repr(value)}") from None


def integer(name: str, value: Integers) -> int:
    values = integers(name, value)
    check(len(values) == 1, "needs one integer for {}, not {}", name, values)
    return values[0]


def flag(name: str, value: Any) -> bool:
    """A bool, or 0 or 1 as in ONNX."""
    values = np.array(value, object).ravel().tolist()
    if values not in ([0], [1]):
        raise InputError(f"needs {name} to be true or false, not {reprlib.repr(value)}")
    return bool(values[0])


def reals(name: str, value: Any) -> Array:
    try:
        return np.asarray(known(name, value), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"needs numbers for {name}, not {reprlib.repr(value)}") from None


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
    check(
        max(map(abs, values), default=0) <= INT32.max, "needs {} to fit int32, not {}", name, values
    )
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
