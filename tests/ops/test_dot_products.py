"""Convolutions, pools and MATMUL where their fast paths differ most from the pseudocode."""

import numpy as np
import pytest

import tosa_ref
from tests.ops.cases import Case, Draw, data, full, graph_of, run, scalar
from tests.ops.records import check
from tests.ops.records.tensor_ops import (
    CONVOLUTIONS,
    POOLS,
    convolution_case,
    convolution_sample,
    matmul_case,
    pool_sample,
)
from tests.ops.scalars import INF, NAN, Data, limits
from tosa_ref import UnpredictableError
from tosa_ref.ops import correlation, dot_product, matmul, numerics

INT8, FP32 = ("int8", "int8", "int32", "int32"), ("fp32",) * 4
INT16 = "int16", "int8", "int48", "int48"
INT_MIN, INT_MAX = limits("int32")


@pytest.fixture(params=[None, 1, 40], ids=["whole", "single", "split-rows"])
def draw(request, monkeypatch):
    """Seeded operands, with tiles of the usual size or small enough to cut them up."""
    if elements := request.param:
        monkeypatch.setattr(correlation, "_CACHED_ELEMENTS", elements)
        monkeypatch.setattr(correlation, "_LEAST_ROWS", 1)
        monkeypatch.setattr(matmul, "_TILE_ELEMENTS", elements)
        monkeypatch.setattr(matmul, "_LEAST_ROWS", 1)
        monkeypatch.setattr(dot_product, "_BLOCK_PRODUCTS", elements)
        monkeypatch.setattr(dot_product, "_LEAST_COLUMNS", 2)
        monkeypatch.setattr(numerics, "CHUNK", elements)
    return Draw(request.node.name)


@pytest.mark.parametrize("types", [INT8, INT16, FP32], ids=lambda types: types[0])
@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_convolution_of_random_geometry(draw, op, types):
    for _ in range(15):
        assert check(convolution_sample(op, draw, *types, most=4), "views")


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_convolution_skips_padding_whatever_the_weights(draw, op):
    for _ in range(20):
        case = convolution_sample(op, draw, *FP32)
        for operand in draw.sample(case.inputs[:3], 2):
            operand.values[draw.randrange(len(operand.values))] = draw.choice((INF, -INF, NAN))
        assert check(case)


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_convolution_sums_from_positive_zero(draw, op):
    for _ in range(10):
        case = convolution_sample(op, draw, *FP32, most=2)
        input, weight, bias = (operand.shape for operand in case.inputs[:3])
        zeros = {"input": full("fp32", input, -0.0), "bias": full("fp32", bias, -0.0)}
        assert check(case.but(weight=full("fp32", weight, 1), **zeros))


def test_other_sums_start_from_positive_zero(draw):
    for _ in range(20):
        n, h, c, w = draw.shape(4, 2)
        assert check(matmul_case(full("fp32", (n, h, c), -0.0), full("fp32", (n, c, w), 1)))
        case = pool_sample("AVG_POOL2D", draw, "fp32", "fp32", most=2)
        assert check(case.but(input=full("fp32", case.inputs[0].shape, -0.0)))


@pytest.mark.parametrize(("dtype", "acc_t"), [("int8", "int32"), ("fp16", "fp32")])
@pytest.mark.parametrize("op", POOLS)
def test_pool_of_random_geometry(draw, op, dtype, acc_t):
    for _ in range(25):
        case = pool_sample(op, draw, dtype, acc_t, most=6)
        values = draw.choice((draw.data, draw.edges))(dtype, case.inputs[0].shape)
        assert check(case.but(input=values), "views")


@pytest.mark.parametrize("dtype", ["int8", "int16", "fp32"])
def test_matmul_of_random_shapes(draw, dtype):
    for _ in range(15):
        n, h, c, w = draw.shape(4, 7)
        zero_points = [draw.zero_point(dtype).item for _ in range(2)]
        case = matmul_case(draw.data(dtype, (n, h, c)), draw.data(dtype, (n, c, w)), zero_points)
        assert check(case, "views")


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_bias_overflows_exactly_when_the_oracle_says(draw, op):
    outcomes = set()
    for _ in range(20):
        case = convolution_sample(op, draw, *INT8, most=2)
        margin = draw.choice((0, 100, 10_000, 1_000_000))
        bias = draw.among("int32", case.inputs[2].shape, (INT_MAX - margin, INT_MIN + margin))
        outcomes.add(check(case.but(bias=bias)))
    assert outcomes == {True, False}


def dot(op, a, b, bias=0, zero_points=(-128, 0), in_t="int8"):
    """`op`'s sum of the products of `a` and `b`, in their order. Returns one number."""
    n, b_t = len(a), in_t if op == "MATMUL" else "int8"
    if op == "MATMUL":
        case = matmul_case(Data(in_t, (1, 1, n)), Data(b_t, (1, n, 1)), zero_points)
    else:
        shapes = [(1,) * (4 if op == "CONV3D" else 3) + (n,)] * 2
        if op == "DEPTHWISE_CONV2D":
            shapes = (1, 1, n, 1), (1, n, 1, 1)
        case = convolution_case(op, *map(Data, (in_t, b_t), shapes), bias, zero_points)
    graph, arrays = graph_of(case)
    arrays[:2] = (np.reshape(x, t.shape) for x, t in zip((a, b), case.inputs, strict=False))
    (result,) = tosa_ref.run(graph, arrays, target=tosa_ref.Target(level="none")).values()
    return result.item()


def overflows():
    return pytest.raises(UnpredictableError, match=r"\[overflow\]")


