"""Scenarios that suit any single operator: those that its signature alone gives rise to."""

from dataclasses import replace

from tosa_ref.conformance.generate.recipe import LEVEL, Make, Scenario, Subject, illegal
from tosa_ref.conformance.operands.call import Call, TypedOperator, grown
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import FP32, INT8, INT16, INT32, INT48, SHAPE, DType
from tosa_ref.editing import add_tensor
from tosa_ref.graph import Operator, Tensor
from tosa_ref.ops.signature import Argument, expand

_ZERO_POINT_ENDS = ("min", "max"), ("max", "min"), ("min", "min"), ("max", "max"), ("zero", "zero")


def is_float(t: TypedOperator) -> bool:
    return t.in_t.is_float


def not_float(t: TypedOperator) -> bool:
    return not t.in_t.is_float


def ranks(t: TypedOperator) -> range:
    return range(t.data_argument.min_rank, min(t.data_argument.max_rank, t.level.max_rank) + 1)


def axes(t: TypedOperator) -> list[tuple[int, str, int]]:
    return [(rank, "axis", axis) for rank in ranks(t) for axis in range(rank)]


def _has_dynamic_operand(t: TypedOperator) -> bool:
    return any(a.constant and not a.sizes for a in t.signature.inputs)


def _input_kept(t: Subject) -> TestCase:
    """A backend that works in place must not spoil a tensor that a later operator reads."""
    test = t.typical().test()
    return _also_giving(test, test.graph.inputs[0])


def output_twice(t: Subject) -> TestCase:
    """Once the IDENTITY has been folded away, one tensor must be written to two outputs."""
    test = t.typical().test()
    return _also_giving(test, test.graph.outputs[0])


def _also_giving(test: TestCase, tensor: Tensor) -> TestCase:
    main = test.graph.main
    add_tensor(main, Tensor("kept", tensor.shape, tensor.dtype))
    main.operators.append(Operator("IDENTITY", (tensor.name,), ("kept",)))
    main.outputs += ("kept",)
    return test


def _zero_points(t: Subject, *ends: str) -> Call:
    t.zero_point_ends = ends
    return t.edges()


def _has_zero_point(t: TypedOperator) -> bool:
    return INT8 in map(t.dtype, t.zero_points())


# Compilers fold these, with other code than they would run.
CONSTANT = Scenario("constant", lambda t: replace(t.edges(), feed="none"), per_row=1)
CONSTANT_BUT_FIRST = Scenario(
    "constant_but_first",
    lambda t: replace(t.typical(), feed="first"),
    when=lambda t: sum(not a.constant for a in t.signature.inputs) > 1,
    per_row=0,
)
_DYNAMIC = Scenario(
    "dynamic",
    lambda t: replace(t.typical(), feed="all"),
    when=_has_dynamic_operand,
    per_row=1,
    needs="EXT-DYNAMIC",
)


# What the signature forbids.


def foreign_types(t: TypedOperator) -> tuple[DType, ...]:
    """To try in place of the supported ones. In 1.1, CAST takes most of the usual ones."""
    return (INT48,) if t.node.op == "CAST" else (INT8, INT16, INT32, INT48, FP32)


def _arguments(t: TypedOperator) -> dict[str, Argument]:
    return {a.name: a for a in (*t.signature.inputs, *t.signature.outputs)}


def _has_row(t: TypedOperator, column: object, dtype: DType) -> bool:
    """Whether some version has this row with `dtype` in `column`."""
    bound = {argument.dtype for argument in _arguments(t).values()}
    own = t.columns | {str(column): dtype}
    wanted = [(i, each) for i, (name, each) in enumerate(own.items()) if name in bound]
    return any(all(row.types[i] is each for i, each in wanted) for row in t.signature.types)


def _foreign_data_types(t: TypedOperator) -> list[DType]:
    if t.row is not t.signature.types[0]:
        return []
    foreign = [dtype for dtype in foreign_types(t) if not _has_row(t, t.data_argument.dtype, dtype)]
    return foreign[:1] + [dtype for dtype in foreign[1:] if dtype.is_float]


def _foreign_data(t: Subject, dtype: DType) -> Call:
    call, column = t.typical(), t.data_argument.dtype
    inputs = expand(t.signature.inputs, len(call.operands), "input")
    pairs = zip((*inputs, *t.signature.outputs), (*call.operands, *call.outputs), strict=True)
    return call.retyped(**{tensor.name: dtype for a, tensor in pairs if a.dtype == column})


