"""A bug is a backend: ours, with faulty operators or with a faulty result for some chains."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tosa_ref
from tosa_ref.dtypes import convert
from tosa_ref.errors import IllegalGraphError, TosaError
from tosa_ref.ops import OPERATORS, operator_table
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import unsigned


class Bug(NamedTuple):
    name: str
    group: str  # its module
    backend: Callable  # any function of a graph and its inputs
    # A graph can only show the bug if it has all the operators of one of these sets.
    needs: tuple = (frozenset(),)


class RefusalError(TosaError):
    """What a backend raises in place of crashing on a legal graph."""

    def __init__(self):
        super().__init__("the compiler has made an illegal graph of it")


def with_operators(*nodes):
    """A backend with these classes in place of ours."""
    return lambda graph, inputs: tosa_ref.run(graph, inputs, operators=operator_table(*nodes))


_BUGS = {}


def all_bugs():
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("bugs_"):
            import_module(f"{__package__}.{module.name}")
    return list(_BUGS.values())


def plant(name, module, ops, members):
    """`members` gives the methods to override, from the operator's own class."""
    whole = {"part_size": 0}  # a bug may depend on where an element lies
    nodes = (type(name, (OPERATORS[op],), whole | members(OPERATORS[op])) for op in ops.split())
    _register(name, module, with_operators(*nodes), [[op] for op in ops.split()])


def _register(name, module, backend, needs):
    assert name not in _BUGS, name
    _BUGS[name] = Bug(name, module.rpartition("bugs_")[2], backend, tuple(map(frozenset, needs)))


class Step(NamedTuple):
    """An operator that has run."""

    node: GraphNode
    operands: list
    result: np.ndarray

    @property
    def readers(self):
        name = self.node.outputs[0].name
        return [op for op in self.node.context.graph.main.operators if name in op.inputs]

    def is_constant(self, position):
        return self.node.inputs[position].value is not None

    def is_splat(self, position):
        values = self.operands[position]
        return self.is_constant(position) and bool((values == values.flat[0]).all())

    def again(self, *operands, **attributes):
        """The correct result for other operands or attributes."""
        node, pairs = self.node, zip(self.node.inputs, operands, strict=True)
        operator = replace(node.operator, attributes=node.operator.attributes | attributes)
        inputs = [replace(tensor, shape=value.shape, value=value) for tensor, value in pairs]
        other = type(node)(operator, inputs, node.outputs, node.context)
        other.check_tensor_attributes(*inputs)
        return other.eval(*operands)[0]


def in_chain(ops):
    """Mark `f(*steps)`, which gives the faulty result of a chain of `ops`, or None for the right.

    Each operator is the first operand of the next, and no inner result is an output.
    """
    names = ops.split()

    def mark(function):
        def backend(graph, inputs):
            inner = {}

            def hook(node, operands, _):
                results = node.run(operands)
                if node.op not in names or not results:
                    return results
                before = inner.get(node.inputs[0].name, ())
                steps = *before, Step(node, operands, results[0])
                if node.outputs[0].name not in graph.main.outputs:
                    inner[node.outputs[0].name] = steps
                steps = steps[-len(names) :]
                if [step.node.op for step in steps] != names:
                    return results
                faulty = function(*steps)
                return results if faulty is None else [convert(np.asarray(faulty), node.storage())]

            return tosa_ref.SubgraphTraverser(graph).run(inputs, hook=hook)

        _register(function.__name__, function.__module__, backend, [names])
        return function

    return mark


def bug(ops, when=lambda node: True):
    """Mark `f(node, right, *operands)`, which gives the faulty result of nodes that suit `when`.

    `right(*operands)` is the correct `eval`. Both give one array, or a list for several outputs.
    """

    def mark(function):
        def members(base):
            def eval(node, *operands):
                def right(*values):
                    results = base.eval(node, *values)
                    return np.asarray(results[0]) if len(results) == 1 else results

                results = function(node, right, *operands) if when(node) else right(*operands)
                return results if isinstance(results, list) else [results]

            return {"eval": eval}

        plant(function.__name__, function.__module__, ops, members)
        return function

    return mark


def unchecked(module, ops, rule, when=lambda node: True):
    """Plant a backend that lacks the ERROR_IF `rule`, and runs whatever breaks it."""

    def members(base):
        def lenient(method, instead):
            def call(node, *arguments):
                try:
                    return method(node, *arguments)
                except IllegalGraphError as error:
                    if error.rule != rule or not when(node):
                        raise
                    node.eval = lambda *_: [np.zeros(t.shape, t.dtype.numpy) for t in node.outputs]
                    node.check_level = lambda *_: None
                    return instead(node)

            return call

        return {
            "check_tensor_attributes": lenient(
                base.check_tensor_attributes, lambda n: n.outputs[:]
            ),
            "check_outputs": lenient(base.check_outputs, lambda _: None),
        }

    plant(f"{ops.split()[0].lower()}_accepts_{rule.replace('-', '_')}", module, ops, members)


def with_attributes(node, *operands, **attributes):
    """The correct result of the node with other attributes, repeated or cut to its own shape."""
    operator = replace(node.operator, attributes=node.operator.attributes | attributes)
    other = OPERATORS[node.op](operator, node.inputs, node.outputs, node.context)
    other.outputs = other.check_tensor_attributes(*node.inputs)
    return np.resize(other.eval(*operands)[0], node.outputs[0].shape)


def rescaled(node, input, multiplier, shift, input_zp, output_zp, **faults):
    """RESCALE, step by step. `faults` replace the steps."""

    def read(values, is_unsigned):
        return wide(unsigned(values) if is_unsigned else values)

    shift, offset = wide(shift), -node.out_t.min * node.output_unsigned
    values = faults.get("values", read(input, node.input_unsigned))
    values = values - faults.get("zp_in", read(input_zp, node.input_unsigned))
    twice = faults.get("twice", (node.rounding_mode == "DOUBLE_ROUND") & (shift > 31))
    half = (1 << (shift - 1)) + twice * np.where(values < 0, -(1 << 30), 1 << 30)
    scaled = faults.get("scale", lambda v, h, s: (v + h) >> s)(values * multiplier, half, shift)
    result = scaled + faults.get("zp_out", read(output_zp, node.output_unsigned))
    limits = faults.get("limits", (node.out_t.min + offset, node.out_t.max + offset))
    return np.clip(result, *limits).reshape(input.shape)


def producer(node):
    """The operator of the main block that gives the node's first operand, if any does."""
    operators = node.context.graph.main.operators
    return next((op for op in operators if node.operator.inputs[0] in op.outputs), None)


def is_constant(node):
    """Whether a compiler would fold the node."""
    return all(tensor.value is not None for tensor in node.inputs)


def is_float(node):
    return node.in_t.is_float


def is_integer(node):
    return node.in_t.is_integer


def wide(values):
    return values.astype(np.int64 if values.dtype.kind in "biu" else np.float64)
