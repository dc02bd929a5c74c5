"""Quantised ONNX, as ONNX Runtime's quantiser writes it and as others do, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import tosa_ref

FORMS = {  # the format, the types of activations and of weights, and whether per channel
    "qdq": (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, True),
    "qdq_uint8": (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8, False),
    "qlinear": (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, True),
}
# Without VNNI, ONNX Runtime saturates pairs of uint8 x int8 products at 16 bits.
SEVEN_BITS = {"reduce_range": True}
X = np.random.default_rng(0).normal(0.3, 1, (2, 4, 9, 9)).astype(np.float32)


def model(nodes, x=X, result="float", opset=21, **constants):
    """From `x` to `y`. A tuple stands for random floats of that shape."""
    rng, kind = np.random.default_rng(1), str(x.dtype).removesuffix("32")
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
        f"g ({kind}{list(x.shape)} x) => ({result}[] y) {{ {nodes.replace(';', chr(10))} }}"
    )
    for name, value in constants.items():
        if isinstance(value, tuple):
            value = rng.normal(0, np.prod(value[1:]) ** -0.5, value).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return proto


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": X}])

    def get_next(self):
        return next(self.feeds, None)


def quantized(proto, form, folder):
    onnx.save(onnx.shape_inference.infer_shapes(proto), folder / "float.onnx")
    options = ("quant_format", "activation_type", "weight_type", "per_channel")
    options = dict(zip(options, FORMS[form], strict=True)) | SEVEN_BITS
    if proto is LAYERS["where"]:  # it is left in floats unless this is set
        options["extra_options"] = {"ForceQuantizeNoInputCheck": True}
    quantization.quantize_static(folder / "float.onnx", folder / "q.onnx", Samples(), **options)
    return onnx.load(folder / "q.onnx")


def both(proto, x=X):
    """Our graph and result, and that of ONNX Runtime with each node run as it stands."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    data = proto.SerializeToString()
    (expected,) = onnxruntime.InferenceSession(data, options).run(None, {"x": x})
    graph = tosa_ref.load(data)
    result = tosa_ref.run(graph, [x], target=tosa_ref.Target("1.0"))["y"]
    assert result.shape == expected.shape
    return graph, result, expected


def steps_off(proto, result, expected):
    last = next(node for node in proto.graph.node if node.output[0] == "y")
    scale = next(t for t in proto.graph.initializer if t.name == last.input[1])
    return np.rint(np.abs(result - expected) / onnx.numpy_helper.to_array(scale))


def operators(graph):
    tensors = graph.main.tensors
    return [f"{o.op} {tensors[o.inputs[0]].dtype}" for o in graph.main.operators if o.inputs]


def is_integer_throughout(graph):
    """Floats become integers only once, at the input."""
    return operators(graph).count("CAST fp32") == 1


