"""Parts in which each operator takes the result of the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError, around, echoes, sources
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.movement import regrouped
from tosa_ref.conformance.operands.parts import (
    KERNELS,
    LONG_SUMS,
    MERGED,
    TAME,
    WIDTHS,
    any_of,
    any_rank,
    data_positions,
    first_call,
    is_usually_input,
    leaves,
    long_shape,
    offered_by,
    ranks,
    supported,
)
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import BOOL
from tosa_ref.ops import OPERATORS, families, fft, reduction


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
            shape = long_shape(draw, rank, [draw.choice((-1, draw.integer(-rank, -1)))], width)
        if any(issubclass(link.ops[0].node, fft.Fourier) for link in links):
            shape = tuple(1 << (size.bit_length() - 1) for size in shape)
        at = links[0].position
        data = first_call(sketch, first, kind, shape, at).operands[at]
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
        op = replace(op, draw=draw, source=kind if kind in TAME[2:] else sources.parameter)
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
    if x.data.ndim not in ranks(op, position, sketch.target.spec):
        raise UnsuitableError
    came_before = any(step.call.op == op.node.op for step in echoes.history(x))
    is_echo = not position and draw.happens(75 if came_before else 55)
    call = echoes.echo(op, x) if is_echo else None
    call = call or around(op, x.data, position)
    if op.node.op == "RESHAPE" and not all(len(call["shape"]) in each for each in ahead):
        rank = any_rank(draw, range(x.data.size > 1, 7), *ahead)
        call = op.call(x.data, regrouped(draw, x.data.size, rank))
    if draw.happens(80 if is_echo else 35):
        call = echoes.with_earlier_zero_point(call, x)
    operands = leaves(op, call, lambda i: is_usually_input(draw, op, i))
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
        if other := sibling(sketch, x):
            return other
    if draw.happens(25 if x.step else 8):
        kin = draw.choice(echoes.relatives(x))
        if kin.is_constant and kin.dtype is not BOOL and draw.happens(40):
            return Item(np.asarray(-kin.data), kin.dtype)
        return kin
    if op.out_t is BOOL and drawn.shape == x.shape and not x.extremes:  # some must be equal
        return replace(drawn, data=np.where(draw.chance(3, x.shape), x.data, drawn.data))
    return drawn


def sibling(sketch: Sketch, x: Item) -> Item | None:
    """The operator that gave `x` again, on the same data, with other attributes or constants."""
    assert x.step
    call, (first, *_), _ = x.step
    ops = offered_by(sketch.target).get(call.op, [])
    ops = [op for op in ops if op.input_t(0) is first.dtype and op.out_t is x.dtype]
    for _ in range(4 if ops else 0):
        op = replace(any_of(sketch.draw, ops), draw=sketch.draw, source=sources.varied)
        other = around(op, first.data)
        operands = [first, *leaves(op, other, lambda _: False)[1:]]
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


def constant_chain(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    """With no inputs, so that a compiler can fold all of it."""
    feed = sketch.feed

    def as_constant(leaf: Item) -> Item:
        start = len(sketch.steps)
        result = feed(leaf)
        for item in leaf, *(item for step in sketch.steps[start:] for item in step.operands):
            item.is_input = False
        return result

    with sketch.feeding(as_constant):
        return chain(links, sketch, sketch.draw.choice((kind, sources.splat, sources.parameter)))


def long_chain(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    """Fused operators have kernels of their own, and so remainders of their own."""
    return chain(links, sketch, kind, width=sketch.draw.choice(WIDTHS))


def long_sum(links: Sequence[Link], sketch: Sketch, kind: Kind) -> Item:
    return chain(links, sketch, kind, width=LONG_SUMS[-1])
