"""Stand-ins for Arm's Python interfaces.

- `run` and `GraphStatus` are those of the binding `tosa_reference_model`.
- `install()` makes programs that import that binding, such as ExecuTorch, get this module.
- `--sut-module tosa_ref.arm` makes Arm's test runner test us.
"""

import sys
from typing import Any

from tosa_ref.arm.binding import GraphStatus, ThreadingPolicy, run

__all__ = ["GraphStatus", "ThreadingPolicy", "install", "run"]

_BINDING_NAMES = ("tosa_reference_model", "tosa_tools.tosa_reference_model")


def install() -> None:
    """From now on, importing Arm's binding in this process gives this module."""
    this = sys.modules[__name__]
    sys.modules.update(dict.fromkeys(_BINDING_NAMES, this))
    if package := sys.modules.get("tosa_tools"):
        vars(package)["tosa_reference_model"] = this


def __getattr__(name: str) -> Any:
    if name != "TosaSUTRunner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tosa_ref.arm.runner import TosaSUTRunner  # needs Arm's tools, which are asking for it

    return TosaSUTRunner
