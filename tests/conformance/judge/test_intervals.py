"""Intervals are no wider than they need be. test_chains.py shows that they are wide enough."""

import numpy as np
import pytest

from tests.conformance.judge.probes import F32, INF, NAN, Probe
from tosa_ref import dtypes
from tosa_ref.conformance.judge.chains import interval_of, rounding_to
from tosa_ref.conformance.judge.limits import Allowance
from tosa_ref.graph import Tensor
from tosa_ref.ops.intervals import Interval

ANYTHING, ONLY_NAN = (-INF, INF, True), (NAN, NAN, True)


def interval(elements, shape=(-1,), dtype=np.float64):
    """An element is (low, high), with True after those if it may be NaN. A number is exact."""
    if not isinstance(elements[0], tuple):
        return Interval.exactly(np.array(elements, dtype).reshape(shape))
    low, high, nan = np.array([(*element, False)[:3] for element in elements]).T.reshape(3, *shape)
    return Interval(low.astype(dtype), high.astype(dtype), nan != 0)


def assert_same(found, elements):
    for field, expected in zip(found, interval(elements), strict=True):
        np.testing.assert_allclose(np.float64(field).ravel(), expected, rtol=1e-12)
    assert found.nan.dtype == bool and found.low.shape == found.high.shape == found.nan.shape


def carried(operator, *operands, shapes=None, dtype=F32, **attributes):
    shapes = shapes or [(len(operand),) for operand in operands]
    traverser, _ = Probe(operator, *(np.zeros(s, dtype) for s in shapes), **attributes).precise()
    *_, node = traverser.program.nodes.values()
    precise = np.float64 if dtype is F32 else dtype
    given = [interval(x, shape, precise) for x, shape in zip(operands, shapes, strict=True)]
    rest = [Interval.exactly(t.value.astype(t.dtype.precise)) for t in node.inputs[len(given) :]]
    with np.errstate(all="ignore"):
        return node.interval(*given, *rest)


@pytest.mark.parametrize(
    ("operator", "operands", "expected"),
    [
        ("mul", [[(-1, 2), (1, 2)], [(-3, 4), (3, 4, True)]], [(-6, 8), (3, 8, True)]),
        ("abs", [[(-1, 0.5), (0.25, 0.5), (-2, -1)]], [(0, 1), (0.25, 0.5), (1, 2)]),
        ("reciprocal", [[(0, 1), (-1, 0), (1, 2)]], [(-INF, INF), (-INF, INF), (0.5, 1)]),
        (
            "sin",
            [[(-1, 1), (0, INF), (0, 0, True), ONLY_NAN]],
            [(-1, 1), ANYTHING, ANYTHING, ONLY_NAN],
        ),
        ("pow", [[(2, 2), (2, 3), (2, 2, True)], [3, 3, 3]], [(8, 8), ANYTHING, ANYTHING]),
        ("pow", [[(2, 2), (2, 2)], [(3, 3), (3, 4)]], [(8, 8), ANYTHING]),
    ],
)
def test_elementwise_operators(operator, operands, expected):
    assert_same(*carried(operator, *operands), expected)


def test_integers():
    (sizes,) = carried("abs", [(-3, 2), (1, 2)], dtype=np.int32)
    assert_same(sizes, [(0, 3), (1, 2)])
    for each in sizes, Interval.unknown(Tensor("y", (1,), dtypes.INT32)):
        assert each.low.dtype == each.high.dtype == np.int32
    assert_same(*carried("bitwise_not", [(1, 1), (1, 2)], dtype=np.int8), [(-2, -2), (-128, 127)])
    assert_same(*carried("logical_not", [(1, 1), (0, 1)], dtype=bool), [(0, 0), (0, 1)])
    assert carried("matmul", [(1, 2)], [1], shapes=[(1, 1, 1)] * 2, dtype=np.int8) is None


def test_integers_do_not_pass_through_floats():
    (found,) = carried("add", [(-1, 1), (2**53 + 1,) * 2], [0, 0], dtype=np.int64)
    assert (found.low.tolist(), found.high.tolist()) == ([-1, 2**53 + 1], [1, 2**53 + 1])


