"""TOSA's number formats, and how NumPy holds and rounds to them."""

from functools import cached_property
from importlib import import_module
from typing import Any, Literal

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Kind = Literal["bool", "int", "float", "shape"]


class DType:
    """A number format. There is one instance of each, so compare them with `is`."""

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
    def _finfo(self) -> Any:
        return self._library.finfo(self.numpy)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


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

DTypeLike = DType | str | type | np.dtype[Any]


def as_dtype(dtype: DTypeLike) -> DType:
    """The type meant by a name such as "fp32", or by a NumPy type. Raises ValueError for none."""
    if isinstance(dtype, DType):
        return dtype
    name = dtype.lower() if isinstance(dtype, str) else np.dtype(dtype).name
    if name in DTYPES:
        return DTYPES[name]
    for known in DTYPES.values():
        if known.storage == name and known.bits % 8 == 0 and name != "int64":
            return known
    raise ValueError(f"TOSA has no type {name}; it has {', '.join(DTYPES)}")


def convert(values: Array, dtype: np.dtype[Any]) -> Array:
    """`values` in another storage type. Floats are rounded once, to nearest with ties to even."""
    if values.dtype == dtype:
        return values
    if dtype.isbuiltin == 2 and values.dtype != np.float32:
        # ml_dtypes converts through fp32, and that would round twice.
        values = _round_to_odd(values.astype(np.float64, copy=False))
    return values.astype(dtype)


def _round_to_odd(values: Array) -> Array:
    """fp64 cut to fp32, the last bit set if anything was cut: it rounds on as `values` would."""
    nearest = values.astype(np.float32)
    bits = nearest.view(np.uint32)
    inexact = nearest != values
    bits -= np.abs(nearest) > np.abs(values)
    bits |= inexact
    return nearest
