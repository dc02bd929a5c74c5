"""The specification's ERROR_IF, LEVEL_CHECK and REQUIRE.

Every check has a stable id, its rule. A message is a template that continues the operator's name,
and is only filled in when the check fails.
"""

from typing import Any, NamedTuple

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.errors import IllegalGraphError, UnpredictableError, brackets


class Demand(NamedTuple):
    """A LEVEL_CHECK: what an operator asks of a level."""

    value: int
    limit: str  # a field of Level
    rule: str
    what: str


def error_if(condition: object, rule: str, message: str, *values: Any) -> None:
    if condition:
        raise IllegalGraphError(_fill(message, values), rule=rule)


def require(condition: object, rule: str, message: str, *values: Any) -> None:
    if not condition:
        raise UnpredictableError(_fill(message, values), rule=rule)


def level_check(value: int, limit: int, rule: str, what: str) -> None:
    require(value <= limit, rule, "has {} of {}, and the level allows {}", what, value, limit)


def require_none(failed: Array, rule: str, problem: str, detail: str, *operands: Array) -> None:
    """A REQUIRE on every element. `detail` is filled from `operands` at the first that failed."""
    if count := int(np.count_nonzero(failed)):
        index = np.unravel_index(np.argmax(failed), failed.shape)
        values = [np.broadcast_to(operand, failed.shape)[index] for operand in operands]
        more = f" (and {count - 1} more element{'s' * (count > 2)})" if count > 1 else ""
        message = f"{problem} at {brackets(index)}: {_fill(detail, values)}{more}"
        raise UnpredictableError(message, rule=rule)


def require_within(values: Array, low: int, high: int, rule: str, problem: str) -> None:
    least, most = extremes(values)
    if least < low or most > high:
        detail = f"{{}} is outside {low}..{high}"
        require_none((values < low) | (values > high), rule, problem, detail, values)


def extremes(values: Array) -> tuple[int, int]:
    """The least and the greatest integer."""
    if values.size > 1 << 13:  # `argmin` starts four times as fast, but copies what is read-only
        return int(values.min()), int(values.max())
    flat = values.ravel("K")
    return flat.item(flat.argmin()), flat.item(flat.argmax())


def _fill(message: str, values: Any) -> str:
    return message.format(*(brackets(v) if isinstance(v, tuple | list) else v for v in values))
