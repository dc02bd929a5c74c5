"""Convolutions and pools, against loops over their definitions and against ONNX's evaluator."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.builder.harness import assert_close, sample, sizes


def geometry(rng):
    """Strides that leave a remainder, and pads as large as the kernel, are both common."""
    count = int(rng.integers(1, 4))
    kernel, pads = sizes(rng, count, 1, 3), sizes(rng, 2 * count, 0, int(rng.integers(0, 4)))
    dilations = sizes(rng, count, 1, int(rng.integers(1, 3)))
    reach = [(k - 1) * d + 1 - a - z for k, d, a, z in zip(kernel, dilations, pads, pads[count:])]  # noqa: B905
    image = [max(n, 1) + more for n, more in zip(reach, sizes(rng, count, 0, 5), strict=True)]
    return image, kernel, {"strides": sizes(rng, count, 1, 4), "pads": pads, "dilations": dilations}


def channels(rng):
    group, inputs, outputs = sizes(rng, 3, 1, 3)
    return group, group * inputs, group * outputs


def evaluate(op, *arrays, **attributes):
    feeds = {f"x{i}": array for i, array in enumerate(arrays)}
    node = helper.make_node(op, list(feeds), ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, feeds)[0]


def spread(x, weight, bias, group, strides, pads, dilations, output_padding):
    """A transposed convolution: each tap adds the whole input to the result."""
    count, (image, kernel) = x.ndim - 2, (np.array(v.shape[2:]) for v in (x, weight))
    full = (image - 1) * strides + (kernel - 1) * dilations + 1 + output_padding
    x = x.reshape(len(x), group, -1, *image)
    weight = weight.reshape(group, -1, *weight.shape[1:])
    y = np.zeros((len(x), group, weight.shape[2], *full))
    for tap in np.ndindex(*kernel):
        first = np.multiply(tap, dilations)
        box = map(slice, first, first + (image - 1) * strides + 1, strides)
        y[..., *box] += np.einsum("ngc...,gcf->ngf...", x, weight[..., *tap])
    y = y.reshape(len(y), -1, *full)[..., *map(slice, pads[:count], full - pads[count:])]
    return y + bias.reshape(-1, *[1] * count)


def requantized(sums, scale, zero_point, bits):
    scaled = np.floor(sums * scale.reshape(-1, *[1] * (sums.ndim - 2)) + 0.5) + zero_point
    return np.clip(scaled, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@pytest.mark.parametrize("seed", range(90))
def test_conv(model, seed):
    rng, dtype = np.random.default_rng(seed), ["fp32", "fp16", "bf16"][seed % 3]
    (image, kernel, options), (group, inputs, outputs) = geometry(rng), channels(rng)
    x, bias = sample(rng, (2, inputs, *image), dtype), sample(rng, outputs, dtype)
    weight = sample(rng, (outputs, inputs // group, *kernel), dtype)
    if seed % 5 == 0:
        options |= {
            "auto_pad": ["SAME_UPPER", "SAME_LOWER"][seed % 2],
            "pads": [0] * 2 * len(image),
        }
    if seed % 2:
        actual = model(lambda b, x: b.conv(x, weight, bias, group=group, **options), x)
    else:
        actual = model(lambda b, *v: b.conv(*v, group=group, **options), x, weight, bias)
    if "auto_pad" in options:
        del options["pads"]
    wide = (array.astype(np.float64) for array in (x, weight, bias))
    expected = evaluate("Conv", *wide, group=group, **options)
    assert_close(actual, expected, x.dtype)


@pytest.mark.parametrize("seed", range(90))
def test_conv_transpose(model, seed):
    rng, dtype = np.random.default_rng(seed), ["fp32", "int8"][seed % 2]
    (image, kernel, options), (group, inputs, outputs) = geometry(rng), channels(rng)
    image = [size + 6 // step for size, step in zip(image, options["strides"], strict=True)]
    options |= {
        "group": group,
        "output_padding": [int(rng.integers(s)) for s in options["strides"]],
    }
    x, bias = (
        sample(rng, (1, inputs, *image), dtype),
        sample(rng, outputs, ["fp32", "int32"][seed % 2]),
    )
    weight = sample(rng, (inputs, outputs // group, *kernel), dtype)
    p, q = (5, -9) if dtype == "int8" else (0, 0)
    actual = model(
        lambda b, x: b.conv_transpose(x, weight, bias, x_zero_point=p, w_zero_point=q, **options), x
    )
    expected = spread(x.astype(float) - p, weight.astype(float) - q, bias, **options)
    assert_close(actual, expected, bias.dtype)


@pytest.mark.parametrize("seed", range(45))
def test_quantized_conv(model, seed):
    rng = np.random.default_rng(seed)
    dtype, weight_t = [("int8", "int8"), ("int8", "int4"), ("int16", "int8")][seed % 3]
    (image, kernel, options), (group, inputs, outputs) = geometry(rng), channels(rng)
    x, bias = sample(rng, (1, inputs, *image), dtype), sample(rng, outputs, "int32")
    weight = sample(rng, (outputs, inputs // group, *kernel), weight_t)
    p, r = (-7, 11) if dtype == "int8" else (0, 0)
    q = 3 if weight_t == "int8" else 0
    scale = rng.integers(1, 200, outputs if seed % 2 else 1) / 2**14  # exact in a multiplier
    options["group"] = group
    quantization = {"x_zero_point": p, "w_zero_point": q, "scale": scale, "y_zero_point": r}
    actual = model(
        lambda b, x: b.conv(x, b.const(weight, weight_t), bias, **options, **quantization), x
    )
    sums = evaluate("Conv", x.astype(float) - p, weight.astype(float) - q, bias * 1.0, **options)
    assert_close(actual, requantized(sums, scale, r, 8 * x.itemsize), x.dtype)


def pooled(x, kernel, strides, pads, dilations, ceil_mode, reduce):
    """`reduce` of the elements of each window that are not padding."""
    axes = []
    for axis, (size, k, s, d) in enumerate(
        zip(x.shape[2:], kernel, strides, dilations, strict=True)
    ):
        before, after = pads[axis], pads[axis + len(kernel)]
        count = (
            int((np.ceil if ceil_mode else np.floor)((size + before + after - (k - 1) * d - 1) / s))
            + 1
        )
        count -= bool(ceil_mode and (count - 1) * s >= size + before)
        taps = [np.arange(k) * d + i * s - before for i in range(count)]
        axes.append([t[(t >= 0) & (t < size)] for t in taps])
    y = np.zeros((*x.shape[:2], *map(len, axes)))
    for index in np.ndindex(y.shape[2:]):
        inside = [axis[i] for axis, i in zip(axes, index, strict=True)]
        elements = x[..., *np.ix_(*inside)].reshape(*x.shape[:2], -1).astype(float)
        y[..., *index] = reduce(elements)
    return y


@pytest.mark.parametrize("seed", range(80))
def test_max_pool(model, seed):
    rng = np.random.default_rng(seed)
    image, kernel, options = geometry(rng)
    x = sample(rng, (1, 2, *image), ["fp32", "int8", "int32", "fp16"][seed % 4])
    options["ceil_mode"] = seed % 3 == 0
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    expected = pooled(x, kernel, **options, reduce=lambda v: v.max(-1, initial=lowest))
    assert_close(model(lambda b, x: b.max_pool(x, kernel, **options), x), expected, x.dtype)


@pytest.mark.parametrize("seed", range(90))
def test_avg_pool(model, seed):
    rng = np.random.default_rng(seed)
    image, kernel, options = geometry(rng)
    x = sample(rng, (1, 2, *image), ["fp32", "int8", "fp16"][seed % 3])
    options["ceil_mode"], include = rng.random(2) < 0.5

    def mean(elements):
        exact = elements.sum(-1) / max(np.prod(kernel) if include else elements.shape[-1], 1)
        return np.trunc(exact + np.copysign(0.5, exact)) if x.dtype == np.int8 else exact

    actual = model(lambda b, x: b.avg_pool(x, kernel, count_include_pad=include, **options), x)
    assert_close(actual, pooled(x, kernel, **options, reduce=mean), x.dtype)


def test_a_pool_may_be_wider_than_the_level_allows_a_kernel(model):
    x = np.arange(9000, dtype=np.int32).astype(np.int16).reshape(1, 1, -1)
    assert model(lambda b, x: b.max_pool(x, 9000), x).tolist() == [[[8999]]]


def test_more_groups_than_a_tensor_list_holds(model):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 140, 2, 2)), sample(rng, (70, 2, 1, 1))
    expected = evaluate("Conv", x, weight, group=70)
    assert_close(model(lambda b, x: b.conv(x, weight, group=70), x), expected)


@pytest.mark.parametrize("dtype", ["fp8e4m3", "fp8e5m2"])
def test_fp8(model, dtype):
    def build(b, x):
        x = b.cast(x, dtype)
        sums = [b.conv(x, [[[1, 2]]], [1]), b.matmul(x, [1, 1, 1, 1])]
        pools = [pool(x, 2, dilations=d) for pool in (b.max_pool, b.avg_pool) for d in (1, 2)]
        return [b.cast(b.reshape(value, -1), "fp32") for value in sums + pools]

    actual = [y.tolist() for y in model(build, np.float32([[[1, 2, -3, 4]]]))]
    assert actual == [[6, -3, 6], [4], [2, 2, 4], [1, 4], [1.5, -0.5, 0.5], [-1, 3]]
