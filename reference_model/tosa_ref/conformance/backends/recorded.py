"""A backend that has run already: a simulator or a board left its results in a folder."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tosa_ref.conformance.backends.base import Backend, BackendError, Reply, ReplyKind
from tosa_ref.conformance.backends.staging import result_paths
from tosa_ref.conformance.settings import TIMEOUT, Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import ExitCode, FileError, TosaError
from tosa_ref.formats.files import PathLike, decode_text, reading, real_path
from tosa_ref.formats.tensor_file import existing_file
from tosa_ref.graph import Tensor
from tosa_ref.workers.processes import Ending

EXIT_CODE = "exit_code.txt"  # what a command would have exited with; 0 if there is no such file


@dataclass
class RecordedBackend(Backend):
    name: str  # the folder of all the results
    suite: Path  # absolute, as the folders of its tests are
    root: Path  # the test in `suite`/NAME has its results in `root`/NAME
    own: Path  # where the results are if `suite` is itself a test
    settings: Settings
    is_live = False

    @classmethod
    def of(
        cls, results: PathLike, suite: PathLike, names: Sequence[str], settings: Settings
    ) -> "RecordedBackend":
        """`names` are those of all the tests in `suite`."""
        if not Path(results).is_dir():
            raise BackendError(f"cannot read the results in {results}: it is not a folder")
        path = Path(suite).absolute()
        folder = path.parent if path.is_file() else path
        real = real_path(folder)
        if list(names) == [real.name] and not (folder / real.name).is_dir():  # one test
            root = _root(Path(results), real.parent, names)
            own = root / real.name if (root / real.name).is_dir() else root
        else:
            root = _root(Path(results), real, names)
            own = root if "." in names else root / real.name
        return cls(os.fspath(results), folder, root, own, settings.for_any_graph())

    @property
    def arguments(self) -> list[str]:
        return ["--results", self.name]

    def run(self, test: TestCase, timeout: float = TIMEOUT) -> Reply:
        if not (test.source and test.source.folder.is_relative_to(self.suite)):
            return Reply(ReplyKind.ABSENT, "it is not a test of the suite")
        within = test.source.folder.relative_to(self.suite)
        folder = self.root / within if within.parts else self.own
        candidates = result_paths(test, folder)
        try:
            code = _exit_code(folder / EXIT_CODE)
            found = {name: existing_file(*paths) for name, paths in candidates.items()}
        except FileError as error:
            return Reply(ReplyKind.BAD_OUTPUT, error.message)
        if code is None and not any(found.values()):
            return Reply(ReplyKind.ABSENT, f"there is no result in {folder}")
        if code == ExitCode.WRONG and any(found.values()):  # one may be left from an earlier run
            reason = f"{folder} has results, though its {EXIT_CODE} rejects the graph; remove one"
            return Reply(ReplyKind.BAD_OUTPUT, reason)
        files = {name: found[name] or paths[0] for name, paths in candidates.items()}
        return Reply.of_ending(Ending(code or 0, "")).with_files(files, self._tensors(test))

    def _tensors(self, test: TestCase) -> dict[str, Tensor]:
        """With the shapes that the inputs lead to, as a raw file has none of its own."""
        main = test.graph.main
        if any(main.tensors[name].is_dynamic for name in main.outputs if name in main.tensors):
            with suppress(TosaError):
                traverser = self.settings.traverser(test.graph)
                traverser.bind(test.inputs)
                return traverser.program.tensors
        return main.tensors


def _root(results: Path, suite: Path, names: Sequence[str]) -> Path:
    """If `suite` is only a part of what was run, such as add/, its results are in a subfolder."""
    roots = (results.joinpath(*suite.parts[start:]) for start in range(len(suite.parts), 0, -1))
    return next((r for r in roots if any(os.path.isdir(r / n) for n in names)), results)  # noqa: PTH112


def _exit_code(path: Path) -> int | None:
    if not path.is_file():
        return None
    with reading(path) as data:
        if not re.fullmatch(r"-?[0-9]{1,10}", text := decode_text(data).strip()):
            raise FileError(f"should hold one number, not {text!r:.40}")
        return int(text)
