"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, dtypes, register, shapes, static_dims
from eddyflow.ops.build import apply, cast, raw, shape_of


class Transform(Op):
    def __init__(self, kind: str, rank: int) -> None:
        self.rank, self.suffix = rank, f"{rank}D" if rank > 1 else ""
        self.type, self.inverse, self.axes = kind + self.suffix, kind.startswith("I"), tuple(range(-rank, 0))

    def checked(self, dims: Dims) -> Dims:
        if dims is not None and len(dims) < self.rank:
            raise ValueError(f"Shape {shapes.show(dims)} must have rank at least {self.rank}")
        return dims


class ComplexTransform(Transform):
    signature = "input: Tcomplex -> output: Tcomplex"
    attrs = "Tcomplex: complex = complex64"

    def __init__(self, kind: str, rank: int) -> None:
        super().__init__(kind, rank)
        self.aliases = (f"Batch{self.type}",)

    def shape(self, op: Operation) -> Dims:
        return self.checked(op.inputs[0].dims)

    def kernel(self, op: Operation, x: Value) -> Value:
        return (np.fft.ifftn if self.inverse else np.fft.fftn)(x, axes=self.axes) if x.size else x

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        count = cast(raw.Prod(shape_of(grad)[-self.rank :], 0), grad.dtype)
        return [apply(f"FFT{self.suffix}", grad) / count if self.inverse else apply(f"IFFT{self.suffix}", grad) * count]


class RealTransform(Transform):
    """The spectrum of a real signal is symmetric, so only half of its last axis is kept."""

    def __init__(self, kind: str, rank: int) -> None:
        super().__init__(kind, rank)
        source, result = ("complex64", "float32") if self.inverse else ("float32", "complex64")
        self.signature = f"input: {source}, fft_length: int32 -> output: {result}"

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.inputs[1].dims, (self.rank,))
        dims, lengths = self.checked(op.inputs[0].dims), static_dims(op.inputs[1]) or (None,) * self.rank
        return dims and (*dims[: -self.rank], *(lengths if self.inverse else _halved(lengths)))

    def kernel(self, op: Operation, x: Value, fft_length: Value) -> Value:
        shapes.merge(fft_length.shape, (self.rank,))
        lengths = fft_length.tolist()
        needed, result = (_halved(lengths), lengths) if self.inverse else (lengths, _halved(lengths))
        if not x.size or 0 in lengths:
            return np.zeros((*x.shape[: -self.rank], *result))
        if any(size < wanted for size, wanted in zip(self.checked(x.shape)[-self.rank :], needed)):
            raise ValueError(f"The input's shape {x.shape} is too small for a transform of length {lengths}")
        return (np.fft.irfftn if self.inverse else np.fft.rfftn)(x, lengths, self.axes)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, lengths = op.inputs
        count = cast(raw.Prod(lengths, 0), dtypes.float32)
        if self.inverse:
            bins = raw.Range(0, lengths[-1] // 2 + 1, 1)
            copies = raw.SelectV2(raw.Equal(2 * bins % lengths[-1], 0), 1.0, 2.0)  # Most bins have a mirror image.
            result = apply(f"RFFT{self.suffix}", grad, lengths) * cast(copies / count, x.dtype)
        else:
            result = raw.Real(apply(f"IFFT{self.suffix}", padded_to(grad, lengths))) * count
        return padded_to(result, shape_of(x)), None


def _halved(lengths: Any) -> tuple[Any, ...]:
    return (*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1)


def padded_to(x: Tensor, sizes: Tensor) -> Tensor:
    """`x` with zeros appended to each of its last axes that is shorter than its entry in `sizes`."""
    wanted = raw.Pad(sizes, [[raw.Rank(x) - raw.Size(sizes), 0]])
    missing = raw.Maximum(wanted - shape_of(x), 0)
    if (known := static_dims(missing)) and set(known) == {0}:
        return x
    return raw.Pad(x, raw.Pack([0 * missing, missing], axis=1))


for _rank in (1, 2, 3):
    for _kind in ("FFT", "IFFT"):
        register(ComplexTransform(_kind, _rank))
    for _kind in ("RFFT", "IRFFT"):
        register(RealTransform(_kind, _rank))
