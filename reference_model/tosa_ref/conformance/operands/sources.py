"""Kinds of data that compilers treat specially, or under which a wrong rewrite shows."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.values import extreme_values, landmarks, typed
from tosa_ref.dtypes import BOOL, Array, DType
from tosa_ref.graph import Shape

Kind = Callable[[Draw, DType, Shape], Array]


@cache
def notable(dtype: DType) -> Array:
    """The constants for which compilers have rules: neutral, absorbing, or cheaper another way."""
    if dtype is BOOL:
        return extreme_values(dtype)
    if dtype.is_float:
        return typed([0, 1, -1, 2, 0.5, 3, -0.0, -0.5, -2, 4, 1.5, np.inf, -np.inf, np.nan], dtype)
    values = 0, 1, -1, 2, 3, 4, -2, -8, 64, dtype.bits - 1, 255, 1 << 16, 1 << 30
    within = (value for value in values if dtype.min < value < dtype.max)
    return typed([*dict.fromkeys(within), dtype.min, dtype.max], dtype)


def varied(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Ordinary data, with room to add and multiply it."""
    if dtype.is_float:
        values = draw.floats(dtype, shape, -2, 1)
        return typed(draw.integers(-9, 9, shape) / 2, dtype) if draw.happens(15) else values
    if dtype.bits <= 8 or (dtype.bits == 16 and draw.happens(50)):
        return draw.plain(dtype, shape)
    half = 1 << draw.choice((4, 9, 14, min(dtype.bits - 2, 26)))
    return typed(draw.integers(-half, half, shape), dtype)


def negative(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Below the zeros that might stand in for padding, or start a search for the maximum."""
    values = varied(draw, dtype, shape)
    return values if dtype is BOOL else np.where(values > 0, -values, values)


def special(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Ordinary data with the values that break algebra: NaN, infinities, zeros, the type's ends."""
    values = varied(draw, dtype, shape).reshape(-1)
    odd = extreme_values(dtype)
    if dtype.is_float:
        odd = typed([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -100, 100], dtype)
    places = draw.permutation(values.size)[: min(len(odd), (values.size + 1) // 2)]
    values[places] = odd[draw.permutation(len(odd))[: len(places)]]
    return values.reshape(shape)


def edgy(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Values at which a narrower type or another rounding would differ."""
    edges = draw.among(landmarks(dtype), shape)
    return np.where(draw.chance(3, shape), edges, draw.random(dtype, shape))


def large(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Near one end of the type, so that an intermediate value has no room."""
    if dtype is BOOL:
        return draw.chance(16, shape) ^ draw.happens(50)
    top = (dtype.normal_max if dtype.is_float else dtype.max) * draw.choice((-1, 1))
    return typed(draw.integers(96, 120, shape) * (top / 128), dtype)


def extreme(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Only a few of the type's extremes, so that whole windows and rows have nothing else."""
    return draw.among(draw.among(extreme_values(dtype), (draw.integer(2, 3),)), shape)


def tied(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Only a few values, so that maxima and comparisons meet equal ones."""
    return draw.among(varied(draw, dtype, (3,)), shape)


def small(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Of one sign and near 1, as shifts, indices and the bases of powers must be."""
    if dtype is BOOL:
        return draw.plain(dtype, shape)
    sign = draw.choice((1, 1, 1, -1))
    values = draw.integers(17, 24, shape) / 16 if dtype.is_float else draw.integers(1, 3, shape)
    return typed(sign * values, dtype)


def signs(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """1 and -1, with which no sum or product gets far. A few are 2."""
    return typed(draw.among([-1, 1], shape) << draw.chance(40, shape), dtype)


def splat(draw: Draw, dtype: DType, shape: Shape) -> Array:
    kind = draw.choice((varied, varied, edgy, edgy, _any_notable))
    return np.full(shape, kind(draw, dtype, (1,))[0])


def _any_notable(draw: Draw, dtype: DType, shape: Shape) -> Array:
    return draw.among(notable(dtype), shape)


def _along_one_axis(draw: Draw, shape: Shape) -> Shape:
    axis = draw.choice((0, len(shape) - 1, draw.integer(0, max(len(shape) - 1, 0))))
    return tuple(size if i == axis else 1 for i, size in enumerate(shape))


def pruned(draw: Draw, dtype: DType, shape: Shape) -> Array:
    kept = draw.chance(draw.choice((2, 4, 10)), shape)
    return np.where(kept, varied(draw, dtype, shape), typed(0, dtype))


def pruned_slices(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """Whole filters, channels or rows of the kernel are zero."""
    kept = draw.chance(2, _along_one_axis(draw, shape))
    return np.where(kept, varied(draw, dtype, shape), typed(0, dtype))


def repeated(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """The same all along one axis, or along all the others."""
    one = _along_one_axis(draw, shape)
    own = one if draw.happens(50) else tuple(n // m for n, m in zip(shape, one, strict=True))
    return np.broadcast_to(varied(draw, dtype, own), shape).copy()


def nearly_splat(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """It differs in its last element alone, which a quick look would miss."""
    values = np.full(shape, draw.choice(notable(dtype)[:2].tolist()), dtype.numpy)
    values.reshape(-1)[-1:] = varied(draw, dtype, (1,))
    return values


def powers_of_two(draw: Draw, dtype: DType, shape: Shape) -> Array:
    exponents = (-3, 2) if dtype.is_float else (0, min(max(dtype.bits - 2, 0), 12))
    sign = draw.among([-1.0, 1.0], shape) if draw.happens(50) else 1.0
    return typed(np.ldexp(sign, draw.integers(*exponents, shape).astype(np.int32)), dtype)


def diagonal(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """An identity matrix, or a kernel that passes each channel on from one of its places."""
    if len(shape) < 2:
        return typed(np.arange(np.prod(shape, dtype=int)).reshape(shape), dtype)
    index, rows = np.indices(shape), 0 if len(shape) > 3 else -2
    chosen = index[rows] == index[-1]
    for axis in range(1, len(shape) - 1) if len(shape) > 3 else ():
        chosen &= index[axis] == draw.choice((shape[axis] // 2, 0))
    return typed(chosen, dtype)


PATTERNS = pruned, pruned_slices, repeated, nearly_splat, powers_of_two, diagonal, tied, signs


def parameter(draw: Draw, dtype: DType, shape: Shape) -> Array:
    """For the operands beside the one that a chain passes on."""
    if draw.happens(60):
        return varied(draw, dtype, shape)
    if draw.happens(60):
        usual = notable(dtype)[:6]
        return np.full(shape, usual[draw.integer(0, len(usual) - 1)])
    return draw.choice((*PATTERNS, splat, special))(draw, dtype, shape)


def small_shape(draw: Draw, rank: int) -> Shape:
    """Often square or with sizes of 1, where a wrong rewrite still has the right shape."""
    most = (1, 24, 7, 5, 6, 3, 3)[rank]
    sizes = [draw.integer(2 if rank > 1 else 6, most) for _ in range(rank)]
    if draw.happens(25):
        sizes = [min(size, 4 if rank > 2 else most) for size in sizes[:1]] * rank
    elif rank > 3:
        sizes[0] = draw.choice((1, 1, 2))
    if rank and draw.happens(30):
        for _ in range(draw.integer(1, max(rank - 1, 1))):
            sizes[draw.integer(0, rank - 1)] = 1
    if 0 < rank < 5 and draw.happens(12):
        sizes[-1] = draw.choice((8, 16, 17, 19, 35))
    return tuple(sizes)
