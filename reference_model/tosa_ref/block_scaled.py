"""Block-scaled values: each run of 32 along the last axis shares a scale, a power of two.

An array of them has the fields "value" and "scale", with a block's scale repeated for each of its
elements. Files, and the operators that take the scales as an operand, hold one scale per block.
"""

import math
from typing import Any

import numpy as np

from tosa_ref.dtypes import BLOCK_SIZE, FP8E4M3, FP8UE8M0, MXINT8, Array, DType, convert
from tosa_ref.graph import Shape

_FP64 = np.dtype(np.float64)


def is_block_scaled(array: Array) -> bool:
    return array.dtype.names == ("value", "scale")


def has_whole_blocks(shape: Shape) -> bool:
    return bool(shape) and shape[-1] % BLOCK_SIZE == 0


def scale_shape(shape: Shape) -> Shape:
    return (*shape[:-1], shape[-1] // BLOCK_SIZE)


def per_element(scales: Array) -> Array:
    return scales.repeat(BLOCK_SIZE, -1)


def join(values: Array, scales: Array) -> Array:
    """One array, from values and one scale for each block of them."""
    joined = np.empty(values.shape, [("value", values.dtype), ("scale", scales.dtype)])
    joined["value"], joined["scale"] = values, per_element(scales)
    return joined


def split(array: Array) -> tuple[Array, Array]:
    """The values, and one scale for each block."""
    return array["value"], array["scale"][..., ::BLOCK_SIZE]


def scaled_down(values: Array, element: DType) -> tuple[Array, Array]:
    """Floats as values in the range of `element`, in fp64 and not rounded, and their scales."""
    blocks = convert(values, _FP64).reshape(*scale_shape(values.shape), BLOCK_SIZE)
    scales = _calc_block_scale(np.abs(blocks).max(-1), element)
    return (blocks / scales[..., None]).reshape(values.shape), scales


def dequantize(array: Array, dtype: Any = np.float64) -> Array:
    """The numbers that block-scaled values, or those of mxint8, stand for."""
    return convert(array, np.dtype(dtype))


def _calc_block_scale(max_abs: Array, element: DType) -> Array:
    binade = math.frexp(element.normal_max)[1] - 1
    max_ulp = 1 / 64 if element is MXINT8 else 2.0 ** (binade - element.normal_frac)
    fraction, exponent = np.frexp(max_abs / (element.normal_max + max_ulp / 2))
    if element is FP8E4M3:  # the only type in which that limit itself rounds down
        exponent -= fraction == 0.5
    scales = np.where(max_abs == 0, 0, np.ldexp(1.0, exponent))
    scales = scales.clip(FP8UE8M0.normal_min, FP8UE8M0.normal_max)
    return np.where(np.isfinite(max_abs), scales, np.nan)
