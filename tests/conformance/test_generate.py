"""What the generated tests cover, and that each is what it claims to be."""

import ast
import json
import math
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tosa_ref.conformance.generate import plan, write_suite
from tosa_ref.conformance.generate.files import files_of, requirements
from tosa_ref.conformance.generate.planning import RecipeTest
from tosa_ref.conformance.generate.recipes.dot_products import (
    MIN_DOT_PRODUCTS,
    bound_parameter,
    set_data,
    tosa_pro_fp_data,
)
from tosa_ref.conformance.operands.call import required_attributes
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.dtypes import DTYPES
from tosa_ref.errors import IllegalGraphError, InputError
from tosa_ref.evaluation.environment import evaluating
from tosa_ref.ops import OPERATORS, checks, signature
from tosa_ref.target import LEVELS, Target


def by_recipe(**options):
    """`test_generate_composed` has the others."""
    return [test for test in plan(**options) if isinstance(test, RecipeTest)]


STANDARD = by_recipe()
POSITIVE = [test for test in STANDARD if not test.rule]
WITH_DRAFT = by_recipe(spec="1.1")
_NAMES = {test.name for test in STANDARD}
DRAFT = [test for test in WITH_DRAFT if test.name not in _NAMES]
NEGATIVE = [test for test in WITH_DRAFT if test.rule]
IN_1_0 = {
    op: rows
    for op, node in OPERATORS.items()
    if (rows := [row for row in node.signature.types if row.need.since == "1.0"])
}

# Checks of ours that are no ERROR_IF of an operator.
NOT_GENERATED = {
    "attribute-missing": "a file gives a missing attribute its default",
    "limit-type": "a file cannot hold such limits",
    "constant-data": "a malformed file",
    "int4-range": "a malformed file",
    "variable-tensor": "a malformed file",
}

# Where no graph can break the rule and leave these other checks with anything to agree with.
FOLLOWS = {
    "attribute-value": "unsupported-types block-size",  # RESIZE's types depend on its mode
    "axis-range": "output-shape shape-mismatch",
    "body-outputs": "output-shape",
    "input-count": "output-shape",
    "kernel-positive": "pad-kernel",
    "multiples-positive": "output-shape",
    "per-channel-rank": "channels-mismatch",
    "perms-length": "perms-range perms-repeated",
    "rank-mismatch": "broadcast shape-mismatch",
    "row-count-positive": "output-shape",
    "scale-positive": "scale-denominator",
    "scale32-int48": "multiplier-type",
    "size-positive": "output-shape",
    "slice-bounds": "output-shape",  # of SLICE_SHAPE
    "window-size": "output-shape",
}


def case_of(test, seed=0):
    with evaluating():
        return test.case(seed)


def of(op, tests=POSITIVE):
    return [test for test in tests if test.op == op]


def test_smoke_has_fp32_beside_the_first_type_of_each_profile():
    names = {test.name for test in by_recipe(ops=["ADD"], size="smoke") if not test.rule}
    assert names == {f"add_{dtype}_typical" for dtype in ("int32", "fp16", "fp32", "bf16")}


def test_sizes_nest_and_standard_is_no_larger_than_arms_suite():
    smoke, standard, full = ({t.name for t in plan(size=s)} for s in ("smoke", "standard", "full"))
    assert smoke < standard < full
    assert len(standard) <= 14082
    assert {test.op for test in by_recipe(size="smoke")} == set(IN_1_0) - {"CUSTOM"}


@pytest.mark.parametrize("op", sorted(set(IN_1_0) - {"CUSTOM"}))
def test_every_row_choice_and_rank_is_covered(op):
    node, tests = OPERATORS[op], of(op)
    for row in IN_1_0[op]:
        assert not row.types or any(test.row.types == row.types for test in tests), row
    for name, attribute in required_attributes(node).items():
        if attribute.choices:
            assert {test.choices[name] for test in tests} == set(attribute.choices)
    data = next((a for a in node.signature.inputs if isinstance(a.dtype, str)), None)
    if data and data.max_rank > 6 and not node.has_effects and op != "MATMUL":  # 3 in 1.0
        graphs = (case_of(test).graph for test in tests if test.scenario == "rank")
        assert {graph.inputs[0].rank for graph in graphs} == set(range(data.min_rank, 7))


