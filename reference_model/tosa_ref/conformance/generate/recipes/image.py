"""RESIZE."""

from typing import NamedTuple

from tosa_ref.conformance.generate.case import Case
from tosa_ref.conformance.generate.recipe import LEVEL, Recipe, covers
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import extreme_values
from tosa_ref.dtypes import Array
from tosa_ref.ops import image


class Axis(NamedTuple):
    size: int
    n: int = 1
    d: int = 1
    offset: int = 0
    border: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.n - self.offset + self.border

    def exact(self) -> "Axis":
        """With the border cut back to the last output."""
        return self._replace(border=self.border - self.span % self.d)


_SAMPLINGS = {
    "identity": (Axis(3), Axis(4)),
    "doubled": (Axis(3, 2, 1, 0, 1), Axis(4, 2, 1)),
    "half_pixel": (Axis(3, 4, 2, -1, 1), Axis(4, 8, 2, -3, 3)),
    "align_corners": (Axis(4, 7, 3), Axis(3, 5, 2)),
    "halved": (Axis(8, 2, 4, 1), Axis(9, 1, 2)),
    "up_and_down": (Axis(3, 5, 2, -2, 4), Axis(11, 3, 7, 2, 1)),
    "one_pixel": (Axis(1, 3, 1, -1, 1), Axis(1, 4, 1, 0, 3)),
    "one_row": (Axis(1), Axis(5, 3, 2, -1, 2)),
    "to_one_pixel": (Axis(4, 2, 8, 3), Axis(3, 2, 6, 1)),
    "widest_margins": (Axis(3, 4, 1, -4, 3), Axis(3, 3, 1, -3, 2)),
    "cropped": (Axis(37, 2, 1, 31, -32), Axis(7, 3, 2, 4, -5)),
    "fine_steps": (Axis(4, 2048, 1023, -511, 900), Axis(5, 2047, 1500, 3, 2046)),
    "sixteenth": (Axis(35, 2, 31), Axis(50, 3, 47, 1)),
}
# The output has the input's size, but not its values.
_SAME_SIZE = {
    "shifted": Axis(5, 1, 1, -1, -1),
    "zoomed": Axis(5, 2, 1, 2, -2),
    "by_half": Axis(5, 2, 2, 1, 1),
}
_LIMITS = {
    "scale": Axis(3, LEVEL.max_scale, 1, -7, 9),
    "input": Axis(16383, 3, 40, 1),
    "output": Axis(8192, 2, 1),
}
_ILLEGAL = {
    "large_input": ("image-size", Axis(16384, 1, 3)),
    "large_output": ("image-size", Axis(8192, 2, 1, 0, 1)),
    "zero_n": ("scale-positive", Axis(1, 0, 1)),
    "zero_d": ("scale-positive", Axis(1, 1, 0)),
    "large_n": ("scale-numerator", Axis(3, 2049, 2049)),
    "large_d": ("scale-denominator", Axis(17, 1, 16)),
    "low_offset": ("offset-range", Axis(3, 2, 1, -3)),
    "high_offset": ("offset-range", Axis(19, 2, 1, 32)),
    "low_border": ("border-range", Axis(19, 2, 1, 0, -33)),
    "high_border": ("border-range", Axis(3, 2, 1, 0, 2)),
    "remainder": ("inexact-division", Axis(4, 3, 2)),
}


@covers(image.Resize)
class Resize(Recipe):
    def is_legal(self) -> bool:
        widens = self.in_t.is_integer and self.choices["mode"] == "BILINEAR"
        return widens != (self.out_t is self.in_t)

    def on(self, y: Axis, x: Axis, data: Array | None = None) -> Case:
        if data is None:
            batch, channels = (2, 3) if y.size * x.size < 1000 else (1, 1)
            data = self.draw.plain(self.in_t, (batch, y.size, x.size, channels))
        return self.case(data, [y.n, y.d, x.n, x.d], [y.offset, x.offset], [y.border, x.border])

    def typical(self) -> Case:
        return self.sampling("up_and_down")

    def edges(self) -> Case:
        y, x = (axis.exact() for axis in _SAMPLINGS["fine_steps"])
        shape = 1, y.size, x.size, 5
        if self.is_float() and self.choices["mode"] == "BILINEAR":
            # The error allowed is a share of the largest input, so that must be finite.
            return self.on(y, x, self.draw.floats(self.in_t, shape, 4, 7))
        return self.on(y, x, self.draw.among(extreme_values(self.in_t), shape))

    @scenario(_SAMPLINGS, per_row=13)
    def sampling(self, name: str) -> Case:
        y, x = (axis.exact() for axis in _SAMPLINGS[name])
        return self.on(y, x)

    @scenario(_SAMPLINGS, per_row=3)
    def turned(self, name: str) -> Case:
        x, y = (axis.exact() for axis in _SAMPLINGS[name])
        return self.on(y, x)

    @scenario(_SAME_SIZE, per_row=3)
    def same_size(self, name: str) -> Case:
        return self.on(_SAME_SIZE[name], _SAME_SIZE[name])

    @scenario([(name, axis) for name in _LIMITS for axis in "yx"], per_row=1)
    def limit(self, what: str, name: str) -> Case:
        y, x = (_LIMITS[what].exact() if axis == name else Axis(1) for axis in "yx")
        return self.on(y, x)

    @illegal(lambda r, _, fault: _ILLEGAL[fault][0], [(a, f) for f in _ILLEGAL for a in "yx"])
    def axis(self, name: str, fault: str) -> Case:
        y, x = (_ILLEGAL[fault][1] if axis == name else Axis(2) for axis in "yx")
        case = self.on(y, x)
        batch, _, _, channels = case["input"].shape
        return case.giving((batch, *(a.span // max(a.d, 1) + 1 for a in (y, x)), channels))

    @illegal("output-shape", "yx")
    def longer(self, axis: str) -> Case:
        return self.lengthened(1 + "yx".index(axis))

    @illegal("unsupported-types", when=lambda r: not r.is_float(), per_row=1)
    def other_mode(self) -> Case:
        bilinear = self.choices["mode"] == "BILINEAR"
        return self.typical().but(mode="NEAREST_NEIGHBOR" if bilinear else "BILINEAR")
