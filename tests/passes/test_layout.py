import numpy as np
import pytest

import tosa_ref
from tests.passes.random_graphs import (
    assert_identical,
    assert_same_results,
    capturing_graph,
    make_dynamic,
    ops,
    random_graph,
    transposes,
)
from tosa_ref import Builder, InputError, SubgraphTraverser, Target
from tosa_ref.passes import optimize

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def pool(b, x, kernel=(1, 1)):
    """An operator that demands NHWC, applied to NCHW data."""
    y = b.tosa.max_pool2d(b.tosa.transpose(x, perms=TO_NHWC), kernel=kernel)
    return b.tosa.transpose(y, perms=TO_NCHW)


def between_pools(function, shape=(2, 3, 4, 5)):
    b = Builder()
    return b.build({"y": pool(b, function(b.tosa, pool(b, b.input("x", shape, "fp32"))))})


def checked(graph):
    result = optimize(graph).graph
    assert_same_results(graph, result)
    return result


RAMP = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "function",
    [
        lambda t, x: t.add(t.tanh(x), t.sigmoid(x)),
        lambda t, x: t.mul(x, RAMP),
        lambda t, x: t.add(x, RAMP[:1, :, :1, :1]),
        lambda t, x: t.sub(x, t.reduce_max(x, axis=1)),
        lambda t, x: t.concat([x, t.reverse(x, axis=3)], axis=1),
        lambda t, x: t.pad(x, [0, 0, 1, 2, 3, 4, 5, 6], 7.0),
        lambda t, x: t.slice(x, [0, 1, 2, 1], [1, 2, 2, 3]),
        lambda t, x: t.tile(x, [1, 2, 3, 1]),
        lambda t, x: t.reshape(t.abs(t.reshape(t.tanh(x), [1, *x.shape])), x.shape),
    ],
)
def test_transposes_cancel_through(function, batch):
    result = checked(between_pools(function, (batch, 3, 4, 5)))
    assert ops(result).count("TRANSPOSE") == 2
    assert ops(result)[0] == ops(result)[-1] == "TRANSPOSE"


def test_argmax_drops_its_axis():
    b = Builder()
    x = b.tosa.transpose(b.input("x", (2, 3, 4, 5), "fp32"), perms=TO_NCHW)
    result = checked(b.build({"y": b.tosa.argmax(x, axis=1)}))
    assert ops(result) == ["ARGMAX"]
    assert result.main.operators[0].attributes["axis"] == 3


def classifier(batch):
    b = Builder()
    x = pool(b, b.tosa.tanh(pool(b, b.input("x", (batch, 3, 4, 5), "fp32"))), kernel=(4, 5))
    return b.build({"y": b.tosa.reshape(x, [batch, 3])})


@pytest.mark.parametrize("batch", [1, 2])
def test_flatten_after_global_pooling_needs_no_transpose(batch):
    assert ops(checked(classifier(batch))) == [
        *("TRANSPOSE", "MAX_POOL2D", "TANH", "MAX_POOL2D", "RESHAPE")
    ]


def test_an_unknown_batch_is_not_taken_for_one():
    graph = make_dynamic(classifier(7), 7)
    result = optimize(graph).graph
    assert transposes(result)[0] == 1
    assert result.inputs[0].shape == (-1, 3, 4, 5)
    assert_same_results(graph, result, [RAMP])
    b = Builder()
    graph = b.build({"y": b.tosa.transpose(b.input("x", (7, 3), "fp32"), perms=(1, 0))})
    assert_same_results(make_dynamic(graph, 7), optimize(graph).graph, [RAMP.reshape(-1, 3)])


def test_several_unknown_sizes():
    graph = make_dynamic(between_pools(lambda t, x: t.tanh(x), (1, 3, 7, 7)), 7)
    result = optimize(graph).graph
    assert transposes(result)[0] == 2
    assert_same_results(graph, result, [RAMP[:1]])


def test_a_transpose_does_not_move_to_wider_data():
    b = Builder()
    x = b.tosa.transpose(b.input("x", (4, 5), "int8"), perms=(1, 0))
    assert ops(checked(b.build({"y": b.tosa.cast(x, dtype="int32")}))) == ["TRANSPOSE", "CAST"]


def test_one_transpose_does_not_become_two_smaller_ones():
    b = Builder()
    x = b.tosa.transpose(b.input("x", (9, 9), "fp32"), perms=(1, 0))
    graph = b.build([b.tosa.slice(x, [i, 0], [2, 3]) for i in range(2)])
    assert transposes(checked(graph)) == (1, 324)


def test_a_transpose_does_not_move_to_a_type_that_the_target_lacks():
    b = Builder()
    x = b.tosa.transpose(b.input("x", (4, 5), "fp32"), perms=(1, 0))
    result = checked(b.build({"y": b.tosa.cast(x, dtype="int8")}))
    SubgraphTraverser(result, target=Target(profiles="PRO-FP"))
    assert ops(result) == ["TRANSPOSE", "CAST"]


def test_a_large_constant_wanted_in_two_layouts_is_stored_once():
    b = Builder()
    weights = b.const(RAMP)
    y = b.tosa.max_pool2d(b.input("x", (2, 3, 4, 5), "fp32"), kernel=(1, 1))
    turned = b.tosa.transpose(weights, perms=TO_NHWC)
    z = b.tosa.max_pool2d(turned, kernel=(1, 1))
    graph = b.build(
        {"y": b.tosa.add(y, weights), "z": b.tosa.add(z, b.input("w", z.shape, "fp32"))}
    )
    assert len(tosa_ref.to_bytes(checked(graph))) < len(tosa_ref.to_bytes(graph)) + RAMP.nbytes / 2


