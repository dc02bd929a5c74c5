"""Small ONNX models for tests."""

import onnx
from onnx import helper, numpy_helper

import tosa_ref


def text_model(graph):
    """From ONNX's text form, less the header and the graph's name."""
    header = '<ir_version: 10, opset_import: ["": 21, "my": 1]> main '
    return onnx.parser.parse_model(header + graph).SerializeToString()


def model_of(op, *inputs, constants=(), opset=21, **attributes):
    """One node. Its first operands are inputs of the graph, and the others constants."""
    names = [f"x{index}" for index in range(len(inputs) + len(constants))]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs, strict=False)
    ]
    weights = list(map(numpy_helper.from_array, constants, names[len(inputs) :]))
    node, output = helper.make_node(op, names, ["y0"], **attributes), onnx.ValueInfoProto(name="y0")
    graph = helper.make_graph([node], "main", declared, [output], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def result_of(op, *inputs, **options):
    graph = tosa_ref.load(model_of(op, *inputs, **options).SerializeToString())
    return tosa_ref.run(graph, inputs)["y0"]
