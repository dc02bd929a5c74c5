"""Matching the dot products of two graphs by their weights, and the rest by where it lies."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np

from tosa_ref.comparison.network import Network, argument_names
from tosa_ref.dtypes import Array
from tosa_ref.ops.elementwise_binary import Add
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import fp64

# The nearest inputs and matched weights that a tensor comes from. Tensors that stand for each
# other in two graphs are in the same region, however each graph spells the way there. It has a bit
# for each of those, as skip connections can bring thousands together.
Region = int

_LEAST_LIKENESS = 0.7  # weights of 3 bits have about 0.95, and unrelated 3 by 3 ones 0.3
_MOST_COLUMNS, _MOST_ROWS = 256, 64  # that are looked at


@dataclass(eq=False)
class Product:
    """A convolution, or a matrix product with a constant."""

    node: GraphNode
    shape: tuple[int, ...]  # output channels, and weights for each
    filters: Array  # some of each output channel's weights, less their zero point
    peaks: Array  # the largest magnitude among all of them
    bias: Array  # for each output channel
    depth: int  # the products on the longest way to it

    @cached_property
    def directions(self) -> Array:
        """Without each channel's size, which quantising and folding a batch norm both change."""
        rows = _some(self.filters, _MOST_ROWS, axis=0)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.asarray(rows / np.where(lengths > 0, lengths, 1))

    def likeness(self, other: "Product") -> float:
        return float(self.likenesses(other.directions[None])[0])

    def likenesses(self, others: Array) -> Array:
        """To each of several `directions`: the mean cosine of the channels that both have."""
        cosines = np.abs(np.einsum("rc,nrc->nr", self.directions, others))
        alive = np.count_nonzero(self.directions.any(1) & others.any(2), axis=1)
        return np.asarray(cosines.sum(1) / np.maximum(alive, 1))


def _alike(ones: list[Product], others: list[Product]) -> Iterator[tuple[Product, Product, float]]:
    """The pairs that may match, each with its likeness."""
    by_shape = defaultdict(list)
    for b in others:
        by_shape[b.shape].append(b)
    directions = {shape: np.stack([b.directions for b in own]) for shape, own in by_shape.items()}
    for a in (a for a in ones if a.shape in by_shape):
        likenesses = a.likenesses(directions[a.shape])
        for index in np.flatnonzero(likenesses >= _LEAST_LIKENESS):
            yield a, by_shape[a.shape][index], float(likenesses[index])


def _some(values: Array, most: int, axis: int) -> Array:
    size = values.shape[axis]
    return values.take(np.linspace(0, size - 1, min(size, most)).astype(int), axis)


def products(network: Network) -> list[Product]:
    found, depths = [], defaultdict[str, int](int)
    for node, sources in network.sources.items():
        depth = max((depths[name] for name in sources), default=0)
        if node.multiplies and (weights := _weights(network, node)) is not None:
            filters, peaks = _some(weights, _MOST_COLUMNS, axis=1), np.abs(weights).max(1)
            bias = _bias(network, node, len(weights))
            found.append(Product(node, weights.shape, filters, peaks, bias, depth))
            depth += 1
        depths.update(dict.fromkeys(node.operator.outputs, depth))
    return found


def _weights(network: Network, node: GraphNode) -> Array | None:
    name = "weight" if "weight" in argument_names(node) else "B"
    if (weights := network.argument(node, name)) is None:
        return None
    zero_point = network.argument(node, f"{name}_zp")
    rows = fp64(node.filters(weights)) - (0 if zero_point is None else fp64(zero_point))
    return np.nan_to_num(rows, posinf=0, neginf=0)


def _bias(network: Network, node: GraphNode, channels: int) -> Array:
    """Its own operand, and a constant that is added straight afterwards."""
    parts = [network.argument(node, "bias")]
    after = (n for n in network.finishing(node.outputs[0].name) if not network.moves(n))
    if isinstance(add := next(after, None), Add):
        parts += [network.constants.get(name) for name in add.operator.inputs]
    biases = (
        fp64(part).ravel() for part in parts if part is not None and part.size in (1, channels)
    )
    return sum(biases, np.zeros(channels))


class Matching:
    """For products of `changed`, their partners in `reference`. `inputs` pairs names likewise."""

    def __init__(self, reference: Network, changed: Network, inputs: Mapping[str, str]) -> None:
        self.reference, self.changed, self._inputs = reference, changed, inputs
        self.products = products(reference), products(changed)
        self.partners: dict[Product, Product] = {}
        self._match_weights()
        self.by_weights = len(self.partners)
        self._find_regions()
        while self._match_places():
            self._find_regions()

    def _match_weights(self) -> None:
        """The most alike first. Among equals, such as shared weights, those at the same depth."""
        pairs = list(_alike(*self.products))
        pairs.sort(key=lambda pair: (-round(pair[2], 6), abs(pair[0].depth - pair[1].depth)))
        taken = set()
        for a, b, _ in pairs:
            if a not in taken and b not in self.partners:
                self.partners[b] = a
                taken.add(a)

    def _match_places(self) -> bool:
        """Products whose weights differ still match if each is alone of its shape in its place."""
        places = defaultdict[Hashable, tuple[list[Product], list[Product]]](lambda: ([], []))
        matched = {*self.partners, *self.partners.values()}
        for side, regions in enumerate(self.regions):
            for each in (each for each in self.products[side] if each not in matched):
                region = regions.get(each.node.inputs[0].name)
                places[region, each.shape, each.depth][side].append(each)
        alone = {b[0]: a[0] for a, b in places.values() if len(a) == len(b) == 1}
        self.partners |= alone
        return bool(alone)

    def _find_regions(self) -> None:
        # Products that share their weights share a mark, as their partners may be swapped.
        marks = {a: hash(a.filters.tobytes()) for a in self.partners.values()}
        of_a = {a.node.outputs[0].name: mark for a, mark in marks.items()}
        of_b = {b.node.outputs[0].name: marks[a] for b, a in self.partners.items()}
        every_mark = dict.fromkeys([*self._inputs.values(), *marks.values()])
        bits = {mark: 1 << index for index, mark in enumerate(every_mark)}
        inputs = {name: name for name in self._inputs.values()}
        self.regions = (
            _regions(self.reference, {n: bits[mark] for n, mark in (of_a | inputs).items()}),
            _regions(self.changed, {n: bits[mark] for n, mark in {**of_b, **self._inputs}.items()}),
        )


def _regions(network: Network, marked: Mapping[str, Region]) -> dict[str, Region]:
    regions = dict(marked)
    for node, sources in network.sources.items():
        joined = reduce(or_, (regions.get(name, 0) for name in sources), 0)
        for name in node.operator.outputs:
            regions.setdefault(name, joined)
    return regions
