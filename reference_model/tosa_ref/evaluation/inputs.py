"""From the arrays that a user has to the values that a graph's inputs take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosa_ref.block_scaled import has_whole_blocks, is_block_scaled, join, scaled_down
from tosa_ref.dtypes import (
    BF16,
    BLOCK_SIZE,
    BOOL,
    FP8E5M2,
    FP8UE8M0,
    INT4,
    MXINT8,
    Array,
    DType,
    convert,
)
from tosa_ref.errors import InputError, brackets, listing
from tosa_ref.graph import Shape, Tensor

Inputs = Sequence[Any] | Mapping[str, Any]

_VIEW_FIRST = "Use .view(...) to get the type that they were saved from, and convert that."


def describe_inputs(inputs: Sequence[Tensor], role: str = "input") -> str:
    shown = [f"{tensor.name!r} {tensor.type}" for tensor in inputs[:16]]
    more = f" and {len(inputs) - 16} more" if len(inputs) > 16 else ""
    verb = "takes" if role == "input" else "gives"
    return f"The graph {verb} {', '.join(shown) or f'no {role}s'}{more}."


def by_name(inputs: Sequence[Tensor], given: Inputs) -> dict[str, Any]:
    """Whatever was given for each input, in the graph's order."""
    names = [tensor.name for tensor in inputs]
    if not isinstance(given, Mapping):
        if isinstance(given, str) or not isinstance(given, Sequence):
            raise InputError("inputs go in a list, or in a dict by name: write [x] for one array")
        if len(given) > len(names):
            raise InputError(f"{len(given)} inputs are too many. {describe_inputs(inputs)}")
        given = dict(zip(names, given, strict=False))
    elif unknown := sorted(map(str, given.keys() - set(names))):
        raise InputError(f"there is no input {listing(unknown)}. {describe_inputs(inputs)}")
    if missing := [name for name in names if name not in given]:
        message = f"nothing was given for {listing(missing)}. {describe_inputs(inputs)}"
        raise InputError(message, tensor=missing[0])
    return {name: given[name] for name in names}


def as_array(name: str, value: Any) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        message = f"what was given for {name!r} is not an array: {error}"
        raise InputError(message, tensor=name) from None


def fitted_shape(tensor: Tensor, shape: Shape, source: str) -> Shape:
    """The shape that an array of `shape` takes as `tensor`. Only sizes of 1 may come and go."""
    if tensor.admits(shape) and not (0 in shape and tensor.is_dynamic):
        return shape
    if not tensor.is_dynamic and _squeezed(shape) == _squeezed(tensor.shape):
        return tensor.shape
    needs = f"input {tensor.name!r} needs shape {brackets(tensor.shape)}"
    message = f"{needs}, but {source} has {brackets(shape)}.{_layout_hint(tensor.shape, shape)}"
    raise InputError(message, tensor=tensor.name)


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _layout_hint(needed: Shape, given: Shape) -> str:
    for layout, perms in ("NCHW", (0, 2, 3, 1)), ("NHWC", (0, 3, 1, 2)):
        if len(given) == 4 and tuple(given[axis] for axis in perms) == needed:
            return f" Is it {layout}? Transpose it with ({','.join(map(str, perms))})."
    return ""


def fitted_values(values: Array, tensor: Tensor, source: str, unsigned: bool = False) -> Array:
    """`values` in the storage type of `tensor`, if that loses nothing but a float's last bits."""
    dtype = tensor.dtype
    values = values.astype(values.dtype.newbyteorder("="), order="C", copy=False)
    try:
        if dtype is BOOL and values.dtype == bool:
            return np.asarray(values.view(np.uint8) != 0)
        if dtype.is_float:
            return _floats(values, dtype)
        if dtype.element and not has_whole_blocks(values.shape):
            raise ValueError(f"the shape {brackets(values.shape)}, not whole blocks of 32.")
        if dtype.element:
            return _blocks(values, dtype.element)
        if dtype is INT4 and values.dtype == "V1":  # as `np.save` writes ml_dtypes' int4
            _check_codes(values, INT4)
            values = np.asarray(values.view(np.int8) << 4 >> 4)
        elif values.dtype.name == "int4":
            values = values.astype(np.int8)
        if dtype is not BOOL and values.dtype.kind in "iu":
            return _integers(values, dtype, unsigned)
        raise ValueError(_other_type(values, dtype))
    except ValueError as error:
        message = f"{tensor.name!r} needs {dtype}, but {source} has {error}"
        raise InputError(message, tensor=tensor.name) from None


def _integers(values: Array, dtype: DType, unsigned: bool) -> Array:
    if values.size and not (values.dtype == dtype.numpy and dtype.bits == 8 * values.itemsize):
        # Where the graph reads unsigned data, negative values can only be meant as its raw bits.
        low, high = (0, 2 * dtype.max + 1) if unsigned else (dtype.min, dtype.max)
        if unsigned and values.min() < 0:
            low, high = dtype.min, dtype.max
        if int(values.min()) < low or int(values.max()) > high:
            outside = (values < low) | (values > high)
            raise ValueError(f"{_first(values, outside)}, outside {low}..{high}.")
    return convert(values, dtype.numpy)


