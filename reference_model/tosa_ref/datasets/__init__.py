"""Many samples through one graph: streamed, in several processes, and scored against labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from tosa_ref.datasets.labels import LabelsLike
from tosa_ref.datasets.running import DatasetRun, Runner, run_samples
from tosa_ref.datasets.samples import Dataset
from tosa_ref.evaluation.file_run import Job
from tosa_ref.evaluation.quantizing import RulesLike, as_rules
from tosa_ref.evaluation.traverser import TraverserOptions
from tosa_ref.formats.files import PathLike
from tosa_ref.graph import Graph

__all__ = ["DatasetRun", "run_dataset"]


def run_dataset(
    graph: Graph,
    dataset: PathLike,
    output_dir: PathLike | None = None,
    *,
    labels: LabelsLike | None = None,
    quantize: RulesLike = None,
    keep: Sequence[str] = (),
    jobs: int = 1,
    **options: Unpack[TraverserOptions],
) -> DatasetRun:
    """Run each sample of a dataset. The other options are those of SubgraphTraverser.

    Args:
        output_dir: where to write each output, and each tensor of `keep`, with a row for each
            sample. Without it, nothing is written.
        labels: the class of each sample, as a file or as integers.
        quantize: `(scale, zero_point)`, or one for each input by name, to make integers of floats.
        jobs: how many processes to use.
    """
    job = None if output_dir is None else Job(Path(dataset), Path(output_dir))
    with Dataset(dataset, graph.inputs, labels) as samples:
        return run_samples(Runner(graph, options, as_rules(quantize), keep), samples, job, jobs)
