"""A test, and the folder that holds one: a graph, its inputs, a desc.json and expected results."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tosa_ref.dtypes import DTYPES, Array
from tosa_ref.errors import FileError
from tosa_ref.evaluation.inputs import Inputs, as_array, by_name
from tosa_ref.evaluation.validation import declared_inputs
from tosa_ref.formats.desc import DESCRIPTOR, Descriptor
from tosa_ref.formats.files import Chunks, decode_text, parse_json, reading, write_files
from tosa_ref.formats.npy import npy_files, tensor_files
from tosa_ref.formats.tensor_file import read_tensors
from tosa_ref.graph import Graph
from tosa_ref.graph_file import load, to_bytes

EXPECTED = "expected"
GRAPH = "test.tosa"

Values = Mapping[str, Array]

_FILE_KEYS = {"tosa_file", "ifm_name", "ifm_file", "ofm_name", "ofm_file"}


@dataclass(frozen=True)
class TestCase:
    """The graph may be illegal."""

    __test__ = False  # pytest would collect it

    graph: Graph
    inputs: Values
    expected: Values = field(default_factory=dict)  # correct results, for any of the outputs
    fields: Mapping[str, Any] = field(default_factory=dict)  # of desc.json, but for file names
    data_set: int | None = None  # of Appendix A, if the generator drew the inputs from one
    source: Descriptor | None = None  # the files that it was read from

    @classmethod
    def of(cls, graph: Graph, inputs: Inputs) -> "TestCase":
        """From inputs as users give them: in a list, or by name."""
        named = by_name(declared_inputs(graph.main), inputs)
        return cls(graph, {name: as_array(name, value) for name, value in named.items()})

    @property
    def flatbuffer(self) -> Path | None:
        """The .tosa file that the graph was read from, if it was."""
        path = self.source.graph if self.source else None
        return path if path and path.suffix == ".tosa" and path.exists() else None

    def graph_bytes(self) -> bytes:
        """A stored flatbuffer stays as it is, with whatever it has that we would not write."""
        if path := self.flatbuffer:
            with reading(path) as data:
                return data
        return to_bytes(self.graph)

    def file_names(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those of the inputs, in the graph's order, and of every output."""
        main = self.graph.main
        names = dict.fromkeys([*(n for n in main.inputs if n in self.inputs), *self.inputs])
        inputs, stated = (
            tensor_files(names, main.tensors),
            self.source.outputs if self.source else {},
        )
        unnamed = [name for name in main.outputs if name not in stated]
        taken = [*inputs.values(), *stated.values()]
        return inputs, stated | tensor_files(unnamed, main.tensors, taken)

    def files(self) -> dict[str, Chunks]:
        """By name within its folder. desc.json, which makes the folder a test, is the last."""
        ifm, ofm = self.file_names()
        descriptor = {
            "tosa_file": GRAPH,
            "ifm_name": list(self.inputs),
            "ifm_file": [ifm[name] for name in self.inputs],
            "ofm_name": list(ofm),
            "ofm_file": list(ofm.values()),
            "expected_failure": False,
            **self.fields,
        }
        files: dict[str, Chunks] = {GRAPH: [self.graph_bytes()]}
        arrays = {Path(ifm[name]): np.asarray(value) for name, value in self.inputs.items()}
        arrays |= {Path(EXPECTED, ofm[name]): value for name, value in self.expected.items()}
        for path, array in arrays.items():
            files |= {part.as_posix(): chunks for part, chunks in npy_files(path, array).items()}
        files[DESCRIPTOR] = [json.dumps(descriptor, indent=1).encode() + b"\n"]
        return files

    def write(self, folder: Path) -> Path:
        """Returns its desc.json."""
        write_files({folder / name: chunks for name, chunks in self.files().items()})
        return folder / DESCRIPTOR

    @classmethod
    def read(cls, descriptor: Descriptor, graph: Graph | None = None) -> "TestCase":
        """`graph` is that of `read_graph`, if the caller has it already."""
        graph = graph or read_graph(descriptor)
        tensors, inputs = graph.main.tensors, dict[str, Array]()
        for name, stated in descriptor.inputs.items():
            path = _existing(stated, descriptor)
            is_json = path.suffix == ".json"
            inputs |= {name: _read_json(path)} if is_json else read_tensors({name: path}, tensors)
        answers = {n: descriptor.folder / EXPECTED / file for n, file in descriptor.outputs.items()}
        expected = read_tensors({n: path for n, path in answers.items() if path.exists()}, tensors)
        fields = {key: value for key, value in descriptor.fields.items() if key not in _FILE_KEYS}
        return cls(graph, inputs, expected, fields, source=descriptor)


def read_graph(descriptor: Descriptor) -> Graph:
    return load(_existing(descriptor.graph, descriptor))


def _existing(path: Path, descriptor: Descriptor) -> Path:
    """Arm's generator can write JSON in place of the files that desc.json names."""
    if path.exists():
        return path
    if (twin := path.parent / f"{path.stem}.json").exists():
        return twin
    meta = descriptor.fields.get("meta")
    if path != descriptor.graph and isinstance(meta, dict) and "data_gen" in meta:
        raise FileError(
            f"{path.name} is absent, and only Arm's library can make it from meta.data_gen. "
            "Generate the suite without --lazy-data-generation."
        )
    raise FileError(f"there is no {path}")


def _read_json(path: Path) -> Array:
    with reading(path) as data:
        fields = parse_json(decode_text(data))
        try:
            narrow = {dtype.storage: dtype for dtype in DTYPES.values()}.get(fields["type"])
            array = np.array(fields["data"], narrow.numpy if narrow else fields["type"])
            if array.dtype.kind in "OSUMm":
                raise TypeError
        except (KeyError, TypeError, ValueError, OverflowError):
            raise FileError("should have a NumPy `type`, and `data` of that type") from None
        return array
