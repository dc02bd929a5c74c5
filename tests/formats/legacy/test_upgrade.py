"""Every operator of every release, from files that were compiled with that release's schema."""

import ml_dtypes
import numpy as np
import pytest

import tosa_ref
from tests.formats.legacy.checks import assert_results, load_file, load_json, stored_inputs
from tests.formats.legacy.graphs import GRAPHS, RELEASES, Old, image, resize_030
from tosa_ref.errors import IllegalGraphError, UnsupportedError
from tosa_ref.formats.legacy.tosa_generated import SCHEMA
from tosa_ref.graph_file import to_bytes


@pytest.mark.parametrize("release", RELEASES)
def test_operators(release):
    old, graph = GRAPHS[f"operators-{release}"], load_file(f"operators-{release}")
    assert str(graph.version) == "1.0.0"
    assert_results(tosa_ref.run(graph, old.inputs, target=tosa_ref.Target(spec="1.0")), old)
    assert to_bytes(load_json(old)) == to_bytes(graph)


@pytest.mark.parametrize("release", RELEASES)
def test_arms_model_runs_the_upgraded_operators(release, arm, tmp_path):
    old, graph = GRAPHS[f"operators-{release}"], load_file(f"operators-{release}")
    code, results = arm.run(graph, stored_inputs(graph, old), tmp_path)
    assert code == 0
    views = {"BF16": ml_dtypes.bfloat16, "UINT8": np.uint8, "UINT16": np.uint16}
    for name, (dtype, _) in old.expected.items():
        results[name] = results[name].view(views.get(dtype, results[name].dtype))
    assert_results(results, old)


def test_no_operator_is_left_out():
    tested = {operator["op"] for old in GRAPHS.values() for operator in old.block["operators"]}
    assert set(SCHEMA.enums["Op"].values()) - tested == {"UNKNOWN", "RESERVED"}


@pytest.mark.parametrize(("release", "local"), [("0.50", False), ("0.80", False), ("0.80.1", True)])
def test_local_bound_is_not_confused_with_the_accumulator_in_its_slot(release, local):
    operators = load_file(f"operators-{release}").main.operators
    assert next(o for o in operators if o.op == "CONV2D").attributes["local_bound"] is local


@pytest.mark.parametrize("release", ["0.60", "0.80", "0.80.1"])
def test_custom(release):
    expected = {"operator_name": "twice", "domain_name": "acme", "implementation_attrs": b"\1\2"}
    for graph in load_file(f"custom-{release}"), load_json(GRAPHS[f"custom-{release}"]):
        assert graph.main.operators[0].attributes == expected


def test_an_int48_result_of_fully_connected_keeps_the_convolutions_rank():
    (result,) = tosa_ref.run(load_file("wide-0.80"), GRAPHS["wide-0.80"].inputs).values()
    assert result.tolist() == [[[[2**40 + 11000]]]]


def test_an_unknown_batch_size():
    old = GRAPHS["dynamic-0.80"]
    assert_results(tosa_ref.run(load_file("dynamic-0.80"), old.inputs), old)


def test_a_shape_that_depends_on_the_inputs_is_left_to_the_draft_of_1_1():
    old = Old(900)
    x = old.input("INT8", [1, 2], shape=[-1])
    size = old.op("DIM", [x], old.declare("SHAPE", [1]), "Axis", axis=0)
    old.op("TILE", [x, size], old.result("y", "INT8", [1, 2, 1, 2], shape=[-1]))
    graph = load_json(old)
    assert str(graph.version) == "1.1.0-draft"
    assert [(o.op, o.attributes) for o in graph.main.operators] == [
        ("DIM", {"axis": 0}),
        ("TILE", {}),
    ]
    assert_results(tosa_ref.run(graph, old.inputs), old)


def test_new_tensors_do_not_take_the_names_of_old_ones():
    old = Old(801)
    old.op("MUL", [("INT32", [6]), ("INT32", [4])], ("INT32", [12]), "Mul", shift=1)
    taken = f"{old.block['outputs'][0]}_shift"
    old.block["tensors"][0]["name"] = taken
    old.block["inputs"][0] = old.block["operators"][0]["inputs"][0] = taken
    assert_results(tosa_ref.run(load_json(old), list(old.inputs.values())), old)


@pytest.mark.parametrize(
    ("operator", "fields", "message"),
    [
        (("CAST", [("UINT8", [200])], ("INT32", [200])), {}, "CAST #0.*not take unsigned"),
        (("NEGATE", [("INT8", [1])], ("INT8", [1]), "Negate"), {"input1_zp": 128}, "input1_zp 128"),
        (
            ("NEGATE", [("FP32", [1])], ("FP32", [1]), "Negate"),
            {"input1_zp": 1},
            "NEGATE #0 before",
        ),
        (("CLAMP", [("FP32", [1])], ("FP32", [1])), {}, "lacks its attribute"),
        (("TABLE", [("INT8", [1])], ("INT8", [1]), "Table"), {"table": [300] * 256}, "table 300"),
        (("MATMUL", [("FP32", [[[1]]])], ("FP32", [[[1]]])), {}, "needs 2 inputs"),
        (("TILE", ["absent"], ("FP32", [1]), "Tile"), {"multiples": [1]}, "'absent'"),
        (("RESERVED", [("FP32", [1])], ("FP32", [1])), {}, "not a TOSA operator"),
    ],
)
def test_an_illegal_graph_stays_illegal(operator, fields, message):
    old = Old(801)
    old.op(*operator, **fields)
    with pytest.raises(IllegalGraphError, match=message):
        tosa_ref.run(load_json(old), old.inputs)


@pytest.mark.parametrize(
    ("mode", "stride", "offset"),
    [
        ("BILINEAR", 0.70712345, 0),
        ("NEAREST", 1, 0.49999997),  # near enough to 1/2, but on the other side of the tie
    ],
)
def test_a_float_stride_that_no_scale_gives_is_refused(mode, stride, offset):
    old = Old(300)
    resize_030(old, image("FP32", [[0, 9]]), image("FP32", [[0]]), mode, stride, offset)
    with pytest.raises(UnsupportedError, match="samples the same points"):
        load_json(old)


def test_padding_that_leaves_only_the_bias_is_refused():
    old = Old(300)
    operands = [image("FP32", [[1, 2]]), image("FP32", [[1]]), ("FP32", [0])]
    fields = {"out_pad": [0, 0, 1, 1], "stride": [1, 2], "output_shape": [1, 1, 1, 1]}
    old.op("TRANSPOSE_CONV2D", operands, image("FP32", [[0]]), "TransposeConv", **fields)
    with pytest.raises(UnsupportedError, match="leaves no known part"):
        load_json(old)
