"""What is of TOSA 1.1 needs 1.1, and shape operators size a graph as it is validated."""

import numpy as np
import pytest

import tosa_ref
from tests.ops.cases import Case, data, full, graph_of, run
from tests.ops.records.tensor_ops import matmul_case
from tests.raw_graphs import graph, op, tensor
from tosa_ref import IllegalGraphError, SubgraphTraverser, Target, UnpredictableError
from tosa_ref.passes import optimize

GATHER = Case("GATHER", [full("int8", (1, 1, 1)), data("int32", [[0]])])
UNSIGNED = Case("CAST", [data("int8", [-1, -128, 5])], "int32", input_unsigned=True)


def validate(case, *target):
    return SubgraphTraverser(graph_of(case)[0], target=Target(*target))


@pytest.mark.parametrize(
    "case",
    [
        UNSIGNED,
        Case("ADD", [full("int64", ())] * 2),
        Case("ARGMIN", [full("fp32", (1,))], "int32", axis=0),
        matmul_case(full("fp32", (1, 1)), full("fp32", (1, 1))),
        matmul_case(full("fp32", (2, 1, 1)), full("fp32", (1, 1, 1))),
    ],
)
def test_version_1_0_refuses(case):
    validate(case, "1.1")
    with pytest.raises(IllegalGraphError, match=r"needs TOSA 1\.1"):
        validate(case, "1.0")


def test_a_row_that_1_1_opens_to_another_profile():
    validate(GATHER, "1.0", "PRO-INT")
    validate(GATHER, "1.1", "PRO-FP")
    with pytest.raises(IllegalGraphError, match="needs PRO-INT"):
        validate(GATHER, "1.0", "PRO-FP")


def test_rounding_int64_needs_pro_int():
    case = Case("ARITHMETIC_RIGHT_SHIFT", [full("int64", ())] * 2)
    validate(case, "1.1", "PRO-FP", "EXT-INT64")
    with pytest.raises(IllegalGraphError, match="needs PRO-INT"):
        validate(case.but(round=True), "1.1", "PRO-FP", "EXT-INT64")


def test_unsigned_input():
    assert run(UNSIGNED)[0].tolist() == [255, 128, 5]
    (result,) = tosa_ref.run(graph_of(UNSIGNED)[0], [np.uint8([200, 0, 1])]).values()
    assert result.tolist() == [200, 0, 1]


def halves():
    """Reshape x to [2, length / 2], after asserting that its length is even."""
    shapes = [tensor(name, "shape", (1,)) for name in ("n", "half", "rest")]
    shapes += [tensor(n, "shape", (1,), [v]) for n, v in (("two", 2), ("zero", 0))]
    tensors = [tensor("x", shape=(-1,)), tensor("y", shape=(2, -1)), tensor("s", "shape", (2,))]
    operators = [
        op("DIM", "x", "n", axis=0),
        op("MOD_SHAPE", "n two", "rest"),
        op("ASSERT_EQUAL_SHAPE", "rest zero", "", allow_broadcast=False),
        op("DIV_FLOOR_SHAPE", "n two", "half"),
        op("CONCAT_SHAPE", "two half", "s"),
        op("RESHAPE", "x s", "y"),
    ]
    return graph(shapes + tensors, operators, "x", "y")


@pytest.mark.parametrize("optimized", [False, True])
def test_dim_sizes_a_dynamic_graph_without_ext_dynamic(optimized):
    model = optimize(halves(), shapes={"x": (2,)}).graph if optimized else halves()
    traverser = SubgraphTraverser(model, target=Target("1.1", "PRO-INT", "EXT-SHAPE"))
    for n in 2, 6:
        x = np.arange(n, dtype=np.int32)
        assert np.array_equal(traverser.run([x])["y"], x.reshape(2, -1))
    with pytest.raises(IllegalGraphError, match="shapes-differ"):
        traverser.run([np.arange(3)])


def test_a_shape_without_a_value_is_unpredictable_before_its_uses_are_checked():
    model = halves()
    model.main.operators[-3].inputs = "n", "zero"
    with pytest.raises(UnpredictableError, match="DIV_FLOOR_SHAPE"):
        tosa_ref.run(model, [np.arange(4)])


def test_the_builder_follows_shapes_and_stamps_the_draft():
    b = tosa_ref.Builder()
    x = b.input("x", (3, 4), "int64")
    y = b.tosa.reshape(x, b.tosa.mul_shape(b.tosa.dim(x, axis=0), b.tosa.dim(x, axis=1)))
    b.tosa.assert_equal_shape(b.tosa.dim(y, axis=0), [12])
    model = tosa_ref.load(tosa_ref.to_bytes(b.build({"y": b.tosa.add(y, 2**62)})))
    assert (y.shape, str(model.version)) == ((12,), "1.1.0-draft")
    result = tosa_ref.run(model, [np.arange(12).reshape(3, 4)])["y"]
    assert result.tolist() == [2**62 + i for i in range(12)]


def test_no_transpose_is_moved_across_blocks():
    b = tosa_ref.Builder()
    t = b.tosa.transpose(b.input("x", (32, 64), "fp32"), perms=(1, 0))
    t = b.tosa.cast(b.tosa.cast(t, dtype="bs32_fp8ue8m0_fp4e2m1"), dtype="fp32")
    model = b.build({"y": b.tosa.transpose(t, perms=(1, 0))})
    x = np.arange(2048, dtype=np.float32).reshape(32, 64)
    assert np.array_equal(
        tosa_ref.run(optimize(model).graph, [x])["y"], tosa_ref.run(model, [x])["y"]
    )
