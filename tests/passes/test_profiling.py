import itertools

import numpy as np

from tosa_ref import Builder, CustomOperator, operator_table
from tosa_ref.passes import profile, profiling


def counts(work):
    return work.calls, work.macs, work.bytes_read, work.bytes_written


def test_a_convolution():
    b = Builder()
    x = b.input("x", (1, 5, 5, 2), "fp32")
    y = b.tosa.conv2d(x, np.ones((4, 3, 3, 2), np.float32), np.zeros(4, np.float32))
    result = profile(b.build({"y": b.tosa.abs(y)}))
    read = 4 * (50 + 72 + 4 + 1 + 1)
    assert counts(result.by_op["CONV2D"]) == (1, 36 * 18, read, 144)
    assert counts(result.total) == (2, 36 * 18, read + 144, 288)
    assert all(entry.work.seconds > 0 for entry in result.entries)


def test_a_loop_counts_each_iteration_and_its_time_once(monkeypatch):
    monkeypatch.setattr(profiling, "perf_counter", itertools.count().__next__)
    b = Builder()
    _, y = b.tosa.while_loop(
        [b.input("n", (1,), "int32"), b.input("x", (1, 2, 2), "fp32")],
        lambda n, _: b.tosa.greater(n, [0]),
        lambda n, x: [b.tosa.sub(n, [1]), b.tosa.matmul(x, x)],
    )
    result = profile(b.build({"y": y}), [[5], np.eye(2, dtype=np.float32)[None]])
    calls = {op: work.calls for op, work in result.by_op.items()}
    assert calls == {"WHILE_LOOP": 1, "GREATER": 6, "SUB": 5, "MATMUL": 5}
    assert result.total.macs == 5 * 8
    assert result.total.seconds == 2 * 16 + 1  # the clock ticks twice for each operator inside


def test_custom_operators_and_the_least_of_several_runs(monkeypatch):
    clock = iter([0, 9, 10, 12, 20, 25])
    monkeypatch.setattr(profiling, "perf_counter", clock.__next__)

    class Same(CustomOperator):
        name = "same"

        def eval(self, x):
            return [x]

    b = Builder()
    (y,) = b.tosa.custom([b.input("x", (2,), "int8")], [((2,), "int8")], operator_name="same")
    total = profile(b.build({"y": y}), operators=operator_table(Same)).total
    assert (total.seconds, *counts(total)) == (2, 1, 0, 2, 2)
