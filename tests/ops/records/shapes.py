"""Shape operators."""

import math

from tests.ops.cases import Case, full, scalar, shape
from tests.ops.oracle import Record
from tests.ops.scalars import Data, fitting, in_blocks, require

_LONG = shape(*[1] * 17)


def case_of(op, *operands, length=1, **attributes):
    inputs = [x if isinstance(x, Data) else shape(x) for x in operands]
    return Case(op, inputs, [Data("shape", (length,))], **attributes)


def per_value(op, function, least, most=1 << 31, unpredictable=()):
    """`least` has the lowest value of each operand, or None where there is none."""

    def checked(*values):
        require(
            all(n is None or x >= n for x, n in zip(values, least, strict=True)), "operand-range"
        )
        return fitting(function(*values), "int64")

    def oracle(case, *inputs):
        return shape(*map(checked, *(operand.values for operand in inputs)))

    def samples(op, draw, types):
        for length, high in (0, 0), (16, 9), (6, most):
            within = [(-high if low is None else low, high) for low in least]
            yield Case(op, [draw.data("shape", (length,), limits) for limits in within])

    ones = [1] * len(least)
    illegal = [
        ("output-shape", case_of(op, *ones, length=2)),
        ("operand-type", case_of(op, *[scalar("int32", 1)] * len(least))),
        *[("length-mismatch", case_of(op, 1, shape(1, 1)))] * (len(least) == 2),
    ]
    unpredictable = [
        *((rule, case_of(op, *values)) for rule, *values in unpredictable),
        *(
            ("operand-range", case_of(op, *ones[:i], low - 1, *ones[i + 1 :]))
            for i, low in enumerate(least)
            if low is not None
        ),
        ("max-shape-len", case_of(op, *[_LONG] * len(least), length=17)),
    ]
    return Record(op, oracle, samples, illegal, unpredictable)


def exp2(x):
    require(x < 31, "operand-range")
    return 2**x


def slice_shape(case, input, start, size):
    return shape(*(input.values[start.item + i] for i in range(size.item)))


def slice_case(input, start, size):
    return case_of("SLICE_SHAPE", input, scalar("int32", start), scalar("int32", size))


def assertion(a, b, allow_broadcast=False):
    return Case("ASSERT_EQUAL_SHAPE", [a, b], [], allow_broadcast=allow_broadcast)


def dim_samples(op, draw, types):
    operand = draw.data(types.first, in_blocks((3, 1, 4), types.first))
    return [Case(op, [operand], "shape", axis=axis) for axis in range(3)]


_ANY, _DIVISION = (None, None), (0, 1)

RECORDS = [
    per_value("ADD_SHAPE", int.__add__, _ANY, unpredictable=[("overflow", 1 << 62, 1 << 62)]),
    per_value("SUB_SHAPE", int.__sub__, _ANY, unpredictable=[("overflow", -(1 << 63), 1)]),
    per_value("MUL_SHAPE", int.__mul__, _ANY, unpredictable=[("overflow", 1 << 32, 1 << 31)]),
    per_value("MAX_SHAPE", lambda a, b: a if a >= b else b, _ANY),
    per_value("MIN_SHAPE", lambda a, b: a if a < b else b, _ANY),
    per_value("DIV_FLOOR_SHAPE", lambda a, b: math.floor(a / b), _DIVISION),
    per_value("DIV_CEIL_SHAPE", lambda a, b: math.ceil(a / b), _DIVISION),
    per_value("MOD_SHAPE", lambda a, b: int(math.fmod(a, b)), _DIVISION),
    per_value("EXP2_SHAPE", exp2, (0,), 30, [("operand-range", 31)]),
    per_value("LOG2_FLOOR_SHAPE", lambda x: math.floor(math.log2(x)), (1,)),
    per_value("LOG2_CEIL_SHAPE", lambda x: math.ceil(math.log2(x)), (1,)),
    Record(
        "CONCAT_SHAPE",
        lambda case, *inputs: shape(*(x for operand in inputs for x in operand.values)),
        lambda op, *_: [Case(op, [shape(7)]), Case(op, [shape(1, -2), shape(3), shape(4, 5)])],
        illegal=[
            ("input-count", case_of("CONCAT_SHAPE")),
            ("shape-empty", case_of("CONCAT_SHAPE", 1, shape())),
            ("output-shape", case_of("CONCAT_SHAPE", 1, 2)),
        ],
        unpredictable=[("max-shape-len", case_of("CONCAT_SHAPE", *[1] * 17, length=17))],
    ),
    Record(
        "SLICE_SHAPE",
        slice_shape,
        lambda *_: [slice_case(shape(5, 6, 7), *part) for part in ((0, 3), (1, 1), (1, 2))],
        illegal=[
            ("size-positive", slice_case(1, 0, 0)),
            ("start-negative", slice_case(1, -1, 1)),
            ("slice-bounds", slice_case(1, 1, 1)),
        ],
        unpredictable=[("max-shape-len", slice_case(_LONG, 0, 1))],
    ),
    Record(
        "ASSERT_EQUAL_SHAPE",
        lambda *_: [],
        lambda *_: [assertion(shape(2, 3), shape(2, 3)), assertion(shape(1, 3), shape(2, 1), True)],
        illegal=[
            ("length-mismatch", assertion(shape(1), shape(1, 1), True)),
            ("shapes-differ", assertion(shape(2, 1), shape(2, 3))),
            ("shapes-differ", assertion(shape(1, 2), shape(2, 3), True)),
        ],
        unpredictable=[("max-shape-len", assertion(_LONG, _LONG))],
    ),
    Record(
        "DIM",
        lambda case, input1: shape(input1.shape[case.axis]),
        dim_samples,
        illegal=[("axis-range", case_of("DIM", full("int8", (2,)), axis=i)) for i in (-1, 1)],
        unpredictable=[("max-log2-size", case_of("DIM", Data("int8", (1 << 31,)), axis=0))],
    ),
]
