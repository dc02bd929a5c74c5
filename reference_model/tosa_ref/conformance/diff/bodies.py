"""The bodies of a control flow operator, as graphs of their own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tosa_ref.conformance.diff.model import Case, Model, bodies_under
from tosa_ref.dtypes import Array
from tosa_ref.graph import MAIN, Graph, Tensor
from tosa_ref.ops import OPERATORS, operator_table
from tosa_ref.passes.editing import add_constant
from tosa_ref.program import Program
from tosa_ref.traverser import SubgraphTraverser


def body_models(model: Model, case: Case) -> Iterator[Model]:
    """For each body that the main block of `case` runs: its first call and, if any, its last."""
    calls: dict[tuple[str, bool], Case] = {}
    table = dict(model.options.get("operators") or operator_table())
    for op in (op for op, node in OPERATORS.items() if node.block_attributes):
        table[op] = _recording(table[op], case.graph, calls)
    options: dict[str, Any] = {**model.options, "operators": table}
    SubgraphTraverser(case.graph, **options).run(case.inputs)
    for (name, _), call in calls.items():
        body = Model(*call, model.spec, **model.options)
        body.block = case.graph.blocks[name]
        yield body


def _recording(base: Any, graph: Graph, calls: dict[tuple[str, bool], Case]) -> Any:
    """A subclass of an operator, whose context hands it bodies that record their calls."""

    class Context:
        def __init__(self, inner: Any) -> None:
            self.inner = inner

        def __getattr__(self, name: str) -> Any:
            return getattr(self.inner, name)

        def body(self, name: str, inputs: list[Tensor]) -> Any:
            return Body(self.inner.body(name, inputs))

    class Body:
        def __init__(self, program: Program) -> None:
            self.program, self.inputs, self.outputs = program, program.inputs, program.outputs

        def run(self, inputs: list[Array]) -> list[Array]:
            name = self.program.block.name
            if len(self.program.state.frames) == 1:  # deeper bodies get their turn later
                calls[name, (name, False) in calls] = _as_case(graph, self.program, inputs)
            return self.program.run(inputs)

    def __init__(node: Any, operator: Any, inputs: Any, outputs: Any, context: Any) -> None:
        base.__init__(node, operator, inputs, outputs, Context(context))

    return type(base.__name__, (base,), {"__init__": __init__})


def _as_case(graph: Graph, program: Program, inputs: list[Array]) -> Case:
    """A body as a main block. What it takes from around it becomes inputs and constants."""
    block, state = program.block, program.state
    main = replace(block, name=MAIN, operators=list(block.operators), tensors={})
    for name, tensor in program.tensors.items():
        value = tensor.value if tensor.variable is None else state.variables.get(tensor.variable)
        main.tensors[name] = replace(tensor, value=value)
    values = dict(zip(block.inputs, inputs, strict=True))
    for name in program.captures:
        if (tensor := main.tensors[name]).value is None:
            values[name] = state.frames[-1][name]
        else:
            add_constant(main, name, tensor.value, tensor.dtype)
    main.inputs = tuple(values)
    bodies = {body.name: body for body in bodies_under(graph, main.operators)}
    return Case(Graph({MAIN: main} | bodies, graph.version), values)
