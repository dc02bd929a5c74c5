"""What ONNX's node tests do not try. Expected values are NumPy's, or worked by hand."""

import numpy as np
import pytest

import tosa_ref
from tests.importers.onnx.models import model_of, result_of, text_model
from tosa_ref import UnpredictableError

f32 = np.float32


def run(graph, *inputs):
    return list(tosa_ref.run(tosa_ref.load(text_model(graph)), inputs).values())


@pytest.mark.parametrize(
    ("nodes", "function"),
    [
        ("q = Div(a, b) y = Floor(q)", lambda a, b: np.floor(a / b)),
        ("q = Div(a, b) n = Neg(q) y = Ceil(n)", lambda a, b: np.ceil(-(a / b))),
        ("q = Div(a, b) y = Cast<to=7>(q)", lambda a, b: (a / b).astype(int)),
        ("s = Mul(b, b) r = Sqrt(s) y = Equal(r, b)", lambda a, b: np.sqrt(b * b) == b),
        ("q = Div(b, b) l = Log(q) y = Floor(l)", lambda a, b: 0 * b),
        ("q = Div(b, b) y = ArgMin<keepdims=0>(q)", lambda a, b: 0),
        ("q = Div(b, b) y = ThresholdedRelu<alpha=0.99999994>(q)", lambda a, b: b / b),
        ("q = Div(b, b) m = Neg(q) y = Pow(m, q)", lambda a, b: -b / b),
        (
            "q = Mean(b, b, b, b, b, b, b) y = Floor(q)",
            lambda a, b: np.floor(sum([b] * 7) / f32(7)),
        ),
    ],
)
def test_what_feeds_a_rounding_is_rounded_as_in_onnx(nodes, function):
    b = np.concatenate([np.arange(1, 1001), np.arange(1, 1001) / 10]).astype(f32)
    a = b * np.arange(1, 51, dtype=f32)[:, None]
    (y,) = run(f"(float[50,2000] a, float[2000] b) => (float[?] y) {{ {nodes} }}", a, b)
    np.testing.assert_array_equal(y, function(a, b))


@pytest.mark.parametrize(
    ("node", "shape", "value"),
    [
        ("GlobalAveragePool", (1, 1, 41), 1),
        ("AveragePool<kernel_shape=[41,1,1]>", (1, 1, 41, 1, 1), 1),
        ("LpNormalization<p=1>", (1,), 41),
        ("LpNormalization<p=2>", (1,), 41),
    ],
)
def test_so_is_a_division_inside_an_operator(node, shape, value):
    graph = f"(float{list(shape)} x) => (float[?] y) {{ q = {node}(x) y = Floor(q) }}"
    assert run(graph, np.full(shape, value, f32))[0].item() == 1


def test_round_also_rounds_in_precise_mode():
    x = f32([0.4, 1.5, 2.5, -2.7])
    graph = tosa_ref.load(model_of("Round", x).SerializeToString())
    assert tosa_ref.run(graph, [x], precise=True)["y0"].tolist() == [0, 2, 2, -3]


def test_an_integer_to_a_negative_power_is_rounded_towards_zero():
    bases, powers = np.array([3, -3, 1, -1, -1, 2]), np.array([-2, -1, -5, -3, -2, 3])
    assert result_of("Pow", bases, powers).tolist() == [0, 0, 1, -1, 1, 8]


def test_another_division_stays_two_operators():
    graph = tosa_ref.load(model_of("Div", np.ones(2, f32), np.ones(2, f32)).SerializeToString())
    assert [o.op for o in graph.operators() if o.inputs] == ["RECIPROCAL", "MUL"]


@pytest.mark.parametrize(
    ("op", "fitting", "expected", "beyond", "attributes"),
    [
        ("Mul", [[-65536], [32768]], -(2**31), [[65536], [32768]], {}),
        ("Mul", [[2**31 - 1], [1]], 2**31 - 1, [[65536], [65536]], {}),
        ("Pow", [[3], [19]], 3**19, [[2], [32]], {}),
        ("ReduceProd", [[1000, 1000, 1000]], 10**9, [[2048, 2048, 1024]], {}),
        ("MatMul", [[1, 2], [3, 4]], 11, [[65536, 0], [65536, 0]], {}),
        ("Cast", [f32([-2e9])], -(2 * 10**9), [f32([3e9])], {"to": 7}),
    ],
)
def test_an_int64_beyond_int32_is_never_a_result(op, fitting, expected, beyond, attributes):
    assert result_of(op, *map(np.array, fitting), **attributes).item() == expected
    with pytest.raises(UnpredictableError, match="overflow"):
        result_of(op, *map(np.array, beyond), **attributes)


