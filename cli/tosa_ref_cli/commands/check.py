"""tosa-ref check"""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.backends import Backend
from tosa_ref.conformance.backends.recorded import RecordedBackend
from tosa_ref.conformance.check.history import last_failures, remember_failures
from tosa_ref.conformance.check.known import KnownFailures
from tosa_ref.conformance.check.results import CheckRun, fingerprint
from tosa_ref.conformance.check.runner import check_suite
from tosa_ref.conformance.check.suite import SuiteEntry, find_tests
from tosa_ref.conformance.reports.text import last_line, news, visible
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.suite_index import seed_of
from tosa_ref.errors import InputError, listing
from tosa_ref_cli.backend_options import (
    backend_from,
    backend_options,
    options_to_repeat,
    settings_from,
    timeout_option,
)
from tosa_ref_cli.custom_ops import custom_ops_option
from tosa_ref_cli.destinations import check_writable
from tosa_ref_cli.long_runs import jobs_option, progress_bar, stopping_once
from tosa_ref_cli.options import Command, file_option, target_options
from tosa_ref_cli.reporting import (
    REPORTS,
    check_report_files,
    coloured,
    refuse_suite_file,
    replace_earlier_reports,
    report_options,
    write_reports,
)
from tosa_ref_cli.selection import selection_from, selection_options

# The parameters that the shards of one run may differ in, or that a report records elsewhere.
_NOT_SELECTING = {"suite", "backend", "pass", "shard", "jobs", "scheduler", "verbose", *REPORTS}
_TYPED = click.core.ParameterSource.COMMANDLINE


@click.command("check", cls=Command)
@click.argument("suite")
@backend_options
@click.option(
    "--results", metavar="DIR", help="Judge results that a device saved in DIR/TEST/, instead."
)
@jobs_option
@timeout_option
@selection_options
@click.option("--last-failed", is_flag=True, help="Only the tests that went wrong last time.")
@target_options
@custom_ops_option
@file_option("--known-failures", help="A list of the tests that are expected to fail.")
@click.option("--update-known-failures", is_flag=True, help="Rewrite that list to match this run.")
@report_options
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def command(suite: str, **options: Any) -> int:
    """Run a suite on a backend, and judge each result by the specification.

    If the backend is a command, check runs it for each test, without a shell, and fills in {desc},
    {graph}, {inputs}, {outputs} and {output_dir}. The command must write each output as a .npy file
    into {output_dir} and exit 0, or exit 2 for an illegal graph. Tests outside the target are
    skipped.

    Exits 0 if all is well, 2 if a test fails or a known failure passes, and 3 if a test could not
    be judged, the backend runs no legal graph, or the run was cut short.

    \b
    Examples:
      tosa-ref check suite --backend 'my-npu {graph} {inputs} --out {output_dir}'
      tosa-ref check suite --backend my_npu:run --profile PRO-INT --html report.html
      tosa-ref check suite --results device-results
      tosa-ref check suite --pass 'iree-opt --canonicalize'
      tosa-ref check suite --backend iree --known-failures known.txt --junit junit.xml
    """
    _check_destinations(options)
    replace_earlier_reports(CheckRun(suite, "", stopped="the run did not finish"), options)
    settings = replace(settings_from(options), jobs=options["jobs"])
    known = _known(options)
    everything = find_tests(suite)
    names = [test.name for test in everything]
    backend = _backend(suite, names, options, settings)
    selection = selection_from(options)
    chosen = selection.matching(everything)
    tests = _still_wanted(selection.share(chosen, len(everything)), suite, backend.name, options)
    if known and (unused := known.unused(names)):
        click.echo(f"note: the suite has no test for {listing(unused, 3)}", err=True)
    with stopping_once():
        with progress_bar(len(tests)) as advance:
            run = check_suite(
                suite,
                backend,
                tests,
                settings,
                scheduler=options["scheduler"],
                known=known,
                progress=lambda result: advance(result.is_news),
            )
        _describe(run, chosen, options)
        remember_failures(run)
        lines = list(news(run, options["verbose"] or len(everything) == 1, coloured))
        try:  # neither a closed pipe nor a full disk should cost both the files and the summary
            if known and options["update_known_failures"] and not run.stopped:
                known.update(options["known_failures"], run.results, names)
                lines.append(visible(f"updated {options['known_failures']}"))
            write_reports(run, options)
        finally:
            click.echo("\n".join([*lines, last_line(run, coloured)]))
    return run.exit_code


def _backend(suite: str, names: list[str], options: dict[str, Any], settings: Settings) -> Backend:
    if [options[key] for key in ("backend", "pass", "results")].count(None) != 2:
        raise click.UsageError("Give either --backend or --pass, or else --results.")
    if options["results"] is None:
        return backend_from(options, settings)
    return RecordedBackend.of(options["results"], suite, names, settings)


def _describe(run: CheckRun, chosen: list[SuiteEntry], options: dict[str, Any]) -> None:
    """Record what was asked for. `chosen` has the tests of every shard."""
    shard, run.shard_count = options["shard"]
    run.shards, run.fingerprint = [shard], fingerprint(test.name for test in chosen)
    run.seed, run.selection = seed_of(Path(run.suite)), shlex.join(_selecting_words())
    run.options = list(options_to_repeat(options))


def _selecting_words() -> Iterator[str]:
    ctx = click.get_current_context()
    for param in ctx.command.params:
        name = str(param.name)
        if name not in _NOT_SELECTING and ctx.get_parameter_source(name) is _TYPED:
            yield param.opts[0]
            if (value := ctx.params[name]) is not True:
                yield from map(str, value if param.multiple else [value])


def _known(options: dict[str, Any]) -> KnownFailures | None:
    path, update = options["known_failures"], options["update_known_failures"]
    if not path:
        return None
    return KnownFailures.read(path) if path.exists() or not update else KnownFailures()


def _check_destinations(options: dict[str, Any]) -> None:
    known = options["known_failures"]
    if options["update_known_failures"] and not known:
        raise click.UsageError("--update-known-failures needs --known-failures FILE.")
    check_report_files(options, filter(None, [known, options["target"]]))
    if known:
        refuse_suite_file("known-failures", known)
    if options["update_known_failures"]:
        check_writable(known)


def _still_wanted(
    tests: list[SuiteEntry], suite: str, backend: str, options: dict[str, Any]
) -> list[SuiteEntry]:
    if options["last_failed"]:
        failures = last_failures(suite, backend)
        if not (tests := [test for test in tests if test.name in failures]):
            raise InputError("no test is selected: none failed when it last ran on this backend")
    return tests
