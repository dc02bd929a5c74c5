"""Scatter and gather operators."""

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops.checks import error_if, require_none, require_within
from tosa_ref.ops.families import check_dimension, values_of
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.parts import in_parts
from tosa_ref.ops.signature import (
    ANY_PROFILE,
    BLOCK_TYPES,
    BLOCKS,
    BOOLS,
    FLOATS,
    FP8S,
    INT64S,
    Row,
    Signature,
    T,
    count,
    deduced,
    extended,
    paired,
    rows,
    tensor,
)
from tosa_ref.target import Need

# 1.1 opens the integer rows to PRO-FP.
_INT_NEED = Need.parse("PRO-INT")._replace(later_choices=Need.parse("PRO-FP").choices)
_INTS = [Row(row.types, _INT_NEED) for row in rows("PRO-INT", "int8", "int16", "int32")]
_TYPES = paired(_INTS + FLOATS + FP8S, before="int32")
_COLUMNS = "index_t in_out_t"
_PART_SIZE = 1 << 17


def with_indices(table: list[Row]) -> list[Row]:
    """Rows of 1.1 for these types of data, with either type of index."""
    return paired(extended(table), "int32") + paired(extended(table, "EXT-INT64"), "int64")


def plain_types() -> list[Row]:
    return with_indices(BOOLS + _INTS + FLOATS + FP8S) + paired(INT64S, before="int64")


def _draft_types() -> list[Row]:
    return plain_types() + with_indices(BLOCKS)  # only Arm's tools have the block-scaled rows


def _row_gather_types() -> list[Row]:
    return with_indices(
        deduced("bool", "int8", "int16", "int32", "int64", also=ANY_PROFILE)
        + deduced("fp16", "fp32", "bf16", "fp8e4m3", "fp8e5m2", *BLOCK_TYPES)
    )


def _require_rows(values: Array, indices: Array, row_count: int = 1) -> None:
    last = values.shape[1] - row_count
    require_within(indices, 0, last, "index-range", "has an index out of range")


def _gathered(values: Array, indices: Array) -> Array:
    """The rows that `indices` names in each batch. NumPy follows one index faster than two."""
    n, k, c = values.shape
    every_row, starts = values.reshape(n * k, c), np.arange(0, n * k, k)[:, None]
    shape, most = (*indices.shape, c), _PART_SIZE // c
    return in_parts(lambda a, b: every_row[a + b], [indices, starts], shape, values.dtype, 2, most)


class Gather(GraphNode):
    op = "GATHER"
    signature = Signature(
        inputs=[tensor("values", T, rank=3), tensor("indices", "index_t", rank=2)],
        outputs=[tensor("output", T, rank=3)],
        types=_TYPES,
        columns=_COLUMNS,
        draft=_draft_types,
    )
    moves_data = True

    def check_tensor_attributes(self, values: Tensor, indices: Tensor) -> list[Tensor]:
        check_dimension("batch", values=values.shape[0], indices=indices.shape[0])
        return [self.output((*indices.shape, values.shape[2]))]

    def eval(self, values: Array, indices: Array) -> list[Array]:
        _require_rows(values, indices)
        return [_gathered(values, indices)]


class RowGather(GraphNode):
    op = "ROW_GATHER"
    signature = Signature(
        inputs=[*Gather.signature.inputs, count("row_count")],
        outputs=Gather.signature.outputs,
        types=[],
        columns=_COLUMNS,
        draft=_row_gather_types,
    )
    moves_data = True

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        values, indices, row_count = inputs
        check_dimension("batch", values=values.shape[0], indices=indices.shape[0])
        (each,), (n, w) = values_of(row_count), indices.shape
        error_if(each < 1, "row-count-positive", "needs a positive row_count, not {}", each)
        return [self.output((n, w * each, values.shape[2]))]

    def eval(self, *inputs: Array) -> list[Array]:
        values, indices, row_count = inputs
        _require_rows(values, indices, row_count.item())
        taken = indices[..., None] + np.arange(row_count.item())
        return [_gathered(values, taken.reshape(len(values), -1))]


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
        draft=_draft_types,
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
        _require_rows(values_in, indices)
        targets = np.arange(len(indices))[:, None], indices
        positions = np.arange(indices.shape[1])
        writer = np.empty(values_in.shape[:2], np.intp)
        writer[targets] = positions  # of two writes to one row, one is lost
        repeated = writer[targets] != positions
        require_none(repeated, "index-repeated", "writes a row twice", "index {}", indices)
        values_out = values_in.copy()
        values_out[targets] = input
        return [values_out]
