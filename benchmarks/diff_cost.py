"""What `diff` costs beyond the backend's time, in runs of our own on the same model.

python -m benchmarks.diff_cost [NETWORK | FOLDER_WITH_DESC_JSON ...]
"""

import sys
import time
from pathlib import Path

import numpy as np

import tosa_ref
from benchmarks.networks import NETWORKS
from tosa_ref.conformance.diff import diff
from tosa_ref.formats.desc import read_descriptor

REPEATS = 5


class TimedBackend:
    """Ourselves. Like a compiler, it changes the last bits where it can fuse.

    Only evaluation counts as its time: writing and reading the files that it gets is charged to us.
    """

    seconds = 0.0

    def __call__(self, graph, inputs):
        start = time.process_time()
        results = tosa_ref.run(graph, inputs)
        if list(results) == ["output"] and results["output"].dtype == np.float32:
            results["output"] = np.nextafter(results["output"], np.float32(0))
        self.seconds += time.process_time() - start
        return results


def measure(graph):
    inputs, own, beyond = tosa_ref.SubgraphTraverser(graph).random_inputs(0), [], []
    for _ in range(REPEATS):
        start = time.process_time()
        tosa_ref.run(graph, inputs)
        middle, backend = time.process_time(), TimedBackend()
        assert diff(graph, inputs, backend)
        own.append(middle - start)
        beyond.append(time.process_time() - middle - backend.seconds)
    return min(own), min(beyond)


def main(names):
    print("| Model | One run | `diff`, beyond the backend | Ratio |\n|---|---|---|---|")
    for name in names or ["resnet18_int8", "resnet18_fp32"]:
        path = Path(name) / "desc.json"
        graph = NETWORKS[name]() if name in NETWORKS else tosa_ref.load(read_descriptor(path).graph)
        own, beyond = measure(graph)
        print(f"| {Path(name).name} | {own:.3f} s | {beyond:.3f} s | {beyond / own:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
