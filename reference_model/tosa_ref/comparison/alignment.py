"""Finding, for the end of each layer of the changed graph, the tensor that it stands for.

The weights say which tensors of the reference come in question, and the values choose among those.
Once a tensor is matched, the run goes on with the reference's value in its place. So each layer is
matched, and its scale fitted, undisturbed by what earlier layers lost.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tosa_ref.comparison.candidates import Candidates
from tosa_ref.comparison.encoding import Encoding, Pair, encoding_of, layouts, zero_point_of
from tosa_ref.comparison.measuring import decibels, powers, unmasked
from tosa_ref.comparison.network import Network, Values, computed, run_through
from tosa_ref.comparison.scales import TRUSTED, Estimate, fitted
from tosa_ref.comparison.weights import Matching
from tosa_ref.dtypes import Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops.activation import Clamp
from tosa_ref.ops.elementwise_binary import Arithmetic
from tosa_ref.ops.node import GraphNode

_MOST_ELEMENTS = 1 << 14  # that are looked at, to choose among tensors
_AGREES = 0.005  # a fit to 16 bits that is this near to the constants' scale refines it
_MOST_CLIPPED = 0.05  # of a signal, before the reference is run again with what is left
_TIE, _EQUAL = 1e-9, 2.0  # of scores, which are otherwise about 1 at most
# Where the weights do not say that a layer ends, its values must be this near to the reference's.
_NEAR_SHARE, _NEAR_STEPS, _NEAR_COSINE = 10 ** (-35 / 20), 2, 0.9
_FAR_OFF = 3  # times the error of the step before, for a step to be no part of the same layer


class _Choice(NamedTuple):
    names: Iterable[str]  # of the reference's tensors
    is_certain: bool  # that it is one of them, however far off its values are


class _EarlyEnd(NamedTuple):
    pair: Pair
    error: float  # as a share of the signal

    def beats(self, error: float) -> bool:
        """Whether the layer ends here, and not at a later tensor that is this far off."""
        return error > _NEAR_SHARE and (self.error <= _NEAR_SHARE or self.error < error / _FAR_OFF)


class Aligner:
    def __init__(self, matching: Matching, stated: dict[str, Estimate], inputs: list[Pair]) -> None:
        self.a, self.b = matching.reference, matching.changed
        self._regions = matching.regions[1]
        self._partners = {b.node: a.node for b, a in matching.partners.items()}
        self._stated = {n: e.scale.item() for n, e in stated.items() if e.spread < TRUSTED}
        names = filter(self._may_be_matched, (*self.a.program.block.inputs, *self.a.producer))
        self._candidates = Candidates(self.a, {name: matching.regions[0][name] for name in names})
        self._a_encoding = cache(partial(encoding_of, self.a))
        self._values: Values = {}  # the reference's
        self._early_ends: dict[str, _EarlyEnd] = {}  # by the tensor that would otherwise be the end
        self._parameters = dict(self.b.constants)  # with the ranges that the run has given
        self._clipped: Values = {}  # those that it goes on with in place of its own
        self.pairs: list[Pair] = []
        self._ends: set[str] = set()  # the changed graph's tensor of each pair
        # The reference's tensor of each pair, unmoved, with the type of the changed graph's.
        self._held: set[tuple[str, DType]] = set()
        for pair in inputs:
            self._add(pair)
            self._candidates.take(pair.a)

    def align(self, a_inputs: Values, b_inputs: Values) -> list[Pair]:
        """The pairs of the inputs, and then the others in running order."""
        self._inputs = a_inputs
        self._run_reference()
        for pair in self.pairs:
            self._clean(pair, b_inputs[pair.b].shape)
        run_through(self.b.traverser, b_inputs, self._visit)
        return self.pairs

    def _add(self, pair: Pair) -> None:
        self.pairs.append(pair)
        self._ends.add(pair.b)
        self._held.add((self.a.unmoved(pair.a), pair.b_encoding.dtype))

    def _run_reference(self) -> None:
        wanted = {*self._candidates.regions, *self._inputs}
        self._values = computed(self.a.traverser, self._inputs, wanted, self._clipped)
        self._values |= self._clipped

    def _clean(self, pair: Pair, shape: Shape) -> Array:
        """The reference's value for `pair.b`. If much of it does not fit, both go on without."""
        value = pair.to_b(own := self._values[pair.a], shape)
        real, at_limit = pair.real(own, shape), pair.b_encoding.at_limit(value)
        lost = (real - pair.b_encoding.decode(value))[at_limit]
        if np.linalg.norm(lost) > _MOST_CLIPPED * np.linalg.norm(real):
            self._clipped[pair.a] = pair.to_a(value, own.shape)
            self._run_reference()
        return value

    def _may_be_matched(self, name: str) -> bool:
        """Not if a clamp or a change of type is still to come, which may do nothing this time."""
        a = self.a
        if name in a.returned:
            return a.ends_layer(name)
        node = next((node for node in a.finishing(name) if not a.moves(node)), None)
        narrows = node and (node.converts or isinstance(node, Clamp))
        is_unfinished = node and narrows and a.is_activation(node.outputs[0].name)
        return a.is_activation(name) and not (is_unfinished and name in a.producer)

    def _visit(self, name: str, value: Array) -> Array:
        if name not in self.b.producer:
            return value
        if name in self.b.ranges:
            self._parameters[name] = value
        *_, origin = self.b.preceding(name, self._continues)
        if not self.b.ends_layer(name):
            self._note_early_end(name, value, origin)
            return value
        count = len(self.pairs)
        value = self._match(name, value, origin)
        for pair in self.pairs[count:]:  # only now, since that reorders the choices
            self._candidates.take(pair.a)
        return value

    def _match(self, name: str, value: Array, origin: GraphNode) -> Array:
        """Pair the end of a layer if that can be done, and give the value to go on with."""
        early = self._early_ends.pop(name, None)
        for names, is_certain in self._choices(name, origin):
            pair = self._best(name, value, names)
            is_near = pair and self._is_near(pair, value)
            if early and not is_near and early.beats(self._error(pair, value)):
                self._add(early.pair)
                value, early = self._redone(early.pair, name), None
            elif pair and (is_certain or (is_near and not self._is_repeat(pair))):
                self._add(pair)
                return self._clean(pair, value.shape)
        return value

    def _continues(self, node: GraphNode) -> bool:
        """Whether a node finishes a layer. Arithmetic on one that has ended starts the next."""
        if not self.b.finishes(node):
            return False
        source = self.b.unmoved(self.b.sources[node][0])
        return not (isinstance(node, Arithmetic) and source in self._ends)

    def _is_repeat(self, pair: Pair) -> bool:
        """Floats that come back to an earlier layer's result, as x / s * s does, end no layer."""
        dtype = pair.b_encoding.dtype
        is_held = (self.a.unmoved(pair.a), dtype) in self._held
        return dtype.is_float and is_held and pair.b not in self.b.returned

    def _note_early_end(self, name: str, value: Array, origin: GraphNode) -> None:
        """A constant factor after a product may instead start the next function, as in 2x."""
        b = self.b
        if not b.tensors[name].dtype.is_float or origin not in self._partners:
            return
        end = next(filter(b.ends_layer, (node.outputs[0].name for node in b.finishing(name))), None)
        if end and not b.moves(b.producer[name]):
            pair = self._best(name, value, next(self._choices(name, origin)).names)
            error, before = self._error(pair, value), self._early_ends.get(end)
            if pair and error < 1 and not (before and before.beats(error)):
                self._early_ends[end] = _EarlyEnd(pair, error)

    def _redone(self, early: Pair, end: str) -> Array:
        """The value of `end`, from the reference's in place of an early end's."""
        value = self._clean(early, self.b.tensors[early.b].shape)
        for node in self.b.finishing(early.b):
            (value,) = node.run(
                [self._parameters.get(name, value) for name in node.operator.inputs]
            )
            if node.outputs[0].name == end:
                break
        return value

    def _error(self, pair: Pair | None, value: Array) -> float:
        """As a share of the signal."""
        if not pair:
            return np.inf
        signal, noise = powers(*unmasked(pair, self._values[pair.a], value))
        return 10 ** (-decibels(signal, noise) / 20)

    def _choices(self, name: str, origin: GraphNode) -> Iterator[_Choice]:
        """From the narrowest to the widest. `origin` is the node whose result `name` finishes."""
        a, b, candidates, taken = self.a, self.b, self._candidates, self._candidates.taken
        region, is_output = self._regions[name], name in b.returned
        if partner := self._partners.get(origin):
            finished = a.following(partner.outputs[0].name, a.finishes)
            yield _Choice(candidates.among(finished, region, is_output), True)
        if is_output:
            yield _Choice(candidates.outputs_in(region), False)
        products = b.products_reading(name)
        is_certain = any(node in self._partners for node in products)
        yield _Choice(candidates.in_region(region, is_output), is_certain)
        if products:  # such as that of attention, whose operands have no weights to go by
            untaken = (n for n in candidates.in_region(region, is_output) if n not in taken)
            yield _Choice(filter(a.products_reading, untaken), True)
        if is_output:
            free = [n for n in a.outputs if n in self._values and n not in taken]
            near = [n for n in free if candidates.regions.get(n) == region]
            yield _Choice(near or free, bool(near) or len(a.outputs) == len(b.outputs) == 1)

    def _best(self, name: str, value: Array, names: Iterable[str]) -> Pair | None:
        """Of equals, the first wins. An exact match ends the search."""
        encoding, best, most = encoding_of(self.b, name), None, -np.inf
        has_zero_point = zero_point_of(self.b, name) is not None
        picks = np.arange(value.size)
        if value.size > _MOST_ELEMENTS:
            picks = np.random.default_rng(0).integers(value.size, size=_MOST_ELEMENTS)
        steps = encoding.decode(value.flat[picks])
        for other in (other for other in names if self._values[other].size == value.size):
            own, values = self._a_encoding(other), self._values[other]
            scale = self._stated.get(name, float(own.dtype is encoding.dtype))
            scale = scale if _has_scale(own, encoding) else 1
            # Where its use fixes the order, a wrong result must not get away with another.
            is_used_alike = name in self.b.returned or _roles(self.a, other) & _roles(self.b, name)
            is_fixed = is_used_alike and values.shape == value.shape
            for axes in layouts(values.shape, value.shape)[: 1 if is_fixed else None]:
                real = own.decode(values.transpose(axes).flat[picks])
                if own.dtype is encoding.dtype and np.array_equal(real, steps, equal_nan=True):
                    score = _EQUAL
                else:
                    score = _score(real, steps, scale, has_zero_point)
                if score > most + _TIE:
                    best, most = Pair(other, name, axes, own, encoding), score
            if most == _EQUAL:
                break
        if most == _EQUAL and best and name not in self._stated:
            return best
        return best and self._with_scale(best, value, has_zero_point)

    def _with_scale(self, pair: Pair, value: Array, has_zero_point: bool) -> Pair | None:
        if not _has_scale(pair.a_encoding, pair.b_encoding):
            return pair
        real = pair.real(self._values[pair.a], value.shape)
        fit, stated = fitted(pair.b_encoding, value, real, has_zero_point), self._stated.get(pair.b)
        is_finer = fit and stated and fit.dtype.bits > 8 and abs(fit.scale / stated - 1) < _AGREES
        if stated and not is_finer:
            fit = pair.b_encoding._replace(scale=stated)
        return fit and pair._replace(b_encoding=fit, scale_from="constants" if stated else "fitted")

    def _is_near(self, pair: Pair, value: Array) -> bool:
        encoding, real = pair.b_encoding, pair.real(self._values[pair.a], value.shape)
        given = encoding.decode(value)
        if np.array_equal(real, given, equal_nan=True):
            return True
        inside = np.isfinite(real) & ~encoding.at_limit(value)
        if not inside.any():
            return False
        error, size = (np.sqrt(np.mean(x[inside] ** 2)) for x in (given - real, real))
        if encoding.dtype.is_integer and _score(real[inside], given[inside], None) > _NEAR_COSINE:
            return bool(error <= max(_NEAR_SHARE * size, _NEAR_STEPS * encoding.scale))
        return bool(error <= _NEAR_SHARE * size)


def _roles(network: Network, name: str) -> set[tuple[str, int]]:
    """The products that read a tensor as it is, and as which operand."""
    products = (node for node in network.readers[name] if node.multiplies)
    return {(node.op, node.operator.inputs.index(name)) for node in products}


def _has_scale(a: Encoding, b: Encoding) -> bool:
    """Integers do, unless both are wide, as indices are."""
    return b.dtype.is_integer and (a.dtype.is_float or min(a.dtype.bits, b.dtype.bits) <= 16)


def _score(real: Array, steps: Array, scale: float | None, has_zero_point: bool = True) -> float:
    """The cosine of two tensors, and a little for their sizes, to tell x from a multiple of it."""
    finite = np.isfinite(real) & np.isfinite(steps)
    x, q = real[finite], steps[finite]
    if not has_zero_point:
        x, q = x - x.mean(), q - q.mean()
    xx, xq, qq = x @ x, x @ q, q @ q
    if not xx or not qq:
        return float(xx == qq)
    closeness = 2 * xq * scale / (xx + qq * scale**2) if scale else 0
    return float(xq / np.sqrt(xx) / np.sqrt(qq) + closeness / 100)
