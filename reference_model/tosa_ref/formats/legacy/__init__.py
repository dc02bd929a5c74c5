"""Files of TOSA 0.30 to 0.90, upgraded to a 1.0 Graph as they are read.

`releases` finds out which release wrote a file and reads its records. `upgrade` turns those into a
Graph, with the recipes of `operators`, `domains`, `resize` and `shapes`, which write through a
`Rewriter`. Nothing else knows of old releases.
"""

from tosa_ref.formats.legacy.releases import read_release
from tosa_ref.formats.legacy.upgrade import upgrade
from tosa_ref.graph import Graph, Version


def read_legacy(data: bytes, is_json: bool, stored: Version, assume_version: str | None) -> Graph:
    """`stored` is the version in the file, with -1 for each number that is not."""
    release, description, root = read_release(data, is_json, stored, assume_version)
    graph = upgrade(root, release, data)
    graph.upgraded_from = description
    return graph
