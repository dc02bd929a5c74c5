"""Tensor operators: matrix multiplication."""

import math

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops.accuracy import Rule, dot_product_rule, magnitudes
from tosa_ref.ops.dot_product import Accumulator, largest_magnitude
from tosa_ref.ops.families import check_dimension, check_zero_point
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import FLOATS, FP8S, Signature, paired, rows, scalar, tensor
from tosa_ref.ops.windows import tiles

_TILE_ELEMENTS = 1 << 17
_LEAST_ROWS = 512


class MatMul(GraphNode):
    op = "MATMUL"
    signature = Signature(
        inputs=[
            tensor("A", "in_t", rank=3),
            tensor("B", "in_t", rank=3),
            scalar("A_zp", "in_t"),
            scalar("B_zp", "in_t"),
        ],
        outputs=[tensor("output", "out_t", rank=3)],
        types=rows("PRO-INT", "int8 int32")
        + rows("EXT-INT16", "int16 int48")
        + paired(rows("PRO-FP", "fp16") + FP8S, after="fp16")
        + paired(FLOATS, after="fp32"),
    )

    def check_tensor_attributes(
        self, a: Tensor, b: Tensor, a_zp: Tensor, b_zp: Tensor
    ) -> list[Tensor]:
        # Version 1.0.2 has this test the wrong way round; later ones correct it.
        check_zero_point("A_zp", a_zp)
        check_zero_point("B_zp", b_zp)
        check_dimension("batch", A=a.shape[0], B=b.shape[0])
        check_dimension("channels", A=a.shape[2], B=b.shape[1])
        return [self.output((*a.shape[:2], b.shape[2]))]

    def eval(self, a: Array, b: Array, a_zp: Array, b_zp: Array) -> list[Array]:
        zero_points = a_zp.item(), b_zp.item()
        dtypes = (operand.dtype for operand in self.inputs)
        largest = math.prod(map(largest_magnitude, dtypes, zero_points))
        accumulator = Accumulator(self.out_t, self.storage(), self.dot_length, largest)
        output = np.empty(self.outputs[0].shape, accumulator.storage)
        b = accumulator.operand(b, zero_points[1])
        for tile in tiles(a.shape[:2], max(_TILE_ELEMENTS // sum(b.shape[1:]), _LEAST_ROWS)):
            left, right = accumulator.operand(a[tile], zero_points[0]), b[tile[0]]
            sums = accumulator.matmul(left, right)
            if accumulator.may_overflow:
                accumulator.expose_overflows(sums, left, right)
            output[tile] = accumulator.finish(sums, None)
        return [accumulator.checked(output)]

    @property
    def dot_length(self) -> int:
        return self.inputs[0].shape[2]

    def accuracy(self, spec: str) -> Rule:
        return dot_product_rule(self.dot_length, self.in_t, self.out_t, self.out_t, spec)

    def bounds(self, *inputs: Array) -> list[Array] | None:
        if not self.in_t.is_float:
            return None
        a, b = (magnitudes(inputs[i], self.inputs[i].dtype) for i in (0, 1))
        return self.eval(a, b, *inputs[2:])
