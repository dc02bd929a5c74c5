"""Type conversion operators."""

import math

from tests.ops.cases import Case, data, edges, full, scalar
from tests.ops.oracle import Record
from tests.ops.records.elementwise import MX, elementwise, with_blocks
from tests.ops.scalars import (
    BLOCKS,
    FLOATS,
    INT_BITS,
    NAN,
    Data,
    apply_scale,
    clip,
    fitting,
    limits,
    require,
    tabulate,
    to_blocks,
    truncate,
    zero_extend,
)


def cast(case, x):
    if case.input_unsigned:
        x = zero_extend(x, case.in_t)
    if case.out_t == "bool":
        return x != 0
    if case.out_t in FLOATS:
        return float(x)
    if case.in_t in FLOATS:
        require(not math.isnan(x), "nan-to-integer")
        return round(clip(x, *limits(case.out_t)))
    return truncate(int(x), case.out_t)


def cast_record():
    record = elementwise(
        "CAST",
        cast,
        Case("CAST", [full("int8", (2,))], "int32"),
        lambda _, dtype: [{}] + [{"input_unsigned": True}] * (dtype in INT_BITS),
        illegal=[
            ("unsupported-types", Case("CAST", [full("int8", ())], "int8")),
            ("unsigned-type", Case("CAST", [full("fp32", ())], "int8", input_unsigned=True)),
            ("unsigned-type", Case("CAST", [full("bool", ())], "int8", input_unsigned=True)),
            ("whole-blocks", Case("CAST", [full("fp32", (2, 31))], MX)),
        ],
        unpredictable=[("nan-to-integer", Case("CAST", [data("fp32", [0, NAN])], "int32"))],
    )

    def oracle(case, input):
        if case.out_t in BLOCKS:
            return Data(case.out_t, input.shape, to_blocks(input.values, BLOCKS[case.out_t]))
        return record.oracle(case, input)

    return with_blocks(record)._replace(oracle=oracle)


def rescale(case, input, multiplier, shift, input_zp, output_zp):
    def element(*index):
        value, in_zp, out_zp = input[index], input_zp.item, output_zp.item
        low, high = limits(case.out_t)
        if case.input_unsigned:
            value, in_zp = zero_extend(value, case.in_t), zero_extend(in_zp, case.in_t)
        if case.output_unsigned:
            out_zp, low, high = zero_extend(out_zp, case.out_t), 0, high - low
        c = index[-1] if case.per_channel else 0
        scale = multiplier.values[c], shift.values[c], case.scale32
        result = apply_scale(value - in_zp, *scale, case.rounding_mode == "DOUBLE_ROUND")
        return truncate(clip(fitting(result + out_zp, "int32"), low, high), case.out_t)

    return tabulate(case.out_t, input.shape, element)


def rescale_case(input, out_t, multiplier=1 << 30, shift=30, zero_points=(0, 0), **attributes):
    """A list of multipliers and of shifts makes it per channel."""
    per_channel = isinstance(shift, list)
    mul_t = "int32" if attributes.get("scale32", True) else "int16"
    operands = [
        input,
        data(mul_t, multiplier if per_channel else [multiplier]),
        data("int8", shift if per_channel else [shift]),
        *map(scalar, (input.dtype, out_t), zero_points),
    ]
    return Case("RESCALE", operands, out_t, per_channel=per_channel, **attributes)


def rescale_modes(in_t, out_t, scale32):
    """The legal attributes. INEXACT_ROUND allows the result of SINGLE_ROUND, and we give that."""
    narrow = {in_t, out_t} <= {"int8", "int16"}
    for mode in "SINGLE_ROUND", "INEXACT_ROUND", *["DOUBLE_ROUND"] * scale32:
        for unsigned in [{}] + [{"input_unsigned": True}, {"output_unsigned": True}] * narrow:
            yield {"scale32": scale32, "rounding_mode": mode, **unsigned}


def rescale_zero_points(draw, in_t, out_t, attributes):
    def one(dtype, unsigned):
        if dtype == "int8":
            return draw.choice(edges(dtype))
        return draw.choice((0, -32768)) if unsigned else 0

    return one(in_t, "input_unsigned" in attributes), one(out_t, "output_unsigned" in attributes)


def rescale_samples(op, draw, types):
    in_t, out_t, mul_bits = types.in_t, types.out_t, INT_BITS[types.mul_t] - 1
    # A shift that brings the input's range near to the output's, and within int32.
    least = max(INT_BITS[in_t] + 2, mul_bits + INT_BITS[in_t] - min(INT_BITS[out_t], 29) - 1)
    for attributes in rescale_modes(in_t, out_t, types.mul_t == "int32"):
        for shape in (3, 2, 4), draw.shape(draw.randint(0, 2)):
            multipliers = [draw.getrandbits(mul_bits) for _ in range(4)]
            shifts = [least + draw.randint(0, 3) for _ in range(4)]
            scale = (multipliers, shifts) if len(shape) == 3 else (multipliers[0], shifts[0])
            zero_points = rescale_zero_points(draw, in_t, out_t, attributes)
            yield rescale_case(draw.data(in_t, shape), out_t, *scale, zero_points, **attributes)


def _zeros(in_t, out_t, **arguments):
    return rescale_case(full(in_t, (2,)), out_t, **arguments)


_SCALE16 = {"multiplier": 1, "scale32": False}

RECORDS = [
    cast_record(),
    Record(
        "RESCALE",
        rescale,
        rescale_samples,
        illegal=[
            ("input-zp-nonzero", _zeros("int16", "int8", zero_points=(-32768, 0))),
            ("output-zp-nonzero", _zeros("int8", "int32", zero_points=(0, 1))),
            ("input-zp-uint16", _zeros("int16", "int8", zero_points=(1, 0), input_unsigned=True)),
            ("output-zp-uint16", _zeros("int8", "int16", zero_points=(0, 1), output_unsigned=True)),
            ("scale32-int48", _zeros("int48", "int8", **_SCALE16).but(scale32=True)),
            (
                "double-round-scale16",
                _zeros("int8", "int8", **_SCALE16, rounding_mode="DOUBLE_ROUND"),
            ),
            ("both-unsigned", _zeros("int8", "int8", input_unsigned=True, output_unsigned=True)),
            *(
                ("unsigned-width", _zeros(*types, **_SCALE16, **{side: True}))
                for types in (("int8", "int32"), ("int32", "int8"), ("int48", "int16"))
                for side in ("input_unsigned", "output_unsigned")
            ),
            ("per-channel-rank", rescale_case(full("int8", ()), "int8", [1], [2])),
            ("multiplier-type", _zeros("int8", "int8").but(scale32=False)),
            ("channels-mismatch", _zeros("int8", "int8").but(per_channel=True)),
            ("channels-mismatch", _zeros("int8", "int8", multiplier=[1, 1], shift=[2, 2, 2])),
            ("output-shape", _zeros("int8", "int8").but([Data("int8", (3,))])),
        ],
        unpredictable=[
            ("multiplier-negative", _zeros("int8", "int8", multiplier=[1, -1], shift=[9, 9])),
            ("shift-range", _zeros("int8", "int8", shift=1)),
            ("shift-range", _zeros("int8", "int8", shift=63)),
            ("value-range", rescale_case(data("int32", [-512, 512]), "int8", 1, 10)),
            ("value-range", rescale_case(data("int8", 127), "int8", 1, 8, (-1, 0))),
            ("overflow", rescale_case(data("int48", [1 << 33]), "int32", shift=2, **_SCALE16)),
        ],
    ),
]
