"""Old graphs in flatc's JSON, with results worked from each release's specification."""

import math
import struct

import numpy as np

# The names of the files, and the release as a number: 801 is 0.80.1.
RELEASES = {"0.30": 300, "0.40": 400, "0.50": 500, "0.60": 600, "0.70": 700, "0.80": 800}
RELEASES |= {"0.80.1": 801, "0.90": 900}
STORAGE = {"BOOL": "?", "INT4": "i1", "INT8": "i1", "UINT8": "u1", "INT16": "<i2", "UINT16": "<u2"}
STORAGE |= {"INT32": "<i4", "INT48": "<i8", "SHAPE": "<i8", "FP16": "<f2", "BF16": "<f4"}
STORAGE |= {"FP32": "<f4"}


class Old:
    """One block. Operands are (type, values); every result with values is an output."""

    def __init__(self, release, name="main"):
        self.release = release
        self.block = {"name": name, "operators": [], "tensors": [], "inputs": [], "outputs": []}
        self.bodies, self.inputs, self.expected = [], {}, {}

    def declare(self, dtype, shape, label="t", **fields):
        name = f"{label}{len(self.block['tensors'])}"
        dtype = "FLOAT" if dtype == "FP32" and self.release <= 400 else dtype
        self.block["tensors"].append({"name": name, "shape": list(shape), "type": dtype, **fields})
        return name

    def input(self, dtype, values, shape=None):
        values = np.array(values, STORAGE[dtype])
        name = self.declare(dtype, shape or values.shape)
        self.block["inputs"].append(name)
        self.inputs[name] = values
        return name

    def const(self, dtype, values):
        values = np.array(values, STORAGE[dtype])
        data = values.tobytes()
        if dtype == "INT48" or (dtype == "SHAPE" and self.release < 900):
            data = b"".join(data[start : start + 6] for start in range(0, len(data), 8))
        elif dtype == "INT4":
            data = [a & 15 | (b & 15) << 4 for a, b in values.reshape(-1, 2).tolist()]
        name = self.declare(dtype, values.shape, data=list(data))
        self.add("CONST_SHAPE" if dtype == "SHAPE" and self.release >= 900 else "CONST", [], [name])
        return name

    def add(self, op, inputs, outputs, kind=None, **fields):
        operator = {"op": op, "inputs": inputs, "outputs": outputs}
        if kind:
            operator |= {"attribute_type": f"{kind}Attribute", "attribute": fields}
        self.block["operators"].append(operator)

    def result(self, label, dtype, values, shape=None):
        values = np.array(values, STORAGE[dtype])
        name = self.declare(dtype, shape or values.shape, label)
        self.block["outputs"].append(name)
        self.expected[name] = dtype, values
        return name

    def op(self, op, inputs, result, kind=None, **fields):
        names = [name if isinstance(name, str) else self.input(*name) for name in inputs]
        name = result if isinstance(result, str) else self.result(op, *result)
        self.add(op, names, [name], kind, **fields)
        return name

    def shaped(self, op, data, result, kind, shapes, **fields):
        """An operator whose attributes became operands in 0.90."""
        if self.release < 900:
            return self.op(op, [data], result, kind, **shapes, **fields)
        operands = [self.const("SHAPE", values) for values in shapes.values()]
        return self.op(op, [data, *operands], result, fields and kind, **fields)

    def real(self, value):
        return value if self.release <= 500 else list(struct.pack("<f", value))

    def accum(self, dtype, last=500):
        return {"accum_dtype": dtype} if 500 <= self.release <= last else {}

    def body(self):
        self.bodies.append(Old(self.release, f"body{len(self.bodies)}"))
        return self.bodies[-1]

    def json(self):
        blocks = [self.block, *(body.block for body in self.bodies)]
        if self.release <= 500:
            return {"version": {}, "blocks": blocks}
        stamp = {"_major": 0, "_minor": self.release // 10, "_patch": self.release % 10}
        regions = [{"name": block["name"], "blocks": [block]} for block in blocks]
        if self.release <= 700:  # 0.70 also looks for a body among the blocks of its own region
            regions = [{"name": "main", "blocks": blocks}]
        version = stamp | {"_draft": False} if self.release > 600 else {}
        return {"version": version, "regions": regions}


def image(dtype, rows):
    return dtype, np.array(rows)[None, :, :, None]


def tensor_operators(g):
    square = image("INT8", [[1, 2], [3, 6]])
    g.op("ARGMAX", [("FP32", [[1, 5, 2]])], ("INT32", [1]), "Axis", axis=1)
    window = {"pad": [0, 1, 0, 0], "kernel": [2, 2], "stride": [1, 2]}
    g.op("MAX_POOL2D", [square], image("INT8", [[6], [6]]), "Pool", **window)
    points = {"input_zp": 1, "output_zp": -10} | g.accum("INT32", 900)
    g.op("AVG_POOL2D", [square], image("INT8", [[-8], [-6]]), "Pool", **window, **points)
    floats, means = ("FP32", square[1]), image("FP32", [[3], [4.5]])
    g.op("AVG_POOL2D", [floats], means, "Pool", **window, **g.accum("FP32", 900))

    # Less the zero points, [[0, 1], [2, 5]] meets the kernel [3, 4], after one column of padding.
    points = {"input_zp": 1, "weight_zp": -2} | g.accum("INT32")
    kernel, bias = np.array([1, 2]), g.const("INT32", [100])
    sums = image("INT32", [[100, 104], [108, 126]])
    conv = {"pad": [0, 0, 1, 0], "stride": [1, 1], "dilation": [1, 1]} | points
    bound = {"local_bound": True} if g.release > 800 else {}
    weight = g.const("INT8", kernel.reshape(1, 1, 2, 1))
    g.op("CONV2D", [square, weight, bias], sums, "Conv", **conv, **bound)
    g.op(
        "DEPTHWISE_CONV2D",
        [square, ("INT8", kernel.reshape(1, 2, 1, 1)), bias],
        sums,
        "Conv",
        **conv,
    )
    conv = {"pad": [0, 0, 0, 0, 1, 0], "stride": [1, 1, 1], "dilation": [1, 1, 1]} | points
    volume = [("INT8", square[1][None]), ("INT8", kernel.reshape(1, 1, 1, 2, 1)), bias]
    g.op("CONV3D", volume, ("INT32", sums[1][None]), "Conv", **conv)
    transpose_conv2d(g)
    if g.release == 300:  # of [10, 0, 20, 0, 30], one goes before and two after
        operands = [image("INT16", [[1, 2, 3]]), image("INT8", [[10]]), ("INT48", [5])]
        fields = {"out_pad": [0, 0, 1, 2], "stride": [1, 2], "output_shape": [1, 1, 2, 1]}
        g.op("TRANSPOSE_CONV2D", operands, image("INT48", [[5, 25]]), "TransposeConv", **fields)

    rows, biases = ("INT8", [[1, 2], [3, 6]]), g.const("INT32", [10, 20, 30])
    sums = "INT32", [[14, 22, 29], [36, 34, 39]]
    for dtype in "INT8", "INT4":  # the weights, less their zero point, are [3 4], [2 2], [7 -1]
        zero = -2 if dtype == "INT8" else 0
        weight = g.const(dtype, np.array([[3, 4], [2, 2], [7, -1]]) + zero)
        fields = points | {"weight_zp": zero}
        g.op("FULLY_CONNECTED", [rows, weight, biases], sums, "FullyConnected", **fields)
    operands = [("FP32", [[1, 2]]), ("FP32", [[3, 4], [5, 6]]), ("FP32", [0.5, 1])]
    g.op("FULLY_CONNECTED", operands, ("FP32", [[11.5, 18]]), "FullyConnected", **g.accum("FP32"))
    operands = [
        ("INT16", [[1000, 2000]]),
        ("INT8", [[3, 4], [-5, 6]]),
        g.const("INT48", [2**33, 0]),
    ]
    wide = g.op("FULLY_CONNECTED", operands, g.declare("INT48", [1, 2]), "FullyConnected")
    halved = "INT32", [[2**30 + 1375, 875]]
    g.op("RESCALE", [wide], halved, "Rescale", multiplier=[2**14], shift=[17])
    operands = [("INT8", [[[2, 3]]]), ("INT8", [[[4], [5]]])]
    g.op("MATMUL", operands, ("INT32", [[[20]]]), "MatMul", a_zp=1, b_zp=-2, **g.accum("INT32"))

    for dtype, big in (("FP16", 2048), ("BF16", 256)) * (g.release >= 500):
        # The sum needs one bit more than the inputs have.
        operands = [(dtype, [[[[big, 1]]]]), g.const(dtype, [[[[1, 1]]]]), ("FP32", [0.5])]
        conv = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]} | g.accum("FP32")
        g.op("CONV2D", operands, ("FP32", [[[[big + 1.5]]]]), "Conv", **conv)
    if g.release >= 600:
        signal, zeros = g.input("FP32", [[[1, 3]]]), g.input("FP32", [[[0, 0]]])
        for op, inputs, fields in (
            ("FFT2D", [signal, zeros], {"inverse": True}),
            ("RFFT2D", [signal], {}),
        ):
            outputs = [g.result(op, "FP32", part) for part in ([[[4, -2]]], [[[0, 0]]])]
            g.add(op, inputs, outputs, fields and "FFT", **fields)


