import numpy as np

import tosa_ref
from tests.passes.random_graphs import capturing_graph, ops
from tosa_ref import Block, Builder, Operator, Tensor
from tosa_ref.passes.dead_code import remove_dead_code


def test_unused_operators_go_but_inputs_and_effects_stay():
    b = Builder()
    x, unused = b.input("x", (2,), "fp32"), b.input("unused", (2,), "fp32")
    b.tosa.tanh(b.tosa.add(unused, [1.0, 2.0]))
    b.tosa.custom([b.tosa.floor(x)], [((2,), "fp32")], operator_name="log")
    b.assign(b.variable("state", (2,), "fp32"), b.tosa.ceil(x))
    result = remove_dead_code(b.build({"y": b.tosa.abs(x)}))
    assert [op.op for op in result.main.operators] == ["FLOOR", "CUSTOM", "CEIL", "IDENTITY", "ABS"]
    assert result.main.inputs == ("x", "unused")
    assert not any(tensor.value is not None for tensor in result.main.tensors.values())


def test_a_tensor_lives_only_while_a_live_operator_captures_it():
    graph = capturing_graph()
    assert ops(remove_dead_code(graph)) == ["ABS", "TRANSPOSE", "NEGATE", "COND_IF"]
    for body in list(graph.blocks.values())[1:]:
        body.operators[0].inputs = "t", "t"
        body.tensors["dead"] = body.tensors[body.outputs[0]].with_shape((3, 2))
        body.operators.append(Operator("ABS", ("k",), ("dead",)))
    assert ops(remove_dead_code(graph)) == ["ABS", "TRANSPOSE", "COND_IF"]


def test_a_block_that_never_runs_goes_unless_it_has_a_variable():
    b = Builder()
    state = b.variable("state", (1,), "fp32")
    graph = b.build({"y": b.tosa.abs(state)})
    initial = Tensor("state", (1,), state.dtype, np.float32([-3]), "state")
    graph.blocks |= {"spare": Block("spare"), "init": Block("init", tensors={"state": initial})}
    result = remove_dead_code(graph)
    assert list(result.blocks) == ["main", "init"]
    assert tosa_ref.run(result)["y"].tolist() == [3]
