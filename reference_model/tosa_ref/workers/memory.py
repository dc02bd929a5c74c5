"""Keeping Python's and the system's management of memory out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_HEAP_BYTES = 30 << 20  # glibc takes no lesson from a block of 32 MB


def prepare_heap() -> None:
    """Spare this thread's temporary arrays most of their page faults. No block here is touched."""
    import numpy as np  # `quick_start` must be the first to import it

    # Once it has seen a block this large freed, glibc reuses its memory for smaller ones.
    np.empty(_HEAP_BYTES, np.uint8)
    # So this one is in the heap. NumPy asks Linux for huge pages there, which outlast the block.
    np.empty(_HEAP_BYTES, np.uint8)


@contextmanager
def no_collection() -> Iterator[None]:
    """For work that makes many objects and no garbage, which the collector would search in vain."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
