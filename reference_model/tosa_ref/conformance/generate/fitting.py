"""Fitting tests to a target file.

Recipes and sketches know the target's limits, and so draw mostly within them. This is the last
step: it makes constants of what must be, and draws again until nothing is outside the target.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tosa_ref.conformance.needs import unmet_declarations
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.editing import add_constant, constant, with_main
from tosa_ref.errors import IllegalGraphError, TosaError
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.evaluation.misfits import constant_operands
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import MAIN, Block
from tosa_ref.target import Need, Target

Drawing = Callable[[int, int], TestCase]  # from a seed and an attempt

_DRAWS = 2
_PLANNING_SEED = 0


class FittedTest(NamedTuple):
    """A planned test, as it is for one target."""

    name: str
    path: str
    op: str
    rule: str
    needs: tuple[Need, ...]
    target: Target
    draw: Drawing
    draw_least: Drawing  # only as much as shows that it can fit

    @property
    def can_fit(self) -> bool:
        with evaluating():
            return self._first_fit(self.draw_least, _PLANNING_SEED) is not None

    def case(self, seed: int, attempt: int = 0) -> TestCase:
        """A seed that gives nothing falls back on the plan's, so that every seed has each test."""
        case = self._first_fit(self.draw, seed, attempt)
        case = case or self._first_fit(self.draw_least, _PLANNING_SEED)
        assert case, "only tests that can fit are planned"
        return case

    def _first_fit(self, draw: Drawing, seed: int, attempt: int = 0) -> TestCase | None:
        for number in range(attempt * _DRAWS, (attempt + 1) * _DRAWS):
            with suppress(TosaError):
                case = draw(seed, number)
                case = with_constants(case, _must_be_constant(case.graph.main, self.target))
                if self._fits(case):
                    return case
        return None

    def _fits(self, case: TestCase) -> bool:
        """A smaller window can also mend a negative test, or make a positive one illegal."""
        if not self.rule:
            SubgraphTraverser(case.graph, target=self.target).run(case.inputs)
            return True
        try:
            SubgraphTraverser(case.graph)
        except IllegalGraphError as error:
            return error.rule == self.rule and not unmet_declarations(case.graph, self.target)
        return False


def with_constants(test: TestCase, names: Iterable[str]) -> TestCase:
    """With those of `names` that are inputs as constants, which have the inputs' values."""
    main, fixed = test.graph.main, [name for name in names if name in test.inputs]
    inputs = tuple(name for name in main.inputs if name not in fixed)
    block = Block(MAIN, [], dict(main.tensors), inputs, main.outputs)
    for name in dict.fromkeys(fixed):
        add_constant(block, constant(name, test.inputs[name], main.tensors[name].dtype))
    block.operators += main.operators
    graph = with_main(test.graph, block)
    return replace(test, graph=graph, inputs={name: test.inputs[name] for name in inputs})


def _must_be_constant(main: Block, target: Target) -> Iterable[str]:
    for operator in main.operators:
        for position in constant_operands(operator.op, len(operator.inputs), target):
            yield operator.inputs[position]
