"""NumPy's .npy files, in the encodings of Arm's tools.

`np.save` spells narrow floats in a way that Arm's tools refuse, and `np.load` cannot read what
`np.save` writes for float8_e5m2, so the header is handled here.
"""

import ast
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.block_scaled import has_whole_blocks, is_block_scaled, join, scale_shape, split
from tosa_ref.dtypes import (
    BF16,
    FP4E2M1,
    FP6E2M3,
    FP6E3M2,
    FP8E4M3,
    FP8E5M2,
    FP8UE8M0,
    MXINT8,
    Array,
    DType,
)
from tosa_ref.errors import FileError, brackets
from tosa_ref.formats.files import Chunks, PathLike, file_names, reading, write_files
from tosa_ref.formats.packing import little_endian, pack_rows, packed_size, unpack_rows
from tosa_ref.graph import UNKNOWN_SIZE, Tensor

_MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 10_000  # as in NumPy
# Python 2 wrote sizes as 3L. The parser would print warnings about the rest.
_UNWANTED = re.compile(r"(?<=[\d.])[A-Za-z]+|\\")
_RAW_ENCODINGS = {
    BF16.storage: "<V2",
    FP8E4M3.storage: "<V1",
    FP8E5M2.storage: "|u1",
    FP8UE8M0.storage: "<V1",
}
_PACKED_BITS = {dtype.storage: dtype.bits for dtype in (FP4E2M1, FP6E2M3, FP6E3M2)}


