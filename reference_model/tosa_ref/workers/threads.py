"""The threads that share the parts of a large operator.

How work is cut into parts never depends on the number of threads, so neither do its results.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Generic, TypeVar

from tosa_ref.errors import InputError
from tosa_ref.workers.blas import one_blas_thread
from tosa_ref.workers.cores import default_threads

P = TypeVar("P")

_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


def check_threads(threads: int | None) -> int | None:
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
    return threads


def using_threads(threads: int | None) -> AbstractContextManager[None]:
    """Let `share` use this many, the caller's among them. None leaves the number as it is."""
    return _allowing(threads) if threads else nullcontext()


@contextmanager
def _allowing(threads: int) -> Iterator[None]:
    token = _allowed.set(threads)
    try:
        yield
    finally:
        _allowed.reset(token)


def share(work: Callable[[P], object], parts: Sequence[P]) -> None:
    """Call `work` on each part. If any fail, raise what the first of those raised.

    The caller takes parts too, so it never waits for a helper that has not begun.
    """
    wanted = min(_allowed.get() or default_threads(), len(parts)) if len(parts) > 1 else 1
    if wanted == 1:
        for part in parts:
            work(part)
        return
    job = _Job(work, parts)
    try:
        for _ in range(_helpers.hire(wanted - 1)):
            _helpers.tasks.put(job.invitation())
        job.take_parts()
    finally:
        job.close()
    job.raise_first_failure()


class _Job(Generic[P]):
    def __init__(self, work: Callable[[P], object], parts: Sequence[P]) -> None:
        self._waiting = deque((index, partial(work, part)) for index, part in enumerate(parts))
        self._failures: dict[int, BaseException] = {}
        self._seats: list[threading.Lock] = []  # each is held while its helper is at work

    def invitation(self) -> Callable[[], None]:
        """What one helper is to call. It gets our context, which has NumPy's settings."""
        self._seats.append(seat := threading.Lock())
        return partial(copy_context().run, self._help, seat)

    def _help(self, seat: threading.Lock) -> None:
        if seat.acquire(blocking=False):
            try:
                with one_blas_thread():  # some libraries have a limit for each thread
                    self.take_parts()
            finally:
                seat.release()

    def take_parts(self) -> None:
        """Parts are taken in order, so every one before a failed one is done too."""
        with using_threads(1), suppress(IndexError):
            while True:
                index, work = self._waiting.popleft()
                try:
                    work()
                except BaseException as failure:
                    # Ctrl-C or an exit comes before any part's error, which a caller may catch.
                    self._failures[index if isinstance(failure, Exception) else -1] = failure
                    self._waiting.clear()

    def close(self) -> None:
        """Wait for the parts under way, as after Ctrl-C, and turn away helpers that come late."""
        self._waiting.clear()
        for seat in self._seats:
            seat.acquire()

    def raise_first_failure(self) -> None:
        if self._failures:
            raise self._failures[min(self._failures)]


class _Helpers:
    """They start when first needed, and sleep between jobs."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start with none, as the child of a fork must."""
        self._count = 0
        self._hiring = threading.Lock()

    def hire(self, wanted: int) -> int:
        """How many there are of those wanted. The system may refuse more threads."""
        with self._hiring, suppress(RuntimeError):
            if not self._count:
                from queue import SimpleQueue  # a small graph need not import it

                self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
            while self._count < wanted:
                threading.Thread(target=self._serve, name="tosa-ref", daemon=True).start()
                self._count += 1
        return min(self._count, wanted)

    def _serve(self) -> None:
        while True:
            self.tasks.get()()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.forget)
