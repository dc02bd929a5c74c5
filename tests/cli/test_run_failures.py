"""Bad and unusual input, much of which crashes Arm's model or makes it silently wrong."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli, contents
from tests.raw_graphs import add, constant, graph, identity, op, single, tensor
from tosa_ref.formats.encode import encode_graph
from tosa_ref.formats.flatbuffer_writer import write_flatbuffer
from tosa_ref.formats.tosa_generated import SCHEMA
from tosa_ref.graph import Version

X = np.arange(6, dtype=np.int32).reshape(2, 3)
GOOD = tosa_ref.to_bytes(identity())
INT_MIN = -(2**31)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepare(model, *arrays):
    data = model if isinstance(model, bytes) else tosa_ref.to_bytes(model)
    Path("g.tosa").write_bytes(data)
    for index, array in enumerate(arrays):
        np.save(f"in{index}.npy", array)
    return ["--graph", "g.tosa", *(f"--inputs=in{index}.npy" for index in range(len(arrays)))]


def refused(arguments, code, text):
    """A short message with this text, this exit code, and no file written."""
    before = contents(Path())
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out) == (code, ""), outcome.err
    assert text in outcome.err
    assert len(outcome.err) < 400 and "a bug in" not in outcome.err
    assert contents(Path()) == before


def result(arguments):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.err) == (0, "")
    return np.load("y.npy")


def with_tensor_fields(model, **fields):
    root = encode_graph(model)
    root["regions"][0]["blocks"][0]["tensors"][0].update(fields)
    return b"".join(write_flatbuffer(root, SCHEMA, b"TOSA"))


def without_main():
    model = identity()
    model.blocks = {"other": model.main}
    return model


def clamp(dtype, low, high):
    operands = tensor("x", dtype), tensor("y", dtype)
    return single("CLAMP", *operands, min_val=low, max_val=high, nan_mode="PROPAGATE")


def pool(stride):
    operands = (tensor(name, "int8", (1, 1, 1, 1)) for name in "xy")
    window = {"kernel": (1, 1), "stride": (stride, 1), "pad": (0, 0, 0, 0)}
    return single("MAX_POOL2D", *operands, **window, nan_mode="PROPAGATE")


def chain(*operators):
    return graph([tensor(name) for name in "xty"], operators, "x", "y")


SIX = constant("int32", (2, 3), X)
GRAPHS = {
    "cut in half": (GOOD[: len(GOOD) // 2], 3, "g.tosa: the flatbuffer is cut short"),
    "cut by 4": (GOOD[:-4], 3, "cut short"),
    "cut by 16": (GOOD[:-16], 3, "cut short"),
    "empty": (b"", 3, "it is empty"),
    "text": (b"hello, world\n", 3, "not a TOSA graph"),
    "wrong identifier": (GOOD.replace(b"TOSA", b"ABCD"), 3, "not a TOSA graph"),
    "no main": (without_main(), 3, "no region called 'main'"),
    "cycle": (chain(op("ABS", "y", "t"), op("ABS", "t", "y")), 2, "in a cycle"),
    "undeclared": (chain(op("ABS", "z", "y")), 2, "'z', which is not declared"),
    "never produced": (chain(op("ABS", "t", "y")), 2, "no operator produces"),
    "produced twice": (chain(op("ABS", "x", "y"), op("ABS", "x", "y")), 2, "only producer"),
    "dimension 0": (identity(shape=(2, 0)), 2, "at least 1"),
    "dimension -2": (identity(shape=(2, -2)), 2, "at least 1"),
    "bytes of a wider type": (
        with_tensor_fields(constant("int8", (2,), [1, 2]), data=np.int32([1, 2]).tobytes()),
        3,
        "has 8 bytes, but int8[2] needs 2",
    ),
    "too few bytes": (with_tensor_fields(SIX, data=bytes(8)), 3, "has 8 bytes, but int32[2,3]"),
    "no bytes": (with_tensor_fields(SIX, data=b""), 2, "has no data"),
    "int4 of -8": (constant("int4", (2,), [1, -8]), 2, "holds -8"),
    "external data lost": (tosa_ref.to_bytes(SIX, external_data=True)[:-1], 3, "cut short?"),
    "one-byte int16 limits": (clamp("int16", b"\1", b"\5"), 2, "min_val"),
    "fp32 limits for fp16": (clamp("fp16", bytes(4), np.float32(6).tobytes()), 2, "max_val"),
    "rank 7": (identity(shape=(1, 1, 1, 1, 1, 2, 3)), 1, "rank of 7, and the level allows 6"),
    "stride 8193": (pool(8193), 1, "8193, and the level allows 8192"),
    "1.6 GB": (identity(shape=(20000, 20000)), 3, "[20000,20000], but in0.npy has [2,3]"),
    "16 GiB": (identity(shape=(65536, 65536)), 1, "max-log2-size"),
    "2^95 bytes": (identity(shape=(2**31 - 1,) * 3), 1, "max-log2-size"),
}


@pytest.mark.parametrize("case", GRAPHS)
def test_bad_graph(case):
    model, code, text = GRAPHS[case]
    refused(prepare(model, X), code, text)


@pytest.mark.parametrize("shape", [(3,), (3, 3)])
def test_fp4_is_never_half_written(shape):
    model = constant("fp4e2m1", shape, np.broadcast_to([1, -2, 6], shape))
    assert np.array_equal(result(prepare(model)), np.broadcast_to([0xC2, 0x07], (*shape[:-1], 2)))


def test_missing_graph():
    refused(["--graph", "nowhere.tosa"], 3, "cannot read nowhere.tosa: No such file")


@pytest.mark.parametrize("version", [(1, 0, 7), (1, 1, 0), (1, 2, 0), (2, 0, 0)])
def test_a_later_version_stamp_does_not_matter(version):
    model = identity()
    model.version = Version(*version)
    assert np.array_equal(result(prepare(model, X)), X)


def test_operators_out_of_order():
    model = chain(op("BITWISE_NOT", "t", "y"), op("ABS", "x", "t"))
    assert result(prepare(model, -X)).tolist() == [[-1, -2, -3], [-4, -5, -6]]


def test_dimension_of_minus_one_comes_from_the_input():
    assert np.array_equal(result(prepare(identity(shape=(-1, 3)), X)), X)


def test_level_none():
    deep = X.reshape(1, 1, 1, 1, 1, 2, 3)
    assert np.array_equal(
        result([*prepare(identity(shape=deep.shape), deep), "--level=none"]), deep
    )
    assert result([*prepare(pool(8193), np.int8([7])), "--tosa_level", "NONE"]).item() == 7


@pytest.mark.parametrize(
    ("shape", "code", "text"),
    [((65536, 65536), 3, "--max-tensor-bytes"), ((2**31 - 1,) * 3, 1, "max-log2-size")],
)
def test_absurd_size_at_level_none(shape, code, text):
    refused([*prepare(identity(shape=shape)), "--level=none", "--random-inputs=0"], code, text)


INPUTS = {
    "element count": ("int32", X[:1], "needs shape [2,3], but in0.npy has [1,3]"),
    "transposed": ("int32", X.T, "has [3,2]"),
    "flat": ("int32", X.ravel(), "has [6]"),
    "float for int": ("int32", X.astype("f4"), "needs int32, but in0.npy has float32"),
    "300 for int8": ("int8", X + 300, "300 at [0,0], outside -128..127"),
    "200 for int8": ("int8", (X + 200).astype("u1"), "200 at [0,0], outside -128..127"),
    "100 for int4": ("int4", (X + 100).astype("i1"), "outside -7..7"),
    "2^50 for int48": ("int48", X + np.int64(2**50), "1125899906842624 at [0,0]"),
    "overflow of fp32": ("fp32", X * 1e300, "beyond the largest"),
    "e4m3 for e5m2": ("fp8e5m2", X.astype(ml_dtypes.float8_e4m3fn), "raw bytes (V1) of another"),
    "e5m2 for e4m3": ("fp8e4m3", X.astype(ml_dtypes.float8_e5m2), "has float8_e5m2"),
    "e4m3 for int4": ("int4", X.astype(ml_dtypes.float8_e4m3fn), "raw byte 56 at [0,1]"),
    "-8 for int4": ("int4", (X - 8).astype(ml_dtypes.int4), "-8 at [0,0], outside -7..7"),
    "bits of bf16": ("bf16", X.astype("u2"), "bits of bf16, use .view(ml_dtypes.bfloat16);"),
    "bits of bf16 for fp32": ("fp32", X.astype("i2"), "bfloat16).astype(np.float32);"),
    "bits of fp8": ("fp8e4m3", X.astype("u1"), "use .view(ml_dtypes.float8_e4m3fn);"),
    "bf16 for fp32": ("fp32", X.astype(ml_dtypes.bfloat16), "Those are raw bytes"),
    "an image for int8": ("int8", X / 5, "float64. Quantise real values first"),
    "large floats for int8": ("int8", X * 51.0, "float64. Quantise real values first"),
    "whole floats for int8": ("int8", X * 1.0, "convert it with .astype(np.int8)"),
    "pickle": ("int32", X.astype(object), "pickled"),
}


@pytest.mark.parametrize("case", INPUTS)
def test_bad_input(case):
    dtype, array, text = INPUTS[case]
    refused(prepare(identity(dtype), array), 3, text)


@pytest.mark.parametrize(("keep", "text"), [(0, "is empty"), (40, "header"), (-1, "cut short")])
def test_truncated_input(keep, text):
    arguments, path = prepare(identity(), X), Path("in0.npy")
    path.write_bytes(path.read_bytes()[:keep])
    refused(arguments, 3, text)


def test_missing_input():
    refused([*prepare(identity()), "--inputs", "no.npy"], 3, "cannot read no.npy")
    refused(prepare(add(), X), 3, "nothing was given for 'b'. The graph takes 'a' int32[2,3], 'b'")


@pytest.mark.parametrize(
    ("dtype", "array"),
    [
        ("fp32", X.astype("f8")),
        ("int32", X.astype("i8")),
        ("int32", np.asfortranarray(X)),
        ("int32", X.astype(">i4")),
        ("fp16", np.asfortranarray(X.astype(">f8"))),
    ],
)
@pytest.mark.parametrize("precise", ["0", "1"])
def test_input_as_numpy_saves_it(dtype, array, precise):
    assert np.array_equal(result([*prepare(identity(dtype), array), "-p", precise]), X)


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [
        ("bf16", ml_dtypes.bfloat16),
        ("fp8e4m3", ml_dtypes.float8_e4m3fn),
        ("fp8e5m2", ml_dtypes.float8_e5m2),
    ],
)
def test_narrow_floats_survive_np_load_and_np_save(dtype, kind):
    first = result(prepare(identity(dtype), X.astype(kind)))
    assert np.array_equal(result(prepare(identity(dtype), first)).view(kind), X)


DESC = {
    "tosa_file": "g.tosa",
    "ifm_name": ["a", "b"],
    "ifm_file": ["in0.npy", "in1.npy"],
    "ofm_name": ["y"],
    "ofm_file": ["y.npy"],
}


def described(text, encoding="utf-8"):
    prepare(add(), X, X)
    Path("desc.json").write_text(text if isinstance(text, str) else json.dumps(text), encoding)
    return ["--test_desc", "desc.json"]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ('{"tosa_file": ', "desc.json: not valid JSON: Expecting value: line 1"),
        ('{"tosa_file": "a", "tosa_file": "b"}', "'tosa_file' is given twice"),
        ("[]", "should be a JSON object"),
        ("{}", "needs a tosa_file"),
        (DESC | {"ofm_name": ["why"]}, "no output 'why'; it has 'y'"),
        (DESC | {"ofm_name": []}, "ofm_name lists 0, but ofm_file lists 1"),
        (DESC | {"ifm_name": ["a", "a"]}, "ifm_name lists 'a' twice"),
        (DESC | {"ifm_name": ["a", "c"]}, "no input 'c'"),
        (DESC | {"ofm_file": ["../y.npy"]}, "outside its folder"),
        (DESC | {"ofm_file": ["in1.npy"]}, "would replace an input"),
        (DESC | {"ofm_file": ["g.tosa"]}, "would replace an input"),
        (DESC | {"ofm_file": ["desc.json"]}, "would replace an input"),
        (DESC | {"ofm_file": ["."]}, "is not a file"),
    ],
)
def test_bad_descriptor(fields, text):
    refused(described(fields), 3, text)


def test_an_intermediate_is_not_an_output():
    arguments = prepare(chain(op("ABS", "x", "t"), op("ABS", "t", "y")), X)
    refused([*arguments, "--ofm_name", "t", "--ofm_file", "t.npy"], 3, "no output 't'")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_descriptor_with_a_byte_order_mark_and_an_unknown_key(encoding):
    assert np.array_equal(result(described(DESC | {"new": 1}, encoding)), 2 * X)


def test_descriptor_without_outputs_writes_them_all():
    fields = {key: value for key, value in DESC.items() if not key.startswith("ofm")}
    assert np.array_equal(result(described(fields)), 2 * X)


def binary(name, a, b, **attributes):
    operands = tensor("a", shape=(1,)), tensor("b", shape=(1,)), tensor("y", shape=(1,))
    return single(name, *operands, **attributes), [a], [b]


def gather(index):
    shapes = (1, 3, 1), (1, 1), (1, 1, 1)
    return single("GATHER", *map(tensor, "viy", ["int32"] * 3, shapes)), [1, 2, 3], [index]


def scatter(indices):
    shapes = (1, 3, 1), (1, 2), (1, 2, 1), (1, 3, 1)
    return (
        single("SCATTER", *map(tensor, "vixy", ["int32"] * 4, shapes)),
        [1, 2, 3],
        indices,
        [4, 5],
    )


def shifted_float_mul():
    a, b, y = (tensor(name, "fp32", (1,)) for name in "aby")
    return single("MUL", a, b, tensor("shift", "int8", (1,), 1), y), [1.0], [1.0]


UNPREDICTABLE = {
    "index K": gather(3),
    "index -1": gather(-1),
    "index 2^30": gather(2**30),
    "repeated index": scatter([1, 1]),
    "overflow": binary("ADD", 2**31 - 1, 5),
    "200,000 overflows": (add((200_000,)), [2**30] * 200_000, [2**30] * 200_000),
    "division by zero": binary("INTDIV", 1, 0),
    "INT_MIN / -1": binary("INTDIV", INT_MIN, -1),
    "abs of INT_MIN": (single("ABS", *(tensor(n, shape=(1,)) for n in "xy")), [INT_MIN]),
    "shift by 32": binary("LOGICAL_LEFT_SHIFT", 1, 32),
    "NaN to int": (single("CAST", tensor("x", "fp32", (1,)), tensor("y", shape=(1,))), [np.nan]),
    "float shift": shifted_float_mul(),
}


@pytest.mark.parametrize("case", UNPREDICTABLE)
def test_unpredictable_values(case):
    model, *arrays = UNPREDICTABLE[case]
    refused(prepare(model, *arrays), 1, f"unpredictable: {model.main.operators[-1].op} #")


def test_an_earlier_result_stays_and_is_pointed_out():
    result(prepare(add(), X, X))
    refused(prepare(add(), X, X + (2**31 - 6)), 1, "an earlier run left 'y.npy'")


def test_int4_as_ml_dtypes_holds_and_saves_it():
    array, arguments = (X - 3).astype(ml_dtypes.int4), prepare(identity("int4"), X)
    np.save("in0.npy", array)
    assert np.array_equal(result(arguments), X - 3)
    assert np.array_equal(tosa_ref.run(identity("int4"), [array])["y"], X - 3)


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("--profile PRO-INT --extension EXT-BF16", "EXT-BF16 extends PRO-FP, which is not chosen"),
        ("--profile PRO-FP --extension EXT-INT4", "EXT-INT4 extends PRO-INT, which is not chosen"),
        ("--profile none", "name a profile"),
    ],
)
def test_a_target_that_cannot_exist(target, text):
    refused([*prepare(identity(), X), *target.split()], 3, text)


def test_all_extensions_are_those_of_the_profiles():
    arguments = [*prepare(identity("bf16"), X * 1.0), "--extension", "all", "--profile"]
    refused([*arguments, "PRO-INT"], 2, "needs EXT-BF16")
    assert cli(*arguments, "PRO-FP").code == 0


@pytest.mark.parametrize("as_input", [True, False])
def test_tosa_1_0_has_no_shapes_as_inputs_or_outputs(as_input):
    sizes = tensor("s", "shape", (2,), None if as_input else [3, 2])
    model = single("RESHAPE", tensor("x"), sizes, tensor("y", shape=(3, 2)))
    model.main.outputs += () if as_input else ("s",)
    arguments = prepare(model, X, *[np.int64([3, 2])] * as_input)
    refused([*arguments, "--spec", "1.0"], 2, "the shape_t 's' as an input or output")
    assert np.array_equal(result(arguments), X.reshape(3, 2))
