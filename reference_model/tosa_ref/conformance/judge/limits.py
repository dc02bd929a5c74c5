"""The limits of each accuracy rule: from a reference to the results that an element may have."""

import math
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.block_scaled import is_block_scaled
from tosa_ref.dtypes import FP8UE8M0, MXINT8, Array, DType, convert
from tosa_ref.errors import InputError
from tosa_ref.ops.accuracy import (
    AbsError,
    DotProduct,
    Exact,
    FpSpecial,
    FromBlock,
    MaxRelative,
    Precomputed,
    ReduceProduct,
    RescaleInexact,
    Rule,
    ScaledUlp,
    Ulp,
    abs_error_bound,
)
from tosa_ref.ops.numerics import fp64, unsigned


class Allowance(NamedTuple):
    """For some elements of a tensor, in a row. Every field broadcasts to `reference`."""

    reference: Array
    low: Array
    high: Array
    zero: Any = False  # zero is allowed too, as a flushed subnormal
    nan: Any = False  # so is NaN
    signed: Any = False  # a zero must have the sign of the reference
    overflow: Any = False  # an infinity of that sign is allowed

    def permits(self, result: Array) -> Array:
        allowed: Array = (self.low <= result) & (result <= self.high)
        if result.dtype.kind == "f":
            if not allowed.all():
                allowed |= self.zero & (result == 0) | self.nan & np.isnan(result)
                allowed |= self.overflow & (result == np.copysign(np.inf, self.reference))
            if np.any(self.signed):
                flipped = np.signbit(result) != np.signbit(self.reference)
                allowed &= ~(self.signed & flipped & (result == 0))
        return allowed

    def shares(self, result: Array) -> Array:
        """Each error, as a share of the error allowed on that side of the reference."""
        reference = fp64(self.reference)
        errors = result - reference
        # Both limits are on one side of a reference that a saturating type cannot reach.
        above, below = np.abs(self.high - reference), np.abs(self.low - reference)
        shares: Array = np.fmax(errors / above, -errors / below)
        return shares

    def allowed_error(self, result: Array) -> Array:
        """How far from the reference, on the side of `result`, a result may be."""
        limit = fp64(np.where(result < self.reference, self.low, self.high))
        must_overflow = np.isinf(limit) & (self.low == self.high)
        errors = np.abs(limit - self.reference)
        return np.where(must_overflow | (limit == self.reference), 0, errors)


def may_flush(dtype: DType) -> bool:
    """Whether an implementation may treat subnormals of this type as zero."""
    return dtype.is_float and dtype.bits >= 16


def allowance(rule: Rule, dtype: DType, reference: Array, bounds: Array | None = None) -> Allowance:
    """`reference` and `bounds` are those of precise mode. mypy checks that no rule is missing."""
    if not dtype.is_float and not isinstance(rule, RescaleInexact):
        return Allowance(reference, reference, reference)
    match rule:
        case Exact():
            return _within(dtype, fp64(convert(reference, dtype.numpy)), 0.0, 0.0)
        case Ulp():
            return _ulps(rule, dtype, reference)
        case ScaledUlp():
            return _scaled_ulps(rule, dtype, reference)
        case FromBlock():
            return _from_block(dtype, reference, _needed(bounds, rule))
        case AbsError():
            return _abs_error(rule, dtype, reference, _needed(bounds, rule))
        case Precomputed():
            error = _needed(bounds, rule)
            return _within(dtype, reference, error, error)
        case DotProduct():
            return _dot_product(rule, dtype, reference, _needed(bounds, rule))
        case FpSpecial():
            return _same_class(dtype, reference, _needed(bounds, rule))
        case ReduceProduct():
            return _reduce_product(rule, dtype, reference, bounds)
        case MaxRelative():
            return _max_relative(rule, dtype, reference, bounds)
        case RescaleInexact():
            low, high = (as_judged(values, rule) for values in (reference, _needed(bounds, rule)))
            return Allowance(low, low, high)


def describe(rule: Rule) -> str:
    match rule:
        case Ulp(ulp, lower) if lower not in (None, ulp):
            return f"within {ulp:g} ulp, or {lower:g} towards zero"
        case Ulp(ulp):
            return f"within {ulp:g} ulp"
        case ScaledUlp(ulp):
            return f"scales within 1 ulp, and values within {ulp:g} at those scales"
        case FromBlock():
            return "within 1 ulp before scaling"
        case DotProduct(ksb, bound):
            return f"dot product, within {bound:g} roundings of its bound (ksb {ksb})"
        case ReduceProduct(n):
            return f"product, within {n} roundings"
        case MaxRelative(scale, ulps):
            return f"within {scale:g} or {ulps:g} ulp of the largest input"
        case RescaleInexact():
            return "within the bound of INEXACT_ROUND"
        case FpSpecial():
            return "the same class and sign"
        case Exact():
            return "exact"
        case AbsError() | Precomputed():
            return "within the operator's absolute error bound"


