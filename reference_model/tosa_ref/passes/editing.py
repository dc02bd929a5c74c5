"""What the passes that write new blocks share."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from tosa_ref.dtypes import SHAPE, Array, DType
from tosa_ref.graph import Block, Graph, Operator, Tensor
from tosa_ref.ops.data_nodes import Const, ConstShape


class Names:
    """Makes names that no block of a graph uses, since a body can see those around it."""

    def __init__(self, graph: Graph) -> None:
        self._blocks = list(graph.blocks.values())
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        while self._blocks:  # put off until now, as many jobs need no new name
            self._taken.update(self._blocks.pop().tensors)
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def add_constant(block: Block, name: str, value: Array, dtype: DType, location: str = "") -> str:
    value = np.asarray(value, dtype.numpy, order="C")
    block.tensors[name] = Tensor(name, value.shape, dtype, value)
    op = ConstShape.op if dtype is SHAPE else Const.op
    block.operators.append(Operator(op, (), (name,), {}, location))
    return name


def add_shape(block: Block, name: str, values: Iterable[int]) -> str:
    return add_constant(block, name, np.array(list(values), SHAPE.numpy), SHAPE)
