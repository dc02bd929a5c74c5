"""tosa-ref convert"""

from pathlib import Path
from typing import Any

import click

from tosa_ref.graph import Graph
from tosa_ref.graph_file import save
from tosa_ref_cli.options import Command, saving_options
from tosa_ref_cli.sources import (
    Source,
    graph_options,
    job_from,
    load_job,
    shape_option,
)


def _has_sizes_to_infer(graph: Graph) -> bool:
    """Old producers left a RESHAPE's -1 in its output, even where the inputs settle it."""
    dynamic = {name for name, tensor in graph.main.tensors.items() if tensor.is_dynamic}
    return bool(dynamic) and dynamic.isdisjoint(graph.main.inputs)


@click.command("convert", cls=Command)
@graph_options("out")
@shape_option
@saving_options
def command(
    source: Source, out: Path, external_data: bool, mlir_version: int | None, **options: Any
) -> None:
    """Save a graph in another format, or with static shapes.

    OUT's suffix gives the format: .tosa, .json or .mlir. A file of TOSA 0.30 to 0.90 is always
    upgraded to 1.0. --shape fixes the shape of an input, and every size that follows from it.

    \b
    Examples:
      tosa-ref convert model.tosa model.json
      tosa-ref convert model.mlir model.tosa
      tosa-ref convert old.tosa new.tosa
      tosa-ref convert dynamic.tosa static.tosa --shape image=1,49,10,1
    """
    graph, shapes = load_job(job_from(source), options), options["shapes"]
    if shapes or (graph.upgraded_from and _has_sizes_to_infer(graph)):
        from tosa_ref.passes.static_shapes import static_shapes

        graph = static_shapes(graph, shapes)
    save(graph, out, external_data=external_data, mlir_version=mlir_version)
