"""Judging a backend on every sample of a dataset."""

from collections import Counter
from contextlib import closing
from functools import partial

from tosa_ref.conformance.backends import Backend
from tosa_ref.conformance.diff.diagnosis import diagnose
from tosa_ref.conformance.diff.finding import MOST_LISTED
from tosa_ref.conformance.diff.report import Report, SampleRuling
from tosa_ref.conformance.judge import Ruling
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.datasets.running import sample_inputs
from tosa_ref.datasets.samples import Dataset, Sample
from tosa_ref.datasets.spreading import Failure, Progress, each, none_ran, spread
from tosa_ref.evaluation.quantizing import Rules
from tosa_ref.graph import Graph


def diagnose_samples(
    graph: Graph,
    dataset: Dataset,
    backend: Backend,
    settings: Settings,
    quantize: Rules,
    progress: Progress = lambda failed: None,
) -> Report:
    """The report on the worst sample, with the rulings on all of them."""
    task = partial(each, partial(_diagnose, graph, backend, settings, quantize))
    worst: tuple[Report, Sample] | None = None
    rulings, failures = [], []
    with closing(spread(task, dataset, 1, settings.jobs)) as results:
        for sample, result in results:
            if isinstance(result, Failure):
                failures.append(result)
                ruling, summary = Ruling.NOT_JUDGED, str(result.error)
            else:
                ruling, summary = result.ruling, result.summary
                if worst is None or _badness(result) > _badness(worst[0]):
                    worst = result, sample
            rulings.append(SampleRuling(sample.row, sample.title, ruling, summary))
            progress(bool(ruling.exit_code))
    if worst is None:
        raise none_ran(failures[0], len(dataset))
    report, shown = worst
    report.samples = rulings
    report.notes += _notes(rulings, shown)
    return report


def _diagnose(
    graph: Graph, backend: Backend, settings: Settings, quantize: Rules, sample: Sample
) -> Report:
    inputs = sample_inputs(settings.traverser(graph), quantize, sample)
    return diagnose(TestCase(graph, inputs), backend, settings)


def _badness(report: Report) -> tuple[int, float]:
    """Of faulty samples the first is shown, and of sound ones the nearest to a limit."""
    share = max((finding.share for finding in report.findings), default=0)
    return report.ruling.severity, 0 if report.faults else share


def _notes(rulings: list[SampleRuling], shown: Sample) -> list[str]:
    counts = Counter(each.ruling for each in rulings)
    tally = ", ".join(f"{ruling}: {counts[ruling]:,}" for ruling in Ruling if counts[ruling])
    wrong = [f"  {each.sample}: {each.summary}" for each in rulings if each.ruling.exit_code]
    more = [f"  and {len(wrong) - MOST_LISTED:,} more"] * (len(wrong) > MOST_LISTED)
    heading = f"Samples: {len(rulings):,} ({tally}). The details are those of {shown.title}."
    return [heading, *wrong[:MOST_LISTED], *more]
