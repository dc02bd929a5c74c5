"""`save` writes variables as Arm's tools do, wherever that keeps the meaning."""

import json

import numpy as np
import pytest

import tosa_ref
from tosa_ref.dtypes import INT32
from tosa_ref.formats.variables import VARIABLE_TYPES
from tosa_ref.graph import Operator
from tosa_ref.ops import OPERATORS

X = np.array([1, 2], np.float32)


def accumulator():
    b = tosa_ref.Builder()
    total = b.tosa.variable("total", [2], "fp32", [10, 20])
    b.tosa.variable_write(total, b.tosa.variable_read(total) + b.input("x", [2], "fp32"))
    return b.build({"y": b.tosa.variable_read(total)})


def reading_in_a_body():
    b = tosa_ref.Builder()
    total = b.tosa.variable("total", [2], "fp32", [10, 20])
    x = b.input("x", [2], "fp32")
    (y,) = b.tosa.cond_if(True, [x], lambda x: x + b.tosa.variable_read(total), lambda x: x)
    return b.build({"y": y})


def saved(graph):
    return tosa_ref.load(tosa_ref.to_bytes(graph))


def test_reads_and_writes_are_identities_with_their_own_tables(tmp_path):
    graph = accumulator()
    tosa_ref.save(graph, tmp_path / "graph.json")
    operators = json.loads((tmp_path / "graph.json").read_text())["regions"][0]["blocks"][0]
    assert [(o["op"], o["attribute_type"]) for o in operators["operators"]] == [
        ("IDENTITY", "VariableReadAttribute"),
        ("ADD", "AddAttribute"),
        ("IDENTITY", "VariableWriteAttribute"),
        ("IDENTITY", "VariableReadAttribute"),
    ]
    assert graph.main.operators[0].op == "VARIABLE"
    traverser = tosa_ref.SubgraphTraverser(saved(graph))
    assert [traverser.run([X])["y"].tolist() for _ in range(2)] == [[11, 22], [12, 24]]


def test_the_types_are_those_of_the_operators():
    assert {row.types[0] for row in OPERATORS["VARIABLE"].signature.types} == set(VARIABLE_TYPES)


def twice(main):
    main.operators.append(main.operators[0])


def too_late(main):
    main.operators.append(main.operators.pop(0))


def after_a_user_of_a_read(main):
    main.operators.insert(0, main.operators.pop(2))


def of_another_type(main):
    for tensor in main.tensors.values():
        tensor.dtype = INT32


def of_another_shape(main):
    main.tensors["y"].shape = (1, 2)


def not_a_variable(main):
    main.operators[-1] = Operator("VARIABLE_READ", ("x",), ("y",))


@pytest.mark.parametrize(
    ("make", "damage", "rule"),
    [
        (accumulator, twice, "variable-redeclared"),
        (accumulator, too_late, "variable-undeclared"),
        (reading_in_a_body, too_late, "variable-undeclared"),
        (accumulator, after_a_user_of_a_read, "variable-undeclared"),
        (accumulator, of_another_type, "unsupported-types"),
        (accumulator, of_another_shape, "variable-mismatch"),
        (accumulator, not_a_variable, "variable-undeclared"),
    ],
)
def test_a_faulty_graph_stays_faulty(make, damage, rule):
    graph = make()
    damage(graph.main)
    with pytest.raises(tosa_ref.TosaError) as caught:
        tosa_ref.run(saved(graph), [X])
    assert caught.value.rule == rule


@pytest.mark.parametrize("make", [accumulator, reading_in_a_body])
def test_arms_model_runs_what_we_save(arm, tmp_path, make):
    code, outputs = arm.run(make(), [X], tmp_path)
    assert (code, outputs["y"].tolist()) == (0, [11, 22])
