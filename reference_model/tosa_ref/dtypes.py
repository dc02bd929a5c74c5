"""TOSA's number formats, and how NumPy holds and rounds to them."""

from functools import cache, cached_property
from importlib import import_module
from typing import Any, Literal

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Kind = Literal["bool", "int", "float", "block", "shape"]

BLOCK_SIZE = 32  # the only one that TOSA has


class DType:
    """A number format. There is one instance of each, so compare them with `is`."""

    element: "DType | None" = None  # of a block-scaled type: the type of its values

    def __init__(self, name: str, kind: Kind, bits: int, storage: str) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.storage = storage  # the name of a type of NumPy's, or else of ml_dtypes'
        self.is_float = kind == "float"
        self.is_integer = kind == "int"
        self.size = (bits + 7) // 8  # in bytes, as a level counts them
        DTYPES[name] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(getattr(self._library, self.storage))
        return dtype

    @cached_property
    def precise(self) -> np.dtype[Any]:
        """The storage in precise mode."""
        return np.dtype(np.float64) if self.is_float else self.numpy

    @property
    def _library(self) -> Any:
        return np if hasattr(np, self.storage) else import_module("ml_dtypes")  # seldom needed

    @cached_property
    def max(self) -> int:
        """The largest value of an integer type."""
        return (1 << (self.bits - 1)) - 1

    @cached_property
    def min(self) -> int:
        """The smallest value of an integer type. int4 is symmetric: it has no -8."""
        return -self.max if self is INT4 else -self.max - 1

    @cached_property
    def normal_frac(self) -> int:
        """The bits of a float type's fraction."""
        return int(self._finfo.nmant)

    @cached_property
    def normal_min(self) -> float:
        return float(self._finfo.smallest_normal)

    @cached_property
    def normal_max(self) -> float:
        return float(self._finfo.max)

    @property
    def normal_lowest(self) -> float:
        return -self.normal_max

    @property
    def saturates(self) -> bool:
        """Whether a float type has neither infinities nor NaN."""
        return self.bits < 8

    @property
    def _finfo(self) -> Any:
        return self._library.finfo(self.numpy)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


class _MxInt8(DType):
    """Fixed point, which precise mode and the accuracy rules treat as a float type."""

    numpy = np.dtype([("sixty_fourths", np.int8)])
    normal_frac, normal_min, normal_max, normal_lowest = 0, 1 / 64, 127 / 64, -2.0
    saturates = True


class _BlockScaled(DType):
    """Each element is stored with the scale of its block, so NumPy can move the two as one."""

    element: DType
    precise = np.dtype([("value", np.float64), ("scale", np.float64)])

    def __init__(self, element: DType) -> None:
        name = f"bs{BLOCK_SIZE}_{FP8UE8M0}_{element}"
        super().__init__(name, "block", element.bits, name)
        self.element = element

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype([("value", self.element.numpy), ("scale", FP8UE8M0.numpy)])


DTYPES: dict[str, DType] = {}

# Where two types share their storage, the first is the one that a NumPy type stands for.
BOOL = DType("bool", "bool", 8, "bool")
INT8 = DType("int8", "int", 8, "int8")
INT4 = DType("int4", "int", 4, "int8")
INT16 = DType("int16", "int", 16, "int16")
INT32 = DType("int32", "int", 32, "int32")
INT48 = DType("int48", "int", 48, "int64")
FP32 = DType("fp32", "float", 32, "float32")
FP16 = DType("fp16", "float", 16, "float16")
BF16 = DType("bf16", "float", 16, "bfloat16")
FP8E4M3 = DType("fp8e4m3", "float", 8, "float8_e4m3fn")
FP8E5M2 = DType("fp8e5m2", "float", 8, "float8_e5m2")
SHAPE = DType("shape", "shape", 64, "int64")

