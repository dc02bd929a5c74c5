""".npy files with a row for each sample, read and written a row at a time."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.errors import FileError, brackets
from tosa_ref.formats.files import Chunks, write_files
from tosa_ref.formats.npy import MAX_HEADER_BYTES, npy_files, parse_header

_PIECE_BYTES = 1 << 20
_FORTRAN_BYTES = 32 << 20  # of rows that are gathered in one pass over a file


class Rows:
    """The array in an open .npy file of `size` bytes, along its first axis."""

    def __init__(self, stream: IO[bytes], size: int, source: str) -> None:
        self._stream, self.source = stream, source
        with failures_of(source):
            self._header = parse_header(stream.read(MAX_HEADER_BYTES), size)
        dtype, shape, *_ = self._header
        if not shape or 0 in shape:
            raise FileError(f"{source} holds no samples: it is {dtype}{brackets(shape)}")
        self.count, self._shape = shape[0], shape[1:]
        self._elements = math.prod(self._shape)

    def __iter__(self) -> Iterator[Array]:
        with failures_of(self.source):
            yield from self._columns() if self._header.fortran_order else self._rows()

    def _rows(self) -> Iterator[Array]:
        self._stream.seek(self._header.start)
        for _ in range(self.count):
            yield self._read(self._elements).reshape(self._shape)

    def _columns(self) -> Iterator[Array]:
        """In Fortran order, each row is spread over the whole file."""
        itemsize = self._header.dtype.itemsize
        at_once = max(_FORTRAN_BYTES // (self._elements * itemsize), 1)
        lines = max(_PIECE_BYTES // (self.count * itemsize), 1)
        for first in range(0, self.count, at_once):
            self._stream.seek(self._header.start)
            rows = np.empty((min(at_once, self.count - first), self._elements), self._header.dtype)
            for line in range(0, self._elements, lines):
                piece = self._read(min(lines, self._elements - line) * self.count)
                rows[:, line : line + lines] = piece.reshape(-1, self.count).T[first:][:at_once]
            yield from (row.reshape(self._shape, order="F") for row in rows)

    def _read(self, elements: int) -> Array:
        dtype: np.dtype[Any] = self._header.dtype
        return np.frombuffer(self._stream.read(elements * dtype.itemsize), dtype, elements)


@contextmanager
def failures_of(source: str) -> Iterator[None]:
    """Name the file. zipfile has many errors for a damaged one."""
    try:
        yield
    except FileError as error:
        raise FileError(f"{source}: {error.message}") from None
    except MemoryError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot read {source}: {reason}") from None


class RowWriter(ExitStack):
    """Collects rows in files without names, so that `finish` writes every file whole or none."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count
        self._files: dict[Path, tuple[bytes, IO[bytes]]] = {}  # the header, and the data

    def append(self, path: Path, row: Array) -> None:
        for file, (header, data) in npy_files(path, row, (self._count,)).items():
            try:
                if file not in self._files:
                    file.parent.mkdir(parents=True, exist_ok=True)
                    spool = self.enter_context(tempfile.TemporaryFile(dir=file.parent))  # noqa: SIM115
                    self._files[file] = bytes(header), spool
                self._files[file][1].write(data)
            except OSError as error:
                raise FileError(f"cannot write {file}: {error.strerror}") from None

    def finish(self) -> None:
        write_files({path: _contents(*parts) for path, parts in self._files.items()})


def _contents(header: bytes, spool: IO[bytes]) -> Chunks:
    spool.seek(0)
    return chain([header], iter(partial(spool.read, _PIECE_BYTES), b""))
