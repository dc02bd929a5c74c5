"""The layers of frameworks that compute, each as converters write it, in floats or quantised."""

import math
from dataclasses import replace
from functools import partial

from tosa_ref.conformance.operands import (
    UnsuitableError,
    around,
    chains,
    echoes,
    idioms,
    parts,
    sources,
    views,
)
from tosa_ref.conformance.operands.network import Layer, Network, resized
from tosa_ref.conformance.operands.sketch import Item
from tosa_ref.dtypes import FP32

_BINARY = "ADD", "ADD", "SUB", "MUL", "MUL", "MAXIMUM", "MINIMUM"
_WINDOWS = "CONV2D", "DEPTHWISE_CONV2D", "MAX_POOL2D", "AVG_POOL2D"
_UNARY = "ABS", "NEGATE", "TABLE", "SIGMOID", "TANH", "EXP", "RSQRT", "RECIPROCAL", "FLOOR", "LOG"


def single(name: str, net: Network, x: Item) -> Item:
    """One operator. `x` is given its type and rank first, and the result often gets them back."""
    if name not in net.offered:
        raise UnsuitableError
    op = net.offered[name][0]
    is_second = op.argument(1).name in ("input2", "B") or op.argument(0).variadic
    position = int(is_second and net.draw.happens(35))
    ranks = parts.ranks(op, position, net.sketch.target.spec)
    rank = min(max(x.data.ndim, ranks[0]), ranks[-1])
    y = net.drawn(name, net.of_rank(net.suited(name, x, position), rank), position)
    y = _finished(net, y) if name in parts.KERNELS else y
    return _of_rank_again(net, y, x) if rank != x.data.ndim and net.draw.happens(60) else y


def _finished(net: Network, y: Item) -> Item:
    """The result of a layer, mostly in the network's type, and often normalised or clamped."""
    if y.dtype.is_float and net.draw.happens(20):
        y = affine(net, y)
    if net.draw.happens(70):
        y = net.converted(y, net.dtype)
    return net.drawn("CLAMP", y) if y.dtype is net.dtype and net.draw.happens(30) else y


def _of_rank_again(net: Network, y: Item, x: Item) -> Item:
    if y.shape and math.prod(y.shape[:-1]) == math.prod(x.shape[:-1]):
        return net.reshaped(y, (*x.shape[:-1], y.shape[-1]))
    return views.flatten(net, y)


def window(name: str, net: Network, x: Item) -> Item:
    """A kernel on images. Its padding may be an operator, and its channels may come first."""
    if x.data.ndim > 2 and net.draw.happens(15):
        channels_last = [0, *range(2, x.data.ndim), 1]
        y = window(name, net, net.transposed(x, channels_last))
        return net.transposed(y, [0, y.data.ndim - 1, *range(1, y.data.ndim - 1)])
    if x.data.ndim == 4 and net.draw.happens(15):
        x = net.drawn(net.draw.choice(("PAD", "PAD", "SLICE")), net.suited(name, x))
    return single(name, net, x)


def padded(net: Network, x: Item) -> Item:
    """A kernel whose own padding has been made a PAD, mostly with the value that it stands for."""
    name = net.draw.choice((*_WINDOWS, "AVG_POOL2D"))
    x = net.of_rank(net.suited(name, x), 4)
    op = net.typed(name, x.dtype)
    call = around(op, x.data)
    is_neutral = op.takes("input_zp") and net.draw.happens(75)
    value = call["input_zp"] if is_neutral else [0]
    x = net.on("PAD", x, (0, 0, *call.attributes["pad"], 0, 0), value)
    call = replace(call, attributes=call.attributes | {"pad": (0, 0, 0, 0)})
    return _finished(net, net.called(op, call, x))


def any_window(net: Network, x: Item) -> Item:
    return single(net.draw.choice(_WINDOWS), net, x)


def windows(net: Network, x: Item) -> Item:
    """Accelerators stream rows from one kernel to the next."""
    return any_window(net, any_window(net, x))


def grouped_convolution(net: Network, x: Item) -> Item:
    name = net.draw.choice(("CONV2D", "CONV2D", "CONV2D", "TRANSPOSE_CONV2D"))
    x = net.of_rank(net.suited(name, x), 4)
    if not (counts := [count for count in (2, 3) if x.shape[3] % count == 0]):
        raise UnsuitableError
    op, groups = net.typed(name, x.dtype), views.equal_pieces(net, x, 3, net.draw.choice(counts))
    call = around(op, groups[0].data)
    _, weight, bias, *zero_points = parts.leaves(op, call, lambda _: False)
    results = []
    for group in groups:
        own = echoes.shuffled(weight, net.draw), echoes.shuffled(bias, net.draw)
        results.append(net.called(op, call, group, *own, *zero_points))
    if net.taking("CONCAT", op.out_t) and net.draw.happens(50):
        return _finished(net, net.joined(results, 3))
    return net.joined([net.converted(y, net.dtype) for y in results], 3)


def linear(net: Network, x: Item) -> Item:
    """Constant weights, as a MATMUL or as a CONV2D of single pixels."""
    name = net.draw.choice(("MATMUL", "MATMUL", "CONV2D"))
    x = net.suited(name, x if x.shape else net.of_rank(x, 1))
    op, rows, inputs = net.typed(name, x.dtype), math.prod(x.shape[:-1]), x.shape[-1]
    outputs = inputs if inputs < 70 and net.draw.happens(35) else net.draw.size()
    if name == "CONV2D":
        weight = op.data(outputs, 1, 1, inputs, dtype=op.input_t(1))
        a = net.reshaped(x, (rows, 1, 1, inputs))
        y = net.called(op, op.call(a.data, weight, op.data(outputs, dtype=op.input_t(2))), a)
    else:
        a, b = net.reshaped(x, (1, rows, inputs)), net.new(x.dtype, (1, inputs, outputs), False)
        y = net.called(op, op.call(a.data, b.data), a, b)
    steps: list[Layer] = [_finished, lambda _, y: net.reshaped(y, (*x.shape[:-1], y.shape[-1]))]
    if name == "MATMUL":  # which has no bias of its own
        steps.append(partial(single, "ADD"))
    for step in net.draw.shuffled(steps):
        y = step(net, y)
    return y


