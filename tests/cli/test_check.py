import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import COMMAND, cli, contents, process
from tests.conformance.small_suite import (
    NAMES,
    function,
    is_gone,
    script,
    wait_until,
    write_suite,
    write_test,
)

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")

SORT = """
import numpy, tosa_ref

class Sort(tosa_ref.CustomOperator):
    domain, name = "example", "sort"

    def eval(self, values):
        return [numpy.sort(values)]
"""


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return write_suite(Path("suite"))


def check(backend, *options):
    return cli("check", "suite", "--backend", backend, "-j", 1, "--json", "out.json", *options)


def states():
    return {
        test["name"]: test["state"] for test in json.loads(Path("out.json").read_text())["tests"]
    }


def hanging_processes_are_gone():
    return all(map(is_gone, Path("hanging").read_text().split()))


def test_we_pass_and_the_suite_is_untouched(suite):
    before = contents(suite)
    code, out, err = check("self", "--junit", "r/junit.xml", "--html", "r/page.html")
    assert (code, out[:11]) == (0, "4 passed in") and all(
        " done in " in s for s in err.splitlines()
    )
    assert contents(suite) == before and len(contents(Path("r"))) == 2


def test_diff_reads_the_dump_that_run_makes_of_a_test():
    desc = Path("suite/sub/int32/desc.json")
    desc.write_text(desc.read_text().replace("y.npy", "result.npy"))
    assert cli("--test-desc", desc, "--output-dir", "dump", "--save-all").code == 0
    assert cli("diff", "--test-desc", desc, "--dump", "dump").code == 0


def test_a_command_gets_the_graph_and_inputs():
    ours = shlex.join(COMMAND) + " --graph {graph} --inputs {inputs} --output-dir {output_dir}"
    assert check(ours, "-k", "int32", "illegal").out.startswith("2 passed")


def test_arm_passes(arm, monkeypatch):
    monkeypatch.setenv("TOSA_REF_ARM", str(arm.bin))
    assert check("arm").out.startswith("4 passed")


def test_a_failure_can_be_repeated_and_rerun():
    code, out, _ = check(function("wrong"))
    assert code == 2 and "SUB: wrong values (1 test: int32)" in out
    again = cli(*shlex.split(out.partition("repeat: tosa-ref")[2].splitlines()[0]))
    assert again.code == 2 and "& done" in again.out
    assert check(function("wrong"), "--last-failed").code == 2
    assert states() == {"sub/int32": "failed"}


def test_only_news_is_red():
    known = "--known-failures", "known.txt"
    assert check(function("wrong"), *known, "--update-known-failures").code == 0
    assert Path("known.txt").read_text() == "sub/int32 => wrong values\n"
    assert check(function("wrong"), *known).code == 0
    assert check("self", *known).code == 2 and states()["sub/int32"] == "now passes"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "nothing"], "no test is selected"),
        (["--shard", "5/5"], "shard 5/5 gets none of 4"),
        (["--shard", "0/2"], "I from 1 to N"),
        (["-k", "add", "nothing"], "no test is selected by 'nothing'"),
        (["--op", "ADDD"], "no operator 'ADDD'. Did you mean ADD?"),
        (["--op", "ADD", "max-pool2d"], "no test is selected for 'MAX_POOL2D'"),
        (["--last-failed"], "none failed"),
        (["--op", "ABS", "--profile", "PRO-INT"], "all 1 are outside the target"),
        (["--timeout", "nan"], "more than 0"),
        (["--known-failures", "absent"], "cannot read absent"),
        (["--html", "suite"], "cannot write suite"),
        (["--html", "out.json"], "would replace another report"),
        (["--backend", "absent:run"], "cannot import absent:run"),
    ],
)
def test_what_cannot_be_done_is_exit_3(options, message):
    code, _, err = check("self", *options)
    assert code == 3 and message in err and not Path("out.json").exists()


