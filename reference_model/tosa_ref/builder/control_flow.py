"""Control flow and calls, from Python functions.

Each function is called once, with Values, and may also use Values from around it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tosa_ref.builder.arguments import check, converted
from tosa_ref.builder.graph_builder import GraphBuilder, as_value, block_outputs
from tosa_ref.builder.value import Operand, Value
from tosa_ref.builder.workspace import OpenBlock
from tosa_ref.dtypes import BOOL
from tosa_ref.errors import InputError, counted
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import Block, Graph, Operator, Tensor
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.checks import error_if
from tosa_ref.ordering import Dependencies

# Builds a control flow body from its inputs, and returns its output or outputs.
BodyFunction = Callable[..., Any]

_LOOP_BODY = "body_graph"  # its outputs are its next inputs


def cond(
    g: GraphBuilder,
    condition: Operand,
    then_branch: BodyFunction,
    else_branch: BodyFunction,
    *operands: Operand,
) -> Any:
    """`then_branch(*operands) if condition else else_branch(*operands)`, decided in the graph.

    Both return a value, or lists of values, of the same shapes and types. So does this.
    """
    returned: Any = None
    models: list[Value] = []

    def then_graph(*values: Value) -> list[Value]:
        nonlocal returned
        returned = _called("then_branch", then_branch, values)
        models.extend(as_value(g, item) for item in _as_list(returned))
        return models

    def else_graph(*values: Value) -> list[Value]:
        results = _as_list(_called("else_branch", else_branch, values))
        return _like(g, [v.tensor for v in models], results, "cond needs else_branch to return")

    bodies = {"then_graph": then_graph, "else_graph": else_graph}
    results = control_flow(g, "COND_IF", [_flag(g, condition, "cond")], operands, bodies)
    return results if isinstance(returned, list | tuple | None) else results[0]


def while_loop(g: GraphBuilder, cond: BodyFunction, body: BodyFunction, *initial: Operand) -> Any:
    """Replace the values by `body(*values)` for as long as `cond(*values)` holds.

    Returns the last value, or a list if there are several.
    """

    def cond_graph(*values: Value) -> Value:
        return _flag(g, _called("cond", cond, values), "while_loop")

    def body_graph(*values: Value) -> list[Value]:
        results = _as_list(_called("body", body, values))
        return _like(g, [v.tensor for v in values], results, "while_loop needs body to return")

    bodies = {"cond_graph": cond_graph, "body_graph": body_graph}
    results = control_flow(g, "WHILE_LOOP", [], initial, bodies)
    return results[0] if len(initial) == 1 else results


def call(g: GraphBuilder, callee: Callable[..., Any] | Graph, *operands: Operand) -> Any:
    """What `callee` gives for the operands. TOSA has no calls, so its operators are copied in.

    A Graph gives its output, or a list if it has several.
    """
    if not isinstance(callee, Graph):
        check(callable(callee), "call needs a function or a Graph, not {!r}", callee)
        with g.workspace.transaction():
            return _called("callee", callee, [as_value(g, item) for item in operands])
    if any(t.variable for t in callee.tensors()):
        raise InputError("call cannot copy a graph that has variables")
    values = _like(g, callee.inputs, operands, "call needs the operands")
    shapes = {name: v.shape for name, v in zip(callee.main.inputs, values, strict=True)}
    SubgraphTraverser(callee, target=g.workspace.validator.target, shapes=shapes)  # validates it
    order = Dependencies(callee, g.workspace.level.max_nesting)
    with g.workspace.transaction():
        results = _inliner(g, order, callee.main, {})(*values)
    return results[0] if len(results) == 1 else results


def control_flow(
    g: GraphBuilder,
    op: str,
    leading: Sequence[Operand],
    input_list: Sequence[Operand],
    bodies: Mapping[str, BodyFunction],
) -> list[Value]:
    """Add an operator with a block for each of `bodies`, which are attributes by name.

    Values that the functions take from outside become further operands.
    """
    items = converted(input_list, list, "input_list should be a list")
    values = [as_value(g, item) for item in items]
    with g.workspace.transaction():
        blocks = {role: _body(g, role, body, values) for role, body in bodies.items()}
        captured = (value for block in blocks.values() for value in block.sources.values())
        extra = [value for value in dict.fromkeys(captured) if value is not None]
        for role, block in blocks.items():
            _close(g, block, len(values), extra, passes_on=role == _LOOP_BODY)
        attributes = {role: block.name for role, block in blocks.items()}
        results = g.operator(op, [*leading, *values, *extra], attributes)
    return results[: len(values)] if _LOOP_BODY in bodies else results


def _body(g: GraphBuilder, role: str, function: BodyFunction, operands: list[Value]) -> OpenBlock:
    depth, limit = len(g.workspace.open_blocks), g.workspace.level.max_nesting
    message = "control flow is nested {} deep, and the level allows {}"
    error_if(depth > limit, "max-nesting", message, depth, limit)
    block = OpenBlock(g.workspace.names.numbered(role))
    with g.workspace.inside(block):
        arguments = [g.workspace.add_argument(value) for value in operands]
        block.outputs = block_outputs(g, _as_list(_called(role, function, arguments)))
    return block


def _close(
    g: GraphBuilder, block: OpenBlock, count: int, extra: list[Value], passes_on: bool
) -> None:
    """Add a body to the graph, with an input for each of `extra` after its `count` own."""
    with g.workspace.inside(block):
        stand_ins = [g.workspace.use(value) for value in extra]
        block.inputs = (*[*block.sources][:count], *(value.name for value in stand_ins))
        if passes_on:
            block.outputs += block_outputs(g, stand_ins)
    g.workspace.bodies[block.name] = block


def _inliner(
    g: GraphBuilder, order: Dependencies, block: Block, outer: dict[str, Value]
) -> BodyFunction:
    """A function that adds the operators of `block`."""

    def function(*operands: Value) -> list[Value]:
        values = {name: outer[name] for name in order.captures(block.name)}
        values.update(zip(block.inputs, operands, strict=True))
        for operator in (block.operators[position] for position in order.order(block)):
            results = _copy(g, order, block, operator, values)
            values.update(zip(operator.outputs, results, strict=True))
        return [values[name] for name in block.outputs]

    return function


def _copy(
    g: GraphBuilder, order: Dependencies, block: Block, operator: Operator, values: dict[str, Value]
) -> list[Value]:
    node, inputs = OPERATORS[operator.op], [values[name] for name in operator.inputs]
    outputs = [block.tensors[name] for name in operator.outputs]
    if not node.signature.inputs:
        return [g.const(outputs[0].value, outputs[0].dtype)]
    if not node.block_attributes:
        return g.operator(operator.op, inputs, operator.attributes, outputs=outputs)
    bodies = {
        role: _inliner(g, order, order.graph.blocks[operator.attributes[role]], values)
        for role in node.block_attributes
    }
    leading = len(node.signature.inputs) - 1
    return control_flow(g, operator.op, inputs[:leading], inputs[leading:], bodies)


def _flag(g: GraphBuilder, condition: Operand, name: str) -> Value:
    flag = as_value(g, condition)
    if flag.dtype is not BOOL or flag.tensor.size != 1:
        raise InputError(f"{name} needs a condition of one bool, not {flag.tensor.type}")
    return flag


def _like(
    g: GraphBuilder, models: list[Tensor], items: Sequence[Operand], needs: str
) -> list[Value]:
    """`items` as Values with the shapes and types of `models`."""
    wanted = ", ".join(model.type for model in models) or "nothing"
    check(len(items) == len(models), "{} {}, not {} values", needs, wanted, len(items))
    values = [as_value(g, item, model.dtype) for item, model in zip(items, models, strict=True)]
    pairs = zip(models, values, strict=True)
    if not all(t.dtype is value.dtype and t.admits(value.shape) for t, value in pairs):
        raise InputError(f"{needs} {wanted}, not {', '.join(v.tensor.type for v in values)}")
    return values


def _called(name: str, function: BodyFunction, values: Sequence[Value]) -> Any:
    try:
        return function(*values)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise  # from inside the function, where its traceback says more than we could
        count = counted(len(values), "value")
        raise InputError(f"{name} must be a function that takes {count}: {error}") from None


def _as_list(results: Any) -> list[Any]:
    """What a function returned: nothing, one value, or a list or tuple of them."""
    if results is None:
        return []
    return list(results) if isinstance(results, list | tuple) else [results]
