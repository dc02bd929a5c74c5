"""Bugs of tiling, special-case kernels, aliasing and fusion, written blind to the generator."""

from contextlib import suppress

import numpy as np

from benchmarks.planted_bugs.planting import bug, is_float, producer, wide, with_attributes
from tosa_ref.dtypes import INT8, INT16


def _operands_repeat(node):
    return len(set(node.operator.inputs)) < len(node.operator.inputs)


def _is_read_again(node):
    """Whether the node's first operand is an output, or an operand of a later operator."""
    block, name = node.context.graph.main, node.operator.inputs[0]
    readers = [op for op in block.operators if name in op.inputs]
    return name in block.outputs or any(op is not node.operator for op in readers[-1:])


# Tiles and vector lanes


@bug("CONV2D", lambda n: n.inputs[0].shape[-1] > 128)
def conv2d_adds_the_bias_for_each_128_input_channels(node, right, x, weight, bias, *others):
    return wide(right(x, weight, bias, *others)) + (x.shape[-1] - 1) // 128 * wide(bias)


@bug("DEPTHWISE_CONV2D", lambda n: n.inputs[2].size > 32)
def depthwise_restarts_the_bias_every_32_channels(node, right, x, weight, bias, *others):
    return right(x, weight, np.resize(bias[:32], bias.shape), *others)


@bug("RESCALE", lambda n: n.per_channel and n.inputs[1].size > 16)
def rescale_tail_takes_the_first_channels_multipliers(node, right, x, multiplier, *others):
    tail, faulty = len(multiplier) % 16, multiplier.copy()
    faulty[len(faulty) - tail :] = multiplier[:tail]
    return right(x, faulty, *others)


