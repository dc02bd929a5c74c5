"""What `diff` found as a page. Its summary is written here, and diff_page.js draws the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import tosa_ref
from tosa_ref.conformance.check.error_map import describe_output
from tosa_ref.conformance.diff import Finding, Report, Ruling
from tosa_ref.conformance.judge import Judgement
from tosa_ref.conformance.reports.outputs import drawable
from tosa_ref.conformance.reports.states import Look, tally
from tosa_ref.pages import asset, header, now, page, tag

_LOOKS = {  # worst first
    Ruling.VIOLATES: Look("✕", "bad"),
    Ruling.NOT_RUN: Look("!", "odd"),
    Ruling.DOUBTFUL: Look("?", "odd"),
    Ruling.NOT_JUDGED: Look("○", "warn"),
    Ruling.CONSISTENT: Look("≈", "good", is_fine=True),
    Ruling.CLEARED: Look("↑", "good", is_fine=True),
    Ruling.CONFORMS: Look("✓", "good", is_fine=True),
}


def diff_page(report: Report, facts: Mapping[str, object]) -> bytes:
    """`facts` say what was compared, such as {"Graph": "model.tosa"}."""
    entries = list(_entries(report))
    counts = Counter(finding.ruling for finding in report.every_finding)
    totals = {ruling: f"{ruling}: {count:,}" for ruling, count in counts.items()}
    facts = {**facts, "Date": now(), "tosa-ref": tosa_ref.__version__}
    remarks = [report.summary] * (report.ruling is not Ruling.CONFORMS) + report.notes
    more = *(tag("p", remark) for remark in remarks), *tally(_LOOKS, counts, totals)
    wrong = (entry for entry in entries if not _LOOKS[entry["state"]].is_fine)
    names = (tag("li", tag("code", entry["name"]), f": {entry['state']}") for entry in wrong)
    body = [
        header(report.conclusion, _LOOKS[report.ruling].tone, facts, *more),
        tag("noscript", tag("section", tag("pre", report), tag("ul", *names))),
    ]
    looks = {ruling: look._asdict() for ruling, look in _LOOKS.items()}
    data = {"entries": entries, "steps": report.steps, "looks": looks}
    script = asset(__package__, "outputs.js", "list.js", "diff_page.js")
    return page(report.conclusion, body, data, script, asset(__package__, "report.css"))


def _entries(report: Report) -> Iterator[dict[str, Any]]:
    for finding in report.findings:
        yield _entry(finding.label, finding)
    if report.whole:
        yield _entry(f"{report.whole.label}, in the unchanged graph", report.whole)
    if (verdict := report.unchanged) is not None:
        name = "the outputs of the unchanged graph"
        entry = {"name": name, "state": verdict.ruling, "tensors": "", "sites": []}
        yield entry | _outputs(verdict.judgements)


def _entry(name: str, finding: Finding) -> dict[str, Any]:
    reply = finding.reply
    return {
        "name": name,
        "state": finding.ruling,
        "tensors": ", ".join(tensor for site in finding.sites[-1:] for tensor in site.outputs),
        "sites": [line for site in finding.sites for line in site.lines()],
        "note": finding.note,
        "reply": reply and reply.reason,
        "log": reply and reply.log,
    } | _outputs(finding.judgements)


def _outputs(judgements: list[Judgement]) -> dict[str, Any]:
    outputs = [describe_output(each) | {"summary": each.summary} for each in judgements]
    return drawable({"outputs": outputs})
