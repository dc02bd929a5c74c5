"""Options that give a list of integers for a tensor: --shape x=1,32,32,3."""

from collections.abc import Mapping

import click


def named_integers(
    ctx: click.Context,
    param: click.Parameter,
    values: tuple[str, ...],
    words: Mapping[str, tuple[int, ...]] = {},
) -> dict[str, tuple[int, ...]]:
    """An option's callback. `words` may stand for lists."""
    named = {}
    for value in values:
        name, equals, text = value.rpartition("=")
        try:
            numbers = words.get(text.lower()) or tuple(map(int, text.strip("[]()").split(",")))
        except ValueError:
            numbers = ()
        if not equals or not numbers or min(numbers) < 0:
            raise click.BadParameter(f"{value!r} is not {param.metavar}")
        if name in named:
            raise click.BadParameter(f"{name!r} is given twice")
        named[name] = numbers
    return named


shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=named_integers,
    metavar="NAME=SIZE,SIZE,...",
    help="The shape to assume for an input with unknown sizes, which are otherwise 1.",
)
