import json

import numpy as np
import pytest

import tosa_ref
from benchmarks.verdicts.right_backends import keeps_fp16_in_fp32, retyped
from tests.conformance import planted
from tests.conformance.planted import giving, network, nudge, with_bug
from tosa_ref.conformance.diff import Ruling, diff, diff_dump
from tosa_ref.conformance.diff.narrowing import minimal
from tosa_ref.conformance.judge import verify
from tosa_ref.dtypes import FP16, FP32
from tosa_ref.errors import UnpredictableError
from tosa_ref.evaluation.file_run import intermediates
from tosa_ref.formats.desc import read_descriptor
from tosa_ref.passes.extract import expose


def results_of(finding):
    return [name for site in finding.sites for name in site.outputs]


def faults(report):
    return [(finding.ruling, *results_of(finding)) for finding in report.faults]


def fails(finding, backend):
    return not verify(
        finding.test.graph, finding.test.inputs, backend(finding.test.graph, finding.test.inputs)
    )


@pytest.mark.parametrize("dtype", ["int8", "int16", "fp32", "fp16", "bf16"])
def test_a_correct_backend_conforms(dtype):
    report = diff(*network(dtype), planted.correct)
    assert report.exit_code == 0
    assert [f.ruling for f in report.findings] == [Ruling.CONFORMS] * (9 if "int" in dtype else 12)


@pytest.mark.parametrize("dtype", ["int8", "fp32"])
def test_a_bug_in_any_one_operator_is_named_and_nothing_else_is(dtype):
    graph, inputs = network(dtype)
    for index, operator in enumerate(graph.main.operators):
        if operator.inputs:
            backend = with_bug(operator.op, nudge, giving(operator.outputs[0]))
            report = diff(graph, inputs, backend)
            assert faults(report) == [(Ruling.VIOLATES, operator.outputs[0])]
            assert (report.faults[0].sites[0].index, report.exit_code) == (index, 2)
            assert fails(report.reproducers[0], backend)


@pytest.mark.parametrize(("damage", "cause"), [(np.ravel, "shape"), (np.float64, "type")])
def test_an_output_with_no_bound_still_needs_its_shape_and_type(damage, cause):
    def backend(graph, inputs):
        results = planted.correct(graph, inputs)
        unchanged = len(graph.main.operators) > len(results)
        return {name: damage(value) if unchanged else value for name, value in results.items()}

    b = tosa_ref.Builder()
    model = b.build({"y": b.tosa.exp(b.tosa.exp(b.input("x", (2, 3), "fp32")))})
    report = diff(model, [np.ones((2, 3), np.float32)], backend)
    assert report.exit_code == 2 and report.faults[0].judgements[0].cause == cause


def test_later_violators_follow_the_first():
    report = diff(*network("int8"), planted.wrong_clamp)
    assert faults(report) == [(Ruling.VIOLATES, f"clamp{layer}") for layer in range(3)]
    assert [step["conforms"] for step in report.steps] == [True, True, False] * 3
    json.dumps(report.to_json(), allow_nan=False)


def test_higher_precision_is_cleared_by_running_alone():
    report = diff(*network("fp16"), keeps_fp16_in_fp32)
    assert report.conforms
    assert report.ruled(Ruling.CLEARED)


def test_a_suspect_that_cannot_run_alone_is_judged_with_room_for_extra_precision():
    backend = planted.refusing(
        lambda graph: "x" not in graph.main.inputs, with_bug("MUL", nudge, giving("mul1"))
    )
    report = diff(*network("fp32"), backend)
    assert (faults(report), report.exit_code) == ([(Ruling.VIOLATES, "mul1")], 2)
    backend = planted.refusing(lambda graph: "x" not in graph.main.inputs, keeps_fp16_in_fp32)
    report = diff(*network("fp16"), backend)
    assert report.conforms and report.ruled(Ruling.CLEARED)


