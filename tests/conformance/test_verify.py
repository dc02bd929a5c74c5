"""Each rule at its limit. The limits are worked by hand from the specification."""

import gc
import math
import weakref

import ml_dtypes
import numpy as np
import pytest

import tosa_ref
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.judge.metadata import compliance_metadata
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.ops.numerics import CHUNK

F32, BF16, E4M3 = np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
INF, NAN, ULP = math.inf, math.nan, 2.0**-23


def graph_of(function, *arrays):
    b = tosa_ref.Builder()
    inputs = [b.input(f"x{i}", array.shape, array.dtype) for i, array in enumerate(arrays)]
    return b.build({"y": function(b.tosa, *inputs)})


def verdict(function, inputs, result, **options):
    return tosa_ref.verify(graph_of(function, *inputs), inputs, [result], **options)


def plain(name, **attributes):
    return lambda tosa, *inputs: getattr(tosa, name)(*inputs, **attributes)


def above(value, steps=1):
    return (np.array([value], F32).view(np.int32) + steps).view(F32).item()


# The operator, its type and operands, results that conform, and results that do not.
ELEMENTWISE = [
    ("add", F32, [1, ULP / 2], [1, 1 + ULP], [1 - ULP / 2, 1 + 2 * ULP]),
    ("add", F32, [1, ULP / 4], [1], [1 + ULP, NAN, INF]),
    ("add", BF16, [1, 1], [2, 2 + 2**-6, 2 - 2**-6], [2 + 2**-5]),
    ("add", F32, [3e38, 3e38], [INF], [3.4028235e38, NAN, -INF]),
    ("add", F32, [INF, -INF], [NAN, -NAN], [INF, 0]),
    ("mul", F32, [2.0**-100, 2.0**-30], [2.0**-130, 0, -0.0], [2.0**-131]),
    ("mul", F32, [2.0**-130, 2.0**100], [2.0**-30, 0], [2.0**-31]),  # the input may be flushed
    ("reciprocal", F32, [1], [1 + ULP, 1 - ULP], [1 + 2 * ULP, 1 - 1.5 * ULP]),
    ("reciprocal", F32, [-INF], [-0.0], [0.0]),
    ("negate", F32, [0.0], [-0.0], [0.0]),
    ("abs", F32, [-0.0], [0.0], [-0.0]),
    ("rsqrt", F32, [1], [1 + 2 * ULP], [1 + 3 * ULP]),
    ("maximum", F32, [0.0, -0.0], [0.0, -0.0], [1e-45]),
    ("erf", F32, [10], [1 + 5 * ULP], [1 + 6 * ULP]),
    # e * (3 + 2) * 2^-23 is 6.8 ulp, and the nearest fp32 is 0.35 ulp below e.
    ("exp", F32, [1], [above(math.e, 7), above(math.e, -6)], [above(math.e, 8), above(math.e, -7)]),
    ("exp", F32, [INF], [INF], [1.0, NAN]),
    ("log", F32, [1], [ULP / 2, -ULP / 2], [above(ULP / 2)]),
    ("log", F32, [0], [-INF], [NAN, -3e38]),
    ("tanh", F32, [2.0**-40], [ULP / 2], [ULP]),
    ("sigmoid", F32, [40], [1 + 82 * ULP], [1 + 83 * ULP]),
    ("cos", F32, [1], [math.cos(1) + 1.99 * 2**-11.5], [math.cos(1) + 2.01 * 2**-11.5]),
    ("sin", F32, [1], [math.sin(1) - 1.99 * 2**-11.5], [math.sin(1) - 2.01 * 2**-11.5]),
    # mul_err is 0.55 * 2^-23, and exp_err a little over 3 * 2^-23.
    ("pow", F32, [1, 1], [1 + 3 * ULP], [1 + 4 * ULP]),
    ("pow", F32, [5, 0], [1], [1 + ULP]),
]


@pytest.mark.parametrize(("op", "dtype", "operands", "good", "bad"), ELEMENTWISE)
def test_elementwise_rules(op, dtype, operands, good, bad):
    inputs = [np.array([operand], dtype) for operand in operands]
    passes = [bool(verdict(plain(op), inputs, np.array([r], dtype))) for r in good + bad]
    assert passes == [True] * len(good) + [False] * len(bad)


def test_version_1_0_is_tighter_for_bf16():
    one, result = np.ones(1, BF16), np.array([2 + 2**-6], BF16)
    assert verdict(plain("add"), [one, one], result)
    assert not verdict(plain("add"), [one, one], result, spec="1.0")


