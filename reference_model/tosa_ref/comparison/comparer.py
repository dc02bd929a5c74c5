"""The steps of a comparison, in order: match the graphs, measure each sample, and describe."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from tosa_ref.comparison.alignment import Aligner
from tosa_ref.comparison.encoding import Pair
from tosa_ref.comparison.feeding import (
    both_inputs,
    guessed_pair,
    known_pair,
    partner_inputs,
    settle_shapes,
)
from tosa_ref.comparison.layers import describe_layers, unmatched
from tosa_ref.comparison.measuring import Meter, Tally
from tosa_ref.comparison.network import Network, Values, integer_share
from tosa_ref.comparison.result import Comparison
from tosa_ref.comparison.scales import stated_scales
from tosa_ref.comparison.weights import Matching
from tosa_ref.datasets.labels import Accuracy, check_classifier, is_class_scores
from tosa_ref.datasets.samples import Dataset, Sample
from tosa_ref.datasets.spreading import (
    Failure,
    Progress,
    Samples,
    batch_size,
    each,
    none_ran,
    spread,
    usable,
)
from tosa_ref.dtypes import Array
from tosa_ref.errors import InputError
from tosa_ref.evaluation.quantizing import Rules, rules_by_input
from tosa_ref.evaluation.traverser import SubgraphTraverser, TraverserOptions
from tosa_ref.graph import Graph

_TRIED = 16  # samples, of which the most varied is used to match the graphs
_RUNS = 4  # for each sample


class Comparer:
    """`a` is the reference and `b` the changed graph, unless `a` is integer and `b` is not."""

    def __init__(self, a: Graph, b: Graph, quantize: Rules, options: TraverserOptions) -> None:
        self.swapped = integer_share(a) > 0.5 and not integer_share(b)
        self.graphs = (b, a) if self.swapped else (a, b)
        self._quantize, self._options = quantize, options
        self.reference, self.changed = (SubgraphTraverser(g, **options) for g in self.graphs)
        self._partners = partner_inputs(self.reference.inputs, self.changed.inputs)

    def random_sample(self, seed: int) -> Values:
        """Over the whole range of each integer input whose scale is known."""
        arrays = self.reference.random_inputs(seed)
        self._match(arrays)
        others, floats = self.changed.random_inputs(seed), self.reference.program.tensors
        known = (pair for pair in self._inputs if pair.scale_from and floats[pair.a].dtype.is_float)
        return arrays | {pair.a: others[pair.b] for pair in known}

    def by_reference_names(self, arrays: Values) -> Values:
        """From a sample that goes by the names of the changed graph's inputs."""
        return {self._partners[name]: array for name, array in arrays.items()}

    @np.errstate(all="ignore")
    def compare(
        self, samples: Samples, jobs: int = 1, progress: Progress = lambda failed: None
    ) -> Comparison:
        pairs = self._align([*islice(usable(self._runnable, samples), _TRIED)])
        labels = samples.labels if isinstance(samples, Dataset) else None
        meter = Meter(self.graphs, self._options, pairs, self._scores(pairs, labels))
        size = max(batch_size(self.reference.program) // _RUNS, 1)
        tallies, failures, agreed = [Tally()] * len(pairs), [], 0
        accuracy = None if labels is None else (Accuracy(), Accuracy())
        with closing(spread(partial(each, meter), samples, size, jobs)) as results:
            for sample, result in results:
                progress(isinstance(result, Failure))
                if isinstance(result, Failure):
                    failures.append(result)
                    continue
                tallies = [x + y for x, y in zip(tallies, result.tallies, strict=True)]
                if result.scores:
                    agreed += _choice(result.scores[0]) == _choice(result.scores[1])
                if result.scores and accuracy and sample.label is not None:
                    for side, scores in zip(accuracy, result.scores, strict=True):
                        side.add(scores, sample.label)
        if not (count := len(samples) - len(failures)):
            raise none_ran(failures[0], len(samples))
        agreement = agreed / count if meter.scores else None
        found = self._describe(pairs, tallies, count)
        return replace(found, agreement=agreement, accuracy=accuracy, failures=failures)

    def _runnable(self, sample: Sample) -> Sample:
        """A sample that suits the graphs, as far as shows before they are matched."""
        settle_shapes(self.reference, self.changed, self._partners, sample.arrays)
        return sample

    @np.errstate(all="ignore")
    def _match(self, arrays: Values) -> None:
        """Everything that the constants tell, for the shapes of this sample."""
        settle_shapes(self.reference, self.changed, self._partners, arrays)
        a, b = Network(self.reference), Network(self.changed)
        self._matching = Matching(a, b, self._partners)
        self._stated = stated_scales(self._matching)
        given = rules_by_input(self._quantize, b.program)
        self._inputs = [
            known_pair(a, b, (own, name), given.get(name), self._stated.get(name))
            for name, own in self._partners.items()
        ]

    def _align(self, tried: list[Sample]) -> list[Pair]:
        """A blank sample would say nothing about which tensors belong together."""
        ranked = sorted(tried, key=_variety, reverse=True)
        pairs = next(usable(partial(self._align_on, tried), ranked))
        if len(pairs) == len(self._partners):
            raise InputError("cannot compare the graphs: no layer of one matches any of the other")
        return pairs

    def _align_on(self, tried: list[Sample], sample: Sample) -> list[Pair]:
        self._match(sample.arrays)
        a, b = self._matching.reference, self._matching.changed
        inputs = [guessed_pair(a, b, p, [s.arrays[p.a] for s in tried]) for p in self._inputs]
        values = both_inputs(self.reference, self.changed, inputs, sample.arrays)
        return Aligner(self._matching, self._stated, inputs).align(*values)

    def _scores(self, pairs: list[Pair], labels: Array | None) -> Pair | None:
        """The pair of the reference's first output, if that may be a classifier's."""
        outputs = self.reference.program.outputs
        firsts = (p for p in pairs if p.a == outputs[0].name and p.b in self.graphs[1].main.outputs)
        pair = next(firsts, None) if outputs else None
        if labels is None:
            return pair if pair and is_class_scores(outputs[0]) else None
        if not pair:
            raise InputError("labels need the first output, and the graphs do not share it")
        check_classifier(outputs[0], labels)
        return pair

    def _describe(self, pairs: list[Pair], tallies: list[Tally], count: int) -> Comparison:
        matching = self._matching
        layers, outputs = describe_layers(matching, pairs, tallies)
        in_reference, in_changed, products = unmatched(matching, pairs)
        found = Comparison(layers, outputs, count, products, in_changed, in_reference, self.swapped)
        if self.swapped:
            found.notes.append("the second graph is the float one, so it is the reference")
        if by_place := len(matching.partners) - matching.by_weights:
            found.notes.append(
                f"{by_place} products have unrelated weights, and are matched by their places"
            )
        found.notes += [
            f"the scale of {pair.b!r} is a guess from the samples' range; give it with --quantize"
            for pair in pairs
            if pair.scale_from == "guessed"
        ]
        return found


def _variety(sample: Sample) -> int:
    """How many different values it has. For millions, `np.unique` takes seconds."""
    ordered = (np.sort(x.ravel().view(f"u{x.itemsize}")) for x in sample.arrays.values())
    return sum(1 + int(np.count_nonzero(np.diff(codes))) for codes in ordered)


def _choice(scores: Array) -> float:
    return float(scores.argmax() if scores.size > 1 else scores.item())
