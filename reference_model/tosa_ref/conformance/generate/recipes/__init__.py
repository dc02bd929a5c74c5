"""The recipes, one module for each family of operators."""

from tosa_ref.conformance.generate.recipe import RECIPES, BaseRecipe
from tosa_ref.conformance.generate.recipes import (  # noqa: F401 (importing them fills RECIPES)
    data_layout,
    dot_products,
    elementwise,
    graphs,
    image,
    reduction,
    rescale,
    windows,
)
from tosa_ref.ops.node import GraphNode


def recipe_for(node: type[GraphNode]) -> type[BaseRecipe] | None:
    """The operator's own recipe, or else that of the nearest of its base classes."""
    return next((RECIPES[base] for base in node.__mro__ if base in RECIPES), None)
