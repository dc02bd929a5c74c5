"""Operators evaluated a part at a time, on several threads."""

import numpy as np
import pytest

import tosa_ref
from tests.ops.records import RECORDS
from tosa_ref import UnpredictableError
from tosa_ref.ops import OPERATORS, node, scatter_gather
from tosa_ref.ops.parts import tiles
from tosa_ref.workers.threads import using_threads

IN_PARTS = [op for op, kind in OPERATORS.items() if kind.part_size and not kind.copies]


@pytest.mark.parametrize("op", IN_PARTS)
def test_parts_agree_with_the_oracle(op, monkeypatch):
    cuts, in_parts = [], node.in_parts
    monkeypatch.setattr(node, "in_parts", lambda *given: cuts.append(1) or in_parts(*given))
    monkeypatch.setattr(OPERATORS[op], "part_size", 2)
    with using_threads(3):
        for row in OPERATORS[op].signature.types[:3]:
            for case in RECORDS[op].samples_of(row)[:8]:
                RECORDS[op].check(case)
                RECORDS[op].check(case, "views")
    assert cuts


@pytest.mark.parametrize("op", ["GATHER", "ROW_GATHER"])
def test_rows_gathered_in_parts_agree_with_the_oracle(op, monkeypatch):
    monkeypatch.setattr(scatter_gather, "_PART_SIZE", 4)
    with using_threads(3):
        for row in OPERATORS[op].signature.types[:3]:
            for case in RECORDS[op].samples_of(row):
                RECORDS[op].check(case)
                RECORDS[op].check(case, "views")


@pytest.mark.parametrize("most", [0, 1, 2, 5, 7, 21, 104, 105])
def test_tiles_cover_each_position_once(most):
    visits = np.zeros((5, 1, 3, 7), int)
    for tile in tiles(visits.shape, most):
        assert 1 <= visits[tile].size <= max(most, 1)
        visits[tile] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("threads", [1, 4])
def test_a_failed_require_is_placed_in_the_whole_tensor(threads):
    b = tosa_ref.Builder()
    x = b.input("x", (1000, 1000), "int32")
    values = np.zeros(x.shape, np.int32)
    values[[600, 999], [5, 7]] = 1 << 30
    with pytest.raises(UnpredictableError, match=r"at \[600,5\].*and 1 more element"):
        tosa_ref.run(b.build({"y": b.tosa.add(x, x)}), [values], threads=threads)


def test_unrounded_sums_are_the_same_for_any_number_of_threads():
    b, random = tosa_ref.Builder(), np.random.default_rng(0).standard_normal
    x = b.input("x", (1, 37, 41, 24), "fp32")
    x = b.tosa.conv2d(x, random((310, 3, 3, 24), np.float32), np.zeros(310, np.float32))
    x = b.tosa.depthwise_conv2d(x, random((3, 3, 310, 1), np.float32), np.zeros(1, np.float32))
    x = b.tosa.matmul(b.tosa.reshape(x, (1, 33 * 37, 310)), random((1, 310, 450), np.float32))
    graph = b.build({"y": b.tosa.reduce_sum(b.tosa.sin(x), axis=2)})
    inputs = [random((1, 37, 41, 24), np.float32)]
    results = (tosa_ref.run(graph, inputs, precise=True, threads=n)["y"] for n in (1, 2, 5))
    assert len({result.tobytes() for result in results}) == 1
