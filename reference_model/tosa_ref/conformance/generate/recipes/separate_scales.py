"""The operators that take block scales as operands. Their data is drawn as block-scaled."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from tosa_ref.block_scaled import is_block_scaled, split
from tosa_ref.conformance.generate.case import Case
from tosa_ref.conformance.generate.draw import Source
from tosa_ref.conformance.generate.recipe import Recipe, covers
from tosa_ref.conformance.generate.recipes import blocks, data_layout, windows
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.dtypes import BLOCK_SCALED, BLOCK_SIZE, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import separate_scales
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Row, Signature

_OF_THE_SIGNATURE = "data", "type_of", "rank_of", "length_of", "missing_input", "extra_output"


class Scaled(Recipe):
    borrows: ClassVar[tuple[str, ...] | None] = (
        *_OF_THE_SIGNATURE,
        *("longer_axis", "unknown"),
        *("rows_of", "other_batch"),
    )

    @classmethod
    def suits(cls, row: Row) -> bool:
        return True

    def is_legal(self) -> bool:
        return bool(self.choices["block_size"] == "BLOCK_SIZE_32")

    @property
    def in_t(self) -> DType:
        own = super().in_t
        return BLOCK_SCALED.get(own, own)

    def case(self, *values: Any, **attributes: Any) -> Case:
        arrays = map(np.asarray, values)
        parts = (split(array) if is_block_scaled(array) else [array] for array in arrays)
        return super().case(*(part for own in parts for part in own), **attributes)

    def lengthened(self, axis: int) -> Case:
        """Only the first output, as the scales have another shape."""
        case = self.typical().settled()
        first = super().lengthened(axis).outputs[0]
        return replace(case, outputs=(first, *case.outputs[1:]))

    def missing_input(self) -> Case:
        """With just one fewer, it could be the form that has no scales."""
        case = super().missing_input()
        return replace(case, operands=case.operands[:1])

    def _scales(self) -> list[str]:
        return [a.name for a in self.signature.inputs if a.dtype == "scale_t"]

    @illegal("block-size")
    def unscaled(self) -> Case:
        return self.typical().but(block_size="BLOCK_SIZE_1")

    @illegal("scale-shape", _scales)
    def more_scales(self, name: str) -> Case:
        return self.typical().longer(name)

    @illegal("whole-blocks", when=_scales)
    def half_blocks(self) -> Case:
        """A block and a half for every operand, with the one scale that a division gives."""
        case, lengths = self.typical(), {"data": 48, "scale": 1}
        pairs = ((t, lengths.get(t.name.rpartition("_")[2])) for t in case.operands)
        return case.resized(**{t.name: (*t.shape[:-1], n) for t, n in pairs if n})


@covers(separate_scales.CastFromBlockScaled)
class CastFrom(Scaled, blocks.CastFrom):
    @scenario(when=lambda r: r.row.types[0].saturates, per_row=0)
    def constant(self) -> Case:
        """Not in fp8, as a CONST of that needs another extension."""
        return super().constant()


@covers(separate_scales.CastToBlockScaled)
class CastTo(Scaled, blocks.CastTo):
    @illegal("whole-blocks")
    def half_blocks(self) -> Case:
        case = blocks.CastTo.half_blocks(self)
        return replace(case, outputs=(case.outputs[0], case.outputs[1].with_shape((3, 1))))


@covers(separate_scales.ReshapeBlockScaled)
class Reshape(Scaled, blocks.Reshape):
    @illegal("size-mismatch")
    def fewer(self) -> Case:
        case = self.typical().but(new_value_shape=[5, BLOCK_SIZE])
        shapes = zip(case.outputs, [(5, BLOCK_SIZE), (5, 1)], strict=True)
        return replace(case, outputs=tuple(output.with_shape(shape) for output, shape in shapes))


@covers(separate_scales.RowGatherBlockScaled)
class RowGather(Scaled, blocks.RowGather):
    def other_batch(self) -> Case:
        return self.typical().resized(values_data=(4, 4, 64), values_scale=(4, 4, 2))


@covers(separate_scales.MatMulTBlockScaled)
class MatMulT(Scaled):
    def _of(self, a: Shape, b: Shape) -> Case:
        return self.case(self.draw.plain(self.in_t, a), self.draw.plain(self.in_t, b))

    @scenario()
    def typical(self) -> Case:
        return self._of((2, 3, 64), (2, 5, 64))

    def edges(self) -> Case:
        return self.one_b()

    @scenario()
    def one_b(self) -> Case:
        return self._of((3, 17, 288), (1, 2, 288))

    @illegal("batch-mismatch")
    def one_a(self) -> Case:
        return self._of((1, 3, 64), (2, 5, 64)).giving((2, 3, 5))

    @illegal("channels-mismatch")
    def more_channels(self) -> Case:
        return self._of((2, 3, 64), (2, 5, 96)).giving((2, 3, 5))


@covers(separate_scales.Conv2dBlockScaled)
class Conv2d(Scaled, windows.Convolution):
    borrows = (
        *_OF_THE_SIGNATURE,
        *("typical", "window", "longer_axis", "unknown", "stride", "dilation", "before", "after"),
        *("remainder", "larger_than_input", "more_biases"),
    )

    def on(self, geometry: windows.Geometry, source: Source) -> Case:
        channels = BLOCK_SIZE * (geometry.channels % 2 + 1)
        return super().on(geometry._replace(channels=channels), lambda _, s: source(self.in_t, s))

    @illegal("channels-mismatch")
    def fewer_channels(self) -> Case:
        case = self.typical()
        kernel = case["weight_data"].shape[:-1]
        return case.resized(weight_data=(*kernel, BLOCK_SIZE), weight_scale=(*kernel, 1))


class Unscaled(Recipe):
    """The form of the operator that has no scales, and other types."""

    borrows: ClassVar[tuple[str, ...] | None] = ("edges",)

    @classmethod
    def signature_of(cls, node: type[GraphNode]) -> Signature:
        return node.other_signatures[0]

    def is_legal(self) -> bool:
        return bool(self.choices["block_size"] == "BLOCK_SIZE_1")

    @illegal("block-size")
    def scaled(self) -> Case:
        return self.typical().but(block_size="BLOCK_SIZE_32")


@covers(separate_scales.ReshapeBlockScaled)
class UnscaledReshape(Unscaled, data_layout.Reshape):
    pass


@covers(separate_scales.RowGatherBlockScaled)
class UnscaledRowGather(Unscaled, data_layout.RowGather):
    pass
