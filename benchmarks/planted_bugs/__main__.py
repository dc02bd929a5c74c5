"""Score suites by the planted bugs that they catch. Exits with 1 if the first one misses any."""

import argparse
import sys
from pathlib import Path

from benchmarks.planted_bugs.planting import all_bugs
from benchmarks.planted_bugs.scoring import score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, metavar="SUITE")
    parser.add_argument("--only", default="", help="the bugs with this in their name or group")
    parser.add_argument("--show", type=int, default=0, help="name this many tests for each bug")
    options = parser.parse_args()
    bugs = [bug for bug in all_bugs() if options.only in f"{bug.name} {bug.group}"]
    if not bugs:
        parser.error(f"no bug has {options.only!r} in its name")
    misses = []
    for suite in options.suites:
        count, caught = score(suite, bugs, max(options.show, 1))
        missed = [bug for bug in bugs if not caught[bug.name]]
        print(f"{suite}: {count:,} tests catch {len(bugs) - len(missed)} of {len(bugs)} bugs")
        for bug in bugs if options.show else missed:
            print(f"  {bug.name} ({bug.group}): {' '.join(caught[bug.name]) or 'missed'}")
        misses.append(missed)
    return 1 if misses[0] else 0


if __name__ == "__main__":
    sys.exit(main())
