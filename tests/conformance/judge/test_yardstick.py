"""Outputs that have no useful bound. Right results come from NumPy's own arithmetic."""

import ml_dtypes
import numpy as np
import pytest

import tosa_ref
from tests.conformance.judge.probes import F16, F32, INF, NAN
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.judge.yardstick import Sample, measure
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BOOL, FP8E4M3, FP8E5M2, FP8UE8M0, FP16, FP32, INT32


def network(dtype="fp32", rows=16):
    """A graph of four layers, its input, and a function that runs it in NumPy."""
    random, storage = np.random.default_rng(0), tosa_ref.dtypes.as_dtype(dtype).numpy
    weights = (random.normal(size=(4, 1, 32, 32)) / 5).astype(storage)
    x = random.normal(size=(1, rows, 32)).astype(storage)
    b = tosa_ref.Builder()
    y = b.input("x", x.shape, dtype)
    for w in weights:
        y = b.tosa.matmul(y, w, dtype="fp32")
        y = b.tosa.tanh(y if dtype == "fp32" else b.tosa.cast(y, dtype=dtype))

    def run(second_layer=1.0):
        y = x
        for layer, w in enumerate(weights):
            sums = F32(y) @ F32(w) * F32(second_layer if layer == 1 else 1)
            y = np.tanh(F32(sums.astype(storage))).astype(storage)
        return y

    return b.build({"y": y}), [x], run


@pytest.mark.parametrize(("dtype", "gain"), [("fp32", 1.0001), ("fp16", 1.05), ("bf16", 1.4)])
def test_ordinary_rounding_is_consistent_and_a_layer_that_is_too_high_is_not(dtype, gain):
    graph, inputs, run = network(dtype)
    right, wrong = (tosa_ref.verify(graph, inputs, [y]) for y in (run(), run(gain)))
    assert (right.ruling, bool(right)) == ("consistent", True)
    assert (wrong.ruling, bool(wrong), wrong.ruling.exit_code) == ("doubtful", False, 3)
    assert right.judgements[0].multiple < 3 < 6 < wrong.judgements[0].multiple


def test_the_message_gives_the_multiple_and_calls_it_evidence():
    graph, inputs, run = network()
    first, second = (str(tosa_ref.verify(graph, inputs, [run(1.0001)])) for _ in range(2))
    assert first == second
    assert "times that of ordinary rounding" in first and "evidence and not proof" in first


def test_one_wrong_element_among_many_is_seen():
    graph, inputs, run = network(rows=512)
    y = run()
    y[0, 100, 7] += 5e-5  # the RMS error rises by only 4e-7
    (judgement,) = tosa_ref.verify(graph, inputs, [y]).judgements
    assert (judgement.ruling, judgement.worst[0].position) == ("doubtful", (0, 100, 7))


def test_a_small_bias_in_every_element_is_seen():
    graph, inputs, run = network(rows=512)
    (judgement,) = tosa_ref.verify(graph, inputs, [run() + F32(2.5e-6)]).judgements
    assert (judgement.ruling, judgement.failures) == ("doubtful", 0)


def test_a_wrong_small_element_does_not_hide_among_large_ones():
    graph, inputs, y = after_network(lambda t, y: t.exp(t.mul(y, 20.0)))
    right = np.exp(y * F32(20))
    assert tosa_ref.verify(graph, inputs, [right])
    assert not tosa_ref.verify(graph, inputs, [np.where(right < 1e-4, right * F32(1.5), right)])


def test_a_near_tie_excuses_only_its_own_comparison():
    graph, inputs, run = network()
    b = tosa_ref.Builder()
    y = b.call(graph, b.input("x", inputs[0].shape, "fp32"))
    limits = np.zeros_like(run())
    limits[0, 0, 0] = run()[0, 0, 0]
    graph, flags = b.build({"y": b.tosa.greater(y, limits)}), run() > limits
    for flags[0, 0, 0] in False, True:
        assert tosa_ref.verify(graph, inputs, [flags])
    flags[0, 1, 1] ^= True
    assert not tosa_ref.verify(graph, inputs, [flags])


def long_sums(terms=768):
    """The bound of each sum is 0.75 of its terms' magnitudes, which is far above the sum."""
    random = np.random.default_rng(0)
    a, w = (
        F16(random.normal(size=(1, 8, terms))),
        F16(random.normal(size=(1, terms, 8)) / terms**0.5),
    )
    b = tosa_ref.Builder()
    return b, b.tosa.matmul(b.input("a", a.shape, "fp16"), w, dtype="fp16"), a, w


