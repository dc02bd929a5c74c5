"""flatc's JSON form of a flatbuffer, to and from records."""

import io
import json
import re
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.errors import FileError
from tosa_ref.formats.files import Chunks, as_utf8, bom_length, parse_json
from tosa_ref.formats.schema import BYTES, Record, Schema

# Without --strict-json, flatc leaves the names of fields unquoted, and it reads enumerators so too.
# A string need not end, or each quote inside an unfinished one would start another search.
# Vectors of numbers are matched only to pass over them quickly.
_STRING_OR_BARE_NAME = re.compile(r'\[[\d,\s]++|"(?:[^"\\]|\\.)*+"?|([A-Za-z_](?<!\d.)\w*+)')
_STRING_OR_LONG_VECTOR = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|\[([\d,\s]{1024,}+)\]')
_NUMERALS = np.array([b",%d" % byte for byte in range(256)])
_BYTES_AT_ONCE = 1 << 16
_compact = json.JSONEncoder(separators=(",", ":")).encode


class _Vector(NamedTuple):
    """A long vector of bytes, and where the file has it, brackets included."""

    value: bytes
    start: int
    end: int


def read_json(data: bytes, schema: Schema) -> Record:
    data = as_utf8(data)
    try:
        parsed = _parsed(data, list(_long_vectors(data)))
    except FileError:
        parsed = _parsed(data, [])  # so that the message counts the lines and columns of it all
    root: Record = _checked(parsed, schema.root, schema, "the graph")
    return root


def _long_vectors(data: bytes) -> Iterator[_Vector]:
    """They are most of a large file, and a list would take eight times the room of their bytes."""
    for found in _STRING_OR_LONG_VECTOR.finditer(data):
        if found.lastindex and (value := _listed_bytes(data, *found.span(1))):
            yield _Vector(value, *found.span())


def _listed_bytes(data: bytes, start: int, end: int) -> bytes | None:
    """The numbers between two offsets, parsed a part at a time. None unless all are bytes."""
    value, count = io.BytesIO(), data.count(b",", start, end) + 1
    while start < end:
        comma = data.find(b",", start + _BYTES_AT_ONCE, end)
        stop = end if comma < 0 else comma
        try:
            value.write(bytes(json.loads(b"[%s]" % data[start:stop])))
        except ValueError:
            return None
        start = stop + 1
    return value.getvalue() if value.tell() == count else None  # or else a comma is astray


def _parsed(data: bytes, vectors: list[_Vector]) -> Any:
    """NaN stands in for each of `vectors`. The file has none, once its bare names are quoted."""
    starts = [bom_length(data), *(vector.end for vector in vectors)]
    ends = [*(vector.start for vector in vectors), len(data)]
    between = (data[start:end].decode() for start, end in zip(starts, ends, strict=True))
    text = "NaN".join(_STRING_OR_BARE_NAME.sub(_quote_name, part) for part in between)
    values = (vector.value for vector in vectors)
    return parse_json(text, parse_constant=lambda _: next(values))


def _quote_name(match: re.Match[str]) -> str:
    return match[0] if match[1] in (None, "true", "false", "null") else f'"{match[1]}"'


def _checked(value: Any, kind: str, schema: Schema, path: str) -> Any:
    """`value` as a record holds it, if it is of the type `kind`."""
    try:
        if kind in schema.tables and isinstance(value, dict):
            return _table(value, kind, schema, path)
        if kind == BYTES and isinstance(value, list | bytes):
            return bytes(value)
        if kind.startswith("[") and isinstance(value, list | bytes):
            items = enumerate(value)
            return tuple(_checked(item, kind[1:-1], schema, f"{path}[{i}]") for i, item in items)
        if isinstance(value, str) and (
            kind == "string" or value in schema.enums.get(kind, {}).values()
        ):
            return value.encode().decode()  # JSON can spell half a character
        if kind == "float" and isinstance(value, int | float):
            return struct.unpack("<f", struct.pack("<f", value))[0]
        if isinstance(value, int) and (code := schema.code(kind)):
            struct.pack(code, value)
            return schema.scalar(kind, int(value))
    except (struct.error, OverflowError, TypeError, ValueError):
        pass
    shown = json.dumps(value, default=lambda vector: list(vector[:60]))
    raise FileError(f"{path} should be of type {kind}, but is {shown:.60}")


def _table(fields: dict[str, Any], kind: str, schema: Schema, path: str) -> Record:
    record = schema.defaults(kind)
    for name, field_kind, _ in schema.tables[kind]:
        if fields.get(name) is not None:
            member = record[name + "_type"] if field_kind in schema.unions else field_kind
            record[name] = _checked(fields[name], str(member), schema, f"{path}.{name}")
    if unknown := fields.keys() - {name for name, _, _ in schema.tables[kind]}:
        raise FileError(f"{path} has the field {min(unknown)!r}, which a {kind} does not")
    return record


def write_json(root: Record) -> Chunks:
    return (text.encode() for text in chain(_text(root, "\n"), "\n"))


def _text(value: Any, newline: str) -> Iterator[str]:
    """Indented JSON, but with each vector of numbers or names on one line."""
    inner = newline + "  "
    if isinstance(value, dict) and value:
        for index, (name, item) in enumerate(value.items()):
            yield f'{"," if index else "{"}{inner}"{name}": '
            yield from _text(item, inner)
        yield newline + "}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, item in enumerate(value):
            yield ("," if index else "[") + inner
            yield from _text(item, inner)
        yield newline + "]"
    elif isinstance(value, bytes | bytearray | memoryview):  # `json` takes ten times as long
        yield "["
        for start in range(0, len(value), _BYTES_AT_ONCE):
            codes = np.frombuffer(value[start : start + _BYTES_AT_ONCE], np.uint8)
            numerals = _NUMERALS[codes].tobytes().translate(None, b"\0").decode()
            yield numerals if start else numerals.removeprefix(",")
        yield "]"
    else:
        yield _compact(value)
