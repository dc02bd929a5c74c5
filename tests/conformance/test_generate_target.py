"""Suites and random graphs for a target file. What fits is worked out here, from the graphs."""

import pytest

from benchmarks.planted_bugs.planting import all_bugs
from benchmarks.planted_bugs.scoring import score
from tests.command_line import cli
from tosa_ref import InputError, SubgraphTraverser, Target, load, run
from tosa_ref.conformance.fuzz import GraphSource, fuzz
from tosa_ref.conformance.generate import generate, plan, write_suite

NPU = """
profiles = ["PRO-INT"]
operators = ["CONV2D", "CONCAT"]
types = ["int8", "int32"]
constant = ["weight", "bias"]
[level]
MAX_KERNEL = 5
MAX_STRIDE = 2
MAX_RANK = 4
MAX_TENSOR_LIST_SIZE = 3
"""


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    (path := tmp_path_factory.mktemp("target") / "npu.toml").write_text(NPU)
    return Target.from_file(path)


@pytest.fixture(scope="module")
def suite(target, tmp_path_factory):
    """Its seed is not the one that planning draws with."""
    folder, tests = tmp_path_factory.mktemp("suite"), plan(target=target)
    write_suite(folder, tests, seed=5)
    return folder, tests


def reached(graph):
    """Each of a graph's kernels, strides, paddings, lists and ranks, after checking the rest."""
    tensors, found = graph.main.tensors, set()
    assert {tensor.dtype.name for tensor in tensors.values()} <= {"int8", "int32"}
    for op in graph.operators():
        assert op.op in ("CONST", "CONV2D", "CONCAT")
        found |= {("rank", tensors[name].rank) for name in op.inputs + op.outputs}
        if op.op == "CONCAT":
            found.add(("list", len(op.inputs)))
        if op.op == "CONV2D":
            weight, bias = (tensors[name] for name in op.inputs[1:3])
            assert weight.value is not None and bias.value is not None
            for i, axis in enumerate("yx"):
                found.add((f"kernel_{axis}", weight.shape[1 + i] * op.attributes["dilation"][i]))
                found.add((f"stride_{axis}", op.attributes["stride"][i]))
            found.add(("pad", max(op.attributes["pad"])))
    return found


def largest(graphs):
    return dict(sorted(set().union(*map(reached, graphs))))


LIMITS = {"kernel_x": 5, "kernel_y": 5, "stride_x": 2, "stride_y": 2, "pad": 5}
LIMITS |= {"rank": 4, "list": 3}


def test_the_suite_reaches_each_limit_and_passes_none(suite):
    folder, tests = suite
    assert largest(load(folder / t.path / "test.tosa") for t in tests if not t.rule) == LIMITS


def test_tests_are_fitted_and_not_only_filtered(suite):
    names = {test.name for test in suite[1]}
    # These usually have a stride of 3, or weights that are inputs.
    for scenario in "typical", "edges", "illegal_bias-length_more_biases":
        assert f"conv2d_int8xint8xint32_{scenario}" in names
    assert {"conv2d_int8_int32_extreme_values", "concat_int8_then_conv2d"} <= names
    assert "web_conv2d_int" in names  # though the target has none of the operators between


def test_the_suite_catches_the_bugs_of_int8_convolutions(suite):
    names = "inexact_division", "pointwise_conv2d", "conv2d_pads", "conv2d_adds", "conv2d_3x3"
    bugs = [b for b in all_bugs() if any(n in b.name for n in names) and {"CONV2D"} in b.needs]
    missed = [name for name, tests in score(suite[0], bugs)[1].items() if not tests]
    assert len(bugs) >= 5 and missed == ["conv2d_3x3_kernel_ignores_dilation"]  # it needs 6


def test_random_graphs_fit(target):
    found = largest(GraphSource(target).graph(0, number)[0] for number in range(6))
    assert found.keys() == LIMITS.keys() and all(found[key] <= LIMITS[key] for key in found)


def test_what_the_target_lacks_is_refused(target, tmp_path):
    with pytest.raises(InputError, match="ADD is not among the operators"):
        plan(target=target, ops=["ADD"])
    (path := tmp_path / "loops.toml").write_text('spec = "1.0"\noperators = ["WHILE_LOOP"]')
    assert "no operator that random" in cli("fuzz", "--backend", "self", "--target", path).err
    with pytest.raises(InputError, match=r"a target of TOSA 1\.0"):
        plan(target=Target.from_file(path), spec="1.1")


def test_the_files_version_is_that_of_the_tests_and_graphs(tmp_path):
    text = 'operators = ["ABS"]\ntypes = ["int32", "int64"]\n'
    cases = ("", "", False), ("1.1", "", True), ("1.1", "1.0", False), ("1.0", "1.1", True)
    for stated, option, has_int64 in cases:
        (path := tmp_path / "npu.toml").write_text(text + f'spec = "{stated}"' * bool(stated))
        options = "--size", "smoke", *["--spec", option] * bool(option)
        code, out, _ = cli("generate", "--list", "--target", path, *options)
        assert (code, "abs_int64" in out) == (0, has_int64)
    path.write_text(text + 'spec = "1.1"')
    versions = set()

    def backend(graph, inputs):
        versions.add(graph.version[:2])
        return run(graph, inputs)

    assert fuzz(backend, [0], target=Target.from_file(path)).passed == 1
    assert versions == {(1, 1)}


def test_negative_tests_keep_to_the_limits_too(tmp_path):
    """Or a device could reject them for their size alone."""
    text = 'operators = ["MAX_POOL2D"]\ntypes = ["int8"]\n[level]\nMAX_KERNEL = 1'
    (path := tmp_path / "npu.toml").write_text(text)
    tests = plan(target=Target.from_file(path))
    pools = (t.case(0).graph.main.operators[-1] for t in tests if t.rule)
    assert {max(pool.attributes["kernel"]) for pool in pools} == {1}


def test_saved_tests_of_variables_still_fit(tmp_path):
    """Their reads and writes have become IDENTITY, which this target lacks."""
    text = 'operators = ["VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE"]'
    (path := tmp_path / "npu.toml").write_text(text)
    target = Target.from_file(path)
    tests = generate(tmp_path / "suite", target=target, ops=["VARIABLE_WRITE"], size="smoke")
    graph = load(tmp_path / "suite" / tests[0].path / "test.tosa")
    assert "IDENTITY" in {operator.op for operator in graph.operators()}
    assert SubgraphTraverser(graph).misfits(target) == []
    path.write_text('operators = ["IDENTITY"]')
    assert SubgraphTraverser(graph).misfits(Target.from_file(path))


def test_operators_that_get_no_test_are_named(tmp_path):
    """A convolution gives int32, and FFT2D needs an extension."""
    text = 'profiles = ["PRO-INT"]\noperators = ["CONV2D", "CLAMP", "FFT2D"]\ntypes = ["int8"]'
    (path := tmp_path / "npu.toml").write_text(text)
    err = cli("generate", "--list", "--size", "smoke", "--target", path).err
    assert "no test of CONV2D, FFT2D fits" in err
