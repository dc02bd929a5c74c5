import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import contents
from tests.comparison.classifiers import PHOTOS, calibration, int8_graph, quantized
from tests.passes.random_graphs import make_dynamic, random_graph
from tosa_ref import FileError, InputError, run_dataset
from tosa_ref.passes.batching import batched

A, B = np.arange(-36, 36, dtype=np.int32).reshape(12, 2, 3), np.full((12, 2, 3), 5, np.int32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()


def graph_of(function, *names, shape=(2, 3), dtype="int32"):
    b = tosa_ref.Builder()
    return b.build({"y": function(b.tosa, *(b.input(name, shape, dtype) for name in names))})


def absolute(**options):
    return graph_of(lambda tosa, x: tosa.abs(x), "a", **options)


def identity(shape, dtype):
    return graph_of(lambda tosa, x: tosa.identity(x), "a", shape=shape, dtype=dtype)


def difference():
    return graph_of(lambda tosa, a, b: tosa.sub(a, b), "a", "b")


def results(graph, dataset, **options):
    assert run_dataset(graph, dataset, "out", **options).failures == []
    return np.load("out/y.npy")


@pytest.mark.parametrize("array", [A, np.asfortranarray(A), A.astype(">i8"), A[:, None]])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_one_file_with_a_row_for_each_sample(array, save, monkeypatch):
    monkeypatch.setattr("tosa_ref.formats.stacked._FORTRAN_BYTES", 120)  # several passes
    monkeypatch.setattr("tosa_ref.formats.stacked._PIECE_BYTES", 200)
    save(name := "data.npy" if save is np.save else "data.npz", array)
    np.testing.assert_array_equal(results(absolute(), name), abs(A), strict=True)


def test_a_folder_is_taken_in_natural_order_without_its_clutter():
    for row, array in enumerate(A):
        np.save(f"set/s{row}.npy", array)
    Path("set/README.txt").write_text("photos")
    Path("set/._s1.npy").write_text("what macOS leaves")
    np.save("set/labels.npy", np.zeros(12))
    graph = graph_of(lambda tosa, x: tosa.reshape(x, [6]), "a")
    np.testing.assert_array_equal(results(graph, "set", labels="set/labels.npy"), A.reshape(12, 6))


def test_several_inputs_go_by_name():
    np.savez("data.npz", b=B, a=A)
    np.testing.assert_array_equal(results(difference(), "data.npz"), A - 5)
    np.savez("set/0.npz", b=B[0], a=A[0])
    Path("set/1").mkdir()
    np.save("set/1/a.npy", A[1])
    np.save("set/1/b.npy", B[1])
    np.testing.assert_array_equal(results(difference(), "set"), A[:2] - 5)


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_samples_are_named_and_the_others_keep_their_rows(jobs, monkeypatch):
    monkeypatch.setattr("tosa_ref.datasets.spreading._MOST_IN_BATCH", 3)
    for row, array in enumerate(A):
        np.save(f"set/{row}.npy", array[:1])
    Path("set/0.npy").write_bytes(b"\x93NUMPY")
    np.save("set/4.npy", np.int32([[1, -(2**31), 1]]))
    np.save("set/11.npy", A)
    run = run_dataset(absolute(shape=(1, 3)), "set", "out", jobs=jobs)
    assert [(failure.title, failure.error.exit_code) for failure in run.failures] == [
        ("sample 0 (0.npy)", 3),
        ("sample 4 (4.npy)", 1),
        ("sample 11 (11.npy)", 3),
    ]
    expected = abs(A[:, :1])
    expected[[0, 4, 11]] = 0
    np.testing.assert_array_equal(np.load("out/y.npy"), expected)


def test_a_sample_whose_results_have_another_shape_gets_a_row_of_nan():
    graph = make_dynamic(absolute(shape=(7, 3), dtype="fp32"), 7)
    for row, array in enumerate([[-1, 2, 3], np.ones((2, 3))]):
        np.save(f"set/{row}.npy", np.float32(array))
    (failure,) = run_dataset(graph, "set", "out").failures
    assert "has the shape [2,3], and its file has rows of [1,3]" in str(failure)
    np.testing.assert_array_equal(np.load("out/y.npy"), [[[1, 2, 3]], [[np.nan] * 3]])


def test_each_sample_starts_from_the_first_values_of_variables():
    b = tosa_ref.Builder()
    total = b.variable("total", (2, 3), "int32", np.ones((2, 3), np.int32))
    b.assign(total, y := total + b.input("a", (2, 3), "int32"))
    np.save("data.npy", A)
    np.testing.assert_array_equal(results(b.build({"y": y}), "data.npy"), A + 1)


def cut_short():
    np.save("data.npy", A)
    Path("data.npy").write_bytes(Path("data.npy").read_bytes()[:-1])


def corrupt():
    np.savez("data.npz", a=np.tile(A, (99, 1, 1)))
    data = bytearray(Path("data.npz").read_bytes())
    data[20000] ^= 1
    Path("data.npz").write_bytes(data)


@pytest.mark.parametrize(
    ("graph", "make", "path", "message"),
    [
        (absolute, lambda: None, "nowhere.npy", "cannot read nowhere.npy"),
        (absolute, lambda: None, "set", "has no samples"),
        (absolute, cut_short, "data.npy", "cut short"),
        (absolute, corrupt, "data.npz", "CRC"),
        (absolute, lambda: np.save("data.npy", A[:0]), "data.npy", "holds no samples"),
        (absolute, lambda: np.save("data.npy", A[0]), "data.npy", r"needs shape \[2,3\]"),
        (difference, lambda: np.save("data.npy", A), "data.npy", "holds one array"),
        (difference, lambda: np.savez("data.npz", a=A), "data.npz", "no array for 'b'"),
        (difference, lambda: np.savez("data.npz", a=A, b=B[1:]), "data.npz", "'b' has 11"),
    ],
)
def test_a_dataset_that_is_no_use_leaves_nothing(graph, make, path, message):
    make()
    before = contents(Path())
    with pytest.raises((FileError, InputError), match=message):
        run_dataset(graph(), path, "out")
    assert contents(Path()) == before


@pytest.mark.parametrize(("path", "output"), [("y.npy", "."), ("set", "set"), ("set", "set/out")])
def test_results_keep_out_of_the_dataset(path, output):
    np.save("y.npy", A)
    np.save("set/0.npy", A[0])
    before = contents(Path())
    with pytest.raises(InputError, match=r"replace an input|inside the dataset"):
        run_dataset(absolute(), path, output)
    assert contents(Path()) == before


# The label 2 comes first, second (after its equal), fifth and sixth.
SCORES = np.int8([[0, 0, 9, 9, 0, 0], [0, 9, 9, 0, 0, 0], [5, 5, 1, 5, 5, 0], [5, 5, 1, 5, 5, 5]])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("l.txt", lambda path: path.write_bytes(b"\xef\xbb\xbf2\r\n2\r\n2\r\n2\r\n\r\n")),
        ("l.csv", lambda path: path.write_text("3.npy,2\nother,0\n2, 2\n1\t2\n0 2")),
        ("l.csv", lambda path: path.write_text('id;class\n"a/0.jpg";"2";\n1;2.0\n2;2\n3;2\n;')),
        ("l.txt", lambda path: np.savetxt(path, [2] * 4, header="classes")),
        ("l.npy", lambda path: np.save(path, np.full((4, 1), 2.0))),
        ("l.npy", lambda path: np.save(path, np.eye(6)[[2] * 4])),
        ("l.npz", lambda path: np.savez(path, x=SCORES, labels=[2] * 4)),
    ],
)
def test_top_1_and_top_5(name, write):
    for row, scores in enumerate(SCORES):
        np.save(f"set/{row}.npy", scores)
    write(Path(name))
    accuracy = run_dataset(identity((1, 6), "int8"), "set", labels=name).accuracy
    assert str(accuracy) == "top-1 25.00% (1 of 4), top-5 75.00% (3 of 4)"