def _typed_operands(t: TypedOperator) -> list[str]:
    """All but the data itself, and but those whose type has a rule of its own."""
    others = (a for a in _arguments(t).values() if a is not t.data_argument)
    return [a.name for a in others if a.dtype not in (SHAPE, "mul_t")]


def _type_rule(t: TypedOperator, name: str) -> str:
    column = _arguments(t)[name].dtype
    shared = sum(a.dtype == column for a in _arguments(t).values()) > 1
    return "operand-type" if shared or isinstance(column, DType) else "unsupported-types"


def _foreign_operand(t: Subject, name: str) -> Call:
    argument = _arguments(t)[name]
    for dtype in foreign_types(t):
        legal = _type_rule(t, name) != "operand-type" and _has_row(t, argument.dtype, dtype)
        if dtype is not t.dtype(argument) and not legal:
            break
    return t.typical().retyped(**{name: dtype})


def _of_fixed_rank(t: TypedOperator) -> list[str]:
    return [a.name for a in t.signature.inputs if a.min_rank == a.max_rank and a.dtype is not SHAPE]


def _of_fixed_length(t: TypedOperator) -> list[str]:
    return [a.name for a in t.signature.inputs if a.length]


def _modes(t: TypedOperator) -> list[str]:
    return [name for name, value in t.choices.items() if isinstance(value, str)]


def _missing_input(t: Subject) -> Call:
    """With scales, just one fewer could be the form that has none."""
    call, kept = t.typical().settled(), len(t.signature.inputs) - 1
    return replace(call, operands=call.operands[: min(kept, 1) if t.has_scales else kept])


def _extra_output(t: Subject) -> Call:
    call = t.typical().settled()
    return replace(call, outputs=(*call.outputs, replace(call.outputs[0], name="extra")))


def _gives_any_rank(t: TypedOperator) -> bool:
    return t.signature.outputs[0].max_rank > LEVEL.max_rank


def _extra_axis(t: Subject) -> Call:
    call = t.typical().settled()
    return call.giving((*call.outputs[0].shape, 1))


def lengthened(t: Subject, axis: int, by: int = 1) -> Call:
    """With outputs that are declared too long."""
    call = t.typical().settled()
    return call.giving(grown(call.outputs[0].shape, axis, by))


def longer_axis(make: Make) -> Scenario:
    """`make` takes the axis along which the output is too long."""
    ends = {"first": 0, "last": -1}
    return illegal("output-shape", "longer_axis", lambda t, end: make(t, ends[end]), ends)


def fixed_zero_points(t: TypedOperator) -> list[str]:
    return [a.name for a in t.zero_points() if t.dtype(a) is not INT8]


def nonzero_rule(_: TypedOperator, name: str) -> str:
    return f"{name.lower().replace('_', '-')}-nonzero"


def _nonzero(t: Subject, name: str) -> Call:
    return t.typical().but(**{name: [t.draw.choice([-1, 1])]})


NONZERO = illegal(nonzero_rule, "nonzero", _nonzero, fixed_zero_points, per_row=2)
OF_THE_SIGNATURE = [
    illegal("unsupported-types", "data", _foreign_data, _foreign_data_types),
    illegal(_type_rule, "type_of", _foreign_operand, _typed_operands),
    illegal("rank", "rank_of", lambda t, name: t.typical().with_extra_axis(name), _of_fixed_rank),
    illegal("operand-length", "length_of", lambda t, n: t.typical().longer(n), _of_fixed_length),
    illegal("input-count", "missing_input", _missing_input),
    illegal("output-count", "extra_output", _extra_output),
    illegal("attribute-value", "unknown", lambda t, n: t.typical().but(**{n: "UNKNOWN"}), _modes),
]


def usual(typical: Make, edges: Make) -> list[Scenario]:
    """What nearly every recipe has: these two, and all that can be made from them."""
    return [
        Scenario("typical", typical, per_row=0),
        Scenario("edges", edges),
        CONSTANT,
        _DYNAMIC,
        Scenario("input_kept", _input_kept, per_row=0),
        Scenario("zero_points", _zero_points, _ZERO_POINT_ENDS, _has_zero_point, per_row=3),
        *OF_THE_SIGNATURE,
        longer_axis(lengthened),
        illegal("output-shape", "extra_axis", _extra_axis, when=_gives_any_rank),
    ]
