"""The settings of the process that evaluation needs, held only while it lasts."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

_FRAMES_PER_NESTING = 8


class _OneBlasThread:
    """BLAS threads spin while they wait for each other, so one busy core can slow a run 30 times.

    The limit is the whole process's: the first run to start sets it, and the last one lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._runs:
                self._limiter = _controller().limit(limits=1)
            self._runs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._runs -= 1
            if not self._runs:
                self._limiter.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_one_blas_thread = _OneBlasThread()


# Once it has seen a block this large freed, glibc reuses its memory for smaller ones. It would
# otherwise fault in fresh pages for each temporary array. The block is never touched.
np.empty(30 << 20, np.uint8)


@contextmanager
def evaluating() -> Iterator[None]:
    # Infinities and NaNs are results like any other, and operators check integers themselves.
    with _one_blas_thread, np.errstate(all="ignore"):
        yield


def allow_nesting(depth: int) -> None:
    """Make sure that Python's stack can hold control flow nested `depth` deep."""
    if depth * _FRAMES_PER_NESTING > sys.getrecursionlimit() // 4:
        sys.setrecursionlimit(4 * depth * _FRAMES_PER_NESTING)