def transpose_conv2d(g, width=2):
    """Unpadded, [1, 2] by [1, 10, 100] at stride 2 gives [1, 10, 102, 20, 200]."""
    row = g.input(*image("INT8", [[2, 3]]), shape=[1, 1, width, 1])
    operands = [row, g.const(*image("INT8", [[1, 10, 100]])), g.const("INT32", [0])]
    result = g.result(
        "TRANSPOSE_CONV2D",
        *image("INT32", [[10, 102, 20, 200]]),
        [1, 1, 2 * width if width > 0 else -1, 1],
    )
    fields = {"stride": [1, 2], "output_shape": [1, 1, 4, 1], "input_zp": 1} | g.accum("INT32")
    pad = 1 if g.release == 300 else -1
    g.op("TRANSPOSE_CONV2D", operands, result, "TransposeConv", out_pad=[0, 0, pad, 0], **fields)


def elementwise(g):
    ints, bools = [[12, -7], [2, 2]], [[True, True, False], [True, False, False]]
    for op, result in {
        "ADD": [14, -5], "SUB": [10, -9], "INTDIV": [6, -3], "MAXIMUM": [12, 2], "MINIMUM": [2, -7],
        "BITWISE_AND": [0, 0], "BITWISE_OR": [14, -5], "BITWISE_XOR": [14, -5],
        "LOGICAL_LEFT_SHIFT": [48, -28], "LOGICAL_RIGHT_SHIFT": [3, 2**30 - 2],
    }.items():  # fmt: skip
        g.op(op, [("INT32", values) for values in ints], ("INT32", result))
    g.op("BITWISE_OR", [("INT8", [6]), ("INT8", [3])], ("INT8", [7]))
    g.op("BITWISE_XOR", [("INT8", [6]), ("INT8", [3])], ("INT8", [5]))
    for op, result in {
        "LOGICAL_AND": [1, 0, 0],
        "LOGICAL_OR": [1, 1, 0],
        "LOGICAL_XOR": [0, 1, 0],
    }.items():
        g.op(op, [("BOOL", values) for values in bools], ("BOOL", result))
    for op, result in {
        "EQUAL": [0, 1, 0],
        "GREATER": [0, 0, 1],
        "GREATER_EQUAL": [0, 1, 1],
    }.items():
        g.op(op, [("INT32", [1, 2, 3]), ("INT32", [2])], ("BOOL", result))
    for op, result in {
        "ABS": 2.25, "CEIL": 3, "FLOOR": 2, "EXP": math.exp(2.25), "LOG": math.log(2.25),
        "RECIPROCAL": 1 / 2.25, "RSQRT": 1 / 1.5, "TANH": math.tanh(2.25), "NEGATE": -2.25,
        "SIGMOID": 1 / (1 + math.exp(-2.25)), "IDENTITY": 2.25,
        **({"ERF": math.erf(2.25)} if g.release >= 800 else {}),
    }.items():  # fmt: skip
        g.op(op, [("FP32", [2.25])], ("FP32", [result]), "Negate" if op == "NEGATE" else None)
    operands = [("INT32", values) for values in ints]
    g.op(
        "ARITHMETIC_RIGHT_SHIFT",
        [("INT32", [14]), ("INT32", [2])],
        ("INT32", [4]),
        "ArithmeticRightShift",
        round=True,
    )
    g.op("MUL", operands, ("INT32", [3, -2]), "Mul", shift=3)
    g.op("MUL", [("FP32", [1.5]), ("FP32", [3])], ("FP32", [4.5]), "Mul")
    g.op("POW", [("FP32", [2]), ("FP32", [3])], ("FP32", [8]))
    g.op("POW", [("FP32", [-3, 0.5]), g.const("FP32", [2])], ("FP32", [9, 0.25]))
    powers = "FP32", [[-8, 4, -0.5], [8, 4, 0.5]]
    g.op("POW", [("FP32", [[-2], [2]]), g.const("FP32", [[3, 2, -1]])], powers)
    for dtype, top in ("INT8", 2**7), ("INT16", 2**15):  # until 1.0, any type shifts by up to 31
        narrow = [(dtype, [-3, -3, -3]), (dtype, [1, 16, 31])]
        g.op("LOGICAL_LEFT_SHIFT", narrow, (dtype, [-6, 0, 0]))
        g.op("LOGICAL_RIGHT_SHIFT", narrow, (dtype, [top - 2, 0, 0]))
    g.op("BITWISE_NOT", [("INT8", [5])], ("INT8", [-6]))
    g.op("CLZ", [("INT32", [5])], ("INT32", [29]))
    g.op("LOGICAL_NOT", [("BOOL", [1, 0])], ("BOOL", [0, 1]))
    g.op("NEGATE", [("INT8", [5, -128])], ("INT8", [7, 127]), "Negate", input1_zp=2, output_zp=10)
    g.op("SELECT", [("BOOL", [1, 0]), *operands], ("INT32", [12, 2]))
    table(g)
    # 64 lies halfway between the entries 256 and 257, and the result has 7 bits of fraction.
    entries = [10 * i for i in range(513)]
    g.op("TABLE", [("INT16", [64])], ("INT32", [2565 * 128]), "Table", table=entries)
    limits = {"min_fp": g.real(-1.5), "max_fp": g.real(3.4028234e38), "min_int": -3, "max_int": 999}
    g.op("CLAMP", [("INT8", [-9, 127])], ("INT8", [-3, 127]), "Clamp", **limits)
    for dtype in ("FP32", "FP16", "BF16")[: 1 if g.release < 500 else 3]:
        g.op("CLAMP", [(dtype, [-9, 512])], (dtype, [-1.5, 512]), "Clamp", **limits)
        fields = {"pad_const_int": 7, "pad_const_fp": g.real(0.5)}
        g.shaped("PAD", (dtype, [1]), (dtype, [0.5, 1]), "Pad", {"padding": [1, 0]}, **fields)
    for op, dtype, values, result in (
        ("REDUCE_ANY", "BOOL", [1, 0], 1), ("REDUCE_ALL", "BOOL", [1, 0], 0),
        ("REDUCE_MAX", "INT8", [3, 4], 4), ("REDUCE_MIN", "INT8", [3, 4], 3),
        ("REDUCE_PRODUCT", "FP32", [3, 4], 12), ("REDUCE_SUM", "INT32", [3, 4], 7),
    ):  # fmt: skip
        g.op(op, [(dtype, [values])], (dtype, [[result]]), "Axis", axis=1)


