"""Two graphs, layer by layer: which one loses accuracy, and how much."""

from typing import Unpack

from tosa_ref.comparison.comparer import Comparer
from tosa_ref.comparison.result import Comparison, Layer
from tosa_ref.datasets.labels import LabelsLike
from tosa_ref.datasets.samples import Dataset, Sample
from tosa_ref.errors import InputError
from tosa_ref.evaluation.inputs import Inputs, as_array, by_name
from tosa_ref.evaluation.quantizing import RulesLike, as_rules
from tosa_ref.evaluation.traverser import TraverserOptions
from tosa_ref.formats.files import PathLike
from tosa_ref.graph import Graph

__all__ = ["Comparison", "Layer", "compare"]


def compare(
    a: Graph,
    b: Graph,
    inputs: Inputs | None = None,
    *,
    dataset: PathLike | None = None,
    labels: LabelsLike | None = None,
    quantize: RulesLike = None,
    jobs: int = 1,
    **options: Unpack[TraverserOptions],
) -> Comparison:
    """Measure each layer of `b` against `a`. The other options are those of SubgraphTraverser.

    Args:
        inputs: those of the reference, or in their place the integers of the other graph. With
            neither these nor a dataset, they are random.
        labels: the class of each sample of the dataset, as a file or as integers.
        quantize: `(scale, zero_point)` of the integer inputs, or one for each by name. It is
            recovered from the constants unless given.
        jobs: how many processes to use.
    """
    if inputs is not None and dataset is not None:
        raise InputError("give inputs or a dataset, not both")
    if labels is not None and dataset is None:
        raise InputError("labels need a dataset")
    comparer = Comparer(a, b, as_rules(quantize), options)
    if dataset is not None:
        with Dataset(dataset, comparer.reference.inputs, labels) as samples:
            return comparer.compare(samples, jobs)
    given = comparer.random_sample(0) if inputs is None else inputs
    arrays = {n: as_array(n, x) for n, x in by_name(comparer.reference.inputs, given).items()}
    return comparer.compare([Sample(0, "", arrays)])
