"""The ways in which a graph that TOSA allows can be outside a target."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tosa_ref.dtypes import SHAPE, DType
from tosa_ref.errors import IllegalGraphError, TosaError, UnpredictableError, counted
from tosa_ref.graph import Block, Operator, Tensor
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.checks import Demand
from tosa_ref.ops.context import Context
from tosa_ref.ops.data_nodes import Identity
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Signature
from tosa_ref.ops.variables import VariableRead, VariableWrite
from tosa_ref.target import Support, Target

_ILLEGAL = "target"  # the rule of every misfit but those of the level


class Misfit(NamedTuple):
    cause: str  # that like misfits share. It continues the operator's name
    rule: str = _ILLEGAL
    detail: str = ""
    operator: str = ""  # such as "ADD #41"
    tensor: str = ""

    def error(self) -> TosaError:
        """As in the specification, what only passes a level's limit is unpredictable."""
        kind = IllegalGraphError if self.rule == _ILLEGAL else UnpredictableError
        error = kind(self.cause + f": {self.detail}" * bool(self.detail), rule=self.rule)
        error.locate(self.operator, self.tensor)
        return error


def worst_error(misfits: Sequence[Misfit], target: Target) -> TosaError:
    """For a target from a file, it lists them all."""
    error = min(misfits, key=lambda misfit: misfit.rule != _ILLEGAL).error()
    if target.file and len(misfits) > 1:
        error.details = list(misfit_lines(misfits))
    return error


def misfit_lines(misfits: Sequence[Misfit]) -> Iterator[str]:
    """Every one, grouped by cause."""
    yield counted(len(misfits), "misfit") + ":"
    groups = defaultdict(list)
    for misfit in misfits:
        groups[misfit.cause].append(misfit)
    for cause, group in groups.items():
        yield f"  {len(group):,} x {cause}"
        for _, _, detail, operator, tensor in group:
            if operator:
                yield f"      {operator} -> {tensor!r:.200}" + f": {detail}" * bool(detail)


def node_misfits(node: GraphNode, target: Target, waits: bool, depth: int) -> Iterator[Misfit]:
    """Of a legal node, with `depth` blocks around it. If it `waits`, its shapes are not known."""
    for need in node.needs():
        if not target.meets(need):
            types = "/".join(map(str, node.row.types))
            reason = f" for {types}" if need is node.row.need and types else ""
            yield Misfit(f"needs {target.lacks(need)}{reason}, which the target lacks")
    if not target.file:
        return
    yield from _operator_misfits(node.operator, node.inputs, node.outputs, target)
    if support := target.support(node.op):
        demands = [] if waits else node.level_demands(*node.inputs)
        if node.bodies:
            demands.append(Demand(depth, "max_nesting", "max-nesting", "a nesting"))
        yield from _past_limits(demands, support)


def declared_misfits(
    operator: Operator, block: Block, target: Target, context: Context
) -> Iterator[Misfit]:
    """Those that show without validation, and so in an illegal graph too."""
    inputs, outputs = (
        [block.tensors[name] for name in names if name in block.tensors]
        for names in (operator.inputs, operator.outputs)
    )
    yield from _operator_misfits(operator, inputs, outputs, target)
    if support := target.support(operator.op):
        # The checks expect legal operands, and so may find nothing to look at.
        with suppress(IllegalGraphError, LookupError, ValueError, ArithmeticError):
            node = OPERATORS[operator.op](operator, inputs, outputs, context)
            yield from _past_limits([] if node.dynamic else node.level_demands(*inputs), support)


def choice_misfits(
    support: Support,
    signature: Signature,
    inputs: Sequence[DType],
    outputs: Sequence[DType],
    attributes: Mapping[str, Any],
) -> Iterator[Misfit]:
    """Those of an operator's types and modes."""
    data = [inputs[i] for i in signature.data_position if i < len(inputs)]
    for verb, dtypes, allowed in (
        ("uses", dict.fromkeys([*inputs, *outputs]), support.tensor_types),
        ("takes", data, support.types),
        ("gives", outputs[:1], support.output_types),
    ):
        for dtype in dtypes:
            if allowed and dtype not in (*allowed, SHAPE):
                yield Misfit(f"{verb} {dtype}, and the target allows {_either(allowed)}")
    for name, values in support.modes:
        if name in attributes and (value := attributes[name]) not in values:
            yield Misfit(f"has {name}={value}, and the target allows {_either(values)}")


def constant_operands(op: str, count: int, target: Target) -> dict[int, str]:
    """Of `count` operands, the names by position of those that the target wants as constants."""
    if not (target.file and (support := target.support(op))):
        return {}
    names = [argument.name for argument in OPERATORS[op].signature_for(count).inputs]
    names += names[-1:] * (count - len(names))  # a list is the last
    return {i: name for i, name in enumerate(names[:count]) if name in support.constant}


def _operator_misfits(
    operator: Operator, inputs: list[Tensor], outputs: list[Tensor], target: Target
) -> Iterator[Misfit]:
    op = _meant(operator, inputs, outputs)
    support = target.support(op)
    if support is None:
        yield Misfit("is not among the target's operators")
        return
    node = OPERATORS[op]
    types = [tensor.dtype for tensor in inputs], [tensor.dtype for tensor in outputs]
    defaults = {name: a.default for name, a in node.attributes.items() if a.optional}
    signature, attributes = node.signature_for(len(inputs)), defaults | operator.attributes
    yield from choice_misfits(support, signature, *types, attributes)
    for position, name in constant_operands(op, len(inputs), target).items():
        if inputs[position].value is None:
            detail = f"{inputs[position].name!r:.200} does not come from CONST"
            yield Misfit(f"needs a constant {name} on the target", detail=detail)
    yield from _past_limits(_general_demands(node, inputs, outputs), support)


def _meant(operator: Operator, inputs: list[Tensor], outputs: list[Tensor]) -> str:
    """A file holds the read or the write of a variable as an IDENTITY."""
    if operator.op == Identity.op:
        for access, tensors in (VariableWrite, outputs), (VariableRead, inputs):
            if any(tensor.variable is not None for tensor in tensors):
                return access.op
    return operator.op


def _general_demands(
    node: type[GraphNode], inputs: list[Tensor], outputs: list[Tensor]
) -> Iterator[Demand]:
    tensors, signature = inputs + outputs, node.signature_for(len(inputs))
    if not tensors:
        return
    if not node.any_rank:
        yield Demand(max(t.rank for t in tensors), "max_rank", "max-rank", "a rank")
    bits = max(t.nbytes for t in tensors).bit_length()
    yield Demand(bits, "max_log2_size", "max-log2-size", "a size whose bytes need a bit count")
    lists = len(inputs) - len(signature.inputs) + 1, len(outputs) - len(signature.outputs) + 1
    yield Demand(max(lists), "max_tensor_list_size", "max-tensor-list-size", "a tensor list")


def _past_limits(demands: Iterable[Demand], support: Support) -> Iterator[Misfit]:
    for value, name, rule, what in demands:
        if value > (limit := getattr(support.level, name)):
            cause = f"passes the target's {name.upper()} of {limit}"
            yield Misfit(cause, rule, f"it has {what} of {value}")


def _either(values: Iterable[object]) -> str:
    return " or ".join(map(str, values))
