"""RESCALE."""

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.conformance.generate.recipe import Recipe, Scenario, Subject, illegal
from tosa_ref.conformance.generate.recipes.general import (
    fixed_zero_points,
    nonzero_rule,
    ranks,
    usual,
)
from tosa_ref.conformance.operands.call import Call, TypedOperator
from tosa_ref.conformance.operands.elementwise import rescale_side, scales
from tosa_ref.conformance.operands.values import landmarks, typed
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import INT16, INT32, INT48, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import rescale


def _aimed(t: Subject, shape: Shape, multiplier: Array, shift: Array) -> Call:
    """Values of any size, edges, and values whose results lie at and next to a half."""
    low, high, input_zp = rescale_side(t, "input")
    out_low, _, output_zp = rescale_side(t, "output")
    scale = np.ldexp(np.maximum(multiplier, 1).astype(np.float64), -shift.astype(np.int32))
    out_offset = out_low - t.out_t.min - output_zp
    results = t.draw.mixed(t.out_t, shape).astype(np.int64) + out_offset
    results = np.where(t.draw.chance(3, shape), t.draw.integers(-4, 3, shape), results)
    aimed = np.clip(np.rint((results + 0.5) / scale), -(2.0**48), 2.0**48).astype(np.int64)
    aimed += t.draw.among([-1, 0, 0, 1], shape)
    edges = t.draw.among(landmarks(t.in_t), shape)
    others = np.where(t.draw.chance(4, shape), edges, t.draw.random(t.in_t, shape))
    others = others.astype(np.int64) + (low - t.in_t.min - input_zp)
    reachable = (low <= aimed + input_zp) & (aimed + input_zp <= high)
    values = np.where(t.draw.chance(2, shape) & reachable, aimed, others)
    if t.choices["scale32"]:
        values = np.clip(values, -(1 << (shift - 1)), (1 << (shift - 1)) - 1)
    else:  # the result must fit int32, with its zero point
        most = np.minimum((INT32.max - (1 << 16)) / scale, 2.0**48).astype(np.int64)
        values = np.clip(values, -most, most)
    data = typed(values + input_zp, t.in_t).reshape(shape)
    return t.call(data, multiplier, shift, [input_zp], [output_zp])


def _fitting_scales(t: Subject, shape: Shape) -> tuple[Array, Array]:
    """Scales under which some of the results saturate, and many do not."""
    gain = min(t.out_t.bits - t.in_t.bits, 12)
    return scales(t, shape, gain - 1, gain + 2)


def _drawn(t: Subject, *shape: int) -> Call:
    return _aimed(t, shape, *_fitting_scales(t, shape))


def _shift(t: Subject, shift: int) -> Call:
    multiplier, shifts = _fitting_scales(t, (5,))
    return _aimed(t, (67, 5), multiplier, np.full_like(shifts, shift))


def _ties_at_bit(t: Subject, bit: int) -> Call:
    """A power of two as the multiplier, so that results are exactly halfway."""
    multiplier, shift = scales(t, (5,), 1 - bit, 1 - bit)
    return _aimed(t, (67, 5), np.full_like(multiplier, 1 << (t.input_t(1).bits - 2)), shift)


def _multiplier(t: Subject, name: str) -> Call:
    multiplier, shift = _fitting_scales(t, (5,))
    multiplier[0] = {"zero": 0, "one": 1, "max": t.input_t(1).max}[name]
    shift[0] = t.draw.integer(2, 9) if name == "one" else shift[0]
    return _aimed(t, (67, 5), multiplier, shift)


def _every_shift(t: Subject) -> Call:
    return _aimed(t, (23, 61), _fitting_scales(t, (61,))[0], t.draw.permutation(61) + 2)


def _int32_ends(t: Subject) -> Call:
    """By a scale of 1. INEXACT_ROUND may work in fp32, where the largest int32 becomes 2^31."""
    return t.call(landmarks(INT32), [1 << 14], [14], [0], [0])


def _may_round_int32(t: TypedOperator) -> bool:
    is_plain = not (t.choices["scale32"] or _per_channel(t)) and t.in_t is INT32
    return is_plain and t.choices["rounding_mode"] == "INEXACT_ROUND"


def _then_signed(t: Subject) -> TestCase:
    """Types have no sign, so the next operator may read an unsigned result as signed."""
    b, call = Builder(), t.edges()
    operands = [b.const(tensor.value, tensor.dtype) for tensor in call.operands[1:]]
    source = b.input("input", call["input"].shape, t.in_t)
    (first,) = b.operator("RESCALE", [source, *operands], t.choices, dtype=t.out_t)
    (second,) = b.operator("RESCALE", [first, [1 << 30], [30], 0, 0], dtype=INT32)
    return TestCase(b.build({"output": second}), {"input": call["input"]})


