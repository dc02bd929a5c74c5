"""What tests may use of TOSA, whether they are planned or random."""

from typing import Any

from tosa_ref.dtypes import DType
from tosa_ref.errors import InputError
from tosa_ref.ops.attributes import Attribute
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Argument, Row, Signature
from tosa_ref.target import EXTENSIONS, Target


def usable(given: Target, spec: str) -> Target:
    """`given` in the version `spec`, without the extensions of profiles that are not chosen."""
    kept = [name for name in given.extensions if given.profiles.intersection(EXTENSIONS[name])]
    if given.extensions != set(EXTENSIONS) and (dropped := given.extensions.difference(kept)):
        name = min(dropped)
        raise InputError(f"{name} extends {' or '.join(EXTENSIONS[name])}, which is not chosen")
    if not given.profiles:
        raise InputError("no test suits these options: name a profile")
    return Target(spec, given.profiles, kept, given.level.name)


def required_attributes(node: type[GraphNode]) -> dict[str, Attribute[Any]]:
    """Without those that a later version adds to the operator."""
    return {name: a for name, a in node.attributes.items() if not a.optional}


def attribute_choices(node: type[GraphNode]) -> dict[str, tuple[Any, ...]]:
    """The values that each flag and mode can have."""
    return {name: a.choices for name, a in required_attributes(node).items() if a.choices}


class TypedOperator:
    """An operator, with one row of the type table of one of its signatures."""

    def __init__(self, node: type[GraphNode], signature: Signature, row: Row) -> None:
        self.node, self.signature, self.row = node, signature, row
        # Not strict: the rows of control flow say what data to use, and have no columns.
        self.columns = dict(zip(signature.columns, row.types, strict=False))

    def dtype(self, argument: Argument) -> DType:
        dtype = argument.dtype
        return dtype if isinstance(dtype, DType) else self.columns[str(dtype)]

    def input_t(self, position: int) -> DType:
        return self.dtype(self.signature.inputs[position])

    @property
    def out_t(self) -> DType:
        return self.dtype(self.signature.outputs[0])

    @property
    def acc_t(self) -> DType | None:
        """The attribute acc_type, if the operator has it."""
        return self.columns["acc_t"] if "acc_type" in self.node.attributes else None