TWO = "a = Conv(x, u); b = Conv(x, v);"  # with different scales and zero points
PAIR = {"u": (4, 4, 1, 1), "v": np.eye(4, dtype=np.float32)[::-1, :, None, None] * -3}
LAYERS = {
    "conv": model("y = Conv<pads=[1,2,0,1], strides=[2,1]>(x, w, c)", w=(6, 4, 3, 3), c=(6,)),
    "grouped": model("y = Conv<group=2, dilations=[2,2]>(x, w)", w=(6, 2, 3, 3)),
    "depthwise": model('y = Conv<group=4, auto_pad="SAME_UPPER">(x, w)', w=(8, 1, 2, 2)),
    "transposed": model("y = ConvTranspose<strides=[2,2]>(x, w, c)", w=(4, 3, 3, 3), c=(3,)),
    "matmul": model("y = MatMul(x, w)", w=(9, 5)),
    "attention": model(f"{TWO} t = Transpose<perm=[0,1,3,2]>(b); y = MatMul(a, t)", **PAIR),
    "gemm": model("f = Flatten(x); y = Gemm<transB=1>(f, w, c)", w=(70, 324), c=(70,)),
    "add": model("c = Add(x, x); y = Add(c, w)", w=(4, 1, 9)),
    "mul": model("y = Mul(x, w)", w=(9,)),
    "sigmoid": model("y = Sigmoid(x)"),
    "leaky_relu": model("y = LeakyRelu<alpha=0.3>(x)"),
    "softmax": model("y = Softmax<axis=1>(x)"),
    "old_softmax": model("y = Softmax<axis=2>(x)", opset=11),
    "concat": model(f"{TWO} y = Concat<axis=1>(a, x, b)", **PAIR),
    "where": model(f"{TWO} y = Where(m, a, b)", m=X > 0, **PAIR),
    "average": model("a = Conv(x, u); y = AveragePool<kernel_shape=[3,3]>(a)", **PAIR),
    "padded_average": model(
        "a = Conv(x, v);"
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(a)",
        **PAIR,
    ),
    "global_average": model("a = Conv(x, v); y = GlobalAveragePool(a)", **PAIR),
    "max_pool": model("a = Conv(x, v); y = MaxPool<kernel_shape=[2,2], pads=[1,1,0,0]>(a)", **PAIR),
    "pad": model("a = Conv(x, v); y = Pad(a, p)", p=[0, 1, 0, 2, 0, 0, 1, 0], **PAIR),
    "split": model("a = Conv(x, v); b, y = Split<axis=1, num_outputs=2>(a)", **PAIR),
    "nearest": model('a = Conv(x, v); y = Resize(a, "", s)', s=np.float32([1, 1, 2, 2]), **PAIR),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_is_integer_and_within_a_step(layer, form, tmp_path):
    if layer == "transposed" and form == "qlinear":
        pytest.skip("the quantiser leaves it in floats")
    proto = quantized(LAYERS[layer], form, tmp_path)
    graph, result, expected = both(proto)
    off = steps_off(proto, result, expected)
    assert off.max() <= 1 and off.mean() < 0.01
    assert is_integer_throughout(graph)


RESNET = model(
    """
    a = Conv<pads=[1,1,1,1]>(x, w1, c1); b = Relu(a); c = MaxPool<kernel_shape=[2,2]>(b)
    d = Conv<pads=[1,1,1,1]>(c, w2, c2); e = Relu(d); f = Conv<pads=[1,1,1,1]>(e, w3, c3)
    g = Add(f, c); h = Relu(g); i = Conv<strides=[2,2]>(h, w4); j = GlobalAveragePool(i)
    k = Flatten(j); y = Gemm<transB=1>(k, w5, c5)
    """,
    w1=(8, 4, 3, 3), w2=(8, 8, 3, 3), w3=(8, 8, 3, 3), w4=(16, 8, 1, 1), w5=(10, 16),
    c1=(8,), c2=(8,), c3=(8,), c5=(10,),
)  # fmt: skip


@pytest.mark.parametrize("form", ["qdq", "qlinear"])
def test_a_small_resnet(form, tmp_path):
    proto = quantized(RESNET, form, tmp_path)
    graph, result, expected = both(proto)
    assert steps_off(proto, result, expected).max() <= 1
    assert is_integer_throughout(graph)
    products = [op for op in operators(graph) if op.startswith(("CONV", "MATMUL"))]
    assert products == ["CONV2D int8"] * 4 + ["MATMUL int8"]


def test_arm_runs_the_resnet(arm, tmp_path):
    graph, result, _ = both(quantized(RESNET, "qdq_uint8", tmp_path))
    code, results = arm.run(graph, [X], tmp_path)
    assert code == 0
    np.testing.assert_array_equal(results["y"], result)


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("layer", ["conv", "grouped", "depthwise", "matmul", "embedding"])
def test_dynamic_quantisation(layer, weights, tmp_path):
    x = np.array([[3, 0, 7]]) if layer == "embedding" else X
    proto = LAYERS.get(layer) or model("e = Gather(t, x); y = MatMul(e, w)", x, t=(8, 9), w=(9, 5))
    onnx.save(proto, tmp_path / "float.onnx")
    paths = tmp_path / "float.onnx", tmp_path / "q.onnx"
    quantization.quantize_dynamic(*paths, per_channel=True, weight_type=weights, **SEVEN_BITS)
    graph, result, expected = both(onnx.load(paths[1]), x)
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-6)
    products = [op for op in operators(graph) if "CONV" in op or op.startswith(("MATMUL", "GATH"))]
    assert products and all(op.endswith("int8") for op in products)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm(per_channel, tmp_path):
    nodes = 'y = LSTM<hidden_size=5, direction="bidirectional">(x, w, r, c)'
    paths = tmp_path / "float.onnx", tmp_path / "q.onnx"
    onnx.save(model(nodes, X[0, :, :2], w=(2, 20, 9), r=(2, 20, 5), c=(2, 40)), paths[0])
    quantization.quantize_dynamic(*paths, per_channel=per_channel, **SEVEN_BITS)
    proto = onnx.load(paths[1])
    assert [node.op_type for node in proto.graph.node] == ["DynamicQuantizeLSTM"]
    _, result, expected = both(proto, X[0, :, :2])
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("zeros", ["", "packed", "floats"])
def test_weights_of_four_bits(zeros):
    rng = np.random.default_rng(0)
    x, w = rng.random((2, 40), np.float32), rng.integers(0, 256, (5, 3, 8), np.uint8)
    nodes = f'y = com.microsoft.MatMulNBits<K=40, N=5, bits=4, block_size=16>(x, w, s, "{zeros}")'
    proto = model(nodes, x, w=w, s=(15,), packed=w.ravel()[:10], floats=(15,))
    _, result, expected = both(proto, x)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


