"""Framework operations that sum or scale along axes. Narrow floats are computed in fp32."""

import math

from tosa_ref.builder.arguments import Integers, axes_of, axis_of, check, flag, reals, with_size
from tosa_ref.builder.lowering import FLOATS, NUMBERS, operation
from tosa_ref.builder.power import Power
from tosa_ref.builder.value import Operand, Value


class Normalization(Power):
    @operation
    def softmax(self, x: Operand, axis: int = -1) -> Value:
        """`exp(x) / sum(exp(x))` along one axis."""
        data = self._operand("x", x, FLOATS)
        wide, axis = self._wide(data), axis_of(axis, data.rank)
        powers = self._op("EXP", wide - self._op("REDUCE_MAX", wide, axis=axis))
        return self._convert(powers / self._op("REDUCE_SUM", powers, axis=axis), data.dtype)

    @operation
    def reduce_mean(self, x: Operand, axes: Integers | None = None, keepdims: bool = True) -> Value:
        """The mean over `axes`, or over all if there are none. Integers round towards zero."""
        data = self._operand("x", x, NUMBERS)
        chosen = axes_of(() if axes is None else axes, data.rank) or range(data.rank)
        total = self._wide(data)
        for axis in chosen:
            total = self._op("REDUCE_SUM", total, axis=axis)
        mean = self._convert(total / math.prod(data.shape[axis] for axis in chosen), data.dtype)
        kept = tuple(size for axis, size in enumerate(data.shape) if axis not in chosen)
        return mean if flag("keepdims", keepdims) else self._reshape(mean, kept)

    @operation
    def batch_norm(
        self,
        x: Operand,
        scale: Operand,
        bias: Operand,
        mean: Operand,
        var: Operand,
        epsilon: float = 1e-5,
    ) -> Value:
        """`(x - mean) / sqrt(var + epsilon) * scale + bias`, with a value of each per channel.

        Channels are axis 1. This is inference only: no statistics are gathered.
        """
        data, small = self._operand("x", x, FLOATS), reals("epsilon", epsilon)
        check(data.rank >= 2, "needs x to be [N,C,...], not {}", data.shape)
        check(not small.ndim and small >= 0, "needs an epsilon of at least 0, not {}", epsilon)
        given = {"scale": scale, "bias": bias, "mean": mean, "var": var}
        gain, offset, centre, spread = (self._per_channel(*item, data) for item in given.items())
        factor = gain * self._op("RSQRT", spread + small)
        return self._convert((self._wide(data) - centre) * factor + offset, data.dtype)

    def _per_channel(self, name: str, item: Operand, x: Value) -> Value:
        value, channels = self._operand(name, item, FLOATS), x.shape[1]
        message = "needs {} to have one value for each of {} channels, not the shape {}"
        check(value.shape == (channels,), message, name, channels, value.shape)
        return self._reshape(self._wide(value), with_size((1,) * x.rank, 1, channels))
