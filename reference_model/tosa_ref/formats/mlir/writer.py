"""A Graph as MLIR's text.

Operators are in the generic form, which is the only one that every current tool reads. Variables
are not: theirs differs between releases, and their own syntax does not.
"""

from binascii import hexlify
from collections import ChainMap
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from tosa_ref.dtypes import INT64, SHAPE, DType, convert
from tosa_ref.editing import Names
from tosa_ref.errors import IllegalGraphError, InputError, UnsupportedError
from tosa_ref.formats.files import Chunks
from tosa_ref.formats.mlir.elements import HEX, dense_text, write_words
from tosa_ref.formats.mlir.scanner import MAX_NESTING
from tosa_ref.formats.mlir.spelling import (
    DEFAULTED,
    DRAFT_TYPES,
    NAME,
    VERSION,
    element_type,
    identifier,
    is_draft,
    quoted,
    tensor_type,
    type_text,
)
from tosa_ref.formats.variables import VARIABLE_TYPES
from tosa_ref.graph import MAIN, UNKNOWN_SIZE, Block, Graph, Operator, Tensor
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.attributes import Attribute
from tosa_ref.ops.data_nodes import Const
from tosa_ref.ordering import Dependencies

OLDEST_VERSION = 21  # of MLIR: the first whose dialect is TOSA 1.0
MAX_DEPTH = MAX_NESTING - 10  # of bodies. The reader counts the module and attributes too
MAX_REPEATED = 100_000  # operators written again, because a body is a copy at each of its uses

_BYTES_AT_ONCE = 1 << 18
_ENUMS = {"mode": "resize_mode"}  # the others have their attribute's name

# A value in the text: its name with the %, and what it is.
Value = tuple[str, Tensor]
Scope = ChainMap[str, Value]


class UnwritableError(UnsupportedError):
    """MLIR has no way to say what the graph says. That is no verdict on the graph."""

    def __init__(self, reason: str, **details: str) -> None:
        super().__init__(f"cannot be written as MLIR: {reason}", **details)


def to_text(graph: Graph, mlir_version: int | None = None) -> str:
    """A module with the function `main`. The graph need not be legal.

    `mlir_version` is the major version of the LLVM that is to read it. Only 21 changes the text.
    """
    return b"".join(to_chunks(graph, mlir_version)).decode()


def to_chunks(graph: Graph, mlir_version: int | None = None) -> Chunks:
    if mlir_version is not None and mlir_version < OLDEST_VERSION:
        raise InputError(f"MLIR has TOSA 1.0 from version {OLDEST_VERSION}, not in {mlir_version}")
    writer = _Writer(graph, is_oldest=mlir_version == OLDEST_VERSION)
    writer.module()
    return _with_hex("".join(writer.lines), writer.in_hex)


def _with_hex(text: str, in_hex: list[memoryview]) -> Chunks:
    first, *others = text.encode().split(HEX.encode())
    yield first
    for data, following in zip(in_hex, others, strict=True):
        for start in range(0, len(data), _BYTES_AT_ONCE):
            yield hexlify(data[start : start + _BYTES_AT_ONCE]).upper()
        yield following


