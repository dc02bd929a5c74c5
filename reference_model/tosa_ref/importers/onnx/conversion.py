"""A whole model: its inputs, the walk through its nodes, ONNX's names, and the passes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.graph_builder import renamed
from tosa_ref.dtypes import INT32
from tosa_ref.errors import (
    InputError,
    TosaError,
    UnpredictableError,
    UnsupportedError,
    brackets,
    listing,
)
from tosa_ref.evaluation.inputs import describe_inputs
from tosa_ref.graph import UNKNOWN_SIZE, Graph, Shape, Tensor
from tosa_ref.importers import Shapes
from tosa_ref.importers.onnx.functions import all_nodes, opsets_of
from tosa_ref.importers.onnx.model_file import ModelFile
from tosa_ref.importers.onnx.node import Item, numpy_type, require, tosa_type
from tosa_ref.importers.onnx.quantized.forms import plain
from tosa_ref.importers.onnx.quantized.unsigned import (
    SIGNED,
    UNSIGNED_CODES,
    from_bits,
    is_unsigned,
    to_bits,
)
from tosa_ref.importers.onnx.refusals import UnknownInputError
from tosa_ref.importers.onnx.walk import Scope, Walk
from tosa_ref.passes.pipeline import optimize
from tosa_ref.target import Target


def convert(file: ModelFile, shapes: Shapes) -> Graph:
    built, unsigned = _built(file, shapes)
    graph = _optimized(built, file.model.graph)
    for name in unsigned:
        graph.main.tensors[name].unsigned = True
    for tensor in graph.tensors():
        if tensor.value is not None:  # ONNX does not align its weights, and BLAS needs that
            tensor.value = np.require(tensor.value, requirements=("A", "C"))
    return graph


def _optimized(built: Graph, source: onnx.GraphProto) -> Graph:
    """A result that now has another layout is named for the one that it stands for."""
    optimized = optimize(built)
    own = [name for node in source.node for name in node.output if name in optimized.tensors]
    taken = {*own, *built.main.outputs, *(tensor.name for tensor in source.initializer)}
    moved = ((optimized.tensors[name].name, name) for name in reversed(own))  # the first wins
    wanted = {new: f"{old}_permuted" for new, old in moved if new not in taken}
    return _with_names(optimized.graph, wanted)


def _built(file: ModelFile, shapes: Shapes) -> tuple[Graph, list[str]]:
    """The graph, and which of its inputs and outputs are unsigned."""
    model, g = file.model, Builder(Target("1.0"))
    opsets = opsets_of(model.opset_import)
    if opsets.get("", 0) > onnx.defs.onnx_opset_version():
        raise UnsupportedError(f"opset {opsets['']} is newer than the onnx package; upgrade that")
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = _inputs([value for value in model.graph.input if value.name not in constants], shapes)
    items: dict[str, Any] = {tensor.name: _input(g, tensor) for tensor in inputs}
    for value in model.graph.input:
        if value.type.tensor_type.elem_type in UNSIGNED_CODES and value.name in items:
            items[value.name] = from_bits(items[value.name])
    items |= file.initializers()
    for name in *constants, *(name for node in all_nodes(model.graph.node) for name in node.output):
        g.workspace.names.take(name)
    walk, names = Walk(file, g), [value.name for value in model.graph.output]
    with suppress(UnknownInputError):
        results = walk.run(model.graph.node, names, Scope(items, opsets), exact=False)
    if walk.refusals:
        raise walk.refusals.error()
    outputs = {name: _output(walk, name, item) for name, item in zip(names, results, strict=True)}
    graph = g.build(outputs)
    for name in sorted(constants):
        if made := walk.constants.made.get(id(items[name])):
            walk.names.setdefault(made[1].name, name)
    ends = [*((t.name, items[t.name]) for t in inputs if t.size), *zip(names, results, strict=True)]
    return _with_names(graph, walk.names), [name for name, item in ends if is_unsigned(item)]


def _input(g: Builder, tensor: Tensor) -> Item:
    if not tensor.size:  # such as a cache that is still empty. TOSA has no such tensors
        return np.empty(tensor.shape, np.int64 if tensor.dtype is INT32 else tensor.dtype.numpy)
    try:
        return g.input(tensor.name, tensor.shape, tensor.dtype)
    except UnpredictableError as error:  # it is beyond the level
        raise UnsupportedError(f"the model {error.message}") from None


def _output(walk: Walk, name: str, item: Item) -> Value:
    try:
        return walk.constants.value(plain(to_bits(item)))
    except TosaError as error:
        raise UnsupportedError(f"the output {name!r} {error.message}") from None


def _with_names(graph: Graph, wanted: Mapping[str, str]) -> Graph:
    """A name that comes up twice, as in a loop that is unrolled, goes to its first tensor."""
    taken = {tensor.name for tensor in graph.tensors()}
    renames = {}
    for old, new in wanted.items():
        if new not in taken and old not in graph.main.inputs:
            renames[old] = new
            taken.add(new)
    blocks = {name: renamed(block, renames) for name, block in graph.blocks.items()}
    return Graph(blocks, graph.version)


def _inputs(values: Sequence[onnx.ValueInfoProto], shapes: Shapes) -> list[Tensor]:
    """The inputs, with every size known."""
    declared = list(map(_declared, values))
    given = {n: tuple(s) for n, s in (shapes(declared) if callable(shapes) else shapes).items()}
    if unknown := sorted(given.keys() - {tensor.name for tensor in declared}):
        raise InputError(f"there is no input {listing(unknown)}. {describe_inputs(declared)}")
    symbols: dict[str, int] = {}
    for value, tensor in zip(values, declared, strict=True):
        if (shape := given.get(tensor.name)) is not None:
            if not tensor.admits(shape):
                message = f"the input {tensor.name!r} is {tensor.type}, and cannot have the shape"
                raise InputError(f"{message} {brackets(shape)}")
            symbols.update(zip(_sizes(value), shape, strict=False))  # type: ignore[arg-type]
    symbols.pop("?", None)
    inputs = [
        tensor.with_shape(given[tensor.name])
        if tensor.name in given
        else _filled(v, tensor, symbols)
        for v, tensor in zip(values, declared, strict=True)
    ]
    if still_open := [(v, t) for v, t in zip(values, inputs, strict=True) if t.is_dynamic]:
        raise InputError(_asking_for(still_open))
    return inputs


def _declared(value: onnx.ValueInfoProto) -> Tensor:
    declared = value.type.tensor_type
    try:
        require(value.type.HasField("tensor_type"), "is not a tensor")
        own = numpy_type(declared.elem_type)
        dtype = SIGNED.get(own) or tosa_type(own)
    except UnsupportedError as error:
        raise UnsupportedError(f"the input {value.name!r} {error.message}") from None
    return Tensor(value.name, _shape(value, {}), dtype, unranked=not declared.HasField("shape"))


def _sizes(value: onnx.ValueInfoProto) -> list[int | str]:
    """Each is a number, a name such as "batch", or "?"."""
    return [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or "?"
        for size in value.type.tensor_type.shape.dim
    ]


def _shape(value: onnx.ValueInfoProto, symbols: Mapping[str, int]) -> Shape:
    return tuple(n if isinstance(n, int) else symbols.get(n, UNKNOWN_SIZE) for n in _sizes(value))


def _filled(value: onnx.ValueInfoProto, tensor: Tensor, symbols: Mapping[str, int]) -> Tensor:
    """A size that has a name is the same in every input."""
    return tensor if tensor.unranked else tensor.with_shape(_shape(value, symbols))


def _asking_for(inputs: list[tuple[onnx.ValueInfoProto, Tensor]]) -> str:
    shown = [f"{t.name!r} {'[*]' if t.unranked else brackets(_sizes(v))}" for v, t in inputs[:8]]
    first = inputs[0][1]
    example = ",".join(str(abs(size)) for size in first.shape) or "1,3"
    return (
        f"sizes are open in {', '.join(shown)}. Give them, as in --shape {first.name}={example} "
        "(`shapes=` in Python)"
    )
