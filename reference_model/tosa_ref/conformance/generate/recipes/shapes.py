"""Shape operators. A graph returns only tensors, so each value of a result starts a SLICE."""

import itertools
from collections.abc import Sequence

import numpy as np

from tosa_ref.builder.value import Value
from tosa_ref.conformance.generate.case import Vector, constant, operand
from tosa_ref.conformance.generate.recipe import LEVEL, covers
from tosa_ref.conformance.generate.recipes.graphs import GraphRecipe
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import whole
from tosa_ref.dtypes import BOOL, INT32, SHAPE
from tosa_ref.ops import shapes

_STARTS = 128  # larger and negative values are brought into this range first
_WINDOW = 32  # random bits, which tell where the slice began
_MOST = (1 << LEVEL.max_log2_size) - 1

_ORDERED = [(0, 0), (-1, 1), (-7, -3), (5, 5), (65536, 65535), (-(1 << 30), (1 << 30) - 1)]
_DIVIDED = [(0, 1), (6, 3), (7, 3), (8, 3), (2, 9), (_MOST, 1), (_MOST - 2, 2), ((1 << 24) + 1, 1)]
_POWERS = [1, 2, 3, 4, 5, 255, 256, 257, *((1 << 30) + step for step in (-1, 0, 1)), _MOST]
_EDGES: dict[type, Sequence[tuple[int, ...]]] = {
    shapes.BinaryShape: _ORDERED + [pair[::-1] for pair in _ORDERED[1:-1]],
    shapes.MulShape: [(0, _MOST), (1, _MOST), (-3, 5), (-4, -6), (46341, 46339), (4097, 4097)],
    **dict.fromkeys([shapes.DivFloorShape, shapes.DivCeilShape, shapes.ModShape], _DIVIDED),
    shapes.Exp2Shape: [(n,) for n in (0, 1, 7, 8, 15, 16, 24, LEVEL.max_log2_size - 1)],
    **dict.fromkeys([shapes.Log2FloorShape, shapes.Log2CeilShape], tuple((n,) for n in _POWERS)),
}
_EDGES[shapes.SubShape] = [*_ORDERED[:-1], (1, -1), (_MOST, 1), (0, 1 << 30)]


