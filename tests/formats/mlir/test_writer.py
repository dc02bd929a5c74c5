"""What the writer prints, what it cannot, and that nothing is lost on the way back."""

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.raw_graphs import block, constant, graph, op, single, tensor
from tosa_ref.block_scaled import join
from tosa_ref.dtypes import BLOCK_SCALED, DTYPES, FP8UE8M0, SHAPE
from tosa_ref.formats.mlir import UnwritableError, from_text, to_text
from tosa_ref.formats.mlir.writer import MAX_DEPTH


def clamp(**changes):
    attributes = {"min_val": -np.inf, "max_val": 1e-7, "nan_mode": "IGNORE"} | changes
    attributes = {name: value for name, value in attributes.items() if value is not None}
    return single("CLAMP", tensor("in/0", "fp32", (-1,)), tensor("y", "fp32", (-1,)), **attributes)


def test_the_text():
    assert to_text(clamp()).replace("tensor<?xf32>", "T").splitlines() == [
        'module attributes {tosa.fbs_version = "1.0.0"} {',
        '  func.func @main(%in$2F0: T {tosa.tensor_name = "in/0"})'
        ' -> (T {tosa.tensor_name = "y"}) {',
        '    %y = "tosa.clamp"(%in$2F0) <{min_val = 0xFF800000 : f32,'
        " max_val = 1.00000001e-07 : f32, nan_mode = #tosa.nan_mode<IGNORE>}> : (T) -> T",
        "    func.return %y : T",
        "  }",
        "}",
    ]


def test_mlir_21_has_strings_for_enumerators(tmp_path):
    tosa_ref.save(clamp(), tmp_path / "g.tosa")
    assert cli("convert", tmp_path / "g.tosa", tmp_path / "g.mlir", "--mlir-version", 21).code == 0
    assert 'nan_mode = "IGNORE"}>' in (tmp_path / "g.mlir").read_text()


def test_a_body_without_results_ends_in_the_generic_form_and_is_read_as_mlir_prints_it():
    b = tosa_ref.Builder()
    condition = b.input("condition", (), "bool")
    b.tosa.cond_if(condition, [], list, list)
    text = to_text(b.build([b.tosa.logical_not(condition)]))
    assert text.count('"tosa.yield"() : () -> ()') == 2
    printed = from_text(text.replace('"tosa.yield"() : () -> ()', "tosa.yield  : "))
    assert [len(block.outputs) for block in printed.blocks.values()] == [1, 0, 0]


