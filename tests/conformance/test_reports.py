import json
import re
from xml.etree import ElementTree

import pytest

from tests.conformance.small_suite import write_suite, wrong
from tosa_ref import Builder
from tosa_ref.conformance.backends import parse_backend
from tosa_ref.conformance.check.labels import type_of
from tosa_ref.conformance.check.results import CheckResult, CheckRun, State
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.check.trial import check_test
from tosa_ref.conformance.generate import plan
from tosa_ref.conformance.reports.json_data import json_report
from tosa_ref.conformance.reports.junit import junit_report
from tosa_ref.conformance.reports.text import last_line, news
from tosa_ref.conformance.settings import Settings

TEXT = "</script><img src=x onerror=alert(1)> ]]> $data \x1b[2J\x00"


@pytest.fixture
def run(tmp_path):
    tests, backend = find_tests(write_suite(tmp_path / "suite")), parse_backend(wrong)
    results = [check_test(test, backend, Settings()) for test in tests]
    results[-1].log = TEXT
    shares = [(0.5, True), ("inf", False)]
    steps = [{"operator": "ADD", "tensor": TEXT, "share": s, "conforms": c} for s, c in shares]
    results.append(CheckResult(TEXT, State.ERROR, "unreadable test", TEXT, steps=steps))
    results.append(CheckResult("old", State.KNOWN, "crashed", "exited with code 3", "ADD", "fp16"))
    run = CheckRun("my suite", "npu {desc}", results, folders={"sub/int32": "my suite/sub/int32"})
    run.backend_arguments = ["--backend", "npu {desc}"]
    return run


def test_the_summary_gives_a_command_and_obeys_no_escape(run):
    text = "\n".join([*news(run, verbose=True), last_line(run)])
    assert "SUB: wrong values (1 test: int32)" in text
    assert "repeat: tosa-ref check 'my suite/sub/int32' --backend 'npu {desc}'" in text
    assert text.endswith("3 passed, 1 failed, 1 error, 1 known failure in 0.0 s: the backend fails")
    assert "\x1b" not in text and r"\x1b[2J" in text and "old" not in text


def test_json(run):
    failure = json.loads(json_report(run))["tests"][3]
    worst = {"index": [1, 2], "result": 15, "reference": 10, "allowed_error": 0}
    assert failure["outputs"][0]["worst"][0] == worst
    assert failure["outputs"][0]["map"]["rows"] == ["009", "009"]


def test_junit_is_well_formed_and_red_if_the_run_stopped(run):
    run.stopped = "a file name that is not UTF-8: \udcff"
    suite = ElementTree.fromstring(junit_report(run))[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("7121")
    assert "result 15, reference 10" in suite.find("testcase[@name='sub/int32']/failure").text
    assert suite.find("testcase/system-out").text.startswith("</script><img")


def test_junit_has_only_the_attributes_that_jenkins_allows(run):
    totals, outcome = {"name", "time", "tests", "failures", "errors"}, {"type", "message"}
    allowed = {  # by junit-10.xsd of its xUnit plugin
        "testsuites": totals,
        "testsuite": totals | {"skipped"},
        "testcase": {"name", "time", "classname"},
        "system-out": set(),
    } | dict.fromkeys(["failure", "error", "skipped"], outcome)
    for element in ElementTree.fromstring(junit_report(run)).iter():
        assert set(element.attrib) <= allowed[element.tag]


@pytest.mark.parametrize(
    ("backend", "typed"),
    [
        ("self", "self"),
        ("npu {desc} a&b", '"npu {desc} a&b"'),
        ('"C:\\my npu\\run" -o C:\\', '"""C:\\my npu\\run"" -o C:\\\\"'),
        ("npu %PATH% x", '"npu "%"PATH"%" x"'),
    ],
)
def test_the_command_to_repeat_suits_cmd_exe(backend, typed, monkeypatch):
    monkeypatch.setattr("tosa_ref.workers.windows.IS_HOST", True)
    run = CheckRun("", backend, backend_arguments=["--backend", backend])
    command = run.command_to_repeat(CheckResult("suite\\add"))
    assert command == f"tosa-ref check suite\\add --backend {typed}"


def test_control_flow_is_filed_under_the_type_of_its_data():
    legal = [test for test in plan(ops=["COND_IF", "WHILE_LOOP"]) if test.op and not test.rule]
    for test in (test for test in legal if re.search("typical|no_inputs|iterations", test.name)):
        assert f"_{type_of(test.case(seed=0).graph, test.op)}_" in test.name


def test_bool_is_the_type_only_where_it_is_the_data():
    b = Builder()
    flags, x = b.input("flags", (1, 2, 1), "bool"), b.input("x", (1, 2, 1), "int8")
    graph = b.build([b.tosa.gather(flags, b.const([[0]], "int32")), b.tosa.select(flags, x, x)])
    assert [type_of(graph, op) for op in ("GATHER", "SELECT")] == ["bool", "int8"]