# TOSA 1.1
INT64 = DType("int64", "int", 64, "int64")
FP6E2M3 = DType("fp6e2m3", "float", 6, "float6_e2m3fn")
FP6E3M2 = DType("fp6e3m2", "float", 6, "float6_e3m2fn")
FP4E2M1 = DType("fp4e2m1", "float", 4, "float4_e2m1fn")
FP8UE8M0 = DType("fp8ue8m0", "float", 8, "float8_e8m0fnu")
MXINT8: DType = _MxInt8("mxint8", "float", 8, "mxint8")
# By the type of their values.
BLOCK_SCALED: dict[DType, DType] = {
    element: _BlockScaled(element)
    for element in (FP8E4M3, FP8E5M2, FP6E3M2, FP6E2M3, FP4E2M1, MXINT8)
}

_FP16, _FP32 = np.dtype(np.float16), np.dtype(np.float32)

DTypeLike = DType | str | type | np.dtype[Any]


def as_dtype(dtype: DTypeLike) -> DType:
    """The type meant by a name such as "fp32", or by a NumPy type. Raises ValueError for none."""
    if isinstance(dtype, DType):
        return dtype
    name = dtype.lower() if isinstance(dtype, str) else np.dtype(dtype).name
    if name in DTYPES:
        return DTYPES[name]
    for known in DTYPES.values():
        if known.storage == name or (name.startswith("void") and known.numpy == dtype):
            return known
    raise ValueError(f"TOSA has no type {name}; it has {', '.join(DTYPES)}")


def convert(values: Array, dtype: np.dtype[Any]) -> Array:
    """`values` in another storage type. Floats are rounded once, to nearest with ties to even."""
    if values.dtype == dtype:
        return values
    if dtype.names or values.dtype.names:
        return _convert_fields(values, dtype)
    is_fp8_or_less = values.dtype.isbuiltin == 2 and values.itemsize == 1
    if dtype == _FP32 and (values.dtype == _FP16 or is_fp8_or_less):
        codes = values.view(f"u{values.itemsize}")
        return np.asarray(_every_value(values.dtype).take(codes, mode="wrap"))
    if dtype.isbuiltin == 2 and values.dtype != np.float32:
        # ml_dtypes converts through fp32, and that would round twice.
        values = _round_to_odd(values.astype(np.float64, copy=False))
    return values.astype(dtype)


def read_only(values: Array) -> Array:
    """`values`, or a view of them that cannot be written to."""
    if values.flags.writeable:
        values = values.view()
        values.flags.writeable = False
    return values


def assign(target: Array, values: Array) -> None:
    """`target[...] = values`, rounded as by `convert`, which NumPy's own types need no help for."""
    target[...] = values if target.dtype.isbuiltin == 1 else convert(values, target.dtype)


@cache
def _every_value(dtype: np.dtype[Any]) -> Array:
    """Those of a narrow float type in fp32, by their bits. `astype` takes up to 8 times as long."""
    codes = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):  # some are signalling NaNs
        return codes.view(dtype).astype(_FP32)


def _convert_fields(values: Array, dtype: np.dtype[Any]) -> Array:
    """To or from mxint8, or from block-scaled values: to numbers, or field by field."""
    if values.dtype == MXINT8.numpy:
        return convert(np.asarray(values.view(np.int8) / 64), dtype)
    if dtype == MXINT8.numpy:
        steps = np.nan_to_num(convert(values, MXINT8.precise)).clip(-2, 127 / 64) * 64
        return np.asarray(np.rint(steps), np.int8).view(dtype)
    if not dtype.names:
        wide = MXINT8.precise
        scaled = convert(values["value"], wide) * convert(values["scale"], wide)
        return convert(np.asarray(scaled), dtype)
    converted = np.empty(values.shape, dtype)
    for name in dtype.names:
        converted[name] = convert(values[name], dtype[name])
    return converted


def _round_to_odd(values: Array) -> Array:
    """fp64 cut to fp32, the last bit set if anything was cut: it rounds on as `values` would."""
    nearest = values.astype(np.float32)
    bits = nearest.view(np.uint32)
    inexact = nearest != values
    bits -= np.abs(nearest) > np.abs(values)
    bits |= inexact
    return nearest
