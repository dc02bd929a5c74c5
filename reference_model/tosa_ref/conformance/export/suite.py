"""Exporting the tests of a suite, in parallel."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tosa_ref.conformance.check.results import CheckResult, State
from tosa_ref.conformance.check.suite import SuiteEntry
from tosa_ref.conformance.check.trial import read_test, recording_errors
from tosa_ref.conformance.export.bundle import Bundle, negative, positive
from tosa_ref.conformance.export.c_source import c_files, identifiers, shared_files
from tosa_ref.conformance.export.data_files import (
    Entry,
    Exported,
    hex_files,
    mlir_files,
    raw_files,
)
from tosa_ref.conformance.export.folder import Destination
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.staged_folder import write_staged
from tosa_ref.errors import InputError
from tosa_ref.formats.files import PathLike
from tosa_ref.workers.pool import in_batches

FORMATS = "c", "raw", "hex", "mlir"

Writer = Callable[[Bundle], Exported]


class Outcome(NamedTuple):
    """A test that was left out has no `entry`, and its `result` says why."""

    result: CheckResult
    entry: Entry | None = None
    files: Sequence[str] = ()


def export_suite(
    tests: Sequence[SuiteEntry],
    folder: PathLike,
    format: str,
    settings: Settings | None = None,
    *,
    mlir_version: int | None = None,
    progress: Callable[[Outcome], object] = lambda outcome: None,
) -> list[Outcome]:
    """Make `tests` the exported tests of `folder`, apart from any that `check` could not judge."""
    tasks = list(zip(tests, _writers(tests, format, mlir_version), strict=True))
    settings, destination, outcomes = settings or Settings(), Destination(Path(folder)), []
    with destination.staging() as staging:
        export = partial(_export_test, staging, settings)
        with closing(in_batches(export, tasks, settings.jobs)) as exported:
            for outcome in exported:
                outcomes.append(outcome)
                progress(outcome)
        entries = [outcome.entry for outcome in outcomes if outcome.entry]
        if not entries:
            raise InputError("no test can be exported" + _example(outcomes))
        shared = shared_files([entry["variable"] for entry in entries]) if format == "c" else {}
        write_staged(staging, shared)
        files = [*shared, *(file for outcome in outcomes for file in outcome.files)]
        destination.replace(staging, format, entries, files)
    return outcomes


def _writers(tests: Sequence[SuiteEntry], format: str, mlir_version: int | None) -> list[Writer]:
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; there are {', '.join(FORMATS)}")
    if mlir_version is not None and format != "mlir":
        raise InputError(f"a version of MLIR means nothing for the format {format}")
    if format == "c":
        names = identifiers(test.name for test in tests)
        return [partial(c_files, identifier=names[test.name]) for test in tests]
    mlir = partial(mlir_files, mlir_version=mlir_version)
    writers: dict[str, Writer] = {"raw": raw_files, "hex": hex_files, "mlir": mlir}
    return [writers[format]] * len(tests)


def _example(outcomes: list[Outcome]) -> str:
    results = sorted((each.result for each in outcomes), key=lambda r: r.state is not State.ERROR)
    return "".join(f"; {r.name}: {r.cause}: {r.reason}" for r in results[:1])


def _export_test(staging: Path, settings: Settings, task: tuple[SuiteEntry, Writer]) -> Outcome:
    test, write = task
    result, exported = CheckResult(test.name), None
    with recording_errors(result):
        if case := read_test(test, settings, result):
            prepare = negative if result.negative else positive
            bundle = prepare(test.name, case, settings.for_any_graph())
            exported = write(bundle)
    if not exported:
        return Outcome(result)
    write_staged(staging, exported.files)
    entry: Entry = {
        "name": test.name,
        "expect": bundle.expect,
        "undecided": bundle.undecided or None,
    }
    return Outcome(result, entry | exported.entry, list(exported.files))
