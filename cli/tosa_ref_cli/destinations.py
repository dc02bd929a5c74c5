"""Checking where a command's reports are to go before its work, which can be long."""

import os
from collections.abc import Iterable
from pathlib import Path

from tosa_ref.errors import FileError, InputError
from tosa_ref.evaluation.file_run import Job
from tosa_ref.formats.files import file_identity


def check_reports(files: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Each file can be written, and replaces neither another nor one of `inputs`."""
    used = dict.fromkeys(map(file_identity, inputs), "an input")
    for file in files:
        if (identity := file_identity(file)) in used:
            raise InputError(f"writing {file} would replace {used[identity]}")
        used[identity] = "another report"
        check_writable(file)


def read_by(*jobs: Job) -> list[Path]:
    return [path for job in jobs for path in (job.graph, *job.inputs.values(), *job.protected)]


def check_writable(file: Path) -> None:
    nearest = next(folder for folder in file.absolute().parents if folder.exists())
    if (file.exists() and not file.is_file()) or not nearest.is_dir():
        raise FileError(f"cannot write {file}: no file can be there")
    if not os.access(nearest, os.W_OK):
        raise FileError(f"cannot write {file}: {nearest} is read-only")
