"""The folder that `tosa-ref generate` writes, and the one that is committed."""

import json
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

import tosa_ref
from tests.command_line import cli, process
from tosa_ref.conformance.generate import generate, plan, write_suite
from tosa_ref.conformance.judge.stored import compare_files
from tosa_ref.conformance.suite_index import read_index, write_index

VECTORS = Path(__file__).parents[2] / "test_vectors"
SMALL = "--size", "smoke", "--op"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def test_the_committed_vectors_are_current(tmp_path):
    committed = files(VECTORS)
    assert sum(map(len, committed.values())) < 2_000_000
    del committed[".gitattributes"]
    ops = {path.partition("/")[0] for path in json.loads(committed["suite.json"])["tests"]}
    ops.discard("chains")
    generate(tmp_path, ops=ops, size="smoke")
    fresh = files(tmp_path)
    stale = [name for name in {*committed, *fresh} if committed.get(name) != fresh.get(name)]
    assert not stale, "run `make vectors`"


def test_bytes_depend_only_on_the_seed_and_the_name(tmp_path):
    together, alone, other = (tmp_path / name for name in ("together", "alone", "other"))
    assert (
        process("generate", together, *SMALL, "CAST", "clz", "NEGATE", "CONV2D", "-j", 2).code == 0
    )
    for folder, seed in (alone, 0), (other, 1):
        generate(folder, ops=["NEGATE"], profiles=["PRO-INT"], size="smoke", seed=seed)
    assert files(alone / "negate").items() < files(together / "negate").items()
    assert files(alone / "negate").keys() == files(other / "negate").keys()
    assert files(alone / "negate") != files(other / "negate")


def test_the_stored_files_are_enough_to_judge_a_result(tmp_path):
    tests = plan(ops=["EXP", "MATMUL", "RESCALE", "RESIZE"], extensions=["inexactround"])
    tests = [test for test in tests if test.op][::7]
    write_suite(tmp_path, tests)
    judged = 0
    for folder in (tmp_path / test.path / "expected" for test in tests if not test.rule):
        result, precise, bounds = (folder / f"{n}output.npy" for n in ("", "precise_", "bounds_"))
        if precise.exists():
            stored = str(result), str(precise), str(bounds) if bounds.exists() else None
            assert compare_files(folder.parent / "desc.json", None, *stored).conforms
            judged += 1
    assert judged > 20


def test_we_pass_our_own_suite(tmp_path):
    shutil.copytree(VECTORS, tmp_path / "suite")
    assert cli("check", tmp_path / "suite", "--backend", "self", "-j", 1).code == 0


def test_generating_again_replaces_our_tests_and_keeps_the_rest(tmp_path):
    suite = tmp_path / "suite"
    cli("generate", suite, *SMALL, "ADD", "SUB", "ABS")
    shutil.rmtree(suite / "abs")
    (suite / "sub/mine").mkdir()
    mine = {"known.txt": b"x", "sub/mine/desc.json": b"{}"}
    mine |= {f"add/add_int32_typical/{name}": b"x" for name in ("notes.txt", "expected/mine.npy")}
    for name, data in mine.items():
        (suite / name).write_bytes(data)
    (suite / ".generating-killed/add").mkdir(parents=True)
    outcome = cli("generate", suite, *SMALL, "CLZ")
    removed, wrote = outcome.out.splitlines()
    assert removed.startswith("removed ") and removed.endswith("in 'abs', 'add', 'chains', 'sub'")
    assert wrote == f"wrote 2 tests (1 negative) of 1 operator to {suite}"
    cli("generate", tmp_path / "fresh", *SMALL, "CLZ")
    assert files(suite) == files(tmp_path / "fresh") | mine
    assert {path.name for path in suite.iterdir()} == {
        "add",
        "clz",
        "known.txt",
        "sub",
        "suite.json",
    }
    cli("generate", tmp_path / "fresh", *SMALL, "ADD")
    for _ in range(2):  # into the folder that only the notes kept, and then over its test
        assert cli("generate", suite, *SMALL, "ADD").code == 0
        assert files(suite) == files(tmp_path / "fresh") | mine


def test_every_kind_of_file_that_we_generate_is_removed_again(tmp_path):
    tests = plan(ops=["CAST", "MATMUL", "WHILE_LOOP"], spec="1.1", size="smoke")[::5]
    write_suite(tmp_path, tests)
    assert {"bounds_output.npy", "output_scale.npy"} <= {path.name for path in tmp_path.rglob("*")}
    assert write_suite(tmp_path, []) == [test.path for test in tests]
    assert [path.name for path in tmp_path.iterdir()] == ["suite.json"]


