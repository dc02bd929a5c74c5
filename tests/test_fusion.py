"""Large operators in a row, evaluated together a part at a time."""

import tracemalloc

import numpy as np
import pytest

import tosa_ref
from tests.passes.random_graphs import assert_identical, random_graph
from tosa_ref import SubgraphTraverser, UnpredictableError
from tosa_ref.evaluation import steps


def one_by_one(node, operands, _):
    return node.run(operands)


@pytest.mark.parametrize("precise", [False, True])
def test_fusion_changes_no_bit_of_any_result(monkeypatch, precise):
    fusions, evaluate = [], steps.Fusion.evaluate
    monkeypatch.setattr(
        steps.Fusion, "evaluate", lambda *x: fusions.append(evaluate(*x)) or fusions[-1]
    )
    monkeypatch.setattr(steps, "LEAST_SIZE", 1)
    for seed in range(40):
        monkeypatch.setattr(steps, "PART_SIZE", 2 + seed)
        graph = random_graph(seed)
        fused, plain = (SubgraphTraverser(graph, precise=precise, threads=n) for n in (3, 1))
        inputs = fused.random_inputs(seed)
        assert_identical(fused.run(inputs), plain.run(inputs, hook=one_by_one))
    assert sum(fusions) > 20


@pytest.mark.parametrize("threads", [1, 2])
def test_the_steps_of_a_softmax_are_never_whole_in_memory(threads):
    b = tosa_ref.Builder()
    x = b.input("x", (4, 1000, 1000), "fp32")
    powers = b.tosa.exp(b.tosa.sub(x, b.tosa.reduce_max(x, axis=2)))
    sums = b.tosa.reduce_sum(powers, axis=2)
    graph = b.build({"y": b.tosa.mul(powers, b.tosa.reciprocal(sums)), "sums": sums})
    values = np.random.default_rng(0).standard_normal(x.shape, np.float32)
    traverser = SubgraphTraverser(graph, threads=threads)
    traverser.run([values])
    tracemalloc.start()
    results = traverser.run([values])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values.nbytes
    expected = np.exp(values - values.max(2, keepdims=True))
    np.testing.assert_allclose(results["sums"], expected.sum(2, keepdims=True), rtol=1e-5)
    assert abs(results["y"] * results["sums"] / expected - 1).max() < 1e-5


@pytest.mark.parametrize("threads", [1, 4])
def test_the_first_operator_to_fail_is_reported_though_another_fails_in_an_earlier_part(threads):
    b = tosa_ref.Builder()
    x = b.input("x", (1000, 1000), "int32")
    values = np.ones(x.shape, np.int32)
    values[0, 0], values[999, 7] = 0, 1 << 30
    graph = b.build({"y": b.tosa.intdiv(x, b.tosa.add(x, x))})
    with pytest.raises(UnpredictableError, match=r"ADD #0.* overflows int32 at \[999,7\]"):
        tosa_ref.run(graph, [values], threads=threads)
