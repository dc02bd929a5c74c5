"""A dataset's samples, read one at a time."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tosa_ref.datasets.labels import LABEL_KEYS, LabelsLike, read_labels
from tosa_ref.dtypes import Array
from tosa_ref.errors import FileError, InputError, TosaError, listing
from tosa_ref.evaluation.inputs import describe_inputs
from tosa_ref.formats.files import PathLike, file_identity, format_suffix, real_path
from tosa_ref.formats.npy import tensor_files, unpacked
from tosa_ref.formats.npz import Archive, is_archive
from tosa_ref.formats.stacked import Rows, failures_of
from tosa_ref.formats.tensor_file import SUFFIXES, existing_file, read_tensors
from tosa_ref.graph import Tensor


class Sample(NamedTuple):
    row: int  # from 0
    name: str  # of its file or folder, if it has one
    arrays: dict[str, Array]  # by the name of the input
    label: int | None = None
    error: TosaError | None = None  # why it could not be read

    @property
    def title(self) -> str:
        return f"sample {self.row}" + f" ({self.name})" * bool(self.name)


class Dataset(ExitStack):
    """A folder with an entry for each sample, or a file with a row for each. Close it after use."""

    def __init__(
        self, path: PathLike, inputs: Sequence[Tensor], labels: LabelsLike | None = None
    ) -> None:
        super().__init__()
        self.path, self._inputs = Path(path), {tensor.name: tensor for tensor in inputs}
        self.labels_file = Path(labels) if isinstance(labels, str | os.PathLike) else None
        if not inputs:
            raise InputError("the graph has no inputs, so it takes no dataset")
        try:
            self._names = self._entries() if self.path.is_dir() else []
            self._rows = {} if self._names else self._open_rows()
            self.count = len(self._names) or next(iter(self._rows.values())).count
            self.labels = None if labels is None else read_labels(labels, self.count, self._names)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Sample]:
        for sample in self._from_folder() if self._names else self._from_rows():
            arrays = {n: _with_batch(a, self._inputs[n]) for n, a in sample.arrays.items()}
            label = None if self.labels is None else int(self.labels[sample.row])
            yield sample._replace(arrays=arrays, label=label)

    def check_apart(self, file: Path) -> None:
        """Refuse to write a file that would replace the data, or become a sample."""
        if file_identity(file) in map(file_identity, filter(None, [self.path, self.labels_file])):
            raise InputError(f"writing {file} would replace an input")
        places = real_path(file), real_path(file.parent)
        if any(place.is_relative_to(real_path(self.path)) for place in places):
            raise InputError(f"{file} would be inside the dataset; write it somewhere else")

    def _entries(self) -> list[str]:
        labels = self.labels_file and file_identity(self.labels_file)
        with failures_of(str(self.path)):
            names = [p.name for p in _tensor_entries(self.path) if file_identity(p) != labels]
        if not names:
            raise FileError(f"{self.path} has no samples: no .npy or .npz files, and no folders")
        return sorted(names, key=_natural_order)

    def _from_folder(self) -> Iterator[Sample]:
        for row, name in enumerate(self._names):
            try:
                sample = Sample(row, name, read_tensors(self._files(name), self._inputs))
            except TosaError as error:
                sample = Sample(row, name, {}, error=error)
            yield sample

    def _files(self, entry: str) -> dict[str, Path]:
        path = self.path / entry
        if path.is_dir():
            names = tensor_files(self._inputs, self._inputs)
            found = {name: existing_file(path / file) for name, file in names.items()}
            if not (missing := [names[name] for name, file in found.items() if not file]):
                return {name: file for name, file in found.items() if file}
            with failures_of(str(path)):
                files = [file for file in _tensor_entries(path) if not file.is_dir()]
            if len(files) != 1 or not self._suffices(files[0]):
                raise FileError(f"{path} lacks {listing(missing)}")
            (path,) = files
        self._check_suffices(path)
        return dict.fromkeys(self._inputs, path)

    def _suffices(self, file: Path) -> bool:
        return is_archive(file) or len(self._inputs) == 1

    def _check_suffices(self, file: Path) -> None:
        if not self._suffices(file):
            inputs = describe_inputs([*self._inputs.values()])
            raise InputError(f"{file} holds one array; use .npz or folders for several. {inputs}")

    def _open_rows(self) -> dict[str, Rows]:
        path, names = self.path, list(self._inputs)
        if path.exists() and not path.is_file():
            raise FileError(f"cannot read {path}: a dataset must be a folder or a plain file")
        with failures_of(str(path)):
            file = self.enter_context(path.open("rb"))
        self._check_suffices(path)
        if not is_archive(path):
            return {names[0]: Rows(file, path.stat().st_size, str(path))}
        archive, rows = Archive(path, file), {}
        keys = self._keys(archive)
        for name in names:
            with failures_of(source := f"{path}, array {keys[name]!r}"):
                stream, size = archive.open(keys[name])
            rows[name] = Rows(self.enter_context(stream), size, source)
        if len({array.count for array in rows.values()}) > 1:
            counts = ", ".join(f"{keys[name]!r} has {array.count}" for name, array in rows.items())
            raise FileError(f"{path}: the arrays differ in their numbers of samples: {counts}")
        return rows

    def _keys(self, archive: Archive) -> dict[str, str]:
        """The array for each input. Beside its labels, a lone input's array may have any name."""
        names, others = list(self._inputs), [key for key in archive if key not in LABEL_KEYS]
        if len(names) == len(others) == 1 and names[0] not in archive:
            return {names[0]: others[0]}
        keys = archive.keys_for(names)
        if missing := [name for name in names if name not in keys]:
            raise archive.lacks(missing)
        return keys

    def _from_rows(self) -> Iterator[Sample]:
        for row, arrays in enumerate(zip(*self._rows.values(), strict=True)):
            named = zip(self._rows, arrays, strict=True)
            yield Sample(row, "", {name: unpacked(a, self._inputs[name]) for name, a in named})


def _tensor_entries(folder: Path) -> Iterator[Path]:
    """Without hidden ones, such as macOS leaves, or files that hold no tensor."""
    for path in folder.iterdir():
        holds_tensors = format_suffix(path) in SUFFIXES or is_archive(path) or path.is_dir()
        if holds_tensors and not path.name.startswith((".", "__MACOSX")):
            yield path


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """2 comes before 10."""
    parts = re.split("([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _with_batch(array: Array, tensor: Tensor) -> Array:
    """A sample may leave out an open first size, which is then 1."""
    return array[None] if tensor.is_dynamic and array.ndim == tensor.rank - 1 else array
