"""tosa-ref fuzz"""

import sys
from functools import partial
from itertools import count as counting
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.backends import Backend
from tosa_ref.conformance.fuzz import Campaign, Failure, fuzz
from tosa_ref.conformance.fuzz.campaign import COUNT
from tosa_ref.conformance.settings import Settings
from tosa_ref.errors import ExitCode, InputError, printable
from tosa_ref.formats.files import write_files
from tosa_ref_cli.backend_options import backend_from, backend_options, repeat_line, timeout_option
from tosa_ref_cli.long_runs import jobs_option, progress_bar, stopping_once
from tosa_ref_cli.options import PATH, Command, feature_options, target_from

_MOST_LISTED = 10


@click.command("fuzz", cls=Command)
@backend_options
@click.option(
    "--seed", type=int, default=0, metavar="N", help="Another seed gives other graphs. Default: 0."
)
@click.option(
    "--count",
    type=click.IntRange(1),
    metavar="N",
    help=f"How many graphs to run. Default: {COUNT}, or no limit with --minutes.",
)
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), metavar="M", help="Stop after this long."
)
@click.option(
    "--start",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="The number of the first graph. Default: 0.",
)
@click.option(
    "--output-dir",
    type=PATH,
    default="fuzz-failures",
    metavar="DIR",
    help="Where to save the failures. Default: fuzz-failures.",
)
@click.option(
    "--spec",
    metavar="VERSION",
    help="The version of TOSA. Default: graphs of 1.0, judged by the newest accuracy limits.",
)
@feature_options
@jobs_option
@timeout_option
def command(count: int | None, start: int, output_dir: Path, **options: Any) -> int:
    """Hunt for a backend's bugs with random graphs.

    fuzz judges each graph as `diff` does. It shrinks each distinct failure, and saves it as a test.
    Exits 0 if every graph conforms, 2 if there is a failure, and otherwise 3.

    \b
    Examples:
      tosa-ref fuzz --backend iree --count 500 --profile PRO-INT
      tosa-ref check fuzz-failures --backend iree
    """
    is_chosen = any(options[key] for key in ("target", "profiles", "extensions"))
    target = target_from(options) if is_chosen else None
    if output_dir.exists() and not output_dir.is_dir():
        raise InputError(f"--output-dir needs a folder, and {output_dir} is a file")
    count = count or (None if options["minutes"] else COUNT)
    jobs = min(options["jobs"], count or sys.maxsize)
    backend = backend_from(options, Settings(timeout=options["timeout"], jobs=jobs))
    with stopping_once(), progress_bar(count) as advance:
        campaign = fuzz(
            backend,
            range(start, start + count) if count else counting(start),
            seed=options["seed"],
            target=target,
            spec=options["spec"],
            minutes=options["minutes"],
            timeout=options["timeout"],
            jobs=jobs,
            on_failure=partial(_save, output_dir, options["seed"], backend),
            on_graph=lambda conforms: advance(not conforms),
        )
    if campaign.failures:
        click.echo(repeat_line(output_dir, backend, options))
    _summarise(campaign)
    if campaign.failed and not campaign.interrupted:
        return ExitCode.WRONG
    return ExitCode.COULD_NOT if campaign.open or campaign.interrupted else 0


def _save(folder: Path, seed: int, backend: Backend, failure: Failure) -> None:
    """An earlier campaign's tests are never replaced."""
    stem, finding = f"{failure.name}-{seed}-{failure.graphs[0]}", failure.finding
    paths = (folder / (stem + f"_{n}" * (n > 1)) for n in counting(1))
    path = next(path for path in paths if not path.exists())
    finding.save(path, Settings(), backend)
    write_files({path / "finding.txt": [f"{line}\n".encode() for line in finding.lines()]})
    click.echo("\n" * sys.stderr.isatty() + f"{printable(path)}: {printable(finding.summary)}")


def _summarise(campaign: Campaign) -> None:
    for number, doubt in list(campaign.open.items())[:_MOST_LISTED]:
        click.echo(f"graph {number}: {printable(doubt)}")
    for failure in sorted(campaign.failures, key=lambda failure: -len(failure.graphs)):
        click.echo(f"{len(failure.graphs):6} x {failure.name}")
    if campaign.interrupted:
        click.echo("Interrupted. The latest failures may not be shrunk.")
    counts = f"passed: {campaign.passed:,}, failed: {campaign.failed:,}"
    counts += f", doubtful or not judged: {len(campaign.open):,}"
    click.echo(
        f"Graphs: {campaign.graphs:,} ({counts}). Distinct failures: {len(campaign.failures)}."
    )
