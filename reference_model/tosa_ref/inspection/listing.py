"""A graph as text, for `inspect --listing` and `--around`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tosa_ref.block_scaled import dequantize
from tosa_ref.errors import InputError, brackets, listing, printable
from tosa_ref.graph import Block, Graph, Operator, Tensor
from tosa_ref.ops import OPERATORS

_SHOWN_ELEMENTS = 8


def listing_lines(graph: Graph) -> Iterator[str]:
    """A line for each operator and its constants, numbered as in messages."""
    captured = {n for b in graph.blocks.values() for n in _used(b) if n not in b.tensors}
    for block in graph.blocks.values():
        constants = _constants(block)
        folded = constants.keys() & _used(block) - {*block.outputs, *captured}
        yield _heading(block)
        for position, operator in enumerate(block.operators):
            if not operator.outputs or not folded.issuperset(operator.outputs):
                yield f"  {_line(block, position, constants)}"
        yield f"  {_ending(block)}"


def neighbourhood_lines(graph: Graph, name: str, steps: int) -> Iterator[str]:
    """The operators that lead to a tensor and follow from it, in each block that has it."""
    blocks = [b for b in graph.blocks.values() if name in b.tensors or name in _used(b)]
    if not blocks:
        from difflib import get_close_matches

        near = get_close_matches(name, {tensor.name for tensor in graph.tensors()})
        advice = f"the nearest names are {listing(near)}" if near else "--listing shows the names"
        raise InputError(f"the graph has no tensor {name!r}; {advice}")
    for block in blocks:
        constants = _constants(block)
        before = _reached(block, name, steps, lambda op: (op.outputs, op.inputs))
        after = _reached(block, name, steps, lambda op: (op.inputs, op.outputs))
        yield _heading(block)
        for position in sorted(before | after):
            outputs = block.operators[position].outputs
            if name in outputs or not any(output in constants for output in outputs):
                yield f"{'>' if name in outputs else ' '} {_line(block, position, constants)}"
        shown = {name, *(out for position in after for out in block.operators[position].outputs)}
        if shown.intersection(block.outputs):
            yield f"  {_ending(block)}"


Sides = Callable[[Operator], tuple[Iterable[str], Iterable[str]]]


def _reached(block: Block, name: str, steps: int, sides: Sides) -> set[int]:
    """Positions on a walk that enters an operator by its first side, and leaves by its second."""
    entered_by: dict[str, list[int]] = {}
    for position, operator in enumerate(block.operators):
        for tensor in sides(operator)[0]:
            entered_by.setdefault(tensor, []).append(position)
    found, tensors = set[int](), {name}
    for _ in range(min(steps, len(block.operators))):
        new = {position for tensor in tensors for position in entered_by.get(tensor, ())} - found
        tensors = {tensor for position in new for tensor in sides(block.operators[position])[1]}
        found |= new
    return found


def _used(block: Block) -> set[str]:
    return {*block.outputs, *(name for operator in block.operators for name in operator.inputs)}


def _constants(block: Block) -> dict[str, Tensor]:
    names = (name for op in block.operators if not op.inputs for name in op.outputs)
    tensors = filter(None, map(block.tensors.get, names))
    return {t.name: t for t in tensors if t.value is not None and not t.variable}


def _heading(block: Block) -> str:
    return f"{printable(block.name)}({_typed(block, block.inputs)}):"


def _ending(block: Block) -> str:
    return f"return {', '.join(map(printable, block.outputs))}"


def _line(block: Block, position: int, constants: dict[str, Tensor]) -> str:
    operator = block.operators[position]
    location = printable(" ".join(operator.location.split()))
    call = f"{operator.op}({_arguments(block, operator, constants)})"
    results = _typed(block, operator.outputs)
    return f"#{position:<4} {results} = {call}" + (location and f"  # {location}")


def _typed(block: Block, names: Iterable[str]) -> str:
    types = ((printable(name), block.tensors.get(name)) for name in names)
    return ", ".join(f"{name}: {tensor.type if tensor else '?'}" for name, tensor in types)


def _arguments(block: Block, operator: Operator, constants: dict[str, Tensor]) -> str:
    outputs = (block.tensors.get(name) for name in operator.outputs)
    values = [_values(t) for t in outputs if t and t.value is not None and not operator.inputs]
    declared = OPERATORS[operator.op].attributes if operator.op in OPERATORS else {}
    given = operator.attributes
    names = [name for name in declared | given if name in given]
    attributes = [f"{name}={_attribute(given[name])}" for name in names]
    return ", ".join([*_operands(operator, constants), *values, *attributes])


def _operands(operator: Operator, constants: dict[str, Tensor]) -> Iterator[str]:
    """A constant is written out, after its role. A large one keeps its name too."""
    arguments = OPERATORS[operator.op].signature.inputs if operator.op in OPERATORS else ()
    roles = {
        i: f"{argument.name}=" for i, argument in enumerate(arguments) if not argument.variadic
    }
    for index, name in enumerate(operator.inputs):
        if tensor := constants.get(name):
            label = f"{printable(name)}: " * (tensor.size > _SHOWN_ELEMENTS)
            yield f"{roles.get(index, '')}{label}{tensor.type}{_values(tensor)}"
        else:
            yield printable(name)


def _attribute(value: Any) -> str:
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    return brackets(value) if isinstance(value, tuple) else printable(value)


@np.errstate(all="ignore")
def _values(tensor: Tensor) -> str:
    values = np.ravel(np.asarray(tensor.value))
    values = values if values.dtype.kind in "biu" else dequantize(values)
    text = "{:.6g}".format if values.dtype.kind == "f" else str
    if values.size <= _SHOWN_ELEMENTS:
        return "{" + ",".join(map(text, values.tolist())) + "}"
    return f"{{min {text(values.min())}, max {text(values.max())}, mean {values.mean():.4g}}}"
