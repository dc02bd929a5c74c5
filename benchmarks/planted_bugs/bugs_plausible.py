"""Shortcuts and slips of the kinds that optimised kernels and compilers make."""

import numpy as np

from benchmarks.planted_bugs.planting import (
    bug,
    is_float,
    is_integer,
    rescaled,
    unchecked,
    wide,
    with_attributes,
)
from tosa_ref.dtypes import BF16, FP8E4M3, FP16, FP32, INT4, INT8, INT16, INT32, INT48
from tosa_ref.ops.numerics import unsigned


@bug("RESCALE", lambda n: n.rounding_mode == "SINGLE_ROUND")
def rescale_rounds_ties_away_from_zero(node, right, *operands):
    return rescaled(node, *operands, scale=lambda v, half, s: np.sign(v) * ((abs(v) + half) >> s))


@bug("RESCALE", lambda n: n.rounding_mode == "DOUBLE_ROUND")
def rescale_rounds_twice_from_shift_31(node, right, *operands):
    return rescaled(node, *operands, twice=operands[2] >= 31)


@bug("RESCALE", lambda n: n.in_t is INT48)
def rescale_truncates_int48_to_int32(node, right, *operands):
    return rescaled(node, *operands, values=wide(operands[0].astype(np.int32)))


@bug("RESCALE", lambda n: n.per_channel)
def rescale_uses_the_first_shift_for_every_channel(node, right, x, multiplier, shift, *others):
    return rescaled(node, x, multiplier, np.full_like(shift, shift[0]), *others)


@bug("RESCALE", lambda n: n.out_t is INT8 and not n.output_unsigned)
def rescale_clips_to_a_symmetric_range(node, right, *operands):
    return rescaled(node, *operands, limits=(-127, 127))


@bug("MUL", lambda n: n.in_t is INT32)
def mul_saturates(node, right, a, b, shift):
    return right(a, b, shift) if shift[0] else np.clip(wide(a) * b, INT32.min, INT32.max)


@bug("MUL", lambda n: n.in_t is INT32)
def mul_takes_its_shift_modulo_32(node, right, a, b, shift):
    return wide(a) * b >> int(shift[0] - 32) if shift[0] >= 32 else right(a, b, shift)


@bug("ADD", is_integer)
def add_of_int32_goes_through_fp32(node, right, a, b):
    return (a.astype(np.float32) + b.astype(np.float32)).astype(np.int64)


@bug("SUB", lambda n: n.inputs[0].size < n.inputs[1].size)
def sub_swaps_operands_to_broadcast(node, right, a, b):
    return wide(b) - wide(a)


@bug("GREATER", is_integer)
def greater_compares_by_subtracting(node, right, a, b):
    return a - b > 0


@bug("GREATER_EQUAL", is_float)
def greater_equal_is_not_less(node, right, a, b):
    return ~(a < b)


@bug("EQUAL", is_float)
def equal_compares_bits(node, right, a, b):
    return (unsigned(a) == unsigned(b)) & (a == a)


@bug("EQUAL", lambda n: n.in_t is FP32)
def equal_has_a_tolerance(node, right, a, b):
    return np.isclose(a, b, rtol=2e-7, atol=0)


@bug("SELECT", lambda n: n.out_t.is_float)
def select_blends_by_multiplying(node, right, condition, a, b):
    return condition * wide(a) + ~condition * wide(b)


@bug("MUL", lambda n: is_float(n) and n.inputs[1].value is not None and not n.inputs[1].value.any())
def mul_by_a_constant_zero_is_folded(node, right, a, b, shift):
    return np.zeros(node.outputs[0].shape)


@bug("CLZ")
def clz_of_zero_is_31(node, right, x):
    return right(np.asarray(x | 1))


@bug("CLZ")
def clz_takes_the_exponent_of_an_fp32(node, right, x):
    return np.maximum(32 - np.frexp(unsigned(x).astype(np.float32))[1], 0)


@bug("ABS", is_float)
def abs_keeps_the_sign_of_zero(node, right, x):
    return np.where(x < 0, -x, x)


@bug("FLOOR", lambda n: n.in_t is FP32)
def floor_goes_through_int32(node, right, x):
    return np.where(np.isfinite(x), np.clip(right(x), INT32.min, INT32.max), x)


