"""A graph that grows at random, with the value of every tensor known as it does.

Each operator is tried on its actual operands before it is added, so the graph is legal and
predictable by construction, and recipes can fit their constants to the data.
"""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.builder.resolve import BuildValidator, resolve
from tosa_ref.builder.value import Value
from tosa_ref.dtypes import BOOL, Array, DType, convert
from tosa_ref.graph import Graph, Shape
from tosa_ref.ops.accuracy import EXACT
from tosa_ref.ops.node import GraphNode
from tosa_ref.target import Target

MAX_ELEMENTS = 4096
_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17)


class UnsuitableError(Exception):
    """A step does not suit its operands. Another is drawn."""


@dataclass(eq=False)
class Item:
    value: Value
    data: Array
    # Where backends may differ from `data`: the worst values that they could have instead.
    extremes: tuple[float, ...] = ()
    wants_input: bool = False  # a constant for now, which becomes an input once it is used

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> DType:
        return self.value.dtype


def any_value(dtype: DType) -> tuple[float, ...]:
    """The extremes of a tensor about which nothing is known."""
    if dtype.is_float:
        return math.nan, -dtype.normal_max, dtype.normal_max
    return (0, 1) if dtype is BOOL else (dtype.min, dtype.max)


class Sketch:
    def __init__(self, seed: str, target: Target) -> None:
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(self.random.getrandbits(64))
        self.target = target
        self.builder = Builder(target)
        self.inputs: dict[str, Array] = {}
        self.results: list[Item] = []
        self.operands: list[Item] = []
        self._validator = BuildValidator(Graph({}), target)

    def has(self, extension: str) -> bool:
        return extension in self.target.features

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def size(self) -> int:
        return self.random.choice(_SIZES)

    def shape(self, rank: int) -> Shape:
        sizes = [self.size() for _ in range(rank)]
        while math.prod(sizes) > MAX_ELEMENTS // 8:
            sizes[sizes.index(max(sizes))] //= 2
        return tuple(sizes)

    def data(self, shape: Shape, dtype: DType) -> Array:
        """Mostly moderate values, so that chains of operators neither saturate nor overflow."""
        if dtype is BOOL:
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.is_float:
            values: Array = self.rng.standard_normal(shape) * self.random.choice((0.25, 1, 1, 4))
            values = np.round(values * 2) / 2 if self.chance(0.2) else values  # ties and zeros
            notable: Sequence[float] = (0, 1, -1, 2)
        else:
            bits = self.random.choice((dtype.bits, min(dtype.bits, 16), min(dtype.bits, 8), 4))
            most = (1 << (min(bits, 40) - 1)) - 1
            least = max(-most - 1, dtype.min)
            values = self.rng.integers(least, most, shape, endpoint=True)
            notable = (0, 1, -1, least, most)
        if self.chance(0.2):  # compilers fold splats, above all of 0 and 1
            share = self.random.choice((0.2, 0.2, 1))
            values = np.where(self.rng.random(shape) < share, self.random.choice(notable), values)
        return convert(np.asarray(values), dtype.numpy)

    def leaf(self, values: Any, dtype: DType, input_chance: float = 0) -> Item:
        """A constant, or else an input."""
        value = self.builder.const(convert(np.asarray(values), dtype.numpy), dtype)
        assert value.constant is not None
        return Item(value, value.constant, wants_input=self.chance(input_chance))

    def fresh(self, shape: Shape, dtype: DType, input_chance: float = 0.4) -> Item:
        return self.leaf(self.data(shape, dtype), dtype, input_chance)

    def like(self, shape: Shape, dtype: DType) -> Item:
        """Often a tensor that is there already, which makes branches that join again."""
        known = [i for i in (*self.operands, *self.results) if (i.shape, i.dtype) == (shape, dtype)]
        return self.random.choice(known) if known and self.chance(0.4) else self.fresh(shape, dtype)

    def add(
        self, op: str, operands: Sequence[Item], dtype: DType | None = None, **attributes: Any
    ) -> Item:
        """Add an operator and return its first result, or raise and add nothing."""
        values = [item.value for item in operands]
        node = resolve(self._validator, op, values, attributes, dtype, None)
        if any(tensor.size > MAX_ELEMENTS for tensor in node.outputs):
            raise UnsuitableError
        results = node.run([item.data for item in operands])
        if node.out_t.is_float and np.isfinite(results[0].astype(np.float32)).mean() < 0.75:
            raise UnsuitableError  # NaN would hide whatever came next
        uncertain = _try_extremes(node, operands) or node.accuracy(self.target.spec) is not EXACT
        added = self.builder.operator(op, self.use(operands), attributes, dtype=dtype)
        pairs = zip(added, results, strict=True)
        items = [self.record(value, data, uncertain) for value, data in pairs]
        return items[0]

    def use(self, operands: Sequence[Item]) -> list[Value]:
        for item in operands:
            if item.wants_input:
                name = f"input_{len(self.inputs)}"
                item.value = self.builder.input(name, item.shape, item.dtype)
                item.wants_input, self.inputs[name] = False, item.data
        self.operands += operands
        return [item.value for item in operands]

    def record(self, value: Value, data: Array, uncertain: bool) -> Item:
        self.results.append(Item(value, data, any_value(value.dtype) if uncertain else ()))
        return self.results[-1]

    def finish(self) -> Graph:
        """The outputs are the results that nothing uses, and a few that something does."""
        outputs = [i.value for i in self.results if i not in self.operands or self.chance(0.05)]
        return self.builder.build(outputs)


def _try_extremes(node: GraphNode, operands: Sequence[Item]) -> bool:
    """Whether backends may differ in an operand. Raises if a REQUIRE could then fail."""
    if not any(item.extremes for item in operands):
        return False
    choices = [
        [convert(np.full(item.shape, x), item.dtype.numpy) for x in item.extremes] or [item.data]
        for item in operands
    ]
    for values in itertools.product(*choices):
        node.run(list(values))
    return True
