"""A call of one operator: first its types and modes alone, and then with its operands."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from tosa_ref.block_scaled import is_block_scaled, split
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.values import typed
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BLOCK_SCALED, INT8, INT32, SHAPE, Array, DType
from tosa_ref.editing import add_constant, add_tensor, constant
from tosa_ref.errors import InputError
from tosa_ref.evaluation.misfits import choice_misfits
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import MAIN, Block, Graph, Operator, Shape, Tensor
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.attributes import Attribute
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.rescale import ROUNDING_NEEDS
from tosa_ref.ops.signature import Argument, Row, Signature, expand
from tosa_ref.target import LEVELS, Level, Need, Support, Target, is_later

V = TypeVar("V")

# Which operands are inputs of the graph, and not CONST: all but the specification's compile-time
# constants, only the first, none, or all that are tensors.
Feed = Literal["usual", "first", "none", "all"]


@dataclass(frozen=True)
class Call:
    op: str
    operands: tuple[Tensor, ...]  # with their values
    attributes: dict[str, Any]
    outputs: tuple[Tensor, ...]  # unranked, until validation has given their shapes
    feed: Feed = "usual"

    def __getitem__(self, name: str) -> Array:
        return np.asarray(next(t.value for t in self.operands if t.name == name))

    def settled(self) -> "Call":
        """With the shapes of the outputs. The call must be legal, unless they are given already."""
        if not any(output.unranked for output in self.outputs):
            return self
        inferred = SubgraphTraverser(self.as_declared().graph).program.outputs
        return replace(self, outputs=tuple(t.with_shape(t.shape) for t in inferred))

    def giving(self, *shapes: Shape) -> "Call":
        """With outputs declared to have these shapes: one for each, or one for all."""
        outputs = map(Tensor.with_shape, self.outputs, itertools.cycle(shapes))
        return replace(self, outputs=tuple(outputs))

    def but(self, **changes: Any) -> "Call":
        """With other attributes, or other values of operands. The outputs stay as they were."""
        operands = tuple(
            operand(t.name, changes.pop(t.name), t.dtype) if t.name in changes else t
            for t in self.operands
        )
        return replace(self.settled(), operands=operands, attributes=self.attributes | changes)

    def resized(self, **shapes: Shape) -> "Call":
        """With operands of other shapes, filled from their values."""
        return self.but(**{name: np.resize(self[name], shape) for name, shape in shapes.items()})

    def longer(self, name: str, axis: int = -1, by: int = 1) -> "Call":
        return self.resized(**{name: grown(self[name].shape, axis, by)})

    def with_extra_axis(self, name: str) -> "Call":
        return self.resized(**{name: (*self[name].shape, 1)})

    def retyped(self, **types: DType) -> "Call":
        """With operands or outputs of other types. Values become zeros."""

        def changed(tensor: Tensor) -> Tensor:
            dtype = types.get(tensor.name)
            if dtype is None:
                return tensor
            value = None if tensor.value is None else np.zeros(tensor.shape, dtype.numpy)
            return Tensor(tensor.name, tensor.shape, dtype, value)

        outputs = tuple(map(changed, self.settled().outputs))
        return replace(self, operands=tuple(map(changed, self.operands)), outputs=outputs)

    def placing(self, position: int, tensor: Tensor) -> "Call":
        before, after = self.operands[:position], self.operands[position + 1 :]
        return replace(self, operands=(*before, tensor, *after))

    def repeating(self, position: int) -> "Call":
        """With the first operand, the very tensor, in this position too."""
        return self.placing(position, self.operands[0])

    def test(self) -> TestCase:
        """A graph of this call alone, and its inputs."""
        return self.settled().as_declared()

    def then(self, second: "Call") -> TestCase:
        """Both in a row: this one's output takes the place of the other's first operand."""
        (between,), second = self.settled().outputs, second.settled()
        between = replace(between, name="between")
        others = (replace(t, name=f"second_{t.name}") for t in second.operands[1:])
        block = Block(MAIN)
        inputs = replace(self, outputs=(between,))._add_to(block)
        inputs |= replace(second, operands=(between, *others))._add_to(block)
        return TestCase(Graph({MAIN: block}), inputs)

    def as_declared(self) -> TestCase:
        """As `test`, with no validation to fill in the shapes of the outputs."""
        block = Block(MAIN)
        inputs = self._add_to(block)
        return TestCase(Graph({MAIN: block}), inputs)

    def _add_to(self, block: Block) -> dict[str, Array]:
        """Make it the last operator, which gives the outputs. Returns the inputs that it adds."""
        inputs = {}
        for position, tensor in enumerate(self.operands):
            if not self._is_input(position):
                add_constant(block, tensor)
            elif tensor.name not in block.tensors:
                add_tensor(block, tensor.with_shape(tensor.shape))
                inputs[tensor.name] = np.asarray(tensor.value)
        block.inputs += tuple(inputs)
        block.outputs = tuple(add_tensor(block, output).name for output in self.outputs)
        names = tuple(tensor.name for tensor in self.operands)
        block.operators.append(Operator(self.op, names, block.outputs, self.attributes))
        return inputs

    def _is_input(self, position: int) -> bool:
        if self.operands[position].dtype is SHAPE:
            return False
        signature = OPERATORS[self.op].signature_for(len(self.operands))
        usual = position not in signature.constant_positions
        return {"usual": usual, "first": not position, "none": False, "all": True}[self.feed]


@dataclass(eq=False)
class TypedOperator:
    """An operator with a row of types and a value of each flag and mode, but no operands yet."""

    node: type[GraphNode]
    signature: Signature
    row: Row
    choices: dict[str, Any]
    draw: Draw  # for all that is still open
    source: Callable[[Draw, DType, Shape], Array] = Draw.moderate  # the kind of its `data`
    zero_point_ends: Sequence[str] = ()  # "min", "zero" or "max" for each, in place of a draw
    level: Level = LEVELS["8K"]  # which a target file may tighten

    @cached_property
    def columns(self) -> dict[str, DType]:
        # Not strict: the rows of control flow say what data to use, and have no columns.
        return dict(zip(self.signature.columns, self.row.types, strict=False))

    def dtype(self, argument: Argument) -> DType:
        dtype = argument.dtype
        return dtype if isinstance(dtype, DType) else self.columns[str(dtype)]

    def argument(self, position: int) -> Argument:
        """A list is the last, and has all further positions."""
        return self.signature.inputs[min(position, len(self.signature.inputs) - 1)]

    def input_t(self, position: int) -> DType:
        return self.dtype(self.argument(position))

    @cached_property
    def data_argument(self) -> Argument:
        return next(a for a in self.signature.inputs if isinstance(a.dtype, str))

    @property
    def has_scales(self) -> bool:
        """Whether block scales are operands of their own. The data is drawn as block-scaled."""
        return self.choices.get("block_size") == "BLOCK_SIZE_32"

    @property
    def in_t(self) -> DType:
        dtype = self.dtype(self.data_argument)
        return BLOCK_SCALED.get(dtype, dtype) if self.has_scales else dtype

    @property
    def out_t(self) -> DType:
        return self.dtype(self.signature.outputs[0])

    @property
    def acc_t(self) -> DType | None:
        """The attribute acc_type, if the operator has it."""
        return self.columns["acc_t"] if "acc_type" in self.node.attributes else None

    @property
    def is_unsigned(self) -> bool:
        """Whether it reads or writes unsigned values, as only RESCALE can."""
        return bool(self.choices.get("input_unsigned") or self.choices.get("output_unsigned"))

    def takes(self, name: str) -> bool:
        """Whether the operator has this attribute or operand."""
        return name in self.node.attributes or any(a.name == name for a in self.signature.inputs)

    def needs(self) -> list[Need]:
        needs = [self.row.need, *ROUNDING_NEEDS.get(self.choices.get("rounding_mode", ""), [])]
        return [*needs, Need.parse("PRO-INT")] if self.choices.get("round") else needs

    def data(self, *shape: int, dtype: DType | None = None) -> Array:
        return self.source(self.draw, dtype or self.in_t, shape)

    def zero_points(self) -> list[Argument]:
        return [argument for argument in self.signature.inputs if argument.name.endswith("_zp")]

    def zero_point(self, argument: Argument) -> int:
        if self.dtype(argument) is not INT8:
            return 0
        if self.zero_point_ends:
            end = self.zero_point_ends[self.zero_points().index(argument)]
            return {"min": INT8.min, "zero": 0, "max": INT8.max}[end]
        return self.draw.integer(1, 100) * self.draw.choice([-1, 1])

    def call(self, *values: Any, **attributes: Any) -> Call:
        """The operator on these operands, and those given by name. Other zero points are drawn."""
        if self.has_scales:
            parts = (split(a) if is_block_scaled(a) else [a] for a in map(np.asarray, values))
            values = tuple(itertools.chain(*parts))
        values += tuple(
            attributes.pop(a.name) if a.name in attributes else [self.zero_point(a)]
            for a in self.signature.inputs[len(values) :]
        )
        arguments = expand(self.signature.inputs, len(values), "input")
        operands = tuple(
            operand(a.name + f"_{position}" * a.variadic, value, self.dtype(a))
            for position, (a, value) in enumerate(zip(arguments, values, strict=True))
        )
        outputs = (Tensor(a.name, (), self.dtype(a), unranked=True) for a in self.signature.outputs)
        given = {name: a.default for name, a in required_attributes(self.node).items()}
        if self.acc_t:
            given["acc_type"] = self.acc_t
        return Call(self.node.op, operands, given | self.choices | attributes, tuple(outputs))


def typed_operators(
    node: type[GraphNode], signature: Signature, row: Row, target: Target
) -> list[TypedOperator]:
    """One for each combination of flags and modes that is legal with the row, on the target."""
    if (support := target.support(node.op)) is None:
        return []
    level = support.level if target.file else LEVELS["8K"]
    choices = {name: a.choices for name, a in required_attributes(node).items() if a.choices}
    every = (
        TypedOperator(node, signature, row, chosen, Draw(0, ""), level=level)
        for values in itertools.product(*choices.values())
        for chosen in [dict(zip(choices, values, strict=True))]
    )
    legal = (op for op in every if all(map(target.meets, op.needs())) and _choices_suit_row(op))
    return [op for op in legal if not target.file or _is_supported(op, support)]


def _is_supported(op: TypedOperator, support: Support) -> bool:
    if any(argument.min_rank > support.level.max_rank for argument in op.signature.inputs):
        return False
    inputs, outputs = (  # control flow takes any type, and has no columns
        [op.dtype(a) for a in arguments if isinstance(a.dtype, DType) or a.dtype in op.columns]
        for arguments in (op.signature.inputs, op.signature.outputs)
    )
    return not any(choice_misfits(support, op.signature, inputs, outputs, op.choices))


def _choices_suit_row(op: TypedOperator) -> bool:
    match op.choices:
        case {"block_size": size}:  # an operator's other form has no scales
            scaled = op.signature is op.node.signature
            return bool(size == ("BLOCK_SIZE_32" if scaled else "BLOCK_SIZE_1"))
        case {"mode": mode} if not op.in_t.is_float or op.in_t.element:
            return bool(mode == ("NEAREST_NEIGHBOR" if op.out_t is op.in_t else "BILINEAR"))
        case {"scale32": scale32, "rounding_mode": rounding_mode}:
            unsigned = op.choices["input_unsigned"] + op.choices["output_unsigned"]
            return bool(
                scale32 == (op.input_t(1) is INT32)
                and (scale32 or rounding_mode != "DOUBLE_ROUND")
                and unsigned <= (1 if max(op.in_t.bits, op.out_t.bits) <= 16 else 0)
            )
    return True


def usable(given: Target, spec: str) -> Target:
    """`given` in the version `spec`. Tests need a profile."""
    if not given.profiles:
        raise InputError("no test suits these options: name a profile")
    if given.file and is_later(Target(spec).spec, given.spec):
        raise InputError(f"{given.file} is a target of TOSA {given.spec}, and not of {spec}")
    return given.having(spec, given.features)


def required_attributes(node: type[GraphNode]) -> dict[str, Attribute[Any]]:
    """Without those that a later version adds to the operator."""
    return {name: a for name, a in node.attributes.items() if not a.optional}


def nearest(table: Mapping[type, V], node: type[GraphNode], default: V) -> V:
    """The operator's own entry, or that of the nearest family that it belongs to."""
    return next((table[base] for base in node.__mro__ if base in table), default)


def operand(name: str, values: Any, dtype: DType) -> Tensor:
    return constant(name, typed(values, dtype), dtype)


def grown(shape: Shape, axis: int, by: int) -> Shape:
    sizes = list(shape)
    sizes[axis] += by
    return tuple(sizes)
