"""Target files: what they may say, and the misfits that validation, `inspect` and `check` find."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tosa_ref
from tests.command_line import cli
from tests.conformance.small_suite import write_test
from tosa_ref import Target

EXAMPLES = Path(__file__).parents[1] / "examples/targets"


@pytest.fixture
def file(tmp_path):
    def written(text):
        (tmp_path / "npu.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "npu.toml"

    return written


def network():
    """With the operators #3 CONV2D, #4 MAX_POOL2D, #5 and #6 ABS, and #7 CONCAT."""
    b = tosa_ref.Builder()
    x, weight = b.input("x", (1, 9, 9, 1), "int8"), b.input("w", (1, 3, 3, 1), "int8")
    sums = b.tosa.conv2d(x, weight, np.zeros(1, np.int32), stride=(3, 3), dilation=(1, 1))
    pooled = b.tosa.max_pool2d(x, kernel=(5, 5), stride=(4, 4))
    twice = b.tosa.abs(b.tosa.abs(sums))
    return b.build({"pooled": pooled, "joined": b.tosa.concat([twice] * 3, axis=0)})


def misfits(file, text):
    found = tosa_ref.SubgraphTraverser(network()).misfits(Target.from_file(file(text)))
    return [(misfit.operator.split()[0], misfit.cause) for misfit in found]


LACKED = "is not among the target's operators"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ('operators = ["conv2d", "MAX_POOL2D", "ABS", "CONCAT"]', []),
        ('operators = ["CONV2D", "MAX_POOL2D", "CONCAT"]', [("ABS", LACKED)] * 2),
        ('without = ["CONCAT"]', [("CONCAT", LACKED)]),
        ('constant = ["bias"]', []),
        ('constant = ["weight"]', [("CONV2D", "needs a constant weight on the target")]),
        (
            '[operator.CONCAT]\nconstant = ["input1"]',
            [("CONCAT", "needs a constant input1 on the target")],
        ),
        ('types = ["int8", "int32"]', []),
        ('[operator.CONV2D]\ntypes = ["int8"]', []),
        (
            '[operator.CONV2D]\ntypes = ["int16"]',
            [("CONV2D", "takes int8, and the target allows int16")],
        ),
        (
            '[operator.CONV2D]\noutput_types = ["int48"]',
            [("CONV2D", "gives int32, and the target allows int48")],
        ),
        (
            '[operator.MAX_POOL2D]\nnan_mode = ["IGNORE"]',
            [("MAX_POOL2D", "has nan_mode=PROPAGATE, and the target allows IGNORE")],
        ),
        ("[level]\nMAX_KERNEL = 5\nMAX_STRIDE = 4\nMAX_RANK = 4\nMAX_TENSOR_LIST_SIZE = 3", []),
        (
            "[level]\nMAX_KERNEL = 4\nMAX_STRIDE = 3",
            [
                ("MAX_POOL2D", "passes the target's MAX_KERNEL of 4"),
                ("MAX_POOL2D", "passes the target's MAX_STRIDE of 3"),
            ],
        ),
        ("[operator.CONV2D]\nMAX_STRIDE = 2", [("CONV2D", "passes the target's MAX_STRIDE of 2")]),
        ("[operator.CONCAT]\nMAX_RANK = 3", [("CONCAT", "passes the target's MAX_RANK of 3")]),
        (
            "[level]\nMAX_TENSOR_LIST_SIZE = 2",
            [("CONCAT", "passes the target's MAX_TENSOR_LIST_SIZE of 2")],
        ),
        ("[level]\nMAX_LOG2_SIZE = 7", []),  # the largest tensor has 108 bytes
        (
            "[operator.CONCAT]\nMAX_LOG2_SIZE = 6",
            [("CONCAT", "passes the target's MAX_LOG2_SIZE of 6")],
        ),
    ],
)
def test_each_key_finds_its_misfits(file, text, expected):
    assert misfits(file, text) == expected


def test_the_types_of_the_file_hold_for_every_tensor(file):
    found = {op for op, _ in misfits(file, 'types = ["int8"]')}
    assert found == {"CONST", "CONV2D", "ABS", "CONCAT"}


def test_bodies_and_their_nesting_are_looked_at(file):
    b = tosa_ref.Builder()

    def inner(x, c):
        return b.tosa.cond_if(c, [x], b.tosa.abs, b.tosa.clz)

    x, c = b.input("x", (2,), "int32"), b.input("c", (), "bool")
    traverser = tosa_ref.SubgraphTraverser(b.build(b.tosa.cond_if(c, [x, c], inner, inner)))
    assert traverser.misfits(Target.from_file(file("[level]\nMAX_NESTING = 2"))) == []
    found = traverser.misfits(Target.from_file(file('without = ["CLZ"]\n[level]\nMAX_NESTING = 1')))
    assert [misfit.rule for misfit in found] == ["target", "max-nesting"] * 2


def test_validation_lists_every_misfit_by_cause(file, tmp_path):
    tosa_ref.save(network(), graph := tmp_path / "model.tosa")
    target = file('without = ["ABS"]\nconstant = ["weight"]\n[level]\nMAX_STRIDE = 2')
    code, _, err = cli(graph, "--validate-only", "--target", target)
    lines = [line.split(" -> ")[0].strip() for line in err.splitlines()[1:]]
    assert code == 2 and lines == [
        *("5 misfits:", "1 x needs a constant weight on the target", "CONV2D #3"),
        *("2 x passes the target's MAX_STRIDE of 2", "CONV2D #3", "MAX_POOL2D #4"),
        *("2 x is not among the target's operators", "ABS #5", "ABS #6"),
    ]
    assert "5 misfits:" in cli("inspect", graph, "--target", target).out
    assert len(json.loads(cli("inspect", graph, "--target", target, "--json").out)["misfits"]) == 5
    assert cli(graph, "--validate-only", "--target", file("[level]\nMAX_STRIDE = 2")).code == 1
    assert cli(graph, "--validate-only", "--target", file("")).code == 0
    assert cli(graph, "--validate-only", "--target", file(""), "--profile", "PRO-INT").code == 3


