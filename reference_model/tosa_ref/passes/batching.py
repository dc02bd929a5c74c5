"""A graph that runs several samples at once, which spares small models half of their time."""

from dataclasses import replace

from tosa_ref.dtypes import SHAPE
from tosa_ref.editing import Names, add_constant, add_tensor, constant
from tosa_ref.errors import TosaError
from tosa_ref.evaluation.program import Program
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import MAIN, Block, Graph
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import expand

_OUTPUT_SHAPES = "shape", "size"  # the operands that spell out the result's shape


def batched(single: SubgraphTraverser, outputs: list[str], count: int) -> SubgraphTraverser | None:
    """The graph with a batch of `count`, in place of 1, in each tensor that depends on an input.

    None unless that gives each sample the very results that it has alone.
    """
    program = single.program
    varying = {tensor.name for tensor in program.inputs}
    for node in program.nodes.values():
        varies = [tensor.name in varying for tensor in node.inputs]
        if node.has_effects or node.block_attributes:
            return None
        if any(varies):
            if not _keeps_samples_apart(node, varies):
                return None
            varying.update(node.operator.outputs)
    if not varying.issuperset(outputs) or any(t.variable for t in program.tensors.values()):
        return None
    if any(program.tensors[name].shape[:1] != (1,) for name in varying):
        return None
    graph = Graph({MAIN: _widened(program, varying, outputs, count)})
    try:  # this refuses whatever else moves or consumes the first axis
        return SubgraphTraverser(
            graph, precise=single.precise, max_tensor_bytes=single.max_tensor_bytes
        )
    except TosaError:
        return None


def _keeps_samples_apart(node: GraphNode, varies: list[bool]) -> bool:
    return (
        type(node) is OPERATORS.get(node.op)
        # BLAS orders a sum by the size of its matrices, which could change a float's last bit.
        and all(t.dtype.kind in ("int", "bool") for t in node.outputs)
        and (node.any_layout or not any(varies[1:]))
        and getattr(node, "axis", None) != 0
    )


def _widened(program: Program, varying: set[str], outputs: list[str], count: int) -> Block:
    old = program.block
    block = Block(MAIN, [], dict(old.tensors), old.inputs, tuple(outputs))
    names = Names(Graph({MAIN: old}))
    for name in varying:
        add_tensor(
            block,
            replace(
                old.tensors[name], shape=(count, *program.tensors[name].shape[1:]), unranked=False
            ),
        )
    for node in program.nodes.values():
        operands, result = list(node.operator.inputs), node.operator.outputs[0]
        for index, argument in enumerate(expand(node.signature.inputs, len(operands), "input")):
            if result in varying and argument.name in _OUTPUT_SHAPES:
                operands[index] = names.fresh(operands[index])
                add_constant(block, constant(operands[index], block.tensors[result].shape, SHAPE))
        block.operators.append(replace(node.operator, inputs=tuple(operands)))
    return block
