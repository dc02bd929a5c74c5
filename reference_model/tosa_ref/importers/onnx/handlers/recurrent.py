"""RNN, GRU and LSTM, unrolled over time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.lowerings.steps import as_type, move_axis, part, widened
from tosa_ref.importers.onnx.node import Node, handles, require

_ACTIVATIONS = {"sigmoid": Builder.sigmoid, "tanh": Builder.tanh, "relu": Builder.relu}


class _Direction(NamedTuple):
    """What a cell needs for one direction."""

    g: Builder
    recurrence: Value  # [hidden, gates * hidden]
    bias: Value  # of the recurrence
    peepholes: Value | None
    activations: Sequence[str]
    clip: float | None
    coarsened: Callable[[Value], Value]  # quantises what the weights multiply, in some LSTMs

    def activate(self, which: int, x: Value) -> Value:
        x = x if self.clip is None else self.g.clip(x, -self.clip, self.clip)
        return _ACTIVATIONS[self.activations[which].lower()](self.g, x)


# From a step's share of the input, and the state, to the next state. The output comes first.
Cell = Callable[..., list[Value]]


def _rnn_cell(d: _Direction, x: Value, h: Value) -> list[Value]:
    return [d.activate(0, x + d.g.matmul(h, d.recurrence, d.bias))]


def _gru_cell(d: _Direction, x: Value, h: Value, linear_before_reset: int) -> list[Value]:
    g, size = d.g, h.shape[1]
    own, carried = g.split(x, 3, 1), g.split(g.matmul(h, d.recurrence, d.bias), 3, 1)
    update, reset = (d.activate(0, own[gate] + carried[gate]) for gate in (0, 1))
    if linear_before_reset:
        past = reset * carried[2]
    else:
        last = 2 * size, size
        past = g.matmul(reset * h, part(d.recurrence, 1, *last), part(d.bias, 0, *last))
    return [(1 - update) * d.activate(1, own[2] + past) + update * h]


def _lstm_cell(d: _Direction, x: Value, h: Value, c: Value) -> list[Value]:
    g = d.g
    i, o, f, candidate = g.split(x + g.matmul(d.coarsened(h), d.recurrence, d.bias), 4, 1)
    peep = [] if d.peepholes is None else g.split(d.peepholes, 3)
    if peep:
        i, f = i + peep[0] * c, f + peep[2] * c
    c = d.activate(0, f) * c + d.activate(0, i) * d.activate(1, candidate)
    o = o + peep[1] * c if peep else o
    return [d.activate(0, o) * d._replace(clip=None).activate(2, c), c]


@handles("RNN", since=7)
def _rnn(n: Node, *inputs: Value | None, **options: Any) -> tuple[Value, ...]:
    return _layer(n, _rnn_cell, ["tanh"], 1, inputs, **options)


@handles("GRU", since=7)
def _gru(
    n: Node, *inputs: Value | None, linear_before_reset: int, **options: Any
) -> tuple[Value, ...]:
    cell = partial(_gru_cell, linear_before_reset=linear_before_reset)
    return _layer(n, cell, ["sigmoid", "tanh"], 1, inputs, **options)


@handles("LSTM", since=7)
def lstm(n: Node, *inputs: Value | None, input_forget: int, **options: Any) -> tuple[Value, ...]:
    require(not input_forget, "is not supported with input_forget")
    return _layer(n, _lstm_cell, ["sigmoid", "tanh", "tanh"], 2, inputs, **options)


def _layer(
    n: Node,
    cell: Cell,
    usual: list[str],
    states: int,
    inputs: Sequence[Any],
    *,
    direction: str,
    activations: Sequence[str] = (),
    clip: float | None = None,
    layout: int = 0,
    coarsened: Callable[[Value], Value] = lambda x: x,
    **unused: Any,  # the weights give hidden_size, and our activations have no alpha or beta
) -> tuple[Value, ...]:
    g, dtype = n.g, inputs[0].dtype
    for name in activations:
        require(name.lower() in _ACTIVATIONS, "is not supported with the activation {}", name)
    wide = [None if x is None else widened(x) for x in inputs] + [None] * (8 - len(inputs))
    x, weight, recurrence, bias, lengths, *initial, peepholes = wide
    assert x and weight and recurrence
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    x = coarsened(move_axis(x, layout, 0))
    zeros = g.const(np.zeros((x.shape[1], recurrence.shape[2])))
    runs = []
    for index, backward in enumerate(backwards):
        biases = g.const(np.zeros(2 * weight.shape[1])) if bias is None else g.gather(bias, index)
        own_bias, carried_bias = g.split(biases, 2)
        d = _Direction(
            g,
            g.transpose(g.gather(recurrence, index)),
            carried_bias,
            None if peepholes is None else g.gather(peepholes, index),
            activations[index * len(usual) :] or usual,
            clip,
            coarsened,
        )
        projected = g.matmul(x, g.gather(weight, index), own_bias, trans_b=True)
        state = [zeros if s is None else g.gather(s, index, layout) for s in initial[:states]]
        runs.append(_unrolled(partial(cell, d), projected, state, lengths, backward))
    y, *last = (g.stack(parts) for parts in zip(*runs, strict=True))
    y = g.transpose(y, (2, 1, 0, 3) if layout else (1, 0, 2, 3))
    return tuple(as_type(v, dtype) for v in (y, *(move_axis(s, 0, layout) for s in last)))


def _unrolled(
    cell: Cell, x: Value, state: list[Value], lengths: Value | None, backward: bool
) -> list[Value]:
    """The output at every time, and then the last state."""
    g, times = x.builder, range(x.shape[0])
    outputs = {}
    for time in reversed(times) if backward else times:
        new = cell(g.reshape(part(x, 0, time, 1), x.shape[1:]), *state)
        outputs[time] = new[0]
        if lengths is not None:
            going = g.reshape(lengths, (-1, 1)) > time
            if going.constant is None or not going.constant.all():
                outputs[time] = g.select(going, new[0], 0)
                new = [g.select(going, *pair) for pair in zip(new, state, strict=True)]
        state = new
    if lengths is not None:  # an empty sequence ends in zeros, as in ONNX Runtime
        state = [g.select(g.reshape(lengths, (-1, 1)) > 0, last, 0) for last in state]
    return [g.stack([outputs[time] for time in times]), *state]
