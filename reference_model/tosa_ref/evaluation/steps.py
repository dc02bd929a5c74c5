"""The steps of a program, and the fusion of large ones in a row, such as those of a softmax."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.errors import UnpredictableError
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.parts import Tile, part_of, tiles
from tosa_ref.workers.threads import share

# In elements. Threads would mostly wait for each other on the parts of anything smaller than this.
LEAST_SIZE = 1 << 18
PART_SIZE = 1 << 18
SMALL_SIZE = 1 << 12  # little enough to work out again for each part


class Step(NamedTuple):
    position: int  # of the operator in its block
    node: GraphNode
    reads: list[Tensor]  # the variables among its inputs
    writes: list[Tensor]  # and among its outputs
    last_uses: list[str]  # tensors that nothing needs afterwards


class Fusion:
    """Steps that are cut along the same leading axes, so that each part goes through them all.

    What passes between them stays in the cache, and is never whole in memory.
    """

    def __init__(self, first: Step) -> None:
        self.steps: list[Step] = []
        self.leading: Shape = first.node.outputs[0].shape
        self.size = first.node.size

    def take(self, step: Step) -> bool:
        """Add the step, if all can then still be cut into small parts."""
        node = step.node
        if not node.part_size or node.dynamic or step.reads or step.writes:
            return False
        leading, own = self.leading[: node.independent_axes], node.outputs[0].shape
        size = max(self.size, node.size)
        pairs = zip(own, leading, strict=False)
        broadcasts = node.size <= SMALL_SIZE and all(n in (1, m) for n, m in pairs)
        if (own[: len(leading)] != leading and not broadcasts) or not _most(leading, size):
            return False
        self.steps.append(step)
        self.leading, self.size = leading, size
        return True

    def evaluate(self, values: dict[str, Array]) -> bool:
        """Do to `values` what the steps would. If this declines, they must run one by one."""
        read = {name for step in self.steps for name in step.node.operator.inputs}
        given = {name: values[name] for name in read & values.keys()}
        if any(x.size > LEAST_SIZE and not x.flags.c_contiguous for x in given.values()):
            return False  # an operator alone reads a transposed operand as it lies
        unwanted = {name for step in self.steps for name in step.last_uses}
        try:
            results = {
                output.name: np.empty(output.shape, step.node.storage())
                for step in self.steps
                if (output := step.node.outputs[0]).name not in unwanted
            }
            parts = tiles(self.leading, _most(self.leading, self.size))
            share(partial(self._fill, given, results), parts)
        except (UnpredictableError, MemoryError):
            return False  # only whole operators can say which fails first, and where
        values.update(results)
        for name in unwanted & given.keys():
            del values[name]
        return True

    def _fill(self, given: dict[str, Array], results: dict[str, Array], tile: Tile) -> None:
        parts: dict[str, Array] = {}
        for step in self.steps:
            node, (output,) = step.node, step.node.operator.outputs
            data, constants = node.split(node.operator.inputs)
            operands = [parts[n] if n in parts else part_of(given[n], tile) for n in data]
            (parts[output],) = node.run([*operands, *map(given.__getitem__, constants)])
            if output in results:
                part_of(results[output], tile)[...] = parts[output]
            for name in step.last_uses:
                parts.pop(name, None)


def _most(leading: Shape, size: int) -> int:
    """How many positions of the leading axes make a part. There are at least two parts."""
    return min(PART_SIZE, -(-size // 2)) * math.prod(leading) // size


def fused(steps: Sequence[Step]) -> list[Step | Fusion]:
    """The same steps in the same order, with fusions in place of some."""
    plan: list[Step | Fusion] = []
    for step in steps:
        if plan and isinstance(plan[-1], Fusion) and plan[-1].take(step):
            continue
        starts = step.node.size > LEAST_SIZE
        plan.append(fusion if starts and (fusion := Fusion(step)).take(step) else step)
    return [e.steps[0] if isinstance(e, Fusion) and len(e.steps) == 1 else e for e in plan]


def steps_left(plan: Sequence[Step | Fusion], values: dict[str, Array]) -> Iterator[Step]:
    """The steps that must run one by one. Each fusion is evaluated when its turn comes."""
    for entry in plan:
        if not isinstance(entry, Fusion):
            yield entry
        elif not entry.evaluate(values):
            yield from entry.steps
