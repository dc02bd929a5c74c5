"""ONNX models, converted to TOSA 1.0. Nothing imports the `onnx` package until one is read."""

from importlib.util import find_spec
from pathlib import Path

from tosa_ref.errors import UnsupportedError
from tosa_ref.graph import Graph
from tosa_ref.importers import Shapes


def from_bytes(data: bytes, path: Path | None, shapes: Shapes | None = None) -> Graph:
    if not find_spec("onnx"):
        raise UnsupportedError("reading ONNX needs an extra: pip install 'tosa-ref[onnx]'")
    from tosa_ref.importers.onnx.conversion import convert
    from tosa_ref.importers.onnx.model_file import ModelFile

    return convert(ModelFile(data, path), shapes or {})
