"""The profile of a run: time, multiply-accumulates and bytes for each operator."""

from collections import Counter
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Unpack

from tosa_ref.dtypes import Array
from tosa_ref.errors import InputError
from tosa_ref.evaluation.inputs import Inputs
from tosa_ref.evaluation.traverser import SubgraphTraverser, TraverserOptions
from tosa_ref.formats.node_data import node_data
from tosa_ref.graph import Graph, Operator
from tosa_ref.ops.context import RunState
from tosa_ref.ops.node import GraphNode

REPEAT = 3


@dataclass(slots=True)
class Work:
    calls: int = 0
    seconds: float = 0.0
    macs: int = 0
    bytes_read: int = 0
    bytes_written: int = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.calls + other.calls,
            self.seconds + other.seconds,
            self.macs + other.macs,
            self.bytes_read + other.bytes_read,
            self.bytes_written + other.bytes_written,
        )

    def as_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.__slots__}


@dataclass(slots=True)
class Entry:
    block: str
    position: int
    operator: Operator
    work: Work

    def as_json(self) -> dict[str, Any]:
        where = {"block": self.block, "position": self.position, "op": self.operator.op}
        return where | {"outputs": list(self.operator.outputs)} | self.work.as_json()


@dataclass
class Profile:
    entries: list[Entry]  # the operators that ran, in the order in which they first finished

    @property
    def total(self) -> Work:
        return sum((entry.work for entry in self.entries), Work())

    @property
    def by_op(self) -> dict[str, Work]:
        """For each kind of operator, the slowest first."""
        kinds: dict[str, Work] = {}
        for entry in self.entries:
            kinds[entry.operator.op] = kinds.get(entry.operator.op, Work()) + entry.work
        return dict(sorted(kinds.items(), key=lambda item: -item[1].seconds))

    def node_data(self) -> bytes:
        """For Model Explorer."""
        times = {(entry.block, entry.position): entry.work.seconds * 1000 for entry in self.entries}
        return node_data("milliseconds", times)

    def as_json(self) -> dict[str, Any]:
        return {
            "total": self.total.as_json(),
            "by_op": {op: work.as_json() for op, work in self.by_op.items()},
            "operators": [entry.as_json() for entry in self.entries],
        }


@dataclass
class _Stopwatch:
    """The hook of one run."""

    calls: Counter[GraphNode] = field(default_factory=Counter)
    seconds: dict[GraphNode, float] = field(default_factory=dict)
    accounted: float = 0.0

    def __call__(self, node: GraphNode, operands: list[Array], _: RunState) -> list[Array]:
        accounted, start = self.accounted, perf_counter()
        results = node.run(operands)
        own = perf_counter() - start - (self.accounted - accounted)  # less that of its bodies
        self.accounted += own
        self.calls[node] += 1
        self.seconds[node] = self.seconds.get(node, 0.0) + own
        return results


def profile(
    graph: Graph,
    inputs: Inputs | None = None,
    *,
    repeat: int = REPEAT,
    **options: Unpack[TraverserOptions],
) -> Profile:
    """Run a graph and say where the work goes. The options are those of SubgraphTraverser."""
    return profile_runs(SubgraphTraverser(graph, **options), inputs, repeat)


def profile_runs(traverser: SubgraphTraverser, inputs: Inputs | None, repeat: int) -> Profile:
    """Each operator's least time in `repeat` runs. Without inputs, seeded ones are used."""
    if repeat < 1:
        raise InputError(f"a profile needs at least one run, not {repeat}")
    values = traverser.random_inputs(0) if inputs is None else traverser.bind(inputs)
    least: dict[GraphNode, float] = {}
    for _ in range(repeat):
        traverser.reset()
        traverser.run(values, hook=(watch := _Stopwatch()))
        least = {node: min(s, least.get(node, s)) for node, s in watch.seconds.items()}
    blocks = traverser.graph.blocks.values()
    places = {op: (block.name, i) for block in blocks for i, op in enumerate(block.operators)}
    entries: dict[Operator, Entry] = {}
    for node, seconds in least.items():  # a body has its own nodes for each caller
        operator, work = node.operator, _work(node, watch.calls[node], seconds)
        entries.setdefault(operator, Entry(*places[operator], operator, Work())).work += work
    return Profile(list(entries.values()))


def _work(node: GraphNode, calls: int, seconds: float) -> Work:
    macs = node.dot_length * sum(tensor.size for tensor in node.outputs)
    read, written = (sum(t.nbytes for t in tensors) for tensors in (node.inputs, node.outputs))
    if node.block_attributes:
        read = written = 0  # it only hands its operands to its bodies
    return Work(calls, seconds, calls * macs, calls * read, calls * written)
