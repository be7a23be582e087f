"""Fourier and cosine transforms."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.build import apply
from eddyflow.ops.numerical.fft import padded_to
from eddyflow.ops.sizes import from_the_front


def fft(input: TensorInput, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of a complex tensor over its last axis."""
    return raw.FFT(input, name=name)


def ifft(input: TensorInput, name: str | None = None) -> Tensor:
    """The inverse discrete Fourier transform of a complex tensor over its last axis."""
    return raw.IFFT(input, name=name)


def fft2d(input: TensorInput, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of a complex tensor over its last two axes."""
    return raw.FFT2D(input, name=name)


def ifft2d(input: TensorInput, name: str | None = None) -> Tensor:
    """The inverse discrete Fourier transform of a complex tensor over its last two axes."""
    return raw.IFFT2D(input, name=name)


def fft3d(input: TensorInput, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of a complex tensor over its last three axes."""
    return raw.FFT3D(input, name=name)


def ifft3d(input: TensorInput, name: str | None = None) -> Tensor:
    """The inverse discrete Fourier transform of a complex tensor over its last three axes."""
    return raw.IFFT3D(input, name=name)


def _real_transform(
    op_type: str, rank: int, input_tensor: TensorInput, fft_length: TensorInput | None, name: str | None
) -> Tensor:
    inverse = op_type.startswith("I")
    with name_scope(name, op_type.lower(), [input_tensor, fft_length]) as scope:
        x = convert(input_tensor, dtypes.complex64 if inverse else dtypes.float32)
        x.shape.with_rank_at_least(rank)
        if fft_length is None:
            *outer, last = (shape_of(x)[axis] for axis in range(-rank, 0))
            return apply(op_type, x, [*outer, raw.Maximum(2 * (last - 1), 0) if inverse else last], name=scope)
        lengths = convert(fft_length, dtypes.int32)
        needed = raw.ConcatV2([lengths[:-1], lengths[-1:] // 2 + 1], 0) if inverse else lengths
        result = apply(op_type, padded_to(x, needed), lengths, name=scope)
        result.set_shape(x.dims and x.dims[:-rank] + (None,) * rank)
        return result


def rfft(input_tensor: TensorInput, fft_length: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The Fourier transform of a real tensor over its last axis, without the redundant half."""
    return _real_transform("RFFT", 1, input_tensor, fft_length, name)


def rfft2d(input_tensor: TensorInput, fft_length: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The Fourier transform of a real tensor over its last two axes, without the redundant half."""
    return _real_transform("RFFT2D", 2, input_tensor, fft_length, name)


def rfft3d(input_tensor: TensorInput, fft_length: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The Fourier transform of a real tensor over its last three axes, without the redundant half."""
    return _real_transform("RFFT3D", 3, input_tensor, fft_length, name)


def irfft(input_tensor: TensorInput, fft_length: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The real tensor whose `rfft` is given."""
    return _real_transform("IRFFT", 1, input_tensor, fft_length, name)


def irfft2d(input_tensor: TensorInput, fft_length: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The real tensor whose `rfft2d` is given."""
    return _real_transform("IRFFT2D", 2, input_tensor, fft_length, name)


def irfft3d(input_tensor: TensorInput, fft_length: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The real tensor whose `rfft3d` is given."""
    return _real_transform("IRFFT3D", 3, input_tensor, fft_length, name)


def _rolled_by_half(x: Any, axes: Any, sign: int) -> Tensor:
    x = convert(x)
    axes = raw.Range(0, raw.Rank(x), 1) if axes is None else from_the_front(raw.Reshape(axes, [-1]), raw.Rank(x))
    return raw.Roll(x, sign * (raw.GatherV2(shape_of(x), axes, 0) // 2), axes)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """A spectrum rolled so that the zero frequency lies in the middle."""
    with name_scope(name, "fftshift", [x]):
        return _rolled_by_half(x, axes, 1)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """A centred spectrum rolled back, so that the zero frequency comes first."""
    with name_scope(name, "ifftshift", [x]):
        return _rolled_by_half(x, axes, -1)


def dct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The discrete cosine transform of the last axis, scaled as SciPy's is."""
    if axis != -1:
        raise NotImplementedError(f"axis must be -1, not {axis}")
    if type not in (1, 2, 3) or norm not in (None, "ortho") or (type == 1 and norm) or (n is not None and n < 1):
        raise ValueError(f"There is no cosine transform with type={type}, n={n} and norm={norm}")
    with name_scope(name, "dct", [input]):
        x = convert(input, dtypes.float32)
        if n is not None:
            x = padded_to(x[..., :n], convert([n]))
        if type == 1:
            return raw.Real(rfft(raw.ConcatV2([x, x[..., -2:0:-1]], -1)))
        count = shape_of(x)[-1]
        size = cast(count, dtypes.float32)
        bins = raw.Range(0.0, size, 1.0)
        twiddle = 2 * raw.Exp(raw.Complex(0.0, bins * (-0.5 * math.pi) / size))
        if type == 2:
            result = raw.Real(rfft(x, [2 * count])[..., :count] * twiddle)
            return result * raw.Rsqrt(raw.SelectV2(bins > 0, 2.0, 4.0) * size) if norm else result
        x = x * raw.Sqrt(raw.SelectV2(bins > 0, 0.5, 1.0) * size) if norm else x * size
        return irfft(cast(x, dtypes.complex64) * raw.Conj(twiddle), [2 * count])[..., :count]


def idct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The inverse of the discrete cosine transform of the given type, along the last axis."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name or "idct")
