"""SubgraphTraverser: validate a graph once, and evaluate it many times."""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from tosa_ref.dtypes import FP16, FP32, Array, read_only
from tosa_ref.errors import IllegalGraphError, InputError, LimitError, listing
from tosa_ref.evaluation.environment import allow_nesting, evaluating
from tosa_ref.evaluation.inputs import (
    Inputs,
    as_array,
    by_name,
    fitted_shape,
    fitted_values,
    random_values,
)
from tosa_ref.evaluation.misfits import Misfit
from tosa_ref.evaluation.program import Program
from tosa_ref.evaluation.validation import (
    Validator,
    as_operand,
    declared_inputs,
    declared_variables,
)
from tosa_ref.graph import Graph, Shape, Tensor
from tosa_ref.ops import OperatorTable, numerics, operator_table
from tosa_ref.ops.context import CURRENT_RUN, Hook, RunState
from tosa_ref.ops.node import GraphNode
from tosa_ref.target import Need, Target
from tosa_ref.workers.threads import check_threads

MAX_ITERATIONS = 500_000
MAX_TENSOR_BYTES = 4 << 30

_EVERYTHING = Target()
STANDARD_OPERATORS = operator_table()

# Called after each operator of the main block with the node, its inputs and its results.
Observer = Callable[[GraphNode, list[Array], list[Array]], None]


class TraverserOptions(TypedDict, total=False):
    """The keywords of SubgraphTraverser."""

    target: Target
    operators: OperatorTable
    precise: bool
    shapes: Mapping[str, Shape] | None
    max_iterations: int
    max_tensor_bytes: int
    threads: int | None


