"""If, Loop and Scan. What is known while converting is decided or unrolled then."""

from collections.abc import Sequence

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import both, flipped
from tosa_ref.dtypes import INT32
from tosa_ref.importers.onnx.node import Item, Node, Subgraph, handles, require

_MOST_UNROLLED = 64  # trips of a loop that WHILE_LOOP could do as well


@handles("If", raw=True)
def _if(
    n: Node, condition: Item, *, then_branch: Subgraph, else_branch: Subgraph
) -> tuple[Item, ...]:
    if isinstance(condition, np.ndarray):
        return tuple(then_branch() if condition.item() else else_branch())
    return tuple(
        n.g.cond(
            condition,
            lambda: list(map(n.value, then_branch())),
            lambda: list(map(n.value, else_branch())),
        )
    )


@handles("Loop", raw=True)
def _loop(
    n: Node, trips: Item | None, condition: Item | None, *state: Item, body: Subgraph
) -> tuple[Item, ...]:
    require(trips is not None or condition is not None, "never ends")
    if isinstance(trips, np.ndarray):
        trips = np.minimum(trips.reshape(()), INT32.max)[...]  # exporters' way to say "no limit"
    count = int(trips) if isinstance(trips, np.ndarray) else None
    must_unroll = len(n.proto.output) > len(state) or any(isinstance(x, list) for x in state)
    going: Item = np.array(True) if condition is None else condition
    done, scanned = 0, []
    if count is not None and (must_unroll or count <= _MOST_UNROLLED):
        while isinstance(going, np.ndarray) and going.item() and done < count:
            again, *results = body(np.array(done), going, *state)
            going = going if condition is None else again
            state, done = tuple(results[: len(state)]), done + 1
            scanned.append(results[len(state) :])
    if done == count or (isinstance(going, np.ndarray) and not going.item()):
        stacks = (n.g.stack(list(map(n.value, parts))) for parts in zip(*scanned, strict=True))
        return *state, *stacks
    require(not must_unroll, "gathers results, so its number of trips must be a constant")
    limit = INT32.max if trips is None else n.g.reshape(n.value(trips), ())

    def step(index: Value, flag: Value, *values: Value) -> list[Value]:
        again, *results = map(n.value, body(index, flag, *values))
        return [index + 1, flag if condition is None else n.g.reshape(again, flag.shape), *results]

    initial = map(n.value, (going, *state))
    return tuple(
        n.g.while_loop(lambda i, flag, *_: both(i < limit, flag), step, done, *initial)[2:]
    )


@handles("Scan", since=9)
def _scan(
    n: Node, *inputs: Value, body: Subgraph, num_scan_inputs: int, **options: Sequence[int]
) -> tuple[Item, ...]:
    def option(name: str, index: int) -> int:
        return options[f"scan_{name}"][index] if f"scan_{name}" in options else 0

    kept = len(inputs) - num_scan_inputs
    state: Sequence[Item] = inputs[:kept]
    sequences = []
    for index, x in enumerate(inputs[kept:]):
        axis = option("input_axes", index) % x.rank
        x = flipped(x, axis) if option("input_directions", index) else x
        sequences.append([n.g.gather(x, time, axis) for time in range(x.shape[axis])])
    scanned = []
    for elements in zip(*sequences, strict=True):
        results = body(*state, *elements)
        state = results[:kept]
        scanned.append(list(map(n.value, results[kept:])))
    stacks = [
        n.g.stack(parts[:: -1 if option("output_directions", i) else 1], option("output_axes", i))
        for i, parts in enumerate(zip(*scanned, strict=True))
    ]
    return *state, *stacks
