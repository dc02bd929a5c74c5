import itertools
import math

import numpy as np
import pytest

import tosa_ref
from benchmarks.verdicts.right_backends import keeps_fp16_in_fp32
from tests.conformance import planted
from tosa_ref.conformance.backends import parse_backend
from tosa_ref.conformance.backends.toolchain import all_but
from tosa_ref.conformance.fuzz import GraphSource, fuzz
from tosa_ref.conformance.judge import verify
from tosa_ref.dtypes import INT48
from tosa_ref.graph_file import to_bytes
from tosa_ref.ops import OPERATORS
from tosa_ref.target import Target

INTEGERS = Target("1.0", ["PRO-INT"])


def operators(graph):
    return [operator.op for operator in graph.main.operators if operator.inputs]


def test_graphs_are_legal_and_predictable_and_use_every_operator():
    source, seen = GraphSource(), set()
    for number in range(80):
        graph, inputs = source.graph(0, number)
        tosa_ref.run(graph, inputs, target=Target("1.0"))
        seen.update(operator.op for operator in graph.main.operators)
        assert len(operators(graph)) >= 60
    of_1_0 = {
        op
        for op, node in OPERATORS.items()
        if any(row.need.since == "1.0" for row in node.signature.types)
    }
    # Variables are read and written with IDENTITY, as in Arm's files.
    assert of_1_0 - seen <= {"CUSTOM", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE"}


@pytest.mark.parametrize(
    "target", [INTEGERS, Target("1.0", ["PRO-FP"]), Target("1.0", ["PRO-FP"], ["EXT-BF16"])]
)
def test_graphs_stay_within_their_target(target):
    source = GraphSource(target)
    for number in range(8):
        tosa_ref.run(*source.graph(5, number), target=target)


def test_all_extensions_are_those_of_the_chosen_profile():
    source = GraphSource(Target("1.0", ["PRO-INT"], ["all"]))
    graphs = (source.graph(0, number)[0] for number in range(8))
    types = {tensor.dtype for graph in graphs for tensor in graph.main.tensors.values()}
    assert INT48 in types
    assert not any(dtype.is_float for dtype in types)


@pytest.mark.parametrize(
    ("profile", "extensions", "message"),
    [("none", [], "name a profile"), ("PRO-INT", ["EXT-BF16"], "EXT-BF16 extends PRO-FP")],
)
def test_a_target_that_no_backend_can_have_is_an_error(profile, extensions, message):
    with pytest.raises(tosa_ref.InputError, match=message):
        GraphSource(Target("1.0", [profile], extensions))


def test_graphs_of_the_draft_have_its_operators_and_types():
    source, ops, types = GraphSource(spec="1.1"), set(), set()
    for number in range(25):
        graph, inputs = source.graph(0, number)
        tosa_ref.run(tosa_ref.load(to_bytes(graph)), inputs)
        ops.update(operators(graph))
        types.update(tensor.dtype.name for tensor in graph.tensors())
    assert {"MATMUL_T", "ROW_GATHER", "MAX_POOL2D_ADAPTIVE"} <= ops and "int64" in types


def test_minutes_end_an_endless_campaign_but_not_before_its_first_graph():
    campaign = fuzz(planted.correct, itertools.count(), minutes=1e-9)
    assert campaign.graphs == campaign.passed == 1


def test_a_later_target_gives_the_same_graphs():
    later, first = GraphSource(Target("1.1")), GraphSource()
    assert all(to_bytes(later.graph(0, n)[0]) == to_bytes(first.graph(0, n)[0]) for n in range(4))


def test_a_graph_depends_only_on_the_seed_and_its_number():
    def contents(source, seed, number):
        graph, inputs = source.graph(seed, number)
        return to_bytes(graph), [value.tobytes() for value in inputs.values()]

    source = GraphSource()
    forwards = [contents(source, 3, number) for number in range(4)]
    assert forwards[::-1] == [contents(GraphSource(), 3, n) for n in reversed(range(4))]
    assert forwards[0] != contents(source, 4, 0)


@pytest.mark.parametrize("backend", [planted.correct, keeps_fp16_in_fp32])
def test_a_conforming_backend_has_no_failures(backend):
    target = Target("1.0", [], ["EXT-CONTROLFLOW", "EXT-VARIABLE", "EXT-INT16"])
    campaign = fuzz(backend, range(10), target=target)
    assert (campaign.failures, campaign.open, campaign.passed) == ([], {}, 10)


@pytest.mark.parametrize("op", ["CONV2D", "MATMUL", "PAD", "RESHAPE", "AVG_POOL2D", "SLICE"])
def test_a_planted_bug_shrinks_to_its_operator_on_a_few_elements(op):
    backend = planted.with_bug(op, planted.nudge)
    source = GraphSource(INTEGERS)
    numbers = (n for n in range(500) if op in operators(source.graph(0, n)[0]))
    campaign = fuzz(backend, [next(numbers) for _ in range(3)], target=INTEGERS)
    assert campaign.failures
    for failure in campaign.failures:
        graph, inputs = failure.finding.test.graph, failure.finding.test.inputs
        assert operators(graph) == [op]
        assert max(tensor.size for tensor in (*graph.inputs, *graph.outputs)) <= 4
        assert not verify(graph, inputs, backend(graph, inputs))


def test_shrinking_keeps_the_size_that_a_bug_needs():
    backend = planted.with_bug("CLAMP", planted.nudge, lambda n, _: n.outputs[0].shape[-1:] > (4,))
    source = GraphSource(INTEGERS)

    def has_it(number):
        main = source.graph(0, number)[0].main
        clamped = (main.tensors[op.outputs[0]] for op in main.operators if op.op == "CLAMP")
        return any(tensor.shape[-1:] > (4,) for tensor in clamped)

    campaign = fuzz(backend, itertools.islice(filter(has_it, range(100)), 2), target=INTEGERS)
    assert campaign.failures
    for failure in campaign.failures:
        (output,) = failure.finding.test.graph.outputs
        assert (math.prod(output.shape), output.shape[-1]) == (5, 5)


def test_a_fusion_bug_shrinks_to_its_pair_and_duplicates_are_dropped():
    source = GraphSource(INTEGERS)

    def shows_it(number):
        graph, inputs = source.graph(0, number)
        return not verify(graph, inputs, planted.wrong_fusion(graph, inputs))

    numbers = list(itertools.islice(filter(shows_it, range(100)), 4))
    failures = fuzz(planted.wrong_fusion, numbers, target=INTEGERS).failures
    assert sum(len(failure.graphs) for failure in failures) > len(failures) > 0
    for failure in failures:
        graph, inputs = failure.finding.test.graph, failure.finding.test.inputs
        assert operators(graph) == ["RESCALE", "CLAMP"]
        assert np.prod(graph.outputs[0].shape) == 1
        assert not verify(graph, inputs, planted.wrong_fusion(graph, inputs))


@pytest.mark.parametrize(
    "refuses",
    [
        lambda graph: "WHILE_LOOP" in operators(graph),
        lambda graph: any(tensor.variable for tensor in graph.main.tensors.values()),
    ],
)
def test_bodies_and_variables_shrink_too(refuses):
    target = Target("1.0", ["PRO-INT"], ["EXT-CONTROLFLOW", "EXT-VARIABLE"])
    source = GraphSource(target)
    number = next(n for n in range(150) if refuses(source.graph(0, n)[0]))
    (failure,) = fuzz(planted.refusing(refuses), [number], target=target).failures
    assert {tensor.size for tensor in failure.finding.test.graph.outputs} == {1}


def test_a_crash_is_a_failure_too():
    backend = planted.refusing(lambda graph: "TRANSPOSE" in operators(graph))
    campaign = fuzz(backend, range(4), target=INTEGERS)
    (failure,) = campaign.failures
    assert failure.name.startswith("crashed-transpose-")
    assert operators(failure.finding.test.graph) == ["TRANSPOSE"]
    assert len(failure.graphs) > 1


@pytest.mark.parametrize(("target", "rank"), [(None, 6), (Target(level="none"), 7)])
def test_graphs_are_judged_at_the_level_that_they_are_drawn_for(target, rank, monkeypatch):
    """A preset's claims have no level, and a graph of rank 7 once ended the campaign."""
    ranks = []

    def deepest(source, seed, number):
        ranks.append(min(source.target.level.max_rank, 7))
        b, x = tosa_ref.Builder(source.target), np.ones((1,) * ranks[-1], np.int32)
        return b.build([b.tosa.clz(b.input("x", x.shape, "int32"))]), {"x": x}

    monkeypatch.setattr(GraphSource, "graph", deepest)
    unlimited = Target(level="none")
    backend = parse_backend(lambda graph, inputs: tosa_ref.run(graph, inputs, target=unlimited))
    backend.claims = all_but()
    assert (fuzz(backend, [0], target=target).passed, ranks) == (1, [rank])
