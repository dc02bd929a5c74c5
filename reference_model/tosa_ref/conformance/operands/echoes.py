"""Calls that repeat or undo an earlier operator, or nearly do. Those tempt a compiler to rewrite.

Each function takes the operator, its first operand and the steps that led to it, the latest first.
It gives None if there is nothing to echo.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tosa_ref.conformance.operands import geometry, movement
from tosa_ref.conformance.operands.call import Call, TypedOperator, nearest, operand
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.elementwise import clamp
from tosa_ref.conformance.operands.sketch import Item, Sketch, Step
from tosa_ref.conformance.operands.values import typed
from tosa_ref.dtypes import INT8, Array
from tosa_ref.ops import activation, convolution, data_layout, pooling, reduction, rescale

History = Sequence[Step]

_REMEMBERED = 6  # steps that led to a tensor
_SEARCHED = 30  # steps, for a constant to use again


def history(x: Item) -> list[Step]:
    steps: list[Step] = []
    while x.step and x.step.call.operands and len(steps) < _REMEMBERED:
        steps.append(x.step)
        x = next((item for item in x.step.operands if item.step), x.step.operands[0])
    return steps


def echo(op: TypedOperator, x: Item) -> Call | None:
    way = nearest(_ECHOES, op.node, None)
    return way(op, x.data, history(x)) if way else None


def with_earlier_zero_point(call: Call, x: Item) -> Call:
    """The input's zero point is what `x` was given as its own, or was padded with."""
    earlier = (step.operand(name) for step in history(x) for name in ("output_zp", "pad_const"))
    found = next((item for item in earlier if item and item.dtype is INT8), None)
    for position, tensor in enumerate(call.operands):
        if found and tensor.name.endswith("_zp") and tensor.dtype is INT8 and x.dtype is INT8:
            return call.placing(position, operand(tensor.name, found.data, INT8))
    return call


def _latest(steps: History, op: str) -> Step | None:
    return next((step for step in steps if step.call.op == op), None)


def _same_axis(op: TypedOperator, x: Array, steps: History) -> Call | None:
    axes = (step.call.attributes.get("axis", x.ndim) for step in steps)
    longest = int(np.argmax(x.shape)) if x.size > 1000 else x.ndim - 1
    axis = next((axis for axis in axes if axis < x.ndim), longest)
    if op.signature.inputs[0].variadic:
        return movement.joined(op, x, axis, op.draw.integer(2, 3))
    return op.call(x, axis=axis)


def _transposed_back(op: TypedOperator, x: Array, steps: History) -> Call | None:
    """An axis of size 1 that was added in between keeps its place."""
    if not (earlier := _latest(steps, "TRANSPOSE")):
        return None
    perms = list(earlier.call.attributes["perms"])
    if len(perms) + 1 == x.ndim and 1 in x.shape:
        added = x.shape.index(1)
        perms = [axis + (axis >= added) for axis in perms]
        perms.insert(added, added)
    if len(perms) != x.ndim:
        return None
    return op.call(x, perms=tuple(perms if op.draw.happens(25) else np.argsort(perms).tolist()))


def _reshaped_back(op: TypedOperator, x: Array, steps: History) -> Call | None:
    """Or without an axis that a reduction or SLICE cut to one element, as frameworks drop it."""
    shrunk = next((s for s in steps if s.operands[0].data.size != x.size), None)
    if shrunk and shrunk.results[0].shape == x.shape and shrunk.operands[0].data.ndim == x.ndim:
        sizes = zip(x.shape, shrunk.operands[0].shape, strict=True)
        kept = [size for size, before in sizes if size > 1 or before == 1]
        if len(kept) < x.ndim:
            return op.call(x, np.array(kept, np.int64))
    shapes = [step.operands[0].shape for step in steps if step.operands[0].data.size == x.size]
    return op.call(x, np.array(shapes[-1], np.int64)) if shapes else None


def _seams(step: Step, axis: int) -> list[int]:
    """The places along an axis of a step's result where its pieces meet."""
    size = step.operands[0].shape[axis]
    if padding := step.operand("padding"):
        return [int(padding.data[2 * axis]), int(padding.data[2 * axis]) + size]
    if step.call.attributes.get("axis") == axis:
        return list(np.cumsum([item.shape[axis] for item in step.operands]).tolist())
    return [size, 2 * size]


