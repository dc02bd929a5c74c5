"""Options that give a list of integers for a tensor: --shape x=1,32,32,3."""

import re
from collections.abc import Mapping

import click


def named_integers(
    ctx: click.Context,
    param: click.Parameter,
    values: tuple[str, ...],
    example: str,
    words: Mapping[str, tuple[int, ...]] = {},
) -> dict[str, tuple[int, ...]]:
    """An option's callback. `words` may stand for lists."""
    named = {}
    for value in values:
        name, equals, text = value.rpartition("=")
        numbers = words.get(text.lower())
        if re.fullmatch(r"([0-9]{1,10} *([,x] *|$))*", text.strip("[]() ")):
            numbers = tuple(map(int, re.findall("[0-9]+", text)))
        if not equals or numbers is None:
            raise click.BadParameter(f"{value!r} is not like {example}")
        if name in named:
            raise click.BadParameter(f"{name!r} is given twice")
        named[name] = numbers
    return named