@bug("TANH", lambda n: n.in_t is FP32)
def tanh_overflows_in_its_exponential(node, right, x):
    return np.where(np.isinf(np.exp(2 * x)) & np.isfinite(x), np.nan, right(x))


@bug("TANH", lambda n: n.in_t is FP32)
def tanh_is_the_identity_below_a_tenth(node, right, x):
    return np.where(abs(x) < 0.1, x, right(x))


@bug("SIGMOID", lambda n: n.in_t is FP32)
def sigmoid_is_zero_below_minus_20(node, right, x):
    return np.where(x < -20, 0, right(x))


@bug("RSQRT")
def rsqrt_of_minus_zero_is_nan(node, right, x):
    return np.where((x == 0) & np.signbit(x), np.nan, right(x))


@bug("RECIPROCAL", lambda n: n.in_t is FP32)
def reciprocal_has_22_bits(node, right, x):
    return (unsigned(np.asarray(right(x))) & np.uint32(0xFFFFFFFC)).view(np.float32)


@bug("POW")
def pow_of_zero_is_nan(node, right, x, y):
    return np.where(x == 0, np.nan, right(x, y))


@bug("CAST", lambda n: is_float(n) and n.out_t.is_integer)
def cast_rounds_ties_away_from_zero(node, right, x):
    return right(np.trunc(wide(x) + np.copysign(0.5, wide(x))))


@bug("CAST", lambda n: n.in_t is INT32 and n.out_t is BF16)
def cast_to_bf16_rounds_twice(node, right, x):
    return x.astype(np.float32)


@bug("CAST", lambda n: n.in_t is FP8E4M3)
def cast_flushes_fp8_subnormals(node, right, x):
    return np.where(abs(wide(x)) < FP8E4M3.normal_min, 0, right(x))


@bug("CAST", lambda n: n.in_t is FP32 and n.out_t is FP16)
def cast_to_fp16_saturates(node, right, x):
    return np.where(np.isfinite(x), np.clip(x, -FP16.normal_max, FP16.normal_max), x)


@bug("TABLE", lambda n: n.in_t is INT16)
def table_lacks_its_last_entry(node, right, x, table):
    return right(x, np.append(table[:-1], table[-2]))


@bug("ARGMAX", lambda n: is_float(n) and n.nan_mode == "PROPAGATE")
def argmax_skips_nan(node, right, x):
    return with_attributes(node, x, nan_mode="IGNORE")


@bug("ARGMAX")
def argmax_counts_in_16_bits(node, right, x):
    return right(x).astype(np.uint16)


