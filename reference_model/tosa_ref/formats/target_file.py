"""A target file: in TOML, what a device accepts. Whatever it cannot mean is refused."""

import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from tosa_ref.dtypes import DTYPES, DType
from tosa_ref.errors import FileError, TosaError
from tosa_ref.formats.files import PathLike, decode_text, reading
from tosa_ref.ops import OPERATORS, operator_names
from tosa_ref.ops.data_nodes import Const
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Argument, Signature
from tosa_ref.target import Level, Support, Target

Table = dict[str, Any]

_KEYS = (
    *("spec", "profiles", "extensions", "operators", "without", "types", "constant"),
    *("level", "operator"),
)
_LIMITS = [name.upper() for name in Level._fields[1:]]
_CONSTANTS = [name for name, node in OPERATORS.items() if issubclass(node, Const)]


def read_target(path: PathLike, spec: str | None, level: str) -> Target:
    with reading(path) as data:
        try:
            file = tomllib.loads(decode_text(data))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise FileError(f"not valid TOML: {error}") from None
        _check_keys(file, _KEYS)
        spec = spec or _spec(file)
        target = Target(spec, *_features(file), level)
        target.file, target.stated_spec = str(path), target.spec if spec else None
        target.named_operators = frozenset(operator_names(_names(file, "operators")))
        with _under("[level]"):
            limits = _table(file, "level")
            _check_keys(limits, _LIMITS)
            target.level = _tightened(target.level, limits)
        target.operators = _operators(file, target)
    return target


def _spec(file: Table) -> str | None:
    if not isinstance(spec := file.get("spec"), str | None):
        raise FileError('spec should be in quotes, as in spec = "1.0"')
    return spec


def _features(file: Table) -> tuple[list[str], list[str]]:
    """An empty list is none, where to a Target it would be all."""
    profiles, extensions = (
        _names(file, key) or ["none"] if key in file else [] for key in ("profiles", "extensions")
    )
    return profiles, extensions


def _operators(file: Table, target: Target) -> dict[str, Support]:
    if "operators" in file and "without" in file:
        raise FileError("give `operators` or `without`, and not both")
    listed = target.named_operators if "operators" in file else OPERATORS
    names = {*listed} - {*operator_names(_names(file, "without"))}
    if not names:
        raise FileError("it leaves the target no operator")
    every_operand = {a.name for node in OPERATORS.values() for a in node.signature.inputs}
    constant = frozenset(_chosen(file, "constant", every_operand))
    general = Support(target.level, constant, _types(file, "types", DTYPES))
    supported = dict.fromkeys(sorted(names.union(_CONSTANTS)), general)
    tables = _table(file, "operator")
    for name in tables:
        with _under(f"[operator.{name}]"):
            _check_known(name, OPERATORS, "operator")
            if name not in supported:
                raise FileError(f"{name} is not among the target's operators")
            supported[name] = _support(OPERATORS[name], _table(tables, name), general)
    return supported


def _support(node: type[GraphNode], table: Table, general: Support) -> Support:
    modes = {name: a.choices for name, a in node.attributes.items() if a.choices}
    _check_keys(table, ["types", "output_types", "constant", *modes, *_LIMITS])
    signature = node.signature
    data = [signature.inputs[i] for i in signature.data_position]
    constant = _chosen(table, "constant", [argument.name for argument in signature.inputs])
    return Support(
        _tightened(general.level, table),
        general.constant.union(constant),
        general.tensor_types,
        _types(table, "types", _types_of(signature, data)),
        _types(table, "output_types", _types_of(signature, signature.outputs[:1])),
        tuple((name, _modes(table, name, modes[name])) for name in modes if name in table),
    )


def _types_of(signature: Signature, arguments: Iterable[Argument]) -> set[str]:
    columns = signature.columns
    indices = [columns.index(str(a.dtype)) for a in arguments if a.dtype in columns]
    return {row.types[i].name for row in signature.types for i in indices}


def _types(table: Table, key: str, known: Collection[str]) -> tuple[DType, ...] | None:
    if key not in table:
        return None
    if not known:
        raise FileError(f"the operator has no choice of {key}")
    if not (names := _chosen(table, key, known)):
        raise FileError(f"{key} should name at least one type")
    return tuple(DTYPES[name] for name in names)


def _modes(table: Table, key: str, known: tuple[Any, ...]) -> tuple[Any, ...]:
    values = table[key]
    is_list = isinstance(values, list) and all(type(v) is type(known[0]) for v in values)
    if not (is_list and values and {*values} <= {*known}):
        spelt = (f'"{v}"' if isinstance(v, str) else str(v).lower() for v in known)
        raise FileError(f"{key} should list some of [{', '.join(spelt)}]")
    return tuple(values)


def _tightened(level: Level, table: Table) -> Level:
    limits = {name.lower(): table[name] for name in _LIMITS if name in table}
    for name, value in limits.items():
        most = getattr(level, name)
        if type(value) is not int or not 1 <= value <= most:
            wanted = f"a whole number from 1 to {most}"
            raise FileError(f"{name.upper()} can only be tighter: {wanted}, not {value!r:.40}")
    return level._replace(**limits)


def _table(parent: Table, key: str) -> Table:
    if not isinstance(table := parent.get(key, {}), dict):
        raise FileError(f"{key} should be a table, under a heading in square brackets")
    return table


def _names(table: Table, key: str) -> list[str]:
    names = table.get(key, [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FileError(f"{key} should be a list of names in quotes, not {names!r:.40}")
    return names


def _chosen(table: Table, key: str, known: Collection[str]) -> list[str]:
    names = _names(table, key)
    for name in names:
        _check_known(name, known, f"name in {key}")
    return names


def _check_keys(table: Table, known: Collection[str]) -> None:
    for key in table:
        if key in _KEYS and key not in known:
            raise FileError(f"{key} belongs at the top of the file, before any heading")
        _check_known(key, known, "key")


def _check_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        spellings = {each.lower(): each for each in known}
        near = get_close_matches(name[:60].lower(), spellings, 1, 0.75)
        hint = f"Did you mean {spellings[near[0]]}?" if near else f"Use {', '.join(sorted(known))}"
        raise FileError(f"unknown {what}: {name!r:.60}. {hint}")


@contextmanager
def _under(heading: str) -> Iterator[None]:
    try:
        yield
    except TosaError as error:
        error.message = f"under {heading!r}, {error.message}"
        raise
