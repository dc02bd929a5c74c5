"""suite.json, which lists the tests that `generate` wrote into a folder."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tosa_ref.errors import FileError
from tosa_ref.formats.files import decode_text, parse_json, reading, write_files

INDEX = "suite.json"

_GENERATOR = "tosa-ref generate"
_TEST_PATH = re.compile(r"\w+/[\w-][\w.-]*", re.ASCII)


def read_index(suite: Path) -> list[str] | None:
    """The folders of the tests. None if there is no index, or it is another program's."""
    paths: list[str] | None = _fields(suite).get("tests")
    return paths


def seed_of(folder: Path) -> int | None:
    """The seed of a generated suite, or of an operator's or a test's folder in one."""
    folder = folder.resolve()
    for suite in folder, *folder.parents[:2]:
        with suppress(FileError):  # a folder above may hold anything
            index = _fields(suite)
            if any((suite / path).is_relative_to(folder) for path in index.get("tests", ())):
                return index["seed"] if isinstance(index.get("seed"), int) else None
    return None


def _fields(suite: Path) -> dict[str, Any]:
    if not (suite / INDEX).exists():
        return {}
    with reading(suite / INDEX) as data:
        index = parse_json(decode_text(data))
        if not isinstance(index, dict) or index.get("generator") != _GENERATOR:
            return {}
        paths = index.get("tests")
        if not isinstance(paths, list) or not all(_TEST_PATH.fullmatch(str(p)) for p in paths):
            raise FileError("`tests` should list folders such as add/add_int32_typical")
    return index


def write_index(suite: Path, paths: list[str], seed: int) -> None:
    index = {"generator": _GENERATOR, "seed": seed, "tests": paths}
    write_files({suite / INDEX: [json.dumps(index, indent=1).encode(), b"\n"]})
