"""A test as a folder with a file for each tensor, and its entry in the manifest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.conformance.export.bundle import Bundle, Output, digest
from tosa_ref.conformance.export.limits import Limits
from tosa_ref.conformance.judge.verdict import json_value
from tosa_ref.conformance.testcase import EXPECTED, GRAPH
from tosa_ref.dtypes import INT8, INT64, Array, DType
from tosa_ref.formats.files import Chunks, file_names
from tosa_ref.formats.mlir.writer import to_chunks
from tosa_ref.formats.npy import npy_chunks
from tosa_ref.formats.raw import hex_chunks, raw_chunks
from tosa_ref.graph import Operator, Tensor

Entry = dict[str, Any]
Encoder = Callable[[Array, DType], Chunks]


class Exported(NamedTuple):
    entry: Entry
    files: dict[str, Chunks]  # by path from the root of the export


def raw_files(bundle: Bundle) -> Exported:
    return _Folder(bundle, ".bin", raw_chunks).fill(GRAPH, [bundle.test.graph_bytes()])


def hex_files(bundle: Bundle) -> Exported:
    return _Folder(bundle, ".hex", hex_chunks).fill(GRAPH, [bundle.test.graph_bytes()])


def mlir_files(bundle: Bundle, mlir_version: int | None = None) -> Exported:
    folder = _Folder(bundle, ".npy", lambda values, _: npy_chunks(values), has_constants=False)
    return folder.fill("test.mlir", to_chunks(bundle.test.graph, mlir_version))


@dataclass
class _Folder:
    bundle: Bundle
    suffix: str
    encode: Encoder
    has_constants: bool = True  # or they are only in the graph
    files: dict[str, Chunks] = field(default_factory=dict)
    _shared: dict[tuple[str, DType, bytes], str] = field(default_factory=dict)

    def fill(self, graph_name: str, graph: Chunks) -> Exported:
        bundle = self.bundle
        tensors = {name: self._tensor(tensor) for name, tensor in bundle.tensors.items()}
        names = [n for n, t in bundle.tensors.items() if t.value is not None and self.has_constants]
        for name, file in file_names([*bundle.inputs, *names], self.suffix).items():
            tensor = bundle.tensors[name]
            chunks = self.encode(np.asarray(tensor.value), tensor.dtype)
            tensors[name]["file"] = self._add(f"inputs/{file}", chunks)
        entry = {
            "graph": self._add(graph_name, graph),
            "tensors": tensors,
            "operators": list(map(_operator, bundle.operators)),
            "inputs": bundle.inputs,
            "outputs": list(map(self._output, bundle.outputs)),
            "limits": [
                {
                    "flushed": flushed,
                    "outputs": [
                        self._limits(i, *p) for p in zip(bundle.outputs, each, strict=True)
                    ],
                }
                for i, (flushed, each) in enumerate(bundle.limit_sets)
            ],
        }
        return Exported(entry, self.files)

    def _tensor(self, tensor: Tensor) -> Entry:
        entry = {
            "type": tensor.dtype.name,
            "shape": None if tensor.unranked else tensor.shape,
            "scales": self.bundle.scales.get(tensor.name),
            "variable": tensor.variable,
        }
        return {key: value for key, value in entry.items() if value is not None}

    def _output(self, output: Output) -> Entry:
        entry = {"name": output.name, "result": self._path(output.stem + self.suffix)}
        if output.expected is not None:
            entry["expected"] = self._of_output(f"{EXPECTED}/", output, output.expected)
        return entry

    def _limits(self, index: int, output: Output, limits: Limits) -> Entry:
        def file(kind: str, values: Array, dtype: DType | None = None) -> str:
            return self._of_output(f"limits/{kind}{index or ''}_", output, values, dtype)

        entry: Entry = {"low": file("low", limits.low), "high": file("high", limits.high)}
        if limits.special is not None:
            entry["special"] = file("special", limits.special, INT8)
        if limits.unsigned:
            entry["unsigned"] = True
        if statistics := limits.statistics:
            entry["statistics"] = statistics._asdict() | {
                "reference": file("reference", statistics.reference, INT64),
                "unit": file("unit", statistics.unit, INT64),
            }
        return entry

    def _of_output(
        self, prefix: str, output: Output, values: Array, dtype: DType | None = None
    ) -> str:
        """Equal arrays share a file, so an exact result is its own limits."""
        tensor = self.bundle.tensors[output.name]
        dtype, values = dtype or tensor.dtype, values.reshape(tensor.shape)
        if (key := (output.name, dtype, digest(values))) not in self._shared:
            stored = values if self.suffix == ".npy" else values.view(dtype.numpy)  # fp64 as bits
            chunks = self.encode(stored, dtype)
            self._shared[key] = self._add(prefix + output.stem + self.suffix, chunks)
        return self._shared[key]

    def _add(self, name: str, chunks: Chunks) -> str:
        self.files[path := self._path(name)] = chunks
        return path

    def _path(self, name: str) -> str:
        return f"{self.bundle.name}/{name}".removeprefix("./")


def _operator(operator: Operator) -> Entry:
    return {
        "op": operator.op,
        "inputs": operator.inputs,
        "outputs": operator.outputs,
        "attributes": {name: json_value(value) for name, value in operator.attributes.items()},
    }
