"""Shape operators. Validation computes their results, so these can size other tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosa_ref.dtypes import INT64, SHAPE, Array
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops.attributes import flag, integer
from tosa_ref.ops.checks import Demand, error_if, require
from tosa_ref.ops.families import check_axis, values_of
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import (
    BLOCKS,
    BOOLS,
    DRAFT,
    FLOATS,
    FP8S,
    INT64S,
    INTS,
    Argument,
    Row,
    Signature,
    count,
    deduced,
    extended,
    rows,
    shape,
    tensor,
)

_TYPES = rows("EXT-SHAPE", "", since=DRAFT)


def _signature(*inputs: Argument) -> Signature:
    return Signature(inputs, [shape("output")], _TYPES)


def _check_lengths(input1: Shape, input2: Shape) -> None:
    message = "needs shapes of one length, not {} and {}"
    error_if(len(input1) != len(input2), "length-mismatch", message, input1, input2)


def _at_least(value: int, least: int) -> int:
    require(value >= least, "operand-range", "needs a value of at least {}, not {}", least, value)
    return value


class ShapeOperator(GraphNode):
    """`compute` works on Python's integers, and makes all the checks."""

    compute: Callable[..., Sequence[int]]

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        (values,) = self._result(*map(values_of, inputs))
        return [Tensor(self.outputs[0].name, values.shape, SHAPE, values)]

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        longest = max(operand.size for operand in (*inputs, *self.outputs))
        return [Demand(longest, "max_shape_len", "max-shape-len", "a shape length")]

    def eval(self, *inputs: Array) -> list[Array]:
        return self._result(*(tuple(values.tolist()) for values in inputs))

    def _result(self, *inputs: Shape) -> list[Array]:
        values = self.compute(*inputs)
        fits = all(INT64.min <= value <= INT64.max for value in values)
        require(fits, "overflow", "gives {}, which overflows int64", values)
        return [np.array(values, SHAPE.numpy)]


class BinaryShape(ShapeOperator):
    signature = _signature(shape("input1"), shape("input2"))
    function: Callable[[int, int], int]

    def compute(self, input1: Shape, input2: Shape) -> list[int]:
        _check_lengths(input1, input2)
        return list(map(self.function, input1, input2))


class AddShape(BinaryShape):
    op = "ADD_SHAPE"
    function = staticmethod(lambda a, b: a + b)


class SubShape(BinaryShape):
    op = "SUB_SHAPE"
    function = staticmethod(lambda a, b: a - b)


class MulShape(BinaryShape):
    op = "MUL_SHAPE"
    function = staticmethod(lambda a, b: a * b)


class MaxShape(BinaryShape):
    op = "MAX_SHAPE"
    function = staticmethod(max)


class MinShape(BinaryShape):
    op = "MIN_SHAPE"
    function = staticmethod(min)


class DivFloorShape(BinaryShape):
    op = "DIV_FLOOR_SHAPE"
    function = staticmethod(lambda a, b: _at_least(a, 0) // _at_least(b, 1))


class DivCeilShape(BinaryShape):
    op = "DIV_CEIL_SHAPE"
    function = staticmethod(lambda a, b: -(-_at_least(a, 0) // _at_least(b, 1)))


class ModShape(BinaryShape):
    op = "MOD_SHAPE"
    function = staticmethod(lambda a, b: _at_least(a, 0) % _at_least(b, 1))


class Exp2Shape(ShapeOperator):
    op = "EXP2_SHAPE"
    signature = _signature(shape("input"))

    def compute(self, input: Shape) -> list[int]:
        limit = self.context.level.max_log2_size
        message = "has the exponents {}, and the level needs them below {}"
        require(max(input, default=0) < limit, "operand-range", message, input, limit)
        return [1 << _at_least(value, 0) for value in input]


class Log2FloorShape(ShapeOperator):
    op = "LOG2_FLOOR_SHAPE"
    signature = Exp2Shape.signature

    def compute(self, input: Shape) -> list[int]:
        return [_at_least(value, 1).bit_length() - 1 for value in input]


class Log2CeilShape(ShapeOperator):
    op = "LOG2_CEIL_SHAPE"
    signature = Exp2Shape.signature

    def compute(self, input: Shape) -> list[int]:
        return [(_at_least(value, 1) - 1).bit_length() for value in input]


class ConcatShape(ShapeOperator):
    op = "CONCAT_SHAPE"
    signature = _signature(shape("input")._replace(variadic=True))

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.dynamic = self.waits

    def compute(self, *input: Shape) -> list[int]:
        error_if(not input, "input-count", "needs at least one input")
        error_if(not all(input), "shape-empty", "cannot take an empty shape")
        return [value for part in input for value in part]


class SliceShape(ShapeOperator):
    op = "SLICE_SHAPE"
    signature = _signature(shape("input"), count("start"), count("size"))

    def compute(self, input: Shape, start: Shape, size: Shape) -> Shape:
        (first,), (length,) = start, size
        error_if(length < 1, "size-positive", "needs a positive size, not {}", length)
        error_if(first < 0, "start-negative", "has the negative start {}", first)
        outside = first + length > len(input)
        error_if(outside, "slice-bounds", "cannot take {} at {} of {}", length, first, input)
        return input[first : first + length]


class AssertEqualShape(ShapeOperator):
    op = "ASSERT_EQUAL_SHAPE"
    signature = Signature(BinaryShape.signature.inputs, [], _TYPES)
    has_effects = True
    allow_broadcast = flag()

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        return self._result(*map(values_of, inputs))

    def _result(self, *inputs: Shape) -> list[Any]:
        _check_lengths(*inputs)
        pairs = zip(*inputs, strict=True)
        differ = any(a != b and not (self.allow_broadcast and 1 in (a, b)) for a, b in pairs)
        error_if(differ, "shapes-differ", "finds that {} does not match {}", *inputs)
        return []


def _dim_types() -> list[Row]:
    bare = deduced("fp6e3m2", "fp6e2m3", "fp4e2m1", "mxint8", "fp8ue8m0")
    return extended(BOOLS + INTS + FLOATS + FP8S + INT64S + bare, "EXT-SHAPE") + BLOCKS


class Dim(GraphNode):
    op = "DIM"
    signature = Signature(
        [tensor("input1", "in_t", min_rank=1)], [shape("output")], [], draft=_dim_types
    )
    axis = integer()

    def check_tensor_attributes(self, input1: Tensor) -> list[Tensor]:
        check_axis(self.axis, input1)
        return [Tensor(self.outputs[0].name, (1,), SHAPE, self.eval(input1)[0])]

    def eval(self, input1: Array | Tensor) -> list[Array]:
        return [np.array([input1.shape[self.axis]], SHAPE.numpy)]
