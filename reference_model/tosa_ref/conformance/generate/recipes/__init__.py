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
from tosa_ref.target import SPECS


def recipe_for(node: type[GraphNode]) -> type[BaseRecipe] | None:
    """The operator's own recipe, or that of its nearest base class if it is one of TOSA 1.0.

    Later operators share code with those, but not their operands, so each must be named.
    """
    bases = node.__mro__ if node.signature.types[0].need.since == SPECS[0] else [node]
    return next((RECIPES[base] for base in bases if base in RECIPES), None)
