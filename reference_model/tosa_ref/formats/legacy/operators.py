"""Recipes for the operators that changed on the way to 1.0. Most attributes became operands."""

import struct
from collections.abc import Callable
from functools import partial

from tosa_ref.dtypes import BF16, DTYPES, FP16, FP32, INT8, INT16, INT32, INT48, SHAPE, DType
from tosa_ref.errors import IllegalGraphError, UnsupportedError, brackets
from tosa_ref.formats.legacy.domains import logical_shift, power
from tosa_ref.formats.legacy.releases import V0_40, out_pad
from tosa_ref.formats.legacy.resize import resize
from tosa_ref.formats.legacy.rewriter import Rewriter, bad_attribute, rounded
from tosa_ref.graph import Shape, Tensor


def _acc_type(old: Rewriter, default: DType) -> DType:
    stored = str(old.attributes.get("accum_dtype")).lower()
    return DTYPES.get(stored, default)


def _avg_pool2d(old: Rewriter) -> None:
    input, output = old.operands(1)
    operands = [input, old.zero_point("input_zp", input), old.zero_point("output_zp", output)]
    acc_type = _acc_type(old, FP32 if input.dtype.is_float else INT32)
    old.emit("AVG_POOL2D", operands, output, acc_type=acc_type)


def _convolve(old: Rewriter, op: str, operands: list[Tensor], **changes: object) -> None:
    *inputs, output = operands
    if output.dtype is FP32 and inputs[0].dtype in (FP16, BF16):
        # 1.0 gives the input's type. Widening first is exact, and gives the same sums.
        inputs = [
            old.emit("CAST", [t], old.like(t, "fp32", FP32)) if t.dtype in (FP16, BF16) else t
            for t in inputs
        ]
    inputs += [old.zero_point("input_zp", inputs[0]), old.zero_point("weight_zp", inputs[1])]
    acc_type = _acc_type(old, FP32 if output.dtype is BF16 else output.dtype)
    old.emit(op, inputs, output, acc_type=acc_type, **changes)


def _convolution(old: Rewriter) -> None:
    _convolve(old, old.old.op, old.operands(3))


def _transpose_conv2d(old: Rewriter) -> None:
    input, weight, bias, output = old.operands(3)
    padding, stride = out_pad(old.attributes, old.release), old.attribute("stride")
    lengths = input.rank, weight.rank, len(padding), len(stride)
    if old.release < V0_40 and lengths == (4, 4, 4, 2) and min(*stride, *weight.shape[1:3]) > 0:
        input, padding = _without_unused_edges(old, input, weight.shape[1:3], stride, padding)
    _convolve(old, "TRANSPOSE_CONV2D", [input, weight, bias, output], out_pad=padding)


