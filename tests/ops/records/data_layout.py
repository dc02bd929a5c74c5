"""Data layout, scatter and gather operators."""

import math

from tests.ops.cases import Case, data, full, scalar, shape
from tests.ops.oracle import Record
from tests.ops.records.elementwise import MX
from tests.ops.scalars import BLOCKS, Data, in_blocks, positions, require, tabulate


def each_rank(make):
    """Samples from `make(draw, input)`, which gives the other operands and the attributes."""

    def samples(op, draw, types):
        for rank, values in (1, draw.data), (2, draw.edges), (3, draw.data), (6, draw.data):
            most = 2 if rank == 6 or types.first in BLOCKS else 4
            input = values(types.first, in_blocks(draw.shape(rank, most), types.first))
            operands, attributes = make(draw, input)
            yield Case(op, [input, *operands], **attributes)

    return samples


def replaced(items, axis, value):
    return (*items[:axis], value, *items[axis + 1 :])


def unit(input, axis):
    """The fewest elements along an axis that can be moved."""
    return 32 if input.dtype in BLOCKS and axis == len(input.shape) - 1 else 1


def concat(case, *inputs):
    axis = case.axis
    sources = [(input, i) for input in inputs for i in range(input.shape[axis])]

    def element(*index):
        input, i = sources[index[axis]]
        return input[replaced(index, axis, i)]

    return tabulate(case.out_t, replaced(inputs[0].shape, axis, len(sources)), element)


def concat_sample(draw, input):
    axis = draw.randrange(len(input.shape))
    sizes = [n * unit(input, axis) for n in draw.shape(draw.randint(0, 3))]
    return [draw.data(input.dtype, replaced(input.shape, axis, n)) for n in sizes], {"axis": axis}


def pad(case, input1, padding, pad_const):
    before, after = padding.values[0::2], padding.values[1::2]

    def element(*index):
        source = [i - amount for i, amount in zip(index, before, strict=True)]
        inside = all(0 <= i < size for i, size in zip(source, input1.shape, strict=True))
        return input1[source] if inside else pad_const.item

    sizes = map(sum, zip(before, input1.shape, after, strict=True))
    return tabulate(case.out_t, list(sizes), element)


def pad_sample(draw, input):
    rank = len(input.shape)
    padding = draw.data("shape", (2 * rank,), (0, 1 if rank == 6 else 3))
    return [padding, (draw.edges if rank == 2 else draw.data)(input.dtype, (1,))], {}


def reshape_samples(op, draw, types):
    for old, new in ((2, 3, 4), (4, 1, 6)), ((), (1, 1)), ((1,), ()), ((8,), (1, 2, 1, 2, 2, 1)):
        if (old and new) or types.first not in BLOCKS:
            old, new = in_blocks(old, types.first), in_blocks(new, types.first)
            yield Case(op, [draw.data(types.first, old), shape(*new)])


def reverse(case, input1):
    axis, last = case.axis, input1.shape[case.axis] - 1
    return tabulate(case.out_t, input1.shape, lambda *i: input1[replaced(i, axis, last - i[axis])])


def slice_(case, input1, start, size):
    def element(*index):
        return input1[map(sum, zip(index, start.values, strict=True))]

    return tabulate(case.out_t, size.values, element)


