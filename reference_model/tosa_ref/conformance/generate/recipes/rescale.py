"""RESCALE."""

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.conformance.generate.case import Case, Vector
from tosa_ref.conformance.generate.recipe import Recipe, covers
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import landmarks, typed
from tosa_ref.dtypes import INT16, INT32, INT48, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import rescale
from tosa_ref.ops.rescale import ROUNDING_NEEDS
from tosa_ref.target import Need

_SHIFTS = (2, 15, 30, 31, 32, 33, 40, 47, 62)


@covers(rescale.Rescale)
class Rescale(Recipe):
    @property
    def mul_t(self) -> DType:
        return self.input_t(1)

    def _is_signed(self) -> bool:
        return not (self.choices["input_unsigned"] or self.choices["output_unsigned"])

    def _is_narrow(self) -> bool:
        return max(self.in_t.bits, self.out_t.bits) <= 16

    def is_legal(self) -> bool:
        choices = self.choices
        both = choices["input_unsigned"] and choices["output_unsigned"]
        return (
            choices["scale32"] == (self.mul_t is INT32)
            and (choices["scale32"] or choices["rounding_mode"] != "DOUBLE_ROUND")
            and (self._is_signed() or (self._is_narrow() and not both))
        )

    def needs(self) -> list[Need]:
        return super().needs() + ROUNDING_NEEDS.get(self.choices["rounding_mode"], [])

    def _side(self, side: str) -> tuple[int, int, int]:
        """The least value, the largest and the zero point of the input or the output."""
        argument = self.zero_point_arguments()[side == "output"]
        dtype = self.dtype(argument)
        offset = -dtype.min if self.choices[f"{side}_unsigned"] else 0
        zero_point = self.zero_point(argument) + offset
        if dtype is INT16 and self.draw.integer(0, 2) == 0:
            zero_point = 0
        return dtype.min + offset, dtype.max + offset, zero_point

    def _scales(self, shape: Shape, least: int, most: int) -> tuple[Array, Array]:
        """Multipliers and shifts that scale by about 2^least to 2^most."""
        channels, bits = shape[-1:] if self.choices["per_channel"] else (1,), self.mul_t.bits - 1
        multiplier = self.draw.integers(1 << (bits - 1), self.mul_t.max, channels)
        return multiplier, np.clip(bits - self.draw.integers(least, most, channels), 2, 62)

    def _fitting_scales(self, shape: Shape) -> tuple[Array, Array]:
        """Scales under which some of the results saturate, and many do not."""
        gain = min(self.out_t.bits - self.in_t.bits, 12)
        return self._scales(shape, gain - 1, gain + 2)

    def on(self, shape: Shape, multiplier: Array, shift: Array) -> Case:
        """Values of any size, edges, and values whose results lie at and next to a half."""
        low, high, input_zp = self._side("input")
        out_low, _, output_zp = self._side("output")
        scale = np.ldexp(np.maximum(multiplier, 1).astype(np.float64), -shift.astype(np.int32))
        out_offset = out_low - self.out_t.min - output_zp
        results = self.draw.mixed(self.out_t, shape).astype(np.int64) + out_offset
        results = np.where(self.draw.chance(3, shape), self.draw.integers(-4, 3, shape), results)
        aimed = np.clip(np.rint((results + 0.5) / scale), -(2.0**48), 2.0**48).astype(np.int64)
        aimed += self.draw.among([-1, 0, 0, 1], shape)
        edges = self.draw.among(landmarks(self.in_t), shape)
        others = np.where(self.draw.chance(4, shape), edges, self.draw.random(self.in_t, shape))
        others = others.astype(np.int64) + (low - self.in_t.min - input_zp)
        reachable = (low <= aimed + input_zp) & (aimed + input_zp <= high)
        values = np.where(self.draw.chance(2, shape) & reachable, aimed, others)
        if self.choices["scale32"]:
            values = np.clip(values, -(1 << (shift - 1)), (1 << (shift - 1)) - 1)
        else:  # the result must fit int32, with its zero point
            most = np.minimum((INT32.max - (1 << 16)) / scale, 2.0**48).astype(np.int64)
            values = np.clip(values, -most, most)
        data = typed(values + input_zp, self.in_t).reshape(shape)
        return self.case(data, multiplier, shift, [input_zp], [output_zp])

    def drawn(self, *shape: int) -> Case:
        return self.on(shape, *self._fitting_scales(shape))

    def typical(self) -> Case:
        return self.drawn(2, 3, 5)

    def edges(self) -> Case:
        return self.drawn(61, 19)

    @scenario(lambda r: r.ranks()[r.choices["per_channel"] :], per_row=3)
    def rank(self, rank: int) -> Case:
        return self.drawn(*self.draw.shape(rank))

    @scenario([1, 259], lambda r: r.choices["per_channel"], per_row=1)
    def channels(self, count: int) -> Case:
        return self.drawn(5, count)

    @scenario(_SHIFTS, per_row=6)
    def shift(self, shift: int) -> Case:
        multiplier, shifts = self._fitting_scales((5,))
        return self.on((67, 5), multiplier, np.full_like(shifts, shift))

    @scenario([1, 2, 5], per_row=3)
    def ties_at_bit(self, bit: int) -> Case:
        """A power of two as the multiplier, so that results are exactly halfway."""
        multiplier, shift = self._scales((5,), 1 - bit, 1 - bit)
        half = np.full_like(multiplier, 1 << (self.mul_t.bits - 2))
        return self.on((67, 5), half, shift)

    @scenario(["zero", "one", "max"], per_row=2)
    def multiplier(self, name: str) -> Case:
        multiplier, shift = self._fitting_scales((5,))
        multiplier[0] = {"zero": 0, "one": 1, "max": self.mul_t.max}[name]
        shift[0] = self.draw.integer(2, 9) if name == "one" else shift[0]
        return self.on((67, 5), multiplier, shift)

    @scenario(when=lambda r: r.choices["per_channel"], per_row=2)
    def every_shift(self) -> Case:
        return self.on((23, 61), self._fitting_scales((61,))[0], self.draw.permutation(61) + 2)

    def _gives_exact_unsigned(self) -> bool:
        exact = self.choices["rounding_mode"] == "SINGLE_ROUND"
        return bool(exact and self.choices["output_unsigned"])

    @scenario(when=_gives_exact_unsigned, per_row=1)
    def then_signed(self) -> Vector:
        """Types have no sign, so the next operator may read an unsigned result as signed."""
        b, case = Builder(), self.edges()
        operands = [b.const(t.value, t.dtype) for t in case.operands[1:]]
        source = b.input("input", case["input"].shape, self.in_t)
        (first,) = b.operator("RESCALE", [source, *operands], self.choices, dtype=self.out_t)
        (second,) = b.operator("RESCALE", [first, [1 << 30], [30], 0, 0], dtype=INT32)
        return Vector(b.build({"output": second}), {"input": case["input"]})

    @illegal(Recipe.nonzero_rule, Recipe.fixed_zero_points, _is_signed, per_row=1)
    def nonzero(self, name: str) -> Case:
        return self.typical().but(**{name: [self.draw.choice([1, INT16.min])]})

    def _uint16_sides(self) -> list[str]:
        sides = zip(("input", "output"), (self.in_t, self.out_t), strict=True)
        return [side for side, t in sides if t is INT16 and self.choices[f"{side}_unsigned"]]

    @illegal(lambda _, side: f"{side}-zp-uint16", _uint16_sides)
    def unsigned(self, side: str) -> Case:
        return self.typical().but(**{f"{side}_zp": [INT16.max]})

    @illegal("scale32-int48", when=lambda r: r.in_t is INT48)
    def scale32(self) -> Case:
        return self.typical().but(scale32=True)

    @illegal("unsupported-types", when=lambda r: r.in_t is INT48)
    def scale32_with_its_multiplier(self) -> Case:
        return self.scale32().retyped({"multiplier": INT32})

    @illegal("double-round-scale16", when=lambda r: r.mul_t is INT16, needs="EXT-DOUBLEROUND")
    def double_round(self) -> Case:
        return self.typical().but(rounding_mode="DOUBLE_ROUND")

    @illegal("both-unsigned", when=lambda r: r._is_narrow() and r._is_signed(), per_row=1)
    def both(self) -> Case:
        return self.typical().but(input_unsigned=True, output_unsigned=True)

    @illegal("unsigned-width", ["input", "output"], lambda r: not r._is_narrow(), per_row=2)
    def wide_unsigned(self, side: str) -> Case:
        return self.typical().but(**{f"{side}_unsigned": True})

    @illegal("per-channel-rank", when=lambda r: not r.choices["per_channel"])
    def rank_0(self) -> Case:
        return self.drawn().but(per_channel=True)

    @illegal("multiplier-type", [INT16, INT32], lambda r: r.in_t is not INT48)
    def multiplier_of(self, dtype: DType) -> Case:
        case = self.typical().retyped({"multiplier": dtype})
        return case.but(scale32=dtype is INT16, rounding_mode="SINGLE_ROUND")

    @illegal("channels-mismatch", ["multiplier", "shift"])
    def longer(self, name: str) -> Case:
        return self.typical().longer(name)
