"""A quick start for the processes that are ours."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tosa_ref.workers import blas
from tosa_ref.workers.garbage import no_collection

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


@contextmanager
def quick_start() -> Iterator[None]:
    """For a process's first imports, which make many objects and no garbage. NumPy comes first."""
    with no_collection():
        if _BLAS_THREADS not in os.environ and "numpy" not in sys.modules:
            _import_numpy()
        yield
        gc.freeze()


def _import_numpy() -> None:
    """Evaluation uses one BLAS thread, and starting more takes a third of NumPy's import."""
    os.environ[_BLAS_THREADS] = "1"
    import numpy as np

    del os.environ[_BLAS_THREADS]  # so that the programs that we start do not see it
    library = np.show_config("dicts").get("Build Dependencies", {}).get("blas", {})
    blas.has_one_thread = library.get("name") == "scipy-openblas"  # that of NumPy's wheels
