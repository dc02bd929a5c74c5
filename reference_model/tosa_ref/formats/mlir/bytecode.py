"""MLIR's bytecode. Each dialect encodes its part in its own way, so an MLIR tool prints it."""

import subprocess

from tosa_ref.errors import FileError, UnsupportedError, printable
from tosa_ref.formats.mlir.reader import from_bytes
from tosa_ref.graph import Graph
from tosa_ref.workers.processes import installed_tool

TOOLS = ("iree-opt", "tosa-opt", "torch-mlir-opt", "mlir-opt")
TIMEOUT = 300  # seconds

_FLAGS = ("--mlir-print-op-generic", "--mlir-print-debuginfo", "--allow-unregistered-dialect")


def from_bytecode(
    data: bytes, entry: str | None = None, assume_version: str | None = None
) -> Graph:
    return from_bytes(_printed(data), entry)


def _printed(data: bytes) -> bytes:
    """The text from the first tool that can read `data`: one release refuses another's."""
    installed = {name: path for name in TOOLS if (path := installed_tool(name))}
    if not installed:
        raise UnsupportedError(
            f"is MLIR bytecode, which needs one of {', '.join(TOOLS)} on PATH. `pip install "
            "iree-base-compiler` brings the first. Or have the producer write text"
        )
    failures = []
    for name, path in installed.items():
        try:
            done = subprocess.run([path, *_FLAGS], input=data, capture_output=True, timeout=TIMEOUT)
        except (OSError, subprocess.TimeoutExpired) as error:
            failures.append(f"{name}: {error}")
            continue
        if done.returncode == 0:
            return done.stdout
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        failures.append(f"{name}: {printable(said[:200]) or f'exit code {done.returncode}'}")
    raise FileError(
        f"is MLIR bytecode that no installed tool reads ({'; '.join(failures)}). Print it as text "
        "with the tool that wrote it"
    )
