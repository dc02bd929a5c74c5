"""A graph's outputs for every sample: what `tosa-ref run --dataset` does."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tosa_ref.datasets.labels import Accuracy, check_classifier
from tosa_ref.datasets.samples import Dataset, Sample
from tosa_ref.datasets.spreading import (
    Failure,
    Progress,
    attempt,
    batch_size,
    each,
    exit_code,
    none_ran,
    spread,
    usable,
)
from tosa_ref.dtypes import Array, convert
from tosa_ref.errors import InputError, TosaError, brackets
from tosa_ref.evaluation.file_run import Job, matching
from tosa_ref.evaluation.inputs import fitted_shape
from tosa_ref.evaluation.program import Program
from tosa_ref.evaluation.quantizing import Rules, quantized_inputs
from tosa_ref.evaluation.traverser import SubgraphTraverser, TraverserOptions
from tosa_ref.formats.stacked import RowWriter
from tosa_ref.graph import Graph, Shape, Tensor
from tosa_ref.ops.numerics import unsigned
from tosa_ref.passes.batching import batched

Values = dict[str, Array]

_SOURCE = "the sample"


@dataclass
class DatasetRun:
    count: int  # of samples, with those that failed
    tensors: list[Tensor]  # the outputs and the tensors to keep, as one sample gives them
    files: dict[str, Path]  # by the name of the tensor
    accuracy: Accuracy | None = None  # over the samples that ran
    failures: list[Failure] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return exit_code(self.failures)


def first_shapes(path: Path, labels: Path | None, inputs: list[Tensor]) -> dict[str, Shape]:
    """Of the open inputs, in the first sample that suits them."""
    with Dataset(path, inputs, labels) as dataset:
        return next(usable(partial(_shapes, [t for t in inputs if t.is_dynamic]), dataset))


def _shapes(inputs: list[Tensor], sample: Sample) -> dict[str, Shape]:
    return {t.name: fitted_shape(t, sample.arrays[t.name].shape, _SOURCE) for t in inputs}


def sample_inputs(traverser: SubgraphTraverser, quantize: Rules, sample: Sample) -> Values:
    """As the graph takes them. It is validated for their shapes."""
    arrays = sample.arrays
    if quantize:
        traverser.assume_shapes(_shapes(traverser.inputs, sample))
        arrays = quantized_inputs(arrays, traverser.program, quantize)
    return traverser.bind(arrays, dict.fromkeys(arrays, _SOURCE))


@dataclass
class Runner:
    """The task of running samples. Each starts from the variables' first values."""

    graph: Graph
    options: TraverserOptions
    quantize: Rules
    keep: Sequence[str] = ()
    _stacks: dict[tuple[Shape, ...], SubgraphTraverser | None] = field(default_factory=dict)

    @cached_property
    def traverser(self) -> SubgraphTraverser:
        return SubgraphTraverser(self.graph, **self.options)

    def __reduce__(self) -> tuple[object, ...]:
        return Runner, (self.graph, self.options, self.quantize, self.keep)

    def __call__(self, samples: list[Sample]) -> list[Values | TosaError]:
        together = attempt(lambda _: self._together(samples), samples[0])
        if isinstance(together, list):
            return [*together]
        return each(self._alone, samples)  # which also finds the sample at fault

    def inputs(self, sample: Sample) -> Values:
        return sample_inputs(self.traverser, self.quantize, sample)

    def _alone(self, sample: Sample) -> Values:
        self.traverser.reset()
        return self.traverser.run(self.inputs(sample), keep=self.keep)

    def _together(self, samples: list[Sample]) -> list[Values] | None:
        """In one run, if the samples are alike and the graph allows it."""
        shapes = {tuple(array.shape for array in sample.arrays.values()) for sample in samples}
        if len(samples) == 1 or len(shapes) > 1:
            return None
        inputs = [*map(self.inputs, samples)]
        if (key := ((len(samples),), *shapes.pop())) not in self._stacks:
            names = [*dict.fromkeys([*self.graph.main.outputs, *self.keep])]
            self._stacks = {key: batched(self.traverser, names, len(samples))}
        if not (stack := self._stacks[key]):
            return None
        results = stack.run({name: np.concatenate([x[name] for x in inputs]) for name in inputs[0]})
        return [{name: v[i : i + 1] for name, v in results.items()} for i in range(len(samples))]


def run_samples(
    runner: Runner,
    dataset: Dataset,
    job: Job | None,
    jobs: int = 1,
    progress: Progress = lambda failed: None,
) -> DatasetRun:
    """Write the results where `job` says. A sample that fails gets a blank row."""
    run = _plan(runner, dataset, job)
    task = spread(runner, dataset, batch_size(runner.traverser.program), jobs)
    blanks: Values = {}
    with closing(task), RowWriter(dataset.count) as writer:

        def write(values: Values) -> None:
            for name, path in run.files.items():
                writer.append(path, values[name])

        for sample, result in task:
            if not isinstance(result, Failure) and not blanks:
                blanks = {t.name: _blank(result[t.name], t) for t in run.tensors}
                for _ in run.failures:
                    write(blanks)
            if not isinstance(result, Failure) and (error := _misfit(result, blanks, run)):
                result = Failure(sample.row, sample.title, error)
            if isinstance(result, Failure):
                run.failures.append(result)
            elif run.accuracy and sample.label is not None:
                run.accuracy.add(_scores(result, runner.traverser.program), sample.label)
            if blanks:
                write(blanks if isinstance(result, Failure) else result)
            progress(isinstance(result, Failure))
        if len(run.failures) == run.count:
            raise none_ran(run.failures[0], run.count)
        writer.finish()
    return run


def _plan(runner: Runner, dataset: Dataset, job: Job | None) -> DatasetRun:
    """Find whatever would spoil the whole run before it starts."""
    traverser = runner.traverser
    next(usable(runner.inputs, dataset))  # this settles any open sizes
    runner.keep = matching(traverser, runner.keep)
    main, known = runner.graph.main, traverser.program.tensors
    if unknown := [name for name in runner.keep if name not in known]:
        raise InputError(f"the main block has no tensor {unknown[0]!r} to keep")
    tensors = [known[name] for name in dict.fromkeys([*main.outputs, *runner.keep])]
    run = DatasetRun(dataset.count, tensors, job.destinations(main, runner.keep) if job else {})
    for path in run.files.values():
        dataset.check_apart(path)
    if job:
        job.check_destinations(traverser, [*run.files.items()])
    if dataset.labels is not None:
        if not main.outputs:
            raise InputError("the graph has no output to hold to the labels")
        check_classifier(tensors[0], dataset.labels)
        run.accuracy = Accuracy()
    return run


def _scores(result: Values, program: Program) -> Array:
    """TOSA has no uint8, so the scores of such a model come as the bits of int8."""
    name = program.block.outputs[0]
    return unsigned(result[name]) if name in program.unsigned else result[name]


def _blank(like: Array, tensor: Tensor) -> Array:
    if tensor.dtype.is_float and not tensor.dtype.saturates:
        return convert(np.full(like.shape, np.nan), like.dtype)
    return np.zeros_like(like)


def _misfit(values: Values, blanks: Values, run: DatasetRun) -> InputError | None:
    for name in run.files:
        if values[name].shape != blanks[name].shape:
            own, others = brackets(values[name].shape), brackets(blanks[name].shape)
            return InputError(f"{name!r} has the shape {own}, and its file has rows of {others}")
    return None
