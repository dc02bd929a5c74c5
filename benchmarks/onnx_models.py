"""Converts what tools/onnx_exports.py wrote: python -m benchmarks.onnx_models FOLDER [--arm VENV]

An error is the largest difference from ONNX Runtime's result, over that result's largest value.
For a quantised result, it is that difference in steps.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import tosa_ref
from tools.arm_tools import ArmTools

# A child's peak memory starts from its parent's, so the parent must be small.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def error(results, expected, step):
    gaps = {name: np.abs(y - expected[name]).max() for name, y in results.items()}
    if step:
        return f"{max(gaps.values()) / step:.0f} steps"
    return f"{max(gap / np.abs(expected[name]).max() for name, gap in gaps.items()):.0e}"


def step_of(graph):
    """The scale of the first output, if that is quantised."""
    last = next(node for node in graph.node if graph.output[0].name in node.output)
    if last.op_type != "DequantizeLinear":
        return None
    return next(onnx.numpy_helper.to_array(t) for t in graph.initializer if t.name == last.input[1])


def row(path, arm, folder):
    arrays, converted = np.load(path.with_suffix(".npz")), folder / "model.tosa"
    model = onnx.load(path, load_external_data=False).graph
    names, step = [value.name for value in model.input], step_of(model)
    shapes = [f"--shape={name}={','.join(map(str, arrays[name].shape))}" for name in names]
    convert = [sys.executable, "-m", "tosa_ref_cli", "convert", path, converted, *shapes]
    seconds, peak = map(
        float, subprocess.check_output([sys.executable, "-c", _MEASURE, *convert]).split()
    )
    size = sum(map(os.path.getsize, path.parent.glob(f"{path.name}*"))) / 2**20
    graph = tosa_ref.load(converted)
    inputs = [arrays[tensor.name].astype(tensor.dtype.numpy) for tensor in graph.inputs]
    ours, theirs = error(tosa_ref.run(graph, inputs), arrays, step), ""
    if arm:
        code, results = arm.run(graph, inputs, folder)
        theirs = f"exit {code}" if code else error(results, arrays, step)
    return f"| {path.stem} | {size:.0f} | {seconds:.1f} | {peak:.0f} | {ours} | {theirs} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arm", type=ArmTools, help="a virtual environment with Arm's tosa-tools")
    options = parser.parse_args()
    print("| Model | MiB | CPU seconds | Peak MiB | Error | Error on Arm's model |")
    for path in sorted(options.folder.glob("*.onnx")):
        with tempfile.TemporaryDirectory() as folder:
            print(row(path, options.arm, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
