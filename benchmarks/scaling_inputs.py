"""Writes an input of the scaling benchmark: python -m benchmarks.scaling_inputs KIND SIZE FOLDER"""

import sys
from pathlib import Path

import numpy as np

import tosa_ref
from tosa_ref.conformance.testcase import TestCase

SHAPE = 1, 4, 6, 8
TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
RANDOM = np.random.default_rng(0)


def deep(operators):
    """NCHW blocks of a convolution and a skip connection: 13 operators each, with constants."""
    b = tosa_ref.Builder()
    x = b.input("x", SHAPE, "int8")
    for _ in range(max(1, operators // 13)):
        weights = RANDOM.integers(-99, 99, (4, 1, 1, 4), np.int8)
        y = b.tosa.conv2d(b.tosa.transpose(x, perms=TO_NHWC), weights, np.zeros(4, np.int32))
        x = b.tosa.bitwise_xor(b.tosa.transpose(b.rescale(y, 0.01), perms=TO_NCHW), x)
    return b.build({"y": x})


def wide(operators):
    """A third of the tensors are live at once, and all come from one."""
    b = tosa_ref.Builder()
    x = b.tosa.transpose(b.input("x", SHAPE, "fp32"), perms=TO_NHWC)
    branches = [b.tosa.abs(x) for _ in range(operators // 3)]
    for branch in branches:
        x = b.tosa.maximum(x, b.tosa.reduce_max(branch, axis=1))
    return b.build({"y": b.tosa.transpose(x, perms=TO_NCHW)})


def large(elements):
    """An NCHW convolution whose input, output and one constant each have this many elements."""
    b = tosa_ref.Builder()
    shape = 1, 10, elements // 1000, 100
    x = b.tosa.maximum(b.input("x", shape, "fp32"), RANDOM.random(shape, np.float32))
    weights = RANDOM.random((10, 3, 3, 10), np.float32)
    x = b.tosa.transpose(x, perms=TO_NHWC)
    y = b.tosa.conv2d(x, weights, np.zeros(10, np.float32), pad=(1, 1, 1, 1))
    return b.build({"y": b.tosa.transpose(y, perms=TO_NCHW)})


def floats(operators, rows=10):
    """Layers whose output the specification does not bound: 7 operators each, with constants."""
    b = tosa_ref.Builder()
    x = b.input("x", (1, rows, 32), "fp32")
    for _ in range(operators // 7):
        weights = RANDOM.standard_normal((1, 32, 32), np.float32) / 32
        x = b.tosa.add(b.tosa.tanh(b.tosa.matmul(x, weights)), b.tosa.sigmoid(x))
    return b.build({"y": x})


def wide_floats(elements):
    return floats(21, elements // 32)


def write(graph, folder):
    TestCase(graph, tosa_ref.SubgraphTraverser(graph).random_inputs(0)).write(folder)


def main(kind, size, folder):
    if kind == "suite":
        for index in range(size):
            write(large(1000), folder / f"test{index}")
    elif kind == "dataset":
        write(deep(130), folder)
        np.save(folder / "samples.npy", RANDOM.integers(-128, 128, (size, *SHAPE), np.int8))
    else:
        graphs = {make.__name__: make for make in (deep, wide, large, floats, wide_floats)}
        write(graphs[kind](size), folder)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
