"""Raw, hex and .npz files. The bytes here are worked from docs/formats.md."""

import zipfile

import numpy as np
import pytest

from tosa_ref.block_scaled import dequantize
from tosa_ref.dtypes import as_dtype
from tosa_ref.errors import FileError, InputError
from tosa_ref.evaluation.file_run import named_files
from tosa_ref.formats import npz
from tosa_ref.formats.raw import hex_chunks, raw_chunks
from tosa_ref.formats.tensor_file import existing_file, read_tensor, read_tensors
from tosa_ref.graph import Tensor

ENCODINGS = [
    ("bool", [1, 0, 1], "010001", "01 00 01"),
    ("int4", [1, -2, 7], "e107", "1 e 7"),
    ("int8", [-128, 127], "807f", "80 7f"),
    ("int16", [-2, 258], "feff0201", "fffe 0102"),
    ("int32", [-2], "feffffff", "fffffffe"),
    ("int48", [-2, 2**47 - 1], "feffffffffff ffffffffff7f", "fffffffffffe 7fffffffffff"),
    ("int64", [-(2**63)], "0000000000000080", "8000000000000000"),
    ("shape", [3, -1], "0300000000000000 ffffffffffffffff", "0000000000000003 ffffffffffffffff"),
    ("fp32", [1, -np.inf], "0000803f 000080ff", "3f800000 ff800000"),
    ("fp16", [1, -2], "003c 00c0", "3c00 c000"),
    ("bf16", [1], "803f", "3f80"),
    ("fp8e4m3", [448, -1], "7eb8", "7e b8"),
    ("fp8e5m2", [np.inf, -1], "7cbc", "7c bc"),
    ("fp8ue8m0", [1, 4], "7f81", "7f 81"),
    ("mxint8", [1, -2], "4080", "40 80"),
    ("fp6e2m3", [1, -2, 7, 0.5], "08ec11", "08 30 1e 04"),
    ("fp4e2m1", [1, -2, 6], "c207", "2 c 7"),
]


def tensor(dtype, *shape, name="x"):
    return Tensor(name, shape, as_dtype(dtype))