def _without_unused_edges(
    old: Rewriter, input: Tensor, kernel: Shape, stride: Shape, padding: Shape
) -> tuple[Tensor, Shape]:
    """Only 0.30 can take a whole kernel off an edge. The input that reaches no further can go."""
    edges = [(pad, kernel[side // 2], stride[side // 2]) for side, pad in enumerate(padding)]
    cuts = [max((-pad - taps) // step + 1, 0) for pad, taps, step in edges]
    if not any(cuts):
        return input, padding
    size = input.shape[1] - cuts[0] - cuts[1], input.shape[2] - cuts[2] - cuts[3]
    if min(size) < 1:
        raise UnsupportedError(f"has padding that leaves no known part of {input.type} in use")
    padding = tuple(pad + cut * step for cut, (pad, _, step) in zip(cuts, edges, strict=True))
    return old.crop(input, cuts[0::2], size), padding


def as_image(matrix: Tensor) -> Shape:
    if matrix.rank != 2:
        message = f"needs {matrix.name!r} to have rank 2, not {matrix.type}"
        raise IllegalGraphError(message, rule="rank")
    return matrix.shape[0], 1, 1, matrix.shape[1]


def _fully_connected(old: Rewriter) -> None:
    input, weight, bias, output = old.operands(3)
    input = old.reshaped("input", input, as_image(input))
    weight = old.reshaped("weight", weight, as_image(weight))
    sums = old.stand_ins.get(output.name) or old.tensor("image", as_image(output), output.dtype)
    geometry = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}
    _convolve(old, "CONV2D", [input, weight, bias, sums], **geometry)
    if output.dtype is not INT48:
        old.reshape(sums, output)


def _matmul(old: Rewriter) -> None:
    a, b, output = old.operands(2)
    old.emit("MATMUL", [a, b, old.zero_point("a_zp", a), old.zero_point("b_zp", b)], output)


def _negate(old: Rewriter) -> None:
    input1, output = old.operands(1)
    zero_points = old.zero_point("input1_zp", input1), old.zero_point("output_zp", output)
    old.emit("NEGATE", [input1, *zero_points], output)


def _mul(old: Rewriter) -> None:
    input1, input2, output = old.operands(2)
    shift = old.constant("shift", [old.attributes.get("shift", 0)], INT8)
    old.emit("MUL", [input1, input2, shift], output)


def _table(old: Rewriter) -> None:
    input1, output = old.operands(1)
    table = old.constant("table", old.attribute("table"), INT8 if input1.dtype is INT8 else INT16)
    old.emit("TABLE", [input1, table], output)


def _element(old: Rewriter, name: str, dtype: DType) -> float:
    """An attribute that has one field for integers and one for floats."""
    if not dtype.is_float:
        return int(old.attribute(f"{name}_int"))
    stored = old.attributes.get(f"{name}_fp", 0.0)
    if isinstance(stored, float | int):
        return stored
    if 0 < len(stored) < 4:
        raise bad_attribute(f"needs 4 bytes in {name}_fp, not {len(stored)}")
    return float(struct.unpack_from("<f", stored or bytes(4))[0])


def _clamp(old: Rewriter) -> None:
    dtype = old.operands(1)[0].dtype
    old.attribute("min_int")  # without the table, the float limits would read as zeros
    limits = [_element(old, name, dtype) for name in ("min", "max")]
    if dtype.is_float:
        limits = [float(limit) for limit in rounded(limits, dtype)]
    elif limits[0] <= dtype.max and limits[1] >= dtype.min:
        limits = [max(limits[0], dtype.min), min(limits[1], dtype.max)]
    else:
        raise bad_attribute(f"has the limits {brackets(limits)}, outside the range of {dtype}")
    old.keep(min_val=limits[0], max_val=limits[1])


def _with_shapes(old: Rewriter, *names: str) -> list[Tensor]:
    """The data, the shape operands that were attributes until 0.90, and the output."""
    if len(old.old.inputs) > 1:
        return old.operands(1 + len(names))
    input1, output = old.operands(1)
    return [input1, *(old.constant(name, old.attribute(name), SHAPE) for name in names), output]


def _pad(old: Rewriter) -> None:
    input1, padding, output = _with_shapes(old, "padding")
    value = _element(old, "pad_const", input1.dtype) if old.attributes else 0
    old.emit("PAD", [input1, padding, old.constant("pad_const", [value], input1.dtype)], output)


def _reshape(old: Rewriter) -> None:
    input1, *_, output = old.operands(2 if len(old.old.inputs) > 1 else 1)
    if output.is_dynamic:
        old.emit("RESHAPE", _with_shapes(old, "new_shape")[:2], output)
    else:
        # Arm's models went by the declared output, which also settles a size of -1.
        old.replaced.update(old.old.inputs[1:])
        old.reshape(input1, output)


def _sized(old: Rewriter, names: tuple[str, ...]) -> None:
    *inputs, output = _with_shapes(old, *names)
    old.emit(old.old.op, inputs, output)


def _concat(old: Rewriter) -> None:
    *inputs, output = old.operands(len(old.old.inputs))
    # 0.80 also joins scalars.
    vectors = [t if t.rank or t.unranked else old.reshaped("vector", t, (1,)) for t in inputs]
    old.emit("CONCAT", vectors, output)


def _rescale(old: Rewriter) -> None:
    input, output = old.operands(1)
    channels = slice(None if old.attribute("per_channel") else 1)
    mul_t = INT32 if old.attribute("scale32") else INT16
    operands = [
        old.stand_ins.get(input.name, input),
        old.constant("multiplier", old.attribute("multiplier")[channels], mul_t),
        old.constant("shift", old.attribute("shift")[channels], INT8),
    ]
    flags = {}
    for side, tensor in ("input", input), ("output", output):
        unsigned = flags[f"{side}_unsigned"] = tensor.unsigned or old.attribute(f"{side}_unsigned")
        zero_point, span = old.attribute(f"{side}_zp"), 1 << tensor.dtype.bits
        if unsigned and span // 2 <= zero_point < span:
            zero_point -= span  # the same bits, in the signed type
        operands.append(old.constant(f"{side}_zp", [zero_point], tensor.dtype))
    mode = "DOUBLE_ROUND" if old.attribute("double_round") else "SINGLE_ROUND"
    if input.name in old.stand_ins:
        image = old.tensor("image", as_image(output), output.dtype)
        old.reshape(old.emit("RESCALE", operands, image, rounding_mode=mode, **flags), output)
    else:
        old.emit("RESCALE", operands, output, rounding_mode=mode, **flags)


def _control_flow(old: Rewriter) -> None:
    old.keep(**{name.replace("_branch", "_graph"): body for name, body in old.attributes.items()})


def _custom(old: Rewriter) -> None:
    given = old.attributes
    old.keep(
        operator_name=given.get("operator_name", given.get("identifier", "")),
        domain_name=given.get("domain_name", given.get("config", "")),
        implementation_attrs=bytes(given.get("implementation_attrs", b"")),
    )


def _reserved(_: Rewriter) -> None:
    raise IllegalGraphError("is not a TOSA operator", rule="unknown-operator")


RECIPES: dict[str, Callable[[Rewriter], None]] = {
    "AVG_POOL2D": _avg_pool2d,
    "CONV2D": _convolution,
    "CONV3D": _convolution,
    "DEPTHWISE_CONV2D": _convolution,
    "TRANSPOSE_CONV2D": _transpose_conv2d,
    "FULLY_CONNECTED": _fully_connected,
    "MATMUL": _matmul,
    "CLAMP": _clamp,
    "RESERVED": _reserved,
    "LOGICAL_LEFT_SHIFT": logical_shift,
    "LOGICAL_RIGHT_SHIFT": logical_shift,
    "MUL": _mul,
    "POW": power,
    "TABLE": _table,
    "NEGATE": _negate,
    "CONCAT": _concat,
    "PAD": _pad,
    "RESHAPE": _reshape,
    "SLICE": partial(_sized, names=("start", "size")),
    "TILE": partial(_sized, names=("multiples",)),
    "RESIZE": resize,
    "RESCALE": _rescale,
    "CUSTOM": _custom,
    "COND_IF": _control_flow,
    "WHILE_LOOP": _control_flow,
}
