"""A test with all that a bench needs worked out, and in no format yet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosa_ref.block_scaled import is_block_scaled, scale_shape, split
from tosa_ref.conformance.backends.base import typed_inputs
from tosa_ref.conformance.check.negative import require_predictable
from tosa_ref.conformance.check.trial import error_of, reference_of
from tosa_ref.conformance.export.limits import Limits, limits_of, why_undecided
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.judge.compare import as_stored
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.dtypes import FP8UE8M0, Array
from tosa_ref.editing import Names
from tosa_ref.errors import UnpredictableError
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.evaluation.inputs import fitted_values
from tosa_ref.formats.npy import scale_path, tensor_files
from tosa_ref.graph import Operator, Tensor


class Expect(StrEnum):
    RESULTS = "results"
    REJECTION = "rejection"  # the graph is illegal
    ANYTHING = "anything"  # it is unpredictable as well


class Output(NamedTuple):
    name: str
    stem: str  # of the file in which `check --results` looks for it
    expected: Array | None  # one right result, if the graph is legal


class LimitSet(NamedTuple):
    """Results pass if every output is within its limits in one of a test's sets."""

    flushed: list[str]  # the types whose subnormal operands a device takes as zero
    outputs: list[Limits]


@dataclass
class Bundle:
    """Every tensor is of a plain type: a block-scaled one is two, its values and its scales."""

    name: str
    test: TestCase
    expect: Expect = Expect.RESULTS
    undecided: str = ""  # why results within the limits may yet be wrong, if they may
    tensors: dict[str, Tensor] = field(default_factory=dict)  # inputs have their `value` too
    scales: dict[str, str] = field(default_factory=dict)  # their tensor, by that of the values
    inputs: list[str] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)  # all but the constants
    outputs: list[Output] = field(default_factory=list)
    limit_sets: list[LimitSet] = field(default_factory=list)

    def with_scales(self, name: str) -> list[str]:
        return [name, self.scales[name]] if name in self.scales else [name]


def digest(values: Array) -> bytes:
    """To find equal arrays by, without keeping a copy of each."""
    return sha256(np.ravel(values).view(np.uint8).data).digest()


def positive(name: str, test: TestCase, settings: Settings) -> Bundle:
    reference, traverser = reference_of(test, settings), settings.traverser(test.graph)
    inputs, program = traverser.bind(test.inputs), traverser.program
    if test.expected.keys() >= set(test.graph.main.outputs):
        expected = {t.name: as_stored(test.expected[t.name], t) for t in program.outputs}
    else:
        expected = traverser.run(inputs)
    declared = test.graph.main.tensors
    tensors = {
        name: replace(declared[name], shape=tensor.shape, unranked=False)
        for name, tensor in program.tensors.items()
    }
    bundle = Bundle(name, test)
    _add_graph(bundle, tensors, [n.operator for n in program.nodes.values()], inputs, expected)
    with evaluating():
        _add_limits(bundle, reference)
    return bundle


def negative(name: str, test: TestCase, settings: Settings) -> Bundle:
    bundle, main = Bundle(name, test, Expect.REJECTION), test.graph.main
    try:
        error_of(test, settings)
        require_predictable(test, settings)
    except UnpredictableError:
        bundle.expect = Expect.ANYTHING
    arrays = {name: array for name, array in typed_inputs(test).items() if name in main.tensors}
    inputs = {n: fitted_values(a, main.tensors[n], "its file") for n, a in arrays.items()}
    tensors = main.tensors | {n: main.tensors[n].with_shape(a.shape) for n, a in inputs.items()}
    _add_graph(bundle, tensors, main.operators, inputs, {})
    return bundle


def _add_graph(
    bundle: Bundle,
    tensors: Mapping[str, Tensor],
    operators: list[Operator],
    inputs: Values,
    expected: Values,
) -> None:
    main, names = bundle.test.graph.main, Names(bundle.test.graph)
    for name, tensor in tensors.items():
        plain = replace(tensor, value=inputs.get(name, tensor.value))
        if element := tensor.dtype.element:
            bundle.scales[name] = scales = names.fresh(f"{name}_scale")
            values = (None, None) if plain.value is None else split(plain.value)
            shape = scale_shape(tensor.shape) if tensor.shape else ()
            bundle.tensors[scales] = Tensor(scales, shape, FP8UE8M0, values[1])
            plain.dtype, plain.value = element, values[0]
        bundle.tensors[name] = plain
    bundle.inputs = [part for name in inputs for part in bundle.with_scales(name)]
    bundle.operators = [op for op in operators if not _is_constant(op, main.tensors)]
    for name, file in tensor_files(main.outputs, main.tensors).items():
        if name in tensors:
            bundle.outputs += _outputs(bundle.with_scales(name), file, expected.get(name))


def _is_constant(operator: Operator, tensors: Mapping[str, Tensor]) -> bool:
    results = [tensors[name] for name in operator.outputs if name in tensors]
    has_value = any(t.value is not None and t.variable is None for t in results)
    return has_value and not operator.inputs


def _outputs(names: list[str], file: str, expected: Array | None) -> Iterator[Output]:
    stems = Path(file).stem, scale_path(Path(file)).stem
    is_pair = expected is not None and is_block_scaled(expected)
    values = split(np.asarray(expected)) if is_pair else (expected, None)
    return map(Output, names, stems, values)


def _add_limits(bundle: Bundle, reference: Reference) -> None:
    seen = []
    for flushed, expectations in reference.alternatives():
        for name, expected in expectations.items():
            if not bundle.undecided and (reason := why_undecided(expected)):
                bundle.undecided = f"no limits can pass {name!r}, as {reason}"
        outputs = [limits for each in expectations.values() for limits in limits_of(each)]
        if (contents := list(map(_contents, outputs))) not in seen:
            seen.append(contents)
            bundle.limit_sets.append(LimitSet(list(map(str, flushed)), outputs))


def _contents(limits: Limits) -> list[bytes]:
    parts = *limits[:3], *(limits.statistics or ())
    return [digest(np.asarray(part)) for part in parts if part is not None]
