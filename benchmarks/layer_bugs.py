"""Whether the suite that is made from a model catches a bug planted in any one of its operators.

python -m benchmarks.layer_bugs FOLDER_WITH_DESC_JSON
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.planted_bugs.planting import Bug
from benchmarks.planted_bugs.scoring import score
from tosa_ref import SubgraphTraverser
from tosa_ref.conformance.generate import plan_layers, write_suite
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.formats.desc import DESCRIPTOR, read_descriptor


def traits(node):
    """All that a backend can know a layer by. Names are not among it."""
    operands = [(t.type, None if t.value is None else t.value.tobytes()) for t in node.inputs]
    return node.op, node.operator.attributes, operands, [t.type for t in node.outputs]


def is_layer(node, layer):
    """What the model computes from constants may be a constant in a test."""
    own, wanted = traits(node), traits(layer)
    pairs = zip(own[2], wanted[2], strict=False)
    operands = [(a[0], b[1] and a[1]) for a, b in pairs]
    return (*own[:2], operands, own[3]) == wanted


def bug_in(position, layer):
    """The last element of its result is off: by one, or a float by a hundredth of the largest."""

    def hook(node, operands, _):
        results = node.run(operands)
        if node.op == layer.op and is_layer(node, layer):
            results[0] = wrong = results[0].copy()
            if node.out_t.is_float:
                wrong.flat[-1] += np.abs(wrong).max() / 100
            else:
                wrong.flat[-1] ^= True
        return results

    def backend(graph, inputs):
        return SubgraphTraverser(graph).run(inputs, hook=hook)

    return Bug(f"{layer.op} #{position}", "", backend, (frozenset([layer.op]),))


def missed_layers(model, folder):
    """How many operators the model has, and those whose bug no test catches."""
    steps = SubgraphTraverser(model.graph).program.steps
    bugs = [bug_in(step.position, step.node) for step in steps]
    write_suite(folder, plan_layers({"model": model}).tests)
    return len(bugs), [name for name, tests in score(folder, bugs)[1].items() if not tests]


def main(test):
    with tempfile.TemporaryDirectory() as folder:
        model = TestCase.read(read_descriptor(Path(test, DESCRIPTOR)))
        count, missed = missed_layers(model, Path(folder))
    print(f"caught in {count - len(missed)} of {count} operators", *missed, sep="\n  missed ")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
