"""tosa-ref verify"""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np

from tosa_ref.conformance.judge import Reference, Ruling
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import Array
from tosa_ref.errors import InputError, listing, printable
from tosa_ref.evaluation.file_run import Job, named_files
from tosa_ref.formats.tensor_file import existing_file, read_tensors
from tosa_ref.graph import Graph
from tosa_ref_cli.custom_ops import CustomOperators, custom_ops_option
from tosa_ref_cli.options import PATH, Command, target_from, target_options
from tosa_ref_cli.sources import (
    Source,
    files_option,
    graph_options,
    input_options,
    load_job,
)

_CONCLUSIONS = {
    Ruling.CONFORMS: "The outputs conform.",
    Ruling.CONSISTENT: "The outputs are consistent.",
    Ruling.DOUBTFUL: "No verdict: the outputs are doubtful. `tosa-ref diff` can find the cause.",
    Ruling.VIOLATES: "The outputs do not conform.",
}


@click.command("verify", cls=Command)
@graph_options()
@input_options
@click.option(
    "--output-dir",
    type=PATH,
    metavar="DIR",
    help="The folder of the backend's results. Default: the test's, or else the current one.",
)
@files_option("--outputs", "The backend's result for each output, by name or in order.")
@click.option(
    "--atol",
    type=float,
    metavar="A",
    help="Your own limit on each float's error: A + R * |reference|.",
)
@click.option(
    "--rtol", type=float, metavar="R", help="See --atol. If you give only one, the other is 0."
)
@target_options
@custom_ops_option
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
def command(
    source: Source,
    atol: float | None,
    rtol: float | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Say whether a backend's outputs conform to the specification.

    verify works out the allowed error from the graph, or takes it from a test's meta.compliance.
    For a whole float model the specification gives no useful bound, so verify compares the error
    with that of ordinary rounding. Exits 0 if the outputs conform or are consistent with ordinary
    rounding, 2 if they violate a bound, and 3 if they are doubtful.

    \b
    Examples:
      tosa-ref verify --test_desc test/desc.json --output-dir results
      tosa-ref verify conv.tosa --inputs in.npy --outputs device_out.npy
    """
    descriptor = source.descriptor()
    job = Job.from_descriptor(descriptor, options["output_dir"] or descriptor.folder)
    loaded = load_job(job, options)
    operators = CustomOperators(options["custom_ops"])
    settings = Settings(options["spec"], target_from(options), operators, atol=atol, rtol=rtol)
    test = TestCase(loaded, job.read_inputs(settings.traverser(loaded)), fields=descriptor.fields)
    reference = Reference(test, settings)
    paths = _result_files(job, loaded, options["outputs"], options["output_dir"])
    outputs = {name: expected.tensor for name, expected in reference.expectations.items()}
    results = read_tensors(paths, outputs)
    if descriptor.graph.suffix == ".onnx":
        results = {name: _narrowed(result) for name, result in results.items()}
    verdict = reference.judge(results)
    if as_json:
        read = {"files": {name: str(path) for name, path in paths.items()}}
        click.echo(json.dumps(verdict.to_json() | read, indent=2))
    else:
        lines = [f"read {name!r} from {printable(path)}" for name, path in paths.items()]
        click.echo("\n".join([*lines, str(verdict), _CONCLUSIONS[verdict.ruling]]))
    return verdict.ruling.exit_code


def _narrowed(result: Array) -> Array:
    """Other runtimes keep the int64 results of an ONNX model, which are int32 in our graph."""
    fits = result.dtype == np.int64 and np.array_equal(result, result.astype(np.int32))
    return result.astype(np.int32) if fits else result


def _result_files(job: Job, graph: Graph, given: list[str], folder: Path | None) -> dict[str, Path]:
    """A file for every output. Given some, look for no others: they may be our own results."""
    paths = named_files(graph.outputs, given, role="output")
    if folder or not given:
        usual = job.destinations(graph.main)
        paths |= {n: existing_file(path) or path for n, path in usual.items() if n not in paths}
    if missing := [name for name in graph.main.outputs if name not in paths]:
        raise InputError(f"there is no result for {listing(missing)}; give each with --outputs")
    return {name: paths[name] for name in graph.main.outputs}
