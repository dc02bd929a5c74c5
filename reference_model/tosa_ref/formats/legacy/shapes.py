"""The recipe for operators that give a shape, which 1.0 has only as a constant.

0.80 uses the ordinary operators on shapes, and 0.90 has its own. What cannot be worked out before
a run becomes an operator of the 1.1 draft.
"""

import operator
from collections.abc import Callable

import numpy as np

from tosa_ref.dtypes import SHAPE
from tosa_ref.errors import IllegalGraphError
from tosa_ref.formats.legacy.rewriter import Rewriter
from tosa_ref.graph import Tensor

_MAX_LENGTH = 128  # beyond any level, and it stops CONCAT from doubling a shape without end

# Both by the name in 0.80.
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "INTDIV": operator.floordiv,
}
_DRAFT_NAMES = {op: f"{op}_SHAPE" for op in ("ADD", "SUB", "MUL", "CONCAT")}
_DRAFT_NAMES |= {"INTDIV": "DIV_FLOOR_SHAPE", "DIM": "DIM"}
DRAFT_OPERATORS = frozenset(_DRAFT_NAMES.values())


def shape_operator(old: Rewriter) -> None:
    *inputs, output = old.operands(1 if old.old.op == "DIM" else len(old.old.inputs))
    if output.dtype is not SHAPE:
        raise IllegalGraphError(f"gives a shape, not {output.type}", rule="output-type")
    op = "INTDIV" if old.old.op == "DIV_SHAPE" else old.old.op.removesuffix("_SHAPE")
    if op == "CONST":
        if output.value is None and output.size == 1:  # the shape of a scalar is declared so too
            output.shape, output.value = (0,), np.zeros(0, np.int64)
        old.emit("CONST_SHAPE", inputs, output)
        return
    values = _fold(old, op, inputs)
    if values is None or len(values) > _MAX_LENGTH or max(map(abs, values), default=0) > SHAPE.max:
        old.emit(_DRAFT_NAMES.get(op, old.old.op), inputs, output)
        return
    if not output.admits((len(values),)):
        message = f"gives {len(values)} sizes, but {output.name!r} is declared as {output.type}"
        raise IllegalGraphError(message, rule="output-shape")
    output.shape, output.value = (len(values),), np.array(values, np.int64)
    old.constants.add(old.define(output).name)
    old.replaced.update(tensor.name for tensor in inputs)


def _fold(old: Rewriter, op: str, inputs: list[Tensor]) -> list[int] | None:
    if op == "DIM":
        axis, shape = old.attribute("axis"), inputs[0].shape
        if not inputs[0].unranked and not 0 <= axis < len(shape):
            raise IllegalGraphError(f"has no axis {axis} in {inputs[0].type}", rule="axis-range")
        return [shape[axis]] if shape and shape[axis] > 0 else None
    known = [t.value for t in inputs if t.name in old.constants and t.dtype is SHAPE]
    if len(known) < len(inputs) or sum(t.size for t in inputs) > 2 * _MAX_LENGTH:
        return None
    values: list[list[int]] = [[] if value is None else value.tolist() for value in known]
    if op == "CONCAT":
        return [size for shape in values for size in shape]
    if op in ("REVERSE", "IDENTITY") and len(values) == 1:
        return values[0][:: -1 if op == "REVERSE" else 1]
    if op not in _ARITHMETIC or len(values) != 2 or len(values[0]) != len(values[1]):
        return None
    if op == "INTDIV" and any(a < 0 or b < 1 for a, b in zip(*values, strict=True)):
        return None
    return list(map(_ARITHMETIC[op], *values))
