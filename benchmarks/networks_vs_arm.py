"""Whole networks on tosa-ref and on Arm's model, side by side. Prints Markdown tables."""

import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tosa_ref
from benchmarks import timing
from benchmarks.network_tests import (
    CHECKOUT,
    begin,
    chosen_tests,
    graph_file,
    heading,
    network_parser,
    row,
)
from benchmarks.timing import measure
from tools.arm_tools import ArmTools
from tosa_ref.passes.memory import plan_memory

LARGE_MS = 100  # of Arm's time; below it, a network counts as small
SLOW_MS = 2000  # from here on, the launcher of Arm's installed command is not worth another run

TITLES = {
    "name": "Network",
    "binary": "Arm's binary",
    "installed": "Arm's command",
    "once": "`run(load())`",
    "prepared": "Prepared",
    "blas": "BLAS alone",
    "command": "Our command",
    "arm_mb": "Arm's MB",
    "mb": "Our MB",
}


class Figures(NamedTuple):
    name: str
    binary: float
    installed: float
    once: float
    prepared: float
    blas: float
    command: float
    arm_mb: float
    mb: float
    run_excess: float  # MB beyond the file's size and twice the live tensors
    convert_excess: float
    difference: float


def figures(arm: ArmTools, folder: Path, scratch: Path) -> Figures:
    results = {who: scratch / who for who in ("arm", "ours")}
    results["arm"].mkdir()
    python, ours = sys.executable, Path(sys.executable).with_name("tosa-ref")

    def run(program: Path, who: str) -> dict[str, float]:
        words = "--test_desc", folder / "desc.json", "--output_dir", results[who]
        return measure(python, timing.command, program, *words)

    binary = run(arm.model, "arm")
    installed = binary if binary["once"] > SLOW_MS else run(arm.bin / arm.model.name, "arm")
    command = run(ours, "ours")
    library = measure(python, timing.ours, folder, CHECKOUT)
    blas = measure(python, timing.blas, folder, CHECKOUT)
    convert = measure(
        python, timing.memory, ours, "convert", graph_file(folder), scratch / "g.tosa"
    )
    with tosa_ref.mapped_files():
        graph = tosa_ref.load(graph_file(folder))
        live = plan_memory(tosa_ref.SubgraphTraverser(graph).program).peak_bytes
        differs = difference(folder, graph, results)
    needed = (graph_file(folder).stat().st_size + 2 * live) / 1e6
    times = binary["once"], installed["once"], *library.values(), blas["once"], command["once"]
    memory = binary["mb"], command["mb"], command["mb"] - needed, convert["mb"] - needed
    return Figures(folder.name, *times, *memory, differs)


def difference(folder: Path, graph: tosa_ref.Graph, results: dict[str, Path]) -> float:
    """The largest difference between the two models, as a share of the largest output."""
    fields, shares = json.loads((folder / "desc.json").read_text()), []
    for name, file in zip(fields["ofm_name"], fields["ofm_file"], strict=True):
        dtype = graph.main.tensors[name].dtype
        raw = (tosa_ref.read_npy(place / file) for place in results.values())
        theirs, ours = (array.view(dtype.numpy).astype(float) for array in raw)
        shares.append(np.abs(theirs - ours).max() / np.abs(theirs).max())
        if dtype.is_integer and shares[-1]:
            raise SystemExit(f"{folder.name}: the integer output {name} differs from Arm's")
    return max(shares)


def summarise(source: str, large: list[Figures]) -> None:
    ratios = {
        "`run(load())`, against Arm's binary": [f.binary / f.once for f in large],
        "Prepared, against Arm's binary": [f.binary / f.prepared for f in large],
        "Our command, against Arm's binary": [f.binary / f.command for f in large],
        "Our command, against Arm's command": [f.installed / f.command for f in large],
    }
    print(f"\nThe {len(large)} of {source} that take Arm's binary over {LARGE_MS} ms:\n")
    heading("Times as fast", "Geometric mean", "Lowest")
    for name, values in ratios.items():
        row(name, f"{statistics.geometric_mean(values):.1f}", f"{min(values):.1f}")


def main() -> None:
    parser = network_parser(__doc__)
    parser.add_argument("--arm", type=ArmTools, required=True, help="the environment of its tools")
    options = parser.parse_args()
    begin(CHECKOUT)
    heading(*TITLES.values())
    measured, large, failures = [], defaultdict(list), []
    for source, folder in chosen_tests(options):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                measured.append(found := figures(options.arm, folder, Path(scratch)))
            except RuntimeError as error:  # the others have taken minutes
                failures.append(f"{folder.name} is left out: {error}")
                continue
        row(*(getattr(found, field) for field in TITLES))
        if found.binary > LARGE_MS:
            large[source].append(found)
    for source, found in large.items():
        summarise(source, found)
    print()
    for field, text in {
        "run_excess": "`run` takes at most {:.0f} MB beyond the file and twice the live tensors",
        "convert_excess": "`convert` takes at most {:.0f} MB beyond them",
        "difference": "Results differ from Arm's by at most {:.0e} of the largest",
    }.items():
        value, name = max((getattr(found, field), found.name) for found in measured)
        print(f"{text.format(value)} ({name}).")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