@bug("REDUCE_ALL", lambda n: n.inputs[0].shape[n.axis] > 64)
def reduce_all_drops_the_tail_of_a_long_axis(node, right, x):
    return right(x.take(range(x.shape[node.axis] // 64 * 64), node.axis))


@bug("REDUCE_SUM", lambda n: n.in_t is BF16)
def reduce_sum_accumulates_in_bf16(node, right, x):
    return np.add.accumulate(x, node.axis).take([-1], node.axis)


@bug("AVG_POOL2D", is_integer)
def avg_pool_rounds_ties_upwards(node, right, x, input_zp, output_zp):
    def sums(values):
        padded = np.pad(values, [(0, 0), node.pad[:2], node.pad[2:], (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, node.kernel, (1, 2))
        return windows[:, :: node.stride[0], :: node.stride[1]].sum((-2, -1))

    counts = sums(np.ones(x.shape, np.int64))
    means = (2 * sums(wide(x) - input_zp) + counts) // (2 * counts)
    return np.clip(means + output_zp, node.out_t.min, node.out_t.max)


@bug("AVG_POOL2D", lambda n: n.in_t is INT8)
def avg_pool_wraps_after_the_output_zp(node, right, x, input_zp, output_zp):
    return wide(right(x, input_zp, output_zp * 0)) + output_zp


@bug("CONV2D", lambda n: n.inputs[1].dtype is INT4 and n.inputs[1].value is not None)
def conv2d_reads_packed_int4_weights_unsigned(node, right, x, weight, *others):
    return right(x, weight & 15, *others)


@bug("CONV2D", lambda n: n.out_t is INT48)
def conv2d_of_int16_accumulates_in_int32(node, right, x, weight, bias, *others):
    return right(x, weight, bias * 0, *others).astype(np.int32) + bias


@bug("CONV3D", lambda n: n.inputs[2].size == 1)
def conv3d_adds_one_bias_to_the_first_channel_only(node, right, x, weight, bias, *others):
    return right(x, weight, np.append(bias, np.zeros(len(weight) - 1, bias.dtype)), *others)


@bug("CONV3D")
def conv3d_swaps_the_depth_padding(node, right, *operands):
    return with_attributes(node, *operands, pad=(node.pad[1], node.pad[0], *node.pad[2:]))


@bug("DEPTHWISE_CONV2D", lambda n: n.in_t is INT8)
def depthwise_subtracts_the_weight_zp_in_8_bits(node, right, x, weight, bias, input_zp, zp):
    return right(x, weight - zp, bias, input_zp, zp * 0)


@bug("TRANSPOSE_CONV2D", lambda n: min(n.out_pad) < 0)
def transpose_conv2d_ignores_negative_out_pad(node, right, *operands):
    return with_attributes(node, *operands, out_pad=tuple(max(pad, 0) for pad in node.out_pad))


@bug("MATMUL", lambda n: n.in_t is INT8)
def matmul_of_int8_accumulates_in_fp32(node, right, *operands):
    return right(*operands).astype(np.float32).astype(np.int64)


@bug("MATMUL", lambda n: n.in_t is FP32)
def matmul_has_tf32_operands(node, right, a, b, *others):
    cut = ((unsigned(x) & np.uint32(0xFFFFE000)).view(np.float32) for x in (a, b))
    return right(*cut, *others)


@bug("MATMUL", is_float)
def matmul_loses_nan(node, right, a, b, *others):
    return right(np.where(np.isnan(a), np.zeros_like(a), a), b, *others)


@bug("FFT2D", lambda n: n.inverse)
def inverse_fft2d_is_normalised(node, right, real, imaginary):
    return [part / real[0].size for part in right(real, imaginary)]


@bug("RESIZE", lambda n: n.mode == "NEAREST_NEIGHBOR")
def resize_nearest_rounds_ties_down(node, right, x, scale, offset, border):
    for axis, size in enumerate(node.outputs[0].shape[1:3]):
        n, d = scale[2 * axis : 2 * axis + 2]
        index = (2 * (np.arange(size) * d + offset[axis]) + n - 1) // (2 * n)
        x = x.take(index, axis + 1, mode="clip")
    return x


@bug("RESIZE", lambda n: n.out_t is INT48)
def resize_of_int16_accumulates_in_int32(node, right, *operands):
    return right(*operands).astype(np.int32)


@bug("GATHER")
def gather_holds_indices_in_16_bits(node, right, values, indices):
    return right(values, indices & 0xFFFF)


@bug("SCATTER")
def scatter_uses_the_first_batch_of_indices(node, right, values, indices, input):
    return right(values, np.broadcast_to(indices[0], indices.shape), input)


@bug("TRANSPOSE", lambda n: len(n.perms) == 6)
def transpose_of_rank_6_inverts_its_perms(node, right, x):
    return x.transpose(np.argsort(node.perms)).reshape(node.outputs[0].shape)


@bug("CONCAT", lambda n: len(n.inputs) > 32)
def concat_has_room_for_32_inputs(node, right, *inputs):
    return right(*inputs[:32], *map(np.zeros_like, inputs[32:]))


@bug("TILE")
def tile_repeats_elements_on_the_first_axis(node, right, x, multiples):
    return right(x.repeat(multiples[0], 0), np.append(1, multiples[1:]))


@bug("WHILE_LOOP")
def while_loop_always_runs_once(node, right, *values):
    cond, body = node.bodies.values()
    return right(*values) if cond.run([*values])[0].item() else body.run([*values])


unchecked(__name__, "CONV2D", "inexact-division")
unchecked(__name__, "DEPTHWISE_CONV2D", "bias-length")
unchecked(__name__, "MATMUL", "b-zp-nonzero")
unchecked(__name__, "MAX_POOL2D", "pad-kernel")
unchecked(__name__, "CLAMP", "limit-nan")
unchecked(__name__, "RESIZE", "border-range")
unchecked(__name__, "TRANSPOSE", "perms-repeated")
unchecked(__name__, "SLICE", "slice-bounds")
unchecked(__name__, "RFFT2D", "power-of-two")
unchecked(__name__, "SELECT", "rank-mismatch")
