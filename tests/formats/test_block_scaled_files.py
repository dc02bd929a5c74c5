"""Packed and block-scaled tensors in .npy files and in graphs, as the commands use them."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.raw_graphs import graph, identity, op, single, tensor
from tosa_ref import FileError, InputError, Tensor, UnsupportedError
from tosa_ref.block_scaled import dequantize, join
from tosa_ref.dtypes import BLOCK_SCALED, DTYPES, convert
from tosa_ref.formats.encode import encode_graph
from tosa_ref.formats.flatbuffer_writer import write_flatbuffer
from tosa_ref.formats.npy import read_tensor
from tosa_ref.formats.tosa_generated import SCHEMA

MX = "bs32_fp8ue8m0_fp4e2m1"
VALUES = np.resize([1.0, -2.0, 6.0, 0.5], (1, 64))
X = join(VALUES.astype(ml_dtypes.float4_e2m1fn), np.array([[1, 4]], ml_dtypes.float8_e8m0fnu))
NUMBERS = VALUES * np.repeat([1, 4], 32)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cast(shape=(1, 64)):
    tosa_ref.save(single("CAST", tensor("x", MX, shape), tensor("y", "fp32", shape)), "g.tosa")
    return cli("--graph", "g.tosa", "--inputs", "x.npy")


def test_an_output_named_as_the_scales_of_another_gets_a_file_of_its_own():
    b = tosa_ref.Builder()
    x = b.input("x", (1, 64), "fp32")
    tosa_ref.save(b.build({"y_scale": b.tosa.abs(x), "y": b.tosa.cast(x, dtype=MX)}), "g.tosa")
    np.save("x.npy", np.float32(NUMBERS))
    for command in "run", "verify":
        assert cli(command, "--graph", "g.tosa", "--inputs", "x.npy").code == 0
    assert np.load("y_scale.npy").tobytes() == bytes([127, 129])
    assert np.array_equal(np.load("y_scale_2.npy"), abs(NUMBERS))


def test_values_and_scales_are_two_files():
    tosa_ref.write_npy("x.npy", X)
    assert np.load("x.npy").tolist() == [[0xC2, 0x17] * 16]
    assert np.load("x_scale.npy").tobytes() == bytes([127, 129])
    for shape in (1, 64), (-1, -1):
        assert run_cast(shape).code == 0
        assert np.array_equal(np.load("y.npy"), NUMBERS)


@pytest.mark.parametrize(
    ("values", "scales"),
    [
        (X["value"], np.array([[127, 129]], np.uint8)),
        (VALUES, np.array([[1.0, 4.0]])),
        (NUMBERS.astype(np.float32), None),
    ],
)
def test_what_np_save_writes_loads(values, scales):
    np.save("x.npy", values)
    if scales is not None:
        np.save("x_scale.npy", scales)
    assert run_cast().code == 0
    assert np.array_equal(np.load("y.npy"), NUMBERS)


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        (None, "cannot read x_scale.npy"),
        (np.ones((1, 64), np.uint8), "not one scale for every 32"),
        (np.ones((1, 2), np.int32), "has int32"),
        (np.array([[1.0, -1.0]]), "has -1.0"),
    ],
)
def test_bad_scales_are_refused(scales, message):
    np.save("x.npy", np.zeros((1, 32), np.uint8))
    if scales is not None:
        np.save("x_scale.npy", scales)
    outcome = run_cast()
    assert outcome.code == 3
    assert message in outcome.err


def test_a_result_never_replaces_the_scales_of_an_input():
    tosa_ref.write_npy("x.npy", X)
    model = single("CAST", tensor("x", MX, (1, 64)), tensor("x_scale", "fp32", (1, 64)))
    tosa_ref.save(model, "g.tosa")
    before = Path("x_scale.npy").read_bytes()
    assert "would replace an input" in cli("--graph", "g.tosa", "--inputs", "x.npy").err
    assert Path("x_scale.npy").read_bytes() == before


def test_a_block_has_one_scale():
    changed = X.copy()
    changed["scale"][0, 5] = 2
    with pytest.raises(InputError, match=r"the scale 2.0 at \[0,5\], unlike the rest of its block"):
        tosa_ref.run(identity(MX, (1, 64)), [changed])


def test_a_type_without_infinities_refuses_what_it_would_saturate():
    with pytest.raises(InputError, match="beyond the largest, 6"):
        tosa_ref.Builder().const([1.0, 100.0], "fp4e2m1")


@pytest.mark.parametrize("dtype", BLOCK_SCALED.values(), ids=str)
@pytest.mark.parametrize("precise", [False, True])
def test_random_inputs_go_through_the_commands(dtype, precise):
    tosa_ref.save(identity(dtype, (2, 64)), "g.tosa")
    assert cli("--graph", "g.tosa", "--random-inputs", "1", *["--precise"] * precise).code == 0
    model = tosa_ref.load("g.tosa")
    (x,) = tosa_ref.SubgraphTraverser(model).random_inputs(1).values()
    (y,) = tosa_ref.run(model, [read_tensor("y.npy", model.outputs[0])]).values()
    assert y.tobytes() == x.tobytes()
    assert 0.5 < np.abs(dequantize(y)).max() <= 1


@pytest.mark.parametrize("name", ["fp4e2m1", "fp6e2m3", "fp6e3m2"])
@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (2, 2), (2, 3), (2, 5), (2, 1, 7)])
def test_rows_of_any_length_come_back(name, shape):
    values = convert(np.resize([1.0, -2.0, 6.0], shape), DTYPES[name].numpy)
    tosa_ref.write_npy("x.npy", values)
    read = read_tensor("x.npy", Tensor("x", shape, DTYPES[name]))
    assert (read.shape, read.tolist()) == (shape, values.tolist())


def constant():
    return graph([Tensor("y", X.shape, DTYPES[MX], X)], [], "", "y")


def test_feature_bits_are_set_only_when_needed():
    def cast(**attributes):
        return graph(
            [tensor("x", "int8"), tensor("y")], [op("CAST", "x", "y", **attributes)], "x", "y"
        )

    models = cast(), cast(input_unsigned=False), constant(), cast(input_unsigned=True)
    found = [encode_graph(model).get("compatibility") for model in models]
    assert found == [None, None, {"features": 2}, {"features": 4}]


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"scale_data": b""}, FileError, "has no scales"),
        ({"scale_data": b"\x7f"}, FileError, "has 1 bytes"),
        ({"scale_offset": 64, "scale_size": 1 << 20}, FileError, "past the end"),
        ({"scale_type": "FP32"}, UnsupportedError, "FP4E2M1 with FP32 scales"),
        ({"type": "INT8"}, UnsupportedError, "INT8 with FP8UE8M0 scales"),
    ],
)
def test_damaged_constants(fields, error, message):
    root = encode_graph(constant())
    root["regions"][0]["blocks"][0]["tensors"][0].update(fields)
    with pytest.raises(error, match=message):
        tosa_ref.load(b"".join(write_flatbuffer(root, SCHEMA, b"TOSA")))


def test_inspect_names_the_type():
    tosa_ref.save(constant(), "g.tosa")
    outcome = cli("inspect", "g.tosa")
    assert (outcome.code, MX in outcome.out) == (0, True)
