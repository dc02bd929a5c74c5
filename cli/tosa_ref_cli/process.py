"""The installed programs: a process that starts and ends quickly around one command."""

import gc
import os
import sys
from importlib import import_module
from io import StringIO, TextIOWrapper
from typing import NoReturn

from tosa_ref.workers.startup import quick_start

_OURS = {"tosa_ref", "tosa_ref_cli"}
_DEPENDENCIES = {"click", "ml_dtypes", "numpy", "psutil", "threadpoolctl"}


def tosa_ref() -> NoReturn:
    _be("tosa-ref", "main")


def tosa_ref_verify() -> NoReturn:
    _be("tosa-ref-verify", "arm_verifier")


def _be(name: str, module: str) -> NoReturn:
    preloaded = set(sys.modules)
    with quick_start():
        from tosa_ref_cli.main import execute

        command = import_module(f"tosa_ref_cli.{module}").command
    gc.set_threshold(100_000)
    sys.stderr = sys.stderr or StringIO()  # None if it is closed, as by 2>&-
    streams = [stream for stream in (sys.stdout, sys.stderr) if isinstance(stream, TextIOWrapper)]
    for stream in streams:
        stream.reconfigure(errors="backslashreplace")
    code = execute(command, None, name)
    _flush(streams)
    packages = {module.partition(".")[0] for module in sys.modules.keys() - preloaded}
    if packages - sys.stdlib_module_names <= _OURS | _DEPENDENCIES:  # no file is left unflushed
        gc.freeze()  # so there is no point in collecting on the way out
        if "atexit" not in sys.modules:  # nor in taking every module apart
            import atexit

            atexit.register(_leave, streams, code)
    sys.exit(code)


def _flush(streams: list[TextIOWrapper]) -> None:
    for stream in streams:
        try:
            stream.flush()
        except OSError:  # Python would try again on its way out, and then exit with 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _leave(streams: list[TextIOWrapper], code: int) -> NoReturn:
    _flush(streams)  # a profiler prints after the command has ended
    os._exit(code)
