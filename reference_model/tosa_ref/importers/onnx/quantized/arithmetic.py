"""Arithmetic on 8-bit operands. It is done in int32 and rounded once, or looked up in a table."""

import math
from typing import Any

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.arguments import axis_of
from tosa_ref.builder.lowerings.quantization import multiplier_and_shift
from tosa_ref.builder.lowerings.steps import emit, emit_broadcast, reshaped
from tosa_ref.dtypes import INT32
from tosa_ref.importers.onnx.handlers.reductions import total
from tosa_ref.importers.onnx.node import HANDLERS, require
from tosa_ref.importers.onnx.quantized.forms import (
    NEGLIGIBLE,
    Affine,
    Deferred,
    Dual,
    Grid,
    Tabulated,
    is_constant,
    on_one_grid,
    plain,
)
from tosa_ref.importers.onnx.quantized.rules import Step, rule_for

_ELEMENTWISE = (
    *("Abs", "Neg", "Sqrt", "Reciprocal", "Exp", "Log", "Erf", "Sin", "Cos", "Tanh", "Sigmoid"),
    *("LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Softplus", "Softsign"),
    *("HardSigmoid", "HardSwish", "Swish", "Add", "Sub", "Mul", "Div", "Pow"),
)
_HEADROOM = 22  # the bits that int32 has to spare beside a difference of two int8
_ADD_BITS = 20  # of fraction in each term of a sum, as in TensorFlow Lite
_MOST_SOFTMAX = 2048  # elements. Beyond, int32 leaves too few bits for each exponential


def _rescaled(x: Value, unit: float, grid: Grid) -> Value:
    return x.builder.rescale(x, unit / grid.scale, y_zero_point=grid.zero)


@rule_for(*_ELEMENTWISE)
def _tabulate(step: Step, *inputs: Any, **attributes: Any) -> Tabulated | None:
    """A function of one tensor and of numbers. The builder folds it for all 256 values."""
    numbers = [item for item in inputs if is_constant(item)]
    tables = [table for item in inputs if not is_constant(item) and (table := _table_of(item))]
    if len(numbers) + len(tables) < len(inputs) or len({id(t.integers) for t in tables}) != 1:
        return None
    integers, levels = tables[0].integers, (table.levels for table in tables)
    if any(x.size != 1 or x.ndim > integers.rank for x in map(plain, numbers)):
        return None
    operands = [plain(item).reshape(()) if is_constant(item) else next(levels) for item in inputs]
    results = step.n.value(step.ordinary(operands)[0]).constant
    return None if results is None else Tabulated(integers, results)


def _table_of(item: Any) -> Tabulated | None:
    if form := on_one_grid(item):
        return form.tabulated()
    return item.form if isinstance(item, Dual) and isinstance(item.form, Tabulated) else None


@rule_for("Add", "Sub")
def _add(step: Step, a: Any, b: Any) -> Deferred | None:
    x, y = on_one_grid(a), on_one_grid(b)
    if not (x and y):
        return None
    unit = max(x.scale.item(), y.scale.item()) / 2**_ADD_BITS

    def in_units(form: Affine) -> Value:  # the builder's `rescale` takes no scale so large
        scale = multiplier_and_shift(form.scale.astype(float).ravel() / unit, 31)
        return emit("RESCALE", form.integers, *scale, form.zero.item(), 0, dtype=INT32)

    def on(grid: Grid) -> Value:
        require(unit <= NEGLIGIBLE * grid.scale, "has operands that are too coarse")
        result = emit_broadcast(step.n.proto.op_type.upper(), in_units(x), in_units(y))
        return _rescaled(result, unit, grid)

    return Deferred(on)


@rule_for("Mul")
def _mul(step: Step, a: Any, b: Any) -> Deferred | None:
    x, y = on_one_grid(a), on_one_grid(b)
    if not (x and y):
        return None
    unit = x.scale.item() * y.scale.item()
    return Deferred(lambda grid: _rescaled(x.centred() * y.centred(), unit, grid))


@rule_for("GlobalAveragePool", "ReduceMean", "ReduceSum")
def _reduce(step: Step, x: Any, *axes: Any, **options: Any) -> Deferred | None:
    n, op = step.n, step.n.proto.op_type
    if not (form := on_one_grid(x)):
        return None

    def on(grid: Grid) -> Value:
        terms = form.centred()
        if op == "GlobalAveragePool":
            sums = total(terms, range(2, terms.rank))
        else:
            sums = HANDLERS["ReduceSum"].function(n, terms, *axes, **options)
        count = terms.tensor.size // sums.tensor.size
        require(count <= 2**_HEADROOM, "has too many terms")
        return _rescaled(sums, form.scale.item() / (1 if op == "ReduceSum" else count), grid)

    return Deferred(on)


@rule_for("AveragePool")
def _average_pool(step: Step, x: Any, **options: Any) -> Deferred | None:
    if not (form := on_one_grid(x)):
        return None
    is_padded = any(options.get("pads", ())) or options["auto_pad"].startswith("SAME")
    counts_zeros = options.get("count_include_pad") and is_padded
    gain = 2**_HEADROOM // math.prod(options["kernel_shape"])

    def on(grid: Grid) -> Value:
        if grid == form.grid and not counts_zeros:
            return step.n.value(step.ordinary([form.integers])[0])
        unit = form.scale.item() / max(gain, 1)
        require(gain and unit <= NEGLIGIBLE * grid.scale, "has too large a kernel")
        return _rescaled(step.n.value(step.ordinary([form.centred() * gain])[0]), unit, grid)

    return Deferred(on)


@rule_for("Softmax")
def _softmax(step: Step, x: Any, *, axis: int) -> Deferred | None:
    """Exponentials are looked up by the distance from the largest, and divided to 16 bits."""
    g = step.n.g
    if not (form := on_one_grid(x)):
        return None
    shape = form.values.shape
    first = axis_of(axis, len(shape))
    axes = range(first, first + 1 if step.n.version >= 13 else len(shape))
    count = math.prod(shape[axis] for axis in axes)

    def on(grid: Grid) -> Value:
        require(count <= _MOST_SOFTMAX and grid.scale >= 2**-13, "needs more than 32 bits")
        values = largest = form.centred()
        for axis in axes:
            largest = emit("REDUCE_MAX", largest, axis=axis)
        table = np.exp(-form.scale.item() * np.arange(256)) * (INT32.max // count)
        distances = reshaped(largest - values, (1, values.tensor.size))
        rows = emit("GATHER", g.const(np.rint(table).astype(np.int32).reshape(1, -1, 1)), distances)
        terms = reshaped(rows, shape)
        sums = total(terms, axes)
        spare = emit("CLZ", sums) - 1
        terms, sums = (emit("LOGICAL_LEFT_SHIFT", v, spare) for v in (terms, sums))
        return _rescaled(terms / emit("LOGICAL_RIGHT_SHIFT", sums, 16), 2**-16, grid)

    return Deferred(on)
