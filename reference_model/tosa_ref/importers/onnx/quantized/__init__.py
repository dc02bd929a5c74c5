"""Quantised models, as integer TOSA.

DequantizeLinear gives a `Dual`: floats that can also be had as integers. An operator that has a
rule passes that on, and QuantizeLinear takes the integers. Any other operator takes the floats, so
nothing depends on matching a pattern. Whichever form nothing takes is removed as dead code.

QLinear operators are spelt out as those same nodes, in `bodies`.
"""

from tosa_ref.importers.onnx.quantized import (  # noqa: F401 (each adds to the table)
    arithmetic,
    linear,
    packed,
    products,
    selections,
)
