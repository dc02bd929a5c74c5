"""Comparing one result with what is allowed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_ref.block_scaled import is_block_scaled, per_element, scale_shape
from tosa_ref.conformance.judge.limits import (
    Allowance,
    allowance,
    as_judged,
    describe,
    dot_product_unit,
    statistical_fault,
)
from tosa_ref.conformance.judge.verdict import Element, Judgement
from tosa_ref.dtypes import BOOL, FP8UE8M0, Array, DType
from tosa_ref.errors import brackets
from tosa_ref.evaluation.inputs import is_raw_encoding
from tosa_ref.formats.npy import unpacked
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops.accuracy import DotProduct, Rule, ScaledUlp, Ulp
from tosa_ref.ops.numerics import chunks, fp64

WORST_SHOWN = 5

Index = slice | Array
ALL = slice(None)

_CHAIN = "within the bounds that its operators' rules add up to"


class Expectation(NamedTuple):
    """What one tensor should be.

    Of block-scaled values, `reference` has the values and `bounds` each element's scale.
    """

    tensor: Tensor
    rule: Rule
    reference: Array
    # These two are for the elements at an index into the flattened tensor. They are worked out on
    # demand, a part at a time, as they take many times the tensor's memory.
    bounds_at: Callable[[Index], Array] | None  # None if the rule needs none
    allowed: Callable[[Index], Allowance] | None  # None if no bound is known
    unbounded: str = ""  # why `allowed` is no useful bound, if it is none
    is_chain: bool = False  # it follows from several operators, and `rule` says nothing

    def allowance(self, index: Index) -> Allowance:
        assert self.allowed
        return self.allowed(index)

    @property
    def bounds(self) -> Array | None:
        return self.bounds_at(ALL).reshape(self.reference.shape) if self.bounds_at else None

    @classmethod
    def of(
        cls,
        tensor: Tensor,
        rule: Rule,
        reference: Array,
        bounds: Array | Callable[[Index], Array] | None = None,
    ) -> "Expectation":
        if tensor.dtype.element:
            reference, bounds = reference["value"], reference["scale"]
        dtype, flat = tensor.dtype.element or tensor.dtype, reference.reshape(-1)
        bounds_at = bounds if bounds is None or callable(bounds) else bounds.reshape(-1).__getitem__

        def allowed(index: Index) -> Allowance:
            with np.errstate(all="ignore"):
                return allowance(rule, dtype, flat[index], bounds_at(index) if bounds_at else None)

        return cls(tensor, rule, reference, bounds_at, allowed)

    def adjusted(
        self, change: Callable[[Allowance, Array], Allowance], where: Array
    ) -> "Expectation":
        flat = where.reshape(-1)
        return self._replace(allowed=lambda index: change(self.allowance(index), flat[index]))


def scales_name(tensor: Tensor, rule: Rule) -> str:
    """The other tensor, if any, whose values are the scales that `tensor` is judged by."""
    separate = not tensor.dtype.element and tensor.dtype is not FP8UE8M0
    return rule.scale_tensor_name if separate and isinstance(rule, ScaledUlp) else ""


def compare(result: Array, expected: Expectation, scales: Array | None = None) -> Judgement:
    """Judge a backend's result as it is: it is never rounded or reshaped.

    `scales` is its result for `scales_name`. Without it, they are taken to be the reference's.
    """
    tensor = expected.tensor
    rule = _CHAIN if expected.is_chain else describe(expected.rule)
    judgement = Judgement(tensor.name, rule, tensor.size)
    typed = in_storage_type(unpacked(result, tensor), tensor.dtype)
    if typed is None:
        judgement.cause, judgement.problem = "type", f"it is {result.dtype}, not {tensor.dtype}"
    elif typed.shape != tensor.shape:
        shapes = f"{brackets(typed.shape)}, not {brackets(tensor.shape)}"
        judgement.cause, judgement.problem = "shape", f"its shape is {shapes}"
    elif expected.allowed:
        with np.errstate(all="ignore"):
            if tensor.dtype.element:
                _judge_blocks(judgement, typed, expected)
            elif scales is not None and (own := _scales_of(scales, tensor.shape)) is not None:
                _judge_elements(judgement, typed, _for_scales(own, expected))
            else:
                _judge_elements(judgement, typed, expected)
    judgement.must_round = isinstance(expected.rule, Ulp) and expected.rule.ulp <= 0.5
    return judgement


def is_well_formed(result: Array, tensor: Tensor) -> bool:
    typed = in_storage_type(unpacked(result, tensor), tensor.dtype)
    return typed is not None and typed.shape == tensor.shape


def as_stored(result: Array, tensor: Tensor) -> Array:
    """A well-formed result, as we hold its type."""
    typed = in_storage_type(unpacked(result, tensor), tensor.dtype)
    assert typed is not None
    return typed


def in_storage_type(result: Array, dtype: DType) -> Array | None:
    """`result` as we hold `dtype`, if it is an encoding of that type."""
    if dtype.element:
        if not is_block_scaled(result):
            return None
        values = in_storage_type(result["value"], dtype.element)
        scales = in_storage_type(result["scale"], FP8UE8M0)
        return None if values is None or scales is None else result.view(dtype.numpy)
    result = result.astype(result.dtype.newbyteorder("="), copy=False)
    as_unsigned = dtype.is_integer and dtype.bits in (8, 16) and result.dtype == f"u{dtype.size}"
    if not (result.dtype == dtype.numpy or as_unsigned or is_raw_encoding(result, dtype)):
        return None
    return np.asarray(result.view(np.uint8) != 0) if dtype is BOOL else result.view(dtype.numpy)


def _judge_blocks(judgement: Judgement, result: Array, expected: Expectation) -> None:
    """The specification's tosa_reference_check_scale, or with an exact rule, equality."""
    _judge_elements(judgement, result["scale"], expected_scales(expected))
    if judgement.conforms:
        judgement.share = 0.0
        _judge_elements(judgement, result["value"], _for_scales(fp64(result["scale"]), expected))
    else:
        counts = f"{judgement.failures} of {judgement.elements}"
        judgement.problem = f"the scales of {counts} elements break the rule: {judgement.rule}"