@pytest.mark.parametrize("after", ["identity", "reverse", "abs"])
@pytest.mark.parametrize("terms", [768, 4096])
def test_a_bound_that_zeros_would_meet_is_not_enough(after, terms):
    b, y, a, w = long_sums(terms)
    sums = np.cumsum(a[0, :, :, None] * w, axis=1, dtype=F16)[None, :, -1]  # one by one, in fp16
    options = {"axis": 1} if after == "reverse" else {}
    graph = b.build({"y": getattr(b.tosa, after)(y, **options)})
    right = {"identity": sums, "reverse": sums[:, ::-1], "abs": abs(sums)}[after]
    assert tosa_ref.verify(graph, [a], [right]).ruling == "consistent"
    zeros = tosa_ref.verify(graph, [a], [np.zeros_like(right)])
    assert zeros.ruling == "doubtful" and "too wide to mean anything" in str(zeros)


def test_nan_is_not_ordinary_just_because_the_bound_overflows():
    b, y, a, w = long_sums()
    a *= 3000  # so that the magnitudes add up to about 53,000
    graph, nans = b.build({"y": y}), np.full(y.shape, np.nan, F16)
    assert tosa_ref.verify(graph, [a], [F16(F32(a) @ F32(w))])
    assert tosa_ref.verify(graph, [a], [nans]).ruling == "doubtful"


def test_a_sum_that_stops_growing_in_fp16_is_ordinary():
    b, x = tosa_ref.Builder(), np.ones(8000, F16)
    graph = b.build([b.tosa.reduce_sum(b.input("x", x.shape, "fp16"), axis=0)])
    assert tosa_ref.verify(graph, [x], [np.cumsum(x, dtype=F16)[-1:]])
    assert not tosa_ref.verify(graph, [x], [F16([0])])


def test_a_function_whose_bound_zeros_would_meet_says_so():
    b = tosa_ref.Builder()
    graph = b.build([b.tosa.sin(b.input("x", (1,), "fp16"))])
    texts = [str(tosa_ref.verify(graph, [F16([x])], [np.sin(F16([x]))])) for x in (1, 20)]
    assert ["too wide" in text for text in texts] == [False, True]


def test_an_infinite_input_does_not_free_every_other_result_of_a_convolution():
    b, x = tosa_ref.Builder(), F32([1, 2, np.inf]).reshape(1, 1, 3, 1)
    graph = b.build([b.tosa.conv2d(b.input("x", x.shape, "fp32"), np.ones((1,) * 4, F32), [0])])
    assert tosa_ref.verify(graph, [x], [x])
    assert tosa_ref.verify(graph, [x], [np.full_like(x, 123)]).ruling == "doubtful"


@pytest.mark.parametrize(
    ("gain", "limit", "ruling"),
    [
        (1.001, {"atol": 1e-2}, "consistent"),
        (1.001, {"atol": 1e-4}, "violates"),
        (1.001, {"rtol": 1e-4}, "violates"),
        (1.001, {"atol": 1e-4, "rtol": 10}, "consistent"),
        (1.0, {"atol": 0}, "violates"),
        (np.nan, {"atol": 1e9}, "violates"),
    ],
)
def test_a_users_limit_takes_the_place_of_the_yardstick(gain, limit, ruling):
    graph, inputs, run = network()
    assert tosa_ref.verify(graph, inputs, [run(gain)], **limit).ruling == ruling


def test_a_users_limit_can_tighten_the_specifications_but_not_widen_it():
    b = tosa_ref.Builder()
    graph, one = b.build([b.tosa.reciprocal(b.input("x", (1,), "bf16"))]), [F32([3])]
    nearest, next_, wrong = np.array([[0.333984375], [0.33203125], [0.34]], ml_dtypes.bfloat16)
    assert tosa_ref.verify(graph, one, [next_]) and tosa_ref.verify(graph, one, [nearest], atol=0)
    assert not tosa_ref.verify(graph, one, [next_], atol=1e-3)
    assert not tosa_ref.verify(graph, one, [wrong], atol=1)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_limit_must_be_a_number(value):
    graph, inputs, run = network()
    with pytest.raises(tosa_ref.InputError, match="rtol must be"):
        tosa_ref.verify(graph, inputs, [run()], rtol=value)


def test_a_graph_that_only_rounding_makes_predictable_cannot_be_judged():
    b, x = tosa_ref.Builder(), F32([2.0**-30])
    base = b.tosa.sub(b.tosa.sub(1.0, b.input("x", (1,), "fp32")), 1.0)  # 0, or else negative
    graph = b.build([b.tosa.pow(base, 2.0)])
    with pytest.raises(tosa_ref.CannotJudgeError, match="without rounding, POW"):
        tosa_ref.verify(graph, [x], [F32([0])])


