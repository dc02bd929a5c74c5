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


def shares(folder: Path, other: Path, **settings: str) -> list[float]:
    ours, theirs = (
        measure(sys.executable, timing.ours, folder, checkout, **settings)
        for checkout in (CHECKOUT, other)
    )
    return [ours[what] / theirs[what] for what in ours]


def main() -> None:
    parser = network_parser(__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    options = parser.parse_args()
    begin(CHECKOUT, options.other)
    heading("Network", *TITLES)
    measured = []
    for _, folder in chosen_tests(options):
        alone = shares(folder, options.other, TOSA_REF_THREADS="1")
        with busy_core():
            measured.append(alone + shares(folder, options.other))
        row(folder.name, *measured[-1])
    row("The highest", *map(max, zip(*measured, strict=True)))


if __name__ == "__main__":
    main()
