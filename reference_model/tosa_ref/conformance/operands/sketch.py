"""A graph that grows, with the value of every tensor known as it does.

Each operator is run on its actual operands before it is added. So the graph is legal and
predictable by construction, and later operands can be fitted to the data.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError
from tosa_ref.conformance.operands.call import Call
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.values import typed
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import Array, DType
from tosa_ref.editing import Names, add_constant, add_tensor, constant
from tosa_ref.errors import TosaError
from tosa_ref.evaluation.misfits import constant_operands
from tosa_ref.evaluation.validation import Validator
from tosa_ref.graph import MAIN, Block, Graph, Operator, Shape, Tensor
from tosa_ref.ops import OPERATORS, operator_table
from tosa_ref.ops.accuracy import EXACT, DotProduct, MaxRelative, ReduceProduct
from tosa_ref.ops.node import GraphNode
from tosa_ref.target import Target

MAX_ELEMENTS = 40_000

_SHARED_SIZE = 8


@dataclass(eq=False)
class Item:
    """A tensor: an input, a constant, a variable or a result."""

    data: Array
    dtype: DType
    is_input: bool = False
    step: "Step | None" = None  # that gives it
    is_output: bool = False  # even if something reads it
    is_variable: bool = False
    extremes: tuple[Array, ...] = ()  # where backends may differ: well below and above `data`

    @property
    def shape(self) -> Shape:
        return tuple(self.data.shape)

    @property
    def is_constant(self) -> bool:
        return not (self.is_input or self.step or self.is_variable)


class Step(NamedTuple):
    call: Call  # for its operator and attributes, and the names of its operands
    operands: Sequence[Item]
    results: list[Item]

    def operand(self, name: str) -> Item | None:
        pairs = zip(self.call.operands, self.operands, strict=False)
        return next((item for tensor, item in pairs if tensor.name == name), None)


class Sketch:
    def __init__(self, draw: Draw, target: Target, most_elements: int = MAX_ELEMENTS) -> None:
        self.draw, self.target, self.most_elements = draw, target, most_elements
        self.steps: list[Step] = []
        self.bodies: dict[str, Block] = {}
        self.feed: Callable[[Item], Item] = lambda leaf: leaf  # what a new operand is to be
        self._validator = Validator(Graph({}), target, operator_table(), precise=False)

    @contextmanager
    def feeding(self, feed: Callable[[Item], Item]) -> Iterator[None]:
        """Meanwhile, `feed` may put a result in the place of each new input or constant."""
        before, self.feed = self.feed, feed
        try:
            yield
        finally:
            self.feed = before

    def attempt(self, grow: Callable[[], object]) -> bool:
        """Whether `grow` succeeds. If not, what it added is taken back."""
        before, bodies = len(self.steps), self.bodies.copy()
        with suppress(TosaError, UnsuitableError):
            grow()
            return True
        del self.steps[before:]
        self.bodies = bodies
        return False

    def add(self, call: Call, operands: Sequence[Item]) -> Item:
        """Add the call with these operands for its own, and return its first result; or raise."""
        for position in constant_operands(call.op, len(operands), self.target):
            operands[position].is_input = False
        inputs = [Tensor("", i.shape, i.dtype, i.data if i.is_constant else None) for i in operands]
        operator = Operator(call.op, (), (), call.attributes)
        node = OPERATORS[call.op](operator, inputs, list(call.outputs), self._validator)
        self._validator.check_node(node)
        if any(tensor.size > self.most_elements for tensor in node.outputs):
            raise UnsuitableError
        rule, values = node.accuracy(self.target.spec), [item.data for item in operands]
        if isinstance(rule, DotProduct | ReduceProduct | MaxRelative):
            _require_useful_bound(node, rule, values)
        pairs = zip(node.run(values), node.outputs, strict=True)
        results = [Item(np.asarray(data), tensor.dtype) for data, tensor in pairs]
        if rule is not EXACT or any(item.extremes for item in operands):
            _find_extremes(node, operands, results, rule is EXACT)
        return self.record(call, operands, results)

    def record(self, call: Call, operands: Sequence[Item], results: list[Item]) -> Item:
        """As `add`, for an operator whose results the caller has worked out."""
        self.steps.append(Step(call, operands, results))
        for item in results:
            item.step = self.steps[-1]
        return results[0]

    def inputs(self) -> list[Item]:
        return list(dict.fromkeys(i for step in self.steps for i in step.operands if i.is_input))

    def outputs(self) -> list[Item]:
        """The results that nothing reads, and those marked; in any order."""
        read = {item for step in self.steps for item in step.operands}
        results = (item for step in self.steps for item in step.results if not item.is_variable)
        return self.draw.shuffled([i for i in results if i.is_output or i not in read])

    def test(self) -> TestCase:
        inputs, outputs = self.inputs(), self.outputs()
        main = self.block(MAIN, inputs, outputs)
        values = {name: item.data for name, item in zip(main.inputs, inputs, strict=True)}
        return TestCase(Graph({MAIN: main, **self.bodies}), values)

    def block(self, name: str, inputs: Sequence[Item], outputs: Sequence[Item]) -> Block:
        block, names, taken = Block(name), dict[Item, str](), Names()
        prefix, small = "" if name == MAIN else f"{name}_", dict[object, Item]()

        def named(items: Iterable[Item], stem: str) -> tuple[str, ...]:
            for item in items:
                if item.is_constant and item.data.size <= _SHARED_SIZE:  # as converters share them
                    same = small.setdefault((item.dtype, item.shape, item.data.tobytes()), item)
                    if same in names:
                        names[item] = names[same]
                if item not in names:
                    names[item] = taken.numbered(prefix + ("const" if item.is_constant else stem))
                    _declare(block, names[item], item)
            return tuple(names[item] for item in items)

        block.inputs, block.outputs = named(inputs, "input"), named(outputs, "output")
        for call, operands, results in self.steps:
            sides = named(operands, "state"), named(results, call.op.lower())
            block.operators.append(Operator(call.op, *sides, call.attributes))
        return block


def _declare(block: Block, name: str, item: Item) -> None:
    if item.is_constant:
        add_constant(block, constant(name, item.data, item.dtype))
    elif item.is_variable:
        add_tensor(block, Tensor(name, item.shape, item.dtype, item.data, variable=name))
    else:
        add_tensor(block, Tensor(name, item.shape, item.dtype))


def _largest_finite(values: Array) -> float:
    sizes = np.abs(values.astype(np.float64))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _require_useful_bound(node: GraphNode, rule: object, values: list[Array]) -> None:
    """Refuse sums and products whose order decides if they overflow, and infinite bounds."""
    if isinstance(rule, ReduceProduct):
        sizes = np.nan_to_num(np.abs(values[0].astype(np.float64)), nan=1, posinf=1)
        sizes[sizes == 0] = 1
        spread = np.maximum(sizes, 1 / sizes).prod(node.operator.attributes["axis"])
        if spread.max() * node.out_t.normal_min > 1:
            raise UnsuitableError
        return
    is_local = isinstance(rule, DotProduct) and node.operator.attributes.get("local_bound", True)
    bounded = values[1:] if is_local and len(node.outputs) == 1 else values
    if not all(np.isfinite(array.astype(np.float64)).all() for array in bounded):
        raise UnsuitableError
    if isinstance(rule, DotProduct):
        largest = math.prod(max(_largest_finite(array), 1) for array in values[:2])
        largest = largest * node.dot_length + sum(map(_largest_finite, values[2:]))
        if largest > node.acc_t.normal_max / 2:
            raise UnsuitableError


def _find_extremes(
    node: GraphNode, operands: Sequence[Item], results: list[Item], is_exact: bool
) -> None:
    """Run the node at its operands' extremes too, which raises if a REQUIRE could then fail."""
    unsure = [item for item in dict.fromkeys(operands) if item.extremes][:3]
    runs: list[Any] = [[item.data for item in results]]
    for corner in itertools.product(*(item.extremes for item in unsure)) if unsure else ():
        chosen = dict(zip(unsure, corner, strict=True))
        runs.append(node.run([chosen.get(item, item.data) for item in operands]))
    for item, *values in zip(results, *runs, strict=True):
        dtype = item.dtype
        low, high = reduce(np.minimum, values), reduce(np.maximum, values)
        if dtype.is_float and not is_exact:  # half of the bits: far more than the rules allow
            margin = _largest_finite(item.data) / (1 << dtype.normal_frac // 2)
            low, high = low.astype(np.float64) - margin, high.astype(np.float64) + margin
        elif not is_exact:
            low = np.maximum(low.astype(np.int64) - 1, dtype.min)
            high = np.minimum(high.astype(np.int64) + 1, dtype.max)
        item.extremes = typed(low, dtype), typed(high, dtype)
