"""Running many random graphs on a backend, and keeping one small example of each failure."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

from tosa_ref.conformance.backends import Backend, BackendLike, parse_backend
from tosa_ref.conformance.diff import Finding, Ruling, diagnose
from tosa_ref.conformance.diff.narrowing import fault_of
from tosa_ref.conformance.diff.probe import Probe
from tosa_ref.conformance.fuzz.graphs import GraphSource
from tosa_ref.conformance.fuzz.identity import identity, name_of
from tosa_ref.conformance.fuzz.shrinking import shrink_shapes
from tosa_ref.conformance.settings import TIMEOUT, Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.target import SPECS, Target
from tosa_ref.workers.pool import Pool, in_order

T = TypeVar("T")

COUNT = 500  # graphs in a campaign, unless the caller says otherwise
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
    open: dict[int, str] = field(default_factory=dict)  # graphs that are doubtful, or not judged
    interrupted: bool = False
    _known: dict[object, Failure] = field(default_factory=dict, repr=False)

    @property
    def failed(self) -> int:
        return self.graphs - self.passed - len(self.open)

    def add(self, number: int, faults: list[Finding], doubt: str) -> list[Failure]:
        """Count a graph, and return the failures that it is the first to show."""
        before = len(self.failures)
        for finding in faults:
            if (key := identity(finding)) not in self._known:
                self._known[key] = Failure(name_of(finding), finding)
                self.failures.append(self._known[key])
            if number not in (graphs := self._known[key].graphs)[-1:]:
                graphs.append(number)
        if doubt and all(finding.ruling is Ruling.DOUBTFUL for finding in faults):
            self.open[number] = doubt
        self.graphs += 1
        self.passed += not (faults or doubt)
        return self.failures[before:]


class _Task(NamedTuple):
    """What every graph of a campaign shares."""

    backend: Backend
    source: GraphSource
    seed: int
    settings: Settings

    def judge(self, number: int) -> tuple[int, list[Finding], str]:
        """The faults of one graph, and its summary unless it conforms."""
        test = TestCase(*self.source.graph(self.seed, number))
        report = diagnose(test, self.backend, self.settings)
        return number, report.reproducers, "" if report else report.summary

    def shrink(self, finding: Finding) -> Finding:
        if finding.needs_context:  # its test is the whole graph, which is slow to run many times
            return finding
        fault = partial(fault_of, Probe(self.backend, self.settings))
        return shrink_shapes(finding, fault)


def fuzz(
    backend: BackendLike,
    numbers: Iterable[int] = range(COUNT),
    *,
    seed: int = 0,
    target: Target | None = None,
    spec: str | None = None,
    minutes: float | None = None,
    timeout: float = TIMEOUT,
    jobs: int = 1,
    on_failure: Callable[[Failure], object] = lambda failure: None,
    on_graph: Callable[[bool], object] = lambda conforms: None,
) -> Campaign:
    """Judge the graphs with these numbers, as `diff` does. The result does not depend on `jobs`.

    After Ctrl-C, the campaign has the failures so far, though the latest may not be shrunk.

    Args:
        target: what the graphs may use; by default, all that the backend claims.
        spec: the version of the graphs and their limits; by default, that of a target file, or
            else graphs of TOSA 1.0 with the limits of the newest.
        minutes: start no graph after this long.
        on_failure: called once for each distinct failure, as soon as it is shrunk.
        on_graph: called after each graph, with whether it conforms.
    """
    spec = spec or (target.stated_spec if target else None)
    any_graph = Target(level=target.level.name) if target else Target()
    settings = Settings(spec, any_graph, timeout=timeout, jobs=jobs)
    backend = parse_backend(backend, settings)
    if not target and (claims := backend.claims):  # which say nothing of a level, so keep to 8K
        target = Target(claims.spec, claims.profiles, claims.extensions or ["none"])
    task = _Task(backend, GraphSource(target, spec or SPECS[0]), seed, settings)
    if minutes is not None:
        end = time.monotonic() + 60 * minutes
        numbers = (n for i, n in takewhile(partial(_is_due, end), enumerate(numbers)))
    campaign, shrunk, announced = Campaign(), deque[Future[Finding]](), 0

    def announce(wait: bool) -> None:
        nonlocal announced
        while shrunk and (wait or shrunk[0].done()):
            failure = campaign.failures[announced]
            failure.finding = shrunk.popleft().result()
            on_failure(failure)
            announced += 1

    with closing(Pool(jobs)) as pool:
        # One job runs in this process, so that its backend need not be one that can be pickled.
        submit = pool.submit if jobs > 1 else _at_once
        trials = (submit(partial(task.judge, number)) for number in numbers)
        try:
            for number, faults, doubt in in_order(trials, ahead=_AHEAD_PER_JOB * (jobs - 1)):
                for failure in campaign.add(number, faults, doubt):
                    shrunk.append(submit(partial(task.shrink, failure.finding)))
                announce(wait=False)
                on_graph(not doubt)
            announce(wait=True)
        except KeyboardInterrupt:
            campaign.interrupted = True
    for failure in campaign.failures[announced:]:
        on_failure(failure)
    return campaign


def _is_due(end: float, numbered: tuple[int, int]) -> bool:
    """The first graph always is, so that no campaign passes with none."""
    return not numbered[0] or time.monotonic() < end


def _at_once(function: Callable[[], T]) -> Future[T]:
    future = Future[T]()
    future.set_result(function())
    return future
