"""From a Graph to a Program: every check that needs no input data."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from tosa_ref.dtypes import SHAPE, Array, convert, read_only
from tosa_ref.errors import (
    IllegalGraphError,
    LimitError,
    TosaError,
    UnpredictableError,
    UnsupportedError,
)
from tosa_ref.evaluation.environment import allow_nesting
from tosa_ref.evaluation.misfits import Misfit, node_misfits, worst_error
from tosa_ref.evaluation.program import Program, locate, operator_label
from tosa_ref.graph import MAIN, UNKNOWN_SIZE, Block, Graph, Tensor
from tosa_ref.ops import OperatorTable, node_class
from tosa_ref.ops.checks import error_if, level_check
from tosa_ref.ops.node import GraphNode
from tosa_ref.ordering import Dependencies
from tosa_ref.target import LEVELS, Need, Target
from tosa_ref.workers.garbage import no_collection

# A body of undeclared shapes is validated for each use, and nesting multiplies the uses.
MAX_BODY_VARIANTS = 1024

_VARIABLES = Need.parse("EXT-VARIABLE")
# The draft forbids these too, but Arm's tests of CONST_SHAPE for the draft have them.
_SHAPES_AT_BOUNDARY = Need.parse("PRO-INT or PRO-FP", since="1.1")


class Validator:
    """Validates one graph, and is the context of its nodes."""

    def __init__(
        self, graph: Graph, target: Target, operators: OperatorTable, precise: bool
    ) -> None:
        self.graph = graph
        self.target = target
        self._is_narrowed = target.is_narrowed
        self.level = LEVELS[target.level.name]  # to pass a tighter limit is a misfit
        self.operators = operators
        self.declared_variables: set[str] = set()
        self.precise = precise
        self.dependencies = Dependencies(graph, self.level.max_nesting)
        self.needs: set[Need] = set()
        self.misfits: list[Misfit] = []
        self.largest: Tensor | None = None
        self._largest_bytes = 0
        self._scopes: list[Mapping[str, Tensor]] = []  # of the blocks being validated
        self._bodies: dict[object, Program] = {}
        self._variants: Counter[str] = Counter()
        self._level_failure: UnpredictableError | None = None

    def validate(self, inputs: list[Tensor]) -> Program:
        """The main block for these inputs, which have no unknown sizes."""
        program = self.survey(inputs)
        # An ERROR_IF anywhere comes first: the graph is then illegal at every level.
        if self.misfits:
            raise worst_error(self.misfits, self.target)
        if self._level_failure:
            raise self._level_failure
        return program

    def survey(self, inputs: list[Tensor]) -> Program:
        """As `validate`, but what is outside the target is only noted, in `misfits`."""
        with no_collection():
            program = self._block(self.graph.blocks[MAIN], inputs, {})
        self.misfits = [*dict.fromkeys(self.misfits)]  # a body is validated for each use
        return program

    def every_misfit(self, inputs: list[Tensor]) -> list[Misfit]:
        """Those of `survey`, which has a target file's limits; or else a failed LEVEL_CHECK too."""
        self.survey(inputs)
        if (error := self._level_failure) and not self.target.file:
            self.misfits.append(Misfit(error.message, error.rule, "", error.operator, error.tensor))
        return self.misfits

    def body(self, name: str, inputs: list[Tensor]) -> Program:
        depth, outer = len(self._scopes), self._scopes[-1]
        message = "is nested {} deep, and the level allows {}"
        error_if(depth > self.level.max_nesting, "max-nesting", message, depth, depth - 1)
        error_if(
            name not in self.graph.blocks, "body-missing", "names the missing block {!r}", name
        )
        captured = {used: outer[used] for used in self.dependencies.captures(name) if used in outer}
        # Without this, blocks that each run the next one twice would take exponential time.
        key = name, depth, *(tensor.type for tensor in inputs), *captured.values()
        if key not in self._bodies:
            self._variants[name] += 1
            if self._variants[name] > MAX_BODY_VARIANTS:
                raise LimitError(f"runs {name!r} with over {MAX_BODY_VARIANTS} sets of shapes")
            allow_nesting(depth)
            self._bodies[key] = self._block(self.graph.blocks[name], inputs, captured)
        return self._bodies[key]

    def check_node(self, node: GraphNode) -> None:
        """Make all of a node's checks, those of the level last, and complete its outputs."""
        waits = node.dynamic and node.waits
        node.outputs = _infer_outputs(node, waits)
        if misfits := self._misfits_of(node, waits):
            raise worst_error(misfits, self.target)
        self.check_level(node, waits)

    def _block(self, block: Block, inputs: list[Tensor], captured: dict[str, Tensor]) -> Program:
        program = Program(block, tensors=captured.copy())
        known = program.tensors
        for name, tensor in block.tensors.items():
            if tensor.variable is not None:
                known[name] = Tensor(name, tensor.shape, tensor.dtype, variable=tensor.variable)
                cause = f"the variable {name!r} needs EXT-VARIABLE, which the target lacks"
                self._note_need(_VARIABLES, cause)
        program.captures = [name for name in captured if known[name].variable is None]
        program.inputs = self._inputs(block, inputs, known)
        self._scopes.append(known)
        for position in self.dependencies.order(block):
            try:
                self._add_operator(program, position)
            except TosaError as error:
                locate(error, block, position)
                raise
        self._scopes.pop()
        program.outputs = [
            _produced(block, known, name, "the graph returns") for name in block.outputs
        ]
        self._check_boundary(program)
        self._plan_last_uses(program)
        return program

    def _check_boundary(self, program: Program) -> None:
        for tensor in *program.inputs, *program.outputs:
            if tensor.dtype is SHAPE:
                cause = "{!r} has the shape_t {!r} as an input or output, which TOSA 1.0 forbids"
                self._note_need(_SHAPES_AT_BOUNDARY, cause.format(program.block.name, tensor.name))

    def _note_need(self, need: Need, cause: str) -> None:
        self.needs.add(need)
        if not self.target.meets(need):
            self.misfits.append(Misfit(cause))

    def _inputs(self, block: Block, given: list[Tensor], known: dict[str, Tensor]) -> list[Tensor]:
        declared = declared_inputs(block)
        matches = len(given) == len(declared) and all(map(self._takes, declared, given))
        types = [tensor.type for tensor in given], block.name, [tensor.type for tensor in declared]
        error_if(not matches, "body-inputs", "passes {} to {!r}, which takes {}", *types)
        for own, other in zip(declared, given, strict=True):
            known[own.name] = Tensor(own.name, other.shape, own.dtype, variable=own.variable)
            try:
                self._check_size(known[own.name])  # its rank is for its readers to limit
            except UnpredictableError as error:
                error.message = f"the graph {error.message}"
                self._level_failure = self._level_failure or error
        return [known[name] for name in block.inputs]

    def _takes(self, own: Tensor, given: Tensor) -> bool:
        """A size of -1 stands for one of the graph's inputs. If they have none, it is wrong."""
        if UNKNOWN_SIZE in own.shape and not self._has_dynamic_inputs:
            return False
        return own.dtype is given.dtype and own.admits(given.shape)

    @cached_property
    def _has_dynamic_inputs(self) -> bool:
        return any(tensor.is_dynamic for tensor in self.graph.inputs)

    def _add_operator(self, program: Program, position: int) -> None:
        block, known = program.block, program.tensors
        operator = block.operators[position]
        inputs, outputs = [], []  # comprehensions would cost a tenth of a constant's time
        for name in operator.inputs:
            inputs.append(known.get(name) or _produced(block, known, name))
        for name in operator.outputs:
            is_outer = name not in block.tensors and name in known  # an enclosing block's variable
            outputs.append(known[name] if is_outer else _declared(block, name, "writes"))
        if (kind := node_class(self.operators, operator)) is None:
            raise IllegalGraphError("is not a TOSA operator", rule="unknown-operator")
        node = program.nodes[position] = kind(operator, inputs, outputs, self)
        waits = node.dynamic and node.waits
        node.outputs = _infer_outputs(node, waits)
        for misfit in self._misfits_of(node, waits):
            label, name = operator_label(block, position), next(iter(operator.outputs), "")
            self.misfits.append(misfit._replace(operator=label, tensor=name))
        try:
            self.check_level(node, waits)
        except UnpredictableError as error:
            locate(error, block, position)
            self._level_failure = self._level_failure or error
        results = node.outputs
        for result in results:
            if result.variable is None:
                if result.name in known:
                    error_if(True, "tensor-redefined", "is not its only producer")
                known[result.name] = result
                if result.value is not None:
                    program.constants[result.name] = as_operand(result.value, result, self.precise)
        if node.has_effects or (results and results[0].value is None):
            program.add_step(position, node)

    def _misfits_of(self, node: GraphNode, waits: bool) -> list[Misfit]:
        self.needs.update(node.needs())
        if not self._is_narrowed:
            return []
        return list(node_misfits(node, self.target, waits, len(self._scopes)))

    def check_level(self, node: GraphNode, waits: bool) -> None:
        operands = node.inputs + node.outputs
        if not node.any_rank:
            for operand in operands:
                if len(operand.shape) > self.level.max_rank:
                    self.check_tensor_level(operand)
        for output in node.outputs:
            self._check_size(output)
        if len(operands) > self.level.max_tensor_list_size:
            signature, limit = node.signature, self.level.max_tensor_list_size
            for own, given in (signature.inputs, node.inputs), (signature.outputs, node.outputs):
                length = len(given) - len(own) + 1
                level_check(length, limit, "max-tensor-list-size", "a tensor list")
        if not waits:
            node.check_level(*node.inputs)

    def check_tensor_level(self, tensor: Tensor) -> None:
        level_check(tensor.rank, self.level.max_rank, "max-rank", f"{tensor.name!r} with a rank")
        self._check_size(tensor)

    def _check_size(self, tensor: Tensor) -> None:
        if (size := math.prod(tensor.shape) * tensor.dtype.size) > self._largest_bytes:
            what = f"{tensor.name!r}, {tensor.type}, with a size in bytes"
            level_check(size, (1 << self.level.max_log2_size) - 1, "max-log2-size", what)
            self.largest, self._largest_bytes = tensor, size

    def _plan_last_uses(self, program: Program) -> None:
        needed = {*program.block.outputs, *program.constants}
        for step in reversed(program.steps):
            operator = step.node.operator
            for name in (*operator.outputs, *self.dependencies.uses(operator)):
                tensor = None if name in needed else program.tensors.get(name)
                if tensor and tensor.variable is None:
                    needed.add(name)
                    step.last_uses.append(name)


