"""Finding the first wrong operator in a whole model.

The specification bounds operators, not models. So each operator is judged on the operands that the
backend itself gave it, and errors never add up.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from tosa_ref.conformance.backends import BackendLike, parse_backend
from tosa_ref.conformance.diff.diagnosis import diagnose
from tosa_ref.conformance.diff.dump import diagnose_dump
from tosa_ref.conformance.diff.finding import Finding, Site
from tosa_ref.conformance.diff.report import Report
from tosa_ref.conformance.diff.samples import diagnose_samples
from tosa_ref.conformance.judge import Ruling
from tosa_ref.conformance.settings import Keywords, Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.datasets.samples import Dataset
from tosa_ref.evaluation.inputs import Inputs
from tosa_ref.evaluation.quantizing import RulesLike, as_rules
from tosa_ref.formats.files import PathLike
from tosa_ref.graph import Graph

__all__ = [
    "Finding",
    "Report",
    "Ruling",
    "Site",
    "diagnose",
    "diagnose_dump",
    "diagnose_samples",
    "diff",
    "diff_dataset",
    "diff_dump",
]


def diff(
    graph: Graph, inputs: Inputs, backend: BackendLike, **keywords: Unpack[Keywords]
) -> Report:
    """Judge every operator of a graph as a backend runs it. The keywords are those of Settings."""
    settings = Settings(**keywords)
    return diagnose(TestCase.of(graph, inputs), parse_backend(backend, settings), settings)


def diff_dataset(
    graph: Graph,
    dataset: PathLike,
    backend: BackendLike,
    *,
    quantize: RulesLike = None,
    jobs: int = 1,
    **keywords: Unpack[Keywords],
) -> Report:
    """As `diff`, for each sample. The report is on the worst, and has the ruling on each."""
    settings = Settings(**keywords, jobs=jobs)
    with Dataset(dataset, graph.inputs) as samples:
        runner = parse_backend(backend, settings)
        return diagnose_samples(graph, samples, runner, settings, as_rules(quantize))


def diff_dump(
    graph: Graph,
    inputs: Inputs,
    folder: PathLike,
    *,
    other_names: Mapping[str, str] | None = None,
    **keywords: Unpack[Keywords],
) -> Report:
    """As `diff`, from a folder with a .npy file for each tensor, named after it.

    `other_names` gives, by tensor, a file to read if there is none of that name.
    """
    test = TestCase.of(graph, inputs)
    return diagnose_dump(test, Path(folder), Settings(**keywords), other_names or {})