@pytest.mark.parametrize(
    ("source", "dtype", "good", "bad"),
    [
        (F32(1 + 0.9 * 2**-10), np.float16, [1, 1 + 2**-10], [1 + 2**-9]),
        (F32(1 + 0.4 * 2**-10), np.float16, [1], [1 + 2**-10]),
        (np.int32(4099), np.float16, [4100], [4096]),  # an integer may not be truncated
        (F32(-1e-10), np.float16, [-0.0], [0.0]),
        (F32(0.0), E4M3, [0.0], [-0.0]),
        (F32(1000), E4M3, [NAN], [448]),
        (F32(2.0**-8), E4M3, [2.0**-8], [0]),  # fp8 subnormals may not be flushed
    ],
)
def test_cast_rules(source, dtype, good, bad):
    cast, inputs = plain("cast", dtype=dtype), [np.array([source])]
    passes = [bool(verdict(cast, inputs, np.array([r], F32).astype(dtype))) for r in good + bad]
    assert passes == [True] * len(good) + [False] * len(bad)


def test_subnormal_inputs_are_all_flushed_or_none():
    inputs = [np.full(2, 2.0**-130, F32), np.full(2, 2.0**100, F32)]
    assert verdict(plain("mul"), inputs, np.zeros(2, F32)).flushed == ("fp32",)
    assert not verdict(plain("mul"), inputs, np.array([0, 2.0**-30], F32))
    tiny = [np.array([1e-40], F32), np.zeros(1, F32)]
    assert verdict(plain("equal"), tiny, np.array([True]))


@pytest.mark.parametrize(("spec", "roundings"), [(None, 6 * 5), ("1.0", 2 * 5)])
def test_dot_product_bound(spec, roundings):
    # KS is 4, so ksb is 5. The bound is 4, and one rounding of it is 2^-22.
    inputs = [np.array([[[1, -1, 1, -1]]], F32), np.ones((1, 4, 1), F32)]
    limit = roundings * 2.0**-22
    assert verdict(plain("matmul"), inputs, np.full((1, 1, 1), limit, F32), spec=spec)
    assert not verdict(plain("matmul"), inputs, np.full((1, 1, 1), above(limit), F32), spec=spec)


@pytest.mark.parametrize("local_bound", [False, True])
def test_a_convolution_is_bounded_by_its_largest_input_unless_local(local_bound):
    def conv(tosa, x):
        return tosa.conv2d(x, np.ones((1, 1, 1, 1), F32), [0], local_bound=local_bound)

    x = np.array([1, 2**20], F32).reshape(1, 1, 2, 1)
    assert bool(verdict(conv, [x], x + F32([[0.5], [0]]))) != local_bound


def test_padding_may_be_multiplied_by_an_infinite_weight():
    def conv(tosa, x):
        return tosa.conv2d(x, F32([INF, 1]).reshape(1, 1, 2, 1), [0], pad=(0, 0, 1, 0))

    x = np.ones((1, 1, 1, 1), F32)
    assert verdict(conv, [x], x) and verdict(conv, [x], x * NAN)


@pytest.mark.parametrize("op", ["fft2d", "rfft2d"])
@pytest.mark.parametrize("shape", [(2, 4, 8), (1, 8, 2), (1, 1, 1)])
def test_fourier_bounds_are_the_sums_of_magnitudes(op, shape):
    parts = list(np.random.default_rng(0).normal(size=(1 + (op == "fft2d"), *shape)).astype(F32))
    b = tosa_ref.Builder()
    inputs = [b.input(f"x{i}", shape, "fp32") for i in range(len(parts))]
    graph = b.build(getattr(b.tosa, op)(*inputs, local_bound=True))
    _, bounds = tosa_ref.SubgraphTraverser(graph, precise=True).run_with_bounds(parts)
    for output, bound in enumerate(bounds.values()):
        for n, oy, ox in np.ndindex(bound.shape):
            total = 0.0
            for part, iy, ix in np.ndindex(len(parts), *shape[1:]):
                angle = 2 * math.pi * (iy * oy / shape[1] + ix * ox / shape[2])
                weight = math.cos(angle) if part == output else math.sin(angle)
                total += abs(float(parts[part][n, iy, ix]) * weight)
            assert bound[n, oy, ox] == pytest.approx(total, abs=1e-12)


