"""Running other people's code within limits of time and output, and leaving none of it behind."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from tosa_ref.workers import windows

MAX_PRINTED_BYTES = 16 << 20
LOG_BYTES = 2000  # kept from the start of a log, and as many from its end
SEPARATOR = b"\0tosa-ref: end of call\0"  # between the logs of a process that serves many calls

# Held while a process starts. A parent that is ending takes it, so that no child comes too late.
starting = threading.Lock()

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # as compilers print it
_DRAIN_SECONDS = 0.5  # a process that escaped may hold the pipe open for ever
_OUTPUT_DRAIN_SECONDS = 10  # output that is cut short would be blamed on the process


class Ending(NamedTuple):
    code: int  # negative for a signal
    log: str
    timed_out_after: float = 0
    flooded: bool = False
    output: bytes = b""  # of stdout, where that is kept apart from the log

    def __str__(self) -> str:
        if self.flooded:
            return f"flooded its output with over {MAX_PRINTED_BYTES >> 20} MiB, and was stopped"
        if self.timed_out_after:
            return f"timed out after {self.timed_out_after:g} s"
        with suppress(ValueError):
            return f"killed by {signal.Signals(-self.code).name}"
        return f"exited with code {self.code}"


def scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="tosa-ref-", ignore_cleanup_errors=True)


def installed_tool(name: str) -> str | None:
    """A program on PATH or, since that need not be activated, in Python's own environment."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    return shutil.which(name, path=os.pathsep.join(folders))


def command_line(words: Sequence[str]) -> str:
    """As it would be typed into this system's shell."""
    return " ".join(map(windows.quoted if windows.IS_HOST else shlex.quote, words))


def telling_line(log: str) -> str:
    """The line of a log most likely to say what went wrong."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    if lines and not any(line.startswith("Traceback") for line in lines):
        lines = [line for line in lines if "error" in line.lower()][:1] or lines
    return lines[-1][:300] if lines else ""


class Process:
    """A child in a process group of its own, whose log is read as it comes."""

    def __init__(self, arguments: Sequence[str], env: Mapping[str, str], **pipes: Any) -> None:
        environment = {**os.environ, **env} if env else None
        with starting:
            flags = windows.CREATE_SUSPENDED if windows.IS_HOST else 0
            self.popen = subprocess.Popen(
                arguments, env=environment, start_new_session=True, creationflags=flags, **pipes
            )
            self._job = windows.Job(self.popen.pid) if windows.IS_HOST else None
        self._head, self._tail, self._printed = b"", b"", 0
        self._timed_out_after = 0.0
        self._separated = threading.Semaphore(0)
        stream = self.popen.stderr or self.popen.stdout
        self._reader = threading.Thread(target=self._read, args=[stream], daemon=True)
        self._reader.start()

    @contextmanager
    def limit(self, seconds: float | None) -> Iterator[None]:
        """Kill the process if this takes too long, or is interrupted."""

        def expire() -> None:
            self._timed_out_after = seconds or 0
            self.kill()

        timer = threading.Timer(min(seconds or 0, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        try:
            if seconds:
                timer.start()
            yield
        except BaseException:
            self.kill()
            self.popen.wait()
            raise
        finally:
            timer.cancel()

    def kill(self) -> None:
        if self.popen.returncode is None:
            kill_descendants(self.popen.pid)  # some may have left the group
        self._kill_group()

    def finish(self) -> Ending:
        """Wait for the process, and end whatever it left running."""
        code = self.popen.wait()
        self._kill_group()
        with suppress(ChildProcessError):
            while sys.platform == "linux":  # a Worker inherits the orphans, and must reap them
                os.waitpid(-self.popen.pid, 0)
        self._reader.join(_DRAIN_SECONDS)
        flooded = self._printed > MAX_PRINTED_BYTES
        return Ending(code, self._take_log(), self._timed_out_after, flooded)

    def finish_with_output(self, most: int) -> Ending:
        """`finish`, for a process whose stdout is data. Over `most` bytes of it are a flood."""
        output = bytearray()

        def read(stream: IO[bytes]) -> None:
            with stream:
                while len(output) <= most:
                    if not (data := os.read(stream.fileno(), 1 << 20)):
                        return
                    output.extend(data)
                self.kill()

        reader = threading.Thread(target=read, args=[self.popen.stdout], daemon=True)
        reader.start()
        ending = self.finish()
        reader.join(_OUTPUT_DRAIN_SECONDS)
        return ending._replace(flooded=ending.flooded or len(output) > most, output=bytes(output))

    def log_of_call(self) -> str:
        self._separated.acquire(timeout=_DRAIN_SECONDS)
        return self._take_log()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self._job:
                self._job.terminate()
                self.popen.kill()
            elif sys.platform != "win32":
                os.killpg(self.popen.pid, signal.SIGKILL)

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while self._printed <= MAX_PRINTED_BYTES:
                if not (data := os.read(stream.fileno(), 1 << 16)):
                    return
                text = data.replace(SEPARATOR, b"")
                room = LOG_BYTES - len(self._head)
                self._head += text[:room]
                self._tail = (self._tail + text[room:])[-LOG_BYTES:]
                self._printed += len(text)
                if len(text) < len(data):
                    self._separated.release()
            self.kill()

    def _take_log(self) -> str:
        omitted = self._printed - len(self._head) - len(self._tail)
        gap = f"\n[... {omitted:,} bytes ...]\n".encode() if omitted else b""
        log = (self._head + gap + self._tail).decode(errors="replace")
        self._head, self._tail, self._printed = b"", b"", 0
        return _COLOUR.sub("", log)


def run_process(
    arguments: Sequence[str],
    timeout: float,
    env: Mapping[str, str],
    stdin: IO[bytes] | None = None,
    most_output: int = 0,
) -> Ending:
    """With `most_output`, stdout is data of at most that many bytes, and the log is stderr."""
    stderr = subprocess.PIPE if most_output else subprocess.STDOUT
    pipes = {"stdin": stdin or subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
    started: Future[Process] = Future()

    def start() -> None:
        if started.set_running_or_notify_cancel():
            try:
                started.set_result(Process(arguments, env, **pipes))
            except Exception as error:
                started.set_exception(error)

    try:
        # An interrupt while the child starts would lose it, and other threads get no interrupts.
        threading.Thread(target=start).start()
        with (process := started.result()).limit(timeout):
            return process.finish_with_output(most_output) if most_output else process.finish()
    except KeyboardInterrupt:
        if not started.cancel() and not started.exception():
            started.result().kill()
            started.result().finish()
        raise


def kill_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
