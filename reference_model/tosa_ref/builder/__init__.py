"""Building graphs in Python."""

from functools import cached_property

from tosa_ref.builder.core import GraphBuilder
from tosa_ref.builder.tosa import TosaOperators
from tosa_ref.builder.value import Value

__all__ = ["Builder", "Value"]


class Builder(GraphBuilder):
    """Builds a graph. Shapes and types are inferred, and a mistake raises at the call that made it.

    b = Builder()
    x = b.input("x", (2, 3), "fp32")
    graph = b.build({"y": b.tosa.reverse(x, axis=1)})
    """

    @cached_property
    def tosa(self) -> TosaOperators:
        """Every TOSA operator, one to one."""
        return TosaOperators(self)
