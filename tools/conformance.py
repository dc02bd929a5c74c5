"""Arm's conformance suite, with tosa-ref as the system under test and Arm's tools as the judge.

A suite is generated into the work folder once for each choice of options, and then reused.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import threadpoolctl

import tosa_ref
from tools.arm_tools import ArmTools
from tosa_ref.ops import OPERATORS

# `none` must not be among these: it cancels the others.
EXTENSIONS_1_0 = (
    "bf16 controlflow doubleround dynamic fft fp8e4m3 fp8e5m2 inexactround int16 int4 variable"
)
QUICK_SEED = 7  # with its default seed, the generator fails on small CONCATs
BATCH = 500
ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # the jobs already fill the cores
# These divide negative values, and the 1.1 draft has REQUIRE(input1[index] >= 0).
UNPREDICTABLE = {"div_ceil_shape_52x256x1_b_is", "div_floor_shape_196x288x1_b_is"}


def call(
    arm: ArmTools, tool: str, arguments: list[object], log: Path, settings: dict = ONE_THREAD
) -> int:
    library = arm.package / "tosa_reference_model/libtosa_reference_generate_lib.so"
    command = [arm.bin / tool, *arguments, "--generate-lib-path", library]
    environment = os.environ | {
        "PATH": f"{arm.bin}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        "TOSA_MODEL_NO_BACKTRACE": "1",
        **settings,
    }
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as file:
        words = list(map(str, command))
        return subprocess.run(words, stdout=file, stderr=file, env=environment).returncode


def generate_operator(arm: ArmTools, options: argparse.Namespace, suite: Path, op: str) -> int:
    extensions = [f"tosa-ext-{name}" for name in EXTENSIONS_1_0.split()]
    arguments: list[object] = [
        *("--tosa-version", options.version, "--profile", "all", "--test-type", "both"),
        *("--extension", *(extensions if options.version == "1.0.2" else ["all"])),
        *(("--seed", options.seed) if options.seed is not None else ()),
    ]
    if options.quick:
        tool = "tosa_verif_build_tests"
        arguments += ["-o", suite, "--filter", f"^{op}$", "--tensor-dim-range", "1,8"]
        arguments += ["--test-selection-config", config_path(arm), "--maximum-tests", 1]
    else:
        tool = "tosa_verif_conformance_generator"
        arguments += ["--operators", op, "--output-type", "binary", "--ref-model-path", arm.model]
        arguments += ["--build-directory", suite / "build" / op, "--output-directory", suite / op]
        arguments += ["--schema-path", arm.schema, "--flatc-path", arm.flatc]
    return call(arm, tool, arguments, suite / f"{op}.log")


def config_path(arm: ArmTools) -> Path:
    return arm.package / "conformance/cts-config_v1.0.json"


def generate(arm: ArmTools, options: argparse.Namespace, suite: Path) -> list[str]:
    """Returns the operators on which Arm's generator failed, as it does with some seeds."""
    record = suite / "failed.txt"
    if not record.exists():
        print(f"generating {suite}", flush=True)
        shutil.rmtree(suite, ignore_errors=True)
        known = [op for op in json.loads(config_path(arm).read_text()) if op.upper() in OPERATORS]
        if options.version == "1.0.2":
            known = [op for op in known if in_1_0(op.upper())]
        ops = options.op or known
        with ThreadPoolExecutor(options.jobs) as pool:
            codes = list(pool.map(lambda op: generate_operator(arm, options, suite, op), ops))
        shutil.rmtree(suite / "build", ignore_errors=True)  # it has a second copy of each test
        record.write_text(" ".join(op for op, code in zip(ops, codes, strict=True) if code))
    return record.read_text().split()


def in_1_0(op: str) -> bool:
    return any(row.need.since == "1.0" for row in OPERATORS[op].signature.types)


