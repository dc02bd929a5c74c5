"""Activation functions, and the elementwise, ternary and comparison operators."""

import itertools
import math

from tests.ops.cases import Case, data, edges, full, scalar
from tests.ops.oracle import Record
from tests.ops.scalars import (
    BLOCKS,
    FLOATS,
    INF,
    INT_BITS,
    NAN,
    Data,
    Unpredictable,
    apply_max,
    apply_min,
    clip,
    fitting,
    ieee,
    limits,
    reciprocal,
    require,
    tabulate,
    truncate,
    zero_extend,
)

MX = "bs32_fp8ue8m0_fp4e2m1"
NAN_MODES = ("PROPAGATE", "IGNORE")
INT_MIN, INT_MAX = limits("int32")


def pointwise(function, arity):
    """The oracle of `function(case, *elements)` over the first `arity` operands."""

    def oracle(case, *inputs):
        operands = inputs[:arity]
        shape = map(max, zip(*(operand.shape for operand in operands), strict=True))
        return tabulate(
            case.out_t, list(shape), lambda *i: function(case, *(x.broadcast(i) for x in operands))
        )

    return oracle


def _defined(function, case, values):
    try:
        function(case, *values)
    except Unpredictable:
        return False
    return True


def sweep(draw, function, case, dtypes):
    """`case` on every combination of edges, on random values, broadcast, and at rank 0."""

    def on(operands):
        inputs = [*operands, *case.inputs[len(operands) :]]
        return Case(case.op, inputs, case.outputs, **case.attributes)

    columns = [
        draw.data(t, (24,)).values + draw.data(t, (24,), (0, 7)).values + edges(t) for t in dtypes
    ]
    points = [*itertools.product(*map(edges, dtypes)), *zip(*columns, strict=False)]
    defined = [point for point in points if _defined(function, case, point)]
    undefined = [point for point in points if not _defined(function, case, point)]
    yield on(list(map(data, dtypes, zip(*defined, strict=True))))
    for point in draw.sample(defined, 2) + draw.sample(undefined, min(4, len(undefined))):
        yield on(list(map(data, dtypes, point)))
    shapes = (2, 1, 3, 1, 1, 2), (1, 2, 3, 1, 2, 1), (2, 2, 1, 1, 1, 1)
    yield on([draw.data(t, shape, (1, 7)) for t, shape in zip(dtypes, shapes, strict=False)])


def elementwise(op, function, example, variants=None, illegal=(), unpredictable=(), **options):
    """`example` is a legal case, whose operands of shape [2] are the ones that broadcast.

    `variants(draw, dtype)` gives the other operands and the attributes to try, as for `Case.but`.
    """
    arity = sum(operand.shape == (2,) for operand in example.inputs)
    rest = example.inputs[arity:]

    def samples(op, draw, types):
        dtypes = ["bool" if op == "SELECT" and i == 0 else types.first for i in range(arity)]
        out_t = getattr(types, "out_t", types.first)
        case = Case(op, [*map(Data, dtypes), *rest], out_t, **example.attributes)
        for changes in variants(draw, types.first) if variants else [{}]:
            yield from sweep(draw, function, case.but(**changes), dtypes)

    def shaped(*shapes):
        operands = [full(x.dtype, s, 1) for x, s in zip(example.inputs, shapes, strict=False)]
        return Case(op, operands[:arity] + rest, example.outputs, **example.attributes)

    illegal = [*illegal, ("output-shape", example.but([Data(example.out_t, (1,))]))]
    if arity > 1:
        illegal += [
            ("broadcast", shaped((2,), (3,), (2,))),
            ("rank-mismatch", shaped((2,), (1, 2), (2,))),
        ]
    unpredictable = [*unpredictable, ("max-rank", shaped(*[(1,) * 7] * arity))]
    return Record(op, pointwise(function, arity), samples, illegal, unpredictable, **options)


def with_blocks(record, illegal=()):
    """The record of an operator of one operand, with samples for block-scaled types too."""

    def samples(op, draw, types):
        in_t, out_t = types.first, getattr(types, "out_t", types.first)
        if not BLOCKS.keys() & {in_t, out_t}:
            return record.samples(op, draw, types)
        return [
            Case(op, [operand], out_t) for operand in block_operands(draw, in_t, BLOCKS.get(out_t))
        ]

    return record._replace(samples=samples, illegal=[*record.illegal, *illegal])


