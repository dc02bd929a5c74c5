"""A backend that is a rewrite of MLIR, followed by our own evaluation of what comes back."""

from dataclasses import dataclass
from functools import partial

from tosa_ref.conformance.backends.base import Reply, ReplyKind
from tosa_ref.conformance.backends.command import split_command
from tosa_ref.conformance.backends.syntax import mlir_version_of
from tosa_ref.conformance.backends.toolchain import (
    MLIR_FILE,
    Steps,
    Stopped,
    Toolchain,
    all_but,
    check_ending,
    is_diagnosed,
    mlir_of,
    new_steps,
    trivial_test,
)
from tosa_ref.conformance.settings import TIMEOUT, Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import (
    IllegalGraphError,
    InputError,
    LimitError,
    TosaError,
    UnpredictableError,
    UnsupportedError,
    printable,
)
from tosa_ref.graph import Graph, Tensor
from tosa_ref.graph_file import load
from tosa_ref.workers.processes import telling_line

_GENERIC = "--mlir-print-op-generic"
_GROWTH = 4  # of the text, besides the room below
_ROOM = 64 << 20  # for the constants that folding makes


@dataclass
class PassBackend(Toolchain):
    words: list[str]
    version: int | None  # of the syntax that it reads
    validates: bool

    @classmethod
    def parse(cls, command: str, settings: Settings, validates: bool) -> "PassBackend":
        words = split_command(command, "pass", "A pass is a command such as 'iree-opt --cse'.")
        version = mlir_version_of(words, settings.timeout)
        if version and _takes_generic_flag(words, version, settings.timeout):
            words.append(_GENERIC)  # MLIR 21's own form of cond_if leaves out the arguments
        backend = cls(command, settings, words, version, validates or "tosa-validate" in command)
        backend.claims = all_but() if version else None  # MLIR 21 is older than TOSA 1.1
        return backend

    @property
    def arguments(self) -> list[str]:
        return ["--pass", self.name]

    def run(self, test: TestCase, timeout: float = TIMEOUT) -> Reply:
        if _is_negative(test) and not self.validates:
            reason = "a pass need not reject an illegal graph; --kind negative asks it to"
            return Reply(ReplyKind.UNCLAIMED, reason)
        return super().run(test, timeout)

    def execute(self, test: TestCase, steps: Steps) -> Reply:
        printed = self._rewrite(mlir_of(test.graph, self.version), steps)
        if _is_negative(test):
            # The pass accepted it, so we must not reject it for the pass.
            return Reply(ReplyKind.RAN)
        rewritten = _read(printed)
        _check_interface(test.graph, rewritten)
        return self._evaluate(test, rewritten)

    def attachments(self, test: TestCase) -> dict[str, bytes]:
        heading = f"// repeat: {printable(self.name)} < {MLIR_FILE}\n"
        return {MLIR_FILE: heading.encode() + mlir_of(test.graph, self.version)}

    def _rewrite(self, text: bytes, steps: Steps) -> bytes:
        attempt = partial(steps.attempt, stdin=text, most_output=_GROWTH * len(text) + _ROOM)
        ending = attempt(self.words)
        # MLIR's verifier says the same of what goes into a pass as of what comes out.
        if is_diagnosed(ending) and attempt([*self.words, "--verify-each=false"]).code == 0:
            reason = f"its result fails MLIR's verifier: {telling_line(ending.log)}"
            raise Stopped(ReplyKind.INVALID_IR, reason, ending.log)
        check_ending(ending, self.words[0], validates=True)
        if not ending.output.strip():
            raise Stopped(ReplyKind.BAD_OUTPUT, "printed nothing on stdout", ending.log)
        return ending.output

    def _evaluate(self, test: TestCase, rewritten: Graph) -> Reply:
        """Inputs and outputs correspond by position, as a pass need not keep their names."""
        inputs = [test.inputs[name] for name in test.graph.main.inputs]
        try:
            results = self.settings.for_any_graph().traverser(rewritten).run(inputs)
        except IllegalGraphError as error:
            raise _blame(ReplyKind.ILLEGAL_IR, "is illegal TOSA", error) from None
        except UnpredictableError as error:
            raise _blame(ReplyKind.ILLEGAL_IR, "is unpredictable", error) from None
        except InputError as error:
            raise _blame(ReplyKind.CHANGED_INTERFACE, "refuses the inputs", error) from None
        except TosaError as error:
            raise _blame(ReplyKind.UNTRANSLATED, "is more than we can run", error) from None
        names = zip(test.graph.main.outputs, rewritten.main.outputs, strict=True)
        return Reply(ReplyKind.RAN, results={old: results[new] for old, new in names})


def _is_negative(test: TestCase) -> bool:
    return bool(test.source and test.source.expected_failure)


def _takes_generic_flag(words: list[str], version: int, timeout: float) -> bool:
    """A script around mlir-opt may not."""
    with new_steps(timeout) as steps:
        text = mlir_of(trivial_test().graph, version)
        ending = steps.attempt([*words, _GENERIC], stdin=text, most_output=_ROOM)
    return ending.code == 0 and b'"builtin.module"' in ending.output


def _read(printed: bytes) -> Graph:
    try:
        return load(printed)
    except (UnsupportedError, LimitError) as error:
        raise _blame(ReplyKind.UNTRANSLATED, "is more than we can run", error) from None
    except TosaError as error:
        raise _blame(ReplyKind.INVALID_IR, "cannot be read", error) from None


def _check_interface(before: Graph, after: Graph) -> None:
    for role, old, new in (
        ("inputs", before.inputs, after.inputs),
        ("outputs", before.outputs, after.outputs),
    ):
        if len(old) != len(new) or not all(map(_stands_for, old, new)):
            was = ", ".join(tensor.type for tensor in old)
            now = ", ".join("u" * tensor.unsigned + tensor.type for tensor in new)
            reason = f"the {role} were ({was}), and are now ({now})"
            raise Stopped(ReplyKind.CHANGED_INTERFACE, reason)


def _stands_for(old: Tensor, new: Tensor) -> bool:
    """A pass may work out the sizes that were left open. It is given only signless integers."""
    return old.dtype is new.dtype and old.admits(new.shape) and not new.unsigned


def _blame(kind: ReplyKind, finding: str, error: TosaError) -> Stopped:
    reason = f"its result {finding}: {error}"
    return Stopped(kind, reason, log=reason)  # `fuzz` tells failures apart by their logs
