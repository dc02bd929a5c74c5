"""tosa-ref diff"""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.backends import PRESETS
from tosa_ref.conformance.diff import diagnose, diagnose_dump, diagnose_samples
from tosa_ref.conformance.reports.diff_page import diff_page
from tosa_ref.conformance.settings import MAX_EXPOSED_BYTES
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import InputError, printable
from tosa_ref.evaluation.file_run import Job
from tosa_ref.formats.files import write_files
from tosa_ref_cli.backend_options import (
    backend_from,
    backend_options,
    repeat_line,
    settings_from,
    timeout_option,
)
from tosa_ref_cli.custom_ops import custom_ops_option
from tosa_ref_cli.dataset_options import dataset_options, going_through, has_dataset
from tosa_ref_cli.destinations import check_reports, check_writable, read_by
from tosa_ref_cli.long_runs import progress_bar, stopping_once
from tosa_ref_cli.options import (
    PATH,
    Command,
    file_option,
    html_option,
    node_data_option,
    target_options,
)
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    input_options,
    job_from,
    load_job,
)


@click.command("diff", cls=Command)
@graph_options()
@input_options
@dataset_options
@backend_options
@click.option(
    "--dump",
    type=PATH,
    metavar="DIR",
    help="Judge tensors that a device saved as DIR/NAME.npy or .bin, instead.",
)
@click.option(
    "--reproducer", type=PATH, metavar="DIR", help="Save the first fault as a test in this folder."
)
@file_option("--json", "json_file", help="Write every operator's verdict as JSON.")
@html_option
@node_data_option
@target_options
@timeout_option
@click.option(
    "--max-exposed-bytes",
    type=click.IntRange(1),
    default=MAX_EXPOSED_BYTES,
    metavar="N",
    help="The most bytes of intermediate tensors to ask for in one run. "
    f"Default: {MAX_EXPOSED_BYTES >> 20} MiB.",
)
@custom_ops_option
def command(source: Source, dump: Path | None, **options: Any) -> int:
    """Find the first operator of a model that a backend gets wrong.

    diff has the backend output its intermediate tensors, and judges each operator on the operands
    that the backend itself computed. It also judges a run of the unchanged graph, to catch wrong
    fusions. Exits 0 if all is well, 2 for a violation, and 3 if something is doubtful or could not
    be judged.

    \b
    Examples:
      tosa-ref diff model.tosa --inputs in.npy --backend iree --reproducer bug
      tosa-ref diff model.tosa --inputs in.npy --dump device_tensors
    """
    named = options["backend"]
    if named and not dump and named not in PRESETS and os.path.isdir(named):  # noqa: PTH112
        dump, named = Path(named), ""
    if sum(map(bool, (named, options["pass"], dump))) != 1:
        raise click.UsageError("Give either --backend, --pass or --dump.")
    descriptor = source.descriptor()
    job = job_from(source, descriptor)
    folder, json_file, html = options["reproducer"], options["json_file"], options["html"]
    reports = [file for file in (json_file, html, options["node_data"]) if file]
    settings = replace(settings_from(options), max_bytes=options["max_exposed_bytes"])
    many = has_dataset(options, dump=dump)
    graph = load_job(job, options)
    if many:
        settings = replace(settings, jobs=options["jobs"])
        written = [*reports, *filter(None, [folder])]
        with going_through(options, graph.inputs, written) as (dataset, advance):
            _check_destinations(job, folder, reports)
            backend = backend_from(options, settings)
            report = diagnose_samples(graph, dataset, backend, settings, job.quantize, advance)
    else:
        test = TestCase(graph, job.read_inputs(settings.traverser(graph)))
        _check_destinations(job, folder, reports)
        if dump:
            backend, report = None, diagnose_dump(test, dump, settings, descriptor.outputs)
        else:
            with stopping_once(), progress_bar(None, "runs of the backend") as advance:
                backend = backend_from(options, settings)
                report = diagnose(test, backend, settings, on_run=lambda: advance(False))
    finding = next(iter(report.reproducers), None)
    try:  # neither a closed pipe nor a full disk should cost both the files and the summary
        if json_file:
            write_files({json_file: [json.dumps(report.to_json(), indent=1).encode(), b"\n"]})
        if html:
            facts = {"Graph": job.graph, "Backend": backend and backend.name, "Dump": dump}
            write_files({html: [diff_page(report, facts | _input_facts(job, options))]})
        if options["node_data"]:
            write_files({options["node_data"]: [report.node_data()]})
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


def _input_facts(job: Job, options: dict[str, Any]) -> dict[str, Any]:
    files = options["dataset"] or ", ".join(sorted(set(map(str, job.inputs.values()))))
    return {"Inputs": files, "Seed": options["random_inputs"], "Limits": options["spec"]}


def _check_destinations(job: Job, folder: Path | None, reports: list[Path]) -> None:
    """Before the work, which can be long."""
    check_reports(reports, read_by(job))
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is there already; give --reproducer a new or empty folder")
    if folder:
        check_writable(folder / "desc.json")
