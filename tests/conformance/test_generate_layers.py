"""`generate --from`: the tests of a model's layers."""

import json

import numpy as np
import pytest

import tosa_ref
from benchmarks.layer_bugs import missed_layers
from tests.command_line import cli, contents
from tosa_ref.conformance.generate import plan_layers
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.formats.desc import read_descriptor

RNG = np.random.default_rng(0)
X = RNG.integers(-50, 50, (1, 6, 6, 2)).astype(np.int8)
WEIGHTS = RNG.integers(-127, 127, (2, 2, 3, 3, 2)).astype(np.int8)


def quantised(weights=WEIGHTS):
    """Two layers whose RESCALEs are alike, and a residual sum. The second weight is computed."""
    b = tosa_ref.Builder()

    def scaled(x, shift, dtype):
        return b.tosa.rescale(x, np.int32([1 << 30]), np.int8([shift]), dtype=dtype)

    def layer(x, weight):
        return scaled(b.tosa.conv2d(x, weight, np.int32([1, 2]), pad=(1, 1, 1, 1)), 38, "int8")

    x = b.input("x", X.shape, "int8")
    y = b.tosa.clamp(layer(x, weights[0]), min_val=0, max_val=127, name="relu")
    y = layer(y, b.tosa.reshape(b.const(weights[1].ravel()), weights[1].shape))
    return b.build({"y": b.tosa.add(scaled(x, 20, "int32"), scaled(y, 21, "int32"))})


def planned(graph, inputs, **options):
    return plan_layers({"net": TestCase.of(graph, inputs)}, **options).tests


def named(tests, end):
    return next(test for test in tests if test.name.endswith(end))


def test_each_distinct_operator_is_there_alone_and_fused():
    assert [test.ops for test in planned(quantised(), [X], size="smoke")] == [
        *[("CONV2D",), ("CONV2D", "RESCALE", "CLAMP"), ("RESCALE",), ("CLAMP",), ("RESHAPE",)],
        *[("CONV2D",), ("CONV2D", "RESCALE")],
        *[("RESCALE",), ("RESCALE", "RESCALE", "ADD"), ("RESCALE",), ("ADD",)],
    ]


def test_a_layer_has_the_models_weights_and_activations():
    graph = quantised()
    relu = tosa_ref.SubgraphTraverser(graph).run([X], keep=["relu"])["relu"]
    case = named(planned(graph, [X]), "conv2d_rescale_activations").case(0)
    assert list(case.inputs) == ["relu"] and (case.inputs["relu"] == relu).all()
    conv = next(op for op in case.graph.operators() if op.op == "CONV2D")
    assert (case.graph.main.tensors[conv.inputs[1]].value == WEIGHTS[1]).all()


def test_edge_data_is_as_bold_as_is_legal():
    tests = planned(quantised(), [X])
    (x,) = named(tests, "conv2d_edges").case(0).inputs.values()
    assert (x.min(), x.max()) == (-128, 127)
    for term in named(tests, "_add_edges").case(0).inputs.values():
        assert term.dtype == np.int8  # the fused layer is first
    alone = next(test for test in tests if test.op == "ADD" and test.has_edges)
    for term in alone.case(0).inputs.values():  # any larger, and a sum would overflow
        assert (term.min(), term.max()) == (-(1 << 30), (1 << 30) - 1)


def test_indices_stay_in_range_and_sums_of_floats_finite():
    b = tosa_ref.Builder()
    rows = b.tosa.gather(b.input("v", (1, 5, 40), "fp32"), b.input("i", (1, 9), "int32"))
    graph = b.build([b.tosa.reduce_sum(b.tosa.exp(rows), axis=2)])
    tests = planned(graph, [RNG.random((1, 5, 40), np.float32), np.int32([[1, 2, 3] * 3])])
    assert set(named(tests, "gather_edges").case(0).inputs["i"].flat) <= {0, 1, 2, 3, 4}
    assert np.isnan(*named(tests, "1_exp_edges").case(0).inputs.values()).any()
    assert np.isfinite(*named(tests, "reduce_sum_edges").case(0).inputs.values()).all()


def test_a_bug_in_any_one_operator_is_caught(tmp_path):
    assert missed_layers(TestCase.of(quantised(), [X]), tmp_path) == (9, [])


