"""The elements of constants, between arrays and MLIR's text. Bad text raises ValueError."""

import math
from collections.abc import Sequence

import numpy as np

from tosa_ref.block_scaled import has_whole_blocks, join, scale_shape, split
from tosa_ref.dtypes import BOOL, FP8UE8M0, INT4, INT8, MXINT8, Array, DType, convert
from tosa_ref.errors import brackets
from tosa_ref.formats.mlir.spelling import element_type, type_text
from tosa_ref.formats.mlir.syntax import Literals, Type
from tosa_ref.formats.packing import pack, unpack
from tosa_ref.graph import Shape

MOST_LISTED = 100  # elements. MLIR's own printer also turns to hex from here
MOST_IN_SPLAT = 4096  # far below the reader's limit on what a short text may unfold into
HEX = "\0"  # names and strings have this only as an escape

_TRUTH = {"true": 1, "false": 0}
_NAN_SCALE = "0x7FF8000000000000"  # MLIR prints this one as 0xFF, but parses scales as fp64


def read_elements(
    data: Literals | memoryview, shape: Shape, dtype: DType, scales: Literals | None
) -> Array:
    if isinstance(data, Literals):
        values = _from_literals(data, shape, dtype.element or dtype)
    else:
        values = _from_bytes(data, shape, dtype.element or dtype)
    if not dtype.element:
        return values
    words = ["0xFF" if word == _NAN_SCALE else word for word in scales.words] if scales else []
    if not has_whole_blocks(shape) or len(words) != math.prod(scale_shape(shape)):
        raise ValueError(f"has {len(words)} scales, but needs one for each block of 32")
    return join(values, read_words(words, FP8UE8M0).reshape(scale_shape(shape)))


def _from_literals(data: Literals, shape: Shape, dtype: DType) -> Array:
    values = read_words(data.words, dtype)
    if data.shape is None and values.size == 1:
        return np.full(shape, values[0], values.dtype)
    if data.shape != shape and (values.size or math.prod(shape)):
        raise ValueError(f"lists {brackets(data.shape or [0])} elements for {brackets(shape)}")
    return values.reshape(shape)


def _from_bytes(data: memoryview, shape: Shape, dtype: DType) -> Array:
    """Each element has whole bytes to itself, except that MLIR 21 gives a bool one bit."""
    count = math.prod(shape)
    if dtype is BOOL and count > 1 and len(data) == (count + 7) // 8:
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little")
        return bits.view(bool).reshape(shape)
    if len(data) == count * dtype.size:
        return _unpack(data, shape, dtype)
    if len(data) == dtype.size:
        return np.full(shape, _unpack(data, (), dtype), dtype.numpy)
    raise ValueError(f"has {len(data)} bytes, but its type needs {count * dtype.size}")


def _unpack(data: memoryview, shape: Shape, dtype: DType) -> Array:
    if dtype.bits >= 8:
        return unpack(data, shape, dtype)
    codes = np.ndarray(shape, np.uint8, data)
    if dtype is INT4:
        return np.asarray(np.asarray(codes << 4).view(np.int8) >> 4)
    return np.asarray(codes & ((1 << dtype.bits) - 1)).view(dtype.numpy)


def read_words(words: Sequence[str], dtype: DType) -> Array:
    if dtype is MXINT8:
        return read_words([word.strip('"') for word in words], INT8).view(dtype.numpy)
    if dtype.is_float:
        return _floats(words, dtype)
    bits = 1 if dtype is BOOL else dtype.bits
    numbers = _integers(words, bits)
    if dtype is BOOL:
        return np.array(numbers, bool)
    # MLIR's integers have no sign, so 255 is an i8 too.
    return np.array([n - (1 << bits) if n >> (bits - 1) > 0 else n for n in numbers], dtype.numpy)


def integer(word: str) -> int:
    try:
        return int(word, 16 if "x" in word else 10)
    except ValueError:
        raise ValueError(f"has {word:.40} where an integer is needed") from None


