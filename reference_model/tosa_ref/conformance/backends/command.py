"""A backend that is a program."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

from tosa_ref.conformance.backends.base import Backend, BackendError, Reply
from tosa_ref.conformance.backends.staging import Staged, staged
from tosa_ref.conformance.settings import TIMEOUT
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.workers.processes import Ending, run_process

PLACEHOLDERS = ("desc", "graph", "inputs", "outputs", "output_dir")

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w-]+)\}")
_SHELL_SYNTAX = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1"}


@dataclass
class CommandBackend(Backend):
    name: str
    words: list[str]
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, template: str, advice: str = "") -> "CommandBackend":
        words = split_command(template, "backend", advice)
        for name in _PLACEHOLDER.findall(template):  # other braces may be the program's own
            if name not in PLACEHOLDERS and (meant := get_close_matches(name, PLACEHOLDERS)):
                raise BackendError(f"there is no placeholder {{{name}}}; is it {{{meant[0]}}}?")
        return cls(template, words)

    def run(self, test: TestCase, timeout: float = TIMEOUT) -> Reply:
        with staged(test) as files:
            ending = run_program(list(self._arguments(files)), timeout, self.env)
            return Reply.of_ending(ending).with_files(files.results(), test.graph.main.tensors)

    def _arguments(self, files: Staged) -> Iterator[str]:
        """A word with {inputs} or {outputs} is repeated for each, as --input={inputs} needs."""
        paths = {"desc": files.desc, "graph": files.graph, "output_dir": files.output_dir}
        lists = {"inputs": files.inputs, "outputs": list(files.outputs.values())}
        for word in self.words:
            keys = [key for key in lists if f"{{{key}}}" in word]
            for each in product(*(lists[key] for key in keys)):
                yield _fill(word, paths | dict(zip(keys, each, strict=True)))


def split_command(text: str, role: str, advice: str) -> list[str]:
    """The words of a user's command. `advice` is for one whose program does not exist."""
    try:  # a backslash separates folders on Windows
        words = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        raise BackendError(f"cannot split the {role}'s command: {error}") from None
    program = os.path.expanduser(words[0] if words else "")  # noqa: PTH111
    if not shutil.which(program):
        raise BackendError(f"there is no program {program!r}. {_mistake(program, role) or advice}")
    if syntax := sorted(_SHELL_SYNTAX.intersection(words)):
        raise BackendError(
            f"the {role} runs without a shell, so {syntax[0]} would be an argument. "
            "Put the command in a script."
        )
    return [program, *words[1:]]


def _mistake(program: str, role: str) -> str:
    if re.match(r"\w+=", program):
        return f"The {role} runs without a shell, so put `env` before a variable."
    if os.path.isfile(program):  # noqa: PTH113
        return "That file needs an interpreter before it, or ./ and permission to execute."
    return ""


def _fill(word: str, values: dict[str, Path]) -> str:
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), word)


def run_program(arguments: list[str], timeout: float, env: dict[str, str], **pipes: Any) -> Ending:
    try:
        return run_process(arguments, timeout, env, **pipes)
    except OSError as error:
        raise BackendError(f"cannot start {arguments[0]}: {error.strerror}") from None
