"""A graph as `compare` sees it: what depends on the inputs, and where its layers end."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping

from tosa_ref.dtypes import FP8UE8M0, INT8, MXINT8, Array
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.evaluation.program import Program, operator_label
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import Graph
from tosa_ref.ops import OPERATORS, numerics
from tosa_ref.ops.activation import Clamp
from tosa_ref.ops.context import RunState
from tosa_ref.ops.elementwise_binary import Arithmetic
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.reduction import ReduceMax, ReduceMin
from tosa_ref.ops.rescale import Rescale
from tosa_ref.ops.signature import expand
from tosa_ref.ordering import Dependencies

Values = dict[str, Array]


class Network:
    """The main block of a validated graph. Control flow counts as one operator."""

    def __init__(self, traverser: SubgraphTraverser) -> None:
        self.traverser, self.program = traverser, traverser.program
        self.tensors, self.outputs = self.program.tensors, self.program.block.outputs
        self.returned = set(self.outputs)
        self.constants = dict(self.program.constants)  # with what is computed from them alone
        self.sources: dict[GraphNode, list[str]] = {}  # of each other node, in running order
        # A tensor's least or greatest value, and what is computed from those alone. Dynamic
        # quantisation makes its scales so. They are parameters, like constants, and not data.
        self.ranges: set[str] = set()
        self.positions = {node: position for position, node in self.program.nodes.items()}
        self._turns = {node: turn for turn, node in enumerate(self.positions)}
        self.producer: dict[str, GraphNode] = {}
        self.readers: dict[str, list[GraphNode]] = defaultdict(list)
        dependencies = Dependencies(traverser.graph, traverser.target.level.max_nesting)
        with evaluating():
            for node, uses in _live_steps(self.program, dependencies):
                self._add(node, uses)
        self.rescales = any(isinstance(node, Rescale) for node in self.sources)
        operands = [node.inputs[0] for node in self.sources if node.multiplies]
        self._narrow = {t.dtype for t in (*operands, *self.program.inputs, *self.program.outputs)}

    def _add(self, node: GraphNode, uses: tuple[str, ...]) -> None:
        sources = [name for name in dict.fromkeys(uses) if name not in self.constants]
        if not (sources or node.has_effects or node.block_attributes):
            results = node.run([self.constants[name] for name in node.operator.inputs])
            self.constants.update(zip(node.operator.outputs, results, strict=True))
            return
        data = [name for name in sources if name not in self.ranges]
        is_extreme = isinstance(node, ReduceMin | ReduceMax) and node.outputs[0].size == 1
        if is_extreme or (sources and not data and not node.multiplies):
            self.ranges.update(node.operator.outputs)
        self.sources[node] = data or sources
        self.producer.update(dict.fromkeys(node.operator.outputs, node))
        for name in sources:
            self.readers[name].append(node)

    def label(self, node: GraphNode) -> str:
        return operator_label(self.program.block, self.positions[node])

    def is_activation(self, name: str) -> bool:
        """Whether a tensor has a type that passes between layers, unlike a sum in int32."""
        dtype = self.tensors[name].dtype
        if dtype.is_float:
            return dtype not in (MXINT8, FP8UE8M0)
        return dtype.is_integer and dtype.bits <= 16 and (dtype in self._narrow or dtype is INT8)

    def moves(self, node: GraphNode) -> bool:
        """Whether a node only rearranges, cuts or pads one tensor."""
        return (
            node.moves_data and self.sources[node] == [node.inputs[0].name] and not node.has_effects
        )

    def finishes(self, node: GraphNode) -> bool:
        """Whether a node belongs to the layer before it, as RESCALE, CLAMP and a bias do."""
        if self.moves(node):
            return node.outputs[0].size == node.inputs[0].size
        if isinstance(node, Arithmetic):
            return sum(tensor.name in self.sources[node] for tensor in node.inputs) == 1
        return (node.converts or isinstance(node, Clamp)) and len(self.sources[node]) == 1

    def finishing(self, name: str) -> Iterator[GraphNode]:
        """The nodes that finish a tensor one after another, while nothing else reads it."""
        while name not in self.returned and len(self.readers[name]) == 1:
            if not self.finishes(node := self.readers[name][0]):
                return
            yield node
            name = node.outputs[0].name

    def ends_layer(self, name: str) -> bool:
        if name in self.returned:
            return self.tensors[name].dtype.kind in ("float", "int", "bool")
        if name in self.ranges or self._has_changing_scale(name):
            return False
        later = (node.outputs[0].name for node in self.finishing(name) if not self.moves(node))
        is_new = not self.moves(self.producer[name])
        return is_new and self.is_activation(name) and not any(map(self.is_activation, later))

    def _has_changing_scale(self, name: str) -> bool:
        """Whether a product of these integers is scaled by something that each sample gives."""
        products = self.products_reading(name) if self.tensors[name].dtype.is_integer else ()
        after = (node for product in products for node in self.finishing(product.outputs[0].name))
        return any(self.ranges.intersection(node.operator.inputs) for node in after)

    def following(self, name: str, through: Callable[[GraphNode], bool]) -> Iterator[str]:
        """A tensor, and those that come of it by way of such nodes alone."""
        names, seen = [name], {name}
        for name in names:  # it grows
            yield name
            for node in filter(through, self.readers[name]):
                if (result := node.outputs[0].name) not in seen:
                    seen.add(result)
                    names.append(result)

    def products_reading(self, name: str) -> list[GraphNode]:
        moved = self.following(name, self.moves)
        return [node for later in moved for node in self.readers[later] if node.multiplies]

    def preceding(self, name: str, through: Callable[[GraphNode], bool]) -> Iterator[GraphNode]:
        """A tensor's producer and, while that is such a node, the producer of its operand."""
        while node := self.producer.get(name):
            yield node
            if not through(node):
                return
            name = self.sources[node][0]

    def unmoved(self, name: str) -> str:
        """The tensor of which this one is only a rearrangement, or else itself."""
        while (node := self.producer.get(name)) and self.moves(node) and self.finishes(node):
            name = self.sources[node][0]
        return name

    def layer(self, name: str, ends: Container[str]) -> list[GraphNode]:
        """The nodes that compute a tensor from other `ends`, in running order."""
        nodes, waiting = set(), [name]
        while waiting:
            if (node := self.producer.get(waiting.pop())) and node not in nodes:
                nodes.add(node)
                used = *self.sources[node], *self.ranges.intersection(node.operator.inputs)
                waiting += [source for source in used if source not in ends]
        return sorted(nodes, key=self._turns.__getitem__)

    def argument(self, node: GraphNode, name: str) -> Array | None:
        """The operand that the specification calls `name`, if there is one and it is constant."""
        if name not in (names := argument_names(node)):
            return None
        value = self.constants.get(node.inputs[position := names.index(name)].name)
        if value is not None and node.reads_unsigned(position):
            return numerics.unsigned(value)
        return value