def written(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize(("dtype", "numbers", "raw", "words"), ENCODINGS)
def test_each_type_is_read_and_written_as_documented(tmp_path, dtype, numbers, raw, words):
    x = tensor(dtype, len(numbers))
    lines = "".join(f"{word}\n" for word in words.split()).encode()
    for name, data, chunks in (
        ("x.bin", bytes.fromhex(raw), raw_chunks),
        ("x.hex", lines, hex_chunks),
    ):
        values = read_tensor(written(tmp_path / name, data), x)
        assert values.dtype == x.dtype.numpy
        assert (dequantize(values) if x.dtype.is_float else values).tolist() == numbers
        assert b"".join(chunks(values, x.dtype)) == data


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("x.bin", bytes(16), r"16 bytes, but 'x' is int48\[2\] and needs 12, with 6 bytes"),
        ("x.RAW", bytes(11), "11 bytes"),
        ("x.bin", b"", "0 bytes"),
        ("x.dat", bytes(12), "if it is raw data, end its name in .bin"),
        ("x.hex", "1 2 3", "3 words, but .* needs 2"),
        ("x.hex", "1 00xxxx", "word 1, '00xxxx', has unknown bits"),
        ("x.hex", "1 -2", "not plain hexadecimal"),
        ("x.hex", "0x1 0x2", "not plain hexadecimal"),
        ("x.hex", "1 1000000000000", "word 1 is wider than the 48 bits"),
        ("x.hex", "@1 1 @0 2", "the address @1 is out of order"),
        ("x.npz", b"PK\3\4", "not a .npz archive"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, name, data, message):
    with pytest.raises(FileError, match=message):
        read_tensor(written(tmp_path / name, data), tensor("int48", 2))


def test_hex_may_have_comments_addresses_and_windows_line_ends(tmp_path):
    text = "\ufeff// 0x00000000\r\n@0 FF_FE /* a\nb */ 1\r\n@2\r\n7fff // last"
    values = read_tensor(written(tmp_path / "x.hex", text), tensor("int16", 3))
    assert values.tolist() == [-2, 1, 32767]


def test_one_open_size_follows_from_the_file(tmp_path):
    path = written(tmp_path / "x.bin", bytes(12))
    assert read_tensor(path, tensor("int16", -1, 2)).shape == (3, 2)
    with pytest.raises(FileError, match="needs a size such as 8"):
        read_tensor(path, tensor("int16", -1, 4))
    for unclear in tensor("int16", -1, -1), tensor("int4", -1):
        with pytest.raises(FileError, match="Give those with --shape"):
            read_tensor(path, unclear)


def test_a_npy_file_is_one_under_any_name(tmp_path):
    with (tmp_path / "x.bin").open("wb") as file:
        np.save(file, np.int8([1, 2]))
    assert read_tensor(tmp_path / "x.bin", tensor("int8", 2)).tolist() == [1, 2]


def test_block_scaled_values_have_their_scales_beside_them(tmp_path):
    x, path = tensor("bs32_fp8ue8m0_fp4e2m1", 32), written(tmp_path / "x.bin", b"\xc2" * 16)
    with pytest.raises(FileError, match=r"x_scale\.bin"):
        read_tensor(path, x)
    written(tmp_path / "x_scale.bin", b"\x81")
    assert dequantize(read_tensor(path, x)).tolist() == [4, -8] * 16
    np.savez(tmp_path / "x.npz", x=np.full(16, 0xC2, np.uint8), x_scale=np.uint8([0x81]))
    values = read_tensor(tmp_path / "x.npz", x).view(x.dtype.numpy)
    assert dequantize(values).tolist() == [4, -8] * 16


def test_two_files_for_one_tensor_are_refused(tmp_path):
    assert existing_file(tmp_path / "a.b.npy") is None
    assert written(tmp_path / "a.b.raw", "") == existing_file(tmp_path / "a.b.npy")
    written(tmp_path / "a.b.npy", "")
    with pytest.raises(FileError, match="for the same tensor"):
        existing_file(tmp_path / "a.b.npy")


INPUTS = [tensor("int8", 1, name="in/a:0"), tensor("int8", 1, name="b")]


def given(*arguments):
    files = named_files(INPUTS, map(str, arguments))
    arrays = read_tensors(files, {each.name: each for each in INPUTS})
    return {name: array.item() for name, array in arrays.items()}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("numbered", "named"),
    [([], {"b": 2, "in/a:0": 1}), ([], {"b": 2, "in/a:0": 1, "labels": 3}), ([1, 2], {})],
)
def test_an_archive_gives_every_input(tmp_path, save, numbered, named):
    save(tmp_path / "all.npz", *numbered, **named)
    assert given(tmp_path / "all.npz") == {"in/a:0": 1, "b": 2}


def test_an_archive_goes_with_other_files(tmp_path):
    np.savez(tmp_path / "b.npz", b=2)
    np.savez(tmp_path / "one.npz", any=1)
    np.save(tmp_path / "first.npy", 1)
    for other in tmp_path / "first.npy", f"in/a:0={tmp_path / 'one.npz'}":
        assert given(tmp_path / "b.npz", other) == {"in/a:0": 1, "b": 2}
    with pytest.raises(FileError, match="has no array for 'in/a:0'"):
        given(f"b={tmp_path / 'first.npy'}", tmp_path / "b.npz")
    with pytest.raises(InputError, match="nothing is left to take"):
        given(tmp_path / "b.npz", tmp_path / "one.npz", tmp_path / "one.npz")


@pytest.mark.parametrize(
    ("numbered", "named"), [([], {"a": 1, "b": 2}), ([], {"a": 1}), ([1, 2, 3], {}), ([], {})]
)
def test_an_archive_with_the_wrong_names_is_refused(tmp_path, numbered, named):
    np.savez(tmp_path / "all.npz", *numbered, **named)
    with pytest.raises(FileError, match="has no array for 'in/a:0'"):
        given(tmp_path / "all.npz")


def test_pickles_damage_and_huge_arrays_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "x.npz"
    np.savez(path, x=np.array([{}]))
    with pytest.raises(FileError, match=r"x\.npz, array 'x': holds pickled"):
        npz.Archive(path)["x"]
    np.savez(path, x=np.full(9, 77, np.int8))
    assert zipfile.is_zipfile(written(path, path.read_bytes().replace(b"M" * 9, b"N" * 9)))
    with pytest.raises(FileError, match="damaged"):
        npz.Archive(path)["x"]
    monkeypatch.setattr(npz, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(FileError, match="larger than the limit"):
        npz.Archive(path)["x"]
