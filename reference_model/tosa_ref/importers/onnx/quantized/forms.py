"""The forms in which floats are known as integers. Each can put itself `on` a grid of int8."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import as_type, emit, emit_broadcast
from tosa_ref.dtypes import FP32, INT8, INT32, Array
from tosa_ref.errors import UnsupportedError
from tosa_ref.importers.onnx.node import Node, require, tosa_type
from tosa_ref.importers.onnx.quantized.unsigned import Stored, Unsigned, offset_of, signed

NEGLIGIBLE = 1 / 16  # of a step: the error that an integer form may have before it is rounded

_ALL_INT8 = np.arange(INT8.min, INT8.max + 1)


def rounded(x: Array, scale: Any, zero: Any, low: int, high: int) -> Array:
    """QuantizeLinear of a constant. The division is in the type of `x`, and NaN becomes `low`."""
    with np.errstate(all="ignore"):
        steps = np.rint(x / np.asarray(scale, x.dtype)).astype(np.float32)
    return np.asarray(np.fmin(np.fmax(steps + np.asarray(zero, np.float32), low), high))


class Grid(NamedTuple):
    """The int8 `q` stands for `(q - zero) * scale`."""

    scale: float
    zero: int

    def of(self, x: Array) -> Array:
        return rounded(x, self.scale, self.zero, INT8.min, INT8.max).astype(np.int8)


@dataclass(eq=False)
class Affine:
    """`(values - zero) * scale + rest`. The three broadcast with `values`, and scales are positive.

    `zero` counts as `signed` does, and `rest` is what int32 could not hold of a bias.
    """

    n: Node
    values: Stored
    scale: Array
    zero: Array
    dtype: np.dtype[Any]  # of the floats
    rest: Array | None = None

    @property
    def integers(self) -> Value:
        return signed(self.n, self.values)

    @property
    def is_8_bit(self) -> bool:
        dtype = self.values.dtype
        return dtype is INT8 if isinstance(self.values, Value) else dtype in (np.int8, np.uint8)

    @property
    def grid(self) -> Grid | None:
        """If the whole tensor is on one."""
        if self.is_8_bit and self.scale.size == self.zero.size == 1:
            return Grid(self.scale.item(), self.zero.item())
        return None

    def centred(self) -> Value:
        """`values - zero`, as int32."""
        return self.n.g.rescale(self.integers, 1, INT32, x_zero_point=self.zero.item())

    def constant(self, dtype: type = np.float32) -> Array:
        assert isinstance(self.values, np.ndarray)
        result: Array = self.values.astype(dtype)
        result -= self.zero + offset_of(self.values)
        result *= self.scale
        return result if self.rest is None else result + self.rest.astype(dtype)

    def floats(self) -> Value | Array:
        if isinstance(self.values, np.ndarray):
            return self.constant().astype(self.dtype, copy=False)
        x = as_type(self.integers, FP32)
        x = (x - self.zero if self.zero.any() else x) * self.scale
        return as_type(x if self.rest is None else x + self.rest, tosa_type(self.dtype))

    def tabulated(self) -> "Tabulated":
        every = replace(self, values=_ALL_INT8, scale=self.scale.ravel(), zero=self.zero.ravel())
        return Tabulated(self.integers, every.constant().astype(self.dtype))

    def on(self, grid: Grid) -> Value:
        if self.grid:  # RESCALE would round halves up, and one scale is often twice another
            return self.integers if self.grid == grid else self.tabulated().on(grid)
        require(self.integers.dtype is INT32 and not self.zero.any(), "is not a sum")
        form = self if self._has_no_rest(grid) else self._with_rest_added()
        varying = [axis for axis, size in enumerate(form.scale.shape) if size > 1]
        require(len(varying) < 2 and form._has_no_rest(grid), "is not one RESCALE")
        ratio, axis = form.scale.ravel().astype(float) / grid.scale, max(varying, default=0)
        return self.n.g.rescale(form.integers, ratio, y_zero_point=grid.zero, axis=axis)

    def _has_no_rest(self, grid: Grid) -> bool:
        return self.rest is None or np.abs(self.rest).max() <= NEGLIGIBLE * grid.scale

    def _with_rest_added(self) -> "Affine":
        """A channel of tiny weights can have a bias that fills int32. Its sums make room."""
        assert self.rest is not None
        x = self.integers
        shifts = np.maximum(np.frexp(self.rest / self.scale)[1] - 30, 0)
        require(np.isfinite(self.rest).all() and shifts.max() < 32, "has too large a bias")
        scale = self.scale * np.exp2(shifts)
        whole = np.rint(self.rest / scale)
        values = emit_broadcast(
            "ARITHMETIC_RIGHT_SHIFT", x, x.builder.const(shifts)
        ) + whole.astype(np.int32)
        return replace(self, values=values, scale=scale, rest=self.rest - whole * scale)


class Tabulated(NamedTuple):
    """A function of int8, with its result for each from -128 to 127."""

    integers: Value
    levels: Array

    def on(self, grid: Grid) -> Value:
        return emit("TABLE", self.integers, grid.of(self.levels))


class Deferred(NamedTuple):
    """Operators that are added once the grid is known. They raise if they cannot reach it."""

    on: Callable[[Grid], Value]


Form = Affine | Tabulated | Deferred


@dataclass(eq=False)
class Dual:
    """`floats` is None for a constant, since weights take four times the memory as floats."""

    form: Form
    floats: Value | None


def dual(form: Affine) -> Dual:
    if isinstance(form.values, Value) and form.values.constant is not None:
        form = replace(form, values=form.values.constant)
    return Dual(form, None if isinstance(form.values, np.ndarray) else form.n.value(form.floats()))


def plain(item: Any) -> Any:
    """An item as any handler takes it."""
    if isinstance(item, Unsigned):
        raise UnsupportedError(f"is not supported for {item.dtype}")
    if (form := affine_of(item)) and item.floats is None:
        return form.floats()
    return item.floats if isinstance(item, Dual) else item


def affine_of(item: Any) -> Affine | None:
    return item.form if isinstance(item, Dual) and isinstance(item.form, Affine) else None


def on_one_grid(item: Any) -> Affine | None:
    form = affine_of(item)
    return form if form and form.grid else None


def is_constant(item: Any) -> bool:
    return isinstance(item, np.ndarray) or (isinstance(item, Dual) and item.floats is None)
