"""How the elements of two tensors stand for the same real numbers."""

from collections.abc import Iterator
from itertools import filterfalse, permutations
from typing import NamedTuple

import numpy as np

from tosa_ref.comparison.network import Network, argument_names
from tosa_ref.dtypes import BOOL, INT8, Array, DType, convert
from tosa_ref.errors import InputError
from tosa_ref.evaluation.quantizing import Quantization
from tosa_ref.graph import Shape
from tosa_ref.ops import numerics
from tosa_ref.ops.activation import Clamp
from tosa_ref.ops.node import GraphNode

_MOST_PERMUTED = 5  # axes


class Encoding(NamedTuple):
    """An element q, from `low` to `high`, stands for `(q - zero_point) * scale`."""

    dtype: DType
    low: float
    high: float
    scale: float = 1
    zero_point: int = 0

    def numbers(self, values: Array) -> Array:
        is_unsigned = self.dtype.is_integer and self.high > self.dtype.max
        return numerics.fp64(numerics.unsigned(values) if is_unsigned else values)

    def decode(self, values: Array) -> Array:
        return np.asarray((self.numbers(values) - self.zero_point) * self.scale)

    def encode(self, real: Array) -> Array:
        if self.dtype.is_float:
            kept = np.where(np.isinf(real), real, real.clip(self.low, self.high))
            return np.ascontiguousarray(convert(kept, self.dtype.numpy)).reshape(real.shape)
        steps = Quantization(self.scale, self.zero_point).steps(np.nan_to_num(real))
        return np.asarray(steps.clip(self.low, self.high), np.int64).astype(self.dtype.numpy, "C")

    def at_limit(self, values: Array) -> Array:
        numbers = self.numbers(values)
        return np.asarray((numbers <= self.low) | (numbers >= self.high))


def encoding_of(network: Network, name: str) -> Encoding:
    """What the graph itself says, which is all but the scale."""
    dtype = network.tensors[name].dtype
    if dtype is BOOL:
        return Encoding(dtype, 0, 1)
    if dtype.is_float:
        low, high = dtype.normal_lowest, dtype.normal_max
    elif name in network.program.unsigned:
        low, high = 0, 2 * dtype.max + 1
    else:
        low, high = dtype.min, dtype.max
    # A clamp's limits do not hold for the padding that may follow it.
    for node in network.preceding(name, lambda n: network.moves(n) and network.finishes(n)):
        if isinstance(node, Clamp):
            low, high = max(low, node.min_val), min(high, node.max_val)
    return Encoding(dtype, low, high, zero_point=zero_point_of(network, name) or 0)


def zero_point_of(network: Network, name: str) -> int | None:
    """As an operator that reads the tensor has it, or else one that wrote it."""
    dtype = network.tensors[name].dtype
    if not dtype.is_integer or dtype.bits > 16:
        return 0
    found = (value for value in _zero_points(network, name) if value is not None)
    return next((int(value.item()) for value in found), None if dtype is INT8 else 0)


def _zero_points(network: Network, name: str) -> Iterator[Array | None]:
    def passes_on(node: GraphNode) -> bool:
        """Converters give AVG_POOL2D zero points of 0, whatever those of its data are."""
        zero_points = (network.argument(node, n) for n in argument_names(node) if n.endswith("_zp"))
        return keeps_scale(node) and not any(value is None or value.any() for value in zero_points)

    for later in network.following(name, passes_on):
        for node in filterfalse(passes_on, network.readers[later]):
            for argument, operand in zip(argument_names(node), node.operator.inputs, strict=True):
                if operand == later:
                    yield network.argument(node, f"{argument}_zp")
    for node in filterfalse(passes_on, network.preceding(name, passes_on)):
        yield network.argument(node, "output_zp")


def keeps_scale(node: GraphNode) -> bool:
    return (node.keeps_scale or node.moves_data) and len(node.outputs) == 1 and not node.has_effects


def layouts(a: Shape, b: Shape) -> list[Shape]:
    """The orders of a's axes that may give b's elements in order. The most likely is first."""
    ones = tuple(axis for axis, size in enumerate(a) if size == 1)
    axes, sizes = [axis for axis in range(len(a)) if axis not in ones], [n for n in b if n != 1]
    orders = permutations(axes) if len(axes) <= _MOST_PERMUTED else ()
    unchanged = tuple(range(len(a)))
    fitting = (order for order in orders if [a[axis] for axis in order] == sizes)
    found = [unchanged if list(order) == axes else (*ones, *order) for order in fitting]
    return [*dict.fromkeys([*found, unchanged])]


class Pair(NamedTuple):
    """A tensor `a` of the reference, and the tensor `b` that stands for it in the changed graph."""

    a: str
    b: str
    axes: Shape  # of `a`, in the order of b's elements
    a_encoding: Encoding
    b_encoding: Encoding
    scale_from: str = ""  # how b's scale was found, if it has one

    def real(self, a: Array, shape: Shape) -> Array:
        """The real numbers that a value of `a` stands for, laid out as `b`, which has `shape`."""
        return self.a_encoding.decode(self._as_b(a, shape))

    def to_b(self, a: Array, shape: Shape) -> Array:
        return _recoded(self._as_b(a, shape), self.a_encoding, self.b_encoding)

    def to_a(self, b: Array, shape: Shape) -> Array:
        moved = b.reshape([shape[axis] for axis in self.axes]).transpose(
            np.argsort(self.axes).tolist()
        )
        return _recoded(moved, self.b_encoding, self.a_encoding)

    def _as_b(self, a: Array, shape: Shape) -> Array:
        if a.size != np.prod(shape):
            raise InputError(f"{self.a!r} and {self.b!r} no longer have the same size")
        return a.transpose(self.axes).reshape(shape)


def _recoded(values: Array, old: Encoding, new: Encoding) -> Array:
    """Equal encodings need no detour through fp64, which cannot hold every int64."""
    return np.asarray(values, order="C") if old == new else new.encode(old.decode(values))
