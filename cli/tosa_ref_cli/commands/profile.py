"""tosa-ref profile"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tosa_ref.errors import UnpredictableError, printable
from tosa_ref.evaluation.file_run import Job
from tosa_ref.evaluation.program import operator_label
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import Graph
from tosa_ref.graph_file import load
from tosa_ref.passes.profiling import REPEAT, Profile, Work, profile_runs
from tosa_ref.target import Target
from tosa_ref_cli.options import (
    PATH,
    Command,
    custom_operators,
    custom_ops_option,
    level_option,
    reading_options,
)
from tosa_ref_cli.shapes import shape_option

_TOP = 10


@click.command("profile", cls=Command)
@click.option("--graph", "file", type=PATH, required=True, help="The graph.")
@click.option(
    "--inputs", multiple=True, metavar="[NAME=]FILE...", help="Those not given are random."
)
@click.option(
    "--repeat",
    type=click.IntRange(1),
    default=REPEAT,
    metavar="N",
    help=f"Take each operator's least time in this many runs ({REPEAT}).",
)
@click.option("--all", "show_all", is_flag=True, help=f"List all, not the slowest {_TOP}.")
@shape_option()
@level_option
@custom_ops_option
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every operator.")
def command(file: Path, inputs: list[str], as_json: bool, show_all: bool, **options: Any) -> None:
    """Run a graph, and show time, multiply-accumulates and bytes for its operators.

    \b
    Examples:
      tosa-ref profile --graph model.tosa
      tosa-ref profile --graph model.tosa --inputs in.npy --json
    """
    if inputs and options["shapes"]:
        raise click.UsageError("--shape is for random inputs; with --inputs, the files decide")
    graph, job = load(file, **options["reading"]), Job(file, Path())
    traverser = SubgraphTraverser(
        graph,
        target=Target(level=options["level"]),
        operators=custom_operators(options["custom_ops"]),
    )
    job.add_inputs(traverser.inputs, inputs)
    random = len(job.inputs) < len(graph.main.inputs)
    try:
        if options["shapes"]:
            traverser.assume_shapes(options["shapes"])
        values = job.read_inputs(traverser, seed=0) if inputs else None
        profile = profile_runs(traverser, values, options["repeat"])
    except UnpredictableError as error:
        if random:
            error.add_note("note: the inputs were random; give some that suit with --inputs")
        raise
    if as_json:
        click.echo(json.dumps(profile.as_json(), indent=2))
    else:
        click.echo("\n".join(_lines(graph, profile, show_all)))


def _lines(graph: Graph, profile: Profile, show_all: bool) -> Iterator[str]:
    total = profile.total
    yield f"{'ms':>10}{'share':>7}{'calls':>8}{'MACs':>16}{'bytes read':>15}{'written':>15}"
    yield from (_row(work, total, op) for op, work in profile.by_op.items())
    yield _row(total, total, "total")
    slowest = sorted(profile.entries, key=lambda entry: -entry.work.seconds)[:_TOP]
    entries = profile.entries if show_all else slowest
    yield "\nevery operator:" if len(entries) == len(profile.entries) else "\nthe slowest:"
    for entry in entries:
        label = printable(operator_label(graph.blocks[entry.block], entry.position))
        outputs = entry.operator.outputs
        yield _row(entry.work, total, f"{label} -> {outputs[0]!r}" if outputs else label)


def _row(work: Work, total: Work, title: str) -> str:
    time = f"{work.seconds * 1000:>10.3f}{work.seconds / (total.seconds or 1):>7.1%}"
    counts = f"{work.calls:>7,} {work.macs:>15,} {work.bytes_read:>14,} {work.bytes_written:>14,}"
    return f"{time} {counts}  {title}"
