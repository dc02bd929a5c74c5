"""Stand-alone graphs made from parts of another. They share its constants and bodies."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tosa_ref.dtypes import SHAPE, Array
from tosa_ref.editing import Names, add_constant, add_tensor, constant
from tosa_ref.errors import InputError
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import MAIN, Block, Graph, Operator, Tensor
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.variables import Variable
from tosa_ref.ordering import Dependencies, bodies_under
from tosa_ref.passes.closed_shapes import closed_operands


def expose(graph: Graph, names: Iterable[str]) -> Graph:
    """A copy of `graph` that also returns these tensors of its main block, after its outputs."""
    main, names = graph.main, list(names)
    _check_outputs(main, names)
    returned = set(main.outputs)
    further = (name for name in dict.fromkeys(names) if name not in returned)
    outputs = (*main.outputs, *further)
    copy = Block(MAIN, list(main.operators), dict(main.tensors), main.inputs, outputs)
    return Graph(graph.blocks | {MAIN: copy}, graph.version)


def extract(
    traverser: SubgraphTraverser,
    positions: Iterable[int],
    outputs: Iterable[str] | None = None,
    variables: Mapping[str, Array] | None = None,
) -> Graph:
    """A graph of some operators of the main block. Tensors keep their names.

    The constants, bodies and variables that the operators use come along, and their other operands
    become inputs, in the order of first use. Shapes are those that `traverser` validated last, so
    every size in the main block is known.

    Args:
        positions: of the operators, counting from 0 in the order of the file.
        outputs: by default, the results that no chosen operator uses or that the graph returns.
        variables: initial values to give the variables, by name, in place of their own.
    """
    nodes, chosen = traverser.program.nodes, set(positions)
    if missing := chosen - nodes.keys():
        raise InputError(f"there is no operator #{min(missing)}; the main block has {len(nodes)}")
    in_order = (node for position, node in nodes.items() if position in chosen)
    return extract_nodes(traverser, in_order, outputs, variables)


def extract_nodes(
    traverser: SubgraphTraverser,
    nodes: Iterable[GraphNode],
    outputs: Iterable[str] | None = None,
    variables: Mapping[str, Array] | None = None,
) -> Graph:
    """As `extract`, for nodes in running order. That spares a search of the whole block."""
    part = _Part(traverser, variables or {})
    for node in nodes:
        part.add(node)
    return part.finish(outputs)


class _Part:
    def __init__(self, traverser: SubgraphTraverser, variables: Mapping[str, Array]) -> None:
        self.traverser, self.graph, self.variables = traverser, traverser.graph, variables
        self.known = traverser.program.tensors
        self.dependencies = Dependencies(self.graph, traverser.target.level.max_nesting)
        self.names = Names(self.graph)
        self.main = Block(MAIN)
        self.blocks = {MAIN: self.main}
        self.inputs: list[str] = []
        self.results: list[str] = []
        self.used: set[str] = set()

    def add(self, node: GraphNode) -> None:
        operator = replace(node.operator, inputs=closed_operands(node, self.main, self.names))
        for name in self.dependencies.uses(operator):
            self.used.add(name)
            if name not in self.main.tensors:
                self._bring(self.known[name])
        for tensor in node.outputs:
            value = None if operator.inputs else tensor.value
            add_tensor(self.main, replace(tensor, value=value))
            if tensor.variable is None and tensor.dtype is not SHAPE:
                self.results.append(tensor.name)
        self.main.operators.append(operator)
        self._bring_bodies(operator)

    def finish(self, outputs: Iterable[str] | None) -> Graph:
        self._bring_variables()
        if outputs is None:
            returned = set(self.graph.main.outputs)
            outputs = (name for name in self.results if name in returned or name not in self.used)
        self.main.inputs, self.main.outputs = tuple(self.inputs), tuple(dict.fromkeys(outputs))
        _check_outputs(self.main, self.main.outputs)
        return Graph(self.blocks, self.graph.version)

    def _bring(self, tensor: Tensor) -> None:
        if tensor.value is not None:
            add_constant(self.main, constant(tensor.name, tensor.value, tensor.dtype))
            return
        add_tensor(self.main, tensor)
        if tensor.variable is None or tensor.name in self.graph.main.inputs:
            self.inputs.append(tensor.name)

    def _bring_bodies(self, operator: Operator) -> None:
        for block in bodies_under(self.graph, [operator], known=self.blocks):
            # The part's inputs are static, so a body may not have a -1 among its own.
            dynamic = (t for t in map(block.tensors.get, block.inputs) if t and t.is_dynamic)
            any_shape = {t.name: replace(t, shape=(), unranked=True) for t in dynamic}
            self.blocks[block.name] = replace(block, tensors=block.tensors | any_shape)

    def _bring_variables(self) -> None:
        """A variable's initial value and its VARIABLE may both lie outside the part."""
        used = set()
        for block in self.blocks.values():
            for name, tensor in block.tensors.items():
                if (variable := tensor.variable) is not None:
                    value = self.variables.get(variable, self.traverser.variable(variable).value)
                    block.tensors[name] = replace(tensor, value=value)
                    used.add(variable)
        present = {op.outputs for op in self.main.operators if op.op == Variable.op}
        for operator in self.graph.main.operators if used else ():
            if operator.op == Variable.op and operator.outputs not in present:
                tensor = self.known[operator.outputs[0]]
                if tensor.variable in used:
                    self.main.tensors.setdefault(tensor.name, tensor)
                    self.main.operators.insert(0, operator)


def _check_outputs(block: Block, names: Iterable[str]) -> None:
    produced = {*block.inputs, *(name for op in block.operators for name in op.outputs)}
    for name in names:
        tensor = block.tensors.get(name)
        if tensor is None or (name not in produced and tensor.variable is None):
            raise InputError(f"there is no tensor {name!r} to return", tensor=name)
        if tensor.dtype is SHAPE:
            raise InputError(f"{name!r} is a shape, and a graph returns only tensors", tensor=name)
