"""What the commands that may run for long share: processes, progress and stopping."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from tosa_ref.errors import FileError, InputError
from tosa_ref.evaluation.file_run import Job
from tosa_ref.formats.files import file_identity
from tosa_ref.workers.cores import usable_cores

PROGRESS_SECONDS = 10  # between lines, where there is no terminal for a bar

jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1),
    callback=lambda ctx, param, jobs: jobs or usable_cores(),
    metavar="N",
    help="Processes to run at once. Default: one for each core.",
)


def check_reports(files: list[Path], *jobs: Job) -> None:
    """Each can be written, and replaces neither another nor anything that the jobs read."""
    read = (path for job in jobs for path in (job.graph, *job.inputs.values(), *job.protected))
    used = dict.fromkeys(map(file_identity, read), "an input")
    for file in files:
        if (identity := file_identity(file)) in used:
            raise InputError(f"writing {file} would replace {used[identity]}")
        used[identity] = "another report"
        check_writable(file)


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
