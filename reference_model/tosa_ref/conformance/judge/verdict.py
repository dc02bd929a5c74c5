"""What the judge found, in words and as JSON."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from tosa_ref.dtypes import Array
from tosa_ref.errors import ExitCode, brackets
from tosa_ref.graph import Shape


class Ruling(StrEnum):
    """On an output or on an operator. Each is worse than those before it."""

    CONFORMS = "conforms"  # within bounds that follow from the specification
    CLEARED = "cleared"  # an operator that conforms if its operands were held more precisely
    CONSISTENT = "consistent"  # no useful bound, but as near as ordinary rounding gets
    NOT_JUDGED = "not judged"  # its operands were invalid, or its result could not be seen
    DOUBTFUL = "doubtful"  # no useful bound, and further off than ordinary rounding
    NOT_RUN = "not run"  # the backend fails on it
    VIOLATES = "violates"

    @property
    def severity(self) -> int:
        return list(Ruling).index(self)

    @property
    def exit_code(self) -> int:
        if self in (Ruling.CONFORMS, Ruling.CLEARED, Ruling.CONSISTENT):
            return ExitCode.VALID
        return ExitCode.WRONG if self is Ruling.VIOLATES else ExitCode.COULD_NOT


def worst_of(rulings: Iterable[Ruling]) -> Ruling:
    return max(rulings, key=lambda ruling: ruling.severity, default=Ruling.CONFORMS)


class Element(NamedTuple):
    position: Shape
    result: float
    reference: float
    allowed_error: float

    def texts(self) -> tuple[str, str, str, str]:
        """The result, the reference, the error and the error allowed."""
        error, allowed = abs(self.result - self.reference), self.allowed_error
        digits = 9 if f"{error:.3g}" == f"{allowed:.3g}" else 3  # or it would seem to be allowed
        limit = f"{allowed:.{digits}g}"
        return _number(self.result), _number(self.reference), _number(error, digits), limit


@dataclass
class Judgement:
    """Of one output."""

    name: str
    rule: str  # in words
    elements: int
    failures: int = 0
    worst: list[Element] = field(default_factory=list)
    problem: str = ""  # a fault of the whole tensor: its type, its shape or its statistics
    cause: str = ""  # "type", "shape", "values", "statistics" or "doubtful"; empty if it passes
    share: float = 0.0  # the largest error, as a share of the error allowed there
    unbounded: str = ""  # why the specification gives no useful bound, if it gives none
    # If it was measured by the yardstick: its error as a multiple of ordinary rounding, its largest
    # error, and the largest magnitude in the reference.
    multiple: float | None = None
    error: float | None = None
    size: float | None = None
    is_wide: bool = False  # zero would be within the bound of most elements
    must_round: bool = False  # the rule allows nothing more, so `share` tells nothing
    failed: Array | None = field(default=None, repr=False)  # which elements, if any did

    @property
    def ruling(self) -> Ruling:
        if self.cause:
            return Ruling.DOUBTFUL if self.cause == "doubtful" else Ruling.VIOLATES
        return Ruling.CONSISTENT if self.unbounded else Ruling.CONFORMS

    @property
    def conforms(self) -> bool:
        """Whether it passes."""
        return not self.cause

    @property
    def summary(self) -> str:
        if self.ruling is Ruling.VIOLATES:
            count = f"{self.failures} of {self.elements} elements break the rule: {self.rule}"
            return f"{self.name!r} does not conform: {self.problem or count}"
        if self.ruling is Ruling.CONFORMS:
            tells = self.share and not self.must_round
            share = f"; the largest error is {self.share:.0%} of that" if tells else ""
            remark = ". That bound is too wide to mean much here" if self.is_wide else ""
            return f"{self.name!r} conforms: {self.rule}{share}{remark}"
        return f"{self.name!r} is {self.ruling}: {self._distance()}"

    def _distance(self) -> str:
        if self.multiple is None:
            return self.rule
        if self.error == math.inf:
            return "it differs from the reference in a NaN or an infinity"
        sizes = f"at most {self.error:.3g}, on values up to {self.size:.3g}"
        if self.multiple == math.inf:
            return f"it has errors where ordinary rounding gives none ({sizes})"
        multiple = f"{self.multiple:.2g}" if self.multiple < 100 else f"{self.multiple:.3g}"
        return f"its error is {multiple} times that of ordinary rounding ({sizes})"

    def lines(self) -> Iterator[str]:
        yield self.summary
        for element in self.worst:
            result, reference, error, allowed = element.texts()
            values = f"result {result}, reference {reference}, error {error}, allowed {allowed}"
            yield f"  at {brackets(element.position)}: {values}"
        if self.ruling in (Ruling.CONSISTENT, Ruling.DOUBTFUL):
            yield f"  This is evidence and not proof, as {self.unbounded}."

    def to_json(self) -> dict[str, Any]:
        """JSON has no NaN or infinity, so those are strings."""
        worst = [
            {"index": list(position)}
            | dict(zip(Element._fields[1:], map(json_value, values), strict=True))
            for position, *values in self.worst
        ]
        hidden = "failed", "must_round", "worst"
        fields = {
            n: json_value(v) for n, v in vars(self).items() if n not in hidden and v is not None
        }
        return fields | {"verdict": self.ruling, "conforms": self.conforms, "worst": worst}


@dataclass
class Verdict:
    """Of all the results of one run. True if they pass."""

    judgements: list[Judgement]
    flushed: tuple[str, ...] = ()  # the types whose subnormals the backend must have flushed

    @property
    def ruling(self) -> Ruling:
        return worst_of(judgement.ruling for judgement in self.judgements)

    @property
    def conforms(self) -> bool:
        return not self.ruling.exit_code

    @property
    def faults(self) -> list[Judgement]:
        """The outputs that do not pass, the violations first."""
        wrong = (judgement for judgement in self.judgements if not judgement.conforms)
        return sorted(wrong, key=lambda judgement: -judgement.ruling.severity)

    @property
    def share(self) -> float:
        """The largest error, as a share of the error allowed there."""
        return max((judgement.share for judgement in self.judgements), default=0.0)

    @property
    def summary(self) -> str:
        """One line, on the worst output."""
        return next((j.summary for j in self.judgements if j.ruling is self.ruling), "")

    def __bool__(self) -> bool:
        return self.conforms

    def __str__(self) -> str:
        lines = [line for judgement in self.judgements for line in judgement.lines()]
        if self.flushed:
            lines.append(f"with subnormal {' and '.join(self.flushed)} inputs flushed to zero")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        outputs = [judgement.to_json() for judgement in self.judgements]
        return {
            "verdict": self.ruling,
            "conforms": self.conforms,
            "flushed": list(self.flushed),
            "outputs": outputs,
        }


def _number(value: float, digits: int = 9) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def json_value(value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, bytes):
        return value.hex()
    finite = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if finite else str(value)
