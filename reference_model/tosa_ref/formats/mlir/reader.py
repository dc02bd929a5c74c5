"""MLIR's operations to a Graph.

What MLIR itself could not parse is refused here. What breaks TOSA's rules is left to validation.
"""

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tosa_ref.dtypes import SHAPE
from tosa_ref.editing import Names, add_tensor
from tosa_ref.errors import LimitError, UnsupportedError
from tosa_ref.formats.mlir.parser import UNSTATED, Parser
from tosa_ref.formats.mlir.source import Source
from tosa_ref.formats.mlir.spelling import (
    DRAFT_TYPES,
    NAME,
    NODES,
    VERSION,
    is_draft,
    name_of,
    readable,
    type_text,
)
from tosa_ref.formats.mlir.symbols import TERMINATORS, Symbols
from tosa_ref.formats.mlir.syntax import Dense, Opaque, Operation, Region, Type, Value
from tosa_ref.formats.mlir.values import Values
from tosa_ref.graph import DRAFT_VERSION, MAIN, Block, Graph, Operator, Tensor, Version
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.data_nodes import Const
from tosa_ref.ops.node import GraphNode

MAX_REPEATED = 250_000  # operations and their values that are read again, as each call is a copy

_STAMP = re.compile(r"(1)\.(\d{1,4})\.(\d{1,4})(d?)")


def from_text(text: str, entry: str | None = None) -> Graph:
    """The graph of the function `entry`: by default `main`, or the only public one."""
    return _Reader(Parser(Source(text))).read(entry)


def from_bytes(data: bytes, entry: str | None = None, assume_version: str | None = None) -> Graph:
    """The text tells its own generation, so `assume_version` is not needed."""
    return _Reader(Parser(Source.of_file(data))).read(entry)


class _Scope(NamedTuple):
    """Where operations are being added, and the values that they can see."""

    block: Block
    values: ChainMap[str, tuple[Tensor, Type]]
    output_names: dict[str, str]  # for the values that the graph returns