def test_a_maximum():
    rows = [(1, 4), (2, 3), (1, 1, True), (2, 3), ONLY_NAN, (2, 3)]
    found = carried("reduce_max", rows, shapes=[(3, 2)], axis=1)
    assert_same(*found, [(2, 4), (2, INF, True), ONLY_NAN])


def test_an_unbounded_element_with_no_weight_need_not_give_nan():
    rows, same = [ANYTHING, (1, 2), ONLY_NAN], {"offset": [0, 0], "border": [0, 0]}
    found = carried("resize", rows, shapes=[(3, 1, 1, 1)], scale=[1] * 4, mode="BILINEAR", **same)
    assert_same(*found, [ANYTHING, (1, 2), ONLY_NAN])


@pytest.mark.parametrize("neighbour", [(3, INF), (-INF, 3)])
def test_a_neighbour_with_one_infinite_end_and_no_weight_takes_nothing_away(neighbour):
    """With a scale of 1, each result is its own input while the neighbour is finite."""
    same = {"scale": [1] * 4, "offset": [0, 0], "border": [0, 0], "mode": "BILINEAR"}
    (found,) = carried("resize", [(1, 2), neighbour], shapes=[(1, 1, 2, 1)], **same)
    assert (found.low.ravel() <= [1, neighbour[0]]).all()
    assert (found.high.ravel() >= [2, neighbour[1]]).all()


def test_a_sum_of_products():
    """The middles give 2 * 3 - 5 * 1, and the magnitudes grow from 11 to 3 * 3 + 6 * 1."""
    rows = [(1, 3), (-6, -4), ONLY_NAN, (0, 1), (-INF, 0), (0, 0), (1, 1, True), (0, 0)]
    found = carried("matmul", rows, [3, 1], shapes=[(1, 4, 2), (1, 2, 1)])
    assert_same(*found, [(-3, 5), ONLY_NAN, ANYTHING, ANYTHING])


def test_a_fourier_transform_adds_the_radii_of_both_parts():
    real, imaginary = [(1, 3), (0, 1), ONLY_NAN, (0, 0)], [(-2, 2), (0, 0), (0, 0), (0, 0)]
    found = carried("fft2d", real, imaginary, shapes=[(2, 1, 2)] * 2)
    assert_same(found[0], [(-1, 6), (-2, 5), ANYTHING, ANYTHING])
    assert_same(found[1], [(-3.5, 3.5), (-3.5, 3.5), ANYTHING, ANYTHING])


def test_an_allowance_takes_in_a_flush_and_an_overflow():
    reference = np.float64([0.5, -0.5, 0.5, -0.5, 0.5, 0])
    zero, overflow = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 1]], bool)
    allowed = Allowance(reference, reference, reference, zero, overflow=overflow)
    found = interval_of(allowed, Tensor("y", (2, 3), dtypes.FP32))
    assert_same(found, [(0, 0.5), (-0.5, 0), (0.5, INF), (-INF, -0.5), (0.5, 0.5), (0, 0)])


def test_unsigned_limits_that_wrap_say_nothing():
    low, high = np.uint8([127, 128, 5]), np.uint8([128, 129, 5])
    found = interval_of(Allowance(low, low, high), Tensor("y", (3,), dtypes.INT8))
    assert_same(found, [(-128, 127), (-128, -127), (5, 5)])


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (dtypes.FP16, [(-(2**-14), 2**-14), (1, 1), ONLY_NAN]),
        (dtypes.FP8E4M3, [(-5e-324, 5e-324), (1, 1), ANYTHING]),
    ],
)
def test_a_shown_zero_may_be_a_flush_and_a_shown_nan_an_overflow(dtype, expected):
    found = rounding_to(np.float64([0, 1, NAN]), Tensor("x", (3,), dtype))
    assert_same(found, expected)
    assert found.low[1] < 1 < found.high[1]
