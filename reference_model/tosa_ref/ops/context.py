"""What a node can see beyond its own operands."""

from typing import Protocol

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.target import Level


class Body(Protocol):
    """A validated block that a control flow operator runs."""

    inputs: list[Tensor]
    outputs: list[Tensor]

    def run(self, inputs: list[Array]) -> list[Array]: ...


class State:
    """What changes while a graph runs."""

    def __init__(self, max_iterations: int) -> None:
        self.max_iterations = max_iterations
        self.iterations = 0  # of all loops in this run
        self.variables: dict[str, Array] = {}  # those that have been written
        self.declared: dict[str, bool] = {}  # for those with a VARIABLE: has it run this time?
        self.frames: list[dict[str, Array]] = []  # the tensors of each block under way


class Context(Protocol):
    level: Level
    precise: bool
    state: State

    def body(self, name: str, inputs: list[Tensor]) -> Body:
        """Validate the block `name` one level deeper, for these inputs."""
