"""How MLIR spells TOSA's operators, types and names, for both the reader and the writer."""

import re

from tosa_ref.dtypes import BLOCK_SCALED, DTYPES, DType
from tosa_ref.formats.mlir.syntax import Type
from tosa_ref.graph import UNKNOWN_SIZE, Shape
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.node import GraphNode
from tosa_ref.target import SPECS, is_later

NODES = {f"tosa.{op.lower()}": node for op, node in OPERATORS.items()}

NAME = "tosa.tensor_name"  # the attribute that names an argument or a result
VERSION = "tosa.fbs_version"

# The attributes that MLIR fills in when they are left out. It does so with our defaults.
DEFAULTED = ("nan_mode", "local_bound")

_SCALARS = {
    "i1": "bool",
    "i4": "int4",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i48": "int48",
    "i64": "int64",
    "f32": "fp32",
    "f16": "fp16",
    "bf16": "bf16",
    "f8E4M3FN": "fp8e4m3",
    "f8E5M2": "fp8e5m2",
    "f6E2M3FN": "fp6e2m3",
    "f6E3M2FN": "fp6e3m2",
    "f4E2M1FN": "fp4e2m1",
    "f8E8M0FNU": "fp8ue8m0",
    "!tosa.mxint8": "mxint8",
    "index": "shape",
}
_BLOCK_SCALED = "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU>"
_ELEMENT_TYPES = {DTYPES[name]: Type(word) for word, name in _SCALARS.items()}
_ELEMENT_TYPES |= {
    scaled: Type(_BLOCK_SCALED, None, _ELEMENT_TYPES[element])
    for element, scaled in BLOCK_SCALED.items()
}
_DTYPES = {spelt: dtype for dtype, spelt in _ELEMENT_TYPES.items()}
UNSIGNED = ("ui8", "ui16")
_SYNONYMS = {"ui8": "i8", "ui16": "i16", "mxi8": "!tosa.mxint8"}
_SYNONYMS |= {f"si{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 48, 64)}

# The element types that came with TOSA 1.1.
DRAFT_TYPES = {
    *(DTYPES[name] for name in ("int64", "fp6e2m3", "fp6e3m2", "fp4e2m1", "fp8ue8m0", "mxint8")),
    *BLOCK_SCALED.values(),
}

_NOT_IN_NAMES = re.compile(rb"^\d|[^\w.-]")
_NAME_ESCAPE = re.compile(rb"\$([0-9A-F]{2})")
_NOT_IN_STRINGS = re.compile(rb'[^ -~]|["\\]')


def is_draft(node: type[GraphNode]) -> bool:
    """Whether an operator came with TOSA 1.1."""
    return all(is_later(row.need.since, SPECS[0]) for row in node.signature.types)


def dtype_of(element: Type) -> DType | None:
    def usual(name: str) -> str:
        return _SYNONYMS.get(name, name)

    inner = element.element and Type(usual(element.element.name))
    return _DTYPES.get(Type(usual(element.name), None, inner))


def element_type(dtype: DType) -> Type:
    return _ELEMENT_TYPES[dtype]


def tensor_type(shape: Shape | None, dtype: DType) -> Type:
    return Type("tensor", shape, element_type(dtype))


def type_text(spelt: Type) -> str:
    name, shape, element, scales = spelt
    if element is None:
        return name if shape is None else f"{name}<{shape[0]}>"
    if name == "tensor":
        sizes = ["*"] if shape is None else ["?" if s == UNKNOWN_SIZE else str(s) for s in shape]
        return f"tensor<{'x'.join([*sizes, type_text(element)])}>"
    held = f", {{{', '.join(scales.words)}}}" if scales else ""
    return f"{name.removesuffix('>')}:{type_text(element)}{held}>"


def quoted(text: str | bytes) -> str:
    data = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    return '"' + _NOT_IN_STRINGS.sub(lambda byte: b"\\%02X" % ord(byte[0]), data).decode() + '"'


def readable(text: str) -> str:
    """A string of MLIR's, which may hold any bytes, as one that can be printed and saved."""
    return text.encode(errors="replace").decode()


def identifier(name: str) -> str:
    """What follows % or ^ for a name of ours. A byte that MLIR does not allow becomes $2F."""
    data = name.encode(errors="surrogatepass")
    return _NOT_IN_NAMES.sub(lambda byte: b"$%02X" % ord(byte[0]), data).decode() or "$"


def name_of(identifier: str) -> str:
    """Undo `identifier`. A number keeps its %, so that a message shows it as the text does."""
    if identifier[:1].isdigit():
        return f"%{identifier}"
    data = _NAME_ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), identifier.encode())
    return data.decode(errors="replace")
