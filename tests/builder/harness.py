"""Runs what the builder makes, on our model or on Arm's, and compares the results."""

import ml_dtypes
import numpy as np

import tosa_ref
from tosa_ref.dtypes import as_dtype

BF16 = np.dtype(ml_dtypes.bfloat16)
TOLERANCES = {np.dtype("float32"): 2e-5, np.dtype("float16"): 1e-3, BF16: 8e-3}
# Legal TOSA 1.0 at level 8K, without EXT-DYNAMIC.
EXTENSIONS = "int16,int4,bf16,fp8e4m3,fp8e5m2,variable,controlflow,doubleround"
TARGET = tosa_ref.Target("1.0", ["int", "fp"], EXTENSIONS)


class Model:
    """`model(function, *arrays)` builds `function(b, *inputs)` and runs it on the arrays."""

    def __init__(self, arm=None, folder=None):
        self.arm, self.folder = arm, folder

    def __call__(self, function, *arrays):
        b = tosa_ref.Builder()
        arrays = [np.asarray(array) for array in arrays]
        results = function(b, *(b.input(f"in{i}", a.shape, a.dtype) for i, a in enumerate(arrays)))
        outputs = self.run(b.build(results), arrays)
        return outputs[0] if isinstance(results, tosa_ref.Value) else outputs

    def run(self, graph, arrays):
        loaded = tosa_ref.load(tosa_ref.to_bytes(graph))
        ours = tosa_ref.SubgraphTraverser(loaded, target=TARGET).run(arrays)
        if not self.arm:
            return list(ours.values())
        code, theirs = self.arm.run(graph, arrays, self.folder)
        assert code == 0
        return [_decoded(theirs[name], own) for name, own in ours.items()]


def _decoded(raw, like):
    raw = raw.view(like.dtype) if raw.itemsize == like.itemsize else raw.astype(like.dtype)
    return raw.reshape(()) if not like.ndim else raw


def assert_close(actual, expected, dtype=None):
    """Same shape and type. Floats may differ by a few roundings, and nothing else at all."""
    expected = np.asarray(expected)
    assert actual.dtype == (dtype or expected.dtype)
    assert actual.shape == expected.shape
    tolerance = TOLERANCES.get(actual.dtype, 0)
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), tolerance, tolerance
    )


def sample(rng, shape, dtype="fp32"):
    dtype = as_dtype(dtype)
    if dtype.is_float:
        return np.asarray(rng.uniform(-2, 2, shape)).astype(dtype.numpy)
    low, high = (max(dtype.min, -3000), min(dtype.max, 3000)) if dtype.is_integer else (0, 1)
    return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(dtype.numpy)


def sizes(rng, count, low=1, high=4):
    return [int(size) for size in rng.integers(low, high, count, endpoint=True)]