def test_outputs_that_turn_out_equal_keep_their_names():
    b = Builder()
    x = b.input("x", (2, 3), "fp32")
    back = [b.tosa.transpose(b.tosa.transpose(x, perms=(1, 0)), perms=(1, 0)) for _ in "yz"]
    assert ops(checked(b.build(dict(zip("yz", back, strict=True))))) == ["IDENTITY"] * 2


def test_captured_tensors_keep_their_layout():
    graph, x = capturing_graph(), np.float32([[1, -2, 3], [4, 5, -6]])
    result = optimize(graph, free_boundary=True)
    given = x.transpose(result.layouts.get("x", (0, 1)))
    y = tosa_ref.run(result.graph, [given, [True]])["y"]
    assert y.transpose(result.layouts.get("y", (0, 1))).tolist() == [[-1, 2], [0, 3], [1, 4]]


def test_bodies_are_optimized():
    b = Builder()
    x, flag = b.input("x", (2, 3, 4, 5), "fp32"), b.input("flag", (1,), "bool")
    (y,) = b.tosa.cond_if(flag, [x], lambda v: pool(b, b.tosa.abs(pool(b, v))), b.tosa.abs)
    assert transposes(checked(b.build({"y": y})))[0] == 2


def test_a_variable_is_read_before_it_is_written():
    b = Builder()
    state = b.variable("state", (2, 3), "fp32", RAMP[:, :, 0, 0])
    old = b.tosa.transpose(state, perms=(1, 0))
    b.assign(state, b.input("x", (2, 3), "fp32"))
    checked(b.build({"y": b.tosa.abs(old)}))


def test_the_boundary_on_request():
    graph = between_pools(lambda t, x: t.tanh(x))
    expected = tosa_ref.run(graph, [RAMP / 100])["y"].transpose(TO_NHWC)
    for options in {"layouts": {"x": TO_NHWC, "y": TO_NHWC}}, {"free_boundary": True}:
        result = optimize(graph, **options)
        assert result.layouts == {"x": TO_NHWC, "y": TO_NHWC}
        assert ops(result.graph) == ["MAX_POOL2D", "TANH", "MAX_POOL2D"]
        results = tosa_ref.run(result.graph, [RAMP.transpose(TO_NHWC) / 100])
        assert_identical(results, {"y": expected})


@pytest.mark.parametrize("seed", range(60))
def test_the_mapping_describes_the_new_boundary(seed):
    graph, rng = random_graph(seed, 15), np.random.default_rng(seed)
    chosen = (t for t in (*graph.inputs, *graph.outputs) if rng.random() < 0.5)
    layouts = {tensor.name: tuple(rng.permutation(tensor.rank)) for tensor in chosen}
    result = optimize(graph, layouts=layouts, free_boundary=seed % 2 == 0)
    for name, perms in layouts.items():
        assert result.layouts.get(name, tuple(sorted(perms))) == perms

    def turned(values):
        return {n: v.transpose(result.layouts.get(n, range(v.ndim))) for n, v in values.items()}

    inputs = SubgraphTraverser(graph).random_inputs(seed)
    expected = turned(tosa_ref.run(graph, inputs))
    assert [t.shape for t in result.graph.inputs] == [v.shape for v in turned(inputs).values()]
    assert_identical(tosa_ref.run(result.graph, turned(inputs)), expected)


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        ({"z": (1, 0)}, "'z' is not one of the inputs and outputs"),
        ({"x": (0, 0)}, r"\[0,0\] is not an order of the axes of 'x'"),
        ({"x": (1, 0)}, "TRANSPOSE of int48"),
    ],
)
def test_a_boundary_that_cannot_be(layouts, message):
    b = Builder()
    graph = b.build({"y": b.tosa.identity(b.input("x", (2, 3), "int48"))})
    with pytest.raises(InputError, match=message):
        optimize(graph, layouts=layouts)


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("nan_mode", ["PROPAGATE", "IGNORE"])
@pytest.mark.parametrize("op", ["reduce_max", "reduce_min", "maximum", "minimum"])
def test_signed_zeros_do_not_depend_on_the_layout(op, nan_mode, dtype):
    b = Builder()
    values = np.random.default_rng(0).choice([0.0, -0.0], (67, 67))
    x = b.tosa.transpose(b.input("x", (67, 67), dtype), perms=(1, 0))
    x = b.tosa.pad(x, [0] * 4)  # a copy, so that the order in memory differs after the pass too
    operands, axis = ([x], {"axis": 1}) if "reduce" in op else ([x, b.const(values, dtype)], {})
    y = getattr(b.tosa, op)(*operands, nan_mode=nan_mode, **axis)
    graph = b.build({"y": b.tosa.transpose(y, perms=(1, 0))})
    assert_same_results(graph, optimize(graph).graph, [values])


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_sums_that_cancel_do_not_depend_on_whether_an_operand_was_folded(rows):
    b, rng = Builder(), np.random.default_rng(0)
    weights = rng.choice([1e20, -1e20, 1.0, 3.0], (1, 33, 200))
    turned = b.tosa.transpose(b.const(weights, "fp32"), perms=(0, 2, 1))
    graph = b.build({"y": b.tosa.matmul(b.input("x", (1, rows, 200), "fp32"), turned)})
    assert_same_results(graph, optimize(graph).graph, [np.ones((1, rows, 200), np.float32)])
