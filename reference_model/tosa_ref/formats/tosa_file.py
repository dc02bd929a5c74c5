"""Files that follow TOSA's own schema, of any release: flatbuffers, and flatc's JSON."""

import struct

from tosa_ref.errors import FileError, UnsupportedError
from tosa_ref.formats.decode import decode_graph
from tosa_ref.formats.files import Chunks
from tosa_ref.formats.flatbuffer_reader import read_flatbuffer
from tosa_ref.formats.schema import IDENTIFIER, Record
from tosa_ref.formats.tosa_generated import SCHEMA
from tosa_ref.formats.versions import (
    binary_version,
    has_json_field,
    is_early_flatbuffer,
    is_release_candidate,
    json_version,
)
from tosa_ref.graph import Graph, Version
from tosa_ref.workers.garbage import no_collection

# A flatbuffer cannot pass 2 GiB, so beyond this many bytes the constants follow it instead.
MAX_INLINE_BYTES = 2**31 - 2**27

_RELEASE_CANDIDATE = Version(1, 0, 0, draft=True)
_NEW = ("1.0", "1.0.0", "1.1", "v1.0", "v1.0.0", "v1.1")


def is_binary(data: bytes) -> bool:
    return data[4:8] == IDENTIFIER or is_early_flatbuffer(data)


def from_binary(data: bytes, assume_version: str | None = None) -> Graph:
    version = binary_version(data)
    if _is_old(version, assume_version):
        from tosa_ref.formats.legacy import read_legacy

        return read_legacy(data, False, version, assume_version)
    if version.draft and assume_version not in _NEW and is_release_candidate(data):
        raise _release_candidate(version, "numbers operators and types differently")
    with no_collection():
        return decode_graph(read_flatbuffer(data, SCHEMA), data)


def from_json(data: bytes, assume_version: str | None = None) -> Graph:
    from tosa_ref.formats.flatc_json import read_json

    version = json_version(data)
    if _is_old(version, assume_version):
        from tosa_ref.formats.legacy import read_legacy

        return read_legacy(data, True, version, assume_version)
    try:
        root = read_json(data, SCHEMA)
    except FileError as error:
        # JSON has names for numbers, so as much of 1.0.0-rc0 as can be read means what 1.0 does.
        if (
            version != _RELEASE_CANDIDATE
            or assume_version in _NEW
            or has_json_field(data, "shapes")
        ):
            raise
        raise _release_candidate(version, f"has other attributes ({error.message})") from None
    if any(max(tensor["offset"], tensor["scale_offset"]) > 1 for tensor in _tensor_records(root)):
        raise FileError("its constants were left behind in the .tosa file; use that file instead")
    return decode_graph(root, data)


def _is_old(version: Version, assume_version: str | None) -> bool:
    return version.major < 1 and (version.minor > 0 or assume_version not in _NEW)


def _release_candidate(version: Version, difference: str) -> UnsupportedError:
    return UnsupportedError(
        f"the graph is stamped {version}, but has the layout of TOSA 1.0.0-rc0, which "
        f"{difference}. Export it again as 1.0, or if it is a 1.0 file after all, pass "
        "--assume-version 1.0."
    )


def to_json(graph: Graph) -> Chunks:
    from tosa_ref.formats.encode import encode_graph
    from tosa_ref.formats.flatc_json import write_json

    return write_json(encode_graph(graph))


def to_binary(graph: Graph, external_data: bool = False) -> Chunks:
    """With `external_data`, or when they would not fit in it, constants follow the flatbuffer."""
    from tosa_ref.formats.encode import encode_graph

    root = encode_graph(graph)
    constants = [
        (tensor, prefix, tensor[prefix + "data"])
        for tensor in _tensor_records(root)
        for prefix in ("", "scale_")
        if prefix + "data" in tensor
    ]
    if not external_data and sum(len(data) for _, _, data in constants) <= MAX_INLINE_BYTES:
        return _flatbuffer(root)
    for tensor, prefix, data in constants:
        del tensor[prefix + "data"]
        tensor.update({prefix + "offset": 1, prefix + "size": len(data)})
    # The offsets depend on the flatbuffer's size, which does not depend on their values.
    end, chunks = sum(map(len, _flatbuffer(root))), []
    for tensor, prefix, data in constants:
        padding = bytes(-end % 8)
        tensor[prefix + "offset"] = end + len(padding)
        end += len(padding) + len(data)
        chunks += [padding, data]
    return [*_flatbuffer(root), *chunks]


def _flatbuffer(root: Record) -> list[bytes | memoryview]:
    from tosa_ref.formats.flatbuffer_writer import write_flatbuffer

    try:
        return write_flatbuffer(root, SCHEMA, IDENTIFIER)
    except (struct.error, OverflowError, KeyError) as error:
        raise FileError(f"the graph holds a value that the file format cannot: {error}") from None


def _tensor_records(root: Record) -> list[Record]:
    blocks = (block for region in root.get("regions", ()) for block in region.get("blocks", ()))
    return [tensor for block in blocks for tensor in block.get("tensors", ())]
