"""Two ways to run `tosa-ref`: quickly, in this process, or as users do."""

import contextlib
import io
import subprocess
import sys
from typing import NamedTuple

from tosa_ref_cli.main import command as tosa_ref_command
from tosa_ref_cli.main import execute

COMMAND = [sys.executable, "-m", "tosa_ref_cli"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = execute(tosa_ref_command, [str(argument) for argument in arguments], "tosa-ref")
    return Outcome(code, out.getvalue(), err.getvalue())


def process(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run([*COMMAND, *map(str, arguments)], text=True, timeout=60, **streams)
    return Outcome(done.returncode, done.stdout, done.stderr)


def contents(folder):
    """Every file under a folder, to show that a command changed none and added none."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
