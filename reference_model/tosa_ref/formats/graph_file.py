"""Loading and saving graphs, as flatbuffers or as flatc's JSON."""

import struct
from pathlib import Path

from tosa_ref.errors import FileError, UnsupportedError
from tosa_ref.formats.decode import decode_graph, decode_version
from tosa_ref.formats.files import PathLike, reading, write_files
from tosa_ref.formats.flatbuffer_reader import read_flatbuffer
from tosa_ref.formats.schema import Record, Schema
from tosa_ref.formats.tosa_generated import SCHEMA
from tosa_ref.graph import Graph

IDENTIFIER = b"TOSA"

# A flatbuffer cannot pass 2 GiB, so beyond this many bytes the constants follow it instead.
MAX_INLINE_BYTES = 2**31 - 2**27

# Every release keeps its version in the root's first slot, whatever follows.
_VERSION_ONLY = Schema(
    "Root", (), {}, {"Root": SCHEMA.tables[SCHEMA.root][:1], "Version": SCHEMA.tables["Version"]}
)


def load(source: PathLike | bytes | bytearray | memoryview) -> Graph:
    """Read a graph from a path or from a file's bytes, in either form."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(bytes(source))
    with reading(source) as data:
        return _from_bytes(data)


def _from_bytes(data: bytes) -> Graph:
    if data[4:8] == IDENTIFIER:
        _check_version(read_flatbuffer(data, _VERSION_ONLY))
        return decode_graph(read_flatbuffer(data, SCHEMA), data)
    if not data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        found = "it has no 'TOSA' identifier and is not JSON" if data else "it is empty"
        raise FileError(f"not a TOSA graph: {found}")
    from tosa_ref.formats.flatc_json import read_json

    root = read_json(data, SCHEMA)
    _check_version(root)
    if any(tensor["offset"] > 1 for tensor in _tensor_records(root)):
        raise FileError("its constants were left behind in the .tosa file; use that file instead")
    return decode_graph(root, data)


def _check_version(root: Record) -> None:
    version = decode_version(root)
    if version.major < 1:
        stamp = (
            f"is TOSA {version}" if version.minor > 0 else "has no version, so it is before 0.70"
        )
        raise UnsupportedError(f"the graph {stamp}, and we read 1.0 and later")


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
    constants = [tensor for tensor in _tensor_records(root) if "data" in tensor]
    if not external_data and sum(len(tensor["data"]) for tensor in constants) <= MAX_INLINE_BYTES:
        return [_flatbuffer(root)]
    contents = [tensor.pop("data") for tensor in constants]
    for tensor, data in zip(constants, contents, strict=True):
        tensor.update(offset=1, size=len(data))
    # The offsets depend on the flatbuffer's size, which does not depend on their values.
    end, chunks = len(_flatbuffer(root)), []
    for tensor, data in zip(constants, contents, strict=True):
        padding = bytes(-end % 8)
        tensor["offset"] = end + len(padding)
        end = tensor["offset"] + len(data)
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
