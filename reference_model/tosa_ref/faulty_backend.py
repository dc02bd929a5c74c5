"""A backend with three deliberate bugs, for the tutorial. Never use it for results.

    tosa-ref check suite --backend tosa_ref.faulty_backend:run

It is the reference model with three operators replaced.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tosa_ref
from tosa_ref.dtypes import INT8, Array
from tosa_ref.ops import convolution, elementwise_binary


class Conv2d(convolution.Conv2d):
    def eval(self, *operands: Array) -> list[Array]:
        if self.inputs[0].dtype is not INT8:
            return super().eval(*operands)
        input, weight, bias, input_zp, weight_zp = (each.astype(np.int32) for each in operands)
        # The bug: it pads with 0 and then subtracts the zero point. Padding should add nothing.
        padded = np.pad(input, [(0, 0), self.pad[:2], self.pad[2:], (0, 0)]) - input_zp

        (stride_y, stride_x), (gap_y, gap_x) = self.stride, self.dilation
        extent = (weight.shape[1] - 1) * gap_y + 1, (weight.shape[2] - 1) * gap_x + 1
        windows = sliding_window_view(padded, extent, axis=(1, 2))
        windows = windows[:, ::stride_y, ::stride_x, :, ::gap_y, ::gap_x]
        return [np.einsum("nhwcyx,oyxc->nhwo", windows, weight - weight_zp) + bias]


class ArithmeticRightShift(elementwise_binary.ArithmeticRightShift):
    def eval(self, input1: Array, input2: Array) -> list[Array]:
        return [input1 >> input2]  # The bug: it ignores the attribute `round`.


class Table(elementwise_binary.Table):
    def eval(self, input1: Array, table: Array) -> list[Array]:
        raise NotImplementedError("TABLE is still to be written")  # The bug: it crashes.


def run(graph: tosa_ref.Graph, inputs: dict[str, Array]) -> dict[str, Array]:
    """What `check` and `diff` call. It returns each output by name."""
    operators = tosa_ref.operator_table(Conv2d, ArithmeticRightShift, Table)
    return tosa_ref.run(graph, inputs, operators=operators)
