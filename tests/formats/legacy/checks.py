"""What the tests of old files share."""

import json
from pathlib import Path

import numpy as np

import tosa_ref
from tosa_ref.dtypes import convert

FILES = Path(__file__).parent / "files"


def load_file(name, **options):
    return tosa_ref.load(FILES / f"{name}.tosa", **options)


def load_json(old, **options):
    return tosa_ref.load(json.dumps(old.json()).encode(), **options)


def stored_inputs(graph, old):
    """In the types of the upgraded graph, as Arm's model needs them."""
    return [convert(old.inputs[tensor.name], tensor.dtype.numpy) for tensor in graph.inputs]


def assert_results(results, old):
    assert list(results) == list(old.expected)
    for name, (dtype, expected) in old.expected.items():
        result = results[name]
        if dtype in ("FP32", "FP16", "BF16"):
            assert result.shape == expected.shape, name
            np.testing.assert_allclose(result.astype(float), expected, 1e-6, 1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(result, expected, strict=True, err_msg=name)
