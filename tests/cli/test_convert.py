import json

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.formats.legacy.checks import FILES, assert_results
from tests.formats.legacy.graphs import GRAPHS, Old
from tosa_ref.dtypes import BOOL, FP32, SHAPE
from tosa_ref.graph import Block, Graph, Operator, Tensor


@pytest.mark.parametrize("suffix", [".tosa", ".json"])
def test_an_old_file_is_written_as_1_0(suffix, tmp_path):
    old, new = GRAPHS["transposed-0.30"], tmp_path / f"new{suffix}"
    assert cli("convert", FILES / "transposed-0.30.tosa", new).code == 0
    graph = tosa_ref.load(new)
    assert (str(graph.version), graph.upgraded_from) == ("1.0.0", "")
    assert_results(tosa_ref.run(graph, old.inputs), old)


def test_a_release_that_matters_is_asked_for(tmp_path):
    arguments = "convert", FILES / "unsized-0.30.tosa", tmp_path / "new.json"
    refused = cli(*arguments)
    assert refused.code == 3 and "--assume-version" in refused.err
    assert not any(tmp_path.iterdir())
    assert cli(*arguments, "--assume_version", "0.30").code == 0
    (block,) = json.loads((tmp_path / "new.json").read_text())["regions"][0]["blocks"]
    assert block["operators"][-1]["attribute"]["out_pad"] == [0, 0, -1, 0]


def test_sizes_that_an_old_file_leaves_open_are_filled_in(tmp_path):
    old = Old(801)
    result = old.result("y", "INT8", [1, 2], shape=[-1])
    old.op("RESHAPE", [("INT8", [[1, 2]])], result, "Reshape", new_shape=[-1])
    (tmp_path / "old.json").write_text(json.dumps(old.json()))
    assert cli("convert", tmp_path / "old.json", tmp_path / "new.tosa").code == 0
    graph = tosa_ref.load(tmp_path / "new.tosa")
    assert graph.outputs[0].shape == (2,)
    assert_results(tosa_ref.run(graph, old.inputs), old)


def block(name, operators, inputs, outputs, *tensors):
    return Block(name, operators, {tensor.name: tensor for tensor in tensors}, inputs, outputs)


def dynamic_graph():
    """One constant -1 flattens x and sizes a slice, and one body takes both results."""
    branches = {"then_graph": "body", "else_graph": "body"}
    main = block(
        "main",
        [
            Operator("CONST_SHAPE", (), ("rest",)),
            Operator("CONST_SHAPE", (), ("two",)),
            Operator("CONST", (), ("yes",)),
            Operator("RESHAPE", ("x", "rest"), ("flat",)),
            Operator("SLICE", ("flat", "two", "rest"), ("tail",)),
            Operator("COND_IF", ("yes", "flat"), ("y",), branches),
            Operator("COND_IF", ("yes", "tail"), ("z",), branches),
        ],
        ("x",),
        ("y", "z"),
        Tensor("x", (-1, 2), FP32),
        Tensor("rest", (1,), SHAPE, np.array([-1])),
        Tensor("two", (1,), SHAPE, np.array([2])),
        Tensor("yes", (), BOOL, np.array(True)),
        *(Tensor(name, (-1,), FP32) for name in ("flat", "tail", "y", "z")),
    )
    vectors = Tensor("a", (-1,), FP32), Tensor("b", (-1,), FP32)
    body = block("body", [Operator("ADD", ("a", "a"), ("b",))], ("a",), ("b",), *vectors)
    return Graph({"main": main, "body": body})


@pytest.fixture
def files(tmp_path):
    tosa_ref.save(dynamic_graph(), tmp_path / "dynamic.tosa")
    return tmp_path / "dynamic.tosa", tmp_path / "static.tosa"


X = np.arange(6, dtype=np.float32).reshape(3, 2)
DOUBLED = {"y": [0, 2, 4, 6, 8, 10], "z": [4, 6, 8, 10]}


def test_files_may_follow_a_shape_in_any_command(files):
    assert "with x as [3,2]" in cli("inspect", "--shape", "x=3,2", files[0]).out
    assert cli("optimize", "--shape", "x=3,2", *files).code == 0


@pytest.mark.parametrize("shape", ["x=3,2", "x=[3, 2]", "x=3x2"])
def test_shape_fixes_every_size(shape, files):
    assert cli("convert", "--shape", shape, *files).code == 0
    graph = tosa_ref.load(files[1])
    tensors = [tensor for block in graph.blocks.values() for tensor in block.tensors.values()]
    assert not any(tensor.is_dynamic for tensor in tensors)
    assert sorted(t.value.item() for t in tensors if t.dtype is SHAPE) == [2, 4, 6]
    assert {name: y.tolist() for name, y in tosa_ref.run(graph, [X]).items()} == DOUBLED


def test_arms_model_runs_the_static_graph(files, arm, tmp_path):
    assert cli("convert", *files, "--shape", "x=3,2").code == 0
    _, results = arm.run(tosa_ref.load(files[1]), [X], tmp_path)
    assert {name: y.tolist() for name, y in results.items()} == DOUBLED


@pytest.mark.parametrize(
    ("shapes", "code", "message"),
    [
        (["x"], 3, "is not like image=1,49,10,1"),
        (["x=-1,2"], 3, "is not like image="),
        (["x=0,2"], 3, "[0,2]"),
        (["x=3,2", "x=4,2"], 3, "given twice"),
        (["image=3,2"], 3, "there is no input 'image'"),
        (["x=3,3"], 3, "needs shape [-1,2]"),
        (["x=9999999999,2"], 3, "cannot"),
        (["x=1,2"], 2, "SLICE #4"),
    ],
)
def test_a_wrong_shape_writes_nothing(shapes, code, message, files):
    outcome = cli("convert", *files, *(f"--shape={shape}" for shape in shapes))
    assert outcome.code == code and message in outcome.err
    assert not files[1].exists()


def test_a_converters_model_runs_on_arms_model_at_a_fixed_batch(shared, arm, tmp_path):
    source, static = shared / "models/kws_int8_dynamic/model.tosa", tmp_path / "static.tosa"
    assert cli("convert", source, static, "--shape", "TosaInput_0=8,49,10,1").code == 0
    batch = np.random.default_rng(0).integers(-128, 128, (8, 49, 10, 1), np.int8)
    code, results = arm.run(tosa_ref.load(static), [batch], tmp_path)
    assert code == 0
    dynamic = tosa_ref.SubgraphTraverser(tosa_ref.load(source))
    singles = [dynamic.run([row[None]])["TosaOutput_0"] for row in batch]
    np.testing.assert_array_equal(results["TosaOutput_0"], np.concatenate(singles), strict=True)