DOT_PRODUCTS = (*CONVOLUTIONS, "MATMUL")


@pytest.mark.parametrize("length", [127, 258, 259, 517, 1001, 33_025])
@pytest.mark.parametrize("op", DOT_PRODUCTS)
def test_long_sums_of_the_largest_products_are_exact(op, length):
    # 255 * 255 is odd, so fp32 would lose a bit as soon as the sum passed 2^24.
    top = np.full(length, 127)
    assert dot(op, top, top, zero_points=(-128, -128)) == length * 255 * 255
    assert dot(op, top, -1 - top, zero_points=(-128, 127)) == length * 255 * -255
    a, b = np.random.default_rng(length).integers(100, 128, (2, length))
    exact = sum((x + 128) * (y + 128) for x, y in zip(a.tolist(), b.tolist(), strict=True))
    assert dot(op, a, b, zero_points=(-128, -128)) == exact


@pytest.mark.parametrize("length", [1, 3, 4, 5, 1001])
@pytest.mark.parametrize("op", DOT_PRODUCTS)
def test_int16_sums_are_exact(op, length):
    weight = 32767 if op == "MATMUL" else 127
    result = dot(op, [32767] * length, [weight] * length, zero_points=(0, 0), in_t="int16")
    assert result == length * 32767 * weight


@pytest.mark.parametrize("op", DOT_PRODUCTS)
def test_a_partial_sum_that_later_cancels_still_overflows(op):
    most = INT_MAX // (255 * 127)

    def there_and_back(count, sign):
        return dot(op, np.full(2 * count, 127), np.repeat([sign * 127, -sign * 127], count))

    for sign in 1, -1:
        assert there_and_back(most, sign) == 0
        with overflows():
            there_and_back(most + 1, sign)
    assert dot(op, np.full(4 * most, 127), np.tile([127, -127], 2 * most)) == 0


@pytest.mark.parametrize("op", DOT_PRODUCTS)
def test_a_sum_may_reach_the_least_int32_but_not_its_negation(op):
    zeros, least = np.zeros(1 << 17, int), np.full(1 << 17, -128)
    assert dot(op, zeros, least) == INT_MIN
    with overflows():
        dot(op, least, least, zero_points=(0, 0))


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_bias_cannot_hide_an_overflow(op):
    top = np.full(INT_MAX // (255 * 127) + 1, 127)
    with overflows():
        dot(op, top, top, bias=-1_000_000)


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_int48_bias_overflows(op):
    low, high = limits("int48")
    options = {"zero_points": (0, 0), "in_t": "int16"}
    assert dot(op, [2], [3], high - 6, **options) == high
    assert dot(op, [2], [-3], low + 6, **options) == low
    for weight, bias in (3, high - 5), (-3, low + 5):
        with overflows():
            dot(op, [2], [weight], bias, **options)


def test_matmul_overflows_int48():
    options, least = {"zero_points": (0, 0), "in_t": "int16"}, np.full(1 << 17, -32768)
    assert dot("MATMUL", least[1:], least[1:], **options) == (1 << 47) - (1 << 30)
    with overflows():
        dot("MATMUL", [*least, 1], [*least, -1], **options)


def test_transposed_convolution_adds_its_taps_in_the_order_of_the_kernel():
    # Forwards, the taps reach 2 * 40000 * 255 * 127, over int32; backwards, they stay within it.
    channels = 40_000
    input = full("int8", (1, 1, 3, channels), 127)

    def case(*taps):
        weight = Data("int8", (1, 1, 3, channels), [t for t in taps for _ in range(channels)])
        options = {"zero_points": (-128, 0), "out_pad": (0, 0, -2, -2)}
        return convolution_case("TRANSPOSE_CONV2D", input, weight, **options)

    assert run(case(-127, 127, 127))[0].item() == channels * 255 * 127
    with overflows():
        run(case(127, 127, -127))


def test_average_pool_overflows_on_the_way():
    def average(values):
        zero = scalar("int16")
        input = Data("int16", (1, 512, 512, 1), values.tolist())
        return run(Case("AVG_POOL2D", [input, zero, zero], kernel=(512, 512), acc_type="int32"))

    assert average(np.tile([32767, -32765], 1 << 17))[0].item() == 1
    with overflows():
        average(np.repeat([32767, -32765], 1 << 17))


def test_integer_average_rounds_as_the_reciprocal_scale_does():
    draw = Draw(0)
    for count in range(1, 50):
        operands = [draw.data("int16", (8, 1, count, 1), (-9, 9)), *[scalar("int16")] * 2]
        assert check(Case("AVG_POOL2D", operands, kernel=(1, count), acc_type="int32"))


def test_reduce_sum_overflows_exactly_when_the_oracle_says():
    draw, values = Draw(0), (INT_MAX, INT_MIN, 1 << 30, -(1 << 30), 1, -1, 0, 0, 0)
    cases = [
        Case("REDUCE_SUM", [draw.among("int32", draw.shape(2), values)], axis=draw.randrange(2))
        for _ in range(200)
    ]
    assert {check(case, "views") for case in cases} == {True, False}


def test_padding_far_larger_than_the_input_is_not_made():
    input, weight = data("fp32", [[[[2]]]]), data("fp32", [[[[3]]]])
    options = {"pad": (8192,) * 4, "stride": (8192,) * 2}
    (result,) = run(convolution_case("CONV2D", input, weight, 1, **options))
    assert result.squeeze().tolist() == [[1, 1, 1], [1, 7, 1], [1, 1, 1]]