def block_operands(draw, dtype, target=None):
    """Rows of 32. For a cast to `target`, also those whose largest value just changes the scale."""
    yield draw.data(dtype, (2, 1, 64))
    yield draw.edges(dtype, (4, 32))
    if target and dtype in FLOATS:
        fraction, _, largest = FLOATS[target]
        step = 2.0 ** (math.floor(math.log2(largest)) - fraction - 2)
        peaks = [*(largest + n * step for n in (1, 2, 3)), *edges(dtype)]
        yield data(dtype, [[peak / 3, -peak] + [0] * 30 for peak in peaks])


def unary(op, function, dtype="fp32", **options):
    return elementwise(op, lambda _, x: function(x), Case(op, [full(dtype, (2,), 1)]), **options)


def binary(op, function, dtype="int32", out_t=None, **options):
    return elementwise(op, function, Case(op, [full(dtype, (2,), 1)] * 2, out_t), **options)


def pair(op, a, b, dtype="int32"):
    """The fault is in the second element."""
    return Case(op, [data(dtype, [1, a]), data(dtype, [1, b])])


def nan_modes(draw, dtype):
    return [{"nan_mode": mode} for mode in NAN_MODES]


def clamp(case, x):
    return apply_min(apply_max(x, case.min_val, case.nan_mode), case.max_val, case.nan_mode)


def clamp_limits(draw, dtype):
    widest = (-INF, FLOATS[dtype][2]) if dtype in FLOATS else limits(dtype)
    for low, high in sorted(draw.data(dtype, (2,)).values), widest, data(dtype, [1, 1]).values:
        for mode in NAN_MODES:
            yield {"min_val": low, "max_val": high, "nan_mode": mode}


def shift(op, function, **options):
    def checked(case, a, b):
        require(0 <= b < INT_BITS[case.in_t], "shift-range")
        return function(case, a, b)

    amounts = (64, "int64"), (32, "int32"), (16, "int16"), (8, "int8"), (-1, "int8")
    unpredictable = [("shift-range", pair(op, 0, *amount)) for amount in amounts]
    record = binary(op, checked, unpredictable=unpredictable, **options)

    def samples(op, draw, types):
        yield from (cases := list(record.samples(op, draw, types)))
        every = data(types.first, [list(range(INT_BITS[types.first]))])
        yield cases[-1].but(input1=draw.data(types.first, (6, 1)), input2=every)

    return record._replace(samples=samples)


def arithmetic_right_shift(case, a, b):
    return (a >> b) + (case.round and b > 0 and (a >> (b - 1)) & 1)


def intdiv(case, a, b):
    require(b != 0, "division-by-zero")
    return fitting(abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1), case.in_t)


def mul(case, a, b):
    shift = case.inputs[2].item
    require(0 <= shift <= 63, "shift-range")
    require(case.in_t == "int32" or shift == 0, "shift-nonzero")
    if shift:
        return fitting((a * b + (1 << (shift - 1))) >> shift, "int32")
    return a * b if case.in_t in FLOATS else truncate(a * b, case.out_t)


def mul_shifts(draw, dtype):
    shifts = (0, 1, 17, 31, 32, 62, 63) if dtype == "int32" else (0,)
    return [{"shift": scalar("int8", shift)} for shift in shifts]


def power(case, x, y):
    require(not x < 0, "base-negative")
    require(not (x == 0 and y <= 0), "zero-power")
    require(math.isfinite(x) and math.isfinite(y), "not-finite")
    return ieee(math.pow, x, y) if x else 0.0


def table(case, value):
    entries = case.inputs[1].values
    require(len(entries) == (256 if case.in_t == "int8" else 513), "table-length")
    if case.in_t == "int8":
        return entries[value + 128]
    index = (value + 32768) >> 7
    slope = entries[index + 1] - entries[index]
    require(-32768 <= slope <= 32767, "table-slope")
    return (entries[index] << 7) + slope * (value & 0x7F)


