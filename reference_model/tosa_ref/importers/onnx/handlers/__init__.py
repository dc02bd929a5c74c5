"""A handler for each ONNX operator that has no body, or whose body is slow or loses accuracy."""

from tosa_ref.importers.onnx.handlers import (  # noqa: F401 (each adds to the table)
    arithmetic,
    control_flow,
    einsum,
    fourier,
    functions,
    grid_sample,
    indexing,
    layers,
    recurrent,
    reductions,
    resize,
    shapes,
)
