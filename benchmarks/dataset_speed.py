"""The time and memory of `tosa-ref MODEL --dataset`, on random samples.

    python -m benchmarks.dataset_speed TEST [--samples 1000] [--runs 3] [--jobs N]

TEST is a folder with a desc.json, whose graph has one input. The command runs on a tenth of the
samples too, to show whether its memory grows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

# In a process of its own, because a child's peak memory starts from that of its parent.
_WRITE = """
import sys, numpy, tosa_ref
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.formats.desc import descriptor_path, read_descriptor
from pathlib import Path
test, count, folder = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
traverser = tosa_ref.SubgraphTraverser(TestCase.read(read_descriptor(descriptor_path(test))).graph)
rows = [x for seed in range(count) for x in traverser.random_inputs(seed).values()]
for size in count // 10, count:
    numpy.save(folder / f"{size}.npy", rows[:size])
"""


def measure(words: list[str]) -> tuple[float, float, float]:
    """The seconds, the CPU seconds of all its processes, and the MB of the largest."""
    start = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(process.returncode)
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test")
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3, help="of which the best is shown")
    parser.add_argument("--jobs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write = [sys.executable, "-c", _WRITE, options.test, str(options.samples), folder]
        subprocess.run(write, check=True)
        for count in options.samples // 10, options.samples:
            words = ["tosa-ref", options.test, "--dataset", f"{folder}/{count}.npy"]
            words += ["--output-dir", f"{folder}/out", *["-j", options.jobs] * bool(options.jobs)]
            runs = [measure(words) for _ in range(options.runs)]
            wall, cpu, megabytes = map(min, zip(*runs, strict=True))
            print(f"{count:,} samples: {wall:.2f} s, {cpu:.2f} s of CPU, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
