"""Mistakes that other implementations of TOSA have made, with answers worked from the text."""

import pytest

from tests.ops.cases import FEEDS, Case, data, run, scalar, to_values
from tests.ops.records import check
from tests.ops.records.conversion import rescale_case
from tests.ops.records.image import resize_case
from tests.ops.records.tensor_ops import convolution_case
from tests.ops.scalars import FLOATS, INF, NAN, Data
from tosa_ref import TosaError

FLT_MAX = FLOATS["fp32"][2]


def on(op, dtype, *operands, outputs=None, **attributes):
    return Case(op, [data(dtype, values) for values in operands], outputs, **attributes)


def mul(dtype, a, b, shift):
    return Case("MUL", [data(dtype, a), data(dtype, b), scalar("int8", shift)], "int32")


def row(dtype, *values):
    return data(dtype, [[[[value] for value in values]]])


def quartered(mode):
    return rescale_case(data("int32", [5, -6, 1]), "int32", shift=32, rounding_mode=mode)


# Tensors are signless: the bytes 128, 200 and 255 are written -128, -56 and -1.
RESULTS = {
    # llvm-project 138780, 136116; ethos-u-vela 354
    "unsigned input zero point": (
        rescale_case(
            data("int8", [0, -56, -1]), "int8", zero_points=(-128, 0), input_unsigned=True
        ),
        [-128, 72, 127],
    ),
    "unsigned output zero point": (
        rescale_case(
            data("int8", [-128, 0, 127]), "int8", zero_points=(0, -128), output_unsigned=True
        ),
        [0, -128, -1],
    ),
    "double round": (quartered("DOUBLE_ROUND"), [2, -2, 1]),
    "single round": (quartered("SINGLE_ROUND"), [1, -1, 0]),
    # llvm-project 137601, 163312
    "MUL rounds its shift": (mul("int32", [3, -3, 5], [1], 1), [2, -1, 3]),
    "MUL's shift is its third operand": (mul("int8", [3], [5], 0), [15]),
    "MUL shifts all 64 bits": (mul("int32", [1 << 30], [-(1 << 30)], 31), [-(1 << 29)]),
    # llvm-project 150302, 57951, 112455; torch-mlir 3946
    "CAST to bool": (on("CAST", "int32", [10, 256, 0], outputs="bool"), [True, True, False]),
    "CAST from bool": (on("CAST", "bool", [True, False], outputs="int8"), [1, 0]),
    "CAST rounds to even": (
        on("CAST", "fp32", [0.5, 1.5, 2.5, -1.7], outputs="int32"),
        [0, 2, 2, -2],
    ),
    "CAST saturates": (on("CAST", "fp32", [2.0**31, -3e9], outputs="int32"), [2**31 - 1, -(2**31)]),
    "CAST truncates integers": (on("CAST", "int32", [300, -129], outputs="int8"), [44, 127]),
    # llvm-project 62341, 170622, 159930; tensorflow 89988
    "CLAMP to the finite range": (
        on("CLAMP", "fp32", [-INF, INF], min_val=-FLT_MAX, max_val=FLT_MAX),
        [-FLT_MAX, FLT_MAX],
    ),
    "NEGATE saturates": (on("NEGATE", "int16", [-32768, 5], [0], [0]), [32767, -5]),
    "rounded shift by 0": (
        on("ARITHMETIC_RIGHT_SHIFT", "int32", [5, 5, -5], [0, 1, 1], round=True),
        [5, 3, -2],
    ),
    "INTDIV truncates": (on("INTDIV", "int32", [-7, 7], [2, -2]), [-3, -3]),
    # tensorflow 62386
    "nearest, half pixel": (resize_case(row("int8", 10, 20), 4, 2, -1, 1), [10, 10, 20, 20]),
    "nearest, aligned": (resize_case(row("int8", 10, 20), 2, 1), [10, 20, 20]),
    "logical shift of a negative value": (on("LOGICAL_RIGHT_SHIFT", "int8", [-128], [1]), [64]),
    # torch-mlir 3862; llvm-project 68167
    "padding is not averaged": (
        Case(
            "AVG_POOL2D",
            [row("fp32", 2, 4), scalar("fp32"), scalar("fp32")],
            kernel=(1, 2),
            pad=(0, 0, 1, 0),
            acc_type="fp32",
        ),
        [2, 3],
    ),
    "out_pad adds outputs": (
        convolution_case(
            "TRANSPOSE_CONV2D", row("int8", 1, 2), row("int8", 1, 10), out_pad=(0, 0, 1, 1)
        ),
        [0, 1, 12, 20, 0],
    ),
    "padding has no zero point": (
        convolution_case("CONV2D", row("int8", 5), row("int8", 1, 1), 0, (3, 0), pad=(0, 0, 1, 0)),
        [2],
    ),
    "ARGMAX takes the first tie": (
        on("ARGMAX", "fp32", [1, NAN, 3, 3], outputs="int32", axis=0, nan_mode="IGNORE"),
        [2],
    ),
    "ARGMAX takes a NaN": (on("ARGMAX", "fp32", [1, NAN, 3, 3], outputs="int32", axis=0), [1]),
}

FAILURES = {
    # llvm-project 119852, 200223
    "shift by 32": (on("LOGICAL_LEFT_SHIFT", "int32", [0], [32]), "unpredictable"),
    "0 / 0": (on("INTDIV", "int32", [0], [0]), "unpredictable"),
    "broadcast to less": (
        on("ADD", "int32", [1], [1, 2], outputs=[Data("int32", (1,))]),
        "illegal graph",
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_result(name):
    case, expected = RESULTS[name]
    assert to_values(run(case)[0]) == expected
    for feed in FEEDS:  # and so the oracle agrees with the literal as well
        assert check(case, feed)


@pytest.mark.parametrize("name", FAILURES)
def test_failure(name):
    case, label = FAILURES[name]
    with pytest.raises(TosaError) as raised:
        run(case)
    assert raised.value.label == label
