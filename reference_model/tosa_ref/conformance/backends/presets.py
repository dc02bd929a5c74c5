"""The backends that have a name: arm, iree and self."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tosa_ref.conformance.backends.base import Backend, BackendError
from tosa_ref.conformance.backends.command import CommandBackend
from tosa_ref.conformance.backends.function import IsolatedBackend
from tosa_ref.conformance.backends.iree import IreeBackend
from tosa_ref.ops import OperatorTable, operator_table
from tosa_ref.target import Target


class Setup(NamedTuple):
    """What a preset is told, since the user cannot put it in a command."""

    level: str = "8K"
    operators: Callable[[], OperatorTable] = operator_table
    parallel: bool = False  # several runs share the cores

    def traverser_options(self) -> dict[str, Any]:
        return {"target": Target(level=self.level), "operators": self.operators()}


def find_program(name: str, setting: str, package: str, inside: str) -> str:
    """A program in the environment or folder that `setting` names, or else ours, or on PATH.

    pip installs a launcher that takes longer than most tests, so look `inside` the package.
    """
    if chosen := os.environ.get(setting):
        root = Path(chosen).expanduser().absolute()
        scripts = sysconfig.get_path("scripts", "venv", {"base": str(root)})
        folders = [str(root.parent) if root.is_file() else scripts, str(root)]
    else:
        folders = [os.environ.get("PATH", ""), sysconfig.get_path("scripts")]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        where = f"in {chosen}, which {setting} names" if chosen else "on PATH"
        raise BackendError(
            f"there is no {name} {where}. `pip install {package}`, or set {setting} to the "
            "virtual environment or folder that has it."
        )
    prefix = Path(found).resolve().parent.parent
    return str(
        next(prefix.glob(f"lib*/python*/*-packages/{inside}/{name}"), Path(found).absolute())
    )


def _arms(name: str) -> str:
    return find_program(name, "TOSA_REF_ARM", "tosa-tools", "tosa_tools/bin")


def arm(setup: Setup) -> Backend:
    model = _arms("tosa_reference_model")
    words = [model, "--test_desc", "{desc}", "--output_dir", "{output_dir}"]
    if (schema := Path(model).with_name("tosa.fbs")).exists():  # it reads JSON graphs with this
        words += ["--operator_fbs", str(schema)]
    if setup.level.lower() == "none":
        words += ["--tosa_level", "NONE"]
    env = {"TOSA_MODEL_NO_BACKTRACE": "1"}
    if setup.parallel:  # its OpenMP threads would spin on cores that other runs need
        env["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", "1")
    return CommandBackend("arm", words, env)


def iree(setup: Setup) -> Backend:
    setting = "TOSA_REF_IREE"
    return IreeBackend(
        _arms("tosa-translate"),
        find_program("iree-compile", setting, "iree-base-compiler", "iree/compiler/_mlir_libs"),
        find_program("iree-run-module", setting, "iree-base-runtime", "iree/_runtime_libs"),
    )


def ourselves(setup: Setup) -> Backend:
    return IsolatedBackend(
        "self", "tosa_ref:run", str(Path(__file__).parents[3]), setup.traverser_options
    )


PRESETS: dict[str, Callable[[Setup], Backend]] = {"arm": arm, "iree": iree, "self": ourselves}
