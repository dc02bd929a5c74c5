"""What PyTorch writes with types or sizes that TOSA lacks, though the result needs neither.

The last node of each is replaced, and then nothing needs the others.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto

from tosa_ref.importers.onnx.functions import full_name

Sources = Mapping[str, NodeProto]  # the node that gives each name


def rewritten(nodes: Sequence[NodeProto], items: Mapping[str, Any]) -> list[NodeProto]:
    """`items` are what is known before the first node."""
    sources = {name: node for node in nodes for name in node.output}
    return [_is_inf(node, sources) or _index_put(node, sources, items) or node for node in nodes]


def _is_inf(node: NodeProto, sources: Sources) -> NodeProto | None:
    """The older exporter casts to float64 first."""
    cast = _source(node, 0, sources, "Cast", to=onnx.TensorProto.DOUBLE)
    if not (cast and _is(node, "IsInf")):
        return None
    narrow = onnx.helper.make_node("IsInf", cast.input, node.output, node.name)
    narrow.attribute.extend(node.attribute)
    return narrow


def _index_put(node: NodeProto, sources: Sources, items: Mapping[str, Any]) -> NodeProto | None:
    """`x[mask] = number`. The newer exporter lists the positions, and repeats the number."""
    if not _is(node, "ScatterND", reduction=b"none"):
        return None
    positions = _source(node, 1, sources, "Transpose", perm=[1, 0])
    search = positions and _source(positions, 0, sources, "NonZero")
    flattened = _source(node, 2, sources, "Reshape")
    repeat = _source(flattened, 0, sources, "Expand") if flattened else None
    repeat = repeat or _source(node, 2, sources, "Expand")
    if not (search and repeat and _is_number(repeat.input[0], sources, items)):
        return None
    inputs = node.input[0], search.input[0], repeat.input[0]
    return onnx.helper.make_node("index_put", inputs, node.output, node.name, domain="torch")


def _is(node: NodeProto, op: str, **attributes: Any) -> bool:
    """Each of `attributes` has that value, or is left out."""
    given = (a for a in node.attribute if a.name in attributes)
    same = (onnx.helper.get_attribute_value(a) == attributes[a.name] for a in given)
    return full_name(node) == op and bool(node.input) and all(same)


def _source(
    node: NodeProto, index: int, sources: Sources, op: str, **attributes: Any
) -> NodeProto | None:
    """The node that gives an input, if it is such a one."""
    source = sources.get(node.input[index]) if index < len(node.input) else None
    return source if source and _is(source, op, **attributes) else None


def _is_number(name: str, sources: Sources, items: Mapping[str, Any]) -> bool:
    if (source := sources.get(name)) and full_name(source) == "Constant":
        return any(a.name == "value" and math.prod(a.t.dims) == 1 for a in source.attribute)
    item = items.get(name)
    return isinstance(item, np.ndarray) and item.size == 1
