"""What became of each test, and of a whole run."""

import hashlib
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import tosa_ref
from tosa_ref.conformance.check.labels import UNKNOWN
from tosa_ref.errors import ExitCode
from tosa_ref.pages import now
from tosa_ref.workers.processes import command_line


class State(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"  # the test cannot be read or judged, or the result is doubtful
    SKIPPED = "skipped"  # outside the target, or what the backend claims
    KNOWN = "known failure"
    FIXED = "now passes"  # although it is listed as a known failure


@dataclass
class CheckResult:
    name: str
    state: State = State.PASSED
    cause: str = ""  # a few words that like failures share
    reason: str = ""
    operator: str = UNKNOWN
    type: str = UNKNOWN
    negative: bool = False
    ran_legal: bool = False  # the graph is legal, and the backend gave results for it
    seconds: float = 0.0
    share: float = 0.0  # the largest error, as a share of the error allowed; 0 if it failed
    log: str = ""  # the backend's, if it failed
    outputs: list[dict[str, Any]] = field(default_factory=list)  # judgements of the wrong ones
    steps: list[dict[str, Any]] = field(default_factory=list)  # of a graph judged by operator
    repeat: str = ""  # the command, if this was read from a report

    def set(self, state: State, cause: str, reason: str) -> None:
        self.state, self.cause, self.reason = state, cause, reason

    @property
    def went_wrong(self) -> bool:
        return self.state in (State.FAILED, State.ERROR, State.KNOWN)

    @property
    def is_news(self) -> bool:
        """Whether it needs attention, and so keeps the run from exiting 0."""
        return self.state in (State.FAILED, State.ERROR, State.FIXED)

    @property
    def blames_backend(self) -> bool:
        """Only such a result can be listed as a known failure."""
        doubtful = self.state is State.ERROR and self.cause == "doubtful"
        return self.state is State.FAILED or doubtful

    @property
    def is_credit(self) -> bool:
        """Whether it counts in the backend's favour, or is forgiven."""
        return self.state in (State.PASSED, State.KNOWN, State.FIXED)


Jobs = Mapping[str, Callable[[], CheckResult]]  # by the name of the test
Results = Generator[CheckResult, None, None]


@dataclass
class CheckRun:
    suite: str
    backend: str
    results: list[CheckResult] = field(default_factory=list)
    not_run: int = 0  # because the run was stopped
    stopped: str = ""  # why it reached no verdict on the backend
    seconds: float = 0.0
    backend_arguments: list[str] = field(default_factory=list)  # that choose it
    options: list[str] = field(default_factory=list)  # those that bear on how a test ends
    folders: dict[str, str] = field(default_factory=dict)  # of each test, as the user would type
    version: str = tosa_ref.__version__
    started: str = field(default_factory=now)
    seed: int | None = None  # that the suite was generated from
    selection: str = ""  # the options that chose the tests, or that can change their results
    shards: list[int] = field(default_factory=lambda: [1])  # empty if a report does not say
    shard_count: int = 1
    fingerprint: str = ""  # of the names of the tests that all the shards have between them

    @property
    def counts(self) -> Counter[State]:
        return Counter(result.state for result in self.results)

    @property
    def exit_code(self) -> int:
        counts = self.counts
        if not self.stopped and (counts[State.FAILED] or counts[State.FIXED]):
            return ExitCode.WRONG
        return ExitCode.COULD_NOT if self.stopped or counts[State.ERROR] else 0

    def command_to_repeat(self, result: CheckResult) -> str:
        folder = self.folders.get(result.name, result.name)
        return result.repeat or check_command(folder, [*self.backend_arguments, *self.options])


def fingerprint(names: Iterable[str]) -> str:
    return hashlib.sha256(ascii(sorted(names)).encode()).hexdigest()[:16]


def check_command(folder: str, options: list[str]) -> str:
    folder = f"./{folder}" if folder.startswith("-") else folder
    return command_line(["tosa-ref", "check", folder, *options])
