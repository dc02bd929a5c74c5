"""What dot products share, and those without a window: MATMUL and the Fourier transforms."""

from dataclasses import replace
from typing import Any

import numpy as np

from tosa_ref.conformance.generate.appendix_a import DATA_SETS, bound_parameter, tosa_pro_fp_data
from tosa_ref.conformance.generate.case import Case
from tosa_ref.conformance.generate.draw import Source
from tosa_ref.conformance.generate.recipe import LEVEL, Recipe, covers
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import extreme_values, typed
from tosa_ref.dtypes import Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import fft, matmul
from tosa_ref.ops.signature import DRAFT, Argument, Row

ENDS = ("min", "min"), ("min", "max"), ("max", "max")

_NHCW = (
    *[(1, 1, 1, 1), (1, 1, 19, 7), (3, 7, 9, 1), (2, 5, 1, 3), (3, 4, 4, 4)],
    *[(1, 17, 33, 35), (1, 67, 3, 66), (9, 2, 2, 2), (1, 2, 259, 3)],
)
# Those of A and of B.
_BATCHES = {
    "none": ((), ()),
    "one_a": ((1,), (3,)),
    "one_b": ((3,), (1,)),
    "lower_rank": ((2, 3), (3,)),
    "rank_6": ((2, 1, 3, 2), (1, 2, 3, 1)),
}