def choose(suite: Path, sample: int | None) -> list[Path]:
    """Every test, or for each operator `sample` positive and `sample` negative ones, spread out."""
    kinds = defaultdict(list)
    for descriptor in sorted(suite.rglob("desc.json")):
        fields = json.loads(descriptor.read_text())
        kind = fields["test_details"]["operator"], fields.get("expected_failure", False)
        kinds[kind].append(descriptor.parent)
    print(f"{sum(map(len, kinds.values()))} tests of {len({op for op, _ in kinds})} operators")
    steps = (-(-len(tests) // sample) if sample else 1 for tests in kinds.values())
    return [
        test for tests, step in zip(kinds.values(), steps, strict=True) for test in tests[::step]
    ]


def run(arm: ArmTools, options: argparse.Namespace, tests: list[Path], work: Path) -> Counter[str]:
    """The runner leaves megabytes of results in each test. Only those of failures are kept."""
    counts: Counter[str] = Counter()
    for start in range(0, len(tests), BATCH):
        batch = tests[start : start + BATCH]
        before = {test: set(test.iterdir()) for test in batch}
        outcomes = run_batch(arm, options, batch, work)
        for test in batch:
            if outcome := outcomes.get(str(test), "not run"):
                print(f"{outcome}: {test}")
            for file in () if outcome else set(test.iterdir()) - before[test]:
                file.unlink()
            counts[outcome or "passed"] += 1
        print(f"{start + len(batch)} of {len(tests)}: {dict(counts)}", flush=True)
    return counts


def run_batch(
    arm: ArmTools, options: argparse.Namespace, tests: list[Path], work: Path
) -> dict[str, str]:
    """Outcomes from the runner's report, as its exit code is 0 whatever happens."""
    ours = Path(sys.executable).parent
    model, verifier = arm.model, arm.verifier
    if options.drop_in:
        model, verifier = ours / "tosa-ref", ours / "tosa-ref-verify"
    # Arm's environment has our other dependencies, so this makes the plug-in importable there.
    plugin = work / "plugin"
    shutil.rmtree(plugin, ignore_errors=True)
    shutil.copytree(Path(tosa_ref.__file__).parent, plugin / "tosa_ref")
    shutil.copy(threadpoolctl.__file__, plugin)
    (work / "tests.txt").write_text("".join(f"{test}\n" for test in tests))
    report = work / "result.xml"
    report.unlink(missing_ok=True)
    arguments: list[object] = [
        *("-T", work / "tests.txt", "-b", "-j", options.jobs, "--no-color", "--xunit-file", report),
        *("--ref-model-path", model, "--verify-path", verifier),
        *("--schema-path", arm.schema, "--flatc-path", arm.flatc),
        *(() if options.drop_in else ("--sut-module", "tosa_ref.arm")),
    ]
    settings = ONE_THREAD | {"PYTHONPATH": str(plugin)}
    call(arm, "tosa_verif_run_tests", arguments, work / "runner.log", settings)
    outcomes = {}
    for case in ElementTree.parse(report).iter("testcase"):
        if not outcomes.get(name := case.get("name")):  # a test is listed for each of its runs
            outcomes[name] = next((child.tag for child in case if child.tag != "system-out"), "")
    return outcomes


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--arm", type=Path, required=True, help="the environment of Arm's tools")
    add("--work", type=Path, default=Path("build/conformance"))
    add("--suite", type=Path, help="a suite that is generated already")
    add("--version", default="1.0.2", choices=["1.0.2", "1.1.0-draft"])
    add("--seed", type=int)
    add("--op", nargs="+", type=str.lower, default=[], help="only these operators")
    add("--quick", action="store_true", help="generate few and small tests of each operator")
    add("--sample", type=int, help="run this many tests of each operator and kind")
    add("--drop-in", action="store_true", help="be the runner's model and verifier instead")
    add("--jobs", "-j", type=int, default=os.cpu_count())
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    arm, work = ArmTools(options.arm), options.work.absolute()
    chose_seed = options.seed is not None
    if options.quick and not chose_seed:
        options.seed = QUICK_SEED
    seed = f"seed{options.seed}" * (options.seed is not None)
    name = "-".join(filter(None, [options.version, "quick" * options.quick, seed, *options.op]))
    failed = [] if options.suite else generate(arm, options, work / name)
    if failed:
        print(f"Arm's generator failed on: {' '.join(failed)}")
    tests = choose((options.suite or work / name).absolute(), options.sample)
    if wrong := [test for test in tests if test.name in UNPREDICTABLE]:
        print(f"left out, as the specification defines no result: {[test.name for test in wrong]}")
        tests = [test for test in tests if test not in wrong]
    passed = run(arm, options, tests, work)["passed"]
    print(f"conformance: {passed} passed, {len(tests) - passed} failed")
    return 0 if tests and passed == len(tests) and (chose_seed or not failed) else 1


if __name__ == "__main__":
    sys.exit(main())
