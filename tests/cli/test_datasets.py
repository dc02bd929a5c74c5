"""--dataset, --quantize and --node-data, and `compare`."""

import json
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from benchmarks.damaged_layers import convolutions, damaged, weights_rounded
from tests.command_line import cli, contents
from tests.comparison.classifiers import PHOTOS, float_graph, int8_graph, write_classifiers
from tests.conformance import planted
from tests.conformance.small_suite import write_test


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classifiers()


def run(line):
    return cli(*line.split())


def nodes(file):
    results = json.loads(Path(file).read_text())["main"]["results"]
    return {key: result["value"] for key, result in results.items()}


def test_run_names_a_bad_sample_and_scores_the_others():
    scores = np.array([tosa_ref.run(float_graph(), [x])["scores"] for x in PHOTOS])
    np.save("labels.npy", scores.argmax(2))
    Path("images/2.npy").write_text("a photo")
    code, out, err = run("float.tosa --dataset images --labels labels.npy --output-dir o --save q")
    assert code == 3 and err.startswith("sample 2 (2.npy): error: ")
    assert "scores  fp32[8,1,10]" in out and "top-1 100.00% (7 of 7)" in out
    scores[2] = np.nan
    np.testing.assert_array_equal(np.load("o/scores.npy"), scores)
    assert np.load("o/q.npy").shape == (8, 1, 8, 6, 8)


@pytest.mark.parametrize("rule", ["1/128,-43", "image=0.0078125,-43"])
def test_one_run_takes_floats_too(rule):
    assert run(f"run --quantize {rule} int8.tosa --inputs photo.npy").code == 0
    steps = (np.rint(PHOTOS[0] * 128) - 43).astype(np.int8)
    np.testing.assert_array_equal(np.load("out.npy"), tosa_ref.run(int8_graph(), [steps])["out"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("float.tosa --labels labels.txt --inputs photo.npy", "--labels needs --dataset"),
        ("float.tosa --dataset images --inputs photo.npy", "--inputs does not go with"),
        ("float.tosa --dataset images --shape x=9,9", "--shape does not go with"),
        ("float.tosa --dataset images --bounds", "--bounds does not go with"),
        ("float.tosa --inputs photo.npy --quantize 1,0", "no integer input"),
        ("int8.tosa --inputs photo.npy --quantize 0.5", "is not like"),
        ("int8.tosa --dataset photos.npy", "--quantize"),
        ("diff float.tosa --dataset images --dump images", "--dump does not go with"),
        ("diff float.tosa --dataset photos.npy --backend self --json photos.npy", "an input"),
        ("profile float.tosa --node-data float.tosa", "would replace an input"),
        ("compare float.tosa", "Missing argument"),
        ("compare float.tosa int8.tosa --json int8.tosa", "would replace an input"),
        ("compare float.tosa int8.tosa --inputs photo.npy --html photo.npy", "an input"),
        ("compare float.tosa int8.tosa --dataset images --json images/r.json", "inside"),
        ("compare float.tosa int8.tosa --json r --html r", "another report"),
        ("compare float.tosa int8.tosa --inputs photos.npy", "needs shape"),
    ],
)
def test_mistakes_change_nothing(line, message):
    before = contents(Path())
    code, _, err = run(line)
    assert code == 3 and message in err
    assert contents(Path()) == before


def test_compare_names_the_layer_in_each_of_its_reports():
    graph = int8_graph()
    graph = damaged(graph, position := convolutions(graph)[1], weights_rounded)
    graph.main.operators[position].location = "<b>q</b>"
    tosa_ref.save(graph, "bad.tosa")
    reports = "--json r.json --html r.html --node-data n.json"
    code, out, _ = run(
        f"compare float.tosa bad.tosa --dataset images --labels labels.txt {reports}"
    )
    label = f"CONV2D #{position} (<b>q</b>)"
    assert code == 0 and out.startswith(f"{label} loses most")
    assert json.loads(Path("r.json").read_text())["worst"][0] == label
    page = Path("r.html").read_text("utf-8")
    assert "&lt;b&gt;q" in page and "<b>q" not in page and page.count("<circle") == 7
    values = nodes("n.json")
    assert values[f"main/op{position}"] == min(values.values()) < 20


def test_compare_goes_on_after_a_bad_sample_in_any_number_of_processes(monkeypatch):
    monkeypatch.setattr("tosa_ref.datasets.spreading._MOST_IN_BATCH", 8)
    np.save("images/0.npy", PHOTOS)
    one, two = (run(f"compare float.tosa int8.tosa --dataset images -j {jobs}") for jobs in (1, 2))
    assert one == two and one.code == 0
    assert "sample 0 (0.npy)" in one.err and "measured 7 samples; 1 failed" in one.out


def test_compare_takes_the_inputs_of_a_test_or_else_random_ones():
    write_test(Path("test"), float_graph(), [PHOTOS[0]])
    given = run("compare float.tosa int8.tosa --inputs photo.npy")
    assert run("compare test int8.tosa") == given and "random" not in given.out
    assert "note: random inputs" in run("compare float.tosa int8.tosa").out


def abs_of_seven_is_wrong(graph, inputs):
    return {name: y + (y == 7) for name, y in tosa_ref.run(graph, inputs).items()}


def test_diff_finds_the_one_sample_that_shows_a_fault():
    b = tosa_ref.Builder()
    tosa_ref.save(b.build([b.tosa.abs(b.input("x", (1,), "int32"))]), "abs.tosa")
    np.save("numbers.npy", np.int32([[1], [-7], [3]]))
    line = f"diff abs.tosa --dataset numbers.npy -j 2 --backend {__file__}:abs_of_seven_is_wrong"
    code, out, _ = run(f"{line} --json r.json --reproducer bug")
    assert code == 2 and "The details are those of sample 1." in out
    rulings = [sample["ruling"] for sample in json.loads(Path("r.json").read_text())["samples"]]
    assert rulings == ["conforms", "violates", "conforms"]
    assert np.load("bug/x.npy").tolist() == [-7]


def test_diff_does_not_pass_a_sample_that_it_could_not_judge():
    line = "diff int8.tosa --dataset images --quantize 0.01,0 --backend self -j 1"
    assert run(line).code == 0
    Path("images/3.npy").write_text("a photo")
    code, out, _ = run(line)
    assert code == 3 and "sample 3 (3.npy): " in out


def test_node_data_of_diff_and_profile():
    graph, inputs = planted.network("int8")
    write_test(Path("test"), graph, [inputs["x"]])
    assert run(f"diff test --backend {planted.__file__}:wrong_clamp --node-data d.json").code == 2
    assert next(key for key, share in nodes("d.json").items() if share > 1) == "main/op10"
    assert run("profile test --node-data p.json").code == 0
    computing = (i for i, op in enumerate(graph.main.operators) if op.op != "CONST")
    assert list(nodes("p.json")) == list(nodes("d.json")) == [f"main/op{i}" for i in computing]
