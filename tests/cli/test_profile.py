import json

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.passes.random_graphs import make_dynamic


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """g.tosa multiplies a batch of 2x3 matrices by 3x4 ones."""
    monkeypatch.chdir(tmp_path)
    b = tosa_ref.Builder()
    y = b.tosa.matmul(b.input("a", (7, 2, 3), "fp32"), b.input("b", (7, 3, 4), "fp32"))
    tosa_ref.save(make_dynamic(b.build({"y": b.tosa.abs(y)}), 7), "g.tosa")


def total(*options):
    return json.loads(cli("profile", "--graph", "g.tosa", "--json", *options).out)["total"]


def test_the_table():
    code, out, _ = cli("profile", "--graph", "g.tosa")
    rows = [line.split()[2:] for line in out.splitlines()]
    assert code == 0
    assert ["2", "24", "112", "64", "total"] in rows
    assert ["1", "0", "32", "32", "ABS", "#3", "->", "'y'"] in rows


def test_sizes_come_from_the_inputs_or_the_option():
    np.save("a.npy", np.ones((5, 2, 3), np.float32))
    np.save("b.npy", np.ones((5, 3, 4), np.float32))
    assert total("--inputs", "a.npy", "b.npy")["macs"] == 5 * 24
    assert total("--shape", "a=3,2,3", "b=3,3,4")["macs"] == 3 * 24
    assert cli("profile", "--graph", "g.tosa", "--inputs", "a.npy", "--shape", "a=3,2,3").code == 3
    assert total("--inputs", "a.npy", "--shape", "b=5,3,4")["macs"] == 5 * 24


def test_a_failure_on_random_inputs_says_so():
    b = tosa_ref.Builder()
    tosa_ref.save(b.build({"y": b.tosa.intdiv([1], b.input("x", (99,), "int32"))}), "g.tosa")
    code, _, err = cli("profile", "--graph", "g.tosa")
    assert code == 1
    assert "the inputs were random" in err


def test_a_missing_input_file():
    code, _, err = cli("profile", "--graph", "g.tosa", "--inputs", "none.npy")
    assert code == 3
    assert "cannot read none.npy" in err
