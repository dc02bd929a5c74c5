"""Telling the releases apart."""

import contextlib
import json
import random
import subprocess
import sys

import numpy as np
import pytest

import tosa_ref
from tests.formats.legacy.checks import FILES, assert_results, load_file, load_json
from tests.formats.legacy.graphs import GRAPHS, Old, table
from tosa_ref.errors import FileError, InputError, UnsupportedError
from tosa_ref.formats.flatbuffer_writer import write_flatbuffer
from tosa_ref.formats.legacy.releases import V0_23, schema_of
from tosa_ref.graph import Version
from tosa_ref.graph_file import to_bytes


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("operators-0.30", "0.30 (no version stored)"),
        ("operators-0.40", "0.40 to 0.50 (no version stored)"),
        ("operators-0.50", "0.50 (no version stored)"),
        ("operators-0.60", "0.60 or later (no version stored)"),
        ("operators-0.70", "0.70.0"),
        ("operators-0.80.1", "0.80.1"),
        ("operators-0.90", "0.90.0"),
        ("transposed-0.30", "0.30 (no version stored)"),
        ("transposed-0.40", "0.40 to 0.50 (no version stored)"),
        ("table-0.30", "0.30 to 0.50 (no version stored)"),
    ],
)
def test_detection(name, description):
    graph = load_file(name)
    assert graph.upgraded_from == description
    assert_results(tosa_ref.run(graph, GRAPHS[name].inputs), GRAPHS[name])


def test_the_sign_of_padding_is_asked_for_when_no_shape_shows_it():
    old = GRAPHS["unsized-0.30"]
    with pytest.raises(InputError, match=r"TRANSPOSE_CONV2D differs.*--assume-version"):
        load_file("unsized-0.30")
    graph = load_file("unsized-0.30", assume_version="0.30")
    assert graph.upgraded_from == "0.30 (assumed)"
    assert_results(tosa_ref.run(graph, old.inputs), old)
    (added,) = tosa_ref.run(
        load_file("unsized-0.30", assume_version="v0.40.0"), old.inputs
    ).values()
    assert added.ravel().tolist() == [0, 1, 10, 102, 20, 200]


