"""A whole run."""

import os
import time
from collections.abc import Callable
from concurrent.futures import as_completed
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from tosa_ref.conformance.backends import BackendLike, parse_backend
from tosa_ref.conformance.check.cluster import run_on_cluster
from tosa_ref.conformance.check.evidence import discount, seek_a_run
from tosa_ref.conformance.check.known import KnownFailures
from tosa_ref.conformance.check.results import CheckResult, CheckRun, Jobs, Results, State
from tosa_ref.conformance.check.suite import SuiteEntry, find_tests
from tosa_ref.conformance.check.trial import awaited, check_test
from tosa_ref.conformance.settings import Settings
from tosa_ref.errors import InputError, TosaError
from tosa_ref.formats.files import PathLike
from tosa_ref.workers.pool import Pool


def check_suite(
    suite: PathLike,
    backend: BackendLike,
    tests: list[SuiteEntry] | None = None,
    settings: Settings | None = None,
    *,
    scheduler: str | None = None,
    known: KnownFailures | None = None,
    progress: Callable[[CheckResult], object] = lambda result: None,
) -> CheckRun:
    """Check `tests`, or all of `suite`. After Ctrl-C, the run has the results so far."""
    tests = find_tests(suite) if tests is None else tests
    settings = settings or Settings()
    backend = parse_backend(backend, settings)
    run, start = CheckRun(os.fspath(suite), backend.name), time.perf_counter()
    run.backend_arguments = backend.arguments
    execute = partial(_execute, workers=settings.jobs, scheduler=scheduler)
    try:
        jobs = {test.name: partial(check_test, test, backend, settings) for test in tests}
        with closing(execute(jobs)) as results:
            for result in results:
                if known:
                    known.mark(result)
                run.results.append(result)
                progress(result)
        if _lacks_evidence(run, known):
            untried = [test for test in find_tests(suite) if test.name not in jobs]
            others = known.unlisted(untried) if known else untried
            operators = {result.operator for result in run.results}
            (found,) = execute({"": partial(seek_a_run, backend, settings, others, operators)})
            if not found.ran_legal:
                run.stopped = found.reason
    except KeyboardInterrupt:
        run.stopped = "interrupted"
    except TosaError as error:
        if not run.results:
            raise
        run.stopped = str(error)
    if not run.stopped and run.counts[State.SKIPPED] == len(tests):
        causes = " or ".join(sorted({result.cause for result in run.results}))
        example = "".join(f" ({result.reason})" for result in run.results[:1])
        raise InputError(f"no test is selected: all {len(tests)} are {causes}{example}")
    if run.stopped and _lacks_evidence(run, known):
        for result in run.results:
            discount(result, run.stopped)
    run.results.sort(key=lambda result: result.name)
    run.not_run, run.seconds = len(tests) - len(run.results), time.perf_counter() - start
    root, wrong = Path(suite).absolute(), {result.name for result in run.results if result.cause}
    run.folders = {t.name: _as_typed(t, root, suite) for t in tests if t.name in wrong}
    return run


def _lacks_evidence(run: CheckRun, known: KnownFailures | None) -> bool:
    """Whether a test passed or could be a known failure, though no legal graph has run."""
    gains = (r.is_credit or (known and r.blames_backend) for r in run.results)
    return any(gains) and not any(result.ran_legal for result in run.results)


def _execute(jobs: Jobs, workers: int, scheduler: str | None) -> Results:
    """Results as they come. Closing the generator stops the jobs that are running."""
    jobs = {name: partial(_in_folder, Path.cwd(), job) for name, job in jobs.items()}
    if scheduler:
        yield from run_on_cluster(jobs, scheduler)
        return
    with closing(Pool(workers)) as pool:
        futures = {pool.submit(job): name for name, job in jobs.items()}
        for future in as_completed(futures):
            yield awaited(futures[future], future.result)


def _in_folder(folder: Path, job: Callable[[], CheckResult]) -> CheckResult:
    with suppress(OSError):  # another machine may not have it
        os.chdir(folder)
    return job()


def _as_typed(test: SuiteEntry, root: Path, suite: PathLike) -> str:
    return str(
        Path(suite, (test.desc if test.desc == root else test.desc.parent).relative_to(root))
    )
