"""`tosa-ref report`. Shards merge into a pass only if they are all there, once, and of one run."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.command_line import cli, contents
from tests.conformance.small_suite import NAMES, function, write_suite
from tosa_ref.conformance.suite_index import seed_of, write_index

RELEASE = Path(__file__).parents[1] / "conformance/release_0_1_0"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """1.json and 2.json, in the second of which a test failed."""
    folder = tmp_path_factory.mktemp("shards")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder))
        write_index(write_suite(Path("suite")), NAMES, seed=7)
        for shard, code in (1, 0), (2, 2):
            options = "--shard", f"{shard}/2", "--json", f"{shard}.json", "-j", shard
            options += "--exclude", "nothing", "x*y", "--backend", function("wrong")
            assert cli("check", "suite", *options).code == code
    return folder


@pytest.fixture(autouse=True)
def here(shards, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(shards, tmp_path / "here"))


def read(name):
    return json.loads(Path(name).read_text())


def change(name, **fields):
    Path(name).write_text(json.dumps(read(name) | fields))


def make_green():
    counts = dict.fromkeys(read("2.json")["counts"], 0) | {"passed": 2}
    tests = [{"name": test["name"], "state": "passed"} for test in read("2.json")["tests"]]
    change("2.json", tests=tests, counts=counts, exit_code=0)
    assert cli("report", "1.json", "2.json").code == 0


def test_shards_merge_into_the_whole_run():
    code, out, _ = cli("report", "2.json", "1.json", "--json", "all.json", "--junit", "all.xml")
    assert code == 2 and "3 passed, 1 failed" in out
    assert "repeat: tosa-ref check suite/sub/int32 --backend " in out
    merged, tests = read("all.json"), read("1.json")["tests"] + read("2.json")["tests"]
    assert merged["tests"] == sorted(tests, key=lambda test: test["name"])
    facts = [merged[key] for key in ("seed", "selection", "shards", "shard_count")]
    assert facts == [7, "--exclude nothing 'x*y'", [1, 2], 2]
    assert "repeat: " in ElementTree.parse("all.xml").find(".//failure").text
    assert cli("report", "all.json", "--json", "again.json").code == 2
    assert read("again.json") == merged


def test_a_missing_shard_leaves_no_verdict():
    code, out, _ = cli("report", "1.json", "--json", "all.json", "--html", "all.html")
    assert code == 3 and out.endswith("there is no report of shard 2/2\n")
    assert read("all.json")["exit_code"] == 3 and cli("report", "all.json").code == 3
    assert "No verdict: there is no report of shard 2/2" in Path("all.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shards": [1]}, "shard 1/2 is in both 1.json and 2.json"),
        ({"backend": "other"}, "2.json is of another run than 1.json: its backend is 'other'"),
        ({"seed": 8}, "its seed is 8, not 7"),
        ({"selection": "--profile PRO-INT"}, "its choice of options"),
        ({"tosa_ref": "9.9"}, "its version of tosa-ref"),
        ({"shard_count": 3}, "its number of shards"),
        ({"fingerprint": "0"}, "its set of tests"),
        ({"tests": [{"name": n, "state": "passed"} for n in NAMES[:2]]}, "'abs/bf16' is in both"),
        ({"tests": [{"name": n, "state": "passed"} for n in "ab"]}, "do not hold all the tests"),
        ({"stopped": "interrupted", "exit_code": 3}, "2.json: interrupted"),
        ({"exit_code": 2}, "2.json: the report is damaged: its tests do not agree"),
        ({"tests": [{"name": "a"}]}, "it lacks 'state'"),
        ({"tests": [{"name": "a", "state": "passed", "outputs": [1]}]}, "is damaged"),
        ({"tests": 1}, "is damaged"),
        ({"seconds": "1"}, "`seconds` cannot be '1'"),
        ({"seconds": float("nan")}, "is damaged"),
        ({"shards": [3]}, "numbers from 1 to 2"),
    ],
)
def test_a_shard_that_does_not_fit_is_never_a_pass(fields, message):
    make_green()
    assert cli("report", "1.json", "2.json", "--json", "all.json").code == 0
    change("2.json", **fields)
    code, out, err = cli("report", "1.json", "2.json", "--json", "all.json")
    assert code == 3 and message in out + err
    assert read("all.json")["exit_code"] == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("1.json 1.json", "shard 1/2 is in both"),
        ("1.json 2.json --json 2.json", "would replace an input"),
        ("--json 1.json 2.json", "1.json is a shard"),
        ("1.json suite/suite.json", "suite.json: it is not a report"),
        ("1.json 3.json", "cannot read 3.json"),
    ],
)
def test_wrong_files_are_named_and_nothing_is_lost(words, message):
    before = contents(Path())
    code, _, err = cli("report", *words.split())
    assert code == 3 and message in err and contents(Path()) == before


@pytest.mark.parametrize(
    "words",
    [
        "suite --backend build/absent",
        "absent --backend self",
        "suite --backend self -k nothing",
        "suite --backend self --target absent.toml",
    ],
)
def test_a_check_that_cannot_start_leaves_no_earlier_pass(words):
    make_green()
    assert cli("check", *words.split(), "--shard", "2/2", "--json", "2.json").code == 3
    code, out, _ = cli("report", "1.json", "2.json")
    assert code == 3 and "2 passed" in out and "2.json: the run did not finish" in out


def test_a_part_of_a_suite_has_its_seed():
    Path("suite/bug").mkdir()
    folders = "suite", "suite/add", "suite/add/fp32", "suite/bug", "."
    assert [seed_of(Path(folder)) for folder in folders] == [7, 7, 7, None, None]


@pytest.mark.parametrize(
    ("name", "code"), [("report.json", 3), ("shard-1.json", 3), ("shard-2.json", 2)]
)
def test_a_report_of_the_first_release_opens_whole_and_never_passes(name, code):
    """The first two passed, though one backend ran nothing and the other failed in shard 2."""
    done = cli("report", RELEASE / name, "--json", "new.json", "--html", "new.html")
    assert done.code == code and ("only a shard" in done.out) == (code == 3)
    old, new = read(RELEASE / name), read("new.json")
    del old["exit_code"], old["stopped"]
    for was, now in zip([old, *old.pop("tests")], [new, *new["tests"]], strict=True):
        assert {key: now[key] for key in was} == was
    assert "clz/clz_int32_" in Path("new.html").read_text("utf-8")


def test_shards_of_the_first_release_merge_with_no_verdict():
    code, out, _ = cli("report", RELEASE / "shard-1.json", RELEASE / "shard-2.json")
    assert code == 3 and "CLZ: wrong values" in out and "do not say which shards" in out
