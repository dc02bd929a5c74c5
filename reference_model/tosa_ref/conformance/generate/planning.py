"""Which tests a suite has. Planning makes no data, so it is quick."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tosa_ref.conformance.generate.composed import ComposedTest, composed_tests
from tosa_ref.conformance.generate.fitting import Drawing, FittedTest
from tosa_ref.conformance.generate.layers import LayerTest
from tosa_ref.conformance.generate.recipe import Scenario, Subject, arguments, check_size
from tosa_ref.conformance.generate.recipes import RECIPES, recipes_for
from tosa_ref.conformance.operands.call import Call, TypedOperator, typed_operators, usable
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import FP32
from tosa_ref.errors import InputError
from tosa_ref.ops import OPERATORS, operator_names
from tosa_ref.ops.data_nodes import Const
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Row, Signature
from tosa_ref.target import SPECS, Level, Need, Target

_SMOKE = "typical", "longer_axis"  # the scenarios of the smallest size
_FULL_FACTOR = 4  # how many times as many combinations `full` takes for each row


class RecipeTest(NamedTuple):
    """A test that a scenario of a recipe makes."""

    name: str
    op: str
    row: Row
    choices: dict[str, Any]
    scenario: str
    variant: Any
    needs: tuple[Need, ...]
    rule: str  # that it breaks, if it is a negative test
    recipe: int  # its index in RECIPES, as functions cannot all be sent to a worker
    level: Level

    @property
    def path(self) -> str:
        """Its folder within the suite."""
        return f"{self.op.lower()}/{self.name}"

    def case(self, seed: int, attempt: int = 0) -> TestCase:
        """The graph and its inputs, which depend only on the seed and the name."""
        node, draw = OPERATORS[self.op], Draw(seed, self.name + "+" * attempt)
        signature, recipe = _signature(node, self.row), RECIPES[self.recipe]
        subject = Subject(node, signature, self.row, self.choices, draw, Draw.mixed, recipe=recipe)
        subject.level = self.level
        made: Call | TestCase = subject.make(self.scenario, *arguments(self.variant))
        test = made.test() if isinstance(made, Call) else made
        return replace(test, data_set=self.variant) if self.scenario == "data_set" else test


PlannedTest = RecipeTest | ComposedTest | FittedTest | LayerTest


def plan(
    *,
    ops: Iterable[str] = (),
    profiles: Iterable[str] = (),
    extensions: Iterable[str] = (),
    spec: str | None = None,
    size: str = "standard",
    target: Target | None = None,
) -> list[PlannedTest]:
    """The tests of `ops`, or of every operator, that the profiles and extensions allow.

    A `target` takes the place of those. If it is from a file, each test is drawn to see if it fits.
    `spec` is by default that of the file, or else 1.0.
    """
    check_size(size)
    if target and (profiles or extensions):
        raise InputError("give a target, or profiles and extensions, and not both")
    target = _in_version(target or Target(spec, profiles, extensions), spec)
    named = [OPERATORS[name] for name in operator_names(ops)]
    tests: dict[str, RecipeTest | ComposedTest] = {}
    for node in named or OPERATORS.values():
        found = list(_operator_tests(node, target, size))
        if named and not found:
            raise InputError(_why_none(node, target))
        tests.update((test.name, test) for test in found)
    for composed in composed_tests([node.op for node in named], size):
        is_supported = all(map(target.support, composed.essential_ops))
        if composed.features <= target.features and is_supported:
            tests[composed.name] = composed
    ordered = sorted(tests.values(), key=lambda test: test.path)
    return _fitted(ordered, target) if target.file else [*ordered]


def untested_operators(target: Target, tests: Iterable[PlannedTest]) -> list[str]:
    """Those that a target file lists or its profiles have, and that no legal test is of."""
    target, tested = _in_version(target, None), {test.op for test in tests if not test.rule}

    def is_claimed(op: str) -> bool:
        node = OPERATORS[op]
        rows = (row for recipe in recipes_for(node) for row in RECIPES[recipe].rows(node))
        has_types = any(target.meets(row.need) for row in rows)
        return not issubclass(node, Const) and (has_types or op in target.named_operators)

    return [op for op in target.operators or () if op not in tested and is_claimed(op)]


def _in_version(target: Target, spec: str | None) -> Target:
    return usable(target, spec or target.stated_spec or SPECS[0])


def _fitted(tests: list[RecipeTest | ComposedTest], target: Target) -> list[PlannedTest]:
    def fitted(test: RecipeTest | ComposedTest) -> FittedTest:
        draws: tuple[Drawing, Drawing] = test.case, test.case
        if isinstance(test, ComposedTest):
            whole = partial(test.case, within=target)
            draws = whole, partial(whole, one_part=True)
        return FittedTest(test.name, test.path, test.op, test.rule, test.needs, target, *draws)

    if kept := [test for test in map(fitted, tests) if test.can_fit]:
        return [*kept]
    raise InputError(f"no test fits {target.file}")


def _why_none(node: type[GraphNode], target: Target) -> str:
    if not target.support(node.op):
        return f"{node.op} is not among the operators of {target.file}"
    needs = [row.need for row in node.signature.types]
    known = [need for need in needs if need.choices_in(target.spec)]
    if not known:
        return f"{node.op} is not in TOSA {target.spec}"
    if any(map(target.meets, needs)):
        return f"there are no tests of {node.op}"
    wanted = dict.fromkeys(map(str, known))
    return f"{node.op} needs {' or '.join(wanted)}, which is not chosen"


def _operator_tests(node: type[GraphNode], target: Target, size: str) -> Iterator[RecipeTest]:
    """The rows of each version are planned apart, so that it keeps the tests of the one before."""
    for recipe in recipes_for(node):
        every, scenarios = RECIPES[recipe].rows(node), RECIPES[recipe].scenarios
        for spec in SPECS:
            if own := [row for row in every if row.need.since == spec and target.meets(row.need)]:
                rows = [typed_operators(node, _signature(node, row), row, target) for row in own]
                for scenario in scenarios:
                    if all(map(target.meets, scenario.further_needs())):
                        yield from _scenario_tests(recipe, scenario, rows, size)
                # Further types only repeat what the same rules have shown.
                scenarios = [scenario for scenario in scenarios if not scenario.rule]


def _signature(node: type[GraphNode], row: Row) -> Signature:
    return next((other for other in node.other_signatures if row in other.types), node.signature)


def _scenario_tests(
    recipe: int, scenario: Scenario, rows: list[list[TypedOperator]], size: str
) -> Iterator[RecipeTest]:
    """Each size has the tests of the one before."""
    if size == "smoke" and scenario.name not in _SMOKE:
        return
    options = [found for row in rows if (found := list(_options(recipe, scenario, row)))]
    if scenario.name in _SMOKE:
        yield from _smoke_tests(options)
    if size != "smoke" and not scenario.full_only:
        yield from _spread(options, scenario.per_row)
    if size == "full":
        count = scenario.per_row
        more = count if scenario.rule or count is None else count * _FULL_FACTOR or 1
        yield from _spread(options, more)


def _options(recipe: int, scenario: Scenario, row: list[TypedOperator]) -> Iterator[RecipeTest]:
    """Every test that a scenario could have for one row."""
    for t in row:
        needs = (*t.needs(), *scenario.further_needs())
        chosen = [name if value is True else value for name, value in t.choices.items() if value]
        stem = "_".join(filter(None, [t.node.op, _types_label(t), *chosen])).lower()
        for variant in scenario.variants(t):
            rule = scenario.broken_rule(t, variant)
            what = scenario.name if variant is None else f"{scenario.name}_{_label(variant)}"
            name = f"{stem}_illegal_{rule}_{what}" if rule else f"{stem}_{what}"
            yield RecipeTest(
                name,
                t.node.op,
                t.row,
                t.choices,
                scenario.name,
                variant,
                needs,
                rule,
                recipe,
                t.level,
            )


def _types_label(t: TypedOperator) -> str:
    """By operand, as versions differ in their columns. What would only repeat is left out."""
    if len(t.row.types) < 2:
        return "".join(map(str, t.row.types))
    types = [t.dtype(a) for a in t.signature.inputs if isinstance(a.dtype, str) and not a.length]
    label = "x".join(map(str, types if len(set(types)) > 1 else types[:1]))
    if t.out_t is not types[-1] or t.node.converts:
        label += f"_to_{t.out_t}"
    if t.acc_t not in (None, t.out_t):
        label += f"_acc_{t.acc_t}"
    return label


def _label(variant: Any) -> str:
    """As the names of tests give it: 2x3, or rank_3_axis_1."""
    parts = (
        "x".join(map(str, item)) if isinstance(item, tuple) else str(item)
        for item in arguments(variant)
    )
    return "_".join(parts).lower()


def _smoke_tests(rows: list[list[RecipeTest]]) -> Iterable[RecipeTest]:
    """One for each profile or extension, with fp32 and without; or one in all, if negative."""
    tests = (row[0] for row in reversed(rows))
    firsts = {bool(t.rule) or (t.row.need, FP32 in t.row.types[:1]): t for t in tests}
    return firsts.values()


def _spread(rows: list[list[RecipeTest]], per_row: int | None) -> Iterator[RecipeTest]:
    """Some tests of each row, taking the least used variants and choices, and then those left."""
    if per_row is None:
        yield from itertools.chain(*rows)
        return
    used: Counter[object] = Counter()
    for row in rows:
        yield from _least_used(row, per_row, used)
    for test in itertools.chain(*rows):
        if not used[variant := _label(test.variant)]:
            used[variant] += 1
            yield test


def _least_used(row: list[RecipeTest], count: int, used: Counter[object]) -> Iterator[RecipeTest]:
    """`used` counts the variants, the choices and the pairs of them that all rows have taken."""
    left = {(_label(test.variant), tuple(test.choices.values())): test for test in row}
    here: Counter[object] = Counter()

    def wear(pair: tuple[str, tuple[Any, ...]]) -> tuple[int, ...]:
        variant, choices = pair
        return here[variant], here[choices], used[pair], used[variant], used[choices]

    for _ in range(min(count, len(left))):
        pair = min(left, key=wear)
        here.update(pair)
        used.update([pair, *pair])
        yield left.pop(pair)