def after_network(function):
    graph, inputs, run = network()
    b = tosa_ref.Builder()
    y = b.call(graph, b.input("x", inputs[0].shape, "fp32"))
    return b.build({"y": function(b.tosa, y)}), inputs, run()


def test_elements_that_overflow_do_not_set_the_scale_for_the_others():
    graph, inputs, y = after_network(lambda t, y: t.exp(t.mul(y, 600.0)))
    with np.errstate(over="ignore"):
        right = np.exp(y * F32(600))
        assert tosa_ref.verify(graph, inputs, [right])
        assert not tosa_ref.verify(graph, inputs, [right * F32(1.05)])


def test_a_sum_of_zeros_may_have_either_sign():
    graph, inputs, _ = after_network(lambda t, y: t.reciprocal(t.reduce_sum(y * 0.0, axis=2)))
    for infinity in np.inf, -np.inf:
        assert tosa_ref.verify(graph, inputs, [np.full((1, 16, 1), infinity, F32)])


def test_an_rfft_need_not_skip_the_terms_that_are_zero_but_for_a_nan():
    b, x = tosa_ref.Builder(), F32([[[NAN, 1]], [[2, 1]]])
    graph = b.build([b.tosa.rfft2d(b.input("x", x.shape, "fp32"))[1]])
    for first, second, conforms in (0, 0, True), (NAN, 0, True), (NAN, NAN, False), (1, 0, False):
        imaginary = F32([[[first, first]], [[second, second]]])
        assert bool(tosa_ref.verify(graph, [x], [imaginary])) == conforms


def test_a_convolution_need_not_skip_the_padding_beside_an_infinite_weight():
    b, x = tosa_ref.Builder(), np.ones((1, 1, 1, 1), F32)
    window = {"pad": [0, 0, 1, 0], "stride": [1, 1], "dilation": [1, 1], "acc_type": "fp32"}
    y = b.tosa.conv2d(b.input("x", x.shape, "fp32"), x * INF, F32([0]), **window)
    for padded, conforms in (0, True), (NAN, True), (1, False):
        result = F32([padded, INF]).reshape(y.shape)
        assert bool(tosa_ref.verify(b.build([y]), [x], [result])) == conforms


def test_a_mask_does_not_excuse_the_values_beside_it():
    mask = np.where(np.arange(32) < 2, F32(0), F32(-1e9))[None, None]
    graph, inputs, y = after_network(lambda t, y: t.add(y, mask))
    assert tosa_ref.verify(graph, inputs, [y + mask])
    y.flat[np.argmax(np.abs(y) * (mask == 0))] *= 1.5
    assert not tosa_ref.verify(graph, inputs, [y + mask])


def test_a_near_tie_of_argmax_excuses_only_its_two_ways():
    graph, inputs, run = network()
    top = np.zeros((1, 16, 32), F32)
    top[0, 0, [3, 20]] = 5 - run()[0, 0, [3, 20]]
    graph, inputs, y = after_network(lambda t, y: t.argmax(t.add(y, top), axis=2))
    indices, passed = np.int32((y + top).argmax(2)), []
    reference = Reference(TestCase.of(graph, inputs))
    for indices[0, 0] in range(-1, 33):
        passed += [indices[0, 0]] * bool(reference.judge({"y": indices}))
    assert passed == [3, 20]


def test_many_integers_near_ties_raise_no_doubt():
    graph, inputs, run = network(rows=2048)
    b = tosa_ref.Builder()
    y = b.call(graph, b.input("x", inputs[0].shape, "fp32"))
    graph = b.build({"y": b.tosa.cast(y * 1e5, dtype="int32")})
    right = np.int32(np.rint(run() * F32(1e5)))
    reference = Reference(TestCase.of(graph, inputs))
    verdict = reference.judge({"y": right})
    assert verdict and verdict.judgements[0].error == 1
    assert not reference.judge({"y": right + 1})


def test_a_relu_keeps_its_range_where_rounding_would_hide_the_fault():
    graph, inputs, y = after_network(lambda t, y: t.reverse(t.maximum(y, 0.0), axis=0))
    assert tosa_ref.verify(graph, inputs, [np.maximum(y, 0)])
    assert tosa_ref.verify(graph, inputs, [np.maximum(y, F32(-1e-9))]).ruling == "violates"


def test_zeros_are_not_consistent_with_block_scaled_values():
    def there_and_back(t, y):
        return t.cast_from_block_scaled(*t.cast_to_block_scaled(y, dtype="fp4e2m1"), dtype="fp32")

    graph, inputs, y = after_network(there_and_back)
    assert tosa_ref.verify(graph, inputs, tosa_ref.run(graph, inputs))
    assert not tosa_ref.verify(graph, inputs, [np.zeros_like(y)])


