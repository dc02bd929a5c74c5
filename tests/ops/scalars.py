"""The specification's helpers on Python numbers, for oracles. Nothing here is from tosa_ref."""

import itertools
import math
from dataclasses import dataclass

INF, NAN = math.inf, math.nan
INT_BITS = {"int4": 4, "int8": 8, "int16": 16, "int32": 32, "int48": 48, "int64": 64}
# Bits of the fraction, exponent of the least normal value, and the largest value.
FLOATS = {
    "fp32": (23, -126, (2 - 2.0**-23) * 2.0**127),
    "fp16": (10, -14, 65504.0),
    "bf16": (7, -126, (2 - 2.0**-7) * 2.0**127),
    "fp8e4m3": (3, -6, 448.0),
    "fp8e5m2": (2, -14, 57344.0),
    "fp6e3m2": (2, -2, 28.0),
    "fp6e2m3": (3, 0, 7.5),
    "fp4e2m1": (1, 0, 6.0),
    "mxint8": (6, 0, 127 / 64),
    "fp8ue8m0": (0, -127, 2.0**127),
}
SATURATING = ("fp6e3m2", "fp6e2m3", "fp4e2m1", "mxint8")
# Each block-scaled type, and that of its values.
BLOCKS = {f"bs32_fp8ue8m0_{name}": name for name in ("fp8e4m3", "fp8e5m2", *SATURATING)}


class Scaled(float):
    """An element of a block. As a number, it is its value times its scale."""

    def __new__(cls, value, scale):
        self = super().__new__(cls, value * scale)
        self.value, self.scale = value, scale
        return self


def in_blocks(shape, *dtypes):
    """`shape`, with its last size counted in blocks if one of the types has them."""
    return (*shape[:-1], 32 * shape[-1]) if BLOCKS.keys() & dtypes else tuple(shape)


def to_blocks(values, dtype):
    """Each run of 32 over the least scale at which its largest value does not overflow."""
    fraction, _, largest = FLOATS[dtype]
    limit = largest + 2.0 ** (math.floor(math.log2(largest)) - fraction - 1)
    result = []
    for start in range(0, len(values), 32):
        block, scale = values[start : start + 32], 2.0**-127
        most = max(map(abs, block))
        if not all(map(math.isfinite, block)):
            scale = NAN
        while most / scale > limit or (most / scale == limit and dtype != "fp8e4m3"):
            scale *= 2
        scale = min(scale, 2.0**127)
        result += [Scaled(value / scale, scale) for value in block]
    return result


@dataclass
class Data:
    """A tensor with its values in row-major order. One without values is only declared."""

    dtype: str
    shape: tuple | None = None
    values: list | None = None
    variable: str | None = None

    def __getitem__(self, index):
        offset = 0
        for i, size in zip(index, self.shape, strict=True):
            assert 0 <= i < size
            offset = offset * size + i
        return self.values[offset]

    def broadcast(self, index):
        return self[[0 if size == 1 else i for i, size in zip(index, self.shape, strict=True)]]

    @property
    def item(self):
        (value,) = self.values
        return value


def positions(shape):
    return itertools.product(*map(range, shape))


def tabulate(dtype, shape, element):
    return Data(dtype, tuple(shape), [element(*index) for index in positions(shape)])


class Unpredictable(Exception):
    """Its argument is the rule that failed."""


def require(condition, rule):
    if not condition:
        raise Unpredictable(rule)


def limits(dtype):
    most = (1 << (INT_BITS[dtype] - 1)) - 1
    return -most - (dtype != "int4"), most


def zero_extend(value, dtype):
    return value % (1 << INT_BITS[dtype])


def truncate(value, dtype):
    half = 1 << (INT_BITS[dtype] - 1)
    return (value + half) % (2 * half) - half


def clip(value, low, high):
    return min(max(value, low), high)


def fitting(value, dtype):
    """The REQUIRE of apply_add_s and its like."""
    if dtype in INT_BITS:
        low, high = limits(dtype)
        require(low <= value <= high, "overflow")
    return value


def accumulate(terms, dtype):
    acc = 0.0 if dtype in FLOATS else 0
    for term in terms:
        acc = fitting(acc + term, dtype)
    return acc


def rounded(value, dtype):
    """To nearest, with ties to even. Scaling by a power of two and `round` are both exact."""
    if dtype not in FLOATS:
        return value
    fraction, least, largest = FLOATS[dtype]
    if dtype in SATURATING:
        value = clip(value, -2 if dtype == "mxint8" else -largest, largest)
    if dtype == "mxint8":
        return round(value * 64) / 64 if value == value else NAN
    if abs(value) < 2 * largest:
        step = max(math.frexp(value)[1] - 1, least) - fraction
        value = math.copysign(math.ldexp(round(math.ldexp(value, -step)), step), value)
    if abs(value) > largest:
        return NAN if dtype == "fp8e4m3" else math.copysign(INF, value)
    return float(value)


def apply_max(a, b, nan_mode):
    return _compare_nan(a, b, nan_mode) if a != a or b != b else max(a, b)


def apply_min(a, b, nan_mode):
    return _compare_nan(a, b, nan_mode) if a != a or b != b else min(a, b)


def _compare_nan(a, b, nan_mode):
    return NAN if nan_mode == "PROPAGATE" else b if a != a else a


def apply_scale(value, multiplier, shift, scale32=True, double_round=False):
    require(multiplier >= 0, "multiplier-negative")
    require(2 <= shift <= 62, "shift-range")
    half = 1 << (shift - 1)
    require(not scale32 or -half <= value < half, "value-range")
    if double_round and shift > 31:
        half += 1 << 30 if value >= 0 else -1 << 30
    return fitting((value * multiplier + half) >> shift, "int32")


def ieee(function, *values):
    """A function of `math`, with results in place of its exceptions."""
    try:
        return function(*values)
    except OverflowError:
        return INF
    except ValueError:
        return NAN


def reciprocal(value):
    return 1 / value if value else math.copysign(INF, value)
