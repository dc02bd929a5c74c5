"""Tensor operators: matrix multiplication."""

import itertools
import math
from typing import ClassVar

import numpy as np

from tosa_ref.dtypes import Array, DType
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.accuracy import Rule, dot_product_rule, least_bias, magnitudes
from tosa_ref.ops.checks import error_if
from tosa_ref.ops.dot_product import (
    Accumulator,
    column_blocks,
    largest_magnitude,
    mixed_pairs,
    with_zero_points,
)
from tosa_ref.ops.families import check_dimension, check_zero_point
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.parts import Tile, part_of, tiles
from tosa_ref.ops.signature import (
    FLOATS,
    FP8S,
    IN_DRAFT,
    Argument,
    Row,
    Signature,
    deduced,
    extended,
    paired,
    rows,
    scalar,
    tensor,
)
from tosa_ref.target import Need
from tosa_ref.workers.threads import share

_TILE_ELEMENTS = 1 << 17
_LEAST_ROWS = 512


_TYPES = rows("PRO-INT", "int8 int8 int32") + rows("EXT-INT16", "int16 int16 int48")


def _operands(a_zp_t: str, b_zp_t: str) -> tuple[list[Argument], list[Argument]]:
    matrices = [tensor("A", "A_t", min_rank=2), tensor("B", "B_t", min_rank=2)]
    zero_points = [scalar("A_zp", a_zp_t), scalar("B_zp", b_zp_t)]
    return matrices + zero_points, [tensor("output", "out_t", min_rank=2)]


def _mixed_fp8_types() -> list[Row]:
    fp8s = "fp8e4m3", "fp8e5m2"
    return deduced(*map(" ".join, itertools.product(fp8s, fp8s, ("fp32", "fp16"))))


def _transposed_types() -> list[Row]:
    wide = mixed_pairs("fp32 bf16 fp16 fp8e4m3 fp8e5m2")
    narrow = [pair for pair in wide if "fp32" not in pair and pair != "fp16 fp16"]
    return with_zero_points(
        extended(_TYPES)
        + deduced("fp16 fp16 fp16")
        + deduced(*(f"{pair} fp32" for pair in wide), also="PRO-FP")
        + deduced(*(f"{pair} bf16" for pair in narrow))
    )


def _batch_shape(a: Shape, b: Shape) -> Shape:
    pairs = list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))
    clash = any(m != n and 1 not in (m, n) for m, n in pairs)
    error_if(clash, "batch-mismatch", "cannot broadcast the batches {} of A and {} of B", a, b)
    return tuple(map(max, pairs[::-1]))


def _in_rank(matrices: Array, rank: int) -> Array:
    return matrices.reshape((1,) * (rank - matrices.ndim) + matrices.shape)


class MatMul(GraphNode):
    """As in Arm's tools for 1.1, any axes before the last two are batches, and broadcast."""

    op = "MATMUL"
    signature = Signature(
        *_operands("A_t", "B_t"),
        types=_TYPES
        + paired(rows("PRO-FP", "fp16") + FP8S, "same", after="fp16")
        + paired(FLOATS, "same", after="fp32"),
        draft=_mixed_fp8_types,
    )
    transposed: ClassVar[bool] = False  # B is [W,C], not [C,W]
    multiplies = True
    interval = intervals.multilinear

    def check_tensor_attributes(self, a: Tensor, b: Tensor, *zero_points: Tensor) -> list[Tensor]:
        # Version 1.0.2 has this test the wrong way round; later ones correct it.
        for name, zero_point in zip(("A_zp", "B_zp"), zero_points, strict=False):
            check_zero_point(name, zero_point)
        channels, width = b.shape[:-3:-1] if self.transposed else b.shape[-2:]
        batch = _batch_shape(a.shape[:-2], b.shape[:-2])
        check_dimension("channels", A=a.shape[-1], B=channels)
        return [self.output((*batch, a.shape[-2], width))]

    def needs(self) -> list[Need]:
        a, b = (operand.shape for operand in self.inputs[:2])
        broadcasts = not (len(a) == len(b) == 3 and a[0] == b[0])
        return [*super().needs(), *[IN_DRAFT] * broadcasts]

    def eval(self, a: Array, b: Array, a_zp: Array, b_zp: Array) -> list[Array]:
        return self._multiply(a, b, (a_zp.item(), b_zp.item()))

    def _multiply(self, a: Array, b: Array, zero_points: tuple[int, int] = (0, 0)) -> list[Array]:
        largest = math.prod(map(largest_magnitude, self.row.types[:2], zero_points))
        accumulator = Accumulator(self.out_t, self.storage(), self.dot_length, largest)
        output = np.empty(self.outputs[0].shape, accumulator.storage)
        if a.shape[:-1] != output.shape[:-1]:
            a = np.broadcast_to(a, (*output.shape[:-1], a.shape[-1]))
        b = _in_rank(b, output.ndim)
        parts = tiles(a.shape[:-1], max(_TILE_ELEMENTS // sum(b.shape[-2:]), _LEAST_ROWS))

        def fill(tile: Tile) -> None:
            left, target = accumulator.operand(a[tile], zero_points[0]), output[tile]
            right = part_of(b, tile[: b.ndim - 2])

            def fill_block(cut: slice) -> None:
                block = right[..., cut, :] if self.transposed else right[..., cut]
                block = accumulator.operand(block, zero_points[1])
                block = block.mT if self.transposed else block
                accumulator.multiply(left, block, None, target[..., cut])

            share(fill_block, column_blocks(left.shape, target.shape[-1], len(parts) == 1))

        share(fill, parts)
        return [accumulator.checked(output)]

    @property
    def dot_length(self) -> int:
        return self.inputs[0].shape[-1]

    def filters(self, weight: Array) -> Array:
        return (weight if self.transposed else weight.mT).reshape(-1, self.dot_length)

    def accuracy(self, spec: str) -> Rule:
        return dot_product_rule(self.dot_length, self.in_t, self.out_t, self.out_t, spec)

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        if not self.out_t.is_float:
            return None
        return self._bounds(spec, inputs[0], inputs[1], *self.row.types[:2])

    def _bounds(self, spec: str, a: Array, b: Array, a_t: DType, b_t: DType) -> list[Array]:
        (sums,) = self._multiply(magnitudes(a, a_t), magnitudes(b, b_t))
        return [sums + least_bias(a_t, self.out_t, spec)]


class MatMulT(MatMul):
    op = "MATMUL_T"
    signature = Signature(
        *_operands("A_zp_t", "B_zp_t"), [], "A_t B_t out_t A_zp_t B_zp_t", _transposed_types
    )
    transposed = True