def _live_steps(
    program: Program, dependencies: Dependencies
) -> list[tuple[GraphNode, tuple[str, ...]]]:
    """The nodes that bear on an output, with the tensors that they use."""
    needed, live = set(program.block.outputs), []
    for step in reversed(program.steps):
        if step.node.has_effects or step.writes or needed.intersection(step.node.operator.outputs):
            live.append((step.node, uses := dependencies.uses(step.node.operator)))
            needed.update(uses)
    return live[::-1]


def integer_share(graph: Graph) -> float:
    """Of the results of its dot products, or else of its inputs and outputs."""
    main = graph.main
    products = (op for op in main.operators if op.op in OPERATORS and OPERATORS[op.op].multiplies)
    names = [name for op in products for name in op.outputs] or [*main.inputs, *main.outputs]
    tensors = [main.tensors[name] for name in names if name in main.tensors]
    return sum(tensor.dtype.is_integer for tensor in tensors) / max(len(tensors), 1)


def argument_names(node: GraphNode) -> list[str]:
    return [argument.name for argument in expand(node.signature.inputs, len(node.inputs), "input")]


def run_through(
    traverser: SubgraphTraverser, inputs: Mapping[str, Array], visit: Callable[[str, Array], Array]
) -> None:
    """Show `visit` each input and result of the main block. The run goes on with what it gives."""

    def hook(node: GraphNode, operands: list[Array], state: RunState) -> list[Array]:
        results = node.run(operands)
        return results if state.depth else [*map(visit, node.operator.outputs, results)]

    traverser.reset()
    traverser.evaluate({name: visit(name, x) for name, x in traverser.bind(inputs).items()}, hook)


def computed(
    traverser: SubgraphTraverser,
    inputs: Values,
    names: Container[str],
    forced: Values | None = None,
) -> Values:
    """These tensors, as their operators give them. What follows reads `forced` in their place."""
    values = {}

    def visit(name: str, value: Array) -> Array:
        if name in names:
            values[name] = value
        return forced.get(name, value) if forced else value

    run_through(traverser, inputs, visit)
    return values