def table(g, entries=range(127, -129, -1)):
    result = "INT8", [entries[0], entries[133]]
    g.op("TABLE", [("INT8", [-128, 5])], result, "Table", table=list(entries))


def data_layout(g):
    x = g.input("INT8", [[1, 2], [3, 4]])
    g.op("CONCAT", [x, x], ("INT8", [[1, 2, 1, 2], [3, 4, 3, 4]]), "Axis", axis=1)
    padded = "INT8", [[-7, -7, -7], [1, 2, -7], [3, 4, -7]]
    g.shaped(
        "PAD", x, padded, "Pad", {"padding": [1, 0, 0, 1]}, pad_const_int=-7, pad_const_fp=g.real(0)
    )
    g.shaped(
        "PAD",
        ("BOOL", [0]),
        ("BOOL", [0, 1]),
        "Pad",
        {"padding": [0, 1]},
        pad_const_int=1,
        pad_const_fp=g.real(0),
    )
    g.shaped(
        "RESHAPE",
        x,
        ("INT8", [[1, 2, 3, 4]]),
        "Reshape",
        {"new_shape": [1, -1 if g.release in (700, 800) else 4]},
    )
    g.op("REVERSE", [x], ("INT8", [[2, 1], [4, 3]]), "Axis", axis=1)
    g.shaped("SLICE", x, ("INT8", [[3, 4]]), "Slice", {"start": [1, 0], "size": [1, 2]})
    g.shaped("TILE", x, ("INT8", [[1, 2], [3, 4]] * 2), "Tile", {"multiples": [2, 1]})
    g.op("TRANSPOSE", [x], ("INT8", [[1, 3], [2, 4]]), "Transpose", perms=[1, 0])
    values, indices = ("INT8", [[[5], [6]]]), ("INT32", [[1]])
    g.op("GATHER", [values, indices], ("INT8", [[[6]]]))
    g.op("SCATTER", [values, indices, ("INT8", [[[9]]])], ("INT8", [[[5], [9]]]))
    if g.release == 800:
        g.op("CONCAT", [("INT8", 1), ("INT8", 2)], ("INT8", [1, 2]), "Axis", axis=0)


