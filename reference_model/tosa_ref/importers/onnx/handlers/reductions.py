"""Operators along axes. Narrow floats are summed in fp32."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tosa_ref.builder import Value
from tosa_ref.builder.arguments import axes_of, axis_of, integer, with_size
from tosa_ref.builder.lowerings.steps import as_type, emit, flipped, part, widened
from tosa_ref.dtypes import FP32, INT32, Array
from tosa_ref.importers.onnx.handlers.functions import log1p
from tosa_ref.importers.onnx.handlers.indexing import ramp
from tosa_ref.importers.onnx.handlers.numerics import is_finite, product
from tosa_ref.importers.onnx.node import Node, handles, require

Axes = Sequence[int]


def along(op: str, x: Value, axes: Axes) -> Value:
    return reduce(lambda y, axis: emit(op, y, axis=axis), axes, x)


def total(x: Value, axes: Axes) -> Value:
    return along("REDUCE_SUM", x, axes)


def _log_of_total(x: Value, axes: Axes) -> Value:
    """A term of 1, as a softmax has, must not round the others away."""
    g, is_one = x.builder, x == 1
    excess = total(g.select(is_one, 0, x), axes) + (total(g.cast(is_one, FP32), axes) - 1)
    return g.select(g.abs(excess) < 0.5, log1p(excess), emit("LOG", total(x, axes)))


@handles("Log")
def _log(n: Node, x: Value) -> Value:
    if x not in n.sums:
        return emit("LOG", x)
    return as_type(n.g.reshape(_log_of_total(*n.sums[x]), x.shape), x.dtype)


def _mean(n: Node, x: Value, axes: Axes) -> Value:
    return total(x, axes) / math.prod(x.shape[axis] for axis in axes)


def _product(n: Node, x: Value, axes: Axes) -> Value:
    if x.dtype.is_float:
        return along("REDUCE_PRODUCT", x, axes)
    for axis in axes:
        x = part(_running(product, 1, x, axis), axis, x.shape[axis] - 1, 1)
    return x


def _log_sum_exp(n: Node, x: Value, axes: Axes) -> Value:
    largest = along("REDUCE_MAX", x, axes)
    shift = n.g.select(is_finite(largest), largest, 0)
    return _log_of_total(emit("EXP", x - shift), axes) + shift


_REDUCTIONS: dict[str, Callable[[Node, Value, Axes], Value]] = {
    "ReduceSum": lambda n, x, axes: total(x, axes),
    "ReduceMax": lambda n, x, axes: along("REDUCE_MAX", x, axes),
    "ReduceMin": lambda n, x, axes: along("REDUCE_MIN", x, axes),
    "ReduceMean": _mean,
    "ReduceProd": _product,
    "ReduceL1": lambda n, x, axes: total(n.g.abs(x), axes),
    "ReduceL2": lambda n, x, axes: n.g.sqrt(total(x * x, axes)),
    "ReduceSumSquare": lambda n, x, axes: total(product(x, x), axes),
    "ReduceLogSum": lambda n, x, axes: _log_of_total(x, axes),
    "ReduceLogSumExp": _log_sum_exp,
}
_OF_FLOATS = "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"  # fp32 has too few bits for an int32


def _reduce(
    op: str, n: Node, x: Value, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    require(x.dtype.is_float or op not in _OF_FLOATS, "is not supported for integers")
    chosen: Axes = axes_of(() if axes is None else axes, x.rank)
    if not chosen and not noop_with_empty_axes:
        chosen = range(x.rank)
    terms = widened(x)
    result = n.g.cast(_REDUCTIONS[op](n, terms, chosen), x.dtype)
    kept = [size for axis, size in enumerate(x.shape) if axis not in chosen]
    result = result if keepdims else n.g.reshape(result, kept)
    if op == "ReduceSum":
        n.sums[result] = terms, chosen
    return result


for _op in _REDUCTIONS:
    handles(_op, constants=[1])(partial(_reduce, _op))


def _first_largest(x: Value, axis: int) -> Value:
    """Its position, with the axis kept."""
    g = x.builder
    if x.dtype is not INT32:
        return g.reshape(emit("ARGMAX", x, axis=axis), with_size(x.shape, axis, 1))
    is_largest = x == emit("REDUCE_MAX", x, axis=axis)
    return emit("REDUCE_MIN", g.select(is_largest, ramp(x.shape, axis), INT32.max), axis=axis)


@handles("ArgMax")
def _arg_max(n: Node, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
    axis = axis_of(axis, x.rank)
    if select_last_index:
        found = x.shape[axis] - 1 - _first_largest(flipped(x, axis), axis)
    else:
        found = _first_largest(x, axis)
    return found if keepdims else n.g.reshape(found, with_size(x.shape, axis))


@handles("ArgMin")
def _arg_min(n: Node, x: Value, **attributes: int) -> Value:
    return _arg_max(n, -x if x.dtype.is_float else emit("BITWISE_NOT", x), **attributes)


def _hardmax(x: Value, axis: int) -> Value:
    return x.builder.cast(_first_largest(x, axis) == ramp(x.shape, axis), x.dtype)


def _log_softmax(x: Value, axis: int) -> Value:
    shifted = widened(x) - emit("REDUCE_MAX", widened(x), axis=axis)
    return as_type(shifted - _log_of_total(emit("EXP", shifted), [axis]), x.dtype)


def _normalized(function: Callable[[Value, int], Value], n: Node, x: Value, *, axis: int) -> Value:
    if n.version < 13 and axis_of(axis, x.rank) != x.rank - 1:  # then all later axes took part
        return n.g.reshape(function(n.g.flatten(x, axis), 1), x.shape)
    return function(x, axis_of(axis, x.rank))


handles("Softmax")(partial(_normalized, lambda x, axis: x.builder.softmax(x, axis)))
handles("LogSoftmax")(partial(_normalized, _log_softmax))
handles("Hardmax")(partial(_normalized, _hardmax))


def _delayed(x: Value, axis: int, steps: int, fill: int) -> Value:
    return x.builder.pad(x, [steps, -steps], fill, axis)


def _running(combine: Callable[[Value, Value], Value], unit: int, x: Value, axis: int) -> Value:
    """Each element combined with all before it, in log2(size) rounds."""
    for bit in range((x.shape[axis] - 1).bit_length()):
        x = combine(x, _delayed(x, axis, 1 << bit, unit))
    return x


def _cumulative(
    combine: Callable[[Value, Value], Value],
    unit: int,
    n: Node,
    x: Value,
    axis: Array,
    *,
    exclusive: int,
    reverse: int,
) -> Value:
    index = axis_of(integer("axis", axis), x.rank)
    y = widened(flipped(x, index) if reverse else x)
    y = _running(combine, unit, _delayed(y, index, 1, unit) if exclusive else y, index)
    return as_type(flipped(y, index) if reverse else y, x.dtype)


handles("CumSum", constants=[1])(partial(_cumulative, lambda a, b: a + b, 0))
handles("CumProd", constants=[1])(partial(_cumulative, product, 1))