class DotProduct(Recipe):
    def appendix_case(self, s: int) -> Case:
        """A case of at least MIN_DOT_PRODUCTS results, with operands from `appendix_data`."""
        raise NotImplementedError

    def factors(self) -> list[Argument]:
        return [argument for argument in self.signature.inputs[:2] if not argument.constant]

    def appendix_data(self, s: int, ks: int, p: int, k: Array, shape: Shape) -> Array:
        b = min(bound_parameter(self.dtype(a), self.out_t) for a in self.factors())
        return tosa_pro_fp_data(s, ks, p, np.broadcast_to(k, shape), b)

    @scenario(DATA_SETS, Recipe.is_float, per_row=6)
    def data_set(self, s: int) -> Case:
        return replace(self.appendix_case(s), data_set=s)

    @scenario(when=lambda r: sum(not a.constant for a in r.signature.inputs) > 1, per_row=1)
    def constant_but_first(self) -> Case:
        """As in a network. Backends pack constant weights, in their own way for each type."""
        return super().constant_but_first()

    def extreme(self, dtype: DType, shape: Shape) -> Array:
        """Integers at the ends of their range. Floats with zeros, and a NaN and an infinity."""
        if not dtype.is_float:
            return self.draw.among(extreme_values(dtype), shape)
        values = self.draw.plain(dtype, shape).reshape(-1)
        specials = typed([np.nan, self.draw.choice([-np.inf, np.inf]), 0.0, -0.0], dtype)
        places = self.draw.permutation(values.size)[: len(specials)]
        values[places] = specials[: len(places)]
        return values.reshape(shape)

    def at_ends(self, *ends: str) -> Source:
        """A source whose tensors are, in turn, all of one end, with zero points at the other."""
        self.zero_point_ends = ["max" if end == "min" else "min" for end in ends]
        left = iter(ends)
        return lambda dtype, shape: np.full(shape, getattr(dtype, next(left)), dtype.numpy)

    def heavy(self, dtype: DType, shape: Shape) -> Array:
        """Large values of one sign, whose sum needs every bit of the accumulator."""
        if dtype.is_float:
            return np.abs(self.draw.plain(dtype, shape))
        return typed(self.draw.integers(dtype.min, dtype.min * 7 // 8, shape), dtype)


@covers(matmul.MatMul)
class MatMul(DotProduct):
    def on(self, source: Source, a: Shape, b: Shape) -> Case:
        return self.case(source(self.in_t, a), source(self.input_t(1), b))

    def b_shape(self, n: int, c: int, w: int) -> Shape:
        return n, c, w

    def typical(self) -> Case:
        return self.nhcw((2, 3, 5, 4))

    def edges(self) -> Case:
        return self.on(self.extreme, (2, 6, 5), (2, 5, 7))

    @scenario(_NHCW)
    def nhcw(self, sizes: Shape) -> Case:
        n, h, c, w = sizes
        return self.on(self.draw.plain, (n, h, c), (n, c, w))

    @scenario([1031, 8195])
    def long_sum(self, c: int) -> Case:
        self.zero_point_ends = "max", "max"
        return self.on(self.heavy, (1, 2, c), (1, c, 3))

    @scenario(ENDS, lambda r: not r.is_float())
    def every_product(self, *ends: str) -> Case:
        """Even two such products overflow the type that holds one."""
        return self.on(self.at_ends(*ends), (1, 2, 67), (1, 67, 3))

    @scenario(when=lambda r: r.in_t is r.input_t(1), per_row=0)
    def same_operand(self) -> Case:
        return self.nhcw((2, 4, 4, 4)).repeating(1)

    def appendix_case(self, s: int) -> Case:
        k = np.arange(37)
        a = self.appendix_data(s, 37, 0, k, (2, 23, 37))
        return self.case(a, self.appendix_data(s, 37, 1, k[:, None], (2, 37, 22)))

    @scenario(_BATCHES, per_row=0, since=DRAFT)
    def batches(self, name: str) -> Case:
        a, b = _BATCHES[name]
        return self.on(self.draw.plain, (*a, 3, 5), (*b, 5, 4))

    @illegal("output-shape")
    def more_rows(self) -> Case:
        return self.lengthened(1)

    @illegal("batch-mismatch")
    def fewer_batches(self) -> Case:
        return self.nhcw((3, 3, 5, 4)).resized(B=self.b_shape(2, 5, 4))

    @illegal("channels-mismatch")
    def more_channels(self) -> Case:
        return self.typical().resized(B=self.b_shape(2, 6, 4))


@covers(matmul.MatMulT)
class MatMulT(MatMul):
    @classmethod
    def suits(cls, row: Row) -> bool:
        return row.types[0] is row.types[1] and super().suits(row)

    def b_shape(self, n: int, c: int, w: int) -> Shape:
        return n, w, c

    def case(self, *values: Any, **attributes: Any) -> Case:
        a, b = values
        return super().case(a, b.mT, **attributes)


@covers(matmul.MatMulT)
class MixedMatMulT(Recipe):
    """There are hundreds of these rows, so each has one test."""

    borrows = ("typical",)

    @classmethod
    def suits(cls, row: Row) -> bool:
        return not MatMulT.suits(row)

    @scenario()
    def typical(self) -> Case:
        a_t, b_t = self.row.types[:2]
        return self.case(self.draw.plain(a_t, (2, 3, 64)), self.draw.plain(b_t, (2, 5, 64)))


@covers(fft.Fourier)
class Fourier(DotProduct):
    def typical(self) -> Case:
        return self.shape((2, 4, 8))

    def edges(self) -> Case:
        """A NaN, which must not spread to the other batches, and batches of zeros."""
        case = self.shape((4, 4, 2))
        case["input_real"][0, 1, 1] = np.nan
        for tensor in case.operands:
            case[tensor.name][1:3] = np.reshape([0.0, -0.0], (2, 1, 1))
        return case

    @scenario([(1, 1, 1), (2, 1, 8), (2, 8, 1), (3, 2, 2), (1, 16, 4), (1, 2, 64), (1, 32, 32)])
    def shape(self, shape: Shape) -> Case:
        return self.case(*(self.draw.random(self.in_t, shape) for _ in self.signature.inputs))

    @scenario([(1, 1, LEVEL.max_kernel), (1, LEVEL.max_kernel, 1)], per_row=0, full_only=True)
    def limit(self, shape: Shape) -> Case:
        return self.shape(shape)

    def appendix_case(self, s: int) -> Case:
        parts, k = len(self.signature.inputs), np.arange(8 * 16).reshape(8, 16)
        return self.case(*self.appendix_data(s, parts * k.size, 0, k, (parts, 14, *k.shape)))

    @illegal("power-of-two", [(1, 3, 4), (1, 4, 6)])
    def sides(self, shape: Shape) -> Case:
        n, h, w = shape
        return self.shape(shape).giving((n, h, w if self.takes("input_imag") else w // 2 + 1))

    @illegal("shape-mismatch", [(1, 4, 8), (2, 4, 4)], lambda r: r.takes("input_imag"))
    def imaginary(self, shape: Shape) -> Case:
        return self.typical().resized(input_imag=shape)
