"""The plug-in through which Arm's test runner tests us."""

import subprocess
from pathlib import Path
from typing import Any

from tosa_tools.runner.tosa_test_runner import TosaTestRunner

from tosa_ref.errors import TosaError
from tosa_ref.evaluation.file_run import Job, write
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.formats.desc import read_descriptor
from tosa_ref.graph_file import load
from tosa_ref.target import Target


class TosaSUTRunner(TosaTestRunner):  # type: ignore[misc]
    """Runs in the runner's process, or with `--sut-module-args tosa_ref.arm:PATH`, that command."""

    def runTestGraph(self) -> tuple[Any, str]:
        descriptor, level = Path(self.descFile), self.args.tosa_level or "8K"
        if self.runnerArgs:
            command = [*self.runnerArgs, "--test_desc", str(descriptor), "--level", level]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            code = done.returncode if done.returncode in (0, 1, 2) else TosaError.exit_code
            return self.TosaGraphResult(code), done.stderr
        try:
            job = Job.from_descriptor(read_descriptor(descriptor), descriptor.parent)
            traverser = SubgraphTraverser(load(job.graph), target=Target(level=level))
            write(job.evaluate(traverser, job.read_inputs(traverser)))
        except TosaError as error:
            return self.TosaGraphResult(error.exit_code), f"{error.label}: {error}"
        return self.TosaGraphResult(0), ""
