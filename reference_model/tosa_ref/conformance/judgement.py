"""What was found of one result, in words and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tosa_ref.dtypes import Array
from tosa_ref.errors import brackets
from tosa_ref.graph import Shape


class Element(NamedTuple):
    position: Shape
    result: float
    reference: float
    allowed_error: float


@dataclass
class Judgement:
    name: str
    rule: str  # in words
    elements: int
    failures: int = 0
    worst: list[Element] = field(default_factory=list)
    problem: str = ""  # a fault of the whole tensor: its type, its shape or its statistics
    cause: str = ""  # "type", "shape", "values" or "statistics"; empty if it conforms
    share: float = 0.0  # the largest error, as a share of the error allowed there
    failed: Array | None = field(default=None, repr=False)  # which elements, if any did

    @property
    def conforms(self) -> bool:
        return not self.cause

    def lines(self) -> Iterator[str]:
        if self.conforms:
            share = f"; the largest error is {self.share:.0%} of that" if self.share else ""
            yield f"{self.name!r} conforms: {self.rule}{share}"
            return
        count = f"{self.failures} of {self.elements} elements break the rule: {self.rule}"
        yield f"{self.name!r} does not conform: {self.problem or count}"
        for position, result, reference, allowed in self.worst:
            values = f"result {_number(result)}, reference {_number(reference)}"
            error = f"error {_number(abs(result - reference), 3)}, allowed {allowed:.3g}"
            yield f"  at {brackets(position)}: {values}, {error}"

    def to_json(self) -> dict[str, Any]:
        """JSON has no NaN or infinity, so those are strings."""
        worst = [
            {"index": list(position)}
            | dict(zip(Element._fields[1:], map(json_value, values), strict=True))
            for position, *values in self.worst
        ]
        fields = {name: value for name, value in vars(self).items() if name != "failed"}
        return fields | {"conforms": self.conforms, "share": json_value(self.share), "worst": worst}


def _number(value: float, digits: int = 9) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def json_value(value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, bytes):
        return value.hex()
    finite = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if finite else str(value)
