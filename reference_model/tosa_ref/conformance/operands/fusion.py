"""Small networks of the layers that frameworks have, in which a compiler finds much to fuse.

A fault mostly needs two or three layers, and a layer is often several operators. So drawing
layers reaches sequences that drawing operators would hardly ever give.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.operands import (
    UnsuitableError,
    chains,
    echoes,
    feeders,
    layers,
    parts,
    sources,
    views,
)
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.network import Layer, Network, Offered
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.dtypes import SHAPE, DType
from tosa_ref.graph import Shape

_TRIES = 3
_LARGEST = 4000  # elements in a result that a further layer reads
_CHANNELS = 1, 2, 3, 4, 4, 6, 8, 12, 16, 18, 24, 32, 40


class Entry(NamedTuple):
    op: str  # that it mostly has
    add: Layer
    weight: int = 1  # by how many rules compilers have for it


def _residual(net: Network, x: Item) -> Item:
    """`x` with what a layer or two make of it."""
    y = _any_layer(net, x)
    return layers.combined(net, x, _any_layer(net, y) if net.draw.happens(30) else y)


def _forked(net: Network, x: Item) -> Item:
    """Two layers on `x`, and then one on both. They often differ only in their parameters."""
    one = _any_layer(net, x)
    is_twin = one.step and one.step.operands[0] is x and net.draw.happens(60)
    other = chains.sibling(net.sketch, one) if is_twin else None
    return layers.combined(net, one, other or _any_layer(net, x))


def _merged(net: Network, x: Item) -> Item:
    """`x` with another input, or with a layer of that: often the one that gave `x`."""
    if x.step and x.step.call.operands and net.draw.happens(35):
        other = net.repeated(x, echoes.shuffled(x.step.operands[0], net.draw))
    else:
        other = echoes.shuffled(x, net.draw)
        other = _any_layer(net, other) if net.draw.happens(55) else other
    return layers.combined(net, x, other)


def _split(net: Network, x: Item) -> Item:
    """Pieces that go their own ways. Two may meet again, as the halves of a gate do."""
    _, pieces = views.any_pieces(net, x)
    *_, a, b = (_any_layer(net, piece) if net.draw.happens(65) else piece for piece in pieces)
    return _tried(net, partial(layers.combined, b=b), a, 1) or b


def _undone(net: Network, x: Item) -> Item:
    """Up to three layers between a move and its inverse, which a compiler will try to cancel."""
    name = net.draw.choice(("TRANSPOSE", "TRANSPOSE", "TRANSPOSE", "RESHAPE"))
    moved = y = net.drawn(name, x)
    for _ in range(net.draw.integer(1, 3)):
        y = _tried(net, partial(_any_layer, names=_TRANSPARENT), y) or y
    assert moved.step
    if name == "TRANSPOSE" and y.data.ndim == x.data.ndim:
        return net.transposed(y, np.argsort(moved.step.call.attributes["perms"]).tolist())
    return net.drawn(name, y)


def _singles(weight: int, *names: str) -> dict[str, Entry]:
    return {name.lower(): Entry(name, partial(layers.single, name), weight) for name in names}


def _windows(weight: int, *names: str) -> dict[str, Entry]:
    return {name.lower(): Entry(name, partial(layers.window, name), weight) for name in names}


LAYERS = {
    **_windows(4, "CONV2D"),
    **_windows(2, "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "AVG_POOL2D", "MAX_POOL2D", "RESIZE"),
    **_windows(1, "CONV3D"),
    **_singles(4, "TRANSPOSE"),
    **_singles(2, "ADD", "MUL", "MATMUL", "CLAMP", "RESCALE", "CONCAT", "PAD", "SLICE", "RESHAPE"),
    **_singles(1, "SUB", "MAXIMUM", "MINIMUM", "CAST", "GATHER", "SCATTER", "ARGMAX", "TILE"),
    **_singles(1, "REVERSE", "IDENTITY"),
    "unsqueeze": Entry("RESHAPE", views.unsqueeze),
    "flatten": Entry("RESHAPE", views.flatten),
    "unflatten": Entry("RESHAPE", views.unflatten),
    "rearrange": Entry("TRANSPOSE", views.rearrange),
    "select": Entry("SLICE", views.select),
    "strided_slice": Entry("SLICE", views.strided_slice),
    "expand": Entry("TILE", views.expand),
    "stack": Entry("CONCAT", views.stack),
    "unstack": Entry("SLICE", views.unstack),
    "chunk": Entry("SLICE", views.chunk),
    "roll": Entry("SLICE", views.roll),
    "padded": Entry("PAD", layers.padded, 2),
    "windows": Entry("CONV2D", layers.windows),
    "grouped": Entry("CONV2D", layers.grouped_convolution),
    "linear": Entry("MATMUL", layers.linear, 2),
    "batched": Entry("MATMUL", layers.batched_product, 2),
    "reduction": Entry("REDUCE_SUM", layers.reduction, 3),
    "affine": Entry("MUL", layers.affine, 2),
    "unary": Entry("ABS", layers.unary, 2),
    "compound": Entry("MUL", layers.compound, 3),
    "where": Entry("SELECT", layers.where),
    "undone": Entry("TRANSPOSE", _undone, 3),
    "residual": Entry("ADD", _residual, 2),
    "forked": Entry("ADD", _forked),
    "merged": Entry("ADD", _merged, 2),
    "split": Entry("SLICE", _split),
    # These need both profiles, so they come only where they are named.
    "quantise": Entry("CAST", layers.quantise, 0),
    "dequantise": Entry("CAST", layers.dequantise, 0),
}
WEIGHTED = tuple(name for name, entry in LAYERS.items() for _ in range(entry.weight))
KERNELS = tuple(name for name, entry in LAYERS.items() if entry.op in parts.KERNELS)
_NESTING = _residual, _forked, _merged, _split, _undone
_PLAIN = [name for name in WEIGHTED if LAYERS[name].add not in _NESTING]
# The layers that a TRANSPOSE can pass through, the more usual ones several times.
_TRANSPARENT = (
    *("affine", "affine", "affine", "add", "mul", "sub", "maximum", "merged", "residual", "where"),
    *("unary", "clamp", "rescale", "cast", "compound", "reduction", "unsqueeze", "flatten"),
    *("pad", "slice", "concat", "reverse", "tile", "expand", "select", "split"),
)


def fused(offered: Offered, dtype: DType, names: Sequence[str], sketch: Sketch, kind: Kind) -> Item:
    """Add the named layers in a row, with any others before, after and beside them."""
    draw, start = sketch.draw, len(sketch.steps)
    net = Network(offered, sketch, dtype, by_powers=draw.happens(25))
    with sketch.feeding(partial(feeders.fed, offered, sketch)):
        tensors = [sketch.feed(_input(net, [LAYERS[name].op for name in names], kind))]
        for name in names:
            if not (y := _tried(net, LAYERS[name].add, tensors[-1])):
                raise UnsuitableError
            tensors.append(y)
        for _ in range(draw.choice((0, 1, 1, 2))):
            if y := _tried(net, partial(_any_layer, names=WEIGHTED), tensors[-1]):
                tensors.append(y)
    inner = [item for step in sketch.steps[start:-1] for item in step.results]
    if inner and draw.happens(20):  # a fusion must not do away with it
        draw.choice(inner).is_output = True
    # What a compiler does to a tensor for one reader must not harm a later one.
    read = [i for step in sketch.steps[start:] for i in step.operands[:2] if i.dtype is not SHAPE]
    if read and draw.happens(50):
        _tried(net, _any_layer, draw.choice(read))
    return tensors[-1]


def on_large_image(offered: Offered, name: str, image: Item, sketch: Sketch, _: Kind) -> Item:
    """The layer, and often a window after it, which an accelerator then feeds stripe by stripe."""
    net = Network(offered, sketch, image.dtype)
    y = net.converted(LAYERS[name].add(net, image), image.dtype)
    return layers.any_window(net, y) if sketch.draw.happens(50) else y


def large_image(draw: Draw, dtype: DType) -> Item:
    """Of about 400,000 elements, which is more than the memory on an accelerator holds."""
    shape = 1, draw.integer(190, 230), draw.integer(110, 130), draw.choice((16, 16, 18))
    return Item(sources.varied(draw, dtype, shape), dtype, is_input=True)


def _any_layer(net: Network, x: Item, names: Sequence[str] = _PLAIN) -> Item:
    """It is often an operator that came before, which it may then undo."""
    earlier = [step.call.op for step in echoes.history(x)[1:] if step.call.op in parts.MERGED]
    if earlier and net.draw.happens(25):
        return layers.single(net.draw.choice(earlier), net, x)
    return LAYERS[net.draw.choice(names)].add(net, x)


def _tried(net: Network, layer: Layer, x: Item, tries: int = _TRIES) -> Item | None:
    """The layer's result, if it can be drawn so that a mistake before it would still show."""
    results: list[Item] = []

    def grow() -> None:
        y = layer(net, x)
        if y is x or y.data.size > _LARGEST or not parts.shows(y):
            raise UnsuitableError
        results.append(y)

    return results[0] if any(net.sketch.attempt(grow) for _ in range(tries)) else None


