"""What the commands that may run for long share: processes, progress and stopping."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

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


@contextmanager
def stopping_once() -> Iterator[None]:
    """Treat CI's SIGTERM and a closed terminal as Ctrl-C. No second signal cuts the tidying."""
    import signal  # a single run need not import it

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
def progress_bar(total: int | None, steps: str = "done") -> Iterator[Callable[[bool], None]]:
    """Gives a function to call after each step, with whether it went wrong.

    With no terminal or no `total`, it prints lines such as "12 done in 10 s" in place of a bar.
    """
    done, wrong, start, ended = 0, 0, time.monotonic(), threading.Event()

    def advance(went_wrong: bool) -> None:
        nonlocal done, wrong
        done, wrong = done + 1, wrong + went_wrong
        bar.update(1, f"{wrong} wrong" * bool(wrong))

    def print_lines() -> None:
        """By the clock, so that a step that hangs shows too."""
        while hidden and not ended.wait(PROGRESS_SECONDS):
            of = "" if total is None else f" of {total:,}"
            line = f"{done:,}{of} {steps} in {time.monotonic() - start:.0f} s"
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
