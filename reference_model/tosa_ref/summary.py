"""What `inspect` says of a graph."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tosa_ref.errors import TosaError, brackets
from tosa_ref.graph import Block, Graph, Operator, Tensor
from tosa_ref.target import EXTENSIONS, LEVELS, PROFILES, SPECS, Need, Target
from tosa_ref.traverser import SubgraphTraverser

_SHOWN_ELEMENTS = 8


def summarise(graph: Graph) -> dict[str, Any]:
    """A description in JSON's types. That of a graph that fails validation says why."""
    blocks = graph.blocks.values()
    counts = Counter(operator.op for block in blocks for operator in block.operators)
    values = [t for block in blocks for t in block.tensors.values() if t.value is not None]
    variables = {
        t.variable: t for b in blocks for t in b.tensors.values() if t.variable is not None
    }
    return {
        "version": str(graph.version),
        "inputs": _described(graph.main, graph.main.inputs),
        "outputs": _described(graph.main, graph.main.outputs),
        "variables": [_description(t) | {"name": name} for name, t in variables.items()],
        "blocks": list(graph.blocks),
        "operators": dict(counts.most_common()),
        "constant_bytes": sum(tensor.nbytes for tensor in values),
    } | _requirements(graph)


def _described(block: Block, names: Iterable[str]) -> list[dict[str, Any]]:
    return [_description(block.tensors[name]) for name in names if name in block.tensors]


def _description(tensor: Tensor) -> dict[str, Any]:
    shape = None if tensor.unranked else list(tensor.shape)
    return {"name": tensor.name, "dtype": tensor.dtype.name, "shape": shape}


def smallest_shapes(graph: Graph) -> dict[str, tuple[int, ...]]:
    """The shapes of the inputs, with 1 for each size that is not known."""
    inputs = (graph.main.tensors.get(name) for name in graph.main.inputs)
    return {t.name: tuple(map(abs, t.shape)) for t in inputs if t and t.is_dynamic}


def _requirements(graph: Graph) -> dict[str, Any]:
    for level in LEVELS:
        try:
            target, shapes = Target(level=level), smallest_shapes(graph)
            needs = SubgraphTraverser(graph, target=target, shapes=shapes).needs
        except TosaError as error:
            problem = f"{error.label}: {error}"
        else:
            profiles, extensions = least_features(needs)
            spec = max((need.since for need in needs), default=SPECS[0])
            found = {"spec": spec, "profiles": profiles, "extensions": extensions, "level": level}
            return found | {"problem": None}
    return dict.fromkeys(("spec", "profiles", "extensions", "level")) | {"problem": problem}


def least_features(needs: Iterable[Need]) -> tuple[list[str], list[str]]:
    """The profiles and extensions that meet `needs`. Where either profile will do, it says so."""
    chosen: set[str] = set()
    for need in sorted(needs, key=lambda need: (len(need.choices), str(need))):
        best = min(need.choices, key=lambda choice: len(choice - chosen))
        # A profile that is one of several choices is added below, if nothing else has by then.
        chosen |= best if len(need.choices) == 1 else best - set(PROFILES)
    extensions = [name for name in EXTENSIONS if name in chosen]
    chosen.update(EXTENSIONS[name][0] for name in extensions if len(EXTENSIONS[name]) == 1)
    return [name for name in PROFILES if name in chosen] or [" or ".join(PROFILES)], extensions


def listing_lines(graph: Graph) -> Iterator[str]:
    """Each operator on a line of its own, numbered as in messages."""
    for block in graph.blocks.values():
        yield f"{_name(block.name)}({_typed(block, block.inputs)}):"
        for position, operator in enumerate(block.operators):
            results = _typed(block, operator.outputs)
            location = (
                f"  # {_name(' '.join(operator.location.split()))}" if operator.location else ""
            )
            call = f"{operator.op}({_arguments(block, operator)})"
            yield f"  #{position:<4} {results} = {call}{location}"
        yield f"  return {', '.join(map(_name, block.outputs))}"


def _name(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _typed(block: Block, names: Iterable[str]) -> str:
    types = ((name, block.tensors.get(name)) for name in names)
    return ", ".join(f"{_name(name)}: {tensor.type if tensor else '?'}" for name, tensor in types)


def _arguments(block: Block, operator: Operator) -> str:
    outputs = (block.tensors.get(name) for name in operator.outputs)
    constants = [_constant(t) for t in outputs if t and t.value is not None and not operator.inputs]
    attributes = [f"{name}={_attribute(value)}" for name, value in operator.attributes.items()]
    return ", ".join([*map(_name, operator.inputs), *constants, *attributes])


def _attribute(value: Any) -> str:
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    return brackets(value) if isinstance(value, tuple) else _name(str(value))


def _constant(tensor: Tensor) -> str:
    values = np.ravel(np.asarray(tensor.value, np.float64 if tensor.dtype.is_float else None))
    text = "{:.6g}".format if tensor.dtype.is_float else str
    if values.size <= _SHOWN_ELEMENTS:
        return brackets(map(text, values.tolist()))
    with np.errstate(all="ignore"):
        return f"min {text(values.min())}, max {text(values.max())}, mean {values.mean():.4g}"
