"""Finding the tests of a suite, and choosing among them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

from tosa_ref.conformance.check.labels import operators_in
from tosa_ref.conformance.suite_index import INDEX, read_index
from tosa_ref.errors import FileError, InputError, TosaError, listing
from tosa_ref.formats.desc import DESCRIPTOR, Descriptor, read_descriptor
from tosa_ref.formats.files import PathLike, file_identity
from tosa_ref.ops import operator_names


class SuiteEntry(NamedTuple):
    name: str  # its folder's path from the root of the suite, with forward slashes
    desc: Path
    descriptor: Descriptor | None = None  # if it has been read already

    def read(self) -> Descriptor:
        if not self.descriptor and not os.path.lexists(self.desc):
            raise FileError(f"it is missing, though {INDEX} lists it; generate the suite again")
        return self.descriptor or read_descriptor(self.desc)


def find_tests(suite: PathLike) -> list[SuiteEntry]:
    """Every folder with a desc.json, in order of name. The suite may be a single test.

    A test that a suite.json lists is among them even if it is gone, so that it is reported.
    """
    root = Path(suite).absolute()
    if root.is_file():
        return [SuiteEntry(root.parent.resolve().name, root)]
    names, real = set(_folders(str(root))), root.resolve()
    if "" not in names:  # it may be one operator's folder in a generated suite
        listed = (path.partition("/") for path in read_index(real.parent) or ())
        names.update(name for folder, _, name in listed if folder == real.name)
    if not names:
        raise InputError(f"there is no {DESCRIPTOR} under {suite}; `tosa-ref generate` makes tests")
    own = "." if real.name in names else real.name  # no two tests may share a name
    return sorted(SuiteEntry(name or own, root / name / DESCRIPTOR) for name in names)


def _folders(root: str) -> Iterator[str]:
    def fail(error: OSError) -> NoReturn:
        raise FileError(f"cannot read {error.filename}: {error.strerror}")

    seen = set()
    for folder, children, files in os.walk(root, onerror=fail, followlinks=True):
        if (identity := file_identity(Path(folder))) in seen:  # links may form a loop
            children.clear()
            continue
        seen.add(identity)
        children[:] = sorted(name for name in children if not name.startswith("."))
        name = folder[len(root) :].replace(os.sep, "/").lstrip("/")
        if DESCRIPTOR in files:
            yield name
        if INDEX in files:
            yield from (f"{name}/{path}".lstrip("/") for path in read_index(Path(folder)) or ())


def wildcard(pattern: str) -> str:
    """A regular expression for a pattern in which only * and ? are special."""
    expression = re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", ".")
    return f"(?s:{expression})"


@dataclass(frozen=True)
class Selection:
    """Patterns match any part of a name. What is left empty leaves nothing out."""

    patterns: Iterable[str] = ()
    excluded: Iterable[str] = ()
    operators: Iterable[str] = ()
    kind: str | None = None  # "positive" or "negative"
    shard: tuple[int, int] = (1, 1)

    def choose(self, tests: list[SuiteEntry]) -> list[SuiteEntry]:
        """Raises InputError if that leaves nothing, or if the suite lacks what was asked for."""
        return self.share(self.matching(tests), len(tests))

    def matching(self, tests: list[SuiteEntry]) -> list[SuiteEntry]:
        """What all the shards have between them."""
        total = len(tests)
        for pattern in self.patterns:
            if not any(map(_searcher([pattern], ""), (test.name for test in tests))):
                raise InputError(f"no test is selected by {pattern!r}, of the suite's {total}")
        if self.operators or self.kind:
            tests = self._by_contents(tests)
        wanted, unwanted = _searcher(self.patterns, ""), _searcher(self.excluded, "(?!)")
        return [test for test in tests if wanted(test.name) and not unwanted(test.name)]

    def share(self, chosen: list[SuiteEntry], total: int) -> list[SuiteEntry]:
        """This shard's part of what was chosen from a suite of `total` tests."""
        index, count = self.shard
        if not chosen[index - 1 :: count]:
            why = f"shard {index}/{count} gets none of {len(chosen)}" if chosen else "none matches"
            raise InputError(f"no test is selected: the suite has {total}, and {why}")
        return chosen[index - 1 :: count]

    def _by_contents(self, tests: list[SuiteEntry]) -> list[SuiteEntry]:
        operators, found, chosen = set(operator_names(self.operators)), set[str](), []
        for test in tests:
            try:
                descriptor = test.read()
                kind = "negative" if descriptor.expected_failure else "positive"
                found |= (own := operators_in(descriptor) if operators else set())
                if self.kind in (None, kind) and (not operators or own & operators):
                    chosen.append(test._replace(descriptor=descriptor))
            except TosaError:
                chosen.append(test)  # so that a damaged test is reported
        if absent := sorted(operators - found):
            raise InputError(f"no test is selected for {listing(absent)}: the suite has none")
        return chosen


def _searcher(patterns: Iterable[str], otherwise: str) -> Callable[[str], object]:
    return re.compile("|".join(map(wildcard, patterns)) or otherwise, re.IGNORECASE).search
