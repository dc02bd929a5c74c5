"""The flags of Arm's tosa_reference_model that are not ours too. `run` takes them unlisted."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tosa_ref.evaluation.file_run import Job
from tosa_ref.formats.desc import DESCRIPTOR
from tosa_ref_cli.options import PATH, F, switch, together
from tosa_ref_cli.sources import Source

_LISTS = ("ifm_name", "ifm_file", "ofm_name", "ofm_file", "variable_name", "variable_file")
_REFUSED = {
    ("--custom-op-lib-path",): "custom operators are Python classes here; see --custom-ops",
    ("--fp-format",): "values are not printed; --save-all writes them as .npy files",
    ("--input-tensor-file", "-i"): "use --inputs or --ifm_file",
    ("--logfile", "-o"): "messages go to the standard error, which you can redirect",
}


def _refused(names: tuple[str, ...], reason: str) -> Callable[[F], F]:
    def refuse(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
        if value is not None:
            ctx.fail(f"--{names[0][2:].replace('-', '_')} is not supported: {reason}.")

    return click.option(*names, hidden=True, expose_value=False, callback=refuse)


def arm_options(function: F) -> F:
    return together(
        click.option("--flatbuffer-dir", type=PATH, hidden=True),
        click.option("--tosa-file", hidden=True),
        *(click.option(f"--{key.replace('_', '-')}", hidden=True) for key in _LISTS),
        switch("--eval", "evaluate", default=True, hidden=True),
        switch("--output-tensors", default=True, hidden=True),
        switch("--initialize-variable-tensor-from-numpy", "read_variables", hidden=True),
        click.option("--debugmask", "-d", hidden=True),
        click.option("--loglevel", "-l", hidden=True),
        # JSON needs no schema file, and a run always ends at the first failure.
        click.option("--operator-fbs", hidden=True, expose_value=False),
        switch("--terminate-early", hidden=True, expose_value=False),
        *(_refused(names, reason) for names, reason in _REFUSED.items()),
    )(function)


def make_job(source: Source, options: dict[str, Any]) -> Job:
    """The files that the options name: by a descriptor, by flags in its place, or by both."""
    overrides: dict[str, Any] = {key: options[key].split(",") for key in _LISTS if options[key]}
    if options["tosa_file"]:
        overrides["tosa_file"] = options["tosa_file"]
    elif not any(source) and Path(DESCRIPTOR).exists():
        source = Source.at(Path(DESCRIPTOR))
    descriptor = source.descriptor(options["flatbuffer_dir"], **overrides)
    home = source.test.parent if source.test else Path()
    typed = [*overrides.get("ofm_file", ()), *overrides.get("variable_file", ())]
    job = Job.from_descriptor(descriptor, options["output_dir"] or home, trusted=typed)
    job.confined = source.test is not None
    job.protected += [source.test] if source.test else []
    return job
