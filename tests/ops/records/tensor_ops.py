"""Tensor operators: convolutions, pools, MATMUL and the Fourier transforms."""

import itertools
import math
from dataclasses import replace
from functools import reduce

from tests.ops.cases import Case, data, full, scalar, shape
from tests.ops.oracle import Record
from tests.ops.records.elementwise import INT_MAX, NAN_MODES
from tests.ops.scalars import (
    BLOCKS,
    FLOATS,
    INT_BITS,
    Data,
    accumulate,
    apply_max,
    apply_scale,
    clip,
    fitting,
    in_blocks,
    limits,
    positions,
    tabulate,
)

CONVOLUTIONS = ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D")
POOLS = ("AVG_POOL2D", "MAX_POOL2D")


def windows(case, sizes, kernel):
    """For each axis and each output along it, the pairs of a tap and the input that it meets."""
    axes = []
    for axis, (size, taps, stride) in enumerate(zip(sizes, kernel, case.stride, strict=True)):
        if case.op == "TRANSPOSE_CONV2D":
            before, after = case.out_pad[2 * axis : 2 * axis + 2]
            outputs = range((size - 1) * stride + before + after + taps)
            reads = [[(k, (o - before - k) / stride) for k in range(taps)] for o in outputs]
        else:
            before, after = case.pad[2 * axis : 2 * axis + 2]
            dilation = 1 if case.op in POOLS else case.dilation[axis]
            outputs = range((size - 1 + before + after - (taps - 1) * dilation) // stride + 1)
            reads = [
                [(k, o * stride - before + k * dilation) for k in range(taps)] for o in outputs
            ]
        axes.append([[(k, int(i)) for k, i in r if 0 <= i < size and i % 1 == 0] for r in reads])
    return axes


def taps_of(axes, output):
    """The positions in the kernel and in the input for one output, in the pseudocode's order."""
    reads = [axis[o] for axis, o in zip(axes, output, strict=True)]
    for index in positions(map(len, reads)):
        yield tuple(zip(*(read[i] for read, i in zip(reads, index, strict=True)), strict=True))


def convolution(case, input, weight, bias, input_zp, weight_zp):
    batch, *sizes, channels = input.shape
    depthwise = case.op == "DEPTHWISE_CONV2D"
    axes = windows(case, sizes, weight.shape[:2] if depthwise else weight.shape[1:-1])

    def products(n, output, oc):
        for k, at in taps_of(axes, output):
            for ic in [oc // weight.shape[3]] if depthwise else range(channels):
                factor = weight[*k, ic, oc % weight.shape[3]] if depthwise else weight[oc, *k, ic]
                yield (input[n, *at, ic] - input_zp.item) * (factor - weight_zp.item)

    def element(n, *index):
        acc = accumulate(products(n, index[:-1], index[-1]), case.acc_type)
        return fitting(acc + bias.broadcast(index[-1:]), case.out_t)

    out_channels = channels * weight.shape[3] if depthwise else weight.shape[0]
    return tabulate(case.out_t, (batch, *map(len, axes), out_channels), element)


def pool(function):
    def oracle(case, input, *_):
        batch, *sizes, channels = input.shape
        axes = windows(case, sizes, case.kernel)

        def element(n, oy, ox, c):
            return function(case, [input[n, *at, c] for _, at in taps_of(axes, (oy, ox))])

        return tabulate(case.out_t, (batch, *map(len, axes), channels), element)

    return oracle


def average(case, values):
    input_zp, output_zp = (operand.item for operand in case.inputs[1:])
    acc, count = accumulate((value - input_zp for value in values), case.acc_type), len(values)
    if case.in_t in FLOATS:
        return acc / count
    k = (count - 1).bit_length()
    mean = apply_scale(acc, (((1 << 30) + 1) << k) // count, 30 + k)
    return clip(mean + output_zp, *limits(case.out_t))


def _axis(draw, op, most):
    """A legal size, kernel, stride, dilation and padding for one axis."""
    while True:
        size, taps, stride, dilation = draw.shape(4, most)
        if op == "TRANSPOSE_CONV2D":
            pad = [draw.randint(1 - taps, 3) for _ in range(2)]
            if (size - 1) * stride + sum(pad) + taps > 0:
                return size, taps, stride, 1, pad
            continue
        dilation = 1 if op in POOLS else dilation
        pad = [draw.randrange(taps if op in POOLS else draw.choice((1, 2, 6))) for _ in range(2)]
        room = size - 1 + sum(pad) - (taps - 1) * dilation
        if room >= 0 and room % stride == 0:
            return size, taps, stride, dilation, pad


def geometry(draw, op, most):
    """The input's spatial sizes, the kernel's, and the attributes."""
    axes = [_axis(draw, op, most) for _ in range(3 if op == "CONV3D" else 2)]
    sizes, kernel, stride, dilation, pads = zip(*axes, strict=True)
    pad = tuple(amount for pair in pads for amount in pair)
    if op == "TRANSPOSE_CONV2D":
        return sizes, kernel, {"stride": stride, "out_pad": pad}
    own = {"kernel": kernel} if op in POOLS else {"dilation": dilation}
    return sizes, kernel, {"stride": stride, "pad": pad, **own}


def convolution_sample(op, draw, in_t, weight_t, out_t, acc_t, most=3):
    sizes, kernel, attributes = geometry(draw, op, most - (op == "CONV3D"))
    batch, (channels, m) = draw.randint(1, 2), draw.shape(2)
    if BLOCKS.keys() & {in_t, weight_t}:
        channels = 32
    depthwise = op == "DEPTHWISE_CONV2D"
    biases = draw.choice((1, channels * m if depthwise else m))
    largest = 1 << (INT_BITS[out_t] - 2) if out_t in INT_BITS else 4
    operands = [
        draw.data(in_t, (batch, *sizes, channels)),
        draw.data(weight_t, (*kernel, channels, m) if depthwise else (m, *kernel, channels)),
        draw.data(out_t, (biases,), (-largest, largest)),
        *map(draw.zero_point, (in_t, weight_t)),
    ]
    return Case(op, operands, out_t, acc_type=acc_t, **attributes)


def convolution_samples(op, draw, t):
    types = t.in_t, t.weight_t, t.out_t, t.acc_t
    if t.since == "1.0":
        return [convolution_sample(op, draw, *types) for _ in range(3)]
    if t.in_t == t.weight_t and t.out_t == "fp32":
        return [convolution_sample(op, draw, *types, most=2)]
    # There are hundreds of these rows, and they differ only in how operands are read.
    ones = (1,) * (4 if op == "CONV3D" else 3)
    operands = [draw.data(dtype, in_blocks((*ones, 1), *types)) for dtype in types[:2]]
    operands += [draw.data(t.out_t, (1,)), *map(draw.zero_point, types[:2])]
    return [Case(op, operands, t.out_t, acc_type=t.acc_t)]


def pool_sample(op, draw, dtype, acc_t=None, most=4):
    sizes, _, attributes = geometry(draw, op, most)
    whole = draw.randint(1, 2), *sizes, draw.randint(1, 3)
    if op == "MAX_POOL2D":
        input = draw.choice((draw.data, draw.edges))(dtype, whole)
        return Case(op, [input], nan_mode=draw.choice(NAN_MODES), **attributes)
    operands = [draw.data(dtype, whole), draw.zero_point(dtype), draw.zero_point(dtype)]
    return Case(op, operands, acc_type=acc_t, **attributes)


def pool_samples(op, draw, types):
    return [pool_sample(op, draw, types.first, getattr(types, "acc_t", None)) for _ in range(6)]


def convolution_case(op, input, weight, bias=0, zero_points=(0, 0), **attributes):
    out_t = {"int8": "int32", "int16": "int48"}.get(input.dtype, input.dtype)
    zero_points = map(scalar, (input.dtype, weight.dtype), zero_points)
    operands = [input, weight, scalar(out_t, bias), *zero_points]
    return Case(op, operands, out_t, acc_type=out_t, **attributes)


def each_position(rule, case, name, value):
    """`case` with `value` in each place of one attribute in turn."""
    own = case.attributes[name]
    changes = [(*own[:i], value, *own[i + 1 :]) for i in range(len(own))]
    return [(rule, case.but(**{name: change})) for change in changes]


def convolution_record(op):
    ones = (1,) * (5 if op == "CONV3D" else 4)
    wide = (*ones[:-2], 2, 1)
    case = convolution_case(op, full("int8", ones, 1), full("int8", ones, 1))
    floats = convolution_case(op, full("fp32", ones), full("fp32", ones))
    pad = "out_pad" if op == "TRANSPOSE_CONV2D" else "pad"
    illegal = [
        ("input-zp-nonzero", floats.but(input_zp=scalar("fp32", 0.5))),
        ("weight-zp-nonzero", floats.but(weight_zp=scalar("fp32", 1))),
        ("weight-zp-nonzero", case.but(weight=full("int4", ones), weight_zp=scalar("int4", 1))),
        ("channels-mismatch", case.but(input=full("int8", (*ones[1:], 2)))),
        ("bias-length", case.but(bias=full("int32", (2,)))),
        ("unsupported-types", case.but(acc_type="int48")),
        ("rank", case.but(input=full("int8", ones[1:]))),
        ("attribute-value", case.but(stride=(1,))),
        ("output-shape", case.but([Data("int32", wide)])),
        *each_position("stride-positive", case, "stride", 0),
    ]
    unpredictable = [
        ("overflow", case.but(bias=scalar("int32", INT_MAX))),
        *each_position("max-pad", case, pad, 8193),
        *each_position("max-stride", case, "stride", 8193),
    ]
    if op == "TRANSPOSE_CONV2D":
        illegal += each_position("out-pad-range", case, pad, -1)
        illegal += [("out-pad-range", case.but(weight=full("int8", wide), out_pad=(0, 0, -1, -1)))]
        unpredictable += [("max-kernel", case.but(weight=Data("int8", (1, 8193, 1, 1))))]
    else:
        illegal += [
            *each_position("pad-negative", case, pad, -1),
            *each_position("dilation-positive", case, "dilation", 0),
            ("window-size", case.but(weight=full("int8", (1, 2, *ones[2:])))),
            ("inexact-division", case.but(input=full("int8", wide), stride=(2,) * len(ones[2:]))),
        ]
        unpredictable += each_position("max-kernel", case, "dilation", 8193)
    return Record(op, convolution, convolution_samples, illegal, unpredictable)


def pool_record(case, function, illegal=(), **options):
    illegal = [
        *illegal,
        *each_position("kernel-positive", case, "kernel", 0),
        *each_position("stride-positive", case, "stride", 0),
        *each_position("pad-negative", case, "pad", -1),
        *each_position("pad-kernel", case, "pad", 1),
        *each_position("window-size", case, "kernel", 2),
        ("inexact-division", case.but(input=full("int16", (1, 2, 1, 1)), stride=(2, 1))),
    ]
    unpredictable = [
        ("max-kernel", case.but(kernel=(1, 8193), pad=(0, 0, 8192, 0))),
        *each_position("max-stride", case, "stride", 8193),
    ]
    return Record(case.op, pool(function), pool_samples, illegal, unpredictable, **options)


def with_operands(op, case, names):
    """`case` for an operator that takes these attributes as shapes, after its other operands."""
    attributes = {name: value for name, value in case.attributes.items() if name not in names}
    operands = [shape(*case.attributes[name]) for name in names]
    return Case(op, [*case.inputs, *operands], case.outputs, **attributes)


def adaptive_record(fixed):
    op, names = f"{fixed.op}_ADAPTIVE", ("kernel", "stride", "pad")

    def oracle(case, *inputs):
        geometry = {name: tuple(x.values) for name, x in zip(names, inputs[-3:], strict=True)}
        return fixed.expected(Case(fixed.op, inputs[:-3], **case.attributes | geometry))

    def samples(_, draw, types):
        return [with_operands(op, case, names) for case in fixed.samples(fixed.op, draw, types)[:3]]

    illegal, unpredictable = (
        [(rule, with_operands(op, case, names)) for rule, case in cases]
        for cases in (fixed.illegal, fixed.unpredictable)
    )
    return Record(op, oracle, samples, illegal, unpredictable, fixed.any_zero)


def matmul(case, a, b, a_zp, b_zp):
    transposed = case.op != "MATMUL"

    def element(*index):
        *batch, h, w = index

        def term(c):
            left = a.broadcast((*batch, h, c)[-len(a.shape) :])
            right = b.broadcast((*batch, *((w, c) if transposed else (c, w)))[-len(b.shape) :])
            return (left - a_zp.item) * (right - b_zp.item)

        return accumulate(map(term, range(a.shape[-1])), case.out_t)

    batch = [*map(max, itertools.zip_longest(a.shape[-3::-1], b.shape[-3::-1], fillvalue=1))][::-1]
    return tabulate(case.out_t, (*batch, a.shape[-2], b.shape[-2 if transposed else -1]), element)


def matmul_samples(op, draw, types):
    dtypes = types.A_t, types.B_t
    # The batches of A and of B, then H, C and W.
    sizes = [((1,), (1,), 1, 1, 2)]
    if types.A_t == types.B_t:
        sizes += [((2,), (2,), 3, 2 if types.A_t in BLOCKS else 9, 4), ((3,), (1,), 1, 1, 2)]
        sizes += [((), (), 2, 1, 1), ((2, 1), (3,), 1, 2, 1), ((), (1, 2), 2, 1, 1)]
    for batch_a, batch_b, h, c, w in sizes:
        (c,) = in_blocks((c,), *dtypes)
        shapes = (*batch_a, h, c), (*batch_b, *((c, w) if op == "MATMUL" else (w, c)))
        yield Case(
            op, [*map(draw.data, dtypes, shapes), *map(draw.zero_point, dtypes)], types.out_t
        )


def matmul_record(op):
    def case(a, b, zero_points=(0, 0)):
        """`b` is [N,C,W], of one value."""
        n, c, w = b.shape
        own = matmul_case(a, b if op == "MATMUL" else replace(b, shape=(n, w, c)), zero_points)
        return Case(op, own.inputs, own.outputs)

    illegal = [
        ("a-zp-nonzero", case(_A, _A, (1, 0))),
        ("b-zp-nonzero", case(_A, _A, (0, 1))),
        ("batch-mismatch", case(full("int16", (3, 1, 1)), full("int16", (2, 1, 1)))),
        ("channels-mismatch", case(_A, full("int16", (1, 2, 1)))),
        ("rank", case(full("int16", (1,)), _A)),
    ]
    return Record(op, matmul, matmul_samples, illegal, [("overflow", case(*_LONG, (-128, -128)))])


def matmul_case(a, b, zero_points=(0, 0)):
    out_t = {"int8": "int32", "int16": "int48"}.get(a.dtype, a.dtype)
    return Case("MATMUL", [a, b, *(scalar(a.dtype, value) for value in zero_points)], out_t)


def fourier(case, real, imag=None):
    batch, h, w = real.shape
    sign = -1 if imag and case.inverse else 1

    def sums(n, oy, ox):
        sum_real = sum_imag = 0.0
        for iy, ix in positions((h, w)):
            ay, ax = iy * oy % h, ix * ox % w
            a = sign * 2 * math.pi * (ay / h + ax / w)
            x, y = real[n, iy, ix], imag[n, iy, ix] if imag else 0.0
            sum_real += x * math.cos(a) + y * math.sin(a)
            if imag or (h > 1 and ay % (h // 2)) or (w > 1 and ax % (w // 2)):
                sum_imag += -x * math.sin(a) + y * math.cos(a)
        return sum_real, sum_imag

    both = tabulate(case.out_t, (batch, h, w if imag else w // 2 + 1), sums)
    return [Data(case.out_t, both.shape, list(part)) for part in zip(*both.values, strict=True)]


def fourier_case(*parts, **attributes):
    op = "FFT2D" if len(parts) == 2 else "RFFT2D"
    return Case(op, list(parts), [Data(parts[0].dtype)] * 2, **attributes)


def fourier_record(op, parts, illegal=()):
    def samples(op, draw, types):
        for sizes in (2, 4, 8), (1, 1, 4), (1, 4, 1), (2, 1, 1), (1, 2, 2):
            for attributes in [{"inverse": False}, {"inverse": True}] if parts == 2 else [{}]:
                operands = [draw.data(types.first, sizes) for _ in range(parts)]
                yield fourier_case(*operands, **attributes)

    def sides(rule, size):
        shapes = (1, size, 1), (1, 1, size)
        return [(rule, fourier_case(*[Data("fp32", own)] * parts)) for own in shapes]

    illegal = [*illegal, *sides("power-of-two", 6)]
    return Record(op, fourier, samples, illegal, sides("max-kernel", 16384), slack=1e-12)


_ONE = full("int16", (1, 1, 1, 1))
_AVG = Case("AVG_POOL2D", [_ONE, *[scalar("int16")] * 2], kernel=(1, 1), acc_type="int32")
_A = data("int16", [[[1]]])
_LONG = full("int8", (1, 1, 33026), 127), full("int8", (1, 33026, 1), 127)

_POOLS = [
    pool_record(
        _AVG,
        average,
        illegal=[
            ("input-zp-nonzero", _AVG.but(input_zp=scalar("int16", 1))),
            ("output-zp-nonzero", _AVG.but(output_zp=scalar("int16", 1))),
            ("unsupported-types", _AVG.but(acc_type="fp32")),
        ],
    ),
    pool_record(
        Case("MAX_POOL2D", [_ONE], kernel=(1, 1)),
        lambda case, values: reduce(lambda a, b: apply_max(a, b, case.nan_mode), values),
        any_zero=True,
    ),
]

RECORDS = [
    *map(convolution_record, CONVOLUTIONS),
    *_POOLS,
    *map(adaptive_record, _POOLS),
    *map(matmul_record, ("MATMUL", "MATMUL_T")),
    fourier_record(
        "FFT2D",
        2,
        [("shape-mismatch", fourier_case(full("fp32", (1, 2, 2)), full("fp32", (1, 2, 1))))],
    ),
    fourier_record("RFFT2D", 1),
]
