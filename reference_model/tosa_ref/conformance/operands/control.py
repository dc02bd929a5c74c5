"""Parts with control flow or a variable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosa_ref.conformance.operands import UnsuitableError
from tosa_ref.conformance.operands.call import Call
from tosa_ref.conformance.operands.parts import Part, add_part
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import BOOL, INT32, Array, DType
from tosa_ref.graph import Tensor

Items = list[Item]

_TRIES = 4


def _call(op: str, *results: DType, **attributes: Any) -> Call:
    return Call(op, (), attributes, tuple(Tensor("", (), t, unranked=True) for t in results))


def _as_inputs(items: Sequence[Item]) -> Items:
    return [Item(item.data, item.dtype, is_input=True) for item in items]


def _body(sketch: Sketch, given: Sequence[Item], grow: Callable[..., list[Item]]) -> str:
    """Add the block that `grow` makes from a sketch and its inputs, and return its name."""
    inner = Sketch(sketch.draw, sketch.target)
    inputs = _as_inputs(given)
    return _named_body(sketch, inner, inputs, grow(inner, *inputs))


def _named_body(sketch: Sketch, inner: Sketch, inputs: Items, outputs: Items) -> str:
    name = f"body_{len(sketch.bodies)}"
    sketch.bodies[name] = inner.block(name, inputs, outputs)
    return name


def _copies(sketch: Sketch, items: Sequence[Item]) -> Items:
    return [sketch.add(_call("IDENTITY", item.dtype), [item]) for item in items]


def _goes_on(sketch: Sketch, count: Item, *_: Item) -> Items:
    return [sketch.add(_call("GREATER", BOOL), [count, Item(np.zeros_like(count.data), INT32)])]


def _less(sketch: Sketch, count: Item) -> Item:
    return sketch.add(_call("SUB", INT32), [count, Item(np.ones_like(count.data), INT32)])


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
    y = Item(kind(sketch.draw, x.dtype, x.shape), x.dtype, sketch.draw.happens(50))

    def step(inner: Sketch, n: Item, a: Item, b: Item) -> list[Item]:
        return [_less(inner, n), _reversed(inner, b, 0), *_copies(inner, [a])]

    cond_graph, body_graph = (_body(sketch, [count, x, y], grow) for grow in (_goes_on, step))
    a, b = _moved(x, np.asarray), _moved(y, np.asarray)
    for _ in range(count.data.item()):
        a, b = _moved(b, lambda data: np.flip(data, 0)), a
    call = _call("WHILE_LOOP", cond_graph=cond_graph, body_graph=body_graph)
    sketch.record(call, [count, x, y], [Item(np.zeros_like(count.data), INT32), a, b])
    return a


def nested(inner_parts: Sequence[Part], is_loop: bool, sketch: Sketch, kind: Kind) -> Item:
    """Other parts in the body of a loop that runs twice, or in the branch that is taken."""
    inner = Sketch(sketch.draw, sketch.target)
    for part in inner_parts:
        add_part(inner, part, kind, _TRIES)
    if not inner.steps:
        raise UnsuitableError
    inputs, outputs = inner.inputs(), inner.outputs()
    results = [_moved(item, np.asarray) for item in outputs]
    # Where the body does not run, these come out in place of its results.
    unset = [Item(np.zeros_like(item.data), item.dtype) for item in outputs]
    given = _as_inputs(inputs) + unset
    inputs += _as_inputs(unset)
    (_repeat if is_loop else _choose)(sketch, inner, inputs, outputs, given, results)
    return results[0]


def _choose(
    sketch: Sketch, inner: Sketch, inputs: Items, outputs: Items, given: Items, results: Items
) -> None:
    then_graph = _named_body(sketch, inner, inputs, outputs)
    else_graph = _body(sketch, given, lambda other, *items: _copies(other, items[-len(outputs) :]))
    call = _call("COND_IF", then_graph=then_graph, else_graph=else_graph)
    sketch.record(call, [Item(np.array(True), BOOL, is_input=True), *given], results)


def _repeat(
    sketch: Sketch, inner: Sketch, inputs: Items, outputs: Items, given: Items, results: Items
) -> None:
    count, trips = (Item(np.array(2, np.int32), INT32, is_input=True) for _ in range(2))
    kept = _copies(inner, inputs[: -len(outputs)])
    body_graph = _named_body(
        sketch, inner, [count, *inputs], [_less(inner, count), *kept, *outputs]
    )
    cond_graph = _body(sketch, [trips, *given], _goes_on)
    call = _call("WHILE_LOOP", cond_graph=cond_graph, body_graph=body_graph)
    passed_on = [_moved(item, np.asarray) for item in kept]
    sketch.record(call, [trips, *given], [Item(np.array(0, np.int32), INT32), *passed_on, *results])


def variable(x: Item, sketch: Sketch, kind: Kind) -> Item:
    """Read a variable, write it, and read it again; with IDENTITY, as in Arm's files."""
    state = Item(kind(sketch.draw, x.dtype, x.shape), x.dtype, is_variable=True)
    copy = _call("IDENTITY")
    sketch.record(copy, [state], [Item(state.data, x.dtype)])
    sketch.record(copy, [x], [state])
    state.step = None  # it is not a result, and chains do not look through it
    return sketch.record(copy, [state], [_moved(x, np.asarray)])