def _sliced_at_seams(op: TypedOperator, x: Array, steps: History) -> Call | None:
    joins = (s for s in steps if s.call.op in ("PAD", "CONCAT", "TILE"))
    step = next((s for s in joins if s.operands[0].data.ndim == x.ndim), None)
    if not step:
        return None
    starts, sizes, is_exact = [], [], op.draw.happens(50)
    for axis, size in enumerate(x.shape):
        seams = (n + (0 if is_exact else op.draw.integer(-1, 1)) for n in _seams(step, axis))
        places = sorted({0, size, *(n for n in seams if 0 < n < size)})
        first = op.draw.integer(0, len(places) - 2)
        last = op.draw.choice((first + 1, op.draw.integer(first + 1, len(places) - 1)))
        starts.append(places[first])
        sizes.append(places[last] - places[first])
    return op.call(x, starts, sizes)


def _absorbing(op: TypedOperator, x: Array, steps: History) -> Call | None:
    """A window that could take over the PAD before it, or read past the SLICE before it."""
    if not steps or steps[0].call.op not in ("PAD", "SLICE"):
        return None
    stride, padding = op.draw.choice((1, 1, 1, 2, 2, 3, 4)), steps[0].operand("padding")
    if not padding:
        return geometry.window(op, x, usual=geometry.Axis(3, stride, 1, 1, 1))
    kernel = 2 * int(padding.data.max(initial=0)) + op.draw.choice((1, 1, 1, 2))
    if op.draw.happens(35):  # one that the padding was not made for
        kernel = op.draw.choice((1, 2, 3, 5, 7))
    return geometry.window(op, x, usual=geometry.Axis(kernel, stride))


def _rescaled_back(op: TypedOperator, x: Array, steps: History) -> Call | None:
    earlier = _latest(steps, "RESCALE")
    if not earlier or op.is_unsigned:
        return None
    _, multiplier, shift, input_zp, _ = earlier.operands
    channels, bits = x.shape[-1] if op.choices["per_channel"] and x.ndim else 1, op.input_t(1).bits
    fractions, exponents = np.frexp(1 / np.resize(np.maximum(multiplier.data, 1), channels))
    shifts = np.clip(bits - 1 - exponents - np.resize(shift.data, channels), 2, 62)
    output_zp = input_zp.data if op.out_t is input_zp.dtype is INT8 else [0]
    return op.call(x, np.floor(fractions * (1 << (bits - 1))), shifts, output_zp=output_zp)


def _clamped_alike(op: TypedOperator, x: Array, steps: History) -> Call | None:
    """From a zero point, as a quantised ReLU is; or across, within or beside earlier limits."""
    if earlier := _latest(steps, "CLAMP"):
        low, high = (earlier.call.attributes[name] for name in ("min_val", "max_val"))
        limits = op.draw.among([low - 2, low - 1, low, low + 1, high - 1, high, high + 1], (2,))
        return clamp(op, x, limits)
    zero_point = steps[0].operand("output_zp") if steps else None
    if zero_point and op.in_t.is_integer:
        return clamp(op, x, [int(zero_point.data[0]), op.in_t.max])
    return None


_ECHOES: dict[type, Callable[[TypedOperator, Array, History], Call | None]] = {
    reduction.Reduction: _same_axis,
    data_layout.Reverse: _same_axis,
    data_layout.Concat: _same_axis,
    data_layout.Transpose: _transposed_back,
    data_layout.Reshape: _reshaped_back,
    data_layout.Slice: _sliced_at_seams,
    convolution.Convolution: _absorbing,
    pooling.Pool: _absorbing,
    rescale.Rescale: _rescaled_back,
    activation.Clamp: _clamped_alike,
}


def relatives(x: Item) -> list[Item]:
    """The tensors that another operand might be as well: `x`, and what it was made from."""
    data = (item for step in history(x) for item in step.operands[:2])
    return [x, *(item for item in data if item.dtype is x.dtype and item.data.ndim == x.data.ndim)]


def earlier_constant(sketch: Sketch, drawn: Item) -> Item:
    """One of the graph's constants in place of `drawn`; or its values in another shape or type."""
    items = (item for step in sketch.steps[-_SEARCHED:] for item in step.operands[:2])
    alike = [item for item in items if item.is_constant and item.data.size == drawn.data.size]
    if not alike:
        return drawn
    found = sketch.draw.choice(alike)
    if (found.dtype, found.shape) == (drawn.dtype, drawn.shape):
        return found
    if found.dtype.is_float != drawn.dtype.is_float or found.dtype.bits > drawn.dtype.bits:
        return drawn
    return Item(typed(found.data, drawn.dtype).reshape(drawn.shape), drawn.dtype)


def shuffled(item: Item, draw: Draw) -> Item:
    """A new input or constant with the same values in other places."""
    data = item.data.reshape(-1)[draw.permutation(item.data.size)].reshape(item.shape)
    return replace(item, data=data, step=None, is_input=not item.is_constant, extremes=())
