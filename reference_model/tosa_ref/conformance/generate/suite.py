"""Writing a suite: in parallel, whole or not at all, and over nothing but its own earlier tests."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import product
from pathlib import Path

from tosa_ref.conformance.generate.files import files_of
from tosa_ref.conformance.generate.planning import PlannedTest
from tosa_ref.conformance.staged_folder import staging_in, write_staged, writing
from tosa_ref.conformance.suite_index import INDEX, read_index, write_index
from tosa_ref.conformance.testcase import EXPECTED, GRAPH
from tosa_ref.errors import FileError, InputError
from tosa_ref.formats.desc import DESCRIPTOR, read_descriptor
from tosa_ref.formats.files import PathLike
from tosa_ref.formats.npy import scale_path
from tosa_ref.workers.pool import in_batches

Progress = Callable[[PlannedTest], object]

_STAGING = ".generating-"


def write_suite(
    folder: PathLike,
    tests: Sequence[PlannedTest],
    *,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = lambda test: None,
) -> list[str]:
    """Make `tests` the generated tests of `folder`, and return the earlier ones that are now gone.

    `progress` is told of each test written.
    """
    if jobs < 1:
        raise InputError(f"the number of jobs must be at least 1, not {jobs}")
    suite, new = Path(folder), [test.path for test in tests]
    with writing(suite):
        old = _earlier_tests(suite)
        if not (suite / INDEX).exists():
            write_index(suite, [], seed)
    with staging_in(suite, _STAGING) as staging:
        with closing(in_batches(partial(_write_test, staging, seed), tests, jobs)) as written:
            for test, _ in zip(tests, written, strict=True):
                progress(test)
        _check_free(suite, staging, set(new) - set(old))
        _swap(suite, staging, old, new, seed)
    return sorted(set(old) - set(new))


def _earlier_tests(suite: Path) -> list[str]:
    paths = read_index(suite)
    if paths is None and suite.exists() and (not suite.is_dir() or any(suite.iterdir())):
        raise FileError(f"{suite} is not a generated suite; name a new or an empty folder")
    return paths or []


def _check_free(suite: Path, staging: Path, paths: set[str]) -> None:
    for path in sorted(paths):
        group = Path(path).parent
        files = _contents(staging / path) if os.path.lexists(suite / path) else []
        for name in (group, Path(path), *(Path(path, file) for file in files)):
            shared = (suite / name).is_dir() and (staging / name).is_dir()
            if os.path.lexists(suite / name) and not shared:
                raise FileError(f"{suite / name} is in the way, and was not generated; move it")


def _contents(test: Path) -> list[Path]:
    """Each folder is before its files. desc.json, which names the others, is the last."""
    paths = (path.relative_to(test) for path in test.rglob("*"))
    return sorted(paths, key=lambda path: (path.name == DESCRIPTOR, path))


def _swap(suite: Path, staging: Path, old: list[str], new: list[str], seed: int) -> None:
    """Meanwhile the index lists old and new tests, so `check` notices if this is cut short."""
    write_index(suite, sorted({*old, *new}), seed)
    for path in old:
        _remove_test(suite / path)
    for path in new:
        (suite / path).parent.mkdir(exist_ok=True)
        if not (suite / path).exists():
            (staging / path).rename(suite / path)
            continue
        for file in _contents(staging / path):  # it holds something of the user's
            if (staging / path / file).is_dir():
                (suite / path / file).mkdir(exist_ok=True)
            else:
                (staging / path / file).replace(suite / path / file)
    write_index(suite, new, seed)


def _remove_test(test: Path) -> None:
    """The files that its desc.json accounts for, and the folders that are then empty."""
    if test.is_symlink():
        test.unlink()
        return
    ours = {Path(DESCRIPTOR), Path(GRAPH)}
    with suppress(FileError):
        descriptor = read_descriptor(test / DESCRIPTOR, Path())
        results = product(("", "precise_", "bounds_"), descriptor.outputs.values())
        tensors = [*descriptor.inputs.values(), *(Path(EXPECTED, a + b) for a, b in results)]
        ours.update(tensors, map(scale_path, tensors))
    for file in _contents(test):
        if file in ours:
            (test / file).unlink()
    for folder in test / EXPECTED, test, test.parent:
        with suppress(OSError):
            folder.rmdir()


def _write_test(staging: Path, seed: int, test: PlannedTest) -> None:
    files = files_of(test, seed)
    write_staged(staging, {f"{test.path}/{name}": chunks for name, chunks in files.items()})
