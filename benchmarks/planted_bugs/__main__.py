"""Score suites by the planted bugs that they catch. Exits with 1 if the first one misses any."""

import argparse
import runpy
import sys
from pathlib import Path

from benchmarks.planted_bugs.planting import all_bugs
from benchmarks.planted_bugs.scoring import score, score_fuzz
from tosa_ref.conformance.fuzz.campaign import COUNT


def chosen_bugs(options):
    if options.bugs:
        runpy.run_path(str(options.bugs), run_name="bugs_given")
        return [bug for bug in all_bugs() if bug.group == "given" and options.only in bug.name]
    return [bug for bug in all_bugs() if options.only in f"{bug.name} {bug.group}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", metavar="SUITE", help="a folder, or `fuzz` for its default graphs")
    add("--bugs", type=Path, help="score the bugs that this Python file plants, and no others")
    add("--only", default="", help="the bugs with this in their name or group")
    add("--show", type=int, default=0, help="name this many tests for each bug")
    options = parser.parse_args()
    if not (bugs := chosen_bugs(options)):
        parser.error(f"no bug has {options.only!r} in its name")
    misses, enough = [], max(options.show, 1)
    for suite in options.suites:
        is_fuzz = suite == "fuzz"
        count, caught = (
            score_fuzz(COUNT, bugs, enough) if is_fuzz else score(Path(suite), bugs, enough)
        )
        missed = [bug for bug in bugs if not caught[bug.name]]
        print(f"{suite}: {count:,} tests catch {len(bugs) - len(missed)} of {len(bugs)} bugs")
        for bug in bugs if options.show else missed:
            print(f"  {bug.name} ({bug.group}): {' '.join(caught[bug.name]) or 'missed'}")
        misses.append(missed)
    return 1 if misses[0] else 0


if __name__ == "__main__":
    sys.exit(main())
