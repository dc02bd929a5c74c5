"""One test on one backend."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from tosa_ref.conformance.backends import Backend, BackendError, Reply, ReplyKind
from tosa_ref.conformance.check.error_map import describe_output
from tosa_ref.conformance.check.labels import MODEL, operator_of, type_of
from tosa_ref.conformance.check.negative import illegality, require_predictable
from tosa_ref.conformance.check.results import CheckResult, State
from tosa_ref.conformance.check.suite import SuiteEntry
from tosa_ref.conformance.judge import Reference, Ruling, Verdict
from tosa_ref.conformance.needs import unmet_declarations, unmet_needs, unmet_requirement
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import EXPECTED, TestCase, read_graph
from tosa_ref.errors import IllegalGraphError, TosaError, UnpredictableError, UnsupportedError
from tosa_ref.workers.worker import WorkerDied

if TYPE_CHECKING:
    from tosa_ref.conformance.diff import Report

_CAUSES = {
    "values": "wrong values",
    "shape": "wrong shape",
    "type": "wrong type",
    "statistics": "wrong statistics",
    ReplyKind.REJECTED: "rejected a legal graph",
    ReplyKind.UNPREDICTABLE: "called it unpredictable",
}
_EXCUSES = {
    ReplyKind.UNCLAIMED: State.SKIPPED,
    ReplyKind.ABSENT: State.ERROR,
    ReplyKind.UNTRANSLATED: State.ERROR,
}


class FaultyTestError(TosaError):
    """A test contradicts itself."""


def awaited(name: str, result: Callable[[], CheckResult]) -> CheckResult:
    try:
        return result()
    except WorkerDied as died:
        return CheckResult(name, State.ERROR, "cannot be judged", str(died), log=died.ending.log)


def check_test(entry: SuiteEntry, backend: Backend, settings: Settings) -> CheckResult:
    """Raises only BackendError: any other trouble is this test's result."""
    start, result = time.perf_counter(), CheckResult(entry.name)
    with recording_errors(result):
        if test := read_test(entry, settings, result):
            trial = _Trial(test, backend, settings.for_any_graph(), result)
            trial.negative() if result.negative else trial.positive()
    result.log *= result.went_wrong
    result.seconds = time.perf_counter() - start
    return result


@contextmanager
def recording_errors(result: CheckResult) -> Iterator[None]:
    """Whatever is wrong with a test itself becomes its result."""
    try:
        yield
    except BackendError:
        raise
    except FaultyTestError as error:
        result.set(State.ERROR, "faulty test", str(error))
    except UnsupportedError as error:
        result.set(State.ERROR, "cannot be judged", str(error))
    except (IllegalGraphError, UnpredictableError) as error:
        result.set(State.ERROR, "faulty test", f"{error.label}: {error}")
    except TosaError as error:
        result.set(State.ERROR, "unreadable test", str(error))


def is_skipped(entry: SuiteEntry, settings: Settings) -> bool:
    with suppress(TosaError):
        return read_test(entry, settings, CheckResult(entry.name)) is None
    return False


def read_test(entry: SuiteEntry, settings: Settings, result: CheckResult) -> TestCase | None:
    """Note what the test is about, and return it unless it is outside the target."""
    descriptor, target = entry.read(), settings.target
    result.negative = descriptor.expected_failure
    if lacking := unmet_requirement(descriptor, target):
        result.set(State.SKIPPED, "outside the target", f"needs {lacking}")
    try:
        graph = read_graph(descriptor)
    except UnsupportedError:
        if lacking:
            return None
        raise
    result.operator = operator_of(descriptor, graph)
    result.type = type_of(graph, result.operator)
    if lacking:
        return None
    test = TestCase.read(descriptor, graph)
    lacking = unmet_declarations(graph, target) if result.negative else unmet_needs(test, settings)
    if lacking:
        result.set(State.SKIPPED, "outside the target", f"needs {lacking}")
        return None
    if not result.negative and not graph.main.outputs:
        raise UnsupportedError("the graph has no output, so any backend would pass")
    return test


def reference_of(test: TestCase, settings: Settings) -> Reference:
    """Of a positive test."""
    reference = Reference(test, settings)
    # If the stored results do not conform, either they are wrong or we are: pass nothing.
    if test.expected and (verdict := reference.judge(test.expected)).ruling is Ruling.VIOLATES:
        raise FaultyTestError(f"its {EXPECTED}/ disagrees with the reference: {verdict}")
    return reference


