"""Test vectors for TOSA backends, made from the operators' signatures."""

from collections.abc import Iterable

from tosa_ref.conformance.generate.layers import plan_layers
from tosa_ref.conformance.generate.planning import PlannedTest, plan, untested_operators
from tosa_ref.conformance.generate.recipe import SIZES
from tosa_ref.conformance.generate.suite import write_suite
from tosa_ref.formats.files import PathLike
from tosa_ref.target import Target

__all__ = [
    "SIZES",
    "PlannedTest",
    "generate",
    "plan",
    "plan_layers",
    "untested_operators",
    "write_suite",
]


def generate(
    folder: PathLike,
    *,
    ops: Iterable[str] = (),
    profiles: Iterable[str] = (),
    extensions: Iterable[str] = (),
    spec: str | None = None,
    size: str = "standard",
    target: Target | None = None,
    seed: int = 0,
    jobs: int = 1,
) -> list[PlannedTest]:
    """Write a suite into `folder`, in place of the tests generated there before, and list it."""
    tests = plan(
        ops=ops, profiles=profiles, extensions=extensions, spec=spec, size=size, target=target
    )
    write_suite(folder, tests, seed=seed, jobs=jobs)
    return tests
