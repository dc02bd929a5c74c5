"""The QLinear operators of ONNX and ONNX Runtime, as float ones between Dequantize and Quantize."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx

from tosa_ref.importers.onnx.functions import domain_of
from tosa_ref.importers.onnx.node import require

_OPSET = 21
_MICROSOFT = "com.microsoft"


class _Body:
    """Input i is `x[i]`, which is "" if it is left out. The last node gives the output."""

    def __init__(self, node: onnx.NodeProto) -> None:
        self.op = node.op_type.removeprefix("QLinear")
        self.x = [name and f"x{index}" for index, name in enumerate(node.input)]
        self.attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        self.nodes: list[onnx.NodeProto] = []
        self.opset = _OPSET
        require(not self.attributes.pop("channels_last", 0), "is not supported with channels_last")

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"y{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, inputs, [output], **attributes))
        return output

    def given(self, index: int) -> str:
        return self.x[index] if index < len(self.x) else ""

    def scale(self, index: int) -> str:
        """An fp16 scale does not make the operator compute in fp16."""
        return self.add("Cast", self.x[index], to=onnx.TensorProto.FLOAT)

    def operand(self, index: int, **axis: int) -> str:
        """From a tensor, its scale and its zero point."""
        parts = self.x[index], self.scale(index + 1), self.given(index + 2)
        return self.add("DequantizeLinear", *parts, **axis)

    def bias(self, index: int, *scales: str) -> str:
        if not self.given(index):
            return ""
        scale, *factors = scales
        for factor in factors:
            scale = self.add("Mul", scale, factor)
        return self.add("DequantizeLinear", self.x[index], scale, axis=-1)

    def result(self, operands: Sequence[str], index: int, like: int = 0) -> None:
        """With the scale and zero point at `index`. By default the type is that of input `like`."""
        y = self.add(self.op, *operands, **self.attributes)
        if self.given(index):
            zero = self.given(index + 1) or self._zero(like)
            self.add("QuantizeLinear", y, self.scale(index), zero)

    def _zero(self, like: int) -> str:
        return self.add("CastLike", self.add("Constant", value_int=0), self.x[like])


def _unary(b: _Body) -> None:
    if b.op == "Softmax":
        b.opset = 11 if b.attributes.pop("opset") < 13 else _OPSET
        b.attributes.setdefault("axis", -1)
    elif b.op == "ReduceMean":
        b.opset = 13  # where its axes are an attribute
    b.result([b.operand(0)], 3)


def _binary(b: _Body) -> None:
    b.result([b.operand(0), b.operand(3)], 6)


def _conv(b: _Body) -> None:
    b.result([b.operand(0), b.operand(3, axis=0), b.bias(8, b.scale(1), b.scale(4))], 6)


def _matmul(b: _Body) -> None:
    b.result([b.operand(0, axis=-2), b.operand(3, axis=-1)], 6)


def _gemm(b: _Body) -> None:
    b.op, alpha = "Gemm", b.add("Constant", value_float=b.attributes.get("alpha", 1.0))
    weight = b.operand(3, axis=0 if b.attributes.get("transB") else 1)
    b.result([b.operand(0), weight, b.bias(6, b.scale(1), b.scale(4), alpha)], 7)


def _concat(b: _Body) -> None:
    b.result([b.operand(index) for index in range(2, len(b.x), 3)], 0, like=2)


def _where(b: _Body) -> None:
    b.result([b.x[0], b.operand(1), b.operand(4)], 7, like=1)


def _renamed(b: _Body) -> None:
    b.add(b.op, *b.x, **b.attributes)


_UNARY = "Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "ReduceMean"
_BODIES: dict[tuple[str, str], Callable[[_Body], None]] = {
    ("", "QLinearConv"): _conv,
    ("", "QLinearMatMul"): _matmul,
    (_MICROSOFT, "QLinearConv"): _conv,
    (_MICROSOFT, "QGemm"): _gemm,
    (_MICROSOFT, "QLinearAdd"): _binary,
    (_MICROSOFT, "QLinearMul"): _binary,
    (_MICROSOFT, "QLinearConcat"): _concat,
    (_MICROSOFT, "QLinearWhere"): _where,
    (_MICROSOFT, "QuantizeLinear"): _renamed,
    (_MICROSOFT, "DequantizeLinear"): _renamed,
    **{(_MICROSOFT, f"QLinear{op}"): _unary for op in _UNARY},
}


def body_of(node: onnx.NodeProto) -> onnx.FunctionProto | None:
    if not (fill := _BODIES.get((domain_of(node), node.op_type))):
        return None
    fill(b := _Body(node))
    inputs = [f"x{index}" for index in range(len(b.x))]
    opsets = [onnx.helper.make_opsetid("", b.opset)]
    return onnx.helper.make_function("", node.op_type, inputs, b.nodes[-1].output, b.nodes, opsets)
