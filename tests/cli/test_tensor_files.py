"""The commands, on raw, hex and .npz files."""

import struct

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """y = |z - a|, by way of the tensor 'diff[0]'."""
    monkeypatch.chdir(tmp_path)
    b = tosa_ref.Builder()
    z, a = b.input("z", (1, 2), "int32"), b.input("a", (1, 2), "int32")
    graph = b.build({"diff[0]": (difference := b.tosa.sub(z, a)), "y": b.tosa.abs(difference)})
    graph.main.outputs = ("y",)
    tosa_ref.save(graph, "model.tosa")
    for tensor in graph.tensors():
        tensor.shape = (-1, -1)
    tosa_ref.save(graph, "open.tosa")
    (tmp_path / "z.bin").write_bytes(struct.pack("<2i", 5, -7))
    (tmp_path / "a.hex").write_text("00000001\nffffffff\n")
    np.savez("all.npz", np.int32([[5, -7]]), np.int32([[1, -1]]))


@pytest.mark.parametrize(
    "arguments",
    [
        "model.tosa --inputs z.bin a.hex",
        "model.tosa --inputs all.npz",
        "open.tosa --inputs z.bin a.hex --shape z=1,2 --shape a=1,2",
    ],
)
def test_run_and_verify(tmp_path, arguments):
    assert cli(*arguments.split(), "--output-dir", "ours", "--save", "d*[?]").code == 0
    assert np.load("ours/y.npy").tolist() == [[4, 6]]
    assert np.load("ours/diff_0_.npy").tolist() == [[4, -6]]
    for result, code in (struct.pack("<2i", 4, 6), 0), (struct.pack("<2i", 4, 7), 2), (b"\4\6", 3):
        (tmp_path / "y.raw").write_bytes(result)
        assert cli("verify", *arguments.split()).code == code


def test_a_pattern_that_matches_nothing_is_refused():
    code, _, err = cli("model.tosa", "--inputs", "all.npz", "--save", "conv*")
    assert code == 3
    assert "no result matches 'conv*'" in err


@pytest.mark.parametrize(("last", "code"), [(-6, 0), (6, 2)])
def test_a_dump_may_be_raw(tmp_path, last, code):
    (tmp_path / "diff_0_.bin").write_bytes(struct.pack("<2i", 4, last))
    (tmp_path / "y.hex").write_text("4 6")
    assert cli("diff", "model.tosa", "--inputs", "all.npz", "--dump", ".").code == code
