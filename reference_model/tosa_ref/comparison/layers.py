"""From pairs of tensors to the layers between them, and to what was left out."""

from tosa_ref.comparison.encoding import Pair
from tosa_ref.comparison.measuring import Tally, decibels
from tosa_ref.comparison.network import Network
from tosa_ref.comparison.result import Layer
from tosa_ref.comparison.weights import Matching
from tosa_ref.ops.node import GraphNode

Nodes = list[GraphNode]

_ROUNDING = 120  # dB: the noise of holding a value in fp32, and no layer's doing


def describe_layers(
    matching: Matching, pairs: list[Pair], tallies: list[Tally]
) -> tuple[list[Layer], list[Layer]]:
    """The layers that compute anything, and those that give an output of both graphs."""
    a, b = matching.reference, matching.changed
    layers, outputs = [], []
    for pair, tally, (own, nodes) in zip(pairs, tallies, _nodes(matching, pairs), strict=True):
        layer = Layer(
            label=_label(b, nodes, pair.b),
            operators=[node.op for node in nodes],
            positions=[b.positions[node] for node in nodes],
            tensor=pair.b,
            type=b.tensors[pair.b].type,
            reference_label=_label(a, own, pair.a),
            reference_tensor=pair.a,
            scale=pair.b_encoding.scale,
            zero_point=pair.b_encoding.zero_point,
            scale_from=pair.scale_from,
            snr=decibels(tally.signal, tally.noise),
            own_snr=decibels(tally.own_signal, tally.own_noise),
            saturated=tally.saturated / tally.elements,
        )
        if not nodes or not all(map(b.moves, nodes)) or layer.own_snr < _ROUNDING:
            layers.append(layer)
        if pair.a in a.returned and pair.b in b.returned:
            outputs.append(layer)
    return layers, outputs


def _nodes(matching: Matching, pairs: list[Pair]) -> list[tuple[Nodes, Nodes]]:
    """Those of each pair's layer, in the reference and in the changed graph."""
    a_ends, b_ends = {pair.a for pair in pairs}, {pair.b for pair in pairs}
    a, b = matching.reference, matching.changed
    return [(a.layer(pair.a, a_ends), b.layer(pair.b, b_ends)) for pair in pairs]


def _label(network: Network, nodes: Nodes, tensor: str) -> str:
    """A layer goes by its dot product or embedding, or else by its first real step."""
    if not nodes:
        return f"input {tensor!r}"

    def rank(node: GraphNode) -> tuple[bool, ...]:
        table = network.argument(node, "values")
        looks_up = table is not None and table.shape[-1] > 1  # and so is no function's table
        return not node.multiplies, not looks_up, network.moves(node), network.finishes(node)

    return network.label(min(nodes, key=rank))


def unmatched(
    matching: Matching, pairs: list[Pair]
) -> tuple[list[str], list[str], tuple[int, int]]:
    """What has no counterpart in each graph, and how many of the changed one's products have."""
    a, b = matching.reference, matching.changed
    covered, paired = set[GraphNode](), set[GraphNode]()
    by_weights = {each.node for item in matching.partners.items() for each in item}
    for own, nodes in _nodes(matching, pairs):
        covered.update(own, nodes)
        rest = [[n for n in side if n.multiplies and n not in by_weights] for side in (own, nodes)]
        if len(rest[0]) == len(rest[1]):  # such as products of two activations
            paired.update(*rest)
    missed = {
        node
        for network in (a, b)
        for node in network.sources
        if node not in covered or (node.multiplies and node not in paired | by_weights)
    }
    returned = [pair for pair in pairs if pair.a in a.returned and pair.b in b.returned]
    in_reference = _missed(a, missed, {pair.a for pair in returned})
    in_changed = _missed(b, missed, {pair.b for pair in returned})
    products = [node for node in b.sources if node.multiplies]
    return in_reference, in_changed, (len({*products} - missed), len(products))


def _missed(network: Network, missed: set[GraphNode], returned: set[str]) -> list[str]:
    nodes = [node for node in network.sources if node in missed and not network.moves(node)]
    nodes.sort(key=lambda node: not node.multiplies)
    outputs = [f"output {name!r}" for name in network.outputs if name not in returned]
    return [*outputs, *map(network.label, nodes)]
