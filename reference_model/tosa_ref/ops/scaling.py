"""The specification's scaling helpers: multiply, round and shift in 64 bits."""

from typing import Any

import numpy as np

from tosa_ref.dtypes import Array


class Scale:
    """apply_scale_32 and apply_scale_16 without their REQUIREs, for values that pass them.

    The multiplier and shift are int64, and broadcast against the values.
    """

    def __init__(self, multiplier: Any, shift: Any, double_round: bool = False) -> None:
        self.multiplier, self.shift = multiplier, shift
        self.round = np.asarray(1 << (shift - 1))  # NumPy is slower to take a scalar
        self.sign_mask = None
        if double_round and (large := shift > 31).any():
            # Add 2^30 to every value, then take 2^31 from the negative ones: their sign bit.
            self.round = np.asarray(self.round + large * (1 << 30))
            self.sign_mask = np.asarray(large * np.int64(-(1 << 31)))

    def apply(self, values: Array) -> Array:
        """Scale int64 `values` in place."""
        correction = None if self.sign_mask is None else values & self.sign_mask
        values *= self.multiplier
        values += self.round
        if correction is not None:
            values += correction
        values >>= self.shift
        return values


def reciprocal_scale(count: Array) -> Scale:
    """The scale that divides by `count`."""
    k = np.frexp(count - 1)[1].astype(np.int64)  # 2^k / 2 < count <= 2^k
    return Scale((((1 << 30) + 1) << k) // count, 30 + k)
