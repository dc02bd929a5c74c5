"""From a graph that fails to the fewest of its operators that still do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from tosa_ref.conformance.diff.finding import Finding, Site
from tosa_ref.conformance.diff.model import Model
from tosa_ref.conformance.diff.probe import Probe
from tosa_ref.conformance.judge import Reference, Ruling
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.dtypes import SHAPE
from tosa_ref.errors import TosaError
from tosa_ref.passes.extract import expose

Positions = tuple[int, ...]

_MOST_JUDGED_IN_FULL = 12  # operators. A larger part only steers the search, so is judged quickly


def fault_of(probe: Probe, test: TestCase, fused: bool = False) -> Finding | None:
    """How the backend fails on a graph as it is, if it does.

    With `fused`, results are doubtful if exposing the intermediates changes them by more than
    rounding. That holds even within their bounds, since a long graph has no useful ones.
    """
    quick = fused and sum(bool(op.inputs) for op in test.graph.operators()) > _MOST_JUDGED_IN_FULL
    try:
        reference = Reference(test, replace(probe.settings.for_parts(), quick=quick))
    except TosaError:
        return None  # cutting a graph can make it illegal or unpredictable
    if not reference.expectations:
        return None
    reply = probe.run_adapting(test)
    if not reply.ran:
        return Finding.of_failed_run(reply, test)
    verdict = reference.judge(reply.results)
    if fused and verdict.ruling is not Ruling.VIOLATES:
        moves = _changes_when_exposed(probe, test, reference, reply.results)
        return Finding([], Ruling.DOUBTFUL, verdict, test=test) if moves else None
    return None if verdict else Finding([], verdict.ruling, verdict, test=test)


def _changes_when_exposed(
    probe: Probe, test: TestCase, reference: Reference, results: Values
) -> bool:
    if reference.within_rounding(results):
        return False
    exposed = probe.run(_all_exposed(probe, test))
    return not (exposed.ran and reference.within_rounding(results, exposed.results))


def _all_exposed(probe: Probe, test: TestCase) -> TestCase:
    main = test.graph.main
    made = (main.tensors[name] for op in main.operators if op.inputs for name in op.outputs)
    inner = [t.name for t in made if t.variable is None and t.dtype not in (SHAPE, *probe.hidden)]
    return TestCase(expose(test.graph, inner), test.inputs)


def narrow(
    model: Model, probe: Probe, positions: Sequence[int], ruling: Ruling, exposed: bool = False
) -> Finding | None:
    """If these operators earn `ruling` together, the finding for a minimal set of them.

    Doubt becomes a violation if any part shows one, as the bounds of a few operators often can.
    With `exposed`, every result of a part is an output of it.
    """
    violating: list[Positions] = []

    @cache
    def fault(chosen: Positions) -> Finding | None:
        part = _all_exposed(probe, model.part(chosen)) if exposed else model.part(chosen)
        found = fault_of(probe, part, fused=ruling is Ruling.DOUBTFUL)
        if found and found.ruling is Ruling.VIOLATES and ruling is not Ruling.NOT_RUN:
            violating.append(chosen)
            return found
        return found if found and found.ruling is ruling else None

    def violates(chosen: Positions) -> bool:
        found = fault(chosen)
        return found is not None and found.ruling is Ruling.VIOLATES

    if not (positions and fault(tuple(positions))):
        return None
    least = minimal(tuple(positions), fault)
    if violating and least not in violating:
        least = minimal(min(violating, key=len), violates)
    finding = fault(least)
    assert finding
    finding.sites = [Site.of(model, position) for position in least]
    return finding


def minimal(items: Positions, fails: Callable[[Positions], object]) -> Positions:
    """Delta debugging: drop ever shorter runs of `items`, until no single one can go."""
    length = len(items)
    while len(items) > 1:
        length, before = (min(length, len(items)) + 1) // 2, items
        for start in reversed(range(0, len(items), length)):
            rest = items[:start] + items[start + length :]
            if rest and fails(rest):
                items = rest
        if length == 1 and items == before:
            break
    return items
