"""Elementwise operators, activation functions, comparisons and CAST."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tosa_ref.builder import Builder
from tosa_ref.conformance.generate.recipe import Make, Recipe, Scenario, Subject, illegal
from tosa_ref.conformance.generate.recipes.general import (
    CONSTANT_BUT_FIRST,
    NONZERO,
    is_float,
    ranks,
    usual,
)
from tosa_ref.conformance.operands.call import Call, Feed, TypedOperator
from tosa_ref.conformance.operands.draw import Source
from tosa_ref.conformance.operands.elementwise import applied, clamp, data_types, mended, overflows
from tosa_ref.conformance.operands.values import (
    combinations,
    edge_values,
    every_value,
    landmarks,
    stepped,
    typed,
)
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BOOL, INT32, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import activation, cast, data_nodes, elementwise_binary, families
from tosa_ref.ops.signature import DRAFT


def _arity(t: TypedOperator) -> int:
    return len(data_types(t))


def _is_binary(t: TypedOperator) -> bool:
    return _arity(t) == 2


def _numbers(t: TypedOperator) -> Sequence[int]:
    """Of the inputs, if there are several."""
    return range(1, _arity(t) + 1) if _arity(t) > 1 else ()


def _drawn(t: Subject, source: Source, *shapes: Shape) -> Call:
    """With one shape for each operand, or one for all."""
    return applied(t, *map(source, data_types(t), shapes * _arity(t)))


def _typical(t: Subject) -> Call:
    return _drawn(t, t.draw.plain, (2, 3, 5))


def _edges(t: Subject) -> Call:
    values = landmarks if _arity(t) == 1 else edge_values
    return applied(t, *combinations(*map(values, data_types(t))))


def _subnormals(t: Subject) -> Call:
    def source(dtype: DType, shape: Shape) -> Array:
        return (t.draw.subnormal if dtype.is_float else t.draw.plain)(dtype, shape)

    return _drawn(t, source, (7, 37))


def _is_narrow(t: TypedOperator) -> bool:
    return t.in_t is not BOOL and sum(dtype.bits for dtype in data_types(t)) <= 16


def _whole_range(t: Subject) -> Call:
    return applied(t, *combinations(*map(every_value, data_types(t))))


def _neighbours(t: Subject) -> Call:
    """Operands that are equal, or as near as they can be."""
    values = t.draw.wide(t.in_t, (263,))
    return applied(t, values, stepped(values, t.draw.integers(-1, 1, (263,)), t.in_t))


def _broadcast_rank(t: Subject, rank: int) -> Call:
    """Each axis has size 1 in one operand, and the operands take turns at it."""
    shape, turns = t.draw.shape(rank), t.draw.permutation(rank + 1)[:rank]
    turns = (turns + t.draw.integer(0, 2)) % (_arity(t) + (rank > 3))
    shapes = [tuple(np.where(turns == i, 1, shape).tolist()) for i in range(_arity(t))]
    return _drawn(t, t.draw.mixed, *shapes)


def _broadcast_input(t: Subject, number: int) -> Call:
    return _drawn(t, t.draw.random, *((1, 1, 1) if n == number else (3, 4, 5) for n in _numbers(t)))


def _constants(t: TypedOperator) -> Sequence[float]:
    return (0, 1) if t.in_t is BOOL else (0, 1, -1, 2, *[0.5] * t.in_t.is_float)


def _by_constant(t: Subject, value: float) -> Call:
    """Compilers rewrite these, and the rewrite may not hold for every first operand."""
    return replace(applied(t, landmarks(t.in_t), typed([value], t.in_t)), feed="first")


def _same_operand(t: Subject) -> Call:
    """x - x is not always 0, nor x == x always true."""
    legal = applied(t, landmarks(t.in_t), landmarks(t.in_t))
    a, b = legal["input1"], legal["input2"]
    values = a[(a == b) | ((a != a) & (b != b))]
    return applied(t, values, values).repeating(1)


def _with_input_of(shape: Shape) -> Make:
    return lambda t, number: t.typical().resized(**{f"input{number}": shape})


def _giving_shape_of_input(t: Subject, number: int) -> Call:
    return t.typical().resized(**{f"input{number}": (2, 1, 5)}).giving((2, 1, 5))


def _elementwise(
    typical: Make = _typical, edges: Make = _edges, whole_range: Make = _whole_range
) -> list[Scenario]:
    return [
        *usual(typical, edges),
        CONSTANT_BUT_FIRST,
        NONZERO,
        Scenario("whole_range", whole_range, when=_is_narrow),
        Scenario("rank", lambda t, n: _drawn(t, t.draw.mixed, t.draw.shape(n)), ranks, per_row=1),
        Scenario("wide", lambda t: _drawn(t, t.draw.wide, (3, 1, 691)), per_row=1),
        Scenario("large", lambda t: _drawn(t, t.draw.mixed, (t.draw.large_size(),)), per_row=0),
        Scenario("subnormals", _subnormals, when=is_float, per_row=1),
        Scenario(
            "neighbours", _neighbours, when=lambda t: _is_binary(t) and t.in_t != BOOL, per_row=1
        ),
        Scenario("broadcast_rank", _broadcast_rank, lambda t: ranks(t)[1:], _numbers, per_row=3),
        Scenario("broadcast_input", _broadcast_input, _numbers, per_row=1),
        Scenario("by_constant", _by_constant, _constants, _is_binary, per_row=2),
        Scenario("same_operand", _same_operand, when=_is_binary, per_row=1),
        illegal("rank-mismatch", "lower_rank", _with_input_of((3, 5)), _numbers),
        illegal("broadcast", "clashing_input", _with_input_of((2, 2, 5)), _numbers),
        illegal("output-shape", "shape_of_broadcast_input", _giving_shape_of_input, _numbers),
    ]


def _is_int32(t: TypedOperator) -> bool:
    return t.in_t is INT32


def _mul_shift(t: Subject, shift: int, feed: Feed = "usual") -> Call:
    """Edges, random products and ties."""
    half = min(shift - 1, 30), min(max(shift - 31, 0), 30)
    odd = 2 * t.draw.integers(-(2 ** (30 - half[1])), 2 ** (30 - half[1]) - 1, (64,)) + 1
    ties = typed(odd << half[1], INT32), t.draw.among([-(1 << half[0]), 1 << half[0]], (64,))
    edges = combinations(edge_values(INT32), edge_values(INT32))
    a, b = (
        np.concatenate([edge, tie, t.draw.random(INT32, (400,))])
        for edge, tie in zip(edges, ties, strict=True)
    )
    # The rounding is an addition in 64 bits, which must not overflow either.
    bad = overflows(((a * b >> (shift - 1)) + 1) >> 1) | (a * b >= 1 << 62)
    return replace(t.call(a, mended(b, bad, 1), [shift]), feed=feed)


_MUL = [
    *_elementwise(),
    Scenario("shift", _mul_shift, (1, 2, 7, 15, 16, 30, 31, 32, 33, 47, 62, 63), _is_int32),
    Scenario("constant_with_shift", partial(_mul_shift, feed="none"), [1, 32], _is_int32),
    Scenario(
        "dynamic_shift", partial(_mul_shift, feed="all"), [3, 33], _is_int32, needs="EXT-DYNAMIC"
    ),
]


def _by_every_amount(t: Subject, values: Array) -> Call:
    return t.call(*combinations(values, np.arange(t.in_t.bits)))


def _shift_edges(t: Subject) -> Call:
    return _by_every_amount(t, np.concatenate([edge_values(t.in_t), t.draw.plain(t.in_t, (16,))]))


def _then_widened(t: Subject) -> TestCase:
    """A backend that holds narrow results in wider registers must extend their sign."""
    b, call = Builder(), t.edges()
    inputs = [b.input(tensor.name, tensor.shape, tensor.dtype) for tensor in call.operands]
    (shifted,) = b.operator(t.node.op, inputs, t.choices)
    graph = b.build({"output": b.operator("CAST", [shifted], dtype=INT32)[0]})
    return TestCase(graph, {name: call[name] for name in graph.main.inputs})


_SHIFT = [
    *_elementwise(_typical, _shift_edges, lambda t: _by_every_amount(t, every_value(t.in_t))),
    Scenario(
        "then_widened", _then_widened, when=lambda t: t.in_t.bits < 32, per_row=1, needs="PRO-INT"
    ),
]


def _limits(t: TypedOperator) -> dict[str, tuple[float, float]]:
    limits = {"relu6": (0, 6), "equal": (3, 3), "positive": (2, 100), "negative": (-100, -2)}
    if not t.in_t.is_float:
        low, high = t.in_t.min, t.in_t.max
        return {**limits, "widest": (low, high), "nearly_widest": (low + 1, high - 1)}
    widest = -t.in_t.normal_max, t.in_t.normal_max
    return {**limits, "widest": widest, "relu": (0, np.inf), "infinite": (-np.inf, np.inf)}


def _to_one_infinity(t: Subject, sign: int) -> Call:
    """Both limits are infinite, and yet it changes every value."""
    return clamp(t, landmarks(t.in_t), (sign * np.inf, sign * np.inf))


def _clamps_merged(t: Subject, limits: tuple[int, int]) -> TestCase:
    """Compilers make one of two, whose ranges may not even overlap."""
    return clamp(t, landmarks(t.in_t), (0, 3)).then(clamp(t, landmarks(t.in_t), limits))


def _swapped_limits(t: Subject) -> Call:
    low, high = typed([2, 1], t.in_t).tolist()
    return t.typical().but(min_val=low, max_val=high)


def _nan_limit(t: Subject, name: str) -> Call:
    return t.typical().but(**{name: np.nan})


_CLAMP = [
    *_elementwise(lambda t: clamp(t, t.draw.plain(t.in_t, (2, 3, 5)), (-1, 1))),
    Scenario("limits", lambda t, name: clamp(t, landmarks(t.in_t), _limits(t)[name]), _limits),
    Scenario("one_infinity", _to_one_infinity, [-1, 1], is_float, per_row=0),
    Scenario("merged", _clamps_merged, [(2, 4), (5, 9), (-6, -2)], per_row=1),
    illegal("max-below-min", "swapped_limits", _swapped_limits, per_row=1),
    illegal("limit-nan", "nan", _nan_limit, ["min_val", "max_val"], is_float, per_row=2),
]


def _there_and_back(t: Subject) -> TestCase:
    """The two do not cancel. The first is exact, as a judge needs it to be."""
    there = t.edges().settled()
    return there.then(there.retyped(input=t.out_t, output=t.in_t))


def _rounds(t: TypedOperator) -> bool:
    if t.out_t.is_float:
        digits = t.in_t.normal_frac if t.in_t.is_float else t.in_t.bits - 2
        return digits > t.out_t.normal_frac and t.in_t is not BOOL
    return t.in_t.is_float


def _cast_ties(t: Subject) -> Call:
    """Values halfway between two results, and those next to them, to both ends of the range."""
    in_t, out_t = t.in_t, t.out_t
    if out_t.is_float:
        ends = typed([out_t.normal_min, out_t.normal_max, -out_t.normal_max], out_t)
        sample = t.draw.wide(out_t, (200,)), t.draw.floats(out_t, (100,), 0, 30), ends
        below = np.concatenate(sample).astype(np.float64)
        halves = np.ldexp(np.sign(below), np.frexp(below)[1] - out_t.normal_frac - 2)
        exact = np.concatenate([below + halves, [out_t.normal_min / 2]])
    else:
        exact = np.concatenate([np.arange(-9, 9), t.draw.random(out_t, (200,))]) + 0.5
    least, most = (in_t.normal_min, in_t.normal_max) if in_t.is_float else (1, in_t.max)
    values = typed(exact[(least <= abs(exact)) & (abs(exact) <= most)], in_t)
    return applied(t, np.stack([stepped(values, step, in_t) for step in (-1, 0, 1)]))


_CAST = [
    *_elementwise(),
    Scenario("there_and_back", _there_and_back, when=lambda t: not t.out_t.is_float),
    Scenario("ties", _cast_ties, when=_rounds),
    Scenario(
        "input_unsigned",
        lambda t: t.edges().but(input_unsigned=True),
        when=lambda t: t.in_t.is_integer,
        since=DRAFT,
    ),
    illegal(
        "unsigned-type",
        "unsigned",
        lambda t, _: t.typical().but(input_unsigned=True),
        lambda t: [] if t.in_t.is_integer else [t.in_t.kind],
        since=DRAFT,
    ),
]


def _small_entries(t: Subject) -> Call:
    """A compiler may scale a table that leaves most of its type unused."""
    call = _edges(t)
    return t.call(call["input1"], call["table"] >> t.in_t.bits // 2)


_TABLE = [*_elementwise(), Scenario("small_entries", _small_entries)]

RECIPES = [
    Recipe([families.Elementwise, data_nodes.Identity], _elementwise()),
    Recipe([elementwise_binary.Mul], _MUL),
    Recipe([elementwise_binary.Shift], _SHIFT),
    Recipe([elementwise_binary.Table], _TABLE),
    Recipe([activation.Clamp], _CLAMP),
    Recipe([cast.Cast], _CAST),
]
