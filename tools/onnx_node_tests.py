"""Scores the importer on ONNX's node tests: python -m tools.onnx_node_tests [--list] [PATTERN]

Operands that give a shape or an axis are made constants, as they are in real models. Results are
held to each test's own tolerance. One that needs twice that is "near", and has not passed.
Exits 1 if a result is wrong, or the importer crashes.
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import tosa_ref

_TYPES = "BOOL INT8 INT16 INT32 INT64 FLOAT FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E5M2"
TOSA_TYPES = {getattr(onnx.TensorProto, name) for name in _TYPES.split()}

# By their names in ONNX's schemas.
SHAPE_OPERANDS = {
    *("shape", "axes", "axis", "starts", "ends", "steps", "pads", "split", "repeats", "depth", "K"),
    *("roi", "scales", "sizes", "size", "start", "limit", "delta", "M", "training_mode"),
    *("dft_length", "frame_step", "frame_length", "image_shape", "block_shape", "output_shape"),
    *("ConstantOfShape.input", "Compress.condition", "Loop.cond"),
}


KINDS = "passed", "refused", "near", "wrong", "crashed"


class Outcome(NamedTuple):
    name: str
    has_tosa_types: bool
    kind: str  # one of KINDS
    detail: str = ""


def cases() -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def outcome(case: Any) -> Outcome:
    graph = case.model.graph
    typed = all(v.type.tensor_type.elem_type in TOSA_TYPES for v in (*graph.input, *graph.output))
    try:
        pairs = [pair for data in case.data_sets for pair in _results(case, *data)]
    except (tosa_ref.UnsupportedError, tosa_ref.InputError) as error:
        notes = "".join(getattr(error, "__notes__", ()))
        return Outcome(case.name, typed, "refused", notes.strip() or str(error))
    except Exception as error:
        return Outcome(case.name, typed, "crashed", repr(error))
    for kind, slack in ("wrong", 2), ("near", 1):
        if faults := [fault for pair in pairs if (fault := _difference(*pair, case, slack))]:
            return Outcome(case.name, typed, kind, "; ".join(faults))
    return Outcome(case.name, typed, "passed")


def _results(case: Any, inputs: list[Any], expected: list[Any]) -> Iterator[tuple[Any, Any]]:
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = dict(
        zip((value.name for value in model.graph.input), map(_array, inputs), strict=False)
    )
    tensors = {name for name, x in feeds.items() if isinstance(x, np.ndarray)}
    for name in sorted(_shape_operands(model) & tensors):
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
    shapes = {name: x.shape for name, x in feeds.items() if isinstance(x, np.ndarray)}
    graph = tosa_ref.load(model.SerializeToString(), shapes=shapes)
    feeds = {name: x for name, x in feeds.items() if x.size}  # an empty one is no input
    stored = tosa_ref.load(tosa_ref.to_bytes(graph))
    results = tosa_ref.run(stored, feeds, target=tosa_ref.Target("1.0"))
    for value, wanted in zip(model.graph.output, map(_array, expected), strict=True):
        yield results[value.name], wanted


def _array(item: Any) -> Any:
    if isinstance(item, onnx.TensorProto):
        return onnx.numpy_helper.to_array(item)
    return np.asarray(item) if isinstance(item, np.generic) else item


def _shape_operands(model: onnx.ModelProto) -> set[str]:
    """With all that they are computed from, as some tests spell a function out."""
    names: set[str] = set()
    for node in reversed(model.graph.node):
        if not names.isdisjoint(node.output) and node.op_type not in ("Shape", "Size"):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
        elif onnx.defs.has(node.op_type, node.domain):
            formals = onnx.defs.get_schema(node.op_type, node.domain).inputs
            for formal, name in zip(formals, node.input, strict=False):
                is_shape = {formal.name, f"{node.op_type}.{formal.name}"} & SHAPE_OPERANDS
                if is_shape and "Attention" not in node.op_type:  # whose K is the keys
                    names.add(name)
    return names


def _difference(result: np.ndarray, wanted: np.ndarray, case: Any, slack: int) -> str:
    dtype = np.dtype(np.int32) if wanted.dtype == np.int64 else wanted.dtype
    if dtype.kind == "u" and result.dtype == f"i{dtype.itemsize}":  # a .tosa file keeps no sign
        result = result.view(dtype)
    if (result.shape, result.dtype) != (wanted.shape, dtype):
        return f"is {result.dtype}{list(result.shape)}, not {dtype}{list(wanted.shape)}"
    rtol, atol = (0, 0) if dtype.kind in "biu" else (case.rtol, case.atol)
    if dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # as in ONNX's own runner
    ours, theirs = result.astype(float), wanted.astype(float)
    far = ~np.isclose(ours, theirs, rtol * slack, atol * slack, equal_nan=True)
    return f"has {ours[far][0]} for {theirs[far][0]}, and {far.sum()} in all" if far.any() else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only tests whose names match this")
    parser.add_argument("--list", action="store_true", help="give the reason for each refusal")
    options = parser.parse_args()
    outcomes = [outcome(case) for case in cases() if re.search(options.pattern, case.name)]
    for each in outcomes:
        if each.kind != "passed" and (each.kind != "refused" or options.list):
            print(f"{each.kind} {each.name}: {each.detail}")
    typed = [each for each in outcomes if each.has_tosa_types]
    for title, group in ("with TOSA's types", typed), ("in all", outcomes):
        counts = Counter(each.kind for each in group)
        kinds = ", ".join(f"{counts[k]} {k}" for k in KINDS)
        print(f"{len(group)} {title}: {kinds}")
    return any(each.kind in ("wrong", "crashed") for each in outcomes)


if __name__ == "__main__":
    sys.exit(main())
