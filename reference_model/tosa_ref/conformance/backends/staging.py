"""A test as files for a backend: a temporary copy, which does not show the answers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tosa_ref.conformance.testcase import GRAPH, TestCase
from tosa_ref.errors import FileError
from tosa_ref.formats.desc import DESCRIPTOR
from tosa_ref.formats.files import real_path
from tosa_ref.formats.npy import tensor_files
from tosa_ref.workers.processes import scratch

_TELLING_KEYS = {"expected_failure", "expected_failure_desc", "test_details"}


class Staged(NamedTuple):
    desc: Path
    graph: Path
    inputs: list[Path]  # in the graph's order
    output_dir: Path  # empty
    outputs: dict[str, Path]  # where desc.json asks for the results, in the graph's order
    candidates: dict[str, list[Path]]  # where they may be

    def results(self) -> dict[str, Path]:
        """Where they are."""
        return {n: next(filter(os.path.exists, c), c[0]) for n, c in self.candidates.items()}


def result_paths(test: TestCase, output_dir: Path) -> dict[str, list[Path]]:
    """Where each result may be: first, where desc.json asks for it.

    A backend that did not read desc.json knows only the tensors' names.
    """
    main, files = test.graph.main, _unambiguous(test).file_names()[1]
    for file in files.values():
        if not real_path(output_dir / file).is_relative_to(real_path(output_dir)):
            raise FileError(f"the ofm_file {file!r} is outside its folder")
    paths = {name: [output_dir / files[name]] for name in (*main.outputs, *files)}
    for name, file in tensor_files(main.outputs, main.tensors).items():
        paths[name].append(output_dir / file)
    taken = {path for each in paths.values() for path in each}
    for name, each in paths.items():
        if (plain := output_dir / f"{name}.npy").parent == output_dir:
            each += {plain} - taken
    return paths


@contextmanager
def staged(test: TestCase) -> Iterator[Staged]:
    test = _unambiguous(test)
    with scratch() as temporary:
        folder, output_dir = Path(temporary, "test"), Path(temporary, "results")
        candidates = result_paths(test, output_dir)
        outputs = {name: paths[0] for name, paths in candidates.items()}
        try:
            for made in {folder, output_dir, *(path.parent for path in outputs.values())}:
                made.mkdir(parents=True, exist_ok=True)
            for name, chunks in replace(test, expected={}, fields=_fields(test)).files().items():
                with (folder / name).open("wb") as stream:
                    stream.writelines(chunks)
        except OSError as error:
            raise FileError(f"cannot write to the temporary folder: {error.strerror}") from None
        paths = [folder / file for file in test.file_names()[0].values()]
        yield Staged(folder / DESCRIPTOR, folder / GRAPH, paths, output_dir, outputs, candidates)


def _unambiguous(test: TestCase) -> TestCase:
    main = test.graph.main
    by_name = tensor_files(main.outputs, main.tensors)
    if test.source and _are_ambiguous(test.source.outputs, by_name):
        return replace(test, source=test.source._replace(outputs=by_name))
    return test


def _are_ambiguous(stated: dict[str, str], by_name: dict[str, str]) -> bool:
    """Whether one file could be meant for two outputs."""
    meanings = {(file.casefold(), name) for name, file in (*stated.items(), *by_name.items())}
    return len(dict(meanings)) < len(meanings)


def _fields(test: TestCase) -> dict[str, Any]:
    fields = {key: value for key, value in test.fields.items() if key not in _TELLING_KEYS}
    if files := fields.get("variable_file"):  # a backend writes these, beside desc.json
        fields["variable_file"] = [Path(file).name for file in files]
    return fields
