"""Arithmetic on shapes and other constants, done in ONNX's own types by its own evaluator."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tosa_ref.dtypes import Array, read_only
from tosa_ref.importers.onnx.node import require

MAX_ELEMENTS = 1 << 29  # as many of fp32 as level 8K allows a tensor

# Others go to their handlers, where the builder folds what TOSA can hold.
FOLDED = {
    *("Abs", "Add", "Ceil", "Clip", "Div", "Floor", "Max", "Min", "Mod", "Mul", "Neg", "Pow"),
    *("Reciprocal", "Round", "Sign", "Sqrt", "Sub", "Cos", "Sin", "Exp", "Log", "Cast"),
    *("And", "Not", "Or", "Xor", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Concat", "Gather", "Where", "NonZero", "Range", "Trilu", "CumSum", "ReduceProd"),
}


def folded(
    node: onnx.NodeProto, inputs: Sequence[Array | None], opsets: Mapping[str, int]
) -> Array:
    feeds = {name: item for name, item in zip(node.input, inputs, strict=True) if item is not None}
    if any(item.dtype == np.int64 for item in feeds.values()):  # see `type_of`
        feeds |= {n: item.astype(np.int64) for n, item in feeds.items() if item.dtype == np.int32}
    if node.op_type == "CumSum":  # PyTorch may write its axis as a vector
        feeds[node.input[1]] = feeds[node.input[1]].reshape(())
    if node.op_type in ("Div", "Mod") and (divisor := feeds[node.input[1]]).dtype.kind in "iu":
        require(divisor.all(), "divides integers by zero")
    size = _estimated_size(node.op_type, [feeds[name] for name in node.input if name])
    require(size <= MAX_ELEMENTS, "gives a constant of {:.3g} elements, which is too large", size)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        (result,) = ReferenceEvaluator(node, opsets=dict(opsets)).run(None, feeds)
    return read_only(np.asarray(result))


def _estimated_size(op: str, inputs: list[Array]) -> float:
    """For the operators that can make much of little."""
    if op == "Range":
        start, limit, delta = (float(x.item()) for x in inputs)
        return (limit - start) / delta
    if op == "Gather":
        table, indices = inputs
        return indices.size * table.size / max((1, *table.shape))
    if op in ("Concat", "ReduceProd"):
        return sum(x.size for x in inputs)
    return math.prod(np.broadcast_shapes(*(x.shape for x in inputs)))
