"""Checking many tests at once, on this machine."""

import os
import queue
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tosa_ref.conformance.backends import Backend
from tosa_ref.conformance.backends.base import scratch, telling_line
from tosa_ref.conformance.backends.worker import Worker, WorkerDied
from tosa_ref.conformance.check.judging import Settings, check_test
from tosa_ref.conformance.check.results import Result, State
from tosa_ref.conformance.check.suite import Case

Results = Generator[Result, None, None]


class Task(NamedTuple):
    """What every test of a run shares."""

    backend: Backend
    settings: Settings
    folder: Path  # that the backend runs in


class Pool:
    """Worker processes for any number of threads. A test that kills one costs only that test."""

    def __init__(self) -> None:
        self._scratch = scratch()  # so that what a killed process leaves is removed too
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._workers: list[Worker] = []
        self._closed = False

    def check(self, test: Case, task: Task) -> Result:
        worker = self._take()
        try:
            return worker.call(partial(_check, test, task))[0]
        except WorkerDied as died:
            said = telling_line(died.ending.log)
            reason = f"the process that judges it {died.ending}" + f": {said}" * bool(said)
            return Result(test.name, State.ERROR, "cannot be judged", reason, log=died.ending.log)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self._closed = True
        for worker in self._workers:
            worker.close()
        self._scratch.cleanup()

    def _take(self) -> Worker:
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        worker = Worker({"TMPDIR": self._scratch.name})
        self._workers.append(worker)
        if self._closed:
            worker.close()
        return worker


def _check(test: Case, task: Task) -> Result:
    with suppress(OSError):  # another machine may not have it
        os.chdir(task.folder)
    return check_test(test, task.backend, task.settings)


def check_here(tests: list[Case], task: Task, jobs: int) -> Results:
    """Results as they come. Closing the generator stops the tests that are running."""
    pool, threads = Pool(), ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([threads.submit(pool.check, test, task) for test in tests]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.close()
        threads.shutdown()
