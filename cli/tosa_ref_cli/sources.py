"""How every command is given a graph and its inputs."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from tosa_ref.evaluation.file_run import Job
from tosa_ref.evaluation.quantizing import Rules, as_rules
from tosa_ref.formats.desc import (
    DESCRIPTOR,
    Descriptor,
    descriptor_path,
    make_descriptor,
    read_descriptor,
)
from tosa_ref.graph import Graph, Shape, Tensor
from tosa_ref.graph_file import load
from tosa_ref.workers.threads import using_threads
from tosa_ref_cli.named_integers import named_integers
from tosa_ref_cli.options import PATH, file_option, together

Callback = Callable[..., Any]

_JSON_IS_A_FLAG = "In this command, --json takes no file. It prints, so write --json > FILE."


class Source(NamedTuple):
    """Where a graph comes from. With both a test and a graph, the graph replaces the test's."""

    graph: Path | None
    test: Path | None  # a desc.json

    @classmethod
    def at(cls, path: Path) -> "Source":
        """A graph's file, or else a test: its folder, or its desc.json."""
        is_test = path.is_dir() or path.name == DESCRIPTOR
        return cls.of_test(path) if is_test else cls(path, None)

    @classmethod
    def of_test(cls, path: Path) -> "Source":
        return cls(None, descriptor_path(path))

    @property
    def file(self) -> Path:
        """The one by which to name it."""
        return self.test or self.graph or Path()

    def descriptor(self, folder: Path | None = None, **overrides: Any) -> Descriptor:
        """A graph alone is a test with no files. `folder` and `overrides` are for Arm's flags."""
        if self.graph:
            overrides["tosa_file"] = str(
                self.graph.absolute() if self.test or folder else self.graph
            )
        if self.test:
            return read_descriptor(self.test, folder, overrides)
        if "tosa_file" not in overrides:
            raise click.UsageError("Name a graph, or a test's folder.")
        return make_descriptor(overrides, folder or Path())


descriptor_option = click.option(
    "--test-desc", type=PATH, help="A test's folder or desc.json, in place of a graph."
)


def graph_options(*later_arguments: str) -> Callable[[Callback], Callback]:
    """The command gets `source`, and a path for each of the arguments that follow the graph."""

    def decorate(command: Callback) -> Callback:
        @click.argument(
            "paths", nargs=-1, type=PATH, metavar=" ".join(["[GRAPH]", *later_arguments]).upper()
        )
        @file_option("--graph", help="The graph, if you do not give it as the first argument.")
        @descriptor_option
        @reading_options
        @wraps(command)
        def gathered(
            paths: tuple[Path, ...], graph: Path | None, test_desc: Path | None, **options: Any
        ) -> Any:
            count = len(paths) - len(later_arguments)
            if later_arguments and count < (0 if graph or test_desc else 1):
                raise click.UsageError(f"Missing argument {later_arguments[-1].upper()!r}.")
            later = dict(zip(later_arguments, paths[count:], strict=True))
            source = _source(paths[:count], graph, test_desc, options.get("as_json", False))
            return command(source=source, **later, **options)

        return gathered

    return decorate


def _source(
    paths: tuple[Path, ...], graph: Path | None, test: Path | None, as_json: bool
) -> Source:
    """Where --json is a flag, a file that the user meant for it comes here as one more graph."""
    named = [Source.at(path) for path in (*paths, graph) if path]
    if test:
        named.append(Source.of_test(test))
    graphs = [source.graph for source in named if source.graph]
    tests = [source.test for source in named if source.test]
    for files in graphs, tests:
        if len(files) > 1:
            advice = _JSON_IS_A_FLAG if as_json else "Inputs follow --inputs."
            raise click.UsageError(f"Name one graph, not both {files[0]} and {files[1]}. {advice}")
    if as_json and graphs and graphs[0].suffix == ".json" and not graphs[0].exists():
        raise click.UsageError(f"There is no graph {graphs[0]}. {_JSON_IS_A_FLAG}")
    return Source(next(iter(graphs), None), next(iter(tests), None))


