"""How tests are run and judged. One record serves `verify`, `check`, `diff` and `fuzz`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypedDict

from tosa_ref.errors import InputError
from tosa_ref.evaluation.traverser import (
    MAX_ITERATIONS,
    MAX_TENSOR_BYTES,
    SubgraphTraverser,
)
from tosa_ref.graph import Graph, Shape
from tosa_ref.ops import OperatorTable, operator_table
from tosa_ref.target import Target

TIMEOUT = 60.0
MAX_EXPOSED_BYTES = 512 << 20


@dataclass(frozen=True)
class Settings:
    spec: str | None = None  # whose limits apply, in place of a test's own or else the newest
    target: Target = field(default_factory=Target)
    operators: OperatorTable = field(default_factory=operator_table)
    shapes: Mapping[str, Shape] | None = None
    max_iterations: int = MAX_ITERATIONS
    max_tensor_bytes: int = MAX_TENSOR_BYTES
    atol: float | None = None  # with rtol, the user's own limit on the error of each element
    rtol: float | None = None
    timeout: float = TIMEOUT  # in seconds, for each run of the backend
    max_bytes: int = MAX_EXPOSED_BYTES  # of intermediates, in one run of the backend
    quick: bool = False  # stop at the first doubt: that is enough to steer a search
    jobs: int = 1  # runs of the backend at once

    def __post_init__(self) -> None:
        object.__setattr__(self, "spec", self.spec or self.target.stated_spec)
        for name, value in ("atol", self.atol), ("rtol", self.rtol):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more, not {value}")

    @property
    def has_tolerance(self) -> bool:
        return self.atol is not None or self.rtol is not None

    @property
    def limits(self) -> str:
        """The version whose limits apply where a test states none."""
        return Target(self.spec).spec

    def for_any_graph(self) -> "Settings":
        """With all of TOSA allowed, at the same level."""
        return replace(self, target=Target(level=self.target.level.name), shapes=None)

    def for_parts(self) -> "Settings":
        """Without what the user said of one graph's inputs and outputs."""
        return replace(self, shapes=None, atol=None, rtol=None)

    def traverser(self, graph: Graph, precise: bool = False) -> SubgraphTraverser:
        return SubgraphTraverser(
            graph,
            target=self.target,
            operators=self.operators,
            precise=precise,
            shapes=self.shapes,
            max_iterations=self.max_iterations,
            max_tensor_bytes=self.max_tensor_bytes,
        )


class Keywords(TypedDict, total=False):
    """The fields of Settings, for the functions that users call."""

    spec: str | None
    target: Target
    operators: OperatorTable
    shapes: Mapping[str, Shape] | None
    max_iterations: int
    max_tensor_bytes: int
    atol: float | None
    rtol: float | None
    timeout: float
    max_bytes: int
