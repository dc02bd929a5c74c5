"""What the specification asks of a backend that is given the graph of a negative test."""

from contextlib import suppress
from dataclasses import replace

from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.editing import with_main
from tosa_ref.errors import IllegalGraphError, InputError, LimitError
from tosa_ref.evaluation.validation import Validator
from tosa_ref.graph import Graph
from tosa_ref.ops import node_class
from tosa_ref.target import SPECS, Target


def illegality(test: TestCase, settings: Settings) -> IllegalGraphError | None:
    """The first ERROR_IF that holds, in the version of TOSA that the graph states."""
    spec = SPECS[0] if test.graph.version[:2] <= (1, 0) else None
    settings = replace(settings, target=Target(spec, level=settings.target.level.name))
    try:
        settings.traverser(test.graph).run(test.inputs)
    except IllegalGraphError as error:
        return error
    return None


def require_predictable(test: TestCase, settings: Settings) -> None:
    """Raise UnpredictableError for a LEVEL_CHECK or REQUIRE that an ERROR_IF hides from a run."""
    _check_levels(test.graph, settings)
    main = replace(test.graph.main, outputs=())
    while main.operators:  # run all that does not depend on an illegal operator
        try:
            graph = with_main(test.graph, main)
            with suppress(InputError, LimitError):
                settings.traverser(graph).run(test.inputs)
            return
        except IllegalGraphError as error:
            others = [op for op in main.operators if error.tensor not in op.outputs]
            main.operators = others[: len(main.operators) - 1]


def _check_levels(graph: Graph, settings: Settings) -> None:
    """Of each operator alone, with its operands as they are declared."""
    validator = Validator(graph, settings.target, settings.operators, precise=False)
    for block in graph.blocks.values():
        for operator in block.operators:
            # The checks expect legal operands, and so may find nothing to look at.
            with suppress(IllegalGraphError, LookupError, ValueError, ArithmeticError):
                inputs = [block.tensors[name] for name in operator.inputs]
                outputs = [block.tensors[name] for name in operator.outputs]
                for tensor in (*inputs, *outputs):
                    validator.check_tensor_level(tensor)
                if kind := node_class(settings.operators, operator):
                    node = kind(operator, inputs, outputs, validator)
                    validator.check_level(node, node.dynamic)