def reading_options(command: Callback) -> Callback:
    """The options that say how to read a graph. The command gets `reading`: keywords for `load`."""

    @click.option(
        "--assume-version",
        metavar="RELEASE",
        help="The TOSA release, such as 0.30, of an old file that does not state it.",
    )
    @click.option(
        "--entry", metavar="FUNCTION", help="The function to read, if an MLIR file has several."
    )
    @wraps(command)
    def gathered(assume_version: str | None, entry: str | None, **options: Any) -> Any:
        return command(reading={"assume_version": assume_version, "entry": entry}, **options)

    return gathered


def files_option(name: str, help: str) -> Callable[[Callback], Callback]:
    """An option that gives a file for each of several tensors."""
    return click.option(
        name,
        multiple=True,
        metavar="[NAME=]FILE...",
        help=help,
        shell_complete=PATH.shell_complete,
    )


shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=partial(named_integers, example="image=1,49,10,1"),
    metavar="NAME=SIZES",
    help="The shape of a dynamic input, such as image=1,32,32,3. Repeat for each.",
)


def _quantize_rules(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Rules:
    given: dict[str, tuple[float, int]] = {}
    for value in values:
        name, _, numbers = value.rpartition("=")
        if name in given:
            raise click.BadParameter(f"{value!r} is for an input that has a scale already")
        try:
            scale, zero_point = numbers.split(",")
            top, slash, bottom = scale.partition("/")
            given[name] = float(top) / (float(bottom) if slash else 1), int(zero_point)
        except (ValueError, ZeroDivisionError):
            raise click.BadParameter(f"{value!r} is not like 0.02,-128 or image=1/255,0") from None
    return as_rules(given)


input_options = together(
    files_option("--inputs", "A file for each input, by name or in the graph's order."),
    click.option(
        "--random-inputs",
        type=click.IntRange(0),
        metavar="SEED",
        help="Fill the inputs that have no file with random data.",
    ),
    shape_option,
    click.option(
        "--threads",
        type=click.IntRange(1),
        metavar="N",
        expose_value=False,
        callback=lambda ctx, _, threads: ctx.with_resource(using_threads(threads)),
        help="Threads that share a large operator. Default: one for each core.",
    ),
    click.option(
        "--quantize",
        multiple=True,
        callback=_quantize_rules,
        metavar="[NAME=]SCALE,ZERO_POINT",
        help="Quantise float data for the graph's integer inputs.",
    ),
)


def job_from(source: Source, descriptor: Descriptor | None = None) -> Job:
    """The files to read, for a command that writes none of the test's."""
    descriptor = descriptor or source.descriptor()
    protected = [source.test] if source.test else []
    return Job(descriptor.graph, Path(), dict(descriptor.inputs), protected=protected)


def load_job(job: Job, options: dict[str, Any]) -> Graph:
    """The job's graph. The job gains what the command's `input_options` say, if it has them."""
    job.arguments = options.get("inputs", ())
    job.shapes, job.seed = options["shapes"], options.get("random_inputs")
    job.quantize = options.get("quantize", {})
    graph = load(job.graph, **options["reading"], shapes=open_shapes(job, options))
    for name in job.shapes.keys() - set(graph.main.inputs):
        if 0 in job.shapes[name]:  # an empty input of ONNX, which the graph leaves out
            del job.shapes[name]
    return graph


def open_shapes(job: Job, options: dict[str, Any]) -> Callable[[list[Tensor]], dict[str, Shape]]:
    """For `load`: a function that finds the open sizes of a graph's inputs."""

    def from_dataset(inputs: list[Tensor]) -> dict[str, Shape]:
        from tosa_ref.datasets.running import first_shapes  # a single run need not import it

        return first_shapes(options["dataset"], options.get("labels"), inputs)

    return from_dataset if options.get("dataset") else job.open_shapes
