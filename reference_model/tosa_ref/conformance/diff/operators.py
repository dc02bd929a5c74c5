"""The runs with intermediates exposed, in which each operator is judged."""

from collections.abc import Iterator

from tosa_ref.conformance.diff.judging import judge_unit, operands_of
from tosa_ref.conformance.diff.model import Case, Model, Unit, Values
from tosa_ref.conformance.diff.probe import Probe, typed
from tosa_ref.conformance.diff.report import Finding, Ruling, Site
from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.passes.extract import expose

Judged = tuple[Unit, Finding]


class ExposedRuns:
    def __init__(self, model: Model, probe: Probe, max_bytes: int) -> None:
        self.model, self.probe, self.max_bytes = model, probe, max_bytes
        self.case = Case(model.graph, model.inputs)
        self.outputs: dict[str, Array] = {}  # the graph's own, from the latest run
        self.violators: list[int] = []  # that fail alone too
        self.only_in_context: list[int] = []  # violators that conform alone
        self._learnt = False
        self._reproduced: set[tuple[str, Ruling]] = set()

    def judge(self) -> list[Judged]:
        judged: list[Judged] = []
        waiting = self._batches(set())
        while waiting:
            batch = waiting.pop(0)
            tensors = _tensors(batch)
            outcome = self.probe.run(self.case, tensors)
            mistyped = (n for n, t in tensors.items() if typed(outcome.results[n], t) is None)
            if not self._learnt and (not outcome.ran or any(mistyped)):
                own = self.model.outputs
                self.probe.learn_types(self.case, [t for n, t in tensors.items() if n not in own])
                self._learnt = True
                waiting = self._batches({p for unit, _ in judged for p in unit.positions})
            elif outcome.ran:
                self.outputs = {name: outcome.results[name] for name in self.model.outputs}
                judged += self._judge_batch(batch, outcome.results)
            elif len(batch) > 1:  # perhaps too much for the backend at once
                waiting[:0] = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            else:
                sites = [Site.of(self.model, position) for position in batch[0].positions]
                note = f"with its tensors exposed, the backend fails: {outcome.explained}"
                judged.append((batch[0], Finding(sites, Ruling.NOT_JUDGED, note=note)))
        return judged

    def _batches(self, done: set[int]) -> list[list[Unit]]:
        """A unit's operands and results must come from one run, since runs may differ."""
        hidden, own = self.probe.hidden, self.model.outputs
        batches: list[list[Unit]] = []
        sizes, total = dict[str, int](), 0
        for unit in self.model.units(lambda t: t.dtype not in hidden or t.name in own):
            if not done.issuperset(unit.positions):
                needed = {name: tensor.nbytes for name, tensor in _tensors([unit]).items()}
                total += sum(size for name, size in needed.items() if name not in sizes)
                if not batches or total > self.max_bytes:
                    batches.append([])
                    sizes, total = {}, sum(needed.values())
                sizes |= needed
                batches[-1].append(unit)
        return batches

    def _judge_batch(self, batch: list[Unit], values: Values) -> list[Judged]:
        judged = [(unit, judge_unit(self.model, unit, values)) for unit in batch]
        suspects = [pair for pair in judged if pair[1].ruling is Ruling.VIOLATES]
        for group in _unconnected(suspects):
            self._run_apart(group, values)
        for unit, finding in judged:
            if finding.ruling is not Ruling.CONFORMS:
                self._attach_case(unit, finding, values)
        return judged

    def _run_apart(self, group: list[Judged], values: Values) -> None:
        """Confirm suspects: none feeds another, so each gets just the operands that it showed."""
        units = [unit for unit, _ in group]
        outcome = self.probe.run(self._alone(units, values))
        if not outcome.ran and len(group) > 1:
            self._run_apart(group[: len(group) // 2], values)
            self._run_apart(group[len(group) // 2 :], values)
            return
        apart = {**values, **outcome.results}
        for unit, finding in group:
            excusable = any(tensor.name in self.model.rounded for tensor in unit.operands)
            if not outcome.ran:
                finding.ruling = Ruling.UNCONFIRMED if excusable else Ruling.VIOLATES
                finding.note = f"It cannot be run alone: {outcome.explained}."
                self.violators += unit.positions
                continue
            alone = judge_unit(self.model, unit, apart)
            if alone.ruling is Ruling.VIOLATES:
                finding.verdict, finding.note = alone.verdict, "It fails alone too."
                self.violators += unit.positions
            elif excusable:
                finding.verdict, finding.note = alone.verdict, alone.note
                finding.ruling = Ruling.NOT_JUDGED if alone.note else Ruling.CLEARED
            else:
                finding.note = "It conforms alone, so the fault needs the operators around it."
                finding.case, finding.needs_context = self._exposed(unit), True
                self.only_in_context += unit.positions

    def _attach_case(self, unit: Unit, finding: Finding, values: Values) -> None:
        """Operands can be large, so only the first fault of each kind of operator keeps them."""
        has_bodies = any(self.model.nodes[p].block_attributes for p in unit.positions)
        kind = finding.sites[0].op, finding.ruling
        is_fault = finding.ruling in (Ruling.VIOLATES, Ruling.UNCONFIRMED)
        wanted = has_bodies or (is_fault and kind not in self._reproduced)
        if wanted and finding.verdict is not None and unit.results:
            finding.case = finding.case or self._alone([unit], values)
        self._reproduced.add(kind)

    def _alone(self, units: list[Unit], values: Values) -> Case:
        operands = {n: v for unit in units for n, v in operands_of(unit, values).items()}
        outputs = [tensor.name for unit in units for tensor in unit.results]
        return self.model.part([p for unit in units for p in unit.positions], operands, outputs)

    def _exposed(self, unit: Unit) -> Case:
        return Case(expose(self.case.graph, _tensors([unit])), self.case.inputs)


def _tensors(units: list[Unit]) -> dict[str, Tensor]:
    return {tensor.name: tensor for unit in units for tensor in (*unit.operands, *unit.results)}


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