def _check_codes(raw: Array, dtype: DType) -> None:
    """Raw bytes do not say their type, but some cannot be of this one."""
    if dtype in (FP8E5M2, MXINT8):  # NumPy and Arm's tools write these in other ways
        raise ValueError(f"raw bytes (V1) of another type, such as fp8e4m3. {_VIEW_FIRST}")
    codes = raw.view(np.uint8)
    if dtype.bits < 8 and (wrong := codes >> dtype.bits != 0).any():
        raise ValueError(f"the raw byte {_first(codes, wrong)}, which is of a wider type.")


def _floats(values: Array, dtype: DType) -> Array:
    if values.dtype == dtype.numpy:
        return values
    if is_raw_encoding(values, dtype):
        if values.dtype == "V1":
            _check_codes(values, dtype)
        return values.view(dtype.numpy)
    if "float" not in values.dtype.name or values.itemsize <= dtype.size:
        raise ValueError(_other_type(values, dtype))
    with np.errstate(all="ignore"):
        rounded = convert(values, dtype.numpy)
        numbers = convert(rounded, values.dtype) if dtype is MXINT8 else rounded
        lost = ~np.isnan(values) & ~np.isfinite(numbers) & (numbers != values)
        if dtype.saturates:  # there is no infinity or NaN to show it
            lost = ~((dtype.normal_lowest <= values) & (values <= dtype.normal_max))
    if lost.any():
        raise ValueError(f"{_first(values, lost)}, beyond the largest, {dtype.normal_max:g}.")
    return rounded


def _blocks(values: Array, element: DType) -> Array:
    """From values with their scales, or from plain floats as CAST would make them."""
    if not is_block_scaled(values):
        if "float" not in values.dtype.name or values.itemsize < 2:
            raise ValueError(f"{values.dtype}, and no scales.")
        with np.errstate(all="ignore"):
            data, scales = scaled_down(values, element)
            return join(convert(data, element.numpy), convert(scales, FP8UE8M0.numpy))
    scales = _floats(values["scale"], FP8UE8M0)
    joined = join(_floats(values["value"], element), scales[..., ::BLOCK_SIZE])
    if (differs := joined["scale"].view(np.uint8) != scales.view(np.uint8)).any():
        raise ValueError(f"the scale {_first(scales, differs)}, unlike the rest of its block.")
    return joined


def is_raw_encoding(values: Array, dtype: DType) -> bool:
    """Whether `values` holds the bits of a type that NumPy lacks, as Arm's tools write them."""
    if hasattr(np, dtype.storage) or values.itemsize != dtype.numpy.itemsize:
        return False
    if values.dtype == np.uint8:
        return dtype in (FP8E5M2, MXINT8, FP8UE8M0)
    return values.dtype.type is np.void and not values.dtype.names and not dtype.element


def _other_type(values: Array, dtype: DType) -> str:
    return f"{values.dtype}. {_advice(values, dtype)}".rstrip()


def _advice(values: Array, dtype: DType) -> str:
    """How to get `dtype`. Plain `.astype` is offered only where it keeps what the values mean."""
    if values.dtype.type is np.void:
        return "" if values.dtype.names else f"Those are raw bytes. {_VIEW_FIRST}"
    if values.dtype.kind not in "biufV" or dtype is MXINT8:
        return ""
    if dtype is BOOL:
        return "If all but 0 is meant to be true, convert it with `!= 0`."
    if not dtype.is_float and not _are_integers(values, dtype):
        return "Quantise real values first, with the model's scale and zero point: --quantize."
    target = f"{'np' if hasattr(np, dtype.storage) else 'ml_dtypes'}.{dtype.storage}"
    if source := _type_of_bits(values, dtype):
        view = f".view(ml_dtypes.{source.storage})" + f".astype({target})" * (source is not dtype)
        return f"If those are the bits of {source}, use {view}; if numbers, .astype({target})."
    return f"If that is meant, convert it with .astype({target})."


def _type_of_bits(values: Array, dtype: DType) -> DType | None:
    """The float type whose bits these integers may be, as PyTorch saves bf16 and fp8."""
    if not dtype.is_float or values.dtype.kind not in "iu":
        return None
    return BF16 if values.itemsize == 2 else dtype if values.itemsize == dtype.size == 1 else None


def _are_integers(values: Array, dtype: DType) -> bool:
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.float64)
        return bool((np.rint(numbers).clip(dtype.min, dtype.max) == numbers).all())


def _first(values: Array, where: Array) -> str:
    index = np.unravel_index(np.argmax(where), where.shape)
    return f"{values[index].item()} at {brackets(index)}"


def random_values(tensor: Tensor, seed: int) -> Array:
    """Values that depend only on the seed and the tensor, and that most models can take.

    Floats are in -1..1 and narrow integers cover their range. Wider ones are usually indices or
    counts, so they are in 0..7.
    """
    rng, dtype = np.random.default_rng([seed, *tensor.name.encode()]), tensor.dtype
    if dtype is FP8UE8M0:
        return convert(np.asarray(2.0 ** rng.integers(-4, 1, tensor.shape)), dtype.numpy)
    if dtype.is_float or dtype.element:
        values = np.asarray(rng.random(tensor.shape, np.float32) * 2 - 1)
        return _blocks(values, dtype.element) if dtype.element else convert(values, dtype.numpy)
    low, high = (0, 1) if dtype is BOOL else (dtype.min, dtype.max) if dtype.bits <= 16 else (0, 7)
    return np.asarray(rng.integers(low, high, tensor.shape, dtype.numpy, endpoint=True))
