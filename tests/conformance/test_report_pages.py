"""The pages of `check` and `diff`, in Chromium."""

import json

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import tosa_ref
from tests.command_line import cli
from tests.conformance import planted
from tests.conformance.small_suite import write_suite, write_test, wrong
from tests.conformance.test_reports import TEXT
from tools.browser import is_installed, set_screen, start_chromium
from tosa_ref.conformance.backends import parse_backend
from tosa_ref.conformance.check.results import CheckResult, CheckRun, State
from tosa_ref.conformance.check.suite import find_tests
from tosa_ref.conformance.check.trial import check_test
from tosa_ref.conformance.reports.check_page import html_report
from tosa_ref.conformance.reports.json_data import json_report, read_report
from tosa_ref.conformance.settings import Settings
from tosa_ref.dtypes import DTYPES

pytestmark = pytest.mark.skipif(not is_installed(), reason="needs chromium and chromedriver")

NAMES = "#tests summary code"
OPEN = "details[open] summary code"


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def open(self, html, address="", width=1280):
        file = self.folder / f"{len(list(self.folder.iterdir()))}.html"
        file.write_bytes(html)
        set_screen(self.browser, width, 800)
        self.browser.get(file.as_uri() + address)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def shows(self, selector, texts):
        """A view is drawn a moment after its address changes."""
        WebDriverWait(self.browser, 20, 0.05).until(
            lambda _: self.texts(selector) == texts, f"{selector}: {self.texts(selector)}"
        )

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.browser.switch_to.active_element

    def in_sight(self, selector):
        script = """const box = document.querySelector(arguments[0]).getBoundingClientRect();
            return box.left >= 0 && box.top >= 0 && box.right <= innerWidth && box.bottom <= 800"""
        return self.run(script, selector)


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, tmp_path_factory):
    yield Page(browser, tmp_path_factory.mktemp("pages"))
    assert browser.get_log("browser") == []  # no error, and nothing that the policy blocked


def checked(suite, backend):
    return [check_test(test, parse_backend(backend), Settings()) for test in find_tests(suite)]


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    results = checked(write_suite(tmp_path_factory.mktemp("suite")), wrong)
    results[-1].log = TEXT
    shares = [(0.5, True), ("inf", False)]
    steps = [{"operator": "ADD", "tensor": TEXT, "share": s, "conforms": c} for s, c in shares]
    results += [
        CheckResult(TEXT, State.ERROR, "unreadable test", TEXT, steps=steps),
        CheckResult("sub/fp16", State.FAILED, "crashed", "exited with code 3", "SUB", "fp16"),
        CheckResult("add/fp16", State.KNOWN, "crashed", "exited with code 3", "ADD", "fp16"),
    ]
    run = CheckRun("work/suite", "npu", results, started="2026-03-04 05:06:07Z", seed=7)
    run.shards, run.shard_count, run.selection = [2], 3, "--kind positive"
    return html_report(run)


def test_it_opens_on_what_is_broken_and_says_what_ran(page, html):
    page.open(html)
    assert page.texts("h1") == ["2 failed, 1 error"]
    facts = dict(zip(page.texts("dt"), page.texts("dd"), strict=True))
    wanted = {"Seed": "7", "Shard": "2 of 3", "Selection": "--kind positive"}
    assert facts.items() >= (wanted | {"Date": "2026-03-04 05:06:07Z"}).items()
    causes = ["✕crashed2", "✕wrong values1", "?unreadable test1"]
    assert page.texts("#broken h2 + ul a") == causes
    assert page.texts("#broken h3") == ["SUB", "?", "ADD"]


def test_filters_combine_and_every_view_has_an_address(page, html):
    page.open(html)
    page.find("#broken h2 + ul a").click()
    page.shows(NAMES, ["sub/fp16", "add/fp16"])
    page.find("[data-state='known failure']").click()
    page.shows(NAMES, ["add/fp16"])
    page.browser.back()
    page.shows(NAMES, ["sub/fp16", "add/fp16"])
    page.find("details:not([open]) summary").click()
    assert page.browser.current_url.endswith("#cause=crashed&open=add%2Ffp16")
    page.browser.refresh()
    assert page.texts(OPEN) == ["add/fp16"]
    page.run("location.hash = 'operator=SUB&open=abs/bf16'")
    page.shows(OPEN, ["abs/bf16"])


def test_the_matrix_leads_to_the_worst_elements_and_text_stays_text(page, html):
    page.open(html, "#view=matrix")
    assert page.texts("#matrix thead th")[-1] == "illegal graphs"
    assert page.texts("#matrix [title^='ADD ']") == ["✓ 1", "! 1/1", "✓ 1"]
    assert page.texts("#matrix [title^='ADD int32']") == []  # its only test is illegal
    page.find("#matrix [title='SUB int32: 1 failed']").click()
    page.shows(".numbers tr:nth-child(2) td", ["[1,2]", "15", "10", "5", "0"])
    assert len(page.texts("figure:has(+ div) rect.bad")) == 2
    assert page.texts("pre")[0] == TEXT
    page.run("location.hash = 'state=error'")
    page.shows(OPEN, [TEXT])
    assert [page.find(f"rect.{t}").get_attribute("height") for t in ("good", "bad")] == [
        "45",
        "142",
    ]
    assert page.run("return document.images.length") == 0


