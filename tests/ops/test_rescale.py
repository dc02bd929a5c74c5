"""RESCALE at the edges of its operands, in every mode."""

import numpy as np
import pytest

from tests.ops.cases import Draw, data, edges, graph_of
from tests.ops.records import check
from tests.ops.records.conversion import rescale_case, rescale_modes, rescale_zero_points
from tests.ops.scalars import clip, limits
from tosa_ref import SubgraphTraverser, UnpredictableError
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.rescale import Rescale

ROWS = [tuple(map(str, row.types)) for row in OPERATORS["RESCALE"].signature.types]
SHIFTS = (2, 3, 8, 9, 16, 17, 30, 31, 32, 33, 47, 61, 62)


@pytest.mark.parametrize(("in_t", "out_t", "mul_t"), ROWS)
def test_edges(in_t, out_t, mul_t):
    draw, most = Draw(in_t + out_t + mul_t), limits(mul_t)[1]
    for attributes in rescale_modes(in_t, out_t, mul_t == "int32"):
        for shift in SHIFTS:
            half = 1 << (shift - 1)
            near = [clip(x, *limits(in_t)) for x in (-half - 1, -half, half - 1, half, half // 2)]
            input = draw.among(in_t, draw.shape(draw.randrange(2)), edges(in_t) + near)
            multiplier = draw.choice((0, 1, most, most // 2 + 1, draw.randrange(most)))
            zero_points = rescale_zero_points(draw, in_t, out_t, attributes)
            check(rescale_case(input, out_t, multiplier, shift, zero_points, **attributes))


@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
@pytest.mark.parametrize("output_zp", [0, -127, -128])
def test_ties_with_shifts_on_both_sides_of_31(mode, output_zp):
    shifts = [30, 31, 32, 33, 34]
    input = data("int32", [[value] * len(shifts) for value in range(-40, 41)])
    scale = [1 << 30] * len(shifts), shifts
    assert check(rescale_case(input, "int8", *scale, (0, output_zp), rounding_mode=mode))


@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
@pytest.mark.parametrize(("out_t", "output_zp"), [("int8", -128), ("int8", 127), ("int16", 0)])
@pytest.mark.parametrize("shift", [*range(35, 50), 52])
def test_products_that_miss_a_rounding_step_by_one(mode, out_t, output_zp, shift):
    """Such a product may have more bits than fp64, which would round it onto the step."""
    low, high = (limit - output_zp for limit in limits(out_t))
    values, multipliers = [], []
    for result in (*range(low, low + 40), *range(high - 40, high + 1)):
        twice = (1 << 30) * (1 if result > 0 else -1) * (mode == "DOUBLE_ROUND")
        product = (result << shift) - (1 << (shift - 1)) - twice - 1
        candidates = np.arange(20_000) + max(abs(product) >> 30, 1)
        if abs(product) < 1 << 60 and (factors := candidates[product % candidates == 0]).size:
            values.append(int(factors[0]) * (1 if product > 0 else -1))
            multipliers.append(product // values[-1])
    for value, multiplier in zip(values, multipliers, strict=True):
        input, scale = data("int32", [value - 1, value, value + 1]), (multiplier, shift)
        assert check(rescale_case(input, out_t, *scale, (0, output_zp), rounding_mode=mode))


@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
@pytest.mark.parametrize("shift", [32, 33, 44, 45, 46, 62])
@pytest.mark.parametrize("room", [0, 1, 300, 1 << 20, 1 << 23])
def test_the_largest_products_of_each_channel(mode, shift, room):
    input = data("int32", [[value] * 2 for value in edges("int32")])
    scale = [(1 << 31) - 1 - room, 1 << 30], [shift, 32]
    for out_t, output_zp in ("int8", 127), ("int8", -128), ("int16", 0), ("int32", 0):
        assert check(rescale_case(input, out_t, *scale, (0, output_zp), rounding_mode=mode))


def test_each_channel_has_its_own_range():
    def fits(*values):
        return check(rescale_case(data("int32", [values]), "int32", [1, 1], [4, 20]))

    assert fits(-8, (1 << 19) - 1)
    assert fits(7, -(1 << 19))
    assert not any([fits(8, 0), fits(-9, 0), fits(0, 1 << 19)])


@pytest.mark.parametrize(("sign", "room"), [(1, (1 << 31) - 1), (-1, 1 << 31)])
def test_adding_the_output_zero_point_can_overflow(sign, room):
    def fits(scaled):
        input = data("int48", [4 * sign * scaled])
        return check(rescale_case(input, "int8", 1, 2, (0, 5 * sign), scale32=False))

    assert fits(room - 5)
    assert not fits(room - 4)


@pytest.mark.parametrize("chunk", [1, 50, Rescale.part_size])
@pytest.mark.parametrize("shape", [(7, 11, 3), (4099, 2), (2, 4100), (5, 1)])
def test_channels_stay_aligned_in_long_rows(monkeypatch, shape, chunk):
    monkeypatch.setattr(Rescale, "part_size", chunk)
    draw = Draw(0)
    scale = [draw.data("int32", shape[-1:], within).values for within in ((0, 32767), (14, 17))]
    input = draw.data("int8", shape)
    assert check(rescale_case(input, "int8", *scale, (3, -4), scale32=chunk != 50), "views")


def test_dynamic_parameters_are_read_on_every_run():
    def graph(*parameters):
        return graph_of(rescale_case(data("int8", [10]), "int8", *parameters), feed="dynamic")

    traverser = SubgraphTraverser(graph()[0])
    for parameters, expected in ((1 << 30, 30, (0, 0)), 10), ((1 << 30, 31, (2, 1)), 5):
        (result,) = traverser.run(graph(*parameters)[1]).values()
        assert result.tolist() == [expected]
    with pytest.raises(UnpredictableError, match="shift-range"):
        traverser.run(graph(1, 63)[1])