def _integers(words: Sequence[str], bits: int) -> list[int]:
    numbers = [_TRUTH[word] if bits == 1 and word in _TRUTH else integer(word) for word in words]
    for extreme in min(numbers, default=0), max(numbers, default=0):
        if not -(1 << (bits - 1)) <= extreme < 1 << bits:
            raise ValueError(f"has {extreme}, which does not fit in {bits} bits")
    return numbers


def _floats(words: Sequence[str], dtype: DType) -> Array:
    """Decimals are read as fp64 and then rounded, as MLIR does. Hex gives the bits."""
    in_hex = [index for index, word in enumerate(words) if word.startswith("0x")]
    try:
        numbers = np.array([0.0 if word.startswith("0x") else float(word) for word in words])
    except ValueError:
        raise ValueError("has an element that is not a float") from None
    if dtype is FP8UE8M0:
        if (numbers < 0).any():
            raise ValueError("has a negative scale")
        numbers = np.maximum(numbers, 2.0**-127)  # it has no zero, and MLIR takes the least value
    with np.errstate(all="ignore"):
        values = convert(numbers, dtype.numpy)
    values.view(f"u{dtype.size}")[in_hex] = _integers([words[i] for i in in_hex], dtype.bits)
    return values


def dense_text(values: Array, dtype: DType, in_hex: list[memoryview]) -> str:
    """The attribute that holds `values`, to the last bit of each.

    Hex is twice the size of the values. So HEX stands for it, and its bytes are added to `in_hex`.
    """
    element, spelt = dtype.element or dtype, element_type(dtype)
    if dtype.element:
        values, scales = split(values)
        words = [_NAN_SCALE if word == "0xFF" else word for word in write_words(scales, FP8UE8M0)]
        spelt = spelt._replace(scales=Literals(tuple(words), None))
    tensor = type_text(Type("tensor", values.shape, spelt))
    # tosa-translate 2026.11 garbles block-scaled floats that are listed, as it lists them itself.
    text = _hex_text if dtype.element and element is not MXINT8 else _usual_text
    return f"dense<{text(values, element, in_hex)}> : {tensor}"


def _usual_text(values: Array, dtype: DType, in_hex: list[memoryview]) -> str:
    if not values.size:
        return ""
    if values.size <= MOST_IN_SPLAT and values.tobytes() == values.flat[:1].tobytes() * values.size:
        return write_words(values.flat[:1], dtype)[0]
    # Releases disagree on what hex means for bools, and for mxint8 it is one element.
    if values.size <= MOST_LISTED or dtype in (BOOL, MXINT8):
        return _nested(write_words(values, dtype), values.shape)
    return _hex_text(values, dtype, in_hex)


def _hex_text(values: Array, dtype: DType, in_hex: list[memoryview]) -> str:
    if dtype.bits < 8:
        values, dtype = np.ascontiguousarray(values).view(np.int8) & ((1 << dtype.bits) - 1), INT8
    in_hex.append(pack(values, dtype))
    return f'"0x{HEX}"'


def _nested(words: list[str], shape: Shape) -> str:
    for size in reversed(shape):
        words = [f"[{', '.join(words[i : i + size])}]" for i in range(0, len(words), size)]
    return words[0]


def write_words(values: Array, dtype: DType) -> list[str]:
    flat = np.ascontiguousarray(values, dtype.numpy).reshape(-1)
    if not dtype.is_float:
        return [str(number).lower() for number in flat.tolist()]
    codes = flat.view(f"u{dtype.size}").tolist()
    if dtype is MXINT8:
        return [f'"0x{code:02X}"' for code in codes]
    with np.errstate(invalid="ignore"):  # a signalling NaN
        numbers = convert(flat, np.dtype(np.float64)).tolist()
    pairs = zip(numbers, codes, strict=True)
    return [_decimal(number) if math.isfinite(number) else f"0x{code:X}" for number, code in pairs]


def _decimal(number: float) -> str:
    """Nine digits tell any two fp32 values apart. MLIR needs the point."""
    digits, e, exponent = f"{number:.9g}".partition("e")
    return digits + ("" if "." in digits else ".0") + e + exponent
