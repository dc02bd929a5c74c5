"""The whole comparison: the graph unchanged, then operator by operator, then what is left over."""

from collections.abc import Callable

from tosa_ref.conformance.backends import Backend, Reply
from tosa_ref.conformance.diff.bodies import body_models
from tosa_ref.conformance.diff.distances import distances
from tosa_ref.conformance.diff.exposure import ExposedRuns
from tosa_ref.conformance.diff.finding import Finding
from tosa_ref.conformance.diff.model import Model, reading_variables
from tosa_ref.conformance.diff.narrowing import narrow
from tosa_ref.conformance.diff.probe import Probe
from tosa_ref.conformance.diff.report import Report
from tosa_ref.conformance.diff.units import Unit
from tosa_ref.conformance.judge import Reference, Ruling, Verdict
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.dtypes import Array
from tosa_ref.target import LEVELS

_FUSED = "Each of these conforms with its result exposed, so the fault is in how they are combined."
_ACCOUNTED = (
    "The outputs are further off than ordinary rounding takes them, but as far with every operator "
    "exposed, so the operators' own errors account for that."
)
_UNPROVEN = "Its results change by more than rounding when its intermediates are exposed."
# Each body is run with all that it holds, so to open every one would take quadratic time.
_DEEPEST_BODY = LEVELS["8K"].max_nesting
_CONTEXT_STEPS = 3  # how far back to seek the cause, if an operator fails only in the model


def diagnose(
    test: TestCase,
    backend: Backend,
    settings: Settings,
    known: tuple[Reference, Reply] | None = None,
    on_run: Callable[[], object] = lambda: None,
) -> Report:
    """`known` is the test's reference and the backend's reply to it, if the caller has them."""
    reference, reply = known or (None, None)
    probe = Probe(backend, settings, on_run=on_run)
    model = Model(seen := reading_variables(test), settings, reference)
    report = _diagnose(model, probe, reply)
    report.notes += probe.notes()
    if model.graph is not seen.graph:
        report.notes.append("The graph leaves sizes open; the backend was given these inputs'.")
    return report


def _diagnose(model: Model, probe: Probe, reply: Reply | None = None) -> Report:
    unchanged = reply or probe.run_adapting(model.test)
    if not unchanged.ran:
        return _failure(model, probe, unchanged)
    exposed, report = ExposedRuns(model, probe), Report()
    for unit, finding in exposed.judge():
        report.findings += _with_bodies(model, probe, unit, finding)
    report.unchanged = model.reference.judge(unchanged.results) if model.reference else None
    report.whole = _unexplained(model, probe, unchanged.results, exposed, report.unchanged)
    if report and report.unchanged is not None and not report.unchanged:
        report.notes.append(_ACCOUNTED)
    runs = {"unchanged": unchanged.results, "exposed": next(reversed(exposed.outputs), {})}
    report.distances = distances(model, runs)
    return report


def _failure(model: Model, probe: Probe, reply: Reply) -> Report:
    """Find what the backend cannot run, and judge the rest of the model if it runs that."""
    model.settings.traverser(model.graph).run(model.inputs)  # rounding can make it unpredictable
    whole = Finding.of_failed_run(reply, model.test)
    finding = narrow(model, probe, list(model.nodes), whole.ruling)
    if finding is None:
        return Report(whole=whole)
    report, ops = Report(whole=finding), {site.op for site in finding.sites}
    rest = [position for position, node in model.nodes.items() if node.op not in ops]
    # The last may have stopped only because one before it gave a value that it cannot take.
    leading = [site.index for site in finding.sites[:-1]]
    for test in map(model.part, (leading, rest)):
        if test.graph.main.outputs and probe.run_adapting(test).ran:
            report.findings += _diagnose(model.of_part(test), probe).every_finding
    if report.findings:
        kinds = ", ".join(sorted(ops))
        report.notes.append(f"The rest was judged in parts, with our results for any {kinds}.")
    return report


