"""Adding operators to a sketch as a converter does, with whatever a type or a rank needs first."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tosa_ref.conformance.operands import (
    UnsuitableError,
    chains,
    echoes,
    elementwise,
    parts,
    sources,
)
from tosa_ref.conformance.operands.call import Call, TypedOperator
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.dtypes import DType
from tosa_ref.graph import Shape

Offered = Mapping[str, Sequence[TypedOperator]]
# What a framework calls one operation. It adds operators on a tensor, and gives their result.
Layer = Callable[["Network", Item], Item]


@dataclass
class Network:
    """Each method raises UnsuitableError or a TosaError if the target cannot have what it adds."""

    offered: Offered
    sketch: Sketch
    dtype: DType  # of the tensors between layers
    by_powers: bool = False  # its scales are powers of two, so that ties last through many layers

    @property
    def draw(self) -> Draw:
        return self.sketch.draw

    def taking(
        self, name: str, dtype: DType, position: int = 0, to: DType | None = None
    ) -> list[TypedOperator]:
        ops = self.offered.get(name, ())
        return [op for op in ops if op.input_t(position) is dtype and to in (None, op.out_t)]

    def typed(self, name: str, dtype: DType, to: DType | None = None) -> TypedOperator:
        op = parts.any_of(self.draw, self.taking(name, dtype, to=to))
        return replace(op, draw=self.draw, source=sources.parameter)

    def drawn(self, name: str, x: Item, position: int = 0, to: DType | None = None) -> Item:
        """The operator on `x`, with any other operands and attributes."""
        if not (ops := self.taking(name, x.dtype, position, to)):
            raise UnsuitableError
        return chains.chain([chains.Link(ops, position)], self.sketch, sources.varied, x)

    def called(self, op: TypedOperator, call: Call, *operands: Item) -> Item:
        """The call with these as its first operands. Its others become constants."""
        constants = parts.leaves(op, call, lambda _: False)[len(operands) :]
        return self.sketch.add(call, [*operands, *constants])

    def on(self, name: str, x: Item, *constants: Any, **attributes: Any) -> Item:
        op = self.typed(name, x.dtype)
        return self.called(op, op.call(x.data, *constants, **attributes), x)

    def binary(self, name: str, a: Item, b: Item) -> Item:
        """Operands that must be widened first often have the same scale."""
        wide = self.suited(name, a)
        is_alike = wide is not a and a.dtype is b.dtype and self.draw.happens(40)
        other = self.repeated(wide, b) if is_alike else self.suited(name, b)
        op = self.typed(name, wide.dtype)
        return self.called(op, elementwise.applied(op, wide.data, other.data), wide, other)

    def repeated(self, y: Item, x: Item) -> Item:
        """The operator that gave `y`, with `x` as its first operand."""
        assert y.step
        return self.sketch.add(y.step.call, [x, *y.step.operands[1:]])

    def new(self, dtype: DType, shape: Shape, is_input: bool) -> Item:
        kind = sources.varied if is_input else sources.parameter
        return self.sketch.feed(Item(np.asarray(kind(self.draw, dtype, shape)), dtype, is_input))

    def converted(self, x: Item, dtype: DType) -> Item:
        if x.dtype is dtype:
            return x
        is_quantised = x.dtype.is_integer and dtype.is_integer
        is_cast = not is_quantised or (x.dtype.bits < dtype.bits and self.draw.happens(20))
        if is_cast or self.draw.happens(20):
            return self.drawn("CAST" if is_cast else "RESCALE", x, to=dtype)
        op = self.typed("RESCALE", x.dtype, to=dtype)
        call = elementwise.rescale(op, x.data, self.by_powers)  # which uses the whole of the type
        return self.called(op, echoes.with_earlier_zero_point(call, x), x)

    def suited(self, name: str, x: Item, position: int = 0) -> Item:
        """`x` in a type that the operator takes: the network's, or else the widest."""
        taken = [op.input_t(position) for op in self.offered.get(name, ())]
        if x.dtype in taken:
            return x
        alike = [dtype for dtype in taken if dtype.is_float == self.dtype.is_float]
        if not alike:
            raise UnsuitableError
        widest = max(alike, key=lambda dtype: dtype.bits)
        return self.converted(x, self.dtype if self.dtype in alike else widest)

    def any_axis(self, x: Item, least: int = 1) -> int:
        """One with at least this size. It is often the last."""
        if not (axes := [axis for axis, size in enumerate(x.shape) if size >= least]):
            raise UnsuitableError
        return axes[-1] if self.draw.happens(25) else self.draw.choice(axes)

    def reshaped(self, x: Item, shape: Sequence[int]) -> Item:
        return x if tuple(shape) == x.shape else self.on("RESHAPE", x, np.array(shape, np.int64))

    def of_rank(self, x: Item, rank: int) -> Item:
        """With axes of size 1 added before the last, or with the first axes merged."""
        if (more := rank - x.data.ndim) < 0:
            return self.reshaped(x, (math.prod(x.shape[: 1 - more]), *x.shape[1 - more :]))
        at = self.draw.integer(0, max(x.data.ndim - 1, 0))
        return self.reshaped(x, (*x.shape[:at], *[1] * more, *x.shape[at:]))

    def transposed(self, x: Item, perms: Sequence[int]) -> Item:
        return self.on("TRANSPOSE", x, perms=tuple(perms))

    def sliced(self, x: Item, axis: int, start: int, stop: int) -> Item:
        starts = resized((0,) * x.data.ndim, axis, start)
        return self.on("SLICE", x, starts, resized(x.shape, axis, stop - start))

    def joined(self, items: Sequence[Item], axis: int) -> Item:
        op = self.typed("CONCAT", items[0].dtype)
        return self.called(op, op.call(*(item.data for item in items), axis=axis), *items)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in the place of one."""
    return *shape[:axis], *sizes, *shape[axis + 1 :]