class _Writer:
    def __init__(self, graph: Graph, is_oldest: bool) -> None:
        self.graph = graph
        self.is_oldest = is_oldest
        self.dependencies = Dependencies(graph, MAX_DEPTH)
        self.names = Names()
        self.numbers = count()
        self.lines: list[str] = []
        self.in_hex: list[memoryview] = []  # what each HEX in the lines stands for
        self.depth = 0
        self.operators_left = MAX_REPEATED + sum(1 for _ in graph.operators())

    def line(self, text: str) -> None:
        self.lines.append(f"{'  ' * self.depth}{text}\n")

    def module(self) -> None:
        major, minor, patch, draft = self.graph.version
        self.line(f'module attributes {{{VERSION} = "{major}.{minor}.{patch}{"d" * draft}"}} {{')
        self.depth += 1
        self.variables()
        self.function(self.graph.main)
        self.depth -= 1
        self.line("}")

    def variables(self) -> None:
        first: dict[str, Tensor] = {}
        for tensor in self.graph.tensors():
            if (name := tensor.variable) is not None:
                if first.setdefault(name, tensor).type != tensor.type:
                    raise UnwritableError(f"the variable {name!r} has two types")
                if first[name].value is None:
                    first[name] = tensor
        explicit = any(operator.op.startswith("VARIABLE") for operator in self.graph.operators())
        for name, tensor in first.items():
            if tensor.dtype not in VARIABLE_TYPES and not explicit:  # the text would be illegal
                raise UnwritableError(f"tosa.variable has no type {tensor.dtype}, for {name!r}")
            if name == MAIN:  # variables and functions are in one table of symbols
                raise UnwritableError(f"the variable {name!r} has the name of the function")
            declared = f": {self.type(tensor)}"
            value = declared if tensor.value is None else f"= {self.constant(tensor)}"
            self.line(f"tosa.variable @{quoted(name)} {value}")

    def function(self, main: Block) -> None:
        def named(names: Sequence[str], texts: Iterable[str]) -> str:
            pairs = zip(names, texts, strict=True)
            return ", ".join(f"{text} {{{NAME} = {quoted(name)}}}" for name, text in pairs)

        scope = Scope()
        arguments = self.arguments(main, scope)
        results = (self.type(self.declared(main, name)) for name in main.outputs)
        inputs, outputs = named(main.inputs, arguments), named(main.outputs, results)
        self.line(f"func.func @{MAIN}({inputs}) -> ({outputs}) {{")
        self.body(main, scope, "func.return")
        self.line("}")

    def region(self, name: object, outer: Scope) -> None:
        if not isinstance(name, str) or name not in self.graph.blocks:
            raise UnwritableError(f"the block {name!r} is missing")
        if self.depth > MAX_DEPTH:
            raise UnwritableError(f"{name!r} runs itself, or is nested over {MAX_DEPTH} deep")
        block, scope = self.graph.blocks[name], outer.new_child()
        self.line(f"^{identifier(name)}({', '.join(self.arguments(block, scope))}):")
        self.body(block, scope, "tosa.yield")

    def arguments(self, block: Block, scope: Scope) -> list[str]:
        values = [self.define(self.declared(block, name), scope) for name in block.inputs]
        return [f"{name}: {self.type(tensor)}" for name, tensor in values]

    def body(self, block: Block, scope: Scope, terminator: str) -> None:
        self.depth += 1
        for name in block.inputs:
            self.store(scope[name])
        for name, tensor in block.tensors.items():
            if tensor.variable is not None:
                scope[name] = "", tensor  # it has no value of its own: each use reads it
        try:
            order = self.dependencies.order(block)
        except IllegalGraphError as error:
            raise UnwritableError(error.message) from None
        for position in order:
            self.operator(block.operators[position], block, scope)
        values = [self.use(name, scope) for name in block.outputs]
        if values:
            self.line(f"{terminator} {_names(values)} : {self.types(values)}")
        else:  # MLIR cannot parse the short form of a tosa.yield without operands
            self.line(f'"{terminator}"() : () -> ()')
        self.depth -= 1

    def declared(self, block: Block, name: str) -> Tensor:
        if name not in block.tensors:
            raise UnwritableError(f"{name!r} is not declared")
        return block.tensors[name]

    def output(self, block: Block, name: str, scope: Scope) -> Tensor:
        is_outer = name not in block.tensors and name in scope
        if is_outer and scope[name][1].variable is not None:
            return scope[name][1]
        return self.declared(block, name)

    def new_value(self, tensor: Tensor) -> Value:
        if tensor.name.startswith("%"):  # it was only a number in the text that it came from
            return f"%{next(self.numbers)}", tensor
        return f"%{identifier(self.names.fresh(tensor.name))}", tensor

    def define(self, tensor: Tensor, scope: Scope) -> Value:
        return self.bind(self.new_value(tensor), scope)

    def bind(self, value: Value, scope: Scope) -> Value:
        if scope.maps[0].setdefault(value[1].name, value) is not value:
            raise UnwritableError(f"{value[1].name!r} is defined twice")
        return value

    def tensor(self, name: str, scope: Scope) -> Tensor:
        if name not in scope:
            raise UnwritableError(f"{name!r} is used, but nothing produces it")
        return scope[name][1]

    def use(self, name: str, scope: Scope) -> Value:
        tensor = self.tensor(name, scope)
        return scope[name] if tensor.variable is None else self.read(tensor, self.new_value(tensor))

    def read(self, variable: Tensor, result: Value) -> Value:
        symbol = quoted(str(variable.variable))
        self.line(f"{result[0]} = tosa.variable_read @{symbol} : {self.type(result[1])}")
        return result

    def write(self, variable: Tensor, value: Value) -> None:
        symbol = quoted(str(variable.variable))
        self.line(f"tosa.variable_write @{symbol}, {value[0]} : {self.type(value[1])}")

    def store(self, result: Value) -> None:
        """Any operator may have a variable for a result, which it then writes."""
        if result[1].variable is not None:
            self.write(result[1], result)

    def operator(self, operator: Operator, block: Block, scope: Scope) -> None:
        self.operators_left -= 1
        if self.operators_left < 0:
            raise UnwritableError(f"its shared bodies would repeat over {MAX_REPEATED:,} operators")
        outputs = [self.output(block, name, scope) for name in operator.outputs]
        if not self.variable_access(operator, outputs, scope):
            self.generic(operator, outputs, scope)

    def variable_access(self, operator: Operator, outputs: list[Tensor], scope: Scope) -> bool:
        """Write the operator if all that it does is to declare, read or write a variable."""
        op, inputs = operator.op, [self.tensor(name, scope) for name in operator.inputs]
        kinds = [[tensor.variable is not None for tensor in side] for side in (inputs, outputs)]
        if op in ("VARIABLE_READ", "IDENTITY") and kinds == [[True], [False]]:
            self.read(inputs[0], self.define(outputs[0], scope))
        elif op in ("VARIABLE_WRITE", "IDENTITY") and len(inputs) == 1 and kinds[1] == [True]:
            self.write(outputs[0], self.use(operator.inputs[0], scope))
        elif op == "VARIABLE" and kinds == [[], [True]]:
            pass  # the module declares it
        elif op.startswith("VARIABLE"):
            raise UnwritableError(f"{op} does not have one variable for its operand")
        else:
            return False
        return True

    def generic(self, operator: Operator, outputs: list[Tensor], scope: Scope) -> None:
        node = OPERATORS.get(operator.op)
        if node is None or (self.is_oldest and is_draft(node)):
            raise UnwritableError(f"{self.dialect} has no operator {operator.op}")
        operands = [self.use(name, scope) for name in operator.inputs]
        attributes = ", ".join(self.attributes(operator, [t for _, t in operands] + outputs))
        results = [self.new_value(tensor) for tensor in outputs]
        text = f"{_names(results)} = " if results else ""
        text += f'"tosa.{operator.op.lower()}"({_names(operands)})'
        text += f" <{{{attributes}}}>" if attributes else ""
        for index, name in enumerate(node.block_attributes):
            self.line(text + (", {" if index else " ({"))
            self.region(operator.attributes.get(name), scope)
            text = "}"
        text += ")" if node.block_attributes else ""
        gives = self.types(results) if len(results) == 1 else f"({self.types(results)})"
        text += f" : ({self.types(operands)}) -> {gives}"
        self.line(text + (f" loc({quoted(operator.location)})" if operator.location else ""))
        for result in results:
            if result[1].variable is None:
                self.bind(result, scope)
            self.store(result)

    def attributes(self, operator: Operator, operands: list[Tensor]) -> Iterable[str]:
        node = OPERATORS[operator.op]
        if issubclass(node, Const) and operands:
            yield f"values = {self.constant(operands[-1])}"
        if unknown := operator.attributes.keys() - node.attributes.keys():
            raise UnwritableError(f"{operator.op} has no attribute {min(unknown)!r}")
        for name, declared in node.attributes.items():
            value = operator.attributes.get(name)
            if value is None and name in DEFAULTED:
                raise UnwritableError(f"{operator.op} lacks {name}, which MLIR would fill in")
            # A reader that is older than an optional attribute refuses it, or worse, ignores it.
            if declared.optional and value and self.is_oldest:
                raise UnwritableError(f"{self.dialect} has no {name} for {operator.op}")
            is_left_out = value is None or (declared.optional and value == declared.default)
            if not is_left_out and name not in node.block_attributes:
                yield f"{name} = {self.attribute(name, value, declared, operands)}"

    def attribute(
        self, name: str, value: Any, declared: Attribute[Any], operands: list[Tensor]
    ) -> str:
        match value:
            case bool():
                return str(value).lower()
            case int() | float() if declared.kind is float and operands:
                return _element(value, operands[0].dtype)
            case int() if -(2**31) <= value < 2**31:
                return f"{value} : i32"
            case tuple():
                element = "i32" if name == "perms" else "i64"
                return f"array<{element}{': ' * bool(value)}{', '.join(map(str, value))}>"
            case DType():
                return type_text(element_type(value))
            case str() if value in declared.choices:
                enum = f"#tosa.{_ENUMS.get(name, name)}<{value}>"
                return quoted(value) if self.is_oldest else enum
            case str() | bytes() if declared.accepts(value):
                return quoted(value)
        raise UnwritableError(f"{name} cannot be {value!r:.60}")

    def constant(self, tensor: Tensor) -> str:
        if tensor.value is None:
            raise UnwritableError(f"the constant {tensor.name!r} has no data")
        self.type(tensor)
        return dense_text(tensor.value, tensor.dtype, self.in_hex)

    def type(self, tensor: Tensor) -> str:
        if self.is_oldest and tensor.dtype in DRAFT_TYPES and tensor.dtype is not INT64:
            raise UnwritableError(f"{self.dialect} has no type {tensor.dtype}")
        if tensor.dtype is SHAPE and tensor.rank == 1 and tensor.size >= 0:
            return f"!tosa.shape<{tensor.size}>"
        if tensor.dtype is SHAPE or min(tensor.shape, default=0) < UNKNOWN_SIZE:
            raise UnwritableError(f"{tensor.name!r} is {tensor.type}")
        return type_text(tensor_type(None if tensor.unranked else tensor.shape, tensor.dtype))

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join(self.type(tensor) for _, tensor in values)

    @property
    def dialect(self) -> str:
        return f"MLIR {OLDEST_VERSION}" if self.is_oldest else "TOSA"


def _names(values: Iterable[Value]) -> str:
    return ", ".join(name for name, _ in values)


def _element(value: float, dtype: DType) -> str:
    if dtype.numpy.names or (
        dtype.is_integer and (value % 1 or not dtype.min <= value <= dtype.max)
    ):
        raise UnwritableError(f"{value} is no attribute of the type {dtype}")
    with np.errstate(all="ignore"):
        [word] = write_words(convert(np.array(value), dtype.numpy), dtype)
    return word if word in ("true", "false") else f"{word} : {type_text(element_type(dtype))}"
