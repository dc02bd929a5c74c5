"""Loading and saving graphs, as flatbuffers or as flatc's JSON."""

import re
import struct
from pathlib import Path

from tosa_ref.errors import FileError, UnsupportedError
from tosa_ref.formats.decode import ATTRIBUTE_TABLES, decode_graph, decode_version
from tosa_ref.formats.files import PathLike, decode_text, reading, write_files
from tosa_ref.formats.flatbuffer_reader import read_flatbuffer
from tosa_ref.formats.schema import Record, Schema
from tosa_ref.formats.tosa_generated import SCHEMA
from tosa_ref.graph import MAIN, Graph, Version

IDENTIFIER = b"TOSA"

# A flatbuffer cannot pass 2 GiB, so beyond this many bytes the constants follow it instead.
MAX_INLINE_BYTES = 2**31 - 2**27

# Every release keeps its version in the root's first slot, whatever follows.
_VERSION_ONLY = Schema(
    "Root", (), {}, {"Root": SCHEMA.tables[SCHEMA.root][:1], "Version": SCHEMA.tables["Version"]}
)
_JSON_VERSION = r'\bversion"?\s*:\s*(\{[^{}]*\})'


def load(
    source: PathLike | bytes | bytearray | memoryview, *, assume_version: str | None = None
) -> Graph:
    """Read a graph from a path or from a file's bytes, in either form.

    One of TOSA 0.30 to 0.90 is upgraded to 1.0. `assume_version`, such as "0.40", is the release
    of a file that does not say; it is asked for where the result depends on it.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(bytes(source), assume_version)
    with reading(source) as data:
        return _from_bytes(data, assume_version)


def _from_bytes(data: bytes, assume_version: str | None) -> Graph:
    identified = data[4:8] == IDENTIFIER
    start = data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    is_json = not identified and start.startswith(b"{")
    if not identified and not is_json and not _is_early_flatbuffer(data):
        found = "it has no 'TOSA' identifier and is not JSON" if data else "it is empty"
        raise FileError(f"not a TOSA graph: {found}")
    version = _json_version(data) if is_json else _binary_version(data)
    said_to_be_new = (assume_version or "").removeprefix("v") in ("1.0", "1.0.0", "1.1")
    if version.major < 1 and (version.minor > 0 or not said_to_be_new):
        from tosa_ref.formats.legacy import read_legacy

        return read_legacy(data, is_json, version, assume_version)
    if is_json:
        return _from_json(data)
    if version.draft and not said_to_be_new and _is_release_candidate(data):
        raise UnsupportedError(
            f"the graph is stamped {version}, but has the layout of TOSA 1.0.0-rc0, which numbers "
            "operators and types differently. Export it again as 1.0, or if it is a 1.0 file "
            "after all, pass --assume-version 1.0."
        )
    return decode_graph(read_flatbuffer(data, SCHEMA), data)


def _from_json(data: bytes) -> Graph:
    from tosa_ref.formats.flatc_json import read_json

    root = read_json(data, SCHEMA)
    if any(max(tensor["offset"], tensor["scale_offset"]) > 1 for tensor in _tensor_records(root)):
        raise FileError("its constants were left behind in the .tosa file; use that file instead")
    return decode_graph(root, data)


def _binary_version(data: bytes) -> Version:
    return decode_version(read_flatbuffer(data, _VERSION_ONLY))


def _json_version(data: bytes) -> Version:
    from tosa_ref.formats.flatc_json import read_json

    found = re.search(_JSON_VERSION, decode_text(data))
    text = f"{{version: {found[1]}}}" if found else "{}"
    return decode_version(read_json(text.encode(), _VERSION_ONLY))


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


def _is_early_flatbuffer(data: bytes) -> bool:
    """Until 0.40 some writers left the identifier out."""
    try:
        names = [part.get("name") for part in _outline(data, TosaRegion=("name",))]
        return MAIN in names and _binary_version(data).major < 1
    except FileError:
        return False


def _is_release_candidate(data: bytes) -> bool:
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


def save(graph: Graph, path: PathLike, *, external_data: bool = False) -> None:
    """Write a graph: as flatc's JSON if `path` ends in .json, and otherwise as a flatbuffer.

    With `external_data`, or when they would not fit in it, constants follow the flatbuffer.
    """
    from tosa_ref.formats.encode import encode_graph
    from tosa_ref.formats.flatc_json import write_json

    if Path(path).suffix.lower() != ".json":
        chunks = _flatbuffer_chunks(graph, external_data)
    elif external_data:
        raise FileError(f"cannot write {path}: JSON holds its constants, and has no external data")
    else:
        chunks = [write_json(encode_graph(graph))]
    write_files({Path(path): chunks})


def to_bytes(graph: Graph, *, external_data: bool = False) -> bytes:
    """The contents of the .tosa file that `save` would write."""
    return b"".join(_flatbuffer_chunks(graph, external_data))


def _flatbuffer_chunks(graph: Graph, external_data: bool) -> list[bytes | memoryview]:
    from tosa_ref.formats.encode import encode_graph

    root = encode_graph(graph)
    constants = [
        (tensor, prefix, tensor[prefix + "data"])
        for tensor in _tensor_records(root)
        for prefix in ("", "scale_")
        if prefix + "data" in tensor
    ]
    if not external_data and sum(len(data) for _, _, data in constants) <= MAX_INLINE_BYTES:
        return [_flatbuffer(root)]
    for tensor, prefix, data in constants:
        del tensor[prefix + "data"]
        tensor.update({prefix + "offset": 1, prefix + "size": len(data)})
    # The offsets depend on the flatbuffer's size, which does not depend on their values.
    end, chunks = len(_flatbuffer(root)), []
    for tensor, prefix, data in constants:
        padding = bytes(-end % 8)
        tensor[prefix + "offset"] = end + len(padding)
        end += len(padding) + len(data)
        chunks += [padding, data]
    return [_flatbuffer(root), *chunks]


def _flatbuffer(root: Record) -> bytes:
    from tosa_ref.formats.flatbuffer_writer import write_flatbuffer

    try:
        return write_flatbuffer(root, SCHEMA, IDENTIFIER)
    except (struct.error, OverflowError, KeyError) as error:
        raise FileError(f"the graph holds a value that the file format cannot: {error}") from None


def _tensor_records(root: Record) -> list[Record]:
    blocks = (block for region in root.get("regions", ()) for block in region.get("blocks", ()))
    return [tensor for block in blocks for tensor in block.get("tensors", ())]
