"""What a comparison found, as data, as text and as JSON."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tosa_ref.conformance.diff.distances import Distance
from tosa_ref.conformance.diff.finding import FAULTS, MOST_LISTED, Finding
from tosa_ref.conformance.judge import Ruling, Verdict
from tosa_ref.conformance.judge.verdict import json_value, worst_of
from tosa_ref.formats.node_data import PALE, RED, YELLOW, Place, node_data


class SampleRuling(NamedTuple):
    row: int
    sample: str
    ruling: Ruling
    summary: str


@dataclass
class Report:
    """True if everything was judged, and conforms."""

    findings: list[Finding] = field(default_factory=list)  # along the model
    whole: Finding | None = None  # a fault of the unchanged graph, narrowed down
    unchanged: Verdict | None = None  # on the outputs of the graph as it is
    distances: list[Distance] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    samples: list[SampleRuling] = field(default_factory=list)  # of a dataset; the rest is of one

    @property
    def every_finding(self) -> list[Finding]:
        return [*self.findings, self.whole] if self.whole else self.findings

    def ruled(self, *rulings: Ruling) -> list[Finding]:
        findings = self.every_finding
        return [finding for ruling in rulings for finding in findings if finding.ruling is ruling]

    @property
    def faults(self) -> list[Finding]:
        """The most certain first, and otherwise in the model's order."""
        return self.ruled(*FAULTS)

    @property
    def reproducers(self) -> list[Finding]:
        """The faults that can be saved. One that needs its context is best shown narrowed down."""
        return [f for f in self.faults if f.test and not (f.needs_context and self.whole)]

    @property
    def steps(self) -> list[dict[str, Any]]:
        """The error along the model, as a share of each operator's allowance."""
        return [
            {
                "operator": finding.label,
                "tensor": finding.judgements[0].name,
                "share": json_value(finding.share),
                "conforms": not finding.is_fault,
            }
            for finding in self.findings
            if finding.judgements
        ]

    @property
    def ruling(self) -> Ruling:
        rulings = [finding.ruling for finding in self.every_finding]
        rulings += [sample.ruling for sample in self.samples]
        if self.unchanged is not None and self.unchanged.ruling is not Ruling.CONFORMS:
            rulings.append(Ruling.CONSISTENT)  # anything worse is among the findings
        worst = worst_of(rulings)
        return Ruling.CONFORMS if worst is Ruling.CLEARED else worst

    @property
    def exit_code(self) -> int:
        return self.ruling.exit_code

    @property
    def conforms(self) -> bool:
        return not self.exit_code

    def __bool__(self) -> bool:
        return self.conforms

    @property
    def summary(self) -> str:
        """One line."""
        if first := next(iter(self.faults or self.ruled(Ruling.NOT_JUDGED)), None):
            return f"{_HEADINGS[first.ruling]}: {first.label}: {first.summary}"
        if failed := next((each for each in self.samples if each.ruling.exit_code), None):
            return f"{_HEADINGS[failed.ruling]}: {failed.sample}: {failed.summary}"
        if self.ruling is Ruling.CONFORMS or self.unchanged is None:
            return "conforms"
        return f"every operator conforms; {self.unchanged.summary}"

    @property
    def conclusion(self) -> str:
        return _CONCLUSIONS[self.ruling]

    def __str__(self) -> str:
        heading = [f"{_HEADINGS[fault.ruling]}:" for fault in self.faults[:1]]
        return "\n".join([*heading, *self.details(), self.conclusion])

    def details(self) -> Iterator[str]:
        """The text between the heading of the first fault and the conclusion."""
        faults = self.faults
        detailed = [f for f in faults if f is faults[0] or f is self.whole]
        for finding in detailed:
            if finding is not faults[0]:
                yield f"{_HEADINGS[finding.ruling]}:"
            yield from (f"  {line}" for line in finding.lines())
        for ruling, heading in _LISTS.items():
            rest = [f for f in self.ruled(ruling) if not any(f is shown for shown in detailed)]
            if rest:
                yield f"{heading}:"
                yield from (f"  {f.label}: {f.summary}" for f in rest[:MOST_LISTED])
            if len(rest) > MOST_LISTED:
                yield f"  and {len(rest) - MOST_LISTED} more"
        outputs = [] if self.unchanged is None else self.unchanged.judgements
        if others := [j for j in outputs if j.ruling is not Ruling.CONFORMS]:
            is_proof = self.unchanged is not None and self.unchanged.ruling is Ruling.VIOLATES
            yield (
                "The unchanged graph:" if is_proof else "The unchanged graph (evidence, not proof):"
            )
            yield from (f"  {judgement.summary}" for judgement in others[:MOST_LISTED])
        yield from self.notes
        counts = Counter(finding.ruling for finding in self.findings for _ in finding.sites)
        tally = ", ".join(f"{ruling}: {counts[ruling]}" for ruling in Ruling if counts[ruling])
        yield f"Operators: {counts.total()} ({tally})" if tally else "Operators: 0"

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.ruling,
            "conforms": self.conforms,
            "summary": self.summary,
            "first": self.faults[0].to_json() if self.faults else None,
            "whole": self.whole and self.whole.to_json(),
            "unchanged": None if self.unchanged is None else self.unchanged.to_json(),
            "findings": [finding.to_json() for finding in self.findings],
            "distances": [distance.to_json() for distance in self.distances],
            "notes": self.notes,
            "samples": [sample._asdict() for sample in self.samples],
        }

    def node_data(self) -> bytes:
        """For Model Explorer. A fault that has no measure gets the largest number."""
        shares: dict[Place, float] = {}
        for finding in self.every_finding:
            if finding.is_fault or finding.judgements:
                share = math.inf if finding.is_fault and not finding.share > 1 else finding.share
                for place in ((site.block, site.index) for site in finding.sites):
                    shares[place] = max(shares.get(place, 0), share)
        colours = {0.5: PALE, 1: YELLOW, math.inf: RED}
        return node_data("error, as a share of what is allowed", shares, colours)


_HEADINGS = {
    Ruling.VIOLATES: "Violation",
    Ruling.NOT_RUN: "The backend cannot run",
    Ruling.DOUBTFUL: "Doubtful",
    Ruling.NOT_JUDGED: "Not judged",
}
_LISTS = _HEADINGS | {Ruling.VIOLATES: "Later violations"}
_CONCLUSIONS = {
    Ruling.CONFORMS: "The backend conforms.",
    Ruling.CONSISTENT: "The backend conforms, as far as the specification bounds this graph.",
    Ruling.NOT_JUDGED: "No verdict: not all of the graph could be judged.",
    Ruling.DOUBTFUL: "No verdict: the backend is doubtful, though no violation was shown.",
    Ruling.NOT_RUN: "No verdict: the backend cannot run all of the graph.",
    Ruling.VIOLATES: "The backend does not conform.",
}
