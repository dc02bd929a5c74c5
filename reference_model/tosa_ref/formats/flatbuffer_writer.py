"""Records to flatbuffer bytes."""

import struct
from typing import Any

import flatbuffers
import numpy as np

from tosa_ref.formats.schema import BYTES, SCALARS, Record, Schema

_SLOT_TYPES = {"?": "Bool", "B": "Uint8", "h": "Int16", "i": "Int32", "I": "Uint32", "Q": "Uint64"}
_LONG = 1 << 16  # bytes


def write_flatbuffer(root: Record, schema: Schema, identifier: bytes) -> list[bytes | memoryview]:
    """The file in pieces. Long vectors of bytes come last, and are not copied."""
    builder = flatbuffers.Builder(min(_room(root), flatbuffers.Builder.MAX_BUFFER_SIZE))
    writer = _Writer(schema, builder)
    builder.Finish(writer.table(schema.root, root), identifier)
    if builder.Offset() + writer.tail_bytes > flatbuffers.Builder.MAX_BUFFER_SIZE:
        raise OverflowError("a flatbuffer cannot pass 2 GiB")
    return [memoryview(builder.Bytes)[builder.Head() :], *writer.tail]


def _room(value: Any) -> int:
    """More bytes than a value takes, with its offset, its length or vtable, and its padding."""
    if isinstance(value, dict):
        return 64 + sum(map(_room, value.values()))
    if isinstance(value, list | tuple):
        return 16 + sum(map(_room, value))
    if isinstance(value, bytes | bytearray | memoryview):
        return 24 + (len(value) if len(value) < _LONG else 0)
    return 16 + len(value.encode()) if isinstance(value, str) else 16


class _Writer:
    def __init__(self, schema: Schema, builder: flatbuffers.Builder) -> None:
        self.schema = schema
        self.builder = builder
        self.tail: list[bytes | memoryview] = []  # what follows the builder's bytes
        self.tail_bytes = 0
        self.numbers = {
            kind: {name: number for number, name in names.items()}
            for kind, names in schema.enums.items()
        }

    def table(self, kind: str, record: Record) -> int:
        fields = self.schema.tables[kind]
        slots = []
        for slot, (name, field_kind, default) in enumerate(fields):
            if name not in record:
                continue
            value = record[name]
            if code := self.schema.code(field_kind):
                number = self.numbers[field_kind][value] if isinstance(value, str) else value
                struct.pack(code, number)  # raises for a value that does not fit
                slots.append((_SLOT_TYPES[code], slot, number, default))
            else:
                target = record[name + "_type"] if field_kind in self.schema.unions else field_kind
                slots.append(("UOffsetTRelative", slot, self.pointee(target, value), 0))
        self.builder.StartObject(len(fields))
        for slot_type, *arguments in slots:
            getattr(self.builder, f"Prepend{slot_type}Slot")(*arguments)
        return int(self.builder.EndObject())

    def in_tail(self, data: bytes | memoryview) -> int:
        """Offsets count back from the builder's end, so that of a vector beyond it is negative."""
        self.builder.Prep(8, 0)  # so that a reader can view the elements in place
        start, padding = self.tail_bytes + 4, bytes(-len(data) % 8)
        self.tail += [struct.pack("<4xI", len(data)), data, padding]
        self.tail_bytes += 8 + len(data) + len(padding)
        return -start

    def pointee(self, kind: str, value: Any) -> int:
        builder, element = self.builder, kind.strip("[]")
        if kind == "string":
            return int(builder.CreateSharedString(value))
        if kind == element:
            return self.table(kind, value)
        if kind == BYTES and len(value) >= _LONG:
            return self.in_tail(value)
        if kind == BYTES:
            builder.Prep(8, len(value))  # so that a reader can view the elements in place
            builder.StartVector(1, len(value), 1)
            builder.head -= len(value)  # as CreateByteVector does, but without two more copies
            memoryview(builder.Bytes)[builder.head : builder.head + len(value)] = value
            return int(builder.EndVector())
        if element in SCALARS:
            return int(builder.CreateNumpyVector(np.array(value, SCALARS[element])))
        offsets = [self.pointee(element, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
