"""A validated block, as a list of steps to evaluate."""

from dataclasses import dataclass, field
from functools import cached_property

from tosa_ref.dtypes import Array
from tosa_ref.errors import LimitError, TosaError
from tosa_ref.evaluation.steps import Fusion, Step, fused, steps_left
from tosa_ref.graph import MAIN, Block, Operator, Tensor
from tosa_ref.ops.checks import require
from tosa_ref.ops.context import CURRENT_RUN, RunState
from tosa_ref.ops.node import GraphNode


def operator_label(block: Block, index: int) -> str:
    """How messages name an operator: ADD #41, counting from 0 in the order of the file."""
    operator = block.operators[index]
    where = "" if block.name == MAIN else f" in {block.name!r}"
    source = "; ".join(filter(None, [operator.position, shown_location(operator)]))
    return f"{operator.op} #{index}{where}" + (f" ({source})" if source else "")


def shown_location(operator: Operator) -> str:
    words = "".join(c if c.isprintable() else " " for c in operator.location[:400]).split()
    return "" if words == ["loc(unknown)"] else f"{' '.join(words):.80}"


def locate(error: TosaError, block: Block, index: int) -> None:
    outputs = block.operators[index].outputs
    error.locate(operator_label(block, index), outputs[0] if outputs else "")


@dataclass(eq=False, repr=False)
class Program:
    """`Validator` makes one for each block, and for each set of shapes that it is run with."""

    block: Block
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)  # with every size known
    nodes: dict[int, GraphNode] = field(default_factory=dict)  # by position, in running order
    steps: list[Step] = field(default_factory=list)  # the nodes whose results are not known yet
    constants: dict[str, Array] = field(default_factory=dict)
    captures: list[str] = field(default_factory=list)  # tensors of the enclosing block
    _steady: set[str] = field(default_factory=set)  # constants that steps have only rearranged

    def add_step(self, position: int, node: GraphNode) -> None:
        if node.settle([t.value is not None or t.name in self._steady for t in node.inputs]):
            self._steady.update(t.name for t in node.outputs if t.variable is None)
        variables = _variables(node.inputs), _variables(node.outputs)
        self.steps.append(Step(position, node, *variables, []))

    @cached_property
    def unsigned(self) -> set[str]:
        """The tensors whose elements are written or read as unsigned, or moved in between."""
        names = {name for name, tensor in self.block.tensors.items() if tensor.unsigned}
        for node in (step.node for step in self.steps):
            passed_on = node.moves_data and node.inputs[0].name in names
            if passed_on or getattr(node, "output_unsigned", False):
                names.update(node.operator.outputs)
        for node in (step.node for step in reversed(self.steps)):
            passed_on = node.moves_data and node.outputs[0].name in names
            for position, operand in enumerate(node.inputs):
                if (passed_on and operand.dtype is node.out_t) or node.reads_unsigned(position):
                    names.add(operand.name)
        return names

    @cached_property
    def _own_variables(self) -> tuple[list[Tensor], list[Tensor]]:
        return _variables(self.inputs), _variables(self.outputs)

    @cached_property
    def _fused(self) -> list[Step | Fusion] | None:
        plan = fused(self.steps)
        return plan if len(plan) < len(self.steps) else None

    def run(self, inputs: list[Array]) -> list[Array]:
        """Evaluate the block, as part of the current run."""
        state = CURRENT_RUN.get()
        values, frames, hook = self.constants.copy(), state.frames, state.hook
        for position, name in enumerate(self.block.inputs):  # `zip` would cost as much as an ADD
            values[name] = inputs[position]
        for name in self.captures:
            values[name] = frames[-1][name]
        given, returned = self._own_variables
        if given:
            _write_variables(state, given, values)
        frames.append(values)
        value_of = values.__getitem__
        # A hook must see each operator, with whole operands.
        steps = steps_left(self._fused, values) if not hook and self._fused else self.steps
        for position, node, reads, writes, last_uses in steps:
            try:
                if reads:
                    _read_variables(state, reads, values)
                operands = [*map(value_of, node.operator.inputs)]
                results = hook(node, operands, state) if hook else node.run(operands)
            except (TosaError, MemoryError) as error:
                failure = error if isinstance(error, TosaError) else LimitError("ran out of memory")
                locate(failure, self.block, position)
                raise failure from failure.__cause__
            for index, result in enumerate(results):
                values[node.operator.outputs[index]] = result
            if writes and results:
                _write_variables(state, writes, values)
            for name in last_uses:
                del values[name]
        frames.pop()
        if returned:
            _read_variables(state, returned, values)
        return [*map(value_of, self.block.outputs)]


def _read_variables(state: RunState, tensors: list[Tensor], values: dict[str, Array]) -> None:
    for tensor in tensors:
        name = str(tensor.variable)
        message = "reads the variable {!r} before anything is written to it"
        require(name in state.variables, "variable-unwritten", message, name)
        values[tensor.name] = state.variables[name]


def _write_variables(state: RunState, tensors: list[Tensor], values: dict[str, Array]) -> None:
    for tensor in tensors:
        state.variables[str(tensor.variable)] = values[tensor.name]


def _variables(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.variable is not None]
