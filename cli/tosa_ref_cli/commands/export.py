"""tosa-ref export"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.check.results import State
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.export import FORMATS, Outcome, export_suite
from tosa_ref.conformance.reports.text import visible
from tosa_ref.errors import ExitCode, counted
from tosa_ref_cli.backend_options import settings_from
from tosa_ref_cli.custom_ops import custom_ops_option
from tosa_ref_cli.long_runs import jobs_option, progress_bar, stopping_once
from tosa_ref_cli.options import PATH, Command, mlir_version_option, target_options
from tosa_ref_cli.selection import selection_from, selection_options

_ERRORS_SHOWN = 10


@click.command("export", cls=Command)
@click.argument("suite")
@click.argument("out", type=PATH)
@click.option(
    "--format", type=click.Choice(FORMATS), required=True, help="The form to write the tests in."
)
@selection_options
@target_options
@custom_ops_option
@mlir_version_option
@jobs_option
def command(suite: str, out: Path, format: str, mlir_version: int | None, **options: Any) -> int:
    """Write a suite for a testbench: as C, raw bytes, hex or MLIR.

    Each expected result comes with its limits, so the bench can judge its own results. Or the bench
    can save them as files for `tosa-ref check --results`. An earlier export in OUT is replaced, and
    your own files stay. Exits 3 if a test had to be left out.

    \b
    Examples:
      tosa-ref export suite firmware --format c --kind positive
      tosa-ref export suite rtl --format hex --profile PRO-INT
    """
    settings = replace(settings_from(options), jobs=options["jobs"])
    tests = selection_from(options).choose(find_tests(suite))
    with stopping_once(), progress_bar(len(tests)) as advance:
        outcomes = export_suite(
            tests,
            out,
            format,
            settings,
            mlir_version=mlir_version,
            progress=lambda outcome: advance(outcome.result.went_wrong),
        )
    click.echo("\n".join(map(visible, _summary(outcomes, out))))
    return ExitCode.COULD_NOT if any(outcome.result.went_wrong for outcome in outcomes) else 0


def _summary(outcomes: list[Outcome], out: Path) -> Iterator[str]:
    errors = [outcome.result for outcome in outcomes if outcome.result.went_wrong]
    for error in errors[:_ERRORS_SHOWN]:
        yield f"left out {error.name}: {error.reason.splitlines()[0]}"
    entries = [outcome.entry for outcome in outcomes if outcome.entry]
    if undecided := [entry["name"] for entry in entries if entry["undecided"]]:
        yield (
            f"note: a bench alone can fail but not pass {counted(len(undecided), 'test')}, such as "
            f"{undecided[0]}; `tosa-ref check --results` judges those"
        )
    counts = {
        "negative": sum(outcome.result.negative for outcome in outcomes if outcome.entry),
        "more outside the target": sum(each.result.state is State.SKIPPED for each in outcomes),
        "more left out": len(errors),
    }
    details = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    yield f"wrote {counted(len(entries), 'test')} to {out}" + f" ({details})" * bool(details)
