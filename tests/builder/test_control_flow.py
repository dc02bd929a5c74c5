import numpy as np
import pytest

import tosa_ref
from tosa_ref import Builder, IllegalGraphError, InputError

X = np.float32([1, -2, 3])


@pytest.mark.parametrize(("flag", "expected"), [(True, [2, -4, 6]), (False, [5, 5, 5])])
def test_cond(model, flag, expected):
    def build(b, flag, x, y):
        return b.cond(flag, lambda v: v + y, lambda v: [[5, 5, 5]], x)

    assert model(build, flag, X, X).tolist() == expected


def nested(b, n, x):
    """Adds x on even turns and doubles on odd ones."""

    def body(i, total):
        even = b.equal(i / 2 * 2, i)
        return i + 1, b.cond(even, lambda: total + x, lambda: total * 2)

    return b.while_loop(lambda i, _: i < n, body, 0, np.zeros(3, np.float32))


@pytest.mark.parametrize(("turns", "factor"), [(0, 0), (1, 1), (4, 6), (5, 7)])
def test_nested_bodies_use_values_from_outside(model, turns, factor):
    count, total = model(nested, np.int32(turns), X)
    assert (count, total.tolist()) == (turns, (X * factor).tolist())


def test_a_loop_of_one_value(model):
    assert (
        model(lambda b, x: b.while_loop(lambda v: v < 100, lambda v: v * 3, x), np.int32(2)) == 162
    )


def test_tosa_control_flow(model):
    def build(b, x):
        (y,) = b.tosa.while_loop([x], lambda v: b.tosa.greater(9, v), lambda v: b.tosa.add(v, x))
        return b.tosa.cond_if(b.tosa.equal(y, 10), [y], lambda v: [v, x], lambda v: [x, v])

    assert model(build, np.int32(2)) == [10, 2]


def test_a_body_may_assign_a_variable(model):
    def build(b, flag):
        state = b.variable("state", [1], "fp32", [1])

        def bump():
            b.assign(state, state + 1)
            return flag

        return [b.cond(flag, bump, lambda: flag), state]

    assert [model(build, flag)[1].item() for flag in (True, False)] == [2, 1]


def test_call(model):
    b = Builder()
    graph = b.build(nested(b, b.input("n", [], "int32"), b.input("x", [3], "fp32")))
    callee = tosa_ref.load(tosa_ref.to_bytes(graph))

    def build(b, x):
        return b.call(lambda v, k: v - k, b.call(callee, 3, b.call(callee, 4, x)[1])[1], 1.0)

    assert model(build, X).tolist() == (X * 18 - 1).tolist()


def test_a_value_cannot_leave_its_body():
    b, leaked = Builder(), []
    x = b.input("x", [3], "fp32")
    b.cond(True, lambda: leaked.append(x + 1) or x, lambda: x)
    with pytest.raises(InputError, match="outside the body that computes it"):
        b.relu(leaked[0])


def test_an_error_inside_a_function_is_left_as_it_is():
    with pytest.raises(TypeError, match="has no len"):
        Builder().cond(True, lambda: len(1), lambda: 0)


def test_nesting_stops_at_the_level():
    def nest(depth):
        return b.cond(True, lambda: nest(depth - 1), lambda: 0) if depth else b.const(1)

    b = Builder()
    assert tosa_ref.run(b.build({"y": nest(6)}), [])["y"] == 1
    with pytest.raises(IllegalGraphError, match="nested 7 deep"):
        nest(7)


def test_a_variable_may_live_in_a_body(model):
    def build(b, x):
        state = b.variable("state", [3], "fp32", [1, 1, 1])

        def body(i, _):
            b.assign(state, state + x)
            return i + 1, state

        return b.while_loop(lambda i, _: i < 3, body, 0, x)[1]

    assert model(build, X).tolist() == (1 + 3 * X).tolist()
