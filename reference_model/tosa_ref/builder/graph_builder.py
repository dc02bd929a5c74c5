"""GraphBuilder: inputs, constants and single TOSA operators, each validated as it is added."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_ref.builder.arguments import check, checked_dtype, checked_shape, converted
from tosa_ref.builder.resolve import resolve
from tosa_ref.builder.value import Operand, Value, constant_values, natural_dtype
from tosa_ref.builder.workspace import Workspace, check_name
from tosa_ref.dtypes import SHAPE, Array, DType, DTypeLike, read_only
from tosa_ref.editing import add_tensor
from tosa_ref.errors import InputError, TosaError
from tosa_ref.graph import DRAFT_VERSION, MAIN, Block, Graph, Operator, Tensor, Version
from tosa_ref.target import Target


class GraphBuilder:
    def __init__(self, target: Target | None = None) -> None:
        """`target` is what the graph may use: by default, all of TOSA at level 8K."""
        check(isinstance(target, Target | None), "a Builder takes a Target, not {!r}", target)
        self.workspace = Workspace(target or Target())  # for lowerings, not for users

    def input(self, name: str, shape: Iterable[int], dtype: DTypeLike) -> Value:
        """An input of the graph. Inputs are in the order of these calls."""
        main = self.workspace.open_blocks[0]
        tensor = add_tensor(main, self._declare("input", declared(name, shape, dtype)))
        main.sources[name] = None
        return Value(self, tensor, main)

    def const(self, values: Any, dtype: DTypeLike | None = None, name: str | None = None) -> Value:
        """A constant. Plain integers and floats become int32 and fp32 unless `dtype` is given."""
        check_name(name, optional=True)
        known = natural_dtype(values) if dtype is None else checked_dtype(dtype)
        array = constant_values(values, known, name or "const")
        shape = checked_shape(name or "const", array.shape, known)
        tensor = Tensor(name or ("shape" if known is SHAPE else "const"), shape, known, array)
        return Value(self, self._declare("const", tensor, numbered=not name), None)

    def variable(
        self, name: str, shape: Iterable[int], dtype: DTypeLike, initial_value: Any = None
    ) -> Value:
        """A variable as in Arm's files: use it as an operand, and change it with `assign`."""
        tensor = replace(declared(name, shape, dtype), variable=name)
        if initial_value is not None:
            tensor.value = constant_values(initial_value, tensor.dtype, name)
            message = "the variable {!r} is {}, but its value has {}"
            given = tensor.value.shape
            check(given == tensor.shape, message, name, tensor.type, given)
        return Value(self, self._declare("variable", tensor), None)

    def assign(self, variable: Value, value: Operand) -> None:
        """Write a variable. Operators added after this read the new value."""
        self.operator("IDENTITY", [value], outputs=[checked_variable(variable)])

    def operator(
        self,
        op: str,
        operands: Sequence[Operand],
        attributes: Mapping[str, Any] | None = None,
        *,
        dtype: DTypeLike | None = None,
        outputs: Sequence[Value | Tensor] | None = None,
        name: str | None = None,
    ) -> list[Value]:
        """Add any TOSA operator. `b.tosa` has a method for each, with its arguments by name.

        Operands that are not Values become constants of the type that the operator needs.
        `dtype` is the type of the result, where the inputs leave a choice. `outputs` are variables
        to write, or declarations of results that cannot be inferred.
        """
        check_name(name, optional=True)
        operands = converted(operands, list, "the operands should be a list")
        outputs = [] if outputs is None else converted(outputs, list, "outputs should be a list")
        work = self.workspace
        for item in *operands, *outputs:
            work.check_visible(item)
        tensors = [t if isinstance(t, Tensor) else checked_variable(t).tensor for t in outputs]
        wanted = None if dtype is None else checked_dtype(dtype)
        attributes = {} if attributes is None else attributes
        node = resolve(work.validator, op, operands, attributes, wanted, tensors)
        if name:
            work.claim(name)
        values = [
            item if isinstance(item, Value) else self.const(tensor.value, tensor.dtype)
            for item, tensor in zip(operands, node.inputs, strict=True)
        ]
        inputs = tuple(work.use(value).name for value in values)
        block, results = work.block, []
        for index, tensor in enumerate(node.outputs):
            if outputs and isinstance(variable := outputs[index], Value):
                work.use(variable)
                results.append(variable)
                continue
            label = name if name and not index else work.names.numbered(name or op.lower())
            result = add_tensor(block, Tensor(label, tensor.shape, tensor.dtype))
            # The result of a shape operator is known, and can size the results of others.
            results.append(Value(self, replace(result, value=tensor.value), block))
        names = tuple(result.name for result in results)
        block.operators.append(Operator(op, inputs, names, node.operator.attributes))
        return results

    def build(self, outputs: Mapping[str, Operand] | Sequence[Operand] | Value) -> Graph:
        """The graph so far, with these outputs: by name, or in order under their own names.

        The builder is left as it was, so you can go on and build again.
        """
        work = self.workspace
        check(len(work.open_blocks) == 1, "build cannot be called inside a control flow body")
        names = work.names.copy()
        try:
            with work.transaction(keep=False):
                main = self._finished_main(self._named(outputs))
                bodies = {name: renamed(body, {}) for name, body in work.bodies.items()}
                return Graph({MAIN: main} | bodies, self._version())
        finally:
            work.names = names

    def _version(self) -> Version:
        target = self.workspace.validator.target
        released = Target("1.0", target.profiles, target.extensions)
        draft = not all(map(released.meets, self.workspace.validator.needs))
        return DRAFT_VERSION if draft else Version()

    def _named(self, outputs: Any) -> Mapping[str, Operand]:
        if isinstance(outputs, Mapping):
            return outputs
        if not isinstance(outputs, Value | Sequence):
            raise InputError("build takes a Value, a list of them or a dict of them by name")
        values = [outputs] if isinstance(outputs, Value) else outputs
        own = (v.name if self.workspace.block.computes(v) else "" for v in values)
        names = dict.fromkeys(own)
        if "" in names or len(names) < len(values):
            names = dict.fromkeys(self.workspace.names.numbered("output") for _ in values)
        return dict(zip(names, values, strict=True))

    def _finished_main(self, outputs: Mapping[str, Operand]) -> Block:
        main = self.workspace.block
        for name in outputs:
            check_name(name)
            check(name not in main.sources, "{!r} cannot name both an input and an output", name)
        renames = dict(zip(block_outputs(self, outputs.values()), outputs, strict=True))
        for name in outputs:
            self.workspace.names.take(name)
        in_the_way = [name for name in outputs if name in main.tensors and name not in renames]
        renames |= {name: self.workspace.names.numbered(name) for name in in_the_way}
        block = renamed(main, renames)
        block.inputs, block.outputs = tuple(main.sources), tuple(outputs)
        return block

    def _declare(self, call: str, tensor: Tensor, numbered: bool = False) -> Tensor:
        try:
            self.workspace.validator.check_tensor_level(tensor)
        except TosaError as error:
            error.locate(call, "")
            raise
        take = self.workspace.names.numbered if numbered else self.workspace.claim
        tensor.name = take(tensor.name)
        return tensor


