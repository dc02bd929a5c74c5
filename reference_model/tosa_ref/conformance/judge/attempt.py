"""Judging results on one assumption about which subnormals the backend flushes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tosa_ref.conformance.judge.compare import (
    Expectation,
    as_stored,
    compare,
    record_failures,
    scales_name,
)
from tosa_ref.conformance.judge.expectations import RuleChoice, output_expectation
from tosa_ref.conformance.judge.origins import TOO_LONG, Shown, precise, traced
from tosa_ref.conformance.judge.overflow import stays_finite
from tosa_ref.conformance.judge.rounding import DISCRETE_STYLES, STYLES, Rounding, Style
from tosa_ref.conformance.judge.tracer import Tracer
from tosa_ref.conformance.judge.verdict import Judgement, Ruling
from tosa_ref.conformance.judge.yardstick import (
    Measurement,
    Sample,
    differences,
    is_discrete,
    measure,
)
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import Values
from tosa_ref.dtypes import Array, DType, convert
from tosa_ref.errors import LimitError, UnpredictableError
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.ops.numerics import fp64


@dataclass
class Attempt:
    traverser: SubgraphTraverser  # in precise mode
    inputs: Values  # in their own types: the Tracer widens them a part at a time
    settings: Settings
    choose_rule: RuleChoice
    shown: Collection[str]  # the inputs that the backend may have held more precisely
    flush: tuple[DType, ...] = ()
    _decisions: list[bool] = field(default_factory=list)
    _disturbed: dict[Style, Values | None] = field(default_factory=dict)  # None if unusable

    @cached_property
    def expectations(self) -> dict[str, Expectation]:
        return self._expect(thorough=False)

    @cached_property
    def precise_inputs(self) -> Values:
        return {name: precise(value) for name, value in self.inputs.items()}

    def judge(self, name: str, results: Values) -> Judgement:
        result, expected = results[name], self.expectations[name]
        scales = results.get(scales_name(expected.tensor, expected.rule))
        judgement = compare(result, expected, scales)
        if judgement.ruling is Ruling.VIOLATES:
            return judgement
        is_limited = self.settings.has_tolerance and expected.tensor.dtype.is_float
        if not (expected.unbounded or is_limited):
            return judgement
        values = fp64(as_stored(result, expected.tensor))
        if self.settings.has_tolerance:
            _apply_tolerance(judgement, values, expected, self.settings)
        else:
            _record(judgement, values, expected, self.distance(name, values))
        is_doubtful = judgement.ruling is Ruling.DOUBTFUL
        return self._refuted(result, judgement) if is_doubtful else judgement

    def distance(self, name: str, values: Array, other: Array | None = None) -> Measurement:
        """Of a result in fp64 from the reference, or from `other`, against ordinary rounding."""
        expected = self.expectations[name]
        reference, dtype = np.ravel(_numbers(expected)), expected.tensor.dtype
        styles = DISCRETE_STYLES if is_discrete(dtype) else STYLES
        samples = self._samples(name, styles[:1] if self.settings.quick else styles)
        centre = reference if other is None else np.ravel(other)
        return measure(np.ravel(values), centre, reference, dtype, samples)

    def _refuted(self, result: Array, doubt: Judgement) -> Judgement:
        """Look for proof against a doubtful result. That costs too much to do for every one."""
        expected = self.expectations[doubt.name]
        if not expected.is_chain or self.settings.quick:
            return doubt
        if (proof := compare(result, self._thorough[doubt.name])).ruling is Ruling.VIOLATES:
            return proof
        odd = ~np.isfinite(values := fp64(as_stored(result, expected.tensor)))
        is_deep = expected.unbounded == TOO_LONG  # otherwise its intervals have had their say
        if not (is_deep and odd.any() and np.isfinite(_numbers(expected)).all()):
            return doubt
        if not self._stays_finite:
            return doubt
        rule = "finite, as it stays when every operator uses all of its allowance"
        proof = Judgement(doubt.name, rule, doubt.elements)
        record_failures(proof, odd, values, _numbers(expected), np.zeros(values.shape))
        return proof

    @cached_property
    def _thorough(self) -> dict[str, Expectation]:
        return self._expect(thorough=True)

    @cached_property
    def _stays_finite(self) -> bool:
        return stays_finite(self.traverser, self.precise_inputs, self.settings.limits, self.flush)

    def _expect(self, thorough: bool) -> dict[str, Expectation]:
        tracer = Tracer(self.settings.limits, self.flush, thorough)
        inputs = {n: traced(v, Shown()) if n in self.shown else v for n, v in self.inputs.items()}
        self.traverser.reset()
        results = self.traverser.evaluate(inputs, tracer)
        self._decisions = tracer.decisions
        outputs = self.traverser.program.outputs
        return {t.name: output_expectation(t, results, self.choose_rule) for t in outputs}

    def _samples(self, name: str, styles: Iterable[Style]) -> Iterator[Sample]:
        for style in styles:
            if style not in self._disturbed:
                self._disturbed[style] = self._run_disturbed(style)
            if outputs := self._disturbed[style]:
                yield Sample(np.ravel(fp64(outputs[name])), style.gain)

    def _run_disturbed(self, style: Style) -> Values | None:
        hook = Rounding(self.settings.limits, self.flush, style)
        inputs, tensors = self.precise_inputs, self.traverser.program.tensors
        held = {name: hook.held(inputs[name], tensors[name].dtype) for name in self.shown}
        self.traverser.reset()
        try:
            outputs = self.traverser.evaluate({**inputs, **held}, hook)
        except (UnpredictableError, LimitError):
            return None
        # The gap between two branches is no measure of rounding.
        return outputs if hook.decisions == self._decisions else None


def _numbers(expected: Expectation) -> Array:
    """The reference in fp64, times its scales if it has any."""
    if expected.tensor.dtype.element and expected.bounds is not None:
        return np.asarray(expected.reference * expected.bounds)
    return fp64(expected.reference)


def _record(judgement: Judgement, values: Array, expected: Expectation, found: Measurement) -> None:
    judgement.unbounded, judgement.multiple = expected.unbounded, found.multiple
    judgement.share = found.multiple / found.limit
    judgement.error, judgement.size = found.error, found.size
    if not found.is_ordinary:
        if found.failed.any():
            failed = found.failed.reshape(values.shape)
            record_failures(judgement, failed, values, _numbers(expected), found.allowed)
        judgement.cause = "doubtful"


def _apply_tolerance(
    judgement: Judgement, values: Array, expected: Expectation, settings: Settings
) -> None:
    """The user's limit takes the place of the yardstick. It does not widen the specification's."""
    reference, dtype = _numbers(expected), expected.tensor.dtype
    atol, rtol = settings.atol or 0, settings.rtol or 0
    errors, odd = differences(np.ravel(values), np.ravel(reference), dtype)
    allowed = atol + rtol * np.abs(reference)
    failed = np.asarray(odd | (errors > np.ravel(allowed))).reshape(values.shape)
    if dtype.is_float:  # no result can be nearer than the reference, rounded
        failed &= values != fp64(convert(reference, dtype.numpy))
    if failed.any() or expected.unbounded:
        judgement.rule = f"within the atol of {atol:g} and the rtol of {rtol:g}"
        judgement.unbounded = expected.unbounded
    if failed.any():
        record_failures(judgement, failed, values, reference, allowed)