def tables(draw, dtype):
    if dtype == "int8":
        return [{"table": draw.data(dtype, (256,))}]
    return [{"table": draw.data(dtype, (513,), within)} for within in ((-16384, 16383), None)]


def negate(case, x):
    if case.in_t in FLOATS:
        return -x  # the table of special values overrides the pseudocode's 0 - x
    input1_zp, output_zp = (operand.item for operand in case.inputs[1:])
    acc_t = "int64" if case.in_t == "int64" else "int32"
    return clip(fitting(-(x - input1_zp), acc_t) + output_zp, *limits(case.in_t))


def negate_zero_points(draw, dtype):
    pairs = [(0, 0), (127, 127), (-128, -128), (5, -90)] if dtype == "int8" else [(0, 0)]
    return [{"input1_zp": scalar(dtype, a), "output_zp": scalar(dtype, b)} for a, b in pairs]


def integral(function):
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


_CLAMP = Case("CLAMP", [full("fp32", (2,))], min_val=0.0, max_val=1.0)
_CLAMP_INT8 = Case("CLAMP", [full("int8", (2,))], min_val=0, max_val=1)
_MUL = Case("MUL", [data("int32", [1, INT_MAX])] * 2 + [scalar("int8")])
_MUL_INT16 = Case("MUL", [full("int16", (2,))] * 2 + [scalar("int8")], "int32")
_NEGATE = Case("NEGATE", [data("int32", [0, 1]), scalar("int32"), scalar("int32")])
_SELECT = Case("SELECT", [full("bool", (2,)), *[full("int8", (2,))] * 2], "int8")
_TABLE = Case("TABLE", [full("int16", (2,)), full("int16", (513,))], "int32")

