"""`optimize`: the rewriting passes, in order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tosa_ref.graph import MAIN, Graph, Shape
from tosa_ref.inspection.summary import constant_bytes, operator_counts
from tosa_ref.ops.data_layout import Transpose
from tosa_ref.passes.dead_code import remove_dead_code
from tosa_ref.passes.folding import fold_constants
from tosa_ref.passes.layout import infer_layouts
from tosa_ref.passes.layout.model import Perms, permuted
from tosa_ref.passes.layout.rewrite import Counterpart
from tosa_ref.passes.survey import Survey


class Statistics(NamedTuple):
    """Of all blocks, each counted once."""

    operators: Counter[str]
    transposed_bytes: int
    constant_bytes: int


class Optimized(NamedTuple):
    graph: Graph
    layouts: dict[str, Perms]  # these inputs and outputs are now `old.transpose(perms)`
    before: Statistics
    after: Statistics
    tensors: dict[str, Counterpart]  # for each tensor of the old main block that is not gone


def optimize(
    graph: Graph,
    *,
    layouts: Mapping[str, Sequence[int]] | None = None,
    free_boundary: bool = False,
    shapes: Mapping[str, Shape] | None = None,
) -> Optimized:
    """Fold constants, infer layouts and remove dead code. Results stay the same, bit for bit.

    But where two different NaNs meet either may survive, and dead code cannot fail a REQUIRE.
    The new graph needs no more of a target, and shares constants with `graph`.

    Args:
        layouts: perms for inputs and outputs that should be transposed, by name.
        free_boundary: give the other inputs and outputs whichever layouts save transposes.
        shapes: typical shapes of inputs whose sizes are not all declared, which are otherwise taken
            to be 1. They decide what is cheapest; the new graph still takes any size.
    """
    survey = Survey(graph, shapes)
    before = _statistics(survey)
    shapes = {tensor.name: tensor.shape for tensor in survey.programs[MAIN].inputs}
    # Dead users go first, since a constant that they share would look too costly to fold.
    graph = remove_dead_code(graph)
    if operator_counts(graph) != before.operators:
        survey = Survey(graph, shapes)
    survey = Survey(remove_dead_code(fold_constants(survey)), shapes)
    graph, changed, counterparts = infer_layouts(survey, layouts or {}, free_boundary)
    shapes |= {name: permuted(shapes[name], changed[name]) for name in changed.keys() & shapes}
    survey = Survey(remove_dead_code(graph), shapes)
    kept = survey.graph.main.tensors
    tensors = {old: new for old, new in counterparts.items() if new.name in kept}
    return Optimized(survey.graph, changed, before, _statistics(survey), tensors)


def _statistics(survey: Survey) -> Statistics:
    nodes = (node for program in survey.programs.values() for node in program.nodes.values())
    transposed = sum(node.outputs[0].nbytes for node in nodes if isinstance(node, Transpose))
    return Statistics(operator_counts(survey.graph), transposed, constant_bytes(survey.graph))
