"""Flatbuffer bytes to records.

flatc's generated accessors cost more than evaluating a large network, and check no bounds. Here all
the tables of one kind are read together, a field at a time, and NumPy follows the offsets.
"""

import struct
from itertools import compress, pairwise
from typing import Any

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.errors import FileError
from tosa_ref.formats.schema import BYTES, SCALARS, Record, Schema


def read_flatbuffer(data: bytes, schema: Schema) -> Record:
    """The root table. Vectors of bytes are views of `data`."""
    try:
        reader = _Reader(data, schema)
        return reader.tables(schema.root, reader.follow(np.zeros(1, np.int64)))[0]
    except (IndexError, ValueError):
        raise FileError("the flatbuffer is cut short or damaged") from None


class _Reader:
    """Each method takes an array of positions in the file, and returns what is at each."""

    def __init__(self, data: bytes, schema: Schema) -> None:
        self.data = data
        self.schema = schema
        self._views: dict[str, Array] = {}

    def scalars(self, code: str, at: Array) -> Array:
        if code not in self._views:  # an element starts at every byte
            count = len(self.data) - struct.calcsize(code) + 1
            self._views[code] = np.ndarray(count, f"<{code}", self.data, strides=1)
        return self._views[code][at]

    def follow(self, at: Array) -> Array:
        return np.add(at, self.scalars("I", at))

    def tables(self, kind: str, at: Array) -> list[Record]:
        defaults, fields = self.schema.defaults(kind), self.schema.tables[kind]
        records = [defaults.copy() for _ in range(len(at))]
        vtables = at - self.scalars("i", at)
        if np.count_nonzero((vtables < 0) | (vtables > len(self.data) - 2)):
            raise IndexError
        if not fields:
            return records
        offsets = self._offsets(vtables, len(fields))
        counts = np.add.reduce(offsets > 0, 1).tolist()
        for (name, field_kind, _), column, count in zip(fields, offsets, counts, strict=True):
            if not count:
                continue
            owners, positions = records, at + column
            if count < len(at):
                owners, positions = [*compress(records, column.tolist())], positions[column > 0]
            if field_kind in self.schema.unions:
                self._unions(owners, name, self.follow(positions))
            else:
                _set(owners, name, self._fields(field_kind, positions))
        return records

    def _offsets(self, vtables: Array, count: int) -> Array:
        """For each field, where each table has it. The offset is 0 where it does not."""
        slots = np.arange(4, 4 + 2 * count, 2)[:, None]
        listed = slots + 2 <= self.scalars("H", vtables)
        return np.multiply(self.scalars("H", (vtables + slots) * listed), listed)

    def _fields(self, kind: str, at: Array) -> list[Any]:
        code = self.schema.code(kind)
        if not code:
            return self._pointees(kind, self.follow(at))
        values: list[Any] = self.scalars(code, at).tolist()
        names = self.schema.enums.get(kind)
        return list(map(names.get, values, values)) if names else values

    def _unions(self, records: list[Record], name: str, at: Array) -> None:
        members: dict[str, list[int]] = {}
        for index, record in enumerate(records):
            members.setdefault(record[f"{name}_type"], []).append(index)
        for member, indices in members.items():
            if member in self.schema.tables:
                _set([records[i] for i in indices], name, self.tables(member, at[indices]))

    def _pointees(self, kind: str, at: Array) -> list[Any]:
        if kind == "string":
            return self._strings(at)
        if kind == BYTES:
            view, (starts, stops) = memoryview(self.data), self._extents(at)
            return [view[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        return self._vectors(kind[1:-1], at) if kind.startswith("[") else self.tables(kind, at)

    def _strings(self, at: Array) -> list[str]:
        data, (starts, stops) = self.data, self._extents(at)
        if np.count_nonzero(self.scalars("B", stops)):  # strings end with a zero byte
            raise ValueError
        places = starts.tolist()
        distinct = dict(zip(places, stops.tolist(), strict=True))
        self._check_total(sum(distinct.values()) - sum(distinct))
        texts = {start: data[start:stop].decode() for start, stop in distinct.items()}
        return [*map(texts.__getitem__, places)]

    def _vectors(self, element: str, at: Array) -> list[Any]:
        size = struct.calcsize(SCALARS.get(element, "I"))
        lengths = self.scalars("I", at).astype(np.int64)
        ends = lengths.cumsum()
        total = int(ends[-1]) * size
        self._check_total(total)
        if not total:
            return [()] * len(at)
        starts = (at + 4 - size * (ends - lengths)).repeat(lengths)
        elements = self._fields(element, starts + np.arange(0, total, size))
        items = tuple(elements) if element in SCALARS else elements
        return [items[start:stop] for start, stop in pairwise([0, *ends.tolist()])]

    def _check_total(self, size: int) -> None:
        """Offsets may share a target, so that a small file would unfold without end."""
        if size > 2 * len(self.data):
            raise ValueError

    def _extents(self, at: Array) -> tuple[Array, Array]:
        """Where the bytes of each vector start and stop."""
        starts = at + 4
        stops = starts + self.scalars("I", at)
        if np.count_nonzero(stops > len(self.data)):
            raise IndexError
        return starts, stops


def _set(records: list[Record], name: str, values: list[Any]) -> None:
    for record, value in zip(records, values, strict=True):
        record[name] = value
