"""Type conversion: CAST."""

import numpy as np

from tosa_ref.block_scaled import join, scaled_down
from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.accuracy import EXACT, FromBlock, Rule, Ulp, scaled_rule
from tosa_ref.ops.attributes import flag
from tosa_ref.ops.checks import error_if, require_none
from tosa_ref.ops.families import Elementwise
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.numerics import clip, fp64, unsigned, widen
from tosa_ref.ops.signature import BLOCK_TYPES, IN_DRAFT, Row, Signature, deduced, rows, tensor
from tosa_ref.target import Need


def _pairs(first: str, second: str) -> list[str]:
    """Casts from each type in `first` to each in `second`, and back."""
    pairs = [(a, b) for a in first.split() for b in second.split()]
    return [f"{a} {b}" for a, b in pairs] + [f"{b} {a}" for a, b in pairs]


def _both_ways(need: str, first: str, second: str) -> list[Row]:
    return rows(need, *_pairs(first, second))


def _draft_types() -> list[Row]:
    return deduced(
        *_pairs("bool int32", "int64"),
        *_pairs("bool", "fp32"),
        *_pairs("fp32 bf16 fp16 fp8e4m3 fp8e5m2", " ".join(BLOCK_TYPES)),
    )


class Cast(Elementwise):
    op = "CAST"
    signature = Signature(
        inputs=[tensor("input", "in_t")],
        outputs=[tensor("output", "out_t")],
        types=_both_ways("PRO-INT", "bool", "int8 int16 int32")
        + _both_ways("PRO-INT", "int8", "int16 int32")
        + _both_ways("PRO-INT", "int16", "int32")
        + _both_ways("PRO-FP", "fp16 fp32", "int8 int16 int32")
        + _both_ways("PRO-FP", "fp16", "fp32")
        + _both_ways("EXT-BF16", "bf16", "int8 int16 int32 fp32")
        + _both_ways("EXT-FP8E4M3", "fp8e4m3", "fp16 fp32")
        + _both_ways("EXT-FP8E5M2", "fp8e5m2", "fp16 fp32")
        + _both_ways("EXT-BF16 and EXT-FP8E4M3", "fp8e4m3", "bf16")
        + _both_ways("EXT-BF16 and EXT-FP8E5M2", "fp8e5m2", "bf16"),
        draft=_draft_types,
    )
    converts = True
    part_size = 1 << 17
    input_unsigned = flag(optional=True)

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        wrong = self.input_unsigned and not self.in_t.is_integer
        error_if(wrong, "unsigned-type", "cannot read {} as unsigned", self.in_t)
        return super().check_tensor_attributes(*inputs)

    def eval(self, input: Array) -> list[Array]:
        if self.out_t.element:
            return [join(*scaled_down(input, self.out_t.element))]
        if self.in_t.element:
            return [fp64(input)]
        values = unsigned(input) if self.input_unsigned else widen(input)
        if not (self.in_t.is_float and self.out_t.is_integer):
            return [values]  # conversion to the output's type rounds, truncates or tests for zero
        require_none(np.isnan(values), "nan-to-integer", f"has no {self.out_t}", "{}", values)
        return [clip(np.rint(fp64(values)), self.out_t.min, self.out_t.max)]

    def needs(self) -> list[Need]:
        return [*super().needs(), *[IN_DRAFT] * self.input_unsigned]

    def reads_unsigned(self, position: int) -> bool:
        return self.input_unsigned

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        return [inputs[0]["scale"]] if self.in_t.element else None

    def accuracy(self, spec: str) -> Rule:
        if self.out_t.element:
            return scaled_rule(self.out_t.element)
        if self.in_t.element:
            return FromBlock()
        if not self.out_t.is_float:
            return EXACT
        return Ulp(0.5, ulp_lower=1) if self.in_t.is_float else Ulp(0.5)

    def interval(self, *inputs: Interval) -> Intervals:
        integers = self.in_t.is_integer and self.out_t.is_integer
        wraps = self.input_unsigned or (integers and self.out_t.bits < self.in_t.bits)
        return (intervals.pointwise if wraps else intervals.monotone)(self, *inputs)
