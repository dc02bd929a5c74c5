"""Recovering the scales of an integer graph, which TOSA does not store."""

from collections.abc import Iterator
from itertools import chain, dropwhile, takewhile
from typing import NamedTuple

import numpy as np

from tosa_ref.comparison.encoding import Encoding, keeps_scale
from tosa_ref.comparison.network import Network
from tosa_ref.comparison.weights import Matching, Product, Region
from tosa_ref.dtypes import INT8, Array
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.rescale import Rescale
from tosa_ref.ops.signature import expand

_LEAST_BIAS = 32  # steps; a smaller one says too little
_LEAST_FITTED = 3  # values
TRUSTED = 0.01  # the spread up to which the constants know better than a fit to the data
_PEAK_AGREES = 0.005
_UNCONFIRMED = 0.05  # the spread of what only one channel says


class Estimate(NamedTuple):
    scale: Array  # one, or one for each channel
    spread: float  # by which the channels disagreed, as a share of the scale


def stated_scales(matching: Matching) -> dict[str, Estimate]:
    """The scale of each tensor of the changed graph, as far as the constants tell.

    That at which later layers read it comes first. So a wrong multiplier shows as a fault of its
    own layer, where a fit to the data would hide it there and blame the next.
    """
    read = {name: found for name, found in _as_read(matching).items() if found.scale.size == 1}
    trusted = {name: found for name, found in read.items() if found.spread < TRUSTED}
    if matching.reference.rescales:  # its sums are in other steps than its results
        return read
    written = (_as_written(matching.changed, a, b) for b, a in matching.partners.items())
    return read | dict(chain.from_iterable(written)) | trusted


def _as_read(matching: Matching) -> dict[str, Estimate]:
    """A product's two biases give the scale of its sums, and its two weights their own scale.

    The quotient is the scale of its input, and that is followed backwards.
    """
    network, regions, plain = matching.changed, matching.regions[1], _plain_regions(matching)
    partners = {b.node: (a, b) for b, a in matching.partners.items()}
    scales: dict[str, Estimate] = {}
    for node in (node for node in reversed(network.sources) if len(node.outputs) == 1):
        known, found = scales.get(result := node.outputs[0].name), []
        if node in partners:
            found = [*_before_product(*partners[node], known)]
        elif known and (node.moves_data or regions[result] in plain):
            found = [*_before(network, node, known, matching.reference.rescales)]
        for name in _scaled_operands(node) if found else ():
            rivals = [*found, *filter(None, [scales.get(name)])]
            scales[name] = min(rivals, key=lambda estimate: estimate.spread)
    return scales


def _scaled_operands(node: GraphNode) -> list[str]:
    """The data, and not the indices, conditions and parameters."""
    if node.multiplies or node.converts:
        return [node.inputs[0].name]
    arguments = expand(node.signature.inputs, len(node.inputs), "input")
    operands = zip(arguments, node.operator.inputs, strict=True)
    return [
        name for argument, name in operands if argument.dtype == node.signature.outputs[0].dtype
    ]


def _plain_regions(matching: Matching) -> set[Region]:
    """Where the reference scales nothing. Elsewhere a RESCALE may hide its factor, as of a mean."""
    regions, products = matching.regions[0], {a.node for a in matching.partners.values()}
    nodes = (n for n in matching.reference.sources if not (keeps_scale(n) or n.converts))
    others = {regions[t.name] for node in nodes if node not in products for t in node.outputs}
    return {*regions.values()} - others


def _before_product(a: Product, b: Product, sums: Estimate | None) -> Iterator[Estimate]:
    weights = _weight_scales(a, b)
    # Weights that lost much may also have shrunk, in every channel alike.
    lost = 1 - a.likeness(b) ** 2
    yield from (direct := [*_agreed(_sum_scales(a, b) / weights, lost)])
    if (
        sums
        and not any(estimate.spread < TRUSTED for estimate in direct)
        and sums.scale.size in (1, len(weights))
    ):
        yield from _agreed(sums.scale / weights, max(sums.spread, lost))


