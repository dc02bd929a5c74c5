"""How often `compare` names a damaged layer first.

    python -m benchmarks.damaged_layers FLOAT_TEST INT8_TEST [FLOAT_TEST INT8_TEST ...]

Each convolution of the int8 graph is damaged in turn, in each of the ways below. The inputs are
those of the float test.
"""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np

import tosa_ref
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.editing import Names, add_tensor, constant
from tosa_ref.formats.desc import descriptor_path, read_descriptor
from tosa_ref.graph import Graph, Operator, Tensor


def convolutions(graph: Graph) -> list[int]:
    return [i for i, op in enumerate(graph.main.operators) if op.op.endswith("CONV2D")]


def _readers(graph: Graph, op: Operator) -> list[Operator]:
    return [other for other in graph.main.operators if op.outputs[0] in other.inputs]


def _value(graph: Graph, name: str) -> np.ndarray:
    """Of a constant, which may have been reshaped or transposed."""
    traverser = tosa_ref.SubgraphTraverser(graph)
    return traverser.run(traverser.random_inputs(0), keep=[name])[name]


def _change(graph: Graph, op: Operator, position: int, change) -> None:
    """The new constant's operator goes last, so that no other's position changes."""
    old = graph.main.tensors[op.inputs[position]]
    value = _value(graph, old.name) if old.value is None else old.value
    new = constant(Names(graph).fresh(old.name), change(value.astype(np.int64)), old.dtype)
    graph.main.operators.append(Operator("CONST", (), (add_tensor(graph.main, new).name,)))
    op.inputs = (*op.inputs[:position], new.name, *op.inputs[position + 1 :])


def weights_rounded(graph: Graph, conv: Operator) -> None:
    """To 3 bits."""
    _change(graph, conv, 1, lambda w: np.rint(w / 32).clip(-4, 3) * 32)


def weights_truncated(graph: Graph, conv: Operator) -> None:
    """To 3 bits."""
    _change(graph, conv, 1, lambda w: w >> 5 << 5)


def range_clamped(graph: Graph, conv: Operator) -> None:
    """To a quarter, around the zero point."""
    (rescale,) = _readers(graph, conv)
    result, zero = graph.main.tensors[rescale.outputs[0]], _value(graph, rescale.inputs[4]).item()
    wide = add_tensor(graph.main, Tensor(Names(graph).fresh("wide"), result.shape, result.dtype))
    limits = {"min_val": zero - (zero + 128) // 4, "max_val": zero + (127 - zero) // 4}
    rescale.outputs = (wide.name,)
    attributes = limits | {"nan_mode": "PROPAGATE"}
    graph.main.operators.append(Operator("CLAMP", (wide.name,), (result.name,), attributes))


def multiplier_wrong(graph: Graph, conv: Operator) -> None:
    """Four times too large, and the later layers do not know."""
    _change(graph, *_readers(graph, conv), 2, lambda shift: shift - 2)


def range_miscalibrated(graph: Graph, conv: Operator) -> None:
    """A scale that is a quarter of the right one, and the later layers read it at that scale."""
    multiplier_wrong(graph, conv)
    waiting = _readers(graph, *_readers(graph, conv))
    for op in waiting:
        if op.op == "RESCALE":
            _change(graph, op, 2, lambda shift: np.minimum(shift + 2, 62))
            continue
        if op.op.endswith("CONV2D"):
            _change(graph, op, 2, lambda bias: (bias * 4).clip(-(1 << 30), 1 << 30))
        waiting += _readers(graph, op)


DAMAGE = weights_rounded, weights_truncated, range_clamped, range_miscalibrated, multiplier_wrong


def damaged(graph: Graph, position: int, damage) -> Graph:
    graph = deepcopy(graph)
    damage(graph, graph.main.operators[position])
    return graph


def misses(reference: Graph, graph: Graph, inputs, damage) -> list[str]:
    """For each convolution that is not named first when it is damaged, what is."""
    found = []
    for position in convolutions(graph):
        worst = tosa_ref.compare(reference, damaged(graph, position, damage), inputs).worst
        if position not in worst[0].positions:
            own = [f"{layer.own_snr:.1f} dB" for layer in worst if position in layer.positions]
            found.append(f"#{position} {own}: {worst[0].label} has {worst[0].own_snr:.1f} dB")
    return found


def main(folders: list[str]) -> None:
    for names in zip(folders[::2], folders[1::2], strict=True):
        a, b = (TestCase.read(read_descriptor(descriptor_path(Path(name)))) for name in names)
        whole, count = tosa_ref.compare(a.graph, b.graph, a.inputs), len(convolutions(b.graph))
        print(f"{names[1]}: {whole.products[0]} of {count} matched. {whole.headline}")
        for damage in DAMAGE:
            missed = misses(a.graph, b.graph, a.inputs, damage)
            print(f"  {damage.__name__}: {count - len(missed)} of {count}", *missed, sep="\n    ")


if __name__ == "__main__":
    main(sys.argv[1:])
