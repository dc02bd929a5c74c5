"""Operators whose tests need a graph around them: constants, control flow and variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.builder.value import Value
from tosa_ref.conformance.generate.case import Case, Vector, constant, operand
from tosa_ref.conformance.generate.recipe import LEVEL, BaseRecipe, covers
from tosa_ref.conformance.generate.scenario import illegal, scenario
from tosa_ref.conformance.generate.values import is_mx, landmarks, whole
from tosa_ref.dtypes import BOOL, INT8, INT32, Array, DType
from tosa_ref.graph import Block, Operator, Shape, Tensor
from tosa_ref.ops import control_flow, data_nodes, variables
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Row, rows
from tosa_ref.target import Target


class GraphRecipe(BaseRecipe):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.b = Builder(Target(level="none"))  # one illegal graph is nested too deep
        self.inputs: dict[str, Array] = {}

    @property
    def data_t(self) -> DType:
        return self.row.types[0]

    def input(self, name: str, values: Any, dtype: DType) -> Value:
        self.inputs[name] = np.asarray(values, dtype.numpy)
        return self.b.input(name, self.inputs[name].shape, dtype)

    def data(self, name: str, shape: Shape = (3, 5)) -> Value:
        return self.input(name, self.draw.mixed(self.data_t, shape), self.data_t)

    def built(self, *outputs: Value) -> Vector:
        names = (f"output{index or ''}" for index in range(len(outputs)))
        return Vector(self.b.build(dict(zip(names, outputs, strict=True))), self.inputs)

    def sample(self) -> Vector:
        """The legal graph that illegal ones are changes to."""
        raise NotImplementedError

    def opened(self) -> tuple[Vector, Operator]:
        """The sample, and in it the operator under test."""
        vector = self.sample()
        return vector, next(o for o in vector.graph.main.operators if o.op == self.node.op)


@covers(data_nodes.Const)
class Const(GraphRecipe):
    def holding(self, values: Array) -> Vector:
        output = Tensor("output", values.shape, self.data_t, values)
        return Case(self.node.op, (), {}, (output,)).vector()

    @scenario()
    def typical(self) -> Vector:
        shape = whole(self.data_t, (3, 5))  # an odd count, for int4
        return self.holding(self.draw.plain(self.data_t, shape))

    @scenario()
    def edges(self) -> Vector:
        return self.holding(landmarks(self.data_t))

    @scenario(lambda r: range(is_mx(r.data_t), LEVEL.max_rank + 1), per_row=2)
    def rank(self, rank: int) -> Vector:
        return self.holding(self.draw.mixed(self.data_t, whole(self.data_t, self.draw.shape(rank))))

    @illegal("whole-blocks", when=lambda r: r.data_t.element)
    def half_blocks(self) -> Vector:
        return self.holding(self.draw.plain(self.data_t, (3, 64))[:, :48])


@covers(data_nodes.ConstShape)
class ConstShape(GraphRecipe):
    @scenario()
    def typical(self) -> Vector:
        return self.length(3)

    @scenario(range(LEVEL.max_rank + 1))
    def length(self, length: int) -> Vector:
        shape = self.draw.shape(length)
        data = self.input("input", self.draw.plain(BOOL, shape).reshape(-1), BOOL)
        return self.built(self.b.tosa.reshape(data, self.b.tosa.const_shape(shape)))


class ControlFlow(GraphRecipe):
    """Bodies only move data and count, so that every result is exact in any profile.

    In the sample, the operator's last input and last output have the shape [3,5].
    """

    @classmethod
    def rows(cls, node: type[GraphNode]) -> Sequence[Row]:
        integers = rows("PRO-INT and EXT-CONTROLFLOW", "int32", "int8")
        return integers + rows("PRO-FP and EXT-CONTROLFLOW", "fp32", "fp16")

    def rotated(self, data: Value) -> Value:
        size, *others = data.shape
        rest = self.b.tosa.slice(data, [1] + [0] * len(others), [size - 1, *others])
        first = self.b.tosa.slice(data, [0] * len(data.shape), [1, *others])
        return self.b.tosa.concat([rest, first], axis=0)

    def nested(self, depth: int) -> Vector:
        raise NotImplementedError

    @scenario([2, LEVEL.max_nesting], per_row=1)
    def depth(self, depth: int) -> Vector:
        return self.nested(depth)

    @illegal("max-nesting")
    def too_deep(self) -> Vector:
        return self.nested(LEVEL.max_nesting + 1)

    def _bodies(self) -> tuple[str, ...]:
        return self.node.block_attributes

    def changed(self, attribute: str) -> tuple[Vector, Block]:
        vector, operator = self.opened()
        return vector, vector.graph.blocks[operator.attributes[attribute]]

    @illegal("body-inputs", _bodies)
    def extra_input(self, attribute: str) -> Vector:
        vector, body = self.changed(attribute)
        body.tensors["extra"] = Tensor("extra", (3, 5), self.data_t)
        body.inputs += ("extra",)
        return vector

    @illegal("body-outputs", lambda r: [name for name in r._bodies() if name != "cond_graph"])
    def other_output(self, attribute: str) -> Vector:
        vector, body = self.changed(attribute)
        _return_zeros(body, (3, 4), self.data_t)
        return vector

    @illegal("output-shape")
    def longer_output(self) -> Vector:
        vector = self.sample()
        vector.graph.outputs[-1].shape = 3, 6
        return vector

    @illegal("output-type")
    def output_type(self) -> Vector:
        vector = self.sample()
        vector.graph.outputs[-1].dtype = INT8 if self.data_t is INT32 else INT32
        return vector


def _return_zeros(block: Block, shape: Shape, dtype: DType) -> None:
    """Put a constant in place of the block's last output."""
    block.operators.append(constant(block, operand("zeros", np.zeros(shape), dtype)))
    block.outputs = (*block.outputs[:-1], "zeros")


