"""No wrong backend passes on a whole float graph, and no right one is called violating."""

import numpy as np
import pytest

import tosa_ref
from benchmarks.verdicts import right_backends, wrong_backends
from tosa_ref.conformance.backends import parse_backend
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.check.trial import check_test
from tosa_ref.conformance.diff import diff, diff_dump
from tosa_ref.conformance.fuzz import GraphSource, fuzz
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BF16, FP32
from tosa_ref.formats.desc import read_descriptor
from tosa_ref.passes.extract import expose


def classifier():
    """Six convolutions with ReLU and a softmax: too deep for any useful bound."""
    b, random = tosa_ref.Builder(), np.random.default_rng(0)
    x = b.input("x", (1, 5, 5, 4), "fp32")
    for layer in range(6):
        weights = random.normal(size=(4, 3, 3, 4)) / 4
        x = b.tosa.conv2d(x, weights, [0.1], pad=[1] * 4, name=f"conv{layer}")
        x = b.tosa.clamp(x, min_val=0, max_val=1e30, name=f"relu{layer}")
    return with_inputs(b.build({"y": b.softmax(x)}))


def with_inputs(graph):
    return TestCase(graph, tosa_ref.SubgraphTraverser(graph).random_inputs(0))


def branches():
    b = tosa_ref.Builder()
    x = b.input("x", (4,), "fp32")
    positive = b.tosa.greater(b.tosa.reduce_sum(b.tosa.exp(x), axis=0), 0.0)
    y = b.cond(positive, lambda v: b.tosa.sin(v) * 2, lambda v: b.tosa.exp(v) + 3, x)
    return with_inputs(b.build({"y": y}))


def padded_pool():
    b = tosa_ref.Builder()
    x = b.tosa.conv2d(b.input("x", (1, 4, 4, 2), "fp32"), np.ones((2, 1, 1, 2)), [1])
    x = b.tosa.pad(x, [0, 0, 1, 1, 1, 1, 0, 0], 0.0)
    return with_inputs(b.build({"y": b.tosa.avg_pool2d(x, kernel=[3, 3])}))


def exp_of_log():
    b = tosa_ref.Builder()
    graph = b.build({"y": b.tosa.exp(b.tosa.log(b.input("x", (2,), "fp32")))})
    return TestCase(graph, {"x": np.float32([-2, 1])})


def operators_of(finding):
    return [op.op for op in finding.test.graph.main.operators if op.inputs]


def checked(folder, backend):
    return check_test(find_tests(folder)[0], parse_backend(backend), Settings())


def assert_convicted(test, backend, folder):
    """Returns the operators of the reproducer."""
    report = diff(test.graph, test.inputs, backend)
    assert report.exit_code == 2 and str(report).endswith("The backend does not conform.")
    test.write(folder / "model")
    report.reproducers[0].save(folder / "bug", Settings())
    assert [checked(folder / name, backend).state for name in ("model", "bug")] == ["failed"] * 2
    assert checked(folder / "bug", tosa_ref.run).state == "passed"
    return operators_of(report.reproducers[0])


@pytest.mark.parametrize(
    ("make", "backend", "operators"),
    [
        (classifier, "drops_fused_clamp", ["CONV2D", "CLAMP"]),
        (classifier, "fused_softmax_is_nan", ["EXP", "REDUCE_SUM"]),
        (classifier, "zeros_after_computing", ["CLAMP", "CONV2D"]),
        (branches, "takes_other_branch", ["COND_IF"]),
        (padded_pool, "merges_pad_into_pool", ["PAD", "AVG_POOL2D"]),
        (exp_of_log, "folds_exp_of_log", ["LOG", "EXP"]),
    ],
)
def test_a_wrong_backend_is_convicted_with_a_small_reproducer(make, backend, operators, tmp_path):
    assert assert_convicted(make(), getattr(wrong_backends, backend), tmp_path) == operators