def slice_sample(draw, input):
    counts = [size // unit(input, axis) for axis, size in enumerate(input.shape)]
    start = [draw.randrange(size) for size in counts]
    sizes = [draw.randint(1, size - first) for first, size in zip(start, counts, strict=True)]
    return [shape(*in_blocks(part, input.dtype)) for part in (start, sizes)], {}


def tile(case, input1, multiples):
    def element(*index):
        return input1[[i % size for i, size in zip(index, input1.shape, strict=True)]]

    sizes = map(math.prod, zip(input1.shape, multiples.values, strict=True))
    return tabulate(case.out_t, list(sizes), element)


def transpose(case, input1):
    def element(*index):
        return input1[[index[case.perms.index(axis)] for axis in range(len(index))]]

    return tabulate(case.out_t, [input1.shape[axis] for axis in case.perms], element)


def transpose_sample(draw, input):
    rank = len(input.shape)
    free = rank - (input.dtype in BLOCKS)
    return [], {"perms": (*draw.sample(range(free), free), *range(free, rank))}


def gather(case, values, indices):
    def element(n, w, c):
        require(0 <= indices[n, w] < values.shape[1], "index-range")
        return values[n, indices[n, w], c]

    return tabulate(case.out_t, (*indices.shape, values.shape[2]), element)


def gather_samples(op, draw, types):
    for n, k, w, c in (2, 4, 5, 3), (1, 1, 1, 1):
        indices = draw.data(types.index_t, (n, w), (0, k - 1))
        yield Case(op, [draw.data(types.in_out_t, in_blocks((n, k, c), types.in_out_t)), indices])


def row_gather(case, values, indices, row_count):
    def element(n, row, c):
        w, r = divmod(row, row_count.item)
        require(0 <= indices[n, w] <= values.shape[1] - row_count.item, "index-range")
        return values[n, indices[n, w] + r, c]

    n, w = indices.shape
    return tabulate(values.dtype, (n, w * row_count.item, values.shape[2]), element)


def row_gather_samples(op, draw, types, dtype=None):
    dtype = dtype or types.in_out_t
    for n, k, w, c, count in (2, 5, 3, 2, 3), (1, 1, 1, 1, 1):
        indices = draw.data(types.index_t, (n, w), (0, k - count))
        values = draw.data(dtype, in_blocks((n, k, c), dtype))
        yield Case("ROW_GATHER", [values, indices, scalar("int32", count)])


def scatter(case, values_in, indices, input):
    written = {}
    for n, w, c in positions(input.shape):
        k = indices[n, w]
        require(0 <= k < values_in.shape[1], "index-range")
        require((n, k, c) not in written, "index-repeated")
        written[n, k, c] = input[n, w, c]
    return tabulate(case.out_t, values_in.shape, lambda *i: written.get(i, values_in[i]))


def scatter_samples(op, draw, types):
    for n, k, w, c in (2, 5, 3, 2), (3, 4, 4, 1), (1, 1, 1, 1):
        indices = data(types.index_t, [draw.sample(range(k), w) for _ in range(n)])
        values_in, input = (
            draw.data(types.in_out_t, in_blocks((n, rows, c), types.in_out_t)) for rows in (k, w)
        )
        yield Case(op, [values_in, indices, input])


_X, _HUGE = full("int8", (2, 3)), Data("int8", (1 << 30, 2))
_PAD = Case("PAD", [_X, shape(0, 0, 0, 0), scalar("int8")])
_SLICE = Case("SLICE", [_X, shape(0, 0), shape(1, 1)])
_ROWS = full("int8", (1, 2, 3))
_GATHER = Case("GATHER", [_ROWS, data("int32", [[0, 1]])])
_ROW_GATHER = Case("ROW_GATHER", [*_GATHER.inputs, scalar("int32", 1)], [Data("int8", (1, 2, 3))])
_BLOCKS = full(MX, (32, 64))
_SCATTER = Case("SCATTER", [*_GATHER.inputs, _ROWS])

RECORDS = [
    Record(
        "CONCAT",
        concat,
        each_rank(concat_sample),
        illegal=[
            ("input-count", Case("CONCAT", [], "int8", axis=0)),
            ("axis-range", Case("CONCAT", [_X, _X], axis=2)),
            ("rank-mismatch", Case("CONCAT", [_X, full("int8", (2,))], axis=1)),
            ("shape-mismatch", Case("CONCAT", [_X, full("int8", (2, 4))], axis=0)),
            ("operand-type", Case("CONCAT", [_X, full("int32", (2, 3))], axis=0)),
        ],
        unpredictable=[("max-tensor-list-size", Case("CONCAT", [_X] * 65, axis=0))],
    ),
    Record(
        "PAD",
        pad,
        each_rank(pad_sample),
        illegal=[
            ("padding-length", _PAD.but(padding=shape(0, 0))),
            ("padding-negative", _PAD.but([Data("int8", (2, 3))], padding=shape(0, 0, 1, -1))),
            ("output-shape", _PAD.but([Data("int8", (2, 4))])),
        ],
        unpredictable=[("max-log2-size", _PAD.but(padding=shape(0, 1 << 30, 0, 0)))],
    ),
    Record(
        "RESHAPE",
        lambda case, input1, shape: Data(case.out_t, tuple(shape.values), input1.values),
        reshape_samples,
        illegal=[
            ("size-mismatch", Case("RESHAPE", [_X, shape(5)])),
            ("size-mismatch", Case("RESHAPE", [_X, shape(-2, -3)])),
            ("output-shape", Case("RESHAPE", [_X, shape(3, 2)], [Data("int8", (6,))])),
        ],
        unpredictable=[("max-rank", Case("RESHAPE", [_X, shape(6, 1, 1, 1, 1, 1, 1)]))],
    ),
    Record(
        "REVERSE",
        reverse,
        each_rank(lambda draw, input: ([], {"axis": draw.randrange(len(input.shape))})),
        illegal=[("axis-range", Case("REVERSE", [_X], axis=axis)) for axis in (-1, 2)],
        unpredictable=[("max-log2-size", Case("REVERSE", [_HUGE], axis=0))],
    ),
    Record(
        "SLICE",
        slice_,
        each_rank(slice_sample),
        illegal=[
            ("start-length", _SLICE.but(start=shape(0))),
            ("size-length", _SLICE.but(size=shape(1, 1, 1))),
            ("start-negative", _SLICE.but([Data("int8", (1, 1))], start=shape(0, -1))),
            ("size-positive", _SLICE.but(size=shape(1, 0))),
            ("size-positive", _SLICE.but(size=shape(1, -1))),
            ("block-start", Case("SLICE", [_BLOCKS, shape(0, 16), shape(1, 32)])),
            ("whole-blocks", Case("SLICE", [_BLOCKS, shape(0, 0), shape(1, 16)])),
            ("slice-bounds", _SLICE.but([Data("int8", (1, 1))], start=shape(0, 3))),
        ],
        unpredictable=[("max-log2-size", _SLICE.but(input1=_HUGE))],
    ),
    Record(
        "TILE",
        tile,
        each_rank(lambda draw, input: ([shape(*draw.shape(len(input.shape), 2))], {})),
        illegal=[
            ("multiples-length", Case("TILE", [_X, shape(1)])),
            ("multiples-positive", Case("TILE", [_X, shape(1, 0)])),
        ],
        unpredictable=[("max-log2-size", Case("TILE", [_X, shape(1 << 15, 1 << 15)]))],
    ),
    Record(
        "TRANSPOSE",
        transpose,
        each_rank(transpose_sample),
        illegal=[
            ("perms-length", Case("TRANSPOSE", [_X], perms=(0,))),
            ("perms-range", Case("TRANSPOSE", [_X], perms=(0, 2))),
            ("perms-range", Case("TRANSPOSE", [_X], perms=(0, -1))),
            ("perms-repeated", Case("TRANSPOSE", [_X], perms=(1, 1))),
            ("block-axis", Case("TRANSPOSE", [_BLOCKS], perms=(1, 0))),
            ("attribute-missing", Case("TRANSPOSE", [_X])),
        ],
        unpredictable=[("max-log2-size", Case("TRANSPOSE", [_HUGE], perms=(1, 0)))],
    ),
    Record(
        "GATHER",
        gather,
        gather_samples,
        illegal=[("batch-mismatch", _GATHER.but(indices=full("int32", (2, 1))))],
        unpredictable=[("index-range", _GATHER.but(indices=data("int32", [[k]]))) for k in (-1, 2)],
    ),
    Record(
        "ROW_GATHER",
        row_gather,
        row_gather_samples,
        illegal=[
            ("batch-mismatch", _ROW_GATHER.but(indices=full("int32", (2, 1)))),
            ("row-count-positive", _ROW_GATHER.but(row_count=scalar("int32", 0))),
            ("output-shape", _ROW_GATHER.but(row_count=scalar("int32", 2))),
        ],
        unpredictable=[
            (
                "index-range",
                _ROW_GATHER.but([Data("int8", (1, 4, 3))], row_count=scalar("int32", 2)),
            ),
            ("index-range", _ROW_GATHER.but(indices=data("int64", [[0, (1 << 63) - 1]]))),
        ],
    ),
    Record(
        "SCATTER",
        scatter,
        scatter_samples,
        illegal=[
            ("batch-mismatch", _SCATTER.but(indices=full("int32", (2, 2)))),
            ("width-mismatch", _SCATTER.but(indices=full("int32", (1, 1)))),
            ("channels-mismatch", _SCATTER.but(input=full("int8", (1, 2, 1)))),
        ],
        unpredictable=[
            ("index-range", _SCATTER.but(indices=data("int32", [[0, -1]]))),
            ("index-range", _SCATTER.but(indices=data("int32", [[0, 2]]))),
            ("index-repeated", _SCATTER.but(indices=data("int32", [[1, 1]]))),
        ],
    ),
]
