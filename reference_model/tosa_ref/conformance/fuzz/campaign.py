"""Running many random graphs on a backend, and keeping one small example of each failure."""

import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from tosa_ref.conformance.backends import TIMEOUT, Backend, BackendLike, parse_backend
from tosa_ref.conformance.backends.worker import Worker, WorkerDied
from tosa_ref.conformance.diff import Finding, diff
from tosa_ref.conformance.diff.narrowing import fault_of
from tosa_ref.conformance.diff.probe import Probe
from tosa_ref.conformance.fuzz.graphs import GraphSource
from tosa_ref.conformance.fuzz.identity import identity, name_of
from tosa_ref.conformance.fuzz.shrinking import shrink_shapes
from tosa_ref.errors import TosaError
from tosa_ref.target import Target

_QUEUED_PER_JOB = 64

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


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
        target: what the graphs may use; by default, all of TOSA 1.0.
        spec: the version whose limits apply; by default the newest.
        on_failure: called once for each distinct failure, as soon as it is shrunk.
    """
    task = _Task(parse_backend(backend), GraphSource(target), seed, spec, timeout)
    campaign, known = Campaign(), dict[object, Failure]()
    with _mapping(jobs) as each:
        for number, faults, doubt in each(partial(_try, task), numbers):
            for finding in faults:
                if (key := identity(finding)) not in known:
                    known[key] = Failure(name_of(finding), _shrink(task, finding), [number])
                    campaign.failures.append(known[key])
                    on_failure(known[key])
                elif number not in known[key].graphs[-1:]:
                    known[key].graphs.append(number)
            if doubt and not faults:
                campaign.open[number] = doubt
            campaign.graphs += 1
            campaign.passed += not (faults or doubt)
            on_graph(campaign)
    return campaign


def _try(task: _Task, number: int) -> tuple[int, list[Finding], str]:
    """The faults of one graph, and its summary unless it conforms."""
    graph, inputs = task.source.graph(task.seed, number)
    report = diff(graph, inputs, task.backend, spec=task.spec, timeout=task.timeout)
    return number, report.reproducers, "" if report else report.summary


def _shrink(task: _Task, finding: Finding) -> Finding:
    fault = partial(fault_of, Probe(task.backend, task.timeout), spec=task.spec)
    return shrink_shapes(finding, fault)


@contextmanager
def _mapping(jobs: int) -> Iterator[Map]:
    """A `map` that keeps its order, and works in `jobs` processes."""
    if jobs == 1:
        yield map
        return
    workers, idle = [Worker() for _ in range(jobs)], queue.SimpleQueue[Worker]()
    for worker in workers:
        idle.put(worker)

    def call(function: Callable[[Any], Any], item: Any) -> Any:
        worker = idle.get()
        try:
            return worker.call(partial(function, item))[0]
        except WorkerDied as died:
            raise TosaError(f"a fuzzing process {died.ending}: {died.ending.log[-400:]}") from None
        finally:
            idle.put(worker)

    def each(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        futures = (threads.submit(call, function, item) for item in items)
        queued = deque(islice(futures, jobs * _QUEUED_PER_JOB))
        while queued:
            queued.extend(islice(futures, 1))
            yield queued.popleft().result()

    threads = ThreadPoolExecutor(jobs)
    try:
        yield each
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
        threads.shutdown()