def _infer_outputs(node: GraphNode, waits: bool) -> list[Tensor]:
    """Run a node's checks. If it `waits` for a shape, the declared outputs stand until then."""
    declared = node.outputs
    inferred = (
        [t.with_shape(t.shape) for t in declared]
        if waits
        else node.check_tensor_attributes(*node.inputs)
    )
    node.check_outputs(inferred)
    for index, given in enumerate(inferred):
        own = declared[index]
        if given.is_dynamic or (own.unranked and waits):
            raise UnsupportedError(
                f"needs the shape of {own.name!r} to be declared, not {own.type}"
            )
        if given is not own:
            inferred[index] = Tensor(own.name, given.shape, own.dtype, given.value, own.variable)
    return inferred


def as_operand(value: Array, tensor: Tensor, precise: bool) -> Array:
    """A value from outside a run, as operators take it: read-only, and in precise mode wide."""
    if precise:
        with np.errstate(invalid="ignore"):  # a signalling NaN is a value like any other
            value = convert(value, tensor.dtype.precise)
    return read_only(value)


def declared_inputs(block: Block) -> list[Tensor]:
    names = block.inputs
    error_if(
        len(set(names)) < len(names), "input-repeated", "{!r} lists an input twice", block.name
    )
    return [_declared(block, name, f"{block.name!r} has the input") for name in names]


