"""Convolutions and pools, whose recipes' `on` takes a Geometry and a Source; and RESIZE."""

import math

import numpy as np

from tosa_ref.conformance.generate.recipe import (
    LEVEL,
    Make,
    Recipe,
    Scenario,
    Subject,
    illegal,
    rows_where,
)
from tosa_ref.conformance.generate.recipes.dot_products import (
    ENDS,
    MIN_DOT_PRODUCTS,
    appendix_data,
    at_ends,
    dot_product,
)
from tosa_ref.conformance.generate.recipes.general import is_float, lengthened, not_float, usual
from tosa_ref.conformance.operands.call import Call, TypedOperator, operand
from tosa_ref.conformance.operands.draw import Source
from tosa_ref.conformance.operands.geometry import (
    Axis,
    Geometry,
    Sampling,
    axis_names,
    fitted,
    is_depthwise,
    resampled,
    shapes,
    window_attributes,
    windowed,
)
from tosa_ref.conformance.operands.values import (
    combinations,
    extreme_values,
    summable_values,
    typed,
)
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BLOCK_SIZE, FP32, INT4, INT8, SHAPE, Array, DType
from tosa_ref.graph import Shape
from tosa_ref.ops import convolution, image, pooling
from tosa_ref.ops.signature import DRAFT

