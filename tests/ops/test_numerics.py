"""Floats: one rounding, special values and the functions that NumPy lacks."""

import math
from itertools import pairwise

import numpy as np
import pytest

import tosa_ref
from tests.ops.cases import Case, Draw, data, full, graph_of, run, scalar, to_values
from tests.ops.records import RECORDS, check
from tests.ops.records.tensor_ops import fourier_case, matmul_case
from tests.ops.scalars import FLOATS, INF, NAN, SATURATING, rounded
from tosa_ref.dtypes import DTYPES, convert
from tosa_ref.ops import numerics

NARROW = ["fp16", "bf16", "fp8e4m3", "fp8e5m2"]


def finite_sizes(dtype, step=1):
    """Every `step`-th value from the largest down to 0, each with the one above it."""
    fraction, least, largest = FLOATS[dtype]
    values = [0.0]
    while values[-1] <= largest:
        exponent = math.frexp(max(values[-1], 2.0**least))[1] - 1
        values.append(values[-1] + 2.0 ** (exponent - fraction))
    return list(pairwise(values))[::-step]


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (2049, "fp16", 2048),
        (2051, "fp16", 2052),
        (65519.9, "fp16", 65504),
        (65520, "fp16", INF),
        (2.0**-25, "fp16", 0),
        (257, "bf16", 256),
        (257.0001, "bf16", 258),
        (464, "fp8e4m3", 448),
        (-61440, "fp8e5m2", -INF),
        (1.5 * 2.0**-149, "fp32", 2.0**-148),
    ],
)
def test_the_oracle_rounds_to_nearest_even(value, dtype, expected):
    assert rounded(value, dtype) == expected


@pytest.mark.parametrize("dtype", [*NARROW, *SATURATING])
def test_values_next_to_a_tie_are_rounded_once(dtype):
    ties = [(a + b) / 2 for a, b in finite_sizes(dtype, 1 if "fp8" in dtype else 13)]
    values = [tie * factor for tie in ties for factor in (1, -1, 1 + 2.0**-40, -1 + 2.0**-40)]
    with np.errstate(all="ignore"):
        results = to_values(convert(np.array(values), DTYPES[dtype].numpy))
    assert list(map(repr, results)) == [repr(rounded(value, dtype)) for value in values]


@pytest.mark.parametrize("dtype", NARROW)
def test_cast_of_ties(dtype):
    ties = [(a + b) / 2 for a, b in finite_sizes(dtype, 1 if "fp8" in dtype else 101)]
    values = [tie * factor for tie in ties for factor in (1, -1, 1 + 2.0**-22, 1 - 2.0**-22)]
    assert check(Case("CAST", [data("fp32", values)], dtype))


def test_operators_do_not_round_through_fp32():
    # Each result is a hair above a tie, and fp32 would lose the hair.
    cast = Case("CAST", [data("int32", [(1 << 30) + (1 << 22) + 1])], "bf16")
    assert to_values(run(cast)[0]) == [(1 << 30) + (1 << 23)]
    total = Case("REDUCE_SUM", [data("bf16", [256, 1, 2.0**-30])], axis=0)
    assert to_values(run(total)[0]) == [258]
    operands = [data("fp8e5m2", [[[[32768], [4096], [2.0**-16], [0]]]]), *[scalar("fp8e5m2")] * 2]
    average = Case("AVG_POOL2D", operands, kernel=(1, 4), acc_type="fp16")
    assert to_values(run(average)[0]) == [10240]
    product = matmul_case(data("fp16", [[[2048, 1, 2.0**-20]]]), full("fp16", (1, 3, 1), 1))
    assert to_values(run(product)[0]) == [2050]


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_arithmetic_in_fp32_gives_the_bits_of_fp64(op, dtype):
    draw, sizes = Draw(op), [size for size, _ in finite_sizes(dtype, 7)]
    operands = [draw.among(dtype, (2000,), sizes) for _ in range(2)]
    assert check(Case(op, operands + [scalar("int8")] * (op == "MUL")))


