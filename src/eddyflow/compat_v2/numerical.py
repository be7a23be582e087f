"""Reductions, counts and random numbers, with TensorFlow 2's arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import DType, Tensor, dtypes

if TYPE_CHECKING:
    pass


def reduce_all(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The logical and along `axis`, or of all elements."""
    return tf.reduce_all(input_tensor, axis, keepdims, name)


def reduce_any(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The logical or along `axis`, or of all elements."""
    return tf.reduce_any(input_tensor, axis, keepdims, name)


def reduce_logsumexp(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """`log(sum(exp(x)))` along `axis`, or of all elements."""
    return tf.reduce_logsumexp(input_tensor, axis, keepdims, name)


def reduce_max(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The maximum along `axis`, or of all elements."""
    return tf.reduce_max(input_tensor, axis, keepdims, name)


def reduce_mean(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean along `axis`, or of all elements."""
    return tf.reduce_mean(input_tensor, axis, keepdims, name)


def reduce_min(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The minimum along `axis`, or of all elements."""
    return tf.reduce_min(input_tensor, axis, keepdims, name)


def reduce_prod(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The product along `axis`, or of all elements."""
    return tf.reduce_prod(input_tensor, axis, keepdims, name)


def reduce_sum(
    input_tensor: TensorInput, axis: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The sum along `axis`, or of all elements."""
    return tf.reduce_sum(input_tensor, axis, keepdims, name)


def argmax(
    input: TensorInput, axis: TensorInput | None = None, output_type: DType = dtypes.int64, name: str | None = None
) -> Tensor:
    """The position of the largest value along `axis`, which is 0 if not given."""
    return tf.argmax(input, axis, name, output_type=output_type)


def argmin(
    input: TensorInput, axis: TensorInput | None = None, output_type: DType = dtypes.int64, name: str | None = None
) -> Tensor:
    """The position of the smallest value along `axis`, which is 0 if not given."""
    return tf.argmin(input, axis, name, output_type=output_type)


def norm(
    tensor: TensorInput,
    ord: str | float = "euclidean",
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of vectors along one axis, or of matrices along two."""
    return tf.norm(tensor, ord, axis, keepdims, name)


def bincount(
    arr: TensorInput,
    weights: TensorInput | None = None,
    minlength: TensorInput | None = None,
    maxlength: TensorInput | None = None,
    dtype: DType = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each integer occurs in `arr`, or the sum of its weights."""
    return tf.bincount(arr, weights, minlength, maxlength, dtype, name)


def confusion_matrix(
    labels: TensorInput,
    predictions: TensorInput,
    num_classes: int | None = None,
    weights: TensorInput | None = None,
    dtype: DType = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, by row, met each prediction, by column."""
    return tf.confusion_matrix(labels, predictions, num_classes, dtype, name, weights)


def count_nonzero(
    input: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    dtype: DType = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements along `axis` are not zero."""
    return tf.count_nonzero(input, axis, keepdims, dtype, name)


def l2_normalize(
    x: TensorInput, axis: TensorInput | None = None, epsilon: float = 1e-12, name: str | None = None
) -> Tensor:
    """`x` scaled to length 1 along `axis`."""
    return tf.nn.l2_normalize(x, axis, epsilon, name)


def poisson(
    shape: TensorInput,
    lam: TensorInput,
    dtype: DType = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Poisson draws: `shape` of them for each rate in `lam`."""
    return tf.random_poisson(lam, shape, dtype, seed, name)