def resize_030(g, source, result, mode, stride, offset, shift=0):
    size = list(result[1].shape[1:3])
    steps = {"stride": [1 << shift, stride], "offset": [0, offset], "shift": shift}
    steps = steps if shift else {"stride_fp": [1, stride], "offset_fp": [0, offset]}
    g.op("RESIZE", [source], result, "Resize", output_size=size, mode=mode, **steps)


def resizes(g):
    # Samples at -1/4, 1/4, 3/4 and 5/4. Integer results are 4 * 4 times too large.
    cases = [
        (image("INT8", [[8, 16]]), image("INT32", [[128, 160, 224, 256]]), "BILINEAR"),
        (image("INT8", [[8, 16]]), image("INT8", [[8, 8, 16, 16]]), "NEAREST"),
        (image("FP32", [[8, 16]]), image("FP32", [[8, 10, 14, 16]]), "BILINEAR"),
    ]
    for source, result, mode in cases:
        if g.release > 300:
            geometry = {"scale": [4, 4, 4, 2], "offset": [0, -1], "border": [0, 1]}
            g.op("RESIZE", [source], result, "Resize", mode=mode, **geometry)
        else:
            resize_030(
                g, source, result, mode, *((0.5, -0.25) if source[0] == "FP32" else (2, -1, 2))
            )
    if g.release == 300:
        resize_030(g, image("FP32", [[0, 9]]), image("FP32", [[0, 3, 6, 9]]), "BILINEAR", 1 / 3, 0)
        resize_030(g, image("FP32", [[0, 9]]), image("FP32", [[0, 0, 9, 9]]), "NEAREST", 1 / 3, 0)
        resize_030(g, image("INT8", [range(40)]), image("INT8", [[1, 2, 4]]), "NEAREST", 3, 1, 1)


