import os
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

import tosa_ref
from tosa_ref.workers.cores import default_threads
from tosa_ref.workers.pool import Pool
from tosa_ref.workers.threads import share, using_threads

PATIENCE = 30  # seconds, which only a failure waits for


def test_that_many_threads_work_at_once_with_numpys_settings():
    together, seen = threading.Barrier(3, timeout=PATIENCE), {}

    def work(_):
        together.wait()
        seen[threading.current_thread()] = np.geterr()["over"]

    with using_threads(3), np.errstate(over="ignore"):
        share(work, range(6))
    assert list(seen.values()) == ["ignore"] * 3


def test_the_first_part_to_fail_is_reported_though_it_fails_last():
    later_failed = threading.Event()

    def work(part):
        if part == 0:
            assert later_failed.wait(PATIENCE)
        later_failed.set()
        raise IndexError(part)

    with using_threads(2), pytest.raises(IndexError, match="0"):
        share(work, range(9))


def test_ctrl_c_waits_for_the_parts_under_way_and_drops_the_rest():
    together, done = threading.Barrier(2, timeout=PATIENCE), []

    def work(part):
        if part < 2:
            together.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        threading.Event().wait(0.05)
        done.append(part)

    with using_threads(2), pytest.raises(KeyboardInterrupt):
        share(work, range(200))
    assert 1 <= len(done) < 100


def in_new_process(code):
    return subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], text=True).split()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_child_of_a_fork_gets_helpers_of_its_own():
    code = f"""
import os, threading
from tosa_ref.workers.threads import share, using_threads
def meet():
    together = threading.Barrier(2, timeout={PATIENCE})
    with using_threads(2):
        share(lambda _: together.wait(), range(2))
    print("met", flush=True)
meet()
if os.fork():
    os.wait()
meet()
"""
    assert in_new_process(code) == ["met"] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_child_of_a_fork_can_run_though_another_thread_was_starting_to():
    code = f"""
import os, signal, threading, time
from tosa_ref.workers import blas
inside, find = threading.Event(), blas._blas
blas._blas = lambda: inside.set() or time.sleep(0.1) or find()
def run():
    with blas.one_blas_thread():
        pass
threading.Thread(target=run).start()
inside.wait()
if os.fork():
    os.wait()
else:
    signal.alarm({PATIENCE})
    run()
    print("ran")
"""
    assert in_new_process(code) == ["ran"]


def test_a_part_that_exits_in_a_helper_is_not_taken_as_done():
    together, caller = threading.Barrier(2, timeout=PATIENCE), threading.current_thread()

    def work(_):
        together.wait()
        if threading.current_thread() is not caller:
            sys.exit(7)

    with using_threads(2), pytest.raises(SystemExit, match="7"):
        share(work, range(2))


def test_only_a_large_operator_starts_threads():
    code = """
import threading, numpy as np, tosa_ref
for size, threads in (1000, 3), (2000_000, 1), (2000_000, 3):
    b = tosa_ref.Builder()
    graph = b.build({"y": b.tosa.abs(b.input("x", (size,), "fp32"))})
    tosa_ref.run(graph, [np.ones(size, "f4")], threads=threads)
    print(threading.active_count())
"""
    assert in_new_process(code) == ["1", "1", "3"]


def test_the_jobs_of_a_pool_have_one_thread_each(monkeypatch):
    monkeypatch.setenv("TOSA_REF_THREADS", "5")
    with closing(Pool()) as pool:
        assert (default_threads(), pool.call(default_threads)) == (5, 1)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "many"])
def test_a_number_of_threads_that_makes_no_sense_is_refused(threads, monkeypatch):
    b = tosa_ref.Builder()
    graph = b.build({"y": b.tosa.abs(b.input("x", (1,), "fp32"))})
    with pytest.raises(tosa_ref.InputError, match="threads must be a whole number"):
        tosa_ref.SubgraphTraverser(graph, threads=threads)
    monkeypatch.setenv("TOSA_REF_THREADS", str(threads))
    with pytest.raises(tosa_ref.InputError, match="TOSA_REF_THREADS must be a whole number"):
        default_threads()
