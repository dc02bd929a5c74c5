"""An ONNX file: its model, and its tensors, wherever they are stored."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tosa_ref.dtypes import Array, read_only
from tosa_ref.errors import FileError, UnsupportedError, brackets, printable
from tosa_ref.formats.files import real_path

_WEIGHTS = 7, 5, 9  # the numbers of the fields ModelProto.graph, .initializer and .raw_data
_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types


class ModelFile:
    def __init__(self, data: bytes, path: Path | None) -> None:
        self.path = path
        try:
            rest, self._weights = _without(memoryview(data), _WEIGHTS)
            self.model = onnx.ModelProto.FromString(rest)
        except (DecodeError, LookupError):
            raise FileError("not a valid ONNX model: it is damaged or cut short") from None
        if not (self.model.graph.output and self.model.opset_import):
            raise FileError("not a valid ONNX model: it has no outputs or no opset")
        if self.model.graph.sparse_initializer:
            raise UnsupportedError("the model has sparse initializers; store them as dense ones")

    def initializers(self) -> dict[str, Array]:
        """Those of the main graph."""
        pairs = zip(self.model.graph.initializer, self._weights, strict=False)
        return {tensor.name: self.array(tensor, raw) for tensor, raw in pairs}

    def array(self, tensor: onnx.TensorProto, raw: memoryview | None = None) -> Array:
        """A tensor's elements. `raw` stands for its `raw_data`."""
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"it has the shape {brackets(tensor.dims)}")
            if tensor.data_location == tensor.EXTERNAL:
                raw = self._external(tensor)
            if raw is None:
                return read_only(onnx.numpy_helper.to_array(tensor))
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            if dtype.kind in "biuf" and len(raw) == math.prod(tensor.dims) * dtype.itemsize:
                little = np.frombuffer(raw, dtype.newbyteorder("<"))
                return read_only(little.astype(dtype, copy=False).reshape(tensor.dims))
            whole = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type)
            whole.raw_data = bytes(raw)  # some types are packed, and ONNX knows how
            return self.array(whole)
        except (ValueError, TypeError, KeyError) as error:
            raise FileError(f"the tensor {tensor.name!r} is not valid: {error}") from None

    def _external(self, tensor: onnx.TensorProto) -> memoryview:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        path = self._beside_model(fields["location"])
        try:
            size, offset = path.stat().st_size, int(fields.get("offset", 0))
            length = int(fields.get("length", size - offset))
            if not 0 <= offset <= offset + length <= size:
                raise ValueError(
                    f"it needs bytes {offset} to {offset + length} of {path}, of {size}"
                )
            return np.fromfile(path, np.uint8, length, offset=offset).data
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror}") from None

    def _beside_model(self, location: str) -> Path:
        """A model may come from anyone, so it cannot have other files read into its constants."""
        if self.path is None:
            raise UnsupportedError("the model has external data, so load it from its path")
        path = self.path.parent / location
        # A download cache links both files to a folder of its own.
        folders = real_path(self.path.parent), real_path(self.path).parent
        if not any(map(real_path(path).is_relative_to, folders)):
            raise FileError(f"the external data {location!r} is outside the model's folder")
        if not path.is_file():
            raise FileError(f"its weights are in {printable(path)}, and there is no such file")
        return path


def _without(message: memoryview, path: tuple[int, ...]) -> tuple[bytes, list[memoryview | None]]:
    """A message less the field at `path`, and that field of each message that might have had it.

    Parsing would copy all the weights, and reading them from the result would copy them again.
    """
    kept: list[bytes | memoryview] = []
    found: list[memoryview | None] = []
    for number, whole, payload in _fields(message):
        if number != path[0] or payload is None:
            kept.append(whole)
        elif len(path) == 1:
            found = [payload]
        else:
            rest, inner = _without(payload, path[1:])
            kept += _varint(number << 3 | _DELIMITED), _varint(len(rest)), rest
            found += inner
    return b"".join(kept), [None] if len(path) == 1 and not found else found


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Each field's number, all its bytes, and its contents if it is of variable length."""
    end = 0
    while (start := end) < len(message):
        key, end = _read_varint(message, start)
        payload = None
        if key & 7 == _VARINT:
            _, end = _read_varint(message, end)
        elif key & 7 == _DELIMITED:
            length, first = _read_varint(message, end)
            payload = message[first : (end := first + length)]
        else:
            end += _FIXED_SIZES[key & 7]
        if end > len(message):
            raise DecodeError
        yield key >> 3, message[start:end], payload


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise DecodeError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
