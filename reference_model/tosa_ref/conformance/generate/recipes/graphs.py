"""Operators whose tests need a graph around them: constants, control flow and variables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.builder.value import Value
from tosa_ref.conformance.generate.recipe import (
    LEVEL,
    Make,
    Recipe,
    Scenario,
    Subject,
    every_row,
    illegal,
)
from tosa_ref.conformance.operands.call import Call, TypedOperator, operand
from tosa_ref.conformance.operands.values import is_mx, landmarks, whole
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BOOL, INT8, INT32, Array, DType
from tosa_ref.editing import add_constant, add_tensor
from tosa_ref.graph import Block, Operator, Shape, Tensor
from tosa_ref.ops import control_flow, data_nodes, variables
from tosa_ref.ops.signature import rows
from tosa_ref.target import Target

_RANKS = range(LEVEL.max_rank + 1)
# Bodies only move data and count, so that every result is exact in any profile.
_CONTROL_ROWS = rows("PRO-INT and EXT-CONTROLFLOW", "int32", "int8")
_CONTROL_ROWS += rows("PRO-FP and EXT-CONTROLFLOW", "fp32", "fp16")


class Scaffold:
    """A graph in the making, and the values of its inputs."""

    def __init__(self, t: Subject) -> None:
        self.t, self.b = t, Builder(Target(level="none"))  # one illegal graph is nested too deep
        self.tosa = self.b.tosa
        self.inputs: dict[str, Array] = {}

    def input(self, name: str, values: Any, dtype: DType) -> Value:
        self.inputs[name] = np.asarray(values, dtype.numpy)
        return self.b.input(name, self.inputs[name].shape, dtype)

    def data(self, name: str, shape: Shape = (3, 5)) -> Value:
        return self.input(name, _drawn(self.t, shape), data_t(self.t))

    def built(self, *outputs: Value) -> TestCase:
        names = (f"output{index or ''}" for index in range(len(outputs)))
        return TestCase(self.b.build(dict(zip(names, outputs, strict=True))), self.inputs)


def data_t(t: TypedOperator) -> DType:
    return t.row.types[0]


def _drawn(t: Subject, shape: Shape) -> Array:
    return t.draw.mixed(data_t(t), shape)


def opened(t: Subject) -> tuple[TestCase, Operator]:
    """The typical test, which illegal ones change, and in it the operator under test."""
    test: TestCase = t.make("typical")
    return test, next(o for o in test.graph.main.operators if o.op == t.node.op)


def _holding(t: Subject, values: Array) -> Call:
    return Call(t.node.op, (), {}, (Tensor("output", values.shape, data_t(t), values),))


def _const_typical(t: Subject) -> Call:
    return _holding(t, t.draw.plain(data_t(t), whole(data_t(t), (3, 5))))  # an odd count, for int4


def _const_rank(t: Subject, rank: int) -> Call:
    return _holding(t, _drawn(t, whole(data_t(t), t.draw.shape(rank))))


def _const_shape(t: Subject, length: int = 3) -> TestCase:
    g, shape = Scaffold(t), t.draw.shape(length)
    data = g.input("input", t.draw.plain(BOOL, shape).reshape(-1), BOOL)
    return g.built(g.tosa.reshape(data, g.tosa.const_shape(shape)))


_CONST = [
    Scenario("typical", _const_typical),
    Scenario("edges", lambda t: _holding(t, landmarks(data_t(t)))),
    Scenario("rank", _const_rank, lambda t: _RANKS[is_mx(data_t(t)) :], per_row=2),
]
_CONST_SHAPE = [Scenario("typical", _const_shape), Scenario("length", _const_shape, _RANKS)]


# Control flow. In the typical test, the operator's last input and last output have the shape [3,5].


def _rotated(g: Scaffold, data: Value) -> Value:
    size, *others = data.shape
    rest = g.tosa.slice(data, [1] + [0] * len(others), [size - 1, *others])
    first = g.tosa.slice(data, [0] * len(data.shape), [1, *others])
    return g.tosa.concat([rest, first], axis=0)


def _with_body(t: Subject, attribute: str) -> tuple[TestCase, Block]:
    test, operator = opened(t)
    return test, test.graph.blocks[operator.attributes[attribute]]


def _extra_input(t: Subject, attribute: str) -> TestCase:
    test, body = _with_body(t, attribute)
    body.inputs += (add_tensor(body, Tensor("extra", (3, 5), data_t(t))).name,)
    return test


def _returning(t: Subject, attribute: str, shape: Shape, dtype: DType) -> TestCase:
    """With a constant in place of a body's last output."""
    test, body = _with_body(t, attribute)
    add_constant(body, operand("zeros", np.zeros(shape), dtype))
    body.outputs = (*body.outputs[:-1], "zeros")
    return test