def shared(g: GraphBuilder, values: Array, dtype: DType) -> Value:
    """As `g.const`, with no copy and no check: `values` are of `dtype`, and will not change."""
    tensor = Tensor("const", values.shape, dtype, read_only(np.asarray(values)))
    return Value(g, g._declare("const", tensor, numbered=True), None)


def as_value(g: GraphBuilder, item: Operand, dtype: DType | None = None) -> Value:
    return item if isinstance(item, Value) else g.const(item, dtype)


def block_outputs(g: GraphBuilder, operands: Iterable[Operand]) -> tuple[str, ...]:
    """Names for outputs of the open block: each is the result of an operator, and only once."""
    names: dict[str, None] = {}
    for item in operands:
        if not g.workspace.block.computes(item) or item.name in names:
            (item,) = g.operator("IDENTITY", [item])
        names[item.name] = None
    return tuple(names)


def declared(name: str, shape: Iterable[int], dtype: DTypeLike) -> Tensor:
    known = checked_dtype(dtype)
    return Tensor(name, checked_shape(name, shape, known), known)


def checked_variable(item: object) -> Value:
    if not isinstance(item, Value) or item.tensor.variable is None:
        raise InputError(f"{item!r} is not a variable")
    return item


def renamed(block: Block, renames: Mapping[str, str]) -> Block:
    def new(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(renames.get(name, name) for name in names)

    operators = [
        Operator(op.op, new(op.inputs), new(op.outputs), dict(op.attributes), op.location)
        for op in block.operators
    ]
    pairs = zip(new(block.tensors), block.tensors.values(), strict=True)
    tensors = {name: replace(tensor, name=name) for name, tensor in pairs}
    return Block(block.name, operators, tensors, new(block.inputs), new(block.outputs))
