"""The specification's scaling helpers: multiply, round and shift."""

from typing import Any

import numpy as np

from tosa_ref.dtypes import INT32, Array

_SIGN_BIT = np.array(31, np.int32)


class Scale:
    """apply_scale_32 and apply_scale_16 without their REQUIREs, for values that pass them.

    The multiplier and shift are both Python integers, or both int64 arrays whose last axis is at
    least as long as that of the values, once it is repeated `rows` times.

    `limits` are for apply_scale_32, whose REQUIREs keep a result within its multiplier's magnitude.
    They are the least and the greatest result that matter, and 0 lies between them. A result beyond
    one of them may come as any value from there on. `offset` is added afterwards.
    """

    def __init__(
        self,
        multiplier: Any,
        shift: Any,
        double_round: bool = False,
        limits: tuple[int, int] | None = None,
        offset: int = 0,
        rows: int = 1,
    ) -> None:
        self._has_channels, self._rows = not isinstance(shift, int), rows
        longest = _greatest(shift)
        round, last_shift, sign_mask = 1 << (shift - 1), 0, -1
        if double_round and longest > 31:
            # A long shift adds 2^30 to every product, and takes 2^31 from the negative ones.
            # So they lose 1 after its first 31 places, unless no negative result matters.
            is_long = shift > 31
            round = round + is_long * (1 << 30)
            if not limits or limits[0] < 0:
                last_shift = is_long * (shift - 31)
                sign_mask = is_long * -1 if self._has_channels and not is_long.all() else -1
        first_shift = shift - last_shift

        self._work: type[np.number[Any]] = np.int64  # the type of the products
        self._result: type[np.integer[Any]] = np.int64  # and of all that follows the first shift
        if limits and not self._has_channels and not multiplier % (1 << shift):  # a whole number
            self._work = self._result = np.int32
            multiplier, round, first_shift, last_shift = multiplier >> shift, 0, 0, 0
        elif limits:
            # fp64 needs no first shift. It is exact if the products that matter fit its 53 bits,
            # and its truncation rounds down if they are lifted so that none is negative.
            low, high = limits
            suits_fp64 = (high - low + 1) << longest <= 1 << 53
            lifted = round - (low << shift) if suits_fp64 else round
            # No value is larger than 2^first_shift, so this bounds what the first shift leaves.
            if _greatest(multiplier + (lifted >> first_shift)) < INT32.max:
                self._result = np.int32
                if suits_fp64:
                    self._work, offset, unit = np.float64, offset + low, 1 / (1 << first_shift)
                    multiplier, round, first_shift = multiplier * unit, lifted * unit, 0

        self._multiplier = self._operand(multiplier, self._work, idle=1)
        self._round = self._operand(round, self._work)
        self._first_shift = self._operand(first_shift, self._work)
        self._sign_mask = self._operand(sign_mask, self._result, idle=-1)
        self._last_shift = self._operand(last_shift, self._result)
        self._offset = self._operand(offset, self._result)

    def _operand(self, value: Any, dtype: type, idle: int = 0) -> Array | None:
        """None for a number that would change nothing, which spares a pass."""
        if not isinstance(value, np.ndarray):
            return None if value == idle else np.array(value, dtype)
        row: Array = value.astype(dtype, copy=False)
        return row[None].repeat(self._rows, 0).reshape(-1) if self._rows > 1 else row

    def apply(self, input: Array, zero_point: int = 0) -> Array:
        """The results for `input - zero_point`, in a new array."""
        along = (..., slice(input.shape[-1])) if self._has_channels else ...
        values = input
        if zero_point:
            values = input.astype(np.int32, order="C")
            values -= zero_point
        products = values.astype(self._work, order="C", copy=values is input)
        if self._multiplier is not None:
            products *= self._multiplier[along]
        if self._round is not None:
            products += self._round[along]
        if self._first_shift is not None:
            products >>= self._first_shift[along]
        results = products.astype(self._result, copy=False)
        if self._last_shift is not None:
            signs = values >> _SIGN_BIT
            results += signs if self._sign_mask is None else signs & self._sign_mask[along]
            results >>= self._last_shift[along]
        if self._offset is not None:
            results += self._offset
        return results


def _greatest(values: Any) -> int:
    return values if isinstance(values, int) else int(values.max())


def reciprocal_scale(count: Array) -> Scale:
    """The scale that divides by `count`."""
    k = np.frexp(count - 1)[1].astype(np.int64)  # 2^k / 2 < count <= 2^k
    return Scale((((1 << 30) + 1) << k) // count, 30 + k)
