"""Einsum, as a MATMUL for each operand after the first."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import as_type, widened
from tosa_ref.importers.onnx.handlers.layers import matmul
from tosa_ref.importers.onnx.handlers.reductions import total
from tosa_ref.importers.onnx.node import Node, handles, require

_BATCH = "0123456789"  # labels for the axes of "...", which align at the end


class _Term(NamedTuple):
    value: Value
    labels: str

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: Sequence[str]) -> Value:
        """With one axis for each group of labels."""
        g = self.value.builder
        moved = g.transpose(self.value, [self.labels.index(c) for group in groups for c in group])
        return g.reshape(moved, [math.prod(self.sizes(group)) for group in groups])

    def summed(self, keep: str) -> "_Term":
        gone = [axis for axis, label in enumerate(self.labels) if label not in keep]
        labels = "".join(label for label in self.labels if label in keep)
        return _Term(
            self.value.builder.reshape(total(self.value, gone), self.sizes(labels)), labels
        )


@handles("Einsum")
def _einsum(n: Node, *inputs: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_labelled(widened(x), text) for x, text in zip(inputs, left.split(","), strict=True)]
    batch = "".join(c for c in _BATCH if any(c in term.labels for term in terms))
    once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = right.replace("...", batch) if arrow else batch + once
    result, *rest = _broadcast(n, terms)
    for index, term in enumerate(rest, 1):
        result = _contracted(n, result, term, output + "".join(t.labels for t in rest[index:]))
    return as_type(result.summed(output).grouped(*output), inputs[0].dtype)


def _labelled(x: Value, text: str) -> _Term:
    """With a label for each axis. Axes that share one are cut to their diagonal."""
    count = x.rank - len(text.replace("...", ""))
    labels = text.replace("...", _BATCH[len(_BATCH) - count :])
    require(len(labels) == x.rank, "has the labels {!r} for a rank of {}", text, x.rank)
    distinct = "".join(dict.fromkeys(labels))
    if distinct == labels:
        return _Term(x, labels)
    axes = [distinct.index(label) for label in labels]
    positions = np.einsum(np.arange(x.tensor.size).reshape(x.shape), axes, range(len(distinct)))
    return _Term(x.builder.gather(x.builder.reshape(x, -1), positions), distinct)


def _broadcast(n: Node, terms: list[_Term]) -> list[_Term]:
    sizes: dict[str, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.value.shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
    return [_Term(n.g.expand(x, [sizes[c] for c in labels]), labels) for x, labels in terms]


def _contracted(n: Node, a: _Term, b: _Term, keep: str) -> _Term:
    a, b = a.summed(keep + b.labels), b.summed(keep + a.labels)
    batch = [c for c in a.labels if c in b.labels and c in keep]
    inner = [c for c in a.labels if c in b.labels and c not in keep]
    rows = [c for c in a.labels if c not in b.labels]
    columns = [c for c in b.labels if c not in a.labels]
    result = matmul(n, a.grouped(batch, rows, inner), b.grouped(batch, inner, columns))
    shape = a.sizes(batch + rows) + b.sizes(columns)
    return _Term(n.g.reshape(result, shape), "".join(batch + rows + columns))
