"""tosa-ref generate"""

import os
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.generate import plan, write_suite
from tosa_ref.errors import listing, printable
from tosa_ref_cli.long_runs import progress_bar, stopping_once
from tosa_ref_cli.options import PATH, Command, feature_options, target_from


@click.command("generate", cls=Command)
@click.argument("suite", type=PATH, required=False)
@click.option("--op", "ops", multiple=True, metavar="OP...", help="Only these, and their chains.")
@feature_options
@click.option("--spec", default="1.0", metavar="VERSION", help="The version of TOSA (1.0).")
@click.option("--size", default="standard", metavar="smoke|standard|full", help="(standard)")
@click.option("--seed", type=int, default=0, help="Another seed gives other data (0).")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Processes (one for each core).")
@click.option("--list", "only_list", is_flag=True, help="Name the tests, and write nothing.")
def command(suite: Path | None, seed: int, jobs: int | None, only_list: bool, **scope: Any) -> int:
    """Write test vectors for a backend, with their expected results, into the folder SUITE.

    Tests generated there before are replaced, and your own files stay. Any other folder must be
    new or empty.

    \b
    Examples:
      tosa-ref generate suite
      tosa-ref generate suite --profile PRO-INT --extension EXT-INT16 --op CONV2D RESCALE
    """
    scope["target"] = target_from(scope | {"spec": None})
    del scope["profiles"], scope["extensions"]
    if only_list:
        click.echo("\n".join(test.path for test in plan(**scope)))
        return 0
    if suite is None:
        raise click.UsageError("Name the folder, before the options: tosa-ref generate SUITE")
    tests, jobs = plan(**scope), jobs or os.cpu_count() or 1
    with stopping_once(), progress_bar(len(tests)) as advance:
        gone = write_suite(suite, tests, seed=seed, jobs=jobs, progress=lambda _: advance(False))
    if gone:
        groups = listing(sorted({path.partition("/")[0] for path in gone}))
        click.echo(f"removed {len(gone):,} earlier tests that these options leave out, in {groups}")
    negative, operators = sum(bool(t.rule) for t in tests), len({t.op for t in tests if t.op})
    counts = f"{len(tests):,} tests ({negative:,} negative) of {operators} operator"
    click.echo(f"wrote {counts}{'s' * (operators > 1)} to {printable(suite)}")
    return 0
