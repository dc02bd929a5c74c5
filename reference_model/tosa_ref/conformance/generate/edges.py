"""Edge data for a graph that someone else wrote: as extreme as its operators allow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.values import extreme_values, is_mx, typed
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.dtypes import Array, DType
from tosa_ref.errors import TosaError
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import Tensor
from tosa_ref.ops.accuracy import EXACT
from tosa_ref.target import SPECS

_BITS = 64, 31, 30, 28, 24, 20, 16, 12, 8  # to which integers are held, in turn


def with_edge_data(test: TestCase, draw: Draw, settings: Settings) -> TestCase:
    """The boldest data for which the graph is predictable. Its own inputs are the last resort."""
    traverser = settings.traverser(test.graph)
    tensors = {tensor.name: tensor for tensor in traverser.inputs}
    for edges in _ever_tamer(test, traverser):
        drawn = {n: _sprinkled(draw, test.inputs[n], values) for n, values in edges.items()}
        bolder = replace(test, inputs={**test.inputs, **drawn})
        with suppress(TosaError):
            traverser.reset()
            results = traverser.run(bolder.inputs)
            has_floats = any(t.dtype.is_float for t in (*tensors.values(), *test.graph.outputs))
            if not has_floats or Reference(bolder, settings).judge(results):
                return bolder
    return test


def _ever_tamer(test: TestCase, traverser: SubgraphTraverser) -> Iterator[Values]:
    """By input, the edge values to try: those of its type, and at last those of its own range."""
    nodes = [step.node for step in traverser.program.steps]
    has_bodies = any(node.bodies for node in nodes)  # an integer may count the turns of a loop
    free = [
        t for t in traverser.inputs if not is_mx(t.dtype) and (t.dtype.is_float or not has_bodies)
    ]
    own = {tensor.name: _own_edges(test.inputs[tensor.name], tensor.dtype) for tensor in free}
    # A NaN or an overflow would leave a sum, or a chain of roundings, with no bound.
    rounding = [node for node in nodes if node.accuracy(SPECS[-1]) is not EXACT]
    is_bounded = not rounding or (
        len(nodes) == 1 and nodes[0].any_layout and not nodes[0].dot_length
    )
    if is_bounded and not has_bodies:
        widest = max((t.dtype.bits for t in free if t.dtype.is_integer), default=0)
        for bits in (bits for bits in _BITS if bits == _BITS[0] or bits < widest):
            yield {tensor.name: _type_edges(tensor, bits) for tensor in free}
    yield own
    yield from ({name: values} for name, values in own.items())  # the others may be indices


def _type_edges(tensor: Tensor, bits: int) -> Array:
    values = extreme_values(tensor.dtype)
    if not tensor.dtype.is_integer or tensor.dtype.bits <= bits:
        return values
    half = 1 << (bits - 1)
    return typed([-half, 1 - half, -1, 0, 1, half - 2, half - 1], tensor.dtype)


def _own_edges(data: Array, dtype: DType) -> Array:
    """The ends of its range, and the notable values within that."""
    wide = data.astype(np.float64) if dtype.is_float else data
    finite = wide[np.isfinite(wide)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return typed([low, *(value for value in (-1, 0, 1) if low < value < high), high], dtype)


def _sprinkled(draw: Draw, data: Array, edges: Array) -> Array:
    """Half of the elements are edges. Two runs of one end fill whole windows and rows."""
    values = np.where(draw.chance(2, data.shape), draw.among(edges, data.shape), data).reshape(-1)
    finite = edges[np.isfinite(edges.astype(np.float64))]
    if run := values.size // 8:
        values[:run], values[-run:] = finite.min(), finite.max()
    return values.reshape(data.shape)
