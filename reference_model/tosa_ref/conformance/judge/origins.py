"""Where each inexact value of a precise run came from.

An output has the rule of its operator if only exact values led to that operator, and data movement
keeps the rule. Any further operator makes a chain, along which bounds are carried.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.ops.accuracy import EXACT, Rule
from tosa_ref.ops.intervals import Interval
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.numerics import fp64

TOO_LONG = "it follows from too many inexact operators"


TOO_WIDE = "the specification's bound is too wide to mean anything here"


class Length(NamedTuple):
    """Of the longest chain that leads to a value."""

    operators: int = 0
    inexact: int = 0
    products: int = 0  # convolutions and matrix products

    def after(self, node: GraphNode, rule: Rule) -> "Length":
        is_product = node.multiplies and rule is not EXACT
        inexact = self.inexact + (rule is not EXACT)
        return Length(self.operators + 1, inexact, self.products + is_product)


# The length of a fused layer. Beyond it, carried bounds are much wider than any backend can use.
LONGEST_USEFUL = Length(operators=64, inexact=8, products=1)


class Computed(NamedTuple):
    """A result of an inexact operator whose operands were exact."""

    node: GraphNode
    rule: Rule
    length: Length
    operands: list[Array]
    results: list[Array]
    output: int
    spec: str
    free_zeros: bool = False  # in its first operand


class Moved(NamedTuple):
    """A rearrangement of operands that are exact, or else have the same rule."""

    node: GraphNode
    rule: Rule
    length: Length
    operands: list[Array]  # Traced, if they are inexact
    moves: int  # how many must be redone to find its limits. One on two paths counts twice


class Enclosure(NamedTuple):
    interval: Interval
    useless: str = ""  # why being within it shows nothing, if that is so


@dataclass
class Carried:
    """A result of an operator on inexact operands. Most are never asked for their bounds."""

    node: GraphNode
    spec: str
    length: Length
    operands: list[Array]
    reference: Array
    output: int
    enclosure: Enclosure | None = None  # once it has been worked out


class Shown(NamedTuple):
    """An input that is a backend's rounding of what it may have held more precisely."""

    length: Length = Length()


class Unbounded(NamedTuple):
    """A tensor of which nothing is known."""

    reason: str
    length: Length = Length(inexact=LONGEST_USEFUL.inexact + 1)


class FreeZeros:
    """Exact, but an operator such as MAXIMUM chose the signs of zeros."""

    def __bool__(self) -> bool:
        return False  # as None is: a true origin is an inexact one


Origin = Computed | Moved | Carried | Shown | Unbounded | FreeZeros | None  # None is exact


class Traced(np.ndarray[Any, np.dtype[Any]]):
    """An array that carries its origin, even through variables and control flow."""

    origin: Origin = None
    # Exact for whatever follows, but as an output its zeros must have the right sign too.
    signed: Computed | None = None


def traced(value: Array, origin: Origin) -> Traced:
    view = value.view(Traced)
    view.origin = origin
    return view


def precise(value: Array) -> Array:
    """A value as a plain array, and in fp64 if it is an input that was left narrow."""
    return fp64(np.asarray(value)) if value.dtype.kind == "f" else np.asarray(value)


def origin_of(value: Array) -> Origin:
    return value.origin if isinstance(value, Traced) else None
