"""What every backend has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from tosa_ref.conformance.judge.compare import in_storage_type
from tosa_ref.conformance.settings import TIMEOUT
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import Array
from tosa_ref.errors import ExitCode, FileError, InputError
from tosa_ref.evaluation.traverser import MAX_TENSOR_BYTES
from tosa_ref.formats.npy import paths_of
from tosa_ref.formats.tensor_file import read_tensors
from tosa_ref.graph import Tensor
from tosa_ref.target import Target
from tosa_ref.workers.processes import Ending, telling_line


class BackendError(InputError):
    """The backend cannot be started at all, so no test says anything about it."""


class ReplyKind(StrEnum):
    RAN = "ran"
    REJECTED = "rejected"  # it says that the graph is illegal
    UNPREDICTABLE = "unpredictable"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    BAD_OUTPUT = "bad output"  # no result, an unreadable one, or a flood of text
    INVALID_IR = "invalid IR"  # a pass gave what MLIR's own rules forbid
    ILLEGAL_IR = "illegal IR"  # or what TOSA's do
    CHANGED_INTERFACE = "changed interface"  # or a graph with other inputs or outputs
    UNCLAIMED = "not claimed"  # it did not run what it never said that it could
    ABSENT = "no result"  # among those that were recorded earlier
    UNTRANSLATED = "not translated"  # we cannot put the test to it, or follow its answer


@dataclass
class Reply:
    """What a backend did with a test, before any judging."""

    kind: ReplyKind
    reason: str = ""  # one line; empty if it ran
    log: str = ""  # the start and the end of what it printed
    results: dict[str, Array] = field(default_factory=dict)  # by output, just as they came

    @property
    def ran(self) -> bool:
        return self.kind is ReplyKind.RAN

    @property
    def is_excused(self) -> bool:
        """Whether there is no result, and yet the backend is not to blame."""
        return self.kind in (ReplyKind.UNCLAIMED, ReplyKind.ABSENT, ReplyKind.UNTRANSLATED)

    @property
    def explained(self) -> str:
        """The reason and, if that is only how a process ended, what it said."""
        says_all = self.kind is ReplyKind.BAD_OUTPUT or self.is_excused or ": " in self.reason
        said = "" if says_all else telling_line(self.log)
        return f"{self.reason}: {said}" if said else self.reason

    @classmethod
    def of_ending(cls, ending: Ending) -> "Reply":
        """What the end of a process means, by the exit codes of Arm's model."""
        kinds: dict[int, ReplyKind] = {
            ExitCode.VALID: ReplyKind.RAN,
            ExitCode.UNPREDICTABLE: ReplyKind.UNPREDICTABLE,
            ExitCode.WRONG: ReplyKind.REJECTED,
        }
        kind = kinds.get(ending.code, ReplyKind.CRASHED)
        if kind is ReplyKind.UNPREDICTABLE and "Traceback (most recent call last)" in ending.log:
            kind = ReplyKind.CRASHED  # Python exits with 1 too
        if ending.flooded or ending.timed_out_after:
            kind = ReplyKind.BAD_OUTPUT if ending.flooded else ReplyKind.TIMED_OUT
        return cls(kind, "" if kind is ReplyKind.RAN else str(ending), ending.log)

    def with_files(self, files: dict[str, Path], tensors: Mapping[str, Tensor]) -> "Reply":
        """This reply with the results that a successful run must have left in `files`."""
        if not self.ran:
            return self
        try:
            return Reply(self.kind, "", self.log, _results(files, tensors))
        except FileError as error:
            reason = error.message
            for path in files.values():  # the folder is gone by the time that anyone reads this
                reason = reason.replace(str(path), path.name)
            return Reply(ReplyKind.BAD_OUTPUT, reason, self.log)


class Backend(ABC):
    name: str  # as the user wrote it
    claims: Target | None = None  # what it says that it supports, if we know
    is_live = True  # it can be given any graph, and not only the tests of one suite

    @property
    def arguments(self) -> list[str]:
        """Those that choose it on the command line."""
        return ["--backend", self.name]

    def attachments(self, test: TestCase) -> dict[str, bytes]:
        """By name, the files that a bug report on this backend needs besides the test's own."""
        return {}

    @abstractmethod
    def run(self, test: TestCase, timeout: float = TIMEOUT) -> Reply:
        """Whatever a backend does wrong is a Reply. Only a fault of the test itself is raised."""


def typed_inputs(test: TestCase) -> dict[str, Array]:
    """Copies of the inputs in the graph's order, with raw encodings viewed as what they encode."""
    arrays = {}
    for name in test.file_names()[0]:
        array, tensor = test.inputs[name], test.graph.main.tensors.get(name)
        typed = in_storage_type(array, tensor.dtype) if tensor else None
        arrays[name] = (array if typed is None else typed).copy()
    return arrays


def _results(files: dict[str, Path], tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """Only the graph can say whether a file beside a result holds its scales."""
    for name, file in files.items():
        for path in paths_of(file, tensors[name].dtype) if name in tensors else [file]:
            if not path.is_file():  # reading a pipe would never end
                raise FileError(f"did not write {path}")
            if path.stat().st_size > MAX_TENSOR_BYTES:
                raise FileError(f"{path} is larger than any result can be")
    return read_tensors(files, tensors)