def real_model(shared, name):
    return TestCase.read(read_descriptor(shared / "models" / name / "desc.json"))


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("et_mobilenetv2_fp32", "drops_fused_clamp"),
        ("kws_fp32", "fused_softmax_is_nan"),
        ("resnet8_fp32", "zeros_after_computing"),
        ("et_cond_fp32", "takes_other_branch"),
    ],
)
def test_the_same_on_real_models(shared, name, backend, tmp_path):
    operators = assert_convicted(
        real_model(shared, name), getattr(wrong_backends, backend), tmp_path
    )
    assert len(operators) <= 4


@pytest.mark.parametrize("name", ["kws_fp32", "et_encoder2_bf16", "et_encoder2_fp32"])
def test_arms_output_alone_is_accepted_and_nan_is_not(shared, name):
    test = real_model(shared, name)
    assert tosa_ref.verify(test.graph, test.inputs, test.expected).ruling == "consistent"
    nans = [np.full(t.shape, np.nan, t.dtype.numpy) for t in test.graph.outputs]
    # At the limits of bf16, nothing keeps a variance positive.
    ruling = "doubtful" if "bf16" in name else "violates"
    assert tosa_ref.verify(test.graph, test.inputs, nans).ruling == ruling


@pytest.mark.parametrize("backend", ["drops_fused_clamp", "fused_softmax_is_nan"])
@pytest.mark.parametrize("seed", range(2))
def test_fuzz_finds_a_fusion_fault_at_its_default_count(backend, seed):
    found = []
    numbers = (number for number in range(100) if not found)
    campaign = fuzz(getattr(wrong_backends, backend), numbers, seed=seed, on_failure=found.append)
    assert campaign.failed and len(operators_of(campaign.failures[0].finding)) == 2


def slightly_high(fused):
    """Within the bound of the convolution before it, but far beyond ordinary rounding."""

    def suits(node, graph):
        if fused:
            return node.outputs[0].name == "relu2" and wrong_backends.follows(node, graph, "CONV2D")
        return node.outputs[0].name == "conv2"

    return wrong_backends.with_fault(suits, lambda node, operands, result: result * (1 + 1.2e-5))


def test_a_fusion_that_stays_within_its_bound_is_doubtful(tmp_path):
    test = classifier()
    report = diff(test.graph, test.inputs, slightly_high(fused=True))
    assert (report.exit_code, operators_of(report.whole)) == (3, ["CONV2D", "CLAMP"])
    assert str(report).splitlines()[-1].startswith("No verdict")
    result = checked(test.write(tmp_path), slightly_high(fused=True))
    assert (result.state, result.cause) == ("error", "doubtful")


def test_a_distance_that_conforming_operators_account_for_passes():
    test = classifier()
    report = diff(test.graph, test.inputs, slightly_high(fused=False))
    assert (report.unchanged.ruling, report.exit_code) == ("doubtful", 0)
    assert "account for" in report.notes[0]


def test_a_passing_run_ends_without_a_share_of_plain_rounding():
    test = classifier()
    text = str(diff(test.graph, test.inputs, tosa_ref.run))
    assert text.splitlines()[-1].startswith("The backend conforms") and "%" not in text


def with_outputs(most, backend):
    def limited(graph, inputs):
        assert len(graph.outputs) <= most
        return backend(graph, inputs)

    return limited


@pytest.mark.parametrize("most", [1, 2])
def test_a_backend_with_few_outputs_gets_a_diagnosis(most):
    test = classifier()
    right = diff(test.graph, test.inputs, with_outputs(most, tosa_ref.run))
    assert right.exit_code == 0 and len(right.findings) == 18
    assert right.notes == [
        "The backend allows few outputs, so each tensor came from a run of its own."
    ]
    wrong = diff(test.graph, test.inputs, with_outputs(most, wrong_backends.drops_fused_clamp))
    assert (wrong.exit_code, operators_of(wrong.reproducers[0])) == (2, ["CONV2D", "CLAMP"])


def dumped(folder, names, backend):
    test = classifier()
    for name, value in backend(expose(test.graph, names), test.inputs).items():
        if name in names:
            np.save(folder / name, value)
    return diff_dump(test.graph, test.inputs, folder)