def expected_scales(expected: Expectation) -> Expectation:
    """What the scale of each element of a block-scaled tensor should be."""
    assert expected.bounds is not None
    tensor = Tensor("", expected.tensor.shape, FP8UE8M0)
    scales = Expectation.of(tensor, expected.rule, expected.bounds)
    return scales if expected.allowed else scales._replace(allowed=None)


def _scales_of(result: Array, shape: Shape) -> Array | None:
    """Each element's scale. If `result` cannot say, its own judgement fails."""
    typed = in_storage_type(result, FP8UE8M0)
    return None if typed is None or typed.shape != scale_shape(shape) else per_element(fp64(typed))


def _for_scales(scales: Array, expected: Expectation) -> Expectation:
    """What the values should be, given the scales that the backend chose."""
    tensor, rule, reference, own = *expected[:3], expected.bounds
    if own is None or not isinstance(rule, ScaledUlp):
        return expected
    values = Tensor(tensor.name, tensor.shape, tensor.dtype.element or tensor.dtype)
    return Expectation.of(values, rule, reference * np.where(np.isnan(scales), 1, own / scales))


def _judge_elements(judgement: Judgement, result: Array, expected: Expectation) -> None:
    tensor, rule = expected.tensor, expected.rule
    dtype = tensor.dtype.element or tensor.dtype
    flat, permitted = result.reshape(-1), np.empty(result.size, bool)
    sizes = None  # the bounds, if the errors have statistics to meet
    if isinstance(rule, DotProduct) and rule.s is not None:
        sizes = expected.bounds_at
    bias = squares = 0.0
    could_be_zero = 0
    for chunk in chunks(flat.size):
        values, allowed = as_judged(flat[chunk], rule), expected.allowance(chunk)
        permitted[chunk] = allowed.permits(values)
        if values.dtype.kind == "f":
            is_normal = np.abs(allowed.reference) >= dtype.normal_min
            could_be_zero += int(
                np.count_nonzero(is_normal & (allowed.low <= 0) & (allowed.high >= 0))
            )
            shares = allowed.shares(values)
            shares[~(shares <= 1)] = 0  # a failure, or else an allowed flush or overflow
            judgement.share = max(judgement.share, float(shares.max()))
            if sizes is not None:
                errors = (values - allowed.reference) / dot_product_unit(tensor.dtype, sizes(chunk))
                errors[allowed.nan] = 0
                bias, squares = bias + errors.sum(), squares + np.square(errors).sum()
    judgement.is_wide = 2 * could_be_zero > flat.size
    if not permitted.all():
        _record_breaches(judgement, flat, ~permitted.reshape(result.shape), expected)
    elif isinstance(rule, DotProduct):
        judgement.problem = statistical_fault(rule, bias, squares, flat.size)
        judgement.cause = "statistics" if judgement.problem else ""


def _record_breaches(
    judgement: Judgement, flat: Array, failed: Array, expected: Expectation
) -> None:
    def figures_at(positions: Array) -> _Figures:
        values, allowed = as_judged(flat[positions], expected.rule), expected.allowance(positions)
        return _Figures(values, allowed.reference, allowed.allowed_error(values))

    _record_worst(judgement, failed, figures_at)


def record_failures(
    judgement: Judgement, failed: Array, values: Array, reference: Array, limits: Array
) -> None:
    """Each array is of the whole tensor. `limits` are the errors that were allowed."""
    rows = [np.ravel(each) for each in (values, reference, limits)]
    _record_worst(judgement, failed, lambda at: _Figures(*(row[at] for row in rows)))


class _Figures(NamedTuple):
    """Of some elements that failed."""

    values: Array
    reference: Array
    limits: Array

    def worst(self) -> tuple[Array, float]:
        """Where the worst few are among these, and the largest share of a limit."""
        errors = np.abs(np.subtract(self.values, self.reference, dtype=np.float64))
        if self.values.dtype.kind == "i":
            errors = np.maximum(errors, 1)  # fp64 cannot part all int64s
        errors, shares = np.nan_to_num([errors, errors / self.limits], nan=np.inf, posinf=np.inf)
        worst = np.lexsort([-errors, -shares])[:WORST_SHOWN]
        return worst, float(shares[worst[0]])


def _record_worst(
    judgement: Judgement, failed: Array, figures_at: Callable[[Array], _Figures]
) -> None:
    """Every element may have failed, so the worst are chosen among the worst of each part."""
    positions = np.flatnonzero(failed)
    judgement.cause, judgement.failures = "values", len(positions)
    judgement.failed = np.asarray(failed)
    parts = (positions[chunk] for chunk in chunks(len(positions)))
    finalists = np.concatenate([part[figures_at(part).worst()[0]] for part in parts])
    figures = figures_at(finalists)
    worst, judgement.share = figures.worst()
    for i in worst:
        index = tuple(map(int, np.unravel_index(finalists[i], failed.shape)))
        judgement.worst.append(Element(index, *(array.item(i) for array in figures)))
