"""The rows of 1.1 that move or cast block-scaled tensors, whose last axis has whole blocks."""

import math
from typing import ClassVar

import numpy as np

from tosa_ref.conformance.generate.case import Case
from tosa_ref.conformance.generate.recipe import covers, has_blocks
from tosa_ref.conformance.generate.recipes import data_layout as plain
from tosa_ref.conformance.generate.recipes.image import Axis
from tosa_ref.conformance.generate.recipes.image import Resize as PlainResize
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import every_value, stepped, summable_values, typed
from tosa_ref.dtypes import BLOCK_SIZE, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import cast, data_layout, data_nodes, image, scatter_gather
from tosa_ref.ops.signature import Row


@covers(data_nodes.Identity)
class Blocks(plain.Movement):
    borrows: ClassVar[tuple[str, ...] | None] = ("constant", "longer_axis")
    last_axis_step = BLOCK_SIZE

    @classmethod
    def suits(cls, row: Row) -> bool:
        return has_blocks(row)

    @scenario(per_row=1)
    def typical(self) -> Case:
        return self.on(self.draw.plain(self.in_t, (3, 4, 2 * BLOCK_SIZE)))

    @scenario(per_row=1)
    def edges(self) -> Case:
        return self.on(every_value(self.in_t).reshape(4, 5, -1))

    def shape_of_rank(self, rank: int) -> Shape:
        return (*self.draw.shape(rank)[1:], BLOCK_SIZE * self.draw.integer(1, 3))

    @scenario(lambda r: [rank for rank in r.ranks() if rank], lambda r: r.ranks()[1:], per_row=1)
    def rank(self, rank: int) -> Case:
        return self.on(self.data_of(*self.shape_of_rank(rank)))


@covers(data_layout.Reverse)
class Reverse(Blocks):
    def on(self, data: Array) -> Case:
        return self.case(data, axis=self.draw.integer(0, data.ndim - 1))

    @scenario(per_row=1)
    def last_axis(self) -> Case:
        return self.case(self.data_of(2, 3 * BLOCK_SIZE), axis=1)


@covers(data_layout.Concat)
class Concat(Blocks):
    def on(self, data: Array) -> Case:
        return self.case(data, self.data_of(*data.shape), axis=0)

    @scenario(per_row=1)
    def last_axis(self) -> Case:
        return self.case(*(self.data_of(2, n * BLOCK_SIZE) for n in (2, 1, 3)), axis=1)


@covers(data_layout.Reshape)
class Reshape(Blocks):
    def on(self, data: Array) -> Case:
        return self.case(data, [data.size // BLOCK_SIZE, BLOCK_SIZE])

    @illegal("whole-blocks")
    def half_blocks(self) -> Case:
        shape = 3, 16, BLOCK_SIZE // 2
        return self.typical().but(shape=shape).giving(shape)


@covers(data_layout.Slice)
class Slice(Blocks):
    def on(self, data: Array) -> Case:
        *others, last = data.shape
        starts = [*(n // 2 for n in others), BLOCK_SIZE * (last > BLOCK_SIZE)]
        return self.case(data, starts, np.subtract(data.shape, starts))

    def _taking(self, start: int, size: int) -> Case:
        return self.typical().but(start=[0, 0, start], size=[3, 4, size]).giving((3, 4, size))

    @illegal("block-start")
    def inside_a_block(self) -> Case:
        return self._taking(BLOCK_SIZE // 2, BLOCK_SIZE)

    @illegal("whole-blocks")
    def half_blocks(self) -> Case:
        return self._taking(0, BLOCK_SIZE // 2)


@covers(data_layout.Tile)
class Tile(Blocks):
    def on(self, data: Array) -> Case:
        return self.case(data, [1, 1, 1, 3, 1, 2][-data.ndim :])


@covers(data_layout.Transpose)
class Transpose(Blocks):
    def on(self, data: Array) -> Case:
        last = data.ndim - 1
        return self.case(data, perms=(*np.roll(range(last), 1).tolist(), last))

    @illegal("block-axis")
    def last_axis(self) -> Case:
        return self.on(self.data_of(BLOCK_SIZE, BLOCK_SIZE)).but(perms=(1, 0))


@covers(scatter_gather.Gather)
class Gather(Blocks, plain.Gather):
    pass


@covers(scatter_gather.RowGather)
class RowGather(Blocks, plain.RowGather):
    pass


@covers(scatter_gather.Scatter)
class Scatter(Blocks, plain.Scatter):
    pass


@covers(image.Resize)
class Resize(PlainResize):
    borrows = ("typical",)

    @classmethod
    def suits(cls, row: Row) -> bool:
        return has_blocks(row)

    def is_legal(self) -> bool:
        return bool(self.choices["mode"] == "NEAREST_NEIGHBOR")

    @scenario()
    def typical(self) -> Case:
        y, x = Axis(3, 5, 2, -2, 4).exact(), Axis(5, 3, 4, 1, 1).exact()
        return self.on(y, x, self.draw.plain(self.in_t, (2, y.size, x.size, 2 * BLOCK_SIZE)))

    @illegal("unsupported-types")
    def other_mode(self) -> Case:
        return self.typical().but(mode="BILINEAR")


@covers(cast.Cast)
class CastFrom(Blocks):
    @classmethod
    def suits(cls, row: Row) -> bool:
        return bool(row.types[0].element)

    @scenario(per_row=0)
    def constant(self) -> Case:
        return super().constant()

    def rank(self, rank: int) -> Case:
        return self.on(self.draw.plain(self.in_t, self.shape_of_rank(rank)))


@covers(cast.Cast)
class CastTo(CastFrom):
    @classmethod
    def suits(cls, row: Row) -> bool:
        return bool(row.types[1].element)

    @property
    def element(self) -> DType:
        return self.out_t.element or self.out_t

    def _drawn(self, *shape: int) -> Array:
        return self.draw.in_blocks(shape, -2, 7)

    def typical(self) -> Case:
        return self.on(self._drawn(3, 4, 2 * BLOCK_SIZE))

    def rank(self, rank: int) -> Case:
        return self.on(self._drawn(*self.shape_of_rank(rank)))

    def edges(self) -> Case:
        """Each block is led by a special value, or by one near where the scale doubles."""
        in_t, most = self.in_t, self.element.normal_max
        turns = typed([1, math.frexp(most)[0], in_t.normal_max, in_t.normal_min * 64], in_t)
        near = [stepped(turns, step, in_t) for step in (-1, 0, 1)]
        leaders = np.concatenate([summable_values(in_t), *near]).astype(np.float64)[:, None]
        shares = self.draw.among(
            [-1, -0.5, -0.25, 0, 0.125, 0.375, 0.75], (len(leaders), BLOCK_SIZE)
        )
        return self.on(np.where(np.arange(BLOCK_SIZE) == 5, leaders, leaders * shares))

    @illegal("whole-blocks")
    def half_blocks(self) -> Case:
        return self.on(self._drawn(3, 2 * BLOCK_SIZE)[:, :48]).giving((3, 48))