def _nonzero(t: Subject, name: str) -> Call:
    return t.typical().but(**{name: [t.draw.choice([1, INT16.min])]})


def _scale32(t: Subject) -> Call:
    return t.typical().but(scale32=True)


def _multiplier_of(t: Subject, dtype: DType) -> Call:
    call = t.typical().retyped(multiplier=dtype)
    return call.but(scale32=dtype is INT16, rounding_mode="SINGLE_ROUND")


def _per_channel(t: TypedOperator) -> bool:
    return bool(t.choices["per_channel"])


def _is_signed(t: TypedOperator) -> bool:
    return not (t.choices["input_unsigned"] or t.choices["output_unsigned"])


def _is_wide(t: TypedOperator) -> bool:
    return max(t.in_t.bits, t.out_t.bits) > 16


def _is_int48(t: TypedOperator) -> bool:
    return t.in_t is INT48


def _gives_exact_unsigned(t: TypedOperator) -> bool:
    return bool(t.choices["rounding_mode"] == "SINGLE_ROUND" and t.choices["output_unsigned"])


def _uint16_sides(t: TypedOperator) -> list[str]:
    sides = ("input", t.in_t), ("output", t.out_t)
    return [side for side, dtype in sides if dtype is INT16 and t.choices[f"{side}_unsigned"]]


_RESCALE = [
    *usual(lambda t: _drawn(t, 2, 3, 5), lambda t: _drawn(t, 61, 19)),
    Scenario(
        "rank",
        lambda t, rank: _drawn(t, *t.draw.shape(rank)),
        lambda t: ranks(t)[_per_channel(t) :],
        per_row=3,
    ),
    Scenario("channels", lambda t, count: _drawn(t, 5, count), [1, 259], _per_channel, per_row=1),
    Scenario("shift", _shift, (2, 15, 30, 31, 32, 33, 40, 47, 62), per_row=6),
    Scenario("ties_at_bit", _ties_at_bit, [1, 2, 5], per_row=3),
    Scenario("multiplier", _multiplier, ["zero", "one", "max"], per_row=2),
    Scenario("every_shift", _every_shift, when=_per_channel, per_row=2),
    Scenario("int32_ends", _int32_ends, when=_may_round_int32, per_row=0),
    Scenario("then_signed", _then_signed, when=_gives_exact_unsigned, per_row=1),
    illegal(nonzero_rule, "nonzero", _nonzero, fixed_zero_points, _is_signed, per_row=1),
    illegal(
        lambda _, side: f"{side}-zp-uint16",
        "unsigned",
        lambda t, side: t.typical().but(**{f"{side}_zp": [INT16.max]}),
        _uint16_sides,
    ),
    illegal("scale32-int48", "scale32", _scale32, when=_is_int48),
    illegal(
        "unsupported-types",
        "scale32_with_its_multiplier",
        lambda t: _scale32(t).retyped(multiplier=INT32),
        when=_is_int48,
    ),
    illegal(
        "double-round-scale16",
        "double_round",
        lambda t: t.typical().but(rounding_mode="DOUBLE_ROUND"),
        when=lambda t: not t.choices["scale32"],
        needs="EXT-DOUBLEROUND",
    ),
    illegal(
        "both-unsigned",
        "both",
        lambda t: t.typical().but(input_unsigned=True, output_unsigned=True),
        when=lambda t: _is_signed(t) and not _is_wide(t),
        per_row=1,
    ),
    illegal(
        "unsigned-width",
        "wide_unsigned",
        lambda t, side: t.typical().but(**{f"{side}_unsigned": True}),
        ["input", "output"],
        _is_wide,
        per_row=2,
    ),
    illegal(
        "per-channel-rank",
        "rank_0",
        lambda t: _drawn(t).but(per_channel=True),
        when=lambda t: not _per_channel(t),
    ),
    illegal(
        "multiplier-type",
        "multiplier_of",
        _multiplier_of,
        [INT16, INT32],
        lambda t: not _is_int48(t),
    ),
    illegal(
        "channels-mismatch", "longer", lambda t, n: t.typical().longer(n), ["multiplier", "shift"]
    ),
]

RECIPES = [Recipe([rescale.Rescale], _RESCALE)]
