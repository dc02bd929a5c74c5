"""Tests of every pair of operators where one can feed the other."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from tosa_ref.conformance.generate.composed.record import (
    EVERYTHING,
    KINDS,
    ComposedTest,
    Drawn,
    Features,
    features_of,
    suffix,
    way_for,
)
from tosa_ref.conformance.operands import chains, parts, sources
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.chains import Link
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.parts import data_positions, ranks
from tosa_ref.dtypes import BF16, BOOL, FP16, FP32, INT8, INT16, INT32, DType
from tosa_ref.ops import OPERATORS, families
from tosa_ref.target import PROFILES, SPECS

_CONVERTED = sources.edgy, sources.varied, sources.special, sources.varied, sources.varied


@cache
def _ends(name: str) -> tuple[dict[Any, list[TypedOperator]], dict[Any, list[Link]]]:
    """By type and features, the operator as it can give a tensor and as it can take one."""
    giving, taking = defaultdict(list), defaultdict(list)
    for op in parts.offered(SPECS[0], EVERYTHING)[name]:
        if (features := features_of(op)).isdisjoint({"EXT-INEXACTROUND"}):
            giving[op.out_t, features].append(op)
            for position in data_positions(op):
                taking[op.input_t(position), features].append(Link([op], position))
    return giving, taking


def _joints(first: str, second: str) -> dict[tuple[DType, Features], list[Any]]:
    """The ways in which one can feed the other, by the type between them and the features."""
    joints = defaultdict(list)
    for ((given, own), ops), ((taken, other), links) in itertools.product(
        _ends(first)[0].items(), _ends(second)[1].items()
    ):
        if given is taken:
            out = ranks(ops[0], None)
            if fit := [k for k in links if any(r in out for r in ranks(k.ops[0], k.position))]:
                joints[given, own | other].append((ops, fit))
    return joints


def pair_tests(first: str, second: str, is_full: bool) -> Iterator[ComposedTest]:
    """An integer and a float type, and more for the operators that compilers most often merge."""
    joints, count = _joints(first, second), chains.interest(first, second)
    converts = OPERATORS[first].converts, OPERATORS[second].converts
    taken: set[object] = set()
    order = FP32, INT8, INT32, BOOL, INT16, FP16, BF16

    def preference(key: tuple[DType, Features]) -> tuple[int, int, list[str]]:
        return len(key[1]), order.index(key[0]) if key[0] in order else 9, sorted(key[1])

    for dtype, features in sorted(joints, key=preference):
        is_plain = features.issubset(PROFILES) and len(features) < 2
        group = dtype if count > 1 and dtype not in (INT16, FP16) else dtype.is_float
        is_usual = is_plain and group not in taken and (group is dtype or count == 1)
        is_needed = not taken  # an operator such as FFT2D is only in an extension
        is_converted = all(converts) or (first == second and count > 1 and is_plain)
        is_requantised = second == "RESCALE" and count > 1 and len(features) == 2
        if is_usual or is_needed or is_converted or is_requantised or (is_full and is_plain):
            taken.add(group)
            profiles = "_" + "_".join(sorted(features & {*PROFILES})).replace("PRO-", "")
            clash = sum(t is dtype and suffix(f) == suffix(features) for t, f in joints) > 1
            name = f"{first}_{dtype}_then_{second}{suffix(features)}{profiles.rstrip('_') * clash}"
            drawn = partial(_pair_parts, first, second, dtype, features)
            yield ComposedTest(name.lower(), (first, second), "pair", features, drawn)


def _pair_parts(first: str, second: str, dtype: DType, features: Features, draw: Draw) -> Drawn:
    """`first` feeds each operand of `second` in turn. Two conversions get each pair of types."""
    routes: dict[object, tuple[list[TypedOperator], list[TypedOperator], int]] = {}
    converts = OPERATORS[first].converts and OPERATORS[second].converts
    for ops, links in _joints(first, second)[dtype, features]:
        for op, ((other,), position, *_) in itertools.product(ops, links):
            key = (op.in_t, other.out_t) if converts else position
            route = routes.setdefault(key, ([], [], position))
            route[0].append(op)
            route[1].append(other)
    every = list(routes.values())
    count = chains.interest(first, second) if len(features) < 2 else 3
    is_elementwise = all(issubclass(OPERATORS[op], families.Elementwise) for op in (first, second))
    if is_for_specials := count == 1 and dtype.is_float and is_elementwise and not converts:
        count = 3  # so that each special value is likely to be there
    if converts and first == second:  # each pair of types has a rule of its own
        count = len(every) * (2 if first == "CAST" or len(features) > 1 else 5)
    every += every[:1] * (count // 2 - 1 if not converts else 0)  # the first operand matters most
    for number in range(max(len(every), count)):
        firsts, seconds, position = every[number % len(every)]
        links = [Link(firsts), Link(seconds, position)]
        way = chains.chain if converts and number < len(every) else way_for(draw, number)
        kinds = _CONVERTED if converts else KINDS
        turn = number // len(every) if converts else number
        yield partial(way, links), sources.special if is_for_specials else kinds[turn % len(kinds)]
