import json
import re

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.passes.random_graphs import capturing_graph, make_dynamic
from tosa_ref import Builder, Target


@pytest.fixture
def inspect(tmp_path):
    def run(graph, *options):
        tosa_ref.save(graph, tmp_path / "g.tosa")
        code, out, err = cli("inspect", tmp_path / "g.tosa", *options)
        assert (code, err) == (0, "")
        return json.loads(out) if "--json" in options else out

    return run


def clamped(shape=(2, 8), dtype="fp32"):
    b = Builder(Target(level="none"))
    x = b.tosa.mul(b.input("x", shape, dtype), b.const(np.ones([1] * len(shape)), dtype))
    return b.build({"y": b.tosa.clamp(x, min_val=0, max_val=6)})


def test_the_summary(inspect):
    assert inspect(clamped()).splitlines() == [
        "version    1.0.0",
        "needs      TOSA 1.0; PRO-FP; level 8K",
        "inputs     x  fp32[2,8]",
        "outputs    y  fp32[2,8]",
        "constants  5 bytes",
        "memory     arena 128 bytes; peak 128 live, at operator #2",
        "operators  4",
        "                2 CONST",
        "                1 MUL",
        "                1 CLAMP",
    ]


def test_json_has_the_offsets(inspect):
    memory = inspect(clamped(), "--json")["memory"]
    offsets = {buffer["name"]: buffer["offset"] for buffer in memory["buffers"]}
    assert offsets["x"] == offsets["y"] == 64 - offsets["mul_0"]
    assert memory["steps"] == [2, 3]
    assert len(inspect(capturing_graph(), "--json")["memory"]["bodies"]) == 2


def test_attributes_are_listed_in_their_declared_order(inspect):
    assert "CLAMP(mul_0, min_val=0.0, max_val=6.0, nan_mode=PROPAGATE)" in inspect(
        clamped(), "--listing"
    )


def test_large_constants_are_summarised(inspect):
    b = Builder()
    graph = b.build({"y": b.tosa.abs(b.const(np.arange(11), "bf16"))})
    assert "ABS(input1=const_0: bf16[11]{min 0, max 10, mean 5})" in inspect(graph, "--listing")


def test_a_constant_has_a_line_only_if_no_operator_shows_it(inspect):
    b = Builder()
    returned = b.const([7], "int32", name="seven")
    y = b.tosa.concat(
        [b.tosa.mul(b.input("x", (1,), "int32"), returned), b.const([1, 2], "int32")], axis=0
    )
    graph = b.build([y])
    graph.main.outputs += ("seven",)
    assert inspect(graph, "--listing", "--json")["listing"] == [
        "main(x: int32[1]):",
        "  #0    seven: int32[1] = CONST({7})",
        "  #2    mul_0: int32[1] = MUL(x, input2=int32[1]{7}, shift=int8[1]{0})",
        "  #4    concat_0: int32[3] = CONCAT(mul_0, int32[2]{1,2}, axis=0)",
        "  return concat_0, seven",
    ]


def test_the_neighbourhood_of_a_tensor(inspect, tmp_path):
    b = Builder()
    x = b.input("x", (1,), "int32")
    for name in "abcdef":
        x = b.tosa.add(x, b.const([1], "int32", name=f"one_{name}"), name=name)
    graph = b.build([x])

    def around(*options):
        return re.findall(r"^(>?) *(?:#\d+ +)?(\w+)", inspect(graph, "--around", *options), re.M)[
            1:
        ]

    assert around("c") == [("", "b"), (">", "c"), ("", "d"), ("", "e")]
    assert around("x", "--steps", 1) == [("", "a")]
    assert around("one_f") == [(">", "one_f"), ("", "f"), ("", "return")]
    code, _, err = cli("inspect", tmp_path / "g.tosa", "--around", "one_")
    assert code == 3 and "no tensor 'one_'; the nearest names are 'one_" in err


def test_extensions_and_level(inspect):
    summary = inspect(clamped((1,) * 7, "bf16"), "--json")
    needs = summary["profiles"], summary["extensions"], summary["level"]
    assert needs == (["PRO-FP"], ["EXT-BF16"], "none")


def test_either_profile(inspect):
    b = Builder()
    graph = b.build({"y": b.tosa.logical_not(b.input("x", (1,), "bool"))})
    assert "TOSA 1.0; PRO-INT or PRO-FP; level 8K" in inspect(graph)


def test_unknown_sizes(inspect):
    graph = make_dynamic(clamped((7, 8)), 7)
    assert "peak 64 live, at operator #2\n           with x as [1,8]" in inspect(graph)
    assert "peak 640 live" in inspect(graph, "--shape", "x=10,8")


def test_an_illegal_graph_is_still_shown(inspect):
    graph = clamped()
    graph.main.operators[-1].inputs = ("nothing",)
    out = inspect(graph, "--listing")
    assert "problem    illegal graph: CLAMP #3 -> 'y' reads 'nothing'" in out
    assert "= CLAMP(nothing" in out
    assert inspect(graph, "--json")["memory"] is None


def test_names_cannot_drive_the_terminal(inspect):
    b = Builder()
    state = b.variable("v\x1b[2J", (1,), "fp32", [0])
    graph = b.build({"y\n": b.tosa.add(b.input("x\x1b[2J", (1,), "fp32"), state)})
    out = inspect(graph, "--listing")
    assert "\x1b" not in out
    assert "variables  'v\\x1b[2J'  fp32[1]" in out


def test_a_shape_for_no_input_is_a_usage_error(tmp_path):
    tosa_ref.save(clamped(), tmp_path / "g.tosa")
    code, _, err = cli("inspect", tmp_path / "g.tosa", "--shape", "z=1")
    assert code == 3
    assert "no input 'z'" in err


def test_an_old_file_shows_its_release(shared):
    out = cli("inspect", min(shared.glob("legacy/v0.80.1/**/*.tosa"))).out
    assert out.startswith("version    0.80.1, upgraded to 1.0.0")
