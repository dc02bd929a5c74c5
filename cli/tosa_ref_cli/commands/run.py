"""tosa-ref run"""

from typing import Any

import click

import tosa_ref
from tosa_ref.errors import IllegalGraphError, UnpredictableError, printable
from tosa_ref.evaluation.file_run import Job, Result, intermediates, matching, write
from tosa_ref.evaluation.program import operator_label
from tosa_ref.evaluation.traverser import MAX_ITERATIONS, MAX_TENSOR_BYTES, SubgraphTraverser
from tosa_ref.graph import Graph
from tosa_ref_cli.arm_flags import arm_options, make_job
from tosa_ref_cli.options import (
    PATH,
    Command,
    custom_operators,
    custom_ops_option,
    switch,
    target_from,
    target_options,
)
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    input_options,
    load_job,
)

_COUNT = click.IntRange(0)


@click.command("run", cls=Command)
@graph_options()
@input_options
@click.option("--output-dir", type=PATH, help="Where results go: here, or beside desc.json.")
@switch("--validate-only", help="Check the graph, and do not evaluate it.")
@click.option("--save", multiple=True, metavar="NAME...", help="Also write these; * and ? match.")
@switch("--save-all", "--dump-intermediates", help="Also write every intermediate tensor.")
@switch("--precise", "--precise-mode", "-p", help="Compute floats in fp64, and never round them.")
@click.option("--bounds", is_flag=True, help="Precise mode, with bounds_NAME.npy for each output.")
@target_options
@custom_ops_option
@click.option(
    "--max-iterations",
    type=_COUNT,
    default=MAX_ITERATIONS,
    metavar="N",
    help=f"Of all loops together ({MAX_ITERATIONS:,}).",
)
@click.option(
    "--max-tensor-bytes",
    type=_COUNT,
    default=MAX_TENSOR_BYTES,
    metavar="N",
    help=f"Of one tensor ({MAX_TENSOR_BYTES >> 30} GiB).",
)
@arm_options
@click.version_option(tosa_ref.__version__, "-v", "--version", prog_name="tosa-ref")
def command(source: Source, **options: Any) -> None:
    """Validate a graph, evaluate it, and write each output as NAME.npy.

    The flags of Arm's tosa_reference_model work too.

    \b
    Examples:
      tosa-ref --graph model.tosa --inputs in.npy
      tosa-ref --graph model.tosa --inputs mask=m.npy image=x.npy --output-dir out
      tosa-ref model.tosa --validate-only --profile PRO-INT
      tosa-ref --test_desc desc.json
    """
    job = make_job(source, options)
    job.wants_bounds |= options["bounds"]
    graph = load_job(job, options)
    try:
        traverser = _traverser(graph, options)
        if options["validate_only"] or not options["evaluate"]:
            _validate_only(job, traverser)
        else:
            _run(job, traverser, options)
    except (IllegalGraphError, UnpredictableError) as error:
        if not options["validate_only"]:
            job.note_stale_results(error, graph.main)
        raise


def _traverser(graph: Graph, options: dict[str, Any]) -> SubgraphTraverser:
    return SubgraphTraverser(
        graph,
        target=target_from(options),
        operators=custom_operators(options["custom_ops"]),
        precise=options["precise"] or options["bounds"],
        max_iterations=options["max_iterations"],
        max_tensor_bytes=options["max_tensor_bytes"],
    )


def _validate_only(job: Job, traverser: SubgraphTraverser) -> None:
    if job.shapes or job.arguments or any(tensor.is_dynamic for tensor in traverser.inputs):
        job.read_shapes(traverser, partly=True)
    count = len(traverser.program.nodes)
    click.echo(f"valid: {printable(job.graph)}, {count} operator{'s' * (count != 1)}")


def _run(job: Job, traverser: SubgraphTraverser, options: dict[str, Any]) -> None:
    inputs = job.read_inputs(traverser)
    if options["read_variables"]:
        job.read_variables(traverser)
    if options["debugmask"] or (options["loglevel"] or "NONE") != "NONE":
        _log_operators(traverser)
    keep = matching(traverser, options["save"])
    keep += intermediates(traverser) if options["save_all"] else ()
    results = job.evaluate(traverser, inputs, keep)
    if options["output_tensors"]:
        write(results)
    for result in results:
        click.echo(_line(result, written=options["output_tensors"]))


def _log_operators(traverser: SubgraphTraverser) -> None:
    program = traverser.program
    for position, node in program.nodes.items():
        outputs = ", ".join(f"{tensor.name!r} {tensor.type}" for tensor in node.outputs)
        click.echo(printable(f"{operator_label(program.block, position)} -> {outputs}"), err=True)


def _line(result: Result, written: bool) -> str:
    name = f"{'bounds of ' * result.is_bounds}{printable(result.tensor.name)}"
    kind = result.tensor.type + " as fp64" * (result.value.dtype == "float64")
    return f"{name}  {kind}" + (f"  -> {printable(result.path)}" if written else "")
