"""One exception for each way in which a job can fail."""

from collections.abc import Iterable
from enum import IntEnum
from typing import ClassVar

MAX_MESSAGE_LENGTH = 1200  # names come from files, and can be of any length


class ExitCode(IntEnum):
    """The same for every command."""

    VALID = 0  # everything was judged, and nothing is wrong
    UNPREDICTABLE = 1
    WRONG = 2  # an illegal graph, or results that do not conform
    COULD_NOT = 3  # the job could not be done, or there is no verdict


class TosaError(Exception):
    """A failure, with the operator, tensor and rule concerned where there are any."""

    exit_code: ClassVar[int] = ExitCode.COULD_NOT
    label: ClassVar[str] = "error"

    def __init__(self, message: str, *, rule: str = "", tensor: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.rule = rule  # the stable id of the check that failed
        self.tensor = tensor
        self.operator = ""  # such as "ADD #41"
        self.details: list[str] = []  # further lines, which are never cut short

    def locate(self, operator: str, tensor: str) -> None:
        """Name the operator at fault, unless one inside its control flow bodies already is."""
        if not self.operator:
            self.operator, self.tensor = operator, tensor

    def __str__(self) -> str:
        output = f" -> {self.tensor!r}" if self.tensor else ""
        where = f"{self.operator}{output} " if self.operator else ""
        text = where + self.message + (f" [{self.rule}]" if self.rule else "")
        half = MAX_MESSAGE_LENGTH // 2
        text = text if len(text) <= MAX_MESSAGE_LENGTH else f"{text[:half]} ... {text[-half:]}"
        return "\n".join([text, *self.details])


class UnpredictableError(TosaError):
    """A REQUIRE or LEVEL_CHECK failed, so the specification defines no result."""

    exit_code = ExitCode.UNPREDICTABLE
    label = "unpredictable"


class IllegalGraphError(TosaError):
    """An ERROR_IF holds: every implementation must reject the graph."""

    exit_code = ExitCode.WRONG
    label = "illegal graph"


class FileError(TosaError):
    """A file cannot be read or written, or is not what it should be."""


class InputError(TosaError):
    """What the caller supplied does not suit the graph or the job."""


class LimitError(TosaError):
    """The job passes one of our limits on time or memory."""


class UnsupportedError(TosaError):
    """The graph may be legal, but it needs something that we do not have."""


def brackets(values: Iterable[object]) -> str:
    """A shape or index as messages write it: [1,32,32,3]."""
    items = [str(value) for value in values]
    return "[" + ",".join(items if len(items) <= 16 else [*items[:16], "..."]) + "]"


def counted(count: int, noun: str) -> str:
    """Such as "1 test" or "2,000 tests"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: object) -> str:
    """Users' text, made safe for one line of a terminal."""
    return str(text) if str(text).isprintable() else repr(str(text))


def listing(names: Iterable[str], most: int = 8) -> str:
    """Quoted names for a message, cut short when there are many."""
    items = [repr(name) for name in names]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more if items else "none"