class ShapeRecipe(GraphRecipe):
    def shown(self, result: Value) -> Vector:
        tosa, bits = self.b.tosa, self.draw.plain(BOOL, (_STARTS + _WINDOW,))
        source, parts = self.input("bits", bits, BOOL), []
        values = np.asarray(result.constant).tolist()
        for index, value in enumerate(values):
            start = tosa.slice_shape(result, [index], [1]) if len(values) > 1 else result
            if not 0 <= value < _STARTS:
                start = tosa.sub_shape(start, [value - _STARTS // 2])
            parts.append(tosa.slice(source, start, [_WINDOW]))
        return self.built(tosa.concat(parts, axis=0) if len(parts) > 1 else parts[0])

    def on(self, *operands: Sequence[int]) -> Vector:
        return self.shown(self.b.operator(self.node.op, operands, self.choices)[0])

    def sizes(self, length: int) -> list[int]:
        return list(self.draw.integers(1, 11, (length,)).tolist())

    def given(self, position: int, values: Sequence[int], tensor: bool = False) -> Vector:
        """The sample, with another constant as one operand. It may be a further one."""
        vector, operator = self.opened()
        main, other = vector.graph.main, operand("other", values, INT32 if tensor else SHAPE)
        main.operators.insert(0, constant(main, other))
        operator.inputs = (*operator.inputs[:position], "other", *operator.inputs[position + 1 :])
        return vector

    @scenario()
    def typical(self) -> Vector:
        return self.sample()

    @illegal("output-shape", when=lambda r: r.signature.outputs)
    def longer_axis(self) -> Vector:
        vector, operator = self.opened()
        result = vector.graph.main.tensors[operator.outputs[0]]
        result.shape = (result.size + 1,)
        return vector

    @illegal("input-count")
    def no_inputs(self) -> Vector:
        vector, operator = self.opened()
        operator.inputs = ()
        return vector


@covers(shapes.ShapeOperator)
class Arithmetic(ShapeRecipe):
    def sample(self) -> Vector:
        return self.length(4)

    @scenario([1, LEVEL.max_shape_len])
    def length(self, length: int) -> Vector:
        return self.on(*(self.sizes(length) for _ in self.signature.inputs))

    @scenario()
    def edges(self) -> Vector:
        operands = next(_EDGES[base] for base in self.node.__mro__ if base in _EDGES)
        return self.on(*zip(*operands, strict=True))

    @illegal("length-mismatch", when=lambda r: len(r.signature.inputs) == 2)
    def longer_input(self) -> Vector:
        return self.given(1, self.sizes(5))

    @illegal("operand-type")
    def tensor(self) -> Vector:
        return self.given(0, self.sizes(4), tensor=True)


@covers(shapes.ConcatShape)
class Concat(ShapeRecipe):
    def sample(self) -> Vector:
        return self.on(*map(self.sizes, (2, 1, 3)))

    @scenario([1, LEVEL.max_shape_len])
    def input_count(self, count: int) -> Vector:
        return self.on(*([value] for value in self.draw.permutation(count).tolist()))

    @scenario()
    def edges(self) -> Vector:
        return self.on([-1, _MOST], [0, -(1 << 30)])

    @illegal("shape-empty")
    def empty(self) -> Vector:
        return self.given(3, [])


@covers(shapes.SliceShape)
class Slice(ShapeRecipe):
    def sample(self) -> Vector:
        return self.on(self.sizes(5), [1], [3])

    @scenario([(0, 1), (0, LEVEL.max_shape_len), (LEVEL.max_shape_len - 1, 1)])
    def part(self, part: tuple[int, int]) -> Vector:
        return self.on(self.draw.permutation(LEVEL.max_shape_len).tolist(), part[:1], part[1:])

    @illegal("start-negative")
    def negative(self) -> Vector:
        return self.given(1, [-4], tensor=True)

    @illegal("slice-bounds")
    def late_start(self) -> Vector:
        return self.given(1, [3], tensor=True)

    @illegal("size-positive", [0, -1])
    def size(self, size: int) -> Vector:
        return self.given(2, [size], tensor=True)


@covers(shapes.AssertEqualShape)
class AssertEqual(ShapeRecipe):
    def on(self, *operands: Sequence[int]) -> Vector:
        self.b.operator(self.node.op, operands, self.choices)
        bits = self.input("bits", self.draw.plain(BOOL, (_WINDOW,)), BOOL)
        return self.built(self.b.tosa.identity(bits))

    def sample(self) -> Vector:
        return self.on([2, 3, 4], [2, 3, 4])

    @scenario(when=lambda r: r.choices["allow_broadcast"])
    def ones(self) -> Vector:
        return self.on([1, 3, 1], [2, 1, 1])

    @illegal("length-mismatch")
    def longer_input(self) -> Vector:
        return self.given(1, [2, 3, 4, 1])

    @illegal("shapes-differ", lambda r: [5] if r.choices["allow_broadcast"] else [1, 5], per_row=3)
    def last_size(self, size: int) -> Vector:
        return self.given(1, [2, 3, size])


@covers(shapes.Dim)
class Dim(ShapeRecipe):
    def sample(self) -> Vector:
        return self.rank(3, "axis", 1)

    def _axes(self) -> list[tuple[int, str, int]]:
        pairs = itertools.combinations(range(LEVEL.max_rank + 1), 2)
        return [(rank, "axis", axis) for axis, rank in pairs]

    @scenario(_axes, per_row=1)
    def rank(self, rank: int, _: str, axis: int) -> Vector:
        data = self.data("input", whole(self.data_t, self.draw.shape(rank)))
        return self.shown(self.b.tosa.dim(data, axis=axis))

    @illegal("axis-range", [-1, 3])
    def axis(self, axis: int) -> Vector:
        vector, operator = self.opened()
        operator.attributes = {"axis": axis}
        return vector