class Header(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran_order: bool
    start: int  # of the data


def read_npy(path: PathLike) -> Array:
    """The array in a file, read-only. Narrow floats come as the raw type that the file names."""
    with reading(path) as data:
        return parse_npy(data)


def is_npy(data: bytes) -> bool:
    return data.startswith(_MAGIC)


def parse_npy(data: bytes) -> Array:
    dtype, shape, fortran_order, start = parse_header(data, len(data))
    try:
        return np.ndarray(shape, dtype, data, start, order="F" if fortran_order else "C")
    except (TypeError, ValueError):
        raise FileError(f"NumPy cannot hold an array of shape {brackets(shape)}") from None


def parse_header(data: bytes, file_size: int) -> Header:
    """From at least the first MAX_HEADER_BYTES of a file."""
    if not data:
        raise FileError("the file is empty")
    if not is_npy(data):
        if data.startswith(b"PK"):
            raise FileError("not a .npy file, but an archive; end its name in .npz")
        raise FileError("not a .npy file; if it is raw data, end its name in .bin")
    dtype, shape, _, start = header = _header(data)
    size = math.prod(shape) * dtype.itemsize
    if file_size - start < size:
        held = f"has {file_size - start} bytes of data"
        raise FileError(f"cut short: it {held}, but {dtype}{brackets(shape)} needs {size}")
    return header


def read_tensor(path: PathLike, tensor: Tensor, scales: PathLike | None = None) -> Array:
    """`read_npy`, with what only the tensor's type can tell: packing, and a file of scales.

    Block-scaled values have their scales in `scales`, or else beside them in NAME_scale.npy. Only
    plain floats may come without.
    """
    values = unpacked(read_npy(path), tensor)
    if not tensor.dtype.element:
        return values
    scales = scales or scale_path(Path(path))
    if are_plain_floats(values) and not os.path.lexists(scales):
        return values
    return with_scales(values, read_npy(scales), str(path), str(scales))


def are_plain_floats(values: Array) -> bool:
    return values.dtype.kind == "f" and values.itemsize > 1


def with_scales(values: Array, scales: Array, source: str, scales_source: str) -> Array:
    if not has_whole_blocks(values.shape) or scales.shape != scale_shape(values.shape):
        raise FileError(
            f"{scales_source} has the shape {brackets(scales.shape)}, which is not one scale for "
            f"every 32 values along the last axis of {source}, {brackets(values.shape)}"
        )
    return join(values, scales)


def unpacked(array: Array, tensor: Tensor) -> Array:
    """The fp4 or fp6 values of `tensor` if `array` holds them packed, and otherwise `array`."""
    dtype: DType = tensor.dtype.element or tensor.dtype
    if not (dtype.is_float and dtype.bits < 8 and array.dtype == np.uint8 and array.size):
        return array
    rows = np.atleast_1d(array)
    length = tensor.shape[-1] if tensor.shape else 1
    if tensor.unranked or length == UNKNOWN_SIZE or packed_size((length,), dtype) != rows.shape[-1]:
        length = rows.shape[-1] * 8 // dtype.bits
    values = unpack_rows(rows, length, dtype)
    return values if array.ndim or length > 1 else values.reshape(())


def scale_path(path: Path) -> Path:
    return path.parent / f"{path.stem}_scale{path.suffix}"


def paths_of(path: Path, dtype: DType) -> list[Path]:
    """The files that hold a tensor of this type."""
    return [path, scale_path(path)] if dtype.element else [path]


def tensor_files(
    names: Iterable[str], tensors: Mapping[str, Tensor], taken: Iterable[str] = ()
) -> dict[str, str]:
    """`file_names` for tensors, none of which is that of another's scales."""
    names, taken = list(names), set(taken)
    scaled = [name for name in names if name in tensors and tensors[name].dtype.element]
    while True:
        files = file_names(names, ".npy", taken)
        scales = {scale_path(Path(files[name])).name for name in scaled}
        if scales <= taken:
            return files
        taken |= scales


def _header(data: bytes) -> Header:
    text_start = 10 if data[6:7] == b"\x01" else 12
    start = text_start + int.from_bytes(data[8:text_start], "little")
    try:
        if start > min(len(data), MAX_HEADER_BYTES):
            raise ValueError
        header = ast.literal_eval(_UNWANTED.sub("", data[text_start:start].decode()))
        descr, shape, fortran_order = header["descr"], header["shape"], header["fortran_order"]
        if type(shape) is not tuple or len(shape) > 64 or type(fortran_order) is not bool:
            raise ValueError
        if not all(type(size) is int and 0 <= size < 2**63 for size in shape):
            raise ValueError
        return Header(_dtype(descr), shape, fortran_order, start)
    except (ValueError, SyntaxError, KeyError, TypeError, RecursionError, MemoryError):
        raise FileError("the .npy header is cut short or damaged") from None


def _dtype(descr: object) -> np.dtype[Any]:
    if descr == "<f1":
        return FP8E5M2.numpy
    if not isinstance(descr, str) or not re.fullmatch(r"[<>|=]?[biufV][1-9]\d?", descr):
        kind = "pickled Python objects" if descr == "|O" else f"elements of type {descr!r:.40}"
        raise FileError(f"holds {kind}, and a tensor needs plain integers, floats or booleans")
    return np.dtype(descr)


def npy_chunks(array: Array, leading: tuple[int, ...] = ()) -> Chunks:
    """A .npy file's header, and then its data: format 1.0, little-endian, in C order.

    With `leading` sizes, the header is that of so many such arrays, stacked.
    """
    if bits := _PACKED_BITS.get(array.dtype.name):
        array = pack_rows(array, bits) if array.ndim else array.view(np.uint8)
    elif array.dtype == MXINT8.numpy:
        array = array.view(np.uint8)
    descr = _RAW_ENCODINGS.get(array.dtype.name) or array.dtype.newbyteorder("<").str
    shape = leading + array.shape
    header = repr({"descr": descr.replace("|V", "<V"), "fortran_order": False, "shape": shape})
    header = header[:-1] + ", }"
    header += " " * (-(len(header) + 11) % 64) + "\n"
    yield _MAGIC + b"\x01\x00" + len(header).to_bytes(2, "little") + header.encode()
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    yield little_endian(native).reshape(-1).view(np.uint8).data


def npy_files(path: Path, array: Array, leading: tuple[int, ...] = ()) -> dict[Path, Chunks]:
    """The contents of each file that holds `array`: two, if it is block-scaled."""
    if not is_block_scaled(array):
        return {path: npy_chunks(array, leading)}
    values, scales = split(array)
    return {path: npy_chunks(values, leading), scale_path(path): npy_chunks(scales, leading)}


def write_npy(path: PathLike, array: Array) -> None:
    write_files(npy_files(Path(path), array))
