"""MLIR's types, constants, attributes and locations, as what a Graph holds for each."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tosa_ref.dtypes import BOOL, INT32, SHAPE, Array, DType
from tosa_ref.errors import LimitError, UnsupportedError
from tosa_ref.formats.decode import MAX_STORED_RANK
from tosa_ref.formats.mlir.elements import integer, read_elements, read_words
from tosa_ref.formats.mlir.scanner import MAX_NESTING, Scanner
from tosa_ref.formats.mlir.source import Source
from tosa_ref.formats.mlir.spelling import (
    DEFAULTED,
    UNSIGNED,
    dtype_of,
    readable,
    type_text,
)
from tosa_ref.formats.mlir.syntax import Dense, File, Literals, Number, Operation, Resource, Type
from tosa_ref.graph import UNKNOWN_SIZE, Tensor
from tosa_ref.ops.attributes import Attribute
from tosa_ref.ops.node import GraphNode

# One number can stand for a whole constant. This bounds what constants take beyond their text.
MAX_UNFOLDED_BYTES = 1 << 30

_ALIGNMENT_BYTES = 4  # a resource starts with its alignment
_LOCATION_PART = re.compile(r'(#[\w$.-]+)|("(?:[^"\\]++|\\.)*")((?::\d+){0,2})')
_NARROW = (
    "Export the model in fp32, or narrow it with mlir-opt --tosa-narrow-f64-to-f32 or with "
    "model-converter --tosa-flatbuffer"
)


class Values:
    def __init__(self, scanner: Scanner, file: File) -> None:
        self.scanner = scanner
        self.file = file
        self._bytes_left = MAX_UNFOLDED_BYTES + 8 * scanner.source.whole_length
        self._arrays: dict[Dense, Array] = {}  # an alias, or a function, may be used many times
        self._first_part = cache(_first_part)

    def dtype(self, element: Type, at: int) -> DType:
        if dtype := dtype_of(element):
            return dtype
        advice = _NARROW if element.name == "f64" else "Convert the model to types that it has"
        message = f"TOSA has no type {type_text(element)}. {advice}"
        raise self.scanner.error(message, at, UnsupportedError)

    def tensor(self, name: str, declared: Type, at: int) -> Tensor:
        if declared.name == "!tosa.shape":
            return Tensor(name, declared.shape or (), SHAPE)
        element = declared.element if declared.name == "tensor" else None
        if element is None or (dtype := self.dtype(element, at)) is SHAPE:
            message = f"TOSA's values are tensors of numbers, or shapes; not {type_text(declared)}"
            raise self.scanner.error(message, at, UnsupportedError)
        unranked, unsigned = declared.shape is None, element.name in UNSIGNED
        return Tensor(name, declared.shape or (), dtype, unranked=unranked, unsigned=unsigned)

    def constant(self, name: str, dense: Dense) -> Tensor:
        _, shape, element, _ = dense.type
        if element is None or shape is None or UNKNOWN_SIZE in shape:
            raise self.scanner.error("a constant needs a tensor type of known shape", dense.at)
        dtype = self.dtype(element, dense.at)
        # NumPy refuses huge sizes even beside a size of 0.
        self._bytes_left -= math.prod(size or 1 for size in shape) * dtype.numpy.itemsize
        if self._bytes_left < 0:
            message = f"the constants unfold into over {MAX_UNFOLDED_BYTES >> 30} GiB"
            raise self.scanner.error(message, dense.at, LimitError)
        if dense not in self._arrays:
            with self._blaming("this constant", dense.at):
                data = self._data(dense, math.prod(shape) * (dtype.element or dtype).size)
                self._arrays[dense] = read_elements(data, shape, dtype, element.scales)
        return Tensor(name, shape, dtype, self._arrays[dense])

    def variable(self, name: str, operation: Operation) -> Tensor:
        """Its type is that of its first value, or is given whole, or in two parts."""
        attributes, at = operation.attributes, operation.at
        value, declared, sizes = map(attributes.get, ("initial_value", "type", "var_shape"))
        if isinstance(declared, Type) and isinstance(sizes, Dense):
            shape = self.constant(name, sizes)
            if shape.dtype is not SHAPE or shape.value is None or shape.size > MAX_STORED_RANK:
                raise self.scanner.error("this is not the shape of a variable", sizes.at)
            declared = Type("tensor", tuple(shape.value.reshape(-1).tolist()), declared)
        if isinstance(value, Dense):
            declared = declared or value.type
        if not isinstance(declared, Type) or not isinstance(value, Dense | None):
            raise self.scanner.error("a variable needs a type or a constant", at)
        variable = self.tensor(name, declared, at)
        if value:
            first = self.constant(name, value)
            if first.type != variable.type:
                raise self.scanner.error(f"a variable of {variable.type} holds {first.type}", at)
            variable.value = first.value
        return variable

    def _data(self, dense: Dense, size: int) -> Literals | memoryview:
        if not isinstance(dense.data, Resource):
            return self._from_hex(dense.data) if isinstance(dense.data, slice) else dense.data
        if dense.data.name not in self.file.resources:
            raise ValueError(
                f"needs the resource {dense.data.name!r}, which the file lacks. Print the whole "
                "module, without the options --mlir-elide-..."
            )
        data = self._from_hex(self.file.resources[dense.data.name])[_ALIGNMENT_BYTES:]
        if len(data) != size:  # unlike dense<"0x...">, a resource has no splat and no packed bools
            raise ValueError(f"has a resource of {len(data)} bytes, but its type needs {size}")
        return data

    def _from_hex(self, string: slice) -> memoryview:
        if (value := self.scanner.source.hex_value(string)) is None:
            raise ValueError("has a string that is not 0x and pairs of hex digits")
        return memoryview(value)

    def attributes(
        self, operation: Operation, node: type[GraphNode], operands: list[Tensor]
    ) -> dict[str, Any]:
        """Those that the operator declares. One that is missing is left for validation to find."""
        for name in operation.inherent:
            if name not in node.attributes and name != "values":
                message = f"{operation.name} has no attribute {name!r} that we know of"
                raise self.scanner.error(message, operation.at, UnsupportedError)
        attributes = {}
        for name, declared in node.attributes.items():
            if name in operation.attributes:
                with self._blaming(f"the attribute {name}", operation.at):
                    given = operation.attributes[name]
                    attributes[name] = self._attribute(given, declared, operands, operation.at)
            elif name in DEFAULTED or declared.optional:
                attributes[name] = declared.default
        return attributes

    def _attribute(
        self, given: Any, declared: Attribute[Any], operands: list[Tensor], at: int
    ) -> Any:
        kind = declared.kind
        if isinstance(given, bool):  # MLIR's other spelling of an i1
            given = Number(str(int(given)), Type("i1"))
        match given:
            case Number() if kind is bool:
                return bool(read_words([given.word], BOOL)[0])
            case Number() if kind is int:
                return _int32(given)
            case Number() if kind is float:
                return self._element(given, operands, at)
            case list() if kind is tuple and all(isinstance(item, Number) for item in given):
                return tuple(map(_int32, given))
            case str() if kind is bytes:
                return given.encode(errors="surrogateescape")
            case str() if kind is str:
                return readable(given)
            case Type() if kind is DType:
                return self.dtype(given, at)
        raise ValueError(f"needs to be {declared.expected}")

    def _element(self, given: Number, operands: list[Tensor], at: int) -> Any:
        """A number if it has the tensor's type, and otherwise its text, for validation to reject.

        Its bytes would not do: in a .tosa file, they could pass for another number.
        """
        spelt = given.type or Type("f64" if "." in given.word else "i64")
        dtype = self.dtype(spelt, at)
        value = read_words([given.word], dtype.element or dtype)
        fits = operands and operands[0].dtype is dtype and not dtype.numpy.names
        if fits and spelt.name not in UNSIGNED:
            return value.item()
        return f"{given.word} : {type_text(spelt)}"

    def location(self, text: str) -> str:
        """The first name or place in a location, however it is wrapped."""
        for _ in range(MAX_NESTING):
            alias, place = self._first_part(text)
            if not alias:
                return place
            text = self.file.locations.get(alias, "")
        return ""

    @contextmanager
    def _blaming(self, what: str, at: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self.scanner.error(f"{what} {error}", at) from None


def _int32(number: Number) -> int:
    value = integer(number.word)
    if not INT32.min <= value <= INT32.max:
        raise ValueError(f"has {number.word:.40}, but TOSA's attributes are int32")
    return value


def _first_part(location: str) -> tuple[str, str]:
    """The alias that comes first in a location, or else the name or place that does."""
    part = _LOCATION_PART.search(location)
    if part is None or part[1]:
        return part[1] if part else "", ""
    return "", readable(Scanner(Source(part[2])).string()) + part[3]
