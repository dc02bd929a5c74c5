"""What a node can see beyond its own operands."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.target import Level

if TYPE_CHECKING:
    from tosa_ref.ops.node import GraphNode

# Runs each operator, at every depth of control flow, in place of `node.run(operands)`. It may call
# that, and may return other results. It must not change the operands.
Hook = Callable[["GraphNode", list[Array], "RunState"], list[Array]]


class Body(Protocol):
    """A validated block that a control flow operator runs."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    captures: list[str]  # the tensors that it takes from the block around it

    def run(self, inputs: list[Array]) -> list[Array]: ...


@dataclass(slots=True, eq=False, repr=False)
class RunState:
    """What changes while a graph runs. Each run has its own."""

    variables: dict[str, Array]  # those that have been written
    declared: dict[str, bool]  # for those with a VARIABLE: has it run yet?
    max_iterations: int
    hook: Hook | None = None
    iterations: int = 0  # of all loops
    decisions: list[bool] = field(default_factory=list)  # each condition so far
    frames: list[dict[str, Array]] = field(default_factory=list)  # of each block under way

    @property
    def depth(self) -> int:
        """How many control flow operators are under way."""
        return len(self.frames) - 1

    def decide(self, condition: Array) -> bool:
        self.decisions.append(condition.item())
        return self.decisions[-1]


# Control flow and variables find their run here, so that `eval` takes only operands.
CURRENT_RUN: ContextVar[RunState] = ContextVar("run")


class Context(Protocol):
    level: Level
    precise: bool
    declared_variables: set[str]  # those that have a VARIABLE

    def body(self, name: str, inputs: list[Tensor]) -> Body:
        """Validate the block `name` one level deeper, for these inputs."""
