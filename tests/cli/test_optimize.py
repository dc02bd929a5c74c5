import json
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli, contents
from tests.passes.random_graphs import ops


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """g.tosa pools NCHW data twice."""
    monkeypatch.chdir(tmp_path)
    b = tosa_ref.Builder()
    x = b.input("x", (1, 2, 3, 4), "int8")
    for _ in range(2):
        x = b.tosa.max_pool2d(b.tosa.transpose(x, perms=(0, 2, 3, 1)), kernel=(1, 1))
        x = b.tosa.transpose(x, perms=(0, 3, 1, 2))
    tosa_ref.save(b.build({"y": x}), "g.tosa")


def test_it_prints_what_changed():
    code, out, _ = cli("optimize", "g.tosa", "new.tosa")
    assert code == 0
    assert [" ".join(line.split()) for line in out.splitlines()] == [
        "before after",
        "operators 6 4",
        "TRANSPOSE 4 2",
        "bytes transposed 96 48",
        "bytes of constants 0 0",
        "wrote new.tosa",
    ]
    x = np.arange(24, dtype=np.int8).reshape(1, 2, 3, 4)
    assert np.array_equal(tosa_ref.run(tosa_ref.load("new.tosa"), [x])["y"], x)


@pytest.mark.parametrize("options", ["--layout x=0,2,3,1 y=NCHW-to-NHWC", "--free-boundary"])
def test_the_boundary(options):
    out = cli("optimize", "g.tosa", "new.tosa", *options.split()).out
    assert "input 'x' is now int8[1,3,4,2]: the old one transposed by [0,2,3,1]" in out
    assert ops(tosa_ref.load("new.tosa")) == ["MAX_POOL2D"] * 2
    report = json.loads(cli("optimize", "g.tosa", "new.tosa", "--json", *options.split()).out)
    assert report["layouts"] == {"x": [0, 2, 3, 1], "y": [0, 2, 3, 1]}
    assert report["after"]["operators"] == {"MAX_POOL2D": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--layout x", "'x' is not like image=0,2,3,1"),
        ("--layout x=sideways", "is not like image=0,2,3,1"),
        ("--layout x=1,0", "not an order of the axes of 'x'"),
        ("--layout x=0,1,2,3 x=0,2,3,1", "given twice"),
        ("--layout z=1,0", "not one of the inputs and outputs"),
        ("--shape x=9", "needs shape [1,2,3,4]"),
        ("--shape z=9", "no input 'z'"),
    ],
)
def test_bad_options_write_nothing(options, message):
    before = contents(Path())
    code, _, err = cli("optimize", "g.tosa", "g.tosa", *options.split())
    assert (code, contents(Path())) == (3, before)
    assert message in err


def test_an_illegal_graph_is_refused():
    graph = tosa_ref.load("g.tosa")
    graph.main.operators[0].attributes["perms"] = (0, 0, 1, 2)
    tosa_ref.save(graph, "g.tosa")
    code, _, err = cli("optimize", "g.tosa", "new.tosa")
    assert (code, Path("new.tosa").exists()) == (2, False)
    assert "TRANSPOSE #0" in err
