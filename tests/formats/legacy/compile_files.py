"""Compile the graphs of graphs.py into files/, each with the schema of its own release.

    python -m tests.formats.legacy.compile_files FLATC SCHEMAS

SCHEMAS is a folder that has schema/tosa.fbs from each tag of Arm's serialization library, saved
under the tag's name: v0.30.0.fbs and so on. Our own description of the formats plays no part.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.formats.legacy.graphs import GRAPHS

if __name__ == "__main__":
    flatc, schemas = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        for name, graph in GRAPHS.items():
            release = name.split("-", 1)[1]
            tag = f"v{release}.0" if release.count(".") == 1 else f"v{release}"
            source, files = Path(folder, f"{name}.json"), Path(__file__).parent / "files"
            source.write_text(json.dumps(graph.json()))
            schema = Path(schemas, f"{tag}.fbs")
            subprocess.run([flatc, "--no-warnings", "-b", "-o", files, schema, source], check=True)
