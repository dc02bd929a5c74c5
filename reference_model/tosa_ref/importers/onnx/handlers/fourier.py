"""DFT and STFT, as products with a constant matrix: TOSA's FFTs take only powers of two."""

from typing import Any

import numpy as np

from tosa_ref.builder import Value
from tosa_ref.builder.arguments import axis_of, integer
from tosa_ref.builder.lowerings.steps import as_type, move_axis, widened
from tosa_ref.dtypes import Array
from tosa_ref.importers.onnx.node import Node, handles, require

_LONGEST = 4096  # its matrix takes up to 256 MB


def _transformed(x: Value, length: int, onesided: int, inverse: int = 0) -> Value:
    """`x` is [..., samples, 1 or 2]: real or complex. Samples past `length` are left out."""
    require(0 < length <= _LONGEST, "is supported for lengths up to {}, not {}", _LONGEST, length)
    g, half = x.builder, length // 2 + 1
    x = g.slice(x, 0, half if onesided and inverse else length, -2)
    *batch, samples, parts = x.shape
    basis = np.eye(samples)
    if onesided and inverse:
        responses = np.stack([np.fft.irfft(basis * unit, length) for unit in (1, 1j)], axis=1)
        matrix = responses[..., None]
    else:
        spectra = (np.fft.ifft if inverse else np.fft.fft)(basis, length)
        spectra = spectra[:, :half] if onesided else spectra
        responses = np.stack([spectra, spectra * 1j], axis=1)
        matrix = np.stack([responses.real, responses.imag], axis=-1)
    y = g.reshape(x, (-1, samples * parts)) @ matrix[:, :parts].reshape(samples * parts, -1)
    return g.reshape(y, (*batch, *matrix.shape[2:]))


@handles("DFT", constants=[1, 2])
def _dft(
    n: Node, x: Value, length: Any = None, axis: Any = None, *, inverse: int, onesided: int
) -> Value:
    axis = axis_of(-2 if axis is None else axis, x.rank)
    usual = 2 * (x.shape[axis] - 1) if onesided and inverse else x.shape[axis]
    length = usual if length is None else integer("dft_length", length)
    y = _transformed(move_axis(widened(x), axis, -2), length, onesided, inverse)
    return as_type(move_axis(y, -2, axis), x.dtype)


@handles("STFT", constants=[1, 3])
def _stft(
    n: Node,
    signal: Value,
    step: Array,
    window: Value | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int,
) -> Value:
    g, x = n.g, widened(signal)
    x = g.reshape(x, (0, 0, 1)) if x.rank == 2 else x  # PyTorch leaves that axis out
    usual = x.shape[1] if window is None else window.shape[0]
    length = usual if frame_length is None else integer("frame_length", frame_length)
    starts = np.arange(0, x.shape[1] - length + 1, integer("frame_step", step))
    frames = g.gather(x, starts[:, None] + np.arange(length), axis=1)
    if window is not None:
        frames *= g.reshape(widened(window), (length, 1))
    return as_type(_transformed(frames, length, onesided), signal.dtype)
