"""The files of one test."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tosa_ref.block_scaled import is_block_scaled, join, split
from tosa_ref.conformance.generate.layers import LayerTest
from tosa_ref.conformance.generate.planning import PlannedTest
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.judge.compare import Expectation
from tosa_ref.conformance.judge.metadata import VERSION, compliance_metadata
from tosa_ref.conformance.operands.values import typed
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import EXPECTED, TestCase, Values
from tosa_ref.dtypes import BLOCK_SIZE, Array
from tosa_ref.errors import IllegalGraphError, TosaError
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.formats.files import Chunks
from tosa_ref.formats.npy import npy_files
from tosa_ref.graph import DRAFT_VERSION, Graph
from tosa_ref.ops import OPERATORS
from tosa_ref.ops.accuracy import EXACT, DotProduct, ScaledUlp
from tosa_ref.ops.signature import DRAFT
from tosa_ref.target import EXTENSIONS, PROFILES

_ATTEMPTS = 12
_CONSTANTS = 0, 123  # what a backend that computes nothing may leave in its outputs


def files_of(test: PlannedTest, seed: int) -> dict[str, Chunks]:
    """By name within the test's folder."""
    settings = test.settings if isinstance(test, LayerTest) else Settings()
    try:
        with evaluating():
            if test.rule:
                return _negative(test, _case(test, seed))
            for attempt in range(_ATTEMPTS):
                case = _case(test, seed, attempt)
                results = settings.traverser(case.graph).run(case.inputs)
                reference = Reference(TestCase(case.graph, case.inputs), settings)
                if case.data_set is not None or not passes_constant(reference, results):
                    break
            return _positive(test, case, results, reference)
    except TosaError as error:  # its exit code would blame a graph that the user never gave
        raise RuntimeError(f"{test.name} with the seed {seed}: {error}") from error


def _case(test: PlannedTest, seed: int, attempt: int = 0) -> TestCase:
    case = test.case(seed, attempt)
    if any(need.since == DRAFT for need in test.needs):
        case.graph.version = DRAFT_VERSION
    return case


def requirements(test: PlannedTest) -> tuple[list[str], list[str]]:
    """The profiles of which a backend needs one, and the extensions of which it needs all."""
    extensions = {name for need in test.needs for name in need.choices[0] if name in EXTENSIONS}
    profiles = [
        profile
        for profile in PROFILES
        if all(profile in EXTENSIONS[name] for name in extensions)
        and all(any(c <= {profile, *extensions} for c in need.choices) for need in test.needs)
    ]
    return profiles or list(PROFILES), sorted(extensions)


def _negative(test: PlannedTest, case: TestCase) -> dict[str, Chunks]:
    """The default target allows every version of TOSA, so the graph is illegal in them all."""
    graph, inputs = case.graph, case.inputs
    try:
        SubgraphTraverser(graph)
    except IllegalGraphError as error:
        if error.rule != test.rule:
            raise
        fields = {"expected_failure": True, "expected_failure_desc": str(error)}
        return TestCase(graph, inputs, fields=fields | _details(test, case, False)).files()
    raise TosaError("the graph is legal")


def _positive(
    test: PlannedTest, case: TestCase, results: Values, reference: Reference
) -> dict[str, Chunks]:
    graph, inputs = case.graph, case.inputs
    results = {name: _one_nan(values) for name, values in results.items()}
    expectations = {n: _for_data_set(reference.expectations[n], case.data_set) for n in results}
    if not _has_rules(graph, expectations):
        return TestCase(graph, inputs, results, _details(test, case, False)).files()
    _, file_names = case.file_names()
    limits = {
        Path(EXPECTED, f"{kind}_{file_names[name]}"): _one_nan(values)
        for name, expected in expectations.items()
        for kind, values in _limits(expected)
    }
    fields = _details(test, case, any(path.name.startswith("bounds_") for path in limits))
    fields["meta"] = {"compliance": compliance_metadata(expectations)}
    files = {
        part.as_posix(): chunks
        for path, values in limits.items()
        for part, chunks in npy_files(path, values).items()
    }
    return files | TestCase(graph, inputs, results, fields).files()


def passes_constant(reference: Reference, results: Values) -> bool:
    """Whether outputs filled with a constant would pass, although that is not the result."""
    return any(_passes(reference, results, constant) for constant in _CONSTANTS)


def _passes(reference: Reference, results: Values, constant: int) -> bool:
    differs = False
    for name, result in results.items():
        expected = reference.expectations[name]
        if expected.tensor.dtype.element:
            return False
        filled = np.full(result.shape, typed(constant, expected.tensor.dtype), result.dtype)
        if (filled != result).any():
            is_exact = expected.rule is EXACT and not expected.is_chain
            if is_exact or not reference.judge({name: filled}):
                return False
            differs = True
    return differs


def _has_rules(graph: Graph, expectations: Mapping[str, Expectation]) -> bool:
    """Whether meta.compliance can say how to judge the outputs: it has rules for one operator."""
    moved = {n for op in graph.main.operators if OPERATORS[op.op].moves_data for n in op.outputs}
    return not any(
        expected.is_chain or (name in moved and expected.rule is not EXACT)
        for name, expected in expectations.items()
    )


def _limits(expected: Expectation) -> Iterator[tuple[str, Array]]:
    """The arrays that Arm's verifier judges an output by, each with its file's prefix."""
    tensor, rule, precise, bounds = *expected[:3], expected.bounds
    if rule is EXACT:
        return
    dtype = tensor.dtype
    if dtype.element and bounds is not None:  # the bounds are the scales
        yield "precise", join(precise, bounds[..., ::BLOCK_SIZE])
        return
    yield "precise", precise if dtype.is_float else typed(precise, dtype)
    if bounds is not None and not isinstance(rule, ScaledUlp):
        yield "bounds", bounds


def _for_data_set(expected: Expectation, data_set: int | None) -> Expectation:
    rule = expected.rule
    if not isinstance(rule, DotProduct):
        return expected
    if data_set is None:
        # Arm's schema demands a set. The statistical checks hold only for Appendix A's data, so
        # name one with no check of bias, and a variance that the bound of each element implies.
        return expected._replace(rule=rule._replace(s=0, variance_error_bound=rule.abs_bound**2))
    return expected._replace(rule=rule._replace(s=data_set))


def _one_nan(values: Array) -> Array:
    """Processors differ in the NaN that they give, and a test's bytes must not."""
    if is_block_scaled(values):
        return join(*map(_one_nan, split(values)))
    if values.dtype.kind in "biu" or values.dtype.names:
        return values
    return np.where(np.isnan(values), np.array(np.nan).astype(values.dtype), values)


def _details(test: PlannedTest, case: TestCase, has_bounds: bool) -> dict[str, Any]:
    """The fields by which Arm's runner chooses and runs a test."""
    graph = case.graph
    profiles, extensions = ([f"tosa-{n.lower()}" for n in names] for names in requirements(test))
    details = {
        "operator": test.op,
        "output_types": [tensor.dtype.name.upper() for tensor in graph.outputs],
        "output_shapes": [list(tensor.shape) for tensor in graph.outputs],
    } | ({"ERRORIF": test.rule} if test.rule else {})
    return {
        "version": VERSION,
        **case.fields,
        **({"test_details": details} if test.op else {}),  # Arm's schema needs one operator there
        "test_requirements": {
            "profiles_supported": profiles,
            "extensions_required": extensions,
            "bounds_file_required": has_bounds,
        },
    }
