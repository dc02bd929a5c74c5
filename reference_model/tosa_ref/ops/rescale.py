"""Type conversion: RESCALE."""

from functools import cache, lru_cache

import numpy as np

from tosa_ref.dtypes import FP32, INT8, INT16, INT32, INT48, Array, DType
from tosa_ref.graph import Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.accuracy import EXACT, RescaleInexact, Rule
from tosa_ref.ops.attributes import flag, mode
from tosa_ref.ops.checks import error_if, extremes, require, require_none, require_within
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import clip, unsigned
from tosa_ref.ops.scaling import Scale
from tosa_ref.ops.signature import Signature, paired, rows, scalar, tensor
from tosa_ref.target import Need

# NumPy pays for each row that it broadcasts over, so few channels are repeated to about this many.
_LONG_ROW = 2048

_NARROW = rows("PRO-INT", *(f"int{a} int{b}" for a in (8, 16, 32) for b in (8, 16, 32)))
_WIDE = rows("EXT-INT16", "int48 int8", "int48 int16", "int48 int32")
ROUNDING_NEEDS = {
    "DOUBLE_ROUND": [Need.parse("EXT-DOUBLEROUND")],
    "INEXACT_ROUND": [Need.parse("EXT-INEXACTROUND")],
}


class Rescale(GraphNode):
    op = "RESCALE"
    signature = Signature(
        inputs=[
            tensor("input", "in_t"),
            tensor("multiplier", "mul_t", rank=1, constant=True),
            tensor("shift", INT8, rank=1, constant=True),
            scalar("input_zp", "in_t"),
            scalar("output_zp", "out_t"),
        ],
        outputs=[tensor("output", "out_t")],
        columns="in_t out_t mul_t",
        types=paired(_NARROW, after="int32") + paired(_NARROW + _WIDE, after="int16"),
    )
    converts = True
    part_size = 1 << 18
    scale32 = flag(default=True)
    rounding_mode = mode("SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND", default="SINGLE_ROUND")
    per_channel = flag()
    input_unsigned = flag()
    output_unsigned = flag()

    def check_tensor_attributes(
        self, input: Tensor, multiplier: Tensor, shift: Tensor, input_zp: Tensor, output_zp: Tensor
    ) -> list[Tensor]:
        _check_zero_point("input", input_zp, self.input_unsigned)
        _check_zero_point("output", output_zp, self.output_unsigned)
        self._check_modes()
        error_if(self.per_channel and not input.rank, "per-channel-rank", "has no channel axis")
        mul_t = INT32 if self.scale32 else INT16
        message = "needs an {} multiplier when scale32 is {}, not {}"
        wrong = multiplier.dtype is not mul_t
        error_if(wrong, "multiplier-type", message, mul_t, self.scale32, multiplier.dtype)
        channels = input.shape[-1:] if self.per_channel else (1,)
        wrong = not channels == multiplier.shape == shift.shape
        message = "needs a multiplier and a shift of shape {}, not {} and {}"
        error_if(wrong, "channels-mismatch", message, channels, multiplier.shape, shift.shape)
        return [self.output(input.shape)]

    def _check_modes(self) -> None:
        scale32, in_t, out_t = self.scale32, self.in_t, self.out_t
        error_if(scale32 and in_t is INT48, "scale32-int48", "cannot use scale32 on int48")
        wrong = self.rounding_mode == "DOUBLE_ROUND" and not scale32
        error_if(wrong, "double-round-scale16", "needs scale32 to round twice")
        if self.input_unsigned or self.output_unsigned:
            both = self.input_unsigned and self.output_unsigned
            error_if(both, "both-unsigned", "cannot have both its input and its output unsigned")
            message = "converts {} to {}, but unsigned data needs both to be int8 or int16"
            error_if(max(in_t.bits, out_t.bits) > 16, "unsigned-width", message, in_t, out_t)

    def eval(
        self, input: Array, multiplier: Array, shift: Array, *zero_points: Array
    ) -> list[Array]:
        output = self.scaled(input, multiplier, shift, *zero_points)
        if self.rounding_mode == "INEXACT_ROUND" and self.context.precise:
            return [self._inexact_range(input, multiplier, shift, *zero_points)[0]]
        return [output]

    def scaled(self, input: Array, *parameters: Array) -> Array:
        """The result in integer arithmetic, where INEXACT_ROUND is SINGLE_ROUND."""
        rescaling = self.prepared(self._prepare, *parameters)
        apply = rescaling.scale_32 if self.scale32 else rescaling.scale_16
        return apply(unsigned(input) if self.input_unsigned else input)

    def _prepare(self, multiplier: Array, shift: Array, *zero_points: Array) -> "_Rescaling":
        return _Rescaling(self, multiplier, shift, *self._zero_points(*zero_points))

    def _zero_points(self, input_zp: Array, output_zp: Array) -> tuple[int, int]:
        return _number(input_zp, self.input_unsigned), _number(output_zp, self.output_unsigned)

    def _inexact_range(
        self, input: Array, multiplier: Array, shift: Array, *zero_points: Array
    ) -> list[Array]:
        """The lowest and the highest result that INEXACT_ROUND allows."""
        input_zp, output_zp = self._zero_points(*zero_points)
        values = (unsigned(input) if self.input_unsigned else input).astype(np.float64) - input_zp
        exact = (values * multiplier * np.exp2(-shift.astype(np.float64))).reshape(input.shape)
        error = 0.5 + (3 * abs(exact) + abs(exact + output_zp)) * 2.0 ** (-FP32.normal_frac - 1)
        limits = np.ceil(exact - error + output_zp), np.floor(exact + error + output_zp)
        low, high = _range(self.out_t, self.output_unsigned)
        return [clip(limit, low, high).astype(np.int64).astype(self.storage()) for limit in limits]

    def needs(self) -> list[Need]:
        return super().needs() + ROUNDING_NEEDS.get(self.rounding_mode, [])

    def reads_unsigned(self, position: int) -> bool:
        return self.input_unsigned if position in (0, 3) else self.output_unsigned and position == 4

    @property
    def any_layout(self) -> bool:
        return not self.per_channel

    @property
    def independent_axes(self) -> int:
        return self.inputs[0].rank - self.per_channel

    def accuracy(self, spec: str) -> Rule:
        inexact = self.rounding_mode == "INEXACT_ROUND"
        return RescaleInexact(self.output_unsigned) if inexact else EXACT

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        return self._inexact_range(*inputs)[1:] if self.rounding_mode == "INEXACT_ROUND" else None

    def interval(self, *inputs: Interval) -> Intervals:
        wraps = self.input_unsigned or self.output_unsigned
        return (intervals.pointwise if wraps else intervals.monotone)(self, *inputs)


