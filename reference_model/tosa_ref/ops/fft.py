"""Tensor operators: the Fourier transforms."""

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.graph import Tensor
from tosa_ref.ops import intervals
from tosa_ref.ops.accuracy import Rule, dot_product_rule, least_bias, magnitudes
from tosa_ref.ops.attributes import flag
from tosa_ref.ops.checks import Demand, error_if
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import chunks
from tosa_ref.ops.signature import Signature, T, rows, tensor


def _signature(*inputs: str) -> Signature:
    outputs = [tensor("output_real", T, rank=3), tensor("output_imag", T, rank=3)]
    return Signature([tensor(name, T, rank=3) for name in inputs], outputs, rows("EXT-FFT", "fp32"))


class Fourier(GraphNode):
    """The sums over every input of x * e^(-ia), where a = sign * 2 pi (iy oy / H + ix ox / W)."""

    local_bound = flag()

    @property
    def sign(self) -> int:
        return 1

    def check_tensor_attributes(self, *inputs: Tensor) -> list[Tensor]:
        shapes = inputs[0].shape, inputs[-1].shape
        message = "has a real part of {} and an imaginary part of {}"
        error_if(shapes[0] != shapes[1], "shape-mismatch", message, *shapes)
        n, h, w = shapes[0]
        message = "needs a height and width that are powers of two, not {}"
        error_if(h & (h - 1) or w & (w - 1), "power-of-two", message, (h, w))
        shape = n, h, w if len(inputs) == 2 else w // 2 + 1
        return [self.output(shape, 0), self.output(shape, 1)]

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        return [Demand(max(inputs[0].shape[1:]), "max_kernel", "max-kernel", "a side")]

    def eval(self, *inputs: Array) -> list[Array]:
        parts = np.array(inputs, np.float64)
        finite = np.isfinite(parts)
        sums = self.transform(*np.where(finite, parts, 0))
        outputs = [sums.real + 0, sums.imag + 0]  # a sum that starts from +0 is never -0
        # An FFT would turn infinities into NaNs that the plain sum does not have, so add them here.
        for n in np.flatnonzero(~finite.all((0, 2, 3))):
            for index, output in enumerate(outputs):
                self._add_terms(output[n], index, parts[:, n], np.argwhere(~finite[:, n]))
        return outputs

    def transform(self, *parts: Array) -> Array:
        raise NotImplementedError

    def coefficients(self, output: int, part: int, ay: Array, ax: Array) -> Array:
        """What multiplies an input's real (0) or imaginary (1) part in each part of an output."""
        _, h, w = self.inputs[0].shape
        angles = self.sign * 2 * np.pi * (ay % h / h + ax % w / w)
        result: Array = np.cos(angles) if output == part else np.sin(angles) * (part - output)
        return result

    def _add_terms(self, sums: Array, output: int, parts: Array, positions: Array) -> None:
        oy, ox = np.indices(sums.shape).reshape(2, -1)
        for part, iy, ix in positions:
            coefficients = self.coefficients(output, part, iy * oy, ix * ox)
            terms = parts[part, iy, ix] * coefficients
            sums[oy, ox] += np.where(self.skips(output, iy * oy, ix * ox), 0, terms)
            unsettled = ~np.isnan(sums[oy, ox])
            oy, ox = oy[unsettled], ox[unsettled]
            if not oy.size:
                break

    def skips(self, output: int, ay: Array, ax: Array) -> Array | bool:
        return False

    @property
    def dot_length(self) -> int:
        return len(self.inputs) * self.inputs[0].shape[1] * self.inputs[0].shape[2]

    def accuracy(self, spec: str) -> Rule:
        return dot_product_rule(self.dot_length, self.in_t, self.out_t, self.out_t, spec)

    def bounds(self, spec: str, *inputs: Array) -> list[Array]:
        parts = magnitudes(np.stack(inputs), self.in_t, self.local_bound)  # as one input
        width = self.outputs[0].shape[2]
        (cos, sin), *imaginary = (_absolute_sums(part, width) for part in parts)
        for imaginary_cos, imaginary_sin in imaginary:
            cos, sin = cos + imaginary_sin, sin + imaginary_cos
        return [sums + least_bias(self.in_t, self.out_t, spec) for sums in (cos, sin)]

    def interval(self, *inputs: Interval) -> Intervals:
        return intervals.gentle(self, *inputs, axes=(1, 2))

    def term_sizes(self, *inputs: Array) -> list[Array]:
        sizes = np.abs(inputs).sum((0, 2, 3))[:, None, None]  # no coefficient is above 1
        return [np.broadcast_to(sizes, output.shape) for output in self.outputs]


def _absolute_sums(values: Array, width: int) -> tuple[Array, Array]:
    """For each output, the sums of `values` times |cos a| and times |sin a|.

    Both functions are short Fourier series in a, so each sum is a mix of the values' spectrum at
    multiples of the output's frequency. That saves a factor of the shorter side.
    """
    _, h, w = values.shape
    steps, finite = max(h, w), np.isfinite(values)
    angles = 2 * np.pi * np.arange(steps) / steps
    series = np.fft.fft(np.abs([np.cos(angles), np.sin(angles)])).real / steps
    spectrum = np.fft.fft2(np.where(finite, values, 0)).real.reshape(-1, h * w).copy()
    # The period is half a turn, so odd terms vanish, and the later half of the terms mirrors these.
    series[:, 1 : (steps + 1) // 2] *= 2
    multiples = np.arange(0, steps // 2 + 1, 2)
    # For the same reason the sums repeat half-way along each side.
    rows, columns = np.arange((h + 1) // 2)[:, None], np.arange((w + 1) // 2)
    quarter = np.zeros((len(values), 2, rows.size * columns.size))
    for chunk in chunks(len(multiples), quarter.size // 2):
        some = multiples[chunk, None, None]
        at = (some * rows & h - 1) * w + (some * columns & w - 1)
        quarter += series[:, some.ravel()] @ spectrum.take(at.reshape(len(at), -1), 1)
    planes = quarter.swapaxes(0, 1).reshape(2, -1, rows.size, columns.size)
    sums = np.tile(planes, (2, 2))[..., :h, :width]
    # No cosine here is exactly 0, but a sine can be, and 0 times an infinity is NaN.
    rest = np.where(finite, 0, values).sum((1, 2), keepdims=True)
    return np.maximum(sums[0], 0) + rest, np.maximum(sums[1], 0) + rest * 0


class Fft2d(Fourier):
    op = "FFT2D"
    signature = _signature("input_real", "input_imag")
    inverse = flag()

    @property
    def sign(self) -> int:
        return -1 if self.inverse else 1

    def transform(self, *parts: Array) -> Array:
        values = parts[0] + 1j * parts[1]
        return np.fft.ifft2(values, norm="forward") if self.inverse else np.fft.fft2(values)


class Rfft2d(Fourier):
    op = "RFFT2D"
    signature = _signature("input_real")

    def transform(self, *parts: Array) -> Array:
        sums = np.fft.rfft2(parts[0])
        sums.imag[:, self.skips(1, *np.indices(sums.shape[1:]))] = 0
        return sums

    def skips(self, output: int, ay: Array, ax: Array) -> Array | bool:
        """The imaginary part leaves out the terms whose sine is exactly zero."""
        _, h, w = self.inputs[0].shape
        return output == 1 and (2 * ay % h == 0) & (2 * ax % w == 0)
