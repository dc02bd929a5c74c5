"""Whether a NaN or an infinity can arise in a graph too deep for intervals to tell."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from tosa_ref.conformance.judge.chains import interval_of
from tosa_ref.conformance.judge.compare import ALL
from tosa_ref.conformance.judge.expectations import expect_operator
from tosa_ref.conformance.judge.flushing import flushed
from tosa_ref.conformance.testcase import Values
from tosa_ref.dtypes import Array, DType
from tosa_ref.errors import TosaError
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.ops.accuracy import EXACT, ScaledUlp
from tosa_ref.ops.context import RunState
from tosa_ref.ops.intervals import Interval, hull
from tosa_ref.ops.node import GraphNode

# For each run, how far every result is from its lower limit to its upper one. None is at random.
_POSITIONS = (1, 0, *[None] * 6)


class _ArisesError(TosaError):
    """Ends a run."""


def stays_finite(
    traverser: SubgraphTraverser, inputs: Values, spec: str, flush: Collection[DType]
) -> bool:
    """Whether every value is finite, with room to spare, when operators use all of their limits."""
    hook = _AtLimits(spec, flush, np.random.default_rng(0))
    try:
        for position in _POSITIONS:
            hook.position = position
            traverser.reset()
            traverser.evaluate(inputs, hook)
        return all(_has_room(node, seen) for node, seen in hook.seen.items())
    except TosaError:
        return False


@dataclass
class _AtLimits:
    spec: str
    flush: Collection[DType]
    random: "np.random.Generator"  # in quotes, as it is slow to import
    position: float | None = None
    seen: dict[GraphNode, Interval] = field(default_factory=dict)  # by each function of one float

    def __call__(self, node: GraphNode, operands: list[Array], _: RunState) -> list[Array]:
        operands, rule = flushed(node, operands, self.flush), node.accuracy(self.spec)
        passes_on = any(tensor.dtype.is_float for tensor in node.outputs)  # as no comparison does
        if isinstance(rule, ScaledUlp) or (passes_on and not all(map(_is_finite, operands))):
            raise _ArisesError("")
        results = node.run(operands)
        if rule is EXACT:
            return results
        if node.fixes_special_values:
            self.seen[node] = hull(operands[0], *self.seen.get(node, ())[:2])
        pushed = []
        for expected in expect_operator(node, operands, results, rule, self.spec):
            low, high, nan = interval_of(expected.allowance(ALL), expected.tensor)
            if nan.any() or not (_is_finite(low) and _is_finite(high)):
                raise _ArisesError("")
            share = self.random.random(low.shape) if self.position is None else self.position
            between = low + share * (high - low.astype(np.float64))
            pushed.append(np.asarray(between, low.dtype))
        return pushed


def _has_room(node: GraphNode, seen: Interval) -> bool:
    """Whether a function has no pole or overflow near: within five times its operands' spread."""
    room = 2 * (seen.high - seen.low)
    wider = hull(seen.low - room, seen.high + room)
    results = node.interval(wider)
    return bool(results) and all(
        not result.nan.any() and (result.magnitude <= node.out_t.normal_max).all()
        for result in results or ()
    )


def _is_finite(values: Array) -> bool:
    return not values.dtype.names and bool(np.isfinite(values).all())
