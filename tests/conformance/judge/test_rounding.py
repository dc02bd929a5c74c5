"""The disturbed runs behind the yardstick. Their sizes are those that docs/verify.md gives."""

import numpy as np
import pytest

from tests.conformance.judge.probes import BF16, E4M3, EPS, F16, F32, INF, MIN, NAN, Probe
from tosa_ref import dtypes
from tosa_ref.conformance.judge.rounding import (
    DISCRETE_STYLES,
    STYLES,
    Rounding,
    Style,
    _unit_noise,
)
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.ops.numerics import CHUNK

PLAIN, NARROW, FLUSHING = Style(0), Style(0, narrow=True), Style(0, flushing=True)
COUNT = 2000


def disturbed(probe, style=PLAIN, flush=(), spec="1.1"):
    traverser, inputs = probe.precise()
    with evaluating():
        return traverser.evaluate(inputs, Rounding(spec, flush, style))["y"]


def assert_reach(values, centre, reach):
    """The values fill the range that is within `reach` of `centre`, as a share of it."""
    errors = values / centre - 1
    assert [errors.min(), errors.max()] == pytest.approx([-reach, reach], rel=0.03, abs=0)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_up_to_14_runs_are_made_and_the_first_is_plain():
    assert max(len(STYLES), len(DISCRETE_STYLES)) == 14
    assert STYLES[0] == DISCRETE_STYLES[0] == (0, 1, False, False)


@pytest.mark.parametrize(
    ("operator", "dtype", "exact", "ulps"),
    [
        (lambda t, x: t.add(x, 2**-24), F32, 4 + 2**-24, 0.5),
        (lambda t, x: t.add(x, 2**-12), F16, 4 + 2**-12, 0.5),
        (lambda t, x: t.add(x, x), BF16, 8, 1),
        (lambda t, x: t.add(x, x), F32, 8, 0),  # the type holds that
        ("abs", F32, 4, 0),
        ("reciprocal", F32, 0.25, 1),
        ("rsqrt", F32, 0.5, 2),
        ("rsqrt", F16, 0.5, 1),
        ("exp", F32, np.exp(4), 2),
        ("exp", BF16, np.exp(4), 1),
        ("log", F32, np.log(4), 2),
        ("sin", F32, np.sin(4), 2),
    ],
)
def test_each_result_moves_by_up_to_so_many_ulp(operator, dtype, exact, ulps):
    assert_reach(disturbed(Probe(operator, np.full(COUNT, 4, dtype))), exact, ulps * EPS[dtype])


def test_a_cast_moves_by_half_an_ulp_of_its_new_type_times_the_gain():
    probe = Probe("cast", np.full(COUNT, 1 + 2**-12, F32), dtype=F16)
    for style in Style(0, 0), Style(0, 3), FLUSHING:
        assert_reach(disturbed(probe, style), 1 + 2**-12, style.gain * EPS[F16] / 2)


def test_the_roundings_of_a_product_add_up_as_a_random_walk():
    probe = Probe("reduce_product", np.ones((COUNT, 36), F32), axis=1)
    assert_reach(disturbed(probe), 1, 6 * EPS[F32] / 2)


def test_a_seed_decides_a_run_and_a_negative_gain_mirrors_it():
    probe = Probe("reciprocal", np.ones(CHUNK + 8, F32))
    styles = PLAIN, PLAIN, Style(0, -1), Style(1)
    first, again, mirrored, other = (disturbed(probe, style) - 1 for style in styles)
    assert (first == again).all() and np.allclose(first, -mirrored, rtol=0, atol=1e-15)
    assert (first != other).all() and (first[:8] != first[CHUNK:]).all()


def test_the_noise_is_the_same_in_every_process():
    first = _unit_noise()
    _unit_noise.cache_clear()
    assert (first == _unit_noise()).all()


def test_later_runs_round_overflow_and_flush_as_the_type_does():
    probe = Probe("cast", F32([1 + 2**-12, 1e5, 2**-20]), dtype=F16)
    runs = [disturbed(probe, style._replace(gain=0)).tolist() for style in (NARROW, FLUSHING)]
    assert runs == [[1, INF, 2**-20], [1 + 2**-12, 1e5, 0]]
    assert disturbed(Probe("cast", F32([2**-8]), dtype=E4M3), FLUSHING) > 0
    assert disturbed(Probe("cast", F32([2**-14]), dtype=F16), FLUSHING) == 2**-14


def test_the_operands_that_the_backend_is_taken_to_flush_are_flushed():
    probe = Probe("abs", F32([MIN[F32] / 2]))
    assert [disturbed(probe, flush=types) > 0 for types in ((), [dtypes.FP32])] == [True, False]


def test_the_version_decides_the_rule():
    probe = Probe(lambda t, x: t.add(x, 2**-9), np.ones(COUNT, BF16))
    assert_reach(disturbed(probe, spec="1.0"), 1 + 2**-9, EPS[BF16] / 2)


def test_values_of_blocks_move_but_not_their_scales_or_the_steps_of_mxint8():
    x = np.full(64 * 32, 1.5, F32)
    blocks = disturbed(Probe("cast", x, dtype="bs32_fp8ue8m0_fp8e5m2"))
    assert_reach(blocks["value"], 1.5 * 2**15, 2**-2 / 2)
    assert (blocks["scale"] == 2**-15).all()
    assert (disturbed(Probe("cast", x, dtype="bs32_fp8ue8m0_mxint8"))["value"] == 1.5).all()


def test_an_inexact_rescale_goes_either_way():
    def half(t, x):
        return t.rescale(x, 1 << 30, 31, dtype="int32", rounding_mode="INEXACT_ROUND")

    probe = Probe(half, np.ones(COUNT, np.int32))
    one_way, other_way = disturbed(probe, Style(0, 12)), disturbed(probe, Style(0, -12))
    assert set(one_way) == {0, 1} and (one_way + other_way == 1).all()
    assert disturbed(probe).mean() == pytest.approx(0.5, abs=0.04)


