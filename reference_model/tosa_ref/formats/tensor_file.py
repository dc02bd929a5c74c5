"""A graph's tensors from files of any kind. The suffix of a file's name says which."""

import os
from collections.abc import Mapping
from pathlib import Path

from tosa_ref.block_scaled import has_whole_blocks, scale_shape
from tosa_ref.dtypes import FP8UE8M0, Array
from tosa_ref.errors import FileError
from tosa_ref.formats import npy
from tosa_ref.formats.files import file_identity, format_suffix, reading
from tosa_ref.formats.npz import Archive, is_archive
from tosa_ref.formats.raw import from_hex, from_raw
from tosa_ref.graph import Tensor

_HEADERLESS = {".bin": from_raw, ".raw": from_raw, ".hex": from_hex}

SUFFIXES = (".npy", *_HEADERLESS)  # of the files that hold one tensor


def read_tensors(paths: Mapping[str, Path], tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """By name. Several may be in one archive.

    A name that is not among `tensors` is left for the caller to refuse.
    """
    arrays: dict[str, Array] = {}
    for name, path in paths.items():
        if name in arrays:
            continue
        if is_archive(path):
            sharing = [other for other in paths if paths[other] == path]
            arrays |= _from_archive(Archive(path), sharing, tensors)
        elif name not in tensors:
            arrays[name] = npy.read_npy(path)
        elif format_suffix(path) in _HEADERLESS:
            arrays[name] = _read_headerless(path, tensors[name])
        else:
            arrays[name] = npy.read_tensor(path, tensors[name])
    return {name: arrays[name] for name in paths}


def read_tensor(path: Path, tensor: Tensor) -> Array:
    return read_tensors({tensor.name: path}, {tensor.name: tensor})[tensor.name]


def existing_file(*paths: Path) -> Path | None:
    """The file of one tensor: at one of `paths`, or there with the suffix of another kind."""
    others = (p.parent / (p.name.removesuffix(".npy") + end) for p in paths for end in SUFFIXES)
    there = filter(os.path.exists, dict.fromkeys([*paths, *others]))
    found = list({file_identity(file): file for file in there}.values())
    if len(found) > 1:  # one may be left from an earlier run
        raise FileError(f"{found[0]} and {found[1]} are for the same tensor; remove one")
    return found[0] if found else None


def _read_headerless(path: Path, tensor: Tensor) -> Array:
    element = tensor.dtype.element
    with reading(path) as data:
        if npy.is_npy(data):  # whatever its name
            values = npy.unpacked(npy.parse_npy(data), tensor)
        else:
            plain = Tensor(tensor.name, tensor.shape, element or tensor.dtype)
            plain.unranked = tensor.unranked
            values = _HEADERLESS[format_suffix(path)](data, plain)
    if not element or npy.are_plain_floats(values) or not has_whole_blocks(values.shape):
        return values
    beside = npy.scale_path(path)
    scales = Tensor(f"{tensor.name}_scale", scale_shape(values.shape), FP8UE8M0)
    return npy.with_scales(values, _read_headerless(beside, scales), str(path), str(beside))


def _from_archive(
    archive: Archive, names: list[str], tensors: Mapping[str, Tensor]
) -> dict[str, Array]:
    keys = archive.keys_for(names)
    if missing := [name for name in names if name not in keys]:
        raise archive.lacks(missing)
    return {
        name: _member(archive, key, tensors[name]) if name in tensors else archive[key]
        for name, key in keys.items()
    }


def _member(archive: Archive, key: str, tensor: Tensor) -> Array:
    values, scales = npy.unpacked(archive[key], tensor), f"{key}_scale"
    if not tensor.dtype.element or scales not in archive:
        return values
    return npy.with_scales(values, archive[scales], repr(key), f"{archive.path}, array {scales!r}")
