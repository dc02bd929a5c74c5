"""The flatbuffer and JSON forms of a TOSA 1.0 graph."""

import dataclasses
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.raw_graphs import block, graph, identity, op, single, tensor
from tools import generate_schema
from tosa_ref import FileError, Tensor, UnsupportedError
from tosa_ref.block_scaled import join
from tosa_ref.dtypes import DTYPES, FP8UE8M0, FP32, convert
from tosa_ref.formats import flatbuffer_writer
from tosa_ref.formats.encode import encode_graph
from tosa_ref.formats.tosa_generated import SCHEMA

OUR_SCHEMA = Path(__file__).parents[2] / "schema/tosa.fbs"


def values_of(dtype):
    if dtype.element:
        return join(values_of(dtype.element), np.array([4], FP8UE8M0.numpy))
    return convert(
        np.resize([0.5, 1, 1, 0.25, 1] if dtype.is_float else [0, 1, 6], 32), dtype.numpy
    )


def constants():
    tensors = [
        Tensor(name, (32,), t, values_of(t)) for name, t in DTYPES.items() if name != "shape"
    ]
    return graph(tensors, [], "", [t.name for t in tensors])


def everything():
    """Every kind of field that a file has. It need not be legal."""
    model, odd = constants(), 'a: "b", \\ é 名\n'
    tensors = [
        tensor("x", "int8", (-1, 3)),
        tensor(odd, "fp32", (), unranked=True),
        tensor("v", "fp16", (1,), 2, variable="state"),
        tensor("s", "shape", (2,), [-1, 2**40]),
        tensor("none", "shape", (0,), []),
    ]
    window = {"pad": (0, 1, 2, 3), "stride": (1, 2), "dilation": (3, 4)}
    model.main.tensors |= {t.name: t for t in tensors}
    model.main.operators += [
        op("CLAMP", "x", "x", min_val=-50, max_val=7, nan_mode="IGNORE"),
        op("CLAMP", "bf16", "bf16", min_val=-np.inf, max_val=1.5, nan_mode="PROPAGATE"),
        op("CONV2D", "x", [odd], **window, acc_type=FP32, local_bound=True),
        op("RESIZE", "x", "x", mode="NEAREST_NEIGHBOR"),
        op("CUSTOM", "", "", operator_name="a", domain_name="b", implementation_attrs=b"\0\xff"),
        op("COND_IF", "x", "x", then_graph="body", else_graph="body"),
    ]
    model.main.operators[-1].location = "model.py:3"
    model.blocks["body"] = block([tensor("t")], [], "t", "t", "body")
    return model


def plain(item):
    """A graph as values that compare."""
    if isinstance(item, np.ndarray):
        return str(item.dtype), item.shape, item.tobytes()
    if dataclasses.is_dataclass(item):
        return {f.name: plain(getattr(item, f.name)) for f in dataclasses.fields(item)}
    if isinstance(item, dict):
        return {key: plain(value) for key, value in item.items()}
    return [plain(value) for value in item] if isinstance(item, list) else item


def flatc(arm, folder, *arguments):
    done = arm.call(arm.flatc, "-o", folder, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("file", "external"), [("g.tosa", False), ("g.tosa", True), ("g.json", False)]
)
def test_round_trip(tmp_path, file, external):
    tosa_ref.save(everything(), tmp_path / file, external_data=external)
    assert plain(tosa_ref.load(tmp_path / file)) == plain(everything())


@pytest.mark.parametrize("external", [False, True])
def test_arms_model_reads_our_constants(arm, tmp_path, external):
    code, outputs = arm.run(constants(), [], tmp_path, external_data=external)
    assert code == 0
    for name, value in outputs.items():
        assert value.tobytes() == values_of(DTYPES[name]).tobytes()


def test_flatc_reads_our_json(arm, tmp_path):
    tosa_ref.save(everything(), tmp_path / "g.json")
    flatc(arm, tmp_path, "--binary", "--strict-json", arm.schema, tmp_path / "g.json")
    assert plain(tosa_ref.load(tmp_path / "g.tosa")) == plain(everything())


