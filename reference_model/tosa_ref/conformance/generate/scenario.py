"""The marks that make a method of a recipe into tests, which are named after it."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from tosa_ref.ops.signature import ANY_PROFILE
from tosa_ref.target import SPECS, Need

F = TypeVar("F", bound=Callable[..., Any])
Variants = Iterable[Any] | Callable[[Any], Iterable[Any]]
Condition = Callable[[Any], object]
Rule = str | Callable[..., str]


@dataclass(frozen=True)
class Scenario:
    """Marks a method that returns a Case or a Vector.

    Args:
        each: the variant of each test, or a function of the recipe that lists them. The method
            takes it as its argument, or as several if it is a tuple and not a shape.
        when: a function of the recipe that says whether the scenario applies.
        per_row: how many combinations of variant and attribute choices `standard` takes for each
            type row, or by default all. Even with 0, each variant is taken for some row.
        needs: what the test asks of a target beyond its row.
        since: the version of TOSA that first allows what it does.
        rule: the one that it breaks, or a function of the method's own arguments that gives it.
    """

    each: Variants = (None,)
    when: Condition = lambda recipe: True
    _: KW_ONLY
    per_row: int | None = None
    full_only: bool = False
    needs: str = ""
    since: str = SPECS[0]
    rule: Rule = ""

    def __call__(self, method: F) -> F:
        vars(method)["scenario"] = self
        return method

    def further_needs(self) -> list[Need]:
        if not self.needs and self.since == SPECS[0]:
            return []
        return [Need.parse(self.needs or ANY_PROFILE, self.since)]

    def variants(self, recipe: object) -> Iterable[Any]:
        if not self.when(recipe):
            return []
        return self.each(recipe) if callable(self.each) else self.each

    def broken_rule(self, recipe: object, variant: Any) -> str:
        return self.rule(recipe, *arguments(variant)) if callable(self.rule) else self.rule


scenario = Scenario


def illegal(rule: Rule, *args: Any, per_row: int = 0, **options: Any) -> Scenario:
    """Marks a method whose graph breaks `rule`. The other arguments are those of a Scenario."""
    return Scenario(*args, per_row=per_row, rule=rule, **options)


def arguments(variant: Any) -> tuple[Any, ...]:
    if isinstance(variant, tuple) and not all(isinstance(item, int) for item in variant):
        return variant
    return () if variant is None else (variant,)


def label(variant: Any) -> str:
    """As the names of tests give it: 2x3, or rank_3_axis_1."""
    parts = (
        "x".join(map(str, item)) if isinstance(item, tuple) else str(item)
        for item in arguments(variant)
    )
    return "_".join(parts).lower()
