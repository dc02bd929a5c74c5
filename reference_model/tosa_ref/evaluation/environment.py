"""The settings of the process that evaluation needs, held only while it lasts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from tosa_ref.workers.blas import one_blas_thread
from tosa_ref.workers.threads import using_threads

_FRAMES_PER_NESTING = 8
_BUFFER_ELEMENTS = 1024  # NumPy copies a broadcast operand if its rows are shorter than this


@contextmanager
def evaluating(threads: int | None = None) -> Iterator[None]:
    _reuse_freed_memory()
    # Infinities and NaNs are results like any other, and operators check integers themselves.
    with one_blas_thread(), using_threads(threads), np.errstate(all="ignore"):
        np.setbufsize(_BUFFER_ELEMENTS)  # until `errstate` ends
        yield


@cache
def _reuse_freed_memory() -> None:
    """Once it has seen a block this large freed, glibc reuses its memory for smaller ones.

    It would otherwise fault in fresh pages for each temporary array. The block is never touched.
    """
    np.empty(30 << 20, np.uint8)


def allow_nesting(depth: int) -> None:
    """Make sure that Python's stack can hold control flow nested `depth` deep."""
    if depth * _FRAMES_PER_NESTING > sys.getrecursionlimit() // 4:
        sys.setrecursionlimit(4 * depth * _FRAMES_PER_NESTING)