def test_a_long_list_is_not_cut_short(file):
    b = tosa_ref.Builder()
    graph = b.build([b.tosa.abs(b.input(f"x{n}", (1,), "fp32")) for n in range(200)])
    with pytest.raises(tosa_ref.IllegalGraphError) as caught:
        tosa_ref.SubgraphTraverser(graph, target=Target.from_file(file('profiles = ["PRO-INT"]')))
    assert all(f"ABS #{n} " in str(pickle.loads(pickle.dumps(caught.value))) for n in range(200))


@pytest.mark.parametrize(("text", "conforms"), [("", True), ('spec = "1.0"', False)])
def test_the_files_version_sets_the_limits(file, text, conforms):
    """A bf16 sum may be off by 1 ulp in the draft, and by half of that in 1.0."""
    b, one = tosa_ref.Builder(), np.ones(1, bfloat16)
    x = b.input("x", (1,), "bf16")
    graph, result = b.build([b.tosa.add(x, x)]), np.array([2 + 2**-6], bfloat16)
    verdict = tosa_ref.verify(graph, [one], [result], target=Target.from_file(file(text)))
    assert verdict.conforms is conforms


def test_check_skips_what_is_outside_the_target(file, tmp_path):
    b = tosa_ref.Builder()
    x = b.input("x", (2,), "int32")
    for op in "abs", "clz":
        graph = b.build({"y": getattr(b.tosa, op)(x)})
        write_test(tmp_path / f"suite/{op}", graph, [np.int32([1, 2])])
        graph.main.tensors["y"] = graph.main.tensors["y"].with_shape((3,))
        fields = {"expected_failure": True}
        write_test(tmp_path / f"suite/{op}_illegal", graph, [np.int32([1, 2])], fields=fields)
    options = "--target", file('operators = ["ABS"]'), "--json", tmp_path / "report.json", "-j", 1
    assert cli("check", tmp_path / "suite", "--backend", "self", *options).code == 0
    tests = json.loads((tmp_path / "report.json").read_text())["tests"]
    assert [test["state"] for test in tests] == ["passed", "passed", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("operators = [", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (b"# \xff\xfe\xfd", "save the file as UTF-8"),
        ('operater = ["ADD"]', "unknown key: 'operater'"),
        ('operators = "ADD"', "operators should be a list"),
        ('operators = ["CONV2"]', "Did you mean CONV2D?"),
        ("operators = []", "no operator"),
        ('operators = ["ADD"]\nwithout = ["SUB"]', "not both"),
        ("profiles = []", "name a profile"),
        ('extensions = ["EXT-INT17"]', "'EXT-INT17' is not one of"),
        ("spec = 1.0", "in quotes"),
        ('constant = ["weights"]', "Did you mean weight?"),
        ('types = ["uint8"]', "Did you mean int8?"),
        ('level = "8K"', "level should be a table"),
        ("[level]\nmax_kernel = 3", "Did you mean MAX_KERNEL?"),
        ("[level]\nMAX_KERNEL = 8193", "from 1 to 8192"),
        ("[level]\nMAX_KERNEL = 0", "from 1 to 8192"),
        ("[level]\nMAX_RANK = true", "from 1 to 6"),
        ("[level]\nMAX_RANK = 4\n[operator.ADD]\nMAX_RANK = 5", "from 1 to 4"),
        ('[level]\nconstant = ["bias"]', "belongs at the top"),
        ('operators = ["ADD"]\n[operator.SUB]', "SUB is not among"),
        ("[operator.conv2d]", "Did you mean CONV2D?"),
        ("[operator]\nADD = 1", "ADD should be a table"),
        ('[operator.ADD]\ntypes = ["bool"]', "Use bf16, fp16, fp32, int32"),
        ("[operator.ADD]\ntypes = []", "at least one type"),
        ('[operator.ADD]\nconstant = ["weight"]', "Use input1, input2"),
        ('[operator.COND_IF]\ntypes = ["int8"]', "no choice of types"),
        ("[operator.RESCALE]\nscale32 = true", "scale32 should list some of"),
        ("[operator.RESCALE]\nscale32 = [1]", "scale32 should list some of"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_what_a_file_cannot_mean_is_refused(file, text, message):
    code, _, err = cli("generate", "--list", "--target", file(text))
    assert code == 3 and "npu.toml: " in err and message in err


def test_a_file_from_windows_means_the_same(file):
    text = (EXAMPLES / "npu.toml").read_text(encoding="utf-8")
    plain = Target.from_file(file(text))
    assert plain.level.max_kernel == 7 and plain.extensions == {"EXT-DOUBLEROUND"}
    for encoding in "utf-8-sig", "utf-16":
        assert Target.from_file(file(text.replace("\n", "\r\n").encode(encoding))) == plain


def test_an_empty_list_of_extensions_is_none(file):
    assert not Target.from_file(file("extensions = []")).extensions


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_read(path):
    assert Target.from_file(path).support("CONV2D").constant == {"weight", "bias"}