def test_statistics_apply_only_to_the_data_sets_of_appendix_a():
    x = np.ones((1000, 1), F32)
    total = plain("reduce_sum", axis=1)

    def judged(errors, s):
        info = {"ksb": 2, "abs_bound": 12, "variance_error_bound": 3.2} | ({"s": s} if s else {})
        entry = {"mode": "DOT_PRODUCT", "dot_product_info": info}
        return verdict(total, [x], x + F32(errors * 2.0**-24), compliance={"y": entry})

    noisy = np.resize([4, -4], (1000, 1))  # a variance of 16
    biased = np.resize([2, 0], (1000, 1))  # of 2, but the sum of 1000 is over sqrt(32000)
    assert judged(noisy, None) and judged(biased, 2)
    assert "variance" in str(judged(noisy, 2)) and not judged(noisy, 2)
    assert "biased" in str(judged(biased, 3)) and not judged(biased, 3)


def test_reduce_product_bound():
    x, product = np.ones((1, 8), F32), plain("reduce_product", axis=1)
    assert verdict(product, [x], F32([[1 + 4 * ULP]]))
    assert not verdict(product, [x], F32([[1 + 5 * ULP]]))


def test_bilinear_resize_is_bounded_by_its_largest_input():
    def resize(mode):
        return lambda tosa, x: tosa.resize(x, [1, 1, 1, 1], [0, 0], [0, 0], mode=mode)

    x = F32([0, 100]).reshape(1, 1, 2, 1)
    assert verdict(resize("BILINEAR"), [x], x + F32(0.59))
    assert not verdict(resize("BILINEAR"), [x], x + F32(0.61))
    assert not verdict(resize("NEAREST_NEIGHBOR"), [x], x + F32(0.001))


@pytest.mark.parametrize(("mode", "good"), [("INEXACT_ROUND", [127, 128]), ("SINGLE_ROUND", [128])])
def test_inexact_rescale_may_round_a_tie_either_way(mode, good):
    def halve(tosa, x):
        options = {"rounding_mode": mode, "output_unsigned": True}
        return tosa.rescale(x, 1 << 30, 31, dtype="int8", **options)

    passes = [r for r in range(256) if verdict(halve, [np.int16([255])], np.uint8([r]))]
    assert passes == good


def test_an_exact_graph_of_many_operators_needs_no_metadata():
    def chain(tosa, x):
        return tosa.mul(tosa.abs(tosa.add(x, x)), 3)

    x = np.int32([1, -2, 3])
    assert verdict(chain, [x], np.int32([6, 12, 18]))
    failed = verdict(chain, [x], np.int32([6, 13, 28])).judgements[0]
    assert failed.failures == 2
    assert failed.worst == [((2,), 28, 18, 0), ((1,), 13, 12, 0)]


def test_the_rule_follows_an_inexact_result_through_data_movement():
    def moved(tosa, x):
        return tosa.reverse(tosa.pad(tosa.reciprocal(tosa.abs(x)), [1, 0], 1.0), axis=0)

    x = F32([-1, 2])
    assert verdict(moved, [x], F32([0.5, 1 + ULP, 1]))
    assert not verdict(moved, [x], F32([0.5, 1, 1 + ULP]))  # the padding is exact


def test_the_rule_is_that_of_the_branch_taken():
    def branch(tosa, condition, x):
        return tosa.cond_if(condition, [x], tosa.reciprocal, tosa.abs)[0]

    one, near = F32([1]), F32([1 + ULP])
    assert verdict(branch, [np.array(True), one], near)
    assert not verdict(branch, [np.array(False), one], near)


def test_exact_blocks_do_not_share_the_rule_of_a_cast():
    b, dtype = tosa_ref.Builder(), "bs32_fp8ue8m0_fp4e2m1"
    cast, exact = b.tosa.cast(b.input("x", (32,), "fp32"), dtype=dtype), b.input("z", (32,), dtype)
    graph, inputs = b.build([b.tosa.concat([cast, exact], axis=0)]), [np.ones(32, F32)] * 2
    assert tosa_ref.verify(graph, inputs, tosa_ref.run(graph, inputs)).ruling == "consistent"


def test_flushing_may_lead_to_the_other_branch():
    def branch(tosa, x):
        return tosa.cond_if(tosa.greater(x, 0), [x], tosa.abs, lambda v: tosa.exp(tosa.exp(v)))[0]

    tiny = F32([1e-40])
    assert verdict(branch, [tiny], tiny)
    assert verdict(branch, [tiny], F32([math.e])).flushed == ("fp32",)
    assert not verdict(branch, [tiny], F32([77]))


