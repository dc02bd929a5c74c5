"""The ruling on an operator, and where that is in the model."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tosa_ref.conformance.backends import Backend, Reply
from tosa_ref.conformance.diff.model import Model
from tosa_ref.conformance.judge import Ruling, Verdict
from tosa_ref.conformance.judge.verdict import Judgement, json_value
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import brackets
from tosa_ref.evaluation.program import operator_label
from tosa_ref.formats.files import write_files

MOST_LISTED = 10
FAULTS = Ruling.VIOLATES, Ruling.NOT_RUN, Ruling.DOUBTFUL  # the most certain first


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
        attributes = {name: json_value(value) for name, value in operator.attributes.items()}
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
    reply: Reply | None = None  # of a run that failed
    needs_context: bool = False  # it conforms alone
    test: TestCase | None = field(default=None, repr=False)  # a graph that shows the fault

    @classmethod
    def of_failed_run(cls, reply: Reply, test: TestCase) -> "Finding":
        ruling = Ruling.NOT_JUDGED if reply.is_excused else Ruling.NOT_RUN
        return cls([], ruling, reply=reply, test=test)

    @property
    def label(self) -> str:
        labels = [site.label for site in self.sites[:MOST_LISTED]]
        if more := len(self.sites) - len(labels):
            labels.append(f"{more} more")
        return " + ".join(labels) or "the graph"

    @property
    def is_fault(self) -> bool:
        return self.ruling in FAULTS

    @property
    def judgements(self) -> list[Judgement]:
        return [] if self.verdict is None else self.verdict.judgements

    @property
    def share(self) -> float:
        """The largest error, as a share of the error allowed there."""
        return 0 if self.verdict is None else self.verdict.share

    @property
    def summary(self) -> str:
        if self.verdict is not None and self.verdict.faults:
            return self.verdict.summary
        return self.reply.explained if self.reply else self.note

    def lines(self) -> Iterator[str]:
        for site in self.sites[:MOST_LISTED]:
            yield from site.lines()
        if self.verdict is not None:
            yield from str(self.verdict).splitlines()
        if self.reply:
            yield f"the backend: {self.reply.reason}"
            log = self.reply.log.removeprefix(self.reply.reason)  # a pass's may be nothing else
            yield from (f"  {line:.200}" for line in log.strip().splitlines()[:4])
        if self.note:
            yield self.note

    def save(self, folder: Path, settings: Settings, backend: Backend | None = None) -> None:
        """Write `test`, with our results and what a bug report on `backend` needs."""
        assert self.test
        results = settings.traverser(self.test.graph).run(self.test.inputs)
        replace(self.test, expected=results).write(folder)
        attachments = backend.attachments(self.test) if backend else {}
        write_files({folder / name: [data] for name, data in attachments.items()})

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"ruling": self.ruling, "share": json_value(self.share)}
        fields |= {"note": self.note, "operators": [vars(site) for site in self.sites]}
        if self.verdict is not None:
            fields["outputs"] = self.verdict.to_json()["outputs"]
        if reply := self.reply:
            fields["run"] = {"status": reply.kind, "reason": reply.reason, "log": reply.log}
        return fields
