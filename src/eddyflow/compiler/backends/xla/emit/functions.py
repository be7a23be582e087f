"""Each map function of the core IR, and each reduction, in JAX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.emit.padding import Array

_SAME_NAME = """neg real imag floor ceil sqrt exp expm1 log log1p tanh sin cos asin acos atan asinh acosh erf erfc
    lgamma add sub mul div rem min max pow atan2 complex lt le eq ne"""


def _shift_right(x: Array, count: Array) -> Array:
    return (lax.shift_right_arithmetic if x.dtype.kind == "i" else lax.shift_right_logical)(x, count)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(lax, name) for name in _SAME_NAME.split()},
    "abs": jnp.abs,
    "not": lax.bitwise_not,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
    "shl": lax.shift_left,
    "shr": _shift_right,
    "rint": partial(lax.round, rounding_method=lax.RoundingMethod.TO_NEAREST_EVEN),
    "select": jnp.where,
}
# A pass may have made a condition constant after it was built. These carry that on to its check.
_FOLDED: dict[str, Callable[..., np.ndarray]] = {"not": np.invert, "and": np.bitwise_and, "or": np.bitwise_or}


def apply(fn: str, operands: Sequence[Array], dtype: np.dtype) -> Array:
    if fn in _FOLDED and all(isinstance(operand, np.ndarray) for operand in operands):
        return np.asarray(_FOLDED[fn](*operands))
    if fn == "cast":
        return lax.convert_element_type(operands[0], dtype)
    if fn == "bitcast":
        return lax.bitcast_convert_type(operands[0], dtype)
    return FUNCTIONS[fn](*operands)


def reduce(fn: str, x: Array, axes: tuple[int, ...]) -> Array:
    """No axis is empty."""
    if fn in ("argmax", "argmin"):
        narrow = np.int32 if x.shape[axes[0]] < 2**31 else np.int64
        return (lax.argmax if fn == "argmax" else lax.argmin)(x, axes[0], narrow).astype(np.int64)
    reductions = {
        "add": lax.reduce_sum,
        "mul": lax.reduce_prod,
        "max": lax.reduce_max,
        "min": lax.reduce_min,
        "and": lax.reduce_and,
        "or": lax.reduce_or,
    }
    return reductions[fn](x, axes)


def accumulate(fn: str, x: Array, axis: int, reverse: bool) -> Array:
    if fn == "or":
        return lax.associative_scan(lax.bitwise_or, jnp.asarray(x), reverse, axis)
    return {"add": lax.cumsum, "mul": lax.cumprod, "logaddexp": lax.cumlogsumexp}[fn](jnp.asarray(x), axis, reverse)
