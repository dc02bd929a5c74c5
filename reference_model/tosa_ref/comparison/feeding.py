"""Giving two graphs the same inputs, though their types, layouts and order may differ."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosa_ref.comparison.encoding import Pair, encoding_of, layouts, zero_point_of
from tosa_ref.comparison.network import Network, Values
from tosa_ref.comparison.scales import Estimate, guessed
from tosa_ref.dtypes import MXINT8, Array
from tosa_ref.errors import InputError, UnsupportedError
from tosa_ref.evaluation.inputs import describe_inputs, fitted_shape
from tosa_ref.evaluation.quantizing import Quantization
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.graph import Shape, Tensor
from tosa_ref.ops.numerics import fp64

_MOST_SPREAD = 0.25  # of an input's scale, for it to be better than a guess
_SAME_SCALE = 0.05


def partner_inputs(a: Sequence[Tensor], b: Sequence[Tensor]) -> dict[str, str]:
    """For each input of `b`, that of `a`: by its sizes, and among equals by name and then order."""
    for tensor in *a, *b:
        if tensor.dtype.element or tensor.dtype is MXINT8:
            raise UnsupportedError(f"cannot compare graphs that take {tensor.dtype}")
    options = [(x, y) for y in b for x in a if _shape_as(y, x.shape) is not None or x.is_dynamic]
    partners: dict[str, str] = {}
    for x, y in sorted(options, key=lambda pair: (pair[0].name != pair[1].name, _unlike(*pair))):
        if y.name not in partners and x.name not in partners.values():
            partners[y.name] = x.name
    if not len(a) == len(b) == len(partners):
        first, second = (describe_inputs(inputs).removeprefix("The graph ") for inputs in (a, b))
        raise InputError(f"the graphs' inputs do not match. One {first} The other {second}")
    return partners


def _unlike(x: Tensor, y: Tensor) -> tuple[bool, ...]:
    is_real = [t.dtype.is_float or (t.dtype.is_integer and t.dtype.bits <= 16) for t in (x, y)]
    return is_real[0] != is_real[1], sorted(x.shape) != sorted(y.shape), x.shape != y.shape


def _shape_as(tensor: Tensor, shape: Shape) -> Shape | None:
    """The shape that `tensor` takes for an array of `shape`, whose axes may be in another order."""
    if not tensor.is_dynamic:
        return tensor.shape if tensor.size == math.prod(shape) else None
    channels_moved = (*shape[:1], *shape[2:], *shape[1:2]), (*shape[:1], *shape[-1:], *shape[1:-1])
    return next(filter(tensor.admits, (shape, *channels_moved, (1, *shape))), None)


def shapes_like(
    a: list[Tensor], a_shapes: Callable[[list[Tensor]], dict[str, Shape]], b: list[Tensor]
) -> dict[str, Shape]:
    """For `load`: shapes for the open inputs of `b`, from those that the inputs `a` are given."""
    given = a_shapes(a)
    own = {t.name: t.with_shape(given.get(t.name, map(abs, t.shape))) for t in a}
    partners = partner_inputs([*own.values()], b)
    shapes = {t.name: _shape_as(t, own[partners[t.name]].shape) for t in b if t.is_dynamic}
    return {name: shape for name, shape in shapes.items() if shape is not None}


def settle_shapes(
    a: SubgraphTraverser, b: SubgraphTraverser, partners: dict[str, str], arrays: Values
) -> None:
    """Validate both graphs for a sample, whose arrays go by the names of a's inputs."""
    own, others = ({tensor.name: tensor for tensor in graph.inputs} for graph in (a, b))
    a_shapes, b_shapes = {}, {}
    for other, name in partners.items():
        shape, x, y = arrays[name].shape, own[name], others[other]
        if _is_quantized(arrays[name], x, y):
            b_shapes[other] = fitted_shape(y, shape, "the sample")
            a_shapes[name] = _shape_as(x, b_shapes[other]) or shape
        else:
            a_shapes[name] = fitted_shape(x, shape, "the sample")
            b_shapes[other] = _shape_as(y, a_shapes[name]) or a_shapes[name]
    a.assume_shapes(a_shapes)
    b.assume_shapes(b_shapes)


def _is_quantized(array: Array, a: Tensor, b: Tensor) -> bool:
    """Whether an array is for the integer graph, and not for the float one."""
    return a.dtype.is_float and b.dtype.is_integer and array.dtype.name == b.dtype.storage


def known_pair(
    reference: Network,
    changed: Network,
    names: tuple[str, str],
    given: Quantization | None,
    stated: Estimate | None,
) -> Pair:
    """Two inputs, with the scale of the second if that is known without looking at any data."""
    x, y = reference.tensors[names[0]], changed.tensors[names[1]]
    own, other = encoding_of(reference, x.name), encoding_of(changed, y.name)
    pair = Pair(*names, layouts(x.shape, y.shape)[0], own, other)
    scale = stated.scale.item() if stated and stated.spread < _MOST_SPREAD else None
    if given:
        return pair._replace(b_encoding=other._replace(**given._asdict()), scale_from="given")
    if not scale or not y.dtype.is_integer:
        return pair
    if not x.dtype.is_float and abs(scale - 1) < _SAME_SCALE:
        return pair
    return pair._replace(b_encoding=other._replace(scale=scale), scale_from="constants")


def guessed_pair(reference: Network, changed: Network, pair: Pair, arrays: list[Array]) -> Pair:
    """With a scale from the range of the samples, if it needs one and has none."""
    if pair.scale_from or not (pair.a_encoding.dtype.is_float and pair.b_encoding.dtype.is_integer):
        return pair
    if _is_quantized(arrays[0], reference.tensors[pair.a], changed.tensors[pair.b]):
        raise InputError(
            f"the constants do not tell the scale of the input {pair.b!r}; "
            "give it with --quantize, or give the float graph's inputs"
        )
    real = np.concatenate([fp64(array).ravel() for array in arrays])
    encoding = guessed(pair.b_encoding, real, zero_point_of(changed, pair.b) is not None)
    return pair._replace(b_encoding=encoding, scale_from="guessed")


def both_inputs(
    a: SubgraphTraverser, b: SubgraphTraverser, pairs: list[Pair], arrays: Values
) -> tuple[Values, Values]:
    """A sample as each graph takes it."""
    settle_shapes(a, b, {pair.b: pair.a for pair in pairs}, arrays)
    own, others = a.program.tensors, b.program.tensors
    given = dict(arrays)
    for pair in pairs:
        if _is_quantized(arrays[pair.a], own[pair.a], others[pair.b]):
            given[pair.a] = pair.to_a(arrays[pair.a], own[pair.a].shape)
    values = a.bind(given, dict.fromkeys(given, "the sample"))
    return values, {pair.b: pair.to_b(values[pair.a], others[pair.b].shape) for pair in pairs}