def test_search_misses_nothing(page, html):
    page.open(html, "#operator=SUB&type=int32")
    page.find("#search").send_keys("BF16")
    page.shows(NAMES, ["abs/bf16"])
    for query, names in {
        "fp16 sub": ["sub/fp16"],
        "a*/fp?2": ["add/fp32"],
        r"C:\my work\suite\abs\bf16\desc.json": ["abs/bf16"],
        "work/suite/sub/*": ["sub/fp16", "sub/int32"],
        "tosa-ref check 'suite/add/fp32' --backend npu": ["add/fp32"],
        "code 3": ["sub/fp16", "add/fp16"],
        "[(": [],
    }.items():
        page.run("location.hash = new URLSearchParams({q: arguments[0]})", query)
        page.shows(NAMES, names)


def test_it_works_by_keyboard(page, html):
    page.open(html, "#view=matrix")
    assert page.press(Keys.TAB * 5).get_attribute("id") == "search"  # after the four chips
    assert page.press(Keys.TAB * 6).text == "?"  # the first row of the matrix
    cell = page.press(Keys.DOWN * 3, Keys.RIGHT)
    assert cell.get_attribute("title") == "SUB int32: 1 failed"
    page.press(Keys.ENTER)
    page.shows(OPEN, ["sub/int32"])
    assert page.press(Keys.TAB * 3).text == "Copy"  # after the test and its log
    page.press(Keys.ENTER)
    page.shows("h4 button", ["Copied"])
    page.press("/").send_keys(Keys.CONTROL, "v")
    assert page.find("#search").get_attribute("value") == "tosa-ref check sub/int32"


def test_a_large_run_fits_a_phone_and_more_keeps_the_open_test(page):
    results = [
        CheckResult(f"op{i}/{dtype}", State.FAILED, "crashed", "", f"OP{i}", str(dtype))
        for i in range(40)
        for dtype in DTYPES.values()
    ]
    page.open(html_report(CheckRun("suite", "npu", results)), "#view=matrix", width=390)
    page.run("byId('matrix-frame').scrollIntoView(); byId('matrix-frame').scrollTo(9999, 9999)")
    assert page.in_sight("#matrix tbody tr:last-child th")
    assert page.in_sight("#matrix thead th:last-child")
    page.find("#matrix tbody tr:last-child th a").click()
    page.shows("#tests h3", ["OP9: crashed"])
    assert page.in_sight("#tests summary")
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
    page.run("location.hash = 'open=op0/fp32'")
    page.shows(OPEN, ["op0/fp32"])
    assert len(page.texts(NAMES)) == 200
    page.find(".more").click()
    assert len(page.texts(NAMES)) == len(results) and page.texts(OPEN) == ["op0/fp32"]


def test_the_drawn_table_has_the_values_of_the_json(page, tmp_path):
    big, nan, inf = 2**53, np.nan, np.inf
    right = {"a": [True, False], "b": np.float32([3, -0.0, inf, 2]), "c": [big, -(2**63) + 1]}
    given = {"a": [False, True], "b": np.float32([-0.0, nan, -inf, inf]), "c": [big + 1, 2**63 - 1]}
    b = tosa_ref.Builder()
    types = {"a": "bool", "b": "fp32", "c": "int64"}
    copies = {n: b.tosa.identity(b.input(f"{n}_in", (len(right[n]),), types[n])) for n in right}
    write_test(tmp_path / "suite", b.build(copies), [*map(np.asarray, right.values())])
    run = CheckRun("suite", "npu", checked(tmp_path / "suite", lambda graph, inputs: given))
    (tmp_path / "report.json").write_bytes(json_report(run))
    page.open(html_report(read_report(tmp_path / "report.json")))
    assert page.in_sight(".numbers td:last-child")
    page.find("details button").click()

    cells = page.texts(".numbers td")
    drawn = [cells[i : i + 5] for i in range(0, len(cells), 5)]
    assert sorted(row[1:3] for row in drawn) == sorted([
        ["false", "true"], ["true", "false"],
        ["-0", "3"], ["nan", "-0"], ["-inf", "inf"], ["inf", "2"],
        ["9007199254740993", "9007199254740992"], ["9223372036854775807", "-9223372036854775807"],
    ])  # fmt: skip
    assert ["[0]", "9007199254740993", "9007199254740992", "1", "0"] in drawn
    # Each number as the file spells it, but for the ".0" of a whole float.
    stored = json.loads(json_report(run), parse_int=str, parse_float=lambda t: t.removesuffix(".0"))
    worst = [each for output in stored["tests"][0]["outputs"] for each in output["worst"]]
    spelt = [json.dumps(each[key]).strip('"') for each in worst for key in ("result", "reference")]
    assert [text for row in drawn for text in row[1:3]] == spelt


def test_without_scripts_it_has_the_counts_and_the_failures(page, html):
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        page.open(html)
        text = page.find("body").get_property("innerText")
    finally:
        page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    for words in "3 passed", "1 known failure", "sub/int32: wrong values", "</script><img":
        assert words in text
    assert "abs/bf16" not in text and "Any cause" not in text


def test_diff_opens_on_the_first_wrong_operator(page, tmp_path):
    graph, inputs = planted.network("int8")
    write_test(tmp_path / "test", graph, inputs)
    backend, file = f"{planted.__file__}:wrong_clamp", tmp_path / "diff.html"
    assert cli("diff", tmp_path / "test", "--backend", backend, "--html", file).code == 2
    page.open(file.read_bytes(), width=390)
    assert page.texts("h1") == ["The backend does not conform."]
    assert page.texts(".chips a") == ["✕ violates: 3", "✓ conforms: 6"]
    assert page.texts(OPEN)[0].endswith("→ clamp0") and page.texts(".numbers td")[3:] == ["1", "0"]
    page.run("arguments[0].dispatchEvent(new Event('click'))", page.find("#chart rect"))
    page.shows(OPEN, ["CONV2D #4 → conv0"])
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
