"""A small residual classifier in fp32, and in int8 with scales that the tests know."""

from functools import cache
from pathlib import Path

import numpy as np

import tosa_ref

_rng = np.random.default_rng(0)
PHOTOS = _rng.uniform(-0.5, 1, (8, 1, 8, 6, 3)).astype(np.float32)
SHAPES = {"stem": (8, 3, 3, 3), "q": (8, 3, 3, 8), "v": (8, 3, 3, 8), "head": (10, 4, 3, 8)}
WEIGHTS = {name: _rng.normal(0, np.prod(s[1:]) ** -0.5, s) for name, s in SHAPES.items()}
BIASES = {name: _rng.normal(0, 0.2, shape[0]) for name, shape in SHAPES.items()}
PADS = {name: [0 if name == "head" else 1] * 4 for name in SHAPES}


def float_graph(order=("q", "v"), nchw=False, weights=WEIGHTS):
    b = tosa_ref.Builder()

    def conv(x, name):
        return b.tosa.conv2d(x, weights[name], BIASES[name], pad=PADS[name], name=name)

    x = b.input("x", (1, 3, 8, 6) if nchw else (1, 8, 6, 3), "fp32")
    x = conv(b.tosa.transpose(x, perms=(0, 2, 3, 1)) if nchw else x, "stem")
    x = b.tosa.clamp(x, min_val=0, max_val=1e30, name="relu")
    x = b.tosa.add(*(conv(x, name) for name in order), name="sum")
    x = conv(b.tosa.max_pool2d(x, kernel=(2, 2), stride=(2, 2), name="pool"), "head")
    return b.build({"scores": b.reshape(x, (1, 10))})


@cache
def calibration():
    """The scale and zero point of each tensor of the float graph."""
    traverser, found = tosa_ref.SubgraphTraverser(float_graph()), {}
    runs = [traverser.run([x], keep=["x", "relu", "q", "v", "sum", "head"]) for x in PHOTOS]
    for name in runs[0]:
        values = np.array([run[name] for run in runs], np.float64)
        scale = np.ptp(values) / 255
        found[name] = scale, round(-128 - values.min() / scale)
    return found


def int8_graph(order=("q", "v"), biases=True):
    """Its tensors' names say nothing."""
    b, known = tosa_ref.Builder(), calibration()

    def conv(x, source, name, result):
        (in_scale, in_zp), (out_scale, out_zp) = known[source], known[result]
        scales = np.abs(WEIGHTS[name]).max((1, 2, 3)) / 127
        weights = np.rint(WEIGHTS[name] / scales[:, None, None, None]).astype(np.int8)
        bias = np.rint(BIASES[name] / scales / in_scale * biases).astype(np.int32)
        sums = b.tosa.conv2d(x, weights, bias, [in_zp], pad=PADS[name])
        return b.rescale(sums, in_scale * scales / out_scale, y_zero_point=out_zp, axis=-1)

    def widened(x, name):
        scale, zero_point = known[name]
        return b.rescale(x, scale / known["sum"][0] * 1024, "int32", x_zero_point=zero_point)

    x = conv(b.input("image", (1, 8, 6, 3), "int8"), "x", "stem", "relu")
    x = b.tosa.add(*(widened(conv(x, "relu", name, name), name) for name in order))
    x = b.rescale(x, 1 / 1024, y_zero_point=known["sum"][1])
    x = conv(b.tosa.max_pool2d(x, kernel=(2, 2), stride=(2, 2)), "sum", "head", "head")
    return b.build({"out": b.reshape(x, (1, 10))})


def quantized(photos):
    scale, zero_point = calibration()["x"]
    return (np.rint(photos / np.float32(scale)) + zero_point).clip(-128, 127).astype(np.int8)


def write_classifiers():
    """The files that the examples of the docs name."""
    for name in "float.tosa", "classifier.tosa":
        tosa_ref.save(float_graph(), name)
    tosa_ref.save(int8_graph(), "int8.tosa")
    np.save("photo.npy", PHOTOS[0])
    np.save("photos.npy", PHOTOS)
    Path("images").mkdir()
    for number, photo in enumerate(PHOTOS):
        np.save(f"images/{number}.npy", photo)
    Path("labels.txt").write_text("".join(f"{number}\n" for number in range(len(PHOTOS))))
