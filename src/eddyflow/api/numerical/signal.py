"""Windows, frames, short-time transforms and mel features."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.api.numerical.fourier import dct, irfft, rfft
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope, shapes, static_value
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.linear_algebra.linalg import transposed
from eddyflow.ops.numerical.fft import padded_to
from eddyflow.ops.sizes import from_the_front


def _raised_cosine(level: float, window_length: TensorInput, periodic: TensorInput, dtype: DTypeInput) -> Tensor:
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"The result is floating point, so its dtype cannot be {dtype}")
    length = convert(window_length, dtypes.int32, "window_length")
    # As in TensorFlow, a window of odd length is symmetric even if it is asked to be periodic.
    period = cast(length + cast(periodic, dtypes.int32) * (1 - length % 2) - 1, dtype)
    angles = 2 * math.pi * cast(raw.Range(0, length, 1), dtype) / period
    return raw.SelectV2(length > 1, level - (1 - level) * raw.Cos(angles), 1)


def hann_window(
    window_length: TensorInput,
    periodic: TensorInput = True,
    dtype: DTypeInput = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The Hann window, `0.5 - 0.5 * cos(angle)` over one turn, as `window_length` samples."""
    with name_scope(name, "hann_window", [window_length, periodic]):
        return _raised_cosine(0.5, window_length, periodic, dtype)


def hamming_window(
    window_length: TensorInput,
    periodic: TensorInput = True,
    dtype: DTypeInput = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The Hamming window, `0.54 - 0.46 * cos(angle)` over one turn, as `window_length` samples."""
    with name_scope(name, "hamming_window", [window_length, periodic]):
        return _raised_cosine(0.54, window_length, periodic, dtype)


def _positions(count: Any, length: Any, step: Any) -> Tensor:
    """The place in the signal of each sample of each frame."""
    return raw.ExpandDims(raw.Range(0, count, 1) * step, 1) + raw.Range(0, length, 1)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """Windows of `frame_length` samples, one every `frame_step`, in place of the signal's `axis`."""
    with name_scope(name, "frame", [signal, frame_length, frame_step, pad_value]):
        x = convert(signal, name="signal")
        x.shape.with_rank_at_least(1)
        length, step = (convert(size, dtypes.int32) for size in (frame_length, frame_step))
        size, rank = shape_of(x)[axis], raw.Rank(x)
        count = -(-size // step) if pad_end else raw.Maximum(0, 1 + (size - length) // step)
        padded = x
        if pad_end:
            extra = raw.Maximum(0, length + step * (count - 1) - size)
            after = raw.SelectV2(raw.Equal(raw.Range(0, rank, 1), from_the_front(axis, rank)), extra, 0)
            padded = raw.PadV2(x, raw.Pack([0 * after, after], axis=1), pad_value)
        frames = raw.GatherV2(padded, _positions(count, length, step), axis)
        if x.dims is not None and isinstance(axis, int):
            place = shapes.checked_axis(axis, x.rank)
            frames.set_shape((*x.dims[:place], static_value(count), static_value(length), *x.dims[place + 1 :]))
        return frames


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """One signal from frames that start `frame_step` apart, summed where they overlap."""
    with name_scope(name, "overlap_and_add", [signal, frame_step]):
        x, step = convert(signal, name="signal"), convert(frame_step, name="frame_step")
        x.shape.with_rank_at_least(2)
        if not step.dtype.is_integer:
            raise ValueError(f"frame_step must be an integer, not of type {step.dtype.name}")
        sizes, step = shape_of(x), cast(step, dtypes.int32)
        count, length = sizes[-2], sizes[-1]
        samples = transposed(raw.Reshape(x, [raw.Prod(sizes[:-2], 0), count * length]))
        total = (count - 1) * step + length
        summed = raw.UnsortedSegmentSum(samples, raw.Reshape(_positions(count, length, step), [-1]), total)
        return raw.Reshape(transposed(summed), raw.ConcatV2([sizes[:-2], [total]], 0))


def _fft_length(given: Any, frame_length: Any) -> Tensor:
    """By default, the smallest power of two that holds a frame."""
    if given is not None:
        return convert(given, dtypes.int32, "fft_length")
    powers = convert([2**n for n in range(31)])
    return raw.Min(raw.SelectV2(powers >= frame_length, powers, dtypes.int32.max), 0)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The Fourier transform of each windowed frame of real signals."""
    with name_scope(name, "stft", [signals, frame_length, frame_step]):
        frames = frame(signals, frame_length, frame_step, pad_end)
        if window_fn is not None:
            frames *= window_fn(convert(frame_length), dtype=frames.dtype)
        return rfft(frames, [_fft_length(fft_length, frame_length)])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    """Signals rebuilt from their short-time spectra, by windowing the frames and adding them where they overlap."""
    with name_scope(name, "inverse_stft", [stfts]):
        length = convert(frame_length, dtypes.int32, "frame_length")
        whole = irfft(stfts, [_fft_length(fft_length, length)])
        frames = padded_to(whole[..., :length], raw.Pack([length]))
        frames.set_shape(whole.dims and (*whole.dims[:-1], static_value(length)))
        if window_fn is not None:
            frames *= window_fn(length, dtype=frames.dtype)
        return overlap_and_add(frames, frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window with which `inverse_stft` undoes `stft`."""

    def window(frame_length: Any, dtype: Any) -> Tensor:
        with name_scope(name, "inverse_stft_window_fn", [frame_length]):
            forward = forward_window_fn(frame_length, dtype=dtype)
            phases = raw.Range(0, frame_length, 1) % frame_step
            return forward / raw.GatherV2(raw.UnsortedSegmentSum(raw.Square(forward), phases, frame_step), phases, 0)

    return window


def _mel(hertz: Tensor) -> Tensor:
    return 1127.0 * raw.Log(1.0 + hertz / 700.0)


def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """One triangular filter per column, evenly spaced on the mel scale."""
    if num_mel_bins <= 0 or not as_dtype(dtype).is_floating:
        raise ValueError(f"Cannot make {num_mel_bins} mel bins of type {dtype}")
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= sample_rate / 2:
        raise ValueError(f"The edges {lower_edge_hertz} and {upper_edge_hertz} must rise within 0 to {sample_rate / 2}")
    with name_scope(name, "linear_to_mel_weight_matrix", [num_spectrogram_bins]) as scope:
        low, high, nyquist = (convert(x, dtype) for x in (lower_edge_hertz, upper_edge_hertz, sample_rate / 2))
        mels = raw.ExpandDims(_mel(raw.LinSpace(0, nyquist, num_spectrogram_bins)), 1)
        edges = raw.LinSpace(_mel(low), _mel(high), num_mel_bins + 2)
        left, center, right = edges[:-2], edges[1:-1], edges[2:]
        return raw.Maximum(
            raw.Minimum((mels - left) / (center - left), (right - mels) / (right - center)), 0, name=scope
        )


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """The cepstral coefficients of log mel spectra: a scaled cosine transform of the last axis."""
    with name_scope(name, "mfccs_from_log_mel_spectrograms", [log_mel_spectrograms]):
        x = convert(log_mel_spectrograms, dtypes.float32)
        return dct(x) * raw.Rsqrt(2 * cast(shape_of(x)[-1], dtypes.float32))