def _with_bodies(model: Model, probe: Probe, unit: Unit, finding: Finding) -> list[Finding]:
    """A body's tensors cannot be exposed, so where they matter it is compared as a graph itself."""
    conforms_alone = finding.ruling is Ruling.CLEARED or finding.needs_context
    is_settled = finding.ruling is Ruling.CONSISTENT and model.depth >= _DEEPEST_BODY
    if not (unit.has_bodies and finding.test) or conforms_alone or is_settled:
        return [finding]
    inner: list[Finding] = []
    for body in body_models(model, model.part(unit.positions, finding.test.inputs)):
        if body.nodes and body.outputs:
            inner += _diagnose(body, probe).every_finding
    return [*inner, finding]


def _unexplained(
    model: Model, probe: Probe, results: Values, exposed: ExposedRuns, verdict: Verdict | None
) -> Finding | None:
    """A fault of the unchanged graph that the findings on single operators do not account for."""
    differs = not all(_same(results[n], run[n]) for run in exposed.outputs for n in run)
    ruling = Ruling.DOUBTFUL if verdict is None else verdict.ruling
    if ruling is Ruling.DOUBTFUL and _is_accounted_for(model, results, exposed, differs):
        ruling = Ruling.CONSISTENT
    is_wrong = bool(ruling.exit_code)
    places = [model.leading_to(position, _CONTEXT_STEPS) for position in exposed.context_faults[:2]]
    if is_wrong:
        places.append(list(model.nodes))
    if differs:
        places.append(model.exact_chains)  # without inexact operators, all is bounded again
    if differs and ruling is Ruling.CONSISTENT:
        places += _violating_layers(model, probe)
    found = _search(model, probe, exposed, places, Ruling.DOUBTFUL if is_wrong else Ruling.VIOLATES)
    found = found or _among_neighbours(model, probe, exposed)
    if found and found.ruling.severity >= ruling.severity:
        return found
    if not is_wrong or exposed.has_violator:
        return None
    return Finding([], ruling, verdict, test=model.test)


def _search(
    model: Model, probe: Probe, exposed: ExposedRuns, places: list[list[int]], sought: Ruling
) -> Finding | None:
    """The first violation among some sets of operators, narrowed down; or else the first doubt."""
    doubt = None
    for positions in dict.fromkeys(map(tuple, places)):
        chosen = [position for position in positions if position not in exposed.failing]
        if finding := narrow(model, probe, chosen, sought):
            if len(finding.sites) > 1 and not exposed.context_faults:
                finding.note = _FUSED if finding.ruling is Ruling.VIOLATES else _UNPROVEN
            if finding.ruling is Ruling.VIOLATES:
                return finding
            doubt = doubt or finding
    return doubt


def _among_neighbours(model: Model, probe: Probe, exposed: ExposedRuns) -> Finding | None:
    """A fault may need a later operator, or need results to be outputs, as they all were."""
    for position in exposed.context_faults[:2]:
        chosen = [p for p in model.around(position, _CONTEXT_STEPS) if p not in exposed.failing]
        if finding := narrow(model, probe, chosen, Ruling.VIOLATES, exposed=True):
            return finding
    return None


def _violating_layers(model: Model, probe: Probe) -> list[list[int]]:
    """A fault can hide in the rounding of later layers, but not in the bounds of its own."""
    ends = {*model.layer_ends, *model.outputs}
    if not model.layer_ends & model.computed:
        return []
    judged = ExposedRuns(model, probe, lambda tensor: tensor.name in ends).judge()
    wrong = (unit for unit, finding in judged if finding.ruling is Ruling.VIOLATES)
    return [unit.positions for unit in wrong if len(unit.positions) > 1][:2]


def _is_accounted_for(model: Model, results: Values, exposed: ExposedRuns, differs: bool) -> bool:
    """Whether the outputs are those of the runs in which each operator was judged."""
    if not (differs and (reference := model.reference)):
        return not differs
    return all(reference.within_rounding(results, run) for run in exposed.outputs)


def _same(first: Array, second: Array) -> bool:
    alike = first.shape == second.shape and first.dtype == second.dtype
    return alike and first.tobytes() == second.tobytes()
