"""Tensors with no header, as simulators and boards have them: packed bytes, or words in hex.

The file says nothing of its type or shape, so those come from the graph.
"""

import math
import re

import numpy as np

from tosa_ref.dtypes import BOOL, Array, DType
from tosa_ref.errors import FileError
from tosa_ref.formats.files import Chunks, decode_text
from tosa_ref.formats.packing import pack, packed_size, unpack
from tosa_ref.graph import UNKNOWN_SIZE, Shape, Tensor

_COMMENT = r"(?s)//[^\n]*|/\*.*?(?:\*/|\Z)"
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_LINES_AT_ONCE = 1 << 16


def from_raw(data: bytes, tensor: Tensor) -> Array:
    """Elements that are packed as those of a constant are."""
    dtype = tensor.dtype
    shape = _shape(tensor, len(data) * 8 // dtype.bits)
    if len(data) != (size := packed_size(shape, dtype)):
        each = f"{dtype.bits // 8} bytes" if dtype.bits > 8 else f"{dtype.bits} bits"
        needs = f"{size}, with {each} for each element"
        raise _wrong_size(f"{len(data)} bytes", tensor, needs)
    return unpack(data, shape, dtype)


def raw_chunks(values: Array, dtype: DType) -> Chunks:
    yield pack(values, dtype)


def from_hex(data: bytes, tensor: Tensor) -> Array:
    """A word for each element, as Verilog's $writememh gives them."""
    words = _words(re.sub(_COMMENT, " ", decode_text(data)).replace("_", ""))
    dtype, shape = tensor.dtype, _shape(tensor, len(words))
    if len(words) != math.prod(shape):
        raise _wrong_size(
            f"{len(words)} words", tensor, f"{math.prod(shape)}, one for each element"
        )
    if (widest := max(words, default=0)) >> dtype.bits:
        index = words.index(widest)
        raise FileError(f"word {index} is wider than the {dtype.bits} bits of {dtype}")
    return from_codes(np.array(words, np.uint64), dtype).reshape(shape)


def hex_chunks(values: Array, dtype: DType) -> Chunks:
    """A line for each element, as Verilog's $readmemh takes them."""
    flat = codes_of(values, dtype).reshape(-1)
    for start in range(0, flat.size, _LINES_AT_ONCE):
        digits = _hex_digits(flat[start : start + _LINES_AT_ONCE], dtype.bits)
        yield np.column_stack([digits, np.full(len(digits), ord("\n"), np.uint8)]).tobytes()


def _hex_digits(codes: Array, bits: int) -> Array:
    """A row of characters for each code."""
    shifts = np.arange((bits + 3) // 4 * 4 - 4, -1, -4).astype(codes.dtype)
    digits: Array = _DIGITS[codes[:, None] >> shifts & 0xF]
    return digits


def codes_of(values: Array, dtype: DType) -> Array:
    """The bits of each element, as an unsigned number."""
    stored = np.asarray(values, dtype.numpy)
    return np.asarray(stored.view(f"u{stored.itemsize}") & (1 << dtype.bits) - 1)


def from_codes(codes: Array, dtype: DType) -> Array:
    if dtype is BOOL:
        return np.asarray(codes != 0)
    values = codes.astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy)
    spare = 8 * values.itemsize - dtype.bits
    return np.asarray(values << spare >> spare) if dtype.is_integer else values


def _words(text: str) -> list[int]:
    words: list[int] = []
    is_word = re.compile("@?[0-9a-fA-F]+").fullmatch
    for word in text.split():
        if not is_word(word):
            is_unknown = re.fullmatch("[0-9a-fxz]+", word.lower()) and word[:2] != "0x"
            fault = "has unknown bits" if is_unknown else "is not plain hexadecimal digits"
            raise FileError(f"word {len(words)}, {word!r:.40}, {fault}")
        if word[0] != "@":
            words.append(int(word, 16))
        elif int(word[1:], 16) != len(words):
            raise FileError(f"the address {word:.40} is out of order, after {len(words)} words")
    return words


def _shape(tensor: Tensor, count: int) -> Shape:
    """One open size follows from the count of elements, if each has bytes of its own."""
    if not tensor.is_dynamic:
        return tensor.shape
    if tensor.unranked or tensor.shape.count(UNKNOWN_SIZE) > 1 or tensor.dtype.bits < 8:
        raise FileError(
            f"it has no header to give the open sizes of {tensor.name!r}, {tensor.type}. "
            "Give those with --shape, or use a .npy file."
        )
    rest = math.prod(size for size in tensor.shape if size != UNKNOWN_SIZE)
    found = max(count // max(rest, 1), 1)
    return tuple(found if size == UNKNOWN_SIZE else size for size in tensor.shape)


def _wrong_size(held: str, tensor: Tensor, needs: str) -> FileError:
    such_as = "a size such as " * tensor.is_dynamic
    return FileError(
        f"it has {held}, but {tensor.name!r} is {tensor.type} and needs {such_as}{needs}"
    )
