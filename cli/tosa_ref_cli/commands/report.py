"""tosa-ref report"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.check.results import CheckRun
from tosa_ref.conformance.reports.json_data import read_report
from tosa_ref.conformance.reports.merge import merge_reports
from tosa_ref.conformance.reports.text import last_line, news
from tosa_ref.errors import FileError, InputError, TosaError
from tosa_ref_cli.options import PATH, Command
from tosa_ref_cli.reporting import (
    check_report_files,
    coloured,
    replace_earlier_reports,
    report_options,
    write_reports,
)


@click.command("report", cls=Command)
@click.argument("reports", nargs=-1, required=True, type=PATH)
@report_options
def command(reports: tuple[Path, ...], **options: Any) -> int:
    """Merge the JSON reports of a sharded `check`, or show one again.

    Exits as `check` would have for the whole run. Exits 3 if a shard is missing, is given twice,
    or belongs to another run.

    \b
    Example:
      tosa-ref report shard-1.json shard-2.json --html report.html
    """
    check_report_files(options, reports)
    _spare_shard(options["json"])
    try:
        run = merge_reports(reports)
    except TosaError as error:
        replace_earlier_reports(CheckRun("", "", stopped=str(error)), options)
        raise
    try:  # neither a closed pipe nor a full disk should cost both the files and the summary
        write_reports(run, options)
    finally:
        click.echo("\n".join([*news(run, options["verbose"], coloured), last_line(run, coloured)]))
    return run.exit_code


def _spare_shard(destination: Path | None) -> None:
    """`--json shard-*.json` reads as if it named the inputs, and would replace the first."""
    if destination and destination.is_file():
        with suppress(FileError):
            run = read_report(destination)
            if 0 < len(run.shards) < run.shard_count and not run.stopped:
                raise InputError(f"--json names the file to write, but {destination} is a shard")
