"""A reference model for TOSA, the Tensor Operator Set Architecture.

graph = tosa_ref.load("model.tosa")
outputs = tosa_ref.run(graph, [x])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names are imported on first use, so that a command pays only for what it needs.
_EXPORTS = {
    "builder": ["Builder", "Value"],
    "comparison": ["compare"],
    "conformance.judge": ["CannotJudgeError", "Verdict", "verify"],
    "datasets": ["run_dataset"],
    "dtypes": ["DType"],
    "errors": [
        "FileError",
        "IllegalGraphError",
        "InputError",
        "LimitError",
        "TosaError",
        "UnpredictableError",
        "UnsupportedError",
    ],
    "graph_file": ["load", "save", "to_bytes"],
    "formats.mapping": ["mapped_files"],
    "formats.npy": ["read_npy", "write_npy"],
    "graph": ["Block", "Graph", "Operator", "Tensor"],
    "ops": ["operator_table"],
    "ops.custom": ["CustomOperator"],
    "ops.node": ["GraphNode"],
    "target": ["Target"],
    "evaluation.traverser": ["SubgraphTraverser", "run"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from tosa_ref.builder import Builder as Builder
    from tosa_ref.builder import Value as Value
    from tosa_ref.comparison import compare as compare
    from tosa_ref.conformance.judge import CannotJudgeError as CannotJudgeError
    from tosa_ref.conformance.judge import Verdict as Verdict
    from tosa_ref.conformance.judge import verify as verify
    from tosa_ref.datasets import run_dataset as run_dataset
    from tosa_ref.dtypes import DType as DType
    from tosa_ref.errors import FileError as FileError
    from tosa_ref.errors import IllegalGraphError as IllegalGraphError
    from tosa_ref.errors import InputError as InputError
    from tosa_ref.errors import LimitError as LimitError
    from tosa_ref.errors import TosaError as TosaError
    from tosa_ref.errors import UnpredictableError as UnpredictableError
    from tosa_ref.errors import UnsupportedError as UnsupportedError
    from tosa_ref.evaluation.traverser import SubgraphTraverser as SubgraphTraverser
    from tosa_ref.evaluation.traverser import run as run
    from tosa_ref.formats.mapping import mapped_files as mapped_files
    from tosa_ref.formats.npy import read_npy as read_npy
    from tosa_ref.formats.npy import write_npy as write_npy
    from tosa_ref.graph import Block as Block
    from tosa_ref.graph import Graph as Graph
    from tosa_ref.graph import Operator as Operator
    from tosa_ref.graph import Tensor as Tensor
    from tosa_ref.graph_file import load as load
    from tosa_ref.graph_file import save as save
    from tosa_ref.graph_file import to_bytes as to_bytes
    from tosa_ref.ops import operator_table as operator_table
    from tosa_ref.ops.custom import CustomOperator as CustomOperator
    from tosa_ref.ops.node import GraphNode as GraphNode
    from tosa_ref.target import Target as Target
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name in ("arm", "passes"):
            return import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
