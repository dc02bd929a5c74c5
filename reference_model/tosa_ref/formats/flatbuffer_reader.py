"""Flatbuffer bytes to records.

flatc's generated accessors cost more than evaluating a large network, and check no bounds. Here
each distinct vtable becomes one `struct` format, so that a table is read with one call.
"""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tosa_ref.errors import FileError
from tosa_ref.formats.schema import BYTES, SCALARS, Record, Schema

_uint16 = struct.Struct("<H").unpack_from
_int32 = struct.Struct("<i").unpack_from
_uint32 = struct.Struct("<I").unpack_from


def read_flatbuffer(data: bytes, schema: Schema) -> Record:
    """The root table. Vectors of bytes are views of `data`."""
    try:
        return _Reader(data, schema).table(schema.root, _uint32(data)[0])
    except (struct.error, IndexError, UnicodeDecodeError):
        raise FileError("the flatbuffer is cut short or damaged") from None


class _Layout(NamedTuple):
    """Where the tables that share a vtable keep their fields."""

    unpack: Callable[[bytes, int], tuple[Any, ...]]
    names: list[str]
    defaults: Record
    enums: list[tuple[str, dict[int, str]]]
    pointers: list[tuple[str, int, Callable[[int], Any] | None]]  # None reads a union


class _Reader:
    def __init__(self, data: bytes, schema: Schema) -> None:
        self.data = data
        self.view = memoryview(data)
        self.schema = schema
        self.layouts: dict[tuple[str, int], _Layout] = {}
        self.strings: dict[int, str] = {}
        # Offsets may share a target, so a small file could unfold without end. In an honest one,
        # the strings and vectors take no more bytes than there are.
        self.budget = 2 * len(data)

    def table(self, kind: str, at: int) -> Record:
        key = kind, at - _int32(self.data, at)[0]
        unpack, names, defaults, enums, pointers = self.layouts.get(key) or self.layout(*key)
        record = defaults.copy()
        record.update(zip(names, unpack(self.data, at), strict=False))
        for name, enumerators in enums:
            record[name] = enumerators.get(record[name], record[name])
        for name, offset, read in pointers:
            target = at + offset + record[name]
            if read:
                record[name] = read(target)
            elif (member := record[name + "_type"]) in self.schema.tables:
                record[name] = self.table(member, target)
            else:
                del record[name]
        return record

    def layout(self, kind: str, vtable: int) -> _Layout:
        if vtable < 0:
            raise IndexError
        fields = self.schema.tables[kind]
        count = min(_uint16(self.data, vtable)[0] // 2 - 2, len(fields))
        offsets = struct.unpack_from(f"<{count}H", self.data, vtable + 4)
        present = sorted(entry for entry in zip(offsets, fields, strict=False) if entry[0])
        codes, names, enums, pointers = "<", [], [], []
        for offset, (name, field_kind, _) in present:
            code = self.schema.code(field_kind)
            codes += f"{offset - struct.calcsize(codes)}x{code or 'I'}"
            names.append(name)
            if field_kind in self.schema.enums:
                enums.append((name, self.schema.enums[field_kind]))
            elif not code:
                pointers.append((name, offset, self.reader(field_kind)))
        unpack = struct.Struct(codes).unpack_from
        layout = _Layout(unpack, names, self.schema.defaults(kind), enums, pointers)
        self.layouts[kind, vtable] = layout
        return layout

    def reader(self, kind: str) -> Callable[[int], Any] | None:
        element = kind.strip("[]")
        if kind in self.schema.unions:
            return None
        if kind == BYTES:
            return self.bytes
        if element in SCALARS:
            return partial(self.numbers, SCALARS[element])
        read = self.string if element == "string" else partial(self.table, element)
        return read if kind == element else partial(self.vector, read)

    def bytes(self, at: int) -> memoryview:
        end = at + 4 + _uint32(self.data, at)[0]
        if end > len(self.data):
            raise IndexError
        return self.view[at + 4 : end]

    def string(self, at: int) -> str:
        text = self.strings.get(at)
        if text is None:
            end = at + 4 + self.length(at, 1)
            if self.data[end]:  # strings end with a zero byte
                raise IndexError
            text = self.strings[at] = self.data[at + 4 : end].decode()
        return text

    def numbers(self, code: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(f"<{self.length(at, 4)}{code}", self.data, at + 4)

    def vector(self, read: Callable[[int], Any], at: int) -> list[Any]:
        items = []
        for offset in self.numbers("I", at):
            at += 4
            items.append(read(at + offset))
        return items

    def length(self, at: int, element_size: int) -> int:
        length: int = _uint32(self.data, at)[0]
        self.budget -= length * element_size
        if self.budget < 0:
            raise IndexError
        return length
