"""Graphs written out tensor by tensor, so that they can be what a Builder would refuse."""

import numpy as np

from tosa_ref import Block, Graph, Operator, Tensor
from tosa_ref.dtypes import as_dtype


def tensor(name, dtype="int32", shape=(2, 3), value=None, **fields):
    dtype = as_dtype(dtype)
    value = None if value is None else np.array(value, dtype.numpy).reshape(shape)
    return Tensor(name, tuple(shape), dtype, value, **fields)


def op(name, inputs, outputs, **attributes):
    return Operator(name, names(inputs), names(outputs), attributes)


def names(items):
    return tuple(items.split() if isinstance(items, str) else items)


def block(tensors, operators, inputs, outputs, name="main"):
    """Each tensor that has a value, and is not a variable, gets its CONST."""
    constants = [
        op("CONST_SHAPE" if t.dtype.kind == "shape" else "CONST", "", [t.name])
        for t in tensors
        if t.value is not None and t.variable is None
    ]
    by_name = {t.name: t for t in tensors}
    return Block(name, constants + list(operators), by_name, names(inputs), names(outputs))


def graph(tensors, operators, inputs, outputs, *bodies):
    blocks = block(tensors, operators, inputs, outputs), *bodies
    return Graph({b.name: b for b in blocks})


def single(name, *tensors, **attributes):
    """One operator. The last tensor is its output, and the others without a value are inputs."""
    *operands, output = tensors
    operator = op(name, [t.name for t in operands], [output.name], **attributes)
    return graph(tensors, [operator], [t.name for t in operands if t.value is None], [output.name])


def identity(dtype="int32", shape=(2, 3), output="y"):
    return single("IDENTITY", tensor("x", dtype, shape), tensor(output, dtype, shape))


def constant(dtype, shape, value):
    return graph([tensor("y", dtype, shape, value)], [], "", "y")


def add(shape=(2, 3)):
    return single("ADD", *(tensor(name, shape=shape) for name in "aby"))
