"""tosa-ref generate"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tosa_ref.conformance.generate import (
    PlannedTest,
    plan,
    plan_layers,
    untested_operators,
    write_suite,
)
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.editing import Names
from tosa_ref.errors import TosaError, counted, listing, printable
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref_cli.custom_ops import CustomOperators, custom_ops_option
from tosa_ref_cli.long_runs import jobs_option, progress_bar, stopping_once
from tosa_ref_cli.options import PATH, Command, feature_options, target_from
from tosa_ref_cli.sources import (
    Source,
    descriptor_option,
    input_options,
    job_from,
    load_job,
    reading_options,
)


@click.command("generate", cls=Command)
@click.argument("suite", type=PATH, required=False)
@click.option(
    "--op",
    "ops",
    multiple=True,
    metavar="OP...",
    help="Only these operators, and the chains that have one.",
)
@click.option(
    "--spec", metavar="VERSION", help="The version of TOSA. Default: the target's, or 1.0."
)
@feature_options
@click.option(
    "--size",
    default="standard",
    metavar="smoke|standard|full",
    help="How many tests to write. Default: standard.",
)
@click.option(
    "--from",
    "--graph",
    "graph",
    type=PATH,
    multiple=True,
    metavar="MODEL...",
    help="Make the tests from the layers of these graphs.",
)
@descriptor_option
@input_options
@reading_options
@custom_ops_option
@click.option(
    "--seed", type=int, default=0, metavar="N", help="Another seed gives other data. Default: 0."
)
@jobs_option
@click.option("--list", "only_list", is_flag=True, help="Name the tests, and write nothing.")
def command(suite: Path | None, jobs: int, only_list: bool, **options: Any) -> int:
    """Write a suite of tests, with their expected results.

    The folder SUITE must be new, empty, or a suite that you generated before. In that case its
    tests are replaced, and your own files stay.

    \b
    Examples:
      tosa-ref generate suite
      tosa-ref generate suite --profile PRO-INT --extension EXT-INT16 --op CONV2D RESCALE
      tosa-ref generate suite --target npu.toml
      tosa-ref generate suite --from model.tosa --inputs in.npy
    """
    if suite is None and not only_list:
        raise click.UsageError("Name the folder, before the options: tosa-ref generate SUITE")
    sources = [Source.at(path) for path in options["graph"]]
    sources += [Source.of_test(options["test_desc"])] if options["test_desc"] else []
    tests = _layer_tests([*dict.fromkeys(sources)], options) if sources else _drawn_tests(options)
    if suite is None or only_list:
        click.echo("\n".join(test.path for test in tests))
        return 0
    seed = options["seed"]
    with stopping_once(), progress_bar(len(tests)) as advance:
        gone = write_suite(suite, tests, seed=seed, jobs=jobs, progress=lambda _: advance(False))
    if gone:
        groups = listing(sorted({path.partition("/")[0] for path in gone}))
        click.echo(f"removed {len(gone):,} earlier tests that these options leave out, in {groups}")
    negative, operators = sum(bool(t.rule) for t in tests), len({t.op for t in tests if t.op})
    counts = f"{len(tests):,} tests ({negative:,} negative) of {counted(operators, 'operator')}"
    click.echo(f"wrote {counts} to {printable(suite)}")
    return 0


def _drawn_tests(options: dict[str, Any]) -> Sequence[PlannedTest]:
    of_models = (
        options["inputs"],
        options["shapes"],
        options["quantize"],
        options["custom_ops"],
        *options["reading"].values(),
    )
    if any(of_models) or options["random_inputs"] is not None:
        raise click.UsageError("The options for a graph and its inputs need --from MODEL.")
    target = target_from(options)
    tests = plan(ops=options["ops"], spec=options["spec"], size=options["size"], target=target)
    if not options["ops"] and (untested := untested_operators(target, tests)):
        advice = "see that it has their types, ranks and extensions"
        click.echo(f"note: no test of {', '.join(untested)} fits the target; {advice}", err=True)
    return tests


def _layer_tests(sources: list[Source], options: dict[str, Any]) -> Sequence[PlannedTest]:
    operators = CustomOperators(options["custom_ops"])
    loaded = (_model(source, options, operators) for source in sources)
    models = dict(zip(_model_names(sources), loaded, strict=True))
    scope = {"ops": options["ops"], "size": options["size"], "target": target_from(options)}
    tests, left_out = plan_layers(models, **scope, operators=operators)
    for cause, count in Counter(misfit.cause for misfit in left_out).items():
        layers = counted(count, "layer")
        click.echo(f"note: left out {layers} in which an operator {cause}", err=True)
    return tests


def _model_names(sources: list[Source]) -> list[str]:
    """A test is named after its folder, and so are graphs whose files have the same name."""
    files = [source.file.absolute() for source in sources]
    stems, names = Counter(file.stem for file in files), Names()
    shared = {"desc", *(stem for stem, count in stems.items() if count > 1)}
    return [names.fresh(f.parent.resolve().name if f.stem in shared else f.stem) for f in files]


def _model(source: Source, options: dict[str, Any], operators: CustomOperators) -> TestCase:
    """With no inputs at all, it gets random ones."""
    job, path = job_from(source), source.file
    graph = load_job(job, options)
    if job.seed is None and not (job.inputs or job.arguments):
        job.seed = options["seed"] % (1 << 64)
        click.echo(f"note: {printable(path)} has no --inputs, so it runs on random ones", err=True)
    try:
        return TestCase(graph, job.read_inputs(SubgraphTraverser(graph, operators=operators)))
    except TosaError as error:
        error.add_note(f"note: the model is {printable(path)}")
        raise
