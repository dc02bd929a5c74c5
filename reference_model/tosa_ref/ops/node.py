"""GraphNode: one operator of a graph, validated and ready to evaluate."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import is_
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

import numpy as np

from tosa_ref.dtypes import Array, DType, convert, read_only
from tosa_ref.errors import UnpredictableError
from tosa_ref.graph import Operator, Tensor
from tosa_ref.ops.accuracy import EXACT, Rule
from tosa_ref.ops.attributes import REQUIRED, Attribute, BlockName
from tosa_ref.ops.checks import Demand, error_if, level_check
from tosa_ref.ops.context import Body, Context
from tosa_ref.ops.intervals import Interval, Intervals
from tosa_ref.ops.numerics import fp64
from tosa_ref.ops.parts import in_parts
from tosa_ref.ops.signature import Signature, check_blocks, expand
from tosa_ref.target import Need

P = TypeVar("P")

_MOST_KEPT = 1 << 17  # elements
_DYNAMIC = Need.parse("EXT-DYNAMIC")


class GraphNode:
    """A subclass declares an operator: `op`, `signature`, its attributes, and two methods.

    `check_tensor_attributes(*inputs)` takes Tensors, whose `value` is None unless it is known
    already. It makes the ERROR_IF checks, and returns the outputs as Tensors.

    `eval(*inputs)` takes arrays, which it must not change. It makes the REQUIRE checks and returns
    a list of arrays, in any type wide enough: they are rounded to the output's type afterwards.
    """

    op: ClassVar[str]
    signature: Signature
    # For an operator that also takes another number of inputs, with other types.
    other_signatures: ClassVar[tuple[Signature, ...]] = ()
    attributes: ClassVar[dict[str, Attribute[Any]]] = {}
    block_attributes: ClassVar[tuple[str, ...]] = ()
    bodies: Mapping[str, Body] = MappingProxyType({})  # validated, by the attribute's name
    check_tensor_attributes: Callable[..., list[Tensor]]
    eval: Callable[..., list[Array]]

    # The result is elements of the inputs, unchanged.
    moves_data: ClassVar[bool] = False
    # Each result sums products of two operands, as in a convolution.
    multiplies: ClassVar[bool] = False
    # Scaling all its data operands by a positive factor scales the result alike, limits aside.
    keeps_scale: ClassVar[bool] = False
    # The level does not limit the ranks of its tensors.
    any_rank: ClassVar[bool] = False
    # The result is the operand.
    copies: ClassVar[bool] = False
    # Its purpose is a change of type, so the builder must be told the output's.
    converts: ClassVar[bool] = False
    # The operator reads or changes more than its operands, so it cannot be folded or dropped.
    has_effects: ClassVar[bool] = False
    # The specification tabulates its results for zeros and infinities, which leaves no tolerance
    # there.
    fixes_special_values: ClassVar[bool] = False
    # With `independent_axes`: the most elements that `eval` gets at once. It is smaller where each
    # costs more. With 0, it always gets whole operands.
    part_size: ClassVar[int] = 0

    size = 0  # with a `part_size`: the elements of its data or its result, whichever are more
    _is_large = False  # so that it is evaluated in parts

    # What is the same in every run, and so may be worked out once.
    _has_steady_parameters = False  # the inputs after the first
    _is_steady = False  # the result: it only rearranges constants, as converters do with weights
    _storages: Sequence[np.dtype[Any]] = ()  # `cached_property` costs as much as a small operator
    _kept: tuple[tuple[Array, ...], Any] | None = None

    def __init_subclass__(cls) -> None:
        declared = {name: item for name, item in vars(cls).items() if isinstance(item, Attribute)}
        # A subclass drops an attribute by giving its name a plain value.
        inherited = {k: v for k, v in cls.attributes.items() if k in declared or k not in vars(cls)}
        cls.attributes = inherited | declared
        blocks = (name for name, item in cls.attributes.items() if isinstance(item, BlockName))
        cls.block_attributes = tuple(blocks)

    def __init__(
        self, operator: Operator, inputs: list[Tensor], outputs: list[Tensor], context: Context
    ) -> None:
        self.operator = operator
        self.inputs = inputs
        self.outputs = outputs  # as declared, and after validation with every size known
        self.context = context
        if inputs:
            self.in_t = inputs[0].dtype
        if outputs:
            self.out_t = outputs[0].dtype
        for name, attribute in self.attributes.items():
            setattr(self, name, _attribute_value(name, attribute, operator))
        if self.other_signatures:
            self.signature = self.signature_for(len(inputs))
        acc_type = getattr(self, "acc_type", None)
        self.row = self.signature.match(inputs, outputs, acc_type, context.level.max_rank)
        # With EXT-DYNAMIC, some checks must wait for the values of operands.
        self.dynamic = False
        for position in self.signature.constant_positions:
            self.dynamic |= inputs[position].value is None

    @classmethod
    def signature_for(cls, input_count: int) -> Signature:
        others = (other for other in cls.other_signatures if len(other.inputs) == input_count)
        return next(others, cls.signature)

    @property
    def waits(self) -> bool:
        """Whether the outputs' shapes depend on values that only a run brings."""
        arguments = expand(self.signature.inputs, len(self.inputs), "input")
        pairs = zip(arguments, self.inputs, strict=True)
        return any(argument.sizes and operand.value is None for argument, operand in pairs)

    def level_demands(self, *inputs: Tensor) -> list[Demand]:
        """Its LEVEL_CHECKs, beyond those of ranks, sizes and lists that all operators have."""
        return []

    def check_level(self, *inputs: Tensor) -> None:
        for value, limit, rule, what in self.level_demands(*inputs):
            level_check(value, getattr(self.context.level, limit), rule, what)

    def settle(self, steady: list[bool]) -> bool:
        """Learn which inputs are the same in every run, and say whether the result is kept."""
        self._has_steady_parameters = all(steady[1:])
        rearranges = self.moves_data and all(steady)
        self._is_steady = rearranges and self.outputs[0].size <= self.inputs[0].size
        if self.part_size:
            self.size = max(math.prod(self.inputs[0].shape), math.prod(self.outputs[0].shape))
            self._is_large = self.size > self.part_size and self.independent_axes > 0
        return self._is_steady

    def split(self, inputs: Sequence[P]) -> tuple[Sequence[P], Sequence[P]]:
        """The data operands, and the constants that follow them."""
        count = len(inputs) - len(self.signature.constant_positions)
        return inputs[:count], inputs[count:]

    def run(self, inputs: list[Array]) -> list[Array]:
        if self.dynamic:
            self.check_values(inputs)
        if self._is_steady:
            results = self.prepared(self._rearranged, *inputs)
        else:
            results = self._eval_in_parts(inputs) if self._is_large else self.eval(*inputs)
        return [*map(convert, map(np.asanyarray, results), self._storages or self._find_storages())]

    def _eval_in_parts(self, inputs: list[Array]) -> list[Array]:
        data, constants = self.split(inputs)
        shape, axes = self.outputs[0].shape, self.independent_axes
        most = self.part_size * math.prod(shape[:axes]) // self.size

        def evaluate(*parts: Array) -> Array:
            return self.eval(*parts, *constants)[0]

        # The judge brings parts of its own. And only the whole can say where a REQUIRE fails.
        if all(x.shape == tensor.shape for x, tensor in zip(inputs, self.inputs, strict=True)):
            with suppress(UnpredictableError):
                return [in_parts(evaluate, data, shape, self.storage(), axes, most)]
        return self.eval(*inputs)

    def _rearranged(self, *inputs: Array) -> list[Array]:
        return [*map(read_only, self.eval(*inputs))]

    def prepared(self, prepare: Callable[..., P], *operands: Array) -> P:
        """`prepare(*operands)`, of the inputs after the first. Kept, if they are small and steady.

        Large ones would double the graph's memory.
        """
        if (kept := self._kept) and all(map(is_, operands, kept[0])):
            result: P = kept[1]
            return result
        result = prepare(*operands)
        if self._has_steady_parameters and self.prepared_size(*operands) <= _MOST_KEPT:
            self._kept = operands, result
        return result

    def prepared_size(self, *operands: Array) -> int:
        """About how many elements it would take to keep what is prepared from these."""
        return sum(operand.size for operand in operands)

    def check_values(self, values: Sequence[Array]) -> None:
        """Validate again, now that the operands have arrived."""
        pairs = zip(self.inputs, values, strict=True)
        inputs = [Tensor(known.name, value.shape, known.dtype, value) for known, value in pairs]
        self.check_outputs(self.check_tensor_attributes(*inputs))
        self.check_level(*inputs)

    def check_outputs(self, inferred: list[Tensor]) -> None:
        """Compare what the operator gives with what the graph declares."""
        if inferred == self.outputs:  # the very same tensors, as a constant returns
            return
        if len(self.outputs) != len(inferred):
            message = "has {} outputs, but gives {}"
            error_if(True, "output-count", message, len(self.outputs), len(inferred))
        for declared, given in zip(self.outputs, inferred, strict=True):
            if declared.dtype is not given.dtype or not declared.admits(given.shape):
                rule = "output-shape" if declared.dtype is given.dtype else "output-type"
                message = "gives {}, but {!r} is declared as {}"
                error_if(True, rule, message, given.type, declared.name, declared.type)
            if given.dtype.element:
                check_blocks(given)

    def output(self, shape: Iterable[int], index: int = 0) -> Tensor:
        """An output of its declared type, for `check_tensor_attributes` to return."""
        return self.outputs[index].with_shape(shape)

    def storage(self, index: int = 0) -> np.dtype[Any]:
        """The NumPy type of an output. In precise mode, floats stay in fp64."""
        return (self._storages or self._find_storages())[index]

    def _find_storages(self) -> Sequence[np.dtype[Any]]:
        precise = self.context.precise
        self._storages = [t.dtype.precise if precise else t.dtype.numpy for t in self.outputs]
        return self._storages

    def needs(self) -> list[Need]:
        """What a target must support to run this node."""
        return [self.row.need, _DYNAMIC] if self.dynamic else [self.row.need]

    def reads_unsigned(self, position: int) -> bool:
        return False

    @property
    def any_layout(self) -> bool:
        """Whether permuting the axes of the data operands only permutes those of the result.

        An `axis` attribute and `per_axis` operands must be permuted too; other constants stay.
        """
        return False

    @property
    def independent_axes(self) -> int:
        """Along this many leading axes, a part of the result needs only that part of the data."""
        return 0

    @property
    def dot_length(self) -> int:
        """KS: how many products each element of the result sums, if it is a dot product."""
        return 0

    def filters(self, weight: Array) -> Array:
        """If it `multiplies`: its second operand, with a row for each channel of the result."""
        return weight.reshape(len(weight), -1)

    def accuracy(self, spec: str) -> Rule:
        """How near to the result of precise mode an implementation of version `spec` must be."""
        return EXACT

    def bounds(self, spec: str, *inputs: Any) -> list[Array] | None:
        """In precise mode, the values per element that the accuracy rule needs, if any."""
        return None

    def interval(self, *inputs: Interval) -> Intervals:
        """In precise mode, what the exact results can be for any inputs within these intervals."""
        return None

    def term_sizes(self, *inputs: Array) -> list[Array]:
        """In precise mode, if each result is a sum: the sum of its terms' magnitudes."""
        return self.eval(*(np.abs(fp64(x) if x.dtype.names else x) for x in inputs))

    def added_last(self, *inputs: Array) -> Array | None:
        """What the pseudocode adds to each sum after rounding that to the output's type."""
        return None

    @property
    def acc_t(self) -> DType:
        """The type in which it forms its sums."""
        columns = dict(zip(self.signature.columns, self.row.types, strict=False))
        return columns.get("acc_t", self.out_t)


def _attribute_value(name: str, attribute: Attribute[Any], operator: Operator) -> Any:
    value = operator.attributes.get(name, attribute.default if attribute.optional else REQUIRED)
    if value is REQUIRED or not attribute.accepts(value):
        error_if(value is REQUIRED, "attribute-missing", "lacks its attribute {}", name)
        shown = f"the bytes '{value[:8].hex(' ')}'" if isinstance(value, bytes) else value
        message = "needs {} to be {}, not {}"
        error_if(True, "attribute-value", message, name, attribute.expected, shown)
    return value
