"""uint8 and uint16, which TOSA lacks. Less half its range, each is the signed type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from tosa_ref.builder import Value
from tosa_ref.builder.graph_builder import shared
from tosa_ref.builder.lowerings.steps import emit
from tosa_ref.dtypes import INT8, INT16, Array
from tosa_ref.importers.onnx.node import Item, Node

SIGNED = {np.dtype(np.uint8): INT8, np.dtype(np.uint16): INT16}
UNSIGNED_CODES = onnx.TensorProto.UINT8, onnx.TensorProto.UINT16


@dataclass(eq=False)
class Unsigned:
    """One that is computed at run time. A constant is an array of its own type."""

    signed: Value

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.signed.dtype.storage}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.signed.shape


Stored = Value | Array | Unsigned


def is_unsigned(item: object) -> bool:
    return isinstance(item, Unsigned | np.ndarray) and item.dtype in SIGNED


def offset_of(item: Stored) -> int:
    """How much lower `signed` makes the elements."""
    return np.iinfo(str(item.dtype)).max // 2 + 1 if is_unsigned(item) else 0


def signed(n: Node, item: Stored) -> Value:
    if isinstance(item, Unsigned):
        return item.signed
    if isinstance(item, np.ndarray) and (dtype := SIGNED.get(item.dtype)):
        return shared(n.g, np.asarray(item.view(dtype.numpy) ^ dtype.min), dtype)
    return n.value(item)


def unsigned(item: Value | Array) -> Unsigned | Array:
    """The inverse of `signed`."""
    if isinstance(item, Value):
        return Unsigned(item) if item.constant is None else unsigned(item.constant)
    return np.asarray(item ^ np.iinfo(item.dtype).min).view(f"u{item.dtype}")


# An input or output of the graph has the unsigned bits, which only RESCALE reads and writes.
_ONE = 1 << 30, 30  # as a multiplier and a shift


def from_bits(x: Value | Array) -> Unsigned | Array:
    if isinstance(x, np.ndarray):
        return x.view(f"u{x.dtype}")
    return Unsigned(emit("RESCALE", x, *_ONE, -x.dtype.min, 0, dtype=x.dtype, input_unsigned=True))


def to_bits(item: Item | Unsigned) -> Item:
    """Any other item stays as it is."""
    if isinstance(item, Unsigned):
        x = item.signed
        return emit("RESCALE", x, *_ONE, 0, -x.dtype.min, dtype=x.dtype, output_unsigned=True)
    if isinstance(item, np.ndarray) and item.dtype in SIGNED:
        return item.view(SIGNED[item.dtype].numpy)
    return item
