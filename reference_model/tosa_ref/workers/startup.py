"""A quick start for the processes that are ours."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def quick_start() -> Iterator[None]:
    """For a process's first imports, which make many objects and no garbage. NumPy comes first."""
    gc.disable()
    _import_numpy()
    yield
    gc.freeze()
    gc.enable()


def _import_numpy() -> None:
    """Evaluation uses one BLAS thread, and starting more takes a third of NumPy's import."""
    unset = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import_module("numpy")
    if unset:  # so that the programs that we start do not see it
        del os.environ["OPENBLAS_NUM_THREADS"]
