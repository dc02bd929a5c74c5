"""tosa-ref convert"""

from pathlib import Path

import click

from tosa_ref.formats.graph_file import load, save
from tosa_ref_cli.options import PATH, Command


@click.command("convert", cls=Command)
@click.argument("source", metavar="IN", type=PATH)
@click.argument("destination", metavar="OUT", type=PATH)
@click.option("--external-data", is_flag=True, help="Store the constants after the flatbuffer.")
def command(source: Path, destination: Path, external_data: bool) -> None:
    """Convert between the binary form and flatc's JSON, which is written if OUT ends in .json.

    \b
    Examples:
      tosa-ref convert test.json test.tosa
      tosa-ref convert model.tosa model.json
    """
    save(load(source), destination, external_data=external_data)