def error_of(test: TestCase, settings: Settings) -> IllegalGraphError:
    """Of a negative test."""
    if error := illegality(test, settings):
        return error
    raise FaultyTestError("desc.json expects a failure, but the graph is legal")


class _Trial(NamedTuple):
    test: TestCase
    backend: Backend
    settings: Settings
    result: CheckResult

    def negative(self) -> None:
        reply = self._ask()
        if reply.is_excused:
            state = State.ERROR if reply.kind is ReplyKind.ABSENT else State.SKIPPED
            self.result.set(state, _cause(reply.kind), reply.reason)
            return
        try:
            error = error_of(self.test, self.settings)
            if reply.kind is not ReplyKind.REJECTED:
                require_predictable(self.test, self.settings)
        except UnpredictableError as unpredictable:
            self.result.reason = f"It is unpredictable, so any answer passes: {unpredictable}"
            return
        if reply.kind is not ReplyKind.REJECTED:
            cause = "accepted an illegal graph" if reply.ran else _cause(reply.kind)
            what = "ran it" if reply.ran else reply.explained
            self.result.set(State.FAILED, cause, f"{what}, but should reject the graph: {error}")

    def positive(self) -> None:
        reference = reference_of(self.test, self.settings)
        reply = self._ask()
        if not reply.ran:
            state = _EXCUSES.get(reply.kind, State.FAILED)
            self.result.set(state, _cause(reply.kind), reply.explained)
            return
        verdict = reference.judge(reply.results)
        self._record(verdict)
        if not self.backend.is_live:  # what follows takes further runs
            return
        measured = (reference.expectations[j.name] for j in verdict.judgements if j.unbounded)
        if verdict.ruling is not Ruling.VIOLATES and any(each.is_chain for each in measured):
            self._record_by_operator(self._diagnose(reference, reply))
        elif self.result.operator == MODEL and self.result.cause == _cause("values"):
            report = self._diagnose(reference, reply)  # only to say where: the failure stands
            self.result.steps = report.steps
            if report.ruled(Ruling.VIOLATES):
                self.result.reason = f"{report.summary}\n{self.result.reason}"

    def _diagnose(self, reference: Reference, reply: Reply) -> "Report":
        from tosa_ref.conformance.diff import diagnose  # few tests need it, and each job would wait

        return diagnose(self.test, self.backend, self.settings, (reference, reply))

    def _ask(self) -> Reply:
        reply = self.backend.run(self.test, self.settings.timeout)
        self.result.log = reply.log
        self.result.ran_legal = reply.ran and not self.result.negative
        return reply

    def _record(self, verdict: Verdict) -> None:
        if wrong := verdict.faults:
            reason = "\n".join(line for judgement in wrong for line in judgement.lines())
            state = State.FAILED if verdict.ruling is Ruling.VIOLATES else State.ERROR
            self.result.set(state, _cause(wrong[0].cause), reason)
            self.result.outputs = list(map(describe_output, wrong))
        else:
            self.result.share = verdict.share
            self.result.reason = str(verdict) if verdict.ruling is Ruling.CONSISTENT else ""

    def _record_by_operator(self, report: "Report") -> None:
        result = self.result
        result.steps = report.steps
        fault = next(iter(report.faults), None)
        wrong = fault.verdict.faults if fault and fault.verdict is not None else []
        result.outputs = list(map(describe_output, wrong))
        if report.conforms:
            result.share = max((f.share for f in report.findings if f.share <= 1), default=0.0)
            result.set(State.PASSED, "", "\n".join([report.summary, *report.notes]))
            return
        reason, result.share = "\n".join([report.summary, *report.details()]), 0.0
        if report.ruling is Ruling.VIOLATES:
            result.set(State.FAILED, _cause(wrong[0].cause if wrong else "values"), reason)
        elif fault and fault.reply:
            result.set(State.FAILED, _cause(fault.reply.kind), reason)
        else:
            result.set(State.ERROR, "doubtful" if fault else "cannot be judged", reason)


def _cause(kind: str) -> str:
    return _CAUSES.get(kind, str(kind))