@pytest.mark.parametrize("flags", ["", "--strict-json", "--defaults-json --natural-utf8"])
def test_we_read_flatcs_json(arm, tmp_path, flags):
    tosa_ref.save(everything(), tmp_path / "g.tosa")
    flatc(arm, tmp_path, "--json", *flags.split(), arm.schema, "--", tmp_path / "g.tosa")
    assert plain(tosa_ref.load(tmp_path / "g.json")) == plain(everything())


def test_json_with_bare_names_and_enumerators():
    text = """{ version: { _major: 1, _minor: 0, _patch: 0, _draft: false },
      regions: [{ name: "main", blocks: [{ name: "main", outputs: ["a: true"],
        operators: [{ op: CONST, outputs: ["a: true"] }],
        tensors: [{ name: "a: true", shape: [1], type: INT16, data: [1, 2] }] }] }] }"""
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        assert tosa_ref.run(tosa_ref.load(text.encode(encoding))) == {"a: true": 513}


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ('"INT32"', '"INT33"', r"tensors\[0\].type should be of type DType"),
        ("[2, 3]", "[2, 4294967296]", r"shape\[1\] should be of type int32"),
        ('"shape"', '"sizes"', "has the field 'sizes'"),
        ('"type"', '"shape": [6], "type"', "'shape' is given twice"),
        ('"type"', '"offset": 64, "size": 24, "type"', "left behind"),
        ('"INT32"', "[" * 100_000, "not valid JSON"),
        ("}]}]}", '"' + '\\"' * 200_000, "not valid JSON"),
    ],
    ids=range(7),
)
def test_bad_json(old, new, text):
    good = json.dumps(encode_graph(identity()))
    with pytest.raises(FileError, match=text):
        tosa_ref.load(good.replace(old, new, 1).encode())


def test_json_true_is_a_number_as_it_is_for_flatc():
    text = json.dumps(encode_graph(identity())).replace("[2, 3]", "[true, 3]")
    assert tosa_ref.load(text.encode()).inputs[0].type == "int32[1,3]"


def test_our_schema_has_arms_wire_format(arm, tmp_path):
    flatc(arm, tmp_path, "--conform", arm.schema, "--binary", OUR_SCHEMA)
    flatc(arm, tmp_path, "--conform", OUR_SCHEMA, "--binary", arm.schema)
    # flatc is content with a missing last field or enumerator, so compare what each generates too.
    ours, theirs = {}, {}
    exec(generate_schema.render(OUR_SCHEMA), ours)
    exec(generate_schema.render(arm.schema), theirs)
    assert ours["SCHEMA"].enums == theirs["SCHEMA"].enums
    for name, fields in theirs["SCHEMA"].tables.items():
        assert [field[::2] for field in SCHEMA.tables[name]] == [field[::2] for field in fields]


def test_a_feature_that_we_do_not_know_is_refused():
    root = encode_graph(identity()) | {"compatibility": {"features": 1 << 40}}
    with pytest.raises(UnsupportedError, match="0x10000000000"):
        tosa_ref.load(b"".join(flatbuffer_writer.write_flatbuffer(root, SCHEMA, b"TOSA")))


@pytest.mark.parametrize("padding", ["", "00" * 7, "ff" * 7])
def test_clamp_limits_may_be_padded(padding):
    limits = {"min_val": bytes.fromhex("ce" + padding), "max_val": b"\7"}
    model = single("CLAMP", tensor("x", "int8"), tensor("y", "int8"), **limits)
    assert tosa_ref.load(tosa_ref.to_bytes(model)).main.operators[0].attributes["min_val"] == -50


def test_every_truncation_is_refused_or_harmless():
    data, expected = tosa_ref.to_bytes(constants()), plain(constants())
    for length in range(len(data)):
        try:
            model = tosa_ref.load(data[:length])
        except FileError:
            continue
        assert plain(model) == expected and not data[length:].strip(b"\0")


def test_an_attribute_table_without_fields_must_lie_in_the_file(monkeypatch):
    table = flatbuffer_writer._Writer.table

    def beyond_the_end(writer, kind, record):
        return -4096 if kind == "IdentityAttribute" else table(writer, kind, record)

    monkeypatch.setattr(flatbuffer_writer._Writer, "table", beyond_the_end)
    data = tosa_ref.to_bytes(identity())
    with pytest.raises(FileError, match="damaged"):
        tosa_ref.load(data)