def conversions(g):
    g.op("CAST", [("FP32", [1.6, -300])], ("INT8", [2, -128]))
    half = {"multiplier": [2**30], "shift": [31], "scale32": True}
    one = half | {"shift": [30]}
    g.op(
        "RESCALE",
        [("INT8", [12, -9])],
        ("INT8", [8, -2]),
        "Rescale",
        input_zp=2,
        output_zp=3,
        **half,
    )
    # 1/4 of 1 is rounded down once, but up when it is rounded twice.
    for twice in False, True:
        quarter = half | {"shift": [32], "double_round": twice}
        g.op("RESCALE", [("INT32", [1])], ("INT8", [int(twice)]), "Rescale", **quarter)
    channels = {"multiplier": [2**14, 2**13], "shift": [14, 14], "per_channel": True}
    g.op("RESCALE", [("INT16", [[6, 6]])], ("INT32", [[6, 3]]), "Rescale", **channels)
    g.op("RESCALE", [("UINT8", [0, 255])], ("INT8", [-128, 127]), "Rescale", input_zp=128, **one)
    g.op("RESCALE", [("INT8", [-128, 72])], ("UINT8", [0, 200]), "Rescale", output_zp=128, **one)
    g.op("RESCALE", [("UINT16", [65535])], ("INT16", [32767]), "Rescale", input_zp=32768, **one)
    g.op("RESCALE", [("INT16", [7232])], ("UINT16", [40000]), "Rescale", output_zp=32768, **one)
    if g.release >= 800:
        g.op("RESCALE", [("INT8", [-1])], ("INT16", [255]), "Rescale", input_unsigned=True, **one)


def control_flow(g):
    def body(op, dtype):
        """Compares or combines its input with 5."""
        block = g.body()
        block.op(op, [("INT32", 0), block.const("INT32", 5)], (dtype, 0))
        return block.block["name"]

    branches = {"then_branch": body("ADD", "INT32"), "else_branch": body("SUB", "INT32")}
    for condition, result in (True, 7), (False, -3):
        g.op(
            "COND_IF", [("BOOL", condition), ("INT32", 2)], ("INT32", result), "CondIf", **branches
        )
    branches = {"cond_branch": body("GREATER", "BOOL"), "body_branch": body("SUB", "INT32")}
    g.op("WHILE_LOOP", [("INT32", 18)], ("INT32", 3), "WhileLoop", **branches)


