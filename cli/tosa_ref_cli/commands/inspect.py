"""tosa-ref inspect"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tosa_ref.errors import brackets
from tosa_ref.formats.graph_file import load
from tosa_ref.summary import listing_lines, summarise
from tosa_ref_cli.options import PATH, Command, printable


@click.command("inspect", cls=Command)
@click.argument("file", type=PATH)
@click.option("--listing", is_flag=True, help="List every operator, with constants summarised.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(file: Path, listing: bool, as_json: bool) -> None:
    """Show a graph's inputs, outputs and operators, and what it needs of a target.

    A graph that fails validation is still shown, with the reason.

    \b
    Example:
      tosa-ref inspect model.tosa --listing
    """
    graph = load(file)
    summary = summarise(graph)
    if listing:
        summary["listing"] = list(listing_lines(graph))
    click.echo(json.dumps(summary, indent=2) if as_json else "\n".join(_lines(summary)))


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    sections = {"version": [summary["version"]]}
    if summary["problem"]:
        sections["problem"] = [summary["problem"]]
    else:
        features = ", ".join(summary["profiles"] + summary["extensions"])
        sections["needs"] = [f"TOSA {summary['spec']}; {features}; level {summary['level']}"]
    for role in "inputs", "outputs", "variables":
        sections[role] = [_tensor(**tensor) for tensor in summary[role]]
    sections["constants"] = [f"{summary['constant_bytes']:,} bytes"]
    counts = summary["operators"]
    blocks = f" in {len(summary['blocks'])} blocks" if len(summary["blocks"]) > 1 else ""
    sections["operators"] = [f"{sum(counts.values())}{blocks}"]
    sections["operators"] += [f"{count:>6} {op}" for op, count in counts.items()]
    for title, lines in sections.items():
        yield from (f"{'' if i else title:<11}{line}" for i, line in enumerate(lines))
    if "listing" in summary:
        yield from ["", *summary["listing"]]


def _tensor(name: str, dtype: str, shape: list[int] | None) -> str:
    return f"{printable(name)}  {dtype}{'[*]' if shape is None else brackets(shape)}"