def declared_variables(graph: Graph) -> dict[str, Tensor]:
    """By name. Each block that uses a variable may declare it again."""
    variables: dict[str, Tensor] = {}
    for tensor in graph.tensors():
        if (name := tensor.variable) is not None:
            first = variables.setdefault(name, tensor)
            clash = "the variable {!r} is declared as {} and as {}", name, first.type, tensor.type
            error_if(first.type != tensor.type, "variable-type", *clash)
            wrong = tensor.unranked or min(tensor.shape, default=1) < 1
            error_if(wrong, "dimension-positive", "the variable {!r} is {}", name, tensor.type)
            if first.value is None:
                variables[name] = tensor
    return variables


def _declared(block: Block, name: str, role: str) -> Tensor:
    tensor = block.tensors.get(name)
    if tensor is None:
        message = f"{role} {name!r}, which is not declared"
        raise IllegalGraphError(message, rule="tensor-undeclared", tensor=name)
    if tensor.shape and min(tensor.shape) < 1 and tensor.dtype is not SHAPE:
        wrong = any(size < 1 and size != UNKNOWN_SIZE for size in tensor.shape)
        message = "{} {!r} of shape {}, but every dimension must be at least 1"
        error_if(wrong, "dimension-positive", message, role, name, tensor.shape)
    return tensor


def _produced(block: Block, known: Mapping[str, Tensor], name: str, role: str = "reads") -> Tensor:
    if name not in known:
        _declared(block, name, role)
        message = f"{role} {name!r}, which is not an input and which no operator produces"
        raise IllegalGraphError(message, rule="tensor-undefined", tensor=name)
    return known[name]