def shape_arithmetic(g):
    """Multiples of ((3 + 3) * 3 - 3) / 7 = 2 and 1."""
    new = g.release >= 900
    x, scalar = g.input("INT8", [[1, 2, 3]]), [1] if new else []
    size = total = g.op("DIM", [x], g.declare("SHAPE", scalar), "Axis", axis=1)
    seven = g.const("SHAPE", np.full(scalar, 7))
    for op, other in ("ADD", size), ("MUL", size), ("SUB", size), ("DIV", seven):
        op = f"{op}_SHAPE" if new else op.replace("DIV", "INTDIV")
        total = g.op(op, [total, other], g.declare("SHAPE", scalar))
    parts = [total, g.const("SHAPE", np.full(scalar, 1))]
    multiples = g.op("CONCAT_SHAPE" if new else "CONCAT", parts, g.declare("SHAPE", [2]))
    g.op("TILE", [x, multiples], ("INT8", [[1, 2, 3]] * 2))


def every_operator(g):
    for part in tensor_operators, elementwise, data_layout, resizes, conversions, control_flow:
        part(g)
    if g.release >= 800:
        shape_arithmetic(g)


def custom(g):
    names = ("identifier", "config") if g.release <= 800 else ("operator_name", "domain_name")
    fields = dict(zip(names, ("twice", "acme"), strict=True), implementation_attrs=[1, 2])
    g.op("CUSTOM", [("INT8", [1])], ("INT8", [2]), "Custom", **fields)


def wide_fully_connected(g):
    operands = [("INT16", [[1000, 2000]]), ("INT8", [[3, 4]]), ("INT48", [2**40])]
    g.op("FULLY_CONNECTED", operands, ("INT48", [[2**40 + 11000]]), "FullyConnected")


def dynamic_batch(g):
    rows = g.input("FP32", [[[1], [2]], [[3], [4]], [[5], [6]]], shape=[-1, 2, 1])
    rows = g.op("RESHAPE", [rows], g.declare("FP32", [-1, 2]), "Reshape", new_shape=[-1, 2])
    result = g.result("y", "FP32", [[21], [43], [65]], shape=[-1, 1])
    operands = [rows, g.const("FP32", [[1, 10]]), g.const("FP32", [0])]
    g.op("FULLY_CONNECTED", operands, result, "FullyConnected")


def transpose_conv2d_023(g):
    operands = [image("FP32", [[1]]), image("FP32", [[1]]), ("FP32", [0])]
    fields = {"outpad": [0, 0], "stride": [1, 1], "dilation": [1, 1], "output_shape": [1] * 4}
    g.op("TRANSPOSE_CONV2D", operands, image("FP32", [[1]]), "TransposeConv", **fields)


def negate_023(g):
    g.op("NEGATE", [("INT8", [5])], ("INT8", [-1]))
    g.block["operators"][0] |= {"quant_info_type": "UnaryQuantInfo", "quant_info": {"input_zp": 4}}


def _build(release, fill, **options):
    g = Old(RELEASES.get(release) or {"0.23": 230, "1.0.0-rc0": 1000}[release])
    fill(g, **options)
    return g


def _release_candidate(g):
    g.op("SIGMOID", [("FP32", [0])], ("FP32", [0.5]))  # by 1.0's numbers, ERF of fp16
    g.json = lambda: {
        "version": {"_major": 1, "_minor": 0, "_patch": 0, "_draft": True},
        "regions": [{"name": "main", "blocks": [g.block]}],
    }


# Each is named "what-release".
GRAPHS = {
    f"{name}-{release}": _build(release, fill, **options)
    for name, releases, fill, options in (
        ("operators", RELEASES, every_operator, {}),
        ("custom", ["0.60", "0.80", "0.80.1"], custom, {}),
        ("wide", ["0.80"], wide_fully_connected, {}),
        ("dynamic", ["0.80"], dynamic_batch, {}),
        ("transposed", ["0.30", "0.40"], transpose_conv2d, {}),
        ("unsized", ["0.30"], transpose_conv2d, {"width": -1}),
        ("transposed", ["0.23"], transpose_conv2d_023, {}),
        ("table", ["0.23", "0.30"], table, {}),
        ("negate", ["0.23"], negate_023, {}),
        ("sigmoid", ["1.0.0-rc0"], _release_candidate, {}),
    )
    for release in releases
}
