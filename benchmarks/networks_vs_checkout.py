"""Whole networks on this checkout and on another, such as the last release's.

Prints our time as a share of the other's, in a Markdown table. Over 1 is slower.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import timing
from benchmarks.network_tests import CHECKOUT, begin, chosen_tests, heading, network_parser, row
from benchmarks.timing import measure

TITLES = [
    f"{how}: {what}" for how in ("One thread", "A busy core") for what in ("once", "prepared")
]


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def shares(folder: Path, other: Path, rounds: int, **settings: str) -> list[float]:
    """The checkouts take turns, and the least time of each counts, since noise only adds time."""
    turns = [
        measure(sys.executable, timing.ours, folder, checkout, **settings)
        for checkout in (CHECKOUT, other) * rounds
    ]
    ours, theirs = turns[::2], turns[1::2]
    return [min(t[what] for t in ours) / min(t[what] for t in theirs) for what in turns[0]]


def main() -> None:
    parser = network_parser(__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each figure")
    options = parser.parse_args()
    begin(CHECKOUT, options.other)
    heading("Network", *TITLES)
    measured = []
    for _, folder in chosen_tests(options):
        alone = shares(folder, options.other, options.rounds, TOSA_REF_THREADS="1")
        with busy_core():
            measured.append(alone + shares(folder, options.other, options.rounds))
        row(folder.name, *measured[-1])
    row("The highest", *map(max, zip(*measured, strict=True)))


if __name__ == "__main__":
    main()