@pytest.mark.parametrize("release", [600, 700, 800])
@pytest.mark.parametrize("width", ["int16", "int32"])
def test_a_table_is_read_in_the_width_that_it_was_written_in(release, width):
    """Arm's C++ library wrote int16, and its Python serializer int32."""
    old, schema = Old(release), schema_of(Version(0, release // 10))
    table(old)
    tables = schema.tables | {"TableAttribute": (("table", f"[{width}]", 0),)}
    data = b"".join(write_flatbuffer(old.json(), schema._replace(tables=tables), b"TOSA"))
    assert_results(tosa_ref.run(tosa_ref.load(data), old.inputs), old)


def test_a_table_of_int32_does_not_tell_0_23_from_0_30():
    old = GRAPHS["table-0.23"]
    assert_results(tosa_ref.run(load_file("table-0.23"), old.inputs), old)
    with pytest.raises(UnsupportedError, match=r"is TOSA 0\.23"):
        load_file("table-0.23", assume_version="0.23")


def test_the_width_of_a_shapes_elements_is_not_guessed_at():
    old = GRAPHS["operators-0.90"]
    unstamped = json.dumps(old.json() | {"version": {}}).encode()
    with pytest.raises(InputError, match="constant shape differs"):
        tosa_ref.load(unstamped)
    assert_results(tosa_ref.run(tosa_ref.load(unstamped, assume_version="0.90"), old.inputs), old)


@pytest.mark.parametrize("name", ["negate-0.23", "transposed-0.23"])
def test_0_23_is_refused_by_name(name):
    for load in lambda: load_file(name, assume_version="0.30"), lambda: load_json(GRAPHS[name]):
        with pytest.raises(UnsupportedError, match=r"is TOSA 0\.23"):
            load()


def test_the_release_candidate_is_refused_by_name():
    with pytest.raises(UnsupportedError, match=r"1\.0\.0-rc0"):
        load_file("sigmoid-1.0.0-rc0")
    assert load_file("sigmoid-1.0.0-rc0", assume_version="1.0").main.operators[0].op == "ERF"


def test_the_release_candidate_is_refused_in_json_where_it_differs():
    root = GRAPHS["sigmoid-1.0.0-rc0"].json()
    assert tosa_ref.load(json.dumps(root).encode()).main.operators[0].op == "SIGMOID"
    block = root["regions"][0]["blocks"][0]
    axis = {"op": "REDUCE_SUM", "attribute_type": "AxisAttribute", "attribute": {"axis": 0}}
    root["regions"][0]["blocks"] = [block | {"operators": [block["operators"][0] | axis]}]
    with pytest.raises(UnsupportedError, match=r"1\.0\.0-rc0.*AxisAttribute"):
        tosa_ref.load(json.dumps(root).encode())


def test_a_draft_of_1_0_is_not_taken_for_the_release_candidate():
    graph = load_file("table-0.30")
    graph.version = Version(1, 0, 0, True)
    assert tosa_ref.load(to_bytes(graph)).main.operators[-1].op == "TABLE"


def test_a_release_after_0_90_is_refused_by_name():
    with pytest.raises(UnsupportedError, match=r"is TOSA 0\.100"):
        load_json(Old(1000))


@pytest.mark.parametrize(
    ("name", "assumed", "message"),
    [
        ("operators-0.30", "0.40", "cannot be TOSA 0.40: it is 0.30"),
        ("operators-0.60", "0.50", "cannot be TOSA 0.50: it is 0.60 or later"),
        ("table-0.30", "0.80", "cannot be TOSA 0.80"),
        ("table-0.30", "0.3", "the old releases are 0.30, 0.40"),
    ],
)
def test_a_wrong_assumption(name, assumed, message):
    with pytest.raises(InputError, match=message):
        load_file(name, assume_version=assumed)


def test_a_stored_version_outranks_an_assumed_one():
    assert load_file("operators-0.90", assume_version="0.30").upgraded_from == "0.90.0"


def test_only_an_old_file_may_lack_the_identifier():
    old = (FILES / "table-0.30.tosa").read_bytes()
    new = to_bytes(tosa_ref.load(old))
    assert to_bytes(tosa_ref.load(old[:4] + bytes(4) + old[8:])) == new
    for data in new[:4] + bytes(4) + new[8:], bytes(100), b"\x93NUMPY" * 9:
        with pytest.raises(FileError, match="not a TOSA graph"):
            tosa_ref.load(data)


@pytest.mark.parametrize(
    "name", ["transposed-0.30", "dynamic-0.80", "operators-0.30", "operators-0.90"]
)
def test_damage_gives_one_of_our_errors(name):
    rng, data = random.Random(name), (FILES / f"{name}.tosa").read_bytes()
    for _ in range(300_000 // len(data)):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 1, 2, 4, 255, rng.randrange(256)])
        with contextlib.suppress(tosa_ref.TosaError):
            tosa_ref.SubgraphTraverser(tosa_ref.load(damaged))
    with pytest.raises(FileError):
        tosa_ref.load(data[: len(data) // 2])


@pytest.mark.parametrize(("suffix", "old"), [(".tosa", False), (".json", False), (".tosa", True)])
def test_only_an_old_file_imports_the_code_for_them(suffix, old, tmp_path):
    path = FILES / "table-0.30.tosa" if old else tmp_path / f"new{suffix}"
    if not old:
        tosa_ref.save(load_file("table-0.30"), path)
    np.save(tmp_path / "in.npy", np.zeros(2, np.int8))
    command = [sys.executable, "-v", "-m", "tosa_ref_cli", "--graph", path, "--inputs", "in.npy"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert ("tosa_ref.formats.legacy" in done.stderr) == old


@pytest.mark.parametrize("size", [2, 100])
def test_a_release_that_keeps_constants_in_files_is_refused_by_name(size):
    """It stores no version, and the name of a file where later ones have the data."""
    tensor = {"name": "y", "shape": [size], "type": "INT8"}
    block = {"name": "main", "operators": [{"op": "CONST", "outputs": ["y"]}], "outputs": ["y"]}
    binary = {"version": {}, "blocks": [block | {"tensors": [tensor | {"data": b"const-0.npy"}]}]}
    text = {"version": {}, "blocks": [block | {"tensors": [tensor | {"npy_filename": "y.npy"}]}]}
    for data in (
        b"".join(write_flatbuffer(binary, schema_of(V0_23), b"TOSA")),
        json.dumps(text).encode(),
    ):
        with pytest.raises(UnsupportedError, match=r"is TOSA 0\.22 or earlier"):
            tosa_ref.load(data)
