"""What the benchmarks of whole networks share: the tests to measure, and their tables."""

import argparse
import compileall
import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import threadpoolctl

import tosa_ref
from benchmarks import networks

CHECKOUT = Path(__file__).parents[1]
OWN = "the benchmark's own networks"


def network_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--models", type=Path, nargs="+", default=[], help="folders of tests, to measure as well")
    add("--only", nargs="+", default=[""], help="parts of the names of the networks to measure")
    return parser


def graph_file(test: Path) -> Path:
    return test / json.loads((test / "desc.json").read_text())["tosa_file"]


def chosen_tests(options: argparse.Namespace) -> Iterator[tuple[str, Path]]:
    """Each one's source and folder. One of our own networks lasts until the next is taken."""

    def wanted(name: str) -> bool:
        return any(part in name for part in options.only)

    for source in options.models:
        for test in sorted(descriptor.parent for descriptor in source.glob("*/desc.json")):
            if wanted(test.name) and _is_static(test):
                yield str(source), test
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(wanted, networks.NETWORKS):
            networks.write(name, Path(scratch, name))
            yield OWN, Path(scratch, name)
            shutil.rmtree(Path(scratch, name))


def _is_static(test: Path) -> bool:
    """Arm's model runs no other."""
    with tosa_ref.mapped_files():
        return not any(tensor.is_dynamic for tensor in tosa_ref.load(graph_file(test)).inputs)


def begin(*checkouts: Path) -> None:
    """Compile them, as installing a wheel does, and describe the machine."""
    for checkout in checkouts:
        for package in "reference_model", "cli":
            compileall.compile_dir(checkout / package, quiet=1)
    kernels = [library.get("architecture") for library in threadpoolctl.threadpool_info()]
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}, BLAS {kernels}"
    print(f"{os.cpu_count()} cores, {platform.machine()}, {versions}\n")


def row(*cells: object) -> None:
    texts = (f"{c:.{2 if c < 10 else 0}f}" if isinstance(c, float) else str(c) for c in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")
