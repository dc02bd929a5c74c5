"""Reading files with plain messages, and writing them whole or not at all."""

import codecs
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from tosa_ref.errors import FileError, TosaError
from tosa_ref.formats.mapping import check_unchanged, mapped

PathLike = str | os.PathLike[str]
Chunks = Iterable[bytes | memoryview]

_CHECKED_AT_ONCE = 1 << 20  # bytes of text
_UNSAFE = re.compile(r"[^\w.+-]|^[.-]")
_WINDOWS_DEVICE = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)"


@contextmanager
def reading(path: PathLike, mark: bytes = b"") -> Iterator[bytes]:
    """The bytes of a file. A failure to read or to understand them names the file.

    A flatbuffer whose identifier is `mark` may come as an `mmap`.
    """
    try:
        if Path(path).is_char_device():  # unlike a pipe, it may never end
            raise ValueError("it is a device")
        with Path(path).open("rb", buffering=0) as file:
            view = mapped(file.fileno(), str(path), mark) if mark else None
            data = cast(bytes, view) if view else file.read()
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read {path}: {_reason(error)}") from None
    try:
        yield data
    except TosaError as error:
        error.message = f"{path}: {error.message}"
        raise


def decode_text(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise FileError(f"byte {error.start} is not valid text; save the file as UTF-8") from None


def as_utf8(data: bytes) -> bytes:
    """Text as valid UTF-8, which may start with a BOM. If it is that already, no copy is made."""
    if json.detect_encoding(data).startswith("utf-8") and (data.isascii() or _is_utf8(data)):
        return data
    return decode_text(data).encode("utf-8-sig")


def _is_utf8(data: bytes) -> bool:
    parts = (data[at : at + _CHECKED_AT_ONCE] for at in range(0, len(data), _CHECKED_AT_ONCE))
    try:
        for _ in codecs.iterdecode(parts, "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def bom_length(utf8: bytes) -> int:
    return len(codecs.BOM_UTF8) if utf8.startswith(codecs.BOM_UTF8) else 0


def parse_json(text: str, parse_constant: Callable[[str], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object, parse_constant=parse_constant)
    except (ValueError, RecursionError) as error:
        raise FileError(f"not valid JSON: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if value != fields[key]:
                raise ValueError(f"the key {key!r:.60} is given twice, with different values")
    return fields


def write_files(contents: Mapping[Path, Chunks]) -> None:
    """Write every file under a temporary name, and only then put them all in place.

    A link is followed. A pipe or a device cannot be replaced, so it is written to directly.
    """
    staged: dict[Path, Path] = {}
    streams: dict[Path, Path | int] = {}
    try:
        for path in contents:  # first, as one file's folder may be where another is to go
            path.parent.mkdir(parents=True, exist_ok=True)
        targets: dict[Path, Path] = {}
        for path, chunks in contents.items():
            old = _status(path)
            if old and (stream := _stream(path, old)):
                streams[path] = stream
                continue
            if (other := targets.setdefault(target := real_path(path), path)) != path:
                raise ValueError(f"it is the same file as {other}")
            staged[path] = target.with_name(f".{os.urandom(8).hex()}.tmp")
            _write_new(staged[path], chunks, like=old)
        check_unchanged()
        for path, stream in streams.items():
            with open(stream, "wb", closefd=isinstance(stream, Path)) as file:
                file.writelines(contents[path])
        for target, path in targets.items():
            staged[path].replace(target)
    except (OSError, ValueError) as error:
        raise FileError(f"cannot write {path}: {_reason(error)}") from None
    finally:
        for temporary in staged.values():
            with suppress(OSError, ValueError):
                temporary.unlink()


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _stream(path: Path, status: os.stat_result) -> Path | int | None:
    """What to open, if `path` is not a plain file, or is where our own output is being sent."""
    for descriptor in 1, 2:  # so that /dev/stdout with `>> log` keeps the log
        with suppress(OSError):
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    if stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode):
        return path
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is there already, and is not a file")
    return None


def _write_new(path: Path, chunks: Chunks, like: os.stat_result | None) -> None:
    """With the owner and permissions of `like`, as far as we and the file system may set them."""
    mode = 0o600 if like else 0o666  # private until it has them
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if like and sys.platform != "win32":
            for owner in (-1, like.st_gid), (like.st_uid, -1):
                with suppress(OSError):
                    os.fchown(file.fileno(), *owner)
            with suppress(OSError):
                os.fchmod(file.fileno(), like.st_mode & 0o777)
        file.writelines(chunks)


def format_suffix(path: Path) -> str:
    """The suffix in lower case, if it can name a format. That of "result.0" cannot."""
    return path.suffix.lower() if any(map(str.isalpha, path.suffix)) else ""


def file_identity(path: Path) -> object:
    """The same for every name of one file or folder, even one that is not there yet."""
    with suppress(OSError):
        if (status := path.stat()).st_ino:  # some drives give 0
            return status.st_dev, status.st_ino
    return real_path(path)


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a loop of links


def file_names(
    names: Iterable[str], suffix: str, taken: Iterable[str] = (), unsafe: re.Pattern[str] = _UNSAFE
) -> dict[str, str]:
    """For each name, a file name that is safe on any system and differs from the others."""
    used = {name.casefold() for name in taken}
    stems = {name: _safe_stem(name, unsafe) for name in names}
    chosen, repeats = {}, dict.fromkeys(stems.values(), 1)
    # A name that is safe as it stands has first claim on it.
    for name in sorted(stems, key=lambda name: stems[name] != name):
        stem = stems[name]
        file = stem + suffix
        while file.casefold() in used:
            repeats[stem] += 1
            file = f"{stem}_{repeats[stem]}{suffix}"
        used.add(file.casefold())
        chosen[name] = file
    return {name: chosen[name] for name in stems}


def _safe_stem(name: str, unsafe: re.Pattern[str]) -> str:
    stem = unsafe.sub("_", name).encode()[:200].decode(errors="ignore")
    return "_" + stem if not stem or re.match(_WINDOWS_DEVICE, stem) else stem


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