RECORDS = [
    elementwise(
        "CLAMP",
        clamp,
        _CLAMP,
        clamp_limits,
        illegal=[
            ("max-below-min", _CLAMP.but(max_val=-1.0)),
            ("limit-nan", _CLAMP.but(min_val=NAN)),
            ("limit-nan", _CLAMP.but(max_val=NAN)),
            ("limit-type", _CLAMP_INT8.but(max_val=128)),
            ("limit-type", _CLAMP_INT8.but(min_val=0.5)),
            ("attribute-value", _CLAMP.but(nan_mode="UNKNOWN")),
        ],
        any_zero=True,
    ),
    unary("ERF", math.erf),
    unary("SIGMOID", lambda x: 1 / (1 + ieee(math.exp, -x))),
    unary("TANH", math.tanh),
    binary(
        "ADD",
        lambda case, a, b: fitting(a + b, case.in_t),
        illegal=[
            ("operand-type", Case("ADD", [full("int32", ()), full("fp32", ())])),
            ("unsupported-types", pair("ADD", 1, 1, "int8")),
            ("input-count", Case("ADD", [full("int32", ())])),
            ("output-count", pair("ADD", 1, 1).but([Data("int32")] * 2)),
        ],
        unpredictable=[
            ("overflow", pair("ADD", INT_MAX, 1)),
            ("overflow", pair("ADD", INT_MIN, -1)),
        ],
    ),
    binary(
        "SUB",
        lambda case, a, b: fitting(a - b, case.in_t),
        unpredictable=[
            ("overflow", pair("SUB", 0, INT_MIN)),
            ("overflow", pair("SUB", INT_MIN, 1)),
        ],
    ),
    elementwise(
        "MUL",
        mul,
        _MUL,
        mul_shifts,
        illegal=[("operand-length", _MUL.but(shift=data("int8", [0, 0])))],
        unpredictable=[
            ("shift-range", _MUL.but(shift=scalar("int8", 64))),
            ("shift-range", _MUL.but(shift=scalar("int8", -1))),
            ("shift-nonzero", _MUL_INT16.but(shift=scalar("int8", 1))),
            ("overflow", _MUL.but(shift=scalar("int8", 30))),
        ],
    ),
    binary(
        "INTDIV",
        intdiv,
        unpredictable=[
            ("division-by-zero", pair("INTDIV", 0, 0)),
            ("overflow", pair("INTDIV", INT_MIN, -1)),
        ],
    ),
    binary(
        "POW",
        power,
        "fp32",
        unpredictable=[
            ("base-negative", pair("POW", -1, 2, "fp32")),
            ("zero-power", pair("POW", 0, 0, "fp32")),
            ("not-finite", pair("POW", 1, NAN, "fp32")),
            ("not-finite", pair("POW", INF, 1, "fp32")),
        ],
    ),
    binary("MAXIMUM", lambda c, *x: apply_max(*x, c.nan_mode), variants=nan_modes, any_zero=True),
    binary("MINIMUM", lambda c, *x: apply_min(*x, c.nan_mode), variants=nan_modes, any_zero=True),
    shift(
        "ARITHMETIC_RIGHT_SHIFT",
        arithmetic_right_shift,
        variants=lambda *_: [{"round": False}, {"round": True}],
    ),
    shift("LOGICAL_LEFT_SHIFT", lambda c, a, b: truncate(a << b, c.in_t)),
    shift("LOGICAL_RIGHT_SHIFT", lambda c, a, b: truncate(zero_extend(a, c.in_t) >> b, c.in_t)),
    binary("BITWISE_AND", lambda _, a, b: a & b),
    binary("BITWISE_OR", lambda _, a, b: a | b),
    binary("BITWISE_XOR", lambda _, a, b: a ^ b),
    binary("LOGICAL_AND", lambda _, a, b: a and b, "bool"),
    binary("LOGICAL_OR", lambda _, a, b: a or b, "bool"),
    binary("LOGICAL_XOR", lambda _, a, b: a != b, "bool"),
    elementwise(
        "TABLE",
        table,
        _TABLE,
        tables,
        illegal=[("rank", _TABLE.but(table=full("int16", (1, 513))))],
        unpredictable=[
            ("table-length", _TABLE.but(table=full("int16", (512,)))),
            ("table-slope", _TABLE.but(table=data("int16", [-1] * 257 + [32767] * 256))),
        ],
    ),
    elementwise(
        "ABS",
        lambda case, x: fitting(abs(x), case.in_t),
        Case("ABS", [full("int32", (2,))]),
        unpredictable=[("overflow", Case("ABS", [data("int32", INT_MIN)]))],
    ),
    elementwise(
        "NEGATE",
        negate,
        _NEGATE,
        negate_zero_points,
        illegal=[
            ("input1-zp-nonzero", _NEGATE.but(input1_zp=scalar("int32", 1))),
            ("output-zp-nonzero", _NEGATE.but(output_zp=scalar("int32", 1))),
        ],
        unpredictable=[("overflow", _NEGATE.but(input1=data("int32", INT_MIN)))],
    ),
    unary("BITWISE_NOT", lambda x: ~x, "int8"),
    unary("LOGICAL_NOT", lambda x: not x, "bool"),
    elementwise(
        "CLZ",
        lambda case, x: INT_BITS[case.in_t] - zero_extend(x, case.in_t).bit_length(),
        Case("CLZ", [full("int32", (2,))]),
    ),
    unary("CEIL", integral(math.ceil)),
    unary("FLOOR", integral(math.floor)),
    unary("RECIPROCAL", reciprocal),
    unary("RSQRT", lambda x: reciprocal(ieee(math.sqrt, x))),
    unary("EXP", lambda x: ieee(math.exp, x)),
    unary("LOG", lambda x: ieee(math.log, x) if x else -INF),
    unary("COS", lambda x: ieee(math.cos, x)),
    unary("SIN", lambda x: ieee(math.sin, x)),
    elementwise("SELECT", lambda _, condition, a, b: a if condition else b, _SELECT),
    binary("EQUAL", lambda _, a, b: a == b, out_t="bool"),
    binary("GREATER", lambda _, a, b: a > b, out_t="bool"),
    binary("GREATER_EQUAL", lambda _, a, b: a >= b, out_t="bool"),
    with_blocks(
        unary("IDENTITY", lambda x: x),
        illegal=[("whole-blocks", Case("IDENTITY", [full(MX, shape)])) for shape in ((), (32, 48))],
    ),
]
