"""A case is one operator with its operands. This makes graphs of cases, and runs them."""

import math
import random

import numpy as np

import tosa_ref
from tests.ops.scalars import BLOCKS, FLOATS, INF, NAN, SATURATING, Data, Scaled, limits, rounded
from tosa_ref import Block, Graph, Operator, Tensor
from tosa_ref.dtypes import DTYPES
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.attributes import REQUIRED

# How operands reach the operator: the specification's compile-time constants as CONST and the
# rest as inputs; all as inputs; or all as read-only views, such as data layout operators give.
FEEDS = ("usual", "dynamic", "views")


class Case:
    """`outputs` is a type's name or a list of Data. Attributes left out take their defaults."""

    def __init__(self, op, inputs, outputs=None, blocks=(), **attributes):
        outputs = inputs[0].dtype if outputs is None else outputs
        self.op, self.inputs, self.blocks = op, inputs, blocks
        self.outputs = [Data(outputs)] if isinstance(outputs, str) else outputs
        defaults = {name: item.default for name, item in OPERATORS[op].attributes.items()}
        self.attributes = {k: v for k, v in defaults.items() if v is not REQUIRED} | attributes
        vars(self).update(self.attributes)

    @property
    def in_t(self):
        return self.inputs[0].dtype

    @property
    def out_t(self):
        return self.outputs[0].dtype

    def but(self, outputs=None, **changes):
        """A copy with other outputs, attributes or inputs, which go by their arguments' names."""
        inputs = list(self.inputs)
        for position, argument in enumerate(OPERATORS[self.op].signature_for(len(inputs)).inputs):
            if argument.name in changes:
                inputs[position] = changes.pop(argument.name)
        outputs = self.outputs if outputs is None else outputs
        return Case(self.op, inputs, outputs, self.blocks, **self.attributes | changes)

    def __repr__(self):
        return f"Case({self.op}, {self.inputs}, {self.outputs}, {self.attributes})"


def data(dtype, values):
    """From a number, or from nested lists."""
    array = np.array(values, object)
    return Data(dtype, array.shape, [rounded(value, dtype) for value in array.flat])


def full(dtype, shape, value=0):
    if dtype in BLOCKS:
        return Data(dtype, shape, [Scaled(float(value), 1.0)] * math.prod(shape))
    return Data(dtype, shape, [rounded(value, dtype)] * math.prod(shape))


def scalar(dtype, value=0):
    return data(dtype, [value])


def shape(*values):
    return data("shape", values)


def edges(dtype):
    """The values of a type at which arithmetic tends to go wrong."""
    if dtype == "bool":
        return [False, True]
    if dtype not in FLOATS:
        low, high = limits(dtype)
        return [low, low + 1, -2, -1, 0, 1, 3, high - 1, high]
    fraction, least, largest = FLOATS[dtype]
    sizes = [0.0, 2.0 ** (least - fraction), 0.5, 1.0, 2.5, largest, rounded(INF, dtype)]
    if dtype == "fp8ue8m0":
        return [2.0**least, 0.5, 1.0, largest, NAN]
    if dtype in SATURATING:
        return [rounded(value, dtype) for size in (*sizes, INF) for value in (size, -size)]
    return [*sizes, *(-size for size in sizes), NAN]


