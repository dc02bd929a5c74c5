"""Operators of ONNX Runtime's quantiser that have weights of their own kind. They use floats."""

from typing import Any

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.lowerings.steps import as_type, move_axis
from tosa_ref.dtypes import FP32, Array
from tosa_ref.importers.onnx.handlers.recurrent import lstm
from tosa_ref.importers.onnx.node import Node, handles, require
from tosa_ref.importers.onnx.quantized.linear import dynamically_quantized
from tosa_ref.importers.onnx.quantized.unsigned import signed


@handles("com.microsoft.MatMulNBits", constants=[1, 2, 3, 4])
def _matmul_n_bits(
    n: Node,
    a: Value,
    packed: Array,
    scales: Array,
    zeros: Array | None = None,
    groups: Array | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # lets a runtime be less accurate
) -> Value:
    """Each column of weights is cut into blocks, and each of those has a scale and a zero point."""
    _require_constants(packed, scales, zeros)
    require(bits in (2, 4, 8), "is not supported for {} bits", bits)
    require(groups is None, "is not supported with g_idx")
    blocks = -(-K // block_size)
    weights = _unpacked(packed.reshape(N, blocks, -1), bits).astype(np.float32)
    if zeros is not None and zeros.dtype == np.uint8:
        zeros = _unpacked(zeros.reshape(N, -1), bits)[:, :blocks]
    weights -= 1 << (bits - 1) if zeros is None else zeros.reshape(N, blocks, 1)
    weights *= scales.reshape(N, blocks, 1)
    return n.g.matmul(a, n.value(weights.reshape(N, -1)[:, :K].T.astype(scales.dtype)), bias)


def _unpacked(data: Array, bits: int) -> Array:
    """Along the last axis, from the lowest bits of each byte up."""
    fields = data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.reshape(fields, (*data.shape[:-1], -1))


@handles("com.microsoft.DynamicQuantizeLSTM", constants=[1, 2, 8, 9, 10, 11])
def _dynamic_quantize_lstm(n: Node, x: Value, *inputs: Any, **options: Any) -> tuple[Value, ...]:
    """The whole input is quantised at once, and the hidden state again at each step."""
    weight, recurrence, *others, w_scale, w_zero, r_scale, r_zero = inputs
    _require_constants(weight, recurrence, w_scale, w_zero, r_scale, r_zero)

    def floats(values: Array, scale: Array, zero: Array) -> Value:
        shape = len(values), 1, -1  # one for each direction, or for each of its columns
        real = (values.astype(np.float32) - zero.reshape(shape)) * scale.reshape(shape)
        return move_axis(n.value(real), 1, 2)

    def coarsened(data: Value) -> Value:
        values, scale, zero = dynamically_quantized(n, data)
        return (as_type(signed(n, values), FP32) - as_type(signed(n, zero), FP32)) * scale

    weights = floats(weight, w_scale, w_zero), floats(recurrence, r_scale, r_zero)
    options = {"direction": "forward", "input_forget": 0, **options}
    return lstm(n, x, *weights, *others, coarsened=coarsened, **options)


def _require_constants(*items: Any) -> None:
    known = all(isinstance(item, np.ndarray | None) for item in items)
    require(known, "needs its weights, scales and zero points to be constants")
