"""Reduction operators, ARGMAX and ARGMIN."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops import accuracy, intervals, numerics
from tosa_ref.ops.attributes import integer, nan_propagation_mode
from tosa_ref.ops.families import check_axis
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import comparable
from tosa_ref.ops.signature import (
    BOOLS,
    FLOATS,
    FP8S,
    INT64S,
    INTS,
    Row,
    Signature,
    T,
    extended,
    paired,
    rows,
    tensor,
)


def _signature(types: Sequence[Row], columns: str = "") -> Signature:
    data, output = tensor("input", T, min_rank=1), tensor("output", T, min_rank=1)
    return Signature([data], [output], types, columns)


class Reduction(GraphNode):
    axis = integer()
    part_size = 1 << 18

    def check_tensor_attributes(self, input: Tensor) -> list[Tensor]:
        check_axis(self.axis, input)
        return [self.output(1 if i == self.axis else size for i, size in enumerate(input.shape))]

    def reduce(self, ufunc: np.ufunc, values: Array) -> list[Array]:
        return [ufunc.reduce(values, self.axis, keepdims=True)]

    def extremum(self, ufunc: np.ufunc, values: Array) -> list[Array]:
        """Of +0 and -0, the first wins."""
        (result,) = self.reduce(ufunc, values)
        if result.dtype.kind != "f" or result.all():
            return [result]
        first = (values == 0).argmax(self.axis, keepdims=True)
        return [numerics.settle_zeros(result, np.take_along_axis(values, first, self.axis))]

    @property
    def any_layout(self) -> bool:
        return True

    @property
    def independent_axes(self) -> int:
        return self.axis


class ReduceAll(Reduction):
    op = "REDUCE_ALL"
    signature = _signature(BOOLS)
    interval = intervals.increasing

    def eval(self, input: Array) -> list[Array]:
        return self.reduce(np.logical_and, input)


class ReduceAny(Reduction):
    op = "REDUCE_ANY"
    signature = _signature(BOOLS)
    interval = intervals.increasing

    def eval(self, input: Array) -> list[Array]:
        return self.reduce(np.logical_or, input)


class ReduceMax(Reduction):
    op = "REDUCE_MAX"
    keeps_scale = True
    signature = _signature(INTS + FLOATS + INT64S)
    nan_mode = nan_propagation_mode()
    interval = intervals.increasing

    def eval(self, input: Array) -> list[Array]:
        return self.extremum(numerics.maximum(self.nan_mode), comparable(input, self.nan_mode))


class ReduceMin(Reduction):
    op = "REDUCE_MIN"
    keeps_scale = True
    signature = _signature(INTS + FLOATS + INT64S)
    nan_mode = nan_propagation_mode()
    interval = intervals.increasing

    def eval(self, input: Array) -> list[Array]:
        values = np.flip(comparable(input, self.nan_mode), self.axis)  # the last of equals wins
        return self.extremum(numerics.minimum(self.nan_mode), values)


class ReduceProduct(Reduction):
    op = "REDUCE_PRODUCT"
    signature = _signature(FLOATS)
    interval = intervals.multilinear

    def eval(self, input: Array) -> list[Array]:
        return self.reduce(np.multiply, numerics.fp64(input))

    def accuracy(self, spec: str) -> accuracy.Rule:
        return accuracy.ReduceProduct(self.inputs[0].shape[self.axis])

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        return self.eval(np.maximum(np.abs(inputs[0]), 1))


class ReduceSum(Reduction):
    op = "REDUCE_SUM"
    keeps_scale = True
    signature = _signature(
        rows("PRO-INT", "int32 int32")
        + rows("PRO-FP", "fp16 fp16", "fp32 fp32")
        + rows("EXT-BF16", "bf16 fp32")
        + paired(INT64S, after="same"),
        columns="in_out_t acc_t",
    )
    interval = intervals.increasing

    def eval(self, input: Array) -> list[Array]:
        if self.in_t.is_float:
            # NumPy's order of adding depends on the memory layout, and the result must not.
            terms = input.swapaxes(self.axis, -1).astype(np.float64, order="C")
            return [np.add.reduce(terms, -1, keepdims=True, initial=0.0).swapaxes(self.axis, -1)]
        if numerics.largest(input) * self.dot_length > self.in_t.max:
            # Up to the first overflow, these are the sums that each term is added to.
            before = input.cumsum(self.axis, input.dtype) - input
            numerics.apply_add(before, input, self.in_t)
        return [np.add.reduce(input, self.axis, input.dtype, keepdims=True)]

    @property
    def dot_length(self) -> int:
        return self.inputs[0].shape[self.axis]

    def accuracy(self, spec: str) -> accuracy.Rule:
        acc_t = self.row.types[1]
        return accuracy.dot_product_rule(self.dot_length, self.in_t, acc_t, self.out_t, spec)

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        if not self.in_t.is_float:
            return None
        (sums,) = self.eval(accuracy.magnitudes(inputs[0], self.in_t))
        return [sums + accuracy.least_bias(self.in_t, self.out_t, spec)]


_SEARCHED = rows("PRO-INT", "int8") + rows("EXT-INT16", "int16") + FLOATS + FP8S


def _int64_indices() -> list[Row]:
    ints = rows("EXT-INT64", "int8", "int16", "int32", "int64")
    return paired(extended(ints + FLOATS + FP8S, "EXT-INT64"), after="int64")


def _search_signature(types: Sequence[Row], draft: Callable[[], list[Row]]) -> Signature:
    operands = [tensor("input", "in_t", min_rank=1)], [tensor("output", "out_t")]
    return Signature(*operands, types, draft=draft)


class Search(Reduction):
    """The index of the first extreme value along the axis."""

    extreme: ClassVar[np.ufunc]  # of the values that are not NaN
    find: Callable[..., Any]
    nan_mode = nan_propagation_mode()

    def check_tensor_attributes(self, input: Tensor) -> list[Tensor]:
        check_axis(self.axis, input)
        return [self.output(size for i, size in enumerate(input.shape) if i != self.axis)]

    def eval(self, input: Array) -> list[Array]:
        values = comparable(input, self.nan_mode)
        if self.nan_mode == "IGNORE":  # NumPy takes the first NaN, as PROPAGATE does
            return [(values == self.reduce(self.extreme, values)[0]).argmax(self.axis)]
        return [self.find(values, self.axis)]

    def interval(self, *inputs: Interval) -> Intervals:
        """An index is certain if it wins with itself at either end, and the others at the other."""
        low, high, nan = inputs[0]
        (index,) = self.run([low])
        positions: Array = np.indices(low.shape, sparse=True)[self.axis]
        wins: Array = positions == np.expand_dims(index, self.axis)
        worst = (self.run([np.where(wins, *ends)])[0] for ends in ((low, high), (high, low)))
        unsure = np.any([other != index for other in worst], axis=0)
        unsure |= (nan & (low <= high)).any(self.axis)
        return [intervals.hull(index).unless(np.asarray(unsure), self.outputs[0])]


class ArgMax(Search):
    op = "ARGMAX"
    signature = _search_signature(paired(_SEARCHED, after="int32"), _int64_indices)
    extreme, find = np.fmax, staticmethod(np.argmax)


class ArgMin(Search):
    op = "ARGMIN"
    signature = _search_signature([], lambda: extended(ArgMax.signature.types, "EXT-ARGMIN"))
    extreme, find = np.fmin, staticmethod(np.argmin)
