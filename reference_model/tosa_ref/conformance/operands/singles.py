"""Parts of one operator, with constants or sizes that compilers treat specially."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tosa_ref.conformance.operands import sources
from tosa_ref.conformance.operands.call import TypedOperator, operand
from tosa_ref.conformance.operands.parts import (
    WEIGHTS,
    any_rank,
    first_call,
    is_usually_input,
    leaves,
    long_shape,
    ranks,
)
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.dtypes import SHAPE, Array


def with_constants(
    op: TypedOperator, kinds: Mapping[int, Kind], sketch: Sketch, kind: Kind, dynamic: bool = False
) -> Item:
    """One operator, with a constant of the given kind in each of these positions.

    With `dynamic`, the operands that are constants as a rule are inputs.
    """
    draw = sketch.draw
    shape = sources.small_shape(draw, any_rank(draw, ranks(op, 0, sketch.target.spec)))
    call = first_call(sketch, op, kind, shape)
    for position, own in kinds.items():
        if position < len(call.operands):
            old = call.operands[position]
            data = own(draw, old.dtype, old.shape)
            call = call.placing(position, operand(old.name, data, old.dtype))
    has_weights = any(op.argument(position).name in WEIGHTS for position in kinds)
    operands = leaves(op, call, lambda i: i not in kinds)
    if has_weights:
        operands[1].is_input = operands[2].is_input = False
    for position in op.signature.constant_positions if dynamic else ():
        operands[position].is_input = operands[position].dtype is not SHAPE
    return sketch.add(call, operands)


def folded(op: TypedOperator, sketch: Sketch, kind: Kind) -> Item:
    """One operator with no inputs at all."""
    rank = any_rank(sketch.draw, ranks(op, 0, sketch.target.spec))
    call = first_call(sketch, op, kind, sources.small_shape(sketch.draw, rank))
    return sketch.add(call, leaves(op, call, lambda _: False))


def folded_twice(op: TypedOperator, sketch: Sketch, kind: Kind) -> Item:
    """Two equal constant results, which a compiler may make into one."""
    folded(op, sketch, kind)
    call, operands, _ = sketch.steps[-1]
    return sketch.add(call, [replace(item) for item in operands])


def filled_with(value: Array) -> Kind:
    return lambda draw, dtype, shape: np.full(shape, value)


def sized(
    op: TypedOperator, position: int, axis: int | None, width: int, sketch: Sketch, kind: Kind
) -> Item:
    """One operator with an operand that is longer than `width` on an axis, counted from the end.

    With no axis, two are long. Most sizes leave a remainder, and a few are exact multiples.
    """
    draw, allowed = sketch.draw, ranks(op, position, sketch.target.spec)
    rank = any_rank(draw, allowed, range(-(axis or -2), max(5, allowed[0] + 1)))
    axes = draw.permutation(rank)[:2].tolist() if axis is None else [axis]
    shape = long_shape(draw, rank, axes, width, is_data=not position)
    call = first_call(sketch, op, kind, shape, position)
    return sketch.add(call, leaves(op, call, lambda i: is_usually_input(draw, op, i)))
