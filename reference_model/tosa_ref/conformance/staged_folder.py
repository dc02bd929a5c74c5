"""A folder of many files is written in a hidden one within it, and moved into place at the end."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tosa_ref.errors import FileError
from tosa_ref.formats.files import Chunks


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write {error.filename or folder}: {error.strerror}") from None


@contextmanager
def staging_in(folder: Path, prefix: str) -> Iterator[Path]:
    """Any that a killed run left is removed first."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for abandoned in folder.glob(f"{prefix}*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=folder) as name:
            yield Path(name)


def write_staged(staging: Path, files: Mapping[str, Chunks]) -> None:
    """The staging folder makes them whole already, and `write_files` costs a tenth more."""
    with writing(staging.parent):  # a worker passes on only our own errors
        for folder in sorted({name.rpartition("/")[0] for name in files} - {""}):
            (staging / folder).mkdir(parents=True, exist_ok=True)
        for name, chunks in files.items():
            with (staging / name).open("xb") as file:
                file.writelines(chunks)
