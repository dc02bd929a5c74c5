"""How a page shows the state of a test, or the ruling on an operator."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from tosa_ref.pages import Markup, tag

S = TypeVar("S", bound=str)


class Look(NamedTuple):
    sign: str  # so that no two states differ only by colour
    tone: str  # a class of the shell
    is_fine: bool = False


def tally(
    looks: Mapping[S, Look], counts: Mapping[S, int], texts: Mapping[S, str]
) -> tuple[Markup, Markup]:
    """A bar of the counts, and for each a link that filters by its state."""
    parts, links = [], []
    for state, (sign, tone, _) in looks.items():
        if counts.get(state):
            parts.append(tag("span", class_=tone, style=f"flex:{counts[state]}"))
            link = {"href": f"#{urlencode({'state': state})}", "data_state": state}
            links.append(tag("a", f"{sign} {texts[state]}", class_=f"chip {tone}", **link))
    return tag("div", *parts, class_="bar"), tag("div", *links, class_="chips")
