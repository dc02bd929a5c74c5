"""An operator among all that a compiler might fuse with it: on each operand, and after it."""

from collections.abc import Callable, Sequence
from functools import partial

from tosa_ref.conformance.operands import (
    UnsuitableError,
    chains,
    echoes,
    elementwise,
    feeders,
    parts,
    webs,
)
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.chains import Link
from tosa_ref.conformance.operands.feeders import Offered
from tosa_ref.conformance.operands.parts import any_of
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind, varied

# Compilers have most rules for these, so they are there more than once.
CORES = (
    *("CONV2D", "MATMUL") * 4,
    *("DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "AVG_POOL2D", "MAX_POOL2D", "ADD", "MUL") * 3,
    *("REDUCE_SUM", "RESIZE", "GATHER", "SUB", "CLAMP", "RESCALE", "CONCAT", "SELECT") * 2,
    *("CONV3D", "REDUCE_MAX", "ARGMAX", "SCATTER", "MAXIMUM", "MINIMUM", "CAST", "TABLE"),
    *("PAD", "SLICE", "TRANSPOSE", "RESHAPE") * 2,
    *("NEGATE", "TILE", "REVERSE"),
)
_AFTER = (
    *("ADD", "MUL", "CLAMP", "RESCALE") * 3,
    *("TRANSPOSE", "RESHAPE", "RESHAPE") * 2,
    *("SUB", "MAXIMUM", "MINIMUM", "CAST", "SLICE", "CONCAT", "PAD", "TABLE", "REDUCE_SUM"),
)
_BINARY = "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"
_KERNELS = "CONV2D", "DEPTHWISE_CONV2D", "AVG_POOL2D", "MAX_POOL2D", "MATMUL"
AROUND = tuple(dict.fromkeys([*feeders.NAMES, *_AFTER, *_KERNELS]))
_FOLLOWER_COUNTS = 0, 1, 1, 2, 2, 3, 4, 6
_TRIES = 4


def fused(offered: Offered, name: str, sketch: Sketch, kind: Kind) -> Item:
    """Add the named operator, with others of `offered` before and after it."""
    draw, start = sketch.draw, len(sketch.steps)
    with sketch.feeding(partial(feeders.fed, offered, sketch)):
        way = draw.choice((*[chains.chain] * 8, chains.long_chain, chains.constant_chain))
        result = way(_up_to(offered, name, sketch), sketch, kind)
    result = _as_layer(offered, sketch, result)
    for _ in range(draw.choice(_FOLLOWER_COUNTS)):
        if following := draw.choice(_FOLLOWERS)(offered, sketch, result):
            result = _as_layer(offered, sketch, following)
    steps = sketch.steps[start:]
    inner = [item for step in steps[:-1] for item in step.results]
    if inner and draw.happens(25):
        _kept(offered, sketch, draw.choice(inner))
    # What a compiler does to a tensor for one reader must not harm a later one.
    read = [item for step in steps for item in step.operands[:2] if not item.is_constant]
    if read and draw.happens(35):
        _followed(offered, sketch, draw.choice(read), (name, *_BINARY, *_KERNELS))
    return result


def _as_layer(offered: Offered, sketch: Sketch, x: Item) -> Item:
    """A convolution or product mostly goes on as networks have it, so that another can follow."""
    if x.step and x.step.call.op in parts.KERNELS and sketch.draw.happens(50):
        narrowing = [op for op in offered.get("RESCALE", ()) if op.out_t.bits <= 16 < op.in_t.bits]
        x = _applied(narrowing, sketch, x) or x
        if sketch.draw.happens(50):
            x = _applied(offered.get("CLAMP", ()), sketch, x) or x
    return x


def _up_to(offered: Offered, name: str, sketch: Sketch) -> list[Link]:
    """A window often comes after a PAD or SLICE, which it could take over."""
    draw = sketch.draw
    core = parts.any_usual(draw, offered[name], 65)
    edges = offered.get(draw.choice(("PAD", "PAD", "SLICE")), ())
    edges = [op for op in edges if op.out_t is core.in_t]
    has_edge = edges and core.takes("stride") and draw.happens(40)
    return [Link(edges), Link([core])] if has_edge else [Link([core])]


def _followed(
    offered: Offered, sketch: Sketch, x: Item, names: Sequence[str] = (*_AFTER, *_KERNELS * 2)
) -> Item | None:
    """One more operator on `x`. It is often one that came before, which it may then undo."""
    earlier = [step.call.op for step in echoes.history(x)[1:]]
    for _ in range(_TRIES):
        name = sketch.draw.choice(earlier if earlier and sketch.draw.happens(35) else names)
        if result := _applied(offered.get(name, ()), sketch, x):
            return result
    return None


def _applied(ops: Sequence[TypedOperator], sketch: Sketch, x: Item) -> Item | None:
    link = webs.reader_of(sketch, ops, x) if ops else None
    if link and parts.add_part(sketch, partial(chains.chain, [link], x=x), varied, 1):
        return sketch.steps[-1].results[0]
    return None


def _split(offered: Offered, sketch: Sketch, x: Item) -> Item | None:
    """`x` cut into equal pieces and joined again, often along another axis or in another order."""
    slicing, joining = (
        next((op for op in offered.get(name, ()) if op.in_t is x.dtype), None)
        for name in ("SLICE", "CONCAT")
    )
    ways = [(axis, n) for axis, size in enumerate(x.shape) for n in (2, 3, 4) if size % n == 0]
    if not (ways and slicing and joining):
        return None
    draw = sketch.draw
    axis, count = draw.choice(ways)
    size = [n // count if i == axis else n for i, n in enumerate(x.shape)]

    def piece(number: int) -> Item:
        start = [number * n if i == axis else 0 for i, n in enumerate(size)]
        call = slicing.call(x.data, start, size)
        return sketch.add(call, [x, *parts.leaves(slicing, call, lambda _: False)[1:]])

    def grow() -> None:
        pieces = [piece(number) for number in range(count)]
        pieces = draw.shuffled(pieces) if draw.happens(25) else pieces
        if count == 2 and draw.happens(50):  # as a gate takes the halves of a tensor
            _combined(offered, sketch, *pieces)
            return
        along = draw.choice((axis, draw.integer(0, x.data.ndim - 1)))
        sketch.add(joining.call(*(item.data for item in pieces), axis=along), pieces)

    return sketch.steps[-1].results[0] if sketch.attempt(grow) else None


def _forked(offered: Offered, sketch: Sketch, x: Item) -> Item | None:
    """One operator twice on `x`, with other attributes or constants, and then one on both."""

    def grow() -> None:
        one = _followed(offered, sketch, x)
        is_on_x = one and one.step and one.step.operands[0] is x
        if not (one and is_on_x and (other := chains.sibling(sketch, one))):
            raise UnsuitableError
        _combined(offered, sketch, one, other)

    return sketch.steps[-1].results[0] if sketch.attempt(grow) else None


def _combined(offered: Offered, sketch: Sketch, a: Item, b: Item) -> None:
    name = sketch.draw.choice(_BINARY)
    op = any_of(sketch.draw, [op for op in offered.get(name, ()) if op.in_t is a.dtype])
    call = elementwise.applied(op, a.data, b.data)
    sketch.add(call, [a, b, *parts.leaves(op, call, lambda _: False)[2:]])


def _kept(offered: Offered, sketch: Sketch, inner: Item) -> None:
    """A result that a fusion would do away with is an output, or is read again afterwards."""
    if sketch.draw.happens(40) or not _followed(offered, sketch, inner):
        inner.is_output = True


_FOLLOWERS: Sequence[Callable[[Offered, Sketch, Item], Item | None]] = (
    *[_followed] * 8,
    _split,
    _forked,
)
