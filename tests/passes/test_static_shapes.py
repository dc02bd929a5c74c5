import numpy as np
import pytest

import tosa_ref
from tests.raw_graphs import graph, op, tensor
from tosa_ref import IllegalGraphError, Target
from tosa_ref.passes.static_shapes import static_shapes


def asserting(length, inputs):
    """ABS of x, after asserting that it has the length `length`."""
    tensors = [tensor(name, shape=(-1,)) for name in "xy"]
    tensors += [tensor("n", "shape", (1,)), tensor("length", "shape", (1,), length)]
    operators = [
        op("DIM", "x", "n", axis=0),
        op("ASSERT_EQUAL_SHAPE", "n length", "", allow_broadcast=False),
        op("ABS", "x", "y"),
    ]
    return graph(tensors, operators, inputs, "y")


def test_a_proved_assertion_goes():
    static = static_shapes(asserting([2], "x"), {"x": (2,)})
    assert [operator.op for operator in static.main.operators] == ["ABS"]
    assert tosa_ref.run(static, [[-1, 2]], target=Target("1.0"))["y"].tolist() == [1, 2]


def test_a_false_assertion_is_reported():
    with pytest.raises(IllegalGraphError, match="shapes-differ"):
        static_shapes(asserting([2], "x"), {"x": (3,)})


def test_an_assertion_on_an_input_stays():
    static = static_shapes(asserting(None, "x length"), {"x": (2,)})
    assert tosa_ref.run(static, [[-1, 2], np.array([2])])["y"].tolist() == [1, 2]
    with pytest.raises(IllegalGraphError, match="shapes-differ"):
        tosa_ref.run(static, [[-1, 2], np.array([3])])
