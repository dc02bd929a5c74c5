"""GraphBuilder: inputs, constants and single TOSA operators, each validated as it is added."""

import operator as builtin_operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tosa_ref.builder.resolve import BuildValidator, resolve
from tosa_ref.builder.value import Operand, Value, checked_dtype, constant_values, natural_dtype
from tosa_ref.dtypes import SHAPE, DTypeLike
from tosa_ref.errors import InputError, TosaError, brackets
from tosa_ref.graph import MAIN, Block, Graph, Operator, Shape, Tensor, Version
from tosa_ref.ops.checks import error_if
from tosa_ref.target import Target

# Builds a control flow body from its inputs, and returns its output or outputs.
BodyFunction = Callable[..., Any]


class GraphBuilder:
    def __init__(self, target: Target | None = None) -> None:
        """`target` is what the graph may use: by default, all of TOSA at level 8K."""
        self._graph = Graph({MAIN: Block(MAIN)})
        self._validator = BuildValidator(self._graph, target or Target())
        self._open = [self._graph.main]  # the block being built, after those around it
        self._counts: Counter[str] = Counter()
        self._names: set[str] = set()
        self._local: dict[tuple[Block, Value], Value] = {}  # stand-ins for values from elsewhere
        # Each block's inputs, and what they stand for. A block's own tuple is slow to grow.
        self._inputs: dict[Block, dict[str, Value | None]] = {self._graph.main: {}}

    def input(self, name: str, shape: Iterable[int], dtype: DTypeLike) -> Value:
        """An input of the graph. Inputs are in the order of these calls."""
        tensor = Tensor(name, _shape(name, shape, dtype), checked_dtype(dtype))
        return self._add_input(self._graph.main, self._declare(tensor))

    def const(self, values: Any, dtype: DTypeLike | None = None, name: str | None = None) -> Value:
        """A constant. Plain integers and floats become int32 and fp32 unless `dtype` is given."""
        known = natural_dtype(values) if dtype is None else checked_dtype(dtype)
        array = constant_values(values, known, name or "const")
        shape = _shape(name or "const", array.shape, known)
        name = name or self._unused("shape" if known is SHAPE else "const")
        return Value(self, self._declare(Tensor(name, shape, known, array)), None)

    def variable(
        self, name: str, shape: Iterable[int], dtype: DTypeLike, initial_value: Any = None
    ) -> Value:
        """A variable as in Arm's files: use it as an operand, and change it with `assign`."""
        tensor = Tensor(name, _shape(name, shape, dtype), checked_dtype(dtype), None, name)
        if initial_value is not None:
            tensor.value = constant_values(initial_value, tensor.dtype, name)
            if tensor.value.shape != tensor.shape:
                given = brackets(tensor.value.shape)
                raise InputError(
                    f"the variable {name!r} is {tensor.type}, but its value has {given}"
                )
        return Value(self, self._declare(tensor), None)

    def assign(self, variable: Value, value: Operand) -> None:
        """Write a variable. Operators added after this read the new value."""
        if not isinstance(variable, Value) or variable.tensor.variable is None:
            raise InputError(f"{variable!r} is not a variable")
        self.operator("IDENTITY", [value], outputs=[variable])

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
        for item in (*operands, *(outputs or ())):
            self._check_visible(item)
        declared = [item.tensor if isinstance(item, Value) else item for item in outputs or ()]
        wanted = None if dtype is None else checked_dtype(dtype)
        node = resolve(self._validator, op, operands, attributes or {}, wanted, declared)
        if name:
            self._claim(name)
        block, results = self._open[-1], []
        values = [
            item if isinstance(item, Value) else self.const(tensor.value, tensor.dtype)
            for item, tensor in zip(operands, node.inputs, strict=True)
        ]
        inputs = [self._use(value).name for value in values]
        for index, tensor in enumerate(node.outputs):
            if outputs and isinstance(variable := outputs[index], Value):
                self._use(variable)
                results.append(variable)
                continue
            label = name if name and not index else self._fresh(name or op.lower())
            block.tensors[label] = Tensor(label, tensor.shape, tensor.dtype)
            # The result of a shape operator is known, and can size the results of others.
            results.append(Value(self, replace(block.tensors[label], value=tensor.value), block))
        names = tuple(result.name for result in results)
        block.operators.append(Operator(op, tuple(inputs), names, node.operator.attributes))
        return results

    def control_flow(
        self,
        op: str,
        leading: Sequence[Operand],
        input_list: Sequence[Operand],
        bodies: Mapping[str, BodyFunction],
        carried: str = "",
    ) -> list[Value]:
        """Add an operator with a block for each of `bodies`, which are attributes by name.

        Values that the functions take from outside become further operands, and the body
        `carried`, that of a loop, passes them on.
        """
        values = [item if isinstance(item, Value) else self.const(item) for item in input_list]
        with self._transaction():
            blocks = {name: self._body(name, body, values) for name, body in bodies.items()}
            captured = (v for block in blocks.values() for v in self._inputs[block].values())
            extra = [value for value in dict.fromkeys(captured) if value is not None]
            for name, block in blocks.items():
                self._close(block, len(values), extra, passes_on=name == carried)
            attributes = {name: block.name for name, block in blocks.items()}
            results = self.operator(op, [*leading, *values, *extra], attributes)
        return results[: len(values)] if carried else results

    def build(self, outputs: Mapping[str, Operand] | Sequence[Operand] | Value) -> Graph:
        """The graph so far, with these outputs: by name, or in order under their own names.

        The builder is left as it was, so you can go on and build again.
        """
        if len(self._open) > 1:
            raise InputError("build cannot be called inside a control flow body")
        names, counts = self._names.copy(), self._counts.copy()
        try:
            with self._transaction(keep=False):
                main = self._finished_main(self._named(outputs))
        finally:
            self._names, self._counts = names, counts
        blocks = {name: _renamed(b, {}) for name, b in self._graph.blocks.items() if name != MAIN}
        target = self._validator.target
        draft = not all(
            map(Target("1.0", target.profiles, target.extensions).meets, self._validator.needs)
        )
        return Graph({MAIN: main} | blocks, Version(1, 1, 0, draft=True) if draft else Version())

    def _named(self, outputs: Any) -> Mapping[str, Operand]:
        if isinstance(outputs, Mapping):
            return outputs
        if not isinstance(outputs, Value | Sequence):
            raise InputError("build takes a Value, a list of them or a dict of them by name")
        values = [outputs] if isinstance(outputs, Value) else outputs
        own = (v.name if isinstance(v, Value) and self._is_result(v) else "" for v in values)
        names = dict.fromkeys(own)
        if "" in names or len(names) < len(values):
            names = dict.fromkeys(self._fresh("output") for _ in values)
        return dict(zip(names, values, strict=True))

    def _finished_main(self, outputs: Mapping[str, Operand]) -> Block:
        main = self._graph.main
        for name in outputs:
            _check_name(name)
            if name in self._inputs[main]:
                raise InputError(f"{name!r} cannot name both an input and an output")
        renames = dict(zip(self._outputs(outputs.values()), outputs, strict=True))
        self._names.update(outputs)
        renames |= {n: self._fresh(n) for n in outputs if n in main.tensors and n not in renames}
        block = _renamed(main, renames)
        block.inputs, block.outputs = tuple(self._inputs[main]), tuple(outputs)
        return block

    @contextmanager
    def _transaction(self, keep: bool = True) -> Iterator[None]:
        """If the code within fails, take back whatever it added to the open block."""
        block = self._open[-1]
        tables: list[dict[Any, Any]] = [block.tensors, self._inputs[block], self._local]
        tables.append(self._graph.blocks)
        count, sizes, done = len(block.operators), [len(table) for table in tables], False
        try:
            yield
            done = keep
        finally:
            if not done:
                del block.operators[count:]
                for table, size in zip(tables, sizes, strict=True):
                    while len(table) > size:
                        table.popitem()

    def _body(self, role: str, function: BodyFunction, operands: list[Value]) -> Block:
        depth, limit = len(self._open), self._validator.level.max_nesting
        message = "control flow is nested {} deep, and the level allows {}"
        error_if(depth > limit, "max-nesting", message, depth, limit)
        block = Block(self._fresh(role))
        self._inputs[block] = {}
        self._open.append(block)
        try:
            tensors = [Tensor(self._fresh("argument"), v.shape, v.dtype) for v in operands]
            results = function(*(self._add_input(block, tensor) for tensor in tensors))
            block.outputs = self._outputs(as_list(results))
        finally:
            self._open.pop()
        return block

    def _close(self, block: Block, count: int, extra: list[Value], passes_on: bool) -> None:
        """Add a body to the graph, with an input for each of `extra` after its `count` own."""
        self._open.append(block)
        try:
            stand_ins = [self._use(value) for value in extra]
            block.inputs = (*[*self._inputs[block]][:count], *(value.name for value in stand_ins))
            if passes_on:
                block.outputs += self._outputs(stand_ins)
        finally:
            self._graph.blocks[block.name] = self._open.pop()

    def _outputs(self, operands: Iterable[Operand]) -> tuple[str, ...]:
        """Names for outputs of the open block: each is the result of an operator, and only once."""
        names: dict[str, None] = {}
        for item in operands:
            if not (isinstance(item, Value) and self._is_result(item) and item.name not in names):
                (item,) = self.operator("IDENTITY", [item])
            names[item.name] = None
        return tuple(names)

    def _is_result(self, value: Value) -> bool:
        return value.block is self._open[-1] and value.name not in self._inputs[value.block]

    def _check_visible(self, item: object) -> None:
        if isinstance(item, Value):
            if item.builder is not self:
                raise InputError(f"{item.name!r} comes from another Builder")
            if item.block is not None and item.block not in self._open:
                raise InputError(f"{item.name!r} is used outside the body that computes it")

    def _use(self, value: Value) -> Value:
        """`value`, or its stand-in in the open block."""
        block = self._open[-1]
        if value.block is block:
            return value
        if (block, value) not in self._local:
            self._local[block, value] = self._stand_in(block, value)
        return self._local[block, value]

    def _stand_in(self, block: Block, value: Value) -> Value:
        tensor = value.tensor
        if value.block is not None:
            argument = Tensor(self._fresh("argument"), value.shape, value.dtype)
            return self._add_input(block, argument, value)
        if tensor.variable is None:
            tensor = replace(
                tensor, name=tensor.name if block.name == MAIN else self._fresh("const")
            )
            op = "CONST_SHAPE" if tensor.dtype is SHAPE else "CONST"
            block.operators.append(Operator(op, (), (tensor.name,)))
        block.tensors[tensor.name] = tensor
        return Value(self, tensor, None)

    def _add_input(self, block: Block, tensor: Tensor, source: Value | None = None) -> Value:
        block.tensors[tensor.name] = tensor
        self._inputs[block][tensor.name] = source
        return Value(self, tensor, block)

    def _declare(self, tensor: Tensor) -> Tensor:
        try:
            self._validator.check_tensor(tensor)
        except TosaError as error:
            error.message = f"the graph {error.message}"
            raise
        self._claim(tensor.name)
        return tensor

    def _claim(self, name: str) -> str:
        _check_name(name)
        if name in self._names:
            raise InputError(f"the name {name!r} is taken")
        self._names.add(name)
        return name

    def _fresh(self, stem: str) -> str:
        return self._claim(self._unused(stem))

    def _unused(self, stem: str) -> str:
        while (name := f"{stem}_{self._counts[stem]}") in self._names:
            self._counts[stem] += 1
        return name


def as_list(results: Any) -> list[Any]:
    """What a function returned: nothing, one value, or a list or tuple of them."""
    if results is None:
        return []
    return list(results) if isinstance(results, list | tuple) else [results]


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and name):
        raise InputError(f"a name must be a string that is not empty, not {name!r}")


def _shape(name: str, sizes: Iterable[int], dtype: Any) -> Shape:
    try:
        shape = tuple(map(builtin_operator.index, sizes))
    except TypeError:
        raise InputError(
            f"the shape of {name!r} should be a list of integers, not {sizes}"
        ) from None
    if min(shape, default=1) < 1 and checked_dtype(dtype) is not SHAPE:
        raise InputError(f"{name!r} has the shape {brackets(shape)}, but sizes must be at least 1")
    return shape


def _renamed(block: Block, renames: Mapping[str, str]) -> Block:
    def new(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(renames.get(name, name) for name in names)

    operators = [
        Operator(op.op, new(op.inputs), new(op.outputs), dict(op.attributes), op.location)
        for op in block.operators
    ]
    pairs = zip(new(block.tensors), block.tensors.values(), strict=True)
    tensors = {name: replace(tensor, name=name) for name, tensor in pairs}
    return Block(block.name, operators, tensors, block.inputs, block.outputs)