def _input(net: Network, ops: Sequence[str], kind: Kind) -> Item:
    """Mostly of a type and a rank that the operators take as they are."""
    draw, spec = net.draw, net.sketch.target.spec
    if not all(op in net.offered for op in ops):
        raise UnsuitableError
    dtype, own = net.dtype, parts.any_usual(draw, net.offered[ops[0]], 65).in_t
    if own.is_float == dtype.is_float and draw.happens(25 if net.taking(ops[0], dtype) else 60):
        dtype = own
    allowed = [parts.ranks(net.offered[op][0], 0, spec) for op in ops]
    rank = parts.any_rank(
        draw, range(1, 6), min(allowed, key=len) if draw.happens(80) else range(7)
    )
    data = np.asarray(kind(draw, dtype, _any_shape(net, rank)))
    return Item(data, dtype, is_input=not draw.happens(5))


def _any_shape(net: Network, rank: int) -> Shape:
    draw = net.draw
    if draw.happens(8):
        axis = draw.choice((-1, draw.integer(-rank, -1)))
        return parts.long_shape(draw, rank, [axis], draw.choice(parts.WIDTHS[:4]))
    if rank not in (3, 4) or draw.happens(50):
        return sources.small_shape(draw, rank)
    channels = draw.choice(_CHANNELS)  # of an image or a sequence
    sizes = [draw.integer(2, 9 if channels < 12 else 5) for _ in range(rank - 2)]
    return draw.choice((1, 1, 1, 2)), *sizes, channels
