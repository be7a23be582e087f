"""Truncated normal numbers, with all lanes drawing at once. The shared rule takes one lane after another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.emit import philox
from eddyflow.compiler.backends.xla.nodes import call
from eddyflow.compiler.backends.xla.rules.registry import rule
from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import U64, Value, is_static
from eddyflow.compiler.lower.registry import result_dtype, shape_from
from eddyflow.graph import Operation
from eddyflow.ops.sampling.philox import BLOCKS_PER_OUTPUT, words_each


def _normal(words: jax.Array, dtype: np.dtype) -> jax.Array:
    """As `ops.sampling.philox.normal`, for rows of four words."""
    if dtype == np.float64:
        high, low = words[:, 0::2].astype(np.uint64), words[:, 1::2].astype(np.uint64)
        uniform = ((high & 0xFFFFF) << 32 | low).astype(dtype) * 2.0**-52
    else:
        uniform = (words & 0x7FFFFF).astype(dtype) * 2.0**-23
    radius = jnp.sqrt(-2 * jnp.log(jnp.maximum(uniform[:, 0::2], 1e-7)))
    angle = (2 * math.pi * uniform[:, 1::2].astype(np.float64)).astype(dtype)
    return jnp.stack([radius * jnp.sin(angle), radius * jnp.cos(angle)], -1).reshape(uniform.shape)


def _truncated(shape: tuple[int, ...], dtype: np.dtype, state: jax.Array) -> jax.Array:
    count, width = math.prod(shape), 4 // words_each(dtype)
    lanes = -(-count // width)
    starts = state[2] + lax.iota(np.uint64, lanes) * np.uint64(width * BLOCKS_PER_OUTPUT // 4)

    def draw(carry: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        block, filled, result = carry
        for value in _normal(jnp.asarray(philox.blocks(state[0], state[1], starts + block)), dtype).T:
            fits = jnp.abs(value) < 2
            result = jnp.where(fits[:, None] & (filled[:, None] == np.arange(width)), value[:, None], result)
            filled = filled + fits
        return block + 1, filled, result

    start = jnp.uint64(0), jnp.zeros(lanes, np.int32), jnp.zeros((lanes, width), dtype)
    result = lax.while_loop(lambda carry: (carry[1] < width).any(), draw, start)[2]
    return result.reshape(-1)[:count].reshape(shape)


@rule("TruncatedNormal")
def _truncated_normal(op: Operation, state: Value, dims: Value) -> Sequence[Value]:
    shape, dtype = shape_from(dims), result_dtype(op)
    if not is_static(shape) or 0 in shape:
        raise NotNative("its shape is not fixed")
    seed, seed2, offset = views.items(state)
    advanced = views.pack([seed, seed2, offset + math.prod(shape) * BLOCKS_PER_OUTPUT], U64)
    return [advanced, *call(partial(_truncated, shape, dtype), [state], (dtype, shape))]
