"""`standard` catches the planted bugs, and the score cannot be had for nothing."""

import re

import numpy as np

import tosa_ref
from benchmarks.planted_bugs.planting import Bug, all_bugs, with_operators
from benchmarks.planted_bugs.scoring import score
from tosa_ref.conformance.generate import plan, write_suite
from tosa_ref.conformance.generate.planning import RecipeTest
from tosa_ref.ops import OPERATORS

STANDARD = plan()
BY_RECIPE = [test for test in STANDARD if isinstance(test, RecipeTest)]


def missed(folder, tests, bugs, seed=0):
    write_suite(folder, tests, seed=seed)
    return [name for name, caught in score(folder, bugs)[1].items() if not caught]


def test_standard_catches_every_bug_of_an_operator(tmp_path):
    bugs = [bug for bug in all_bugs() if bug.group != "compilers"]
    assert len(bugs) >= 60
    # Part of the suite is enough, and quicker. One bug in CAST shows only after a shift.
    ops = {"LOGICAL_LEFT_SHIFT"}.union(*(ops for bug in bugs for ops in bug.needs))
    slow = re.compile("fp8e5m2|_limit_|whole_range|_wide$|random_window|_local_bound_window")
    tests = [test for test in BY_RECIPE if test.op in ops and not slow.search(test.name)]
    assert missed(tmp_path, tests, bugs) == []


def test_standard_catches_every_bug_of_a_compiler(tmp_path):
    bugs = [bug for bug in all_bugs() if bug.group == "compilers"]
    assert len(bugs) >= 30
    chains = {ops for bug in bugs for ops in bug.needs}
    slow = re.compile(r"fp8|illegal|inexact|_long_(input|weight)_axis_-[234]|cast.*_(bf16.+|int16)")
    tests = [
        test
        for test in STANDARD
        if not slow.search(test.name)
        and (
            test.op in {op for ops in chains if len(ops) == 1 for op in ops}
            and test.scenario in ("edges", "scattered_specials", "special_input")
            if isinstance(test, RecipeTest)
            else frozenset(test.ops) in chains
        )
    ]
    assert missed(tmp_path, tests, bugs, seed=1) == []


def test_a_correct_operator_is_not_caught(tmp_path):
    class Reordered(OPERATORS["REDUCE_SUM"]):
        """Other last bits than ours, which the specification allows."""

        def eval(self, input):
            terms = input.astype(self.row.types[1].numpy).swapaxes(0, self.axis)
            return [sum(terms[::-1])[None].swapaxes(0, self.axis)]

    tests = plan(ops=["REDUCE_SUM"], profiles=["PRO-FP"], extensions=["bf16"])
    tests = [test for number, test in enumerate(tests) if test.op or number % 4 == 0]
    bug = Bug("reordered", "", with_operators(Reordered))
    assert missed(tmp_path, tests, [bug]) == ["reordered"]


def test_a_pool_has_windows_in_which_the_lowest_float_of_its_padding_is_the_largest():
    """MLIR takes that PAD for the pool's own padding, which -inf and NaN tell apart."""
    (test,) = (test for test in BY_RECIPE if re.search("fp32.*padded_with_lowest", test.name))
    case, lowest = test.case(0), np.finfo(np.float32).min
    (input,), (output,) = case.inputs.values(), tosa_ref.run(case.graph, case.inputs).values()
    channels_without_it = ~(input == lowest).any(axis=(0, 1, 2))
    assert (output[..., channels_without_it] == lowest).any()


def test_a_computed_tensor_is_given_as_two_outputs():
    (test,) = (test for test in BY_RECIPE if re.match("reverse.*output_twice", test.name))
    main = test.case(0).graph.main
    assert [op.op for op in main.operators] == ["REVERSE", "IDENTITY"]
    assert main.outputs == (*main.operators[-1].inputs, *main.operators[-1].outputs)