def test_the_operand_of_a_cast_stays_exact():
    b, x = tosa_ref.Builder(), F32([1.5])
    value = b.input("x", (1,), "fp32")
    graph = b.build([b.tosa.cast(value, dtype="fp16"), b.tosa.reverse(value, axis=0)])
    assert tosa_ref.verify(graph, [x], [np.float16(x), x])
    assert not tosa_ref.verify(graph, [x], [np.float16(x), x - F32(ULP)])


@pytest.mark.parametrize(
    ("ops", "good", "bad"),
    [
        ("maximum reciprocal", [INF, -INF], [0, 3e38, -3e38, NAN]),
        ("maximum negate identity rsqrt", [INF, -INF], [1]),
        ("maximum tanh", [0.0, -0.0], [1e-45]),
        ("maximum negate", [0.0, -0.0], [1e-45]),
        ("maximum cast", [0.0, -0.0], [1]),
        ("maximum abs", [0.0], [-0.0]),
        ("maximum log", [-INF], [INF]),
        ("maximum abs reciprocal", [INF], [-INF]),
        ("negate reciprocal", [INF], [-INF]),
    ],
)
def test_a_zero_whose_sign_is_free_may_give_either_result(ops, good, bad):
    def chain(tosa, x):
        for op in ops.split():
            options = {"maximum": {"input2": 0.0}, "cast": {"dtype": dtype}}.get(op, {})
            x = getattr(tosa, op)(x, **options)
        return x

    dtype = np.float16 if "cast" in ops else F32
    passes = [bool(verdict(chain, [F32([-0.0])], dtype([result]))) for result in good + bad]
    assert passes == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (np.ones((1, 2)), "type"),
        (np.ones((1, 2), np.int32), "type"),
        (np.ones(2, F32), "shape"),
        (np.ones((1, 2), ">f4"), ""),
    ],
)
def test_a_result_is_never_rounded_or_reshaped(result, cause):
    assert verdict(plain("abs"), [np.ones((1, 2), F32)], result).judgements[0].cause == cause


def test_metadata_sets_the_limits_and_is_written_as_arm_has_it():
    one = [F32([1])]
    graph = graph_of(plain("reciprocal"), *one)
    entries = compliance_metadata(Reference(TestCase.of(graph, one)).expectations)["tensors"]
    assert entries == {
        "y": {"mode": "ULP", "data_type": "FP32", "shape": [1], "ulp_info": {"ulp": 1}}
    }
    entries["y"]["ulp_info"]["ulp"] = 3
    assert tosa_ref.verify(graph, one, [F32([1 + 3 * ULP])], compliance=entries)
    assert not tosa_ref.verify(graph, one, [F32([1 + 3 * ULP])], compliance=entries, spec="1.0")


def test_a_tensor_of_many_chunks_is_judged_as_one():
    """1 + 0.25 ulp allows only 1, at half the error allowed. 1 + 0 has no error."""
    a, b = np.ones((3, CHUNK), F32), np.zeros((3, CHUNK), F32)
    b[1, 5] = ULP / 4
    assert verdict(plain("add"), [a, b], a).judgements[0].share == 0.5
    wrong = a.copy()
    wrong[0, 1], wrong[2, -1] = 1 + ULP, 1 + 3 * ULP
    (judgement,) = verdict(plain("add"), [a, b], wrong).judgements
    assert (judgement.failures, judgement.share) == (2, 6)
    assert [element.position for element in judgement.worst] == [(2, CHUNK - 1), (0, 1)]


def test_a_graph_without_outputs_cannot_pass():
    graph = graph_of(lambda tosa, x: tosa.abs(x), F32([1]))
    graph.main.outputs = ()
    with pytest.raises(tosa_ref.InputError, match="has no outputs to judge"):
        tosa_ref.verify(graph, [F32([1])], [])


def test_the_worst_of_many_failures_come_from_any_part_and_the_first_of_equals_wins():
    x = np.zeros(3 * CHUNK, np.int32)
    result = np.ones_like(x)
    result[[2 * CHUNK + 5, CHUNK, 2 * CHUNK]] = 9, 7, 7
    (judgement,) = verdict(plain("abs"), [x], result).judgements
    assert judgement.failures == x.size
    worst = [index for (index,), *_ in judgement.worst]
    assert worst == [2 * CHUNK + 5, CHUNK, 2 * CHUNK, 0, 1]


def test_a_reference_is_freed_as_soon_as_it_is_dropped():
    x = np.ones(4, F32)
    reference = Reference(TestCase.of(graph_of(plain("exp"), x), [x]))
    values = weakref.ref(reference.expectations["y"].reference)
    gc.disable()
    try:
        del reference
        assert values() is None
    finally:
        gc.enable()
