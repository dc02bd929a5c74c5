"""Data layout operators. Where NumPy gives a view, nothing is copied."""

import math

import numpy as np

from tosa_ref.dtypes import BLOCK_SIZE, Array
from tosa_ref.graph import UNKNOWN_SIZE, Shape, Tensor
from tosa_ref.ops.attributes import integer, integers
from tosa_ref.ops.checks import error_if
from tosa_ref.ops.families import check_axis, values_of
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import (
    BLOCKS,
    BOOLS,
    FLOATS,
    FP8S,
    INT64S,
    INTS,
    Argument,
    Row,
    Signature,
    T,
    rows,
    scalar,
    shape,
    tensor,
    tensor_list,
)

DATA_MOVEMENT = BOOLS + INTS + FLOATS + FP8S + INT64S


def _signature(*parameters: Argument, min_rank: int = 1, more: list[Row] = BLOCKS) -> Signature:
    data, output = tensor("input1", T, min_rank=min_rank), tensor("output", T, min_rank=min_rank)
    return Signature([data, *parameters], [output], DATA_MOVEMENT + more)


def _per_axis(name: str, operand: Tensor, input1: Tensor, count: int = 1) -> Shape:
    values = values_of(operand)
    message = "needs {} to have {} for each axis of {}, not {}"
    needed = "one value" if count == 1 else f"{count} values"
    wrong = len(values) != count * input1.rank
    error_if(wrong, f"{name}-length", message, name, needed, input1.shape, values)
    return values


def reshaped(input1: Tensor, shape: Tensor, declared: Tensor) -> Shape:
    sizes = wanted = values_of(shape)
    if sizes.count(UNKNOWN_SIZE) == 1 and UNKNOWN_SIZE in declared.shape:
        rest = input1.size // max(1, -math.prod(sizes))
        sizes = tuple(rest if size == UNKNOWN_SIZE else size for size in sizes)
    wrong = math.prod(sizes) != input1.size or min(sizes, default=1) < 1
    error_if(wrong, "size-mismatch", "cannot reshape {} to {}", input1.shape, wanted)
    return sizes


class DataLayout(GraphNode):
    moves_data = True

    @property
    def any_layout(self) -> bool:
        return not self.in_t.element  # blocks lie along the last axis


class Concat(DataLayout):
    op = "CONCAT"
    signature = Signature(
        inputs=[tensor_list("input1", T, min_rank=1)],
        outputs=[tensor("output", T, min_rank=1)],
        types=BOOLS
        + rows("PRO-INT", "int8", "int32")
        + rows("EXT-INT16", "int16")
        + FLOATS
        + FP8S
        + INT64S
        + BLOCKS,
    )
    axis = integer()

    def check_tensor_attributes(self, *input1: Tensor) -> list[Tensor]:
        error_if(not input1, "input-count", "needs at least one input")
        first, axis = input1[0], self.axis
        check_axis(axis, first)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for other in input1:
            clash = "cannot join {} with {} along axis {}", first.shape, other.shape, axis
            error_if(other.rank != first.rank, "rank-mismatch", *clash)
            error_if(other.shape != (*before, other.shape[axis], *after), "shape-mismatch", *clash)
        return [self.output((*before, sum(other.shape[axis] for other in input1), *after))]

    def eval(self, *input1: Array) -> list[Array]:
        return [np.concatenate(input1, self.axis)]


class Pad(DataLayout):
    op = "PAD"
    signature = _signature(shape("padding", per_axis=2), scalar("pad_const", T), more=[])

    def check_tensor_attributes(self, input1: Tensor, padding: Tensor, _: Tensor) -> list[Tensor]:
        amounts = _per_axis("padding", padding, input1, count=2)
        error_if(min(amounts) < 0, "padding-negative", "has negative padding in {}", amounts)
        return [self.output(map(sum, zip(amounts[0::2], input1.shape, amounts[1::2], strict=True)))]

    def eval(self, input1: Array, padding: Array, pad_const: Array) -> list[Array]:
        output = np.full(self.outputs[0].shape, pad_const[0], input1.dtype)
        output[_box(padding[0::2].tolist(), input1.shape)] = input1
        return [output]


