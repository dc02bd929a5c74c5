"""How each stage's CPU time grows from 1,000 operators to 10,000: python benchmarks/scaling.py"""

import contextlib
import gc
import io
import tempfile
import time
from pathlib import Path

import numpy as np

import tosa_ref
from tosa_ref.passes import optimize
from tosa_ref_cli.commands import inspect
from tosa_ref_cli.main import execute

SIZES = 1_000, 10_000
SHAPE = 1, 4, 6, 8
REPEAT = 5


def residual(size):
    """NCHW blocks of a convolution and a skip connection: ten operators each, with constants."""
    b = tosa_ref.Builder()
    x = b.input("x", SHAPE, "fp32")
    for _ in range(size // 10):
        y = b.tosa.transpose(x, perms=(0, 2, 3, 1))
        y = b.tosa.conv2d(y, np.ones((4, 1, 1, 4), np.float32), np.zeros(4, np.float32))
        x = b.tosa.tanh(b.tosa.add(b.tosa.transpose(y, perms=(0, 3, 1, 2)), x))
        x = b.tosa.abs(x)
    return b.build({"y": x})


def wide(size):
    """A third of the tensors are live at once, and all come from one."""
    b = tosa_ref.Builder()
    x = b.tosa.transpose(b.input("x", SHAPE, "fp32"), perms=(0, 2, 3, 1))
    branches = [b.tosa.tanh(x) for _ in range(size // 3)]
    for branch in branches:
        x = b.tosa.add(x, b.tosa.reduce_max(branch, axis=1))
    return b.build({"y": b.tosa.transpose(x, perms=(0, 3, 1, 2))})


def least_seconds(function):
    times = []
    for _ in range(REPEAT):
        gc.collect()
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def show(file):
    with contextlib.redirect_stdout(io.StringIO()):
        if execute(inspect.command, [str(file)], "inspect"):
            raise SystemExit("inspect failed")


def measure(build, size, file):
    graph = build(size)
    traverser = tosa_ref.SubgraphTraverser(graph)
    inputs = traverser.random_inputs(0)
    stages = {
        "build": lambda: build(size),
        "optimise": lambda: optimize(graph),
        "save": lambda: tosa_ref.save(graph, file),
        "load": lambda: tosa_ref.load(file),
        "validate": lambda: tosa_ref.SubgraphTraverser(graph),
        "run": lambda: traverser.run(inputs),
        "inspect": lambda: show(file),
    }
    return {name: least_seconds(stage) for name, stage in stages.items()}


def main():
    gc.set_threshold(100_000)  # as the command line has it
    with tempfile.TemporaryDirectory() as folder:
        for build in residual, wide:
            small, large = (measure(build, size, Path(folder, "graph.tosa")) for size in SIZES)
            print(f"{build.__name__:<10}{SIZES[0]:>12,}{SIZES[1]:>12,}   ratio")
            for stage, seconds in small.items():
                times = f"{seconds * 1000:>9.1f} ms{large[stage] * 1000:>9.1f} ms"
                print(f"  {stage:<8}{times}{large[stage] / seconds:>8.1f}")


if __name__ == "__main__":
    main()
