"""The operators, and the table through which a traverser finds them."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

from tosa_ref.errors import InputError
from tosa_ref.graph import Operator
from tosa_ref.ops import (
    activation,
    cast,
    comparison,
    control_flow,
    convolution,
    custom,
    data_layout,
    data_nodes,
    elementwise_binary,
    elementwise_unary,
    fft,
    image,
    matmul,
    pooling,
    reduction,
    rescale,
    scatter_gather,
    separate_scales,
    shapes,
    variables,
)
from tosa_ref.ops.node import GraphNode

# Keyed by an operator's name, or by (domain, name) for a CUSTOM one.
OperatorTable = Mapping[str | tuple[str, str], type[GraphNode]]

_MODULES = (
    *(convolution, pooling, matmul, fft, activation),
    *(elementwise_binary, elementwise_unary, comparison, reduction),
    *(data_layout, scatter_gather, image, cast, rescale),
    *(data_nodes, custom, control_flow, variables, shapes, separate_scales),
)

OPERATORS: Mapping[str, type[GraphNode]] = MappingProxyType(
    {
        item.op: item
        for module in _MODULES
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, GraphNode) and "op" in vars(item)
    }
)


def operator_names(texts: Iterable[str]) -> list[str]:
    """From what users type, such as "add,max-pool2d"."""
    items = [texts] if isinstance(texts, str) else texts
    names = [name.strip().upper().replace("-", "_") for item in items for name in item.split(",")]
    for name in names:
        if name not in OPERATORS:
            from difflib import get_close_matches

            near = get_close_matches(name, OPERATORS, 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise InputError(f"TOSA has no operator {name!r}.{hint}")
    return names


class _Table(dict[str | tuple[str, str], type[GraphNode]]):
    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to a worker with each test, and to name every class each time is slow."""
        return (operator_table, ()) if self == OPERATORS else (dict, (dict(self),))


def operator_table(*classes: type[GraphNode]) -> OperatorTable:
    """The standard operators, with `classes` added or put in place of those of the same name."""
    table = _Table(OPERATORS.items())
    for node in classes:
        key = (node.domain, node.name) if issubclass(node, custom.CustomOperator) else node.op
        table[key] = node
    return table


def node_class(table: OperatorTable, operator: Operator) -> type[GraphNode] | None:
    if operator.op == custom.Custom.op:
        domain, name = (operator.attributes.get(a, "") for a in ("domain_name", "operator_name"))
        return table.get((domain, name)) or table.get(operator.op)
    return table.get(operator.op)