# Backends have special code for many of these.
_GEOMETRIES = {
    "asymmetric": Geometry([Axis(2, 1, 1, 0, 1), Axis(3, 2, 1, 2, 1), Axis(2, 3, 2, 1, 0, 4)], 2),
    "pointwise": Geometry([Axis(steps=2), Axis(), Axis(steps=4)], 2, 19, 5),
    "pointwise_padded": Geometry([Axis(1, 1, 1, 1), Axis(1, 1, 1, 1, 0), Axis(1, 1, 1, 0, 2, 5)]),
    "pointwise_strided": Geometry([Axis(1, 2), Axis(1, 3), Axis(1, 2)], filters=1),
    "same_3x3": Geometry([Axis(3, 1, 1, 1, 1, n) for n in (2, 5, 6)], 1, 4, 4),
    "halving_3x3": Geometry([Axis(3, 2, 1, 0, 1)] * 3, filters=1),
    "tiled_2x2": Geometry([Axis(2, 2)] * 3, 3, 2, 3, one_bias=True),
    "dilated": Geometry([Axis(2, 1, 2), Axis(3, 1, 3, 1, 2), Axis(2, 2, 2, 0, 1)], one_bias=True),
    "large_kernel": Geometry([Axis(), Axis(5, 1, 1, 4, 2, 6), Axis(7, 2, 1, 3, 6, 7)], 1, 1),
    "global": Geometry([Axis(n, steps=1) for n in (2, 4, 5)], 2, 2, 3),
    "mostly_padding": Geometry([Axis(2, 1, 1, 1, 1), Axis(3, 1, 1, 2, 2), Axis(2, 1, 1, 3, 4, 7)]),
    "many_channels": Geometry([Axis(steps=1), Axis(2, steps=1), Axis(steps=2)], 1, 67, 35),
    "long_rows": Geometry([Axis(steps=1), Axis(2, steps=2), Axis(3, 1, 1, 1, 0, 261)], 1, 1),
}
_MOST = LEVEL.max_kernel
_LIMITS = {
    "kernel": Axis(_MOST, steps=2),
    "stride": Axis(2, LEVEL.max_stride, steps=2),
    "dilation": Axis(2, 1, _MOST // 2, steps=2),
    "pad": Axis(2, LEVEL.max_stride, 1, _MOST, _MOST, 2),
}


def typical(t: Subject) -> Call:
    return t.on(_GEOMETRIES["asymmetric"], t.draw.plain)


def _network_windows(t: TypedOperator) -> list[tuple[int, str, int, str]]:
    """Each has a kernel of its own in some backend, which may forget the other attributes."""
    defaults = {name: t.node.attributes[name].default for name in t.choices}
    if t.in_t not in (INT8, FP32) or INT4 in t.row.types or t.choices != defaults:
        return []
    sizes = [(2, 1), (2, 2), (3, 1), (3, 2), *[(1, 1), (1, 2), (5, 1)] * t.takes("weight")]
    kinds = ["valid", "before", "after", "same", *["dilated"] * t.takes("dilation")]
    return [(k, "stride", s, kind) for k, s in sizes for kind in kinds[: 2 if k == 1 else None]]


def _square(t: Subject, kernel: int, _: str, stride: int, kind: str) -> Call:
    half = max(kernel // 2, 1)
    pads = {"valid": (0, 0), "before": (half, 0), "after": (0, half)}.get(kind, (half, half))
    dilation = 1 + (kind == "dilated")
    axes = [Axis(kernel, stride, dilation, *pads, steps) for steps in (2, 3, 4)]
    return t.on(Geometry(axes, 1, 2, 1 + (stride == 1)), t.draw.plain)


def _random_window(t: Subject, _: int) -> Call:
    ranges = (1, 4), (1, 4), (1, 3), (0, 3), (0, 3), (1, 4)
    axes = [Axis(*(t.draw.integer(*limits) for limits in ranges)) for _ in range(3)]
    batch, channels, filters = (t.draw.integer(1, most) for most in (3, 9, 5))
    return t.on(Geometry(axes, batch, channels, filters), t.draw.plain)


def _limits(t: TypedOperator) -> list[tuple[str, str]]:
    names = [name for name in _LIMITS if name != "dilation" or t.takes(name)]
    return [(name, axis) for name in names for axis in axis_names(t)]


def _limit(t: Subject, what: str, name: str) -> Call:
    far = _LIMITS[what]
    if what == "pad" and t.takes("kernel"):  # a pool's must be larger
        far = far._replace(kernel=_MOST)
    axes = [far if axis == name else Axis(steps=1) for axis in "dyx"]
    return t.on(Geometry(axes, 1, 1, 1), t.draw.plain)


def _has_tight_limits(t: TypedOperator) -> bool:
    """So tight that a test can reach them all at once, and still be small."""
    return math.prod(max(t.level.max_kernel, t.level.max_stride) for _ in axis_names(t)) <= 1 << 12


def _every_limit(t: Subject, padding: str) -> Call:
    kernel = t.level.max_kernel
    pad = {"valid": 0, "same": kernel // 2, "most": kernel}[padding]
    axes = [Axis(kernel, t.level.max_stride, 1, pad, pad, steps) for steps in (2, 2, 3)]
    return t.on(Geometry(axes, 1, 3, 2), t.draw.plain)


def _broken(t: Subject, name: str, legal: Axis, **changes: int) -> Call:
    """A call that is legal with `legal` as the axis `name`, with changes to its attributes."""
    axes = [legal if axis == name else Axis(2) for axis in axis_names(t)]
    changed = [axis._replace(**changes) if axis is legal else axis for axis in axes]
    return t.on(Geometry(axes), t.draw.plain).but(**window_attributes(t, changed))


def _on_each_axis(rule: str, name: str, legal: Axis, **changes: int) -> Scenario:
    return illegal(rule, name, lambda t, axis: _broken(t, axis, legal, **changes), axis_names)


def _longer(t: Subject, name: str) -> Call:
    return lengthened(t, 1 + axis_names(t).index(name))


WINDOW = Scenario(
    "window", lambda t, name: t.on(_GEOMETRIES[name], t.draw.plain), _GEOMETRIES, per_row=9
)
STRIDE = illegal(
    "stride-positive",
    "stride",
    lambda t, name, stride: _broken(t, name, Axis(2, steps=1), stride=stride),
    lambda t: [(name, stride) for name in axis_names(t) for stride in (0, -1)],
)
BAD_PADS = [
    _on_each_axis("pad-negative", "before", Axis(2), before=-1, after=1),
    _on_each_axis("pad-negative", "after", Axis(2), before=1, after=-1),
    _on_each_axis("inexact-division", "remainder", Axis(2, 2), after=1),
    _on_each_axis("window-size", "larger_than_input", Axis(3, 1, 1, 1, 0, 1), before=0),
]


def _windows(edges: Make) -> list[Scenario]:
    return [
        *usual(typical, edges),
        WINDOW,
        Scenario("square", _square, _network_windows),
        Scenario("random_window", _random_window, range(9), per_row=1),
        Scenario("limit", _limit, _limits, per_row=1),
        Scenario("every_limit", _every_limit, ["valid", "same", "most"], _has_tight_limits),
        STRIDE,
        illegal("output-shape", "longer", _longer, axis_names),
    ]


def _kernel_index(t: Subject, geometry: Geometry, shape: Shape, channels: int) -> Array:
    """Appendix A's k for each element of a tensor of `shape`, whose channels come last."""
    _, *positions, channel = np.indices(shape, sparse=True)
    k = np.zeros((), np.int64)
    for position, axis in zip(positions, fitted(t, geometry.axes), strict=True):
        k = k * axis.kernel + position % axis.kernel
    return np.asarray(k * channels + channel % channels)


def convolve(t: Subject, geometry: Geometry, source: Source) -> Call:
    input, weight, bias = shapes(t, geometry)
    weights, biases = source(t.input_t(1), weight), t.draw.plain(t.out_t, bias)
    biases = biases if is_float(t) else biases // 2  # the other half is room for the sum
    return windowed(t, geometry, source(t.in_t, input), weights, biases)


def _convolution_edges(t: Subject) -> Call:
    """Nothing is padded, as the specification allows two results for 0 times infinity."""
    return t.on(Geometry([Axis(2), Axis(2, steps=4), Axis(2, 2)], 2, 3, 5), t.draw.extreme)


def _special_input(t: Subject) -> Call:
    call = t.typical()
    return call.but(input=t.draw.extreme(t.in_t, call["input"].shape))


def _long_convolution(t: Subject) -> Call:
    t.zero_point_ends = "max", "max"
    side, channels = (27, 2) if is_depthwise(t) else (3, 131)
    axes = [Axis(steps=1), Axis(side, steps=2), Axis(side, steps=3)]
    return t.on(Geometry(axes, 1, channels), t.draw.heavy)


def _every_product(t: Subject, *ends: str) -> Call:
    """Even two such products overflow the type that holds one."""
    call = t.on(Geometry([Axis(3, steps=2)] * 3, 1, 8), t.draw.plain)
    source = at_ends(t, *ends)
    data = (source(tensor.dtype, tensor.shape) for tensor in call.operands[:2])
    return t.call(*data, call["bias"], **call.attributes)


def _convolution_data_set(t: Subject, s: int) -> Call:
    axes = [Axis(2, steps=2), Axis(3, steps=12), Axis(3 if is_depthwise(t) else 2, steps=11)]
    geometry = Geometry(axes, 1, 4, 8 // (len(axis_names(t)) - 1))
    input, weight, bias = shapes(t, geometry)
    channels = 1 if is_depthwise(t) else geometry.channels
    ks = math.prod(axis.kernel for axis in fitted(t, axes)) * channels
    k = np.arange(ks).reshape((*weight[:2], 1, 1) if is_depthwise(t) else weight[1:])
    inputs = appendix_data(t, s, ks, 0, _kernel_index(t, geometry, input, channels), input)
    weights = appendix_data(t, s, ks, 1, k, weight)
    return windowed(t, geometry, inputs, weights, appendix_data(t, s, ks, 2, np.zeros(1), bias))


def _fewer_channels(t: Subject) -> Call:
    return t.typical().longer("weight", 2 if is_depthwise(t) else -1, by=-1)


def _out_pad(t: Subject, pad: Shape) -> Call:
    return t.on(Geometry([Axis(3, 2, 1, *pad[:2]), Axis(4, 3, 1, *pad[2:])]), t.draw.plain)


def _mixed(t: Subject) -> Call:
    axes = [Axis(steps=2), Axis(2, 1, 1, 1, 0, 2), Axis(1, 2, steps=2)]
    return t.on(Geometry(axes, 1, 2 * BLOCK_SIZE, 3), t.draw.plain)


DILATION = _on_each_axis("dilation-positive", "dilation", Axis(1), dilation=0)
MORE_BIASES = illegal("bias-length", "more_biases", lambda t: t.typical().longer("bias"))
_ANY_CONVOLUTION = [
    *_windows(_convolution_edges),
    *dot_product(_convolution_data_set),
    Scenario("special_input", _special_input, when=is_float),
    Scenario("long_sum", _long_convolution, per_row=1),
    Scenario("every_product", _every_product, ENDS, not_float, per_row=3),
    illegal("channels-mismatch", "fewer_channels", _fewer_channels),
    MORE_BIASES,
]
_CONVOLUTION = [*_ANY_CONVOLUTION, *BAD_PADS, DILATION]
_TRANSPOSE_CONVOLUTION = [
    *_ANY_CONVOLUTION,
    Scenario("out_pad", _out_pad, [(-1, 0, 0, -2), (-2, -2, -1, -1), (2, -1, -3, 1)], per_row=3),
    _on_each_axis("out-pad-range", "whole_kernel_before", Axis(2), before=-2, after=2),
    _on_each_axis("out-pad-range", "whole_kernel_after", Axis(2), before=2, after=-2),
]


def _pool(t: Subject, geometry: Geometry, source: Source) -> Call:
    return windowed(t, geometry, source(t.in_t, *shapes(t, geometry)))


def _pool_edges(t: Subject, values: Array) -> Call:
    """Each channel mixes two of the values, so that whole windows have only the one."""
    first, second = combinations(values, values)
    geometry = Geometry([Axis(2, 1, 1, 1, 0), Axis(3, 1, 1, 1, 2, 5)], 1, len(first))
    return t.on(geometry, lambda _, shape: np.where(t.draw.chance(2, shape), first, second))


def _negative_values(t: Subject) -> Call:
    """Padding must not count as zeros."""

    def source(dtype: DType, shape: Shape) -> Array:
        return typed(-np.abs(t.draw.random(dtype, shape).astype(np.float64)), dtype)

    return t.on(_GEOMETRIES["same_3x3"], source)


def _is_fp32_with_pad(t: TypedOperator) -> bool:
    return t.in_t is FP32 and "pad" in t.node.attributes


def _padded_with_lowest(t: Subject) -> TestCase:
    """Converters move a pool's padding into a PAD, and compilers move it back."""
    pool = t.edges()
    padding = operand("padding", [0, 0, *pool.attributes["pad"], 0, 0], SHAPE)
    operands = pool.operands[0], padding, operand("pad_const", [t.in_t.normal_lowest], t.in_t)
    pad = Call("PAD", operands, {}, pool.outputs).settled()
    return pad.then(pool.resized(input=pad.outputs[0].shape).but(pad=(0, 0, 0, 0)))


def _long_average(t: Subject) -> Call:
    t.zero_point_ends = "max", "max"
    return t.on(Geometry([Axis(23, steps=2), Axis(29, steps=1)]), t.draw.heavy)


def _global_sum(t: Subject, end: str) -> Call:
    source = at_ends(t, end, "max" if end == "min" else "min")
    return t.on(Geometry([Axis(23, steps=1), Axis(29, steps=1)]), source)


def _average_ties(t: Subject) -> Call:
    """Small sums of either sign, over every count of elements that a 6x7 window can have."""
    t.zero_point_ends = "zero", "zero"
    geometry = Geometry([Axis(6, 1, 1, 5, 5, 11), Axis(7, 1, 1, 6, 6, 13)], 1, 16)
    return t.on(geometry, lambda _, shape: t.draw.integers(-9, 9, shape))


def _average_data_set(t: Subject, s: int) -> Call:
    geometry = Geometry([Axis(3, steps=10), Axis(4, steps=MIN_DOT_PRODUCTS // 40)], 1, 4)
    (shape,) = shapes(t, geometry)
    k = _kernel_index(t, geometry, shape, 4)
    ks = math.prod(axis.kernel for axis in fitted(t, geometry.axes))
    return windowed(t, geometry, appendix_data(t, s, ks, 0, k, shape))


_ANY_POOL = [
    Scenario("negative_values", _negative_values, per_row=1),
    *BAD_PADS,
    _on_each_axis("kernel-positive", "kernel", Axis(1), kernel=0),
    _on_each_axis("pad-kernel", "whole_kernel_before", Axis(2, 1, 1, 1, 1), before=2, after=0),
    _on_each_axis("pad-kernel", "whole_kernel_after", Axis(2, 1, 1, 1, 1), before=0, after=2),
]
_MAX_POOL = [
    *_windows(lambda t: _pool_edges(t, extreme_values(t.in_t))),
    *_ANY_POOL,
    Scenario("padded_with_lowest", _padded_with_lowest, when=_is_fp32_with_pad, per_row=1),
]
_AVERAGE_POOL = [
    *_windows(lambda t: _pool_edges(t, summable_values(t.in_t))),
    *_ANY_POOL,
    *dot_product(_average_data_set),
    Scenario("long_sum", _long_average),
    Scenario("global_sum", _global_sum, ["min", "max"], not_float),
    Scenario("ties", _average_ties, when=not_float),
]


# RESIZE, with a Sampling for each axis.

_SAMPLINGS = {
    "identity": (Sampling(3), Sampling(4)),
    "doubled": (Sampling(3, 2, 1, 0, 1), Sampling(4, 2, 1)),
    "half_pixel": (Sampling(3, 4, 2, -1, 1), Sampling(4, 8, 2, -3, 3)),
    "align_corners": (Sampling(4, 7, 3), Sampling(3, 5, 2)),
    "halved": (Sampling(8, 2, 4, 1), Sampling(9, 1, 2)),
    "up_and_down": (Sampling(3, 5, 2, -2, 4), Sampling(11, 3, 7, 2, 1)),
    "one_pixel": (Sampling(1, 3, 1, -1, 1), Sampling(1, 4, 1, 0, 3)),
    "one_row": (Sampling(1), Sampling(5, 3, 2, -1, 2)),
    "to_one_pixel": (Sampling(4, 2, 8, 3), Sampling(3, 2, 6, 1)),
    "widest_margins": (Sampling(3, 4, 1, -4, 3), Sampling(3, 3, 1, -3, 2)),
    "cropped": (Sampling(37, 2, 1, 31, -32), Sampling(7, 3, 2, 4, -5)),
    "fine_steps": (Sampling(4, 2048, 1023, -511, 900), Sampling(5, 2047, 1500, 3, 2046)),
    "sixteenth": (Sampling(35, 2, 31), Sampling(50, 3, 47, 1)),
}
# The output has the input's size, but not its values.
_SAME_SIZE = {
    "shifted": Sampling(5, 1, 1, -1, -1),
    "zoomed": Sampling(5, 2, 1, 2, -2),
    "by_half": Sampling(5, 2, 2, 1, 1),
}
_RESIZE_LIMITS = {
    "scale": Sampling(3, LEVEL.max_scale, 1, -7, 9),
    "input": Sampling(16383, 3, 40, 1),
    "output": Sampling(8192, 2, 1),
}
_BAD_SAMPLINGS = {
    "large_input": ("image-size", Sampling(16384, 1, 3)),
    "large_output": ("image-size", Sampling(8192, 2, 1, 0, 1)),
    "zero_n": ("scale-positive", Sampling(1, 0, 1)),
    "zero_d": ("scale-positive", Sampling(1, 1, 0)),
    "large_n": ("scale-numerator", Sampling(3, 2049, 2049)),
    "large_d": ("scale-denominator", Sampling(17, 1, 16)),
    "low_offset": ("offset-range", Sampling(3, 2, 1, -3)),
    "high_offset": ("offset-range", Sampling(19, 2, 1, 32)),
    "low_border": ("border-range", Sampling(19, 2, 1, 0, -33)),
    "high_border": ("border-range", Sampling(3, 2, 1, 0, 2)),
    "remainder": ("inexact-division", Sampling(4, 3, 2)),
}


def _resize(t: Subject, y: Sampling, x: Sampling) -> Call:
    batch, channels = (2, 3) if y.size * x.size < 1000 else (1, 1)
    return resampled(t, t.draw.plain(t.in_t, (batch, y.size, x.size, channels)), y, x)


def _exact(name: str) -> list[Sampling]:
    return [axis.exact() for axis in _SAMPLINGS[name]]


def _resize_edges(t: Subject) -> Call:
    y, x = _exact("fine_steps")
    shape = 1, y.size, x.size, 5
    if t.in_t.is_float and t.choices["mode"] == "BILINEAR":
        # The error allowed is a share of the largest input, so that must be finite.
        return resampled(t, t.draw.floats(t.in_t, shape, 4, 7), y, x)
    return resampled(t, t.draw.among(extreme_values(t.in_t), shape), y, x)


def _resize_limit(t: Subject, what: str, name: str) -> Call:
    far = _RESIZE_LIMITS[what]
    if far.n // far.d > (n := t.level.max_scale):
        far = far._replace(n=n, offset=max(far.offset, -n), border=min(far.border, n - 1))
    return _resize(t, *(far.exact() if axis == name else Sampling(1) for axis in "yx"))


def _faulty(t: Subject, name: str, fault: str) -> Call:
    y, x = (_BAD_SAMPLINGS[fault][1] if axis == name else Sampling(2) for axis in "yx")
    call = _resize(t, y, x)
    batch, _, _, channels = call["input"].shape
    return call.giving((batch, *(a.span // max(a.d, 1) + 1 for a in (y, x)), channels))


def _other_mode(t: Subject) -> Call:
    bilinear = t.choices["mode"] == "BILINEAR"
    return t.typical().but(mode="NEAREST_NEIGHBOR" if bilinear else "BILINEAR")


_RESIZE = [
    *usual(lambda t: _resize(t, *_exact("up_and_down")), _resize_edges),
    Scenario("sampling", lambda t, name: _resize(t, *_exact(name)), _SAMPLINGS, per_row=13),
    Scenario("turned", lambda t, name: _resize(t, *_exact(name)[::-1]), _SAMPLINGS, per_row=3),
    Scenario("same_size", lambda t, n: _resize(t, *[_SAME_SIZE[n]] * 2), _SAME_SIZE, per_row=3),
    Scenario(
        "limit",
        _resize_limit,
        [(what, axis) for what in _RESIZE_LIMITS for axis in "yx"],
        per_row=1,
    ),
    illegal(
        lambda t, _, fault: _BAD_SAMPLINGS[fault][0],
        "axis",
        _faulty,
        [(axis, fault) for fault in _BAD_SAMPLINGS for axis in "yx"],
    ),
    illegal("output-shape", "longer", _longer, axis_names),
    illegal("unsupported-types", "other_mode", _other_mode, when=not_float, per_row=1),
]

_RELEASED = rows_where(lambda row: row.need.since != DRAFT)
RECIPES = [
    Recipe([convolution.Conv2d], _CONVOLUTION, convolve, _RELEASED),
    Recipe([convolution.DepthwiseConv2d], _CONVOLUTION, convolve),
    Recipe([convolution.TransposeConv2d], _TRANSPOSE_CONVOLUTION, convolve, _RELEASED),
    # 1.1 has hundreds of rows with mixed types, so each has one test.
    Recipe(
        [convolution.Conv2d, convolution.TransposeConv2d],
        [Scenario("typical", _mixed, per_row=1)],
        convolve,
        rows_where(lambda row: row.need.since == DRAFT),
    ),
    Recipe([pooling.MaxPool2d], _MAX_POOL, _pool),
    Recipe([pooling.AvgPool2d], _AVERAGE_POOL, _pool),
    Recipe([image.Resize], _RESIZE),
]