def test_erf_is_within_two_ulps_of_the_standard_library():
    rng = np.random.default_rng(0)
    midpoints = (np.arange(12_800) + 0.5) / 2048
    x = np.concatenate([rng.uniform(-7, 7, 20_000), 10 ** rng.uniform(-45, 0, 5000), midpoints])
    expected = np.array([math.erf(value) for value in x.tolist()])
    assert (abs(numerics.erf(x) - expected) <= 2 * np.spacing(abs(expected))).all()


@pytest.mark.parametrize("parts", [1, 2], ids=["RFFT2D", "FFT2D"])
def test_fourier_transform_of_special_values(parts):
    draw = Draw(parts)
    for _ in range(60):
        shape = 2, draw.choice((1, 2, 4)), draw.choice((1, 2, 4, 8))
        operands = [draw.data("fp32", shape) for _ in range(parts)]
        for _ in range(draw.randint(1, 3)):
            values = draw.choice(operands).values
            values[draw.randrange(len(values))] = draw.choice((INF, INF, -INF, -INF, NAN))
        attributes = {"inverse": draw.random() < 0.5} if parts == 2 else {}
        assert check(fourier_case(*operands, **attributes))


@pytest.mark.parametrize("parts", [1, 2], ids=["RFFT2D", "FFT2D"])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_fourier_sums_start_from_positive_zero(parts, zero):
    for shape in (1, 1, 1), (1, 2, 4), (1, 8, 8):
        results = run(fourier_case(*[full("fp32", shape, zero)] * parts))
        assert not np.signbit(results).any()


SIGNALLING = {"fp32": 0x7F800001, "fp16": 0x7C01, "bf16": 0x7F81}


def nan_cases(dtype, mode):
    # Long enough for NumPy's vector loops, whose NaNs can differ from those of its scalar ones.
    draw = Draw(0)
    a, b = (draw.among(dtype, (1, 2, 37, 2), (NAN, -1.0, 2.0)) for _ in range(2))
    for op in "MAXIMUM", "MINIMUM":
        yield Case(op, [a, b], nan_mode=mode)
    for axis in 1, 2, 3:
        yield Case("REDUCE_MAX", [a], axis=axis, nan_mode=mode)
        yield Case("REDUCE_MIN", [a], axis=axis, nan_mode=mode)
        yield Case("ARGMAX", [a], "int32", axis=axis, nan_mode=mode)
    yield Case("MAX_POOL2D", [a], kernel=(2, 2), pad=(1, 0, 0, 1), nan_mode=mode)
    yield Case("CLAMP", [a], min_val=0.0, max_val=1.0, nan_mode=mode)
    yield Case("EQUAL", [a, a], "bool")
    yield Case("ADD", [a, b])
    yield Case("ERF", [a])
    yield Case("CAST", [a], "fp8e5m2")


@pytest.mark.parametrize("mode", ["PROPAGATE", "IGNORE"])
@pytest.mark.parametrize("dtype", SIGNALLING)
def test_signalling_nan_is_a_nan_like_any_other(dtype, mode):
    for case in nan_cases(dtype, mode):
        graph, arrays = graph_of(case)
        for array in arrays:
            array.view(f"u{array.itemsize}")[np.isnan(array)] = SIGNALLING[dtype]
        (result,) = tosa_ref.run(graph, arrays).values()
        record = RECORDS[case.op]
        with np.errstate(invalid="ignore"):  # the result may still be signalling
            record.compare(result, record.expected(case)[0], case)


@pytest.mark.parametrize("limits", [(0.0, 1.0), (-0.0, 1.0), (-1.0, 0.0), (-1.0, -0.0)])
def test_a_zero_keeps_its_sign_at_a_limit_of_zero(limits):
    clipped = numerics.clip(np.float32([0.0, -0.0]), *limits)
    assert np.signbit(clipped).tolist() == [False, True]
