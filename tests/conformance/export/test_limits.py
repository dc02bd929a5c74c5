"""A bench that has only the export must give the judge's verdict, or none."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.conformance.export.benches import (
    FAIL,
    PASS,
    UNDECIDED,
    CBench,
    compared,
    compile_c,
    manifest,
    needs_cc,
)
from tests.conformance.small_suite import write_suite as write_small_suite
from tests.conformance.small_suite import write_test
from tests.test_docs import ROOT, blocks
from tosa_ref.conformance.backends.recorded import RecordedBackend
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.check.trial import check_test
from tosa_ref.conformance.export import export_suite
from tosa_ref.conformance.generate import plan, write_suite
from tosa_ref.conformance.settings import Settings
from tosa_ref.dtypes import DTYPES

needs_iverilog = pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")

DECIDED = [
    r"identity_\w+_typical",
    r"cast_fp32_to_(fp16|bf16|fp8e.m.)_edges",
    r"matmul_fp(16|32)_data_set_[03]",
    r"rescale_int16_to_int8_inexact_round_(in|out)put_unsigned_edges",
    r"rescale_int16_to_int16_inexact_round_output_unsigned_edges",
    r"greater_fp32_to_bool_subnormals|reciprocal_fp32_(edges|subnormals)",
    r"multiply_add_add_fp32",
    r"const_shape\w*_typical|variable_read_int8_typical|add_int32_typical",
]
NOT_DECIDED = [
    r"matmul_fp16_long_sum_8195|attention_fp32",
    r"cast_to_block_scaled_fp32_\w+_typical",
]
OPS = "IDENTITY CAST MATMUL RESCALE GREATER RECIPROCAL CONST_SHAPE VARIABLE_READ ADD CLAMP"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    planned = plan(ops=[*OPS.split(), "CAST_TO_BLOCK_SCALED"], spec="1.1")

    def suite_of(*patterns):
        suite, chosen = tmp_path_factory.mktemp("suite"), []
        for pattern in patterns:
            chosen += (found := [test for test in planned if re.fullmatch(pattern, test.name)])
            assert found, pattern
        write_suite(suite, chosen)
        return suite

    return suite_of


@pytest.fixture(scope="module")
def suite(generated):
    suite = generated(*DECIDED, *NOT_DECIDED)
    graph = tosa_ref.load(suite / "const_shape/const_shape_typical/test.tosa")
    graph.main.operators = [op for op in graph.main.operators if op.op == "CONST_SHAPE"]
    graph.main.inputs, graph.main.outputs = (), graph.main.operators[0].outputs
    write_test(suite / "as_output/const_shape_typical", graph, [])
    return suite


def recorded_states(suite, results):
    tests = find_tests(suite)
    backend = RecordedBackend.of(results, suite, [test.name for test in tests], Settings())
    return {test.name: check_test(test, backend, Settings()).state for test in tests}


@needs_cc
def test_benches_agree_with_the_judge(suite, tmp_path):
    seen = defaultdict(set)
    for name, c, by_manifest, judge in compared(find_tests(suite), tmp_path, count=16):
        assert c == by_manifest, name
        assert c in (judge, UNDECIDED), name
        seen[name.partition("/")[2]].add(c)
    for name, verdicts in seen.items():
        is_decided = re.fullmatch("|".join(DECIDED), name)
        assert verdicts == {PASS, FAIL} if is_decided else PASS not in verdicts, (name, verdicts)


@pytest.mark.parametrize("format", ["raw", "hex", "mlir"])
def test_expected_results_of_every_type_pass_on_the_way_back(suite, tmp_path, format):
    export_suite(find_tests(suite), tmp_path, format)
    assert set(recorded_states(suite, tmp_path).values()) == {"error"}  # none has been run
    types = set()
    for test in manifest(tmp_path)["tests"]:
        for output in test["outputs"]:
            shutil.copy(tmp_path / output["expected"], tmp_path / output["result"])
            types.add(test["tensors"][output["name"]]["type"])
    assert set(recorded_states(suite, tmp_path).values()) == {"passed"}
    assert types == {name for name, dtype in DTYPES.items() if not dtype.element}


@needs_cc
def test_verdicts_worked_by_hand(tmp_path):
    suite = write_small_suite(tmp_path / "suite")
    b, tiny = tosa_ref.Builder(), 2.0**-127  # a subnormal
    x = b.input("x", (2,), "fp32")
    write_test(suite / "flush", b.build({"y": b.tosa.ceil(x)}), [np.float32([tiny, tiny])])
    b = tosa_ref.Builder()
    graph = b.build({"y": b.tosa.reciprocal(b.input("x", (3,), "fp32"))})
    write_test(suite / "special", graph, [np.float32([-np.inf, np.nan, 4])])
    export_suite(find_tests(suite), tmp_path / "c", "c")
    bench, step = CBench(tmp_path / "c"), 2.0**-25  # an ulp of 0.25
    for name, result, verdict in [
        ("flush", [1, 1], PASS),
        ("flush", [0, 0], PASS),
        ("flush", [0, 1], FAIL),  # all subnormals are flushed, or none
        ("special", [-0.0, -np.nan, 0.25 + step], PASS),
        ("special", [-0.0, np.nan, 0.25 + 2 * step], FAIL),
        ("special", [0.0, np.nan, 0.25], FAIL),
        ("special", [-0.0, np.inf, 0.25], FAIL),
        ("special", [-0.0, np.nan, np.nan], FAIL),
        ("add/illegal", [0] * 8, FAIL),
    ]:
        assert bench.verdict(name, [np.float32(result)]) == verdict, (name, result)
    assert bench.verdict("special", None) == bench.verdict("special", [None]) == FAIL
    assert bench.verdict("add/illegal", None) == UNDECIDED


@needs_cc
def test_a_c_program_passes_until_it_is_broken(generated, tmp_path):
    kinds = "(typical|edges|subnormals|broadcast_.*|limits_.*|constant|rank_.)"
    suite = generated(f"(add_int32|clamp_int8_propagate|reciprocal_fp32)_{kinds}")
    export_suite(find_tests(suite), tmp_path / "c", "c")
    source = Path(__file__).with_name("three_operators.c").read_text()
    program = compile_c(tmp_path / "c", source, tmp_path / "bench")
    for broken in "none", "ADD", "CLAMP", "RECIPROCAL":
        done = subprocess.run([program, broken], capture_output=True, text=True)
        failed = {line.split()[0] for line in done.stdout.splitlines()}
        assert done.returncode == (broken != "none")
        assert {name.partition("/")[0].upper() for name in failed} == {broken} - {"none"}
        for line in subprocess.check_output([program, broken, "hex"], text=True).splitlines():
            file, _, words = line.partition(" ")
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(words)
        states = recorded_states(suite, tmp_path)
        assert {name for name, state in states.items() if state != "passed"} == failed


@needs_iverilog
def test_the_manuals_verilog_passes_only_a_right_design(generated, tmp_path):
    suite = generated("add_int32_typical")
    export_suite(find_tests(suite), tmp_path, "hex")
    (source,), folder = (
        blocks(ROOT / "docs/export.md", "verilog"),
        tmp_path / "add/add_int32_typical",
    )
    for design, state in ("a[i] + b[i]", "passed"), ("a[i] - b[i]", "failed"), ("'bx", "failed"):
        (folder / "bench.v").write_text(source.replace("a[i] + b[i]", design))
        subprocess.run(["iverilog", "-o", "bench", "bench.v"], cwd=folder, check=True)
        done = subprocess.run(["vvp", "bench"], cwd=folder, capture_output=True)
        assert (done.returncode == 0) == (state == "passed")
        assert [*recorded_states(suite, tmp_path).values()] == [state]


@needs_iverilog
def test_verilog_loads_the_hex_and_writes_results(generated, tmp_path):
    """It computes IDENTITY of every type, and ADD."""
    suite = generated(r"identity_\w+_typical", "add_int32_typical")
    export_suite(find_tests(suite), tmp_path, "hex")
    lines = []
    for test in manifest(tmp_path)["tests"]:
        is_add, sources = test["operators"][0]["op"] == "ADD", test["inputs"]
        for output, source in zip(test["outputs"], sources, strict=not is_add):
            first, last = (test["tensors"][name] for name in (source, sources[-1]))
            bits, count = DTYPES[first["type"]].bits, np.prod(first["shape"])
            add = f'$readmemh("{last["file"]}", b); for (i = 0; i < {count}; i++) a[i] += b[i];'
            lines.append(
                f"initial begin reg [{bits - 1}:0] a [0:{count - 1}], b [0:{count - 1}]; integer i;"
                f'$readmemh("{first["file"]}", a); {add * is_add}'
                f'$writememh("{output["result"]}", a); end'
            )
    (tmp_path / "bench.sv").write_text("\n".join(["module bench;", *lines, "endmodule"]))
    for command in ["iverilog", "-g2012", "-o", "bench", "bench.sv"], ["vvp", "bench"]:
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert set(recorded_states(suite, tmp_path).values()) == {"passed"}
