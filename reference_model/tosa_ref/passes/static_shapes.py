"""A graph with unknown sizes to one in which every size is declared."""

from collections.abc import Mapping
from dataclasses import replace

from tosa_ref.dtypes import SHAPE
from tosa_ref.graph import Block, Graph, Operator, Shape
from tosa_ref.ops.node import GraphNode
from tosa_ref.passes.dead_code import remove_dead_code
from tosa_ref.passes.editing import Names, closed_operands
from tosa_ref.passes.survey import bodies
from tosa_ref.program import Program
from tosa_ref.target import Target
from tosa_ref.traverser import SubgraphTraverser


def static_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """A copy of `graph` for inputs of these shapes. Shapes that it computes become constants."""
    program = SubgraphTraverser(graph, target=Target(level="none"), shapes=shapes).program
    copier = _Copier(graph)
    copier.copy(program)
    return remove_dead_code(Graph(graph.blocks | copier.blocks, graph.version))


class _Copier:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.blocks: dict[str, Block] = {}
        self.copies: dict[int, str] = {}  # by program: a body has one for each set of shapes
        self.names = Names(graph)

    def copy(self, program: Program) -> str:
        """Add the block that `program` was made from, and return its new name."""
        if id(program) not in self.copies:
            old, known = program.block, program.tensors
            tensors = {
                name: replace(tensor, shape=known[name].shape, unranked=False)
                for name, tensor in old.tensors.items()
                if name in known
            }
            name = old.name
            while name in self.blocks or (name != old.name and name in self.graph.blocks):
                name += f"_{len(self.blocks)}"
            block = self.blocks[name] = Block(name, [], tensors, old.inputs, old.outputs)
            self.copies[id(program)] = name
            for _, node in sorted(program.nodes.items()):
                block.operators.append(self._operator(node, block))
        return self.copies[id(program)]

    def _operator(self, node: GraphNode, block: Block) -> Operator:
        operator, inputs = node.operator, closed_operands(node, block, self.names)
        for result in node.outputs:
            if result.dtype is SHAPE and result.value is not None:
                block.tensors[result.name].value = result.value
                return Operator("CONST_SHAPE", (), operator.outputs, {}, operator.location)
        copies = dict(zip(node.block_attributes, map(self.copy, bodies(node)), strict=True))
        return replace(operator, inputs=inputs, attributes=operator.attributes | copies)
