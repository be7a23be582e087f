"""WAV files of 16-bit PCM, spectrograms and MFCCs."""

from __future__ import annotations

import io
import struct
import wave
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes
from eddyflow.ops.conversion import single_string

_FULL_SCALE = 32768


def wav_bytes(audio: np.ndarray, sample_rate: int) -> bytes:
    """A file of `audio`, which is [samples, channels] in [-1, 1]."""
    if audio.ndim != 2 or not audio.shape[1] or sample_rate <= 0:
        raise ValueError(f"Expected [samples, channels] and a positive rate, not {audio.shape} and {sample_rate}")
    scaled = audio.astype(np.float64) * _FULL_SCALE
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2")
    stream = io.BytesIO()
    with wave.open(stream, "wb") as file:
        file.setparams((audio.shape[1], 2, sample_rate, len(audio), "NONE", ""))
        file.writeframes(samples.tobytes())
    return stream.getvalue()


@register
class EncodeWav(Op):
    signature = "audio: float32, sample_rate: int32 -> contents: string"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        shapes.with_rank(op.inputs[0].dims, 2)
        return ()

    def kernel(self, op: Operation, audio: Value, sample_rate: Value) -> Value:
        return np.array(wav_bytes(audio, int(sample_rate)), object)


@register
class DecodeWav(Op):
    signature = "contents: string -> audio: float32, sample_rate: int32"
    attrs = "desired_channels: int = -1; desired_samples: int = -1"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [
            tuple(None if op.attrs[key] < 0 else op.attrs[key] for key in ("desired_samples", "desired_channels")),
            (),
        ]

    def kernel(self, op: Operation, contents: Value) -> Any:
        data = single_string(contents)
        try:
            with wave.open(io.BytesIO(data)) as file:
                channels, width, rate, count = file.getparams()[:4]
                if width != 2 or count * channels * width > len(data):
                    raise wave.Error(f"it claims {count} samples of {8 * width} bits in {len(data)} bytes")
                audio = np.frombuffer(file.readframes(count), "<i2").reshape(count, channels)
        except (wave.Error, EOFError, struct.error, RuntimeError, ValueError) as error:
            raise ValueError(f"Not a complete WAV file of 16-bit PCM: {error or 'it ends early'}") from None
        samples, wanted = (found if size is None else size for size, found in zip(self.shapes(op)[0], audio.shape))
        audio = audio[:samples].take(np.arange(wanted), 1, mode="clip")  # Extra channels repeat the last.
        return np.pad(audio, [(0, samples - len(audio)), (0, 0)]) / np.float32(_FULL_SCALE), rate


@register
class AudioSpectrogram(Op):
    signature = "input: float32 -> spectrogram: float32"
    attrs = "window_size: int; stride: int; magnitude_squared: bool = False"
    differentiable = False

    def _dims(self, op: Operation, dims: Dims) -> Dims:
        samples, channels = shapes.with_rank(dims, 2)
        window, stride = op.attrs["window_size"], op.attrs["stride"]
        if window < 2 or stride < 1:
            raise ValueError("window_size must be at least 2, and stride at least 1")
        frames = None if samples is None else max((samples - window) // stride + 1, 0)
        return (channels, frames, 2 ** (window - 1).bit_length() // 2 + 1)

    def shape(self, op: Operation) -> Dims:
        return self._dims(op, op.inputs[0].dims)

    def kernel(self, op: Operation, audio: Value) -> Value:
        _, frames, bins = self._dims(op, audio.shape)
        ticks = np.arange(op.attrs["window_size"])
        hann = 0.5 - 0.5 * np.cos(2 * np.pi * ticks / len(ticks))
        spectrum = np.fft.rfft(audio.T[:, np.arange(frames)[:, None] * op.attrs["stride"] + ticks] * hann, 2 * bins - 2)
        power = spectrum.real**2 + spectrum.imag**2
        return power if op.attrs["magnitude_squared"] else np.sqrt(power)


@lru_cache(16)
def mel_matrices(bins: int, rate: int, low: float, high: float, bands: int, kept: int) -> tuple[Any, Any]:
    """Triangular filters evenly spaced in mel, and the DCT over them."""
    if bins < 2 or rate <= 0 or not 0 <= low < high or not 0 < kept <= bands:
        raise ValueError(
            "Mfcc needs two bins or more, a positive sample rate, 0 <= lower < upper frequency limit, "
            "and no more coefficients than filterbank channels"
        )
    step, index = rate / 2 / (bins - 1), np.arange(bins)
    edges = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2)
    distance = np.abs(np.log1p(index * step / 700)[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    used = (index >= int(1.5 + low / step)) & (index <= int(high / step))
    dct = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(kept)))
    return np.maximum(1 - distance, 0) * used[:, None], dct


@register
class Mfcc(Op):
    signature = "spectrogram: float32, sample_rate: int32 -> output: float32"
    attrs = """upper_frequency_limit: float = 4000.0; lower_frequency_limit: float = 20.0;
        filterbank_channel_count: int = 40; dct_coefficient_count: int = 13"""
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (*shapes.with_rank(op.inputs[0].dims, 3)[:2], op.attrs["dct_coefficient_count"])

    def kernel(self, op: Operation, power: Value, sample_rate: Value) -> Value:
        attrs = op.attrs
        filters, dct = mel_matrices(
            power.shape[-1],
            int(sample_rate),
            attrs["lower_frequency_limit"],
            attrs["upper_frequency_limit"],
            attrs["filterbank_channel_count"],
            attrs["dct_coefficient_count"],
        )
        return np.log(np.maximum(np.sqrt(power, dtype=np.float64) @ filters, 1e-12)) @ dct