def _as_written(network: Network, a: Product, b: Product) -> Iterator[tuple[str, Estimate]]:
    """From the scale of a product's sums, through its RESCALE and until that scale ends."""
    nodes = dropwhile(keeps_scale, network.finishing(b.node.outputs[0].name))
    if not (rescale := next(nodes, None)) or (factors := _factors(network, rescale)) is None:
        return
    if factors.size in (1, len(b.bias)):
        names = [node.outputs[0].name for node in (rescale, *takewhile(keeps_scale, nodes))]
        for estimate in _agreed(_sum_scales(a, b) / factors, 0):
            yield from ((name, estimate) for name in names if estimate.spread < TRUSTED)


def _sum_scales(a: Product, b: Product) -> Array:
    return np.where((np.abs(b.bias) >= _LEAST_BIAS) & (b.peaks > 0), a.bias / b.bias, np.nan)


def _factors(network: Network, node: GraphNode) -> Array | None:
    """By which a RESCALE multiplies."""
    multiplier, shift = (network.argument(node, name) for name in ("multiplier", "shift"))
    if not isinstance(node, Rescale) or multiplier is None or shift is None or not multiplier.any():
        return None
    return np.asarray(multiplier / 2.0 ** shift.astype(int))


def _weight_scales(a: Product, b: Product) -> Array:
    """By least squares. But quantisers map a channel's peak to 127, and that has no rounding."""
    fit, exact = (a.filters**2).sum(1) / (a.filters * b.filters).sum(1), a.peaks / b.peaks
    fit[~np.isfinite(fit)] = np.nan  # a channel whose weights are all 0
    return np.where((b.peaks == INT8.max) & (np.abs(exact / fit - 1) < _PEAK_AGREES), exact, fit)


def _agreed(scales: Array, least_spread: float) -> Iterator[Estimate]:
    if len(scales := scales[np.isfinite(scales)]) and (scale := np.median(scales)) > 0:
        spread = float(np.median(np.abs(scales / scale - 1)))
        unconfirmed = _UNCONFIRMED * (len(scales) == 1)
        yield Estimate(np.asarray(scale), max(spread, least_spread, unconfirmed))


def _before(
    network: Network, node: GraphNode, result: Estimate, reference_rescales: bool
) -> Iterator[Estimate]:
    if keeps_scale(node):
        yield result
    elif (
        result.scale.size == 1
        and not reference_rescales
        and (factors := _factors(network, node)) is not None
    ):
        yield result._replace(scale=result.scale * factors)


def fitted(encoding: Encoding, values: Array, real: Array, has_zero_point: bool) -> Encoding | None:
    """By least squares, over the values that did not saturate if they are enough."""
    finite = np.isfinite(real)
    for chosen in finite & ~encoding.at_limit(values), finite:
        q, x = encoding.numbers(values)[chosen], real[chosen]
        if len(q) < _LEAST_FITTED and chosen is not finite:
            continue
        q_zero, x_zero = (encoding.zero_point, 0) if has_zero_point else (q.mean(), x.mean())
        scale = float(((x - x_zero) ** 2).sum() / ((x - x_zero) * (q - q_zero)).sum())
        if not 0 < scale < np.inf:
            continue
        zero_point = round(q_zero - x_zero / scale)
        held = int(min(max(zero_point, encoding.dtype.min), max(encoding.dtype.max, encoding.high)))
        if has_zero_point or held == zero_point:
            return encoding._replace(scale=scale, zero_point=zero_point)
        return fitted(encoding._replace(zero_point=held), values, real, True)  # the type holds it
    return None


def guessed(encoding: Encoding, real: Array, has_zero_point: bool) -> Encoding:
    """As calibration would choose it, if it had seen just these values."""
    finite = real[np.isfinite(real)]
    least, most = float(finite.min(initial=0)), float(finite.max(initial=0))
    if not has_zero_point:
        scale = (most - least) / (encoding.high - encoding.low) or 1
        return encoding._replace(scale=scale, zero_point=round(encoding.low - least / scale))
    sides = (least, encoding.low - encoding.zero_point), (most, encoding.high - encoding.zero_point)
    return encoding._replace(scale=max(x / steps for x, steps in sides if steps) or 1)