def _longer_output(t: Subject) -> TestCase:
    test, _ = opened(t)
    test.graph.outputs[-1].shape = 3, 6
    return test


def _output_type(t: Subject) -> TestCase:
    test, _ = opened(t)
    test.graph.outputs[-1].dtype = INT8 if data_t(t) is INT32 else INT32
    return test


def _control_flow(nested: Make) -> list[Scenario]:
    return [
        Scenario("depth", nested, lambda t: [2, t.level.max_nesting], per_row=1),
        illegal("max-nesting", "too_deep", lambda t: nested(t, LEVEL.max_nesting + 1)),
        illegal("body-inputs", "extra_input", _extra_input, lambda t: t.node.block_attributes),
        illegal(
            "body-outputs",
            "other_output",
            lambda t, attribute: _returning(t, attribute, (3, 4), data_t(t)),
            lambda t: [name for name in t.node.block_attributes if name != "cond_graph"],
        ),
        illegal("output-shape", "longer_output", _longer_output),
        illegal("output-type", "output_type", _output_type),
    ]


def _branched(t: Subject, taken: Any = True, is_constant: bool = False) -> TestCase:
    def then_graph(x: Value, y: Value) -> list[Value]:
        return [_rotated(g, x), y]

    def else_graph(x: Value, y: Value) -> list[Value]:
        return [g.tosa.reverse(y, axis=1), x]

    g = Scaffold(t)
    condition = g.b.const(taken, BOOL) if is_constant else g.input("condition", taken, BOOL)
    return g.built(*g.tosa.cond_if(condition, [g.data("x"), g.data("y")], then_graph, else_graph))


def _condition_rank(t: Subject, rank: int) -> TestCase:
    return _branched(t, np.full([1] * rank, rank % 2))


def _no_inputs(t: Subject, taken: bool) -> TestCase:
    def body() -> Value:
        return g.b.const(_drawn(t, (3, 5)), data_t(t))

    g = Scaffold(t)
    return g.built(*g.tosa.cond_if(g.input("condition", taken, BOOL), [], body, body))


def _no_outputs(t: Subject) -> TestCase:
    g = Scaffold(t)
    x = g.data("x")
    g.tosa.cond_if(g.input("condition", True, BOOL), [x], lambda _: [], lambda _: [])
    return g.built(g.tosa.reverse(x, axis=0))


def _longest_list(t: Subject) -> TestCase:
    g = Scaffold(t)
    data = [g.data(f"x{i}", (2,)) for i in range(t.level.max_tensor_list_size)]
    condition = g.input("condition", False, BOOL)
    return g.built(*g.tosa.cond_if(condition, data, lambda *x: x, lambda *x: x[::-1]))


def _nested_branches(t: Subject, depth: int) -> TestCase:
    def level(x: Value, condition: Value, left: int) -> Value:
        def inner(x: Value, condition: Value) -> Value:
            return level(_rotated(g, x), g.tosa.logical_not(condition), left - 1)

        if not left:
            return x
        bodies = [inner, lambda x, _: x][:: 1 if (depth - left) % 2 == 0 else -1]
        return g.tosa.cond_if(condition, [x, condition], bodies[0], bodies[1])[0]

    g = Scaffold(t)
    return g.built(level(g.data("x", (11,)), g.input("condition", True, BOOL), depth))


def _two_conditions(t: Subject) -> TestCase:
    test = _branched(t)
    test.graph.main.tensors["condition"].shape = (2,)
    return TestCase(test.graph, {**test.inputs, "condition": np.array([True, True])})


