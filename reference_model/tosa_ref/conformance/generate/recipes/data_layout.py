"""Data layout operators, and those that gather and scatter. A recipe's `on` takes any data."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tosa_ref.conformance.generate.recipe import Make, Recipe, Scenario, Subject, illegal
from tosa_ref.conformance.generate.recipes import general
from tosa_ref.conformance.operands import movement
from tosa_ref.conformance.operands.call import Call
from tosa_ref.conformance.operands.movement import joined, row_gather, scatter
from tosa_ref.conformance.operands.values import edge_values, every_value, extreme_values
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import Array
from tosa_ref.graph import Shape
from tosa_ref.ops import data_layout, scatter_gather

_SHAPE = 3, 4, 5  # of the typical data
_SHAPES = (1, 1, 1), (1, 5, 1), (4, 1, 3), (2, 3, 67), (2, 259, 2)
_PARTS = {"whole": ([0, 0], [3, 300]), "last": ([2, 299], [1, 1]), "far": ([1, 257], [2, 43])}
_PERMS = [perms for rank in (2, 3, 4) for perms in itertools.permutations(range(rank))]


def typical(t: Subject) -> Call:
    return t.on(t.draw.plain(t.in_t, _SHAPE))


def edges(t: Subject) -> Call:
    values = (every_value if t.in_t.bits <= 8 else edge_values)(t.in_t)
    return t.on(t.draw.among(values, (4, 7, 19)))


def _merged(t: Subject) -> TestCase:
    """Compilers make one operator of two alike."""
    first = t.typical().settled()
    return first.then(t.on(t.data(*first.outputs[0].shape)))


def _of_rank(t: Subject, rank: int) -> Array:
    return t.data(*t.draw.shape(rank))


def _movement(merged: Make = _merged) -> list[Scenario]:
    return [
        *general.usual(typical, edges),
        general.CONSTANT_BUT_FIRST,
        Scenario("shape", lambda t, shape: t.on(t.data(*shape)), _SHAPES, per_row=1),
        Scenario("large", lambda t: t.on(t.data(1, t.draw.large_size(), 1)), per_row=0),
        Scenario("merged", merged, per_row=0),
    ]


_RANK = Scenario("rank", lambda t, rank: t.on(_of_rank(t, rank)), general.ranks, per_row=4)
_AXIS_RANGE = illegal("axis-range", "axis", lambda t, axis: t.typical().but(axis=axis), [-1, 3])

_REVERSE = [
    *_movement(),
    Scenario("output_twice", general.output_twice, per_row=0),
    Scenario(
        "rank", lambda t, n, _, axis: t.call(_of_rank(t, n), axis=axis), general.axes, per_row=5
    ),
    _AXIS_RANGE,
]


def _concat_rank(t: Subject, rank: int, _: str, axis: int) -> Call:
    return joined(t, _of_rank(t, rank), axis, t.draw.integer(2, 4))


def _inputs(t: Subject, count: int) -> Call:
    return joined(t, t.data(2, 3), t.draw.integer(0, 1), count)


def _other_size(t: Subject, axis: int) -> Call:
    return t.typical().longer("input1_1", axis, by=-1)


def _mixed_types(t: Subject) -> Call:
    other = next(dtype for dtype in general.foreign_types(t) if dtype is not t.in_t)
    return t.typical().retyped(input1_1=other)


_CONCAT = [
    *_movement(),
    Scenario("rank", _concat_rank, general.axes, per_row=5),
    Scenario("inputs", _inputs, lambda t: [1, 5, 9, 33, t.level.max_tensor_list_size], per_row=1),
    Scenario("repeated_input", lambda t: _inputs(t, 3).repeating(2), per_row=1),
    _AXIS_RANGE,
    illegal("rank-mismatch", "higher_rank", lambda t: t.typical().with_extra_axis("input1_1")),
    illegal("shape-mismatch", "other_size_of_axis", _other_size, [0, 2]),
    illegal("operand-type", "mixed_types", _mixed_types),
]


def _extreme_value(t: Subject, index: int) -> Call:
    return t.call(t.data(2, 3), [1, 0, 2, 1], extreme_values(t.in_t)[[index]])


def _padding(t: Subject, padding: Shape) -> Call:
    return t.call(t.data(2, 3), padding, t.draw.random(t.in_t, (1,)))


def _unchanged(t: Subject, **operands: Sequence[int]) -> Call:
    """With these operands, and an output that is declared to have the input's shape."""
    return t.typical().but(**operands).giving(_SHAPE)


_PAD = [
    *_movement(),
    _RANK,
    Scenario(
        "extreme_value", _extreme_value, lambda t: range(len(extreme_values(t.in_t))), per_row=4
    ),
    Scenario("padding", _padding, [(0, 0, 0, 0), (0, 0, 0, 300), (259, 0, 0, 0)], per_row=1),
    illegal(
        "padding-negative",
        "negative",
        lambda t, pair: _unchanged(t, padding=[0, 0, *pair, 0, 0]),
        [(-1, 1), (1, -1)],
    ),
    illegal("padding-length", "values", lambda t, n: _unchanged(t, padding=[0] * n), [4, 8]),
]
_TILE = [
    *_movement(),
    _RANK,
    Scenario(
        "multiples", lambda t, m: t.call(t.data(2, 3), m), [(1, 1), (1, 259), (17, 5)], per_row=1
    ),
    illegal(
        "multiples-positive", "multiple", lambda t, n: _unchanged(t, multiples=[1, n, 1]), [0, -1]
    ),
    illegal("multiples-length", "values", lambda t, n: _unchanged(t, multiples=[1] * n), [2, 4]),
]


