"""Pooling and its gradients, as XLA's windowed reductions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.emit.padding import fitted
from eddyflow.compiler.backends.xla.nodes import call
from eddyflow.compiler.backends.xla.rules.registry import rule
from eddyflow.compiler.ir import maps
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import Shape, Value, is_static
from eddyflow.compiler.lower.rules.pooling import window_and_tensors
from eddyflow.compiler.lower.rules.windows import Windows, channels_last, in_data_format, input_shape
from eddyflow.graph import Operation

_Pool = Callable[[jax.Array], jax.Array]


def _reducer(attrs: Mapping[str, Any], shape: Shape, dtype: np.dtype) -> tuple[Callable[..., jax.Array], Shape]:
    """`lax.reduce_window` for these windows, and the shape of its result."""
    if not is_static(shape[1:]) or dtype.kind != "f":
        raise NotNative("the size of the image is not fixed")
    where = Windows(attrs, shape)
    if 0 in (*where.outer, *shape):
        raise NotNative("it is empty")
    strides = (1, *(axis.stride for axis in where.axes), 1)
    reduce = partial(
        lax.reduce_window, window_dimensions=(1, *where.taps, 1), window_strides=strides, padding=where.margins
    )
    return reduce, (*where.outer, shape[-1])


def _maxima(reduce: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
    return reduce(x, -np.inf, lax.max)


def _means(reduce: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
    """Padding does not count."""
    return reduce(x, 0.0, lax.add) / reduce(jnp.ones((1, *x.shape[1:-1], 1), x.dtype), 0.0, lax.add)


def _pulled_back(pool: _Pool, x: jax.Array, grad: jax.Array) -> jax.Array:
    pooled, pull_back = jax.vjp(pool, x)
    return pull_back(fitted(grad, pooled.shape))[0]


def _pool(combine: Callable[..., jax.Array], op: Operation, *inputs: Value) -> Value:
    attrs, (x,) = window_and_tensors(op, inputs)
    reduce, shape = _reducer(attrs, x.shape, x.dtype)
    return in_data_format(attrs, call(partial(combine, reduce), [x], (x.dtype, shape))[0])


rule("MaxPool MaxPoolV2 MaxPool3D")(partial(_pool, _maxima))
rule("AvgPool AvgPool3D")(partial(_pool, _means))


@rule("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def _max_pool_gradient(op: Operation, *inputs: Value) -> Value:
    attrs, (x, _, grad) = window_and_tensors(op, inputs)
    reduce, shape = _reducer(attrs, x.shape, x.dtype)
    gradient = partial(_pulled_back, partial(_maxima, reduce))
    return in_data_format(attrs, call(gradient, [x, maps.same_shape(grad, shape)], (x.dtype, x.shape))[0])


@rule("AvgPoolGrad AvgPool3DGrad")
def _average_pool_gradient(op: Operation, sizes: Value, grad: Value) -> Value:
    wanted = input_shape(op.attrs, sizes)
    reduce, shape = _reducer(op.attrs, wanted, grad.dtype)

    def gradient(pooled: jax.Array) -> jax.Array:
        return _pulled_back(partial(_means, reduce), jnp.zeros((len(pooled), *wanted[1:]), pooled.dtype), pooled)

    grad = maps.same_shape(channels_last(op.attrs, grad), shape)
    return in_data_format(op.attrs, call(gradient, [grad], (grad.dtype, wanted))[0])
