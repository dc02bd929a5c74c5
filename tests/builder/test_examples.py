"""The examples that the documentation gives."""

import re
from pathlib import Path

import numpy as np

import tosa_ref
from tests.builder.harness import assert_close, sample
from tests.builder.test_windows import evaluate

PAGE = Path(__file__).parents[2] / "docs/builder.md"


class Onnx:
    """As much of a Builder as the ResNet uses, evaluated at once by ONNX."""

    def __init__(self, image):
        self.image = image

    def input(self, *_):
        return self.image

    def conv(self, x, weight, strides, pads):
        return evaluate("Conv", x, np.float32(weight), strides=[strides] * 2, pads=[pads] * 4)

    def batch_norm(self, x, *statistics):
        return evaluate("BatchNormalization", x, *np.float32(statistics))

    def max_pool(self, x, size, strides, pads):
        options = {"kernel_shape": [size] * 2, "strides": [strides] * 2, "pads": [pads] * 4}
        return evaluate("MaxPool", x, **options)

    def reduce_mean(self, x, axes, keepdims):
        return x.mean(axes, keepdims=keepdims)

    def relu(self, x):
        return evaluate("Relu", x)

    def matmul(self, x, weight, bias):
        return evaluate("Gemm", x, np.float32(weight), np.float32(bias))

    def softmax(self, x):
        return evaluate("Softmax", x)


def test_resnet(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.search(
        r"# A whole network.*?```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S
    )[1]
    network, ours = example[: example.index("graph = ")], {"np": np, "tosa_ref": tosa_ref}
    example, network = (text.replace("224", "64") for text in (example, network))
    exec(example, ours)
    image = sample(np.random.default_rng(1), (1, 3, 64, 64))
    theirs = {"np": np, "oracle": Onnx(image)}
    exec(network.replace("tosa_ref.Builder()", "oracle"), theirs)
    (actual,) = model.run(ours["graph"], [image])
    assert 0.002 < actual.max() < 0.9  # neither flat nor saturated, which would hide a fault
    np.testing.assert_allclose(actual, theirs["probabilities"], rtol=1e-3)


def test_framework_operations_mix_with_tosa_operators(model):
    rng = np.random.default_rng(0)
    image, weights = sample(rng, (1, 3, 32, 32)), rng.normal(size=(4, 3, 3, 3))
    b = tosa_ref.Builder()
    x = b.input("x", (1, 3, 32, 32), "fp32")
    y = b.softmax(b.flatten(b.relu(b.conv(x, weights))), axis=-1)
    z = b.tosa.reverse(y, axis=1)
    powers = np.exp(np.maximum(evaluate("Conv", np.float64(image), weights), 0)).reshape(1, -1)
    (actual,) = model.run(b.build({"z": z}), [image])
    assert_close(actual, (powers / powers.sum())[:, ::-1], np.float32)
