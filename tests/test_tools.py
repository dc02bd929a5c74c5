import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / "tools"


@pytest.mark.parametrize("generator", sorted(path.stem for path in TOOLS.glob("generate_*.py")))
def test_generated_files_are_current(generator):
    files = import_module(f"tools.{generator}").generated_files()
    assert files
    for path, text in files.items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make schema`"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_fuzzing_the_readers_finds_no_fault():
    command = [sys.executable, TOOLS / "fuzz_readers.py", "--count", "1000", "--seed", "0"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = {line.split()[1] for line in done.stdout.splitlines()}
    assert outcomes >= {"valid", "FileError", "IllegalGraphError", "InputError"}
