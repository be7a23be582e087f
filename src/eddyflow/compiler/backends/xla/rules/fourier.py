"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp

from eddyflow.compiler.backends.xla.nodes import call
from eddyflow.compiler.backends.xla.rules.registry import rule
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import Value, is_static
from eddyflow.compiler.lower.registry import known_entries, result_dtype
from eddyflow.graph import Operation

_TRANSFORMS = {"FFT": jnp.fft.fftn, "IFFT": jnp.fft.ifftn, "RFFT": jnp.fft.rfftn, "IRFFT": jnp.fft.irfftn}


def _transform(kind: str, count: int, op: Operation, x: Value, *given: Value) -> Sequence[Value]:
    sizes = x.shape[-count:]
    if x.rank < count or not is_static(sizes):
        raise NotNative("the sizes are not fixed")
    lengths = known_entries(given[0]) if given else list(sizes)
    if len(lengths) != count or min(*sizes, *lengths) < 1 or 0 in x.shape:
        raise NotNative("it is empty")
    halved = [*lengths[:-1], lengths[-1] // 2 + 1]
    if any(size < needed for size, needed in zip(sizes, halved if kind == "IRFFT" else lengths)):
        raise InvalidShapes("the input is too short")
    shape = (*x.shape[:-count], *(halved if kind == "RFFT" else lengths))
    return call(partial(_TRANSFORMS[kind], s=lengths, axes=tuple(range(-count, 0))), [x], (result_dtype(op), shape))


for _kind in _TRANSFORMS:
    for _count, _suffix in enumerate(("", "2D", "3D"), 1):
        rule(_kind + _suffix)(partial(_transform, _kind, _count))
