"""What `compare` found, as data, as text and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tosa_ref.datasets.labels import Accuracy
from tosa_ref.datasets.spreading import Failure
from tosa_ref.errors import counted, printable
from tosa_ref.formats.node_data import ORANGE, PALE, RED, YELLOW, node_data
from tosa_ref.graph import MAIN

MOST_LISTED = 10


@dataclass
class Layer:
    """Some operators of the changed graph, or one of its inputs. Ratios are in dB."""

    label: str  # of its main operator, as in messages: CONV2D #41
    operators: list[str]  # all of them, in running order
    positions: list[int]  # of those, in the main block
    tensor: str  # its result
    type: str
    reference_label: str
    reference_tensor: str
    scale: float
    zero_point: int
    scale_from: str  # "constants", "fitted", "given" or "guessed"; "" where there is no scale
    snr: float  # with all that the layers before it lost
    own_snr: float  # when it reads the same operands as the reference
    saturated: float  # the share of its results that a limit cut off

    @property
    def quantization(self) -> str:
        return f"{self.scale:.5g},{self.zero_point}" if self.scale_from else ""

    def to_json(self) -> dict[str, Any]:
        ratios = {"snr": self.snr, "own_snr": self.own_snr}
        return vars(self) | {key: x if math.isfinite(x) else str(x) for key, x in ratios.items()}


@dataclass
class Comparison:
    layers: list[Layer]  # along the changed graph
    outputs: list[Layer]  # those whose results both graphs return
    samples: int  # that were measured
    products: tuple[int, int]  # of the changed graph's dot products: the matched ones, and all
    unmatched: list[str]  # in the changed graph
    unmatched_in_reference: list[str]
    swapped: bool = False  # the second graph was the float one, and so is the reference
    agreement: float | None = None  # of classifiers: how often their first choices are the same
    accuracy: tuple[Accuracy, Accuracy] | None = None  # of the reference, and of the changed graph
    notes: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    @property
    def worst(self) -> list[Layer]:
        """The layers that lose anything, by their own signal-to-noise ratios."""
        lossy = (layer for layer in self.layers if layer.own_snr < math.inf)
        return sorted(lossy, key=lambda layer: layer.own_snr)

    @property
    def headline(self) -> str:
        if not (worst := self.worst):
            partly = self.unmatched or self.unmatched_in_reference
            return f"No {'matched ' * bool(partly)}layer loses anything."
        ratio = in_db(worst[0].own_snr)
        return f"{worst[0].label} loses most: its own signal-to-noise ratio is {ratio}."

    def summary(self) -> Iterator[str]:
        for layer in self.outputs:
            yield f"Output {layer.tensor!r}: {in_db(layer.snr)}"
        if self.agreement is not None and self.samples > 1:
            yield f"The same first choice in {self.agreement:.2%} of the samples"
        if self.accuracy:
            yield f"Reference: {self.accuracy[0]}"
            yield f"Changed:   {self.accuracy[1]}"
        samples = counted(self.samples, "sample")
        matched, total = self.products
        products = f", with {matched} of {total} convolutions and matrix products" * bool(total)
        layers = counted(len(self.layers), "layer")
        failed = f"; {len(self.failures):,} failed" * bool(self.failures)
        yield f"Matched {layers}{products}, and measured {samples}{failed}"

    def gaps(self) -> Iterator[tuple[str, list[str]]]:
        if self.unmatched:
            yield "Not matched in the changed graph", self.unmatched
        if self.unmatched_in_reference:
            yield "Not matched in the reference", self.unmatched_in_reference

    def lines(self, everything: bool = False) -> Iterator[str]:
        """The worst layers first, or with `everything` all of them along the graph."""
        yield self.headline
        if shown := self.layers if everything else self.worst[:MOST_LISTED]:
            yield ""
            yield f"{'own':>9}{'so far':>10}{'saturated':>11}  {'scale,zero point':<17} layer"
            yield from map(_row, shown)
            if more := len(self.layers) - len(shown):
                yield f"and {more} that lose less; --all lists them"
        yield ""
        yield from self.summary()
        for heading, items in self.gaps():
            yield f"{heading}:"
            yield from (f"  {item}" for item in (items if everything else items[:MOST_LISTED]))
            if len(items) > MOST_LISTED and not everything:
                yield f"  and {len(items) - MOST_LISTED} more"
        yield from (f"note: {note}" for note in self.notes)

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines()))

    def node_data(self) -> bytes:
        """For Model Explorer, on the changed graph. Of two layers, an operator shows the worse."""
        ratios = {(MAIN, p): layer.own_snr for layer in self.worst[::-1] for p in layer.positions}
        colours = {10: RED, 20: ORANGE, 30: YELLOW, math.inf: PALE}
        return node_data("own signal-to-noise ratio (dB)", ratios, colours)

    def to_json(self) -> dict[str, Any]:
        accuracies = zip(("reference", "changed"), self.accuracy or (), strict=False)
        return {
            "worst": [layer.label for layer in self.worst],
            "layers": [layer.to_json() for layer in self.layers],
            "outputs": [layer.to_json() for layer in self.outputs],
            "samples": self.samples,
            "products": dict(zip(("matched", "total"), self.products, strict=True)),
            "unmatched": {"changed": self.unmatched, "reference": self.unmatched_in_reference},
            "swapped": self.swapped,
            "agreement": self.agreement,
            "accuracy": {side: accuracy.to_json() for side, accuracy in accuracies} or None,
            "notes": self.notes,
            "failures": [failure.to_json() for failure in self.failures],
        }


def in_db(ratio: float) -> str:
    return "exact" if ratio == math.inf else f"{ratio:.1f} dB"


def _row(layer: Layer) -> str:
    numbers = f"{in_db(layer.own_snr):>9}{in_db(layer.snr):>10}{layer.saturated:>11.2%}"
    more = f" and {len(layer.operators) - 1} more" * (len(layer.operators) > 1)
    result = f" -> {layer.tensor!r}" * bool(layer.operators)
    return f"{numbers}  {layer.quantization:<17} {layer.label}{more}{result}"
