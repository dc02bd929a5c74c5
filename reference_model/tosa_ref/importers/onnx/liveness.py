"""Which nodes are needed, in what order, and which of those must round just as ONNX does."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

import onnx

from tosa_ref.importers.onnx.functions import all_nodes, domain_of, subgraphs

# The last bit of an operand can change the result of these by a whole step.
_DECIDING = {"Floor", "Ceil", "Round", "Mod", "CastLike", "OneHot", "Sign"}
_DECIDING |= {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_DECIDING |= {"ArgMax", "ArgMin", "TopK", "Hardmax", "ThresholdedRelu", "Shrink"}
_FLOATS = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16

# Implementations differ in the last bit of these results, or the results ignore an operand's.
# Log is not here: all agree that log(1) is 0, and models put sizes into buckets by its floor.
_BLURRING = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "Softmax", "Exp", "Erf"}
_BLURRING |= {"Tanh", "Sigmoid", "Sin", "Cos", "LayerNormalization", "Shape", "Size"}
_BLURRING |= {"DequantizeLinear", "ConvInteger", "MatMulInteger"}

# These round too, but are too many to make exact where their operand is already blurred.
_QUANTIZING = {"QuantizeLinear", "DynamicQuantizeLinear"}


def needed(
    nodes: Sequence[onnx.NodeProto], outputs: Iterable[str], exact: bool
) -> list[tuple[onnx.NodeProto, bool]]:
    """Each node that the outputs need, and whether it must be exact. `exact` is of the outputs."""
    live = set(outputs)
    sensitive = set(live) if exact else set()
    nodes = _in_order(nodes)
    kept, blurred = [], _blurred(nodes)
    for node in reversed(nodes):
        if live.isdisjoint(node.output):
            continue
        is_exact = not sensitive.isdisjoint(node.output) and node.op_type not in _BLURRING
        if node.op_type in _QUANTIZING:
            is_exact = blurred.isdisjoint(node.input[:1])
        reads = _reads(node)
        live |= reads
        if is_exact or _decides(node):
            sensitive |= reads
        elif node.op_type == "Pow":  # a negative base needs a whole exponent
            sensitive.update(node.input[1:])
        kept.append((node, is_exact))
    return kept[::-1]


def _in_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
    """ONNX asks for this order, but ONNX Runtime does not, and its converter to fp16 breaks it."""
    sources = {name: index for index, node in enumerate(nodes) for name in node.output}
    waits = {
        index: sorted(sources[name] for name in _reads(node) if name in sources)
        for index, node in enumerate(nodes)
    }
    if all(source < index for index in waits for source in waits[index]):
        return nodes
    try:
        return [nodes[index] for index in TopologicalSorter(waits).static_order()]
    except CycleError:
        return nodes  # the walk names what is missing


def _blurred(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        blurs = node.op_type in _BLURRING or not names.isdisjoint(node.input)
        names.update(node.output if blurs and node.op_type not in ("Shape", "Size") else ())
    return names - {""}


def _reads(node: onnx.NodeProto) -> set[str]:
    """With all that its subgraphs might take from around them."""
    names: set[str] = set()
    for inner in all_nodes([node]):
        names.update(inner.input, (out.name for graph in subgraphs(inner) for out in graph.output))
    return names - {""}


def _decides(node: onnx.NodeProto) -> bool:
    if node.op_type == "Cast":
        return any(a.name == "to" and a.i not in _FLOATS for a in node.attribute)
    # What a subgraph or one of the model's functions does with an operand is not followed.
    return node.op_type in _DECIDING or bool(subgraphs(node) or domain_of(node))
