"""`tf.nn` with TensorFlow 2's arguments. Partitioned tables are always split as "div"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import DType, Tensor, dtypes

if TYPE_CHECKING:
    from eddyflow.api.array.sparse_tensor import SparseTensor

Sizes = int | Sequence[int]


def conv1d(
    input: TensorInput,
    filters: TensorInput,
    stride: Sizes,
    padding: str,
    data_format: str = "NWC",
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution over one axis."""
    return tf.nn.conv1d(input, filters, stride, padding, data_format=data_format, name=name, dilations=dilations)


def conv2d(
    input: TensorInput,
    filters: TensorInput,
    strides: Sizes,
    padding: str | Sequence[Sequence[int]],
    data_format: str = "NHWC",
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution over two axes."""
    return tf.nn.conv2d(input, filters, strides, padding, True, data_format, dilations or 1, name)


def conv3d(
    input: TensorInput,
    filters: TensorInput,
    strides: Sizes,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution over three axes."""
    return tf.nn.conv3d(input, filters, strides, padding, data_format, dilations or [1] * 5, name)


def conv2d_transpose(
    input: TensorInput,
    filters: TensorInput,
    output_shape: TensorInput,
    strides: Sizes,
    padding: str = "SAME",
    data_format: str = "NHWC",
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` with respect to an input of `output_shape`."""
    return tf.nn.conv2d_transpose(
        input, filters, output_shape, strides, padding, data_format, name, dilations=dilations
    )


def conv3d_transpose(
    input: TensorInput,
    filters: TensorInput,
    output_shape: TensorInput,
    strides: Sizes,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d` with respect to an input of `output_shape`."""
    return tf.nn.conv3d_transpose(
        input, filters, output_shape, strides, padding, data_format, name, dilations=dilations
    )


def convolution(
    input: TensorInput,
    filters: TensorInput,
    strides: Sizes | None = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution over as many axes as the filters have."""
    return tf.nn.convolution(input, filters, padding, strides, dilations, name, data_format)


def depthwise_conv2d(
    input: TensorInput,
    filter: TensorInput,
    strides: Sizes,
    padding: str,
    data_format: str | None = None,
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution of each channel with filters of its own."""
    return tf.nn.depthwise_conv2d(input, filter, strides, padding, dilations, name, data_format)


def separable_conv2d(
    input: TensorInput,
    depthwise_filter: TensorInput,
    pointwise_filter: TensorInput,
    strides: Sizes,
    padding: str,
    data_format: str | None = None,
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """A depthwise convolution, and then a pointwise one."""
    return tf.nn.separable_conv2d(
        input, depthwise_filter, pointwise_filter, strides, padding, dilations, name, data_format
    )


def dilation2d(
    input: TensorInput,
    filters: TensorInput,
    strides: Sizes,
    padding: str,
    data_format: str,
    dilations: Sizes,
    name: str | None = None,
) -> Tensor:
    """Grayscale dilation: the maximum of the input plus the filter over each window."""
    _require_channels_last(data_format)
    return tf.nn.dilation2d(input, filters, strides, dilations, padding, name)


def erosion2d(
    value: TensorInput,
    filters: TensorInput,
    strides: Sizes,
    padding: str,
    data_format: str,
    dilations: Sizes,
    name: str | None = None,
) -> Tensor:
    """Grayscale erosion: the minimum of the input minus the mirrored filter over each window."""
    _require_channels_last(data_format)
    return tf.nn.erosion2d(value, filters, strides, dilations, padding, name)


def avg_pool2d(
    input: TensorInput,
    ksize: Sizes,
    strides: Sizes,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of an image."""
    return tf.nn.avg_pool(input, ksize, strides, padding, data_format, name)


def pool(
    input: TensorInput,
    window_shape: Sizes,
    pooling_type: str,
    strides: Sizes | None = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """The maximum or the mean of each window, over any number of axes."""
    return tf.nn.pool(input, window_shape, pooling_type, padding, dilations, strides, name, data_format)


def max_pool_with_argmax(
    input: TensorInput,
    ksize: Sizes,
    strides: Sizes,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: DType = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The maximum of each window, and its place in the flattened image."""
    return tf.nn.max_pool_with_argmax(
        input, ksize, strides, padding, data_format, output_dtype, name, include_batch_in_index=include_batch_in_index
    )


def crelu(features: TensorInput, axis: int = -1, name: str | None = None) -> Tensor:
    """The positive and the negative parts of `features`, side by side."""
    return tf.nn.crelu(features, name, axis)


def dropout(
    x: TensorInput,
    rate: TensorInput,
    noise_shape: TensorInput | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` with each element zeroed with probability `rate`, and the rest scaled to keep the mean."""
    return tf.nn.dropout(x, None, noise_shape, seed, name, rate)


def softmax(logits: TensorInput, axis: TensorInput | None = None, name: str | None = None) -> Tensor:
    """Probabilities from `logits` along `axis`, by default the last."""
    return tf.nn.softmax(logits, axis, name)


def log_softmax(logits: TensorInput, axis: TensorInput | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return tf.nn.log_softmax(logits, axis, name)


def in_top_k(targets: TensorInput, predictions: TensorInput, k: TensorInput, name: str | None = None) -> Tensor:
    """Whether each target is among the `k` best predictions of its row."""
    return tf.nn.in_top_k(predictions, targets, k, name)


def moments(
    x: TensorInput, axes: TensorInput, shift: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`."""
    return tf.nn.moments(x, axes, shift, name, keepdims)


def weighted_moments(
    x: TensorInput, axes: TensorInput, frequency_weights: TensorInput, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The weighted mean and variance over `axes`."""
    return tf.nn.weighted_moments(x, axes, frequency_weights, name, keepdims)


def sufficient_statistics(
    x: TensorInput, axes: TensorInput, shift: TensorInput | None = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """The count, the sum and the sum of squares over `axes`, and the shift."""
    return tf.nn.sufficient_statistics(x, axes, shift, keepdims, name)


def batch_norm_with_global_normalization(
    input: TensorInput,
    mean: TensorInput,
    variance: TensorInput,
    beta: TensorInput,
    gamma: TensorInput,
    variance_epsilon: float,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """An early form of `batch_normalization`."""
    return tf.nn.batch_norm_with_global_normalization(
        input, mean, variance, beta, gamma, variance_epsilon, scale_after_normalization, name
    )


def embedding_lookup(
    params: Any, ids: TensorInput, max_norm: TensorInput | None = None, name: str | None = None
) -> Tensor:
    """The rows of a table at `ids`."""
    return tf.nn.embedding_lookup(params, ids, "div", name, max_norm=max_norm)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    combiner: str | None = None,
    max_norm: TensorInput | None = None,
    name: str | None = None,
) -> Tensor:
    """For each example, its rows of a table, weighted and combined."""
    return tf.nn.embedding_lookup_sparse(params, sp_ids, sp_weights, "div", name, combiner, max_norm)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str = "mean",
    default_id: int | None = None,
    max_norm: TensorInput | None = None,
    name: str | None = None,
) -> Tensor:
    """As `embedding_lookup_sparse`, allowing negative ids and examples with none."""
    return tf.nn.safe_embedding_lookup_sparse(
        embedding_weights, sparse_ids, sparse_weights, combiner, default_id, name, "div", max_norm
    )


def sigmoid_cross_entropy_with_logits(
    labels: TensorInput | None = None, logits: TensorInput | None = None, name: str | None = None
) -> Tensor:
    """The cross entropy of each element, as a choice of its own between 0 and 1."""
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name=name)


def softmax_cross_entropy_with_logits(
    labels: TensorInput, logits: TensorInput, axis: int = -1, name: str | None = None
) -> Tensor:
    """The cross entropy along `axis`. Gradients reach the labels too."""
    return tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits, axis, name)


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorInput, logits: TensorInput, name: str | None = None
) -> Tensor:
    """The cross entropy along the last axis, where `labels` are the numbers of classes."""
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name=name)


def weighted_cross_entropy_with_logits(
    labels: TensorInput, logits: TensorInput, pos_weight: TensorInput, name: str | None = None
) -> Tensor:
    """The sigmoid cross entropy, with the positive term scaled by `pos_weight`."""
    return tf.nn.weighted_cross_entropy_with_logits(labels, logits, pos_weight, name)


def nce_loss(
    weights: TensorInput,
    biases: TensorInput,
    labels: TensorInput,
    inputs: TensorInput,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[Tensor] | None = None,
    remove_accidental_hits: bool = False,
    name: str = "nce_loss",
) -> Tensor:
    """The loss of noise-contrastive estimation for each example."""
    return tf.nn.nce_loss(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        "div",
        name,
    )


def sampled_softmax_loss(
    weights: TensorInput,
    biases: TensorInput,
    labels: TensorInput,
    inputs: TensorInput,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[Tensor] | None = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str = "sampled_softmax_loss",
) -> Tensor:
    """Each example's softmax cross entropy over its own classes and a sample of the others."""
    return tf.nn.sampled_softmax_loss(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        "div",
        name,
        seed,
    )


def _require_channels_last(data_format: str) -> None:
    if data_format != "NHWC":
        raise ValueError(f"The only data_format for this op is NHWC, not {data_format!r}")
