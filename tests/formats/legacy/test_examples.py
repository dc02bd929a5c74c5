"""Arm's example graphs of each release, against the results that were published with them."""

import numpy as np
import pytest

import tosa_ref
from tosa_ref.formats.desc import read_descriptor

TAGS = ["v0.30", "v0.40", "v0.50", "v0.60", "v0.70", "v0.80", "v0.80.1"]


def examples(shared, tag):
    found = sorted((shared / "legacy" / tag).glob("*/flatbuffer-*/desc.json"))
    assert len(found) == 5
    for path in found:
        descriptor, framework = read_descriptor(path), path.parent.name.split("-")[1]
        inputs = {name: np.load(file) for name, file in descriptor.inputs.items()}
        expected = np.load(path.parent.parent / f"{framework}_result.npy")
        yield tosa_ref.load(descriptor.graph), inputs, expected


def assert_published(results, expected):
    (result,) = results.values()
    assert result.shape == expected.shape
    # The frameworks summed a convolution's eight products in fp32.
    tolerance = 2e-6 if result.dtype == np.float32 and result.shape != (1, 4, 4, 4) else 0
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("tag", TAGS)
def test_published_results(shared, tag):
    for graph, inputs, expected in examples(shared, tag):
        assert_published(tosa_ref.run(graph, inputs), expected)


@pytest.mark.parametrize("tag", TAGS)
def test_arms_model_gives_them_after_the_upgrade(shared, arm, tag, tmp_path):
    for graph, inputs, expected in examples(shared, tag):
        arrays = [inputs[tensor.name].astype(tensor.dtype.numpy) for tensor in graph.inputs]
        code, results = arm.run(graph, arrays, tmp_path)
        assert code == 0
        assert_published(results, expected)


def test_those_of_0_23_have_nothing_that_0_30_reads_differently(shared):
    for graph, inputs, expected in examples(shared, "v0.23"):
        assert graph.upgraded_from == "0.50 or earlier (no version stored)"
        assert_published(tosa_ref.run(graph, inputs), expected)


def test_the_example_with_a_variable(shared):
    """No result was published. It adds its input to the variable."""
    folder = shared / "legacy/v0.80.1/test_stateful_op"
    first, step = np.load(folder / "variable_0.npy"), np.load(folder / "placeholder_0.npy")
    traverser = tosa_ref.SubgraphTraverser(tosa_ref.load(folder / "test_variable_add.tosa"))
    traverser.set_variable("Variable_0", first)
    traverser.run([step])
    np.testing.assert_array_equal(traverser.variables["Variable_0"], first + step)
