"""Scatter and gather operators."""

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops.checks import require_none, require_within
from tosa_ref.ops.families import check_dimension
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import FLOATS, FP8S, INTS, Signature, T, paired, tensor

_TYPES = paired(INTS + FLOATS + FP8S, before="int32")
_COLUMNS = "index_t in_out_t"


def _rows(values: Array, indices: Array) -> tuple[Array, Array]:
    """NumPy's index for the rows that `indices` names in each batch."""
    require_within(indices, 0, values.shape[1] - 1, "index-range", "has an index out of range")
    return np.arange(len(values))[:, None], indices


class Gather(GraphNode):
    op = "GATHER"
    signature = Signature(
        inputs=[tensor("values", T, rank=3), tensor("indices", "index_t", rank=2)],
        outputs=[tensor("output", T, rank=3)],
        types=_TYPES,
        columns=_COLUMNS,
    )
    moves_data = True

    def check_tensor_attributes(self, values: Tensor, indices: Tensor) -> list[Tensor]:
        check_dimension("batch", values=values.shape[0], indices=indices.shape[0])
        return [self.output((*indices.shape, values.shape[2]))]

    def eval(self, values: Array, indices: Array) -> list[Array]:
        return [values[_rows(values, indices)]]


class Scatter(GraphNode):
    op = "SCATTER"
    signature = Signature(
        inputs=[
            tensor("values_in", T, rank=3),
            tensor("indices", "index_t", rank=2),
            tensor("input", T, rank=3),
        ],
        outputs=[tensor("values_out", T, rank=3)],
        types=_TYPES,
        columns=_COLUMNS,
    )
    moves_data = True

    def check_tensor_attributes(
        self, values_in: Tensor, indices: Tensor, input: Tensor
    ) -> list[Tensor]:
        n, w, c = input.shape
        check_dimension("batch", values_in=values_in.shape[0], indices=indices.shape[0], input=n)
        check_dimension("width", indices=indices.shape[1], input=w)
        check_dimension("channels", values_in=values_in.shape[2], input=c)
        return [self.output(values_in.shape)]

    def eval(self, values_in: Array, indices: Array, input: Array) -> list[Array]:
        rows, positions = _rows(values_in, indices), np.arange(indices.shape[1])
        writer = np.empty(values_in.shape[:2], np.intp)
        writer[rows] = positions  # of two writes to one row, one is lost
        repeated = writer[rows] != positions
        require_none(repeated, "index-repeated", "writes a row twice", "index {}", indices)
        values_out = values_in.copy()
        values_out[rows] = input
        return [values_out]