def test_the_draft_adds_to_the_tests_of_1_0():
    assert {test.name for test in WITH_DRAFT} > _NAMES
    assert all(any(need.since == "1.1" for need in test.needs) for test in DRAFT)
    assert {test.op for test in by_recipe(spec="1.1", size="smoke")} == set(OPERATORS) - {"CUSTOM"}


def test_every_row_of_the_draft_is_covered():
    covered = {(test.op, test.row) for test in DRAFT if not test.rule}
    for op, node in OPERATORS.items():
        for own in node.signature, *node.other_signatures:
            assert [r for r in own.types if r.need.since == "1.1" and (op, r) not in covered] == []


def test_we_pass_the_tests_of_the_draft_with_only_what_they_need(tmp_path):
    """One test of each scenario of each recipe."""
    tests = list({(t.recipe, t.scenario): t for t in DRAFT if t.scenario != "large"}.values())
    for test in tests:
        if not test.rule:
            profiles, extensions = requirements(test)
            tosa_ref.SubgraphTraverser(
                case_of(test).graph, target=Target("1.1", profiles[-1:], extensions)
            )
    write_suite(tmp_path, tests, seed=1)
    outcome = cli("check", tmp_path, "--backend", "self", "-j", 1)
    assert outcome.code == 0, outcome.out


@pytest.mark.parametrize("seed", [1, 2])
def test_positive_tests_are_predictable_and_need_only_what_they_say(seed):
    for test in [test for test in POSITIVE if test.scenario != "limit"][seed::5]:
        case = case_of(test, seed)
        profiles, extensions = requirements(test)
        for profile in profiles:
            tosa_ref.run(case.graph, case.inputs, target=Target("1.0", [profile], extensions))


def test_every_error_if_has_a_negative_test():
    """Every check in the functions that validate our graphs, and by operator each that was made."""
    functions, made = set(), defaultdict(set)

    def watch(frame, event, _):
        if event == "call":
            functions.add((frame.f_code.co_filename, frame.f_code.co_name))
            if frame.f_code is checks.error_if.__code__:
                caller = frame.f_back
                if f"{Path(checks.__file__).parent}" in caller.f_code.co_filename:
                    while caller and "operator" not in caller.f_locals:
                        caller = caller.f_back
                    if caller:
                        made[caller.f_locals["operator"].op].add(frame.f_locals["rule"])

    usual = (test for test in WITH_DRAFT if test.scenario in ("typical", "edges"))
    graphs = [
        case_of(test).graph for test in {(t.op, t.recipe, t.scenario): t for t in usual}.values()
    ]
    sys.setprofile(watch)
    try:
        for graph in graphs:
            tosa_ref.SubgraphTraverser(graph)
    finally:
        sys.setprofile(None)

    broken = {test.rule for test in NEGATIVE} | set(NOT_GENERATED)
    patterns = list(_rules_in(functions))
    assert len(patterns) > 50
    assert [p for p in patterns if not any(re.fullmatch(p, rule) for rule in broken)] == []

    # A type cannot be wrong in an operator with one operand, nor a count where there are lists.
    # No file can hold a block-scaled input with half a block, so only results are made to have one.
    missing = {
        (op, rule)
        for op, rules in made.items()
        for rule in rules - {test.rule for test in of(op, NEGATIVE)} - set(NOT_GENERATED)
        if rule not in ("operand-type", "output-count", "whole-blocks")
    }
    assert len(made) > 50  # the operators that have checks of their own
    # These share code with an operator that has a dilation, or a second input.
    pools = {(op, "dilation-positive") for op in OPERATORS if "POOL2D" in op}
    assert sorted(missing ^ {*pools, ("RFFT2D", "shape-mismatch")}) == []


