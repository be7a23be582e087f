"""Activations, softmax, biases and dropout."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from eddyflow.api.array.arrays import concat, identity, transpose
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical.math import equal
from eddyflow.api.numerical.random import random_uniform
from eddyflow.api.numerical.reductions import reduce_sum
from eddyflow.graph import Tensor, TensorLike, TensorShape, dtypes, errors, name_scope, shapes, static_value
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.build import apply, dtype_of
from eddyflow.ops.overrides import overridable
from eddyflow.ops.sizes import last_exchanged_with


def relu(features: TensorInput, name: str | None = None) -> Tensor:
    """`max(x, 0)` of each element `x`."""
    return raw.Relu(features, name=name)


def relu6(features: TensorInput, name: str | None = None) -> Tensor:
    """`min(max(x, 0), 6)` of each element `x`."""
    return raw.Relu6(features, name=name)


def elu(features: TensorInput, name: str | None = None) -> Tensor:
    """Each element `x` if it is positive, and otherwise `exp(x) - 1`."""
    return raw.Elu(features, name=name)


def selu(features: TensorInput, name: str | None = None) -> Tensor:
    """The ELU with the two fixed scales that keep activations near mean zero and variance one."""
    return raw.Selu(features, name=name)


def softplus(features: TensorInput, name: str | None = None) -> Tensor:
    """`log(1 + exp(x))` of each element `x`."""
    return raw.Softplus(features, name=name)


def softsign(features: TensorInput, name: str | None = None) -> Tensor:
    """`x / (1 + abs(x))` of each element `x`."""
    return raw.Softsign(features, name=name)


@overridable
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """Each element `x` if it is positive, and otherwise `alpha * x`."""
    with name_scope(name, "LeakyRelu", [features, alpha]) as scope:
        features = convert(features, name="features")
        if features.dtype.is_integer:
            features = cast(features, dtypes.float32)
        if dtype_of(alpha) is None and np.ndim(alpha) == 0:
            return raw.LeakyRelu(features, alpha=alpha, name=scope)
        return raw.Maximum(features * alpha, features, name=scope)


def crelu(features: Any, name: str | None = None, axis: int = -1) -> Tensor:
    """The ReLU of `features` and the ReLU of their negation, joined along `axis`."""
    with name_scope(name, "CRelu", [features]) as scope:
        features = convert(features, name="features")
        return relu(concat([features, -features], axis, name=scope))


def swish(features: Any) -> Tensor:
    """`x * sigmoid(x)` of each element `x`."""
    features = convert(features, name="features")
    return features * raw.Sigmoid(features)


def moved_to_end(x: Tensor, axis: Any, name: str | None = None) -> Tensor:
    """`x` with `axis` and its last axis exchanged, which undoes itself."""
    known = static_value(axis) if isinstance(axis, Tensor) else axis
    if x.rank is not None and known is not None:
        if not -x.rank <= known < x.rank:
            raise errors.InvalidArgumentError.of(f"The axis {known} is not in the range [{-x.rank}, {x.rank})")
        order = list(range(x.rank))
        order[known], order[-1] = order[-1], order[known]
        return transpose(x, order, name=name or "transpose")
    return transpose(x, last_exchanged_with(axis, raw.Rank(x)), name=name or "transpose")


def is_last_axis(x: Tensor, axis: Any) -> bool:
    return not isinstance(axis, Tensor) and (axis == -1 or axis + 1 == x.rank)


def _along(op_type: str, logits: Any, axis: Any, name: str | None) -> Tensor:
    logits = convert(logits)
    if is_last_axis(logits, axis):
        return apply(op_type, logits, name=name)
    result = moved_to_end(apply(op_type, moved_to_end(logits, axis)), axis, name)
    result.set_shape(logits.dims)
    return result


def softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`exp(logits)` scaled to sum to one along `axis`, which by default is the last."""
    return _along("Softmax", logits, either("axis", axis, "dim", dim, -1), name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """The logarithm of the softmax along `axis`, computed without overflow."""
    return _along("LogSoftmax", logits, either("axis", axis, "dim", dim, -1), name)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """`value` plus the vector `bias` along its channel axis."""
    if data_format is not None and not (data_format.startswith("N") and "C" in (data_format[1], data_format[-1])):
        raise ValueError("Unknown `data_format`: it has to put the channels last (N...C) or second (NC...).")
    first = data_format is not None and data_format.startswith("NC")
    return raw.BiasAdd(value, bias, data_format="NCHW" if first else "NHWC", name=name)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """`x @ weights + biases` for a matrix `x`."""
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(matmul(x, weights), biases, name=scope)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """`relu(x @ weights + biases)` for a matrix `x`."""
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return relu(bias_add(matmul(x, weights), biases), name=scope)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares of all elements."""
    return raw.L2Loss(t, name=name)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements of `value` that are zero."""
    with name_scope(name, "zero_fraction", [value]):
        value = convert(value, name="value")
        zero_count = reduce_sum(cast(equal(value, np.zeros((), value.dtype.numpy)), dtypes.int64))
        count = raw.Size(value, out_type=dtypes.int64)
        return identity(cast(zero_count, dtypes.float32) / cast(count, dtypes.float32), "fraction")


@overridable
def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Keeps the entries whose uniform draw is at least `rate`, as TensorFlow does."""
    if keep_prob is not None and dtype_of(keep_prob) is None and not isinstance(keep_prob, (numbers.Real, np.ndarray)):
        raise ValueError(f"`keep_prob` takes a float or a tensor, not {keep_prob!r}")
    rate = either("rate", rate, "keep_prob", None if keep_prob is None else 1.0 - keep_prob)
    if rate is None:
        raise ValueError("dropout needs a `rate`.")
    with name_scope(name, "dropout", [x]):
        x = convert(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(f"Dropout scales its input, which must be floating point and not {x.dtype.name}")
        if isinstance(rate, numbers.Real):
            if not 0 <= float(rate) < 1:
                raise ValueError(f"`rate` is {rate}. It has to be a scalar, at least 0 and below 1.")
            if rate == 0:
                return x
        rate = convert(rate, x.dtype, "rate")
        shapes.with_rank(rate.dims, 0)
        draw = random_uniform(_noise_shape(x, noise_shape), seed=seed, dtype=x.dtype.base_dtype)
        result = x * (1 / (1 - rate)) * cast(draw >= rate, x.dtype)
        result.set_shape(x.dims)
        return result


def _noise_shape(x: Tensor, noise_shape: Any) -> Any:
    """`noise_shape`, in which None stands for the size that `x` has."""
    if noise_shape is None:
        return shape_of(x)
    if isinstance(noise_shape, TensorLike):
        return noise_shape
    entries = noise_shape.as_list() if isinstance(noise_shape, TensorShape) else list(noise_shape)
    return [shape_of(x)[axis] if getattr(size, "value", size) is None else size for axis, size in enumerate(entries)]
