"""`tosa-ref export`: its files, and what it leaves alone."""

import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli, contents
from tests.conformance.export.benches import compile_c, manifest, needs_cc
from tests.conformance.small_suite import X, binary, write_suite, write_test
from tests.test_docs import ROOT, blocks

OUT = Path("out")
ODD_NAMES = ['a"; */ ??/ \\ %s\n#error', "../../up", "A", "a", "CON", "é\t{0}", "n" * 5000]


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_suite(Path("suite"))


def export(format, *options, suite="suite"):
    return cli("export", suite, OUT, "--format", format, *options)


def test_raw_files_and_their_manifest():
    assert export("raw") == (0, "wrote 4 tests to out (1 negative)\n", "")
    _, _, illegal, test = manifest(OUT)["tests"]
    assert (illegal["expect"], illegal["limits"]) == ("rejection", [])
    assert (test["name"], test["inputs"], test["undecided"]) == ("sub/int32", ["z", "a"], None)
    assert test["operators"] == [
        {"op": "SUB", "inputs": ["z", "a"], "outputs": ["y"], "attributes": {}}
    ]
    z, (y,) = test["tensors"]["z"], test["outputs"]
    assert (z["type"], z["shape"], y["result"]) == ("int32", [2, 3], "sub/int32/y.bin")
    assert (OUT / z["file"]).read_bytes() == struct.pack("<6i", 0, 3, 6, 9, 12, 15)
    assert (OUT / y["expected"]).read_bytes() == struct.pack("<6i", 0, 2, 4, 6, 8, 10)
    assert test["limits"][0]["outputs"] == [{"low": y["expected"], "high": y["expected"]}]
    assert (OUT / test["graph"]).read_bytes() == Path("suite/sub/int32/test.tosa").read_bytes()


def test_mlir_runs_with_its_inputs():
    assert export("mlir", suite="suite/sub/int32").code == 0
    assert (
        cli("out/int32/test.mlir", "--inputs", *(f"out/int32/inputs/{n}.npy" for n in "za")).code
        == 0
    )
    assert (
        np.load("y.npy").tolist()
        == np.load("out/int32/expected/y.npy").tolist()
        == (2 * X).tolist()
    )


def test_a_faulty_test_is_left_out_and_named():
    write_test(Path("suite/wrong"), binary("sub", "int32"), [X, X], {"y": X})
    write_test(
        Path("suite/legal"), binary("sub", "int32"), [X, X], fields={"expected_failure": True}
    )
    code, out, _ = export("hex", "--profile", "PRO-INT")
    assert code == 3
    assert "left out wrong: its expected/ disagrees" in out
    assert "left out legal: desc.json expects a failure, but the graph is legal" in out
    assert [test["name"] for test in manifest(OUT)["tests"]] == ["add/illegal", "sub/int32"]


def test_nothing_is_written_if_nothing_can_be():
    code, _, err = export("c", "--profile", "PRO-INT", "-k", "bf16")
    assert (code, OUT.exists()) == (3, False)
    assert "no test can be exported; abs/bf16: outside the target" in err


def test_an_earlier_export_goes_and_your_files_stay():
    export("raw")
    yours = {OUT / "bench.c": b"mine", OUT / "sub/int32/y.bin": b"a result"}
    for path, data in yours.items():
        path.write_bytes(data)
    assert export("c", "-k", "sub").code == 0
    ours = "manifest.json", "tosa_test.h", "tosa_tests.c", "test_sub_int32.c"
    assert contents(OUT).keys() == {*yours, *(OUT / name for name in ours)}
    assert yours.items() <= contents(OUT).items()
    assert not (OUT / "add").exists()


@pytest.mark.parametrize("name", ["manifest.json", "sub", "sub/int32/inputs/z.bin"])
def test_no_file_of_yours_is_replaced(name):
    (OUT / name).parent.mkdir(parents=True)
    (OUT / name).write_text("{}")
    code, _, err = export("raw")
    assert (code, contents(OUT)) == (3, {OUT / name: b"{}"})
    assert "in the way" in err


def test_a_manifest_removes_nothing_outside_its_folder():
    export("c")
    before, stated = contents(Path("suite")), manifest(OUT)
    (OUT / "link").symlink_to(Path("suite/sub/int32").absolute())
    for file, code in ("../suite/sub/int32/z.npy", 3), ("link/z.npy", 0):
        (OUT / "manifest.json").write_text(json.dumps(stated | {"files": [*stated["files"], file]}))
        assert export("c").code == code
        assert contents(Path("suite")) == before


def write_odd_suite():
    b = tosa_ref.Builder()
    graph = b.build({f"{n}'": b.tosa.abs(b.input(n, (2, 3), "int32")) for n in ODD_NAMES})
    for folder in "1 a", "1-a", "1_A", "tosa_tests", "é's;":
        write_test(Path("odd", folder), graph, [X - index for index in range(len(ODD_NAMES))])


def test_odd_names_stay_out_of_file_names():
    write_odd_suite()
    before = contents(Path())
    assert export("hex", suite="odd").code == 0
    assert contents(Path()).keys() - before.keys() == contents(OUT).keys()
    for test in manifest(OUT)["tests"]:
        files = [test["tensors"][name]["file"] for name in ODD_NAMES]
        assert {Path(file).parent for file in files} == {Path(test["name"], "inputs")}
        assert len({file.casefold() for file in files}) == len(files)
        assert all(re.fullmatch(r"[\w.+-]{1,210}", Path(file).name) for file in files)
        for output in test["outputs"]:
            shutil.copy(OUT / output["expected"], OUT / output["result"])
    assert cli("check", "odd", "--results", OUT, "-j", 1).code == 0


@needs_cc
def test_odd_names_stay_text_in_c():
    write_odd_suite()
    assert export("c", suite="odd").code == 0
    main = """#include <stdio.h>
    int main(void) {
        for (size_t i = 0; i < tosa_tests[4]->input_count; i++)
            printf("%s|", tosa_tests[4]->inputs[i]->name);
        return tosa_test_count != 5;
    }\n"""
    printed = subprocess.check_output([compile_c(OUT, main, "./main")]).decode()
    assert printed == "".join(f"{name[:4095]}|" for name in ODD_NAMES)


@needs_cc
def test_the_manuals_program_runs():
    export("c", "--kind", "positive", "--op", "SUB")
    (main,) = blocks(ROOT / "docs/export.md", "c")
    device = """const void *const *run(const tosa_test *test) {
        static const int32_t y[] = {0, 2, 4, 6, 9, 10};
        static const void *const results[] = {y};
        return test ? results : NULL;
    }\n"""
    done = subprocess.run([compile_c(OUT, main + device, "./main")], capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"sub/int32 fails at 4\n")