@pytest.mark.parametrize("names", ["cat2 cat10 dog1", "Bee Cat ant", "2 10 11"])
def test_labels_without_names_need_an_order_that_is_beyond_doubt(names):
    for label, name in enumerate(names.split()):
        np.save(f"set/{name}.npy", np.eye(3, dtype=np.int8)[label])
    graph = identity((1, 3), "int8")
    with pytest.raises(InputError, match="programs differ on whether"):
        run_dataset(graph, "set", labels=[0, 1, 2])
    Path("l.txt").write_text("".join(f"{name} {i}\n" for i, name in enumerate(names.split())))
    assert run_dataset(graph, "set", labels="l.txt").accuracy.top_1 == 3


def test_unsigned_scores_are_ranked_as_unsigned():
    def to_uint8(tosa, x):
        y = tosa.rescale(x, [1 << 30], [30], 0, 128, dtype="int8", output_unsigned=True)
        return tosa.reshape(y, [3])

    np.save("data.npy", np.int8([[-100, 100, -50]]))  # which become 28, 228 and 78
    graph = graph_of(to_uint8, "a", shape=(1, 3), dtype="int8")
    assert run_dataset(graph, "data.npy", labels=[1]).accuracy.top_1 == 1


def test_an_archive_may_hold_the_labels_and_a_graph_may_choose_itself():
    np.savez("data.npz", images=SCORES, y=[2, 1, 3, 0])
    graph = graph_of(lambda tosa, x: tosa.argmax(x, axis=1), "a", shape=(1, 6), dtype="int8")
    assert (
        str(run_dataset(graph, "data.npz", labels="data.npz").accuracy) == "top-1 75.00% (3 of 4)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n3", "has 3 labels, and the dataset has 4"),
        ("1\n2\n3\n6", "sample 3 has the label 6"),
        ("1\n2\n-1\n0", "sample 2 the label -1"),
        ("1\n2\n0.5\n0", "sample 2 the label 0.5"),
        ("1\ncat\n3\n0", "line 2 has 'cat'"),
        ("0,6,1\n1,6,1\n2,6,1\n3,6,1", "line 1 has '0', '6', '1'"),
        ("0,1\n1\n2,1\n3,1", "line 2 is unlike line 1"),
        ("1,1\n2,1\n3,1\n4,1", "no label for '0'"),
        ("a/0.jpg,1\nb/0.jpg,2\n1,1\n2,1\n3,1", "'0' has two labels"),
    ],
)
def test_bad_labels(text, message):
    np.save("data.npy", SCORES)
    Path("l.txt").write_text(text)
    with pytest.raises((FileError, InputError), match=message):
        run_dataset(identity((1, 6), "int8"), "data.npy", labels="l.txt")


