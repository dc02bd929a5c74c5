"""What the commands share: how options are spelt, and the options that mean the same in each."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tosa_ref.target import Target

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)  # the library says what is wrong with a file

TARGET_PARAMETERS = "spec", "target", "profiles", "extensions", "level"

# --help lists a command's own options first, and then those that commands share.
_HEADINGS = {
    "The graph": {"graph", "test_desc", "entry", "assume_version", "shapes"},
    "Its inputs": {"inputs", "random_inputs", "quantize", "dataset", "labels"},
    "The target, which is what a graph may use": {*TARGET_PARAMETERS},
}


class Command(click.Command):
    """Options take - and _ alike, and one that may be repeated also takes several values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: p for p in self.params if isinstance(p, click.Option) for name in p.opts}
        spread: list[str] = []
        repeated, takes_value = "", False
        named = {name for name, p in options.items() if _is_named_value(str(p.metavar))}
        for arg, following in zip(args, [*args[1:], "--"], strict=False):
            if arg == "--inputs" and following.startswith("--"):
                continue  # what `--inputs {inputs}` becomes for a graph that has none
            if takes_value:
                takes_value = False
            elif arg.startswith("-"):
                name, equals, value = arg.partition("=")
                name = name.replace("_", "-") if name.replace("_", "-") in options else name
                arg, option = name + equals + value, options.get(name)
                repeated = name if option and option.multiple else ""
                takes_value = bool(repeated) and not equals
            elif repeated and ("=" in arg or repeated not in named):  # or else it is a file
                spread.append(repeated)
            spread.append(arg)
        return super().parse_args(ctx, spread)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_HEADINGS)}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                title = next((t for t in _HEADINGS if param.name in _HEADINGS[t]), "Options")
                rows[title].append((record[0], re.sub(r" +\[x>.*\]$", "", record[1])))  # [x>=1]
        for title in filter(rows.get, rows):
            with formatter.section(title):
                formatter.write_dl(rows[title], col_max=26)


def _is_named_value(metavar: str) -> bool:
    return "NAME=" in metavar and not metavar.endswith("...")


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def switch(*names: str, default: bool = False, **settings: Any) -> Callable[[F], F]:
    """A flag that also takes 0 or 1, as those of Arm's tools do."""
    optional_value: dict[str, Any] = {"type": bool, "is_flag": False, "flag_value": True}
    return click.option(*names, default=default, metavar="[0|1]", **optional_value, **settings)


def file_option(*names: str, help: str) -> Callable[[F], F]:
    return click.option(*names, type=PATH, metavar="FILE", help=help)


feature_options = together(
    file_option("--target", help="A TOML file that says what a device accepts."),
    click.option(
        "--profile",
        "profiles",
        multiple=True,
        metavar="NAME...",
        help="Allow only these profiles (PRO-INT, PRO-FP). Extensions are then off unless named.",
    ),
    click.option(
        "--extension",
        "extensions",
        multiple=True,
        metavar="NAME...",
        help="Allow only these extensions, such as EXT-BF16. Also takes `all` or `none`.",
    ),
)

# `target_from` makes a Target of these.
target_options = together(
    click.option("--spec", metavar="VERSION", help="Hold to this version of TOSA, such as 1.0."),
    feature_options,
    click.option(
        "--level", "--tosa-level", default="8K", metavar="8K|none", help="The level. Default: 8K."
    ),
)


def target_from(options: dict[str, Any]) -> Target:
    """A command that lacks --level has the level 8K."""
    features, level = (options["profiles"], options["extensions"]), options.get("level", "8K")
    if not options["target"]:
        return Target(options["spec"], *features, level)
    if any(features):
        raise click.UsageError("With --target, name the profiles and extensions in its file.")
    return Target.from_file(options["target"], options["spec"], level)


html_option = file_option("--html", help="Write the report as one self-contained web page.")

node_data_option = file_option(
    "--node-data", help="Write a colour for each operator, for Model Explorer to show."
)

mlir_version_option = click.option(
    "--mlir-version", type=int, metavar="21", help="Write MLIR that this release of LLVM reads."
)

# These are the keywords of `save`.
saving_options = together(
    click.option("--external-data", is_flag=True, help="Store the constants after the flatbuffer."),
    mlir_version_option,
)
