"""Records to flatbuffer bytes."""

import struct
from typing import Any

import flatbuffers
import numpy as np

from tosa_ref.formats.schema import BYTES, SCALARS, Record, Schema

_SLOT_TYPES = {"?": "Bool", "B": "Uint8", "h": "Int16", "i": "Int32", "I": "Uint32", "Q": "Uint64"}


def write_flatbuffer(root: Record, schema: Schema, identifier: bytes) -> bytes:
    writer = _Writer(schema)
    writer.builder.Finish(writer.table(schema.root, root), identifier)
    return bytes(writer.builder.Output())


class _Writer:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.builder = flatbuffers.Builder()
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

    def pointee(self, kind: str, value: Any) -> int:
        builder, element = self.builder, kind.strip("[]")
        if kind == "string":
            return int(builder.CreateSharedString(value))
        if kind == element:
            return self.table(kind, value)
        if kind == BYTES:
            builder.Prep(8, len(value))  # so that a reader can view the elements in place
            return int(builder.CreateByteVector(bytes(value)))
        if element in SCALARS:
            return int(builder.CreateNumpyVector(np.array(value, SCALARS[element])))
        offsets = [self.pointee(element, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
