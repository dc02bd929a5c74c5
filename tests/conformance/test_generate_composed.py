"""The tests of chains, constants and sizes have what their names say, for any seed."""

import io
import itertools
import json
from collections import defaultdict

import numpy as np
import pytest

import tosa_ref
from tosa_ref.conformance.generate import plan
from tosa_ref.conformance.generate.composed import ComposedTest
from tosa_ref.conformance.generate.files import files_of
from tosa_ref.conformance.operands.call import Call
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.feeders import fed_by
from tosa_ref.conformance.operands.fusion import LAYERS
from tosa_ref.conformance.operands.network import Network
from tosa_ref.conformance.operands.parts import offered_by
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.dtypes import FP32, INT8
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.graph import Tensor
from tosa_ref.target import PROFILES, Target

STANDARD = plan()
COMPOSED = {test.name: test for test in STANDARD if isinstance(test, ComposedTest)}


def case_of(name, seed=0):
    with evaluating():
        return COMPOSED[name].case(seed)


def test_names_are_distinct_and_suit_any_file_system():
    assert len({test.name.lower() for test in STANDARD}) == len(STANDARD)
    assert all(name.replace("-", "_").isidentifier() and len(name) < 90 for name in COMPOSED)


def test_any_operator_feeds_any_other_in_an_integer_and_a_float_type():
    wide, narrow = {"ABS", "ADD", "MAXIMUM"}, {"CLAMP", "MAX_POOL2D"}  # int32, or int8 and int16
    both = wide | narrow | {"CAST", "CONCAT", "PAD", "REDUCE_MAX", "SELECT", "TRANSPOSE"}
    profiles = defaultdict(set)
    for test in COMPOSED.values():
        if test.scenario == "pair":
            profiles[test.ops].add("fp" if "_fp" in test.name.partition("_then_")[0] else "int")
    lacking = {(a, b) for a in both for b in both if profiles[a, b] != {"int", "fp"}}
    assert lacking == {pair for a in wide for b in narrow for pair in ((a, b), (b, a))}


@pytest.mark.parametrize("seed", [3, 4])
def test_a_sample_is_legal_with_what_it_needs_and_has_its_operators_in_a_row(seed):
    for name, test in list(COMPOSED.items())[seed::50]:
        case = case_of(name, seed)
        profiles = test.features & {*PROFILES}
        for own in [profiles] if profiles else [["PRO-INT"], ["PRO-FP"]]:
            target = Target("1.0", own, test.features - profiles)
            tosa_ref.run(case.graph, case.inputs, target=target)
        main = case.graph.main
        operators = [operator for operator in main.operators if operator.inputs]
        present = {operator.op for operator in operators}
        if test.scenario in ("fusion", "stripes"):  # its networks may have any other operator
            assert present >= {*test.ops}, name
        else:
            assert {*test.essential_ops} <= present <= {*test.ops}, name
        if test.scenario == "pair":
            inner = {op.outputs[0] for op in operators if op.op == test.ops[0]} - {*main.outputs}
            assert any(inner & {*op.inputs} for op in operators if op.op == test.ops[1]), name


def test_an_operator_selects_the_chains_that_have_it_and_the_target_leaves_them_alike():
    chosen = {test.name: test for test in plan(ops=["CLZ"], profiles=["PRO-INT"])}
    expected = {n for n, t in COMPOSED.items() if "CLZ" in t.ops and t.features <= {"PRO-INT"}}
    assert chosen.keys() & COMPOSED.keys() == expected > {"add_int32_then_clz"}
    name = "add_int32_then_clz"
    assert files_of(chosen[name], 0)["test.tosa"] == files_of(COMPOSED[name], 0)["test.tosa"]


def test_standard_is_no_larger_than_arms_suite():
    assert len(STANDARD) <= 14_082


def test_smoke_has_a_few_of_each_kind():
    kinds = [test.scenario for test in plan(size="smoke") if isinstance(test, ComposedTest)]
    assert [kinds.count(kind) for kind in ("pair", "idiom", "constants", "sizes")] == [3, 3, 2, 2]


def test_an_axis_passes_each_width():
    graph = case_of("reduce_max_fp32_long_input_axis_-2").graph
    sizes = sorted(tensor.shape[-2] for tensor in graph.inputs)
    assert [size.bit_length() - 1 for size in sizes] == [3, 4, 5, 6, 7, 8]


