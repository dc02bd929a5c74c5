"""The layers of frameworks that only move data, each as converters write it."""

import itertools
import math

from tosa_ref.conformance.operands import UnsuitableError, echoes
from tosa_ref.conformance.operands.network import Network, resized
from tosa_ref.conformance.operands.sketch import Item

_MOST_PIECES = 4


def unsqueeze(net: Network, x: Item, axis: int | None = None) -> Item:
    axis = net.draw.integer(0, x.data.ndim) if axis is None else axis
    return net.reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def flatten(net: Network, x: Item) -> Item:
    """Neighbouring axes become one; or those of size 1 go."""
    if 1 in x.shape and net.draw.happens(50):
        axis = net.draw.choice([axis for axis, size in enumerate(x.shape) if size == 1])
        squeezed = [size for size in x.shape if size > 1]
        return net.reshaped(x, net.draw.choice((resized(x.shape, axis), squeezed)))
    if x.data.ndim < 2:
        raise UnsuitableError
    start = net.draw.integer(0, x.data.ndim - 2)
    stop = net.draw.integer(start + 2, x.data.ndim)
    return net.reshaped(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def _any_division(net: Network, x: Item) -> tuple[int, int]:
    """An axis, and a small number that divides its size."""
    counts = range(2, _MOST_PIECES + 1)
    if ways := [(axis, n) for axis, size in enumerate(x.shape) for n in counts if size % n == 0]:
        return net.draw.choice(ways)
    raise UnsuitableError


def _unflattened(net: Network, x: Item, axis: int, count: int) -> Item:
    sizes = net.draw.shuffled([count, x.shape[axis] // count])
    return net.reshaped(x, resized(x.shape, axis, *sizes))


def unflatten(net: Network, x: Item) -> Item:
    return _unflattened(net, x, *_any_division(net, x))


def select(net: Network, x: Item) -> Item:
    """One index of an axis, which then goes."""
    axis = net.any_axis(x, 2)
    return _selected(net, x, axis, net.draw.integer(0, x.shape[axis] - 1))


def _selected(net: Network, x: Item, axis: int, index: int) -> Item:
    return net.reshaped(net.sliced(x, axis, index, index + 1), resized(x.shape, axis))


def strided_slice(net: Network, x: Item) -> Item:
    axis, stride = _any_division(net, x)
    rows = net.reshaped(x, resized(x.shape, axis, x.shape[axis] // stride, stride))
    return _selected(net, rows, axis + 1, net.draw.integer(0, stride - 1))


def expand(net: Network, x: Item) -> Item:
    """A broadcast along an axis of size 1, which is often a new one."""
    if 1 not in x.shape or net.draw.happens(50):
        x = unsqueeze(net, x, net.draw.choice((0, None)))
    axis = net.draw.choice([axis for axis, size in enumerate(x.shape) if size == 1])
    count = net.draw.choice((2, 3, *(size for size in x.shape if 1 < size < 8)))
    return net.on("TILE", x, resized((1,) * x.data.ndim, axis, count))


def _stacked(net: Network, items: list[Item]) -> Item:
    axis = net.draw.integer(0, items[0].data.ndim)
    return net.joined([unsqueeze(net, item, axis) for item in items], axis)


def stack(net: Network, x: Item) -> Item:
    other = x if net.draw.happens(20) else net.sketch.feed(echoes.shuffled(x, net.draw))
    return _stacked(net, net.draw.shuffled([x, other]))


def unstack(net: Network, x: Item) -> Item:
    """Each index of an axis. They are then stacked or joined again, along any axis."""
    if not (axes := [axis for axis, size in enumerate(x.shape) if 1 < size <= _MOST_PIECES]):
        raise UnsuitableError
    axis = net.draw.choice(axes)
    rows = [_selected(net, x, axis, index) for index in range(x.shape[axis])]
    return _stacked(net, rows) if net.draw.happens(50) else net.joined(rows, net.any_axis(rows[0]))


def cut(net: Network, x: Item, axis: int, places: list[int]) -> list[Item]:
    ends = itertools.pairwise([0, *places, x.shape[axis]])
    return [net.sliced(x, axis, start, stop) for start, stop in ends]


def equal_pieces(net: Network, x: Item, axis: int, count: int) -> list[Item]:
    return cut(net, x, axis, [x.shape[axis] * n // count for n in range(1, count)])


def chunk(net: Network, x: Item) -> Item:
    """Equal pieces that are joined again, often along another axis or in another order."""
    axis, count = _any_division(net, x)
    pieces = equal_pieces(net, x, axis, count)
    pieces = net.draw.shuffled(pieces) if net.draw.happens(25) else pieces
    return net.joined(pieces, net.draw.choice((axis, net.any_axis(x))))


def any_pieces(net: Network, x: Item) -> tuple[int, list[Item]]:
    """An axis, and `x` cut along it: into halves, or at a vector's width and elsewhere."""
    axis = net.any_axis(x, 2)
    size = x.shape[axis]
    if net.draw.happens(40):
        return axis, equal_pieces(net, x, axis, 2)
    places = {net.draw.integer(1, size - 1), net.draw.choice((8, 16, 16)) % size} - {0}
    return axis, cut(net, x, axis, sorted(places))


def roll(net: Network, x: Item) -> Item:
    axis, (first, *rest) = any_pieces(net, x)
    return net.joined([*rest, first], axis)


def rearrange(net: Network, x: Item) -> Item:
    """A factor of an axis moves to another, as in a shuffle of pixels or channels."""
    axis, count = _any_division(net, x)
    split = _unflattened(net, x, axis, count)
    perms = [each for each in range(split.data.ndim) if each != axis]
    place = net.draw.integer(0, x.data.ndim - 1)
    perms.insert(place + net.draw.integer(0, 1), axis)
    moved = net.transposed(split, perms)
    sizes = moved.shape
    return net.reshaped(
        moved, (*sizes[:place], sizes[place] * sizes[place + 1], *sizes[place + 2 :])
    )
