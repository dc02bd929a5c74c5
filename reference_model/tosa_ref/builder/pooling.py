"""Framework pools. What TOSA's 2-D pools cannot do is gathered and reduced, an axis at a time."""

import functools
import math
from typing import Any

import numpy as np

from tosa_ref.builder.arguments import Integers, flag, per_axis, with_size
from tosa_ref.builder.geometry import Window, requested, sliding
from tosa_ref.builder.lowering import FP8S, NUMBERS, operation
from tosa_ref.builder.spatial import Spatial, at_least_2d
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import INT32, Array


class Pooling(Spatial):
    @operation
    def max_pool(
        self,
        x: Operand,
        kernel_shape: Integers,
        *,
        strides: Integers = 1,
        pads: Integers = 0,
        dilations: Integers = 1,
        auto_pad: str = "NOTSET",
        ceil_mode: bool = False,
    ) -> Value:
        """The largest element of each window of `x`, which is [N,C] and 1 to 3 spatial axes.

        `ceil_mode` keeps a last window that is partly outside. The other options are `conv`'s.
        """
        data = self._image(x, NUMBERS + FP8S)
        kernel = per_axis("kernel_shape", kernel_shape, data.rank - 2)
        given = requested(data.shape[2:], kernel, strides, pads, dilations, auto_pad)
        windows = list(sliding(given, ceil_mode))
        if self._is_plain(data, windows):
            return self._pool("MAX_POOL2D", data, windows)
        lowest = -math.inf if data.dtype.is_float else data.dtype.min
        values = self._wide(data) if data.dtype in FP8S else data
        largest = self._reduce_windows("REDUCE_MAX", values, windows, lowest)
        return self._convert(largest, data.dtype)

    @operation
    def avg_pool(
        self,
        x: Operand,
        kernel_shape: Integers,
        *,
        strides: Integers = 1,
        pads: Integers = 0,
        dilations: Integers = 1,
        auto_pad: str = "NOTSET",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> Value:
        """The mean of each window, with the options of `max_pool`. Integers round to nearest.

        With `count_include_pad`, the padding is zeros and the divisor is the kernel's size.
        """
        data = self._image(x, NUMBERS + FP8S)
        kernel = per_axis("kernel_shape", kernel_shape, data.rank - 2)
        given = requested(data.shape[2:], kernel, strides, pads, dilations, auto_pad)
        windows = list(sliding(given, ceil_mode))
        if flag("count_include_pad", count_include_pad):
            data = self._pad(data, [(0, 0), (0, 0), *((w.before, w.overhang) for w in windows)])
            sizes = zip(windows, data.shape[2:], strict=True)
            windows = [w._replace(size=size, before=0, after=0) for w, size in sizes]
        if self._is_plain(data, windows):
            return self._pool("AVG_POOL2D", data, windows, 0, 0)
        sums = self._reduce_windows("REDUCE_SUM", self._wide(data), windows, 0)
        counts = np.maximum(functools.reduce(np.multiply.outer, map(_counts, windows)), 1)
        if data.dtype.is_integer:  # halves go away from zero, as in AVG_POOL2D
            sums += self.select(sums < 0, -(counts // 2), counts // 2)
        return self._convert(sums / counts, data.dtype)

    def _is_plain(self, x: Value, windows: list[Window]) -> bool:
        """Whether one of TOSA's pools can do it."""
        level = self._validator.level
        fits = (
            w.extent == w.kernel <= level.max_kernel
            and w.stride <= level.max_stride
            and max(w.before, w.overhang) < w.kernel
            for w in windows
        )
        return len(windows) < 3 and x.dtype is not INT32 and all(fits)

    def _pool(self, op: str, x: Value, windows: list[Window], *zero_points: int) -> Value:
        windows = at_least_2d(windows)
        image, attributes = self._fitted(self._channels_last(x), windows)
        pooled = self._op(op, image, *zero_points, kernel=[w.kernel for w in windows], **attributes)
        return self._channels_first(pooled, x.rank)

    def _reduce_windows(self, op: str, x: Value, windows: list[Window], fill: Any) -> Value:
        x = self._pad(x, [(0, 0), (0, 0), *((w.before, w.overhang) for w in windows)], fill)
        for axis, window in enumerate(windows, 2):
            self._check_size(with_size(x.shape, axis, window.outputs, window.kernel), x.dtype)
            taps = self._take(x, self.const(_positions(window)), axis)
            reduced = self._op(op, taps, axis=axis + 1)
            x = self._reshape(reduced, with_size(x.shape, axis, window.outputs))
        return x


def _positions(window: Window) -> Array:
    """[outputs, kernel]: where each tap of each window is in the padded input."""
    starts = np.arange(window.outputs)[:, None] * window.stride
    return starts + np.arange(window.kernel) * window.dilation


def _counts(window: Window) -> Array:
    """How many taps of each window meet the input."""
    positions = _positions(window) - window.before
    return np.asarray(((positions >= 0) & (positions < window.size)).sum(axis=1))
