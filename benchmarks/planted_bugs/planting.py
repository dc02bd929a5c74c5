"""A bug is a subclass of one or more operators, which `operator_table` puts in their place."""

import pkgutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosa_ref.errors import IllegalGraphError
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.numerics import unsigned


class Bug(NamedTuple):
    name: str
    group: str  # its module
    nodes: dict  # the faulty class of each operator that has the bug


_BUGS = {}


def all_bugs():
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("bugs_"):
            import_module(f"{__package__}.{module.name}")
    return list(_BUGS.values())


def plant(name, module, ops, members):
    """`members` gives the methods to override, from the operator's own class."""
    assert name not in _BUGS, name
    nodes = {op: type(name, (OPERATORS[op],), members(OPERATORS[op])) for op in ops.split()}
    _BUGS[name] = Bug(name, module.rpartition("bugs_")[2], nodes)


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