class Reshape(GraphNode):
    op = "RESHAPE"
    signature = _signature(shape("shape"), min_rank=0)
    moves_data = True

    def check_tensor_attributes(self, input1: Tensor, shape: Tensor) -> list[Tensor]:
        return [self.output(reshaped(input1, shape, self.outputs[0]))]

    def eval(self, input1: Array, _: Array) -> list[Array]:
        return [input1.reshape(self.outputs[0].shape)]


class Reverse(DataLayout):
    op = "REVERSE"
    signature = _signature()
    axis = integer()

    def check_tensor_attributes(self, input1: Tensor) -> list[Tensor]:
        check_axis(self.axis, input1)
        return [self.output(input1.shape)]

    def eval(self, input1: Array) -> list[Array]:
        return [np.flip(input1, self.axis)]


class Slice(DataLayout):
    op = "SLICE"
    signature = _signature(shape("start", per_axis=1), shape("size", per_axis=1))

    def check_tensor_attributes(self, input1: Tensor, start: Tensor, size: Tensor) -> list[Tensor]:
        starts, sizes = _per_axis("start", start, input1), _per_axis("size", size, input1)
        error_if(min(starts) < 0, "start-negative", "has a negative start in {}", starts)
        if UNKNOWN_SIZE in self.outputs[0].shape:  # an unknown size takes the rest of its axis
            axes = zip(starts, sizes, input1.shape, strict=True)
            sizes = tuple(n - first if size == UNKNOWN_SIZE else size for first, size, n in axes)
        error_if(min(sizes) < 1, "size-positive", "needs positive sizes, not {}", sizes)
        outside = any(a + b > n for a, b, n in zip(starts, sizes, input1.shape, strict=True))
        error_if(outside, "slice-bounds", "cannot take {} at {} of {}", sizes, starts, input1.shape)
        splits = self.in_t.element and starts[-1] % BLOCK_SIZE
        error_if(splits, "block-start", "starts at {}, inside a block of 32", starts)
        return [self.output(sizes)]

    def eval(self, input1: Array, start: Array, _: Array) -> list[Array]:
        return [input1[_box(start.tolist(), self.outputs[0].shape)]]


class Tile(DataLayout):
    op = "TILE"
    signature = _signature(shape("multiples", per_axis=1))

    def check_tensor_attributes(self, input1: Tensor, multiples: Tensor) -> list[Tensor]:
        counts = _per_axis("multiples", multiples, input1)
        error_if(min(counts) < 1, "multiples-positive", "needs positive multiples, not {}", counts)
        return [self.output(size * count for size, count in zip(input1.shape, counts, strict=True))]

    def eval(self, input1: Array, multiples: Array) -> list[Array]:
        return [np.tile(input1, multiples.tolist())]


class Transpose(GraphNode):
    op = "TRANSPOSE"
    signature = _signature()
    moves_data = True
    perms = integers()

    def check_tensor_attributes(self, input1: Tensor) -> list[Tensor]:
        perms, rank = self.perms, input1.rank
        problem = "has perms {}, which is not an order of the axes of {}", perms, input1.shape
        error_if(len(perms) != rank, "perms-length", *problem)
        error_if(min(perms) < 0 or max(perms) >= rank, "perms-range", *problem)
        error_if(len(set(perms)) != rank, "perms-repeated", *problem)
        moves_blocks = self.in_t.element and perms[-1] != rank - 1
        error_if(moves_blocks, "block-axis", "has perms {}, but blocks must stay last", perms)
        return [self.output(input1.shape[axis] for axis in perms)]

    def eval(self, input1: Array) -> list[Array]:
        return [input1.transpose(self.perms)]


def _box(start: list[int], size: Shape) -> tuple[slice, ...]:
    return tuple(slice(first, first + n) for first, n in zip(start, size, strict=True))
