"""Parts with control flow or a variable. Bodies only move data, so any values are safe in them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError
from tosa_ref.conformance.operands.call import Call
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import BOOL, INT32, Array, DType
from tosa_ref.graph import Tensor


def _call(op: str, *results: DType, **attributes: Any) -> Call:
    return Call(op, (), attributes, tuple(Tensor("", (), t, unranked=True) for t in results))


def _body(sketch: Sketch, given: Sequence[Item], grow: Callable[..., list[Item]]) -> str:
    """Add the block that `grow` makes from a sketch and its inputs, and return its name."""
    inner, name = Sketch(sketch.draw, sketch.target), f"body_{len(sketch.bodies)}"
    inputs = [Item(item.data, item.dtype, is_input=True) for item in given]
    sketch.bodies[name] = inner.block(name, inputs, grow(inner, *inputs))
    return name


def _reversed(sketch: Sketch, x: Item, axis: int) -> Item:
    return sketch.add(_call("REVERSE", x.dtype, axis=axis), [x])


def _moved(x: Item, move: Callable[[Array], Array]) -> Item:
    return Item(move(x.data), x.dtype, extremes=tuple(map(move, x.extremes)))


def _steering(sketch: Sketch, value: int, dtype: DType, x: Item) -> Item:
    if not x.shape:
        raise UnsuitableError
    shape = sketch.draw.choice(((), (1,)))
    return Item(typed(np.full(shape, value), dtype), dtype, sketch.draw.happens(80))


def branch(x: Item, sketch: Sketch, kind: Kind) -> Item:
    """One branch gives `x` reversed, and the other a second operand."""
    condition = _steering(sketch, sketch.draw.integer(0, 1), BOOL, x)
    axis = sketch.draw.integer(0, x.data.ndim - 1)
    y = Item(kind(sketch.draw, x.dtype, x.shape), x.dtype, sketch.draw.happens(50))
    then_graph = _body(sketch, [x, y], lambda inner, a, _: [_reversed(inner, a, axis)])
    else_graph = _body(sketch, [x, y], lambda inner, _, b: [_reversed(inner, b, 0)])
    taken, axis = (x, axis) if condition.data.all() else (y, 0)
    call = _call("COND_IF", then_graph=then_graph, else_graph=else_graph)
    return sketch.record(call, [condition, x, y], [_moved(taken, lambda a: np.flip(a, axis))])


def loop(x: Item, sketch: Sketch, kind: Kind) -> Item:
    """It counts down. Each time `x` and a second tensor change places, and one is reversed."""
    count = _steering(sketch, sketch.draw.integer(0, 3), INT32, x)
    zero, one = (Item(np.full_like(count.data, n), INT32) for n in (0, 1))
    y = Item(kind(sketch.draw, x.dtype, x.shape), x.dtype, sketch.draw.happens(50))

    def goes_on(inner: Sketch, n: Item, *_: Item) -> list[Item]:
        return [inner.add(_call("GREATER", BOOL), [n, zero])]

    def step(inner: Sketch, n: Item, a: Item, b: Item) -> list[Item]:
        kept = inner.add(_call("IDENTITY", a.dtype), [a])
        return [inner.add(_call("SUB", INT32), [n, one]), _reversed(inner, b, 0), kept]

    cond_graph, body_graph = (_body(sketch, [count, x, y], grow) for grow in (goes_on, step))
    a, b = _moved(x, np.asarray), _moved(y, np.asarray)
    for _ in range(count.data.item()):
        a, b = _moved(b, lambda data: np.flip(data, 0)), a
    call = _call("WHILE_LOOP", cond_graph=cond_graph, body_graph=body_graph)
    sketch.record(call, [count, x, y], [Item(zero.data, INT32), a, b])
    return a


def variable(x: Item, sketch: Sketch, kind: Kind) -> Item:
    """Read a variable, write it, and read it again; with IDENTITY, as in Arm's files."""
    state = Item(kind(sketch.draw, x.dtype, x.shape), x.dtype, is_variable=True)
    copy = _call("IDENTITY")
    sketch.record(copy, [state], [Item(state.data, x.dtype)])
    sketch.record(copy, [x], [state])
    state.step = None  # it is not a result, and chains do not look through it
    return sketch.record(copy, [state], [_moved(x, np.asarray)])
