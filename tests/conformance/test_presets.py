"""The presets iree, mlir and vulkan: with scripts in place of their tools, and with the tools."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.conformance.small_suite import X, binary, write_suite, write_test
from tosa_ref.conformance.backends import BackendError, Reply, ReplyKind, parse_backend, presets
from tosa_ref.conformance.backends.iree import IreeBackend
from tosa_ref.conformance.backends.toolchain import Stopped, Toolchain, all_but, new_steps
from tosa_ref.conformance.check.runner import check_suite
from tosa_ref.conformance.diff import Ruling, diff
from tosa_ref.conformance.fuzz import fuzz
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BF16, as_dtype
from tosa_ref.target import Target

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the tools are shell scripts")
each_preset = pytest.mark.parametrize("preset", ["iree", "mlir", "vulkan"])


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def write_tools(folder, code, *names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).write_text(f"#!/bin/sh\n{code}\n")
        (folder / name).chmod(0o755)


@each_preset
def test_a_missing_preset_says_how_to_install_it(preset, tmp_path, monkeypatch):
    monkeypatch.setenv(f"TOSA_REF_{preset.upper()}", str(tmp_path))
    with pytest.raises(BackendError, match=rf"there is no .* install .*`make {preset}`"):
        parse_backend(preset)


def test_what_make_installs_is_found_and_tried(tmp_path, monkeypatch):
    tools = "model-converter", "vgf_dump", "scenario_runner"
    write_tools(tmp_path / ".venv-vulkan/bin", "echo 'a.mlir:1:1: error: broken'; exit 1", *tools)
    monkeypatch.setattr(presets, "CHECKOUT", tmp_path)
    monkeypatch.delenv("TOSA_REF_VULKAN", raising=False)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BackendError, match=r"cannot run even a trivial graph \(.*broken\)"):
        parse_backend("vulkan")


@pytest.mark.parametrize(
    ("code", "validates", "kind"),
    [
        ("echo 'a.mlir:1:1: error: no'; exit 1", True, ReplyKind.REJECTED),
        ("echo 'a.mlir:1:1: error: no'; exit 1", False, ReplyKind.CRASHED),
        ("echo 'a.mlir:1:1: error: no'; kill -SEGV $$", True, ReplyKind.CRASHED),
        ("echo 'a.mlir:1:1: error: unknown attribute'; exit 1", True, ReplyKind.UNTRANSLATED),
        ("echo 'ERROR: no such operand'; exit 255", True, ReplyKind.REJECTED),
        ("echo 'sh: error while loading shared libraries'; exit 2", True, ReplyKind.CRASHED),
    ],
)
def test_only_a_diagnostic_rejects(code, validates, kind):
    with new_steps(30) as steps, pytest.raises(Stopped) as stopped:
        steps.run(["sh", "-c", code], validates=validates)
    assert stopped.value.reply.kind is kind


@pytest.mark.parametrize(
    ("said", "then", "kind"),
    [
        ("tosa.pad: padding must be non-negative", "exit 1", ReplyKind.REJECTED),
        ("tosa.pad: padding must be non-negative", "kill -SEGV $$", ReplyKind.CRASHED),
        ("the device is lost", "exit 1", ReplyKind.CRASHED),
    ],
)
def test_iree_may_reject_a_graph_as_it_runs(said, then, kind, tmp_path):
    write_tools(tmp_path / "bin", f"echo '<vm>:0: FAILED_PRECONDITION; {said}'; {then}", "run")
    backend = IreeBackend("iree", Settings(), "true", str(tmp_path / "bin/run"))
    assert backend.run(TestCase.of(binary("sub", "int32"), [X, X])).kind is kind


def test_steps_share_one_time_limit():
    with new_steps(30) as steps, pytest.raises(Stopped) as stopped:
        steps.started -= 30
        steps.run(["sleep", "20"])
    assert stopped.value.reply.reason == "sleep timed out after 30 s"


class Refuser(Toolchain):
    """It claims no bf16, and refuses the operator that it is named after, or else all bf16."""

    claims = all_but("EXT-BF16")

    def execute(self, test, steps):
        graph = test.graph
        if self.name in [
            *(op.op for op in graph.operators()),
            *(str(t.dtype) for t in graph.tensors()),
        ]:
            raise Stopped(ReplyKind.REJECTED, "no")
        try:
            return Reply(ReplyKind.RAN, results=tosa_ref.run(graph, test.inputs))
        except tosa_ref.IllegalGraphError:
            raise Stopped(ReplyKind.REJECTED, "illegal") from None


def bf16_difference():
    return binary("sub", "bf16"), [X.astype(BF16.numpy)] * 2


def test_check_skips_only_what_is_both_refused_and_not_claimed():
    write_suite(Path("suite"))
    write_test(Path("suite/sub/bf16"), *bf16_difference())
    illegal, inputs = bf16_difference()
    illegal.main.tensors["y"].shape = (2, 4)
    needs = {"expected_failure": True, "test_requirements": {"extensions_required": ["ext-bf16"]}}
    write_test(Path("suite/sub/illegal"), illegal, inputs, fields=needs)
    with pytest.MonkeyPatch.context() as patch:  # the workers could not import this module
        patch.setattr("tosa_ref.conformance.check.runner._execute", in_this_process)
        results = {r.name: r for r in check_suite("suite", Refuser("SUB", Settings())).results}
    assert {name: result.state for name, result in results.items()} == {
        "abs/bf16": "passed",
        "add/fp32": "passed",
        "add/illegal": "passed",
        "sub/bf16": "skipped",
        "sub/illegal": "skipped",
        "sub/int32": "failed",
    }
    assert results["sub/bf16"].reason == "SUB does not claim EXT-BF16"


def in_this_process(jobs, **_):
    return (job() for job in jobs.values())


def test_diff_names_what_is_not_claimed():
    report = diff(*bf16_difference(), Refuser("bf16", Settings()))
    assert report.exit_code == 3 and not report.faults
    assert report.summary == "Not judged: SUB #0: bf16 does not claim EXT-BF16"
    assert report.whole.ruling is Ruling.NOT_JUDGED


def test_fuzz_neither_draws_nor_blames_what_is_not_claimed():
    backend = Refuser("bf16", Settings())
    assert fuzz(backend, range(6)).passed == 6
    campaign = fuzz(backend, range(6), target=Target(None, ["fp"], ["bf16"]))
    assert campaign.open and not campaign.failures


@each_preset
def test_every_type_goes_in_and_comes_out(preset, install):
    install(preset)
    backend, values = parse_backend(preset), np.array([[-7, -1], [0, 6]])
    for name in "bool", "int4", "int8", "int16", "int32", "fp16", "fp32", "bf16", "fp8e4m3":
        b, x = tosa_ref.Builder(), values.astype(as_dtype(name).numpy)
        b.input("unused", (3,), "int32")
        graph = b.build({"y": b.tosa.identity(b.input("x", (2, 2), name))})
        reply = backend.run(TestCase.of(graph, [np.int32([1, 2, 3]), x]))
        assert reply.ran, (name, reply)
        assert reply.results["y"].shape == x.shape and reply.results["y"].tobytes() == x.tobytes()


@each_preset
def test_operands_keep_their_order_and_an_illegal_graph_is_rejected(preset, install):
    install(preset)
    backend, graph = parse_backend(preset), binary("sub", "int32")
    assert backend.run(TestCase.of(graph, [3 * X, X])).results["y"].tolist() == (2 * X).tolist()
    graph.main.tensors["y"].shape = (2, 4)
    assert backend.run(TestCase.of(graph, [X, X])).kind is ReplyKind.REJECTED


@each_preset
def test_outputs_that_fold_into_other_tensors_come_out(preset, install):
    install(preset)
    b = tosa_ref.Builder()
    x = b.input("x", (2, 3), "int32")
    y = b.tosa.add(x, x)
    same_x, same_y = (b.tosa.transpose(value, perms=[0, 1]) for value in (x, y))
    graph = b.build({"same_x": same_x, "y": y, "same_y": same_y})
    results = parse_backend(preset).run(TestCase.of(graph, [X])).results
    assert [r.tolist() for r in results.values()] == [(n * X).tolist() for n in (1, 2, 2)]


@each_preset
def test_an_input_that_folding_leaves_unused_displaces_no_other(preset, install):
    install(preset)
    b = tosa_ref.Builder()
    c, x, z = (b.input(name, (2, 3), "int32") for name in "cxz")
    graph = b.build({"y": b.tosa.select(b.tosa.equal(c, c), x, z)})
    reply = parse_backend(preset).run(TestCase.of(graph, [2 * X, X, 3 * X]))
    assert reply.results["y"].tolist() == X.tolist()


def results_of(*arguments):
    cli("check", *arguments, "-j", 1, "--json", "run.json")
    return json.loads(Path("run.json").read_text())["tests"]


def test_a_sample_on_vulkan(install):
    install("vulkan")
    ops = "AVG_POOL2D", "CAST", "COND_IF", "CONV2D", "MATMUL", "RESCALE", "TABLE"
    assert cli("generate", "smoke", "--size", "smoke", "-j", 1, "--op", *ops).code == 0
    tests = results_of("smoke", "--backend", "vulkan", "--shard", "1/2")
    assert [test for test in tests if test["state"] not in ("passed", "skipped")] == []
    passed = {test["operator"] for test in tests if test["state"] == "passed"}
    assert passed == {*ops, "(model)"} - {"COND_IF"}


def test_vulkan_without_a_driver_says_so(install, monkeypatch):
    install("vulkan")
    monkeypatch.setenv("VK_DRIVER_FILES", str(Path("none.json").absolute()))
    with pytest.raises(BackendError, match="needs a driver"):
        parse_backend("vulkan")


_MUL = "iree mlir vulkan", "iree-opt --canonicalize", "mlir-opt --canonicalize"
_DECOMPOSE = "mlir-opt --tosa-optional-decompositions"
FAULTS = [
    *((f"mul_{t}_fold", "wrong values", *_MUL) for t in ("int8", "int16")),
    *((f"cast_{t}_bool_fold", "wrong values", "mlir", _MUL[2]) for t in ("from", "to")),
    *((n, "wrong values", _MUL[0]) for n in ("max_pool_inf", "reduce_min_inf", "argmax_lowest")),
    ("transpose_conv_inf", "wrong values", "iree mlir", _DECOMPOSE),
    ("vulkan_negate_zero", "wrong values", "vulkan"),
    ("mlir21_resize_negative_offset", "wrong values", "mlir"),
    ("depthwise_pad_type", "rejected a legal graph", "iree mlir"),
    ("depthwise_pad_type", "invalid IR", "", _DECOMPOSE),
    ("mul_dynamic_shift", "invalid IR", "", _MUL[2]),
]


@pytest.mark.parametrize(
    ("folder", "cause", "backend"),
    [(f, cause, b) for f, cause, named, *passes in FAULTS for b in (*named.split(), *passes)],
)
def test_a_known_fault_is_reproduced(folder, cause, backend, shared, install):
    install(backend.partition("-")[0])
    option = "--pass" if " " in backend else "--backend"
    (test,) = results_of(shared / "backend-faults" / folder, option, backend)
    assert (test["state"], test["cause"]) == ("failed", cause)


def test_the_known_fault_that_has_only_mlir_is_reproduced(shared, install):
    install("mlir")
    graph = tosa_ref.load(shared / "backend-faults/reduce_transposes_negate/model.mlir")
    write_test(Path("test"), graph, [np.ones(t.shape, t.dtype.numpy) for t in graph.inputs])
    (test,) = results_of("test", "--pass", "mlir-opt --tosa-reduce-transposes")
    assert (test["state"], test["cause"]) == ("failed", "invalid IR")