def test_a_striped_test_has_several_windows_on_one_large_image():
    graph = case_of("striped_depthwise_conv2d_int8").graph
    windows = [op for op in graph.main.operators if op.op == "DEPTHWISE_CONV2D"]
    assert max(tensor.size for tensor in graph.inputs) > 300_000
    assert len({(op.attributes["pad"], op.attributes["stride"]) for op in windows}) > 3


def producers(main):
    return {name: operator for operator in main.operators for name in operator.outputs}


def test_a_fusion_has_results_for_each_operand_and_readers_after_it():
    main = case_of("fused_matmul_fp32_0").graph.main
    given_by = producers(main)
    products = [op for op in main.operators if op.op == "MATMUL"]
    for position in 0, 1:
        before = {given_by[name].op for op in products if (name := op.inputs[position]) in given_by}
        assert before > {"TRANSPOSE", "RESHAPE", "CONST"}
    results = {op.outputs[0] for op in products}
    assert {op.op for op in main.operators if results & {*op.inputs}} >= {"ADD", "MUL", "CLAMP"}


def layer_on(name, data, dtype, seed):
    """The sketch that has the layer, and its result; which is None if it could not be drawn."""
    target, results = Target("1.0", PROFILES), [None]
    net = Network(offered_by(target), Sketch(Draw(seed, name), target), dtype)
    x = Item(data.astype(dtype.numpy), dtype, is_input=True)
    with evaluating():
        net.sketch.attempt(lambda: results.append(LAYERS[name].add(net, x)))
    return net.sketch, results[-1]


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_can_be_drawn_and_has_its_operator(name):
    data = np.arange(-48, 48).reshape(1, 4, 4, 6)
    for dtype in [INT8] if name in ("rescale", "quantise", "dequantise") else [INT8, FP32]:
        sketches = (layer_on(name, data, dtype, seed) for seed in range(40))
        ops = ({step.call.op for step in sketch.steps} for sketch, y in sketches if y)
        assert any(LAYERS[name].op in each for each in ops)


@pytest.mark.parametrize(
    "name", ["unsqueeze", "flatten", "unflatten", "rearrange", "unstack", "chunk", "roll"]
)
def test_a_view_keeps_each_value_once(name):
    data = np.arange(96).reshape(2, 4, 12)
    for seed in range(10):
        _, y = layer_on(name, data, INT8, seed)
        assert sorted(y.data.flat) == list(range(96))


@pytest.mark.parametrize("name", ["RESHAPE", "TRANSPOSE", "SLICE", "CONCAT"])
def test_a_feeder_that_moves_data_gives_the_operand_that_it_replaces(name):
    target, data = Target("1.0", ["PRO-INT"]), np.arange(24, dtype=np.int8).reshape(2, 3, 4)
    for seed in range(10):
        leaf = Item(data, INT8, is_input=True)
        result = fed_by(offered_by(target), [name], Sketch(Draw(seed, ""), target), leaf)
        assert result.step.call.op == name and np.array_equal(result.data, data)


def test_a_web_reads_a_result_again_after_other_operators():
    operators = [op for op in case_of("web_abs_int").graph.main.operators if op.inputs]
    assert any(
        {*first.outputs} & {*second.inputs} & {*later.inputs}
        for index, (first, second) in enumerate(itertools.pairwise(operators))
        for later in operators[index + 3 :]
    )


def test_an_integer_sum_gets_past_32_bits():
    case = case_of("conv2d_int16_int8_int48_extreme_values")
    results = tosa_ref.run(case.graph, case.inputs).values()
    assert max(np.abs(result).max() for result in results) > 1 << 31


def test_only_what_one_rule_can_judge_has_compliance_metadata():
    def has_metadata(name):
        return "meta" in json.loads(b"".join(files_of(COMPOSED[name], 0)["desc.json"]))

    assert has_metadata("conv2d_int32_then_rescale") and has_metadata("abs_fp32_then_exp")
    assert not has_metadata("softmax_fp32")


def test_data_with_which_a_constant_output_would_pass_is_drawn_again():
    """EXP of -100 is subnormal, and so may be 0."""
    values = iter([-100, -101, -10, -20])

    def part(sketch, _):
        x = Item(np.float32([next(values)]), FP32, is_input=True)
        return sketch.add(Call("EXP", (), {}, (Tensor("", (1,), FP32),)), [x])

    test = COMPOSED["exp_fp32_long_axes"]._replace(draw_parts=lambda _: iter([(part, None)]))
    assert np.load(io.BytesIO(b"".join(files_of(test, 0)["input_0.npy"]))) == [-10]
