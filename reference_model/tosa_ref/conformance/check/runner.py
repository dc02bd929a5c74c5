"""A whole run."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from tosa_ref.conformance.backends import BackendLike, Setup, parse_backend
from tosa_ref.conformance.check.cluster import check_on_cluster
from tosa_ref.conformance.check.judging import Settings
from tosa_ref.conformance.check.known import KnownFailures
from tosa_ref.conformance.check.local import Task, check_here
from tosa_ref.conformance.check.results import Result, Run, State
from tosa_ref.conformance.check.suite import Case, find_tests
from tosa_ref.errors import InputError, TosaError
from tosa_ref.formats.files import PathLike


def check_suite(
    suite: PathLike,
    backend: BackendLike,
    tests: list[Case] | None = None,
    settings: Settings | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    known: KnownFailures | None = None,
    progress: Callable[[Result], object] = lambda result: None,
) -> Run:
    """Check `tests`, or all of `suite`. After Ctrl-C, the run has the results so far."""
    tests = find_tests(suite) if tests is None else tests
    settings, jobs = settings or Settings(), jobs or os.cpu_count() or 1
    setup = Setup(settings.level, settings.operators, parallel=jobs > 1 or bool(scheduler))
    task = Task(parse_backend(backend, setup), settings, Path.cwd())
    run, start = Run(os.fspath(suite), task.backend.name), time.perf_counter()
    results = (
        check_on_cluster(tests, task, scheduler) if scheduler else check_here(tests, task, jobs)
    )
    try:
        with closing(results):
            for result in results:
                if known:
                    known.mark(result)
                run.results.append(result)
                progress(result)
    except KeyboardInterrupt:
        run.stopped = "interrupted"
    except TosaError as error:
        if not run.results:
            raise
        run.stopped = str(error)
    if not run.stopped and run.counts[State.SKIPPED] == len(tests):
        raise InputError(f"no test is selected: all {len(tests)} are outside the target")
    run.results.sort(key=lambda result: result.name)
    run.not_run, run.seconds = len(tests) - len(run.results), time.perf_counter() - start
    root, wrong = Path(suite).absolute(), {result.name for result in run.results if result.cause}
    run.folders = {t.name: _as_typed(t, root, suite) for t in tests if t.name in wrong}
    return run


def _as_typed(test: Case, root: Path, suite: PathLike) -> str:
    return str(
        Path(suite, (test.desc if test.desc == root else test.desc.parent).relative_to(root))
    )
