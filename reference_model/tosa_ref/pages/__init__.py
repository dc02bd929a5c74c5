"""What every HTML page shares: one file that loads nothing, in which users' text stays text.

    page("All is well", [header("All is well", "good", {"Graph": name}), tag("p", text)])

What `tag` builds is there without scripts. A page's own script can draw more from `data`, with the
functions of shell.js. The classes are in shell.css.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from string import Template


class Markup(str):
    """HTML. Any other string is text."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element that has an end tag. Write `class_` for class, and `aria_label` for aria-label."""
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    start = "".join(f' {key}="{escape(str(value))}"' for key, value in pairs)
    return Markup(f"<{name}{start}>{_joined(children)}</{name}>")


def header(headline: str, tone: str, facts: Mapping[str, object], *more: Markup) -> Markup:
    """The top of a page. A fact that is empty or None is left out."""
    pairs = (
        tag("div", tag("dt", name), tag("dd", value))
        for name, value in facts.items()
        if value not in ("", None)
    )
    return tag("header", tag("h1", headline, class_=tone), tag("dl", *pairs, class_="facts"), *more)


def page(
    title: str, body: Iterable[Markup], data: object = None, script: str = "", style: str = ""
) -> bytes:
    """`data` must suit JSON. Give an integer past 2^53 as a string, or JavaScript will round it."""
    script = asset(__name__, "shell.js") + script
    html = Template(asset(__name__, "shell.html")).substitute(
        title=escape(title),
        style=asset(__name__, "shell.css") + style,
        body=_joined(body),
        # Without "<", no text can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return html.encode(errors="backslashreplace")  # a file's name need not be Unicode


def asset(package: str, *names: str) -> str:
    """The text of a package's scripts or styles."""
    return "".join(files(package).joinpath(name).read_text("utf-8") for name in names)


def now() -> str:
    """The date of a report, in ISO 8601."""
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def _joined(children: Iterable[object]) -> str:
    return "".join(each if isinstance(each, Markup) else escape(str(each)) for each in children)
