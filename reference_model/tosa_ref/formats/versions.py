"""What can be told of a graph file before it is known which schema it follows."""

import re

from tosa_ref.errors import FileError
from tosa_ref.formats.decode import ATTRIBUTE_TABLES, decode_version
from tosa_ref.formats.files import as_utf8
from tosa_ref.formats.flatbuffer_reader import read_flatbuffer
from tosa_ref.formats.schema import Record, Schema
from tosa_ref.formats.tosa_generated import SCHEMA
from tosa_ref.graph import MAIN, Version

# Every release keeps its version in the root's first slot, whatever follows.
_VERSION_ONLY = Schema(
    "Root", (), {}, {"Root": SCHEMA.tables[SCHEMA.root][:1], "Version": SCHEMA.tables["Version"]}
)
_JSON_VERSION = rb'\bversion"?\s*:\s*(\{[^{}]*\})'


def binary_version(data: bytes) -> Version:
    return decode_version(read_flatbuffer(data, _VERSION_ONLY))


def json_version(data: bytes) -> Version:
    from tosa_ref.formats.flatc_json import read_json

    found = re.search(_JSON_VERSION, as_utf8(data))
    text = b"{version: %s}" % found[1] if found else b"{}"
    return decode_version(read_json(text, _VERSION_ONLY))


def has_json_field(data: bytes, name: str) -> bool:
    text = as_utf8(data)
    return any(f"{name}{end}:".encode() in text for end in ("", " ", '"', '" '))


def _outline(data: bytes, **wanted: tuple[str, ...]) -> list[Record]:
    """The root's regions. Only the wanted fields are followed: others are left as offsets."""
    tables = {
        table: tuple(
            (name, kind if name in names or SCHEMA.code(kind) else "uint32", default)
            for name, kind, default in SCHEMA.tables[table]
        )
        for table, names in (wanted | {SCHEMA.root: ("regions",)}).items()
    }
    return list(read_flatbuffer(data, SCHEMA._replace(tables=tables)).get("regions", ()))


def is_early_flatbuffer(data: bytes) -> bool:
    """Until 0.40 some writers left the identifier out."""
    if any(data[2:4]):  # the root is at the front. Seeking it in other bytes could take gigabytes
        return False
    try:
        names = [part.get("name") for part in _outline(data, TosaRegion=("name",))]
        return MAIN in names and binary_version(data).major < 1
    except FileError:
        return False


def is_release_candidate(data: bytes) -> bool:
    """It is stamped as later drafts are, but has no shapes and no operator's own attributes."""

    def blocks(**wanted: tuple[str, ...]) -> list[Record]:
        regions = _outline(data, TosaRegion=("blocks",), **wanted)
        return [block for region in regions for block in region.get("blocks", ())]

    if all(block["shapes"] for block in blocks(TosaBasicBlock=())):
        return False
    found = blocks(TosaBasicBlock=("operators",), TosaOperator=())
    operators = (operator for block in found for operator in block.get("operators", ()))
    return not any(
        ATTRIBUTE_TABLES.get(o["op"]) == o["attribute_type"] != "NONE" for o in operators
    )
