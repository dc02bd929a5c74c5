"""Every command takes a graph, its inputs and a target in the same ways."""

import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli, tosa_ref_command
from tests.passes.random_graphs import make_dynamic
from tosa_ref_cli import commands
from tosa_ref_cli.main import JOBS, execute

# What each command needs after its graph.
WITH_INPUTS = {
    "run": "--output-dir out",
    "verify": "--outputs y.npy",
    "diff": "--backend self",
    "profile": "",
    "compare": "test/g.tosa",
}
COMMANDS = {"inspect": "", "convert": "new.tosa", "optimize": "new.tosa"} | {
    name: f"{rest} --inputs x.npy" for name, rest in WITH_INPUTS.items()
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """test/g.tosa takes the absolute values of any number of rows."""
    monkeypatch.chdir(tmp_path)
    b = tosa_ref.Builder()
    graph = make_dynamic(b.build({"y": b.tosa.abs(b.input("x", (7, 2), "fp32"))}), 7)
    Path("test").mkdir()
    tosa_ref.save(graph, "test/g.tosa")
    Path("test/desc.json").write_text(json.dumps({"tosa_file": "g.tosa"}))
    np.save("x.npy", np.float32([[-1, 2]]))
    np.save("y.npy", np.float32([[1, 2]]))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "graph", ["test/g.tosa", "--graph test/g.tosa", "test", "test/desc.json", "--test-desc test"]
)
def test_each_way_to_name_a_graph(command, graph):
    code, _, err = cli(*f"{command} {graph} {COMMANDS[command]}".split())
    assert (code, err) == (0, "")


@pytest.mark.parametrize("command", COMMANDS)
def test_two_graphs_are_refused(command):
    code, _, err = cli(*f"{command} test/g.tosa --graph other.tosa {COMMANDS[command]}".split())
    assert code == 3
    assert "not both test/g.tosa and other.tosa" in err


@pytest.mark.parametrize("command", ["inspect", "verify", "profile"])
@pytest.mark.parametrize("graph", ["test/g.tosa", "--graph test/g.tosa", "test"])
def test_a_file_after_the_flag_json_is_explained(command, graph):
    code, _, err = cli(*f"{command} {graph} --json out.json".split())
    assert code == 3 and "--json > FILE" in err and not Path("out.json").exists()


def test_a_graph_may_follow_the_flag_json():
    assert cli("convert", "test", "g.json").code == 0
    before = Path("g.json").read_bytes()
    assert json.loads(cli("inspect", "--json", "g.json").out)["operators"] == {"ABS": 1}
    assert Path("g.json").read_bytes() == before


@pytest.mark.parametrize("command", WITH_INPUTS)
def test_random_inputs_of_a_given_shape(command):
    given = "test --random-inputs 4 --shape x=5,2"
    assert cli(*f"{given} --output-dir .".split()).code == 0
    assert np.load("y.npy").shape == (5, 2)
    assert cli(*f"{command} {given} {WITH_INPUTS[command]}".split()).code == 0


@pytest.mark.parametrize("command", WITH_INPUTS)
def test_a_shape_that_the_file_contradicts(command):
    code, _, err = cli(*f"{command} test {COMMANDS[command]} --shape x=5,2".split())
    assert (code, err) == (3, "error: --shape gives 'x' as [5,2], but x.npy holds [1,2]\n")


@pytest.mark.parametrize("command", WITH_INPUTS)
def test_a_target_that_lacks_the_graphs_profile(command):
    code, _, err = cli(*f"{command} test {COMMANDS[command]} --profile PRO-INT".split())
    assert code == 2
    assert "PRO-FP" in err


@pytest.mark.parametrize(
    "graph", ["--from test/g.tosa", "--graph test/g.tosa", "--from test", "--test-desc test"]
)
def test_generate_takes_a_model_in_those_ways(graph):
    code, out, _ = cli(*f"generate --list --size smoke {graph} --inputs x.npy".split())
    assert (code, out.partition("/")[2]) == (0, "0000_abs_activations\n")


@pytest.mark.parametrize(
    ("graphs", "code"), [("g.mlir test", 0), ("test g.mlir", 0), ("test test", 3)]
)
def test_compare_gives_entry_to_the_graph_that_has_functions(graphs, code):
    tosa_ref.save(tosa_ref.load("test/g.tosa"), "g.mlir")
    result = cli(*f"compare {graphs} --inputs x.npy --entry main".split())
    assert (result.code, "no use for --entry" in result.err) == (code, bool(code))


def test_generate_does_not_ignore_quantize():
    assert "need --from MODEL" in cli("generate", "--list", "--quantize", "0.5,0").err


@pytest.mark.parametrize(
    ("rank", "target", "rules"),
    [
        (2, "--profile PRO-INT", ["target"]),
        (2, "--profile PRO-FP", []),
        (7, "--level 8K", ["max-rank"]),
        (7, "--profile PRO-FP", ["max-rank"]),
        (7, "--level none", []),
    ],
)
def test_inspect_takes_a_target_as_options(rank, target, rules):
    b = tosa_ref.Builder(tosa_ref.Target(level="none"))
    tosa_ref.save(b.build([b.tosa.exp(b.input("x", [1] * rank, "fp32"))]), "g.tosa")
    summary = json.loads(cli("inspect", "g.tosa", "--json", *target.split()).out)
    assert [misfit["rule"] for misfit in summary["misfits"]] == rules


@pytest.mark.parametrize("command", ["convert", "optimize"])
def test_each_command_that_saves_a_graph_writes_for_mlir_21(command):
    b = tosa_ref.Builder()
    tosa_ref.save(b.build([b.relu(b.input("x", (2,), "fp32"))]), "g.tosa")
    assert cli(command, "g.tosa", "g.mlir", "--mlir-version", 21).code == 0
    assert 'nan_mode = "PROPAGATE"' in Path("g.mlir").read_text()


def test_help_lists_every_command_under_a_job():
    listed = {name for names in JOBS.values() for name in names}
    assert {module.name for module in pkgutil.iter_modules(commands.__path__)} == listed
    assert "Test a backend:\n  generate" in cli("--help").out


def test_a_misspelt_command_is_not_taken_for_a_graph():
    assert "No such command 'chek'" in cli("chek", "test").err


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ins", "plain,inspect"), ("diff --rand", "plain,--random-inputs"), ("--inputs x", "file,x")],
)
def test_shell_completion(typed, offered, monkeypatch, capfd):
    monkeypatch.setenv("_TOSA_REF_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"tosa-ref {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert execute(tosa_ref_command, [], "tosa-ref") == 0
    assert capfd.readouterr().out.split() == [offered]
