"""Whether a backend works at all. One that cannot start seems to reject or fail every graph."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain

from tosa_ref.conformance.backends import Backend, ReplyKind
from tosa_ref.conformance.check.results import CheckResult, State
from tosa_ref.conformance.check.suite import SuiteEntry
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import TosaError
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.target import Target

NO_RUN = "ran no legal graph"

_FROM_SUITE = 32  # tests, at most
_MOST_TIMEOUTS = 3


def seek_a_run(
    backend: Backend, settings: Settings, tests: list[SuiteEntry], operators: Collection[str]
) -> CheckResult:
    """Try legal graphs until one runs: some of `tests`, then our own, starting with `operators`."""
    endings, first = Counter[ReplyKind](), ""
    own = _own_graphs(operators, settings.target) if backend.is_live else ()
    for test in chain(_legal_tests(tests), own):
        reply = backend.run(test, settings.timeout)
        if reply.results:
            return CheckResult("", ran_legal=True)
        first = first or reply.explained
        endings[reply.kind] += 1
        if endings[ReplyKind.TIMED_OUT] == _MOST_TIMEOUTS:
            break
    tried = f", though {endings.total()} more were tried: {first}" if endings else ""
    reason = f"the backend {NO_RUN}{tried}"
    return CheckResult("", State.ERROR, NO_RUN, reason)


def discount(result: CheckResult, reason: str) -> None:
    """Turn a pass or a known failure into an error, since the backend runs no legal graph."""
    if result.is_credit:
        result.set(State.ERROR, NO_RUN, reason)


def _legal_tests(tests: list[SuiteEntry]) -> Iterator[TestCase]:
    for entry in tests[:: len(tests) // _FROM_SUITE + 1]:
        with suppress(TosaError):
            if not (descriptor := entry.read()).expected_failure:
                yield TestCase.read(descriptor)


def _own_graphs(operators: Collection[str], target: Target) -> Iterator[TestCase]:
    """A backend may have one operator, in one type. The smallest suite has them all."""
    from tosa_ref.conformance.generate import plan

    smoke = plan(size="smoke", target=target if target.file else None)
    legal = [planned for planned in smoke if not planned.rule]
    for planned in sorted(legal, key=lambda planned: planned.op not in operators):
        with evaluating():
            case = planned.case(seed=0)
        yield case
