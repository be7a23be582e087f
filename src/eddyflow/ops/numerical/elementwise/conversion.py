"""Changes of dtype: casts, and the parts of complex numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Operation, Tensor, Value, errors, register
from eddyflow.ops.build import cast, raw
from eddyflow.ops.numerical.elementwise.family import Elementwise, primitive, scalar

_PART = "input: T -> output: Tout"
_PART_TYPES = "complex = complex64; Tout: floating = float32"


@register
class Cast(Elementwise):
    signature = "x: SrcT -> y: DstT"
    attrs = "Truncate: bool = False"

    def kernel(self, op: Operation, x: Value) -> Value:
        source, wanted = op.attrs["SrcT"], op.attrs["DstT"]
        if source is not wanted and not all(each.kind in "biufc" or each.is_quantized for each in (source, wanted)):
            raise errors.UnimplementedError.of(f"Cast {source.name} to {wanted.name} is not supported")
        if source.is_complex and not wanted.is_complex:
            x = x.real
        if source.kind in "fc" and wanted.is_integer and wanted.size < 4:
            x = x.astype(np.int32)  # Out-of-range values then wrap, on every machine.
        return x.astype(wanted.numpy, copy=False)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        source = op.attrs["SrcT"]
        return [cast(grad, source) if source.kind in "fc" and op.attrs["DstT"].kind in "fc" else None]


def _complex(real: Value, imag: Value) -> Value:
    """Filled in part by part, as `real + 1j * imag` would turn an infinity into NaN."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def _imaginary(grad: Tensor, like: Tensor) -> Tensor:
    return raw.Complex(scalar(0, grad), grad, Tout=like.dtype)


primitive(
    "Complex",
    "real: T, imag: T -> out: Tout",
    "floating = float32; Tout: complex = complex64",
    _complex,
    lambda g, real, imag, z: (raw.Real(g, Tout=real.dtype), raw.Imag(g, Tout=real.dtype)),
)
primitive("Real", _PART, _PART_TYPES, np.real, lambda g, x, y: cast(g, x.dtype))
primitive("Imag", _PART, _PART_TYPES, np.imag, lambda g, x, y: _imaginary(g, x))
primitive("Angle", _PART, _PART_TYPES, np.angle, lambda g, x, y: _imaginary(g, x) / raw.Conj(x))
primitive(
    "ComplexAbs",
    "x: T -> y: Tout",
    _PART_TYPES,
    np.abs,
    lambda g, x, y: raw.DivNoNan(cast(g, x.dtype) * x, cast(y, x.dtype)),
)
primitive("Conj", "input: T -> output: T", "complex = complex64", np.conj, lambda g, x, y: raw.Conj(g))
