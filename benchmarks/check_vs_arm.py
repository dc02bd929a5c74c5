"""`tosa-ref check` beside Arm's runner, on tests of Arm's own suite. Prints a Markdown table."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from tools.arm_tools import ArmTools
from tools.conformance import ONE_THREAD, call
from tosa_ref.conformance.check.suite import SuiteEntry, find_tests

SMALL_BYTES = 300_000


def arms_runner(arm: ArmTools, suite: Path, jobs: int) -> int:
    """Each of these returns how many tests passed."""
    report = suite.parent / "result.xml"
    arguments: list[object] = [
        *("-t", suite, "-r", "-b", "-j", jobs, "--no-color", "--xunit-file", report),
        *("--ref-model-path", arm.model, "--verify-path", arm.verifier),
        *("--schema-path", arm.schema, "--flatc-path", arm.flatc),
    ]
    call(arm, "tosa_verif_run_tests", arguments, suite.parent / "runner.log", settings={})
    cases = list(ElementTree.parse(report).iter("testcase"))
    wrong = {case.get("name") for case in cases if any(c.tag != "system-out" for c in case)}
    return len({case.get("name") for case in cases} - wrong)


def model_alone(arm: ArmTools, suite: Path, jobs: int) -> None:
    """What no runner can avoid: each test once, and nothing judged."""
    settings = os.environ | ONE_THREAD | {"TOSA_MODEL_NO_BACKTRACE": "1"}

    def run(test: SuiteEntry) -> None:
        subprocess.run([arm.model, "--test_desc", test.desc], env=settings, capture_output=True)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run, find_tests(suite)))


def needs_extension(test: SuiteEntry) -> bool:
    requirements = json.loads(test.desc.read_text()).get("test_requirements", {})
    return bool(requirements.get("extensions_required"))


def small_ones(tests: list[SuiteEntry], count: int) -> list[SuiteEntry]:
    """Evenly spaced among those of each operator, so that the fixed cost of a test shows."""
    by_operator = defaultdict(list)
    for test in tests:
        if sum(file.stat().st_size for file in test.desc.parent.iterdir()) < SMALL_BYTES:
            by_operator[test.name.partition("/")[0]].append(test)
    spaced = (own[:: max(1, len(own) // count)][:count] for own in by_operator.values())
    return [test for own in spaced for test in own]


def check(backend: str, arm: ArmTools, suite: Path, jobs: int) -> int:
    report = suite.parent / "report.json"
    words = ["check", suite, "--backend", backend, "-j", jobs, "--json", report]
    settings = {"TOSA_REF_ARM": str(arm.bin), "XDG_CACHE_HOME": str(suite.parent)}
    command = [sys.executable, "-m", "tosa_ref_cli", *map(str, words)]
    subprocess.run(command, env=os.environ | settings, stdout=subprocess.DEVNULL)
    return json.loads(report.read_text())["counts"]["passed"]


def timed(action: Callable[[], int | None]) -> tuple[int | None, float, float]:
    def processor() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, used = time.perf_counter(), processor()
    return action(), time.perf_counter() - start, processor() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--arm", type=ArmTools, required=True, help="the environment of Arm's tools"
    )
    parser.add_argument("--suite", type=Path, required=True, help="as `make conformance` leaves")
    parser.add_argument("--every", type=int, default=40, help="take every Nth test")
    parser.add_argument("--small", type=int, metavar="N", help="N small tests of each operator")
    parser.add_argument("--profiles", action="store_true", help="leave out the extensions")
    parser.add_argument("--jobs", "-j", type=int, default=2)
    options = parser.parse_args()
    tests = find_tests(options.suite)
    tests = [t for t in tests if not (options.profiles and needs_extension(t))]
    tests = small_ones(tests, options.small) if options.small else tests[:: options.every]
    contenders = {
        "Arm's runner": arms_runner,
        "`check --backend arm`": partial(check, "arm"),
        "`check --backend self`": partial(check, "self"),
        "Arm's model alone, nothing judged": model_alone,
    }
    figures = {}
    for name, contender in contenders.items():
        with tempfile.TemporaryDirectory() as folder:  # Arm's runner writes into the tests
            suite = Path(folder, "suite")
            for test in tests:
                shutil.copytree(test.desc.parent, suite / test.name)
            figures[name] = timed(partial(contender, options.arm, suite, options.jobs))
    print(f"{len(tests)} tests, {options.jobs} jobs, load {os.getloadavg()[0]:.1f}\n")
    print(
        "| | Passed | Seconds | Times as fast | CPU seconds | Times less CPU |\n" + "|---" * 6 + "|"
    )
    _, arms_wall, arms_cpu = next(iter(figures.values()))
    for name, (passed, wall, cpu) in figures.items():
        ratios = f"{wall:.1f} | {arms_wall / wall:.1f} | {cpu:.1f} | {arms_cpu / cpu:.1f}"
        print(f"| {name} | {passed or ''} | {ratios} |")


if __name__ == "__main__":
    main()
