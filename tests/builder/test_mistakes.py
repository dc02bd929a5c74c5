"""A mistake raises at its call, in the words of the operation."""

import re

import numpy as np
import pytest

from tosa_ref import Builder, TosaError

W = np.ones((4, 2, 3, 3))
# `x` is fp32[1,4,8,8] and `q` is int8[1,2,8,8].
MISTAKES = {
    "conv has 4 input channels, but the weight [4,2,3,3] with group=1 takes 2": lambda b, x, q: (
        b.conv(x, W)
    ),
    "conv needs 2 values for strides, not [1,2,3]": lambda b, x, q: b.conv(
        x, W, group=2, strides=[1, 2, 3]
    ),
    "conv needs integers for pads, not 'same'": lambda b, x, q: b.conv(x, W, group=2, pads="same"),
    "conv has a window of 11 on axis 2": lambda b, x, q: b.conv(x, W, group=2, dilations=5),
    "conv needs a bias for each of 4": lambda b, x, q: b.conv(x, W, [1, 2], group=2),
    "conv has a bad operand: 'weight' needs int8": lambda b, x, q: b.conv(q, W),
    "conv takes a scale only for integers": lambda b, x, q: b.conv(x, W, group=2, scale=1),
    "conv of int16 needs a scale": lambda b, x, q: b.conv(b.cast(q, "int16"), W.astype(int)),
    "conv lowers to CONV2D, which has a stride of 9000": lambda b, x, q: b.conv(
        x, W, group=2, strides=9000
    ),
    "conv_transpose has pads that leave nothing": lambda b, x, q: b.conv_transpose(x, W, pads=5),
    "max_pool needs kernel_shape to be at least 1": lambda b, x, q: b.max_pool(x, 0),
    "avg_pool needs x to be [N,C] and 1 to 3 more": lambda b, x, q: b.avg_pool(b.flatten(x), 2),
    "matmul cannot multiply [1,4,8,8] by [3,2]": lambda b, x, q: x @ np.ones((3, 2)),
    "add cannot broadcast [1,4,8,8] with [4]": lambda b, x, q: x + np.ones(4),
    "add needs operands of one type, not fp32 and int8": lambda b, x, q: x + q,
    "add has a bad operand: 'b' needs numbers, not None": lambda b, x, q: x + None,
    "add has a bad operand: 'b' needs int8, but it has 300": lambda b, x, q: q + 300,
    "add has a bad operand: 'z' comes from another Builder": lambda b, x, q: (
        x + Builder().const(1.0, name="z")
    ),
    "div divides integers by zero": lambda b, x, q: q / 0,
    "pow cannot raise integers to the power -1": lambda b, x, q: q**-1,
    "sigmoid needs x to be fp16, bf16 or fp32, not int8": lambda b, x, q: b.sigmoid(q),
    "softmax has no axis 4 in a tensor of rank 4": lambda b, x, q: b.softmax(x, 4),
    "batch_norm needs var to have one value for each": lambda b, x, q: b.batch_norm(
        x, *np.ones((3, 4)), [1]
    ),
    "reshape cannot make [1,4,8,8] into [3,-1]": lambda b, x, q: b.reshape(x, [3, -1]),
    "reshape needs shape to be a constant": lambda b, x, q: b.reshape(x, q),
    "transpose has an axis twice": lambda b, x, q: b.transpose(x, [0, 1, 3, -1]),
    "concat needs a list of at least one": lambda b, x, q: b.concat([]),
    "concat cannot join [1,4,8,8] with [4,2,3,3]": lambda b, x, q: b.concat([x, W]),
    "split needs positive sizes that add up to 4": lambda b, x, q: b.split(x, [1, 2], 1),
    "slice selects nothing on axis 2": lambda b, x, q: b.slice(x, 5, 3, 2),
    "pad needs mode to be one of": lambda b, x, q: b.pad(x, 1, mode="mirror"),
    "gather has the index 4, outside a size of 4": lambda b, x, q: b.gather(x, [0, 4], 1),
    "gather_elements needs indices that fit": lambda b, x, q: b.gather_elements(x, [0]),
    "cast cannot give that type: TOSA has no type uint8": lambda b, x, q: b.cast(x, np.uint8),
    "cast cannot turn fp32 into int64; go by way of int32": lambda b, x, q: b.cast(x, "int64"),
    "gather has the index 4294967296": lambda b, x, q: b.gather(x, b.const(2**32, "int64")),
    "one_hot takes either values, or": lambda b, x, q: b.one_hot(q, 2, (0, 1), on_value=1),
    "one_hot needs one off_value": lambda b, x, q: b.one_hot(q, 2, off_value=[1, 2]),
    "one_hot has 'result', fp32[1,2000000000]": lambda b, x, q: b.one_hot([0], 2 * 10**9),
    "pad has 'result', fp32[1,4,8,2000000008]": lambda b, x, q: b.pad(
        x, 10**9, axes=3, mode="edge"
    ),
    "tile needs repeats to fit int32": lambda b, x, q: b.tile(x, 10**30),
    "compress keeps nothing": lambda b, x, q: b.compress(x, [False]),
    "rescale needs a scale from 0 to below 8192, not nan": lambda b, x, q: b.rescale(q, np.nan),
    "rescale has y_zero_point 1, but int16 has no": lambda b, x, q: b.rescale(
        q, 1, "int16", y_zero_point=1
    ),
    "cond needs a condition of one bool, not bool[1,4,8,8]": lambda b, x, q: b.cond(
        x > 0, lambda: x, lambda: x
    ),
    "cond needs else_branch to return fp32[1,4,8,8], not int8": lambda b, x, q: b.cond(
        True, lambda: x, lambda: q
    ),
    "while_loop needs body to return fp32[1,4,8,8], not 2": lambda b, x, q: b.while_loop(
        lambda v: True, lambda v: (v, v), x
    ),
    "matmul needs trans_a to be true or false": lambda b, x, q: b.matmul(x, x, trans_a=W),
    "max_pool needs ceil_mode to be true or false": lambda b, x, q: b.max_pool(x, 2, ceil_mode=W),
    "reduce_mean needs keepdims to be true or false, not 'no'": lambda b, x, q: b.reduce_mean(
        x, 1, "no"
    ),
    "RESCALE needs input_unsigned to be true or false": lambda b, x, q: b.tosa.rescale(
        q, 1, 9, dtype="int8", input_unsigned=W
    ),
    "CLAMP needs one number for min_val": lambda b, x, q: b.tosa.clamp(x, min_val=W, max_val=1),
    "then_branch must be a function that takes 1 value": lambda b, x, q: b.cond(
        True, lambda: x, lambda v: v, x
    ),
    "body must be a function that takes 2 values": lambda b, x, q: b.while_loop(
        lambda *_: True, x, x, q
    ),
    "the operands should be a list, not <Value": lambda b, x, q: b.tosa.concat(x, axis=0),
    "<Value 'x' fp32[1,4,8,8]> is not a variable": lambda b, x, q: b.tosa.variable_write(x, x),
    "outputs should be a list of (shape, dtype)": lambda b, x, q: b.tosa.custom(
        [x], [x], operator_name="op"
    ),
    "COND_IF takes its bodies as functions": lambda b, x, q: b.operator("COND_IF", [True]),
    "a Builder takes a Target, not '8K'": lambda b, x, q: Builder("8K"),
    "Python cannot branch on": lambda b, x, q: bool(x > 0),
    "ADD needs operands of equal rank": lambda b, x, q: b.tosa.add(x, [1, 2]),
    "the name 'x' is taken": lambda b, x, q: b.input("x", [1], "fp32"),
    "'x' cannot name both an input and an output": lambda b, x, q: b.build({"x": x + 1}),
    "a name must be a string": lambda b, x, q: b.build({0: x}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake(message):
    b = Builder()
    x, q = b.input("x", (1, 4, 8, 8), "fp32"), b.input("q", (1, 2, 8, 8), "int8")
    with pytest.raises(TosaError, match=f"^{re.escape(message)}"):
        MISTAKES[message](b, x, q)
