"""Networks with seeded random weights, so that the benchmarks need no files."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import tosa_ref
from tools.arm_tools import write_test
from tosa_ref import Graph, Value

HEAD = 64  # the width of one head of attention


class Layers:
    """Layers in one number format. In an integer one, each rescales its result to that format."""

    def __init__(self, dtype: str) -> None:
        self.builder = tosa_ref.Builder()
        self.tosa = self.builder.tosa
        self.dtype = dtype
        self.quantised = dtype.startswith("int")
        self.rng = np.random.default_rng(0)

    def input(self, *shape: int) -> Value:
        return self.builder.input("input", shape, self.dtype)

    def build(self, output: Value) -> Graph:
        return self.builder.build({"output": output})

    def weights(self, shape: tuple[int, ...], terms: int) -> Value:
        values = self.rng.standard_normal(shape, np.float32)
        if self.quantised:
            return self.builder.const((values * 32).clip(-127, 127).astype(np.int8))
        return self.builder.const(values / math.sqrt(terms), self.dtype)

    def rescale(self, x: Value, scale: float, dtype: str = "", per_channel: bool = False) -> Value:
        if not self.quantised:
            return x
        scale32 = x.dtype.name != "int48"
        bits, (fraction, exponent) = 31 if scale32 else 15, math.frexp(scale)
        count = x.shape[-1] if per_channel else 1
        multipliers = (fraction * 2**bits * self.rng.uniform(0.9, 1, count)).astype(np.int64)
        options = {"dtype": dtype or self.dtype, "scale32": scale32, "per_channel": per_channel}
        return self.tosa.rescale(x, multipliers, [bits - exponent] * count, **options)

    def conv(
        self, x: Value, channels: int, size: int = 1, stride: int = 1, dilation: int = 1
    ) -> Value:
        """With `channels` 0, a depthwise convolution."""
        reach = (size - 1) * dilation
        spare = [(side - 1) % stride for side in x.shape[1:3]]
        pad = [amount for extra in spare for amount in (reach // 2, reach // 2 - extra)]
        if min(pad) < 0:
            sizes = x.shape[0], x.shape[1] - spare[0], x.shape[2] - spare[1], x.shape[3]
            x, pad = self.tosa.slice(x, [0] * 4, sizes), [reach // 2] * 4
        terms = size * size * (x.shape[3] if channels else 1)
        shape = (channels, size, size, x.shape[3]) if channels else (size, size, x.shape[3], 1)
        operator = self.tosa.conv2d if channels else self.tosa.depthwise_conv2d
        bias = self.rng.integers(-100, 100, channels or x.shape[3]) / 100
        bias = (bias * 1000).astype(np.int64) if self.quantised else bias / 10
        geometry = {"pad": pad, "stride": [stride] * 2, "dilation": [dilation] * 2}
        zero_point = -3 if self.dtype == "int8" else 0
        sums = operator(x, self.weights(shape, terms), bias, zero_point, **geometry)
        return self.rescale(sums, 1 / (32 * math.sqrt(terms)), per_channel=True)

    def upsample(self, x: Value, channels: int) -> Value:
        weights = self.weights((channels, 2, 2, x.shape[3]), x.shape[3])
        sums = self.tosa.transpose_conv2d(x, weights, [0], stride=(2, 2))
        return self.rescale(sums, 1 / (32 * math.sqrt(x.shape[3])), per_channel=True)

    def relu(self, x: Value) -> Value:
        return self.tosa.clamp(x, min_val=0, max_val=x.dtype.max if self.quantised else 6)

    def widen(self, x: Value) -> Value:
        return self.rescale(x, 1, "int32")

    def add(self, a: Value, b: Value) -> Value:
        return self.rescale(self.tosa.add(self.widen(a), self.widen(b)), 0.7)

    def mul(self, a: Value, b: Value, scale: float) -> Value:
        return self.rescale(self.tosa.mul(a, b), scale)

    def matmul(self, a: Value, b: Value) -> Value:
        return self.rescale(self.tosa.matmul(a, b), 1 / (32 * math.sqrt(a.shape[2])))

    def function(self, x: Value, name: str) -> Value:
        if not self.quantised:
            return getattr(self.tosa, name)(x)
        return self.tosa.table(x, self.rng.integers(0 if name != "erf" else -64, 64, 256))

    def gate(self, x: Value, name: str) -> Value:
        return self.mul(x, self.function(x, name), 1 / 32)

    def total(self, x: Value) -> Value:
        sums = self.tosa.reduce_sum(self.widen(x), axis=x.rank - 1)
        return self.rescale(sums, 1 / x.shape[-1])

    def minus(self, a: Value, b: Value) -> Value:
        return self.rescale(self.tosa.sub(self.widen(a), self.widen(b)), 1)

    def softmax(self, x: Value) -> Value:
        powers = self.function(self.minus(x, self.tosa.reduce_max(x, axis=x.rank - 1)), "exp")
        return self.mul(powers, self.function(self.total(powers), "reciprocal"), 1 / 32)

    def normalise(self, x: Value) -> Value:
        mean = self.total(x) if self.quantised else self.tosa.mul(self.total(x), 1 / x.shape[-1])
        centred = self.minus(x, mean)
        variance = self.total(self.mul(centred, centred, 1 / 64))
        variance = variance if self.quantised else self.tosa.mul(variance, 1 / x.shape[-1])
        return self.mul(centred, self.function(variance, "rsqrt"), 1 / 32)


def resnet18(dtype: str, batch: int = 1, side: int = 224) -> Graph:
    net = Layers(dtype)
    x = net.relu(net.conv(net.input(batch, side, side, 3), 64, 7, stride=2))
    x = net.tosa.max_pool2d(x, kernel=(3, 3), stride=(2, 2), pad=(1, 0, 1, 0))
    for channels in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = channels // x.shape[3]
        y = net.conv(net.relu(net.conv(x, channels, 3, stride)), channels, 3)
        x = net.relu(net.add(y, net.conv(x, channels, 1, stride) if stride > 1 else x))
    return net.build(net.conv(net.tosa.avg_pool2d(x, kernel=x.shape[1:3]), 1000))


def mobilenet(dtype: str, batch: int) -> Graph:
    net = Layers(dtype)
    x = net.relu(net.conv(net.input(batch, 160, 160, 3), 32, 3, stride=2))
    for channels in 64, 128, 128, 256, 256, 512, 512, 512, 512, 1024:
        stride = 2 if channels > max(x.shape[3], 64) else 1
        x = net.relu(net.conv(net.relu(net.conv(x, 0, 3, stride)), channels))
    return net.build(net.conv(net.tosa.avg_pool2d(x, kernel=x.shape[1:3]), 1000))


def encoder_layer(net: Layers, x: Value) -> Value:
    """From [1,1,length,width] to the same."""
    *_, length, width = x.shape

    def split(perms: tuple[int, ...]) -> Value:
        by_head = net.tosa.reshape(net.conv(x, width), (length, width // HEAD, HEAD))
        return net.tosa.transpose(by_head, perms=perms)

    attention = net.softmax(net.matmul(split((1, 0, 2)), split((1, 2, 0))))
    mixed = net.tosa.transpose(net.matmul(attention, split((1, 0, 2))), perms=(1, 0, 2))
    x = net.normalise(net.add(x, net.conv(net.tosa.reshape(mixed, x.shape), width)))
    return net.normalise(net.add(x, net.conv(net.gate(net.conv(x, 4 * width), "erf"), width)))


def encoder(net: Layers, x: Value, depth: int) -> Graph:
    for _ in range(depth):
        x = encoder_layer(net, x)
    return net.build(x)


def transformer(dtype: str, length: int = 128, width: int = 384, depth: int = 6) -> Graph:
    net = Layers(dtype)
    return encoder(net, net.input(1, 1, length, width), depth)


def vit_base(dtype: str) -> Graph:
    """196 patches of 16x16 pixels and a class token."""
    net = Layers(dtype)
    pixels = net.tosa.reshape(net.input(1, 224, 224, 3), (14, 16, 14, 48))
    patches = net.tosa.reshape(net.tosa.transpose(pixels, perms=(0, 2, 1, 3)), (1, 1, 196, 768))
    tokens = net.tosa.concat([net.weights((1, 1, 1, 768), 1), net.conv(patches, 768)], axis=2)
    return encoder(net, tokens, depth=12)


def whisper_encoder(dtype: str) -> Graph:
    """That of Whisper-tiny, on 30 seconds of sound."""
    net = Layers(dtype)
    x = net.input(1, 1, 3000, 80)
    for stride in 1, 2:
        weights, terms = net.weights((384, 1, 3, x.shape[3]), 3 * x.shape[3]), 3 * x.shape[3]
        sums = net.tosa.conv2d(x, weights, [0], pad=(0, 0, 1, 2 - stride), stride=(1, stride))
        x = net.gate(net.rescale(sums, 1 / (32 * math.sqrt(terms)), per_channel=True), "erf")
    return encoder(net, x, depth=4)


def language_model_step(dtype: str, past: int = 127) -> Graph:
    """One token through the shapes of SmolLM2-135M. Three heads share each cached key and value."""
    net, width, groups = Layers(dtype), 576, 3
    x = net.input(1, 1, 1, width)
    cache = net.builder.input("cache", (groups, past, HEAD), dtype)

    def cached(x: Value) -> Value:
        new = net.tosa.reshape(net.conv(x, groups * HEAD), (groups, 1, HEAD))
        return net.tosa.concat([cache, new], axis=1)

    for _ in range(30):
        y = net.normalise(x)
        queries = net.tosa.reshape(net.conv(y, width), (groups, 3, HEAD))
        attention = net.softmax(net.matmul(queries, net.tosa.transpose(cached(y), perms=(0, 2, 1))))
        mixed = net.tosa.reshape(net.matmul(attention, cached(y)), x.shape)
        x = net.add(x, net.conv(mixed, width))
        y = net.normalise(x)
        hidden = net.mul(net.gate(net.conv(y, 1536), "sigmoid"), net.conv(y, 1536), 1 / 32)
        x = net.add(x, net.conv(hidden, width))
    return net.build(net.conv(net.normalise(x), 49152))


def unet(dtype: str, side: int = 192) -> Graph:
    net, skips = Layers(dtype), []
    x = net.input(1, side, side, 3)
    for channels in 16, 32, 64:
        skips.append(net.relu(net.conv(net.relu(net.conv(x, channels, 3)), channels, 3)))
        x = net.tosa.max_pool2d(skips[-1], kernel=(2, 2), stride=(2, 2))
    x = net.relu(net.conv(x, 128, 3, dilation=2))
    for skip in reversed(skips):
        joined = net.tosa.concat([net.upsample(x, skip.shape[3]), skip], axis=3)
        x = net.relu(net.conv(joined, skip.shape[3], 3))
    return net.build(net.conv(x, 8))


def large_kernel(dtype: str) -> Graph:
    """Unfolding all of this image at once would take 1.5 GB in fp64."""
    net = Layers(dtype)
    return net.build(net.conv(net.input(1, 720, 1080, 3), 8, 9))


NETWORKS: dict[str, Callable[[], Graph]] = {
    "resnet18_fp32": partial(resnet18, "fp32"),
    "resnet18_int8": partial(resnet18, "int8"),
    "transformer_fp32": partial(transformer, "fp32"),
    "transformer_int8": partial(transformer, "int8"),
    "conv9x9_1080x720_fp32": partial(large_kernel, "fp32"),
    "resnet18_fp16": partial(resnet18, "fp16", side=160),
    "resnet18_int16": partial(resnet18, "int16", side=160),
    "mobilenet_batch4_int8": partial(mobilenet, "int8", 4),
    "unet_fp32": partial(unet, "fp32"),
    "unet_int8": partial(unet, "int8"),
    "long_sequence_fp32": partial(transformer, "fp32", length=1024, width=256, depth=2),
    "vit_base_fp32": partial(vit_base, "fp32"),
    "vit_base_int8": partial(vit_base, "int8"),
    "whisper_encoder_fp32": partial(whisper_encoder, "fp32"),
    "whisper_encoder_int8": partial(whisper_encoder, "int8"),
    "lm_135m_step_fp32": partial(language_model_step, "fp32"),
    "lm_135m_step_int8": partial(language_model_step, "int8"),
}


def write(name: str, folder: Path) -> None:
    graph = NETWORKS[name]()
    write_test(graph, list(tosa_ref.SubgraphTraverser(graph).random_inputs(0).values()), folder)
