"""NumPy's .npy files, in the encodings of Arm's tools.

`np.save` spells narrow floats in a way that Arm's tools refuse, and `np.load` cannot read what
`np.save` writes for float8_e5m2, so the header is handled here.
"""

import ast
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from tosa_ref.dtypes import BF16, FP8E4M3, FP8E5M2, Array
from tosa_ref.errors import FileError, brackets
from tosa_ref.formats.files import Chunks, PathLike, reading, write_files
from tosa_ref.formats.packing import little_endian

_MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 10_000  # as in NumPy
# Python 2 wrote sizes as 3L. The parser would print warnings about the rest.
_UNWANTED = re.compile(r"(?<=[\d.])[A-Za-z]+|\\")
_RAW_ENCODINGS = {BF16.storage: "<V2", FP8E4M3.storage: "<V1", FP8E5M2.storage: "|u1"}


def read_npy(path: PathLike) -> Array:
    """The array in a file, read-only. Narrow floats come as the raw type that the file names."""
    with reading(path) as data:
        if not data.startswith(_MAGIC):
            archive = ", but an archive; save each array with np.save" if data[:2] == b"PK" else ""
            raise FileError(f"not a .npy file{archive}" if data else "the file is empty")
        dtype, shape, fortran_order, start = _header(data)
        size = math.prod(shape) * dtype.itemsize
        if len(data) - start < size:
            held = f"has {len(data) - start} bytes of data"
            raise FileError(f"cut short: it {held}, but {dtype}{brackets(shape)} needs {size}")
        try:
            return np.ndarray(shape, dtype, data, start, order="F" if fortran_order else "C")
        except (TypeError, ValueError):
            raise FileError(f"NumPy cannot hold an array of shape {brackets(shape)}") from None


def _header(data: bytes) -> tuple[np.dtype[Any], tuple[int, ...], bool, int]:
    text_start = 10 if data[6:7] == b"\x01" else 12
    start = text_start + int.from_bytes(data[8:text_start], "little")
    try:
        if start > min(len(data), _MAX_HEADER_BYTES):
            raise ValueError
        header = ast.literal_eval(_UNWANTED.sub("", data[text_start:start].decode()))
        descr, shape, fortran_order = header["descr"], header["shape"], header["fortran_order"]
        if type(shape) is not tuple or len(shape) > 64 or type(fortran_order) is not bool:
            raise ValueError
        if not all(type(size) is int and 0 <= size < 2**63 for size in shape):
            raise ValueError
        return _dtype(descr), shape, fortran_order, start
    except (ValueError, SyntaxError, KeyError, TypeError, RecursionError, MemoryError):
        raise FileError("the .npy header is cut short or damaged") from None


def _dtype(descr: object) -> np.dtype[Any]:
    if descr == "<f1":
        return FP8E5M2.numpy
    if not isinstance(descr, str) or not re.fullmatch(r"[<>|=]?[biufV][1-9]\d?", descr):
        kind = "pickled Python objects" if descr == "|O" else f"elements of type {descr!r:.40}"
        raise FileError(f"holds {kind}, and a tensor needs plain integers, floats or booleans")
    return np.dtype(descr)


def npy_chunks(array: Array) -> Chunks:
    """The contents of a .npy file: format 1.0, little-endian, in C order."""
    descr = _RAW_ENCODINGS.get(array.dtype.name) or array.dtype.newbyteorder("<").str
    header = repr(
        {"descr": descr.replace("|V", "<V"), "fortran_order": False, "shape": array.shape}
    )
    header = header[:-1] + ", }"
    header += " " * (-(len(header) + 11) % 64) + "\n"
    yield _MAGIC + b"\x01\x00" + len(header).to_bytes(2, "little") + header.encode()
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    yield little_endian(native).reshape(-1).view(np.uint8).data


def write_npy(path: PathLike, array: Array) -> None:
    write_files({Path(path): npy_chunks(array)})
