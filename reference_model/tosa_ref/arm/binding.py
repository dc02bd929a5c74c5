"""`run`, as Arm's Python binding has it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from tosa_ref.dtypes import MXINT8, Array
from tosa_ref.errors import TosaError, UnpredictableError
from tosa_ref.evaluation.inputs import by_name
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.formats.npy import unpacked
from tosa_ref.graph import Tensor
from tosa_ref.graph_file import load
from tosa_ref.target import Target


class GraphStatus(IntEnum):
    TOSA_VALID = 0
    TOSA_UNPREDICTABLE = 1
    TOSA_ERROR = 2


class ThreadingPolicy(IntEnum):
    AUTOMATIC = 0
    INHERIT = 1


def run(
    tosa_binary: bytes,
    inputs: Sequence[Any],
    *,
    precise_mode: int = 0,
    bounds_mode: bool = False,
    tosa_level: str = "NONE",
    # The rest steer Arm's logs and threads, or name files that its binding never reads.
    inst_id: int = 0,
    debug_filename: str | None = None,
    is_unbuffered: bool = False,
    debug_mode: str | None = None,
    verbosity: str = "NONE",
    dump_intermediates: int = 0,
    initialize_variable_tensor_from_numpy: int = 0,
    fp_format: str = "0.5",
    threading_policy: ThreadingPolicy = ThreadingPolicy.AUTOMATIC,
) -> tuple[list[Array], GraphStatus]:
    """The outputs in the graph's order, and the status.

    As with Arm's, a bad input or an illegal graph raises ValueError, and types that NumPy lacks
    come and go as raw bits. The outputs of an unpredictable run are zeros. Block-scaled values,
    which Arm's does not return, are arrays with the fields "value" and "scale".
    """
    traverser = None
    try:
        target, precise = Target(level=tosa_level), bool(precise_mode or bounds_mode)
        traverser = SubgraphTraverser(load(tosa_binary), target=target, precise=precise)
        given = by_name(traverser.inputs, list(inputs)).values()
        arrays = list(map(_from_raw, given, traverser.inputs))
        results = traverser.run_with_bounds(arrays)[1] if bounds_mode else traverser.run(arrays)
        outputs = [results[name] for name in traverser.graph.main.outputs]
        return list(map(_to_raw, outputs)), GraphStatus.TOSA_VALID
    except UnpredictableError:
        tensors = traverser.graph.outputs if traverser else []
        zeros = (np.zeros(t.shape, t.dtype.numpy) for t in tensors if not t.is_dynamic)
        return list(map(_to_raw, zeros)), GraphStatus.TOSA_UNPREDICTABLE
    except TosaError as error:
        raise ValueError(f"{error.label}: {error}") from error


def _from_raw(value: Any, tensor: Tensor) -> Array:
    """Unsigned or raw data of the tensor's width is its bits, and a flat array is its elements."""
    array, storage = unpacked(np.asarray(value), tensor), tensor.dtype.numpy
    is_bits = array.dtype.kind == "u" or (tensor.dtype.is_float and array.dtype == "V1")
    is_bits &= array.dtype.isnative and array.itemsize == storage.itemsize
    if is_bits and tensor.dtype.kind not in ("bool", "block"):
        array = array.view(storage)
    flat = array.shape == (tensor.size,) and not tensor.is_dynamic
    return array.reshape(tensor.shape) if flat else array


def _to_raw(array: Array) -> Array:
    raw = array.dtype.isbuiltin == 2 or array.dtype == MXINT8.numpy
    return array.view(f"V{array.itemsize}") if raw else array