def _rules_in(functions):
    """A pattern for the rule of each error_if in these functions of the operators."""
    for path in Path(checks.__file__).parent.glob("*.py"):
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(function, ast.FunctionDef) and (str(path), function.name) in functions:
                for call in ast.walk(function):
                    if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "error_if":
                        parts = getattr(call.args[1], "values", [call.args[1]])
                        yield "".join(
                            p.value if isinstance(p, ast.Constant) else ".+" for p in parts
                        )


def test_a_negative_test_breaks_its_rule_and_no_other(monkeypatch):
    """With the rule's check taken away, no other check may reject the graph in its place."""
    graphs = {t.name: tosa_ref.load(tosa_ref.to_bytes(case_of(t).graph)) for t in NEGATIVE}
    for test in NEGATIVE:
        with pytest.raises(IllegalGraphError) as caught:
            tosa_ref.SubgraphTraverser(graphs[test.name])
        assert caught.value.rule == test.rule
        assert f"_illegal_{test.rule}_" in test.name

    def error_if(condition, rule, *message):
        real(condition and rule != test.rule, rule, *message)

    real = checks.error_if
    for module in list(sys.modules.values()):
        # Signatures remember what they have matched, so they must not match what is illegal.
        if vars(module).get("error_if") is real and module is not signature:
            monkeypatch.setattr(module, "error_if", error_if)
    others = set()
    for test in NEGATIVE:
        try:
            tosa_ref.SubgraphTraverser(graphs[test.name])
        except IllegalGraphError as error:
            if error.rule != test.rule:
                others.add((test.rule, error.rule))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            pass  # the rule guards the code after it
    assert others <= {(rule, other) for rule, rest in FOLLOWS.items() for other in rest.split()}


def test_full_reaches_the_limits_of_the_level():
    level, reached = LEVELS["8K"], defaultdict(int)
    scenarios = "limit", "inputs", "longest_list"
    for test in by_recipe(size="full"):
        if test.scenario in scenarios and not test.rule:
            graph = case_of(test).graph
            operator = graph.main.operators[-1]
            for name in ("kernel", "stride", "pad", "out_pad"):
                reached[test.op, name] = max(
                    reached[test.op, name], *operator.attributes.get(name, [0])
                )
            sizes = [size for tensor in graph.inputs for size in tensor.shape]
            reached[test.op, "size"] = max(reached[test.op, "size"], *sizes)
            reached[test.op, "list"] = max(reached[test.op, "list"], len(operator.inputs))
    for op in "CONV2D", "CONV3D", "DEPTHWISE_CONV2D":
        assert reached[op, "stride"] == level.max_stride
        assert reached[op, "pad"] == level.max_kernel
    assert reached["TRANSPOSE_CONV2D", "out_pad"] == level.max_kernel
    assert reached["MAX_POOL2D", "kernel"] == reached["AVG_POOL2D", "kernel"] == level.max_kernel
    assert reached["FFT2D", "size"] == reached["RFFT2D", "size"] == level.max_kernel
    assert reached["CONCAT", "list"] == level.max_tensor_list_size


@pytest.mark.parametrize(
    ("profiles", "extensions"),
    [(["PRO-INT"], []), (["fp"], []), (["int"], ["all"]), (["PRO-FP"], ["bf16", "dynamic"])],
)
def test_a_narrower_target_gets_only_what_it_supports(profiles, extensions):
    target = Target("1.0", profiles, extensions)
    tests = plan(profiles=profiles, extensions=extensions)
    for test in tests:
        supported, required = requirements(test)
        assert target.profiles & set(supported), test.name
        assert set(required) <= target.extensions, test.name
    rules = {test.rule for test in tests}
    assert {"unsupported-types", "output-shape", "broadcast", "inexact-division"} <= rules


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["conv2"]}, "Did you mean CONV2D"),
        ({"ops": ["CUSTOM"]}, "no tests of CUSTOM"),
        ({"ops": ["ADD", "EXP"], "profiles": ["int"]}, "EXP needs PRO-FP"),
        ({"profiles": ["int"], "extensions": ["bf16"]}, "EXT-BF16 extends PRO-FP"),
        ({"profiles": ["none"]}, "name a profile"),
        ({"size": "huge"}, "smoke, standard, full"),
    ],
)
def test_a_choice_that_gives_nothing_is_an_error(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)


