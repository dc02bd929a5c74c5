"""What the commands that run a backend share."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.backends import KINDS, Backend, parse_backend, parse_pass
from tosa_ref.conformance.check.results import check_command
from tosa_ref.conformance.reports.text import visible
from tosa_ref.conformance.settings import TIMEOUT, Settings
from tosa_ref.errors import FileError
from tosa_ref.ops import OperatorTable
from tosa_ref.ops.node import GraphNode
from tosa_ref_cli.options import custom_operators, target_from

PROGRESS_SECONDS = 10  # between lines, where there is no terminal for a bar


class _CustomOperators(Mapping[str | tuple[str, str], type[GraphNode]]):
    """A table of operators that can be pickled: each process imports the user's modules itself."""

    def __init__(self, modules: tuple[str, ...]) -> None:
        self._modules = modules
        _operators(modules)  # a fault in them is the user's, not each test's

    def __getitem__(self, key: str | tuple[str, str]) -> type[GraphNode]:
        return _operators(self._modules)[key]

    def __iter__(self) -> Iterator[str | tuple[str, str]]:
        return iter(_operators(self._modules))

    def __len__(self) -> int:
        return len(_operators(self._modules))


@cache
def _operators(modules: tuple[str, ...]) -> OperatorTable:
    return custom_operators(modules)


def _positive(ctx: click.Context, param: click.Parameter, seconds: float) -> float:
    if not seconds > 0:  # FloatRange lets NaN through
        raise click.BadParameter("it must be more than 0")
    return seconds


def backend_options(command: Callable[..., Any]) -> Callable[..., Any]:
    rewriter = "Or a command that rewrites MLIR, from stdin to stdout."
    command = click.option("--pass", metavar="COMMAND", help=rewriter)(command)
    return click.option("--backend", help=f"It is {KINDS}.")(command)


jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1), metavar="N", help="Runs at once (all cores)."
)
timeout_option = click.option(
    "--timeout",
    default=TIMEOUT,
    callback=_positive,
    metavar="SECONDS",
    help=f"For each run of the backend ({TIMEOUT:g}).",
)


def settings_from(options: dict[str, Any]) -> Settings:
    """From the target's options, --timeout and --custom-ops."""
    target, operators = target_from(options), _CustomOperators(options["custom_ops"])
    return Settings(options["spec"], target, operators, timeout=options["timeout"])


def backend_from(options: dict[str, Any], settings: Settings) -> Backend:
    """From --backend or --pass. To ask for illegal graphs is to say that a pass validates."""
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
    if options["pass"] and options.get("kind") == "negative":
        yield from ("--kind", "negative")
    if options.get("custom_ops"):
        yield from ("--custom-ops", *options["custom_ops"])


def repeat_line(folder: Path, backend: Backend, options: dict[str, Any]) -> str:
    """For failures that were saved as tests."""
    command = check_command(str(folder), [*backend.arguments, *options_to_repeat(options)])
    return f"repeat: {visible(command)}"


def check_writable(file: Path) -> None:
    """Find out now, not after a long run."""
    nearest = next(folder for folder in file.absolute().parents if folder.exists())
    if (file.exists() and not file.is_file()) or not nearest.is_dir():
        raise FileError(f"cannot write {file}: no file can be there")
    if not os.access(nearest, os.W_OK):
        raise FileError(f"cannot write {file}: {nearest} is read-only")


@contextmanager
def stopping_once() -> Iterator[None]:
    """Treat CI's SIGTERM and a closed terminal as Ctrl-C. No second signal cuts the tidying."""

    def stop(*_: object) -> None:
        for number in before:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[bool], None]]:
    """Gives a function to call after each step, with whether it went wrong."""
    done, wrong, start, ended = 0, 0, time.monotonic(), threading.Event()

    def advance(went_wrong: bool) -> None:
        nonlocal done, wrong
        done, wrong = done + 1, wrong + went_wrong
        bar.update(1, f"{wrong} wrong" * bool(wrong))

    def print_lines() -> None:
        """By the clock, so that a step that hangs shows too."""
        while hidden and not ended.wait(PROGRESS_SECONDS):
            of = "" if total is None else f" of {total:,}"
            line = f"{done:,}{of} done in {time.monotonic() - start:.0f} s"
            with suppress(OSError):
                click.echo(line + f", {wrong:,} wrong" * bool(wrong), err=True)

    hidden = total is None or not sys.stderr.isatty()
    printer = threading.Thread(target=print_lines, daemon=True)
    shown: dict[str, Any] = {"file": sys.stderr, "hidden": hidden, "show_pos": True}
    with click.progressbar(length=total or 0, item_show_func=lambda text: text, **shown) as bar:
        printer.start()
        try:
            yield advance
        finally:
            ended.set()
            printer.join()