def test_json_takes_a_bytearray_as_a_flatbuffer_does(tmp_path):
    model = single("CUSTOM", tensor("x"), tensor("y"), implementation_attrs=bytearray(b"\0\xff"))
    tosa_ref.save(model, tmp_path / "g.json")
    (operator,) = tosa_ref.load(tmp_path / "g.json").main.operators
    assert operator.attributes["implementation_attrs"] == b"\0\xff"


def sharing_offsets(root, monkeypatch):
    """A flatbuffer in which an object that occurs twice is stored once."""
    write, written = flatbuffer_writer._Writer.pointee, {}

    def pointee(self, kind, value):
        if id(value) not in written:
            written[id(value)] = write(self, kind, value)
        return written[id(value)]

    monkeypatch.setattr(flatbuffer_writer._Writer, "pointee", pointee)
    return b"".join(flatbuffer_writer.write_flatbuffer(root, SCHEMA, b"TOSA"))


def bomb(kind):
    """A block of a few hundred kilobytes that unfolds to a hundred megabytes or more."""
    blob = bytes(200_000)
    if kind == "names":
        return {"operators": [{"op": "CONCAT", "inputs": ["x"] * 5000}] * 5000}
    if kind == "constants":
        fields = {"type": "BOOL", "shape": [len(blob)], "data": blob}
        return {"tensors": [fields | {"name": str(i)} for i in range(1000)]}
    field = {"CUSTOM": "implementation_attrs", "CLAMP": "min_val"}[kind]
    attribute = {"attribute_type": f"{kind.title()}Attribute", "attribute": {field: blob}}
    return {"operators": [{"op": kind, **attribute}] * 1000}


@pytest.mark.parametrize("kind", ["names", "constants", "CUSTOM", "CLAMP"])
def test_shared_offsets_cannot_fill_the_memory(monkeypatch, kind):
    root = encode_graph(identity()) | {"regions": [{"name": "main", "blocks": [bomb(kind)]}]}
    data = sharing_offsets(root, monkeypatch)
    tracemalloc.start()
    try:
        with pytest.raises(FileError, match=r"damaged|share bytes"):
            tosa_ref.load(data)
        assert tracemalloc.get_traced_memory()[1] < 100 * len(data) < 30e6
    finally:
        tracemalloc.stop()


def test_constants_may_share_their_bytes(monkeypatch):
    root = encode_graph(graph([tensor(name, value=range(6)) for name in "ab"], [], "", "a b"))
    a, b = root["regions"][0]["blocks"][0]["tensors"]
    b["data"] = a["data"]
    outputs = tosa_ref.run(tosa_ref.load(sharing_offsets(root, monkeypatch)))
    assert outputs["a"].tolist() == outputs["b"].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_large_constant_is_whole_in_json(tmp_path):
    values = np.random.default_rng(0).integers(-128, 128, 2**17 + 1)
    tosa_ref.save(
        graph([tensor("y", "int8", values.shape, values)], [], "", "y"), tmp_path / "g.json"
    )
    (region,) = json.loads((tmp_path / "g.json").read_bytes())["regions"]
    assert region["blocks"][0]["tensors"][0]["data"] == (values % 256).tolist()


def test_the_buffer_for_a_graph_is_no_larger_than_it_needs():
    root = encode_graph(graph([tensor("y", "int8", (10_000,), np.ones(10_000))], [], "", "y"))
    (written,) = flatbuffer_writer.write_flatbuffer(root, SCHEMA, b"TOSA")
    assert 10_000 < len(written) <= len(written.obj) < 12_000


def test_long_constants_are_written_from_where_they_lie():
    values = {"a": np.arange(70_001).astype("i1"), "b": np.arange(3), "c": np.arange(50_001)}
    tensors = [tensor(n, "int8" if n == "a" else "int32", v.shape, v) for n, v in values.items()]
    pieces = flatbuffer_writer.write_flatbuffer(
        encode_graph(graph(tensors, [], "", "a")), SCHEMA, b"TOSA"
    )
    assert len(pieces[0].obj) < 5000
    assert any(np.shares_memory(np.frombuffer(piece, "u1"), tensors[2].value) for piece in pieces)
    for name, loaded in tosa_ref.load(b"".join(pieces)).main.tensors.items():
        assert np.array_equal(loaded.value, values[name])
        assert loaded.value.ctypes.data % 8 == 0
