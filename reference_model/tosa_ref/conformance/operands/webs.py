"""Parts that grow on the results that are there, so that chains branch and share constants.

They are aimed at passes over a whole graph: those that reuse a buffer, work in place, or merge
operators and constants that look equal.
"""

from collections.abc import Mapping, Sequence

from tosa_ref.conformance.operands import UnsuitableError, chains
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.chains import Link
from tosa_ref.conformance.operands.parts import any_of, data_positions, ranks
from tosa_ref.conformance.operands.sketch import Item, Sketch
from tosa_ref.conformance.operands.sources import Kind
from tosa_ref.dtypes import DType

_RECENT = 6  # steps whose results may be read again
_LARGEST = 1000  # elements in a result that is read again
_TRIES = 8


def any_result(sketch: Sketch) -> Item:
    """Often the latest. An earlier one has to outlive the operators since."""
    results = [item for step in sketch.steps[-_RECENT:] for item in step.results]
    if not (usable := [i for i in results if i.data.size <= _LARGEST and not i.is_variable]):
        raise UnsuitableError
    return usable[-1] if sketch.draw.happens(55) else sketch.draw.choice(usable)


def reader(
    sketch: Sketch, ops: Sequence[TypedOperator], dtype: DType, allowed: range
) -> Link | None:
    """The operator as it can take a tensor of this type and one of these ranks, if it can."""
    position = sketch.draw.choice([0, *data_positions(ops[0])])
    ops = [op for op in ops if op.input_t(position) is dtype]
    if ops and {*allowed} & {*ranks(ops[0], position, sketch.target.spec)}:
        return Link(ops, position)
    return None


def reader_of(sketch: Sketch, ops: Sequence[TypedOperator], x: Item) -> Link | None:
    return reader(sketch, ops, x.dtype, range(x.data.ndim, x.data.ndim + 1))


def woven(
    offered: Mapping[str, Sequence[TypedOperator]], name: str, sketch: Sketch, kind: Kind
) -> Item:
    """Add the named operator on a recent result. If none suits, another of `offered` feeds it."""
    for _ in range(_TRIES if sketch.steps else 0):
        x = any_result(sketch)
        if link := reader_of(sketch, offered[name], x):
            return chains.chain([link], sketch, kind, x)
    for _ in range(_TRIES):
        first = any_of(sketch.draw, sketch.draw.choice(list(offered.values())))
        if link := reader(sketch, offered[name], first.out_t, ranks(first, None)):
            way = chains.twins if sketch.draw.happens(30) else chains.chain
            return way([Link([first]), link], sketch, kind)
    return chains.chain([Link(offered[name])], sketch, kind)
