"""The class of each sample, and how often a graph finds it."""

import os
import re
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

_LINE = re.compile(r"(?:(.*?)\s*[,\s])?\s*(-?[0-9]{1,18})")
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
        source, values = str(given), _from_file(Path(given), names)
    else:
        source, values = "the list of labels", np.asarray(given)
    if values.shape[:1] != (count,):
        held = len(values) if values.ndim else "no list of"
        raise InputError(f"{source} has {held} labels, and the dataset has {count} samples")
    rows = values.reshape(count, -1)
    if rows.dtype.kind in "biuf" and rows.shape[1] > 1 and _is_one_hot(rows):
        return np.asarray(rows.argmax(1))
    if rows.dtype.kind not in "biuf" or rows.shape[1] != 1:
        held = f"{values.dtype}{brackets(values.shape)}"
        raise InputError(f"{source} holds {held}, not a class or a one-hot row for each sample")
    numbers = rows[:, 0].astype(np.float64)
    if (wrong := ~((numbers >= 0) & (numbers < 2**31) & (numbers == np.rint(numbers)))).any():
        row = wrong.argmax()
        raise InputError(f"{source} gives sample {row} the label {rows[row, 0]}, which is no class")
    return numbers.astype(np.int64)


def _is_one_hot(rows: Array) -> bool:
    return bool((((rows == 1).sum(1) == 1) & ((rows != 0).sum(1) == 1)).all())


def _from_file(path: Path, names: Sequence[str]) -> Array:
    if is_archive(path):
        with failures_of(str(path)):
            file = path.open("rb")  # it may be the dataset too, so it is not read whole
        with file:
            archive = Archive(path, file)
            keys = [key for key in archive if key in LABEL_KEYS or len(archive) == 1]
            if len(keys) != 1:
                needs = f"needs one array called {listing(LABEL_KEYS)}"
                raise FileError(f"{path} {needs}; it has {listing(archive)}")
            return archive[keys[0]]
    with reading(path) as data:
        return parse_npy(data) if is_npy(data) else np.array(_from_text(decode_text(data), names))


def _from_text(text: str, names: Sequence[str]) -> list[int]:
    """Each line is a label, or else each is a sample's name and then its label."""
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        if match := _LINE.fullmatch(line.strip()):
            lines.append((match[1], int(match[2])))
        elif line.strip():
            raise FileError(f"line {number} is {line!r:.60}, not a class's number or NAME,NUMBER")
    if not any(name for name, _ in lines):
        return [label for _, label in lines]
    if not names or not all(name for name, _ in lines):
        raise FileError("names go on every line or on none, and only with a folder of samples")
    named = dict(lines)
    if twice := [name for name, label in lines if named[name] != label]:
        raise FileError(f"{twice[0]!r} has two labels")
    keys = [name if name in named else Path(name).stem for name in names]
    if missing := [name for name, key in zip(names, keys, strict=True) if key not in named]:
        raise FileError(f"there is no label for {listing(missing)}")
    return [named[key] for key in keys]
