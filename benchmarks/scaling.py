"""How each command's CPU time and peak memory grow with its input: python -m benchmarks.scaling

Each runs once on a small input, a large one and ten times that. The time includes the processes
that it starts; the memory is that of the largest. Growth is the ratio of the last two figures after
taking the first from each, so 10 is linear. It is left out where start-up drowns the work.

This process imports nothing large, because a child's peak memory starts from that of its parent.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ON_A_GRAPH = {
    "run": "--test-desc {0}/desc.json --output-dir {0}/out",
    "inspect": "inspect {0}/test.tosa",
    "convert to JSON": "convert {0}/test.tosa {0}/test.json",
    "convert from JSON": "convert {0}/test.json {0}/back.tosa",
    "verify": "verify --test-desc {0}/desc.json --output-dir {0}/out",
    "optimize": "optimize {0}/test.tosa {0}/optimized.tosa",
    "profile": "profile --graph {0}/test.tosa",
    "diff": "diff --test-desc {0}/desc.json --backend self",
    "check": "check {0} --backend self",
    "convert to MLIR": "convert {0}/test.tosa {0}/test.mlir",
    "convert from MLIR": "convert {0}/test.mlir {0}/back.tosa",
    "inspect --listing": "inspect {0} --listing",
}
BY_LAYER = {
    "diff --pass": "diff {0} --pass cat",
    "compare": "compare {0} {0}",
    "generate --from": "generate {0}-layers --from {0}",
}
ON_A_MODEL = {name: ON_A_GRAPH[name] for name in ("run", "verify", "diff", "check")}
ON_A_SUITE = {
    "check": "check {0} --backend self --junit {0}.xml --html {0}.html --json {0}.json",
    "check --pass": "check {0} --pass cat",
    "report": "report {0}.json --html {0}.html",
    "export": "export {0} {0}-c --format c",
}
ON_A_DATASET = {
    "run --dataset": "{0}/test.tosa --dataset {0}/samples.npy --output-dir {0}/out",
    "compare --dataset": "compare {0}/test.tosa {0}/test.tosa --dataset {0}/samples.npy",
}

# The kind of input, what its size counts, the sizes, and the commands.
INPUTS = [
    ("deep", "operators in a chain", (13, 4_000, 40_000), ON_A_GRAPH),
    ("deep", "operators in a chain", (13, 500, 5_000), BY_LAYER),
    ("wide", "operators side by side", (14, 4_000, 40_000), ON_A_GRAPH),
    ("wide", "operators side by side", (14, 500, 5_000), BY_LAYER),
    ("large", "elements in a tensor", (1_000, 400_000, 4_000_000), ON_A_GRAPH | BY_LAYER),
    ("floats", "operators of an fp32 model", (7, 350, 3_500), ON_A_MODEL),
    ("wide_floats", "elements in each of its tensors", (320, 200_000, 2_000_000), ON_A_MODEL),
    ("suite", "tests", (2, 100, 1_000), ON_A_SUITE),
    ("dataset", "samples", (2, 200, 2_000), ON_A_DATASET),
]
MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # in the units of ru_maxrss


class Cost(NamedTuple):
    seconds: float
    mb: float


def cost(module: str, *arguments: object) -> Cost:
    words = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{shlex.join(words)} exited with {os.waitstatus_to_exitcode(status)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MB)


def measure(kind: str, size: int, commands: dict[str, str]) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, kind)
        costs = {"build it in Python": cost("benchmarks.scaling_inputs", kind, size, folder)}
        for name, line in commands.items():
            costs[name] = cost("tosa_ref_cli", *(word.format(folder) for word in line.split()))
    return costs


def cells(figures: tuple[float, ...], digits: int, noise: float) -> str:
    small, large, tenfold = figures
    growth = f"{(tenfold - small) / (large - small):.0f}" if large - small > noise else "-"
    return " / ".join(f"{figure:.{digits}f}" for figure in figures) + f" | {growth}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = [*dict.fromkeys(kind for kind, *_ in INPUTS)]
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds, help="kinds of input")
    chosen = parser.parse_args().only
    print("| Command | CPU seconds | Growth | Peak MB | Growth |\n|---|---|---|---|---|")
    for kind, unit, sizes, commands in (each for each in INPUTS if each[0] in chosen):
        print(f"| **{' / '.join(f'{size:,}' for size in sizes)} {unit}** | | | | |", flush=True)
        measured = [measure(kind, size, commands) for size in sizes]
        for name in measured[0]:
            seconds, mb = zip(*(costs[name] for costs in measured), strict=True)
            print(f"| {name} | {cells(seconds, 2, noise=0.05)} | {cells(mb, 0, noise=3)} |")


if __name__ == "__main__":
    main()
