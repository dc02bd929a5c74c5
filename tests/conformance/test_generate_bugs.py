"""`standard` catches the planted bugs, and the score cannot be had for nothing."""

import re

from benchmarks.planted_bugs.planting import Bug, all_bugs
from benchmarks.planted_bugs.scoring import score
from tosa_ref.conformance.generate import generate, plan, write_suite
from tosa_ref.ops import OPERATORS


def test_standard_catches_every_planted_bug(tmp_path):
    bugs = all_bugs()
    assert len(bugs) >= 60
    # Part of the suite is enough, and quicker. One bug in CAST shows only after a shift.
    tests = plan(ops={"LOGICAL_LEFT_SHIFT", *(op for bug in bugs for op in bug.nodes)})
    slow = re.compile("fp8e5m2|_limit_|whole_range|_wide$|random_window|_local_bound_window")
    write_suite(tmp_path, [test for test in tests if not slow.search(test.name)])
    _, caught = score(tmp_path, bugs)
    assert [name for name, tests in caught.items() if not tests] == []


def test_a_correct_operator_is_not_caught(tmp_path):
    class Reordered(OPERATORS["REDUCE_SUM"]):
        """Other last bits than ours, which the specification allows."""

        def eval(self, input):
            terms = input.astype(self.row.types[1].numpy).swapaxes(0, self.axis)
            return [sum(terms[::-1])[None].swapaxes(0, self.axis)]

    generate(tmp_path, ops=["REDUCE_SUM"], profiles=["PRO-FP"], extensions=["bf16"])
    _, caught = score(tmp_path, [Bug("reordered", "", {"REDUCE_SUM": Reordered})])
    assert caught == {"reordered": []}
