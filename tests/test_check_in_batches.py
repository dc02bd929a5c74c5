import numpy as np
import pytest

import tosa_ref
from tools.check_in_batches import batches, check_batch
from tosa_ref.conformance.backends import parse_backend
from tosa_ref.conformance.check.results import State
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import INT32
from tosa_ref.graph import MAIN, Block, Graph, Operator, Tensor

OPS = "ADD", "BITWISE_AND", "BITWISE_OR", "BITWISE_XOR", "SUB"


@pytest.fixture
def suite(tmp_path):
    """A test of each operator. They all give their tensors the same names."""
    for index, op in enumerate(OPS):
        tensors = {name: Tensor(name, (2,), INT32) for name in "aby"}
        main = Block(MAIN, [Operator(op, ("a", "b"), ("y",))], tensors, ("a", "b"), ("y",))
        inputs = [np.int32([index, 7]), np.int32([5, 9])]
        TestCase.of(Graph({MAIN: main}), inputs).write(tmp_path / op)
    return tmp_path


def right(graph, inputs):
    return tosa_ref.run(graph, inputs)


def failures(suite, function):
    backend = parse_backend(function)
    groups = batches(find_tests(suite), backend, 5)
    results = [result for batch in groups for result in check_batch(batch, backend, 10)]
    assert sorted(result.name for result in results) == list(OPS)
    return {result.name: result.cause for result in results if result.state is not State.PASSED}


def test_a_right_backend_runs_once(suite):
    sizes = []

    def backend(graph, inputs):
        sizes.append(len(graph.main.operators))
        return right(graph, inputs)

    assert failures(suite, backend) == {}
    assert sizes == [5]


def test_only_the_wrong_test_of_a_batch_fails(suite):
    def backend(graph, inputs):
        for operator in graph.operators():
            operator.op = operator.op.replace("SUB", "ADD")
        return right(graph, inputs)

    assert failures(suite, backend) == {"SUB": "wrong values"}


def test_a_crash_is_blamed_on_its_test(suite):
    def backend(graph, inputs):
        assert all(operator.op != "BITWISE_OR" for operator in graph.operators())
        return right(graph, inputs)

    assert failures(suite, backend) == {"BITWISE_OR": "crashed"}


def test_a_fault_that_needs_the_batch_still_fails(suite):
    def backend(graph, inputs):
        if len(graph.main.operators) > 1:
            next(each for each in graph.operators() if each.op == "SUB").op = "ADD"
        return right(graph, inputs)

    assert failures(suite, backend) == {"SUB": "wrong values, only in its batch"}
