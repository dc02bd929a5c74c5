"""What an operator takes and gives: the tables on its page of the specification."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from tosa_ref.block_scaled import has_whole_blocks
from tosa_ref.dtypes import BLOCK_SCALED, DTYPES, INT32, SHAPE, DType
from tosa_ref.errors import IllegalGraphError
from tosa_ref.graph import UNKNOWN_SIZE, Tensor
from tosa_ref.ops.checks import error_if
from tosa_ref.target import SPECS, Need

T = "in_out_t"
ANY_RANK = 1 << 30  # the level decides
DRAFT = SPECS[1]

_dtype_of = attrgetter("dtype")


class Argument(NamedTuple):
    name: str
    dtype: str | DType | None  # a column of the type table, one fixed type, or any tensor type
    min_rank: int = 0
    max_rank: int = ANY_RANK
    length: int | None = None  # where it is a vector of fixed length
    constant: bool = False  # a compile-time constant, unless the target has EXT-DYNAMIC
    variadic: bool = False
    per_axis: int = 0  # how many of its values belong to each axis of the data
    sizes: bool = False  # the output's shape depends on its values


def tensor(
    name: str,
    dtype: str | DType,
    rank: int | None = None,
    min_rank: int = 0,
    constant: bool = False,
) -> Argument:
    ranks = (min_rank, ANY_RANK) if rank is None else (rank, rank)
    return Argument(name, dtype, *ranks, constant=constant)


def tensor_list(name: str, dtype: str | None = None, min_rank: int = 0) -> Argument:
    return Argument(name, dtype, min_rank, variadic=True)


def scalar(name: str, dtype: str | DType) -> Argument:
    """A constant of shape [1], such as a zero point. The builder makes it zero unless given."""
    return Argument(name, dtype, 1, 1, length=1, constant=True)


def shape(name: str, length: int | None = None, per_axis: int = 0) -> Argument:
    return Argument(name, SHAPE, 1, 1, length, constant=True, per_axis=per_axis, sizes=True)


def count(name: str) -> Argument:
    """A constant int32 of shape [1], which the output's shape depends on."""
    return scalar(name, INT32)._replace(sizes=True)


class Row(NamedTuple):
    """One row of an operator's table of supported data types."""

    types: tuple[DType, ...]
    need: Need


def rows(need: str, *type_lists: str, since: str = SPECS[0]) -> list[Row]:
    """Rows that one profile or extension brings: `rows("PRO-INT", "int8 int32", "int16 int32")`."""
    parsed = Need.parse(need, since)
    return [Row(tuple(DTYPES[name] for name in types.split()), parsed) for types in type_lists]


# The extension that each type brings. A block-scaled type needs those of both its parts.
_EXTENSIONS = {
    "int64": "EXT-INT64",
    "int16": "EXT-INT16",
    "bf16": "EXT-BF16",
    "fp8e4m3": "EXT-FP8E4M3",
    "fp8e5m2": "EXT-FP8E5M2",
    "fp8ue8m0": "EXT-MX-COMMON",
}
MX_EXTENSIONS = {
    element.name: "EXT-MX-" + element.name.upper().removeprefix("MX") for element in BLOCK_SCALED
}
BLOCK_TYPES = [dtype.name for dtype in BLOCK_SCALED.values()]


def deduced(*type_lists: str, also: str = "") -> list[Row]:
    """Rows of 1.1 that need the extensions of their types (DEDUCE-EXT), and `also`, or PRO-FP."""
    table = []
    for names in type_lists:
        types = tuple(DTYPES[name] for name in names.split())
        features = frozenset(feature for dtype in types for feature in _extensions_of(dtype))
        base = also or ("" if features else "PRO-FP")
        choices = Need.parse(base).choices if base else (frozenset[str](),)
        table.append(Row(types, Need(tuple(choice | features for choice in choices), DRAFT)))
    return table


