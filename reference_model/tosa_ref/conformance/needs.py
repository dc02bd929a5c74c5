"""What a test needs and a target lacks, in words. Each function gives "" for nothing."""

from collections.abc import Iterable

from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.evaluation.misfits import Misfit, declared_misfits
from tosa_ref.evaluation.validation import Validator
from tosa_ref.formats.desc import Descriptor
from tosa_ref.graph import Graph
from tosa_ref.ops import operator_table
from tosa_ref.target import Target


def unmet_requirement(descriptor: Descriptor, target: Target) -> str:
    """What the test says that it needs and `target` lacks. An illegal graph cannot say so."""
    if not target.is_narrowed:
        return ""
    profiles, extensions = (
        {name.upper().removeprefix("TOSA-") for name in descriptor.requirements(key)}
        for key in ("profiles_supported", "extensions_required")
    )
    if profiles and not profiles & target.features:
        return " or ".join(sorted(profiles))
    return " and ".join(sorted(extensions - target.features))


def unmet_needs(test: TestCase, settings: Settings) -> str:
    """What a legal graph needs and the target lacks."""
    if not (target := settings.target).is_narrowed:
        return ""
    traverser = settings.for_any_graph().traverser(test.graph)
    traverser.bind(test.inputs)
    if lacking := {target.lacks(n) for n in traverser.needs if not target.meets(n)}:
        return ", ".join(sorted(lacking))
    return _another_target(traverser.misfits(target) if target.file else [])


def unmet_declarations(graph: Graph, target: Target) -> str:
    """What an illegal graph shows that it needs, and a target file rules out."""
    if not target.file:
        return ""
    context = Validator(graph, target, operator_table(), precise=False)
    return _another_target(
        misfit._replace(operator=operator.op)
        for block in graph.blocks.values()
        for operator in block.operators
        for misfit in declared_misfits(operator, block, target, context)
    )


def _another_target(misfits: Iterable[Misfit]) -> str:
    return next((f"another target: {misfit.error()}" for misfit in misfits), "")
