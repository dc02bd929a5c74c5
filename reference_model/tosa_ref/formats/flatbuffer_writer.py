"""Records to flatbuffer bytes.

A flatbuffer is built from its end, so that each object is in place before anything points to it.
An object is known by its offset, which counts back from that end to its start.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.formats.schema import BYTES, SCALARS, Record, Schema

_MAX_BYTES = 1 << 31
_LONG = 1 << 16  # bytes
_VIEWABLE = 8  # vectors of bytes are aligned so, for a reader to view their elements in place
_UINT32, _INT32 = struct.Struct("<I"), struct.Struct("<i")


def write_flatbuffer(root: Record, schema: Schema, identifier: bytes) -> list[bytes | memoryview]:
    """The file in pieces. Long vectors of bytes come last, and are not copied."""
    writer = _Writer(schema)
    writer.finish(writer.table(schema.root, root), identifier)
    if writer.size + writer.tail_bytes > _MAX_BYTES:
        raise OverflowError("a flatbuffer cannot pass 2 GiB")
    writer.backwards.reverse()
    return [memoryview(writer.backwards), *writer.tail]


class _Field(NamedTuple):
    slot: int
    name: str
    kind: str
    default: int
    scalar: struct.Struct | None  # None if the table only points to it


def _fields(schema: Schema, table: str) -> list[_Field]:
    fields = []
    for slot, (name, kind, default) in enumerate(schema.tables[table]):
        scalar = struct.Struct("<" + code) if (code := schema.code(kind)) else None
        fields.append(_Field(slot, name, kind, default, scalar))
    return fields


class _Writer:
    """The methods that write an object return its offset."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.backwards = bytearray()  # the last byte first, so that it grows at its own end
        self.size = 0
        self.alignment = 4  # the largest that any piece needs
        self.tail: list[bytes | memoryview] = []  # what follows those bytes
        self.tail_bytes = 0
        self.strings: dict[str, int] = {}  # each is written once, and so is each vtable
        self.vtables: dict[bytes, int] = {}
        self.fields: dict[str, list[_Field]] = {}  # of the tables that were met
        self.numbers = {
            kind: {name: number for number, name in names.items()}
            for kind, names in schema.enums.items()
        }

    def prepend(self, piece: bytes) -> int:
        self.backwards += piece[::-1]
        self.size += len(piece)
        return self.size

    def align(self, alignment: int, ahead: int = 0) -> None:
        """Pad, so that the front is aligned once `ahead` more bytes are written."""
        if alignment > self.alignment:
            self.alignment = alignment
        if padding := -(self.size + ahead) % alignment:
            self.prepend(bytes(padding))

    def pointer(self, target: int) -> int:
        self.align(4)
        return self.prepend(_UINT32.pack(self.size + 4 - target))

    def finish(self, root: int, identifier: bytes) -> None:
        self.align(self.alignment, ahead=4 + len(identifier))
        self.prepend(identifier)
        self.pointer(root)

    def table(self, kind: str, record: Record) -> int:
        stored = self.stored_fields(kind, record)
        end, offsets = self.size, {}
        for slot, value in stored.items():
            if isinstance(value, bytes):
                self.align(len(value))
                offsets[slot] = self.prepend(value)
            else:
                offsets[slot] = self.pointer(value)
        self.align(4)
        start = self.size + 4  # a table starts with the way to its vtable
        places = [0] * (max(offsets, default=-1) + 1)
        for slot, offset in offsets.items():
            places[slot] = start - offset
        vtable = struct.pack(f"<{2 + len(places)}H", 4 + 2 * len(places), start - end, *places)
        is_new = vtable not in self.vtables
        self.prepend(_INT32.pack(self.vtables.setdefault(vtable, start + len(vtable)) - start))
        if is_new:
            self.prepend(vtable)
        return start

    def stored_fields(self, table: str, record: Record) -> dict[int, bytes | int]:
        """By slot, the bytes of each scalar but a default, and the offset of each other field."""
        if table not in self.fields:
            self.fields[table] = _fields(self.schema, table)
        stored: dict[int, bytes | int] = {}
        for slot, name, kind, default, scalar in self.fields[table]:
            if name not in record:
                continue
            value = record[name]
            if scalar:
                number = self.numbers[kind][value] if isinstance(value, str) else value
                packed = scalar.pack(number)  # raises for a value that does not fit
                if number != default:
                    stored[slot] = packed
            else:
                target = record[name + "_type"] if kind in self.schema.unions else kind
                stored[slot] = self.pointee(target, value)
        return stored

    def pointee(self, kind: str, value: Any) -> int:
        if kind == "string":
            return self.string(value)
        if not kind.startswith("["):
            return self.table(kind, value)
        if kind == BYTES and len(value) >= _LONG:
            return self.in_tail(value)
        if kind == BYTES:
            return self.vector(bytes(value), len(value), _VIEWABLE)
        if (element := kind[1:-1]) in SCALARS:
            numbers = np.array(value, "<" + SCALARS[element])
            return self.vector(numbers.tobytes(), numbers.size, max(numbers.itemsize, 4))
        targets = [self.pointee(element, item) for item in value]
        self.align(4)
        for target in reversed(targets):
            self.pointer(target)
        return self.prepend(_UINT32.pack(len(targets)))

    def vector(self, data: bytes, length: int, alignment: int) -> int:
        self.align(alignment, ahead=len(data))
        self.prepend(data)
        return self.prepend(_UINT32.pack(length))

    def string(self, text: str) -> int:
        if text not in self.strings:
            data = text.encode()
            self.strings[text] = self.vector(data + b"\0", len(data), 4)
        return self.strings[text]

    def in_tail(self, data: bytes | memoryview) -> int:
        """The tail lies beyond the end from which offsets count back, so this one is negative."""
        self.align(_VIEWABLE)
        start, padding = self.tail_bytes + 4, bytes(-len(data) % _VIEWABLE)
        self.tail += [struct.pack("<4xI", len(data)), data, padding]
        self.tail_bytes += 8 + len(data) + len(padding)
        return -start