def statistical_fault(rule: DotProduct, bias: float, squares: float, count: int) -> str:
    """The checks of tosa_reference_check_dotproduct on a whole tensor of Appendix A's data."""
    (most, limit), allows = statistical_limits(rule, count), f"data set {rule.s} allows"
    if abs(bias) > most:
        return f"its errors are biased: they sum to {bias:.4g}, and {allows} {most:.4g}"
    if (variance := squares / count) > limit:
        return f"the variance of its errors is {variance:.4g}, and {allows} {limit:.4g}"
    return ""


def statistical_limits(rule: DotProduct, count: int) -> tuple[float, float]:
    """Those of the sum of `count` errors, and of their variance."""
    limit = rule.variance_error_bound
    return math.sqrt(10 * limit * count) if (rule.s or 0) >= 3 else math.inf, limit


def is_unsigned(rule: Rule) -> bool:
    return isinstance(rule, RescaleInexact) and rule.unsigned_data


def as_judged(values: Array, rule: Rule) -> Array:
    """Values as a rule compares them: floats in fp64, and unsigned data as unsigned."""
    if is_unsigned(rule):
        return unsigned(values)
    return values if values.dtype.kind in "biu" or is_block_scaled(values) else fp64(values)


def pinned(allowed: Allowance, where: Array) -> Allowance:
    """No tolerance at the elements `where`, not even in the sign of a zero."""
    reference = allowed.reference
    low, high = np.where(where, reference, allowed.low), np.where(where, reference, allowed.high)
    nan = np.where(where, np.isnan(reference), allowed.nan)
    return Allowance(reference, low, high, allowed.zero & ~where, nan, where)


def either_sign(allowed: Allowance, where: Array) -> Allowance:
    """At the elements `where`, which are pinned to zeros or infinities, the sign is free."""
    low, high = (np.where(where, -limit, limit) for limit in (allowed.low, allowed.high))
    overflow = allowed.overflow | where & np.isinf(allowed.reference)
    return allowed._replace(low=low, high=high, signed=allowed.signed & ~where, overflow=overflow)


def ulp(dtype: DType, reference: Array) -> Array:
    """The specification's tosa_reference_ulp."""
    if dtype is MXINT8:
        return np.full_like(reference, 1 / 64)
    exponent = np.frexp(np.maximum(np.abs(reference), dtype.normal_min))[1] - 1
    unit = np.ldexp(1.0, exponent - dtype.normal_frac)
    return np.where(np.isfinite(reference) & (reference != 0), unit, 0.0)


def dot_product_unit(dtype: DType, bounds: Array) -> Array:
    """What the errors of a dot product are measured in: one rounding of its largest sum."""
    unit: Array = np.maximum(bounds * 2.0 ** (-1 - dtype.normal_frac), dtype.normal_min)
    return unit


def _ulps(rule: Ulp, dtype: DType, reference: Array) -> Allowance:
    unit = ulp(dtype, reference)
    towards_zero = rule.ulp if rule.ulp_lower is None else rule.ulp_lower
    allowed = _within(dtype, reference, towards_zero * unit, rule.ulp * unit)
    # Only a CAST between floats may round towards zero, and Arm's metadata has no other mark of it.
    return _as_cast(dtype, allowed) if towards_zero > rule.ulp else allowed


def _as_cast(dtype: DType, allowed: Allowance) -> Allowance:
    """Zeros keep their sign, and a result overflows just when its rounded mantissa does not fit."""
    reference, largest = allowed.reference, dtype.normal_max
    excess = (np.abs(reference) - largest) / ulp(dtype, np.array(largest))
    fits, overflows = excess < 0.5, excess >= 1  # both to nearest and towards zero
    low, high = (
        np.select([fits, overflows], [limit.clip(-largest, largest), reference * np.inf], limit)
        for limit in (allowed.low, allowed.high)
    )
    return allowed._replace(low=low, high=high, nan=allowed.nan & ~fits, signed=True)


def _scaled_ulps(rule: ScaledUlp, dtype: DType, reference: Array) -> Allowance:
    """Nothing is asked of a block whose scale should be NaN, and that makes its values NaN."""
    error = ulp(dtype, reference) * (1 if dtype is FP8UE8M0 else rule.ulp)
    return _unless(np.isnan(reference), _within(dtype, reference, error, error))


def _from_block(dtype: DType, reference: Array, scales: Array) -> Allowance:
    error = np.maximum(ulp(dtype, reference / scales) * scales, dtype.normal_min)
    error = np.where(np.isfinite(reference) & (reference != 0), error, 0.0)
    return _within(dtype, reference, error, error)


def _abs_error(rule: AbsError, dtype: DType, reference: Array, bounds: Array) -> Allowance:
    base = rule.base_bound
    magnitude, value = (bounds, base) if rule.bound_as_magnitude else (reference, bounds + base)
    error = abs_error_bound(dtype, magnitude, value, rule.lower_bound, rule.normal_divisor)
    error = np.maximum(error, rule.max_compare)
    return _within(dtype, reference, error, error)


