"""tosa-ref inspect"""

import json
from collections.abc import Iterator
from typing import Any

import click

from tosa_ref.errors import InputError, TosaError, brackets, printable
from tosa_ref.evaluation.misfits import Misfit, misfit_lines
from tosa_ref.graph import Graph, Shape
from tosa_ref.inspection.listing import listing_lines, neighbourhood_lines
from tosa_ref.inspection.summary import summarise, validated
from tosa_ref.passes import plan_memory
from tosa_ref.target import Target
from tosa_ref_cli.options import TARGET_PARAMETERS, Command, target_from, target_options
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    job_from,
    load_job,
    shape_option,
)

_STEPS = 2


@click.command("inspect", cls=Command)
@graph_options()
@click.option("--listing", is_flag=True, help="List every operator, with its constants.")
@click.option(
    "--around",
    metavar="TENSOR",
    help="List only the operators that lead to this tensor or follow from it.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    metavar="N",
    help=f"How far --around goes each way. Default: {_STEPS}.",
)
@shape_option
@target_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which has the memory plan too.")
def command(source: Source, listing: bool, as_json: bool, **options: Any) -> None:
    """Show a graph's inputs, outputs and operators, and what it needs.

    A graph that fails validation is still shown, with the reason. Given a target, inspect also
    lists whatever does not fit it.

    \b
    Examples:
      tosa-ref inspect model.tosa --listing
      tosa-ref inspect model.tosa --around image
    """
    around, steps = options["around"], options["steps"]
    if steps and around is None:
        raise click.UsageError("--steps needs --around TENSOR.")
    graph = load_job(job_from(source), options)
    nearby = [] if around is None else list(neighbourhood_lines(graph, around, steps or _STEPS))
    if nearby and not as_json:
        click.echo("\n".join(nearby))
        return
    origins = map(click.get_current_context().get_parameter_source, TARGET_PARAMETERS)
    target = target_from(options) if click.core.ParameterSource.COMMANDLINE in origins else None
    summary = _summary(graph, options["shapes"], target)
    if nearby or listing:
        summary["listing"] = nearby or list(listing_lines(graph))
    click.echo(json.dumps(summary, indent=2) if as_json else "\n".join(_lines(summary)))


def _summary(graph: Graph, shapes: dict[str, Shape], target: Target | None) -> dict[str, Any]:
    try:
        traverser = validated(graph, shapes)
        fit = {"misfits": [m._asdict() for m in traverser.misfits(target)]} if target else {}
    except TosaError as error:
        if shapes and isinstance(error, InputError):
            raise  # the fault is in the option, not in the graph
        return summarise(graph, error) | {"memory": None}
    inputs = {tensor.name: tensor.shape for tensor in traverser.program.inputs}
    memory = {"input_shapes": inputs} | plan_memory(traverser.program).as_json()
    return summarise(graph, traverser) | {"memory": memory} | fit


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    origin = f"{summary['upgraded_from']}, upgraded to " if summary["upgraded_from"] else ""
    sections = {"version": [origin + summary["version"]]}
    if summary["problem"]:
        sections["problem"] = [printable(summary["problem"])]
    else:
        features = ", ".join(summary["profiles"] + summary["extensions"])
        sections["needs"] = [f"TOSA {summary['spec']}; {features}; level {summary['level']}"]
    for role in "inputs", "outputs", "variables":
        sections[role] = [_tensor(**tensor) for tensor in summary[role]]
    sections["constants"] = [f"{summary['constant_bytes']:,} bytes"]
    sections["memory"] = list(_memory(summary))
    counts = summary["operators"]
    blocks = f" in {len(summary['blocks'])} blocks" if len(summary["blocks"]) > 1 else ""
    sections["operators"] = [f"{sum(counts.values())}{blocks}"]
    sections["operators"] += [f"{count:>6} {op}" for op, count in counts.items()]
    if "misfits" in summary:
        misfits = [Misfit(**fields) for fields in summary["misfits"]]
        sections["target"] = [*misfit_lines(misfits)] if misfits else ["it fits"]
    for title, lines in sections.items():
        yield from (f"{'' if i else title:<11}{line}" for i, line in enumerate(lines))
    if "listing" in summary:
        yield from ["", *summary["listing"]]


def _memory(summary: dict[str, Any]) -> Iterator[str]:
    if plan := summary["memory"]:
        where = f", at operator #{plan['steps'][plan['peak_step']]}" if plan["steps"] else ""
        yield f"arena {plan['arena_bytes']:,} bytes; peak {plan['peak_bytes']:,} live{where}"
        for tensor in summary["inputs"]:
            if (assumed := list(plan["input_shapes"][tensor["name"]])) != tensor["shape"]:
                yield f"with {printable(tensor['name'])} as {brackets(assumed)}"


def _tensor(name: str, dtype: str, shape: list[int] | None) -> str:
    return f"{printable(name)}  {dtype}{'[*]' if shape is None else brackets(shape)}"
