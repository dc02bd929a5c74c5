"""The options that choose among the tests of a suite."""

import re
from collections.abc import Callable
from typing import Any

import click

from tosa_ref.conformance.check.suite import Selection
from tosa_ref_cli.options import together


def _shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter(f"write I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(found[1]), int(found[2])


def _several(*names: str, metavar: str, help: str) -> Callable[..., Any]:
    return click.option(*names, multiple=True, metavar=f"{metavar}...", help=help)


selection_options = together(
    _several(
        "--filter", "-k", metavar="PATTERN", help="Only the tests whose names contain a pattern."
    ),
    _several(
        "--exclude", metavar="PATTERN", help="Leave out the tests whose names contain a pattern."
    ),
    _several("--op", metavar="OP", help="Only these operators, and the chains that have one."),
    click.option(
        "--kind",
        type=click.Choice(["positive", "negative"]),
        help="Only legal graphs (positive), or only illegal ones (negative).",
    ),
    click.option(
        "--shard",
        default="1/1",
        callback=_shard,
        metavar="I/N",
        help="Only the Ith of N equal shares of the tests.",
    ),
)


def selection_from(options: dict[str, Any]) -> Selection:
    return Selection(*(options[key] for key in ("filter", "exclude", "op", "kind", "shard")))
