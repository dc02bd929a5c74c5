"""The runs with intermediates exposed, in which each operator is judged."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tosa_ref.conformance.backends import Reply
from tosa_ref.conformance.diff.finding import Finding, Site
from tosa_ref.conformance.diff.model import Model
from tosa_ref.conformance.diff.probe import Probe, typed
from tosa_ref.conformance.diff.units import Unit, alone, excuse, judge_unit, units_of
from tosa_ref.conformance.judge import Ruling
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.graph import Tensor
from tosa_ref.passes.extract import expose

Judged = tuple[Unit, Finding]


class ExposedRuns:
    def __init__(
        self, model: Model, probe: Probe, wanted: Callable[[Tensor], bool] = lambda _: True
    ) -> None:
        self.model, self.probe, self._wanted = model, probe, wanted
        self.outputs: list[Values] = []  # the graph's own, from each run
        self.failing: set[int] = set()  # the operators that fail in the model and alone
        self.has_violator = False
        self.context_faults: list[int] = []  # those that fail only in the model
        self._reproduced: set[tuple[str, Ruling, bool]] = set()

    def judge(self) -> list[Judged]:
        judged: list[Judged] = []
        waiting, learnt = self._batches(judged), False
        while waiting:
            batch = waiting.pop(0)
            tensors = {name: t for unit in batch for name, t in unit.tensors.items()}
            reply = self.probe.show(self.model.test, tensors)
            mistyped = (n for n, t in tensors.items() if typed(reply.results[n], t) is None)
            if not learnt and (not reply.ran or any(mistyped)):
                inner = [t for n, t in tensors.items() if n not in self.model.outputs]
                self.probe.learn_types(self.model.test, inner)
                learnt, waiting = True, self._batches(judged)
            elif reply.ran:
                results = reply.results
                self.outputs.append({n: results[n] for n in self.model.outputs if n in results})
                judged += self._judge_batch(batch, results)
            elif len(batch) > 1:  # perhaps too much for the backend at once
                waiting[:0] = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            elif self._works_one_by_one(tensors):
                self.probe.one_output, waiting = True, self._batches(judged)
            else:
                sites = [Site.of(self.model, position) for position in batch[0].positions]
                note = f"with its tensors exposed, the backend fails: {reply.explained}"
                judged.append((batch[0], Finding(sites, Ruling.NOT_JUDGED, note=note)))
        return judged

    def _works_one_by_one(self, names: Iterable[str]) -> bool:
        one_by_one = replace(self.probe, one_output=True)
        return not self.probe.one_output and one_by_one.show(self.model.test, names).ran

    def _batches(self, judged: list[Judged]) -> list[list[Unit]]:
        """A unit's operands and results should come from one run, since runs may differ."""
        done = {position for unit, _ in judged for position in unit.positions}
        hidden, own = self.probe.hidden, self.model.outputs
        batches: list[list[Unit]] = []
        sizes, total = dict[str, int](), 0
        for unit in units_of(
            self.model, lambda t: t.name in own or (t.dtype not in hidden and self._wanted(t))
        ):
            if not done.issuperset(unit.positions):
                needed = {name: tensor.nbytes for name, tensor in unit.tensors.items()}
                total += sum(size for name, size in needed.items() if name not in sizes)
                if not batches or total > self.model.settings.max_bytes:
                    batches.append([])
                    sizes, total = {}, sum(needed.values())
                sizes |= needed
                batches[-1].append(unit)
        return batches

    def _judge_batch(self, batch: list[Unit], values: Values) -> list[Judged]:
        judged = [(unit, judge_unit(self.model, unit, values)) for unit in batch]
        suspects = [pair for pair in judged if pair[1].is_fault]
        for group in _unconnected(suspects):
            self._run_apart(group, values)
        for unit, finding in judged:
            self.has_violator |= finding.ruling is Ruling.VIOLATES
            if finding.ruling is not Ruling.CONFORMS:
                self._attach_test(unit, finding, values)
        return judged

    def _run_apart(self, group: list[Judged], values: Values) -> None:
        """Confirm suspects: none feeds another, so each gets just the operands that it showed."""
        units = [unit for unit, _ in group]
        reply = self.probe.run(alone(self.model, units, values))
        if not reply.ran and len(group) > 1:
            self._run_apart(group[: len(group) // 2], values)
            self._run_apart(group[len(group) // 2 :], values)
            return
        for unit, finding in group:
            self._confirm(unit, finding, values, reply)

    def _confirm(self, unit: Unit, finding: Finding, in_model: Values, reply: Reply) -> None:
        """Rule on a suspect, now that the backend has tried it alone."""
        again = judge_unit(self.model, unit, {**in_model, **reply.results}) if reply.ran else None
        if again and again.is_fault:
            finding.ruling, finding.verdict = again.ruling, again.verdict
            finding.note = "It fails alone too."
            self.failing.update(unit.positions)
            return
        excuse(self.model, unit, in_model, finding)
        if not finding.is_fault:
            return
        if again:
            finding.note = "It conforms alone, so the fault needs the operators around it."
            finding.needs_context = True
            self.context_faults.append(unit.positions[-1])
        else:
            finding.note = f"It cannot be run alone: {reply.explained}."
            self.failing.update(unit.positions)
        if self.probe.one_output:
            finding.ruling = Ruling.DOUBTFUL
            finding.note += " This is no proof: its operands came from other runs than its result."

    def _attach_test(self, unit: Unit, finding: Finding, values: Values) -> None:
        """A test can be large, so only the first fault of each kind of operator keeps one."""
        kind = finding.sites[0].op, finding.ruling, finding.needs_context
        wanted = unit.has_bodies or (finding.is_fault and kind not in self._reproduced)
        self._reproduced.add(kind)
        if wanted and finding.needs_context:
            finding.test = TestCase(expose(self.model.graph, values), self.model.inputs)
        elif wanted and finding.verdict is not None and unit.results:
            finding.test = alone(self.model, [unit], values)


def _unconnected(suspects: list[Judged]) -> Iterator[list[Judged]]:
    """A few groups in which no unit uses another's result, to save runs."""
    while suspects:
        group, later = list[Judged](), list[Judged]()
        used, made = set[str](), set[str]()
        for unit, finding in suspects:
            operands, results = ({t.name for t in side} for side in (unit.operands, unit.results))
            if operands & made or results & used:
                later.append((unit, finding))
            else:
                group.append((unit, finding))
                used |= operands
                made |= results
        yield group
        suspects = later
