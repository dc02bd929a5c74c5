"""Tests of longer groups of operators: idioms, webs, fusions and triples."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial

from tosa_ref.conformance.generate.composed.record import (
    KINDS,
    ComposedTest,
    Drawn,
    Features,
    suffix,
    way_for,
)
from tosa_ref.conformance.operands import chains, control, fusion, idioms, parts, sources, webs
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.dtypes import FP16, FP32, INT8, INT16, INT32, DType
from tosa_ref.ops import OPERATORS
from tosa_ref.target import SPECS

_FUSIONS = 40  # for each time that an operator is in `fusion.CORES`
_FUSED = {
    "int": ("PRO-INT", fusion.CORES),
    "fp": ("PRO-FP", fusion.CORES),
    "int16": (
        "PRO-INT EXT-INT16 EXT-DOUBLEROUND",
        sorted([*parts.KERNELS, "RESCALE", "TABLE"] * 2),
    ),
}
_MOVES = "CONCAT", "PAD", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE"
_GLUE = {
    "PRO-INT": ("RESHAPE", "ADD", "CLAMP", "CAST", "RESCALE"),
    "PRO-FP": ("RESHAPE", "ADD", "CLAMP", "CAST"),
}
_IDIOM_TYPES = (
    (INT8, "PRO-INT"),
    (INT32, "PRO-INT"),
    (FP32, "PRO-FP"),
    (INT8, "PRO-INT EXT-DOUBLEROUND"),
    (INT16, "PRO-INT EXT-INT16"),
    (FP16, "PRO-FP"),
)


def idiom_tests(wanted: set[str], size: str, named: Collection[str]) -> Iterator[ComposedTest]:
    """If some are `named`, only those are worked out, which is quicker."""
    for index, (dtype, listed) in enumerate(_IDIOM_TYPES):
        features = frozenset(listed.split())
        ops, is_main = parts.offered(SPECS[0], features), index < 3
        table = idioms.idioms_for(dtype) | (idioms.AROUND_ANY if is_main or size == "full" else {})
        for number, idiom in enumerate(idioms.expanded(table, list(ops))):
            if wanted.isdisjoint(idiom.ops) or not (is_main or size == "full" or number % 3 == 0):
                continue
            if "EXT-DOUBLEROUND" in features and "RESCALE" not in idiom.ops:
                continue
            if size != "full" and _is_far_fetched(idiom, dtype):
                continue
            name = f"{idiom.name}_{dtype}{suffix(features - {'EXT-INT16'})}"
            if (not named or name in named) and idiom.links(ops, dtype):
                drawn = partial(_idiom_parts, idiom, dtype, features)
                yield ComposedTest(name, tuple(idiom.ops), "idiom", features, drawn)


def _is_far_fetched(idiom: idioms.Idiom, dtype: DType) -> bool:
    """Whether it has integer conversions around an operator that compilers do little with."""
    is_converted = idiom.name.startswith(("rescaled", "cast")) and dtype.is_integer
    return is_converted and not {*idiom.ops} <= parts.MERGED


def _idiom_parts(idiom: idioms.Idiom, dtype: DType, features: Features, draw: Draw) -> Drawn:
    links = idiom.links(parts.offered(SPECS[0], features), dtype)
    is_layout = all(OPERATORS[op].moves_data for op in idiom.ops)
    is_undone = idiom.ops[0] == idiom.ops[-1] and len(links) == 3 and {*idiom.ops} <= parts.MERGED
    for number in range(12 if is_undone else 8 if is_layout else 5 if len(links) < 7 else 3):
        way = chains.shared if number == 2 and draw.happens(30) else way_for(draw, number)
        yield partial(way, links), KINDS[(number + 1) % 2 if number < 3 else number % len(KINDS)]
    if dtype.is_integer and "REDUCE_SUM" in idiom.ops:
        yield from [(partial(chains.long_sum, links), sources.large)] * 2


def web_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    """Each operator among a few that nearly every backend has."""
    for profile, glue in _GLUE.items():
        features = frozenset([profile])
        for name in parts.offered(SPECS[0], features):
            ops = tuple(dict.fromkeys([name, *glue]))
            if wanted.intersection(ops):
                drawn = partial(_web_parts, ops, features)
                yield ComposedTest(f"web_{name}_{profile[4:]}".lower(), ops, "web", features, drawn)


def _only(ops: tuple[str, ...], features: Features) -> dict[str, list[TypedOperator]]:
    """What the parts of a test with these operators may draw on."""
    offered = parts.offered(SPECS[0], features)
    return {name: offered[name] for name in ops if name in offered}


def _web_parts(ops: tuple[str, ...], features: Features, draw: Draw) -> Drawn:
    offered = _only(ops, features)
    for name in [ops[0], *draw.shuffled([*ops[:1] * 8, *ops * 5])]:
        yield partial(webs.woven, offered, name), sources.varied


def fusion_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    for label, (listed, cores) in _FUSED.items():
        features = frozenset(listed.split())
        offered = parts.offered(SPECS[0], features)
        for name, weight in Counter(cores).items():
            ops = tuple(op for op in dict.fromkeys([name, *fusion.AROUND]) if op in offered)
            tests = (weight + 1) // 2
            for number in range(tests if name in offered and wanted.intersection(ops) else 0):
                drawn = partial(_fusion_parts, ops, features, _FUSIONS * weight // tests)
                yield ComposedTest(
                    f"fused_{name.lower()}_{label}_{number}", ops, "fusion", features, drawn
                )


def _fusion_parts(ops: tuple[str, ...], features: Features, count: int, draw: Draw) -> Drawn:
    offered = _only(ops, features)
    if "EXT-INT16" in features:  # other tests have the other types
        offered[ops[0]] = [op for op in offered[ops[0]] if INT16 in (op.in_t, op.out_t)]
    for number in range(count):
        yield partial(fusion.fused, offered, ops[0]), KINDS[number % len(KINDS)]


def triple_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    """Any three operators that move data, in a row. Compilers reorder and merge those most."""
    if wanted.isdisjoint(_MOVES):
        return
    for first, (dtype, profile) in itertools.product(_MOVES, ((INT8, "PRO-INT"), (FP32, "PRO-FP"))):
        ops, features = tuple(dict.fromkeys([first, *_MOVES])), frozenset([profile])
        drawn = partial(_triple_parts, first, dtype, features)
        yield ComposedTest(f"moves_{first}_{dtype}".lower(), ops, "triples", features, drawn)


def _triple_parts(first: str, dtype: DType, features: Features, draw: Draw) -> Drawn:
    offered = parts.offered(SPECS[0], features)
    links = {name: chains.Link([op for op in offered[name] if op.in_t is dtype]) for name in _MOVES}
    for second, third, number in itertools.product(_MOVES, _MOVES, range(3)):
        yield (
            partial(way_for(draw, number), [links[first], links[second], links[third]]),
            sources.varied,
        )


def nested_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    """Fusions in the bodies of control flow. A loop needs PRO-INT to count."""
    for name, profile in ("COND_IF", "PRO-INT"), ("COND_IF", "PRO-FP"), ("WHILE_LOOP", "PRO-INT"):
        features = frozenset([profile, "EXT-CONTROLFLOW"])
        around = (op for op in fusion.AROUND if op in parts.offered(SPECS[0], features))
        ops = name, "IDENTITY", *["GREATER"] * (name == "WHILE_LOOP"), *around
        if wanted.intersection(ops):
            drawn = partial(_nested_parts, ops, features)
            yield ComposedTest(
                f"nested_{name}_{profile[4:]}".lower(), ops, "nested", features, drawn
            )


def _nested_parts(ops: tuple[str, ...], features: Features, draw: Draw) -> Drawn:
    offered = _only(ops, features)
    cores = [name for name in fusion.CORES if name in offered]
    for number in range(_FUSIONS // 2):
        inner = [partial(fusion.fused, offered, draw.choice(cores)) for _ in range(3)]
        yield partial(control.nested, inner, ops[0] == "WHILE_LOOP"), KINDS[number % len(KINDS)]
