"""Tests made of a model's own layers: each operator alone, and with those that fuse with it."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_ref.conformance.diff.model import Model
from tosa_ref.conformance.diff.units import alone, units_of
from tosa_ref.conformance.generate.edges import with_edge_data
from tosa_ref.conformance.generate.fitting import with_constants
from tosa_ref.conformance.generate.recipe import check_size
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.editing import Names, with_main
from tosa_ref.errors import InputError, listing
from tosa_ref.evaluation.misfits import Misfit
from tosa_ref.evaluation.program import operator_label, shown_location
from tosa_ref.graph import Graph, Operator, Tensor
from tosa_ref.ops import OperatorTable, operator_names, operator_table
from tosa_ref.ops.data_layout import Pad
from tosa_ref.ops.families import Elementwise
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.rescale import Rescale
from tosa_ref.target import Need, Target

_MOST_NAMED = 4  # operators in a test's name


class LayerTest(NamedTuple):
    path: str
    ops: tuple[str, ...]
    needs: tuple[Need, ...]
    layer: TestCase  # on the model's activations
    settings: Settings  # with the model's custom operators
    has_edges: bool = False
    rule: str = ""  # none is negative

    @property
    def name(self) -> str:
        return self.path.partition("/")[2]

    @property
    def op(self) -> str:
        """The operator under test. A fused layer has none."""
        return self.ops[0] if len(self.ops) == 1 else ""

    def case(self, seed: int, attempt: int = 0) -> TestCase:
        if not self.has_edges:
            return self.layer
        return with_edge_data(self.layer, Draw(seed, self.name + "+" * attempt), self.settings)


class LayerPlan(NamedTuple):
    tests: list[LayerTest]
    left_out: list[Misfit]  # one of each layer that is outside the target


def plan_layers(
    models: Mapping[str, TestCase],
    *,
    ops: Iterable[str] = (),
    size: str = "standard",
    target: Target | None = None,
    operators: OperatorTable | None = None,
) -> LayerPlan:
    """The tests of models, each of which has a name and inputs. `smoke` has no edge data."""
    check_size(size)
    settings = Settings(operators=operators or operator_table())
    wanted, (tests, left_out) = set(operator_names(ops)), LayerPlan([], [])
    for path, own_ops, layer in _distinct_layers(models, settings):
        if wanted and wanted.isdisjoint(own_ops):
            continue
        traverser = settings.traverser(layer.graph)
        if misfits := traverser.misfits(target) if target else []:
            left_out.append(misfits[-1])  # the first may be of a constant
            continue
        needs = tuple(traverser.needs)
        tests.append(LayerTest(f"{path}_activations", own_ops, needs, layer, settings))
        if layer.inputs and size != "smoke":
            tests.append(
                LayerTest(f"{path}_edges", own_ops, needs, layer, settings, has_edges=True)
            )
    if left_out and not tests:
        raise InputError(f"no layer fits the target: {left_out[0].error()}")
    if not tests:
        raise InputError(f"no layer has {listing(sorted(wanted)) if wanted else 'an operator'}")
    return LayerPlan(sorted(tests, key=lambda test: test.path), left_out)


def _distinct_layers(
    models: Mapping[str, TestCase], settings: Settings
) -> Iterable[tuple[str, tuple[str, ...], TestCase]]:
    """Each layer, after its path and its operators. Its `tag` names every place that it is in."""
    folders, distinct = Names(), dict[bytes, tuple[str, tuple[str, ...], TestCase]]()
    for name, test in models.items():
        folder = folders.fresh(re.sub(r"[^a-z0-9]+", "_", name.lower())[:40] or "model")
        model = Model(test, settings)
        for positions, layer in _layers(model):
            if (key := _fingerprint(layer.graph)) not in distinct:
                ops = tuple(model.nodes[position].op for position in positions)
                layer = replace(_located(layer, model, positions, folder), fields={"tag": []})
                distinct[key] = f"{folder}/{_stem(positions[0], ops)}", ops, layer
            places = (f"{name}: {operator_label(model.block, p)}" for p in positions)
            distinct[key][2].fields["tag"].extend(places)
    return distinct.values()


def _layers(model: Model) -> Iterator[tuple[list[int], TestCase]]:
    """What the model computes from constants alone is a constant to the layer that reads it."""
    program, constants = model.program, _from_constants(model)
    seen = [name for name in model.computed if program.tensors[name].variable is None]
    values = model.settings.traverser(model.graph).run(model.inputs, keep=seen)
    singles = list(units_of(model, lambda _: True))
    known = {tuple(unit.positions) for unit in singles}
    fused = (
        u for u in units_of(model, _is_stored(model, constants)) if (*u.positions,) not in known
    )
    for unit in sorted([*singles, *fused], key=lambda unit: unit.positions):
        if unit.results:
            layer = alone(model, [unit], values)
            yield (
                unit.positions,
                with_constants(layer, filter(constants.__contains__, layer.inputs)),
            )


def _from_constants(model: Model) -> set[str]:
    names = set[str]()
    for node in model.nodes.values():
        if not node.has_effects and all(
            t.value is not None or t.name in names for t in node.inputs
        ):
            names.update(tensor.name for tensor in node.outputs if tensor.variable is None)
    return names


def _is_stored(model: Model, constants: set[str]) -> Callable[[Tensor], bool]:
    """Whether a compiler would keep a tensor in memory, and not fuse the operators on its sides."""
    readers = Counter(name for p in model.nodes for name in {t.name for t in model.operands(p)})
    producers = {t.name: node for node in model.nodes.values() for t in node.outputs}
    fused = {
        tensor.name
        for node in model.nodes.values()
        for tensor in node.inputs
        if tensor.name in producers and _fuses(producers[tensor.name], tensor, node)
    }
    fused -= {*constants, *model.outputs, *(name for name, n in readers.items() if n > 1)}
    return lambda tensor: tensor.name not in fused


def _fuses(producer: GraphNode, between: Tensor, reader: GraphNode) -> bool:
    """A window takes in the PAD before it, and any operator the elementwise steps after it.

    A quantised layer ends in a narrow type, so to widen that again starts another.
    """
    if isinstance(producer, Pad):
        return "pad" in reader.attributes and between is reader.inputs[0]
    if producer.has_effects or not isinstance(reader, Elementwise | Rescale):
        return False
    return not (between.dtype.is_integer and between.dtype.bits < reader.out_t.bits)


def _fingerprint(graph: Graph) -> bytes:
    """The same for graphs that differ only in names, and in how they share constants."""
    digest, numbers = hashlib.blake2b(), dict[str, int]()
    for block in graph.blocks.values():
        for operator in (op for op in block.operators if op.inputs):
            digest.update(repr((operator.op, sorted(operator.attributes.items()))).encode())
            for name in (*operator.inputs, *operator.outputs):
                tensor = block.tensors.get(name)
                role = tensor and tensor.type, name in block.inputs, name in block.outputs
                digest.update(repr(role).encode())
                if tensor and tensor.value is not None:
                    digest.update(np.ascontiguousarray(tensor.value).tobytes())
                else:
                    digest.update(b"#%d" % numbers.setdefault(name, len(numbers)))
    return digest.digest()


def _located(layer: TestCase, model: Model, positions: Iterable[int], folder: str) -> TestCase:
    """With each operator's place in the model as its location, which messages show."""
    origins = {model.nodes[position].operator.outputs: position for position in positions}

    def placed(op: Operator) -> Operator:
        location = f"{folder} #{origins[op.outputs]} {shown_location(op)}"
        return replace(op, location=location.strip(), position="")

    main = layer.graph.main
    operators = [placed(op) if op.outputs in origins else op for op in main.operators]
    return replace(layer, graph=with_main(layer.graph, replace(main, operators=operators)))


def _stem(position: int, ops: tuple[str, ...]) -> str:
    more = f"_and_{len(ops) - _MOST_NAMED}_more" * (len(ops) > _MOST_NAMED)
    return f"{position:04}_{'_'.join(ops[:_MOST_NAMED]).lower()}{more}"
