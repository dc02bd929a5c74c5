"""What a rule for quantised operands is, the table of them all, and how one is applied."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.importers.onnx.node import Function, Item, Node
from tosa_ref.importers.onnx.quantized.forms import Deferred, Dual, Grid, Tabulated, plain
from tosa_ref.importers.onnx.quantized.unsigned import Unsigned, is_unsigned


class Step(NamedTuple):
    """A rule's first argument. The node's inputs follow as they are, and then its attributes."""

    n: Node
    location: str
    ordinary: Callable[[Sequence[Any]], Sequence[Item]]  # converts the node, with these inputs


# A rule gives the node's results, or a form of the floats that the ordinary conversion gives, or
# None to leave the node to the next rule, and at last to that conversion.
RULES: dict[str, list[Callable[..., Any]]] = {}
ALWAYS: set[str] = set()  # the operators whose rules do not wait for a quantised input


def rule_for(*ops: str, always: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for op in ops:
            RULES.setdefault(op, []).append(function)
        ALWAYS.update(ops if always else ())
        return function

    return register


def converted(step: Step, inputs: Sequence[Any], attributes: dict[str, Any]) -> Sequence[Any]:
    """The results of any node."""
    op = step.n.proto.op_type
    rules = RULES.get(op, ()) if op in ALWAYS or _has_quantized(inputs) else ()
    results = (rule(step, *inputs, **attributes) for rule in rules)
    result = next((result for result in results if result is not None), None)
    if not isinstance(result, Deferred | Tabulated | None):
        return result if isinstance(result, tuple) else [result]
    floats = step.ordinary(list(map(plain, inputs)))
    if result is None or not isinstance(floats[0], Value) or floats[0].constant is not None:
        return floats
    form = _located(step, result) if isinstance(result, Deferred) else result
    return [Dual(form, floats[0]), *floats[1:]]


def _has_quantized(inputs: Sequence[Any]) -> bool:
    folds = all(isinstance(item, np.ndarray | None) for item in inputs)
    return not folds and any(isinstance(item, Dual) or is_unsigned(item) for item in inputs)


def _located(step: Step, form: Deferred) -> Deferred:
    """Its operators are added for a later node, and belong to this one."""

    def on(grid: Grid) -> Value:
        operators = step.n.g.workspace.block.operators
        start = len(operators)
        result = form.on(grid)
        for operator in operators[start:]:
            operator.location = operator.location or step.location
        return result

    return Deferred(on)


def named_value(item: Any) -> Any:
    """What gets the ONNX name of an item."""
    if isinstance(item, Unsigned):
        return item.signed
    return item.floats if isinstance(item, Dual) else item
