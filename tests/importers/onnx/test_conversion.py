"""Whole models: real exports, ONNX's node tests, names, shapes, files and refusals."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import tosa_ref
from tests.command_line import cli
from tests.importers.onnx.models import model_of, text_model
from tools import onnx_node_tests
from tosa_ref import FileError, InputError, LimitError, UnsupportedError

EXPORTS = Path(__file__).with_name("exports")  # written by tools/onnx_exports.py
OPEN = """(float[batch,3] a, float[batch,3] b) => (float[?] y) {
    sum = Add(a, b)
    count = Size(sum)
    zero = Constant<value_ints=[0]>()
    shape = Unsqueeze(count, zero)
    y = Reshape(sum, shape)
}"""


def exported(name):
    arrays = np.load(EXPORTS / f"{name}.npz")
    with arrays:
        return tosa_ref.load(EXPORTS / f"{name}.onnx", shapes={"x": arrays["x"].shape}), dict(
            arrays
        )


def refusal(data):
    with pytest.raises(UnsupportedError) as caught:
        tosa_ref.load(data)
    return [str(caught.value), *map(str.strip, getattr(caught.value, "__notes__", ()))]


@pytest.mark.parametrize("name", sorted(path.stem for path in EXPORTS.glob("*.onnx")))
def test_an_export_of_pytorch_gives_onnx_runtimes_results(name):
    graph, arrays = exported(name)
    results = tosa_ref.run(graph, [arrays.pop("x")], target=tosa_ref.Target("1.0"))
    assert results.keys() == arrays.keys()
    for key, expected in arrays.items():
        np.testing.assert_allclose(results[key], expected, 0, 1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["resnet_script", "gpt2_dynamo", "loop_script"])
def test_arms_model_runs_what_is_converted(name, arm, tmp_path):
    graph, arrays = exported(name)
    code, results = arm.run(graph, [arrays.pop("x").astype(graph.inputs[0].dtype.numpy)], tmp_path)
    assert code == 0
    for key, expected in arrays.items():
        np.testing.assert_allclose(results[key], expected, 0, 1e-5 * np.abs(expected).max())


def test_a_sample_of_onnxs_node_tests():
    """The first test of each operator."""
    single = [case for case in onnx_node_tests.cases() if len(case.model.graph.node) == 1]
    firsts = {case.model.graph.node[0].op_type: case for case in reversed(single)}
    outcomes = list(map(onnx_node_tests.outcome, firsts.values()))
    assert [each for each in outcomes if each.kind not in ("passed", "refused")] == []
    assert sum(each.kind == "passed" for each in outcomes) >= 165


def test_layouts_are_optimised_and_names_and_locations_kept():
    graph, _ = exported("resnet_script")
    model = onnx.load(EXPORTS / "resnet_script.onnx")
    assert Counter(operator.op for operator in graph.operators())["TRANSPOSE"] == 1
    convolutions = [node.name for node in model.graph.node if node.op_type == "Conv"]
    assert [o.location for o in graph.operators() if o.op == "CONV2D"] == convolutions
    relus = [f"{node.output[0]}_permuted" for node in model.graph.node if node.op_type == "Relu"]
    assert [o.outputs[0] for o in graph.operators() if o.op == "CLAMP"] == relus
    graph = tosa_ref.load(text_model(OPEN), shapes={"a": (2, 3)})
    assert [(o.op, o.outputs) for o in graph.operators() if o.inputs] == [
        ("ADD", ("sum",)),
        ("RESHAPE", ("y",)),
    ]


def test_open_sizes_are_asked_for_and_shared_by_name():
    with pytest.raises(InputError, match=r"'a' \[batch,3\], 'b' \[batch,3\].*--shape a=1,3"):
        tosa_ref.load(text_model(OPEN))
    graph = tosa_ref.load(text_model(OPEN), shapes={"b": (4, 3)})
    assert [t.shape for t in (*graph.inputs, *graph.outputs)] == [(4, 3), (4, 3), (12,)]
    with pytest.raises(InputError, match=r"cannot have the shape \[4,2\]"):
        tosa_ref.load(text_model(OPEN), shapes={"a": (4, 2)})
    with pytest.raises(InputError, match="no input 'c'"):
        tosa_ref.load(text_model(OPEN), shapes={"c": (4, 3)})


def test_shapes_also_fix_a_graph_of_tosa():
    text = b"""func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
        %y = tosa.abs %x : (tensor<?xf32>) -> tensor<?xf32>
        return %y : tensor<?xf32>
    }"""
    (name,) = tosa_ref.load(text).main.inputs
    assert tosa_ref.load(text, shapes={name: [5]}).outputs[0].shape == (5,)


def test_the_command_takes_sizes_from_the_input_files(tmp_path):
    (tmp_path / "m.onnx").write_bytes(text_model(OPEN))
    np.save(tmp_path / "x.npy", np.arange(6, dtype=np.float32).reshape(2, 3))
    inputs = [tmp_path / "x.npy"] * 2
    assert cli(tmp_path / "m.onnx", "--inputs", *inputs, "--output-dir", tmp_path)[0] == 0
    assert np.load(tmp_path / "y.npy").tolist() == [0, 2, 4, 6, 8, 10]


def test_a_cache_of_open_length_may_be_empty(tmp_path):
    body = "(float[n] keys, float[n] values, float[2] x) => (float[?] y)"
    path, x = tmp_path / "m.onnx", tmp_path / "x.npy"
    path.write_bytes(text_model(f"{body} {{ y = Concat<axis=0>(keys, values, x) }}"))
    np.save(x, np.float32([1, 2]))
    assert cli(path, "--shape", "keys=0", "--inputs", f"x={x}", "--output-dir", tmp_path)[0] == 0
    assert np.load(tmp_path / "y.npy").tolist() == [1, 2]
    assert cli("convert", path, tmp_path / "m.tosa", "--shape", "keys=0")[0] == 0


def test_nodes_may_be_in_any_order_but_not_in_a_circle():
    body = "(float[1] x) => (float[1] y) { y = Neg(t) t = Abs(%s) }"
    assert tosa_ref.run(tosa_ref.load(text_model(body % "x")), [[-2.0]])["y"] == [-2]
    with pytest.raises(FileError, match="nothing gives"):
        tosa_ref.load(text_model(body % "y"))


def test_all_that_is_unsupported_is_listed_at_once():
    body = """(float[1,2,2] x) => (float[?] y, float[?] z) {
        unused = RandomUniformLike(x)
        [first] d = Det(x)
        [wide] w = Cast<to=11>(d)
        [found] n = NonZero(w)
        [mine] y = my.Thing(n)
        [second] z = Det(x)
    }"""
    assert refusal(text_model(body)) == [
        "cannot convert Det, Cast, NonZero, my.Thing to TOSA",
        "Det is not supported: 'first', 'second'",
        "Cast has the type float64, which TOSA lacks: 'wide'",
        "NonZero is supported only for constants: 'found'",
        "my.Thing is not an operator that ONNX defines: 'mine'",
    ]


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("c = Constant<value_int=3000000000>() y = Add(x, c)", "3000000000, which does not fit"),
        ("y = Reshape(x, x)", "needs its shape to be a constant"),
        ("y = ReduceL2(x)", "not supported for integers"),
        ("y = PRelu(x, x)", "not supported for integers"),
        ("c = Constant<value_int=0>() y = Div(c, c)", "divides integers by zero"),
        ("y = Abs<fancy=1>(x)", "has no attribute 'fancy'"),
        (
            "a = Constant<value_int=1>() b = Constant<value_int=9000000000>() y = Range(a, b, a)",
            "too large",
        ),
    ],
)
def test_a_refusal_gives_its_reason(nodes, reason):
    assert reason in refusal(text_model(f"(int64[1] x) => (int64[1] y) {{ {nodes} }}"))[1]


def test_a_models_own_functions_are_copied_in():
    main = "(float[2] x) => (float[2] y) { h = my.Leak<slope=0.5>(x) y = my.Leak(h) }"
    header = '<domain: "my", opset_import: ["": 21]> Leak<slope: float = 0.25>(a) => (b)'
    graph = tosa_ref.load(
        text_model(f"{main} {header} {{ b = LeakyRelu<alpha: float=@slope>(a) }}")
    )
    assert tosa_ref.run(graph, [[-8.0, 3.0]])["y"].tolist() == [-1, 3]
    with pytest.raises(LimitError, match="nested"):
        tosa_ref.load(text_model(f"{main} {header} {{ b = my.Leak(a) }}"))


def with_external_data(folder, location):
    model = model_of("Add", np.zeros(2, np.float32), constants=[np.zeros(2, np.float32)])
    weights = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weights, location, offset=4, length=8)
    weights.ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "w.bin"
    path = with_external_data(folder, "w.bin")
    with pytest.raises(FileError, match="no such file"):
        tosa_ref.load(path)
    for place in folder / "w.bin", outside:
        np.array([1, 2, 3], "<f4").tofile(place)
    assert tosa_ref.run(tosa_ref.load(path), [[0.0, 0.0]])["y0"].tolist() == [2, 3]
    with pytest.raises(UnsupportedError, match="from its path"):
        tosa_ref.load(path.read_bytes())
    (folder / "w.bin").write_bytes(bytes(11))
    with pytest.raises(FileError, match="needs bytes 4 to 12"):
        tosa_ref.load(path)
    (folder / "link").symlink_to(outside)
    for location in "../w.bin", str(outside), "link":
        with pytest.raises(FileError, match="outside the model's folder"):
            tosa_ref.load(with_external_data(folder, location))


def test_a_download_cache_links_the_model_and_its_data_to_one_folder(tmp_path):
    blob, snapshot = with_external_data(tmp_path / "blobs", "w.bin"), tmp_path / "snapshot"
    np.array([1, 2, 3], "<f4").tofile(blob.with_name("1234"))
    snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to(blob)
    (snapshot / "w.bin").symlink_to(blob.with_name("1234"))
    assert tosa_ref.run(tosa_ref.load(snapshot / "m.onnx"), [[0.0, 0.0]])["y0"].tolist() == [2, 3]


def test_a_file_that_is_cut_short_is_refused():
    data = (EXPORTS / "resnet_script.onnx").read_bytes()
    for length in 3, 100, len(data) // 2, len(data) - 1:
        with pytest.raises(FileError, match="not a valid ONNX model"):
            tosa_ref.load(data[:length])


def test_a_large_model_is_not_searched_for_a_flatbuffers_root(monkeypatch):
    """Its first bytes, taken as an offset, would lie inside it."""
    monkeypatch.setattr("tosa_ref.formats.versions.read_flatbuffer", None)
    assert tosa_ref.load(text_model(OPEN), shapes={"a": (1, 3)}).main.outputs == ("y",)


def test_without_the_extra_the_message_names_it(monkeypatch):
    data = text_model(OPEN)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install 'tosa-ref[onnx]'" in refusal(data)[0]
