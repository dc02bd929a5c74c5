"""What a handler is, what it is given, and the table of them all."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.graph_builder import shared
from tosa_ref.builder.lowerings.operation import DATA, check_size
from tosa_ref.dtypes import INT32, Array, DType
from tosa_ref.errors import UnsupportedError, brackets

# What an ONNX name stands for. All that is known while converting is an array of ONNX's own type,
# which may be int64 or empty. A list is a sequence.
Item = Value | Array | list[Any]

# An attribute that is a graph: from items for its inputs to those of its outputs.
Subgraph = Callable[..., list[Item]]

Function = TypeVar("Function", bound=Callable[..., Any])

_TYPES = {dtype.numpy: dtype for dtype in DATA} | {np.dtype(np.int64): INT32}


class Constants:
    """Makes each array a constant of the graph only once."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.made: dict[int, tuple[Array, Value]] = {}  # by id, which holding the array keeps valid

    def value(self, item: Item) -> Value:
        if isinstance(item, Value):
            return item
        if isinstance(item, list):
            raise UnsupportedError("needs a tensor, not a sequence")
        if id(item) not in self.made:
            require(item.size, "has an empty tensor, {}, which TOSA lacks", brackets(item.shape))
            dtype = tosa_type(item.dtype)
            check_size(self.g, item.shape, dtype)
            if item.dtype == np.int64:
                for extreme in item.min(), item.max():
                    fits = INT32.min <= extreme <= INT32.max
                    require(fits, "has the int64 {}, which does not fit int32", extreme)
            self.made[id(item)] = item, shared(self.g, item.astype(dtype.numpy, copy=False), dtype)
        return self.made[id(item)][1]


@dataclass
class Node:
    """A handler's first argument. The node's inputs follow, and then its attributes by name."""

    g: Builder
    proto: onnx.NodeProto
    version: int  # the opset in which the operator last changed
    value: Callable[[Item], Value]
    sums: dict[Value, Any]  # for each result of ReduceSum so far: its terms, and their axes

    def wants(self, output: int) -> bool:
        return output < len(self.proto.output) and bool(self.proto.output[output])


class Handler(NamedTuple):
    """`function` returns an item, or a tuple of them. An input that is left out is None."""

    function: Callable[..., Any]
    constants: Collection[int] = ()  # these inputs must be known, and come as arrays
    raw: bool = False  # the others come as the items that they are, and not as Values
    since: int = 1  # in earlier opsets the operator meant something else


HANDLERS: dict[str, Handler] = {}  # by `full_name`. The modules of `handlers` fill it


def handles(
    op: str, constants: Collection[int] = (), raw: bool = False, since: int = 1
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        HANDLERS[op] = Handler(function, constants, raw, since)
        return function

    return register


def built_by(method: Callable[..., Any]) -> Callable[..., Any]:
    """The handler for an operation of the builder that takes just what ONNX gives."""
    return lambda n, *inputs, **attributes: method(n.g, *inputs, **attributes)


def require(condition: object, reason: str, *values: object) -> None:
    """`reason` continues the name of the operator."""
    if not condition:
        raise UnsupportedError(reason.format(*values))


def tosa_type(dtype: np.dtype[Any]) -> DType:
    require(dtype in _TYPES, "has the type {}, which TOSA lacks", dtype)
    return _TYPES[dtype]


def numpy_type(code: int) -> np.dtype[Any]:
    """From a TensorProto.DataType."""
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise UnsupportedError(f"has the unknown type {code}") from None


def type_of(item: Value | Array) -> np.dtype[Any]:
    """An int32 Value may stand for an int64, so what is worked out for it is done in that."""
    if isinstance(item, Value):
        return np.dtype(np.int64) if item.dtype is INT32 else item.dtype.numpy
    return item.dtype


def type_proto(item: Item | None) -> onnx.TypeProto:
    if not isinstance(item, Value | np.ndarray):
        return onnx.TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(type_of(item))
    return onnx.helper.make_tensor_type_proto(code, item.shape)
