"""The bodies that define operators by means of others: a model's own, and ONNX's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx.defs import OpSchema

from tosa_ref.importers.onnx.node import Item, require, type_proto

LATEST_OPSET = 29  # that the handlers were written for

# These gained a body later, and no other meaning.
_BODY_SINCE = {"LeakyRelu": 16, "DepthToSpace": 28, "SpaceToDepth": 28}


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in imports}


def domain_of(entry: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if entry.domain == "ai.onnx" else entry.domain


def full_name(node: onnx.NodeProto) -> str:
    """Such as "Add" or "com.microsoft.QGemm"."""
    return f"{domain_of(node)}.{node.op_type}".lstrip(".")


def schema_of(node: onnx.NodeProto, opsets: Mapping[str, int]) -> OpSchema:
    domain = domain_of(node)
    version = max(opsets.get(domain, 0), _BODY_SINCE.get(node.op_type, 0))
    require(onnx.defs.has(node.op_type, version, domain), "is not an operator that ONNX defines")
    return onnx.defs.get_schema(node.op_type, version, domain)


def has_body(schema: Any) -> bool:  # ONNX's stubs lack all that an OpSchema says of bodies
    return bool(schema.has_function or schema.has_context_dependent_function)


def standard_body(
    schema: Any, node: onnx.NodeProto, inputs: Sequence[Item | None]
) -> onnx.FunctionProto:
    if schema.has_function:
        data = schema.get_function_with_opset_version(schema.function_opset_versions[0])
    else:
        version = schema.context_dependent_function_opset_versions[0]
        types = [type_proto(item).SerializeToString() for item in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    body: onnx.FunctionProto = onnx.FunctionProto.FromString(data)
    require(body.node, "has no definition for these inputs and attributes")
    return body


def bound(
    body: onnx.FunctionProto, attributes: Mapping[str, onnx.AttributeProto]
) -> Sequence[onnx.NodeProto]:
    """The body's nodes, with the caller's attributes in place of the references to them."""
    given = {default.name: default for default in body.attribute_proto} | dict(attributes)
    nodes = onnx.GraphProto(node=body.node).node  # a copy
    for node in all_nodes(nodes):
        for attribute in [a for a in node.attribute if a.ref_attr_name]:
            if (name := attribute.ref_attr_name) in given:
                own_name = attribute.name
                attribute.CopyFrom(given[name])
                attribute.name = own_name
            else:
                node.attribute.remove(attribute)
    return list(nodes)


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]
