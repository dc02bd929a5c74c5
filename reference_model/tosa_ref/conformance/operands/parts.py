"""The small subgraphs that tests and random graphs are made of: chains, constants and sizes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError, around, echoes, is_drawn, sources
from tosa_ref.conformance.operands.call import Call, TypedOperator, operand, typed_operators
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.movement import regrouped
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import BOOL, SHAPE, Array
from tosa_ref.graph import Shape
from tosa_ref.ops import OPERATORS, families, fft, reduction
from tosa_ref.target import SPECS, Target

# Each part is drawn by a function of the sketch and the kind of its data.
Part = Callable[[Sketch, Kind], Item]

WIDTHS = 8, 16, 32, 64, 128, 256  # of vectors and tiles
LONG_SUMS = 1024, 4096  # terms, for which a narrow partial sum has no room

_RANKS = 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 5, 6
_TAME = sources.varied, sources.varied, sources.small, sources.signs, sources.small
# The operators that compilers fuse, merge and move across each other.
KERNELS = {"CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL", "AVG_POOL2D", "MAX_POOL2D"}
MERGED = KERNELS | {
    *("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "CLAMP", "NEGATE", "CAST", "RESCALE", "TABLE"),
    *("TRANSPOSE", "RESHAPE", "PAD", "SLICE", "CONCAT", "TILE", "REVERSE", "RESIZE", "REDUCE_SUM"),
    *("REDUCE_MAX", "ARGMAX"),
}
_PICKY_TRIES = 3
_WEIGHTS = "weight", "bias"  # which many compilers take only as constants


@cache
def offered(spec: str, features: frozenset[str]) -> dict[str, list[TypedOperator]]:
    """By name, the operators that parts can have, in each row of types and choice of modes."""
    return offered_by(target_of(spec, features))


@lru_cache(maxsize=64)
def offered_by(target: Target) -> dict[str, list[TypedOperator]]:
    every = {
        name: [
            op
            for row in node.signature.types
            if target.meets(row.need)
            for op in typed_operators(node, node.signature, row, target)
            if is_drawn(op)
        ]
        for name, node in sorted(OPERATORS.items())
    }
    return {name: ops for name, ops in every.items() if ops}


@cache
def target_of(spec: str, features: frozenset[str], within: Target | None = None) -> Target:
    if within:
        return within.having(spec, features)
    profiles = [name for name in features if name.startswith("PRO-")]
    return Target(spec, profiles, features.difference(profiles) or ["none"])


def supported(sketch: Sketch, ops: Sequence[TypedOperator]) -> Sequence[TypedOperator]:
    """As a target file has them, with its limits. If it has none, those of the same types."""
    if not sketch.target.file:
        return ops
    types, modes = (
        {(op.in_t, op.out_t) for op in ops},
        {(op.row, *op.choices.values()) for op in ops},
    )
    own = offered_by(sketch.target).get(ops[0].node.op, [])
    if alike := [op for op in own if (op.in_t, op.out_t) in types]:
        return [op for op in alike if (op.row, *op.choices.values()) in modes] or alike
    raise UnsuitableError


def any_of(draw: Draw, ops: Sequence[TypedOperator]) -> TypedOperator:
    """Unsigned values are rare, as they are in networks."""
    if not ops:
        raise UnsuitableError
    op = draw.choice(ops)
    for _ in range(3):
        if op.choices.get("input_unsigned") or op.choices.get("output_unsigned"):
            op = draw.choice(ops)
    return op


def data_positions(op: TypedOperator) -> list[int]:
    """Those of the operands that need not be constants. A list counts as two."""
    inputs = op.signature.inputs
    return [0, 1] if inputs[0].variadic else [i for i, a in enumerate(inputs) if not a.constant]


def ranks(op: TypedOperator, position: int | None, spec: str = SPECS[0]) -> range:
    """Those that an operand can have, or with no position the result."""
    argument = op.signature.outputs[0] if position is None else op.argument(position)
    if op.node.op == "MATMUL" and spec == SPECS[0]:
        return range(3, 4)
    return range(argument.min_rank, min(argument.max_rank, op.level.max_rank) + 1)


def any_rank(draw: Draw, *allowed: range) -> int:
    if suitable := [rank for rank in _RANKS if all(rank in each for each in allowed)]:
        return draw.choice(suitable)
    raise UnsuitableError


def add_part(sketch: Sketch, part: Part, kind: Kind, tries: int, must_show: bool = True) -> bool:
    """Try `kind` of data and then tamer ones, at first insisting on a result that tells much."""

    def grow(number: int) -> None:
        result = part(sketch, kind if number < 2 else _TAME[(number - 2) % len(_TAME)])
        if must_show and number < _PICKY_TRIES and not _shows(result):
            raise UnsuitableError

    return any(sketch.attempt(partial(grow, number)) for number in range(tries))


def _shows(item: Item) -> bool:
    """Whether a mistake would be seen in it: it is not mostly NaN or saturated, nor all alike."""
    data = item.data
    if item.dtype.is_float:
        lost = ~np.isfinite(data.astype(np.float32))
    else:
        lost = (item.dtype is not BOOL) & ((data == item.dtype.min) | (data == item.dtype.max))
    is_flat = data.size > 1 and bool((data == data.flat[0]).all())
    return not is_flat and bool(np.count_nonzero(lost) <= 0.7 * data.size)


def _first_call(sketch: Sketch, op: TypedOperator, kind: Kind, shape: Shape, at: int = 0) -> Call:
    """A call on new data, whose operand in the position `at` has this shape."""
    if issubclass(op.node, fft.Fourier):
        shape = shape[0], *(1 << (size.bit_length() - 1) for size in shape[1:])
    op = replace(supported(sketch, [op])[0], draw=sketch.draw, source=kind)
    return around(op, op.data(*shape, dtype=op.input_t(at)), at)


def _leaves(op: TypedOperator, call: Call, is_input: Callable[[int], bool]) -> list[Item]:
    """An input or a constant for each operand. One tensor that is there twice stays one."""
    fixed = op.signature.constant_positions
    items = {
        tensor: Item(np.asarray(tensor.value), tensor.dtype, i not in fixed and is_input(i))
        for i, tensor in enumerate(call.operands)
    }
    return [items[tensor] for tensor in call.operands]


def _is_usually_input(draw: Draw, op: TypedOperator, position: int) -> bool:
    return op.argument(position).name not in _WEIGHTS and (not position or draw.happens(40))


# Chains.


def interest(first: str, second: str) -> int:
    """How many examples a pair deserves, by how much compilers do with it."""
    if not {first, second} <= MERGED:
        return 5 if first == second else 1
    are_layout = OPERATORS[first].moves_data and OPERATORS[second].moves_data
    if first == second or (first == "PAD" and second in KERNELS):
        return 20
    has_kernel = (first in KERNELS) != (second in KERNELS)
    return 8 if are_layout or has_kernel or first == "PAD" else 4


class Link(NamedTuple):
    """One operator of a chain."""

    ops: Sequence[TypedOperator]  # to choose among
    position: int = 0  # in which it takes the result before
    # For each data operand in turn, if they are given: "_" for the result before, "x" for the
    # chain's input, "y" for another like it, a label, a number, or "c" for any constant.
    operands: Sequence[str] = ()
    label: str = ""


def chain(
    links: Sequence[Link], sketch: Sketch, kind: Kind, x: Item | None = None, width: int = 0
) -> Item:
    """Add the operators, on `x` or on a new input, which with a `width` is longer than that."""
    links = [link._replace(ops=supported(sketch, link.ops)) for link in links]
    draw, first = sketch.draw, any_of(sketch.draw, links[0].ops)
    if x is None:
        wanted = _ranks_ahead(links, sketch.target.spec)
        rank = any_rank(draw, *wanted)
        if issubclass(first.node, reduction.Search):
            rank = min(any_rank(draw, *wanted[1:]) + 1, 6)
        shape = sources.small_shape(draw, rank)
        if width and rank:
            shape = _long_shape(draw, rank, [draw.choice((-1, draw.integer(-rank, -1)))], width)
        if any(issubclass(link.ops[0].node, fft.Fourier) for link in links):
            shape = tuple(1 << (size.bit_length() - 1) for size in shape)
        at = links[0].position
        data = _first_call(sketch, first, kind, shape, at).operands[at]
        # Converters leave operators on constants, above all on weights.
        is_constant = draw.happens(25 if links[-1].position else 4)
        x = sketch.feed(Item(np.asarray(data.value), data.dtype, not is_constant))
    known = {"x": x, "_": x}
    for index, link in enumerate(links):
        given = {
            position: _named(name, known, replace(first, draw=draw))
            for position, name in enumerate(link.operands)
            if name[0].isalpha() or name == "_"
            if name != "c"
        } or {link.position: known["_"]}
        suitable = [o for o in link.ops if all(o.input_t(i) is v.dtype for i, v in given.items())]
        op = first if not index and first in suitable else any_of(draw, suitable)
        op = replace(op, draw=draw, source=kind if kind in _TAME[2:] else sources.parameter)
        ahead = _ranks_ahead(links[index + 1 :], sketch.target.spec)
        known["_"] = known[link.label] = _apply(sketch, op, given, link.operands, ahead)
    return known["_"]


def _named(name: str, known: dict[str, Item], op: TypedOperator) -> Item:
    if name == "y" and name not in known:
        known[name] = echoes.shuffled(known["x"], op.draw)
    return known[name]


def _ranks_ahead(links: Sequence[Link], spec: str) -> list[range]:
    """What the operators ask of a rank, as far as the first that changes it."""
    wanted = []
    for op, position in ((link.ops[0], link.position) for link in links):
        wanted.append(ranks(op, position, spec))
        if op.node.op == "RESHAPE":
            break
    return wanted


def _apply(
    sketch: Sketch,
    op: TypedOperator,
    given: Mapping[int, Item],
    words: Sequence[str],
    ahead: Sequence[range],
) -> Item:
    """Add `op` with the given operands, and others that suit them."""
    draw, (position, x) = sketch.draw, next(iter(given.items()))
    came_before = any(step.call.op == op.node.op for step in echoes.history(x))
    is_echo = not position and draw.happens(75 if came_before else 55)
    call = echoes.echo(op, x) if is_echo else None
    call = call or around(op, x.data, position)
    if op.node.op == "RESHAPE" and not all(len(call["shape"]) in each for each in ahead):
        rank = any_rank(draw, range(x.data.size > 1, 7), *ahead)
        call = op.call(x.data, regrouped(draw, x.data.size, rank))
    if draw.happens(80 if is_echo else 35):
        call = echoes.with_earlier_zero_point(call, x)
    operands = _leaves(op, call, lambda i: _is_usually_input(draw, op, i))
    for i, word in enumerate(words):
        if i not in given:
            ones = np.full((1,) * x.data.ndim, 0 if word == "c" else float(word))
            data = operands[i].data if word == "c" else typed(ones, operands[i].dtype)
            operands[i] = Item(data, operands[i].dtype)
    if not words:
        for i in data_positions(op)[: len(operands)]:
            if i != position and operands[i].dtype is x.dtype:
                operands[i] = _partner(sketch, op, x, operands[i])
            if i != position and operands[i].is_constant and draw.happens(15):
                operands[i] = echoes.earlier_constant(sketch, operands[i])
            if i != position and not operands[i].step:
                operands[i] = sketch.feed(operands[i])
    return sketch.add(call, [given.get(i, item) for i, item in enumerate(operands)])


def _partner(sketch: Sketch, op: TypedOperator, x: Item, drawn: Item) -> Item:
    """Often `x` itself, what it came from, or its twin, so that paths part and join again."""
    draw = sketch.draw
    joins = issubclass(op.node, families.Elementwise) or op.signature.inputs[0].variadic
    if not (joins or drawn.shape == x.shape):
        return drawn
    if x.step and x.step.call.operands and draw.happens(18):
        call, (first, *rest), _ = x.step
        if draw.happens(50):
            return sketch.add(call, [echoes.shuffled(first, draw), *rest])
        if sibling := _sibling(sketch, x):
            return sibling
    if draw.happens(25 if x.step else 8):
        kin = draw.choice(echoes.relatives(x))
        if kin.is_constant and kin.dtype is not BOOL and draw.happens(40):
            return Item(np.asarray(-kin.data), kin.dtype)
        return kin
    if op.out_t is BOOL and drawn.shape == x.shape and not x.extremes:  # some must be equal
        return replace(drawn, data=np.where(draw.chance(3, x.shape), x.data, drawn.data))
    return drawn


def _sibling(sketch: Sketch, x: Item) -> Item | None:
    """The operator that gave `x` again, on the same data, with other attributes or constants."""
    assert x.step
    call, (first, *_), _ = x.step
    ops = offered_by(sketch.target).get(call.op, [])
    ops = [op for op in ops if op.input_t(0) is first.dtype and op.out_t is x.dtype]
    for _ in range(4 if ops else 0):
        op = replace(any_of(sketch.draw, ops), draw=sketch.draw, source=sources.varied)
        other = around(op, first.data)
        operands = [first, *_leaves(op, other, lambda _: False)[1:]]
        if (result := sketch.add(other, operands)).shape == x.shape:
            return result
        sketch.steps.pop()
    return None


def shared(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    """A chain with an inner result that is an output too, or has a second reader."""
    cut = sketch.draw.integer(1, len(links) - 1)
    result = chain(links, sketch, kind)
    inner = echoes.history(result)[1:][: len(links) - cut]
    if not inner:
        return result
    if links[cut].operands or sketch.draw.happens(40):
        inner[-1].results[0].is_output = True
    else:
        chain(links[cut : cut + 1], sketch, kind, inner[-1].results[0])
    return result


def twins(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    """A chain, and then one whose first operator has the same attributes and constants."""
    start = len(sketch.steps)
    result = chain(links, sketch, kind)
    if any(link.operands for link in links[1:]):  # those name tensors of the first chain
        return result
    call, (x, *others), _ = sketch.steps[start]
    if sketch.draw.happens(70):
        x = echoes.shuffled(x, sketch.draw)
    return chain(links[1:], sketch, kind, sketch.add(call, [x, *others]))


def long_chain(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    """Fused operators have kernels of their own, and so remainders of their own."""
    return chain(links, sketch, kind, width=sketch.draw.choice(WIDTHS))


def long_sum(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    return chain(links, sketch, kind, width=LONG_SUMS[-1])


# Constants.


def with_constants(
    op: TypedOperator, kinds: Mapping[int, Kind], sketch: Sketch, kind: Kind, dynamic: bool = False
) -> Item:
    """One operator, with a constant of the given kind in each of these positions.

    With `dynamic`, the operands that are constants as a rule are inputs.
    """
    draw = sketch.draw
    shape = sources.small_shape(draw, any_rank(draw, ranks(op, 0, sketch.target.spec)))
    call = _first_call(sketch, op, kind, shape)
    for position, own in kinds.items():
        if position < len(call.operands):
            old = call.operands[position]
            data = own(draw, old.dtype, old.shape)
            call = call.placing(position, operand(old.name, data, old.dtype))
    has_weights = any(op.argument(position).name in _WEIGHTS for position in kinds)
    operands = _leaves(op, call, lambda i: min(i, 1 if has_weights else i) not in kinds)
    if has_weights:
        operands[1].is_input = operands[2].is_input = False
    for position in op.signature.constant_positions if dynamic else ():
        operands[position].is_input = operands[position].dtype is not SHAPE
    return sketch.add(call, operands)


def folded(op: TypedOperator, sketch: Sketch, kind: Kind) -> Item:
    """One operator with no inputs at all."""
    rank = any_rank(sketch.draw, ranks(op, 0, sketch.target.spec))
    call = _first_call(sketch, op, kind, sources.small_shape(sketch.draw, rank))
    return sketch.add(call, _leaves(op, call, lambda _: False))


def filled_with(value: Array) -> Kind:
    return lambda draw, dtype, shape: np.full(shape, value)


# Sizes.


def sized(
    op: TypedOperator, position: int, axis: int | None, width: int, sketch: Sketch, kind: Kind
) -> Item:
    """One operator with an operand that is longer than `width` on an axis, counted from the end.

    With no axis, two are long. Most sizes leave a remainder, and a few are exact multiples.
    """
    draw, allowed = sketch.draw, ranks(op, position, sketch.target.spec)
    rank = any_rank(draw, allowed, range(-(axis or -2), max(5, allowed[0] + 1)))
    axes = draw.permutation(rank)[:2].tolist() if axis is None else [axis]
    shape = _long_shape(draw, rank, axes, width, is_data=not position)
    call = _first_call(sketch, op, kind, shape, position)
    return sketch.add(call, _leaves(op, call, lambda i: _is_usually_input(draw, op, i)))


def _long_shape(draw: Draw, rank: int, axes: list[int], width: int, is_data: bool = True) -> Shape:
    sizes = [draw.choice((1, 2, 3, 3, 4, 5) if rank < 5 else (1, 2, 3)) for _ in range(rank)]
    if rank > 3 and is_data:  # the first axis is the batch
        sizes[0] = draw.choice((1, 1, 2))
    for axis in axes:
        own = width if len(axes) == 1 else min(width, draw.choice(WIDTHS[:4]))
        sizes[axis] = own + draw.choice((0, 1, 1, own - 1, *draw.integers(2, own - 1, (4,))))
    while math.prod(sizes) > 6000 and (short := [n for n in sizes if 1 < n < WIDTHS[0]]):
        sizes[sizes.index(max(short))] -= 1
    return tuple(map(int, sizes))
