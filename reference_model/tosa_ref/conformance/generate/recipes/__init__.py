"""The recipes, one module for each family of operators."""

from tosa_ref.conformance.generate.recipe import RECIPES, BaseRecipe
from tosa_ref.conformance.generate.recipes import (  # noqa: F401 (importing them fills RECIPES)
    blocks,
    data_layout,
    dot_products,
    elementwise,
    graphs,
    image,
    reduction,
    rescale,
    separate_scales,
    shapes,
    windows,
)
from tosa_ref.ops.node import GraphNode


def recipes_for(node: type[GraphNode]) -> list[type[BaseRecipe]]:
    """The operator's own recipes, or those of its nearest base class that has any."""
    return next((RECIPES[base] for base in node.__mro__ if base in RECIPES), [])