@pytest.mark.parametrize(
    "words",
    [
        "check suite --html locked/new/page.html",
        "check suite --update-known-failures --known-failures locked/known.txt",
        "diff --test-desc suite/sub/int32 --json locked/out.json",
        "diff --test-desc suite/sub/int32 --reproducer locked/bug",
    ],
)
def test_a_read_only_folder_is_refused_before_the_run(words, monkeypatch):
    Path("locked").mkdir()
    access = os.access  # no mode keeps root out
    monkeypatch.setattr(os, "access", lambda p, mode: Path(p).name != "locked" and access(p, mode))
    code, out, err = cli(*words.split(), "--backend", "self")
    assert (code, out) == (3, "") and "locked is read-only" in err


@pytest.mark.parametrize(
    ("words", "file"),
    [
        ("check suite -j1 --update-known-failures --known-failures known.txt", "known.txt"),
        ("diff --test-desc suite/sub/int32 --reproducer bug", "bug/desc.json"),
    ],
)
def test_a_closed_pipe_costs_no_file(words, file):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        options = "--backend", function("wrong"), "--json", "out.json"
        assert process(*words.split(), *options, stdout=pipe).code == 3
    assert Path(file).exists() and Path("out.json").exists()


@posix
def test_it_runs_without_a_standard_error():
    words = shlex.join([*COMMAND, "check", "suite", "--backend", "self", "-j1"])
    assert subprocess.check_output(f"{words} 2>&-", shell=True).startswith(b"4 passed")


def test_a_crash_on_an_illegal_graph_shows_what_it_said():
    code, out, _ = check(script("raise KeyError('no kernel')"), "--kind", "negative")
    assert code == 2 and "KeyError: 'no kernel', but should reject the graph" in out


def test_a_drive_without_inode_numbers_hides_no_test(monkeypatch):
    def stat(path, **options):
        mode, _, *others = os.stat(path, **options)  # noqa: PTH116
        return os.stat_result([mode, 0, *others])

    monkeypatch.setattr(Path, "stat", stat)
    assert check("self").code == 0 and list(states()) == NAMES


def test_a_folder_without_tests_is_an_error():
    Path("empty").mkdir()
    assert cli("check", "empty", "--backend", "self").code == 3
    assert "cannot read" in cli("check", "absent", "--backend", "self").err


@posix
@pytest.mark.parametrize(
    ("name", "code", "state"), [("dies", 2, "failed"), ("kills_judge", 3, "error")]
)
def test_the_run_goes_on(suite, name, code, state):
    (suite / "sub").rename(suite / "a")
    assert check(function(name)).code == code
    assert list(states().values()) == [state, "passed", "passed", "passed"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets us adopt orphans")
def test_a_daemon_ends_with_the_run():
    start = "subprocess.Popen(['sleep', '99'], start_new_session=True, stdout=-3, stderr=-3)"
    check(script(f"import subprocess; open('hanging', 'w').write(str({start}.pid))"), "--op", "sub")
    assert hanging_processes_are_gone()


def test_self_is_given_the_users_operators_and_level():
    Path("ops.py").write_text(SORT)
    b = tosa_ref.Builder(tosa_ref.Target(level="none"))
    x = b.input("x", (3,), "int8")
    (y,) = b.tosa.custom([x], [((3,), "int8")], domain_name="example", operator_name="sort")
    beyond_8k = b.tosa.concat([y] * 65, axis=0)
    expected = {"y": np.int8([1, 2, 3] * 65)}
    write_test(Path("custom"), b.build({"y": beyond_8k}), [np.int8([3, 1, 2])], expected)
    options = "--backend", "self", "--custom-ops", "ops.py", "--level", "none"
    assert cli("check", "custom", *options, "-j", 1).out.startswith("1 passed")
    assert cli("diff", "--test-desc", "custom", *options).code == 0


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_stopping_reports_and_leaves_nothing_behind(name, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = [
        *COMMAND,
        "check",
        "suite",
        "--backend",
        function("hangs"),
        "-j1",
        "--json",
        "out.json",
    ]
    environment = os.environ | {"TMPDIR": str(scratch)}
    Path("out.json").write_text('{"exit_code": 0}')
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        wait_until(Path("hanging").exists)
        process.send_signal(getattr(signal, name))
        out, _ = process.communicate(timeout=30)
    wait_until(hanging_processes_are_gone)
    assert json.loads(Path("out.json").read_text())["exit_code"] == 3
    if name != "SIGKILL":
        assert process.returncode == 3 and out.endswith(" s: interrupted; 1 did not run\n")
        assert list(states()) == NAMES[:3] and not list(scratch.iterdir())


@posix
@pytest.mark.parametrize("command", ["diff --test-desc suite/sub/int32", "fuzz -j1"])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_stops_the_backend_of_the_other_commands_too(command, name, request):
    handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, handler))
    hangs = "sh -c 'echo $$ > pid; mv pid hanging; exec sleep 60'"
    with subprocess.Popen([*COMMAND, *command.split(), "--backend", hangs]) as process:
        wait_until(Path("hanging").exists)
        process.send_signal(getattr(signal, name))
        assert process.wait(30) == 3
    assert hanging_processes_are_gone()