def _extensions_of(dtype: DType) -> list[str]:
    if dtype.element:
        return ["EXT-MX-COMMON", MX_EXTENSIONS[dtype.element.name]]
    extension = _EXTENSIONS.get(dtype.name) or MX_EXTENSIONS.get(dtype.name)
    return [extension] if extension else []


def extended(table: Iterable[Row], extension: str = "") -> list[Row]:
    """The same rows for an operator of 1.1, where they also need `extension`."""
    more = frozenset(extension.split())
    choices = ((row, row.need.choices_in(DRAFT)) for row in table)
    return [Row(row.types, Need(tuple(c | more for c in own), DRAFT)) for row, own in choices]


def paired(table: Iterable[Row], before: str = "", after: str = "") -> list[Row]:
    """`table` with one more column, of a fixed type, or "same" for that of the first column."""

    def column(name: str, row: Row) -> tuple[DType, ...]:
        return (row.types[0] if name == "same" else DTYPES[name],) if name else ()

    return [Row(column(before, row) + row.types + column(after, row), row.need) for row in table]


ANY_PROFILE = "PRO-INT or PRO-FP"
IN_DRAFT = Need.parse(ANY_PROFILE, DRAFT)  # for what 1.1 adds to an operator, apart from types
BOOLS = rows(ANY_PROFILE, "bool")
INTS = rows("PRO-INT", "int8", "int16", "int32")
FLOATS = rows("PRO-FP", "fp16", "fp32") + rows("EXT-BF16", "bf16")
FP8S = rows("EXT-FP8E4M3", "fp8e4m3") + rows("EXT-FP8E5M2", "fp8e5m2")
INT64S = rows("EXT-INT64", "int64", since=DRAFT)
BLOCKS = deduced(*BLOCK_TYPES)


