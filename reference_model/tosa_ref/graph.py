"""A TOSA graph as plain data. Nothing here checks that it is legal."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tosa_ref.dtypes import Array, DType
from tosa_ref.errors import brackets

Shape = tuple[int, ...]

MAIN = "main"
UNKNOWN_SIZE = -1


@dataclass(slots=True, eq=False)
class Tensor:
    """A tensor, or a shape_t value: that has the type SHAPE and one dimension, its length."""

    name: str
    shape: Shape
    dtype: DType
    value: Array | None = None  # of a constant, or the first one of a variable
    variable: str | None = None  # the name under which a variable keeps its state
    unranked: bool = False
    unsigned: bool = False  # declared UINT8 or UINT16 by a file older than 1.0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size

    @property
    def is_dynamic(self) -> bool:
        return self.unranked or UNKNOWN_SIZE in self.shape

    @property
    def type(self) -> str:
        """The type and shape as messages write them: fp32[1,10]."""
        return f"{self.dtype}{'[*]' if self.unranked else brackets(self.shape)}"

    def with_shape(self, shape: Iterable[int]) -> "Tensor":
        return Tensor(self.name, tuple(shape), self.dtype)

    def admits(self, shape: Shape) -> bool:
        """Whether `shape` is this tensor's, once its unknown dimensions are filled in."""
        if self.shape == shape or self.unranked:
            return True
        return len(shape) == self.rank and all(
            declared in (size, UNKNOWN_SIZE)
            for declared, size in zip(self.shape, shape, strict=True)
        )


@dataclass(slots=True, eq=False)
class Operator:
    """Operands are names of tensors, and attributes have the specification's names.

    An attribute is a bool, a number, a tuple of integers, a DType, bytes or a string: modes are
    strings such as "PROPAGATE", and so are the names of control flow bodies.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    location: str = ""
    position: str = ""  # in the text that it was read from: "line 3, column 5". It is never saved


@dataclass(slots=True, eq=False)
class Block:
    """Operators in the order of the file, and the tensors that they name."""

    name: str
    operators: list[Operator] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class Version(NamedTuple):
    major: int = 1
    minor: int = 0
    patch: int = 0
    draft: bool = False

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}" + ("-draft" if self.draft else "")


DRAFT_VERSION = Version(1, 1, 0, draft=True)


@dataclass(slots=True, eq=False, repr=False)
class Graph:
    """The block called "main", and the bodies of its control flow operators, by name."""

    blocks: dict[str, Block]
    version: Version = field(default_factory=Version)
    upgraded_from: str = ""  # the release of a file older than 1.0, such as "0.80.1"

    @property
    def main(self) -> Block:
        return self.blocks[MAIN]

    @property
    def inputs(self) -> list[Tensor]:
        return [self.main.tensors[name] for name in self.main.inputs]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.main.tensors[name] for name in self.main.outputs]

    def tensors(self) -> Iterator[Tensor]:
        """Those of every block."""
        return (tensor for block in self.blocks.values() for tensor in block.tensors.values())

    def operators(self) -> Iterator[Operator]:
        return (operator for block in self.blocks.values() for operator in block.operators)

    def __repr__(self) -> str:
        inputs, outputs = list(self.main.inputs), list(self.main.outputs)
        return f"<Graph of {len(self.main.operators)} operators: {inputs} -> {outputs}>"