@covers(control_flow.CondIf)
class CondIf(ControlFlow):
    def _branched(self, condition: Value) -> Vector:
        def then_graph(x: Value, y: Value) -> list[Value]:
            return [self.rotated(x), y]

        def else_graph(x: Value, y: Value) -> list[Value]:
            return [self.b.tosa.reverse(y, axis=1), x]

        data = [self.data("x"), self.data("y")]
        return self.built(*self.b.tosa.cond_if(condition, data, then_graph, else_graph))

    def sample(self) -> Vector:
        return self.typical(True)

    @scenario([True, False])
    def typical(self, taken: bool) -> Vector:
        return self._branched(self.input("condition", taken, BOOL))

    @scenario([True, False], per_row=1)
    def constant(self, taken: bool) -> Vector:
        return self._branched(self.b.const(taken, BOOL))

    @scenario(range(1, LEVEL.max_rank + 1), per_row=1)
    def condition_rank(self, rank: int) -> Vector:
        return self._branched(self.input("condition", np.full([1] * rank, rank % 2), BOOL))

    @scenario([True, False], per_row=1)
    def no_inputs(self, taken: bool) -> Vector:
        def body() -> Value:
            return self.b.const(self.draw.mixed(self.data_t, (3, 5)), self.data_t)

        condition = self.input("condition", taken, BOOL)
        return self.built(*self.b.tosa.cond_if(condition, [], body, body))

    @scenario(per_row=0)
    def longest_list(self) -> Vector:
        data = [self.data(f"x{i}", (2,)) for i in range(LEVEL.max_tensor_list_size)]
        condition = self.input("condition", False, BOOL)
        return self.built(*self.b.tosa.cond_if(condition, data, lambda *x: x, lambda *x: x[::-1]))

    def nested(self, depth: int) -> Vector:
        def level(x: Value, condition: Value, left: int) -> Value:
            def inner(x: Value, condition: Value) -> Value:
                return level(self.rotated(x), self.b.tosa.logical_not(condition), left - 1)

            if not left:
                return x
            bodies = [inner, lambda x, _: x][:: 1 if (depth - left) % 2 == 0 else -1]
            return self.b.tosa.cond_if(condition, [x, condition], bodies[0], bodies[1])[0]

        return self.built(level(self.data("x", (11,)), self.input("condition", True, BOOL), depth))

    @illegal("condition-size")
    def two_conditions(self) -> Vector:
        vector = self.sample()
        vector.graph.main.tensors["condition"].shape = (2,)
        vector.inputs["condition"] = np.array([True, True])
        return vector


