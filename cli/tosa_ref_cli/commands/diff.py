"""tosa-ref diff"""

import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.backends import PRESETS
from tosa_ref.conformance.diff import diagnose, diagnose_dump
from tosa_ref.conformance.settings import MAX_EXPOSED_BYTES
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import InputError, printable
from tosa_ref.evaluation.file_run import Job
from tosa_ref.formats.desc import descriptor_path, read_descriptor
from tosa_ref.formats.files import file_identity, write_files
from tosa_ref.graph_file import load
from tosa_ref_cli.backend_options import (
    backend_from,
    backend_options,
    check_writable,
    repeat_line,
    settings_from,
    stopping_once,
    timeout_option,
)
from tosa_ref_cli.options import (
    PATH,
    Command,
    custom_ops_option,
    level_option,
    limits_option,
    reading_options,
)

_PROGRESS_SECONDS = 10


@click.command("diff", cls=Command)
@click.option("--graph", type=PATH, help="The model.")
@click.option("--inputs", multiple=True, metavar="[NAME=]FILE...", help="By name, or in order.")
@click.option("--test-desc", type=PATH, help="A test's desc.json, in place of those two.")
@backend_options
@click.option("--dump", type=PATH, metavar="DIR", help="Or a device's tensors, as NAME.npy.")
@click.option("--reproducer", type=PATH, metavar="DIR", help="Write the first fault as a test.")
@click.option("--json", "json_file", type=PATH, help="Write every finding to this file.")
@limits_option
@level_option
@timeout_option
@click.option(
    "--max-exposed-bytes",
    type=click.IntRange(1),
    default=MAX_EXPOSED_BYTES,
    help=f"Use more runs rather than expose more in one ({MAX_EXPOSED_BYTES >> 20} MiB).",
)
@reading_options
@custom_ops_option
def command(dump: Path | None, **options: Any) -> int:
    """Find the first operator of a model that a backend gets wrong.

    Each operator is judged by the specification's rule for it, on the operands that the backend
    itself computed, and the graph is judged as it is. Exits 0 if all is well, 2 for a violation,
    and 3 if something is doubtful or could not be judged.

    \b
    Examples:
      tosa-ref diff --graph model.tosa --inputs in.npy --backend iree --reproducer bug
      tosa-ref diff --graph model.tosa --inputs in.npy --dump device_tensors
    """
    named = options["backend"]
    if named and not dump and named not in PRESETS and os.path.isdir(named):  # noqa: PTH112
        dump, named = Path(named), ""
    if sum(map(bool, (named, options["pass"], dump))) != 1:
        raise click.UsageError("Give either --backend, --pass or --dump.")
    job, ofm_files = _job(options)
    folder, json_file = options["reproducer"], options["json_file"]
    settings = replace(settings_from(options), max_bytes=options["max_exposed_bytes"])
    graph = load(job.graph, **options["reading"])
    traverser = settings.traverser(graph)
    job.add_inputs(traverser.inputs, options["inputs"])
    test = TestCase(graph, job.read_inputs(traverser))
    _check_destinations(job, folder, json_file)
    if dump:
        backend, report = None, diagnose_dump(test, dump, settings, ofm_files)
    else:
        with stopping_once():
            backend = backend_from(options, settings)
            report = diagnose(test, backend, settings, on_run=_progress())
    finding = next(iter(report.reproducers), None)
    try:  # neither a closed pipe nor a full disk should cost both the files and the summary
        if json_file:
            write_files({json_file: [json.dumps(report.to_json(), indent=1).encode(), b"\n"]})
        if folder and finding:
            finding.save(folder, settings, backend)
    finally:
        *body, conclusion = map(printable, str(report).split("\n"))
        click.echo("\n".join(body))
    if folder and finding:
        click.echo(f"Wrote {printable(finding.label)} as a test: {printable(folder)}")
        if backend:
            click.echo(repeat_line(folder, backend, options))
    elif folder:
        click.echo("There is no fault to write a reproducer for.")
    click.echo(conclusion)
    return report.exit_code


def _progress() -> Callable[[], None]:
    """Gives a function to call after each run. How many it will take is not known beforehand."""
    runs, due = 0, time.monotonic() + _PROGRESS_SECONDS

    def count() -> None:
        nonlocal runs, due
        runs += 1
        if time.monotonic() > due:
            due = time.monotonic() + _PROGRESS_SECONDS
            click.echo(f"still working: the backend has run {runs} graphs", err=True)

    return count


def _job(options: dict[str, Any]) -> tuple[Job, dict[str, str]]:
    """The files to read, and those that a test names for its outputs."""
    path, graph = options["test_desc"], options["graph"]
    if bool(path) == bool(graph):
        raise click.UsageError("Give either --graph or --test-desc.")
    if graph:
        return Job(graph, Path()), {}
    path = descriptor_path(path)
    descriptor = read_descriptor(path)
    job = Job(descriptor.graph, Path(), dict(descriptor.inputs), protected=[path])
    return job, dict(descriptor.outputs)


def _check_destinations(job: Job, folder: Path | None, json_file: Path | None) -> None:
    """Before the work, which can be long."""
    sources = map(file_identity, (job.graph, *job.inputs.values(), *job.protected))
    if json_file and file_identity(json_file) in sources:
        raise InputError(f"writing {json_file} would replace an input")
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is there already; give --reproducer a new or empty folder")
    for file in filter(None, [json_file, folder and folder / "desc.json"]):
        check_writable(file)