class Draw(random.Random):
    """Seeded operands."""

    def data(self, dtype, shape, within=None):
        """Floats within -4..4 and integers over their whole range, unless told."""
        if dtype in BLOCKS:
            return self._scaled(dtype, self.data(BLOCKS[dtype], shape), self.data)
        if dtype == "fp8ue8m0":
            return self.among(dtype, shape, [0.125, 0.5, 1.0, 4.0])
        low, high = within or ((-4, 4) if dtype in (*FLOATS, "bool") else limits(dtype))

        def value():
            if dtype in FLOATS:
                return rounded(self.uniform(low, high), dtype)
            return self.random() < 0.5 if dtype == "bool" else self.randint(low, high)

        return Data(dtype, tuple(shape), [value() for _ in range(math.prod(shape))])

    def among(self, dtype, shape, values):
        return Data(dtype, tuple(shape), self.choices(values, k=math.prod(shape)))

    def edges(self, dtype, shape):
        if dtype in BLOCKS:
            return self._scaled(dtype, self.edges(BLOCKS[dtype], shape), self.edges)
        return self.among(dtype, shape, edges(dtype))

    def _scaled(self, dtype, values, source):
        scales = source("fp8ue8m0", (len(values.values) // 32,)).values
        pairs = [Scaled(value, scales[i // 32]) for i, value in enumerate(values.values)]
        return Data(dtype, values.shape, pairs)

    def zero_point(self, dtype):
        return (
            self.data(dtype, (1,))
            if dtype == "int8"
            else scalar("fp32" if dtype in BLOCKS else dtype)
        )

    def shape(self, rank, most=3):
        return tuple(self.randint(1, most) for _ in range(rank))


def parts(operand):
    """The values of block-scaled data, and each one's scale."""
    types = {"value": BLOCKS[operand.dtype], "scale": "fp8ue8m0"}
    return {
        name: Data(dtype, operand.shape, [getattr(x, name) for x in operand.values])
        for name, dtype in types.items()
    }


def to_array(operand):
    if operand.dtype in BLOCKS:
        array = np.empty(operand.shape, DTYPES[operand.dtype].numpy)
        for name, part in parts(operand).items():
            array[name] = to_array(part)
        return array
    if operand.dtype == "mxint8":
        steps = np.array([round(64 * value) for value in operand.values], np.int8)
        return steps.view(DTYPES["mxint8"].numpy).reshape(operand.shape)
    exact = np.array(operand.values, np.float64 if operand.dtype in FLOATS else np.int64)
    return exact.astype(DTYPES[operand.dtype].numpy).reshape(operand.shape)


def to_values(array):
    if array.dtype.names == ("value", "scale"):
        return to_values(array["value"]) + to_values(array["scale"])
    if array.dtype.names:
        return [steps / 64 for steps in to_values(array.view(np.int8))]
    return (array if array.dtype.kind in "biu" else array.astype(np.float64)).ravel().tolist()


def _scattered(array):
    """The same values, transposed and reversed in memory, with gaps between them."""
    room = np.ones([2 * size for size in array.shape[::-1]], array.dtype)
    view = room[..., *[slice(None, None, -2)] * array.ndim].T
    view[...] = array
    view.flags.writeable = False
    return view


def _declare(block, name, operand, value=None):
    dtype, unranked = DTYPES[operand.dtype], operand.shape is None
    tensor = Tensor(name, operand.shape or (), dtype, value, operand.variable, unranked)
    block.tensors[name] = tensor


def _add_case(block, case, prefix, feed, arrays):
    inputs = tuple(f"{prefix}in{i}" for i in range(len(case.inputs)))
    outputs = tuple(f"{prefix}out{i}" for i in range(len(case.outputs)))
    constants = OPERATORS[case.op].signature_for(len(inputs)).constant_positions
    constants = range(len(inputs)) if case.op == "CONCAT_SHAPE" else constants
    for position, (name, operand) in enumerate(zip(inputs, case.inputs, strict=True)):
        array = None if operand.values is None else to_array(operand)
        if operand.variable:
            _declare(block, name, operand, array)
        elif array is None or feed == "dynamic" or (feed == "usual" and position not in constants):
            _declare(block, name, operand)
            block.inputs += (name,)
            arrays.append(array)
        else:
            _declare(block, name, operand, _scattered(array) if feed == "views" else array)
            op = "CONST_SHAPE" if operand.dtype == "shape" else "CONST"
            block.operators.append(Operator(op, (), (name,)))
    for name, operand in zip(outputs, case.outputs, strict=True):
        _declare(block, name, operand, None if operand.values is None else to_array(operand))
    attributes = {k: DTYPES[v] if k == "acc_type" else v for k, v in case.attributes.items()}
    block.operators.append(Operator(case.op, inputs, outputs, attributes))
    block.outputs += outputs


def block_of(name, *cases, feed="usual"):
    """A block that runs the cases side by side, and the arrays for its inputs."""
    block, arrays = Block(name), []
    for index, case in enumerate(cases):
        _add_case(block, case, f"{name}{index}_", feed, arrays)
    return block, arrays


def graph_of(*cases, feed="usual"):
    main, arrays = block_of("main", *cases, feed=feed)
    bodies = {block.name: block for case in cases for block in case.blocks}
    return Graph({"main": main, **bodies}), arrays


def run(case, feed="usual", **options):
    """The outputs, in order."""
    return list(tosa_ref.run(*graph_of(case, feed=feed), **options).values())
