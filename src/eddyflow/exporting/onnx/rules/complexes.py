"""Complex numbers, which ONNX Runtime lacks, as a last axis that holds the real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, cast, constant
from eddyflow.exporting.onnx.rules.registry import RULES, known, known_sizes
from eddyflow.exporting.onnx.rules.spectra import real_transform
from eddyflow.graph import Operation

# These work on each part alone, or on the shape.
_LINEAR = set(
    """Add AddV2 AddN Sub Neg Sum Mean StridedSlice Slice Reshape ExpandDims Squeeze Transpose Pad ConcatV2 Pack Tile
    ReverseV2 GatherV2 ZerosLike BroadcastTo""".split()
)


def as_parts(value: np.ndarray) -> np.ndarray:
    return np.stack([value.real, value.imag], -1)


def _times(a: Array, b: Array, multiply: Callable[[Array, Array], Array] = Array.__mul__) -> Array:
    real = multiply(a[..., 0], b[..., 0]) - multiply(a[..., 1], b[..., 1])
    return xp.stack([real, multiply(a[..., 0], b[..., 1]) + multiply(a[..., 1], b[..., 0])], -1)


def _conjugate(z: Array) -> Array:
    return z * constant([1, -1], z.dtype)


def _waves(rows: int, columns: int, length: int, dtype: np.dtype, scale: float | np.ndarray = 1) -> Array:
    """Part of the matrix of a Fourier transform. A negative `length` gives the inverse's."""
    return constant(
        as_parts(scale * np.exp(-2j * np.pi / length * np.outer(np.arange(rows), np.arange(columns)))), dtype
    )


def _transformed(z: Array, waves: Array) -> Array:
    return _times(z[..., None, :, :], waves, xp.matmul)[..., 0, :, :]


def _transform(z: Array, is_inverse: bool) -> Array:
    (length,) = known_sizes(z.dims[-2:-1], "the length of its signal")
    if is_inverse:
        return _transformed(z, _waves(length, length, -length, z.dtype, 1 / length))
    return _transformed(z, _waves(length, length, length, z.dtype))


def _inverse_real_transform(z: Array, size: Array) -> Array:
    length = int(known(size, "fft_length").item())
    z = z[..., : length // 2 + 1, :]
    (bins,) = known_sizes(z.dims[-2:-1], "the number of its frequencies")
    copies = np.where(2 * np.arange(bins) % length == 0, 1, 2)[:, None]  # Most bins have a mirror image.
    return _transformed(z, _waves(bins, length, -length, z.dtype, copies / length))[..., 0]


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Complex": lambda real, imaginary: xp.stack([real + xp.zeros_like(imaginary), imaginary + xp.zeros_like(real)], -1),
    "Real": lambda z: z[..., 0],
    "Imag": lambda z: z[..., 1],
    "Conj": _conjugate,
    "ComplexAbs": lambda z: xp.sqrt(xp.sum(z * z, -1)),
    "Angle": lambda z: RULES["Atan2"](None, z[..., 1], z[..., 0]),
    "Mul": _times,
    "RealDiv": lambda a, b: _times(a, _conjugate(b)) / xp.sum(b * b, -1, keepdims=True),
    "Exp": lambda z: xp.exp(z[..., :1]) * xp.stack([xp.cos(z[..., 1]), xp.sin(z[..., 1])], -1),
    "FFT": lambda z: _transform(z, is_inverse=False),
    "IFFT": lambda z: _transform(z, is_inverse=True),
    "RFFT": lambda x, size: xp.stack(real_transform(x, int(known(size, "fft_length").item())), -1),
    "IRFFT": _inverse_real_transform,
}


def involves_complex(op: Operation) -> bool:
    return any(tensor.dtype.is_complex for tensor in (*op.inputs, *op.outputs))


def has_complex_rule(op: Operation) -> bool:
    return op.type in _FUNCTIONS or op.type in _LINEAR or op.type == "Cast" or op.definition.shape_only


def expand_complex(op: Operation, inputs: Sequence[Array]) -> Any:
    """The results of an op with a complex input or output."""
    if op.type in _FUNCTIONS:
        return _FUNCTIONS[op.type](*inputs)

    def part(which: int) -> list[Array]:
        return [x[..., which] if tensor.dtype.is_complex else x for x, tensor in zip(inputs, op.inputs)]

    if not op.outputs[0].dtype.is_complex:
        return RULES[op.type](op, *part(0))
    if op.type == "Cast":
        x = cast(inputs[0], op.outputs[0].dtype.real_dtype.numpy)
        return x if op.inputs[0].dtype.is_complex else xp.stack([x, xp.zeros_like(x)], -1)
    return xp.stack([RULES[op.type](op, *part(which)) for which in (0, 1)], -1)
