"""The judge's one entry point."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np

from tosa_ref.conformance.judge.attempt import Attempt
from tosa_ref.conformance.judge.compare import Expectation, as_stored, is_well_formed
from tosa_ref.conformance.judge.flushing import flush_choices
from tosa_ref.conformance.judge.metadata import stated_rules
from tosa_ref.conformance.judge.verdict import Ruling, Verdict
from tosa_ref.conformance.settings import Keywords, Settings
from tosa_ref.conformance.testcase import TestCase, Values
from tosa_ref.dtypes import DType
from tosa_ref.errors import InputError, UnpredictableError, UnsupportedError, listing
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.evaluation.inputs import Inputs, as_array
from tosa_ref.graph import Graph
from tosa_ref.ops.accuracy import DotProduct, ReduceProduct, Rule
from tosa_ref.ops.numerics import fp64
from tosa_ref.target import SPECS


class CannotJudgeError(UnsupportedError):
    """The graph has a result only thanks to rounding, so there is no exact one to compare with."""


class Reference:
    """What the outputs of a test should be. Raises if its graph is illegal or unpredictable.

    `shown` names the inputs that are a backend's own intermediates, rounded for it to show them.
    """

    def __init__(
        self, test: TestCase, settings: Settings | None = None, shown: Collection[str] = ()
    ) -> None:
        self._settings = settings = settings or Settings()
        # A method here would make a cycle, which keeps every array until the collector runs.
        choose_rule = partial(_rule, stated_rules(test.fields), settings)
        traverser = settings.traverser(test.graph, precise=True)
        files = test.source.inputs if test.source else {}
        inputs = traverser.bind(
            test.inputs, {n: str(path) for n, path in files.items()}, narrow=True
        )
        self._attempt = partial(Attempt, traverser, inputs, settings, choose_rule, shown)
        self._first = self._attempt()
        try:
            with evaluating():
                self.expectations = self._first.expectations
        except UnpredictableError as error:
            settings.traverser(test.graph).run(test.inputs)  # most often, this raises too
            raise CannotJudgeError(f"without rounding, {error}") from None

    def judge(self, results: Values) -> Verdict:
        """Judge a backend's results, for any of the outputs."""
        if not self.expectations:
            raise InputError("the graph has no outputs to judge, and variables are not judged")
        if not results or results.keys() - self.expectations.keys():
            names = listing(results), listing(self.expectations)
            raise InputError("the results are {}, but the outputs are {}".format(*names))
        with evaluating():
            best = _verdict(self._first, results)
            for attempt in () if best or self._is_enough(best) else self._flushing:
                # A flush can leave POW a zero. That excuses nothing in the other elements.
                with suppress(UnpredictableError):
                    other = _verdict(attempt, results)
                    best = other if other.ruling.severity < best.ruling.severity else best
                if best:
                    break
        return best

    def alternatives(self) -> Iterator[tuple[tuple[DType, ...], Mapping[str, Expectation]]]:
        """What `judge` tries in turn: the types whose subnormals are flushed, and what follows."""
        for attempt in (self._first, *self._flushing):
            with suppress(UnpredictableError):
                yield attempt.flush, attempt.expectations

    def within_rounding(self, results: Values, others: Values | None = None) -> bool:
        """Whether ordinary rounding explains how far results are from the reference, or `others`.

        Bounds play no part in this. A result of the wrong type or shape is not within it.
        """

        def is_within(name: str) -> bool:
            tensor = self.expectations[name].tensor
            runs = [run[name] for run in (results, others) if run is not None]
            if not all(is_well_formed(run, tensor) for run in runs):
                return False
            values = (fp64(as_stored(run, tensor)) for run in runs)
            return self._first.distance(name, *values).is_ordinary

        with evaluating():
            return all(is_within(name) for name in results if others is None or name in others)

    def _is_enough(self, verdict: Verdict) -> bool:
        return self._settings.quick and verdict.ruling is Ruling.DOUBTFUL

    @cached_property
    def _flushing(self) -> list[Attempt]:
        return list(
            map(self._attempt, flush_choices(self._first.traverser, self._first.precise_inputs))
        )


def verify(
    graph: Graph,
    inputs: Inputs,
    outputs: Inputs,
    *,
    compliance: Mapping[str, Any] | None = None,
    **settings: Unpack[Keywords],
) -> Verdict:
    """Judge a backend's `outputs`, given in the graph's order or by name.

    `compliance` has, by output, the entries of a test's `meta.compliance`.
    """
    names = graph.main.outputs
    if not isinstance(outputs, Mapping):
        if isinstance(outputs, np.ndarray) or len(outputs) != len(names):
            raise InputError(f"give a list with one result for each of {listing(names)}")
        outputs = dict(zip(names, outputs, strict=True))
    if missing := [name for name in names if name not in outputs]:
        raise InputError(f"there is no result for {listing(missing)}", tensor=missing[0])
    arrays = {name: as_array(name, value) for name, value in outputs.items()}
    fields = {"meta": {"compliance": {"tensors": dict(compliance or {})}}}
    test = replace(TestCase.of(graph, inputs), fields=fields)
    return Reference(test, Settings(**settings)).judge(arrays)


def _rule(
    stated_by_name: Mapping[str, Rule], settings: Settings, name: str, derived: Rule | None
) -> Rule | None:
    """The rule to apply to an output, given the one that the graph implies."""
    stated, spec = stated_by_name.get(name), settings.spec and settings.limits
    if stated and not (spec and derived):
        return stated
    if isinstance(stated, DotProduct) and isinstance(derived, DotProduct):
        return derived._replace(s=stated.s)  # only the metadata knows the data set
    if isinstance(stated, ReduceProduct) and isinstance(derived, ReduceProduct):
        return derived._replace(leaves_range=stated.leaves_range and spec != SPECS[0])
    return derived


def _verdict(attempt: Attempt, results: Values) -> Verdict:
    return Verdict(
        [attempt.judge(name, results) for name in results], tuple(map(str, attempt.flush))
    )
