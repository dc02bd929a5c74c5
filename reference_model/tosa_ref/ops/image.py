"""Image operators: RESIZE."""

from typing import NamedTuple

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops import attributes, intervals
from tosa_ref.ops.accuracy import EXACT, MaxRelative, Rule, scaled_rule
from tosa_ref.ops.checks import Demand, error_if
from tosa_ref.ops.families import values_of
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import (
    BLOCK_TYPES,
    FLOATS,
    Signature,
    deduced,
    paired,
    rows,
    shape,
    tensor,
)

_MAX_SIZE = 16383


def _check_within(name: str, value: int, low: int, high: int) -> None:
    message = "has the {} {}, outside {}..{}"
    error_if(not low <= value <= high, f"{name}-range", message, name, value, low, high)


class _Sampling(NamedTuple):
    """How one axis is sampled: output i lies at (i * d + offset) / n in the input."""

    size: int
    n: int
    d: int
    offset: int
    border: int

    def checked_size(self) -> int:
        size, n, d, offset, border = self
        error_if(size > _MAX_SIZE, "image-size", "has an input side of {}, over 16383", size)
        error_if(n <= 0 or d <= 0, "scale-positive", "needs a positive scale, not {}/{}", n, d)
        error_if(n > 2048, "scale-numerator", "has the scale {}/{}, whose n is over 2048", n, d)
        error_if(d >= 16 * n, "scale-denominator", "has the scale {}/{}, not above 1/16", n, d)
        _check_within("offset", offset, -n, 16 * n - 1)
        _check_within("border", border, -16 * n, n - 1)
        span = (size - 1) * n - offset + border
        message = "spans {} with its offset and border, not a whole number of steps of {}"
        error_if(span % d or span < 0, "inexact-division", message, span, d)
        out = span // d + 1
        error_if(out > _MAX_SIZE, "image-size", "has an output side of {}, over 16383", out)
        return out

    def neighbours(self) -> tuple[Array, Array, Array]:
        """For each output, the input positions on both sides, and how many 1/n past the first."""
        index, remainder = np.divmod(np.arange(self.checked_size()) * self.d + self.offset, self.n)
        return np.maximum(index, 0), np.minimum(index + 1, self.size - 1), remainder


def _samplings(image: tuple[int, ...], *parameters: tuple[int, ...]) -> list[_Sampling]:
    scale, offset, border = parameters
    return list(map(_Sampling, image[1:3], scale[0::2], scale[1::2], offset, border))


class Resize(GraphNode):
    op = "RESIZE"
    signature = Signature(
        inputs=[
            tensor("input", "in_t", rank=4),
            shape("scale", length=4),
            shape("offset", length=2),
            shape("border", length=2),
        ],
        outputs=[tensor("output", "out_t", rank=4)],
        types=rows("PRO-INT", "int8 int32", "int8 int8")
        + rows("EXT-INT16", "int16 int48", "int16 int16")
        + paired(FLOATS, after="same"),
        draft=lambda: paired(deduced("fp8e4m3", "fp8e5m2", *BLOCK_TYPES), after="same"),
    )
    mode = attributes.mode("NEAREST_NEIGHBOR", "BILINEAR")
    interval = intervals.increasing

    def check_tensor_attributes(self, input: Tensor, *parameters: Tensor) -> list[Tensor]:
        widens = self.in_t.is_integer and self.mode == "BILINEAR"
        message = "cannot give {} from {} in the mode {}"
        wrong = widens == (self.out_t is self.in_t)
        wrong |= bool(self.in_t.element) and self.mode == "BILINEAR"
        error_if(wrong, "unsupported-types", message, self.out_t, self.in_t, self.mode)
        sizes = [y.checked_size() for y in _samplings(input.shape, *map(values_of, parameters))]
        return [self.output((input.shape[0], *sizes, input.shape[3]))]

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        samplings = _samplings(inputs[0].shape, *map(values_of, inputs[1:]))
        return [Demand(max(s.n // s.d for s in samplings), "max_scale", "max-scale", "a scale")]

    def eval(self, input: Array, *parameters: Array) -> list[Array]:
        y, x = _samplings(input.shape, *(tuple(values.tolist()) for values in parameters))
        resample = self._bilinear if self.mode == "BILINEAR" else self._nearest
        # The axis that grows less goes first, so that no step is larger than its input or output.
        for axis, sampling in sorted([(2, x), (1, y)], key=lambda item: item[1].n / item[1].d):
            input = resample(input, axis, sampling)
        return [input]

    def _nearest(self, values: Array, axis: int, sampling: _Sampling) -> Array:
        before, after, remainder = sampling.neighbours()
        return values.take(np.where(2 * remainder >= sampling.n, after, before), axis)

    def _bilinear(self, values: Array, axis: int, sampling: _Sampling) -> Array:
        before, after, remainder = sampling.neighbours()
        share = remainder.reshape(-1, *[1] * (3 - axis))
        if self.in_t.is_float:
            unit, share = 1, share / sampling.n
        else:
            unit, share = sampling.n, share.astype(self.storage())
        values = values.astype(share.dtype, copy=False)
        result, other = values.take(before, axis), values.take(after, axis)
        result *= unit - share
        other *= share
        result += other
        return result

    def accuracy(self, spec: str) -> Rule:
        if self.in_t.element:
            return scaled_rule(self.in_t.element)
        inexact = self.mode == "BILINEAR" or spec == "1.0"  # which has one rule for both modes
        return MaxRelative(0.006, 20) if self.in_t.is_float and inexact else EXACT

    def bounds(self, spec: str, *inputs: Array) -> list[Array] | None:
        if not isinstance(self.accuracy(spec), MaxRelative):
            return None
        return [np.full(self.outputs[0].shape, np.abs(inputs[0]).max())]

    def term_sizes(self, *inputs: Array) -> list[Array]:
        return self.eval(np.abs(inputs[0]), *inputs[1:])
