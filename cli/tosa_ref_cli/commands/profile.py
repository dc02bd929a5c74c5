"""tosa-ref profile"""

import json
from collections.abc import Iterator
from typing import Any

import click

from tosa_ref.errors import UnpredictableError, printable
from tosa_ref.evaluation.program import operator_label
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.formats.files import write_files
from tosa_ref.graph import Graph
from tosa_ref.passes.profiling import REPEAT, Profile, Work, profile_runs
from tosa_ref_cli.custom_ops import CustomOperators, custom_ops_option
from tosa_ref_cli.destinations import check_reports, read_by
from tosa_ref_cli.options import Command, node_data_option, target_from, target_options
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    input_options,
    job_from,
    load_job,
)

_TOP = 10


@click.command("profile", cls=Command)
@graph_options()
@input_options
@click.option(
    "--repeat",
    type=click.IntRange(1),
    default=REPEAT,
    metavar="N",
    help=f"Run this many times, and take each operator's best time. Default: {REPEAT}.",
)
@click.option(
    "--all", "show_all", is_flag=True, help=f"List every operator, not only the slowest {_TOP}."
)
@target_options
@custom_ops_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every operator.")
@node_data_option
def command(source: Source, as_json: bool, show_all: bool, **options: Any) -> None:
    """Show the time, multiply-accumulates and bytes of each operator.

    Inputs that are not given are random.

    \b
    Examples:
      tosa-ref profile model.tosa
      tosa-ref profile model.tosa --inputs in.npy --json
    """
    job = job_from(source)
    graph = load_job(job, options)
    job.seed = job.seed or 0
    operators = CustomOperators(options["custom_ops"])
    traverser = SubgraphTraverser(graph, target=target_from(options), operators=operators)
    try:
        profile = profile_runs(traverser, job.read_inputs(traverser), options["repeat"])
    except UnpredictableError as error:
        if len(job.inputs) < len(graph.main.inputs):
            error.add_note("note: the inputs were random; give some that suit with --inputs")
        raise
    if file := options["node_data"]:
        check_reports([file], read_by(job))
        write_files({file: [profile.node_data()]})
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
