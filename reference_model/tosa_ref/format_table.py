"""The formats of graph files. To add one, write its module and give it a row in FORMATS."""

import json
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tosa_ref.errors import FileError
from tosa_ref.formats.files import format_suffix


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]  # these choose the writer. The reader is chosen by the contents
    recognises: Callable[[bytes], bool]
    reader: Callable[..., Any]  # from a file's bytes to a Graph
    writer: Callable[..., Any] | None  # from a Graph to Chunks
    options: tuple[str, ...] = ()  # the keywords of `load` and `save` that those two take
    takes_path: bool = False  # the reader also gets `path`, which is None for bytes


def _lazy(module: str, function: str) -> Callable[..., Any]:
    """A function of one of this package's modules, which is imported only if it is called."""

    def call(*arguments: Any, **options: Any) -> Any:
        return getattr(import_module(f"{__package__}.{module}"), function)(*arguments, **options)

    return call


def _start_of_text(data: bytes) -> str:
    return data[:65536].decode(json.detect_encoding(data), "ignore").lstrip()


# A comment, an operation or an alias.
_MLIR = r'//|(module|func)\b|"?(builtin|func|tosa)\.\w|[#!][\w$.-]+\s*='
# Protobuf has no mark. This is the field ir_version, and the key of one that may follow it.
_ONNX = rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"

FORMATS = (
    Format(
        name="a TOSA flatbuffer",
        suffixes=(".tosa", ".fb", ".bin", ""),
        recognises=_lazy("formats.tosa_file", "is_binary"),
        reader=_lazy("formats.tosa_file", "from_binary"),
        writer=_lazy("formats.tosa_file", "to_binary"),
        options=("assume_version", "external_data"),
    ),
    Format(
        name="JSON",
        suffixes=(".json",),
        recognises=lambda data: _start_of_text(data).startswith("{"),
        reader=_lazy("formats.tosa_file", "from_json"),
        writer=_lazy("formats.tosa_file", "to_json"),
        options=("assume_version",),
    ),
    Format(
        name="MLIR text",
        suffixes=(".mlir",),
        recognises=lambda data: bool(re.match(_MLIR, _start_of_text(data))),
        reader=_lazy("formats.mlir.reader", "from_bytes"),
        writer=_lazy("formats.mlir.writer", "to_chunks"),
        options=("assume_version", "entry", "mlir_version"),
    ),
    Format(
        name="MLIR bytecode",
        suffixes=(".mlirbc",),
        recognises=lambda data: data.startswith(b"ML\xefR"),
        reader=_lazy("formats.mlir.bytecode", "from_bytecode"),
        writer=None,
        options=("assume_version", "entry"),
    ),
    Format(
        name="TensorFlow Lite",
        suffixes=(".tflite",),
        recognises=lambda data: data[4:8] == b"TFL3",
        reader=_lazy("importers.tflite", "from_bytes"),
        writer=None,
        options=("entry",),
    ),
    Format(
        name="ONNX",
        suffixes=(".onnx",),
        recognises=lambda data: bool(re.match(_ONNX, data[:3])),
        reader=_lazy("importers.onnx", "from_bytes"),
        writer=None,
        options=("shapes",),
        takes_path=True,
    ),
)


def format_of_contents(data: bytes) -> Format:
    if not data:
        raise FileError("not a TOSA graph: it is empty")
    found = next((row for row in FORMATS if row.recognises(data)), None)
    if found is not FORMATS[0]:  # the others' tests are loose enough to claim such a file
        _lazy("importers.unread", "refuse_unread")(data)
    if found:
        return found
    raise FileError(f"not a TOSA graph: it is not {_one_of([row.name for row in FORMATS])}")


def format_to_write(path: Path) -> Format:
    """The format that a file's name promises, which has a writer."""
    suffix, written = format_suffix(path), [row for row in FORMATS if row.writer]
    for row in written:
        if suffix in row.suffixes:
            return row
    choices = _one_of([row.suffixes[0] for row in written])
    raise FileError(f"cannot write {path}: graphs are not written as {suffix}; use {choices}")


def _one_of(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"
