import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli, contents, process
from tests.raw_graphs import graph, identity, op, single, tensor

X = np.arange(6, dtype=np.int32).reshape(2, 3)
RUN = ["--graph", "g.tosa", "--inputs", "a.npy", "b.npy"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX streams, links and limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """g.tosa computes t = a - b, and y = |t|."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    operators = [op("SUB", "a b", "t"), op("ABS", "t", "y")]
    tosa_ref.save(graph([tensor(name) for name in "abty"], operators, "a b", "y"), "g.tosa")
    np.save("a.npy", X)
    np.save("b.npy", 3 * X)


def test_one_line_for_each_output():
    assert cli(*RUN) == (0, "y  int32[2,3]  -> y.npy\n", "")
    assert np.array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize(
    "inputs",
    [
        "--inputs a.npy b.npy",
        "--inputs b=b.npy a=a.npy",
        "--inputs b=b.npy a.npy",
        "--inputs a.npy --inputs b.npy",
        "--inputs=a.npy b.npy",
        "--ifm_name b,a --ifm_file b.npy,a.npy",
        "--ifm-name=b,a --ifm-file=b.npy,a.npy",
    ],
)
def test_ways_to_give_inputs(inputs):
    assert cli("run", *inputs.split(), "--graph", "g.tosa", "--save", "t").code == 0
    assert np.array_equal(np.load("t.npy"), -2 * X)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("--graph", "requires an argument"),
        ("--grpah g.tosa", "No such option"),
        ("nonsense", "No such command"),
        ("g.tosa a.npy", "Inputs follow --inputs"),
        ("run", "Name a graph"),
        ("", "Usage"),
        ("convert g.tosa", "Missing argument"),
        ("inspect nowhere", "cannot read nowhere"),
        ("--graph .", "cannot read desc.json"),
        ("--graph g.tosa --inputs a.npy b.npy a.npy", "nothing is left"),
        ("--graph g.tosa --inputs a=a.npy a=b.npy", "given twice"),
        ("--graph g.tosa --inputs c=a.npy", "no input 'c'"),
        ("--graph g.tosa --random-inputs -1", "not in the range"),
        ("--graph g.tosa --random-inputs 0 --save u", "no tensor 'u'"),
        ("--graph g.tosa --random-inputs 0 --output-dir a.npy", "cannot write a.npy"),
        ("--graph g.tosa --level 4K", "not one of 8K, none"),
        ("--graph g.tosa --profile base", "not one of PRO-INT, PRO-FP"),
        ("--graph g.tosa --spec 0.80", "not one of 1.0"),
        ("--graph g.tosa --precise_mode maybe", "not a valid boolean"),
        ("--graph g.tosa --custom_op_lib_path x.so", "see --custom-ops"),
        ("--graph g.tosa --custom-ops nowhere", "cannot import nowhere"),
        ("--graph g.tosa --custom-ops json", "no subclass"),
    ],
)
def test_usage_errors_exit_with_3(arguments, text):
    code, out, err = cli(*arguments.split())
    assert (code, out) == (3, "")
    assert text in err


@pytest.mark.parametrize("arguments", ["--help", "run -h", "--version", "--graph no.tosa -v"])
def test_help_and_version_need_no_files(arguments):
    code, out, _ = cli(*arguments.split())
    assert code == 0 and "tosa-ref" in out


@pytest.mark.parametrize("flag", ["--output-dir", "--output_dir"])
def test_output_folder_is_created(flag):
    assert cli(*RUN, flag, "new/deep_er").code == 0
    assert np.array_equal(np.load("new/deep_er/y.npy"), 2 * X)


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ("--validate-only", []),
        ("--validate_only 1", []),
        ("--eval 0", []),
        ("--output_tensors=0", []),
        ("--validate_only 0 --terminate_early --operator_fbs no.fbs -d ALL -l HIGH", ["y"]),
        ("--save-all", ["t", "y"]),
        ("--dump_intermediates 1 --save t a y", ["a", "t", "y"]),
        ("--bounds --save y t", ["bounds_y", "t", "y"]),
    ],
)
def test_what_is_written(flags, files):
    assert cli(*RUN, *flags.split(), "--output-dir", "out").code == 0
    assert sorted(path.stem for path in Path("out").glob("*")) == files


def test_descriptor_paths_are_relative_to_it(monkeypatch):
    fields = {"tosa_file": "g.tosa", "ifm_name": ["a", "b"], "ifm_file": ["a.npy", "b.npy"]}
    Path("desc.json").write_text(json.dumps(fields | {"ofm_name": ["y"], "ofm_file": ["r.npy"]}))
    assert cli().code == 0
    Path("r.npy").rename("first.npy")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("--test_desc", "../desc.json").code == 0
    assert cli("--test-desc", "..", "--output_dir", ".", "--ofm_file", "s.npy").code == 0
    assert all(np.array_equal(np.load(f), 2 * X) for f in ("../first.npy", "../r.npy", "s.npy"))


def test_a_drive_without_inode_numbers_protects_only_the_inputs(monkeypatch):
    def stat(path, **options):
        mode, _, *others = os.stat(path, **options)  # noqa: PTH116
        return os.stat_result([mode, 0, *others])

    tosa_ref.save(single("ABS", tensor("x"), tensor("y")), "g.tosa")
    np.save("x.npy", -X)
    np.save("y.npy", 0 * X)
    monkeypatch.setattr(Path, "stat", stat)
    assert cli("--graph", "g.tosa", "--inputs", "x.npy").code == 0
    assert np.array_equal(np.load("y.npy"), X)
    assert "would replace an input" in cli("--graph", "g.tosa", "--inputs", "y.npy").err


def test_precise_mode_and_bounds():
    tosa_ref.save(single("EXP", tensor("x", "fp16"), tensor("y", "fp16")), "g.tosa")
    np.save("x.npy", -X.astype("f2"))
    done = cli("--graph", "g.tosa", "--inputs", "x.npy", "--bounds")
    assert done.code == 0 and done.out.startswith("y  fp16[2,3] as fp64  -> y.npy")
    assert np.allclose(np.load("y.npy"), np.exp(-X.astype("f8")), rtol=1e-15, atol=0)
    assert np.array_equal(np.load("bounds_y.npy"), 2 * X)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("", 0),
        ("--spec 1.0.2 --profile PRO-FP --extension EXT-BF16", 0),
        ("--profile tosa-pro-int,tosa-pro-fp --extension fft bf16", 0),
        ("--profile fp --extension all", 0),
        ("--profile PRO-FP", 2),
        ("--extension none", 2),
    ],
)
def test_targets(flags, code):
    tosa_ref.save(identity("bf16"), "g.tosa")
    outcome = cli("--graph", "g.tosa", "--validate-only", *flags.split())
    assert outcome.code == code
    assert ("needs EXT-BF16" in outcome.err) == bool(code)


def test_random_inputs_depend_on_the_seed_and_leave_given_ones_alone():
    def inputs(*flags):
        assert cli("--graph", "g.tosa", "--save", "a", "b", "--output-dir=o", *flags).code == 0
        return np.load("o/a.npy").tolist(), np.load("o/b.npy").tolist()

    a, b = inputs("--random-inputs", 1)
    assert a != b
    assert inputs("--random_inputs", 1) == (a, b) != inputs("--random-inputs", 2)
    assert inputs("--random-inputs", 1, "--inputs", "a.npy") == (X.tolist(), b)


@pytest.mark.parametrize("flag", ["--validate-only", "--random-inputs=0"])
def test_dynamic_sizes_come_from_the_files_given(flag):
    operands = tensor("x", shape=(-1, 3)), tensor("s", "shape", (1,), 6), tensor("y", shape=(6,))
    tosa_ref.save(single("RESHAPE", *operands), "g.tosa")
    assert cli("--graph", "g.tosa", "--inputs", "a.npy", flag).code == 0
    code, _, err = cli("--graph", "g.tosa", flag)
    assert code == 3 and "give 'x': with the undeclared sizes taken as 1" in err


def test_hostile_names_stay_in_the_folder_and_apart():
    names = ["../up", "p/q", "p_q", "P_Q", "/abs", "", ".", "nul", "a\nb\x1b[2J", "é" * 300, "-x"]
    operators = [op("ADD", ["x", f"c{i}"], [name]) for i, name in enumerate(names)]
    constants = [tensor(f"c{i}", shape=(1, 1), value=i) for i in range(len(names))]
    model = graph([*map(tensor, ["x", *names]), *constants], operators, "x", names)
    tosa_ref.save(model, "g.tosa")
    before = contents(Path())
    code, out, _ = cli("--graph", "g.tosa", "--inputs", "a.npy", "--output-dir", "out")
    written = [Path(line.split("  -> ")[1]) for line in out.splitlines()]
    assert code == 0 and "\x1b" not in out
    assert contents(Path()).keys() - before.keys() == set(written)
    assert {path.parent for path in written} == {Path("out")}
    assert len({path.name.casefold() for path in written}) == len(names)
    assert [np.load(path)[0, 0] for path in written] == list(range(len(names)))


@pytest.mark.parametrize("link", [os.link, pytest.param(os.symlink, marks=posix)])
def test_an_output_never_replaces_an_input(link):
    link("a.npy", "y.npy")
    before = contents(Path())
    for first in "y.npy", "a.npy":
        code, _, err = cli("--graph", "g.tosa", "--inputs", first, "b.npy")
        assert code == 3 and "would replace an input" in err
    assert contents(Path()) == before


def test_outputs_never_replace_each_other():
    operators = [op("ABS", "x", "y"), op("ABS", "x", "z")]
    tosa_ref.save(graph([*map(tensor, "xyz")], operators, "x", "y z"), "g.tosa")
    code, _, err = cli(*RUN[:-1], "--ofm_name", "y,z", "--ofm_file", "r.npy,./r.npy")
    assert code == 3 and "another result" in err


def test_variable_files_carry_state_from_run_to_run():
    total = tensor("v0", value=np.full(6, 100), variable="total")
    operators = [op("ADD", "v0 x", "y"), op("IDENTITY", "y", "v0")]
    tosa_ref.save(graph([tensor("x"), tensor("y"), total], operators, "x", "y"), "g.tosa")
    run = [*RUN[:-1], "--variable_name", "v0", "--variable_file", "v.npy"]
    for flags, runs in ([], 1), ([], 1), (["--initialize_variable_tensor_from_numpy", 1], 2):
        assert cli(*run, *flags).code == 0
        assert np.array_equal(np.load("v.npy"), 100 + runs * X)


CUSTOM = """
import sys, tosa_ref
class Twice(tosa_ref.CustomOperator):
    domain, name = "test", "twice"
    def eval(self, x):
        return [{}]
"""


def custom_run(expression, *flags, module="twice"):
    names = {"operator_name": "twice", "domain_name": "test", "implementation_attrs": b""}
    tosa_ref.save(single("CUSTOM", tensor("x"), tensor("y"), **names), "g.tosa")
    Path(f"{module}.py").write_text(CUSTOM.format(expression))
    return cli(*RUN[:-1], *flags)


@pytest.mark.parametrize("module", ["twice_op.py", "twice_op"])
def test_custom_operator(module):
    assert custom_run("2 * x", "--custom-ops", module, module="twice_op").code == 0
    assert np.array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize(
    ("expression", "text"),
    [("1 / 0", "ZeroDivisionError"), ("sys.exit(1)", "sys.exit(1)"), (")", "cannot import")],
)
def test_custom_operator_that_fails(expression, text):
    code, _, err = custom_run(expression, "--custom-ops", "twice.py")
    assert code == 3 and text in err


@pytest.mark.parametrize(
    "expression",
    [
        "setattr(Twice, 'log', open('log', 'w')) or Twice.log.write('done') * x",
        "__import__('atexit').register(open('log', 'wb', 0).write, b'done') and x",
    ],
)
def test_what_a_custom_operator_leaves_for_the_exit_is_done(expression):
    custom_run("x")
    Path("twice.py").write_text(CUSTOM.format(expression))
    assert process(*RUN[:-1], "--custom-ops", "twice.py").code == 0
    assert Path("log").read_text() == "done"


def test_custom_operator_that_is_not_supplied():
    code, _, err = custom_run("x")
    assert code == 3 and "--custom-ops" in err


def test_assume_version_reaches_the_reader(shared):
    run = ["--graph", min((shared / "legacy/v0.30").rglob("*.tosa")), "--validate-only"]
    assert cli(*run, "--assume-version", "0.30").code == 0
    code, _, err = cli(*run, "--assume_version", "0.12")
    assert code == 3 and "0.12" in err


def test_convert_there_and_back():
    assert cli("convert", "g.tosa", "g.json").code == cli("convert", "g.json", "h.tosa").code == 0
    assert Path("h.tosa").read_bytes() == Path("g.tosa").read_bytes()
    assert cli("--graph", "g.json", *RUN[2:]).code == 0


def test_a_bug_of_ours_exits_with_3(monkeypatch):
    monkeypatch.setattr(tosa_ref.SubgraphTraverser, "run", lambda *_, **__: [][0])
    code, _, err = cli(*RUN)
    assert code == 3 and "a bug in tosa-ref: IndexError" in err


def test_a_plain_run_imports_nothing_heavy():
    err = process(*RUN, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).err
    imported = {line.split("|")[-1].strip() for line in err.splitlines()}
    assert "tosa_ref.evaluation.traverser" in imported
    assert not imported & {"ml_dtypes", "flatbuffers", "numpy.random", "tosa_ref.builder"}


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@posix
def test_closed_pipe_leaves_a_whole_result(closed_pipe):
    assert process(*RUN, stdout=closed_pipe) == (3, None, "")
    assert np.array_equal(np.load("y.npy"), 2 * X)


@posix
@pytest.mark.parametrize(("arguments", "code"), [(["--oops"], 3), ([*RUN, "--profile=fp"], 2)])
def test_closed_pipe_for_messages_keeps_the_exit_code(closed_pipe, arguments, code):
    tosa_ref.save(single("BITWISE_OR", *map(tensor, "aby")), "g.tosa")
    assert process(*arguments, stderr=closed_pipe).code == code


@posix
def test_no_standard_output_at_all():
    outcome = process(*RUN, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.close(1))
    assert (outcome.code, outcome.err) == (0, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_standard_output():
    with Path("/dev/full").open("w") as full:
        code, _, err = process(*RUN, stdout=full)
    assert code == 3 and "No space left" in err and "Exception" not in err


@posix
def test_full_disk_loses_no_earlier_result():
    """The small output fits and the large one does not, so neither may be replaced."""
    import resource

    tensors = tensor("small", value=X), tensor("large", shape=(5000,), value=range(5000))
    tosa_ref.save(graph(tensors, [], "", "small large"), "g.tosa")
    Path("small.npy").write_text("earlier")
    Path("large.npy").write_text("earlier")
    before = contents(Path())
    code, _, err = process(
        *RUN[:2], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert code == 3 and "cannot write large.npy" in err
    assert contents(Path()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_out_of_memory():
    import resource

    multiples = tensor("m", "shape", (1,), 2**31 - 1)
    x, y = tensor("x", "int8", (1,), 1), tensor("y", "int8", (2**31 - 1,))
    tosa_ref.save(single("TILE", x, multiples, y), "g.tosa")
    code, _, err = process(
        *RUN[:2], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    )
    assert code == 3 and "out of memory" in err and "Traceback" not in err
    assert not Path("y.npy").exists()


def test_inputs_may_be_empty_as_a_command_template_leaves_it(tmp_path):
    b = tosa_ref.Builder()
    tosa_ref.save(b.build({"y": b.const([1, 2])}), tmp_path / "g.tosa")
    assert cli("--graph", tmp_path / "g.tosa", "--inputs", "--output-dir", tmp_path).code == 0
    assert np.load(tmp_path / "y.npy").tolist() == [1, 2]


@pytest.mark.parametrize("inputs", ["b.npy a.npy", "B.npy other.npy", "b=a.npy b.npy"])
def test_a_file_named_after_another_input_is_not_taken_by_position(inputs):
    code, _, message = cli("--graph", "g.tosa", "--inputs", *inputs.split())
    assert code == 3 and "would be the input 'a', and not 'b'" in message
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(("inputs", "factor"), [("a=b.npy b=a.npy", 2), ("b.npy b.npy", 0)])
def test_a_file_may_go_to_another_input_on_purpose(inputs, factor):
    assert cli("--graph", "g.tosa", "--inputs", *inputs.split()).code == 0
    assert np.array_equal(np.load("y.npy"), factor * X)


@posix
def test_a_result_follows_a_link_unless_that_leads_out_of_a_tests_folder():
    Path("test").mkdir()
    Path("precious").write_bytes(b"earlier")
    Path("test/y.npy").symlink_to("../precious")
    Path("test/desc.json").write_text('{"tosa_file": "../g.tosa"}')
    code, _, message = cli("--test-desc", "test", "--inputs", "a.npy", "b.npy")
    assert code == 3 and "a link out of its folder" in message
    assert Path("precious").read_bytes() == b"earlier"
    assert cli(*RUN, "--output-dir", "test").code == 0
    assert np.array_equal(np.load("precious"), 2 * X)


def test_threads_are_as_many_as_asked_for(tmp_path, monkeypatch):
    b, hired = tosa_ref.Builder(), []
    tosa_ref.save(b.build({"y": b.tosa.exp(b.input("x", (10**6,), "fp32"))}), tmp_path / "g.tosa")
    monkeypatch.setattr("tosa_ref.workers.threads._helpers.hire", lambda n: hired.append(n) or 0)
    for threads in 5, 1, 3:
        words = "--random-inputs", 0, "--output-dir", tmp_path, "--threads", threads
        assert cli("--graph", tmp_path / "g.tosa", *words).code == 0
    assert hired == [4, 2]
