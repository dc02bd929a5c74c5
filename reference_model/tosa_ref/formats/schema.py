"""A FlatBuffers schema as data, and the records that it describes."""

from typing import Any, NamedTuple

# A table as a dict, laid out like flatc's JSON. An enumerator is its name, or its number if it has
# none. Every scalar is present; absent strings, vectors and tables are left out. A vector of bytes
# is anything with the buffer protocol.
Record = dict[str, Any]

Field = tuple[str, str, int]  # name, type, default

# The `struct` code of each scalar type.
SCALARS = {"bool": "?", "int16": "h", "int32": "i", "uint32": "I", "uint64": "Q", "ulong": "Q"}
SCALARS["float"] = "f"  # only in old releases
IDENTIFIER = b"TOSA"
BYTES = "[ubyte]"


class Schema(NamedTuple):
    root: str
    unions: tuple[str, ...]  # union U's tag is the enum UTag, in the slot before it
    enums: dict[str, dict[int, str]]
    tables: dict[str, tuple[Field, ...]]  # fields in slot order

    def code(self, kind: str) -> str | None:
        """The `struct` code of a type stored in the table itself, or None for one it points to."""
        if kind in self.enums:
            return "B" if kind.removesuffix("Tag") in self.unions else "I"
        return SCALARS.get(kind)

    def scalar(self, kind: str, number: int) -> bool | int | str:
        """A stored number as a record holds it."""
        if kind in self.enums:
            return self.enums[kind].get(number, number)
        return bool(number) if kind == "bool" else number

    def defaults(self, table: str) -> Record:
        fields = self.tables[table]
        return {name: self.scalar(kind, value) for name, kind, value in fields if self.code(kind)}