def test_a_dump_at_the_ends_of_fused_layers_judges_each(tmp_path):
    names = [*(f"relu{layer}" for layer in range(6)), "y"]
    right = dumped(tmp_path, names, right_backends.sums_in_fp32)
    assert [finding.ruling for finding in right.findings] == ["conforms"] * 7
    wrong = dumped(tmp_path, names, wrong_backends.drops_fused_clamp)
    assert (wrong.exit_code, operators_of(wrong.faults[0])) == (2, ["CONV2D", "CLAMP"])


def test_what_no_file_of_a_dump_shows_is_not_judged(tmp_path):
    report = dumped(tmp_path, ["relu0"], tosa_ref.run)
    judged = [(finding.ruling, len(finding.sites)) for finding in report.findings]
    assert (judged, report.exit_code) == ([("conforms", 2), ("not judged", 16)], 3)


def test_a_dump_needs_every_output_and_judges_even_a_constant_one(tmp_path):
    b, x = tosa_ref.Builder(), np.float32([1, 2])
    logits = b.tosa.exp(b.input("x", (2,), "fp32"))
    graph = b.build({"logits": logits, "top": b.tosa.argmax(logits, axis=0), "k": b.const(7)})
    codes = []
    for name, value in (
        ("top", np.int32(1)),
        ("k", np.int32(7)),
        ("logits", np.exp(x)),
        ("k", np.int32(8)),
    ):
        np.save(tmp_path / name, value)
        codes.append(diff_dump(graph, [x], tmp_path).exit_code)
    assert codes == [3, 3, 0, 2]


def test_the_last_write_to_a_variable_is_judged():
    b = tosa_ref.Builder()
    state, x = b.variable("state", (2,), "fp32", [1, 2]), b.input("x", (2,), "fp32")
    y = b.tosa.add(state, x)
    b.assign(state, y)
    graph = b.build({"y": y})
    loses_it = wrong_backends.with_fault(
        lambda node, _: node.outputs[0].variable, lambda node, operands, result: result * 0
    )
    assert diff(graph, [[3.0, 4.0]], tosa_ref.run)
    assert diff(graph, [[3.0, 4.0]], loses_it).exit_code == 2


def test_a_fused_fault_that_later_rounding_hides_is_found_in_its_own_layer():
    leaks = wrong_backends.with_fault(
        lambda node, g: (
            node.outputs[0].name == "relu1" and wrong_backends.follows(node, g, "CONV2D")
        ),
        lambda node, operands, result: np.maximum(operands[0], operands[0] / 50),
    )
    test = classifier()
    graph = right_backends.retyped(test.graph, FP32, BF16)
    report = diff(graph, test.inputs, leaks)
    assert (report.unchanged.ruling, operators_of(report.whole)) == (
        "consistent",
        ["CONV2D", "CLAMP"],
    )
    assert report.exit_code == 2


def test_an_operand_that_overflows_only_where_it_is_shown_is_cleared():
    b = tosa_ref.Builder()
    x = b.input("x", (1,), "fp16")
    report = diff(b.build([(x + x) * 0.25]), [[60000.0]], right_backends.keeps_fp16_in_fp32)
    assert [finding.ruling for finding in report.findings] == ["conforms", "cleared"]


RIGHT = {
    "sums in fp32": right_backends.sums_in_fp32,
    "fp16 in fp32": right_backends.keeps_fp16_in_fp32,
    "flushing": right_backends.flushes_subnormals,
    "upper limits": right_backends.pushed(1),
    "lower limits": right_backends.pushed(0),
    "either limit": right_backends.pushed(0.5),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_backend_never_violates(name):
    source, allowed = GraphSource(tosa_ref.Target(None, ["PRO-FP"], ["EXT-BF16"])), {0}
    for number in range(5):
        graph, inputs = source.graph(1, number)
        code = tosa_ref.verify(graph, inputs, RIGHT[name](graph, inputs)).ruling.exit_code
        assert code in (allowed | {3} if "limit" in name else allowed), number
