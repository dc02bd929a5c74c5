"""The whole comparison: the graph unchanged, then operator by operator, then what is left over."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from tosa_ref.conformance.backends import Outcome
from tosa_ref.conformance.diff.bodies import body_models
from tosa_ref.conformance.diff.model import Case, Model, Unit, Values
from tosa_ref.conformance.diff.narrowing import narrow
from tosa_ref.conformance.diff.operators import ExposedRuns
from tosa_ref.conformance.diff.probe import Probe, typed
from tosa_ref.conformance.diff.report import Distance, Finding, Report, Ruling
from tosa_ref.conformance.judgement import Expectation, judge
from tosa_ref.conformance.verify import Reference, Verdict
from tosa_ref.dtypes import Array
from tosa_ref.errors import UnpredictableError
from tosa_ref.ops.accuracy import EXACT
from tosa_ref.ops.numerics import fp64
from tosa_ref.traverser import run

_FUSED = "Each of these conforms with its result exposed, so the fault is in how they are combined."
_BODIES_ONLY = "The specification does not bound its float results, so only its bodies were judged."


def compare(model: Model, probe: Probe, max_bytes: int) -> Report:
    unchanged = probe.run_adapting(Case(model.graph, model.inputs))
    if not unchanged.ran:
        return _failure(model, probe, max_bytes, unchanged)
    exposed, report = ExposedRuns(model, probe, max_bytes), Report()
    for unit, finding in exposed.judge():
        report.findings += _with_bodies(model, probe, max_bytes, unit, finding)
    if labels := [finding.label for finding in report.findings if finding.note is _BODIES_ONLY]:
        report.notes.append(f"{', '.join(labels[:3])}: {_BODIES_ONLY}")
    report.whole = _unexplained(model, probe, unchanged.results, exposed, report)
    runs = {"unchanged": unchanged.results, "exposed": exposed.outputs}
    report.distances = distances(model, runs)
    return report


def _failure(model: Model, probe: Probe, max_bytes: int, outcome: Outcome) -> Report:
    """Find what the backend cannot run, and judge the rest of the model if it runs that."""
    run(model.graph, model.inputs, **model.options)  # rounding alone can make it unpredictable
    finding = narrow(model, probe, list(model.nodes), Ruling.NOT_RUN)
    if finding is None:
        case = Case(model.graph, model.inputs)
        return Report(whole=Finding([], Ruling.NOT_RUN, outcome=outcome, case=case))
    report, ops = Report(whole=finding), {site.op for site in finding.sites}
    rest = [position for position, node in model.nodes.items() if node.op not in ops]
    # The last may have stopped only because one before it gave a value that it cannot take.
    leading = [site.index for site in finding.sites[:-1]]
    for case in map(model.part, (leading, rest)):
        if case.graph.main.outputs and probe.run_adapting(case).ran:
            report.findings += compare(model.of_part(case), probe, max_bytes).every_finding
    if report.findings:
        kinds = ", ".join(sorted(ops))
        report.notes.append(f"The rest was judged in parts, with our results for any {kinds}.")
    return report


def _with_bodies(
    model: Model, probe: Probe, max_bytes: int, unit: Unit, finding: Finding
) -> list[Finding]:
    """A body's tensors cannot be exposed, so where they matter it is compared as a graph itself."""
    has_bodies = any(model.nodes[position].block_attributes for position in unit.positions)
    if not (has_bodies and finding.case) or finding.ruling is Ruling.CLEARED:
        return [finding]
    inner: list[Finding] = []
    for body in body_models(model, model.part(unit.positions, finding.case.inputs)):
        if body.nodes and body.outputs:
            inner += compare(body, probe, max_bytes).every_finding
    if finding.ruling is Ruling.NOT_JUDGED and len(unit.positions) == 1:
        finding.ruling = Ruling.CONFORMS
        finding.note = _BODIES_ONLY
    return [*inner, finding]


def _unexplained(
    model: Model, probe: Probe, results: Values, exposed: ExposedRuns, report: Report
) -> Finding | None:
    """A fault of the unchanged graph that the findings on single operators do not account for."""
    violators = set(exposed.violators)
    judged = {name: v for name, v in exposed.outputs.items() if name in model.computed}
    differing = [n for n, v in results.items() if not _same(v, judged.get(n, model.outputs[n]))]
    if not (differing or exposed.only_in_context or report.ruled(Ruling.CLEARED)):
        return None
    direct = _malformed(model, results) or _judge_outputs(model, results)
    # Without the inexact operators, what the others give is bounded again.
    everything = [list(model.nodes)] if direct or exposed.only_in_context else []
    for positions in dict.fromkeys(map(tuple, (*everything, model.exact_chains))):
        chosen = [position for position in positions if position not in violators]
        if finding := narrow(model, probe, chosen, Ruling.VIOLATES):
            finding.note = _FUSED * (len(finding.sites) > 1 and not exposed.only_in_context)
            return finding
    return None if violators else direct


def _malformed(model: Model, results: Values) -> Finding | None:
    """An output whose values have no bound still has a type and a shape."""
    expected = (
        Expectation.of(t, EXACT, model.outputs[t.name], None) for t in model.program.outputs
    )
    judgements = (judge(results[e.tensor.name], e) for e in expected)
    if wrong := [judgement for judgement in judgements if judgement.cause in ("type", "shape")]:
        return Finding([], Ruling.VIOLATES, Verdict(wrong), case=Case(model.graph, model.inputs))
    return None


def _judge_outputs(model: Model, results: Values) -> Finding | None:
    if model.unbounded.issuperset(results):
        return None
    with suppress(UnpredictableError):  # as it can be in fp64 alone
        reference = Reference(model.graph, model.inputs, spec=model.spec, **model.options)
        bounded = {name: results[name] for name in reference.expectations}
        if bounded and not (verdict := reference.judge(bounded)):
            return Finding([], Ruling.VIOLATES, verdict, case=Case(model.graph, model.inputs))
    return None


def _same(first: Array, second: Array) -> bool:
    alike = first.shape == second.shape and first.dtype == second.dtype
    return alike and first.tobytes() == second.tobytes()


def distances(model: Model, runs: Mapping[str, Values]) -> list[Distance]:
    found = []
    for tensor in (t for t in model.program.outputs if model.outputs[t.name].dtype == np.float64):
        reference, errors = model.outputs[tensor.name], {}
        for label, values in runs.items():
            value = typed(values[tensor.name], tensor) if tensor.name in values else None
            if value is not None and value.shape == reference.shape:
                errors[label] = _largest_error(fp64(value), reference)
        magnitude = np.max(np.abs(reference), where=np.isfinite(reference), initial=0)
        if errors:
            found.append(Distance(tensor.name, float(magnitude), errors))
    return found


def _largest_error(values: Array, reference: Array) -> float:
    with np.errstate(all="ignore"):
        agree = (values == reference) | (np.isnan(values) & np.isnan(reference))
        return float(np.max(np.abs(values - reference), where=~agree, initial=0))