def test_the_bits_are_those_of_shake_128():
    # printf '0:x:1' | openssl dgst -shake128 -xoflen 8
    words = np.frombuffer(bytes.fromhex("7cd4019508bf7d03"), "<u4")
    assert Draw(0, "x").integers(0, 65535, (2,)).tolist() == (words % 65536).tolist()


def scalar_set_data(number, index):
    m = (8 * number + 1) * 0x705A5E75 % 2**32
    r = (m + 1) % 2**32
    for _ in range(index):
        r = (r * m + 1) % 2**32
    return (-1 if r >> 31 else 1) * float(np.float32(r & 0x7FFFFFFF) / np.float32(0x7FFFFFFF))


def scalar_data(s, ks, p, k, i, b):
    def d(offset, index):
        return scalar_set_data(3 * s + offset, index)

    if s == 1:
        scale = b * b / (ks + 1) if p == 2 else b / math.sqrt(ks + 1)
        return scale * ((-0.75 if d(p, 2 * i) < 0 else 0.75) + 0.25 * d(p, 2 * i + 1))
    if p == 2:
        return 0.0
    if s == 0:
        return (0.0, d(1, i))[p] if d(0, i) < 0 else (d(1, i), 0.0)[p]
    if s == 2:
        return 1.0 if k == 0 else d(p, i) / math.sqrt(ks)
    if s == 3 and k == 0:
        return -16.0 if d(p, 2 * i) < 0 else 16.0
    if s == 3:
        return math.exp(2 * d(p, 2 * i)) * d(p, 2 * i + 1)
    if s == 4:
        large = b / math.sqrt(ks) * d(1, i)
        pair = (-0.5, 0.5) if k == ks // 2 else (0.0, large)
        return pair[p] if d(0, i) < 0 else pair[1 - p]
    return b / math.sqrt(ks) * d(p, i)


@pytest.mark.parametrize("s", range(6))
def test_appendix_a_agrees_with_its_pseudocode(s):
    assert set_data(s, 50).tolist() == [scalar_set_data(s, i) for i in range(50)]
    for p in range(3):
        expected = [scalar_data(s, 5, p, i % 5, i, 240.0) for i in range(40)]
        data = tosa_pro_fp_data(s, 5, p, np.arange(40).reshape(8, 5) % 5, 240.0)
        np.testing.assert_allclose(data.ravel(), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("in_t", "out_t", "b"),
    [
        ("fp8e4m3", "fp16", 240),
        ("fp8e4m3", "fp32", 448),
        ("fp8e5m2", "fp16", 224),
        ("fp8e5m2", "fp32", 57344),
        ("fp8e4m3", "fp8e4m3", 20),
        ("fp8e5m2", "fp8e5m2", 224),
        ("fp16", "fp16", 255.875),
        ("fp16", "fp32", 65504),
        ("bf16", "bf16", 2**64 - 2**56),
        ("bf16", "fp32", 2**64 - 2**56),
        ("fp32", "fp32", 2**64 - 2**40),
    ],
)
def test_b_is_that_of_the_specifications_table(in_t, out_t, b):
    assert bound_parameter(DTYPES[in_t], DTYPES[out_t]) == b


def test_data_sets_are_named_in_the_metadata_and_large_enough():
    tests = {
        test.op: test for test in POSITIVE if test.scenario == "data_set" and test.variant == 4
    }
    assert len(tests) == 9
    for test in tests.values():
        descriptor = json.loads(b"".join(files_of(test, 0)["desc.json"]))
        assert descriptor["test_requirements"]["bounds_file_required"]
        for entry in descriptor["meta"]["compliance"]["tensors"].values():
            assert entry["dot_product_info"]["s"] == 4
            assert math.prod(entry["shape"]) >= MIN_DOT_PRODUCTS
