"""Work in several processes, with results in a fixed order."""

import queue
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from tosa_ref.conformance.backends.worker import Worker, WorkerDied
from tosa_ref.errors import TosaError

T = TypeVar("T")
Submit = Callable[[Callable[[], Any]], Future[Any]]


@contextmanager
def processes(jobs: int) -> Iterator[Submit]:
    """One job runs in this process, so that its backend need not be one that can be pickled."""
    if jobs == 1:
        yield _at_once
        return
    workers, idle = [Worker() for _ in range(jobs)], queue.SimpleQueue[Worker]()
    for worker in workers:
        idle.put(worker)

    def call(function: Callable[[], T]) -> T:
        worker = idle.get()
        try:
            return worker.call(function)[0]
        except WorkerDied as died:
            raise TosaError(f"a fuzzing process {died.ending}: {died.ending.log[-400:]}") from None
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(jobs)
    try:
        yield lambda function: threads.submit(call, function)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
        threads.shutdown()


def in_order(futures: Iterator[Future[T]], ahead: int) -> Iterator[T]:
    """Their results, having started at most `ahead` more than the one that is awaited."""
    queued = deque(islice(futures, ahead))
    for future in futures:
        queued.append(future)
        yield queued.popleft().result()
    yield from (future.result() for future in queued)


def _at_once(function: Callable[[], T]) -> Future[T]:
    future = Future[T]()
    future.set_result(function())
    return future
