"""tosa-ref verify"""

import json
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.judge import Reference, Ruling
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import InputError, listing, printable
from tosa_ref.evaluation.file_run import Job, named_files
from tosa_ref.evaluation.inputs import by_name
from tosa_ref.evaluation.validation import declared_inputs
from tosa_ref.formats.desc import Descriptor, descriptor_path, read_descriptor
from tosa_ref.formats.npy import read_tensors
from tosa_ref.graph import Graph
from tosa_ref.graph_file import load
from tosa_ref.target import Target
from tosa_ref_cli.options import (
    PATH,
    Command,
    custom_operators,
    custom_ops_option,
    level_option,
    limits_option,
    reading_options,
)

_CONCLUSIONS = {
    Ruling.CONFORMS: "The outputs conform.",
    Ruling.CONSISTENT: "The outputs are consistent.",
    Ruling.DOUBTFUL: "No verdict: the outputs are doubtful. `tosa-ref diff` can find the cause.",
    Ruling.VIOLATES: "The outputs do not conform.",
}


@click.command("verify", cls=Command)
@click.option("--test-desc", type=PATH, help="The test's desc.json.")
@click.option("--graph", type=PATH, help="The graph, in place of a desc.json.")
@click.option("--inputs", multiple=True, metavar="[NAME=]FILE...", help="By name, or in order.")
@click.option("--output-dir", type=PATH, help="Where the backend wrote: here, or beside desc.json.")
@click.option(
    "--outputs", multiple=True, metavar="[NAME=]FILE...", help="Or its files, one by one."
)
@click.option("--atol", type=float, metavar="A", help="Your own limit: A + R * |reference|.")
@click.option("--rtol", type=float, metavar="R", help="Either one may be left out.")
@limits_option
@level_option
@reading_options
@custom_ops_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    test_desc: Path | None,
    graph: Path | None,
    atol: float | None,
    rtol: float | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Say whether a backend's outputs conform to the specification.

    The accuracy rule comes from the graph; a test's meta.compliance, if it has one, sets the
    limits. Where the specification gives no useful bound, as for a whole float model, the error is
    measured against ordinary rounding. Exits 0 if the outputs conform or are consistent with that,
    2 if they violate a bound, and 3 if they are doubtful.

    \b
    Examples:
      tosa-ref verify --test_desc test/desc.json --output-dir results
      tosa-ref verify --graph conv.tosa --inputs in.npy --outputs device_out.npy
    """
    job, fields = _job(test_desc, graph, options["output_dir"])
    loaded = load(job.graph, **options["reading"])
    inputs = declared_inputs(loaded.main)
    job.add_inputs(inputs, options["inputs"])
    files = by_name(inputs, job.inputs)
    source = Descriptor(job.graph.parent, job.graph, files, {}, {}, fields)
    test = TestCase(loaded, read_tensors(files, loaded.main.tensors), fields=fields, source=source)
    target, operators = Target(level=options["level"]), custom_operators(options["custom_ops"])
    settings = Settings(options["spec"], target, operators, atol=atol, rtol=rtol)
    reference = Reference(test, settings)
    paths = _result_files(job, loaded, options["outputs"], options["output_dir"])
    verdict = reference.judge(read_tensors(paths, loaded.main.tensors))
    if as_json:
        read = {"files": {name: str(path) for name, path in paths.items()}}
        click.echo(json.dumps(verdict.to_json() | read, indent=2))
    else:
        lines = [f"read {name!r} from {printable(path)}" for name, path in paths.items()]
        click.echo("\n".join([*lines, str(verdict), _CONCLUSIONS[verdict.ruling]]))
    return verdict.ruling.exit_code


def _result_files(job: Job, graph: Graph, given: list[str], folder: Path | None) -> dict[str, Path]:
    """A file for every output. Given some, look for no others: they may be our own results."""
    paths = named_files(graph.outputs, given, role="output")
    if folder or not given:
        paths = job.destinations(graph.main) | paths
    if missing := [name for name in graph.main.outputs if name not in paths]:
        raise InputError(f"there is no result for {listing(missing)}; give each with --outputs")
    return paths


def _job(path: Path | None, graph: Path | None, folder: Path | None) -> tuple[Job, dict[str, Any]]:
    if graph and not path:
        return Job(graph, folder or Path()), {}
    if graph or not path:
        raise click.UsageError("Give either --test_desc or --graph.")
    descriptor = read_descriptor(descriptor_path(path))
    job = Job.from_descriptor(descriptor, folder or descriptor.folder)
    return job, descriptor.fields
