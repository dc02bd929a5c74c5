"""A test that is made of parts, and what all kinds of such tests share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tosa_ref.conformance.operands import chains, parts, sources
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.parts import Part
from tosa_ref.conformance.operands.sketch import MAX_ELEMENTS, Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.errors import TosaError
from tosa_ref.ops.signature import ANY_PROFILE
from tosa_ref.target import EXTENSIONS, PROFILES, SPECS, Need, Target

Features = frozenset[str]
Drawn = Iterator[tuple[Part, Kind]]

CHAINS = "chains"  # their folder

_TRIES, _LAST_TRIES = 6, 2000
_MOST_STRIPED = 2_000_000  # elements in a result
EVERYTHING = frozenset({*PROFILES, *EXTENSIONS})
EITHER_PROFILE = frozenset(PROFILES[:1])  # stands for either
KINDS = (
    sources.special,
    sources.varied,
    sources.edgy,
    sources.negative,
    sources.special,
    sources.tied,
    sources.varied,
)


class ComposedTest(NamedTuple):
    name: str
    ops: tuple[str, ...]
    scenario: str  # such as "pair", "idiom", "fusion", "constants" or "sizes"
    features: Features  # that a backend needs, all of them
    draw_parts: Callable[[Draw], Drawn]
    rule: str = ""  # none is negative

    @property
    def op(self) -> str:
        """The operator under test. A chain has none."""
        return self.ops[0] if self.scenario in ("constants", "sizes") else ""

    @property
    def essential_ops(self) -> tuple[str, ...]:
        """The examples of some tests differ, and such a test can do without any but its first."""
        is_mixed = self.scenario in ("web", "fusion", "triples", "nested")
        return self.ops[:1] if is_mixed else self.ops

    @property
    def path(self) -> str:
        return f"{self.op.lower() or CHAINS}/{self.name}"

    @property
    def needs(self) -> tuple[Need, ...]:
        return (Need.parse(" and ".join(sorted(self.features)) or ANY_PROFILE),)

    def case(
        self, seed: int, attempt: int = 0, within: Target | None = None, one_part: bool = False
    ) -> TestCase:
        """A part that cannot be drawn is left out: not every result can be a shift, or an index."""
        draw = Draw(seed, self.name + "+" * attempt)
        either = frozenset(sorted(within.profiles)[-1:]) if within else EITHER_PROFILE
        target = parts.target_of(SPECS[0], self.features or either, within)
        sketch = Sketch(draw, target, _MOST_STRIPED if self.scenario == "stripes" else MAX_ELEMENTS)
        drawn, must_show = list(self.draw_parts(draw)), self.scenario != "constants"
        for part, kind in drawn:
            if parts.add_part(sketch, part, kind, _TRIES, must_show) and one_part:
                break
        tries = 0 if within else _LAST_TRIES  # a target file can rule every part out
        if sketch.steps or any(parts.add_part(sketch, *each, tries) for each in drawn):
            return sketch.test()
        raise TosaError("no part of it could be drawn")


def features_of(op: TypedOperator) -> Features:
    """One set of profiles and extensions that runs it. It is empty if either profile will do."""
    needs = (need.choices for need in op.needs())
    own = {name for choices in needs if len(choices) == 1 for name in choices[0]}
    for choices in (need.choices for need in op.needs()):
        if len(choices) > 1 and not {*map(frozenset, zip(PROFILES))} <= {*choices}:
            own |= choices[0]
    return frozenset(own.union(*(EXTENSIONS[name][:1] for name in own if name in EXTENSIONS)))


def suffix(features: Features) -> str:
    return "".join(f"_{name[4:].lower()}" for name in sorted(features) if name in EXTENSIONS)


def way_for(draw: Draw, number: int) -> Callable[..., Item]:
    """A chain's first example is plain. Later ones may be doubled, long, branched or constant."""
    others = chains.chain, chains.twins, chains.long_chain, chains.shared, chains.constant_chain
    return others[number % 5] if number % 5 == 3 or draw.happens(50) else chains.chain