class SubgraphTraverser:
    """A validated graph, with the state of its variables.

    Args:
        target: what the graph may use. By default, all of TOSA at level 8K.
        operators: the result of `operator_table(...)`, to add CUSTOM operators.
        precise: compute floats in fp64, and never round them.
        shapes: shapes of inputs whose sizes are not all declared. Without them, such a graph is
            validated when it runs, for the shapes that it is then given.
        max_iterations: of all the loops in one run together.
        max_tensor_bytes: a graph with a larger tensor validates, but does not run.
        threads: how many may share a large operator. By default, one for each usable core.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        target: Target = _EVERYTHING,
        operators: OperatorTable = STANDARD_OPERATORS,
        precise: bool = False,
        shapes: Mapping[str, Shape] | None = None,
        max_iterations: int = MAX_ITERATIONS,
        max_tensor_bytes: int = MAX_TENSOR_BYTES,
        threads: int | None = None,
    ) -> None:
        self.graph = graph
        self.target = target
        self.operators = operators
        self.precise = precise
        self.max_tensor_bytes = max_tensor_bytes
        self.threads = check_threads(threads)
        self.inputs = declared_inputs(graph.main)
        self.max_iterations = max_iterations
        self._lock = threading.RLock()
        self._variables = declared_variables(graph)
        self._program: Program | None = None
        allow_nesting(min(target.level.max_nesting, len(graph.blocks)))
        self.reset()
        static = {tensor.name: tensor.shape for tensor in self.inputs if not tensor.is_dynamic}
        if shapes is not None or len(static) == len(self.inputs):
            self._validate_given({**static, **(shapes or {})})

    @property
    def program(self) -> Program:
        """The main block as validated: its nodes in order, and every tensor's shape."""
        if self._program is None:
            names = listing(tensor.name for tensor in self.inputs if tensor.is_dynamic)
            raise InputError(f"the shape of {names} is not fully declared; give inputs or shapes")
        return self._program

    @property
    def needs(self) -> set[Need]:
        """What the graph's operators ask of a target."""
        return self._validator.needs if self.program else set()

    def misfits(self, target: Target) -> list[Misfit]:
        """Every way in which the graph is outside another target."""
        validator = Validator(self.graph, target, self.operators, self.precise)
        return validator.every_misfit(self.program.inputs)

    def run(
        self,
        inputs: Inputs = (),
        *,
        keep: Iterable[str] = (),
        observer: Observer | None = None,
        hook: Hook | None = None,
        sources: Mapping[str, str] | None = None,
    ) -> dict[str, Array]:
        """Evaluate the graph. If that fails, its variables stay as they were.

        Args:
            inputs: arrays in the graph's order, or by name.
            keep: other tensors of the main block to return, after the outputs.
            observer: called after each operator of the main block, with its node, inputs and
                results. It must not change them.
            hook: runs every operator, in bodies too, as `hook(node, operands, state)`.
            sources: what messages should call each input, such as the name of its file.
        """
        with self._lock:
            values = self.bind(inputs, sources)
            kept = self._to_keep([keep] if isinstance(keep, str) else keep, values)
            if kept:
                hook = _observing(partial(_collect, kept), hook)
            results = self.evaluate(values, _observing(observer, hook) if observer else hook)
        return self._for_caller(results | kept)

    def evaluate(self, values: Mapping[str, Array], hook: Hook | None = None) -> dict[str, Array]:
        """The core of `run`: from what `bind` gave to the outputs, as the operators left them."""
        with self._lock:
            self._check_size()
            declared = dict.fromkeys(self._validator.declared_variables, False)
            state = RunState(self._values.copy(), declared, self.max_iterations, hook)
            token = CURRENT_RUN.set(state)
            try:
                with evaluating(self.threads):
                    results = self.program.run(list(values.values()))
            finally:
                CURRENT_RUN.reset(token)
            for name, value in state.variables.items():
                if value is not self._values.get(name):  # the caller may hold the same memory
                    self._values[name] = read_only(np.array(value))
        return dict(zip(self.graph.main.outputs, results, strict=True))

    def run_with_bounds(
        self, inputs: Inputs = (), *, keep: Iterable[str] = ()
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """In precise mode, the results and the bounds values that each output's accuracy needs.

        They are those of the operator that produces the output. Where its rule needs none, they
        are the output itself, as with Arm's model.
        """
        if not self.precise:
            raise InputError("bounds are only computed in precise mode")
        outputs, bounds = self.graph.main.outputs, dict[str, Array]()

        def observe(node: GraphNode, operands: list[Array], _: list[Array]) -> None:
            if any(name in outputs for name in node.operator.outputs):
                values = node.bounds(self.target.spec, *operands) or ()
                bounds.update(zip(node.operator.outputs, values, strict=False))

        results = self.run(inputs, keep=keep, observer=observe)
        return results, {name: np.array(bounds.get(name, results[name])) for name in outputs}

    def bind(
        self, inputs: Inputs, sources: Mapping[str, str] | None = None, narrow: bool = False
    ) -> dict[str, Array]:
        """The inputs as operators take them, by name. Validates for their shapes, if need be.

        With `narrow`, precise mode leaves fp32 and fp16 as they are, for a hook to widen.
        """
        arrays = [as_array(name, value) for name, value in by_name(self.inputs, inputs).items()]
        names = [(sources or {}).get(tensor.name, "the array") for tensor in self.inputs]
        shapes = list(map(fitted_shape, self.inputs, (array.shape for array in arrays), names))
        with self._lock:
            self._validate(shapes)
            return {
                tensor.name: self._value(array.reshape(tensor.shape), tensor, source, narrow)
                for tensor, array, source in zip(self.program.inputs, arrays, names, strict=True)
            }

    def assume_shapes(self, shapes: Mapping[str, Shape]) -> None:
        """Validate for these shapes of inputs. Any other size that is not declared becomes 1."""
        guesses = {t.name: tuple(map(abs, t.shape)) for t in self.inputs if t.name not in shapes}
        guessed = [t.name for t in self.inputs if t.is_dynamic and t.name in guesses]
        try:
            self._validate_given({**guesses, **shapes})
        except IllegalGraphError as error:
            if not guessed:
                raise
            # The fault may be the guess's, and not the graph's.
            message = f"give {listing(guessed)}: with the undeclared sizes taken as 1, {error}"
            raise InputError(message, tensor=guessed[0]) from error

    def random_inputs(self, seed: int) -> dict[str, Array]:
        """Seeded values for every input. A size that is not known yet becomes 1."""
        if self._program is None:
            self.assume_shapes({})
        self._check_size()
        return {tensor.name: random_values(tensor, seed) for tensor in self.program.inputs}

    @property
    def variables(self) -> dict[str, Array]:
        """A copy of each variable that has a value."""
        with self._lock:
            return {name: value.copy() for name, value in self._values.items()}

    def variable(self, name: str) -> Tensor:
        """The variable called `name`, or else the one whose tensor is."""
        if name in self._variables:
            return self._variables[name]
        for block in self.graph.blocks.values():
            if (tensor := block.tensors.get(name)) and tensor.variable is not None:
                return tensor
        raise InputError(f"there is no variable {name!r}; the graph has {listing(self._variables)}")

    def set_variable(self, name: str, value: Any, source: str = "the array") -> None:
        tensor, array = self.variable(name), as_array(name, value)
        array = array.reshape(fitted_shape(tensor, array.shape, source))
        fitted = fitted_values(array, tensor, source).copy()
        with self._lock:
            self._values[str(tensor.variable)] = as_operand(fitted, tensor, self.precise)

    def reset(self) -> None:
        """Give the variables their initial values again."""
        with self._lock:
            self._values = {  # of the variables that have one, between runs
                name: as_operand(tensor.value, tensor, self.precise)
                for name, tensor in self._variables.items()
                if tensor.value is not None
            }

    def _validate_given(self, shapes: Mapping[str, Shape]) -> None:
        given = by_name(self.inputs, shapes)
        with self._lock:
            self._validate(
                [fitted_shape(t, tuple(given[t.name]), "the one given") for t in self.inputs]
            )

    def _validate(self, shapes: list[Shape]) -> None:
        if self._program and shapes == [tensor.shape for tensor in self._program.inputs]:
            return
        validator = Validator(self.graph, self.target, self.operators, self.precise)
        self._program = validator.validate(list(map(Tensor.with_shape, self.inputs, shapes)))
        self._validator = validator

    def _value(self, array: Array, tensor: Tensor, source: str, narrow: bool) -> Array:
        unsigned = array.dtype != tensor.dtype.numpy and tensor.name in self.program.unsigned
        try:
            fitted = fitted_values(array, tensor, source, unsigned)
        except InputError as error:
            error.message = f"input {error.message}"
            raise
        return as_operand(
            fitted, tensor, self.precise and not (narrow and tensor.dtype in (FP32, FP16))
        )

    def _to_keep(self, names: Iterable[str], inputs: dict[str, Array]) -> dict[str, Any]:
        """Each tensor's value, or None until a step computes it."""
        program, kept = self.program, {}
        for name in names:
            if name not in program.tensors or program.tensors[name].variable is not None:
                raise InputError(f"the main block has no tensor {name!r} to keep", tensor=name)
            kept[name] = inputs.get(name, program.constants.get(name))
        return kept

    def _for_caller(self, results: dict[str, Array]) -> dict[str, Array]:
        """Arrays that share no memory. Whatever outlives a run is read-only, and so is copied."""
        given: set[int] = set()
        owned = {}
        for name, value in results.items():
            owner = value if value.base is None else value.base
            is_whole = value.flags.carray and getattr(owner, "nbytes", 0) == value.nbytes
            if not is_whole or id(owner) in given:
                value = np.array(value, order="C")
            given.add(id(owner))
            tensor = self.graph.main.tensors[name]
            owned[name] = numerics.unsigned(value) if tensor.unsigned else value
        return owned

    def _check_size(self) -> None:
        largest = self._validator.largest
        if largest and largest.nbytes > self.max_tensor_bytes:
            raise LimitError(
                f"{largest.name!r}, {largest.type}, takes {largest.nbytes:,} bytes, over the limit "
                f"of {self.max_tensor_bytes:,}. If there is room for it, raise --max-tensor-bytes.",
                tensor=largest.name,
            )


def _observing(observer: Observer, inner: Hook | None) -> Hook:
    def hook(node: GraphNode, operands: list[Array], state: RunState) -> list[Array]:
        results = inner(node, operands, state) if inner else node.run(operands)
        if not state.depth:
            observer(node, operands, results)
        return results

    return hook


def _collect(kept: dict[str, Array], node: GraphNode, _: list[Array], results: list[Array]) -> None:
    named = zip(node.operator.outputs, results, strict=False)
    kept.update((name, value) for name, value in named if name in kept)


def run(graph: Graph, inputs: Inputs = (), **options: Unpack[TraverserOptions]) -> dict[str, Array]:
    """Validate and evaluate a graph. The options are those of SubgraphTraverser."""
    return SubgraphTraverser(graph, **options).run(inputs)
