"""tosa-ref compare"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from tosa_ref.comparison.comparer import Comparer
from tosa_ref.comparison.feeding import shapes_like
from tosa_ref.comparison.page import comparison_page
from tosa_ref.comparison.result import MOST_LISTED, Comparison
from tosa_ref.datasets.samples import Sample
from tosa_ref.errors import printable
from tosa_ref.evaluation.file_run import Job, named_files
from tosa_ref.evaluation.inputs import by_name
from tosa_ref.evaluation.traverser import TraverserOptions
from tosa_ref.formats.files import write_files
from tosa_ref.formats.tensor_file import read_tensors
from tosa_ref.graph_file import load, options_of
from tosa_ref_cli.custom_ops import CustomOperators, custom_ops_option
from tosa_ref_cli.dataset_options import (
    dataset_options,
    echo_failures,
    going_through,
    has_dataset,
    labels_option,
)
from tosa_ref_cli.destinations import check_reports, read_by
from tosa_ref_cli.options import (
    Command,
    file_option,
    html_option,
    node_data_option,
    target_from,
    target_options,
)
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    input_options,
    job_from,
    load_job,
    open_shapes,
)


@click.command("compare", cls=Command)
@graph_options("changed")
@input_options
@dataset_options
@labels_option
@click.option(
    "--all", "show_all", is_flag=True, help=f"List every layer, not only the worst {MOST_LISTED}."
)
@file_option("--json", "json_file", help="Write every layer's figures as JSON.")
@html_option
@node_data_option
@target_options
@custom_ops_option
def command(source: Source, changed: Path, **options: Any) -> None:
    """Find the layers in which a quantised or changed graph loses accuracy.

    GRAPH is the original, such as the float model, and CHANGED is the version to measure against
    it. Give the inputs as GRAPH takes them: compare works out the scales of an integer graph. It
    exits 0 however large the loss is, unless it cannot compare the two.

    \b
    Examples:
      tosa-ref compare float.tosa int8.tosa --inputs photo.npy
      tosa-ref compare float.tosa int8.tosa --dataset photos.npy --html loss.html
    """
    many, jobs = has_dataset(options), [job_from(source), job_from(Source.at(changed))]
    readings = _readings(jobs, options["reading"])
    first = load_job(jobs[0], options | {"reading": readings[0]})
    shapes = partial(shapes_like, first.inputs, open_shapes(jobs[0], options))
    second = load(jobs[1].graph, **readings[1], shapes=shapes)
    operators = CustomOperators(options["custom_ops"])
    settings = TraverserOptions(target=target_from(options), operators=operators)
    comparer = Comparer(first, second, options["quantize"], settings)
    jobs = jobs[::-1] if comparer.swapped else jobs
    reports = [path for key in ("json_file", "html", "node_data") if (path := options[key])]
    if many:
        with going_through(options, comparer.reference.inputs, reports) as (dataset, advance):
            check_reports(reports, read_by(*jobs))
            comparison = comparer.compare(dataset, options["jobs"], advance)
    else:
        comparison = _compare_one(comparer, jobs, reports, options)
    try:
        write_files(_reports(comparison, jobs, options))
    finally:
        echo_failures(comparison.failures)
        click.echo("\n".join(map(printable, comparison.lines(options["show_all"]))))


def _readings(jobs: list[Job], reading: dict[str, Any]) -> list[dict[str, Any]]:
    """Each graph gets the options that its format takes. `load` refuses one that neither takes."""
    given = {name: value for name, value in reading.items() if value}
    known = [options_of(job.graph) if given else () for job in jobs]
    return [
        {name: value for name, value in given.items() if name in own or name not in other}
        for own, other in (known, known[::-1])
    ]


def _compare_one(
    comparer: Comparer, jobs: list[Job], reports: list[Path], options: dict[str, Any]
) -> Comparison:
    """On the files given, or else on either test's own, or else on random inputs."""
    reference, changed = comparer.reference, comparer.changed
    jobs[0].inputs |= named_files(reference.inputs, options["inputs"])
    check_reports(reports, read_by(*jobs))
    job, graph = (jobs[0], reference) if jobs[0].inputs else (jobs[1], changed)
    tensors, seed = {tensor.name: tensor for tensor in graph.inputs}, options["random_inputs"]
    may_be_random = seed is not None or not job.inputs
    by_name(graph.inputs, {**(tensors if may_be_random else {}), **job.inputs})
    arrays = read_tensors(job.inputs, tensors)
    if job.shapes:
        job.shapes_with(arrays, tensors)
    if graph is changed:
        arrays = comparer.by_reference_names(arrays)
    if is_random := len(arrays) < len(tensors):
        reference.assume_shapes(options["shapes"])
        arrays = comparer.random_sample(seed or 0) | arrays
    comparison = comparer.compare([Sample(0, "", arrays)])
    if is_random:
        comparison.notes.append("random inputs saturate where real ones do not; give --dataset")
    return comparison


def _reports(
    comparison: Comparison, jobs: list[Job], options: dict[str, Any]
) -> dict[Path, list[bytes]]:
    files = {}
    if path := options["json_file"]:
        files[path] = [json.dumps(comparison.to_json(), indent=1).encode(), b"\n"]
    if path := options["html"]:
        inputs = ", ".join(map(str, dict.fromkeys((jobs[0].inputs or jobs[1].inputs).values())))
        facts = {"Reference": jobs[0].graph, "Changed": jobs[1].graph}
        files[path] = [comparison_page(comparison, {**facts, "Data": options["dataset"] or inputs})]
    if path := options["node_data"]:
        files[path] = [comparison.node_data()]
    return files
