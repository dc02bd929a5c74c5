"""`check --results`, on files that are written by hand."""

import json
import shlex
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.conformance.small_suite import X, binary, write_suite, write_test
from tosa_ref.conformance.backends.recorded import RecordedBackend
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.check.trial import check_test
from tosa_ref.conformance.settings import Settings

RIGHT = {
    "abs/bf16/y.hex": b"0 3f80 4000 4040 4080 40a0",
    "add/fp32/y.raw": struct.pack("<6f", 0, 2, 4, 6, 8, 10),
    "add/illegal/exit_code.txt": b"2\r\n",
    "sub/int32/y.bin": struct.pack("<6i", 0, 2, 4, 6, 8, 10),
}


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    write_suite(Path("suite"))
    leave(RIGHT)


def leave(files):
    for name, data in files.items():
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).unlink() if data is None else Path("out", name).write_bytes(data)


def checked(suite="suite", results="out"):
    """Each test's result, without a worker process."""
    tests = find_tests(suite)
    backend = RecordedBackend.of(results, suite, [test.name for test in tests], Settings())
    return {test.name: check_test(test, backend, Settings()) for test in tests}


def test_a_failure_is_reported_with_a_command_that_repeats_it():
    leave({"sub/int32/y.bin": struct.pack("<6i", 0, 2, 4, 6, 8, 11)})
    code, out, _ = cli("check", "suite", "--results", "out", "--json", "report.json", "-j", 1)
    counts = json.loads(Path("report.json").read_text())["counts"]
    assert (code, counts["passed"], counts["failed"]) == (2, 3, 1)
    code, out, _ = cli(*shlex.split(out.partition("repeat: tosa-ref")[2].splitlines()[0]))
    assert code == 2
    assert "at [1,2]: result 11, reference 10" in out


@pytest.mark.parametrize(
    ("files", "state", "reason"),
    [
        ({"sub/int32/y.bin": None}, "error", "there is no result in out"),
        ({"add/illegal/exit_code.txt": None}, "error", "there is no result in out"),
        ({"add/illegal/exit_code.txt": b"0"}, "failed", "should reject the graph"),
        ({"add/illegal/y.bin": bytes(24)}, "failed", "though its exit_code.txt rejects"),
        ({"sub/int32/y.bin": bytes(20)}, "failed", "it has 20 bytes"),
        ({"sub/int32/y.hex": b"0 2 4 6 8 a"}, "failed", "are for the same tensor"),
        ({"sub/int32/exit_code.txt": b"139"}, "failed", "exited with code 139"),
        ({"sub/int32/exit_code.txt": b"ok"}, "failed", "should hold one number"),
    ],
)
def test_only_right_results_pass(files, state, reason):
    leave(files)
    (wrong,) = [result for result in checked().values() if result.state != "passed"]
    assert (wrong.name, wrong.state) == (next(iter(files)).rpartition("/")[0], state)
    assert reason in wrong.reason


def test_a_result_under_each_of_its_names_is_refused():
    desc = Path("suite/sub/int32/desc.json")
    desc.write_text(json.dumps(json.loads(desc.read_text()) | {"ofm_file": ["result.npy"]}))
    assert checked()["sub/int32"].state == "passed"
    leave({"sub/int32/result.bin": RIGHT["sub/int32/y.bin"], "sub/int32/y.bin": bytes(24)})
    assert "are for the same tensor" in checked()["sub/int32"].reason


def test_the_answers_in_a_suite_are_not_taken_for_results():
    assert {result.cause for result in checked(results="suite").values()} == {"no result"}


@pytest.mark.parametrize(
    ("suite", "results"),
    [
        ("suite/add", "out"),
        ("suite/sub/int32/desc.json", "out"),
        ("suite/abs/bf16", "out/abs/bf16"),
    ],
)
def test_a_part_of_the_suite_finds_its_results(suite, results):
    assert {result.state for result in checked(suite, results).values()} == {"passed"}


def test_rejections_count_only_beside_a_result():
    arguments = "check", "suite", "--results", "out", "--kind", "negative", "-j", 1
    assert cli(*arguments).code == 0
    for group in "abs", "sub", "add/fp32":
        shutil.rmtree(Path("out", group))
    code, out, _ = cli(*arguments)
    assert code == 3
    assert "ran no legal graph" in out


def test_open_sizes_come_from_the_inputs():
    graph = binary("sub", "int32")
    for tensor in graph.tensors():
        tensor.shape = (-1, -1)
    write_test(Path("open/sub/int32"), graph, [3 * X, X])
    assert checked("open")["sub/int32"].state == "passed"


@pytest.mark.parametrize(("gain", "cause"), [(1, ""), (1.001, "wrong values")])
def test_a_long_float_graph_is_judged_by_its_outputs(gain, cause):
    b = tosa_ref.Builder()
    y, x = b.input("x", (6,), "fp32"), np.linspace(-1, 1, 6)
    exact = x
    for _ in range(12):
        y, exact = b.tosa.tanh(y), np.tanh(exact)
    write_test(Path("long/t"), b.build({"y": y}), [np.float32(x)])
    leave({"t/y.bin": struct.pack("<6f", *exact * gain)})
    assert checked("long")["t"].cause == cause


def test_usage():
    assert "it is not a folder" in cli("check", "suite", "--results", "absent").err
    assert "Give either" in cli("check", "suite", "--results", "out", "--backend", "self").err
