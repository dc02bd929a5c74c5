"""Constants, CUSTOM, control flow and variables: operators that are more than arithmetic."""

from dataclasses import replace

from tests.ops.cases import Case, block_of, data, full, shape
from tests.ops.oracle import Record
from tests.ops.records.elementwise import block_operands
from tests.ops.scalars import BLOCKS, Data, fitting, require
from tosa_ref import Block, CustomOperator, Operator, Tensor, operator_table
from tosa_ref.dtypes import BOOL, INT32

_X, _RANK_7 = data("int32", [1, 2]), full("int8", (1,) * 7)


def own_value(case):
    return case.outputs


def const_samples(op, draw, types):
    if types.first in BLOCKS:
        yield from (Case(op, [], [value]) for value in block_operands(draw, types.first))
        return
    for value in draw.data(types.first, (3, 1, 3)), draw.edges(types.first, (20,)):
        yield Case(op, [], [value])
    yield Case(op, [], [draw.data(types.first, ())])


class Double(CustomOperator):
    domain, name = "test", "double"

    def eval(self, x):
        return [2 * x]


def custom_case(*inputs, outputs=None):
    outputs = outputs or [Data("int32", (2,))]
    return Case("CUSTOM", list(inputs), outputs, domain_name="test", operator_name="double")


def cond_if_case(condition, a, b, outputs="int32", otherwise=("SUB", "int32")):
    """a + b if condition else a - b."""
    branches = ("then", "ADD", "int32"), ("else", *otherwise)
    blocks = [block_of(name, Case(op, [a, b], [Data(t, a.shape)]))[0] for name, op, t in branches]
    return Case("COND_IF", [condition, a, b], outputs, blocks, then_graph="then", else_graph="else")


def cond_if(case, condition, a, b):
    pairs = zip(a.values, b.values, strict=True)
    values = [fitting(x + y if condition.item else x - y, "int32") for x, y in pairs]
    return Data("int32", a.shape, values)


def while_case(x, limit, test="GREATER", step=("y", "limit")):
    """while limit > x: x += x."""

    def block(name, op, operands, dtype, outputs):
        tensors = {name: Tensor(name, x.shape, INT32) for name in ("x", "limit")}
        tensors["y"] = Tensor("y", x.shape, dtype)
        return Block(name, [Operator(op, operands, ("y",))], tensors, ("x", "limit"), outputs)

    cond = block("cond", test, ("limit", "x"), BOOL if test == "GREATER" else INT32, ("y",))
    blocks = cond, block("body", "ADD", ("x", "x"), INT32, step)
    outputs = [Data("int32")] * 2
    return Case("WHILE_LOOP", [x, limit], outputs, blocks, cond_graph="cond", body_graph="body")


def while_loop(case, x, limit):
    value = x.item
    while limit.item > value:
        value = fitting(value + value, "int32")
    return [Data("int32", x.shape, [value]), limit]


def while_samples(op, draw, types):
    return [while_case(data("int32", x), data("int32", 100)) for x in (3, 200)]


def variable(value, written=True):
    return replace(value, values=value.values if written else None, variable="state")


def access(state, other, value):
    require(state.variable, "variable-undeclared")
    require((state.dtype, state.shape) == (other.dtype, other.shape), "variable-mismatch")
    require(value.values, "variable-unwritten")
    return value


def write_case(value, state):
    return Case("VARIABLE_WRITE", [value], [state])


def read_case(state, shape=(2,)):
    return Case("VARIABLE_READ", [state], [Data(state.dtype, shape)])


_TRUE, _BYTES = data("bool", True), data("int8", [1, 2])
_STATE = variable(_BYTES)

RECORDS = [
    Record(
        "CONST",
        own_value,
        const_samples,
        illegal=[
            ("constant-data", Case("CONST", [], [Data("int8", (2,))])),
            ("int4-range", Case("CONST", [], [data("int4", [7, -8])])),
        ],
        unpredictable=[("max-rank", Case("CONST", [], [_RANK_7]))],
    ),
    Record(
        "CONST_SHAPE",
        own_value,
        lambda op, *_: [Case(op, [], [value]) for value in (shape(3, -1, 1 << 40), shape())],
        illegal=[("operand-type", Case("CONST_SHAPE", [], [_X]))],
        unpredictable=[],
    ),
    Record(
        "CUSTOM",
        lambda case, x: replace(x, values=[2 * value for value in x.values]),
        lambda *_: [custom_case(_X)],
        illegal=[("operand-type", custom_case(shape(1)))],
        unpredictable=[
            ("max-tensor-list-size", custom_case(*[_X] * 65)),
            ("max-tensor-list-size", custom_case(_X, outputs=[Data("int32", (2,))] * 65)),
        ],
        options={"operators": operator_table(Double)},
    ),
    Record(
        "COND_IF",
        cond_if,
        lambda *_: [
            cond_if_case(data("bool", c), _X, data("int32", [5, 9])) for c in (True, [False])
        ],
        illegal=[
            ("condition-size", cond_if_case(full("bool", (2,)), _X, _X)),
            ("body-outputs", cond_if_case(_TRUE, _X, _X, otherwise=("GREATER", "bool"))),
            ("output-type", cond_if_case(_TRUE, _X, _X, "int8")),
            ("output-count", cond_if_case(_TRUE, _X, _X, [Data("int32")] * 2)),
        ],
        unpredictable=[("overflow", cond_if_case(_TRUE, *[data("int32", 1 << 30)] * 2))],
    ),
    Record(
        "WHILE_LOOP",
        while_loop,
        while_samples,
        illegal=[
            ("condition-size", while_case(_X, _X)),
            ("condition-type", while_case(_X, _X, test="SUB")),
            ("body-outputs", while_case(_X, _X, step=("y",))),
        ],
        unpredictable=[("overflow", while_case(data("int32", 1), data("int32", (1 << 30) + 1)))],
    ),
    Record(
        "VARIABLE",
        own_value,
        lambda op, draw, types: [Case(op, [], [variable(draw.data(types.first, (2, 3)))])],
        illegal=[("variable-tensor", Case("VARIABLE", [], [Data("int8", (2,))]))],
        unpredictable=[("variable-redeclared", [Case("VARIABLE", [], [_STATE])] * 2)],
    ),
    Record(
        "VARIABLE_WRITE",
        lambda case, input1: access(case.outputs[0], input1, input1),
        lambda op, draw, types: [
            write_case(draw.data(types.first, (2,)), variable(full(types.first, (2,)), written))
            for written in (True, False)
        ],
        illegal=[("unsupported-types", write_case(_X, variable(_X)))],
        unpredictable=[
            ("variable-undeclared", write_case(_BYTES, Data("int8", (2,)))),
            ("variable-mismatch", write_case(data("int8", [1]), _STATE)),
        ],
    ),
    Record(
        "VARIABLE_READ",
        lambda case, state: access(state, case.outputs[0], state),
        lambda op, draw, types: [read_case(variable(draw.data(types.first, (2,))))],
        illegal=[("unsupported-types", read_case(variable(_X)))],
        unpredictable=[
            ("variable-undeclared", read_case(_BYTES)),
            ("variable-mismatch", read_case(_STATE, (1, 2))),
            ("variable-unwritten", read_case(variable(_BYTES, written=False))),
        ],
    ),
]
