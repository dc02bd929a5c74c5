"""A graph while it is being built: its open blocks, its names, and what each block can see."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tosa_ref.builder.resolve import BuildValidator
from tosa_ref.builder.value import Value
from tosa_ref.editing import Names, add_constant, add_tensor
from tosa_ref.errors import InputError
from tosa_ref.graph import MAIN, Block, Graph, Tensor
from tosa_ref.target import Target


@dataclass(eq=False)
class OpenBlock(Block):
    """A block that is being built. Its `inputs` are set last, as a tuple is slow to grow."""

    # Each input so far, with the value of an enclosing block that it stands for, if any.
    sources: dict[str, Value | None] = field(default_factory=dict)
    stand_ins: dict[Value, Value] = field(default_factory=dict)  # for values from elsewhere

    def computes(self, item: object) -> bool:
        return isinstance(item, Value) and item.block is self and item.name not in self.sources


class Workspace:
    def __init__(self, target: Target) -> None:
        self.open_blocks = [OpenBlock(MAIN)]  # the block being built, after those around it
        self.bodies: dict[str, Block] = {}  # those that are finished
        self.names = Names()
        self.level = target.level
        self.validator = BuildValidator(Graph(self.bodies), target)
        self.exact = False  # quotients and roots take more operators, to get their last bit right

    @cached_property
    def folder(self) -> BuildValidator:
        """For operators on constants. The target will never see them, so it need not have them."""
        return BuildValidator(Graph(self.bodies), Target(level=self.level.name))

    @property
    def block(self) -> OpenBlock:
        return self.open_blocks[-1]

    @contextmanager
    def inside(self, body: OpenBlock) -> Iterator[None]:
        self.open_blocks.append(body)
        try:
            yield
        finally:
            self.open_blocks.pop()

    @contextmanager
    def rounding(self, exact: bool) -> Iterator[None]:
        before, self.exact = self.exact, exact
        try:
            yield
        finally:
            self.exact = before

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """If the code within fails, take back whatever it added to the open block."""
        block, needs = self.block, self.validator.needs.copy()
        tables: list[dict[Any, Any]] = [block.tensors, block.sources, block.stand_ins, self.bodies]
        count, sizes, done = len(block.operators), [len(table) for table in tables], False
        try:
            yield
            done = keep
        finally:
            if not done:
                self.validator.needs = needs
                del block.operators[count:]
                for table, size in zip(tables, sizes, strict=True):
                    while len(table) > size:
                        table.popitem()

    def claim(self, name: str) -> str:
        """Take a name that the user chose."""
        check_name(name)
        if name in self.names:
            raise InputError(f"the name {name!r} is taken")
        return self.names.take(name)

    def check_visible(self, item: object) -> None:
        if isinstance(item, Value):
            if item.builder.workspace is not self:
                raise InputError(f"{item.name!r} comes from another Builder")
            if item.block is not None and item.block not in self.open_blocks:
                raise InputError(f"{item.name!r} is used outside the body that computes it")

    def use(self, value: Value) -> Value:
        """`value`, or its stand-in in the open block."""
        block = self.block
        if value.block is block:
            return value
        if value not in block.stand_ins:
            block.stand_ins[value] = self._stand_in(value)
        return block.stand_ins[value]

    def add_argument(self, like: Value, captured: bool = False) -> Value:
        """An input of the open body: for an operand, or for a value `captured` from around it."""
        tensor = Tensor(self.names.numbered("argument"), like.shape, like.dtype)
        self.block.sources[tensor.name] = like if captured else None
        return Value(like.builder, add_tensor(self.block, tensor), self.block)

    def _stand_in(self, value: Value) -> Value:
        if value.block is not None:
            return self.add_argument(value, captured=True)
        block, tensor = self.block, value.tensor
        if tensor.variable is not None:
            return Value(value.builder, add_tensor(block, tensor), None)
        if block.name != MAIN:
            tensor = replace(tensor, name=self.names.numbered("const"))
        return Value(value.builder, add_constant(block, tensor), None)


def check_name(name: object, optional: bool = False) -> None:
    if not (isinstance(name, str | None) and (name or optional)):
        raise InputError(f"a name must be a string that is not empty, not {name!r}")
