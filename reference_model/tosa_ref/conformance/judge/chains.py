"""Carrying bounds through one more operator of a chain.

The specification lets each operator of a sequence keep its result at a higher precision, provided
that the result meets the operator's rule once it is rounded to nearest. An Interval here holds
every such rounded result of every conforming implementation.
"""

from collections.abc import Sequence

import numpy as np

from tosa_ref.conformance.judge.limits import Allowance, allowance, may_flush, ulp
from tosa_ref.dtypes import Array, DType
from tosa_ref.errors import UnpredictableError
from tosa_ref.graph import Tensor
from tosa_ref.ops import accuracy
from tosa_ref.ops.accuracy import EXACT, Rule
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import expand

# Their error only grows with the magnitudes of the operands and of the result.
_CARRIED_RULES = (
    accuracy.Exact,
    accuracy.Ulp,
    accuracy.AbsError,
    accuracy.DotProduct,
    accuracy.ReduceProduct,
    accuracy.MaxRelative,
)


def carry(
    node: GraphNode, spec: str, operands: Sequence[Interval], references: Sequence[Array]
) -> Intervals:
    """What a node's results can be. `references` are its operands in the precise run."""
    rule = node.accuracy(spec)
    arguments = expand(node.signature.inputs, len(operands), "input")
    parameters = (x for x, argument in zip(operands, arguments, strict=True) if argument.constant)
    tensors = (*node.inputs, *node.outputs)
    if not isinstance(rule, _CARRIED_RULES) or not all(x.is_exact for x in parameters):
        return None
    if any(tensor.dtype.element for tensor in tensors):
        return None
    if node.moves_data and all(x.is_exact or is_data(node, i) for i, x in enumerate(operands)):
        return [_moved(node, operands)]
    if rule is not EXACT or not node.out_t.is_float:  # a maximum gives the same, rounded or not
        operands = list(map(_unrounded, operands, node.inputs, references))
    try:
        exact = node.interval(*operands)
    except UnpredictableError:
        return None  # an operand may be one that the operator does not take
    if exact is None or not node.out_t.is_float:
        return exact
    largest = [_largest(rule, x, tensor) for x, tensor in zip(operands, node.inputs, strict=True)]
    bounds = None if rule is EXACT else node.bounds(spec, *largest)
    return [
        _with_error(rule, tensor.dtype, interval, bounds[index] if bounds else None)
        for index, (tensor, interval) in enumerate(zip(node.outputs, exact, strict=True))
    ]


def is_data(node: GraphNode, position: int) -> bool:
    """Whether an operator that moves data moves this operand, or is steered by it."""
    arguments = node.signature.inputs
    return arguments[min(position, len(arguments) - 1)].dtype == node.signature.outputs[0].dtype


def interval_of(allowed: Allowance, tensor: Tensor) -> Interval:
    """The interval around all that is allowed of a whole tensor."""
    reference, low, high, zero, nan, _, overflow = (
        np.broadcast_to(field, tensor.size).reshape(tensor.shape) for field in allowed
    )
    if not tensor.dtype.is_float:
        low, high = low.astype(tensor.dtype.numpy), high.astype(tensor.dtype.numpy)
        return Interval(low, high, nan).unless(low > high, tensor)  # as unsigned ends can be
    low, high = np.where(zero, np.minimum(low, 0), low), np.where(zero, np.maximum(high, 0), high)
    low = np.where(overflow & (reference < 0), -np.inf, low)
    return Interval(low, np.where(overflow & (reference > 0), np.inf, high), nan)


def rounding_to(values: Array, tensor: Tensor) -> Interval:
    """The values that a backend showed, though it may have held them more precisely."""
    flushed = np.where(values == 0, tensor.dtype.normal_min, 0) if may_flush(tensor.dtype) else 0
    low, high = np.nextafter(values - flushed, -np.inf), np.nextafter(values + flushed, np.inf)
    interval = Interval(np.asarray(low), np.asarray(high), np.isnan(values))
    overflows_to_nan = np.isnan(np.array(np.inf).astype(tensor.dtype.numpy).astype(np.float64))
    return interval.unless(interval.nan & overflows_to_nan, tensor)


def _moved(node: GraphNode, operands: Sequence[Interval]) -> Interval:
    def field(index: int) -> Array:
        arguments = (x[index] if is_data(node, i) else x.low for i, x in enumerate(operands))
        return np.array(node.eval(*arguments)[0])

    return Interval(field(0), field(1), field(2))


def _unrounded(operand: Interval, tensor: Tensor, reference: Array) -> Interval:
    """With all that rounds into the interval, but where there was nothing to round."""
    low, high, nan = operand
    if operand.is_exact or not (dtype := tensor.dtype).is_float:
        return operand
    exact = (low == reference) & (high == reference)
    least, most = np.minimum(low, dtype.normal_max), np.maximum(high, -dtype.normal_max)
    below, above = (ulp(dtype, np.maximum(np.abs(x), dtype.normal_min)) / 2 for x in (least, most))
    return Interval(np.where(exact, low, least - below), np.where(exact, high, most + above), nan)


def _largest(rule: Rule, operand: Interval, tensor: Tensor) -> Array:
    """The value of an operand for which the rule's bound is widest."""
    if operand.is_exact:
        return operand.low
    magnitude = operand.magnitude
    if isinstance(rule, accuracy.AbsError):  # EXP has no error at -inf, and most just short of it
        finite = np.minimum(magnitude, 2 * tensor.dtype.normal_max)
        return np.where(operand.low < operand.high, finite, magnitude)
    return np.where(operand.nan & (operand.low <= operand.high), np.inf, magnitude)


def _with_error(rule: Rule, dtype: DType, exact: Interval, bounds: Array | None) -> Interval:
    """Widen by the rule's error. That is convex in the result, so only the two ends matter."""
    tensor, ends = Tensor("", exact.low.shape, dtype), []
    for end in exact.low.reshape(-1), exact.high.reshape(-1):
        if isinstance(rule, accuracy.Ulp):  # an ulp grows in steps, so take the line above them
            sizes = np.where(np.isfinite(end), np.maximum(np.abs(end), dtype.normal_min), 0)
            ulps = max(rule.ulp, rule.ulp_lower or 0) * (exact.magnitude.reshape(-1) != 0)
            allowed = allowance(_GIVEN, dtype, end, sizes * ulps * 2.0**-dtype.normal_frac)
        elif rule is EXACT:
            allowed = allowance(_GIVEN, dtype, end, np.zeros_like(end))
        else:
            allowed = allowance(rule, dtype, end, None if bounds is None else bounds.reshape(-1))
        ends.append(interval_of(allowed, tensor))
    first, second = ends
    low, high = np.fmin(first.low, second.low), np.fmax(first.high, second.high)
    return Interval(*map(np.asarray, (low, high, exact.nan | first.nan | second.nan)))


_GIVEN = accuracy.Precomputed()
