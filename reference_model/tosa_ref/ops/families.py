"""Signatures, checks and base classes that several chapters share."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from tosa_ref.dtypes import INT8, Array
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.checks import error_if
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import fp64
from tosa_ref.ops.signature import FLOATS, Row, Signature, T, tensor


def unary(types: Sequence[Row], name: str = "input1") -> Signature:
    return Signature([tensor(name, T)], [tensor("output", T)], types)


def binary(types: Sequence[Row]) -> Signature:
    return Signature([tensor("input1", T), tensor("input2", T)], [tensor("output", T)], types)


def check_axis(axis: int, operand: Tensor) -> None:
    message = "has axis {}, outside the shape {}"
    error_if(not 0 <= axis < operand.rank, "axis-range", message, axis, operand.shape)


def check_zero_point(name: str, zero_point: Tensor) -> None:
    if zero_point.value is not None and zero_point.dtype is not INT8:
        value, rule = zero_point.value.item(), f"{name.lower().replace('_', '-')}-nonzero"
        error_if(value != 0, rule, "has {} {}, but only int8 may have a zero point", name, value)


def check_dimension(name: str, **sizes: int) -> None:
    """Operands whose shapes have the same letter in the specification must agree on it."""
    if len(set(sizes.values())) > 1:
        found = " and ".join(f"{size} in {operand}" for operand, size in sizes.items())
        error_if(True, f"{name}-mismatch", "needs one size for its {}, not {}", name, found)


def values_of(operand: Tensor) -> Shape:
    """The values of an operand that sizes the output. Validation waits until they are known."""
    assert operand.value is not None
    return tuple(operand.value.tolist())


def broadcast_shape(shape1: Shape, shape2: Shape) -> Shape:
    if shape1 == shape2:
        return shape1
    message = "needs operands of equal rank, not {} and {}; RESHAPE one first"
    error_if(len(shape1) != len(shape2), "rank-mismatch", message, shape1, shape2)
    clash = any(a != b and a != 1 and b != 1 for a, b in zip(shape1, shape2, strict=True))
    error_if(clash, "broadcast", "cannot broadcast {} with {}", shape1, shape2)
    return tuple(map(max, shape1, shape2))


class Elementwise(GraphNode):
    """The result has the broadcast shape of the data operands."""

    part_size = 1 << 19

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        shape = inputs[0].shape
        for argument, operand in zip(self.signature.inputs[1:], inputs[1:], strict=True):
            if not argument.constant:
                shape = broadcast_shape(shape, operand.shape)
        return [self.output(shape)]

    @property
    def any_layout(self) -> bool:
        return not (self.in_t.element or self.out_t.element)  # blocks lie along the last axis

    @property
    def independent_axes(self) -> int:
        return self.outputs[0].rank if self.any_layout and not self.copies else 0

    def interval(self, *inputs: Interval) -> Intervals:
        return intervals.pointwise(self, *inputs)


class Ufunc(Elementwise):
    """An operator that is exactly one of NumPy's."""

    ufunc: ClassVar[np.ufunc]

    def eval(self, *inputs: Array) -> list[Array]:
        return [self.ufunc(*inputs)]


class FloatFunction(Elementwise):
    """A function of one float, computed in fp64."""

    signature = unary(FLOATS)
    fixes_special_values = True
    part_size = 1 << 16
    function: Callable[[Array], Array]
    interval = intervals.monotone

    def eval(self, input1: Array) -> list[Array]:
        return [self.function(fp64(input1))]
