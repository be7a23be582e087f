"""The spectra that audio models start with. A real Fourier transform is a pair of matrix products."""

from __future__ import annotations

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, as_size, constant
from eddyflow.exporting.onnx.rules.registry import known, known_sizes, rule
from eddyflow.graph import Operation
from eddyflow.ops.media.audio import mel_matrices


def real_transform(x: Array, length: int) -> tuple[Array, Array]:
    """The real and imaginary parts, for a signal that is cut or padded to `length`."""
    x = x[..., :length]
    samples = x.dims[-1] or length
    x = xp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, samples - x.size_at(-1))])
    angles = -2 * np.pi / length * np.outer(np.arange(samples), np.arange(length // 2 + 1))
    rows, sizes = x.reshape([-1, samples]), [*x.shape[:-1], length // 2 + 1]
    real, imaginary = (xp.matmul(rows, constant(wave(angles), x.dtype)).reshape(sizes) for wave in (np.cos, np.sin))
    return real, imaginary


@rule("AudioSpectrogram")
def _spectrogram(op: Operation, audio: Array) -> Array:
    window, stride = op.attrs["window_size"], op.attrs["stride"]
    ticks = np.arange(window)
    frames = as_size(xp.maximum((audio.size_at(0) - window) // stride + 1, 0))
    pieces = xp.take(xp.transpose(audio), xp.arange(frames)[:, None] * stride + ticks, 1)
    hann = constant(0.5 - 0.5 * np.cos(2 * np.pi * ticks / window), audio.dtype)
    real, imaginary = real_transform(pieces * hann, 2 ** (window - 1).bit_length())
    power = real * real + imaginary * imaginary
    return power if op.attrs["magnitude_squared"] else xp.sqrt(power)


@rule("Mfcc")
def _mfcc(op: Operation, power: Array, rate: Array) -> Array:
    names = ("lower_frequency_limit", "upper_frequency_limit", "filterbank_channel_count", "dct_coefficient_count")
    (bins,) = known_sizes(power.dims[-1:], "the number of its frequencies")
    matrices = mel_matrices(bins, int(known(rate, "its sample rate")), *(op.attrs[name] for name in names))
    filters, cosines = (constant(matrix, power.dtype) for matrix in matrices)
    return xp.matmul(xp.log(xp.maximum(xp.matmul(xp.sqrt(power), filters), 1e-12)), cosines)