def test_whole_numbers_that_pass_through_floats_are_not_near_ties():
    b, x = tosa_ref.Builder(), np.arange(1, 9, dtype=F32)
    y = b.input("x", x.shape, "fp32")
    for _ in range(9):
        y = y * 1.0
    graph = b.build([b.tosa.floor(y)])
    assert tosa_ref.verify(graph, [x], [x]) and not tosa_ref.verify(graph, [x], [x + 1])


def measured(errors, *moves, reference=(1,) * 4, dtype=FP32, gain=1):
    """Of a result and of samples, which are given by how far they are from the reference."""
    reference = np.float64(reference)
    samples = (Sample(reference + move, gain) for move in moves)
    with np.errstate(all="ignore"):
        return measure(reference + errors, reference, reference, dtype, samples)


@pytest.mark.parametrize(
    ("move", "limit"), [(2**-10, 6), (1 / 16, 6), (3 / 32, 16 / 3), (1 / 8, 4), (1 / 4, 4)]
)
def test_the_limit_is_6_yardsticks_or_4_where_rounding_moves_an_eighth(move, limit):
    inside, outside = (measured([0, 0, 0, -limit * move * x], move) for x in (1, 1.001))
    assert (inside.is_ordinary, outside.is_ordinary) == (True, False)
    assert (inside.limit, inside.multiple, inside.error) == pytest.approx(
        (limit,) * 2 + (limit * move,)
    )
    assert not inside.failed.any() and outside.failed.tolist() == [False, False, False, True]
    assert outside.allowed.tolist() == pytest.approx([limit * move] * 4)


def test_the_rms_error_has_the_same_limit():
    """One element of four moves by 2, so each may be 12 off, but the RMS yardstick is 1."""
    found = [measured(x, [2, 0, 0, 0], reference=[1000] * 4) for x in (6, 6.5)]
    assert [(each.multiple, each.failed.any()) for each in found] == [(6, False), (6.5, False)]


def test_the_yardstick_is_at_least_half_an_ulp():
    for moves in [], [0]:
        assert measured([0, 0, 0, 2**-21], *moves).multiple == 8
        assert measured(2**-21, *moves).multiple == 8
    found = measured([0, 1e-30], 0, reference=[0, 0])
    assert (found.multiple, found.limit, found.size) == (INF, 6, 0)


@pytest.mark.parametrize(("gain", "multiple"), [(0, 8), (1, 8), (3, 24)])
def test_a_run_that_was_disturbed_more_counts_for_that_much_less(gain, multiple):
    assert measured(3 * 2**-7, 3 * 2**-10, gain=gain).multiple == pytest.approx(multiple)


def test_the_widest_run_counts_but_none_is_made_once_a_result_is_within_3():
    assert measured(2**-7, 2**-10, 2**-9, 2**-11).multiple == 4
    assert [measured(x * 2**-10, 2**-10, 2**-9).multiple for x in (3, 3.5)] == [3, 1.75]
    assert measured(0, 2**-10).allowed.tolist() == [6 * 2**-24] * 4


@pytest.mark.parametrize(
    ("zeros", "count", "moved", "first"),
    [(0, 200, 100, 68), (0, 16, 15, 11), (8, 16, 12, 0), (8, 16, 13, 9)],
)
def test_an_element_goes_by_those_no_larger_and_the_next_few(zeros, count, moved, first):
    """Those are a quarter of the elements that are not zero, and 32 at most."""
    reference = np.append(np.zeros(zeros), 1 + np.arange(count) / 256)[::-1]
    position = np.arange(zeros + count)[::-1]
    found = measured(2**-10, (position == moved) * 2**-10, reference=reference)
    assert ((found.allowed == 6 * 2**-10) == (position >= first)).all()


@pytest.mark.parametrize(
    ("size", "move", "counts"), [(16, 16, True), (16.5, 16, False), (16.5, 16.5, True)]
)
def test_a_much_larger_element_counts_only_if_its_own_rounding_does_not_explain_it(
    size, move, counts
):
    """Half an ulp of 64 is 2^-18."""
    found = measured(2**-18, [0, 0, 0, move * 2**-18], reference=[4, 4, 4, 4 * size])
    assert found.allowed[2] == 6 * (move * 2**-18 if counts else 2**-22)