# What other tools write. `d` is `x` on a grid, and the result `r` goes onto another.


def between(nodes, **constants):
    grids = {"s": np.float32(0.03), "z": np.int8(-20), "ys": np.float32(0.06), "yz": np.uint8(99)}
    return model(
        f"q = QuantizeLinear(x, s, z); d = DequantizeLinear(q, s, z); {nodes};"
        "p = QuantizeLinear(r, ys, yz); y = DequantizeLinear(p, ys, yz)",
        **grids | constants,
    )


def weights(axis):
    """`w`, from the floats `f`."""
    return (
        f"i = QuantizeLinear<axis={axis}>(f, ws, wz); w = DequantizeLinear<axis={axis}>(i, ws, wz);"
    )


SCALES = {"ws": np.float32([0.01, 0.004, 0.02]), "wz": np.int8([0, 0, 0])}
LOW, HIGH = np.float32(-0.5), np.float32(1.7)
INTEGER = {
    "float bias, and no Quantize until after the pool": between(
        f"{weights(0)} a = Conv(d, w, c); b = Relu(a); r = MaxPool<kernel_shape=[2,2]>(b)",
        f=(3, 4, 2, 2), c=(3,), **SCALES,
    ),
    "a bias that fills int32": between(
        f"{weights(0)} r = Conv(d, w, c)",
        f=(3, 4, 2, 2), c=np.float32([0.1, -3, 2]),
        ws=np.float32([0.01, 1e-9, 5e-8]), wz=SCALES["wz"],
    ),
    "groups of a transposed convolution": between(
        f"{weights(1)} r = ConvTranspose<group=2, pads=[1,0,0,1]>(d, w, c)",
        f=(4, 3, 2, 2), c=(6,), ws=SCALES["ws"], wz=np.int8([1, -9, 0]),
    ),
    "a zero point for each filter": between(
        f"{weights(0)} r = Conv<pads=[1,1,1,1]>(d, w)",
        f=(3, 4, 2, 2), ws=SCALES["ws"], wz=np.uint8([100, 128, 150]),
    ),
    "transposed weights": between(
        f"{weights(0)} t = Transpose(w); r = MatMul(d, t)", f=(3, 9), **SCALES
    ),
    "gemm": between(
        f"{weights(1)} a = Flatten<axis=3>(d); r = Gemm<transA=1, alpha=0.2, beta=2.0>(a, w, c)",
        f=(72, 3), c=(9, 3), **SCALES,
    ),
    "subtraction": between(
        "t = Transpose<perm=[0,1,3,2]>(d); a = Sigmoid(t); b = QuantizeLinear(a, u, z);"
        "c = DequantizeLinear(b, u, z); r = Sub(c, d)",
        u=np.float32(0.0071),
    ),
    "clip": between("r = Clip(d, low, high)", low=LOW, high=HIGH),
    "relu": between("r = Relu(d)"),
    "a chain of functions": between(
        "a = Div(d, high); b = Erf(a); c = Add(b, low); r = Mul(d, c)", low=LOW, high=HIGH
    ),
    "gelu": between("r = Gelu(d)"),
    "mean": between("r = ReduceMean<keepdims=0>(d, axes)", axes=[1], ys=np.float32(0.0171)),
    "sum": between("r = ReduceSum(d, axes)", axes=[-1], ys=np.float32(0.171)),
    "a cast that changes nothing": between("r = Cast<to=1>(d)"),
}  # fmt: skip
FLOAT = {
    "no rule": between("r = LayerNormalization(d, c)", c=(9,)),
    "bilinear": between('r = Resize<mode="linear">(d, "", c)', c=np.float32([1, 1, 1.3, 1.7])),
    "a scale for each input channel": between(
        f"{weights(1)} r = Conv(d, w)", f=(3, 4, 1, 1), ws=np.float32([0.01, 0.02, 0.03, 0.04]),
        wz=np.int8([0] * 4),
    ),
    "a bias that is finer than the sums": between(
        f"{weights(0)} r = Conv(d, w, c)", f=np.ones((3, 4, 1, 1), np.float32) * 4, c=(3,),
        ws=np.float32([4, 4, 4]), wz=SCALES["wz"],
    ),
    "16 bits": between("r = Sigmoid(d)", z=np.uint16(30000), s=np.float32(2e-4), yz=np.int16(-7)),
    "a negative scale": between("r = Relu(d)", s=np.float32(-0.0317)),
    "blocks of int4": between(
        "w = DequantizeLinear<axis=0, block_size=4>(i, ws); r = MatMul(d, w)",
        i=(np.arange(18).reshape(9, 2) % 16 - 8).astype(onnx.helper.tensor_dtype_to_np_dtype(22)),
        ws=(3, 2),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", [*INTEGER, *FLOAT])
def test_other_patterns(name):
    proto = (INTEGER | FLOAT)[name]
    graph, result, expected = both(proto)
    off = steps_off(proto, result, expected)
    assert off.max() <= 1 and off.mean() < 0.01
    assert is_integer_throughout(graph) == (name in INTEGER)


def test_a_convolution_is_int8_though_nothing_quantises_its_result():
    nodes = f"q = QuantizeLinear(x, s); d = DequantizeLinear(q, s); {weights(0)} y = Conv(d, w, c)"
    graph, result, expected = both(
        model(nodes, s=np.float32(0.02), f=(3, 4, 2, 2), c=(3,), **SCALES)
    )
    np.testing.assert_allclose(result, expected, rtol=0, atol=2e-6)
    assert "CONV2D int8" in operators(graph)


def test_an_input_is_divided_exactly_and_halves_go_to_even():
    x = np.float32([*np.arange(-130.5, 130) * 41, np.inf, -np.inf, np.nan])
    proto = model("y = QuantizeLinear(x, s, z)", x, "int8", s=np.float32(41), z=np.int8(1))
    _, result, expected = both(proto, x)
    np.testing.assert_array_equal(result, expected, strict=True)


PIXELS = np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16)


@pytest.mark.parametrize(
    ("nodes", "result"),
    [
        ("t = Transpose(x); y = Cast<to=1>(t)", "float"),
        ("f = Cast<to=6>(x); g = Add(f, f); y = Cast<to=2>(g)", "uint8"),
        ("m = MaxPool<kernel_shape=[2,2], pads=[1,1,1,1]>(x); y = Pad(m, p)", "uint8"),
        ("c = Clip(x, low); y = Concat<axis=0>(c, x)", "uint8"),
        ("y = Less(x, low)", "bool"),
        ("y = Cast<to=4>(x)", "uint16"),
        ('y = com.microsoft.QLinearSigmoid(x, s, low, ys, "")', "uint8"),
    ],
)
def test_uint8_inputs_and_outputs(nodes, result):
    scales = {"s": np.float32(0.05), "ys": np.float32(0.0041)}
    proto = model(nodes, PIXELS, result, p=[0, 0, 1, 0, 0, 0, 0, 2], low=np.uint8(130), **scales)
    _, ours, expected = both(proto, PIXELS)
    np.testing.assert_array_equal(ours, expected, strict=True)


def test_zero_points_for_each_row_and_column():
    a, b = PIXELS.reshape(16, 16), np.arange(-24, 24, dtype=np.int8).reshape(16, 3)
    rows, columns = np.arange(16, dtype=np.uint8) * 9, np.int8([5, -128, 0])
    proto = model("y = MatMulInteger(x, b, r, c)", a, "int32", b=b, r=rows, c=columns)
    result = tosa_ref.run(tosa_ref.load(proto.SerializeToString()), [a])["y"]
    assert (result == (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns)).all()


def test_qgemm_with_alpha_and_a_float_result():
    a, scale, zero = PIXELS.reshape(16, 16), np.float32(0.1), np.uint8(100)
    nodes = "y = com.microsoft.QGemm<alpha=0.5>(x, s, z, x, s, z, c)"
    _, result, expected = both(model(nodes, a, s=scale, z=zero, c=np.int32([900] * 16)), a)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_a_bilinear_resize_of_uint8_rounds_where_onnx_runtime_truncates():
    scales = np.float32([1, 1, 1.5, 2])
    proto = model('y = Resize<mode="linear">(x, "", s)', PIXELS, "uint8", s=scales)
    _, ours, expected = both(proto, PIXELS)
    assert np.unique(ours.astype(int) - expected).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, x)", "Add is not supported for uint8"),
        (
            "y = DequantizeLinear(x, s)",
            r"needs scales and zero points of the shape \[1\], not \[3\]",
        ),
        ("y = com.microsoft.QAttention(x)", "QAttention is not an operator that ONNX defines"),
        ("y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x)", "with channels_last"),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(tosa_ref.UnsupportedError, match=message):
        tosa_ref.load(model(nodes, PIXELS, s=(3,)).SerializeToString())


def test_tensors_and_operators_keep_their_names():
    graph = tosa_ref.load(INTEGER["subtraction"].SerializeToString())
    assert {"q", "b", "p"} <= graph.main.tensors.keys()
    integer = [o for o in graph.main.operators if o.op in ("RESCALE", "TABLE")]
    assert [o.location for o in integer] == ["b", "r", "r", "r"]
