"""NumPy's .npz archives: a zip file with a .npy for each array."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from tosa_ref.dtypes import Array
from tosa_ref.errors import FileError, listing
from tosa_ref.formats.files import PathLike, format_suffix, reading
from tosa_ref.formats.npy import parse_npy

MAX_ARRAY_BYTES = 4 << 30  # of one array, once it is inflated


class Archive(Mapping[str, Array]):
    """The arrays of a .npz file, by name. Each is inflated when it is asked for."""

    def __init__(self, path: PathLike, opened: IO[bytes] | None = None) -> None:
        """The file is read whole, unless it is given `opened`."""
        import zipfile  # it is slow to import

        self.path = path
        if opened is None:
            with reading(path) as data:
                opened = io.BytesIO(data)
        try:
            self._zip = zipfile.ZipFile(opened)
        except Exception:  # zipfile has many errors for a damaged file
            raise FileError(f"{path}: not a .npz archive, or one that is cut short") from None
        files = (file for file in self._zip.infolist() if file.filename.endswith(".npy"))
        self._files = {file.filename.removesuffix(".npy"): file for file in files}

    def __getitem__(self, name: str) -> Array:
        file = self._files[name]
        try:
            if file.file_size > MAX_ARRAY_BYTES:
                raise FileError(f"larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
            with self._zip.open(file) as stream:
                return parse_npy(stream.read(file.file_size))
        except MemoryError:
            raise
        except Exception as error:
            reason = error.message if isinstance(error, FileError) else f"damaged: {error}"
            raise FileError(f"{self.path}, array {name!r}: {reason}") from None

    def open(self, name: str) -> tuple[IO[bytes], int]:
        """An array's .npy file, to be read in pieces, and its size."""
        return self._zip.open(self._files[name]), self._files[name].file_size

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def keys_for(self, names: Sequence[str]) -> dict[str, str]:
        """For each of these tensors that it has, the name of its array.

        If no array bears a tensor's name, those that `np.savez` numbered go in order, and a lone
        array goes to a lone tensor.
        """
        if named := {name: name for name in names if name in self}:
            return named
        if len(self) == len(names) == 1:
            return dict(zip(names, self, strict=True))
        if self and list(self) == [f"arr_{index}" for index in range(len(names))][: len(self)]:
            return dict(zip(names, self, strict=False))
        raise self.lacks(names)

    def lacks(self, names: Sequence[str]) -> FileError:
        return FileError(f"{self.path} has no array for {listing(names)}; it has {listing(self)}")


def is_archive(path: PathLike) -> bool:
    return format_suffix(Path(path)) == ".npz"