_COND_IF = [
    *_control_flow(_nested_branches),
    Scenario("typical", _branched, [True, False]),
    Scenario("constant", lambda t, taken: _branched(t, taken, True), [True, False], per_row=1),
    Scenario("condition_rank", _condition_rank, _RANKS[1:], per_row=1),
    Scenario("no_inputs", _no_inputs, [True, False], per_row=1),
    Scenario("no_outputs", _no_outputs, per_row=0),
    Scenario("longest_list", _longest_list, per_row=0),
    illegal("condition-size", "two_conditions", _two_conditions),
]


def _loop(g: Scaffold, n: int, data: list[Value], step: Callable[..., list[Value]]) -> list[Value]:
    """The loop runs while the first of its flags is set, and rotates them."""
    return g.tosa.while_loop(
        [g.b.const(np.arange(n + 2) < n, BOOL), *data],
        lambda flags, *_: g.tosa.slice(flags, [0], [1]),
        lambda flags, *values: [_rotated(g, flags), *step(*values)],
    )


def _iterations(t: Subject, count: int = 5) -> TestCase:
    """The two tensors swap places, which shows a backend that updates them one by one."""

    def step(total: Value, x: Value, y: Value) -> list[Value]:
        return [g.tosa.add(total, g.b.const(3, INT32)), _rotated(g, y), x]

    g = Scaffold(t)
    return g.built(*_loop(g, count, [g.input("total", 7, INT32), g.data("x"), g.data("y")], step))


def _counted_to(t: Subject, count: int) -> TestCase:
    g = Scaffold(t)
    one = g.b.const(1, INT32)
    results = g.tosa.while_loop(
        [g.input("left", count, INT32), g.input("total", 0, INT32)],
        lambda left, _: g.tosa.greater_equal(left, one),
        lambda left, total: [g.tosa.sub(left, one), g.tosa.add(total, left)],
    )
    return g.built(*results)


def _nested_loops(t: Subject, depth: int) -> TestCase:
    def level(x: Value, left: int) -> Value:
        if not left:
            return _rotated(g, x)
        return _loop(g, 2, [x], lambda inner: [level(inner, left - 1)])[1]

    g = Scaffold(t)
    return g.built(level(g.data("x", (11,)), depth))


_WHILE_LOOP = [
    *_control_flow(_nested_loops),
    Scenario("typical", _iterations),
    Scenario("iterations", _iterations, [0, 1, 2, 301], per_row=2),
    Scenario("counted_to", _counted_to, [0, 9], lambda t: data_t(t) is INT32),
    illegal("condition-size", "two_conditions", lambda t: _returning(t, "cond_graph", (2,), BOOL)),
    illegal(
        "condition-type", "integer_condition", lambda t: _returning(t, "cond_graph", (1,), INT32)
    ),
]


def _accessed(t: Subject, shape: Shape = (3, 5)) -> TestCase:
    g = Scaffold(t)
    state = g.tosa.variable("state", shape, data_t(t), _drawn(t, shape))
    if t.node is variables.Variable:
        return g.built(g.tosa.variable_read(state))
    other = g.tosa.variable("other", shape, data_t(t), _drawn(t, shape))
    before = g.tosa.variable_read(state)
    g.tosa.variable_write(state, g.data("input", shape))
    return g.built(before, g.tosa.variable_read(state), g.tosa.variable_read(other))


def _through_identity(t: Subject) -> TestCase:
    """With no operator but IDENTITY, even before the graph is saved."""
    g = Scaffold(t)
    state = g.b.variable("state", (3, 5), data_t(t), _drawn(t, (3, 5)))
    g.b.assign(state, g.data("input"))
    return g.built(g.tosa.identity(state))


_ACCESS = [
    Scenario("typical", _accessed),
    Scenario("rank", lambda t, rank: _accessed(t, t.draw.shape(rank)), _RANKS, per_row=1),
]

RECIPES = [
    Recipe([data_nodes.Const], _CONST, rows=every_row),
    Recipe([data_nodes.ConstShape], _CONST_SHAPE),
    Recipe([control_flow.CondIf], _COND_IF, rows=lambda _: _CONTROL_ROWS),
    Recipe([control_flow.WhileLoop], _WHILE_LOOP, rows=lambda _: _CONTROL_ROWS),
    Recipe([variables.Variable], [*_ACCESS, Scenario("through_identity", _through_identity)]),
    Recipe([variables.VariableAccess], _ACCESS),
]