@pytest.mark.parametrize(
    "contents",
    [
        {"notes.txt": "mine"},
        {"suite.json": "[]"},
        {"suite.json": "{"},
        {"suite.json": '{"generator": "tosa-ref generate", "tests": ["../outside"]}'},
        {"suite.json": '{"generator": "tosa-ref generate", "tests": []}', "clz": "mine"},
        {
            "suite.json": '{"generator": "tosa-ref generate", "tests": []}',
            "clz/clz_int32_typical/desc.json": "mine",
        },
    ],
)
def test_what_we_did_not_write_is_never_overwritten(tmp_path, contents):
    (tmp_path / "outside").write_text("mine")
    for name, text in contents.items():
        (tmp_path / "suite" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "suite" / name).write_text(text)
    before = files(tmp_path)
    for folder in "suite", "outside", "outside/below":
        outcome = cli("generate", tmp_path / folder, *SMALL, "CLZ")
        assert (outcome.code, outcome.err.count("\n")) == (3, 1)
        assert "bug" not in outcome.err
    assert files(tmp_path) == before


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_interrupted_run_leaves_the_suite_as_it_was(tmp_path, jobs):
    def interrupt(_):
        raise KeyboardInterrupt

    generate(tmp_path, ops=["CLZ"], size="smoke")
    before = files(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_suite(tmp_path, plan(ops=["ADD"]), jobs=jobs, progress=interrupt)
    assert files(tmp_path) == before


def test_a_worker_that_cannot_write_says_why(tmp_path):
    tests = plan(ops=["ADD"])
    with pytest.raises(tosa_ref.FileError, match=f"cannot write .*{tests[0].name}"):
        write_suite(tmp_path, [tests[0], *tests], jobs=2)  # the folder is there the second time


def test_a_script_can_use_several_jobs_without_a_main_guard(tmp_path):
    """Where Python does not fork, the workers of `multiprocessing` run the script again."""
    (tmp_path / "script.py").write_text(
        "import multiprocessing\n"
        "from tosa_ref.conformance.generate import generate\n"
        "multiprocessing.set_start_method('spawn')\n"
        "generate('suite', size='smoke', jobs=2)\n"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "suite/negate/negate_int8_typical/desc.json").exists()


def test_list_names_the_tests_and_writes_nothing(tmp_path):
    outcome = cli("generate", tmp_path / "suite", "--list", *SMALL, "CLZ")
    assert outcome.out.split() == [
        "clz/clz_int32_illegal_output-shape_longer_axis_first",
        "clz/clz_int32_typical",
    ]
    assert not (tmp_path / "suite").exists()
    assert cli("generate", *SMALL, "CLZ", "suite").code == 3


def test_arms_runner_accepts_our_tests(arm, tmp_path):
    from tools.conformance import run

    ops = ["CAST", "CONV2D", "EXP", "POW", "RESCALE", "RESIZE", "RFFT2D", "WHILE_LOOP"]
    tests = generate(tmp_path / "suite", ops=ops, size="smoke")
    # It has no rule for a chain of floats.
    chains = [test for test in tests if not test.op and "_int" in test.name]
    chosen = [test for test in tests if test.op][::2] + chains
    folders = [tmp_path / "suite" / test.path for test in chosen]
    outcomes = run(arm, Namespace(drop_in=False, jobs=1), folders, tmp_path)
    assert chains and outcomes == {"passed": len(folders)}


def test_arms_runner_accepts_our_block_scaled_tests(arm, tmp_path):
    from tools.conformance import run

    ops = ["CAST", "CAST_FROM_BLOCK_SCALED", "CAST_TO_BLOCK_SCALED", "RESIZE", "SLICE"]
    every = plan(ops=ops, extensions=["mx-common", "mx-int8"], spec="1.1", size="smoke")
    tests = [test for test in every if "mxint8" in test.name and not test.rule]
    assert {test.op for test in tests} == set(ops)
    write_suite(tmp_path / "suite", tests)
    folders = [tmp_path / "suite" / test.path for test in tests]
    assert run(arm, Namespace(drop_in=False, jobs=1), folders, tmp_path) == {"passed": len(tests)}


def test_the_index_takes_every_name_that_is_planned(tmp_path):
    paths = [test.path for test in plan(ops=["ADD"])]
    assert "add/add_fp32_by_constant_0.5" in paths
    write_index(tmp_path, paths, 0)
    assert read_index(tmp_path) == paths
