"""Running many random graphs on a backend, and keeping one small example of each failure."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tosa_ref.conformance.backends import TIMEOUT, Backend, BackendLike, parse_backend
from tosa_ref.conformance.diff import Finding, diff
from tosa_ref.conformance.diff.narrowing import fault_of
from tosa_ref.conformance.diff.probe import Probe
from tosa_ref.conformance.fuzz.graphs import GraphSource
from tosa_ref.conformance.fuzz.identity import identity, name_of
from tosa_ref.conformance.fuzz.parallel import in_order, processes
from tosa_ref.conformance.fuzz.shrinking import shrink_shapes
from tosa_ref.target import Target

_AHEAD_PER_JOB = 16  # so that one slow graph does not leave the other processes idle


@dataclass
class Failure:
    """One way in which the backend fails."""

    name: str
    finding: Finding  # of the first graph that showed it, shrunk
    graphs: list[int] = field(default_factory=list)  # the numbers of all that did


@dataclass
class Campaign:
    graphs: int = 0
    passed: int = 0
    failures: list[Failure] = field(default_factory=list)
    open: dict[int, str] = field(default_factory=dict)  # graphs with no fault and no verdict
    _known: dict[object, Failure] = field(default_factory=dict, repr=False)

    def add(self, number: int, faults: list[Finding], doubt: str) -> list[Failure]:
        """Count a graph, and return the failures that it is the first to show."""
        before = len(self.failures)
        for finding in faults:
            if (key := identity(finding)) not in self._known:
                self._known[key] = Failure(name_of(finding), finding)
                self.failures.append(self._known[key])
            if number not in (graphs := self._known[key].graphs)[-1:]:
                graphs.append(number)
        if doubt and not faults:
            self.open[number] = doubt
        self.graphs += 1
        self.passed += not (faults or doubt)
        return self.failures[before:]


class _Task(NamedTuple):
    backend: Backend
    source: GraphSource
    seed: int
    spec: str | None
    timeout: float


def fuzz(
    backend: BackendLike,
    numbers: Iterable[int] = range(100),
    *,
    seed: int = 0,
    target: Target | None = None,
    spec: str | None = None,
    timeout: float = TIMEOUT,
    jobs: int = 1,
    on_failure: Callable[[Failure], object] = lambda failure: None,
    on_graph: Callable[[Campaign], object] = lambda campaign: None,
) -> Campaign:
    """Judge the graphs with these numbers, as `diff` does. The result does not depend on `jobs`.

    Args:
        target: what the graphs may use of TOSA 1.0; by default, all of it.
        spec: the version whose limits apply; by default the newest.
        on_failure: called once for each distinct failure, as soon as it is shrunk.
    """
    task = _Task(parse_backend(backend), GraphSource(target), seed, spec, timeout)
    campaign, shrinking = Campaign(), deque[tuple[Failure, Future[Finding]]]()

    def announce(wait: bool) -> None:
        while shrinking and (wait or shrinking[0][1].done()):
            failure, shrunk = shrinking.popleft()
            failure.finding = shrunk.result()
            on_failure(failure)

    with processes(jobs) as submit:
        trials = (submit(partial(_try, task, number)) for number in numbers)
        for trial in in_order(trials, ahead=_AHEAD_PER_JOB * (jobs - 1)):
            for failure in campaign.add(*trial):
                shrinking.append((failure, submit(partial(_shrink, task, failure.finding))))
            announce(wait=False)
            on_graph(campaign)
        announce(wait=True)
    return campaign


def _try(task: _Task, number: int) -> tuple[int, list[Finding], str]:
    """The faults of one graph, and its summary unless it conforms."""
    graph, inputs = task.source.graph(task.seed, number)
    report = diff(graph, inputs, task.backend, spec=task.spec, timeout=task.timeout)
    return number, report.reproducers, "" if report else report.summary


def _shrink(task: _Task, finding: Finding) -> Finding:
    fault = partial(fault_of, Probe(task.backend, task.timeout), spec=task.spec)
    return shrink_shapes(finding, fault)
