"""The specification's scaling helpers: multiply, round and shift."""

import math
from typing import Any

import numpy as np

from tosa_ref.dtypes import INT32, Array


class Scale:
    """apply_scale_32 and apply_scale_16 without their REQUIREs, for values that pass them.

    The multiplier and shift are both Python integers, or both int64 arrays whose last axis is at
    least as long as that of the values. `largest` is the greatest magnitude of a value.
    """

    def __init__(
        self, multiplier: Any, shift: Any, double_round: bool = False, largest: int = 1 << 31
    ) -> None:
        self.work: type[np.integer[Any]] = np.int64  # the type that `apply` takes
        round, large = 1 << (shift - 1), shift > 31
        self.sign_mask, self._has_channels = None, not isinstance(shift, int)
        if double_round and np.count_nonzero(large):
            # Add 2^30 to every value, then take 2^31 from the negative ones: their sign bit.
            round += large * (1 << 30)
            self.sign_mask = np.asarray(large * -(1 << 31), np.int64)
        elif not self._has_channels:
            # Cancel the powers of two. Converters use 2^30 to widen values or shift them.
            twos = math.gcd(multiplier, 1 << shift).bit_length() - 1
            multiplier, round, shift = multiplier >> twos, round >> twos, shift - twos
            if largest * max(multiplier, 1) + round <= INT32.max:
                self.work = np.int32
        self.multiplier = self._unless(1, multiplier)
        self.round, self.shift = self._unless(0, round), self._unless(0, shift)

    def _unless(self, neutral: int, operand: Any) -> Array | None:
        """NumPy is slower to take a Python number."""
        is_idle = isinstance(operand, int) and operand == neutral
        return None if is_idle else np.asarray(operand, self.work)

    def apply(self, values: Array) -> Array:
        """Scale `values` in place."""
        along = (..., slice(values.shape[-1])) if self._has_channels else ...
        correction = None if self.sign_mask is None else values & self.sign_mask[along]
        if self.multiplier is not None:
            values *= self.multiplier[along]
        if self.round is not None:
            values += self.round[along]
        if correction is not None:
            values += correction
        if self.shift is not None:
            values >>= self.shift[along]
        return values


def reciprocal_scale(count: Array) -> Scale:
    """The scale that divides by `count`."""
    k = np.frexp(count - 1)[1].astype(np.int64)  # 2^k / 2 < count <= 2^k
    return Scale((((1 << 30) + 1) << k) // count, 30 + k)
