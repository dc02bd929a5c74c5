"""Compare the operators' signatures with the specification's tosa.xml.

    python tools/check_signatures.py specification/tosa.xml

Prints each difference, and exits with 1 if there are any. Operators and type rows from a later
version than the file's are left out. These differences are deliberate:

- The file format gives the variable operators no attributes, so an operand names the variable.
- The values of CONST and CONST_SHAPE are those of their output, as in the file format.
- RESCALE has a column mul_t, which the specification derives from scale32.
- RESIZE has no column resize_t, and TABLE none for TABLE_SIZE: no operand has those as its type.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, parse

from tosa_ref.ops import OPERATORS
from tosa_ref.ops.attributes import Attribute
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import ANY_RANK, Argument
from tosa_ref.target import EXTENSIONS, LEVELS, PROFILES, Level

OUR_OPERANDS = {"variable"}
OUR_COLUMNS = {"mul_t"}
THEIR_COLUMNS = {"resize_t", "TABLE_SIZE"}
THEIR_ATTRIBUTES = {
    "CONST": {"values"},
    "CONST_SHAPE": {"values"},
    "VARIABLE": {"name", "var_shape", "type", "initial_value"},
    "VARIABLE_READ": {"name"},
    "VARIABLE_WRITE": {"name"},
}

Comparison = tuple[str, Any, Any]  # what is compared, ours, and the specification's


def type_name(text: str) -> str:
    """Our name for a type such as i8_t. A column such as in_t keeps its name."""
    if match := re.fullmatch(r"i(\d+)_t|(bool|shape|[bf][fp]\d\w*)_t", text):
        return match[2] or f"int{match[1]}"
    return text


def vector_length(argument: Element) -> int | None:
    match = re.fullmatch(r"\[(\d+)\]", argument.attrib["shape"])
    return int(match[1]) if match else None


def our_operand(argument: Argument) -> dict[str, Any]:
    return {
        "name": argument.name,
        "type": str(argument.dtype or "-"),
        "ranks": (argument.min_rank, argument.max_rank),
        "length": argument.length,
        "constant": argument.constant and argument.name != "output",
        "list": argument.variadic,
    }


def their_operand(argument: Element) -> dict[str, Any]:
    is_shape, rank = argument.get("type") == "shape_t", argument.find("rank")
    ranks = (1, 1) if is_shape else (0, ANY_RANK)
    if rank is not None:
        ranks = tuple(int(n) if n.isdigit() else ANY_RANK for n in map(rank.get, ("min", "max")))
    return {
        "name": argument.get("name"),
        "type": "shape" if is_shape else type_name(argument.attrib["tensor-element-type"]),
        "ranks": ranks,
        "length": vector_length(argument),
        "constant": argument.find("ctc") is not None and argument.get("category") == "input",
        "list": argument.get("type") == "tensor_list_t",
    }


def our_attribute(attribute: Attribute[Any]) -> Any:
    """The choices of a mode, the length of a vector, or None for any other kind."""
    if attribute.annotation.startswith("Literal"):
        return set(attribute.choices)
    lengths = [n for n in range(9) if attribute.accepts((1,) * n)]
    return lengths[0] if len(lengths) == 1 else None


def their_attribute(argument: Element, root: Element) -> Any:
    kind = argument.attrib["type"]
    if kind.endswith("mode_t"):
        return {value.get("name") for value in root.iterfind(f".//enum[@name='{kind}']/enumval")}
    return vector_length(argument)


def our_rows(node: type[GraphNode], spec: str) -> set[str]:
    columns = node.signature.columns
    return {
        row_text(dict(zip(columns, map(str, row.types), strict=True)), choice)
        for row in node.signature.types
        if row.need.since <= spec
        for choice in row.need.choices
    }


def their_rows(operator: Element) -> set[str]:
    columns = [column.attrib["name"] for column in operator.iterfind("types/type")]
    return {
        row_text(
            {column: type_name(row.attrib[column]) for column in columns}, profile.attrib.values()
        )
        for row in operator.iterfind("typesupport")
        for profile in row.iterfind("op_profile")
    }


def row_text(types: dict[str, str], features: Any) -> str:
    shared = sorted(types.keys() - OUR_COLUMNS - THEIR_COLUMNS)
    return " ".join([*(f"{column}={types[column]}" for column in shared), *sorted(features)])


def compare_operator(operator: Element, root: Element, spec: str) -> Iterator[Comparison]:
    node = OPERATORS[operator.findtext("name", "")]

    def arguments(category: str) -> list[Element]:
        return operator.findall(f"arguments/argument[@category='{category}']")

    for category, own in ("input", node.signature.inputs), ("output", node.signature.outputs):
        ours = [our_operand(argument) for argument in own if argument.name not in OUR_OPERANDS]
        theirs = list(map(their_operand, arguments(category)))
        yield f"{node.op} {category} count", len(ours), len(theirs)
        for one, other in zip(ours, theirs, strict=False):
            yield f"{node.op} {category} {other['name']}", set(one.items()), set(other.items())
    attributes = {
        argument.get("name"): their_attribute(argument, root)
        for argument in arguments("attribute")
        if argument.get("name") not in THEIR_ATTRIBUTES.get(node.op, ())
    }
    own_attributes = {name: our_attribute(item) for name, item in node.attributes.items()}
    yield f"{node.op} attributes", own_attributes, attributes
    yield f"{node.op} type rows", our_rows(node, spec), their_rows(operator)


def compare(root: Element) -> Iterator[Comparison]:
    spec = "{major}.{minor}".format(**root.findall("version")[0].attrib)
    operators = {operator.findtext("name"): operator for operator in root.iter("operator")}
    yield (
        "operators",
        {op for op, node in OPERATORS.items() if our_rows(node, spec)},
        set(operators),
    )
    yield "profiles", set(PROFILES), {profile.get("name") for profile in root.iter("profile")}
    for extension in root.iter("profile_extension"):
        name, profiles = extension.attrib["name"], {profile.text for profile in extension}
        yield f"profiles of {name}", set(EXTENSIONS.get(name, ())), profiles
    for level in root.iterfind("levels/level"):
        name = level.attrib["name"]
        limits = (int(level.attrib[field]) for field in Level._fields[1:])
        yield f"level {name}", LEVELS.get(name), Level(name, *limits)
    for name, operator in operators.items():
        if name in OPERATORS:
            yield from compare_operator(operator, root, spec)


def main(path: str) -> int:
    root = parse(path).getroot()
    comparisons = list(compare(root))
    differences = [item for item in comparisons if item[1] != item[2]]
    for what, ours, theirs in differences:
        if isinstance(ours, set):
            ours, theirs = sorted(ours - theirs, key=str), sorted(theirs - ours, key=str)
        print(f"{what}: we have {ours}, and the specification {theirs}")
    operators, rows = (len(list(root.iter(tag))) for tag in ("operator", "typesupport"))
    print(f"{operators} operators, {rows} type rows: {len(differences)} differences")
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
