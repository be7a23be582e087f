"""The Philox4x32-10 generator of `ops/sampling/philox.py`. JAX's own cannot start from a 128-bit counter."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from eddyflow.compiler.backends.xla.emit.padding import Array

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_ROUNDS = 10


def _halves(wide: Array) -> tuple[Array, Array]:
    """The low and the high word."""
    wide = jnp.asarray(wide)
    return wide.astype(np.uint32), (wide >> np.uint64(32)).astype(np.uint32)


def blocks(seed: Array, seed2: Array, counters: Array) -> Array:
    """The four words for each counter, on a new last axis."""
    (a, b), (c, d), (key, key2) = _halves(counters), _halves(jnp.broadcast_to(seed2, counters.shape)), _halves(seed)
    for _ in range(_ROUNDS):
        low, high = _halves(a.astype(np.uint64) * _MULTIPLIERS[0])
        low2, high2 = _halves(c.astype(np.uint64) * _MULTIPLIERS[1])
        a, b, c, d = high2 ^ b ^ key, low2, high ^ d ^ key2, low
        key, key2 = key + _KEY_STEPS[0], key2 + _KEY_STEPS[1]
    return jnp.stack([a, b, c, d], -1)
