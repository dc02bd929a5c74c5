"""What a comparison found, as data, as text and as JSON."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from tosa_ref.conformance.backends import Outcome
from tosa_ref.conformance.diff.model import Case, Model
from tosa_ref.conformance.folders import write_test
from tosa_ref.conformance.judgement import Judgement
from tosa_ref.conformance.verify import Verdict
from tosa_ref.errors import IllegalGraphError, TosaError, brackets
from tosa_ref.program import operator_label
from tosa_ref.traverser import run

_MOST_LISTED = 10


class Ruling(StrEnum):
    CONFORMS = "conforms"
    CLEARED = "cleared"  # it broke its rule on rounded operands, but conforms alone
    VIOLATES = "violates"
    UNCONFIRMED = "unconfirmed"  # it broke its rule, and could not be run alone
    NOT_RUN = "not run"  # the backend fails on it
    NOT_JUDGED = "not judged"


@dataclass
class Site:
    """An operator of the model."""

    label: str  # as in messages: ADD #41
    index: int
    op: str
    block: str
    location: str
    attributes: dict[str, Any]
    inputs: dict[str, str]  # the type and shape of each, by name
    outputs: dict[str, str]

    @classmethod
    def of(cls, model: Model, position: int) -> "Site":
        node, block = model.nodes[position], model.block
        operator, position = node.operator, model.origin(position)
        attributes = {name: _plain(value) for name, value in operator.attributes.items()}
        inputs, outputs = ({t.name: t.type for t in side} for side in (node.inputs, node.outputs))
        label = operator_label(block, position)
        return cls(
            label, position, node.op, block.name, operator.location, attributes, inputs, outputs
        )

    def lines(self) -> Iterator[str]:
        yield self.label
        for role, tensors in ("inputs", self.inputs), ("outputs", self.outputs):
            yield f"  {role}: " + ", ".join(f"{name!r} {type}" for name, type in tensors.items())
        if self.attributes:
            values = {n: brackets(v) if type(v) is list else v for n, v in self.attributes.items()}
            yield "  attributes: " + ", ".join(f"{name}={value}" for name, value in values.items())


@dataclass
class Finding:
    """The ruling on an operator, or on several together."""

    sites: list[Site]
    ruling: Ruling
    verdict: Verdict | None = None
    note: str = ""
    outcome: Outcome | None = None  # of a run that failed
    needs_context: bool = False  # it conforms alone
    case: Case | None = field(default=None, repr=False)  # a graph that shows the fault

    @property
    def label(self) -> str:
        labels = [site.label for site in self.sites[:_MOST_LISTED]]
        more = len(self.sites) - len(labels)
        return " + ".join(labels) + f" + {more} more" * bool(more) or "the graph"

    @property
    def judgements(self) -> list[Judgement]:
        return [] if self.verdict is None else self.verdict.judgements

    @property
    def share(self) -> float:
        """The largest error, as a share of the error allowed there."""
        return max((judgement.share for judgement in self.judgements), default=0)

    @property
    def summary(self) -> str:
        faults = (next(j.lines()) for j in self.judgements if not j.conforms)
        return next(faults, self.outcome.explained if self.outcome else self.note)

    def lines(self) -> Iterator[str]:
        for site in self.sites[:_MOST_LISTED]:
            yield from site.lines()
        if self.verdict is not None:
            yield from str(self.verdict).splitlines()
        if self.outcome:
            yield f"the backend: {self.outcome.reason}"
            yield from (f"  {line:.200}" for line in self.outcome.log.strip().splitlines()[:4])
        if self.note:
            yield self.note

    def save(self, folder: Path, **options: Any) -> None:
        """Write `case` as a test, with our results. The options are those of SubgraphTraverser."""
        assert self.case
        write_test(folder, *self.case, run(*self.case, **options))

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"ruling": self.ruling, "share": _plain(self.share)}
        fields |= {"note": self.note, "operators": [vars(site) for site in self.sites]}
        if self.verdict is not None:
            fields["outputs"] = self.verdict.to_json()["outputs"]
        if outcome := self.outcome:
            fields["run"] = {"status": outcome.status, "reason": outcome.reason, "log": outcome.log}
        return fields


class Distance(NamedTuple):
    """How far a float output is from the fp64 result. The specification sets no limit on this."""

    output: str
    magnitude: float  # of the largest finite element in fp64
    errors: dict[str, float]  # the largest in each run

    def __str__(self) -> str:
        errors = ", ".join(f"{name} {error:.3g}" for name, error in self.errors.items())
        return f"{self.output!r}, whose values reach {self.magnitude:.3g}: {errors}"


@dataclass
class Report:
    """True if everything was judged, and conforms."""

    findings: list[Finding] = field(default_factory=list)  # along the model
    whole: Finding | None = None  # a fault of the unchanged graph, narrowed down
    distances: list[Distance] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def every_finding(self) -> list[Finding]:
        return [*self.findings, *([self.whole] if self.whole else [])]

    def ruled(self, *rulings: Ruling) -> list[Finding]:
        findings = self.every_finding
        return [finding for ruling in rulings for finding in findings if finding.ruling is ruling]

    @property
    def faults(self) -> list[Finding]:
        """The most certain first, and otherwise in the model's order."""
        return self.ruled(Ruling.VIOLATES, Ruling.NOT_RUN, Ruling.UNCONFIRMED)

    @property
    def reproducers(self) -> list[Finding]:
        """The faults that can be saved. One that needs its context is best shown narrowed down."""
        return [f for f in self.faults if f.case and not (f.needs_context and self.whole)]

    @property
    def steps(self) -> list[dict[str, Any]]:
        """The error along the model, as a share of each operator's allowance."""
        return [
            {
                "operator": finding.label,
                "tensor": finding.judgements[0].name,
                "share": _plain(finding.share),
                "conforms": bool(finding.verdict),
            }
            for finding in self.findings
            if finding.judgements
        ]

    @property
    def exit_code(self) -> int:
        if self.ruled(Ruling.VIOLATES):
            return IllegalGraphError.exit_code
        return TosaError.exit_code if self.faults or self.ruled(Ruling.NOT_JUDGED) else 0

    @property
    def conforms(self) -> bool:
        return not self.exit_code

    def __bool__(self) -> bool:
        return self.conforms

    @property
    def summary(self) -> str:
        """One line."""
        if open := self.faults or self.ruled(Ruling.NOT_JUDGED):
            return f"{_HEADINGS[open[0].ruling]}: {open[0].label}: {open[0].summary}"
        worst = max(self.findings, key=lambda finding: finding.share, default=None)
        if worst and worst.share:
            return f"conforms; {worst.label} uses the most of its allowance, {worst.share:.0%}"
        return "conforms"

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        faults = self.faults
        detailed = [f for f in faults if f is faults[0] or f is self.whole]
        for finding in detailed:
            yield f"{_HEADINGS[finding.ruling]}:"
            yield from (f"  {line}" for line in finding.lines())
        for ruling, heading in _LISTS.items():
            rest = [f for f in self.ruled(ruling) if not any(f is shown for shown in detailed)]
            yield from [f"{heading}:"] * bool(rest)
            yield from (f"  {f.label}: {f.summary}" for f in rest[:_MOST_LISTED])
            yield from [f"  and {len(rest) - _MOST_LISTED} more"] * (len(rest) > _MOST_LISTED)
        if self.distances:
            yield "Largest distance from fp64 (information, not a verdict of the specification):"
            yield from (f"  {distance}" for distance in self.distances[:_MOST_LISTED])
        yield from self.notes
        counts = Counter(finding.ruling for finding in self.findings for _ in finding.sites)
        tally = ", ".join(f"{ruling}: {counts[ruling]}" for ruling in Ruling if counts[ruling])
        yield f"Operators: {counts.total()}" + f" ({tally})" * bool(tally)
        if self.conforms:
            yield f"The backend {self.summary}."

    def to_json(self) -> dict[str, Any]:
        distances = [
            d._asdict() | {"errors": {name: _plain(error) for name, error in d.errors.items()}}
            for d in self.distances
        ]
        return {
            "conforms": self.conforms,
            "summary": self.summary,
            "first": self.faults[0].to_json() if self.faults else None,
            "whole": self.whole and self.whole.to_json(),
            "findings": [finding.to_json() for finding in self.findings],
            "distances": distances,
            "notes": self.notes,
        }


_HEADINGS = {
    Ruling.VIOLATES: "Violation",
    Ruling.NOT_RUN: "The backend cannot run",
    Ruling.UNCONFIRMED: "Unconfirmed suspect",
    Ruling.NOT_JUDGED: "Not judged",
}
_LISTS = _HEADINGS | {Ruling.VIOLATES: "Later violations", Ruling.UNCONFIRMED: "Unconfirmed"}


def _plain(value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, tuple):
        return list(value)
    finite = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if finite else value.hex() if isinstance(value, bytes) else str(value)
