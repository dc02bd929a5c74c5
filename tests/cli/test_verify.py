import json

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.importers.onnx.models import text_model
from tools.arm_tools import write_test
from tosa_ref_cli import arm_verifier
from tosa_ref_cli.main import execute

X = np.float32([0.5, 1, 2])
EXP = np.float32([1.6487212, 2.7182817, 7.389056])
ENTRY = {
    "mode": "ABS_ERROR",
    "data_type": "FP32",
    "shape": [3],
    "abs_error_info": {"base_bound": 3},
}


def make_test(folder, depth=1, entry=None):
    b = tosa_ref.Builder()
    y = b.input("x", (3,), "fp32")
    for _ in range(depth):
        y = b.tosa.exp(y)
    write_test(b.build({"y": y}), [X], folder)
    fields = json.loads((folder / "desc.json").read_text())
    if entry:
        fields["meta"] = {"compliance": {"tensors": {"y": entry}}}
        fields["test_requirements"] = {"bounds_file_required": True}
    (folder / "desc.json").write_text(json.dumps(fields))
    return folder / "desc.json"


def test_a_conforming_result(tmp_path):
    descriptor = make_test(tmp_path)
    tosa_ref.write_npy(tmp_path / "results/out0.npy", EXP)
    code, out, _ = cli("verify", "--test_desc", descriptor, "--output-dir", tmp_path / "results")
    assert code == 0 and "'y' conforms" in out


def test_a_failure_shows_the_rule_and_the_worst_elements(tmp_path):
    make_test(tmp_path)
    np.save(tmp_path / "y.npy", np.float32([EXP[0], 2.75, np.nan]))
    files = "--graph", tmp_path / "test.tosa", "--inputs", tmp_path / "in0.npy"
    code, out, _ = cli("verify", *files, "--output-dir", tmp_path)
    assert code == 2 and "2 of 3 elements break the rule" in out
    assert "at [1]: result 2.75, reference 2.71828183, error 0.0317, allowed 1.62e-06" in out
    report = json.loads(cli("verify", *files, "--outputs", tmp_path / "y.npy", "--json").out)
    assert [element["index"] for element in report["outputs"][0]["worst"]] == [[2], [1]]


@pytest.mark.parametrize(
    ("gain", "limit", "code", "last"),
    [
        (1, [], 0, "The outputs are consistent."),
        (1 + 1e-5, [], 3, "No verdict"),
        (1 + 1e-5, ["--rtol", "1e-4"], 0, "The outputs are consistent."),
        (1 + 1e-5, ["--atol", "1e-7"], 2, "The outputs do not conform."),
    ],
)
def test_a_graph_with_no_useful_bound(tmp_path, monkeypatch, gain, limit, code, last):
    monkeypatch.chdir(tmp_path)
    b, x = tosa_ref.Builder(), X
    y = b.input("x", (3,), "fp32")
    for _ in range(10):
        y, x = b.tosa.cos(y), np.cos(x)
    write_test(b.build({"y": y}), [X], tmp_path)
    np.save("device.npy", x * np.float32(gain))
    found = cli("verify", "--test_desc", ".", "--outputs", "device.npy", *limit)
    assert found.code == code and found.out.splitlines()[-1].startswith(last)


def test_only_the_files_offered_are_judged_and_they_are_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    b = tosa_ref.Builder()
    x = b.input("x", (3,), "fp32")
    write_test(b.build({"y": b.tosa.exp(x), "z": b.tosa.abs(x)}), [X], tmp_path)
    files = "--graph", "test.tosa", "--inputs", "in0.npy"
    assert cli(*files).code == 0  # our own y.npy and z.npy are now there
    np.save("device.npy", EXP)
    code, _, err = cli("verify", *files, "--outputs", "device.npy")
    assert code == 3 and "no result for 'z'" in err
    code, out, _ = cli("verify", *files, "--outputs", "device.npy", "--output-dir", ".")
    assert code == 0 and "read 'y' from device.npy\nread 'z' from z.npy\n" in out


@pytest.mark.parametrize(
    "entry", [{"mode": "FUZZY"}, {"mode": "ULP"}, 5, ENTRY | {"abs_error_info": 1}]
)
def test_bad_metadata_does_not_blame_the_backend(tmp_path, entry):
    descriptor = make_test(tmp_path, entry=entry)
    np.save(tmp_path / "out0.npy", EXP)
    code, _, err = cli("verify", "--test_desc", descriptor)
    assert code == 3 and "'y'" in err and "bug" not in err


def stored_arguments(folder, result):
    descriptor = make_test(folder, entry=ENTRY)
    assert cli("--test_desc", descriptor, "--precise_mode=1").code == 0
    tosa_ref.write_npy(folder / "result.npy", result)
    files = {"imp": "result.npy", "ref": "out0.npy", "bnd": "bounds_out0.npy"}
    flags = (f"--{role}_result_file={folder / file}" for role, file in files.items())
    return ["--test_desc", str(descriptor), *flags]


@pytest.mark.parametrize(
    ("scale", "code", "words"), [(1, 0, "Pass - compliant"), (1.001, 2, "Failure")]
)
def test_the_drop_in_verifier(tmp_path, capsys, scale, code, words):
    arguments = stored_arguments(tmp_path, EXP * np.float32(scale))
    assert np.load(tmp_path / "bounds_out0.npy").tolist() == [1, 2, 4]
    assert execute(arm_verifier.command, arguments, "tosa-ref-verify") == code
    assert f"Test results: {words}" in capsys.readouterr().out
    assert execute(arm_verifier.command, arguments[:-1], "tosa-ref-verify") == 3
    assert "needs bounds" in capsys.readouterr().err


@pytest.mark.parametrize(("scale", "code"), [(1, 0), (1.001, 2)])
def test_arms_verifier_reads_our_reference_and_bounds(tmp_path, arm, scale, code):
    arguments = stored_arguments(tmp_path, EXP * np.float32(scale))
    assert arm.call(arm.verifier, *arguments).returncode == code


@pytest.mark.parametrize(("last", "code"), [(3, 0), (4, 2), (3 + (1 << 32), 2)])
def test_int64_results_of_an_onnx_model(last, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").write_bytes(text_model("(int64[2] x) => (int64[2] y) { y = Abs(x) }"))
    np.save("x.npy", np.int64([2, -3]))
    np.save("y.npy", np.int64([2, last]))
    assert cli("verify", "m.onnx", "--inputs", "x.npy", "--outputs", "y.npy").code == code