@pytest.mark.parametrize(
    ("op", "function"),
    {
        "Atan": np.arctan,
        "Asin": np.arcsin,
        "Acos": np.arccos,
        "Sinh": np.sinh,
        "Cosh": np.cosh,
        "Asinh": np.arcsinh,
        "Acosh": np.arccosh,
        "Atanh": np.arctanh,
        "Expm1": np.expm1,
        "Log1p": np.log1p,
        "Softplus": lambda x: np.logaddexp(x, 0),
        "Round": np.rint,
    }.items(),
)
def test_a_function_holds_over_the_whole_range(op, function):
    magnitudes = [*np.logspace(-30, 38, 400), 0, 0.5, 0.9999, 1, 1.0001, 2.5, 89, np.inf, np.nan]
    x = f32([magnitudes, np.negative(magnitudes)])
    with np.errstate(all="ignore"):
        expected = function(x.astype(float)).astype(f32)
    np.testing.assert_allclose(result_of(op, x, opset=29), expected, 1e-6, 1e-37)


def test_a_float_remainder_is_exact_for_any_quotient():
    a, b = f32([1e30, -7.5, 41, 3e38, 1e-3]), f32([0.7, 2, 41, 1e-30, np.inf])
    np.testing.assert_array_equal(result_of("Mod", a, b, fmod=1), np.fmod(a, b))


def test_a_large_mean_does_not_cancel_the_variance():
    y = result_of("LayerNormalization", f32([9999, 10001]), constants=[f32([1, 1])], epsilon=0.0)
    assert y.tolist() == [-1, 1]
    assert result_of("MeanVarianceNormalization", f32([9999, 10001]), axes=[0]).tolist() == [-1, 1]


def test_a_shape_may_come_from_an_operator_that_makes_more_of_less():
    graph = """(float[8] x) => (float[?] y) <int64[1] two = {2}, int64[1] three = {3}> {
        shape = Tile(two, three)
        y = Reshape(x, shape)
    }"""
    assert run(graph, np.zeros(8, f32))[0].shape == (2, 2, 2)


def test_is_inf_by_way_of_float64():
    nodes = "wide = Cast<to=11>(x) y = IsInf<detect_negative=0>(wide)"
    (y,) = run(f"(float[3] x) => (bool[3] y) {{ {nodes} }}", f32([np.inf, -np.inf, 3e38]))
    assert y.tolist() == [True, False, False]


MASKED_PUT = """(float[2,2] x, bool[2] mask) => (float[2,2] y)
    <int64[2] shape = {1, 2}, float[%d] values = {%s}> {
    found = NonZero(mask)
    rows = Transpose<perm=[1,0]>(found)
    updates = Expand(values, shape)
    y = ScatterND(x, rows, updates)
}"""


def test_one_value_is_put_where_a_mask_holds():
    x, mask = f32([[1, 2], [3, 4]]), np.array([False, True])
    assert run(MASKED_PUT % (1, "7"), x, mask)[0].tolist() == [[1, 2], [7, 7]]
    with pytest.raises(tosa_ref.UnsupportedError, match="NonZero"):
        run(MASKED_PUT % (2, "7, 8"), x, mask)


def test_softmax_before_opset_13_takes_all_later_axes():
    assert (result_of("Softmax", np.zeros((1, 2, 4), f32), opset=11) == 1 / 8).all()


@pytest.mark.parametrize("equation", ["bij,bkj", "...j,...j->...", "iij,klj,klm->mi"])
def test_einsum(equation):
    inputs = f32(np.random.default_rng(0).integers(-3, 4, (equation.count(",") + 1, 2, 2, 3)))
    expected = np.einsum(equation, *inputs)
    np.testing.assert_array_equal(result_of("Einsum", *inputs, equation=equation), expected)


@pytest.mark.parametrize(
    ("attributes", "row"),
    [
        ({"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}, [0, 0, 4, 4]),
        ({"mode": "linear"}, [0, 1, 3, 4]),
    ],
)
def test_a_usual_resize_is_tosas_own(attributes, row):
    x, constants = f32([[[[0, 4]]]]), [f32([]), f32([1, 1, 1, 2])]
    graph = tosa_ref.load(
        model_of("Resize", x, constants=constants, **attributes).SerializeToString()
    )
    assert "RESIZE" in [operator.op for operator in graph.operators()]
    assert tosa_ref.run(graph, [x])["y0"].ravel().tolist() == row


def test_a_recurrence_stops_at_each_sequences_length():
    graph = """(float[3,2,1] x, int32[2] n) => (float[?] y, float[?] h)
        <float[1,1,1] one = {1}> {
        y, h = RNN<hidden_size=1, activations=["Relu"], direction="reverse">(x, one, one, "", n)
    }"""
    y, h = run(graph, f32([[1, 10], [2, 20], [3, 30]])[..., None], [3, 2])
    assert y.reshape(3, 2).tolist() == [[6, 30], [5, 20], [3, 0]] and h.ravel().tolist() == [6, 30]


def test_a_loop_whose_trips_are_an_input():
    graph = """(int64 n, float x) => (float y) {
        y = Loop<body = step (int64 i, bool c, float s) => (bool d, float t) {
            d = Identity(c)
            f = Cast<to=1>(i)
            p = Mul(f, x)
            t = Add(s, p)
        }>(n, "", x)
    }"""
    assert [run(graph, n, f32(2))[0] for n in (0, 5)] == [2, 22]


def test_an_empty_input_is_left_out():
    graph = "(float[0] past, float[2] x) => (float[2] y) { y = Concat<axis=0>(past, x) }"
    assert run(graph, f32([1, 2]))[0].tolist() == [1, 2]
