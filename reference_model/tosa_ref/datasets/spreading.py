"""One job for each sample of a dataset, spread over processes."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tosa_ref.datasets.samples import Dataset, Sample
from tosa_ref.errors import ExitCode, InputError, TosaError
from tosa_ref.evaluation.program import Program
from tosa_ref.workers.pool import Pool, in_order
from tosa_ref.workers.processes import scratch

T = TypeVar("T")

# For each sample of a batch, its result or why it has none. It must pickle.
Task = Callable[[list[Sample]], list[T | TosaError]]
Samples = Dataset | list[Sample]
Progress = Callable[[bool], object]  # told after each sample whether it went wrong

_BATCH_BYTES = 24 << 20  # of all the tensors that a batch computes
_MOST_IN_BATCH = 64
_AHEAD_PER_JOB = 3


class Failure(NamedTuple):
    """A sample that has no result."""

    row: int
    title: str
    error: TosaError

    def __str__(self) -> str:
        return f"{self.title}: {self.error.label}: {self.error}"

    def to_json(self) -> dict[str, Any]:
        return {"row": self.row, "sample": self.title, "error": str(self.error)}


_Done = list[tuple[Sample, T | Failure]]


def exit_code(failures: Iterable[Failure]) -> int:
    return max((failure.error.exit_code for failure in failures), default=ExitCode.VALID)


def batch_size(program: Program) -> int:
    """Enough samples to be worth a message to a process, and few enough to keep memory small."""
    tensors = *program.inputs, *(t for step in program.steps for t in step.node.outputs)
    fits = _BATCH_BYTES // max(sum(tensor.nbytes for tensor in tensors), 1)
    return min(max(fits, 1), _MOST_IN_BATCH)


def attempt(function: Callable[[Sample], T], sample: Sample) -> T | TosaError:
    try:
        return sample.error or function(sample)
    except TosaError as error:
        return error.with_traceback(None)  # which would keep the sample's arrays


def each(function: Callable[[Sample], T], samples: list[Sample]) -> list[T | TosaError]:
    """`partial(each, function)` is a Task."""
    return [attempt(function, sample) for sample in samples]


def usable(function: Callable[[Sample], T], dataset: Samples) -> Iterator[T]:
    """The results of the samples that have one. It is an error if none has."""
    first, found = None, False
    for sample in dataset:
        if isinstance(result := attempt(function, sample), TosaError):
            first = first or Failure(sample.row, sample.title, result)
        else:
            found = True
            yield result
    if first and not found:
        raise none_ran(first, len(dataset))


def none_ran(first: Failure, count: int) -> TosaError:
    if count > 1:
        first.error.add_note(
            f"note: that is {first.title}, and no other sample has a result either"
        )
    return first.error


def spread(
    task: Task[T], dataset: Samples, size: int, jobs: int
) -> Generator[tuple[Sample, T | Failure], None, None]:
    """Each sample with its result, in order, but without its arrays. Closing this stops the work.

    Only a few batches of `size` samples are held at a time.
    """
    if jobs < 1:
        raise InputError(f"the number of jobs must be at least 1, not {jobs}")
    samples = iter(dataset)
    batches = iter(lambda: list(islice(samples, size)), [])
    if jobs == 1 or len(dataset) <= size:
        for batch in batches:
            yield from _results(task, batch)
    else:
        with closing(_in_processes(task, batches, jobs)) as done:
            for results in done:
                yield from results


def _in_processes(
    task: Task[T], batches: Iterator[list[Sample]], jobs: int
) -> Generator[_Done[T], None, None]:
    with scratch() as folder, closing(Pool(jobs)) as pool:
        # The task holds a graph, which each process should get and validate only once.
        with (file := Path(folder, "task")).open("wb") as stream:
            pickle.dump(task, stream, pickle.HIGHEST_PROTOCOL)
        calls = (pool.submit(partial(_call, file, batch)) for batch in batches)
        yield from in_order(calls, ahead=_AHEAD_PER_JOB * jobs)


def _call(file: Path, batch: list[Sample]) -> _Done[Any]:
    return _results(_task(file), batch)


@cache
def _task(file: Path) -> Any:
    with file.open("rb") as stream:
        return pickle.load(stream)


def _results(task: Task[T], batch: list[Sample]) -> _Done[T]:
    return [
        (
            sample._replace(arrays={}),
            Failure(sample.row, sample.title, result) if isinstance(result, TosaError) else result,
        )
        for sample, result in zip(batch, task(batch), strict=True)
    ]