def test_a_bug_in_any_one_operator_of_resnet_8_is_caught(shared, tmp_path):
    model = TestCase.read(read_descriptor(shared / "models/resnet8_fp32/desc.json"))
    assert missed_layers(model, tmp_path) == (30, [])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tosa_ref.save(quantised(), "a.tosa")
    tosa_ref.save(quantised([WEIGHTS[0], -WEIGHTS[1]]), "b.tosa")
    np.save("x.npy", X)
    return tmp_path


def test_models_share_identical_layers_and_tests_lead_back_to_them(folder):
    options = "--inputs", "x.npy", "-j", 1
    assert cli("generate", "suite", "--from", "a.tosa", "b.tosa", *options).code == 0
    own = {path.name[5:] for path in (folder / "suite/b").glob("*_activations")}
    assert own == {f"{ops}_activations" for ops in ("reshape", "conv2d", "conv2d_rescale")}
    first, second, *_ = (i for i, op in enumerate(quantised().operators()) if op.op == "RESCALE")
    test = folder / f"suite/a/{first:04}_rescale_edges"
    places = [f"{model}: RESCALE #{i}" for model in "ab" for i in (first, second)]
    assert json.loads((test / "desc.json").read_text())["tag"] == places
    assert tosa_ref.load(test / "test.tosa").main.operators[-1].location == f"a #{first}"
    assert cli("check", "suite", "--backend", "self", "-j", 1).code == 0


def test_a_location_that_says_nothing_is_dropped():
    b = tosa_ref.Builder()
    graph = b.build([b.tosa.abs(b.input("x", (1,), "int32"))])
    for own, shown in ("loc(unknown)", "#0"), ("block3/abs", "#0 block3/abs"):
        graph.main.operators[0].location = own
        test, _ = planned(graph, [np.int32([1])])
        assert test.case(0).graph.main.operators[0].location.endswith(shown)


def test_a_target_and_operators_choose_among_the_layers(folder):
    (folder / "npu.toml").write_text('without = ["CLAMP"]\nconstant = ["weight"]')
    code, out, err = cli(
        "generate", "--list", "--from", "a.tosa", "--target", "npu.toml", "--op", "CONV2D"
    )
    assert code == 0 and len(out.split()) == 6 and "clamp" not in out
    assert "left out 1 layer " in err and "random" in err
    assert cli("generate", "--list", "--from", "a.tosa", "--op", "PAD").code == 3
    assert cli("generate", "--list", "--inputs", "x.npy").code == 3


def test_hostile_names_stay_inside_the_suite(folder):
    b = tosa_ref.Builder()
    graph = b.build({"../../../../y": b.tosa.exp(b.input("../x", (3,), "fp32"))})
    tosa_ref.save(graph, "-$(é).tosa")
    before = contents(folder)
    assert cli("generate", "suite", "--from", "./-$(é).tosa", "-j", 1).code == 0
    new = contents(folder).keys() - before.keys()
    assert all(path.is_relative_to(folder / "suite") for path in new)
    assert sum(path.name.startswith("precise_") for path in new) == 2
    assert cli("check", "suite", "--backend", "self", "-j", 1).code == 0


def test_custom_operators_and_choosing_a_fused_layer_by_operator(folder):
    (folder / "ops.py").write_text(
        "import tosa_ref\n"
        "class Flip(tosa_ref.CustomOperator):\n"
        "    name = 'flip'\n"
        "    def eval(self, x): return [x[::-1]]\n"
    )
    b = tosa_ref.Builder()
    x = b.input("x", (3,), "int32")
    (y,) = b.tosa.custom([x], [((3,), "int32")], domain_name="", operator_name="flip")
    tosa_ref.save(b.build({"y": b.tosa.clz(b.tosa.abs(y))}), "net.tosa")
    np.save("x.npy", np.int32([1, -2, 3]))
    options = "--custom-ops", "ops.py", "-j", 1
    assert cli("generate", "suite", "--from", "net.tosa", "--inputs", "x.npy", *options).code == 0
    (expected,) = (folder / "suite/net/0000_custom_activations/expected").iterdir()
    assert np.load(expected).tolist() == [3, -2, 1]

    chosen = "--op", "CUSTOM", "CLZ", "--exclude", "edges", "--json", "run.json"
    assert cli("check", "suite", "--backend", "self", *chosen, *options).code == 0
    assert [test["name"] for test in json.loads((folder / "run.json").read_text())["tests"]] == [
        "net/0000_custom_activations",
        "net/0001_abs_clz_activations",
        "net/0002_clz_activations",
    ]
