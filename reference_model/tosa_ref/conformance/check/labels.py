"""What a test is about: its operator and its type."""

from tosa_ref.conformance.testcase import read_graph
from tosa_ref.dtypes import BOOL, SHAPE
from tosa_ref.formats.desc import Descriptor
from tosa_ref.graph import Graph
from tosa_ref.ops import OPERATORS

MODEL = "(model)"  # stands for the operator of a graph that has several
UNKNOWN = "?"


def operator_of(descriptor: Descriptor, graph: Graph) -> str:
    names = _main_operators(graph)
    return _stated_operator(descriptor) or (names.pop() if len(names) == 1 else MODEL)


def operators_in(descriptor: Descriptor) -> set[str]:
    """The operator under test or, in a chain or a model, every operator."""
    if stated := _stated_operator(descriptor):
        return {stated}
    return _main_operators(read_graph(descriptor))


def _stated_operator(descriptor: Descriptor) -> str:
    stated = descriptor.section("test_details").get("operator")
    return stated.upper() if isinstance(stated, str) else ""


def _main_operators(graph: Graph) -> set[str]:
    """Constants count only in a graph that has nothing else."""
    operators = graph.main.operators
    return {op.op for op in operators if op.inputs} or {op.op for op in operators}


def type_of(graph: Graph, operator: str) -> str:
    """The type of the operator's first data operand, or of the graph's if there is no operator."""
    block = graph.main
    subject = next((op for op in reversed(block.operators) if op.op == operator), block)
    names = *subject.inputs, *subject.outputs
    types = [block.tensors[name].dtype for name in names if name in block.tensors]
    operands = types[: len(subject.inputs)] or types
    if node := OPERATORS.get(operator):
        if node.block_attributes:  # conditions and counters come first; a branch may take nothing
            operands = types[::-1]
        elif operands[:1] == [BOOL] and all(a.dtype is not BOOL for a in node.signature.inputs):
            return str(BOOL)  # it is the data, as of GATHER, and no condition
    data = (t for t in operands if t not in (BOOL, SHAPE))
    return str(next(data, types[0] if types else UNKNOWN))