def _max_relative(
    rule: MaxRelative, dtype: DType, reference: Array, bounds: Array | None
) -> Allowance:
    largest = _needed(bounds, rule) if rule.max is None else rule.max
    error = np.maximum(largest * rule.scale, abs_error_bound(dtype, largest, rule.ulp_bound))
    return _within(dtype, reference, error, error)


def _reduce_product(
    rule: ReduceProduct, dtype: DType, reference: Array, bounds: Array | None
) -> Allowance:
    growth = (1 + 2.0 ** (-dtype.normal_frac - 1)) ** np.float64(rule.n) - 1
    error = np.maximum(np.abs(reference), dtype.normal_min) * growth
    if rule.leaves_range:
        return _leaving_range(rule.n, dtype, reference, error, _needed(bounds, rule))
    return _within(dtype, reference, error, error)


def _within(
    dtype: DType, reference: Array, inwards: Array | float, outwards: Array | float
) -> Allowance:
    """The specification's tosa_reference_check_fp_bnd."""
    if dtype.saturates:
        errors = (-outwards, outwards)
        low, high = (np.clip(reference + e, dtype.normal_lowest, dtype.normal_max) for e in errors)
        return _unless(np.isnan(reference), Allowance(reference, low, high))
    magnitude, largest, is_nan = np.abs(reference), dtype.normal_max, np.isnan(reference)
    unlimited = ~np.isfinite(outwards) & ~is_nan
    most = np.where(unlimited | (magnitude + outwards > largest), np.inf, magnitude + outwards)
    least = np.where(magnitude - inwards > largest, np.inf, magnitude - inwards)
    least = np.where(unlimited | (least < -largest), -np.inf, least)
    zero = may_flush(dtype) and least < dtype.normal_min
    overflows_to_nan = np.isnan(convert(np.array(np.inf), dtype.numpy))
    nan = is_nan | unlimited | overflows_to_nan & (most == np.inf)
    negative = reference < 0
    low, high = np.where(negative, -most, least), np.where(negative, -least, most)
    return Allowance(reference, low, high, zero, nan)


def _unless(free: Array, allowed: Allowance) -> Allowance:
    """Any result at all at the elements `free`."""
    low, high = np.where(free, -np.inf, allowed.low), np.where(free, np.inf, allowed.high)
    return allowed._replace(low=low, high=high, nan=allowed.nan | free)


def _leaving_range(
    n: int, dtype: DType, reference: Array, error: Array, largest: Array
) -> Allowance:
    """A product whose partial products lie between `largest` and the product of the rest."""
    least, step = np.abs(reference) / largest, dtype.normal_min * 2.0**-dtype.normal_frac
    overflows, underflows = largest > dtype.normal_max, least < step
    # A subnormal partial product is rounded to a whole step, and later factors scale that up.
    coarse = (least < dtype.normal_min) & ~underflows
    error = error + np.where(
        coarse, np.abs(reference) * np.expm1(n * np.log1p(step / 2 / least)), 0
    )
    allowed = _within(dtype, reference, error, error)
    nan = allowed.nan | overflows & underflows
    return allowed._replace(zero=allowed.zero | underflows, nan=nan, overflow=overflows)


def _dot_product(rule: DotProduct, dtype: DType, reference: Array, bounds: Array) -> Allowance:
    """The check of each element in the specification's tosa_reference_check_dotproduct."""
    error = dot_product_unit(dtype, bounds) * rule.abs_bound
    error[bounds == 0] = 0
    is_nan = np.isnan(reference)
    low, high = reference - error, reference + error
    largest = bounds * (1 + rule.abs_bound * 2.0 ** (-1 - dtype.normal_frac))
    unlimited = ~((largest <= dtype.normal_max) | is_nan)  # or so, until it is rounded
    unlimited[unlimited] = ~np.isfinite(convert(largest[unlimited], dtype.numpy))
    low[unlimited], high[unlimited] = -np.inf, np.inf
    return Allowance(reference, low, high, nan=is_nan | unlimited)


def _same_class(dtype: DType, reference: Array, bounds: Array) -> Allowance:
    magnitude = np.abs(reference)
    finite = np.isfinite(reference)
    least = np.where(finite, 0.0, magnitude)
    most = np.where(finite, dtype.normal_max, magnitude)
    negative = np.signbit(reference)
    low, high = np.where(negative, -most, least), np.where(negative, -least, most)
    return Allowance(reference, low, high, nan=np.isnan(reference) | np.isnan(bounds), signed=True)


def _needed(bounds: Array | None, rule: Rule) -> Array:
    if bounds is None:
        raise InputError(f"the rule {rule.mode} needs bounds values, and there are none")
    return bounds
