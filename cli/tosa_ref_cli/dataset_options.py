"""What the commands that take a dataset share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tosa_ref.errors import printable
from tosa_ref.graph import Tensor
from tosa_ref_cli.long_runs import jobs_option, progress_bar, stopping_once
from tosa_ref_cli.options import PATH, file_option, together

if TYPE_CHECKING:
    from tosa_ref.datasets.samples import Dataset

dataset_options = together(
    click.option(
        "--dataset",
        type=PATH,
        help="Run many samples: a folder of them, or a .npy or .npz with a row for each.",
    ),
    jobs_option,
)
labels_option = file_option(
    "--labels", help="The class of each sample, to get top-1 and top-5 accuracy."
)


def has_dataset(options: dict[str, Any], **others: object) -> bool:
    """Refuses the options that do not go with --dataset. `others` has more of those, by name."""
    if options["dataset"] is None:
        if options.get("labels"):
            raise click.UsageError("--labels needs --dataset.")
        return False
    others |= {"inputs": options["inputs"], "shape": options["shapes"]}
    others["random_inputs"] = options["random_inputs"] is not None
    for name in filter(others.get, others):
        raise click.UsageError(f"--{name.replace('_', '-')} does not go with --dataset.")
    return True


@contextmanager
def going_through(
    options: dict[str, Any], inputs: Sequence[Tensor], reports: Iterable[Path] = ()
) -> Iterator[tuple["Dataset", Callable[[bool], None]]]:
    """The dataset, and a function to call after each sample. `reports` must keep out of it."""
    from tosa_ref.datasets.samples import Dataset  # a single run should not pay for it

    with (
        Dataset(options["dataset"], inputs, options.get("labels")) as dataset,
        stopping_once(),
        progress_bar(dataset.count) as advance,
    ):
        for file in reports:
            dataset.check_apart(file)
        yield dataset, advance


def echo_failures(failures: Iterable[object]) -> None:
    for failure in failures:
        click.echo(printable(failure), err=True)
