import io

import numpy as np
import pytest

import tosa_ref
from tests.raw_graphs import identity
from tosa_ref import FileError, read_npy, write_npy
from tosa_ref.dtypes import DTYPES

X = np.array([[0, 1, 2], [3, 4, 6]])
DESCRS = {
    "bool": "|b1",
    "int4": "|i1",
    "int8": "|i1",
    "int16": "<i2",
    "int32": "<i4",
    "int48": "<i8",
    "fp16": "<f2",
    "fp32": "<f4",
    "bf16": "<V2",
    "fp8e4m3": "<V1",
    "fp8e5m2": "|u1",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.npy"


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def header(descr="'<i2'", shape="(1,)", order="False"):
    return f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n"


@pytest.mark.parametrize("name", DESCRS)
@pytest.mark.parametrize("layout", [lambda x: x, np.transpose, lambda x: x[0, 1, ...]])
def test_every_type_is_written_in_arms_encoding_and_read_back(path, name, layout):
    array = layout(X.astype(DTYPES[name].numpy))
    write_npy(path, array)
    assert f"'descr': '{DESCRS[name]}'".encode() in path.read_bytes()[:128]
    assert path.read_bytes()[128:] == np.load(path).tobytes() == array.tobytes()
    result = tosa_ref.run(identity(name, array.shape), [read_npy(path)])["y"]
    assert result.dtype == array.dtype and np.array_equal(result, array)


@pytest.mark.parametrize("name", DESCRS)
def test_arms_model_reads_and_writes_every_type_alike(arm, tmp_path, name):
    assert arm.run(identity(name), [X.astype(DTYPES[name].numpy)], tmp_path)[0] == 0
    assert (tmp_path / "out0.npy").read_bytes()[128:] == (tmp_path / "in0.npy").read_bytes()[128:]
    assert DESCRS[name].encode() in (tmp_path / "out0.npy").read_bytes()[:128]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<i8", ">u2", ">f4"])
def test_any_header_version_order_and_endianness(path, version, order, dtype):
    file = io.BytesIO()
    np.lib.format.write_array(file, X.astype(dtype, order=order), version)
    path.write_bytes(file.getvalue() + b"trailing")
    assert np.array_equal(read_npy(path), X)


def test_big_endian_array_is_written_little_endian(path):
    write_npy(path, X.astype(">i2"))
    assert np.load(path).dtype.str == "<i2" and np.array_equal(np.load(path), X)


def test_header_written_by_python_2(path):
    path.write_bytes(with_header(header(shape="(1L, 1L)"), b"\7\0"))
    assert read_npy(path).tolist() == [[7]]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"PK\3\4", "an archive"),
        (b"1,2,3\n", "not a .npy file"),
        (with_header(header(shape="(1000000000000,)")), "cut short"),
        (with_header(header(shape=f"({'9' * 4000}, {'9' * 4000})")), "header"),
        (with_header(header(shape="(-1,)")), "header"),
        (with_header(header(shape="{1: 2}"), bytes(2)), "header"),
        (with_header(header(order="'False'"), bytes(2)), "header"),
        (with_header(header(shape="(1if 1else 2,)")), "header"),
        (with_header(header(descr="'<c8'")), "plain integers"),
        (with_header(header(descr="[('a', '<i4')]")), "plain integers"),
        (with_header("(" * 5000), "header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(path, data, text):
    path.write_bytes(data)
    with pytest.raises(FileError, match=text):
        read_npy(path)
