"""Many calls at once, each in a Worker."""

import queue
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import TypeVar

from tosa_ref.workers.cores import THREADS_VARIABLE
from tosa_ref.workers.processes import scratch
from tosa_ref.workers.worker import Worker

T = TypeVar("T")
Item = TypeVar("Item")

_BATCH = 32  # items for a worker at a time


class Pool:
    """A call that kills its process raises WorkerDied, and costs no other call.

    The jobs share the cores, so each evaluates with one thread.
    """

    def __init__(self, jobs: int = 1) -> None:
        self._scratch = scratch()  # so that what a killed process leaves is removed too
        self._threads = ThreadPoolExecutor(jobs)
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._workers: list[Worker] = []
        self._closed = False

    def call(self, function: Callable[[], T]) -> T:
        """Any number of threads may call at once. Each gets a Worker."""
        worker = self._take()
        try:
            return worker.call(function)[0]
        finally:
            self._idle.put(worker)

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """Call it when fewer than `jobs` are running."""
        return self._threads.submit(self.call, function)

    def close(self) -> None:
        """Stop the calls that are running, and drop those that wait."""
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()
        self._scratch.cleanup()

    def _take(self) -> Worker:
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        worker = Worker({"TMPDIR": self._scratch.name, THREADS_VARIABLE: "1"})
        self._workers.append(worker)
        if self._closed:
            worker.close()
        return worker


def in_order(futures: Iterator[Future[T]], ahead: int) -> Iterator[T]:
    """Their results, having started at most `ahead` more than the one that is awaited."""
    queued = deque(islice(futures, ahead))
    for future in futures:
        queued.append(future)
        yield queued.popleft().result()
    yield from (future.result() for future in queued)


def in_batches(
    function: Callable[[Item], T], items: Sequence[Item], jobs: int
) -> Generator[T, None, None]:
    """The result for each item, in order. Closing the generator stops the workers."""
    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    if min(jobs, len(batches)) <= 1:
        yield from map(function, items)
        return
    with closing(Pool(jobs)) as pool:
        for future in [pool.submit(partial(_each, function, batch)) for batch in batches]:
            yield from future.result()


def _each(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    return list(map(function, items))