@posix
def test_a_run_under_nohup_outlives_its_terminal():
    words = ["check", "suite", "--op", "sub", "--backend", function("hangs"), "--timeout", "1"]
    with subprocess.Popen(["nohup", *COMMAND, *words], stdout=subprocess.DEVNULL) as process:
        wait_until(Path("hanging").exists)
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == 2


def local_cluster(workers):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    scheduler = {"scheduler_kwargs": {"dashboard": False}, "local_directory": str(Path.cwd())}
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, **loopback, **scheduler
    )


def test_a_cluster_without_workers_is_not_waited_for_in_silence(monkeypatch):
    monkeypatch.setattr("tosa_ref.conformance.check.cluster.WORKERLESS_SECONDS", 0.5)
    monkeypatch.setattr("tosa_ref_cli.long_runs.PROGRESS_SECONDS", 0.2)
    with local_cluster(0) as cluster:
        code, _, err = check("self", "--scheduler", cluster.scheduler_address)
    assert code == 3 and "0 of 4 done in" in err and "has had no worker" in err


def test_a_cluster_must_have_our_version_and_a_backend_that_runs(monkeypatch):
    with local_cluster(1) as cluster:
        options = "--kind", "negative", "--scheduler", cluster.scheduler_address
        assert check("self", *options).code == 0
        assert "ran no legal graph" in check(function("rejects_all"), *options).out
        monkeypatch.setattr(tosa_ref, "__version__", "0.0.1")
        code, _, err = check("self", *options)
    assert code == 3 and "a Dask worker has tosa-ref" in err


@pytest.mark.parametrize("words", ["generate new --op CLZ", "fuzz --backend self --count 2"])
def test_progress_is_shown_without_a_terminal(words, monkeypatch):
    monkeypatch.setattr("tosa_ref_cli.long_runs.PROGRESS_SECONDS", 0.001)
    code, out, err = cli(*words.split(), "-j", 1)
    assert code == 0 and re.fullmatch(r"(\d+ of \d+ done in \d+ s\n)+", err) and "done" not in out


@posix
def test_a_cluster_loses_nothing_with_a_worker():
    psutil = pytest.importorskip("psutil")
    with local_cluster(2) as cluster:
        words = ["check", "suite", "--backend", function("hangs_once"), "--json", "out.json"]
        with subprocess.Popen([*COMMAND, *words, "--scheduler", cluster.scheduler_address]) as run:
            wait_until(Path("hanging").exists, 60)
            backend = psutil.Process(int(Path("hanging").read_text().split()[0]))
            worker = backend.parent().parent()
            assert worker.pid in [nanny.pid for nanny in cluster.workers.values()]
            worker.kill()
            assert run.wait(60) == 0
    assert states() == dict.fromkeys(NAMES, "passed")
    wait_until(hanging_processes_are_gone)
