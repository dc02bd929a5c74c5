"""Naming tensors and adding them to a graph, for all that writes one. Nothing here validates."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tosa_ref.dtypes import SHAPE, DType
from tosa_ref.graph import MAIN, Block, Graph, Operator, Tensor


class Names:
    """The names that are taken in any block of a graph, since a body sees those around it."""

    def __init__(self, graph: Graph | None = None) -> None:
        self._graph = graph
        self._counts: Counter[str] = Counter()  # the number that each stem got last

    @cached_property
    def _taken(self) -> set[str]:  # put off, as many jobs need no new name
        return {tensor.name for tensor in self._graph.tensors()} if self._graph else set()

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def take(self, name: str) -> str:
        self._taken.add(name)
        return name

    def fresh(self, stem: str) -> str:
        """Take `stem` if it is free, and otherwise the first free one of stem_1, stem_2..."""
        return self.numbered(stem, first=1) if stem in self else self.take(stem)

    def numbered(self, stem: str, first: int = 0) -> str:
        """Take the first free one of stem_0, stem_1..."""
        number = max(first, self._counts[stem])
        while f"{stem}_{number}" in self:
            number += 1
        self._counts[stem] = number
        return self.take(f"{stem}_{number}")

    def copy(self) -> "Names":
        names = Names()
        names._taken, names._counts = self._taken.copy(), self._counts.copy()
        return names


def constant(name: str, values: ArrayLike, dtype: DType) -> Tensor:
    """A tensor that holds `values`, which must fit `dtype`."""
    value = np.asarray(values, dtype.numpy, order="C")
    return Tensor(name, value.shape, dtype, value)


def add_tensor(block: Block, tensor: Tensor) -> Tensor:
    block.tensors[tensor.name] = tensor
    return tensor


def add_constant(block: Block, tensor: Tensor, location: str = "") -> Tensor:
    """Declare a tensor that holds its value, and append the operator that gives it."""
    op = "CONST_SHAPE" if tensor.dtype is SHAPE else "CONST"
    block.operators.append(Operator(op, (), (tensor.name,), {}, location))
    return add_tensor(block, tensor)


def with_main(graph: Graph, main: Block) -> Graph:
    """A graph with another main block. It shares the other blocks with `graph`."""
    return replace(graph, blocks=graph.blocks | {MAIN: main})
