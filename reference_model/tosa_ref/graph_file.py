"""Loading and saving graphs, in each format of the table."""

from pathlib import Path
from typing import Any

from tosa_ref.errors import FileError
from tosa_ref.format_table import Format, format_of_contents, format_to_write
from tosa_ref.formats.files import PathLike, reading, write_files
from tosa_ref.formats.schema import IDENTIFIER
from tosa_ref.graph import Graph
from tosa_ref.importers import Shapes


def load(
    source: PathLike | bytes | bytearray | memoryview,
    *,
    assume_version: str | None = None,
    entry: str | None = None,
    shapes: Shapes | None = None,
) -> Graph:
    """Read a graph from a path or from a file's bytes. The contents tell the format.

    One of TOSA 0.30 to 0.90 is upgraded to 1.0. `assume_version`, such as "0.40", is the release
    of a file that does not say; it is asked for where the result depends on it. `entry` is the
    function to take from MLIR that has several.

    `shapes` fixes the inputs whose sizes are open, which ONNX needs. It may be a function from the
    declared inputs to their shapes: that is called only for a format that cannot leave sizes open.
    """
    options = {"assume_version": assume_version, "entry": entry}
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(bytes(source), None, shapes, options)
    with reading(source, IDENTIFIER) as data:
        return _from_bytes(data, Path(source), shapes, options)


def options_of(path: PathLike) -> tuple[str, ...]:
    """The keywords of `load` and `save` that the format of this file has a use for."""
    with reading(path, IDENTIFIER) as data:
        return format_of_contents(data).options


def _from_bytes(
    data: bytes, path: Path | None, shapes: Shapes | None, options: dict[str, Any]
) -> Graph:
    row = format_of_contents(data)
    given = _given(row, options, "cannot be read")
    if row.takes_path:
        given["path"] = path
    if "shapes" in row.options:
        given["shapes"] = shapes
    graph: Graph = row.reader(data, **given)
    if shapes and not callable(shapes) and "shapes" not in given:
        from tosa_ref.passes.static_shapes import static_shapes

        return static_shapes(graph, {name: tuple(sizes) for name, sizes in shapes.items()})
    return graph


def save(
    graph: Graph, path: PathLike, *, external_data: bool = False, mlir_version: int | None = None
) -> None:
    """Write a graph in the format that the suffix of `path` names: .tosa, .json or .mlir.

    With `external_data`, or when they would not fit in it, constants follow the flatbuffer.
    `mlir_version=21` gives text for that release of MLIR, which later ones do not read.
    """
    row = format_to_write(Path(path))
    options = {"external_data": external_data, "mlir_version": mlir_version}
    given = _given(row, options, f"cannot write {path}")
    assert row.writer
    write_files({Path(path): row.writer(graph, **given)})


def to_bytes(graph: Graph, *, external_data: bool = False) -> bytes:
    """The contents of the .tosa file that `save` would write."""
    from tosa_ref.formats.tosa_file import to_binary

    return b"".join(to_binary(graph, external_data))


def _given(row: Format, options: dict[str, Any], failure: str) -> dict[str, Any]:
    """The options that are set. One that the format lacks is an error, and is never ignored."""
    given = {name: value for name, value in options.items() if value}
    if lacking := [name for name in given if name not in row.options]:
        raise FileError(f"{failure}: {row.name} has no use for --{lacking[0].replace('_', '-')}")
    return given