def test_what_overflows_in_a_run_or_in_any_run_does_not_widen_the_yardstick():
    assert measured(2**-7, [2**-10, INF, NAN, 2**-10], dtype=FP16).multiple == pytest.approx(
        128**0.5
    )
    found = [measured([0, 1], [0, 4096], reference=[1, -x], dtype=FP16) for x in (131007, 131008)]
    assert [(each.size, each.allowed.max()) for each in found] == [
        (131007, 6 * 4096),
        (1, 6 / 2048),
    ]


@pytest.mark.parametrize(
    ("reference", "sample", "good", "bad"),
    [
        (1, 1, [1], [INF, -INF, NAN]),
        (1, INF, [1, INF], [-INF, NAN, 2]),
        (1, NAN, [1, INF, -INF, NAN], [2]),
        (1e5, 1e5, [INF], [-INF, NAN, 1]),
        (INF, INF, [INF], [-INF, NAN, 1]),
        (INF, NAN, [INF, -INF, NAN], [1]),
        (NAN, NAN, [NAN], [INF, 1]),
        (NAN, 2, [NAN, 1], [INF]),
        (2**-15, 2**-15, [0], [2**-14]),
        (2**-14, 2**-14, [2**-14], [0]),
    ],
)
def test_a_special_value_must_be_the_references_or_arise_in_a_run(reference, sample, good, bad):
    def is_ordinary(result):
        values, centre, run = (np.float64([x, 1]) for x in (result, reference, sample))
        with np.errstate(all="ignore"):
            found = measure(values, centre, centre, FP16, [Sample(run, 1)])
        assert found.failed.tolist() == [not found.is_ordinary, False]
        assert found.is_ordinary or (found.error < INF) == np.isfinite([result, reference]).all()
        return found.is_ordinary

    assert list(map(is_ordinary, good + bad)) == [True] * len(good) + [False] * len(bad)


def test_fp8_is_not_flushed():
    assert not measured(-(2**-7), 0, reference=[2**-7], dtype=FP8E4M3).is_ordinary


@pytest.mark.parametrize(
    ("moves", "good", "bad"),
    [
        ([], [0], [1, -1]),
        ([0, 3], [0, 1, 2, 3], [-1, 4]),  # the values seen are over half of the range
        ([-4], [0, -4], [-1, -3]),
        ([-2, 3], [-2, -1, 2, 3], [-3, 4]),
        ([10, 20, 30, 40, 50, 60, 60], [10, 60], [5, 55]),
        ([10, 20, 30, 40, 50, 60, 70], [5, 65], [-1, 71]),  # eight values are many
    ],
)
def test_an_integer_must_be_what_a_run_gives_or_lie_among_many(moves, good, bad):
    runs = [[move, 0] for move in moves]
    for error in good + bad:
        found = measured([error, 0], *runs, reference=[5, -9], dtype=INT32)
        assert found[:4] == (INF if error in bad else error != 0, 6, abs(error), 9)
        assert found.failed.tolist() == [error in bad, False] and found.allowed.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [BOOL, FP8UE8M0])
def test_bools_and_scales_are_measured_as_integers(dtype):
    assert measured([1, 0, 0, 0], [0, 1, 1, 1], dtype=dtype).multiple == INF
    assert measured([NAN, 0, 0, 0], 0, dtype=dtype).multiple == INF


def test_the_rounding_of_the_output_itself_can_lower_the_limit():
    assert measured(0, dtype=FP8E5M2).limit == 4


def test_block_scaled_values_go_by_the_runs_alone():
    dtype, reference = tosa_ref.dtypes.as_dtype("bs32_fp8ue8m0_fp8e5m2"), [2.0**40]
    assert measured(1, reference=reference, dtype=dtype).multiple == INF
    assert measured(1, 0.25, reference=reference, dtype=dtype).multiple == 4
    assert measured(NAN, 0.25, reference=reference, dtype=dtype).multiple == INF


def test_each_element_may_be_explained_by_a_run_of_its_own():
    assert measured([INF, -INF, 2**-24, 0], [INF, 0, 0, 0], [0, -INF, 0, INF]).is_ordinary
    assert measured([4, 9, 0], [4, 0, 7], [0, 9, 7], reference=[0] * 3, dtype=INT32).is_ordinary
    assert measured(0, reference=[0.5, INF]).size == 0.5


def test_the_many_values_of_one_integer_excuse_no_other():
    runs = [[10, 10 * n] for n in range(9)]
    assert not measured([5, 0], *runs, reference=[0, 0], dtype=INT32).is_ordinary


def test_a_right_nan_or_an_allowed_flush_is_no_error():
    found = measured([2**-11, 0, -(2**-15)], reference=[1, NAN, 2**-15], dtype=FP16)
    assert (found.multiple, found.error) == (1, 2**-11)
