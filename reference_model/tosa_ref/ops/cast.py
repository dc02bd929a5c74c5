"""Type conversion: CAST."""

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.ops.accuracy import EXACT, Rule, Ulp
from tosa_ref.ops.checks import require_none
from tosa_ref.ops.families import Elementwise
from tosa_ref.ops.numerics import clip, fp64, map_chunks, widen
from tosa_ref.ops.signature import Row, Signature, rows, tensor


def _both_ways(need: str, first: str, second: str) -> list[Row]:
    """Casts from each type in `first` to each in `second`, and back."""
    pairs = [(a, b) for a in first.split() for b in second.split()]
    return rows(need, *(f"{a} {b}" for a, b in pairs), *(f"{b} {a}" for a, b in pairs))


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
    )
    converts = True

    def eval(self, input: Array) -> list[Array]:
        values = widen(input)
        if not (self.in_t.is_float and self.out_t.is_integer):
            return [values]  # conversion to the output's type rounds, truncates or tests for zero
        require_none(np.isnan(values), "nan-to-integer", f"has no {self.out_t}", "{}", values)
        return [map_chunks(self._to_integer, values, self.storage())]

    def _to_integer(self, values: Array) -> Array:
        return clip(np.rint(fp64(values)), self.out_t.min, self.out_t.max)

    def accuracy(self, spec: str) -> Rule:
        if not self.out_t.is_float:
            return EXACT
        return Ulp(0.5, ulp_lower=1) if self.in_t.is_float else Ulp(0.5)
