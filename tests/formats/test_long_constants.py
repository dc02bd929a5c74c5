"""Text files whose constants are long enough to be read apart from the rest."""

import json
import tracemalloc

import numpy as np
import pytest

import tosa_ref
from tosa_ref import FileError

VALUES = np.random.default_rng(0).integers(-128, 128, 40_000).astype(np.int8)
HEX = VALUES.tobytes().hex()
NUMBERS = ",".join(map(str, VALUES.tobytes()))
TYPE = "tensor<40000xi8>"

MLIR = f"""// 模型
func.func @main() -> {TYPE} {{
  %y = "tosa.const"() <{{values = dense<"0x{HEX}"> : {TYPE}}}> : () -> {TYPE} loc("é")
  return %y : {TYPE}
}}
"""
JSON = f"""{{"version": {{"_major": 1, "_minor": 0, "_patch": 0, "_draft": false}},
"regions": [{{"name": "main", "blocks": [{{"name": "模型", "outputs": ["y"],
"tensors": [{{"name": "y", "shape": [40000], "type": "INT8", "data": [{NUMBERS}]}}],
"operators": [{{"op": "CONST", "outputs": ["y"]}}]}}]}}]}}
"""
either = pytest.mark.parametrize("text", [MLIR, JSON], ids=["mlir", "json"])


def refusal(text):
    with pytest.raises(FileError) as caught:
        tosa_ref.load(text if isinstance(text, bytes) else text.encode())
    return caught.value.message


@either
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_encoding_gives_the_values(text, encoding, newline):
    (output,) = tosa_ref.load(text.replace("\n", newline).encode(encoding)).outputs
    assert np.array_equal(output.value, VALUES)


@either
def test_a_bad_byte_is_placed_in_the_whole_file(text):
    data = text.encode()
    assert refusal(data + b"\xff").startswith(f"byte {len(data)} is not valid text")


def test_columns_of_mlir_count_the_hex():
    text = MLIR.replace(": () ->", ": ?) ->")
    column = text.splitlines()[2].index("?") + 1
    assert refusal(text).startswith(f"line 3, column {column}: expected '('")
    assert refusal(MLIR.replace("return %y", "return %z")).startswith("line 4, column 10: ")


@pytest.mark.parametrize("digits", [HEX[:-1], HEX[:-1] + "g"], ids=["odd", "no digit"])
def test_the_end_of_long_hex_is_checked(digits):
    assert "not 0x and pairs of hex digits" in refusal(MLIR.replace(HEX, digits))


def test_hex_that_is_no_constant_stays_whole():
    name = "0x" + "aB" * 100
    text = f'// "{name}"\n' + MLIR.replace("é", name)
    assert tosa_ref.load(text.encode()).main.operators[0].location == name


@pytest.mark.parametrize(
    ("old", "new"),
    [("]}],\n", "]]],\n"), (NUMBERS, NUMBERS + ","), (NUMBERS, NUMBERS + ",01")],
    ids=["after", "comma", "zero"],
)
def test_bad_json_is_placed_as_the_json_module_does(old, new):
    text = JSON.replace(old, new)
    with pytest.raises(json.JSONDecodeError) as caught:
        json.loads(text)
    assert refusal(text) == f"not valid JSON: {caught.value}"


def test_a_long_vector_must_have_the_type_of_its_field():
    assert "data should be of type [ubyte]" in refusal(JSON.replace(NUMBERS, NUMBERS + ",256"))
    sevens = JSON.replace('"INT8"', str([7] * 1000))
    assert refusal(sevens).endswith("type should be of type DType, but is [" + "7, " * 19 + "7,")
    assert "has 1000 dimensions" in refusal(JSON.replace("[40000]", str([1] * 1000)))


def test_nan_and_strings_are_not_taken_for_vectors():
    assert 'but is "NaN"' in refusal(JSON.replace("[40000]", "NaN"))
    name = f"[{NUMBERS}]"
    assert tosa_ref.load(JSON.replace('"y"', f'"{name}"').encode()).main.outputs == (name,)


@pytest.mark.parametrize("suffix", [".mlir", ".json"])
def test_reading_makes_no_copy_of_the_text(tmp_path, suffix):
    b, values, path = tosa_ref.Builder(), np.tile(VALUES, 50), tmp_path / f"g{suffix}"
    tosa_ref.save(b.build({"y": b.const(values)}), path)
    data = path.read_bytes()
    tosa_ref.load((MLIR if suffix == ".mlir" else JSON).encode())  # the first imports modules
    tracemalloc.start()
    try:
        graph = tosa_ref.load(data)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * values.nbytes
    finally:
        tracemalloc.stop()
    assert np.array_equal(tosa_ref.run(graph)["y"], values)
