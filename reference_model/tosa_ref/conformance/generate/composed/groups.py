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

# The types of networks, with what they need and the layers that they start with.
_NETWORKS = (
    (INT8, "PRO-INT", fusion.WEIGHTED),
    (FP32, "PRO-FP", fusion.WEIGHTED),
    (INT16, "PRO-INT EXT-INT16 EXT-DOUBLEROUND", fusion.KERNELS),
    (INT8, "PRO-INT PRO-FP", ["quantise"] * 4),
)
_NETWORK_KINDS = *KINDS, *[sources.varied] * 4
_STRIPED = (
    *("conv2d", "depthwise_conv2d", "transpose_conv2d", "avg_pool2d", "max_pool2d", "resize"),
    *("padded", "linear", "merged", "reduction"),
)
_NESTED = 20  # bodies in a test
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
            if size != "full" and (
                _is_far_fetched(idiom) or (dtype is INT32 and _is_layout(idiom))
            ):
                continue
            name = f"{idiom.name}_{dtype}{suffix(features - {'EXT-INT16'})}"
            if (not named or name in named) and idiom.links(ops, dtype):
                drawn = partial(_idiom_parts, idiom, dtype, features)
                yield ComposedTest(name, tuple(idiom.ops), "idiom", features, drawn)


def _is_far_fetched(idiom: idioms.Idiom) -> bool:
    """Whether it converts or reshapes around an operator that compilers do little with."""
    return idiom.name.startswith(("rescaled", "cast", "reshaped")) and not (
        parts.MERGED.issuperset(idiom.ops)
    )


def _is_layout(idiom: idioms.Idiom) -> bool:
    return all(OPERATORS[op].moves_data for op in idiom.ops)


def _idiom_parts(idiom: idioms.Idiom, dtype: DType, features: Features, draw: Draw) -> Drawn:
    links = idiom.links(parts.offered(SPECS[0], features), dtype)
    is_undone = idiom.ops[0] == idiom.ops[-1] and len(links) == 3 and {*idiom.ops} <= parts.MERGED
    for number in range(
        12 if is_undone else 8 if _is_layout(idiom) else 5 if len(links) < 7 else 3
    ):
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
    """Each layer before each other. A layer has as many tests as its weight."""
    for dtype, listed, layers in _NETWORKS:
        for layer, weight in Counter(layers).items():
            for number in range(weight):
                # Converters from TensorFlow Lite round twice, and others once.
                twice = ["EXT-DOUBLEROUND"] if dtype.is_integer and number % 2 else []
                features, op = frozenset([*listed.split(), *twice]), fusion.LAYERS[layer].op
                ops = _usual(op, features)
                if op in parts.offered(SPECS[0], features) and wanted.intersection(ops):
                    name = f"fused_{layer}_{dtype}_{number}"
                    drawn = partial(_fusion_parts, layer, dtype, features)
                    yield ComposedTest(name, ops, "fusion", features, drawn)


def _usual(first: str, features: Features) -> tuple[str, ...]:
    """The operators that a test of networks is all but sure to have. It may have any other."""
    offered = parts.offered(SPECS[0], features)
    common = (entry.op for entry in fusion.LAYERS.values() if entry.weight > 1)
    return tuple(
        dict.fromkeys([first, *(op for op in common if op in offered and op in parts.MERGED)])
    )


def _fusion_parts(layer: str, dtype: DType, features: Features, draw: Draw) -> Drawn:
    offered = parts.offered(SPECS[0], features)
    for second in fusion.WEIGHTED:
        names = [layer, second, *["dequantise"] * (layer == "quantise")]
        own = FP16 if dtype is FP32 and draw.happens(20) else dtype
        yield partial(fusion.fused, offered, own, names), draw.choice(_NETWORK_KINDS)


def stripe_tests(wanted: set[str]) -> Iterator[ComposedTest]:
    """Layers on an image so large that a compiler must cut it into stripes."""
    features = frozenset(["PRO-INT"])
    for layer in _STRIPED:
        if (op := fusion.LAYERS[layer].op) in wanted:
            drawn = partial(_stripe_parts, layer, features)
            yield ComposedTest(f"striped_{layer}_int8", (op,), "stripes", features, drawn)


def _stripe_parts(layer: str, features: Features, draw: Draw) -> Drawn:
    offered, image = parts.offered(SPECS[0], features), fusion.large_image(draw, INT8)
    return itertools.repeat((partial(fusion.on_large_image, offered, layer, image), KINDS[0]), 8)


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
    """Networks in the bodies of control flow. A loop needs PRO-INT to count."""
    for name, dtype in ("COND_IF", INT8), ("COND_IF", FP32), ("WHILE_LOOP", INT8):
        features = frozenset(["PRO-FP" if dtype.is_float else "PRO-INT", "EXT-CONTROLFLOW"])
        if wanted.intersection(ops := _usual(name, features)):
            drawn = partial(_nested_parts, name, dtype, features)
            yield ComposedTest(f"nested_{name.lower()}_{dtype}", ops, "nested", features, drawn)


def _nested_parts(name: str, dtype: DType, features: Features, draw: Draw) -> Drawn:
    network = partial(fusion.fused, parts.offered(SPECS[0], features), dtype)
    for number in range(_NESTED):
        inner = [partial(network, [draw.choice(fusion.WEIGHTED)]) for _ in range(3)]
        yield partial(control.nested, inner, name == "WHILE_LOOP"), KINDS[number % len(KINDS)]
