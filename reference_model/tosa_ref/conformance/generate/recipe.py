"""Recipes and scenarios: the records that say which tests an operator has, and how to make them.

The signature gives the type rows, ranks and attribute choices. A recipe adds what it cannot say.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, cast

from tosa_ref.conformance.operands.call import Call, TypedOperator
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import InputError
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import ANY_PROFILE, Row
from tosa_ref.target import LEVELS, SPECS, Need

LEVEL = LEVELS["8K"]
SIZES = ("smoke", "standard", "full")

Make = Callable[..., Call | TestCase]
Variants = Iterable[Any] | Callable[[TypedOperator], Iterable[Any]]
Condition = Callable[[TypedOperator], object]
Rule = str | Callable[..., str]


@dataclass(frozen=True)
class Scenario:
    """A kind of test.

    Args:
        make: gives a Call or a whole test. It takes a Subject, and then the variant: as one
            argument, or as several if it is a tuple and not a shape.
        each: the variant of each test, or a function that lists them.
        when: says whether the scenario applies to a row and its attribute choices.
        per_row: how many combinations of variant and attribute choices `standard` takes for each
            type row, or by default all. Even with 0, each variant is taken for some row.
        needs: what the test asks of a target beyond its row.
        since: the version of TOSA that first allows what it does.
        rule: the one that it breaks, or a function of the same arguments as `make` that gives it.
    """

    name: str
    make: Make
    each: Variants = (None,)
    when: Condition = lambda t: True
    _: KW_ONLY
    per_row: int | None = None
    full_only: bool = False
    needs: str = ""
    since: str = SPECS[0]
    rule: Rule = ""

    def further_needs(self) -> list[Need]:
        if not self.needs and self.since == SPECS[0]:
            return []
        return [Need.parse(self.needs or ANY_PROFILE, self.since)]

    def variants(self, op: TypedOperator) -> Iterable[Any]:
        if not self.when(op):
            return []
        return self.each(op) if callable(self.each) else self.each

    def broken_rule(self, op: TypedOperator, variant: Any) -> str:
        return self.rule(op, *arguments(variant)) if callable(self.rule) else self.rule


def illegal(rule: Rule, name: str, *others: Any, per_row: int = 0, **options: Any) -> Scenario:
    """A scenario whose graph breaks `rule`. The other arguments are those of a Scenario."""
    return Scenario(name, *others, per_row=per_row, rule=rule, **options)


def check_size(size: str) -> None:
    if size not in SIZES:
        raise InputError(f"the size {size!r} is not one of {', '.join(SIZES)}")


def arguments(variant: Any) -> tuple[Any, ...]:
    if isinstance(variant, tuple) and not all(isinstance(item, int) for item in variant):
        return variant
    return () if variant is None else (variant,)


def every_row(node: type[GraphNode]) -> Sequence[Row]:
    return node.signature.types


def rows_where(suits: Callable[[Row], object]) -> Callable[[type[GraphNode]], Sequence[Row]]:
    return lambda node: list(filter(suits, node.signature.types))


def has_blocks(row: Row) -> bool:
    return any(dtype.element for dtype in row.types)


class Recipe(NamedTuple):
    covers: Sequence[type[GraphNode]]  # with their subclasses, unless those have recipes too
    scenarios: Sequence[Scenario]
    # Makes the call from a scenario's data, where operators that share scenarios differ in that.
    on: Callable[..., Call] = TypedOperator.call
    # The recipes of an operator share out its rows.
    rows: Callable[[type[GraphNode]], Sequence[Row]] = rows_where(lambda row: not has_blocks(row))


@dataclass(kw_only=True)
class Subject(TypedOperator):
    """The operator under test, `t` for short. Through its recipe, scenarios build on each other."""

    recipe: Recipe

    def make(self, scenario: str, *variant: Any) -> Any:
        (found,) = (each for each in self.recipe.scenarios if each.name == scenario)
        return found.make(self, *variant)

    def on(self, *data: Any) -> Call:
        return self.recipe.on(self, *data)

    def typical(self) -> Call:
        """A small call with no special values. Most illegal ones are changes to it."""
        return cast(Call, self.make("typical"))

    def edges(self) -> Call:
        """A call with the extreme and special values of its types."""
        return cast(Call, self.make("edges"))
