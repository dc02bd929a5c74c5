"""TensorFlow Lite. Arm's converter writes MLIR, in a process of its own since it can abort."""

import re
from collections import Counter
from pathlib import Path

from tosa_ref.errors import FileError, TosaError, UnsupportedError, printable
from tosa_ref.formats.mlir.parser import Parser
from tosa_ref.formats.mlir.reader import from_text
from tosa_ref.formats.mlir.source import Source
from tosa_ref.graph import Graph
from tosa_ref.workers.processes import installed_tool, run_process, scratch, telling_line

CONVERTER = "tosa-converter-for-tflite"
TIMEOUT = 600  # seconds

_NOWHERE = "<stdin>"  # the location of what stands for no tensor of the model
# These only feed an operator that was left.
_OPERANDS = ("tfl.no_value", "tfl.pseudo_const", "tfl.pseudo_qconst")


def from_bytes(data: bytes, entry: str | None = None) -> Graph:
    """The user never sees the MLIR, so nothing that is said or kept refers to its lines."""
    text = _converted(data)
    if 'operator_name = "ethos-u"' in text:
        raise UnsupportedError("is compiled for an Ethos-U. Use the file that Vela was given")
    try:
        graph = from_text(text, entry)
    except TosaError as error:
        if isinstance(error, UnsupportedError) and (names := _unconverted(text)):
            message = f"{CONVERTER} has no TOSA for {names}. Export the model without them"
            raise UnsupportedError(message) from None
        error.message = re.sub(r"^line \d+, column \d+:", "as converted to MLIR,", error.message)
        raise
    for operator in graph.operators():
        operator.position = ""
        if operator.location.startswith(_NOWHERE):
            operator.location = ""
    return graph


def _converted(data: bytes) -> str:
    if not (tool := installed_tool(CONVERTER)):
        raise UnsupportedError(
            f"is a TensorFlow Lite model, which needs {CONVERTER}: pip install 'tosa-ref[tflite]'"
        )
    with scratch() as folder:
        source, result = Path(folder, "model.tflite"), Path(folder, "model.mlir")
        command = [tool, "--text", "--emit-debug-info", "-o", str(result)]
        try:
            source.write_bytes(data)
            with source.open("rb") as stdin:  # a path would get into the locations
                ending = run_process(command, TIMEOUT, {}, stdin)
            if ending.code == 0:
                return result.read_text(encoding="utf-8")
        except OSError as error:
            raise FileError(f"cannot run {CONVERTER}: {error}") from None
    said = re.search(r"\berror: (.{1,300})", ending.log)
    reason = printable(said[1] if said else telling_line(ending.log))
    raise FileError(f"{CONVERTER} failed ({ending}): {reason}")


def _unconverted(text: str) -> str:
    """The operators that the converter left as they were. It does not count that as a failure."""
    names = (
        inner.name for outer in Parser(Source(text)).file().operations for inner in outer.walk()
    )
    left = Counter(name for name in names if name.startswith("tfl.") and name not in _OPERANDS)
    return ", ".join(
        name.removeprefix("tfl.").upper() + f" ({count} times)" * (count > 1)
        for name, count in left.items()
    )
