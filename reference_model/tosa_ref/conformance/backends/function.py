"""A backend that is a Python function."""

import atexit
import inspect
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from tosa_ref.conformance.backends.base import (
    Backend,
    BackendError,
    Reply,
    ReplyKind,
    typed_inputs,
)
from tosa_ref.conformance.backends.staging import staged
from tosa_ref.conformance.settings import TIMEOUT
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import IllegalGraphError, UnpredictableError
from tosa_ref.graph_file import load
from tosa_ref.workers.processes import LOG_BYTES, Ending
from tosa_ref.workers.worker import Worker, WorkerDied

IMPORT_TIMEOUT = 300

_NAMES_A_FOLDER = re.compile(r"(dir|directory|folder|^out|^outputs?)(_?path)?$", re.IGNORECASE)
_FORMS = (
    "It was called as (graph, inputs), with a Graph and arrays. "
    "For two paths, name its parameters (desc, output_dir)."
)


class FunctionBackend(Backend):
    """Calls `function(graph, inputs)` for results, or `function(desc, output_dir)` for files.

    It rejects a graph by raising IllegalGraphError, or in the second form by returning 2.
    """

    def __init__(self, function: Callable[..., Any], gets_copies: bool = False) -> None:
        self.name = getattr(function, "__qualname__", repr(function))
        self.function = function
        self._gets_copies = gets_copies  # of tests, as in a process of its own
        first, second = [*inspect.signature(function).parameters, "", ""][:2]
        names_paths = "desc" in first.lower() or bool(_NAMES_A_FOLDER.search(second))
        self.writes_files = names_paths and second != "inputs"
        self._form_is_a_guess = not self.writes_files and (first, second) != ("graph", "inputs")

    def run(self, test: TestCase, timeout: float = TIMEOUT, **keywords: Any) -> Reply:
        function = partial(self.function, **keywords)
        if self.writes_files:
            with staged(test) as files:
                reply = self._call(partial(function, files.desc, files.output_dir), _exit_code)
                return reply.with_files(files.results(), test.graph.main.tensors)
        # It gets a graph of its own, as a flatbuffer gives it, which it may change.
        graph = test.graph if self._gets_copies and test.flatbuffer else load(test.graph_bytes())
        call = partial(function, graph, typed_inputs(test))
        return self._call(call, partial(_results, graph.main.outputs))

    def _call(self, call: Callable[[], Any], interpret: Callable[[Any], Reply]) -> Reply:
        try:
            returned = call()
        except IllegalGraphError as error:
            return Reply(ReplyKind.REJECTED, str(error))
        except UnpredictableError as error:
            return Reply(ReplyKind.UNPREDICTABLE, str(error))
        except SystemExit as stop:
            reply = _exit_code(stop.code)
            return interpret(None) if reply.ran else reply
        except Exception as error:
            reason = f"raised {type(error).__name__}: {' '.join(str(error).split()):.300}"
            if self._form_is_a_guess and isinstance(error, TypeError | AttributeError):
                reason += f". {_FORMS}"
            return Reply(ReplyKind.CRASHED, reason, traceback.format_exc()[-LOG_BYTES:])
        return interpret(returned)


def _exit_code(code: Any) -> Reply:
    if code is None or isinstance(code, int):
        return Reply.of_ending(Ending(code or 0, ""))
    return Reply(ReplyKind.CRASHED, f"ended with {code!r:.300}, which is not an exit code")


def _results(outputs: Sequence[str], returned: Any) -> Reply:
    if not isinstance(returned, Mapping):
        values = returned if isinstance(returned, list | tuple) else [returned]
        if returned is None or len(values) != len(outputs):
            count = "nothing" if returned is None else f"{len(values)} results"
            return Reply(ReplyKind.BAD_OUTPUT, f"returned {count} for {len(outputs)} outputs")
        returned = dict(zip(outputs, values, strict=True))
    results = {}
    for name in outputs:
        try:
            results[name] = np.asarray(returned[name])
            if results[name].dtype.kind in "OSUMm":
                raise TypeError
        except Exception:  # converting a framework's tensor can raise anything
            return Reply(ReplyKind.BAD_OUTPUT, f"returned no array of numbers for {name!r}")
    return Reply(ReplyKind.RAN, results=results)


@dataclass(frozen=True)
class IsolatedBackend(Backend):
    """A function that is imported once, in a process that is replaced if it dies or hangs."""

    name: str
    function: str  # module:function
    folder: str  # searched first for the module
    keywords: dict[str, Any] = field(default_factory=dict, compare=False)  # for each call

    @classmethod
    def parse(cls, text: str) -> "IsolatedBackend":
        module, _, function = text.rpartition(":")
        if not module.endswith(".py"):
            return cls(text, text, str(Path.cwd()))
        file = Path(module).absolute()
        if not file.is_file():
            raise BackendError(f"there is no file {module}")
        return cls(text, f"{file.stem}:{function}", str(file.parent))

    def run(self, test: TestCase, timeout: float = TIMEOUT) -> Reply:
        worker = _worker(self, os.getpid(), threading.get_ident())
        try:
            if not worker.is_running:
                worker.stop()
                worker.call(self._import, IMPORT_TIMEOUT)
        except WorkerDied as died:
            raise BackendError(f"cannot import {self.name}: {died.ending}") from None
        except BackendError:
            worker.stop()
            raise
        question = replace(test, expected={})
        try:
            reply, printed = worker.call(partial(self._run, question, Path.cwd()), timeout)
        except WorkerDied as died:
            reply = Reply.of_ending(died.ending)
            if not died.ending.timed_out_after and not died.ending.flooded:
                return Reply(ReplyKind.CRASHED, f"its process {died.ending}", died.ending.log)
            return reply
        reply.log = printed + reply.log
        return reply

    def _import(self) -> None:
        _imported(self)

    def _run(self, test: TestCase, folder: Path) -> Reply:
        os.chdir(folder)  # the caller's, which may have changed since the process started
        return _imported(self).run(test, **self.keywords)


@cache
def _imported(backend: IsolatedBackend) -> FunctionBackend:
    sys.path.insert(0, backend.folder)
    try:
        function = partial(resolve_name(backend.function))  # which refuses what cannot be called
        return FunctionBackend(function, gets_copies=True)
    except (Exception, SystemExit) as error:
        raise BackendError(f"cannot import {backend.name}: {error!r}") from None


@cache
def _worker(backend: IsolatedBackend, process: int, thread: int) -> Worker:
    worker = Worker()
    atexit.register(worker.close)
    return worker
