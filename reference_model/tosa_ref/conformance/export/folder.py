"""The folder of an export: written whole, and over nothing but an earlier export."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tosa_ref.conformance.staged_folder import staging_in
from tosa_ref.errors import FileError
from tosa_ref.formats.files import decode_text, parse_json, reading, real_path, write_files

MANIFEST = "manifest.json"

_GENERATOR = "tosa-ref export"
_STAGING = ".exporting-"


class Destination:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._old = _earlier_files(root)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A folder in which to write, until `replace` puts its files in place."""
        is_new = not os.path.lexists(self.root)
        try:
            with staging_in(self.root, _STAGING) as staging:
                yield staging
        except BaseException:
            if is_new:
                with suppress(OSError):
                    self.root.rmdir()
            raise

    def replace(self, staging: Path, format: str, tests: list[Any], files: list[str]) -> None:
        """If cut short, it leaves a manifest with no test, and every file for a rerun to remove."""
        self._check_free(staging, "")
        self._write_manifest(format, [], sorted({*self._old, *files}))
        self._remove_old()
        _move(staging, self.root)
        self._write_manifest(format, tests, files)

    def _check_free(self, staging: Path, prefix: str) -> None:
        for entry in staging.iterdir():
            there, name = self.root / prefix / entry.name, prefix + entry.name
            if entry.is_dir() and there.is_dir() and not there.is_symlink():
                self._check_free(entry, f"{name}/")
            elif name == MANIFEST or (
                os.path.lexists(there) and (name not in self._old or there.is_dir())
            ):
                raise FileError(f"{there} is in the way, and was not exported; move it")

    def _remove_old(self) -> None:
        """Nothing that a link leads to is ours."""
        folders, root = dict[str, list[str]](), real_path(self.root)
        for name in self._old:
            folder, _, file = name.rpartition("/")
            folders.setdefault(folder, []).append(file)
        for folder, files in folders.items():
            if real_path(path := root / folder) != path or not path.is_relative_to(root):
                continue
            for file in files:
                with suppress(FileNotFoundError, IsADirectoryError):
                    (path / file).unlink()
            with suppress(OSError):
                while path != root:
                    path.rmdir()
                    path = path.parent

    def _write_manifest(self, format: str, tests: Sequence[Any], files: Sequence[str]) -> None:
        """With a line for each test and each file."""
        lists = ("[\n" + ",\n".join(map(json.dumps, items)) + "\n]" for items in (tests, files))
        text = '{{"generator": "{}", "format": "{}", "tests": {}, "files": {}}}\n'
        write_files({self.root / MANIFEST: [text.format(_GENERATOR, format, *lists).encode()]})


def _earlier_files(root: Path) -> set[str]:
    if os.path.lexists(root) and not root.is_dir():
        raise FileError(f"cannot write to {root}: it is not a folder")
    if not os.path.lexists(root / MANIFEST):
        return set()
    with reading(root / MANIFEST) as data:
        manifest = parse_json(decode_text(data))
        if not isinstance(manifest, dict) or manifest.get("generator") != _GENERATOR:
            raise FileError("it is in the way, and was not exported; move it")
        files = manifest.get("files")
        if not isinstance(files, list) or not all(map(_is_plain_path, files)):
            raise FileError("`files` should list paths within its folder")
    return set(files)


def _is_plain_path(name: object) -> bool:
    if not isinstance(name, str) or "\0" in name:
        return False
    return not {"", ".", ".."} & set(name.replace("\\", "/").split("/"))


def _move(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if (target / path.name).is_dir():
            _move(path, target / path.name)
        else:
            path.rename(target / path.name)
