"""Loading and saving graphs, as flatbuffers or as flatc's JSON."""

import struct
from pathlib import Path

from tosa_ref.errors import FileError, UnsupportedError
from tosa_ref.formats.decode import decode_graph
from tosa_ref.formats.files import Chunks, PathLike, reading, write_files
from tosa_ref.formats.flatbuffer_reader import read_flatbuffer
from tosa_ref.formats.schema import Record
from tosa_ref.formats.tosa_generated import SCHEMA
from tosa_ref.formats.versions import (
    binary_version,
    has_json_field,
    is_early_flatbuffer,
    is_release_candidate,
    json_version,
)
from tosa_ref.graph import Graph, Version

IDENTIFIER = b"TOSA"

# A flatbuffer cannot pass 2 GiB, so beyond this many bytes the constants follow it instead.
MAX_INLINE_BYTES = 2**31 - 2**27

_RELEASE_CANDIDATE = Version(1, 0, 0, draft=True)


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
    if not identified and not is_json and not is_early_flatbuffer(data):
        found = "it has no 'TOSA' identifier and is not JSON" if data else "it is empty"
        raise FileError(f"not a TOSA graph: {found}")
    version = json_version(data) if is_json else binary_version(data)
    said_to_be_new = (assume_version or "").removeprefix("v") in ("1.0", "1.0.0", "1.1")
    if version.major < 1 and (version.minor > 0 or not said_to_be_new):
        from tosa_ref.formats.legacy import read_legacy

        return read_legacy(data, is_json, version, assume_version)
    if not is_json:
        if version.draft and not said_to_be_new and is_release_candidate(data):
            raise _release_candidate(version, "numbers operators and types differently")
        return decode_graph(read_flatbuffer(data, SCHEMA), data)
    from tosa_ref.formats.flatc_json import read_json

    try:
        root = read_json(data, SCHEMA)
    except FileError as error:
        # JSON has names for numbers, so as much of 1.0.0-rc0 as can be read means what 1.0 does.
        if version != _RELEASE_CANDIDATE or said_to_be_new or has_json_field(data, "shapes"):
            raise
        raise _release_candidate(version, f"has other attributes ({error.message})") from None
    if any(max(tensor["offset"], tensor["scale_offset"]) > 1 for tensor in _tensor_records(root)):
        raise FileError("its constants were left behind in the .tosa file; use that file instead")
    return decode_graph(root, data)


def _release_candidate(version: Version, difference: str) -> UnsupportedError:
    return UnsupportedError(
        f"the graph is stamped {version}, but has the layout of TOSA 1.0.0-rc0, which "
        f"{difference}. Export it again as 1.0, or if it is a 1.0 file after all, pass "
        "--assume-version 1.0."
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
        chunks = write_json(encode_graph(graph))
    write_files({Path(path): chunks})


def to_bytes(graph: Graph, *, external_data: bool = False) -> bytes:
    """The contents of the .tosa file that `save` would write."""
    return b"".join(_flatbuffer_chunks(graph, external_data))


def _flatbuffer_chunks(graph: Graph, external_data: bool) -> Chunks:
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
