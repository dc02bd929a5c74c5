"""Constants, shapes, sequences, and what only rearranges a tensor.

Arrays stay arrays here, as they may be int64 or empty.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.arguments import axes_of, axis_of, broadcast, integer, integers, with_size
from tosa_ref.builder.lowerings.steps import part
from tosa_ref.dtypes import Array
from tosa_ref.errors import brackets
from tosa_ref.importers.onnx.node import Item, Node, built_by, handles, numpy_type, require, type_of

Data = Value | Array

_LISTED = {"float": np.float32, "floats": np.float32, "int": np.int64, "ints": np.int64}

handles("Tile", constants=[1], since=6)(built_by(Builder.tile))


@handles("Constant")
def _constant(n: Node, **attributes: Any) -> Array:
    ((name, value),) = attributes.items()
    kind = name.removeprefix("value_")
    require(name == "value" or kind in _LISTED, "is not supported with {}", name)
    return np.asarray(value, _LISTED.get(kind))


@handles("ConstantOfShape", constants=[0])
def _constant_of_shape(n: Node, shape: Array, value: Array | None = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape.tolist())


@handles("EyeLike", raw=True)
def _eye_like(n: Node, x: Data, *, k: int, dtype: int = 0) -> Array:
    rows, columns = x.shape
    return np.eye(rows, columns, k, numpy_type(dtype) if dtype else type_of(x))


@handles("Identity", raw=True)
def _identity(n: Node, x: Item) -> Item:
    return x


@handles("Shape", raw=True)
def _shape(n: Node, x: Data, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@handles("Size", raw=True)
def _size(n: Node, x: Data) -> Array:
    return np.array(math.prod(x.shape), np.int64)


def _with_shape(x: Data, shape: Sequence[int]) -> Data:
    return x.builder.reshape(x, shape) if isinstance(x, Value) else x.reshape(shape)


@handles("Reshape", constants=[1], raw=True, since=5)
def _reshape(n: Node, x: Data, shape: Array, allowzero: int = 0) -> Data:
    sizes = integers("shape", shape)
    require(not (allowzero and 0 in sizes and isinstance(x, Value)), "cannot empty a tensor")
    return _with_shape(
        x, [size or (0 if allowzero else x.shape[i]) for i, size in enumerate(sizes)]
    )


@handles("Flatten", raw=True)
def _flatten(n: Node, x: Data, *, axis: int) -> Data:
    require(abs(axis) <= len(x.shape), "has no axis {} in {}", axis, brackets(x.shape))
    return _with_shape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@handles("Squeeze", constants=[1], raw=True)
def _squeeze(n: Node, x: Data, axes: Any = None) -> Data:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    chosen = ones if axes is None else axes_of(axes, len(x.shape))
    return _with_shape(x, [size for axis, size in enumerate(x.shape) if axis not in chosen])


@handles("Unsqueeze", constants=[1], raw=True)
def _unsqueeze(n: Node, x: Data, axes: Any) -> Data:
    rank, sizes = len(x.shape) + np.size(axes), iter(x.shape)
    chosen = axes_of(axes, rank)
    return _with_shape(x, [1 if axis in chosen else next(sizes) for axis in range(rank)])


@handles("Transpose", raw=True)
def _transpose(n: Node, x: Data, perm: Sequence[int] | None = None) -> Data:
    return n.g.transpose(x, perm) if isinstance(x, Value) else x.transpose(perm)


@handles("Expand", constants=[1], raw=True)
def _expand(n: Node, x: Data, shape: Array) -> Data:
    sizes = broadcast(x.shape, integers("shape", shape))
    return n.g.expand(x, sizes) if isinstance(x, Value) else np.broadcast_to(x, sizes)


@handles("Concat", raw=True, since=4)
def _concat(n: Node, *inputs: Data, axis: int) -> Value:
    return n.g.concat([n.value(x) for x in inputs if 0 not in x.shape], axis)


@handles("Slice", constants=[1, 2, 3, 4], raw=True)
def _slice(n: Node, x: Data, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Data:
    firsts, lasts = integers("starts", starts), integers("ends", ends)
    chosen = axes_of(range(len(firsts)) if axes is None else axes, len(x.shape))
    strides = (1,) * len(firsts) if steps is None else integers("steps", steps)
    box = [slice(None)] * len(x.shape)
    for axis, first, last, step in zip(chosen, firsts, lasts, strides, strict=True):
        box[axis] = slice(max(first, -x.shape[axis]), last, step)
    if not isinstance(x, Value):
        return np.asarray(x[tuple(box)])
    outline = np.broadcast_to(np.zeros((), type_of(x)), x.shape)[tuple(box)]
    return n.g.slice(x, firsts, lasts, chosen, strides) if outline.size else outline


def _parts(x: Data, axis: int, sizes: Sequence[int]) -> list[Data]:
    total = x.shape[axis]
    require(
        sum(sizes) == total and min(sizes) >= 0, "cannot cut {} into {}", total, brackets(sizes)
    )
    starts = list(itertools.accumulate(sizes, initial=0))
    if not isinstance(x, Value):
        return list(np.split(x, starts[1:-1], axis))
    empty = np.empty(with_size(x.shape, axis, 0), type_of(x))
    spans = zip(starts, sizes, strict=False)
    return [part(x, axis, start, size) if size else empty for start, size in spans]


def _chunks(total: int, each: int, count: int) -> list[int]:
    return [min(each, max(total - each * index, 0)) for index in range(count)]


@handles("Split", constants=[1], raw=True, since=2)
def _split(
    n: Node, x: Data, split: Any = None, *, axis: int, num_outputs: int = 0
) -> tuple[Data, ...]:
    axis, count = axis_of(axis, len(x.shape)), len(n.proto.output)
    require(num_outputs in (0, count), "has {} outputs, and num_outputs {}", count, num_outputs)
    if split is None:
        split = _chunks(x.shape[axis], -(-x.shape[axis] // count), count)
    return tuple(_parts(x, axis, integers("split", split)))


@handles("SplitToSequence", constants=[1], raw=True)
def _split_to_sequence(
    n: Node, x: Data, split: Array | None = None, *, axis: int, keepdims: int
) -> list[Data]:
    axis = axis_of(axis, len(x.shape))
    if split is not None and split.ndim:
        return _parts(x, axis, integers("split", split))
    each = 1 if split is None else int(split)
    parts = _parts(x, axis, _chunks(x.shape[axis], each, -(-x.shape[axis] // each)))
    return parts if keepdims or split is not None else [_squeeze(n, p, [axis]) for p in parts]


@handles("SequenceConstruct", raw=True)
@handles("SequenceEmpty")
def _sequence(n: Node, *items: Data, dtype: int = 0) -> list[Data]:
    return list(items)


@handles("SequenceAt", constants=[1], raw=True)
def _sequence_at(n: Node, items: list[Data], position: Array) -> Data:
    return items[integer("position", position)]


@handles("SequenceInsert", constants=[2], raw=True)
def _sequence_insert(
    n: Node, items: list[Data], x: Data, position: Array | None = None
) -> list[Data]:
    index = len(items) if position is None else integer("position", position)
    return [*items[:index], x, *items[index:]]


@handles("SequenceLength", raw=True)
def _sequence_length(n: Node, items: list[Data]) -> Array:
    return np.array(len(items), np.int64)


@handles("ConcatFromSequence", raw=True)
def _concat_from_sequence(n: Node, items: list[Data], *, axis: int, new_axis: int) -> Value:
    return n.g.stack(list(map(n.value, items)), axis) if new_axis else _concat(n, *items, axis=axis)