class _Rescaling:
    """The constant operands, checked and made ready."""

    def __init__(
        self, node: Rescale, multiplier: Array, shift: Array, input_zp: int, output_zp: int
    ) -> None:
        (smallest, largest), (least, most) = extremes(multiplier), extremes(shift)
        require(smallest >= 0, "multiplier-negative", "has the negative multiplier {}", smallest)
        message = "has the shift {}, outside 2..62"
        require(least >= 2 and most <= 62, "shift-range", message, least if least < 2 else most)
        self.shift, self.input_zp, self.output_zp = shift, input_zp, output_zp
        self.limit = 1 << (least - 1)
        low, high = _range(node.in_t, node.input_unsigned)
        self.always_small = self._are_small(low, high)
        self.ends = None if node.out_t is INT32 else _ends(node.out_t, node.output_unsigned)
        limits, offset = None, output_zp if node.scale32 else 0
        if node.scale32:
            reach = ((high - low) * largest >> least) + 1  # no result has a greater magnitude
            bottom, top = _range(node.out_t, node.output_unsigned)
            limits = max(bottom - output_zp, -reach), min(top - output_zp, reach)
        double_round = node.rounding_mode == "DOUBLE_ROUND"
        if len(shift) == 1:
            self.scale = Scale(largest, least, double_round, limits, offset)
        else:
            rows = max(1, min(node.inputs[0].size, _LONG_ROW) // len(shift))
            operands = multiplier.astype(np.int64), shift.astype(np.int64)
            self.scale = Scale(*operands, double_round, limits, offset, rows)

    def scale_32(self, input: Array) -> Array:
        """The REQUIRE on the input proves that nothing overflows afterwards."""
        if not (self.always_small or self._are_small(*extremes(input))):
            shifts = (self.shift if input.ndim else self.shift[0]).astype(np.int64)
            values, limits = input.astype(np.int64) - self.input_zp, 1 << (shifts - 1)
            outside, detail = (values < -limits) | (values >= limits), "{} with the shift {}"
            require_none(outside, "value-range", "has too large a value", detail, values, shifts)
        return self._saturated(self._scaled(input))

    def scale_16(self, input: Array) -> Array:
        """Any input is allowed, so the REQUIREs are on the results."""
        scaled = self._scaled(input)
        fits = INT32.min - min(self.output_zp, 0), INT32.max - max(self.output_zp, 0)
        require_within(scaled, *fits, "overflow", "has a scaled value that overflows int32")
        results = scaled.astype(np.int32)
        results += self.output_zp
        return self._saturated(results)

    def _are_small(self, low: int, high: int) -> bool:
        """Whether these inputs suit the least of the shifts, and so all of them."""
        return -self.limit <= low - self.input_zp and high - self.input_zp < self.limit

    def _scaled(self, input: Array) -> Array:
        if (channels := len(self.shift)) == 1:
            return self.scale.apply(input, self.input_zp)
        rows = input.reshape(-1, _row_width(input.size, channels))
        return self.scale.apply(rows, self.input_zp).reshape(input.shape)

    def _saturated(self, results: Array) -> Array:
        return results.clip(*self.ends, out=results) if self.ends else results


def _check_zero_point(side: str, zero_point: Tensor, is_unsigned: bool) -> None:
    if zero_point.dtype is INT8 or zero_point.value is None:
        return
    if value := _number(zero_point.value, is_unsigned):
        if zero_point.dtype is INT16 and is_unsigned:
            message = "has {}_zp {}, but that of unsigned int16 is 0 or 32768"
            error_if(value != 32768, f"{side}-zp-uint16", message, side, value)
        else:
            message = "has {}_zp {}, but {} has no zero point"
            error_if(True, f"{side}-zp-nonzero", message, side, value, zero_point.dtype)


@cache
def _ends(dtype: DType, is_unsigned: bool) -> list[Array]:
    return [np.array(end, np.int32) for end in _range(dtype, is_unsigned)]


@lru_cache(maxsize=1024)
def _row_width(size: int, channels: int) -> int:
    """The longest multiple of `channels`, up to a _LONG_ROW, that divides `size`."""
    rows = size // channels
    return channels * next(n for n in range(_LONG_ROW // channels or 1, 0, -1) if not rows % n)


def _number(zero_point: Array, is_unsigned: bool) -> int:
    return int((unsigned(zero_point) if is_unsigned else zero_point).item())


def _range(dtype: DType, is_unsigned: bool) -> tuple[int, int]:
    return (0, (1 << dtype.bits) - 1) if is_unsigned else (dtype.min, dtype.max)
