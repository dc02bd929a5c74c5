"""A graph with its inputs, and the parts into which it can be cut."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from tosa_ref.conformance.judge import CannotJudgeError, Reference
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.dtypes import SHAPE, Array
from tosa_ref.editing import Names, add_tensor, with_main
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import Graph, Operator, Tensor
from tosa_ref.ops.accuracy import EXACT
from tosa_ref.ops.data_nodes import Identity
from tosa_ref.ordering import Dependencies
from tosa_ref.passes.dead_code import remove_dead_code
from tosa_ref.passes.extract import expose, extract, extract_nodes


class Model:
    """Operators are known by their positions."""

    def __init__(
        self, test: TestCase, settings: Settings, reference: Reference | None = None
    ) -> None:
        graph = test.graph
        self.spec = settings.limits
        self.traverser = settings.traverser(graph)
        self.settings = settings.for_parts()
        self.inputs = self.traverser.bind(test.inputs)
        self.outputs = dict.fromkeys(graph.main.outputs).keys()  # a set, in the graph's order
        self.reference = reference or _reference(test, settings)
        self.program = self.traverser.program
        self.block = graph.main  # where reports say that the operators are
        self.depth = 0  # of that block in control flow
        self._origins: dict[int, int] = {}
        self._turns = {position: turn for turn, position in enumerate(self.program.nodes)}
        self.graph = _with_sizes(graph, self.traverser)
        self.test = TestCase(self.graph, self.inputs)
        self.nodes = {
            position: node
            for position, node in self.program.nodes.items()
            if (node.inputs or node.has_effects) and all(t.dtype is not SHAPE for t in node.outputs)
        }
        self.computed = {t.name for node in self.nodes.values() for t in node.outputs}
        self._dependencies = Dependencies(graph, self.traverser.target.level.max_nesting)

    @cached_property
    def exact(self) -> list[int]:
        """The operators that leave a backend no freedom."""
        plain = (p for p, node in self.nodes.items() if not node.block_attributes)
        return [p for p in plain if self.nodes[p].accuracy(self.spec) is EXACT]

    @cached_property
    def rounded(self) -> set[str]:
        """The float tensors that a backend may hold more precisely than it outputs them."""
        exact, names = set(self.exact), set[str]()
        for position, node in self.nodes.items():
            if position not in exact or any(t.name in names for t in self.operands(position)):
                names.update(tensor.name for tensor in node.outputs if tensor.dtype.is_float)
        return names

    @cached_property
    def layer_ends(self) -> set[str]:
        """The tensors that no compiler fuses across: those that a dot product starts from."""
        return {t.name for node in self.nodes.values() if node.multiplies for t in node.inputs}

    @cached_property
    def exact_chains(self) -> list[int]:
        """The exact operators that feed one another, and so could be fused."""
        made = {t.name for position in self.exact for t in self.nodes[position].outputs}
        links = made & {t.name for position in self.exact for t in self.operands(position)}
        operators = ((p, self.nodes[p].operator) for p in self.exact)
        return [p for p, op in operators if not links.isdisjoint((*op.inputs, *op.outputs))]

    def _compute(self, names: list[str]) -> dict[str, Array]:
        return self.settings.traverser(giving(self.graph, names)).run(self.inputs)

    def operands(self, position: int) -> list[Tensor]:
        """With those that the operator's bodies take from around them."""
        names = self._dependencies.uses(self.nodes[position].operator)
        return [self.program.tensors[name] for name in names]

    def leading_to(self, position: int, steps: int) -> list[int]:
        """An operator, and those whose results reach it within so many steps."""
        chosen = {position}
        for _ in range(steps):
            used = {tensor.name for p in chosen for tensor in self.operands(p)}
            chosen |= {
                p for p, node in self.nodes.items() if used.intersection(node.operator.outputs)
            }
        return [p for p in self.nodes if p in chosen]

    def around(self, position: int, steps: int) -> list[int]:
        """`leading_to`, with the operators that read this one's results or share its operands."""
        operator = self.nodes[position].operator
        touched = (*operator.inputs, *operator.outputs)
        names = {name for name in touched if name in self.computed or name in self.inputs}
        readers = {p for p, node in self.nodes.items() if names.intersection(node.operator.inputs)}
        chosen = readers.union(self.leading_to(position, steps))
        return [p for p in self.nodes if p in chosen]

    def part(
        self, positions: Iterable[int], values: Values | None = None, outputs: Sequence[str] = ()
    ) -> TestCase:
        """Some operators as a graph, on `values` or else on those that we compute."""
        nodes = (self.program.nodes[p] for p in sorted(set(positions), key=self._turns.__getitem__))
        graph = extract_nodes(self.traverser, nodes, outputs or None)
        if values is None:
            wanted = [name for name in graph.main.inputs if name not in self.inputs]
            values = self._compute(wanted) if wanted else {}
        known = {n: values[n] if n in values else self.inputs[n] for n in graph.main.inputs}
        return TestCase(graph, known)

    def of_part(self, test: TestCase) -> "Model":
        """The model of a `part`, whose operators are reported as they are in this one."""
        part = Model(test, self.settings)
        origins = {node.operator.outputs: self.origin(p) for p, node in self.nodes.items()}
        part.block, part.depth = self.block, self.depth
        part._origins = {p: origins[node.operator.outputs] for p, node in part.nodes.items()}
        return part

    def origin(self, position: int) -> int:
        """Where an operator is in `block`."""
        return self._origins.get(position, position)


def giving(graph: Graph, names: Iterable[str]) -> Graph:
    """As much of a graph as computes these tensors, which are its only outputs."""
    return remove_dead_code(with_main(graph, replace(graph.main, outputs=tuple(names))))


def reading_variables(test: TestCase) -> TestCase:
    """With an operator at the end that reads each variable, so that its last write can be seen."""
    main, names = test.graph.main, Names(test.graph)
    is_written = dict[str, bool]()  # by the last operator to use it
    for op in (op for op in main.operators if op.inputs):
        is_written |= dict.fromkeys(op.inputs, False) | dict.fromkeys(op.outputs, True)
    variables = (t for t in main.tensors.values() if t.variable is not None)
    unread = [t for t in variables if is_written.get(t.name) and t.name not in main.outputs]
    if not unread:
        return test
    graph = expose(test.graph, ())  # a copy
    for tensor in unread:
        final = Tensor(names.fresh(f"{tensor.name}_final"), tensor.shape, tensor.dtype)
        add_tensor(graph.main, final)
        graph.main.operators.append(Operator(Identity.op, (tensor.name,), (final.name,)))
    return TestCase(graph, test.inputs)


def _reference(test: TestCase, settings: Settings) -> Reference | None:
    """Raises for an unpredictable graph. One with no exact result still has operators to judge."""
    try:
        return Reference(test, settings)
    except CannotJudgeError:
        return None


def _with_sizes(graph: Graph, traverser: SubgraphTraverser) -> Graph:
    """Few backends run a graph with open sizes, so they get the sizes of these inputs."""
    if not any(tensor.is_dynamic for tensor in graph.main.tensors.values()):
        return graph
    sized = extract(traverser, traverser.program.nodes, graph.main.outputs)
    sized.main.tensors |= {tensor.name: tensor for tensor in traverser.program.inputs}
    sized.main.inputs = graph.main.inputs
    return sized
