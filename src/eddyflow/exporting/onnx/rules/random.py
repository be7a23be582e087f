"""Random draws. They have the same distributions, but the runtime's own streams."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import F32, F64, I64, Array, Size, as_size, cast, emit, items
from eddyflow.exporting.onnx.control import repeat
from eddyflow.exporting.onnx.rules.registry import plain_rule, result_type, rule
from eddyflow.graph import Operation

_REDRAWS = 10  # Each leaves 4.6% of a truncated normal's entries out of range, so the last few are clipped.


def _draw(op_type: str, sizes: Sequence[Size], dtype: np.dtype) -> Array:
    like = xp.zeros(sizes, F64 if dtype == F64 else F32)
    return cast(emit(op_type, [like], like.dtype, like.dims, dtype=np_dtype_to_tensor_dtype(like.dtype)), dtype)


@rule("RandomUniform RandomStandardNormal")
def _plain(op: Operation, shape: Array) -> Array:
    op_type = "RandomUniformLike" if op.type == "RandomUniform" else "RandomNormalLike"
    return _draw(op_type, items(shape), result_type(op))


@plain_rule("RandomUniformInt")
def _integers(shape: Array, low: Array, high: Array) -> Array:
    steps = _draw("RandomUniformLike", items(shape), F64) * (cast(high, F64) - cast(low, F64))
    return xp.minimum(low + cast(steps, low.dtype), high - 1)


@rule("TruncatedNormal")
def _truncated(op: Operation, shape: Array) -> Array:
    def draw() -> Array:
        return _draw("RandomNormalLike", items(shape), result_type(op))

    return xp.clip(repeat(_REDRAWS, lambda _, x: [xp.where(abs(x) < 2, x, draw())], draw())[0], -2, 2)


@plain_rule("RandomShuffle")
def _shuffle(x: Array) -> Array:
    if not x.ndim:
        return x
    return xp.take(x, xp.top_k(_draw("RandomUniformLike", x.shape[:1], F64), x.size_at(0))[1], 0)


@plain_rule("Multinomial")
def _categories(logits: Array, count: Array) -> Array:
    weights = xp.exp(cast(logits - xp.max(logits, 1, keepdims=True), F64))
    bounds = xp.cumsum(weights, 1)
    draws = _draw("RandomUniformLike", [logits.size_at(0), as_size(count)], F64) * bounds[:, -1:]
    return xp.minimum(xp.sum(bounds[:, None] <= draws[..., None], -1, I64), logits.size_at(1) - 1)
