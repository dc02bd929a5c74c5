"""What the passes that write new blocks share."""

from collections import Counter
from functools import cached_property

import numpy as np

from tosa_ref.dtypes import SHAPE, Array, DType
from tosa_ref.graph import UNKNOWN_SIZE, Block, Graph, Operator, Shape, Tensor
from tosa_ref.ops.data_nodes import Const, ConstShape
from tosa_ref.ops.node import GraphNode


class Names:
    """Makes names that no block of a graph uses, since a body can see those around it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._counts: Counter[str] = Counter()

    @cached_property
    def _taken(self) -> set[str]:  # put off, as many jobs need no new name
        return {name for block in self._graph.blocks.values() for name in block.tensors}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def add_constant(
    block: Block, name: str, values: Array | Shape, dtype: DType, location: str = ""
) -> str:
    value = np.asarray(values, dtype.numpy, order="C")
    block.tensors[name] = Tensor(name, value.shape, dtype, value)
    op = ConstShape.op if dtype is SHAPE else Const.op
    block.operators.append(Operator(op, (), (name,), {}, location))
    return name


def closed_operands(node: GraphNode, block: Block, names: Names) -> tuple[str, ...]:
    """The operands for a node whose result is to be static, so that no shape may leave a size open.

    Such a shape gets a new constant in `block`, as the old one may stand for other sizes elsewhere.
    """
    operands = list(node.operator.inputs)
    if not node.has_effects and (result := node.outputs[0]).dtype is not SHAPE:
        for index, operand in enumerate(node.inputs):
            gives_sizes = operand.dtype is SHAPE and operand.shape == (result.rank,)
            if gives_sizes and operand.value is not None and UNKNOWN_SIZE in operand.value:
                name = names.fresh(f"{result.name}_shape")
                operands[index] = add_constant(block, name, result.shape, SHAPE)
    return tuple(operands)