def batched_product(net: Network, x: Item) -> Item:
    """Either matrix may be transposed, and one may serve for every batch."""
    a = net.of_rank(net.suited("MATMUL", x), 3)
    a = net.transposed(a, (0, 2, 1)) if net.draw.happens(50) else a
    is_first, is_shared, is_transposed = map(net.draw.happens, (70, 50, 50))
    sizes = (a.shape[2], net.draw.size()) if is_first else (net.draw.size(), a.shape[1])
    shape = 1 if is_shared else a.shape[0], *(sizes[::-1] if is_transposed else sizes)
    b = Item(sources.varied(net.draw, a.dtype, shape), a.dtype, net.draw.happens(60))
    for step in net.draw.shuffled(["TILE", "TRANSPOSE"]):
        if step == "TILE" and b.shape[0] < a.shape[0]:
            b = net.on("TILE", b, (a.shape[0], 1, 1))
        elif step == "TRANSPOSE" and is_transposed:
            b = net.transposed(b, (0, 2, 1))
    a, b = (a, b) if is_first else (b, a)
    op = net.typed("MATMUL", a.dtype)
    return _finished(net, net.called(op, op.call(a.data, b.data), a, b))


def reduction(net: Network, x: Item) -> Item:
    """Over one axis or several, which may then go. A sum is often scaled to a mean."""
    name = net.draw.choice((*["REDUCE_SUM"] * 4, "REDUCE_MAX", "REDUCE_MIN"))
    axes = sorted({net.any_axis(x) for _ in range(net.draw.choice((1, 1, 2, 3)))})
    if x.data.ndim > 2 and net.draw.happens(35):  # the height and the width
        axes = net.draw.choice(([1, 2], [x.data.ndim - 2, x.data.ndim - 1]))
    y = net.suited(name, x)
    for axis in axes:
        y = net.on(name, y, axis=axis)
    if name == "REDUCE_SUM" and net.draw.happens(60):
        y = net.drawn("MUL" if y.dtype.is_float else "RESCALE", y)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return net.reshaped(y, kept) if net.draw.happens(50) else y


def affine(net: Network, x: Item) -> Item:
    """Up to three constants in a row, each a scalar or a value for each channel."""
    ones, is_scalar = (1,) * x.data.ndim, net.draw.happens(45) or not x.shape
    for _ in range(net.draw.choice((1, 2, 2, 3))):
        name = net.draw.choice(("ADD", "ADD", "MUL", "MUL", "SUB"))
        x = net.suited(name, x)
        shape = ones if is_scalar else resized(ones, x.data.ndim - 1, x.shape[-1])
        if 1 in x.shape and net.draw.happens(35):  # it is the constant that gives an axis its size
            axis = net.draw.choice([axis for axis, size in enumerate(x.shape) if size == 1])
            shape = resized(ones, axis, net.draw.integer(2, 5))
        constant = net.new(x.dtype, shape, is_input=False)
        x = net.binary(name, *((constant, x) if net.draw.happens(15) else (x, constant)))
    return x


def unary(net: Network, x: Item) -> Item:
    names = [name for name in _UNARY if name in net.offered]
    return single(net.draw.choice(names or _UNARY), net, x)


def where(net: Network, x: Item) -> Item:
    """A mask chooses between `x` and other values."""
    return net.drawn("SELECT", x, net.draw.integer(1, 2))


def quantise(net: Network, x: Item) -> Item:
    """From floats to the network's integers."""
    floats = replace(net, dtype=FP32)
    x = floats.converted(x, FP32)
    x = affine(floats, x) if net.draw.happens(60) else x
    if net.draw.happens(30):
        x = single(net.draw.choice(("CLAMP", "FLOOR", "TRANSPOSE", "RESHAPE")), floats, x)
    return net.converted(x, net.dtype)


def dequantise(net: Network, x: Item) -> Item:
    floats = replace(net, dtype=FP32)
    x = floats.converted(x, FP32)
    return affine(floats, x) if net.draw.happens(60) else x


def compound(net: Network, x: Item) -> Item:
    """An activation, a normalisation or another of the idioms."""
    links = idioms.any_links(net.draw, idioms.idioms_for(x.dtype), net.offered, x.dtype)
    return chains.chain(links, net.sketch, sources.varied, x)


def combined(net: Network, a: Item, b: Item) -> Item:
    """Elementwise where the shapes broadcast. Otherwise they are joined, if one axis differs."""
    if a.data.ndim != b.data.ndim:
        raise UnsuitableError
    a, b = net.draw.shuffled([a, b])
    if a.dtype is not b.dtype:
        a, b = (net.converted(each, net.dtype) for each in (a, b))
    differing = [axis for axis in range(a.data.ndim) if a.shape[axis] != b.shape[axis]]
    if all(1 in (a.shape[axis], b.shape[axis]) for axis in differing) and net.draw.happens(80):
        return _finished(net, net.binary(net.draw.choice(_BINARY), a, b))
    return net.joined([a, b], differing[0] if differing else net.any_axis(a))
