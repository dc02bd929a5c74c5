"""The specification's scaling helpers: multiply, round and shift."""

from typing import Any

import numpy as np

from tosa_ref.dtypes import INT32, Array


class Scale:
    """apply_scale_32 and apply_scale_16 without their REQUIREs, for values that pass them.

    The multiplier and shift are both Python integers, or both int64 arrays whose last axis is at
    least as long as that of the values, once it is repeated `rows` times. `largest` is the greatest
    magnitude of a value. With `rectified`, all results below zero are as good as zero.
    """

    def __init__(
        self,
        multiplier: Any,
        shift: Any,
        double_round: bool = False,
        largest: int = 1 << 31,
        rectified: bool = False,
        rows: int = 1,
    ) -> None:
        self.work: type[np.integer[Any]] = np.int64  # the type that `apply` takes
        self._has_channels = not isinstance(shift, int)
        round, sign_mask, whole = 1 << (shift - 1), 0, 0
        if double_round and np.count_nonzero(large := shift > 31):
            # Add 2^30 to every value, then take 2^31 from the negative ones: their sign bit.
            round, sign_mask = round + large * (1 << 30), 0 if rectified else large * -(1 << 31)
        elif not self._has_channels:
            # The whole part of a scale needs no shift. What is left may be small enough for int32.
            above, below = divmod(multiplier, 1 << shift)
            if largest * max(above + 1, below) + round <= INT32.max:
                self.work, whole, multiplier = np.int32, above, below
        self.whole, self._rows = whole, rows
        self.multiplier, self.sign_mask = self._operand(multiplier), self._operand(sign_mask)
        self.round, self.shift = self._operand(round), self._operand(shift)

    def _operand(self, value: Any) -> Any:
        """None for a 0, which spares a pass."""
        if isinstance(value, int):
            return np.array(value, self.work) if value else None
        return value[None].repeat(self._rows, 0).reshape(-1) if self._rows > 1 else value

    def apply(self, values: Array) -> Array:
        """Scale `values` in place."""
        if self.multiplier is None:
            if self.whole != 1:
                values *= self.whole
            return values
        along = (..., slice(values.shape[-1])) if self._has_channels else ...
        whole = values * self.whole if self.whole else None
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
