"""Roles reversed: our verifier on the results of Arm's model, and beside Arm's verifier.

For each positive test of a suite, Arm's results must pass by the test's own limits and by those
derived from the graph. With --push, one element is then moved to the last value inside what we
allow and to the first outside it, above and below, and Arm's verifier must agree with us each time.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np

import tosa_ref
from tools.arm_tools import ArmTools
from tools.conformance import UNPREDICTABLE, choose
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.judge.compare import Expectation, compare, in_storage_type, scales_name
from tosa_ref.conformance.judge.limits import as_judged
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BLOCK_SCALED, MXINT8, Array, convert
from tosa_ref.formats.desc import Descriptor, read_descriptor
from tosa_ref.formats.tensor_file import read_tensors

NOT_PUSHED = (*BLOCK_SCALED.values(), MXINT8)  # NumPy does not hold them as numbers


def neighbours(limit: float, dtype: np.dtype) -> Iterator[Array]:
    """The value of the type nearest to `limit`, and the one on each side of it."""
    bits = convert(np.array([limit]), dtype).view(f"u{dtype.itemsize}")
    for step in -1, 0, 1:
        yield (bits + np.array(step).astype(bits.dtype)).view(dtype)


def pushed(result: Array, expected: Expectation, seed: int) -> Iterator[Array]:
    position = np.random.default_rng(seed).integers(result.size)
    allowed = expected.allowance(np.array([position]))
    for (limit,) in allowed.low, allowed.high:
        values = [~limit] if result.dtype == bool else neighbours(limit, result.dtype)
        for value in values:
            changed = result.copy()
            changed.reshape(-1)[position : position + 1] = value
            yield changed


def disagreements(
    arm: ArmTools,
    descriptor: Descriptor,
    name: str,
    result: Array,
    expected: Expectation,
    folder: Path,
) -> Iterator[str]:
    file = descriptor.outputs[name]
    arguments = [
        *(arm.verifier, "--test_desc", descriptor.folder / "desc.json", "--ofm_name", name),
        *(
            "--imp_result_file",
            folder / "pushed.npy",
            "--ref_result_file",
            folder / "precise" / file,
        ),
        *(("--bnd_result_file", folder / f"precise/bounds_{file}") * descriptor.wants_bounds),
    ]
    for changed in pushed(result, expected, seed=len(str(descriptor.folder.name))):
        tosa_ref.write_npy(folder / "pushed.npy", changed)
        ours, theirs = compare(changed, expected), arm.call(*arguments).returncode == 0
        if ours.conforms == theirs:
            yield "agree"
            continue
        index = np.argmax(
            changed.reshape(-1).view(f"u{result.itemsize}")
            != result.reshape(-1).view(f"u{result.itemsize}")
        )
        values = as_judged(changed.flat[[index]], expected.rule), *expected.allowance([index])[:3]
        shown = [array.item() for array in values]
        side = "looser" if ours.conforms else "stricter"
        yield f"we are {side}: {expected.rule.mode}: result, reference, low, high = {shown}"


def examine(arm: ArmTools, push: bool, test: Path) -> tuple[Path, list[str]]:
    descriptor = read_descriptor(test / "desc.json")
    if descriptor.expected_failure or test.name in UNPREDICTABLE:
        return test, []
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        folder = Path(scratch)
        (folder / "precise").mkdir()
        model = arm.model, "--test_desc", test / "desc.json", "--output_dir"
        if arm.call(*model, folder).returncode:
            return test, ["Arm's model fails"]
        stated = Reference(test := TestCase.read(descriptor))
        files = {name: folder / file for name, file in descriptor.outputs.items()}
        results = read_tensors(files, {name: e.tensor for name, e in stated.expectations.items()})
        verdicts = stated.judge(results), Reference(test, Settings("1.1")).judge(results)
        findings = ["accepted" if all(verdicts) else f"rejected: {min(verdicts, key=bool)}"]
        if push:
            arm.call(*model, folder / "precise", "--precise_mode=1")
            for name, result in results.items():
                expected = stated.expectations[name]
                if expected.tensor.dtype in NOT_PUSHED or scales_name(*expected[:2]):
                    continue
                typed = in_storage_type(result, expected.tensor.dtype)
                findings += disagreements(arm, descriptor, name, typed, expected, folder)
    return test, findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--arm", type=Path, required=True, help="the environment of Arm's tools")
    parser.add_argument("--sample", type=int, help="this many tests of each operator")
    parser.add_argument("--push", action="store_true")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    counts: Counter[str] = Counter()
    work = partial(examine, ArmTools(options.arm), options.push)
    with Pool() as pool:
        for test, findings in pool.imap_unordered(work, choose(options.suite, options.sample), 8):
            counts.update(finding.split(":")[0] for finding in findings)
            for finding in set(findings) - {"accepted", "agree"}:
                print(f"{test.name}: {finding}", flush=True)
    print(dict(counts))
    return 0 if counts["accepted"] and not counts["rejected"] else 1


if __name__ == "__main__":
    sys.exit(main())
