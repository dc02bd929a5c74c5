"""The walk through ONNX's nodes. Each is folded, given to its handler, or replaced by its body."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.defs import OpSchema

import tosa_ref.importers.onnx.handlers  # noqa: F401 (fills the table)
from tosa_ref.builder import Builder, Value
from tosa_ref.dtypes import INT32
from tosa_ref.errors import FileError, LimitError, TosaError, UnsupportedError
from tosa_ref.importers.onnx import functions
from tosa_ref.importers.onnx.folding import FOLDED, folded
from tosa_ref.importers.onnx.idioms import rewritten
from tosa_ref.importers.onnx.liveness import needed
from tosa_ref.importers.onnx.model_file import ModelFile
from tosa_ref.importers.onnx.node import (
    HANDLERS,
    Constants,
    Handler,
    Item,
    Node,
    numpy_type,
    require,
    tosa_type,
    type_of,
    type_proto,
)
from tosa_ref.importers.onnx.quantized import rules
from tosa_ref.importers.onnx.quantized.bodies import body_of
from tosa_ref.importers.onnx.quantized.forms import plain
from tosa_ref.importers.onnx.refusals import Refusals, UnknownInputError

MAX_NODES = 500_000  # with loops unrolled and functions copied in
MAX_DEPTH = 32  # of subgraphs and functions

# What NumPy, ONNX or a handler raises for operands or attributes that make no sense.
_MALFORMED = ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, AttributeError


class Scope(NamedTuple):
    items: MutableMapping[str, Item | None]  # by name. One that could not be converted is absent
    opsets: Mapping[str, int]
    caller: str = ""  # in one of ONNX's own bodies: the location of the node that it stands for
    depth: int = 0


class Walk:
    def __init__(self, file: ModelFile, g: Builder) -> None:
        self.file, self.g = file, g
        self.functions = {(f.domain, f.name, f.overload): f for f in file.model.functions}
        self.constants = Constants(g)
        self.refusals = Refusals()
        self.names: dict[str, str] = {}  # ONNX's name for each of the builder's
        self._sums: dict[Value, Any] = {}
        self._count = 0

    def run(
        self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: Scope, exact: bool
    ) -> list[Item]:
        """The items of `outputs`, which `plain` may have to unwrap.

        A node that is refused is noted, and the walk goes on.
        """
        if scope.depth > MAX_DEPTH:
            raise LimitError(f"subgraphs and functions are nested more than {MAX_DEPTH} deep")
        for node, is_exact in needed(rewritten(nodes, scope.items), outputs, exact):
            self._count += 1
            if self._count > MAX_NODES:
                raise LimitError(f"the model has more than {MAX_NODES} nodes, once it is unrolled")
            self._visit(node, scope, is_exact)
        return [self._item(name, scope) for name in outputs]

    def _item(self, name: str, scope: Scope) -> Any:
        if not name or name in scope.items:
            return scope.items.get(name)
        if self.refusals:
            raise UnknownInputError
        raise FileError(f"not a valid ONNX model: nothing gives {name!r} before it is used")

    def _visit(self, node: onnx.NodeProto, scope: Scope, exact: bool) -> None:
        location = scope.caller or node.name or node.output[0]
        operators = self.g.workspace.block.operators
        start = len(operators)
        try:
            with self.g.workspace.rounding(exact):
                results = self._converted(node, scope, exact, location)
            wanted = max(index for index, name in enumerate(node.output) if name)
            require(wanted < len(results), "cannot give its output {}", wanted + 1)
        except (FileError, LimitError):
            raise
        except UnknownInputError:
            results = self._stand_ins(node, scope)
        except (TosaError, *_MALFORMED) as error:
            if scope.caller:
                raise UnsupportedError(f"needs {node.op_type}, which {_reason(error)}") from None
            self.refusals.add(functions.full_name(node), _reason(error), location)
            results = self._stand_ins(node, scope)
        for operator in operators[start:]:
            operator.location = operator.location or location
        for name, item in zip(node.output, results, strict=False):
            if name:
                scope.items[name] = _settled(item)
                if isinstance(value := rules.named_value(item), Value) and not scope.caller:
                    self.names.setdefault(value.name, name)

    def _converted(self, node: onnx.NodeProto, scope: Scope, exact: bool, location: str) -> Any:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if body := self.functions.get((node.domain, node.op_type, node.overload)):
            inputs = [self._item(name, scope) for name in node.input]
            return self._call(body, node, inputs, attributes, scope, exact, scope.caller)
        if body := body_of(node):
            inputs = [self._item(name, scope) for name in node.input]
            return self._call(body, node, inputs, {}, scope, exact, location)
        handler = HANDLERS.get(functions.full_name(node))
        if handler and functions.domain_of(node):
            return self._without_schema(handler, node, scope)
        schema = functions.schema_of(node, scope.opsets)
        known = not schema.domain and (node.op_type in FOLDED or node.op_type in rules.ALWAYS)
        require(handler or known or functions.has_body(schema), "is not supported")
        _check_against(schema, node, handler.since if handler else 1)
        if node.op_type in FOLDED and not (handler or functions.has_body(schema)):
            constant = all(isinstance(scope.items.get(name), np.ndarray) for name in node.input)
            require(constant, "is supported only for constants")
        inputs = [self._item(name, scope) for name in node.input]
        defaults = {name: a.default_value for name, a in schema.attributes.items()}
        attributes = {name: value for name, value in defaults.items() if value.type} | attributes
        context = Node(self.g, node, schema.since_version, self.constants.value, self._sums)
        options = {name: self._attribute(a, scope, exact) for name, a in attributes.items()}

        def ordinary(items: Sequence[Any]) -> Sequence[Item]:
            if node.op_type in FOLDED and all(isinstance(x, np.ndarray | None) for x in items):
                return [folded(node, items, scope.opsets)]
            if not handler:
                require(functions.has_body(schema), "is not supported for these inputs")
                body = functions.standard_body(schema, node, items)
                return self._call(body, node, items, attributes, scope, exact, location)
            for index, (formal, item) in enumerate(zip(schema.inputs, items, strict=False)):
                fits = index not in handler.constants or isinstance(item, np.ndarray | None)
                require(fits, "needs its {} to be a constant", formal.name)
            return self._handled(handler, context, items, options)

        return rules.converted(rules.Step(context, location, ordinary), inputs, options)

    def _without_schema(self, handler: Handler, node: onnx.NodeProto, scope: Scope) -> Any:
        """An operator of another domain. Its handler has the defaults, and makes the checks."""
        inputs = [plain(self._item(name, scope)) for name in node.input]
        options = {a.name: self._attribute(a, scope, exact=False) for a in node.attribute}
        context = Node(self.g, node, 1, self.constants.value, self._sums)
        return self._handled(handler, context, inputs, options)

    def _handled(
        self, handler: Handler, n: Node, items: Sequence[Any], options: dict[str, Any]
    ) -> Sequence[Item]:
        operands = [
            item if item is None or handler.raw or index in handler.constants else n.value(item)
            for index, item in enumerate(items)
        ]
        results = handler.function(n, *operands, **options)
        return results if isinstance(results, tuple) else [results]

    def _attribute(self, attribute: onnx.AttributeProto, scope: Scope, exact: bool) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == attribute.GRAPH:
            return partial(self._subgraph, value, scope, exact)
        if attribute.type == attribute.TENSOR:
            return self.file.array(value)
        if attribute.type == attribute.STRINGS:
            return [item.decode() for item in value]
        return value.decode() if attribute.type == attribute.STRING else value

    def _subgraph(
        self, graph: onnx.GraphProto, outer: Scope, exact: bool, *inputs: Item
    ) -> list[Item]:
        items: dict[str, Item | None] = {t.name: self.file.array(t) for t in graph.initializer}
        items.update(zip((value.name for value in graph.input), inputs, strict=True))
        scope = outer._replace(items=ChainMap(items, outer.items), depth=outer.depth + 1)
        # What a loop gives comes round to it again.
        results = self.run(graph.node, [v.name for v in graph.output], scope, exact or bool(inputs))
        return list(map(plain, results))

    def _call(
        self,
        body: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: Sequence[Item | None],
        attributes: Mapping[str, onnx.AttributeProto],
        outer: Scope,
        exact: bool,
        caller: str,
    ) -> list[Item]:
        items: dict[str, Item | None] = dict.fromkeys(body.input)
        items.update(zip(body.input, inputs, strict=False))
        opsets = {**outer.opsets, **functions.opsets_of(body.opset_import)}
        outputs = [own and name for own, name in zip(node.output, body.output, strict=False)]
        scope = Scope(items, opsets, caller, outer.depth + 1)
        return self.run(functions.bound(body, attributes), outputs, scope, exact)

    def _stand_ins(self, node: onnx.NodeProto, scope: Scope) -> list[Item]:
        """Inputs in place of a refused node's results, so that later nodes can still be tried."""
        try:
            items = {name: plain(scope.items[name]) for name in node.input if name}
            types = {name: type_proto(item) for name, item in items.items()}
            data = {
                name: onnx.numpy_helper.from_array(item)
                for name, item in items.items()
                if isinstance(item, np.ndarray) and item.ndim < 2
            }
            schema = functions.schema_of(node, scope.opsets)
            inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
            return [self._stand_in(inferred[name].tensor_type) for name in node.output]
        except Exception:  # ONNX raises many kinds, and the node is listed already
            return []

    def _stand_in(self, declared: onnx.TypeProto.Tensor) -> Value:
        require(declared.HasField("shape"), "has no known shape")
        shape = [size.dim_value for size in declared.shape.dim]
        dtype = tosa_type(numpy_type(declared.elem_type))
        return self.g.input(f"refused {self.g.workspace.names.numbered('result')}", shape, dtype)


def _check_against(schema: OpSchema, node: onnx.NodeProto, since: int) -> None:
    version = schema.since_version
    fits = since <= version <= functions.LATEST_OPSET
    require(fits, "is not supported in its form of opset {}", version)
    for attribute in node.attribute:
        require(attribute.name in schema.attributes, "has no attribute {!r}", attribute.name)
    count = len(node.input)
    require(schema.min_input <= count <= schema.max_input, "cannot take {} inputs", count)


def _settled(item: Item) -> Item:
    """A result that the builder has folded, as an array."""
    if isinstance(item, Value) and item.constant is not None:
        return item.constant.astype(type_of(item)) if item.dtype is INT32 else item.constant
    return item


def _reason(error: Exception) -> str:
    return error.message if isinstance(error, TosaError) else f"is not valid ({error})"
