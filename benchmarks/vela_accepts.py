"""How many of a suite's legal graphs Arm's compiler Vela accepts for the Ethos-U55.

python -m benchmarks.vela_accepts SUITE --vela PROGRAM [--sample N]
"""

import argparse
import random
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from tosa_ref.conformance.check.suite import find_tests


def refusal(vela, graph):
    """Empty if it writes a compiled network."""
    with tempfile.TemporaryDirectory() as folder:
        command = [vela, "--accelerator-config", "ethos-u55-128", "--output-dir", folder, graph]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        except subprocess.TimeoutExpired:
            return "no answer in 120 s"
        if done.returncode == 0 and any(Path(folder).glob("*_vela.*")):
            return ""
    lines = (done.stdout + done.stderr).strip().splitlines() or [""]
    return f"exit {done.returncode}: {lines[-1][:100]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("--vela", default="vela")
    parser.add_argument("--sample", type=int, help="try only this many, chosen with a fixed seed")
    options = parser.parse_args()
    legal = [test for test in find_tests(options.suite) if not test.read().expected_failure]
    tests = random.Random(0).sample(legal, min(options.sample or len(legal), len(legal)))
    refused = defaultdict(list)
    for test in tests:
        if reason := refusal(options.vela, test.read().graph):
            refused[reason].append(test.name)
    accepted = len(tests) - sum(map(len, refused.values()))
    print(f"Vela accepts {accepted:,} of {len(tests):,} tried, of {len(legal):,} legal graphs")
    for reason, names in sorted(refused.items(), key=lambda item: -len(item[1])):
        print(f"{len(names):5} x {reason}", *sorted(names), sep="\n        ")


if __name__ == "__main__":
    main()
