"""Operators that only move or choose elements, which they can do after rounding just as well."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.importers.onnx.quantized.forms import (
    Deferred,
    Dual,
    Grid,
    affine_of,
    dual,
    is_constant,
    on_one_grid,
    plain,
)
from tosa_ref.importers.onnx.quantized.rules import Step, rule_for
from tosa_ref.importers.onnx.quantized.unsigned import is_unsigned, signed, unsigned

# The results have elements of the first input.
_OF_ONE = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand"),
    *("Tile", "Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth", "Resize"),
    *("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"),
)
# The result has elements of these inputs.
_OF_SEVERAL = dict.fromkeys(["Concat", "Max", "Min", "Clip"], slice(None))
_OF_SEVERAL |= {"Where": slice(1, 3), "Pad": slice(0, 3, 2)}


@rule_for("Identity")
def _identity(step: Step, x: Any) -> Any:
    return x


@rule_for("Shape", "Size", "ArgMax", "ArgMin")
def _by_order(step: Step, x: Any, **attributes: Any) -> Any:
    if form := on_one_grid(x):
        x = form.values
    return None if isinstance(x, Dual) else step.ordinary([signed(step.n, x)])[0]


@rule_for("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def _compared(step: Step, *inputs: Any) -> Any:
    if all(map(is_unsigned, inputs)):
        return step.ordinary([signed(step.n, x) for x in inputs])[0]
    return None


@rule_for(*_OF_ONE)
def _of_one(step: Step, x: Any, *others: Any, **attributes: Any) -> Any:
    n, rest = step.n, list(map(plain, others))
    crops = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if crops or (n.proto.op_type == "MaxPool" and n.wants(1)):
        return None

    def moved(values: Any) -> list[Any]:
        if is_unsigned(values):
            return list(map(unsigned, moved(signed(n, values))))
        return list(step.ordinary([values, *rest]))

    if not isinstance(x, Dual):
        return tuple(moved(x)) if is_unsigned(x) else None
    if attributes.get("mode") in ("linear", "cubic"):
        return None
    if form := on_one_grid(x):
        return tuple(dual(replace(form, values=values)) for values in moved(form.values))
    if (form := affine_of(x)) and n.proto.op_type == "Transpose" and form.rest is None:
        scale, zero = (moved(v)[0] if v.ndim else v for v in (form.scale, form.zero))
        return dual(replace(form, values=moved(form.values)[0], scale=scale, zero=zero))
    return Deferred(lambda grid: n.value(moved(x.form.on(grid))[0]))


@rule_for("Relu")
def _relu(step: Step, x: Dual) -> Dual | Deferred:
    g = step.n.g
    if (form := on_one_grid(x)) and not is_constant(x):
        return dual(replace(form, values=g.clip(form.integers, form.zero.item())))
    return Deferred(lambda grid: g.clip(x.form.on(grid), grid.zero))


@rule_for(*_OF_SEVERAL)
def _of_several(step: Step, *given: Any, **attributes: Any) -> Any:
    n, inputs = step.n, list(given)
    if n.proto.op_type in ("Clip", "Pad") and n.version < 11:  # its numbers are attributes
        return None
    if n.proto.op_type == "Pad" and (len(inputs) < 3 or inputs[2] is None):
        inputs[2:3] = [np.zeros((), inputs[0].dtype if is_unsigned(inputs[0]) else np.float32)]
    chosen = [i for i in range(len(inputs))[_OF_SEVERAL[n.proto.op_type]] if inputs[i] is not None]

    def with_each(convert: Any) -> Value:
        operands = [convert(x) if i in chosen else plain(x) for i, x in enumerate(inputs)]
        return n.value(step.ordinary(operands)[0])

    data = [inputs[i] for i in chosen]
    if all(map(is_unsigned, data)):
        return unsigned(with_each(lambda x: signed(n, x)))
    if _are_roundable(data):
        return Deferred(lambda grid: with_each(lambda x: _on(x, grid)))
    return None


def _are_roundable(items: Sequence[Any]) -> bool:
    """Two that are deferred could each lead to the same two again, and so on without end."""
    computed = [item for item in items if not is_constant(item)]
    deferred = [x for x in computed if isinstance(x, Dual) and isinstance(x.form, Deferred)]
    return all(isinstance(item, Dual) for item in computed) and len(deferred) < 2


def _on(item: Any, grid: Grid) -> Any:
    return grid.of(plain(item)) if is_constant(item) else item.form.on(grid)
