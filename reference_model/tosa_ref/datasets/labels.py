"""The class of each sample, and how often a graph finds it."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tosa_ref.dtypes import Array, convert
from tosa_ref.errors import FileError, InputError, brackets, listing
from tosa_ref.formats.files import PathLike, decode_text, reading
from tosa_ref.formats.npy import is_npy, parse_npy
from tosa_ref.formats.npz import Archive, is_archive
from tosa_ref.formats.stacked import failures_of
from tosa_ref.graph import Tensor

LabelsLike = PathLike | Sequence[int] | Array

LABEL_KEYS = "labels", "label", "y"  # in an archive

_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")  # np.savetxt writes 7.0e+00
_NEVER = 1 << 62  # the rank of a class that is not in the running


@dataclass
class Accuracy:
    """Of `count` samples, how many had their label as the best score, and among the best five."""

    count: int = 0
    top_1: int = 0
    top_5: int | None = 0  # None if the graph gives only its choice

    def add(self, output: Array, label: int) -> None:
        if output.size == 1:
            rank, self.top_5 = 0 if output.item() == label else _NEVER, None
        else:
            rank = _rank(convert(output, np.dtype(np.float64)).ravel(), label)
        self.count += 1
        self.top_1 += rank < 1
        if self.top_5 is not None:
            self.top_5 += rank < 5

    def __str__(self) -> str:
        counts = ((k, n) for k, n in ((1, self.top_1), (5, self.top_5)) if n is not None)
        total = self.count
        return ", ".join(f"top-{k} {n / total:.2%} ({n:,} of {total:,})" for k, n in counts)

    def to_json(self) -> dict[str, Any]:
        top_5 = None if self.top_5 is None else self.top_5 / self.count
        return {"samples": self.count, "top_1": self.top_1 / self.count, "top_5": top_5}


def _rank(scores: Array, label: int) -> int:
    """How many classes come before this one. Of equal scores the first wins, as in ARGMAX."""
    if np.isnan(scores).any() or label >= scores.size:
        return _NEVER
    return int((scores[:label] >= scores[label]).sum() + (scores[label:] > scores[label]).sum())


def is_class_scores(output: Tensor) -> bool:
    return output.size > 1 and output.size == output.shape[np.argmax(output.shape)]


def check_classifier(output: Tensor, labels: Array) -> None:
    """Before the work: the output must be a score for each class, or else the class itself."""
    if output.size == 1 and output.dtype.is_integer and output.dtype.bits >= 32:
        return
    if not is_class_scores(output) or output.dtype.element:
        needs = "labels need the first output to be one score for each class, or ARGMAX's choice"
        raise InputError(f"{needs}, but {output.name!r} is {output.type}")
    if labels.max() >= output.size:
        raise InputError(
            f"sample {labels.argmax()} has the label {labels.max()}, but {output.name!r} scores "
            f"only the classes 0 to {output.size - 1}"
        )


def read_labels(given: LabelsLike, count: int, names: Sequence[str]) -> Array:
    """One for each of `count` samples. `names` are those of their files, if they have any."""
    if isinstance(given, str | os.PathLike):
        source = str(given)
        values, are_named = _from_file(Path(given), names or [*map(str, range(count))])
    else:
        source, values, are_named = "the list of labels", np.asarray(given), False
    if values.shape[:1] != (count,):
        held = len(values) if values.ndim else "no list of"
        raise InputError(f"{source} has {held} labels, and the dataset has {count} samples")
    if not are_named:
        _check_order(source, names)
    rows = values.reshape(count, -1)
    if rows.dtype.kind in "biuf" and rows.shape[1] > 1 and _is_one_hot(rows):
        return np.asarray(rows.argmax(1))
    if rows.dtype.kind not in "biuf" or rows.shape[1] != 1:
        held = f"{values.dtype}{brackets(values.shape)}"
        raise InputError(f"{source} holds {held}, not a class or a one-hot row for each sample")
    numbers = rows[:, 0].astype(np.float64)
    if (wrong := ~((numbers >= 0) & (numbers < 2**31) & (numbers == np.rint(numbers)))).any():
        row, label = wrong.argmax(), numbers[wrong][0]
        raise InputError(f"{source} gives sample {row} the label {label:g}, which is no class")
    return numbers.astype(np.int64)


def _is_one_hot(rows: Array) -> bool:
    return bool((((rows == 1).sum(1) == 1) & ((rows != 0).sum(1) == 1)).all())


def _from_file(path: Path, names: Sequence[str]) -> tuple[Array, bool]:
    """The labels, and whether they were found by the samples' names."""
    if is_archive(path):
        with failures_of(str(path)):
            file = path.open("rb")  # it may be the dataset too, so it is not read whole
        with file:
            archive = Archive(path, file)
            keys = [key for key in archive if key in LABEL_KEYS or len(archive) == 1]
            if len(keys) != 1:
                needs = f"needs one array called {listing(LABEL_KEYS)}"
                raise FileError(f"{path} {needs}; it has {listing(archive)}")
            return archive[keys[0]], False
    with reading(path) as data:
        return (parse_npy(data), False) if is_npy(data) else _from_text(decode_text(data), names)