def test_a_fusion_bug_is_narrowed_to_its_two_operators():
    report = diff(*network("int8"), planted.wrong_fusion)
    assert all(finding.ruling is Ruling.CONFORMS for finding in report.findings)
    assert [site.op for site in report.whole.sites] == ["RESCALE", "CLAMP"]
    assert report.exit_code == 2
    assert fails(report.reproducers[0], planted.wrong_fusion)


def test_an_integer_fusion_bug_is_found_behind_inexact_operators():
    b = tosa_ref.Builder()
    sums = b.tosa.cast(b.tosa.exp(b.input("x", (8,), "fp32")) * 9, dtype="int8")
    y = b.tosa.clamp(b.rescale(sums, 0.5), min_val=0, max_val=99)
    graph = b.build([b.tosa.exp(b.tosa.cast(y, dtype="fp32"))])
    report = diff(graph, [np.linspace(0, 1, 8)], planted.wrong_fusion)
    assert [site.op for site in report.whole.sites] == ["RESCALE", "CLAMP"]


def test_a_fault_that_needs_its_neighbour_gets_it_in_the_reproducer():
    backend = with_bug("CLAMP", nudge, planted.after("RESCALE", fused=False))
    report = diff(*network("int8"), backend)
    assert "conforms alone" in report.faults[0].note
    assert [site.op for site in report.reproducers[0].sites] == ["RESCALE", "CLAMP"]
    assert fails(report.reproducers[0], backend)


def loses_a_copied_output(graph, inputs):
    results = planted.correct(graph, inputs)
    for op in graph.main.operators:
        if op.op == "IDENTITY" and {*op.inputs, *op.outputs} <= results.keys():
            results[op.inputs[0]] = np.zeros_like(results[op.inputs[0]])
    return results


def test_a_fault_that_needs_a_later_operator_and_both_results_is_narrowed_to_the_two():
    b = tosa_ref.Builder()
    x = b.input("x", (4,), "int32")
    graph = b.build([b.tosa.bitwise_not(b.tosa.identity(b.tosa.abs(x + 1)))])
    report = diff(graph, [[-5, 2, 7, -9]], loses_a_copied_output)
    assert [site.op for site in report.reproducers[0].sites] == ["ABS", "IDENTITY"]
    assert fails(report.reproducers[0], loses_a_copied_output)


def test_a_fault_that_needs_the_whole_exposed_model_is_saved_with_it():
    def backend(graph, inputs):
        right = len(graph.main.outputs) < 9
        return (planted.correct if right else planted.wrong_clamp)(graph, inputs)

    report = diff(*network("int8"), backend)
    assert report.reproducers[0].needs_context
    assert fails(report.reproducers[0], backend)


def test_many_faults_that_need_their_neighbours_do_not_each_keep_the_model():
    backend = with_bug("CLAMP", nudge, planted.after("RESCALE", fused=False))
    findings = diff(*network("int8"), backend).findings
    assert [bool(f.test) for f in findings if f.needs_context] == [True, False, False]


def test_control_flow_that_fails_only_after_its_neighbour_is_named():
    b = tosa_ref.Builder()
    x = b.input("x", (1,), "int32")
    graph = b.build([b.cond(x > 1, lambda v: v * 3, lambda v: v + 1, x)])
    backend = with_bug("COND_IF", nudge, planted.after("GREATER", fused=False))
    report = diff(graph, [[2]], backend)
    assert (report.faults[0].sites[0].op, report.exit_code) == ("COND_IF", 2)
    assert fails(report.reproducers[0], backend)


def test_a_float_fusion_bug_is_narrowed_to_its_two_operators():
    backend = with_bug("EXP", lambda v: v * 2, planted.after("CONV2D"))
    report = diff(*network("fp32"), backend)
    (distance,) = report.distances
    assert distance.errors["exposed"] < 1e-4 < 0.1 < distance.errors["unchanged"]
    assert faults(report) == [(Ruling.VIOLATES, "conv0", "exp0")]


