"""A Python process that makes calls for us, so that one that crashes or hangs costs only itself.

The pools of `multiprocessing` can neither stop one call nor be started from a worker of Dask's.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any, NoReturn, TypeVar

from tosa_ref.errors import TosaError
from tosa_ref.workers.processes import (
    SEPARATOR,
    Ending,
    Process,
    kill_descendants,
    starting,
    telling_line,
)

T = TypeVar("T")

_PR_SET_CHILD_SUBREAPER = 36
_CLOSING_SECONDS = 5

_START = f"""
import sys
sys.path[:] = sys.argv[1:]
from tosa_ref.workers.startup import quick_start
with quick_start():
    from {__name__} import serve
serve()
"""


class WorkerDied(TosaError):
    def __init__(self, ending: Ending) -> None:
        said = telling_line(ending.log)
        super().__init__(f"a worker process {ending}" + f": {said}" * bool(said))
        self.ending = ending


class Worker:
    """Its process starts at the first call, and again at the call after it died."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = env or {}
        self._process: Process | None = None
        self._lock = threading.Lock()
        self._closed = False

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.popen.poll() is None

    def call(self, function: Callable[[], T], timeout: float | None = None) -> tuple[T, str]:
        """What `function` returns, and what it printed. Its TosaErrors are raised here."""
        request = pickle.dumps(function)
        with self._lock:
            if self._closed:
                raise WorkerDied(Ending(0, ""))
            process = self._process = self._process or self._start()
        requests, replies = process.popen.stdin, process.popen.stdout
        assert requests and replies
        try:
            with process.limit(timeout):
                pickle.dump(request, requests)
                requests.flush()
                value, error = pickle.load(replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._process = None
            raise WorkerDied(_finish(process)) from None
        log = process.log_of_call()
        if error:
            raise error
        return value, log

    def close(self) -> None:
        """Stop for good. Any thread may do so."""
        with self._lock:
            self._closed = True
        self.stop()

    def stop(self) -> None:
        """End the process, even in the middle of a call, with all that it started."""
        process, self._process = self._process, None
        if process:
            with process.limit(_CLOSING_SECONDS):
                _finish(process)

    def _start(self) -> Process:
        arguments = [sys.executable, "-u", "-X", "faulthandler", "-c", _START, *sys.path]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return Process(arguments, self._env, **pipes)


def _finish(process: Process) -> Ending:
    assert process.popen.stdin and process.popen.stdout
    with suppress(OSError):
        process.popen.stdin.close()
    ending = process.finish()
    process.popen.stdout.close()
    return ending


def serve() -> NoReturn:
    """Be the process of a Worker. The calls get none of the pipes that requests and replies use."""
    requests, replies, log = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), os.dup(2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _adopt_orphans()
    pending: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[requests, pending], daemon=True).start()
    while True:
        reply: tuple[Any, TosaError | None]
        try:
            reply = pickle.loads(pending.get())(), None
        except TosaError as error:
            reply = None, error
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(TosaError.exit_code)
        os.write(log, SEPARATOR)
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _receive(requests: IO[bytes], pending: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes however the parent ends, even by SIGKILL, and then so does this process."""
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                pending.put(pickle.load(requests))
        starting.acquire()
        kill_descendants(os.getpid())
        with suppress(ChildProcessError):
            while sys.platform != "win32":
                os.wait()
    finally:
        os._exit(0)


def _adopt_orphans() -> None:
    """Keep daemons that a backend starts among our descendants, where we can find them."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
