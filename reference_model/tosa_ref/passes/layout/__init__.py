"""Layout inference: move and cancel transposes, and fold them into constants.

`model` sees a block as data, the layouts in which each is wanted, and the operators that can work
in any layout. `search` chooses a layout for each of those, and `rewrite` writes the new block.
"""

from collections.abc import Mapping, Sequence

from tosa_ref.errors import InputError, brackets, listing
from tosa_ref.graph import MAIN, Graph
from tosa_ref.passes.layout.model import Boundary, Model, Perms
from tosa_ref.passes.layout.rewrite import Counterpart, Rewriter
from tosa_ref.passes.layout.search import choose_layouts
from tosa_ref.passes.survey import Survey


def infer_layouts(
    survey: Survey, layouts: Mapping[str, Sequence[int]], free_boundary: bool
) -> tuple[Graph, dict[str, Perms], dict[str, Counterpart]]:
    """The new graph, the perms of each input and output whose layout has changed, and what has
    become of the main block's tensors."""
    blocks, changed, counterparts = [], dict[str, Perms](), {}
    for name, program in survey.programs.items():
        boundary = _boundary(survey, layouts, free_boundary) if name == MAIN else {}
        model = Model(survey, program, boundary)
        choose_layouts(model)
        for tensor in (name for name, perms in boundary.items() if perms):
            if model.views[tensor].data.cost().impossible:
                dtype = program.tensors[tensor].dtype
                reason = f"that takes a TRANSPOSE of {dtype}, which its target may not have"
                raise InputError(f"the layout of {tensor!r} cannot change: {reason}", tensor=tensor)
        rewriter = Rewriter(model)
        blocks.append(rewriter.rewrite())
        if name == MAIN:
            changed, counterparts = rewriter.changed, rewriter.counterparts()
    return survey.with_blocks(blocks), changed, counterparts


def _boundary(survey: Survey, layouts: Mapping[str, Sequence[int]], free: bool) -> Boundary:
    program, main = survey.programs[MAIN], survey.graph.main
    tensors = {name: main.tensors[name] for name in (*main.inputs, *main.outputs)}
    # These are also known by their names in their present layout.
    shared = {name for step in program.steps for name in survey.captured(step.node)}
    shared |= set(main.inputs) & set(main.outputs)
    shared |= {name for name, t in tensors.items() if t.variable is not None or t.unranked}
    boundary: Boundary = {name: None for name in tensors if free and name not in shared}
    for name, perms in layouts.items():
        if name not in tensors:
            raise InputError(f"{name!r} is not one of the inputs and outputs, {listing(tensors)}")
        if name in shared:
            reason = "it is unranked, a variable, used by a body, or both input and output"
            raise InputError(f"the layout of {name!r} cannot change: {reason}", tensor=name)
        if sorted(perms) != list(range(tensors[name].rank)):
            message = f"{brackets(perms)} is not an order of the axes of {name!r}"
            raise InputError(f"{message}, which is {tensors[name].type}", tensor=name)
        boundary[name] = tuple(map(int, perms))
    return boundary
