"""Recipe: how to make the tests of a family of operators.

The signature gives the type rows, ranks and attribute choices. A recipe adds what a signature
cannot say, as methods marked `@scenario` or `@illegal`. Those here suit every operator.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from tosa_ref.conformance.generate.case import Case, Vector, grown, operand
from tosa_ref.conformance.generate.draw import Draw
from tosa_ref.conformance.generate.scenario import F, Scenario, illegal, scenario
from tosa_ref.conformance.generate.scope import TypedOperator, required_attributes
from tosa_ref.dtypes import FP32, INT8, INT16, INT32, INT48, SHAPE, DType
from tosa_ref.graph import Tensor
from tosa_ref.ops.attributes import REQUIRED
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Argument, Row, Signature, expand
from tosa_ref.target import LEVELS, Need

LEVEL = LEVELS["8K"]
RECIPES: dict[type, list[Any]] = {}  # by the class of operator that they cover


def covers(*nodes: type[GraphNode]) -> Callable[[F], F]:
    """Mark a class as a recipe of these operators, and of their subclasses."""

    def mark(recipe: F) -> F:
        for node in nodes:
            RECIPES.setdefault(node, []).append(recipe)
        return recipe

    return mark


def has_blocks(row: Row) -> bool:
    return any(dtype.element for dtype in row.types)


class BaseRecipe(TypedOperator):
    """An instance makes one test, of one type row and one value of each attribute with choices."""

    # If set, the only scenarios to take from those base classes that do not set it.
    borrows: ClassVar[tuple[str, ...] | None] = None

    def __init__(
        self, node: type[GraphNode], row: Row, choices: dict[str, Any], draw: Draw
    ) -> None:
        super().__init__(node, self.signature_of(node), row)
        self.choices = choices
        self.draw = draw

    @classmethod
    def scenarios(cls) -> dict[str, Scenario]:
        """By method. One that overrides a scenario is that scenario, unless it is marked anew."""
        return {
            name: member.scenario
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            if hasattr(member, "scenario")
            and (cls.borrows is None or name in cls.borrows or getattr(base, "borrows", None))
        }

    @classmethod
    def signature_of(cls, node: type[GraphNode]) -> Signature:
        return node.signature

    @classmethod
    def rows(cls, node: type[GraphNode]) -> Sequence[Row]:
        return [row for row in cls.signature_of(node).types if cls.suits(row)]

    @classmethod
    def suits(cls, row: Row) -> bool:
        """The recipes of an operator share out its rows."""
        return True

    def types_label(self) -> str:
        """The row, as the names of tests give it."""
        return "x".join(map(str, self.row.types))

    def is_legal(self) -> bool:
        """Whether the choices go together, and with the row."""
        return True

    def needs(self) -> list[Need]:
        return [self.row.need]


class Recipe(BaseRecipe):
    """For tests of a single operator. A subclass has at least `typical` and `edges`."""

    # Types to try in place of the supported ones. No version may have a row for them.
    foreign_types: ClassVar[tuple[DType, ...]] = (INT8, INT16, INT32, INT48, FP32)
    last_axis_step: ClassVar[int] = 1  # between the sizes that the last axis can have
    zero_point_ends: Sequence[str] = ()

    @classmethod
    def suits(cls, row: Row) -> bool:
        return not has_blocks(row)

    def takes(self, name: str) -> bool:
        """Whether the operator has this attribute or operand."""
        return name in self.node.attributes or any(a.name == name for a in self.signature.inputs)

    @property
    def data_argument(self) -> Argument:
        return next(a for a in self.signature.inputs if isinstance(a.dtype, str))

    @property
    def in_t(self) -> DType:
        return self.dtype(self.data_argument)

    def types_label(self) -> str:
        """By operand, as versions differ in their columns. What would only repeat is left out."""
        typed = (a for a in self.signature.inputs if isinstance(a.dtype, str) and not a.length)
        types = list(map(self.dtype, typed))
        label = "x".join(map(str, types if len(set(types)) > 1 else types[:1]))
        if self.out_t is not types[-1] or self.node.converts:
            label += f"_to_{self.out_t}"
        if self.acc_t not in (None, self.out_t):
            label += f"_acc_{self.acc_t}"
        return label

    def is_float(self) -> bool:
        return self.in_t.is_float

    def ranks(self) -> range:
        data = self.data_argument
        return range(data.min_rank, min(data.max_rank, LEVEL.max_rank) + 1)

    def zero_point_arguments(self) -> list[Argument]:
        return [argument for argument in self.signature.inputs if argument.name.endswith("_zp")]

    def zero_point(self, argument: Argument) -> int:
        if self.dtype(argument) is not INT8:
            return 0
        if self.zero_point_ends:
            end = self.zero_point_ends[self.zero_point_arguments().index(argument)]
            return {"min": INT8.min, "zero": 0, "max": INT8.max}[end]
        return self.draw.integer(1, 100) * self.draw.choice([-1, 1])

    def case(self, *values: Any, **attributes: Any) -> Case:
        """The operator on these operands, and those given by name. Other zero points are drawn."""
        missing = self.signature.inputs[len(values) :]
        values += tuple(
            attributes.pop(a.name) if a.name in attributes else [self.zero_point(a)]
            for a in missing
        )
        arguments = expand(self.signature.inputs, len(values), "input")
        operands = tuple(
            operand(a.name + f"_{position}" * a.variadic, value, self.dtype(a))
            for position, (a, value) in enumerate(zip(arguments, values, strict=True))
        )
        outputs = (Tensor(a.name, (), self.dtype(a), unranked=True) for a in self.signature.outputs)
        given = {name: a.default for name, a in required_attributes(self.node).items()}
        if self.acc_t:
            given["acc_type"] = self.acc_t
        given |= self.choices | attributes
        assert REQUIRED not in given.values()
        return Case(self.node.op, operands, given, tuple(outputs))

    @scenario(per_row=0)
    def typical(self) -> Case:
        """A small case with no special values. Most illegal cases are changes to it."""
        raise NotImplementedError

    @scenario()
    def edges(self) -> Case:
        """A case with the extreme and special values of its types."""
        raise NotImplementedError

    @scenario(per_row=1)
    def constant(self) -> Case:
        """Compilers fold this, with other code than they would run."""
        return replace(self.edges(), feed="none")

    @scenario(when=lambda r: sum(not a.constant for a in r.signature.inputs) > 1, per_row=0)
    def constant_but_first(self) -> Case:
        return replace(self.typical(), feed="first")

    @scenario(
        when=lambda r: any(a.constant and not a.sizes for a in r.signature.inputs),
        per_row=1,
        needs="EXT-DYNAMIC",
    )
    def dynamic(self) -> Case:
        return replace(self.typical(), feed="all")

    @scenario(per_row=0)
    def input_kept(self) -> Vector:
        """A backend that works in place must not spoil a tensor that is still needed."""
        return self.typical().keeping_input()

    @scenario(
        [("min", "max"), ("max", "min"), ("min", "min"), ("max", "max"), ("zero", "zero")],
        lambda r: INT8 in map(r.dtype, r.zero_point_arguments()),
        per_row=3,
    )
    def zero_points(self, *ends: str) -> Case:
        self.zero_point_ends = ends
        return self.edges()

    # What the signature forbids.

    def _arguments(self) -> dict[str, Argument]:
        return {a.name: a for a in (*self.signature.inputs, *self.signature.outputs)}

    def _has_row(self, column: object, dtype: DType) -> bool:
        """Whether some version has this row with `dtype` in `column`."""
        bound = {argument.dtype for argument in self._arguments().values()}
        own = self.columns | {str(column): dtype}
        wanted = [(i, t) for i, (name, t) in enumerate(own.items()) if name in bound]
        return any(all(row.types[i] is t for i, t in wanted) for row in self.signature.types)

    def _foreign_types(self) -> list[DType]:
        column = self.data_argument.dtype
        foreign = [dtype for dtype in self.foreign_types if not self._has_row(column, dtype)]
        return foreign[:1] + [dtype for dtype in foreign[1:] if dtype.is_float]

    def _is_first_row(self) -> bool:
        return self.row is self.signature.types[0]

    @illegal("unsupported-types", _foreign_types, _is_first_row)
    def data(self, dtype: DType) -> Case:
        case, column = self.typical(), self.data_argument.dtype
        inputs = expand(self.signature.inputs, len(case.operands), "input")
        pairs = zip(
            (*inputs, *self.signature.outputs), (*case.operands, *case.outputs), strict=True
        )
        return case.retyped({t.name: dtype for a, t in pairs if a.dtype == column})

    def _typed_operands(self) -> list[str]:
        """All but the data itself, and but those whose type has a rule of its own."""
        others = (a for a in self._arguments().values() if a is not self.data_argument)
        return [a.name for a in others if a.dtype not in (SHAPE, "mul_t")]

    def _type_rule(self, name: str) -> str:
        column = self._arguments()[name].dtype
        shared = sum(a.dtype == column for a in self._arguments().values()) > 1
        return "operand-type" if shared or isinstance(column, DType) else "unsupported-types"

    @illegal(_type_rule, _typed_operands)
    def type_of(self, name: str) -> Case:
        argument = self._arguments()[name]
        for dtype in self.foreign_types:
            legal = self._type_rule(name) != "operand-type" and self._has_row(argument.dtype, dtype)
            if dtype is not self.dtype(argument) and not legal:
                break
        return self.typical().retyped({name: dtype})

    def _operands_of_fixed_rank(self) -> list[str]:
        inputs = self.signature.inputs
        return [a.name for a in inputs if a.min_rank == a.max_rank and a.dtype is not SHAPE]

    @illegal("rank", _operands_of_fixed_rank)
    def rank_of(self, name: str) -> Case:
        return self.typical().with_extra_axis(name)

    @illegal("operand-length", lambda r: [a.name for a in r.signature.inputs if a.length])
    def length_of(self, name: str) -> Case:
        return self.typical().longer(name)

    @illegal("input-count")
    def missing_input(self) -> Case:
        case = self.typical().settled()
        return replace(case, operands=case.operands[: len(self.signature.inputs) - 1])

    @illegal("output-count")
    def extra_output(self) -> Case:
        case = self.typical().settled()
        return replace(case, outputs=(*case.outputs, replace(case.outputs[0], name="extra")))

    @illegal("output-shape", ["first", "last"])
    def longer_axis(self, which: str) -> Case:
        return self.lengthened(0 if which == "first" else -1)

    def lengthened(self, axis: int) -> Case:
        """With outputs that are declared too long."""
        case = self.typical().settled()
        step = self.last_axis_step if axis == -1 else 1
        return case.giving(grown(case.outputs[0].shape, axis, step))

    @illegal("output-shape", when=lambda r: r.signature.outputs[0].max_rank > LEVEL.max_rank)
    def extra_axis(self) -> Case:
        case = self.typical().settled()
        return case.giving((*case.outputs[0].shape, 1))

    @illegal("attribute-value", lambda r: [n for n, v in r.choices.items() if isinstance(v, str)])
    def unknown(self, name: str) -> Case:
        return self.typical().but(**{name: "UNKNOWN"})

    def fixed_zero_points(self) -> list[str]:
        return [a.name for a in self.zero_point_arguments() if self.dtype(a) is not INT8]

    def nonzero_rule(self, name: str) -> str:
        return f"{name.lower().replace('_', '-')}-nonzero"

    @illegal(nonzero_rule, fixed_zero_points, per_row=2)
    def nonzero(self, name: str) -> Case:
        return self.typical().but(**{name: np.array([self.draw.choice([-1, 1])])})
