import re
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.passes.random_graphs import (
    assert_identical,
    assert_same_results,
    make_dynamic,
    ops,
    random_graph,
    transposes,
)
from tosa_ref import Builder, CustomOperator, InputError, SubgraphTraverser, Target, operator_table
from tosa_ref.evaluation.file_run import intermediates
from tosa_ref.passes import optimize
from tosa_ref.passes.dead_code import remove_dead_code


def assert_no_worse(graph, result):
    assert all(np.less_equal(transposes(result), transposes(remove_dead_code(graph))))
    assert_same_results(graph, result)


@pytest.mark.parametrize("seed", range(200))
def test_random_graphs(seed):
    graph = random_graph(seed)
    original = tosa_ref.to_bytes(graph)
    assert_no_worse(graph, optimize(graph).graph)
    assert tosa_ref.to_bytes(graph) == original


@pytest.mark.parametrize("seed", range(30))
def test_a_tensor_that_keeps_its_name_keeps_its_value(seed):
    graph = random_graph(seed)
    old, new = SubgraphTraverser(graph), SubgraphTraverser(optimize(graph).graph)
    names, inputs = [n for n in intermediates(new) if n in graph.main.tensors], old.random_inputs(0)
    assert_identical(new.run(inputs, keep=names), old.run(inputs, keep=names))


@pytest.mark.parametrize("seed", range(30))
def test_each_tensor_is_found_under_its_new_name_and_permutation(seed):
    graph = remove_dead_code(random_graph(seed, effects=False))
    result = optimize(graph, free_boundary=bool(seed % 2))
    old, new = SubgraphTraverser(graph), SubgraphTraverser(result.graph)
    inputs = old.random_inputs(0)
    moved = {name: x.transpose(result.tensors[name].perms) for name, x in inputs.items()}
    before = inputs | old.run(inputs, keep=intermediates(old))
    after = moved | new.run(moved, keep=intermediates(new))
    after |= {name: t.value for name, t in result.graph.main.tensors.items() if t.value is not None}
    computed = set(inputs)
    for operator in graph.main.operators:
        computed.update(operator.outputs if computed & set(operator.inputs) else ())
    assert computed <= set(result.tensors)
    for name in before.keys() & result.tensors:
        new_name, perms = result.tensors[name]
        expected = before[name].transpose(perms)
        np.testing.assert_array_equal(after[new_name].squeeze(), expected.squeeze(), strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_sizes_left_undeclared(seed):
    graph, rng = random_graph(seed), np.random.default_rng(seed)
    for block in graph.blocks.values():
        for tensor in block.tensors.values():
            if tensor.value is None and not tensor.variable and tensor.name not in block.inputs:
                tensor.shape = tuple(-1 if rng.random() < 0.2 else n for n in tensor.shape)
                tensor.unranked = bool(rng.random() < 0.05)
    assert_same_results(graph, optimize(graph).graph)


def test_the_real_models(shared):
    files = sorted(shared.glob("models/*/model.tosa"))
    assert files
    for graph in map(tosa_ref.load, files):
        result = optimize(graph).graph
        assert_no_worse(graph, result)
        assert len(result.main.operators) <= len(graph.main.operators)


def test_arm_gives_the_same_results_for_both_graphs(arm, tmp_path):
    for seed in range(15):
        graph = random_graph(seed, effects=False)
        inputs = list(SubgraphTraverser(graph).random_inputs(0).values())
        code, expected = arm.run(remove_dead_code(graph), inputs, tmp_path)
        new_code, results = arm.run(optimize(graph).graph, inputs, tmp_path)
        assert (code, new_code) == (0, 0)
        for name, value in expected.items():  # folded functions are rounded our way, not Arm's
            np.testing.assert_allclose(results[name], value, rtol=1e-5, atol=1e-5)


def test_custom_operators_see_their_own_layout():
    class FirstRow(CustomOperator):
        name = "first_row"

        def eval(self, x):
            return [x[0]]

    b = Builder()
    x = b.tosa.transpose(b.input("x", (2, 3), "int32"), perms=(1, 0))
    (y,) = b.tosa.custom([b.tosa.abs(x)], [((2,), "int32")], operator_name="first_row")
    result = optimize(b.build({"y": y})).graph
    values = tosa_ref.run(result, [[[1, 2, 3], [-4, 5, 6]]], operators=operator_table(FirstRow))
    assert values["y"].tolist() == [1, 4]


def test_level_none():
    b, perms = Builder(Target(level="none")), range(8)[::-1]
    x = b.tosa.transpose(b.input("x", (2,) * 8, "fp32"), perms=perms)
    graph = b.build({"y": b.tosa.transpose(b.tosa.abs(x), perms=perms)})
    assert ops(optimize(graph).graph) == ["ABS"]


def test_sizes_of_one_that_the_graph_does_not_take():
    b = Builder()
    y = b.tosa.max_pool2d(b.input("x", (1, 7, 7, 2), "fp32"), kernel=(1, 1))
    graph = make_dynamic(b.build({"y": b.tosa.slice(y, [0, 2, 2, 0], [1, 3, 3, 2])}), 7)
    with pytest.raises(InputError, match=r"sizes taken as 1.*--shape x="):
        optimize(graph)
    assert optimize(graph, shapes={"x": (1, 9, 9, 2)}).graph.inputs[0].shape == (1, -1, -1, 2)


def test_the_documented_resnet_keeps_one_transpose(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/builder.md").read_text(encoding="utf-8")
    example = {"np": np, "tosa_ref": tosa_ref}
    monkeypatch.chdir(tmp_path)
    exec(
        re.search(r"# A whole network.*?```python\n(.*?)```", page, re.S)[1].replace("224", "64"),
        example,
    )
    result = optimize(example["graph"])
    assert result.before.operators["TRANSPOSE"] > 40
    assert result.after.operators["TRANSPOSE"] == 1
    assert_same_results(example["graph"], result.graph)
