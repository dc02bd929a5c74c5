"""Legal operands, for `generate` and `fuzz` alike. `around` draws them to suit a given one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tosa_ref import ops
from tosa_ref.conformance.operands import elementwise, geometry, movement
from tosa_ref.conformance.operands.call import Call, TypedOperator, nearest, operand
from tosa_ref.conformance.operands.values import is_mx
from tosa_ref.dtypes import Array

# The ways to make a call with a given first operand.
_AROUND_FIRST: dict[type, Sequence[Callable[[TypedOperator, Array], Call]]] = {
    ops.families.Elementwise: [elementwise.broadcast],
    ops.elementwise_binary.Mul: [elementwise.mul],
    ops.elementwise_binary.Table: [elementwise.broadcast, elementwise.regular_table],
    ops.activation.Clamp: [elementwise.clamp_within],
    ops.rescale.Rescale: [elementwise.rescale, elementwise.rescale, elementwise.rescale_simply],
    ops.convolution.Convolution: [geometry.window],
    ops.pooling.Pool: [geometry.window],
    ops.matmul.MatMul: [geometry.matmul],
    ops.image.Resize: [geometry.resize],
    ops.fft.Fourier: [geometry.fourier],
    ops.reduction.Reduction: [movement.along_an_axis],
    ops.data_layout.Reverse: [movement.along_an_axis],
    ops.data_layout.Concat: [movement.concat],
    ops.data_layout.Pad: [movement.pad, movement.pad_lightly, movement.pad_lightly],
    ops.data_layout.Reshape: [movement.reshape, movement.reshape_lightly],
    ops.data_layout.Slice: [
        *[movement.slice_most, movement.slice_some_axes] * 2,
        movement.slice_one_index,
    ],
    ops.data_layout.Tile: [movement.tile, movement.tile_some_axes],
    ops.data_layout.Transpose: [
        movement.transpose_in_a_cycle,
        movement.transpose,
        movement.transpose_as_usual,
    ],
    ops.scatter_gather.Gather: [
        movement.gather,
        movement.gather_any,
        movement.gather_all,
        movement.gather_in_order,
    ],
    ops.scatter_gather.RowGather: [movement.row_gather],
    ops.scatter_gather.Scatter: [movement.scatter_any],
}
# The way to make one with room for a given operand in a later position.
_AROUND_LATER: dict[type, Callable[[TypedOperator, Array, int], Call]] = {
    ops.families.Elementwise: elementwise.broadcast,
    ops.elementwise_binary.Mul: elementwise.mul,
    ops.convolution.Convolution: geometry.window,
    ops.matmul.MatMul: geometry.matmul,
    ops.data_layout.Concat: movement.concat,
    ops.scatter_gather.Gather: movement.indexing,
    ops.scatter_gather.RowGather: movement.indexing,
    ops.scatter_gather.Scatter: movement.indexing,
}


class UnsuitableError(Exception):
    """No call was found that suits the operand."""


def is_drawn(op: TypedOperator) -> bool:
    """Not shape operators, control flow, variables and the MX types."""
    has_way = nearest(_AROUND_FIRST, op.node, ())
    return bool(has_way) and not (op.takes("block_size") or any(map(is_mx, op.row.types)))


def around(op: TypedOperator, x: Array, position: int = 0) -> Call:
    """A call with `x` in `position`, but for any values of it that would be unpredictable.

    The rest comes from `op.draw`. Most such calls are legal; a `Sketch` finds out which.
    """
    argument = op.argument(position)
    if not is_drawn(op) or not argument.min_rank <= x.ndim <= argument.max_rank:
        raise UnsuitableError(f"{op.node.op} does not take these values as its {argument.name}")
    if op.zero_points() and op.draw.happens(40):
        ends = [op.draw.choice(("min", "zero", "zero", "max")) for _ in op.zero_points()]
        op = replace(op, zero_point_ends=ends)
    if position == 0:
        return op.draw.choice(nearest(_AROUND_FIRST, op.node, ()))(op, x)
    call = nearest(_AROUND_LATER, op.node, elementwise.broadcast)(op, x, position)
    if issubclass(op.node, ops.families.Elementwise):
        return call
    drawn = call.operands[position]
    return call.placing(position, operand(drawn.name, x, drawn.dtype))
