"""What the commands that run a backend share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.backends import KINDS, Backend, parse_backend, parse_pass
from tosa_ref.conformance.check.results import check_command
from tosa_ref.conformance.reports.text import visible
from tosa_ref.conformance.settings import TIMEOUT, Settings
from tosa_ref_cli.custom_ops import CustomOperators
from tosa_ref_cli.options import target_from


def _positive(ctx: click.Context, param: click.Parameter, seconds: float) -> float:
    if not seconds > 0:  # FloatRange lets NaN through
        raise click.BadParameter("it must be more than 0")
    return seconds


def backend_options(command: Callable[..., Any]) -> Callable[..., Any]:
    rewriter = "Test a command that rewrites MLIR from stdin to stdout, instead."
    command = click.option("--pass", metavar="COMMAND", help=rewriter)(command)
    return click.option("--backend", metavar="BACKEND", help=f"What to test: {KINDS}.")(command)


timeout_option = click.option(
    "--timeout",
    default=TIMEOUT,
    callback=_positive,
    metavar="SECONDS",
    help=f"The time limit for each run of the backend. Default: {TIMEOUT:g}.",
)


def settings_from(options: dict[str, Any]) -> Settings:
    """From the target's options, --timeout and --custom-ops."""
    target, operators = target_from(options), CustomOperators(options["custom_ops"])
    return Settings(options["spec"], target, operators, timeout=options.get("timeout", TIMEOUT))


def backend_from(options: dict[str, Any], settings: Settings) -> Backend:
    """From --backend or --pass. With --kind negative, a pass must reject illegal graphs."""
    if (options["backend"] is None) == (options["pass"] is None):
        raise click.UsageError("Give either --backend or --pass.")
    if options["pass"] is None:
        return parse_backend(options["backend"], settings)
    return parse_pass(options["pass"], settings, validates=options.get("kind") == "negative")


def options_to_repeat(options: dict[str, Any]) -> Iterator[str]:
    """Those of a command's options that bear on how `check` ends a test."""
    for key, default in {"timeout": TIMEOUT, "spec": None, "level": "8K"}.items():
        if options.get(key, default) != default:
            yield from (f"--{key}", f"{options[key]:g}" if key == "timeout" else options[key])
    if options.get("target"):
        yield from ("--target", str(options["target"]))
    if options["pass"] and options.get("kind") == "negative":
        yield from ("--kind", "negative")
    if options.get("custom_ops"):
        yield from ("--custom-ops", *options["custom_ops"])


def repeat_line(folder: Path, backend: Backend, options: dict[str, Any]) -> str:
    """For failures that were saved as tests."""
    command = check_command(str(folder), [*backend.arguments, *options_to_repeat(options)])
    return f"repeat: {visible(command)}"
