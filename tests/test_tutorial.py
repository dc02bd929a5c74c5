"""The tutorial's commands, in order, print what it shows. There, ... stands for any text."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np

import tosa_ref
from tests.command_line import cli
from tests.test_docs import TUTORIAL, blocks
from tosa_ref import faulty_backend


def printed_by(script):
    text = ""
    for line in script.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line)
        if program == "python":
            runpy.run_path(*words)
            continue
        code, out, err = cli(*words, *["-j", 1] * (words[0] in ("generate", "check")))
        assert program == "tosa-ref" and code == (2 if "--backend" in words else 0), out + err
        text += out
    return text


def test_a_newcomer_finds_the_bug(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Path("make_model.py").write_text(*blocks(TUTORIAL, "python"))
    for script, shown in zip(blocks(TUTORIAL, "sh"), blocks(TUTORIAL, "text"), strict=True):
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
        assert re.fullmatch(pattern, text := printed_by(script), re.S), text
    assert all(map(Path.exists, map(Path, ["report.html", "diff.html", "bug/desc.json"])))


def test_the_third_bug_is_there_to_find():
    b = tosa_ref.Builder()
    graph = b.build({"y": b.tosa.arithmetic_right_shift(b.input("x", (1,), "int8"), 1, round=True)})
    inputs = {"x": np.int8([3])}
    assert (tosa_ref.run(graph, inputs)["y"], faulty_backend.run(graph, inputs)["y"]) == (2, 1)
