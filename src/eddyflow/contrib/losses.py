"""tf.contrib.losses: tf.losses with predictions before labels, and weights that line up with the leading axes."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.contrib.arg_scope import add_arg_scope
from eddyflow.graph import GraphKeys


def _aligned(weights: Any, rank: int | None) -> Any:
    """`weights` as a scalar or with `rank` axes, by adding or dropping trailing axes of size 1."""
    weights = tf.cast(weights, tf.float32)
    have = len(weights.shape)
    if have == 0 or rank is None:
        return weights
    if have > rank:
        return tf.squeeze(weights, list(range(rank, have)))
    return weights[(..., *[None] * (rank - have))]


def _rank(x: Any) -> int | None:
    return tf.convert_to_tensor(x).shape.ndims


@add_arg_scope
def add_loss(loss: Any, loss_collection: Any = GraphKeys.LOSSES) -> None:
    """Record `loss` in a collection, where `get_total_loss` finds it."""
    tf.losses.add_loss(loss, loss_collection)


def compute_weighted_loss(losses: Any, weights: Any = 1.0, scope: Any = None) -> Any:
    """The sum of the weighted losses, divided by the number whose weight is not zero."""
    return tf.losses.compute_weighted_loss(losses, _aligned(weights, _rank(losses)), scope)


def absolute_difference(predictions: Any, labels: Any = None, weights: Any = 1.0, scope: Any = None) -> Any:
    """`tf.losses.absolute_difference` in its older form, with the predictions before the labels."""
    return tf.losses.absolute_difference(labels, predictions, _aligned(weights, _rank(predictions)), scope)


def mean_squared_error(predictions: Any, labels: Any = None, weights: Any = 1.0, scope: Any = None) -> Any:
    """`tf.losses.mean_squared_error` in its older form, with the predictions before the labels."""
    return tf.losses.mean_squared_error(labels, predictions, _aligned(weights, _rank(predictions)), scope)


def log_loss(predictions: Any, labels: Any = None, weights: Any = 1.0, epsilon: float = 1e-7, scope: Any = None) -> Any:
    """`tf.losses.log_loss` in its older form, with the predictions before the labels."""
    return tf.losses.log_loss(labels, predictions, _aligned(weights, _rank(predictions)), epsilon, scope)


def cosine_distance(
    predictions: Any, labels: Any = None, axis: Any = None, weights: Any = 1.0, scope: Any = None, dim: Any = None
) -> Any:
    """`tf.losses.cosine_distance` in its older form, with the predictions before the labels."""
    return tf.losses.cosine_distance(labels, predictions, axis, _aligned(weights, _rank(predictions)), scope, dim=dim)


def hinge_loss(logits: Any, labels: Any = None, scope: Any = None) -> Any:
    """One loss per element, in no collection."""
    return tf.losses.hinge_loss(labels, logits, scope=scope, loss_collection=None, reduction=tf.losses.Reduction.NONE)


def sigmoid_cross_entropy(
    logits: Any, multi_class_labels: Any, weights: Any = 1.0, label_smoothing: float = 0, scope: Any = None
) -> Any:
    """`tf.losses.sigmoid_cross_entropy` in its older form, with the logits before the labels."""
    return tf.losses.sigmoid_cross_entropy(
        multi_class_labels, logits, _aligned(weights, _rank(logits)), label_smoothing, scope
    )


def softmax_cross_entropy(
    logits: Any, onehot_labels: Any, weights: Any = 1.0, label_smoothing: float = 0, scope: Any = None
) -> Any:
    """`tf.losses.softmax_cross_entropy` in its older form, with the logits before the labels."""
    rank = _rank(logits)
    return tf.losses.softmax_cross_entropy(
        onehot_labels, logits, _aligned(weights, rank and rank - 1), label_smoothing, scope
    )


def sparse_softmax_cross_entropy(logits: Any, labels: Any, weights: Any = 1.0, scope: Any = None) -> Any:
    """`tf.losses.sparse_softmax_cross_entropy` in its older form, with the logits before the labels."""
    return tf.losses.sparse_softmax_cross_entropy(tf.reshape(labels, [-1]), logits, _aligned(weights, 1), scope)