class Signature:
    """An operator's operands and type table.

    The table's columns are the operands' type names in order of appearance, unless `columns` says
    otherwise. Where several rows suit the inputs, the builder prefers the first.

    `draft` makes further rows of 1.1. There can be hundreds, so it is only called when no row of
    `types` suits.
    """

    def __init__(
        self,
        inputs: Sequence[Argument],
        outputs: Sequence[Argument],
        types: Sequence[Row],
        columns: str = "",
        draft: Callable[[], Iterable[Row]] = tuple,
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._usual, self._draft = types, draft
        named = (argument.dtype for argument in (*inputs, *outputs))
        self.columns = columns.split() or [*dict.fromkeys(n for n in named if isinstance(n, str))]
        # For the types that have been met: the operands whose shapes are restricted, and the row.
        self._matches: dict[object, tuple[list[tuple[int, Argument]], Row]] = {}

    @cached_property
    def types(self) -> list[Row]:
        """Every row, each once."""
        table: dict[object, Row] = {}
        for row in (*self._usual, *self._draft()):
            table.setdefault(row.types, row)
        return list(table.values())

    def match(
        self, inputs: list[Tensor], outputs: list[Tensor], acc_type: DType | None, max_rank: int
    ) -> Row:
        """The row that the operands fit, after checking their number, ranks and lengths."""
        operands = inputs + outputs
        key = acc_type, len(inputs), *map(_dtype_of, operands)
        restricted, row = self._matches.get(key) or ([], None)
        if row is None:
            arguments = expand(self.inputs, len(inputs), "input")
            arguments += expand(self.outputs, len(outputs), "output")
            restricted = [
                (position, argument)
                for position, argument in enumerate(arguments)
                if argument.min_rank or operands[position].dtype.element
            ]
        for position, argument in restricted:
            _check_shape(argument, operands[position], max_rank)
        if row is None:
            row = self.rows_for(arguments, operands, acc_type)[0]
            self._matches[key] = restricted, row
        return row

    def rows_for(
        self, arguments: Sequence[Argument], operands: Sequence[Tensor], acc_type: DType | None
    ) -> list[Row]:
        """The rows that agree with the operands given. It is an error if there are none."""
        bound = _bind(arguments, operands) | ({"acc_t": acc_type} if acc_type else {})
        wanted = {i: bound[name] for i, name in enumerate(self.columns) if name in bound}

        def suiting(table: Sequence[Row]) -> list[Row]:
            return [row for row in table if all(row.types[i] is t for i, t in wanted.items())]

        found = suiting(self._usual) or suiting(self.types)
        if not found:
            raise IllegalGraphError(self._no_row(wanted), rule="unsupported-types")
        return found

    @cached_property
    def constant_positions(self) -> list[int]:
        return [i for i, item in enumerate(self.inputs) if item.constant and not item.variadic]

    @cached_property
    def data_position(self) -> list[int]:
        """That of the first operand whose type the rows choose, unless there is none."""
        return [i for i, item in enumerate(self.inputs) if isinstance(item.dtype, str)][:1]

    def _no_row(self, wanted: dict[int, DType]) -> str:
        given = ", ".join(f"{self.columns[i]}={dtype}" for i, dtype in wanted.items())
        tables = self._usual, self.types
        alike = ([row for row in table if row.types[0] is wanted.get(0)] for table in tables)
        near = next(filter(None, alike), self._usual or self.types)
        known = dict.fromkeys("/".join(row.types[i].name for i in wanted) for row in near)
        return f"does not support {given}; it supports {', '.join(known)}"


def expand(arguments: Sequence[Argument], count: int, role: str) -> list[Argument]:
    """The argument for each of `count` operands: a tensor list, always last, takes the rest."""
    fixed = len(arguments)
    if fixed and arguments[-1].variadic and count >= fixed - 1:
        return [*arguments[:-1], *[arguments[-1]] * (count - fixed + 1)]
    if count != fixed:
        names = [argument.name for argument in arguments]
        error_if(True, f"{role}-count", "has {} {}s, but takes {}: {}", count, role, fixed, names)
    return list(arguments)


def check_blocks(operand: Tensor) -> None:
    whole = has_whole_blocks(operand.shape) or operand.shape[-1:] == (UNKNOWN_SIZE,)
    message = "needs whole blocks of 32 along the last axis, not the shape {}"
    error_if(not (whole or operand.unranked), "whole-blocks", message, operand.shape)


def _check_shape(argument: Argument, operand: Tensor, max_rank: int) -> None:
    """An argument that restricts its rank ends the range at the level's, as an ERROR_IF.

    Too high a rank fails a LEVEL_CHECK as well, and the specification allows either answer. Arm's
    suite expects this one. For operators that take any rank, the LEVEL_CHECK is reported.
    """
    shape, rank = operand.shape, len(operand.shape)
    if argument.min_rank and not operand.unranked:
        if not argument.min_rank <= rank <= argument.max_rank or rank > max_rank:
            low, high = argument.min_rank, min(argument.max_rank, max_rank)
            ranks = low if low == high else f"{low} to {high}"
            message = "needs {} to have rank {}, not shape {}"
            error_if(True, "rank", message, argument.name, ranks, shape)
        if argument.length and shape[0] != argument.length:
            message = "needs {} to have length {}, not {}"
            error_if(True, "operand-length", message, argument.name, argument.length, shape[0])
    if operand.dtype.element:
        check_blocks(operand)


def _bind(arguments: Sequence[Argument], operands: Sequence[Tensor]) -> dict[str, DType]:
    """The type of each column. Operands that share a column must agree."""
    bound: dict[str, DType] = {}
    for argument, operand in zip(arguments, operands, strict=True):
        needed = argument.dtype
        if isinstance(needed, str):
            needed = bound.setdefault(needed, operand.dtype)
        wrong = operand.dtype is not needed if needed else operand.dtype is SHAPE
        message = "needs {} to be {}, but {!r} is {}"
        values = argument.name, needed or "a tensor", operand.name, operand.dtype
        error_if(wrong, "operand-type", message, *values)
    return bound