def test_a_run_without_gain_rounds_an_inexact_rescale_to_the_nearest():
    def scaled(t, x):
        return t.rescale(x, 1 << 30, 54, dtype="int32", rounding_mode="INEXACT_ROUND")

    x = np.int32([(3 << 23) - 1, 3 << 23, (3 << 23) + 1])  # 1.5, and just to each side of it
    assert disturbed(Probe(scaled, x), Style(1, gain=0, narrow=True)).tolist() == [1, 2, 2]


@pytest.mark.parametrize("mean", [0, 3])
@pytest.mark.parametrize(("dtype", "terms"), [(F32, 100), (F16, 16)])
def test_a_sum_moves_a_little_further_than_adding_its_terms_one_by_one_does(dtype, terms, mean):
    x = dtype(np.random.default_rng(0).normal(mean, size=(500, terms)))
    exact = x.sum(1, np.float64)
    ordinary = rms(np.cumsum(x, 1, dtype)[:, -1] - exact)
    probe = Probe("reduce_sum", x, axis=1)
    moved, thrice = (rms(disturbed(probe, Style(0, gain))[:, 0] - exact) for gain in (1, 3))
    assert 1 < moved / ordinary < 2.5 and thrice == pytest.approx(3 * moved, rel=0.01)


def test_a_sum_is_rounded_in_the_type_of_its_accumulator():
    x = np.ones((1, 4, 4, COUNT), F16)
    probe = Probe("avg_pool2d", x, kernel=[4, 4], acc_type="fp32")
    assert_reach(disturbed(probe), 1, EPS[F16] / 2)


@pytest.mark.parametrize(
    ("terms", "gain", "signs", "lost"),
    [
        (1024, 1, [1], 1 / 16),  # a quarter of the square of 1024 roundings of 2^-11
        (1024, 1, [-1, -1, -1, 1], 1 / 32),
        (1024, 0, [1], 0),
        (1024, -12, [1], 3 / 16),
        (4096, 1, [1], 0.2),
    ],
)
def test_a_long_sum_of_one_sign_loses_terms(terms, gain, signs, lost):
    x = np.resize(F16(signs), (1, terms))
    probe, exact = Probe("reduce_sum", x, axis=1), x.sum(dtype=np.float64)
    both_ways = [disturbed(probe, Style(0, sign * gain)).item() for sign in (1, -1)]
    assert 1 - np.mean(both_ways) / exact == pytest.approx(lost, abs=1e-4)


@pytest.mark.parametrize(("bias", "exact", "roundings"), [(-63, 1, 64), (63, 127, 127)])
def test_a_sum_is_rounded_to_the_output_type_before_its_bias_is_added(bias, exact, roundings):
    """As in the pseudocode. That only counts where the bias cancels the sum, which is 64."""

    def layer(t, x):
        return t.conv2d(x, F16([[[[64]]]]), F16([bias]), acc_type="fp32")

    errors = disturbed(Probe(layer, np.ones((1, 1, COUNT, 1), F16))) - exact
    assert abs(errors).max() == pytest.approx(roundings * EPS[F16] / 2, rel=0.03)


def test_a_sum_may_overflow_before_its_bias_is_added():
    def layer(t, x):
        return t.conv2d(x, F16([[[[2]]]]), F16([-40000]), acc_type="fp32")

    probe = Probe(layer, F16([[[[40000], [20000]]]]))
    assert disturbed(probe, PLAIN).ravel().tolist() == pytest.approx([40000, 0], abs=100)
    assert disturbed(probe, NARROW).ravel().tolist() == pytest.approx([INF, 0], abs=100)


def test_infinite_sums_stay_so_and_the_others_still_move():
    sums = disturbed(Probe("reduce_sum", F16([[INF] * 16] * 32 + [[1, -1] * 8]), axis=1))
    assert (sums[:-1] == INF).all() and 0 < abs(sums[-1]) < 0.01


def test_special_sums():
    """A flushing run also overflows wherever a partial sum could, and gives the other zero."""
    x = F16([[INF, 1], [4e4, -3e4], [65504, 0], [0, 0], [1, 0]])
    probe = Probe("reduce_sum", x, axis=1)
    plain, flushing = (disturbed(probe, style)[:, 0] for style in (PLAIN, FLUSHING))
    assert plain.tolist() == pytest.approx([INF, 1e4, 65504, 0, 1], rel=0.01)
    assert flushing.tolist() == pytest.approx([NAN, NAN, 65504, 0, 1], rel=0.01, nan_ok=True)
    assert np.signbit([plain[3], flushing[3]]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("style", "dtype", "shown", "held"),
    [
        (Style(0, 2), dtypes.FP16, [INF, -INF, NAN, 1], [131008, -131008, NAN, 1]),
        (Style(0, 2), dtypes.FP8E4M3, [NAN, 1], [896, 1]),
        (Style(0, 2, narrow=True), dtypes.FP8E5M2, [INF], [INF]),
        (PLAIN, dtypes.FP16, [INF], [INF]),
    ],
)
def test_a_shown_overflow_may_have_been_held_as_a_finite_value(style, dtype, shown, held):
    found = Rounding("1.1", (), style).held(np.float64(shown), dtype)
    assert found.tolist() == pytest.approx(held, rel=2.0**-dtype.normal_frac, nan_ok=True)


def test_a_shown_value_may_have_been_half_an_ulp_away():
    assert_reach(Rounding("1.1", (), PLAIN).held(np.ones(COUNT), dtypes.FP16), 1, EPS[F16] / 2)