def random_bits(dtype, count, rng):
    """Any bits that the type can hold, so that NaNs of every payload are among them."""
    if dtype.element:
        return join(random_bits(dtype.element, count, rng), random_bits(FP8UE8M0, count // 32, rng))
    if dtype.is_float:
        return rng.integers(1 << dtype.bits, size=count).astype(f"u{dtype.size}").view(dtype.numpy)
    limits = (0, 1) if dtype.kind == "bool" else (dtype.min, dtype.max)
    return rng.integers(*limits, count, endpoint=True).astype(dtype.numpy)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_constants_keep_every_bit(dtype):
    rng = np.random.default_rng(0)
    for count in [32 if dtype in BLOCK_SCALED.values() else 1, *[96] * 30, 32 * 300]:
        values = random_bits(dtype, count, rng)
        shape = (count,) if dtype is SHAPE or count < 96 else (3, count // 3)
        back = from_text(to_text(constant(dtype, shape, values))).outputs[0]
        assert (back.dtype, back.shape, back.value.tobytes()) == (dtype, shape, values.tobytes())


def test_zeros_of_both_signs_are_no_splat():
    assert "dense<[0.0, -0.0]>" in to_text(constant("fp32", (2,), [0.0, -0.0]))


@pytest.mark.parametrize("name", ['a"b\\', "x:0 é\n", "7", "$41", "arg0", "// no comment"])
def test_names_and_locations_stay_text(name):
    tensors = [tensor(name + suffix) for suffix in ("", "'", "''")]
    steps = [op("ABS", [tensors[i].name], [tensors[i + 1].name]) for i in range(2)]
    steps[0].location = name
    model = graph(tensors, steps, [name], [name + "''"])
    assert tosa_ref.to_bytes(from_text(to_text(model))) == tosa_ref.to_bytes(model)


def test_operators_are_put_in_order_and_the_boundary_keeps_its_own():
    steps = [op("ABS", "d", "e"), op("SUB", "a b", "d")]
    model = graph([tensor(name, shape=()) for name in "abde"], steps, "b a", "e d")
    outputs = tosa_ref.run(from_text(to_text(model)), [5, 2])
    assert [*outputs.items()] == [("e", 3), ("d", -3)]


def test_a_variable_as_any_operators_operand():
    tensors = [tensor("x", "fp32", ()), tensor("v", "fp32", (), 1, variable="total")]
    model = from_text(to_text(graph(tensors, [op("ADD", "v x", "v")], "x", "v")))
    traverser = tosa_ref.SubgraphTraverser(model)
    assert [traverser.run([x])["v"] for x in np.float32([2, 3])] == [3, 6]


def nest(depth, uses=1):
    """Each block runs the next, for one branch or for both."""

    def level(index):
        branches = {
            "then_graph": f"b{index + 1}",
            "else_graph": f"b{index + 1 if uses > 1 else depth}",
        }
        step = (
            op("COND_IF", "c c", "y", **branches) if index < depth else op("LOGICAL_NOT", "c", "y")
        )
        tensors = [tensor(name, "bool", ()) for name in "cy"]
        return block(tensors, [step], "c", "y", f"b{index}" if index else "main")

    return tosa_ref.Graph({body.name: body for body in map(level, range(depth + 1))})


def test_the_reader_takes_the_deepest_that_is_written():
    model = from_text(to_text(nest(MAX_DEPTH - 1)))
    assert not tosa_ref.run(model, [True], target=tosa_ref.Target(level="none"))["y"]


X, Y = tensor("x"), tensor("y")
UNWRITABLE = {
    "nan_mode cannot be 'UNKNOWN'": clamp(nan_mode="UNKNOWN"),
    "lacks nan_mode, which MLIR would fill in": clamp(nan_mode=None),
    "0.5 is no attribute": single("CLAMP", X, Y, min_val=0.5, max_val=1, nan_mode="IGNORE"),
    "in a cycle": graph([X, Y], [op("ABS", "x", "y"), op("ABS", "y", "x")], "", "y"),
    "nothing produces it": graph([X, Y], [op("ABS", "x", "y")], "", "y"),
    "defined twice": graph([X, Y], [op("ABS", "x", "y")] * 2, "x", "y"),
    "has no data": graph([Y], [op("CONST", "", "y")], "", "y"),
    "has no type int32": graph([tensor("v", variable="v")], [], "", "v"),
    "name of the function": graph([tensor("v", "fp32", variable="main")], [], "", "v"),
    "nested over": nest(200),
}


@pytest.mark.parametrize(("reason", "model"), UNWRITABLE.items(), ids=UNWRITABLE)
def test_what_mlir_cannot_say(reason, model, tmp_path):
    with pytest.raises(UnwritableError, match=reason):
        tosa_ref.save(model, tmp_path / "g.mlir")
    assert not list(tmp_path.iterdir())


def test_shared_bodies_are_copied_only_so_often(monkeypatch):
    monkeypatch.setattr("tosa_ref.formats.mlir.writer.MAX_REPEATED", 100)
    with pytest.raises(UnwritableError, match="would repeat over 100 operators"):
        to_text(nest(40, uses=2))


@pytest.mark.parametrize(
    "model",
    [
        constant("mxint8", (1,), [(1,)]),
        single("ARGMIN", X, Y, axis=0, nan_mode="IGNORE"),
        single("CAST", X, Y, input_unsigned=True),
    ],
)
def test_mlir_21_has_nothing_of_1_1(model):
    to_text(model)
    with pytest.raises(UnwritableError, match="MLIR 21 has no"):
        to_text(model, mlir_version=21)


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    assert cli("generate", folder, "--size", "smoke", "--spec", "1.1", "-j", 1).code == 0
    return {path.parent.name: tosa_ref.load(path) for path in sorted(folder.glob("*/*/*.tosa"))}


def behaviour(model):
    """The bits that a graph gives for seeded inputs, or the rule that it breaks."""
    try:
        traverser = tosa_ref.SubgraphTraverser(model)
        outputs = traverser.run(traverser.random_inputs(0))
    except (tosa_ref.IllegalGraphError, tosa_ref.UnpredictableError) as error:
        return type(error), error.rule
    return [(name, value.dtype, value.shape, value.tobytes()) for name, value in outputs.items()]


def test_every_operator_and_type_survives_a_round_trip_legal_or_not(smoke):
    assert len(smoke) > 1000
    for name, model in smoke.items():
        back = from_text(to_text(model))
        if tosa_ref.to_bytes(back) != tosa_ref.to_bytes(model):  # as when it reorders operators
            assert behaviour(back) == behaviour(model), name


def test_arms_translator_agrees_in_both_directions(smoke, arm, tmp_path):
    legal = {name: model for name, model in smoke.items() if "_illegal_" not in name}
    sample, cut = dict([*legal.items()][::5]), "@@cut@@"
    directions = {
        "--serialize": lambda model: to_text(model).encode(),
        "--deserialize": tosa_ref.to_bytes,
    }
    flags = f"--split-input-file={cut}", f"--output-split-marker={cut}", "-o", tmp_path / "out"
    for direction, written in directions.items():
        (tmp_path / "in").write_bytes(cut.encode().join(map(written, sample.values())))
        names = "--retain-graph-input-output-names"
        done = arm.call(
            arm.package / "bin/tosa-translate", direction, names, tmp_path / "in", *flags
        )
        assert done.returncode == 0, done.stderr
        parts = (tmp_path / "out").read_bytes().split(f"{cut}\n".encode())
        for (name, model), part in zip(sample.items(), parts, strict=True):
            assert behaviour(tosa_ref.load(part)) == behaviour(model), (direction, name)
