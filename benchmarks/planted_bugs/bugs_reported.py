"""Bugs of kinds that were reported in public, in TOSA compilers or in Arm's reference model."""

import numpy as np

from benchmarks.planted_bugs.planting import (
    bug,
    is_constant,
    is_float,
    is_integer,
    producer,
    rescaled,
    unchecked,
    wide,
    with_attributes,
)
from tosa_ref.dtypes import BOOL, FP16, FP32, INT8, INT16, INT32
from tosa_ref.ops.numerics import unsigned


@bug("RESCALE", lambda n: n.input_unsigned)
def rescale_sign_extends_unsigned_input_zp(node, right, *operands):
    return rescaled(node, *operands, zp_in=wide(operands[3]))


@bug("RESCALE", lambda n: n.output_unsigned)
def rescale_sign_extends_unsigned_output_zp(node, right, *operands):
    return rescaled(node, *operands, zp_out=wide(operands[4]))


@bug("RESCALE", lambda n: n.output_unsigned)
def rescale_clips_unsigned_output_as_signed(node, right, *operands):
    return rescaled(node, *operands, limits=(node.out_t.min, node.out_t.max))


@bug("RESCALE", lambda n: producer(n) and producer(n).attributes.get("output_unsigned"))
def rescale_keeps_an_unsigned_result_unsigned(node, right, *operands):
    return rescaled(node, *operands, values=wide(unsigned(operands[0])))


@bug("RESCALE", lambda n: n.rounding_mode != "INEXACT_ROUND")
def rescale_loses_double_rounding(node, right, *operands):
    return rescaled(node, *operands, twice=False)


@bug("MUL", lambda n: n.in_t is INT32 and is_constant(n))
def folded_mul_shifts_without_rounding(node, right, a, b, shift):
    return wide(a) * b >> int(shift[0])


@bug("MUL", lambda n: n.in_t is INT32)
def mul_shifts_without_rounding(node, right, a, b, shift):
    return wide(a) * b >> int(shift[0])


@bug("MUL", lambda n: n.in_t is INT32)
def mul_truncates_before_shifting(node, right, a, b, shift):
    return right(np.asarray(a * b), np.ones_like(b), shift)


@bug("MUL", lambda n: n.in_t is INT32)
def mul_with_shift_reads_second_operand_unsigned(node, right, a, b, shift):
    bits = int(shift[0])
    return ((wide(a) * unsigned(b) >> (bits - 1)) + 1) >> 1 if bits else right(a, b, shift)


@bug("MUL", lambda n: n.dynamic and n.in_t is INT8)
def mul_swaps_run_time_shift_with_an_operand(node, right, a, b, shift):
    return right(a, np.full_like(b, shift[0]), shift)


@bug("CAST", lambda n: n.out_t is BOOL and is_constant(n))
def folded_cast_to_bool_keeps_the_low_bit(node, right, x):
    return x & 1


@bug("CAST", lambda n: n.out_t is BOOL)
def cast_to_bool_keeps_the_low_byte(node, right, x):
    return x.astype(np.int8)


@bug("CAST", lambda n: n.in_t is BOOL and is_constant(n))
def folded_cast_of_true_gives_minus_one(node, right, x):
    return -wide(x)


@bug("CAST", lambda n: is_float(n) and n.out_t.is_integer)
def cast_to_integer_truncates(node, right, x):
    return right(np.trunc(wide(x)))


@bug("CAST", lambda n: is_float(n) and n.out_t is INT32)
def cast_of_2_to_the_31_wraps(node, right, x):
    return np.where(wide(x) == 2.0**31, INT32.min, right(x))


@bug("CAST", lambda n: is_integer(n) and n.out_t.is_integer)
def narrowing_cast_saturates(node, right, x):
    return np.clip(wide(x), node.out_t.min, node.out_t.max)


@bug("NEGATE", lambda n: n.in_t is INT16)
def negate_wraps(node, right, x, *_):
    return -x


@bug("NEGATE", lambda n: n.in_t is INT8)
def negate_subtracts_in_8_bits(node, right, x, input_zp, output_zp):
    return right(np.asarray(x - input_zp[0]), input_zp * 0, output_zp)


@bug("ARITHMETIC_RIGHT_SHIFT", lambda n: n.round)
def rounded_shift_by_0_reads_the_top_bit(node, right, x, amounts):
    return right(x, amounts) + ((amounts == 0) & (x < 0))


@bug("LOGICAL_RIGHT_SHIFT", lambda n: n.in_t is not INT32)
def logical_right_shift_extends_the_sign_first(node, right, x, amounts):
    return unsigned(x.astype(np.int32)) >> amounts


@bug("CAST", lambda n: producer(n) and producer(n).op == "LOGICAL_LEFT_SHIFT")
def shift_result_is_not_sign_extended(node, right, x):
    return unsigned(x)


@bug("LOGICAL_XOR")
def logical_xor_is_or(node, right, a, b):
    return a | b


@bug("INTDIV")
def intdiv_floors(node, right, a, b):
    return a // b


@bug("CLAMP", is_float)
def clamp_always_propagates_nan(node, right, x):
    return with_attributes(node, x, nan_mode="PROPAGATE")


@bug("CLAMP", lambda n: is_float(n) and n.max_val == -n.min_val == n.in_t.normal_max)
def clamp_to_the_finite_range_is_dropped(node, right, x):
    return np.where(np.isinf(x), x, right(x))


@bug("CLAMP", lambda n: n.in_t is FP32)
def clamp_limits_are_stored_as_fp16(node, right, x):
    low, high = np.float16([node.min_val, node.max_val]).tolist()
    return with_attributes(node, x, min_val=low, max_val=high)


