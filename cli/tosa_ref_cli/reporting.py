"""What `check` and `report` share: the options that name reports, and the summary's colours."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.check.results import CheckRun, State
from tosa_ref.conformance.reports.check_page import html_report
from tosa_ref.conformance.reports.json_data import json_report
from tosa_ref.conformance.reports.junit import junit_report
from tosa_ref.conformance.suite_index import INDEX, read_index
from tosa_ref.errors import InputError
from tosa_ref.formats.desc import DESCRIPTOR
from tosa_ref.formats.files import write_files
from tosa_ref_cli.destinations import check_reports
from tosa_ref_cli.options import file_option, html_option, together

REPORTS = {"json": json_report, "junit": junit_report, "html": html_report}

_COLOURS = {
    State.PASSED: "green",
    State.FAILED: "red",
    State.ERROR: "magenta",
    State.KNOWN: "yellow",
    State.FIXED: "blue",
}

report_options = together(
    file_option("--json", help="Write the report as JSON."),
    file_option("--junit", help="Write the report as JUnit XML."),
    html_option,
    click.option("--verbose", "-v", is_flag=True, help="Show every failure, with its log."),
)


def check_report_files(options: dict[str, Any], inputs: Iterable[Path]) -> None:
    files = {key: options[key] for key in REPORTS if options[key]}
    check_reports(files.values(), inputs)
    for option, path in files.items():
        refuse_suite_file(option, path)


def refuse_suite_file(option: str, path: Path) -> None:
    if path.name == DESCRIPTOR or (path.name == INDEX and read_index(path.parent)):
        raise InputError(f"--{option} names {path}, which belongs to a suite")


def write_reports(run: CheckRun, options: dict[str, Any]) -> None:
    write_files({options[key]: [write(run)] for key, write in REPORTS.items() if options[key]})


def replace_earlier_reports(unfinished: CheckRun, options: dict[str, Any]) -> None:
    """Should this command fail or be killed, an earlier one's reports must not stand for it."""
    earlier = [key for key in REPORTS if options[key] and options[key].is_file()]
    write_files({options[key]: [REPORTS[key](unfinished)] for key in earlier})


def coloured(text: str, state: State) -> str:
    return click.style(text, fg=_COLOURS.get(state), bold=True)
