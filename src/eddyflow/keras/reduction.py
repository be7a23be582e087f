"""Weighting the losses of samples, and reducing them to one."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.nn.weighting import aligned_weights


class Reduction:
    """How a `Loss` combines the samples' losses. AUTO is SUM_OVER_BATCH_SIZE, their mean."""

    AUTO, NONE, SUM, SUM_OVER_BATCH_SIZE = "auto", "none", "sum", "sum_over_batch_size"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        """Every reduction."""
        return cls.AUTO, cls.NONE, cls.SUM, cls.SUM_OVER_BATCH_SIZE

    @classmethod
    def validate(cls, key: str) -> None:
        """Raise a ValueError unless `key` is a reduction, here or with the same meaning in `tf.losses.Reduction`."""
        if key not in (*cls.all(), "weighted_sum", "weighted_sum_over_batch_size"):
            raise ValueError(f"Invalid Reduction Key {key}.")


def aligned(labels: Any, predictions: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The two, without a last axis of size 1 that only one of them has."""

    def trimmed(x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        if None not in (x.shape.ndims, other.shape.ndims):
            has_extra = x.shape.ndims == other.shape.ndims + 1 and x.shape[-1:].is_compatible_with([1])
            return tf.squeeze(x, [-1]) if has_extra else x
        if x.shape.ndims is not None and not x.shape[-1:].is_compatible_with([1]):
            return x
        has_extra = tf.equal(tf.rank(x), tf.rank(other) + 1) & tf.reduce_all(tf.equal(tf.shape(x)[-1:], 1))
        return tf.reshape(x, tf.shape(x)[: tf.rank(x) - tf.cast(has_extra, tf.int32)])

    labels, predictions = tf.convert_to_tensor(labels), tf.convert_to_tensor(predictions)
    return trimmed(labels, predictions), trimmed(predictions, labels)


def weighted(values: tf.Tensor, weights: Any) -> tf.Tensor:
    """`values` times `weights`, whose axes line up with the leading ones."""
    weights = tf.cast(weights, values.dtype)
    if None in (weights.shape.ndims, values.shape.ndims):
        return values * aligned_weights(weights, values)
    if not weights.shape.ndims or not values.shape.ndims:
        return values * weights
    extra = values.shape.ndims - weights.shape.ndims
    lined_up = tf.squeeze(weights, [-1]) if extra < 0 else weights[(..., *[None] * extra)]
    return values * lined_up


def reduce_weighted_loss(weighted_losses: tf.Tensor, reduction: str = Reduction.SUM_OVER_BATCH_SIZE) -> tf.Tensor:
    """The losses as they are, their sum, or their sum over their number."""
    if reduction == Reduction.NONE:
        return weighted_losses
    total = tf.reduce_sum(weighted_losses)
    if reduction in (Reduction.SUM, "weighted_sum"):
        return total
    return tf.div_no_nan(total, tf.cast(tf.size(weighted_losses), total.dtype), name="value")


def compute_weighted_loss(
    losses: Any, sample_weight: Any = None, reduction: str = Reduction.SUM_OVER_BATCH_SIZE, name: str | None = None
) -> tf.Tensor:
    """The samples' losses times their weights, reduced. A weight of zero still counts in a mean."""
    Reduction.validate(reduction)
    with tf.name_scope(name or "weighted_loss"):
        losses = tf.convert_to_tensor(losses)
        values = losses if losses.dtype.is_floating else tf.cast(losses, tf.float32)
        values = values if sample_weight is None else weighted(values, sample_weight)
        return tf.cast(reduce_weighted_loss(values, reduction), losses.dtype.base_dtype)


def scale_loss_for_distribution(loss_value: Any) -> Any:
    """The loss over the number of replicas, which is one."""
    return loss_value
