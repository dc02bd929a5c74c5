"""tosa-ref run"""

from typing import Any

import click

import tosa_ref
from tosa_ref.errors import ExitCode, IllegalGraphError, UnpredictableError, counted, printable
from tosa_ref.evaluation.file_run import Job, Result, intermediates, matching, write
from tosa_ref.evaluation.program import operator_label
from tosa_ref.evaluation.traverser import (
    MAX_ITERATIONS,
    MAX_TENSOR_BYTES,
    SubgraphTraverser,
    TraverserOptions,
)
from tosa_ref.graph import Graph
from tosa_ref_cli.arm_flags import arm_options, make_job
from tosa_ref_cli.custom_ops import CustomOperators, custom_ops_option
from tosa_ref_cli.dataset_options import (
    dataset_options,
    echo_failures,
    going_through,
    has_dataset,
    labels_option,
)
from tosa_ref_cli.options import PATH, Command, switch, target_from, target_options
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
@dataset_options
@labels_option
@click.option(
    "--output-dir",
    type=PATH,
    metavar="DIR",
    help="Where to write the results. Default: the test's folder, or else the current one.",
)
@switch("--validate-only", help="Check the graph, and do not evaluate it.")
@click.option(
    "--save",
    multiple=True,
    metavar="NAME...",
    help="Also write these intermediate tensors. * and ? are wildcards.",
)
@switch("--save-all", "--dump-intermediates", help="Also write every intermediate tensor.")
@switch("--precise", "--precise-mode", "-p", help="Compute floats in fp64, and never round them.")
@click.option(
    "--bounds",
    is_flag=True,
    help="As --precise, and write the bounds values of each output as bounds_NAME.npy.",
)
@target_options
@custom_ops_option
@click.option(
    "--max-iterations",
    type=_COUNT,
    default=MAX_ITERATIONS,
    metavar="N",
    help=f"Stop after this many loop iterations in all. Default: {MAX_ITERATIONS:,}.",
)
@click.option(
    "--max-tensor-bytes",
    type=_COUNT,
    default=MAX_TENSOR_BYTES,
    metavar="N",
    help=f"Refuse to evaluate a larger tensor. Default: {MAX_TENSOR_BYTES >> 30} GiB.",
)
@arm_options
@click.version_option(tosa_ref.__version__, "-v", "--version", prog_name="tosa-ref")
def command(source: Source, **options: Any) -> int:
    """Validate a graph, evaluate it, and write each output as NAME.npy.

    The flags of Arm's tosa_reference_model work too.

    \b
    Examples:
      tosa-ref model.tosa --inputs in.npy
      tosa-ref model.tosa --inputs mask=m.npy image=x.npy --output-dir out
      tosa-ref classifier.tosa --dataset images --labels labels.txt --output-dir out
      tosa-ref model.tosa --validate-only --profile PRO-INT
      tosa-ref --test_desc desc.json
    """
    job = make_job(source, options)
    job.wants_bounds |= options["bounds"]
    alone = {name: options[name] for name in ("bounds", "validate_only")}
    many = has_dataset(options, **alone, variable_file=job.variables)
    graph = load_job(job, options)
    try:
        if many:
            return _run_dataset(job, graph, options)
        traverser = SubgraphTraverser(graph, **_traverser_options(options))
        if options["validate_only"] or not options["evaluate"]:
            _validate_only(job, traverser)
        else:
            _run(job, traverser, options)
    except (IllegalGraphError, UnpredictableError) as error:
        if not options["validate_only"]:
            job.note_stale_results(error, graph.main)
        raise
    return ExitCode.VALID


def _traverser_options(options: dict[str, Any]) -> TraverserOptions:
    return TraverserOptions(
        target=target_from(options),
        operators=CustomOperators(options["custom_ops"]),
        precise=options["precise"] or options["bounds"],
        max_iterations=options["max_iterations"],
        max_tensor_bytes=options["max_tensor_bytes"],
    )


def _run_dataset(job: Job, graph: Graph, options: dict[str, Any]) -> int:
    from tosa_ref.datasets.running import Runner, run_samples  # a single run need not import it

    keep = [*options["save"], *["*"] * options["save_all"]]
    runner = Runner(graph, _traverser_options(options), job.quantize, keep)
    with going_through(options, graph.inputs) as (dataset, advance):
        written = job if options["output_tensors"] else None
        run = run_samples(runner, dataset, written, options["jobs"], advance)
    echo_failures(run.failures)
    for tensor in run.tensors:
        rows = tensor.with_shape((run.count, *tensor.shape))
        file = f"  -> {printable(run.files[rows.name])}" if rows.name in run.files else ""
        click.echo(f"{printable(rows.name)}  {rows.type}{file}")
    if run.accuracy:
        which = f" for {printable(run.tensors[0].name)}" * (len(graph.main.outputs) > 1)
        click.echo(f"{run.accuracy}{which}")
    if run.failures:
        click.echo(
            f"{len(run.failures):,} of {run.count:,} samples failed, and their rows are blank."
        )
    return run.exit_code


def _validate_only(job: Job, traverser: SubgraphTraverser) -> None:
    if job.shapes or job.arguments or any(tensor.is_dynamic for tensor in traverser.inputs):
        job.read_shapes(traverser, partly=True)
    count = len(traverser.program.nodes)
    click.echo(f"valid: {printable(job.graph)}, {counted(count, 'operator')}")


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