class _Reader:
    def __init__(self, parser: Parser) -> None:
        file = parser.file()
        self.scanner = parser
        self.symbols = Symbols(parser, file.operations)
        self.values = Values(parser, file)
        self.graph = Graph({MAIN: Block(MAIN)})
        self.names, self.block_names = Names(), Names()
        self.variables: dict[str, Tensor] = {}
        self.calls: list[Operation] = []  # the functions being inlined
        self.done: set[Operation] = set()
        self.repeated = 0

    def read(self, entry: str | None) -> Graph:
        function, main = self.symbols.entry(entry), self.graph.main
        self.block_names.take(MAIN)
        arguments, returned = self._ends(function)
        inputs, outputs = self._boundary_names(function, arguments, returned)
        scope = _Scope(main, ChainMap(), {})
        main.inputs = tuple(
            self._define(value, scope, name).name
            for value, name in zip(arguments, inputs, strict=True)
        )
        for operation in self.symbols.variables:
            self._variable(operation, scope)
        results = self._body(function.regions[0], scope, outputs)
        for result, name, value in zip(results, outputs, returned, strict=True):
            if name not in main.tensors:  # an argument, or a value that is returned twice
                copy = add_tensor(main, self.values.tensor(name, value.type, value.at))
                main.operators.append(Operator("IDENTITY", (result.name,), (copy.name,)))
        main.outputs = tuple(outputs)
        self.graph.version = self._version()
        return self.graph

    def _ends(self, function: Operation) -> tuple[list[Value], list[Value]]:
        """A function's arguments, and the values that it returns."""
        region, declared = function.regions[0], function.attributes["function_type"]
        last = region.operations[-1]
        if last.name not in TERMINATORS:
            raise self.scanner.error("the function ends here, with no return", last.at)
        self._check_types("the function's arguments", region.arguments, declared.inputs, function)
        self._check_types("the returned values", last.operands, declared.results, last)
        return region.arguments, last.operands

    def _check_types(
        self, what: str, values: list[Value], declared: list[Type], operation: Operation
    ) -> None:
        given = [value.type for value in values]
        if given != declared:
            texts = (", ".join(map(type_text, types)) for types in (given, declared))
            message = "{} are ({}), but the function declares ({})".format(what, *texts)
            raise self.scanner.error(message, operation.at)

    def _boundary_names(
        self, function: Operation, arguments: list[Value], returned: list[Value]
    ) -> tuple[list[str], list[str]]:
        """The names of the inputs and outputs. Two are the same only if their value is."""
        inputs = _stated_names(function, "arg_attrs", "inputs", len(arguments))
        outputs = _stated_names(function, "res_attrs", "outputs", len(returned))
        stems = [name_of(value.name[1:]) for value in arguments]
        stems += [f"output{index}" for index in range(len(returned))]
        pairs = [
            (value.name, stem if stated is None else stated)
            for value, stated, stem in zip(
                arguments + returned, inputs + outputs, stems, strict=True
            )
        ]
        chosen = {pair: self.names.fresh(pair[1]) for pair in dict.fromkeys(pairs)}
        names = [chosen[pair] for pair in pairs]
        return names[: len(arguments)], names[len(arguments) :]

    def _version(self) -> Version:
        attributes = self.symbols.attributes
        stamp, target = attributes.get(VERSION), attributes.get("tosa.target_env")
        if isinstance(stamp, str) and (parts := _STAMP.fullmatch(stamp)):
            return Version(int(parts[1]), int(parts[2]), int(parts[3]), bool(parts[4]))
        is_new = (
            (isinstance(target, Opaque) and '"1.1' in target.text)
            or any(tensor.dtype in DRAFT_TYPES for tensor in self.graph.tensors())
            or any(is_draft(OPERATORS[op]) for op in {o.op for o in self.graph.operators()})
            or any(map(_has_draft_attribute, self.graph.operators()))
        )
        return DRAFT_VERSION if is_new else Version()

    def _body(
        self, region: Region, scope: _Scope, names: Sequence[str | None] = ()
    ) -> list[Tensor]:
        """Add a region's operations, and return what it gives. `names` are for those, if new."""
        operations, given = region.operations, []
        if operations and operations[-1].name in TERMINATORS:
            operations, given = operations[:-1], operations[-1].operands
        for value, name in zip(given, names, strict=False):
            if name is not None:
                scope.output_names.setdefault(value.name, name)
        for operation in operations:
            self._operation(operation, scope)
        return [self._use(value, scope) for value in given]

    def _use(self, value: Value, scope: _Scope) -> Tensor:
        if value.name not in scope.values:
            message = f"{value.name} is not defined before this"
            if value.name.startswith("%arg") and scope.block.name != MAIN:
                message += ". MLIR 21 drops cond_if's arguments without --mlir-print-op-generic"
            raise self.scanner.error(message, value.at)
        tensor, defined = scope.values[value.name]
        if value.type not in (defined, UNSTATED):
            types = f"{type_text(defined)}, but is used as {type_text(value.type)}"
            raise self.scanner.error(f"{value.name} is {types}", value.at)
        return tensor

    def _define(self, value: Value, scope: _Scope, name: str | None = None) -> Tensor:
        if name is None:
            name = scope.output_names.get(value.name)
        if name is None:
            name = self.names.fresh(name_of(value.name[1:]) or "unused")
        tensor = add_tensor(scope.block, self.values.tensor(name, value.type, value.at))
        self._bind(value, tensor, scope)
        return tensor

    def _bind(self, value: Value, tensor: Tensor, scope: _Scope) -> None:
        if value.name and value.name in scope.values:
            raise self.scanner.error(f"{value.name} is defined twice", value.at)
        scope.values[value.name] = tensor, value.type

    def _operation(self, operation: Operation, scope: _Scope) -> None:
        if operation in self.done:
            self.repeated += 1 + len(operation.operands) + len(operation.results)
            if self.repeated > MAX_REPEATED:
                message = f"the calls repeat over {MAX_REPEATED:,} operations, operands and results"
                raise self.scanner.error(message, operation.at, LimitError)
        self.done.add(operation)
        if operation.name == "func.call":
            self._call(operation, scope)
        elif operation.name == "tosa.variable":
            self._variable(operation, scope)
        elif operation.name in ("tosa.variable_read", "tosa.variable_write"):
            self._variable_access(operation, scope)
        elif operation.name in NODES:
            self._operator(operation, NODES[operation.name], scope)
        else:
            raise self.scanner.error(f"{operation.name} cannot stand here", operation.at)

    def _add(
        self, operation: Operation, scope: _Scope, inputs: list[Tensor], outputs: list[Tensor]
    ) -> Operator:
        operands = (tuple(tensor.name for tensor in side) for side in (inputs, outputs))
        operator = Operator(NODES[operation.name].op, next(operands), next(operands))
        operator.location = self.values.location(operation.location)
        operator.position = self.scanner.source.position(operation.at)
        scope.block.operators.append(operator)
        return operator

    def _operator(self, operation: Operation, node: type[GraphNode], scope: _Scope) -> None:
        inputs = [self._use(value, scope) for value in operation.operands]
        bodies = self._bodies(operation, node, inputs, scope)
        outputs = [self._define(value, scope) for value in operation.results]
        operator = self._add(operation, scope, inputs, outputs)
        operator.attributes = self.values.attributes(operation, node, inputs) | bodies
        if issubclass(node, Const) and outputs:
            self._constant(operation, operator, outputs[0], scope.block)
        elif any(tensor.unsigned for tensor in inputs + outputs):
            self._check_unsigned(operation, operator, inputs, outputs)

    def _bodies(
        self, operation: Operation, node: type[GraphNode], inputs: list[Tensor], scope: _Scope
    ) -> dict[str, str]:
        if len(operation.regions) != len(node.block_attributes):
            message = f"{operation.name} needs {len(node.block_attributes)} regions"
            raise self.scanner.error(message, operation.at)
        names = {}
        for attribute, region in zip(node.block_attributes, operation.regions, strict=True):
            is_named = region.label and not re.fullmatch(r"bb\d*", region.label)
            stem = name_of(region.label) if is_named else attribute.removesuffix("_graph")
            name = names[attribute] = self.block_names.fresh(stem)
            block = self.graph.blocks[name] = Block(name)
            inner = _Scope(block, scope.values.new_child(), {})
            arguments = [self._define(value, inner) for value in region.arguments]
            block.inputs = tuple(argument.name for argument in arguments)
            # In a Graph, a body leaves a size open only for one of the graph's inputs to settle.
            for argument, operand in zip(arguments[::-1], inputs[::-1], strict=False):
                if not operand.unranked and argument.admits(operand.shape):
                    argument.shape, argument.unranked = operand.shape, False
            with self.scanner.nested(operation.at):
                block.outputs = tuple(tensor.name for tensor in self._body(region, inner))
        return names

    def _constant(
        self, operation: Operation, operator: Operator, output: Tensor, block: Block
    ) -> None:
        if "values" not in operation.attributes:
            return
        if not isinstance(dense := operation.attributes["values"], Dense):
            message = "a constant's values must be dense<...> or dense_resource<...>"
            raise self.scanner.error(message, operation.at, UnsupportedError)
        held = self.values.constant(output.name, dense)
        assert held.value is not None
        if held.dtype is SHAPE and output.shape == (0,) and held.size == 1:
            held = replace(held, shape=(0,), value=held.value.reshape(-1)[:0])  # as MLIR allows
        if held.type == output.type:
            output.value = held.value
        else:  # a copy can say what the text says, so that validation compares the two
            add_tensor(block, held := replace(held, name=self.names.fresh(output.name)))
            block.operators.append(replace(operator, op="IDENTITY", inputs=(held.name,)))
            operator.outputs = (held.name,)

    def _check_unsigned(
        self, operation: Operation, operator: Operator, inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        """TOSA's integers are signed. Allow others only where the sign is stated, or is moot."""
        node, attributes = OPERATORS[operator.op], operator.attributes
        if "input_unsigned" in node.attributes and node.attributes["input_unsigned"].optional:
            attributes["input_unsigned"] |= any(tensor.unsigned for tensor in inputs)
        sides = ("input_unsigned", inputs[:1]), ("output_unsigned", outputs[:1])
        stated = all(attributes.get(flag) or not t.unsigned for flag, side in sides for t in side)
        if not (node.moves_data or node.has_effects or (node.converts and stated)):
            message = (
                f"{operation.name} has an unsigned operand, which TOSA would take as signed. Only "
                "a rescale with input_unsigned or output_unsigned converts between the two"
            )
            raise self.scanner.error(message, operation.at, UnsupportedError)

    def _call(self, call: Operation, scope: _Scope) -> None:
        """TOSA has no calls, so the function's operations are added in this one's place."""
        function = self.symbols.callee(call)
        if function in self.calls:
            message = "this call is recursive, and TOSA has only while_loop"
            raise self.scanner.error(message, call.at, UnsupportedError)
        declared = function.attributes["function_type"]
        self._check_types("the operands", call.operands, declared.inputs, call)
        self._check_types("the results", call.results, declared.results, call)
        inner = _Scope(scope.block, ChainMap(), {})
        for argument, operand in zip(self._ends(function)[0], call.operands, strict=True):
            self._bind(argument, self._use(operand, scope), inner)
        names = [scope.output_names.get(value.name) for value in call.results]
        self.calls.append(function)
        with self.scanner.nested(call.at):
            results = self._body(function.regions[0], inner, names)
        self.calls.pop()
        for value, tensor in zip(call.results, results, strict=True):
            self._bind(value, tensor, scope)

    def _variable(self, operation: Operation, scope: _Scope) -> None:
        key = "sym_name" if "sym_name" in operation.attributes else "name"
        symbol = readable(self.symbols.required(operation, key, str))
        if symbol in self.variables:
            raise self.scanner.error(f"there is a variable {symbol!r} already", operation.at)
        variable = self.values.variable(self.names.fresh(symbol), operation)
        variable.variable = symbol
        self.variables[symbol] = variable
        self._add(operation, scope, [], [add_tensor(scope.block, variable)])

    def _variable_access(self, operation: Operation, scope: _Scope) -> None:
        symbol = readable(self.symbols.required(operation, "name", str))
        if symbol not in self.variables:
            raise self.scanner.error(f"no tosa.variable declares {symbol!r}", operation.at)
        variable = add_tensor(scope.block, self.variables[symbol])
        inputs = [self._use(value, scope) for value in operation.operands]
        outputs = [self._define(value, scope) for value in operation.results]
        (inputs if operation.name == "tosa.variable_read" else outputs).append(variable)
        self._add(operation, scope, inputs, outputs)


def _has_draft_attribute(operator: Operator) -> bool:
    """An attribute is optional because TOSA 1.0 lacks it."""
    declared = OPERATORS[operator.op].attributes
    return any(declared[name].optional and value for name, value in operator.attributes.items())


def _stated_names(function: Operation, own: str, tensorflows: str, count: int) -> list[str | None]:
    """For each argument or result, its name as Arm's tools or TensorFlow's give it."""
    listed = function.attributes.get("tf.entry_function")
    listed = listed.get(tensorflows) if isinstance(listed, dict) else None
    names: list[str | None] = [*listed.split(",")] if isinstance(listed, str) else []
    if len(names) != count:
        names = [None] * count
    dictionaries = function.attributes.get(own)
    for index, attributes in enumerate(dictionaries[:count] if type(dictionaries) is list else ()):
        if isinstance(attributes, dict) and isinstance(attributes.get(NAME), str):
            names[index] = attributes[NAME]
    return [name and readable(name) for name in names]
