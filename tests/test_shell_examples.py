"""Each `tosa-ref` line of the docs and of --help runs, among the files that the examples name."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import yaml

import tosa_ref
from tests.command_line import COMMAND, cli
from tests.comparison.classifiers import write_classifiers
from tests.conformance.small_suite import write_test
from tests.importers.onnx.models import text_model
from tests.importers.tflite_files import INT32, chain
from tests.test_docs import PAGES, ROOT, TUTORIAL, blocks
from tosa_ref_cli.main import command as tosa_ref_command

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the backends are shell scripts")

SHAPE = 1, 3, 4, 5
QUICKER = {"generate": ["--size", "smoke", "--op", "ABS"], "fuzz": ["--count", "1", "-j", "1"]}


def scripts():
    for command in tosa_ref_command, *map(command_named, tosa_ref_command.list_commands(None)):
        yield command.help
    for page in set(PAGES) - {TUTORIAL}:
        yield from blocks(page, "sh") + blocks(page, "")
        for workflow in blocks(page, "yaml"):
            for job in yaml.safe_load(re.sub(r"\${{.*?}}", "1", workflow))["jobs"].values():
                yield from (step.get("run", "") for step in job["steps"])


def command_named(name):
    return tosa_ref_command.get_command(None, name)


def examples():
    """The arguments of each, once."""
    text = "\n".join(scripts()).replace("\\\n", "")
    lines = re.findall(r"^ *(?:\w+=\S+ )*tosa-ref (.*)", text, re.M)
    return sorted({tuple(shlex.split(line, comments=True)) for line in lines})


def model(words=()):
    """A graph with each input that a NAME=VALUE names. Where that gives sizes, they are open."""
    named = dict(word.split("=") for word in words if re.match(r"\w+=", word)) or {"image": ""}
    b = tosa_ref.Builder()
    graph = b.build([b.tosa.clz(b.input(name, SHAPE, "int32")) for name in named])
    for value, *tensors in zip(named.values(), graph.inputs, graph.outputs, strict=True):
        for tensor in tensors if value[:1].isdigit() else ():
            tensor.shape = (-1,) * len(value.split(","))
    return graph


def write_script(path, arguments):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nexec {shlex.join(COMMAND)} {arguments}\n")
    path.chmod(0o755)


def succeeds(*arguments):
    code, out, err = cli(*arguments)
    assert code == 0, out + err


@pytest.fixture(scope="module")
def furniture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("furniture")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        graph, x = model(), np.arange(60, dtype=np.int32).reshape(SHAPE)
        for test in ".", "test":
            write_test(Path(test), graph, [x])
        for name in "test.json", "model.mlir", "conv.tosa", "exp.tosa":
            tosa_ref.save(graph, name)
        Path("model.tflite").write_bytes(chain(["ABS"], SHAPE, INT32))
        absolute = "(int64[batch,3,4,5] image) => (int64[batch,3,4,5] y) { y = Abs(image) }"
        Path("model.onnx").write_bytes(text_model(absolute))
        shutil.copy(ROOT / "tests/formats/legacy/files/transposed-0.30.tosa", "old.tosa")
        for name in "in.npy", "m.npy", "x.npy":
            np.save(name, x)
        np.save("device_out.npy", *tosa_ref.run(graph, [x]).values())
        for results in "results", "device_tensors":
            succeeds("--test-desc", "desc.json", "--save-all", "--output-dir", results)
        for suite in "suite", "smoke", "fuzz-failures":
            succeeds("generate", suite, "--profile", "PRO-INT", "-j", 1, *QUICKER["generate"])
        for expected in Path("suite").glob("*/*/expected"):
            shutil.copytree(expected, "device-results" / expected.parent.relative_to("suite"))
        for test in Path("suite").glob("*/*"):
            if not (results := "device-results" / test.relative_to("suite")).exists():
                results.mkdir(parents=True)
                (results / "exit_code.txt").write_text("2")
        for shard in 1, 2:
            options = "--shard", f"{shard}/2", "--json", f"shard-{shard}.json"
            succeeds("check", "smoke", "--backend", "self", "-j", 1, *options)
        write_classifiers()
        for name in "known.txt", "known-failures.txt":
            Path(name).touch()
        write_script(Path("run"), '--test-desc "$1" --output-dir "$2"')
        write_script(Path("build/my-npu"), '--test-desc "$1" --output-dir "$2"')
        write_script(Path("bin/my-npu"), '--graph "$1" --inputs "$2" --output-dir "$4"')
        Path("npu.toml").write_text('operators = ["ABS", "CLZ"]')
        Path("my_npu.py").write_text("from tosa_ref import run\n")
        for code in (code for page in PAGES for code in blocks(page, "python")):
            if named := re.match(r"# (\w+\.py)\n", code):
                Path(named[1]).write_text(code, encoding="utf-8")
    return folder


@pytest.mark.parametrize("words", examples(), ids=" ".join)
def test_it_parses(words, monkeypatch):
    monkeypatch.setattr(click.Command, "invoke", lambda *_: 0)
    succeeds(*words)


@pytest.mark.parametrize("words", [w for w in examples() if "--scheduler" not in w], ids=" ".join)
def test_it_runs(words, furniture, tmp_path, monkeypatch, install):
    """Apart from one that names a cluster."""
    tools = {word.partition("-opt ")[0] for word in words} & {"arm", "iree", "mlir", "vulkan"}
    for preset in tools if {"--backend", "--pass"} & {*words} else ():
        install(preset)
    monkeypatch.chdir(shutil.copytree(furniture, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("tosa_ref.conformance.fuzz.graphs._OPERATORS", (2, 2))  # quick to compile
    for name in "model.tosa", "dynamic.tosa":
        tosa_ref.save(model(words), name)
    if words[0] == "report":  # as the shell expands shard-*.json
        words = [found for word in words for found in sorted(Path().glob(word)) or [word]]
    code, out, err = cli(*words, *(() if "--from" in words else QUICKER.get(words[0], ())))
    assert code in ((0, 2) if tools - {"arm"} else (0,)), out + err  # they have faults to find
