"""Judging the tensors that a device dumped, where there is no backend to call."""

from collections.abc import Mapping
from pathlib import Path

from tosa_ref.conformance.diff.distances import distances
from tosa_ref.conformance.diff.finding import Finding
from tosa_ref.conformance.diff.model import Model
from tosa_ref.conformance.diff.report import Report
from tosa_ref.conformance.diff.units import alone, excuse, judge_unit, units_of
from tosa_ref.conformance.judge import Ruling
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import FileError, listing
from tosa_ref.evaluation.file_run import intermediates
from tosa_ref.formats.files import file_names
from tosa_ref.formats.tensor_file import existing_file, read_tensor


def diagnose_dump(
    test: TestCase, folder: Path, settings: Settings, other_names: Mapping[str, str]
) -> Report:
    model = Model(test, settings)
    files, report = _files(model, folder, other_names), Report()
    reproduced = set[Ruling]()  # tests can be large, so only the first of each ruling gets one
    for unit in units_of(model, lambda tensor: tensor.name in files):
        values = {name: read_tensor(files[name], tensor) for name, tensor in unit.tensors.items()}
        finding = judge_unit(model, unit, values)
        if finding.is_fault:
            excuse(model, unit, values, finding)
        if finding.is_fault and finding.ruling not in reproduced:
            finding.test = alone(model, [unit], values)
            reproduced.add(finding.ruling)
        report.findings.append(finding)
    report.whole = _outputs_left(model, files)
    if missing := [name for name in intermediates(model.traverser) if name not in files]:
        report.notes.append(
            f"There is no file for {listing(missing, 3)}, so the operators on both sides were "
            "judged together."
        )
    if any(tensor.variable is not None for tensor in model.graph.tensors()):
        report.notes.append("A dump does not show what the variables hold after the run.")
    tensors = model.program.tensors
    outputs_found = {n: read_tensor(files[n], tensors[n]) for n in model.outputs if n in files}
    report.distances = distances(model, {"dump": outputs_found})
    return report


def _outputs_left(model: Model, files: Mapping[str, Path]) -> Finding | None:
    """The graph's outputs that no operator's finding covers: absent ones, constants and inputs."""
    tensors = model.program.tensors
    given = [name for name in model.outputs if name in files and name not in model.computed]
    results = {name: read_tensor(files[name], tensors[name]) for name in given}
    if results and model.reference and not (verdict := model.reference.judge(results)):
        return Finding([], verdict.ruling, verdict)
    if absent := [name for name in model.outputs if name not in files]:
        return Finding([], Ruling.NOT_JUDGED, note=f"there is no file for {listing(absent, 3)}")
    return None


def _files(model: Model, folder: Path, other_names: Mapping[str, str]) -> dict[str, Path]:
    """The files that there are, under the names that `tosa-ref run --save-all` gives them."""
    if not folder.is_dir():
        raise FileError(f"cannot read {folder}: it is not a folder")
    names = file_names([*model.outputs, *intermediates(model.traverser)], ".npy")
    paths = ((name, folder / file) for name, file in (*other_names.items(), *names.items()))
    found = {name: file for name, path in paths if (file := existing_file(path))}
    if not found:
        raise FileError(
            f"{folder} has no tensor of the graph; it should have {listing(names.values(), 3)}"
        )
    return found
