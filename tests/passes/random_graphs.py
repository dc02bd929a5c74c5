"""Seeded random graphs, rich in what the passes must get right, and ways to compare graphs."""

import math
import random

import numpy as np

import tosa_ref
from tosa_ref import Builder, SubgraphTraverser
from tosa_ref.dtypes import BOOL, FP32, INT8


class RandomGraph:
    """Each method `_add_*` takes an fp32 value and returns another."""

    def __init__(self, seed, effects):
        self.random, self.rng, self.b = random.Random(seed), np.random.default_rng(seed), Builder()
        plain = [getattr(self, name) for name in dir(self) if name.startswith("_add_")]
        self.steps = plain + [self._add_transpose] * 4 + [self._add_binary] * 3
        self.steps += [self._branch, self._loop, self._variable] * effects
        self.values, self.constants, self.count = [], [], 0

    def build(self, size):
        for index in range(self.random.randint(1, 3)):
            shape = [self.random.choice([1, 2, 3, 4, 5]) for _ in range(self.random.randint(2, 5))]
            self.values.append(self.b.input(f"in{index}", shape, "fp32"))
        last = self._grow(size)
        return self.b.build([last, *self.random.sample(self.values, min(3, len(self.values)))])

    def _grow(self, size):
        for _ in range(size):
            x = self.random.choice(self.values[-3:] if self.random.random() < 0.8 else self.values)
            y = self.random.choice(self.steps)(x)
            if 0 < y.rank <= 6 and math.prod(y.shape) <= 2000:
                self.values.append(y)
        return self.values[-1]

    def _constant(self, shape):
        alike = [value for value in self.constants if value.shape == tuple(shape)]
        if alike and self.random.random() < 0.5:
            return self.random.choice(alike)
        self.constants.append(self.b.const(self.rng.normal(size=shape), "fp32"))
        return self.constants[-1]

    def _axis(self, x):
        return self.random.randrange(x.rank)

    def _add_transpose(self, x):
        return self.b.tosa.transpose(x, perms=self.random.sample(range(x.rank), x.rank))

    def _add_unary(self, x):
        return getattr(self.b.tosa, self.random.choice(["tanh", "abs", "negate", "floor"]))(x)

    def _add_binary(self, x):
        fits = [
            value
            for value in self.values
            if value.rank == x.rank
            and all(a == b or 1 in (a, b) for a, b in zip(x.shape, value.shape, strict=True))
        ]
        other = self.random.choice(fits)
        return getattr(self.b.tosa, self.random.choice(["add", "sub", "maximum"]))(x, other)

    def _add_scale(self, x):
        shape = [size if self.random.random() < 0.7 else 1 for size in x.shape]
        return self.b.tosa.mul(x, self._constant(shape))

    def _add_constant_expression(self, x):
        constant = self.b.tosa.transpose(self._constant(x.shape[::-1]), perms=range(x.rank)[::-1])
        return self.b.tosa.add(self.b.tosa.sigmoid(constant), x)

    def _add_select(self, x):
        condition = self.b.tosa.greater(x, self._constant([1] * x.rank))
        assert condition.dtype is BOOL
        return self.b.tosa.select(self.b.tosa.logical_not(condition), x, self._constant(x.shape))

    def _add_reduction(self, x):
        op = self.random.choice(["reduce_sum", "reduce_max", "reduce_min", "reduce_product"])
        return getattr(self.b.tosa, op)(self.b.tosa.tanh(x), axis=self._axis(x))

    def _add_argmax(self, x):
        return self.b.tosa.cast(self.b.tosa.argmax(x, axis=self._axis(x)), dtype=FP32)

    def _add_concat(self, x):
        return self.b.tosa.concat([x, self._add_unary(x)], axis=self._axis(x))

    def _add_reverse(self, x):
        return self.b.tosa.reverse(x, axis=self._axis(x))

    def _add_pad(self, x):
        return self.b.tosa.pad(x, [self.random.choice([0, 0, 1]) for _ in range(2 * x.rank)], 0.5)

    def _add_slice(self, x):
        start = [self.random.randrange(size) // 2 for size in x.shape]
        size = [self.random.randint(1, n - first) for n, first in zip(x.shape, start, strict=True)]
        return self.b.tosa.slice(x, start, size)

    def _add_tile(self, x):
        return self.b.tosa.tile(x, [self.random.choice([1, 1, 2]) for _ in x.shape])

    def _add_unit_reshape(self, x):
        shape = [size for size in x.shape if size != 1]
        for _ in range(self.random.randint(0, min(2, 6 - len(shape)))):
            shape.insert(self.random.randint(0, len(shape)), 1)
        return self.b.tosa.reshape(x, shape or [1])

    def _add_reshape(self, x):
        return self.b.tosa.reshape(x, self.random.sample(x.shape, x.rank))

    def _add_rescale(self, x):
        per_channel = self.random.random() < 0.5
        channels = x.shape[-1] if per_channel else 1
        multiplier = self.rng.integers(2**29, 2**30, channels, np.int32)
        narrow = self.b.tosa.cast(self.b.tosa.mul(x, np.full([1] * x.rank, 9.0)), dtype=INT8)
        scaled = self.b.tosa.rescale(
            narrow, multiplier, [31] * channels, dtype=INT8, per_channel=per_channel
        )
        table = self.rng.integers(-5, 5, 256, np.int8)
        return self.b.tosa.cast(self.b.tosa.table(scaled, table), dtype=FP32)

    def _add_convolution(self, x):
        tosa, channels = self.b.tosa, self.random.randint(1, 4)
        if x.rank != 4:
            x = tosa.reshape(x, [*(*x.shape, 1, 1)[:3], math.prod(x.shape[3:])])
        weight, bias = self._constant([channels, 1, 1, x.shape[1]]), self._constant([channels])
        y = tosa.conv2d(tosa.transpose(x, perms=(0, 2, 3, 1)), weight, bias)
        return tosa.transpose(y, perms=(0, 3, 1, 2))

    def _add_matmul(self, x):
        a = self.b.tosa.reshape(x, [1, x.shape[0], math.prod(x.shape[1:])])
        return self.b.tosa.matmul(a, self.b.tosa.transpose(a, perms=(0, 2, 1)))

    def _body(self, x):
        """Some operators that may use outer values, and give a result shaped like `x`."""
        outer, steps = self.values, self.steps
        self.values, self.steps = [*outer, x], [s for s in steps if s.__name__.startswith("_add_")]
        total = self._grow(4)
        self.values, self.steps = outer, steps
        for axis in range(total.rank):
            total = self.b.tosa.reduce_sum(total, axis=axis)
        return self.b.tosa.add(x, self.b.tosa.tanh(self.b.tosa.reshape(total, [1] * x.rank)))

    def _branch(self, x):
        corner = self.b.tosa.slice(x, [0] * x.rank, [1] * x.rank)
        condition = self.b.tosa.greater(corner, np.zeros([1] * x.rank))
        return self.b.tosa.cond_if(condition, [x], self._body, self._body)[0]

    def _loop(self, x):
        tosa = self.b.tosa
        return tosa.while_loop(
            [np.int32([0]), x],
            lambda i, _: tosa.greater([2], i),
            lambda i, value: [tosa.add(i, [1]), self._body(value)],
        )[1]

    def _variable(self, x):
        self.count += 1
        state = self.b.variable(f"state{self.count}", x.shape, "fp32", np.ones(x.shape))
        before = self._add_transpose(state)
        self.b.assign(state, self.b.tosa.add(state, x))
        return before


def random_graph(seed, size=25, effects=True):
    return RandomGraph(seed, effects).build(size)


def assert_identical(actual, expected):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (value.dtype, value.shape), name
        assert actual[name].tobytes() == value.tobytes(), name


def assert_same_results(graph, other, inputs=None):
    """Through a file, and twice, so that the state of variables counts too."""
    first = SubgraphTraverser(graph)
    second = SubgraphTraverser(tosa_ref.load(tosa_ref.to_bytes(other)))
    inputs = first.random_inputs(0) if inputs is None else inputs
    for _ in range(2):
        assert_identical(second.run(inputs), first.run(inputs))


def ops(graph, block="main"):
    """The operators of a block, without its constants."""
    return [op.op for op in graph.blocks[block].operators if not op.op.startswith("CONST")]


def transposes(graph):
    """How many there are, and the bytes of their results."""
    sizes = [
        abs(block.tensors[operator.outputs[0]].nbytes)
        for block in graph.blocks.values()
        for operator in block.operators
        if operator.op == "TRANSPOSE"
    ]
    return len(sizes), sum(sizes)


def make_dynamic(graph, size):
    """Declare every dimension of this size as unknown, in shape operands too."""
    for block in graph.blocks.values():
        for tensor in block.tensors.values():
            if tensor.value is None:
                tensor.shape = tuple(-1 if n == size else n for n in tensor.shape)
            elif tensor.dtype.name == "shape":
                tensor.value = np.where(tensor.value == size, -1, tensor.value)
    return graph


def capturing_graph():
    """Both branches read `t`, a transposed input, and the constant `k` from outside."""
    b = Builder()
    x, flag = b.input("x", (2, 3), "fp32"), b.input("flag", (1,), "bool")
    t = b.tosa.transpose(b.tosa.abs(x, name="a"), perms=(1, 0), name="t")
    k = b.tosa.negate(b.const(np.full((3, 2), 2.0), "fp32"), name="k")
    (y,) = b.tosa.cond_if(flag, [t, k], b.tosa.add, b.tosa.sub)
    graph = b.build({"y": y})
    branch = graph.main.operators[-1]
    branch.inputs = ("flag",)
    for name in branch.attributes.values():
        body = graph.blocks[name]
        for argument in body.inputs:
            del body.tensors[argument]
        body.inputs, body.operators[0].inputs = (), ("t", "k")
    return graph
