"""The operators that take block scales as operands. Each oracle goes through a joined tensor."""

from tests.ops.cases import Case, data, full, scalar, shape
from tests.ops.oracle import Record
from tests.ops.records.data_layout import reshape_samples, row_gather, row_gather_samples
from tests.ops.records.elementwise import MX, block_operands
from tests.ops.records.tensor_ops import convolution, convolution_sample, matmul, with_operands
from tests.ops.scalars import BLOCKS, Data, Scaled, to_blocks

GEOMETRY = ("pad", "stride", "dilation")


def block_type(dtype):
    return f"bs32_fp8ue8m0_{dtype}"


def apart(operand):
    """The values and the scales of block-scaled data. Other data stands alone."""
    if operand.dtype not in BLOCKS:
        return [operand]
    *outer, last = operand.shape
    return [
        Data(BLOCKS[operand.dtype], operand.shape, [x.value for x in operand.values]),
        Data("fp8ue8m0", (*outer, last // 32), [x.scale for x in operand.values[::32]]),
    ]


def joined(values, scales=None):
    if scales is None:
        return values
    pairs = [Scaled(value, scales.values[i // 32]) for i, value in enumerate(values.values)]
    return Data(block_type(values.dtype), values.shape, pairs)


def moving(op, operand, *others):
    parts = apart(operand)
    block_size = "BLOCK_SIZE_32" if len(parts) == 2 else "BLOCK_SIZE_1"
    return Case(op, [*parts, *others], [Data(x.dtype) for x in parts], block_size=block_size)


def moved_type(types):
    return block_type(types.in_out_t) if hasattr(types, "scale_t") else types.in_out_t


def reshape_block_samples(op, draw, types):
    types.first = moved_type(types)
    return [moving(op, *case.inputs) for case in reshape_samples("RESHAPE", draw, types)]


def reshape(case, *inputs):
    whole = joined(*inputs[:-1])
    return apart(Data(whole.dtype, tuple(inputs[-1].values), whole.values))


def cast_to(case, input):
    return apart(Data(block_type(case.out_t), input.shape, to_blocks(input.values, case.out_t)))


def cast_to_case(input, out_t="fp4e2m1"):
    return Case("CAST_TO_BLOCK_SCALED", [input], [Data(out_t), Data("fp8ue8m0")])


def matmul_samples(op, draw, types):
    for shapes in [(2, 3, 64), (2, 2, 64)], [(2, 1, 32), (1, 3, 32)]:
        a, b = (draw.data(block_type(types.A_t), sizes) for sizes in shapes)
        yield Case(op, [*apart(a), *apart(b)], "fp32")


def conv_case(case):
    """From a CONV2D on block-scaled types."""
    input, weight, bias, *_ = case.inputs
    attributes = {name: case.attributes[name] for name in GEOMETRY}
    plain = Case("CONV2D_BLOCK_SCALED", [*apart(input), *apart(weight), bias], "fp32", **attributes)
    return with_operands(plain.op, plain, GEOMETRY)


def conv(case, *inputs):
    geometry = {name: tuple(x.values) for name, x in zip(GEOMETRY, inputs[5:], strict=True)}
    operands = [joined(*inputs[:2]), joined(*inputs[2:4]), inputs[4], _ZERO, _ZERO]
    return convolution(Case("CONV2D", operands, "fp32", acc_type="fp32", **geometry), *operands)


def conv_samples(op, draw, types):
    dtypes = *[block_type(types.in_t)] * 2, "fp32", "fp32"
    return [conv_case(convolution_sample("CONV2D", draw, *dtypes, most=2)) for _ in range(2)]


def scale_faults(case):
    """For a case whose first two operands are values and their scales."""
    values, scales, *others = case.inputs

    def on(*pair):
        return Case(case.op, [*pair, *others], case.outputs, **case.attributes)

    return [
        ("block-size", case.but(block_size="BLOCK_SIZE_1")),
        ("attribute-value", case.but(block_size="UNKNOWN")),
        ("whole-blocks", on(full(values.dtype, (*values.shape[:-1], 33)), scales)),
        ("scale-shape", on(values, full(scales.dtype, (*scales.shape[:-1], 2), 1))),
    ]


_ZERO, _ROW = scalar("fp32"), full(MX, (1, 1, 32))
_HUGE = [Data("fp4e2m1", (1 << 16, 1 << 15)), Data("fp8ue8m0", (1 << 16, 1 << 10))]
_FROM = Case("CAST_FROM_BLOCK_SCALED", apart(_ROW), "fp32")
_TO = cast_to_case(full("fp32", (32,)))
_MATMUL = Case("MATMUL_T_BLOCK_SCALED", apart(_ROW) * 2, "fp32")
_CONV = conv_case(Case("CONV2D", [*[full(MX, (1, 1, 1, 32))] * 2, _ZERO]))
_RESHAPE = moving("RESHAPE_BLOCK_SCALED", _ROW, shape(32))
_GATHER = moving("ROW_GATHER_BLOCK_SCALED", _ROW, data("int32", [[0]]), scalar("int32", 1))

RECORDS = [
    Record(
        _FROM.op,
        lambda case, *pair: Data(case.out_t, pair[0].shape, [*map(float, joined(*pair).values)]),
        lambda op, draw, t: [
            Case(op, apart(x), t.out_t) for x in block_operands(draw, block_type(t.in_t))
        ],
        illegal=scale_faults(_FROM),
        unpredictable=[("max-log2-size", Case(_FROM.op, _HUGE, "fp32"))],
    ),
    Record(
        _TO.op,
        cast_to,
        lambda _, draw, t: [
            cast_to_case(x, t.out_t) for x in block_operands(draw, t.in_t, t.out_t)
        ],
        illegal=[
            ("block-size", _TO.but(block_size="BLOCK_SIZE_1")),
            ("whole-blocks", cast_to_case(full("fp32", (48,)))),
            ("output-shape", _TO.but([Data("fp4e2m1", (32,)), Data("fp8ue8m0", (32,))])),
        ],
        unpredictable=[("max-log2-size", cast_to_case(Data("fp32", (1 << 29,))))],
    ),
    Record(
        _MATMUL.op,
        lambda case, *x: matmul(case, joined(*x[:2]), joined(*x[2:]), _ZERO, _ZERO),
        matmul_samples,
        illegal=[
            *scale_faults(_MATMUL),
            ("batch-mismatch", Case(_MATMUL.op, apart(_ROW) + apart(full(MX, (2, 1, 32))), "fp32")),
        ],
        unpredictable=[
            (
                "max-log2-size",
                Case(_MATMUL.op, [Data(x.dtype, (1, *x.shape)) for x in _HUGE] * 2, "fp32"),
            )
        ],
    ),
    Record(
        _CONV.op,
        conv,
        conv_samples,
        illegal=[*scale_faults(_CONV), ("stride-positive", _CONV.but(stride=shape(0, 1)))],
        unpredictable=[("max-stride", _CONV.but(stride=shape(1, 8193)))],
    ),
    Record(
        _RESHAPE.op,
        reshape,
        reshape_block_samples,
        illegal=[
            *scale_faults(_RESHAPE),
            ("whole-blocks", _RESHAPE.but(new_value_shape=shape(2, 16))),
            ("size-mismatch", _RESHAPE.but(new_value_shape=shape(64))),
            ("block-size", Case(_RESHAPE.op, [full("int8", (2,)), shape(2)])),
        ],
        unpredictable=[("max-rank", _RESHAPE.but(new_value_shape=shape(*[1] * 6, 32)))],
    ),
    Record(
        _GATHER.op,
        lambda case, *inputs: apart(row_gather(case, joined(*inputs[:-2]), *inputs[-2:])),
        lambda op, draw, t: [
            moving(op, *case.inputs) for case in row_gather_samples(op, draw, t, moved_type(t))
        ],
        illegal=scale_faults(_GATHER),
        unpredictable=[("index-range", _GATHER.but(indices=data("int32", [[1]])))],
    ),
]