@bug("TRANSPOSE", lambda n: min(n.outputs[0].shape[-2:], default=0) > 8 and len(n.perms) > 1)
def transpose_skips_the_corner_of_its_8x8_tiles(node, right, x):
    result = right(x).copy()
    if node.perms[-1] != x.ndim - 1:
        result[..., result.shape[-2] // 8 * 8 :, result.shape[-1] // 8 * 8 :] = 0
    return result


@bug("ARGMAX", lambda n: n.axis == n.inputs[0].rank - 1 and n.inputs[0].shape[-1] > 16)
def argmax_breaks_ties_by_vector_lane(node, right, x):
    order = np.argsort(np.arange(x.shape[-1]) % 16, kind="stable")
    return order[right(x[..., order])]


@bug("MATMUL", lambda n: n.in_t is INT8 and n.inputs[1].shape[-1] > 16)
def matmul_corrects_for_a_zp_with_the_first_16_columns(node, right, a, b, a_zp, b_zp):
    sums = (wide(b) - b_zp).sum(1, keepdims=True)
    stale = sums[..., np.arange(b.shape[-1]) % 16]
    return right(a, b, a_zp, b_zp) + wide(a_zp) * (sums - stale)


# Accumulators


@bug("MATMUL", lambda n: n.in_t is INT16 and n.dot_length > 1)
def matmul_of_int16_adds_pairs_of_products_in_int32(node, right, a, b, *others):
    # As x86's pmaddwd does, which wraps only where all four factors are -32768.
    end = node.dot_length // 2 * 2
    rows = wide((a[..., 0:end:2] == INT16.min) & (a[..., 1:end:2] == INT16.min))
    columns = wide((b[:, 0:end:2] == INT16.min) & (b[:, 1:end:2] == INT16.min))
    return right(a, b, *others) - (rows @ columns << 32)


@bug("AVG_POOL2D", lambda n: n.in_t is INT8 and n.outputs[0].shape[1:3] == (1, 1))
def global_avg_pool_of_int8_sums_in_int16(node, right, x, input_zp, output_zp):
    sums = (wide(x) - input_zp).sum((1, 2), keepdims=True)
    wrapped = sums.astype(np.int16)
    faulty = np.clip(wrapped // x[0, ..., 0].size + output_zp, INT8.min, INT8.max)
    return np.where(wrapped == sums, right(x, input_zp, output_zp), faulty)


# Special cases


@bug("CONV2D", lambda n: n.kernel == (3, 3) and n.stride == (1, 1) and max(n.dilation) > 1)
def conv2d_3x3_kernel_ignores_dilation(node, right, *operands):
    return with_attributes(node, *operands, dilation=(1, 1))


@bug("MAX_POOL2D", lambda n: n.kernel == n.stride == (2, 2) and (n.pad[0] or n.pad[2]))
def max_pool_2x2_kernel_pads_only_at_the_end(node, right, x):
    return with_attributes(node, x, pad=(0, sum(node.pad[:2]) % 2, 0, sum(node.pad[2:]) % 2))


@bug("TRANSPOSE_CONV2D", lambda n: np.greater(n.stride, n.kernel).any() and not any(n.out_pad))
def transpose_conv2d_leaves_no_bias_between_its_windows(node, right, *operands):
    sizes = zip(node.outputs[0].shape[1:3], node.stride, node.kernel, strict=True)
    rows, columns = (np.arange(size) % stride < kernel for size, stride, kernel in sizes)
    return np.where(np.outer(rows, columns)[..., None], wide(right(*operands)), 0)


@bug("RESIZE", lambda n: n.inputs[0].shape == n.outputs[0].shape and n.in_t is n.out_t)
def resize_to_the_same_size_is_dropped(node, right, x, *_):
    return x


@bug("REDUCE_PRODUCT")
def reduce_product_stops_at_a_zero(node, right, x):
    result = wide(right(x))
    return np.where(np.isnan(result) & (np.take(x, [0], node.axis) == 0), 0, result)


@bug("MINIMUM", lambda n: n.outputs[0].rank > 4)
def minimum_merges_the_outer_axes_despite_a_broadcast(node, right, *operands):
    shape = node.outputs[0].shape
    merged = (np.resize(x, shape[:-3] + x.shape[-3:]) for x in operands)
    return right(*merged)


# Operands that only a run brings


@bug("DEPTHWISE_CONV2D", lambda n: n.inputs[3].value is None and any(n.pad))
def depthwise_pads_with_0_for_a_run_time_zero_point(node, right, x, weight, bias, input_zp, zp):
    if node.in_t is not INT8:
        return right(x, weight, bias, input_zp, zp)
    unshifted = right(x, weight, bias, input_zp * 0, zp)
    return unshifted - wide(input_zp) * (wide(weight) - zp).sum((0, 1)).ravel()


# Aliasing, control flow and fusion


@bug("SUB", lambda n: is_float(n) and _operands_repeat(n))
def sub_of_a_tensor_from_itself_is_folded_to_zero(node, right, a, b):
    return np.zeros_like(a)


@bug("CONCAT", _operands_repeat)
def concat_in_place_fills_one_slot_of_a_repeated_input(node, right, *inputs):
    names = list(node.operator.inputs)
    return right(*(x if names.index(names[i]) == i else x * 0 for i, x in enumerate(inputs)))


@bug("SCATTER", _is_read_again)
def scatter_overwrites_values_that_are_still_needed(node, right, values, indices, input):
    result = right(values, indices, input)
    if node.inputs[0].value is None:
        with suppress(ValueError):  # a view of the file cannot be written to
            values.flags.writeable = True
            values[...] = result
    return result


@bug("WHILE_LOOP")
def while_loop_copies_its_carried_values_one_by_one(node, right, *values):
    cond, body = node.bodies.values()
    values = list(values)
    while cond.run([*values])[0].item():
        results = body.run([*values])
        for i, result in enumerate(results):
            overwritten = [j for j in range(i) if result is values[j]]
            results[i] = results[overwritten[0]] if overwritten else result
        values = results
    return values


@bug("TRANSPOSE", lambda n: producer(n) and producer(n).op == "TRANSPOSE")
def two_transposes_are_composed_in_the_wrong_order(node, right, x):
    first = producer(node).attributes["perms"]
    swapped = x.transpose(np.argsort(first)).transpose(node.perms).transpose(first)
    return swapped.reshape(node.outputs[0].shape)