def _from_text(text: str, names: Sequence[str]) -> tuple[Array, bool]:
    rows = [(n, cells) for n, line in enumerate(text.splitlines(), 1) if (cells := _cells(line))]
    if rows and not any(map(_NUMBER.fullmatch, rows[0][1])):  # the columns' headings
        del rows[0]
    for number, cells in rows:
        if not _NUMBER.fullmatch(cells[-1]) or len(cells) > 2:
            raise FileError(f"line {number} has {listing(cells)}, not NUMBER or NAME,NUMBER")
        if len(cells) != len(rows[0][1]):
            raise FileError(f"line {number} is unlike line {rows[0][0]}; name every sample or none")
    if not rows or len(rows[0][1]) == 1:
        return np.array([float(label) for _, (label,) in rows]), False
    return np.array(_by_name([(name, float(label)) for _, (name, label) in rows], names)), True


def _cells(line: str) -> list[str]:
    """Those that are not empty. Without another separator, the last space is one."""
    if not (separator := next((mark for mark in "\t,;" if mark in line), None)):
        return line.strip().rsplit(None, 1)
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells if cell.strip()]


def _by_name(lines: list[tuple[str, float]], names: Sequence[str]) -> list[float]:
    """`cat.npy` is found as that, or else as `cat`, or else as the likes of `photos/cat.jpg`."""
    exact, loose = defaultdict[str, set[float]](set), defaultdict[str, set[float]](set)
    for name, label in lines:
        exact[name].add(label)
        loose[_stem(name)].add(label)
    stems = {name: _stem(name) for name in names}
    found = {name: exact[name] or exact[stem] or loose[stem] for name, stem in stems.items()}
    if missing := [name for name, labels in found.items() if not labels]:
        raise FileError(f"there is no label for {listing(missing)}; it has {lines[0][0]!r} first")
    if twice := [name for name, labels in found.items() if len(labels) > 1]:
        raise FileError(f"{twice[0]!r} has two labels")
    return [min(labels) for labels in found.values()]


def _stem(name: str) -> str:
    """Without its folders or its suffix. The end of `v1.2` is no suffix."""
    return re.sub(r"^.*[/\\]|\.[A-Za-z]\w*$", "", name)


def _check_order(source: str, names: Sequence[str]) -> None:
    """Labels without names follow the samples' order, so that must leave no doubt."""
    parts = [re.fullmatch(r"([^0-9]*)([0-9]+)([^0-9]*)", name) for name in names]
    offsets = {match and (match[1], int(match[2]) - i, match[3]) for i, match in enumerate(parts)}
    if len(offsets) == 1 and None not in offsets:  # the samples are numbered, with no gap
        return
    for order in sorted(names), sorted(names, key=str.casefold):
        if swapped := next(((a, b) for a, b in zip(names, order, strict=True) if a != b), None):
            raise InputError(
                f"{source} does not name the samples, and programs differ on whether "
                f"{swapped[0]!r} comes before {swapped[1]!r}. Give a line NAME,NUMBER for each."
            )