def reshape_backwards(t: Subject, data: Array) -> Call:
    return t.call(data, [*data.shape[::-1], 1][: t.level.max_rank])


def _to_rank(t: Subject, rank: int) -> Call:
    shape = t.draw.shape(rank)
    data = t.data(math.prod(shape[:1]), math.prod(shape[1:]))
    return t.call(data, np.array(shape[::-1], np.int64))


def reshaped_to(t: Subject, shape: Shape) -> Call:
    return t.typical().but(shape=shape).giving(shape)


_RESHAPE = [
    *_movement(),
    _RANK,
    Scenario("to_rank", _to_rank, general.ranks, per_row=2),
    illegal("size-mismatch", "to", reshaped_to, [(5, 4, 2), (5, 4, 4)]),
]


def _sliced(t: Subject, start: Sequence[int], size: Sequence[int] = (2, 2, 2)) -> Call:
    return t.typical().but(start=start, size=size).giving((2, 2, 2))


_SLICE = [
    *_movement(),
    _RANK,
    Scenario("part", lambda t, name: t.call(t.data(3, 300), *_PARTS[name]), _PARTS, per_row=1),
    illegal("start-negative", "negative", lambda t: _sliced(t, [0, -1, 0])),
    illegal("size-positive", "size", lambda t, n: _sliced(t, [0, 2, 0], [2, n, 2]), [0, -2]),
    illegal("slice-bounds", "start", _sliced, [(2, 0, 0), (0, 0, 4)]),
    illegal("start-length", "starts", lambda t, n: _sliced(t, [0] * n), [2, 4]),
    illegal("size-length", "sizes", lambda t, n: _sliced(t, [0, 0, 0], [2] * n), [2, 4]),
]


def _transposes_merged(t: Subject) -> TestCase:
    """The two orders do not commute."""
    first = t.call(t.data(3, 3, 3), perms=(1, 0, 2))
    return first.then(t.call(first["input1"], perms=(0, 2, 1)))


def _cube(t: Subject, perms: Shape) -> Call:
    return t.on(t.data(2, 2, 2)).but(perms=perms)


_TRANSPOSE = [
    *_movement(_transposes_merged),
    _RANK,
    Scenario("perms", lambda t, p: t.call(_of_rank(t, len(p)), perms=p), _PERMS, per_row=4),
    Scenario("equal_sizes_rank", lambda t, rank: t.on(t.data(*[3] * rank)), [3, 5], per_row=1),
    illegal("perms-length", "other_rank", _cube, [(1, 0), (1, 0, 2, 3)]),
    illegal("perms-range", "axis", lambda t, axis: _cube(t, (1, 0, axis)), [-1, 3]),
    illegal("perms-repeated", "twice", lambda t: _cube(t, (1, 0, 1))),
]

_OTHER_BATCH = illegal("batch-mismatch", "other_batch", lambda t: t.typical().longer("values", 0))
ROWS_OF = illegal(
    "row-count-positive", "rows_of", lambda t, n: t.typical().but(row_count=[n]), [0, -1]
)
_GATHER = [
    *_movement(),
    Scenario("one_index", lambda t: t.call(t.data(2, 5, 3), [[4], [1]]), per_row=1),
    _OTHER_BATCH,
]
_ROW_GATHER = [
    *_movement(),
    Scenario("one_index", lambda t: t.call(t.data(2, 5, 3), [[3], [1]], [2]), per_row=1),
    Scenario("row_count", lambda t, n: row_gather(t, t.data(2, 7, 3), n), [1, 7], per_row=1),
    _OTHER_BATCH,
    ROWS_OF,
]
_SCATTER = [
    *_movement(),
    Scenario(
        "one_index", lambda t: t.call(t.data(2, 5, 3), [[0], [3]], t.data(2, 1, 3)), per_row=1
    ),
    Scenario("every_row", lambda t: scatter(t, t.data(2, 7, 3), 7), per_row=1),
    illegal("batch-mismatch", "other_batch", lambda t: t.typical().resized(indices=(2, 3))),
    illegal("batch-mismatch", "fewer_inputs", lambda t: t.typical().resized(input=(2, 3, 5))),
    illegal("width-mismatch", "narrower_input", lambda t: t.typical().resized(input=(3, 2, 5))),
    illegal("channels-mismatch", "fewer_channels", lambda t: t.typical().resized(input=(3, 3, 4))),
]

RECIPES = [
    Recipe([data_layout.Reverse], _REVERSE, lambda t, x: t.call(x, axis=int(np.argmax(x.shape)))),
    Recipe([data_layout.Concat], _CONCAT, lambda t, x: joined(t, x, 1, 2)),
    Recipe([data_layout.Pad], _PAD, movement.pad),
    Recipe([data_layout.Tile], _TILE, movement.tile),
    Recipe([data_layout.Reshape], _RESHAPE, reshape_backwards),
    Recipe([data_layout.Slice], _SLICE, movement.slice_most),
    Recipe([data_layout.Transpose], _TRANSPOSE, movement.transpose_in_a_cycle),
    Recipe([scatter_gather.Gather], _GATHER, movement.gather),
    Recipe([scatter_gather.RowGather], _ROW_GATHER, row_gather),
    Recipe([scatter_gather.Scatter], _SCATTER, scatter),
]