def test_a_type_that_cannot_be_output_is_read_through_a_cast():
    backend = planted.cannot_output("bf16", with_bug("EXP", nudge, giving("exp1")))
    report = diff(*network("bf16"), backend)
    assert faults(report) == [(Ruling.VIOLATES, "exp1")]
    assert "through a CAST" in report.notes[0]


def test_operators_around_a_type_without_a_cast_are_judged_together():
    assert diff(*network("int16"), planted.cannot_output("int48"))
    backend = planted.cannot_output("int48", with_bug("CONV2D", np.negative, giving("conv1")))
    assert faults(diff(*network("int16"), backend)) == [(Ruling.VIOLATES, "conv1", "rescale1")]


def test_large_intermediates_take_several_runs():
    sizes, buggy = [], with_bug("RESCALE", nudge, giving("rescale2"))

    def backend(graph, inputs):
        sizes.append(sum(t.nbytes for t in graph.outputs if t.name != "clamp2"))
        return buggy(graph, inputs)

    report = diff(*network("int8"), backend, max_bytes=1000)
    assert faults(report) == [(Ruling.VIOLATES, "rescale2")]
    assert len(report.findings) == 9
    assert max(sizes) <= 1000


def test_a_backend_with_few_outputs_takes_several_runs():
    report = diff(*network("int8"), planted.refusing(lambda graph: len(graph.outputs) > 3))
    assert report.conforms
    assert len(report.findings) == 9


def test_what_the_backend_cannot_run_is_named_and_the_rest_is_judged():
    graph, inputs = network("fp32")
    backend = planted.refusing(
        lambda graph: any(op.op == "EXP" for op in graph.main.operators),
        with_bug("MUL", nudge, giving("mul2")),
    )
    violation, failure = diff(graph, inputs, backend).faults
    assert (failure.ruling, failure.sites[0].op) == (Ruling.NOT_RUN, "EXP")
    assert graph.main.operators[violation.sites[0].index].outputs == ("mul2",)


def test_a_bug_that_makes_a_later_operator_fail_is_named():
    b = tosa_ref.Builder()
    graph = b.build([b.tosa.abs(b.input("x", (1,), "int32"), name="abs") + (2**31 - 3)])
    violation, failure = diff(graph, [[2]], with_bug("ABS", nudge)).faults
    assert (violation.ruling, results_of(violation)) == (Ruling.VIOLATES, ["abs"])
    assert failure.reply.kind == "unpredictable"


def test_a_result_of_the_wrong_shape_is_a_violation():
    def backend(graph, inputs):
        results = tosa_ref.run(graph, inputs)
        return {name: v.ravel() if name == "conv1" else v for name, v in results.items()}

    report = diff(*network("int8"), backend)
    assert faults(report) == [(Ruling.VIOLATES, "conv1")]
    assert results_of(report.ruled(Ruling.NOT_JUDGED)[0]) == ["rescale1"]


def loop(dtype):
    b = tosa_ref.Builder()
    x, step = b.input("x", (4,), dtype), b.input("step", (4,), dtype)

    def body(n, value):
        inner = b.cond(n > 1, lambda v: v * 3, lambda v: b.tosa.abs(v) + step, value)
        return n - 1, inner + step

    _, y = b.while_loop(lambda n, _: n > 0, body, b.const(3), x)
    return b.build([y]), [np.arange(1, 5), np.arange(4)] if dtype == "int32" else [[0.7] * 4] * 2


@pytest.mark.parametrize("dtype", ["int32", "fp32"])
@pytest.mark.parametrize("op", ["MUL", "ABS"])  # in the first iteration, and in the last
def test_a_bug_inside_control_flow_is_named(dtype, op):
    assert diff(*loop(dtype), planted.correct)
    backend = with_bug(op, nudge)
    first = diff(*loop(dtype), backend).faults[0]
    assert (first.ruling, first.sites[0].op) == (Ruling.VIOLATES, op)
    assert first.sites[0].block != "main"
    assert fails(first, backend)