def test_quantising_rounds_halves_to_even_and_saturates():
    np.save("data.npy", np.float32([[0.25, 0.75, -0.25, 100, -np.inf, 1]]))
    given = results(identity((6,), "int8"), "data.npy", quantize=(0.5, -3))
    assert given.tolist() == [[-3, -1, -3, 127, -128, -1]]


@pytest.mark.parametrize(
    ("array", "rule", "message"),
    [
        ([np.nan], (1, 0), "NaN"),
        ([1], (1, 0), "is for floats"),
        ([1.0], (0, 0), "above 0"),
        ([1.0], (1, 128), r"-128\.\.127"),
        ([1.0], {"b": (1, 0)}, "no integer input 'b'"),
    ],
)
def test_what_cannot_be_quantised(array, rule, message):
    np.save("data.npy", [array])
    with pytest.raises(InputError, match=message):
        run_dataset(identity((1,), "int8"), "data.npy", quantize=rule)


def test_samples_that_run_together_give_what_they_give_alone():
    graph = int8_graph()
    assert batched(tosa_ref.SubgraphTraverser(graph), ["out"], 8)
    np.save("data.npy", PHOTOS)
    run_dataset(graph, "data.npy", "out", quantize=calibration()["x"])
    alone = [tosa_ref.run(graph, [x])["out"] for x in quantized(PHOTOS)]
    np.testing.assert_array_equal(np.load("out/out.npy"), alone)


@pytest.mark.parametrize(
    "function",
    [
        lambda tosa, x: tosa.reverse(x, axis=0),
        lambda tosa, x: tosa.reduce_sum(x, axis=0),
        lambda tosa, x: tosa.transpose(x, perms=(1, 0, 2)),
        lambda tosa, x: tosa.reshape(tosa.reshape(x, [3, 1]), [1, 1, 3]),
        lambda tosa, x: tosa.slice(tosa.concat([x, tosa.abs(x)], axis=0), [1, 0, 0], [1, 1, 3]),
        lambda tosa, x: tosa.slice(tosa.pad(x, [0, 0, 1, 0, 0, 1]), [0, 1, 1], [1, 1, 3]),
    ],
)
def test_samples_never_mix(function):
    graph, samples = graph_of(function, "a", shape=(1, 1, 3)), A[:3, :1, None]
    np.save("data.npy", samples)
    alone = [tosa_ref.run(graph, [x])["y"] for x in samples]
    np.testing.assert_array_equal(results(graph, "data.npy"), alone)


@pytest.mark.parametrize("seed", range(4))
def test_any_graph_gives_what_it_gives_alone(seed):
    graph = random_graph(seed)
    samples = [tosa_ref.SubgraphTraverser(graph).random_inputs(n) for n in range(3)]
    np.savez("data.npz", **{name: [sample[name] for sample in samples] for name in samples[0]})
    for name, file in run_dataset(graph, "data.npz", "out").files.items():
        alone = [tosa_ref.run(graph, sample)[name] for sample in samples]
        np.testing.assert_array_equal(np.load(file), alone)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_neither_the_inputs_nor_the_outputs_are_held(save, monkeypatch):
    monkeypatch.setattr("tosa_ref.datasets.spreading._MOST_IN_BATCH", 2)
    monkeypatch.setattr("tosa_ref.formats.stacked._PIECE_BYTES", 1 << 16)
    save(name := "data.npy" if save is np.save else "data.npz", np.zeros((200, 1 << 16), np.int8))
    graph = identity((1 << 16,), "int8")
    tosa_ref.run(graph, [np.zeros(1 << 16, np.int8)])  # the first run reserves memory
    tracemalloc.start()
    try:
        run_dataset(graph, name, "out")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * (1 << 16) / 4