@bug("PAD", lambda n: n.in_t is FP32)
def pad_value_is_stored_as_fp16(node, right, x, padding, value):
    return right(x, padding, value.astype(np.float16))


@bug("PAD", lambda n: is_float(n) and n.in_t.bits == 8)
def pad_reads_an_fp8_value_as_an_integer(node, right, x, padding, value):
    return right(x, padding, value.view(np.int8).astype(np.float32))


@bug("MAXIMUM", lambda n: is_float(n) and n.nan_mode == "PROPAGATE")
def maximum_loses_a_nan_in_its_first_operand(node, right, a, b):
    return np.where(a > b, a, b)


@bug("MINIMUM", lambda n: is_float(n) and n.nan_mode == "IGNORE")
def minimum_keeps_a_nan_in_its_second_operand(node, right, a, b):
    return np.where(a < b, a, b)


@bug("REDUCE_MAX", is_float)
def reduce_max_starts_from_the_lowest_finite_value(node, right, x):
    return np.maximum(right(x), -node.in_t.normal_max)


@bug("REDUCE_MIN", lambda n: is_float(n) and n.nan_mode == "IGNORE")
def reduce_min_of_only_nans_is_infinity(node, right, x):
    return np.fmin(right(x), np.inf)


@bug("MAX_POOL2D", lambda n: is_float(n) and n.nan_mode == "IGNORE")
def max_pool_of_only_nans_is_minus_infinity(node, right, x):
    return np.fmax(right(x), -np.inf)


def _counts(spans):
    """For each window of a pool, how many of its elements are not padding."""
    rows, columns = (np.subtract(*span.inside()[::-1]).clip(1) for span in spans)
    return np.multiply.outer(rows, columns)[..., None]


@bug("MAX_POOL2D")
def max_pool_pads_with_zeros(node, right, x):
    return np.where(_counts(node.spans) < np.prod(node.kernel), np.maximum(right(x), 0), right(x))


def _recounted(node, means, counts, zero_point):
    return (wide(means) - wide(zero_point)) * (_counts(node.spans) / counts) + wide(zero_point)


@bug("AVG_POOL2D")
def avg_pool_counts_rows_with_the_x_stride(node, right, x, *zero_points):
    spans = node.spans[0]._replace(stride=node.stride[1]), node.spans[1]
    return _recounted(node, right(x, *zero_points), _counts(spans), zero_points[1])


@bug("AVG_POOL2D")
def avg_pool_counts_padding(node, right, x, *zero_points):
    return _recounted(node, right(x, *zero_points), np.prod(node.kernel), zero_points[1])


@bug("CONV2D", lambda n: n.in_t is INT16)
def conv2d_of_int16_skips_the_weight_zp(node, right, *operands):
    return right(*operands[:4], operands[4] * 0)


@bug("CONV2D", lambda n: n.kernel == (1, 1) and n.stride == (1, 1))
def pointwise_conv2d_ignores_padding(node, right, *operands):
    return with_attributes(node, *operands, pad=(0, 0, 0, 0))


@bug("CONV2D", lambda n: n.out_t is FP16 and n.acc_type is FP32 and n.dot_length <= 2000)
def conv2d_accumulates_in_the_output_type(node, right, x, weight, bias, *zero_points):
    total, taps = np.float16(0), np.arange(node.dot_length).reshape(weight.shape[1:])
    for tap in range(node.dot_length):
        total = total + right(x, np.where(taps == tap, weight, 0), bias * 0, *zero_points)
    return total + bias


@bug("DEPTHWISE_CONV2D")
def depthwise_swaps_channel_and_multiplier(node, right, x, weight, *others):
    result = right(x, weight, *others)
    return result.reshape(-1, *weight.shape[2:]).swapaxes(1, 2).reshape(result.shape)


@bug("TRANSPOSE_CONV2D")
def transpose_conv2d_takes_out_pad_for_cropping(node, right, *operands):
    return np.roll(right(*operands), (-2 * node.out_pad[0], -2 * node.out_pad[2]), (1, 2))


@bug("RFFT2D", lambda n: n.inputs[0].shape[1] == 1)
def rfft2d_of_one_row_has_no_imaginary_part(node, right, x):
    real, imaginary = right(x)
    return [real, imaginary * 0]


@bug("RESIZE", lambda n: n.mode == "NEAREST_NEIGHBOR")
def resize_nearest_ignores_a_negative_offset(node, right, x, scale, offset, border):
    return np.roll(right(x, scale, offset, border), -int(offset[1] < 0), 2)


@bug("ADD RESHAPE ARGMAX", lambda n: not n.outputs[0].shape)
def rank_0_result_has_rank_1(node, right, *operands):
    return right(*operands).reshape(1)


@bug("RESHAPE", lambda n: not n.inputs[1].size)
def reshape_to_the_empty_shape_gives_zero(node, right, x, shape):
    return np.zeros((), x.dtype)


@bug("CONV2D", lambda n: n.in_t is INT8)
def conv2d_pads_before_subtracting_the_zero_point(node, right, x, weight, bias, input_zp, zp):
    ones, none = np.ones_like(x), (bias * 0, input_zp * 0, zp)
    padded_taps = (wide(weight) - zp).sum((1, 2, 3)) - right(ones, weight, *none)
    return right(x, weight, bias, input_zp, zp) - wide(input_zp) * padded_taps


@bug("ARGMAX")
def argmax_returns_the_last_tie(node, right, x):
    return x.shape[node.axis] - 1 - right(np.flip(x, node.axis))


unchecked(__name__, "RESCALE", "unsigned-width")
unchecked(__name__, "RESCALE", "both-unsigned")
unchecked(__name__, "PAD", "output-shape")
unchecked(__name__, "ADD", "output-shape", lambda n: n.inputs[0].shape == n.outputs[0].shape)
