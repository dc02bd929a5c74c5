"""The Python examples in the docs run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tosa_ref
from tests.command_line import cli
from tosa_ref.conformance.diff import diff
from tosa_ref_cli.main import command as tosa_ref_command

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"  # test_tutorial.py runs its commands
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [text for label, text in fenced if label == language]


def examples(page):
    return blocks(page, "python")


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(examples(page)), encoding="utf-8")
    done = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("name", tosa_ref_command.list_commands(None))
def test_every_command_has_an_example_in_its_help(name):
    code, out, _ = cli(name, "--help")
    assert code == 0 and re.search(r"Examples?:\n\s+tosa-ref ", out)


def test_every_public_name_is_in_the_manual():
    text = "".join((ROOT / f"docs/python-{p}.md").read_text("utf-8") for p in ("api", "types"))
    assert [name for name in tosa_ref.__all__ if not re.search(rf"(`|\.|# ){name}\b", text)] == []


def test_the_listed_members_of_public_types_exist():
    b = tosa_ref.Builder()
    graph = b.build([value := b.tosa.abs(b.input("x", (1,), "int32"))])
    traverser, report = tosa_ref.SubgraphTraverser(graph), diff(graph, [[1]], tosa_ref.run)
    objects = [graph, graph.main, *graph.operators(), *graph.inputs, value, value.dtype]
    objects += [traverser, traverser.target, report, *report.findings]
    objects += [report.unchanged, *report.unchanged.judgements]
    examples = {type(each).__name__: each for each in objects}
    examples["GraphNode"] = traverser.program.nodes[0]
    page = (ROOT / "docs/python-types.md").read_text("utf-8")
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#)", page, re.M | re.S))
    assert sections.keys() == examples.keys()
    for name, text in sections.items():
        members = re.findall(r"`(\w+)", " ".join(re.findall(r"^\|(.*?)\|", text, re.M)))
        assert members and set(members) <= set(dir(examples[name])), name