def test_variables_are_followed():
    b = tosa_ref.Builder()
    state = b.variable("state", (3,), "int8", [1, 2, 3])
    old = b.tosa.identity(state)
    b.assign(state, b.tosa.bitwise_not(b.input("x", (3,), "int8")))
    graph = b.build([b.tosa.bitwise_xor(old, state)])
    assert diff(graph, [[4, 5, 6]], planted.correct)
    report = diff(graph, [[4, 5, 6]], with_bug("BITWISE_XOR", nudge))
    assert "BITWISE_XOR" in report.faults[0].label


def test_an_unpredictable_graph_is_not_judged():
    b = tosa_ref.Builder()
    x = b.input("x", (1,), "int32")
    with pytest.raises(UnpredictableError):
        diff(b.build([x + x]), [[2**30]], planted.correct)


def dump(folder, dtype, backend, without=()):
    graph, inputs = network(dtype)
    names = intermediates(tosa_ref.SubgraphTraverser(graph))
    for name, value in backend(expose(graph, names), inputs).items():
        if name not in without:
            np.save(folder / name, value)
    return diff_dump(graph, inputs, folder)


def test_a_dump_convicts_what_extra_precision_cannot_explain(tmp_path):
    backend = with_bug("CONV2D", nudge, giving("conv1"))
    assert faults(dump(tmp_path, "int8", backend)) == [(Ruling.VIOLATES, "conv1")]
    assert faults(dump(tmp_path, "fp32", backend)) == [(Ruling.VIOLATES, "conv1")]
    assert dump(tmp_path, "fp16", keeps_fp16_in_fp32).ruled(Ruling.CLEARED)
    assert dump(tmp_path, "fp32", planted.correct)


@pytest.mark.parametrize("dtype", ["int8", "fp32"])
def test_a_dump_may_lack_tensors(tmp_path, dtype):
    assert dump(tmp_path, dtype, planted.correct, without=["conv1"])
    assert not dump(tmp_path, dtype, with_bug("CONV2D", np.negative, giving("conv1")), ["conv1"])


def test_minimal_keeps_just_what_is_needed():
    tries = []

    def fails(items):
        tries.append(items)
        return {300, 301, 777} <= set(items)

    assert minimal(tuple(range(1000)), fails) == (300, 301, 777)
    assert len(tries) < 60


def real_model(shared, name):
    descriptor = read_descriptor(shared / "models" / name / "desc.json")
    inputs = {name: tosa_ref.read_npy(path) for name, path in descriptor.inputs.items()}
    return tosa_ref.load(descriptor.graph), inputs


@pytest.mark.parametrize("name", ["resnet8_fp32", "resnet8_int8"])
def test_a_bug_in_each_kind_of_operator_of_a_real_model_is_named(shared, name):
    graph, inputs = real_model(shared, name)
    last = {operator.op: operator for operator in graph.main.operators if operator.inputs}
    for op, operator in last.items():
        report = diff(graph, inputs, with_bug(op, nudge, giving(operator.outputs[0])))
        assert faults(report) == [(Ruling.VIOLATES, operator.outputs[0])]


def test_a_fusion_bug_in_a_real_model_is_narrowed(shared):
    backend = with_bug("RESCALE", np.invert, planted.after("CONV2D"))
    report = diff(*real_model(shared, "resnet8_int8"), backend)
    assert [site.op for site in report.faults[0].sites] == ["CONV2D", "RESCALE"]


@pytest.mark.parametrize("name", ["kws_fp32", "et_encoder2_fp32"])
def test_higher_precision_raises_no_alarm_on_a_real_model(shared, name):
    graph, inputs = real_model(shared, name)
    assert diff(retyped(graph, FP32, FP16), inputs, keeps_fp16_in_fp32)


def test_open_sizes_are_filled_in_for_the_backend(shared):
    backend = planted.refusing(lambda g: any(t.is_dynamic for t in g.main.tensors.values()))
    assert diff(*real_model(shared, "kws_int8_dynamic"), backend)
