"""Which tests of a suite, or which random graphs, catch each bug."""

from copy import deepcopy
from functools import cached_property, partial

import tosa_ref
from tosa_ref.conformance.fuzz import GraphSource
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.testcase import TestCase, read_graph
from tosa_ref.formats.desc import read_descriptor


class Trial:
    """One test, ready to be run with any bug. Its data is read only if a bug could show in it."""

    def __init__(self, name, graph, read_test, is_negative=False):
        self.name, self.graph, self.read_test, self.is_negative = (
            name,
            graph,
            read_test,
            is_negative,
        )
        self.ops = {op.op for op in graph.operators()}

    @cached_property
    def test(self):
        return self.read_test()

    @cached_property
    def reference(self):
        return Reference(self.test)

    @cached_property
    def correct(self):
        return self.outcome(tosa_ref.run)

    def outcome(self, backend):
        """The results, or the kind of refusal. Any other exception is a slip in the bug itself."""
        try:
            return backend(self.graph, deepcopy(self.test.inputs))  # a bug may write to them
        except tosa_ref.TosaError as error:
            return type(error)

    def passes(self, outcome):
        if self.is_negative:
            return outcome is tosa_ref.IllegalGraphError
        return isinstance(outcome, dict) and bool(self.reference.judge(outcome))

    def catches(self, bug):
        """A test that fails without the bug too earns nothing."""
        outcome = self.outcome(bug.backend)
        if _bytes(outcome) == _bytes(self.correct):
            return False
        return not self.passes(outcome) and self.passes(self.correct)


def _bytes(outcome):
    if not isinstance(outcome, dict):
        return outcome
    return [(result.shape, result.tobytes()) for result in outcome.values()]


def score(suite, bugs, enough=1):
    """The number of tests, and by bug the names of up to `enough` tests that catch it."""

    def size(path):
        return sum(file.stat().st_size for file in path.parent.iterdir()), path

    def trial(path):
        descriptor = read_descriptor(path)
        graph = read_graph(descriptor)
        read_test = partial(TestCase.read, descriptor, graph)
        return Trial(path.parent.name, graph, read_test, descriptor.expected_failure)

    paths = sorted(suite.rglob("desc.json"), key=size)  # most bugs are then caught by small tests
    return len(paths), _catching(map(trial, paths), bugs, enough)


def score_fuzz(count, bugs, enough=1, seed=0):
    """The same for the first graphs of `fuzz`, judged by their outputs alone."""
    source = GraphSource()

    def trial(number):
        graph, inputs = source.graph(seed, number)
        return Trial(str(number), graph, partial(TestCase, graph, inputs))

    return count, _catching(map(trial, range(count)), bugs, enough)


def _catching(trials, bugs, enough):
    caught = {bug.name: [] for bug in bugs}
    for trial in trials:
        left = [bug for bug in bugs if len(caught[bug.name]) < enough]
        if not left:
            break
        for bug in left:
            if any(ops <= trial.ops for ops in bug.needs) and trial.catches(bug):
                caught[bug.name].append(trial.name)
    return caught
