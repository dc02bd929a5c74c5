"""Building graphs in Python."""

from functools import cached_property

from tosa_ref.builder.control_flow import ControlFlow
from tosa_ref.builder.convolution import Convolution
from tosa_ref.builder.filtering import Filtering
from tosa_ref.builder.matmul import MatMul
from tosa_ref.builder.normalization import Normalization
from tosa_ref.builder.pooling import Pooling
from tosa_ref.builder.tosa import TosaOperators
from tosa_ref.builder.value import Value

__all__ = ["Builder", "Value"]


class Builder(Convolution, MatMul, Pooling, Normalization, Filtering, ControlFlow):
    """Builds a graph. Shapes and types are inferred, and a mistake raises at the call that made it.

    b = Builder()
    x = b.input("x", (1, 3, 32, 32), "fp32")
    y = b.relu(b.conv(x, weights, pads=1))  # framework operations, as in ONNX
    z = b.tosa.reverse(y, axis=1)  # any TOSA operator, one to one
    graph = b.build({"z": z})
    """

    @cached_property
    def tosa(self) -> TosaOperators:
        """Every TOSA operator, one to one."""
        return TosaOperators(self)
