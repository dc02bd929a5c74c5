"""Large files mapped into memory, so that each part is read only when something needs it.

What is mapped changes if its file does. So files are mapped only within `mapped_files`, which
fails if that happens.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from tosa_ref.errors import FileError

if TYPE_CHECKING:
    from mmap import mmap

LEAST_BYTES = 4 << 20
MOST_FILES = 8  # each stays open until the scope ends, and a suite may have thousands


class _Watched(NamedTuple):
    name: str
    descriptor: int
    status: os.stat_result  # when it was mapped
    is_leased: bool

    @property
    def has_changed(self) -> bool:
        if sys.platform == "linux" and self.is_leased:
            import fcntl

            return fcntl.fcntl(self.descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK
        then, now = self.status, os.fstat(self.descriptor)
        # Replacing or removing a file changes its ctime too, and leaves what is mapped alone.
        touched = then.st_ctime_ns != now.st_ctime_ns and then.st_nlink == now.st_nlink
        return touched or (then.st_size, then.st_mtime_ns) != (now.st_size, now.st_mtime_ns)


class _Scope(NamedTuple):
    files: list[_Watched]
    cleanup: ExitStack


_scope: ContextVar[_Scope | None] = ContextVar("mapped files", default=None)


@contextmanager
def mapped_files() -> Iterator[None]:
    """Within this, `load` maps a large .tosa file. Its graph must not be used afterwards."""
    with ExitStack() as cleanup:
        files = [*outer.files] if (outer := _scope.get()) else []
        cleanup.callback(_scope.reset, _scope.set(_Scope(files, cleanup)))
        try:
            yield
        finally:
            check_unchanged()  # the change may be the cause of any other failure


def check_unchanged() -> None:
    """Raise if anything worked out from a mapped file may be wrong."""
    for file in scope.files if (scope := _scope.get()) else ():
        if file.has_changed:
            message = f"{file.name} was written to while in use; run again when it is complete"
            raise FileError(message) from None


def mapped(descriptor: int, name: str, mark: bytes) -> "mmap | None":
    """An open flatbuffer with this identifier as memory, or None if the file is to be read."""
    scope, status = _scope.get(), os.fstat(descriptor)
    # Windows would refuse to replace the file meanwhile.
    if scope is None or status.st_size < LEAST_BYTES or sys.platform == "win32":
        return None
    if len(scope.files) >= MOST_FILES or os.pread(descriptor, len(mark), 4) != mark:
        return None
    import mmap

    with suppress(OSError, ValueError):
        descriptor = os.dup(descriptor)
        scope.cleanup.callback(os.close, descriptor)
        is_leased = _lease(descriptor, scope.cleanup)
        data = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        scope.files.append(_Watched(name, descriptor, status, is_leased))
        return data
    return None


def _lease(descriptor: int, cleanup: ExitStack) -> bool:
    """Have Linux hold back a writer, and tell us, before it can cut the file short under us.

    That would end us with SIGBUS. Only a file's owner is granted this, and not on every file
    system. Raises BlockingIOError if the file is open for writing already.
    """
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        return False
    import fcntl
    import signal

    before = signal.signal(signal.SIGIO, lambda *_: check_unchanged())
    cleanup.callback(signal.signal, signal.SIGIO, before)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        raise
    except OSError:
        return False
    cleanup.callback(_release, descriptor)
    return True


def _release(descriptor: int) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # it has expired
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
