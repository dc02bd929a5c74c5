"""The specification's scaling helpers: multiply, round and shift."""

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
        self._has_channels = not isinstance(shift, int)
        round, large, sign_mask, whole = 1 << (shift - 1), shift > 31, 0, 0
        if double_round and np.count_nonzero(large):
            # Add 2^30 to every value, then take 2^31 from the negative ones: their sign bit.
            round, sign_mask = round + large * (1 << 30), large * -(1 << 31)
        elif not self._has_channels:
            # The whole part of a scale needs no shift. What is left may be small enough for int32.
            above, below = divmod(multiplier, 1 << shift)
            if largest * max(above + 1, below) + round <= INT32.max:
                self.work, whole, multiplier = np.int32, above, below
        self.whole, self.sign_mask = self._unless_zero(whole), self._unless_zero(sign_mask)
        self.multiplier = self._unless_zero(multiplier)
        self.round, self.shift = np.asarray(round, self.work), np.asarray(shift, self.work)

    def _unless_zero(self, operand: Any) -> Array | None:
        return None if isinstance(operand, int) and not operand else np.asarray(operand, self.work)

    def apply(self, values: Array) -> Array:
        """Scale `values` in place."""
        if self.multiplier is None:
            values *= 0 if self.whole is None else self.whole
            return values
        along = (..., slice(values.shape[-1])) if self._has_channels else ...
        whole = None if self.whole is None else values * self.whole
        correction = None if self.sign_mask is None else values & self.sign_mask[along]
        values *= self.multiplier[along]
        values += self.round[along]
        if correction is not None:
            values += correction
        values >>= self.shift[along]
        if whole is not None:
            values += whole
        return values


def reciprocal_scale(count: Array) -> Scale:
    """The scale that divides by `count`."""
    k = np.frexp(count - 1)[1].astype(np.int64)  # 2^k / 2 < count <= 2^k
    return Scale((((1 << 30) + 1) << k) // count, 30 + k)
