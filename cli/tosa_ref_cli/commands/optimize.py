"""tosa-ref optimize"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from tosa_ref.errors import brackets, printable
from tosa_ref.graph_file import save
from tosa_ref.passes import Optimized, optimize
from tosa_ref_cli.named_integers import named_integers
from tosa_ref_cli.options import Command, saving_options
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    job_from,
    load_job,
    shape_option,
)

_WORDS = {"nchw-to-nhwc": (0, 2, 3, 1), "nhwc-to-nchw": (0, 3, 1, 2)}


@click.command("optimize", cls=Command)
@graph_options("out")
@click.option(
    "--layout",
    "layouts",
    multiple=True,
    callback=partial(named_integers, example="image=0,2,3,1", words=_WORDS),
    metavar="NAME=PERMS",
    help=f"Transpose an input or output. PERMS is like 0,2,3,1, or is {' or '.join(_WORDS)}.",
)
@click.option(
    "--free-boundary", is_flag=True, help="Let inputs and outputs take the layouts that cost least."
)
@shape_option
@saving_options
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(source: Source, out: Path, as_json: bool, **options: Any) -> None:
    """Remove transposes, fold constants and drop dead code.

    Results stay the same, bit for bit, with two exceptions. Where two different NaNs meet, either
    may survive. And an operator that was removed as dead can no longer fail a REQUIRE.

    \b
    Examples:
      tosa-ref optimize model.tosa smaller.tosa
      tosa-ref optimize model.tosa nhwc.tosa --layout image=nchw-to-nhwc
    """
    graph = load_job(job_from(source), options)
    result = optimize(
        graph, **{key: options[key] for key in ("layouts", "free_boundary", "shapes")}
    )
    save(result.graph, out, **{key: options[key] for key in ("external_data", "mlir_version")})
    if as_json:
        changes = {"before": result.before._asdict(), "after": result.after._asdict()}
        tensors = {old: new._asdict() for old, new in result.tensors.items()}
        click.echo(json.dumps(changes | {"layouts": result.layouts, "tensors": tensors}, indent=2))
    else:
        click.echo("\n".join([*_lines(result), f"wrote {printable(out)}"]))


def _lines(result: Optimized) -> Iterator[str]:
    old, new = result.before.operators, result.after.operators
    rows = [
        ("operators", old.total(), new.total()),
        *((f"  {op}", old[op], new[op]) for op in sorted(old | new) if old[op] != new[op]),
        ("bytes transposed", result.before.transposed_bytes, result.after.transposed_bytes),
        ("bytes of constants", result.before.constant_bytes, result.after.constant_bytes),
    ]
    yield f"{'':<24}{'before':>14}{'after':>14}"
    yield from (f"{title:<24}{before:>14,}{after:>14,}" for title, before, after in rows)
    main = result.graph.main
    for name, perms in result.layouts.items():
        role = "input" if name in main.inputs else "output"
        now = main.tensors[name].type
        yield f"{role} {name!r} is now {now}: the old one transposed by {brackets(perms)}"