@covers(control_flow.WhileLoop)
class WhileLoop(ControlFlow):
    def _loop(self, count: int, data: list[Value], step: Any) -> list[Value]:
        """The loop runs while the first of its flags is set, and rotates them."""

        def cond_graph(flags: Value, *_: Value) -> Value:
            return self.b.tosa.slice(flags, [0], [1])

        def body_graph(flags: Value, *values: Value) -> list[Value]:
            return [self.rotated(flags), *step(*values)]

        flags = self.b.const(np.arange(count + 2) < count, BOOL)
        return self.b.tosa.while_loop([flags, *data], cond_graph, body_graph)

    def sample(self) -> Vector:
        return self.typical()

    @scenario()
    def typical(self) -> Vector:
        return self.iterations(5)

    @scenario([0, 1, 2, 301], per_row=2)
    def iterations(self, count: int) -> Vector:
        """The two tensors swap places, which shows a backend that updates them one by one."""

        def step(total: Value, x: Value, y: Value) -> list[Value]:
            return [self.b.tosa.add(total, self.b.const(3, INT32)), self.rotated(y), x]

        data = [self.input("total", 7, INT32), self.data("x"), self.data("y")]
        return self.built(*self._loop(count, data, step))

    @scenario([0, 9], lambda r: r.data_t is INT32)
    def counted_to(self, count: int) -> Vector:
        tosa, one = self.b.tosa, self.b.const(1, INT32)
        results = tosa.while_loop(
            [self.input("left", count, INT32), self.input("total", 0, INT32)],
            lambda left, _: tosa.greater_equal(left, one),
            lambda left, total: [tosa.sub(left, one), tosa.add(total, left)],
        )
        return self.built(*results)

    def nested(self, depth: int) -> Vector:
        def level(x: Value, left: int) -> Value:
            if not left:
                return self.rotated(x)
            return self._loop(2, [x], lambda inner: [level(inner, left - 1)])[1]

        return self.built(level(self.data("x", (11,)), depth))

    @illegal("condition-size")
    def two_conditions(self) -> Vector:
        vector, body = self.changed("cond_graph")
        _return_zeros(body, (2,), BOOL)
        return vector

    @illegal("condition-type")
    def integer_condition(self) -> Vector:
        vector, body = self.changed("cond_graph")
        _return_zeros(body, (1,), INT32)
        return vector


@covers(variables.Variable)
class Variable(GraphRecipe):
    def declared(self, name: str, shape: Shape) -> Value:
        return self.b.tosa.variable(name, shape, self.data_t, self.draw.mixed(self.data_t, shape))

    def accessed(self, shape: Shape) -> Vector:
        return self.built(self.b.tosa.variable_read(self.declared("state", shape)))

    @scenario()
    def typical(self) -> Vector:
        return self.accessed((3, 5))

    @scenario(range(LEVEL.max_rank + 1), per_row=1)
    def rank(self, rank: int) -> Vector:
        return self.accessed(self.draw.shape(rank))

    @scenario(when=lambda r: r.node is variables.Variable)
    def through_identity(self) -> Vector:
        """With no operator but IDENTITY, even before the graph is saved."""
        state = self.b.variable("state", (3, 5), self.data_t, self.draw.mixed(self.data_t, (3, 5)))
        self.b.assign(state, self.data("input"))
        return self.built(self.b.tosa.identity(state))


@covers(variables.VariableAccess)
class VariableAccess(Variable):
    def accessed(self, shape: Shape) -> Vector:
        tosa = self.b.tosa
        state, other = self.declared("state", shape), self.declared("other", shape)
        before = tosa.variable_read(state)
        tosa.variable_write(state, self.data("input", shape))
        return self.built(before, tosa.variable_read(state), tosa.variable_read(other))
