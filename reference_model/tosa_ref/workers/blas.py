"""Holding BLAS to one thread."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# Set by a process that started BLAS that way, and so need not look for it to limit it.
has_one_thread = False

_limiting = threading.RLock()
_relying: dict[object, dict[Any, int]] = {}  # runs that found BLAS limited, and what each must undo

if hasattr(os, "register_at_fork"):  # or a child could wait for a thread that it does not have
    os.register_at_fork(
        before=_limiting.acquire,
        after_in_parent=_limiting.release,
        after_in_child=_limiting.release,
    )


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads spin while they wait for each other, so one busy core can slow a run 30 times.

    In most libraries the limit is the whole process's. A run that ends while another relies on its
    limit leaves it to that one to lift.
    """
    run = object()
    with _limiting:
        libraries = [] if has_one_thread else _blas().lib_controllers
        to_restore = {library: n for library in libraries if (n := library.num_threads) != 1}
        _set_threads(dict.fromkeys(to_restore, 1))
        if not to_restore:
            _relying[run] = to_restore
    try:
        yield
    finally:
        with _limiting:
            _relying.pop(run, None)
            if _relying:
                next(iter(_relying.values())).update(to_restore)
            else:
                _set_threads(to_restore)


def _set_threads(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)
        # Or else newer versions of threadpoolctl would let only this thread change it again.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
