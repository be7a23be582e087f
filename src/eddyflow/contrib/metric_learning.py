"""Losses that pull embeddings with the same label together."""

from __future__ import annotations

from typing import Any

import numpy as np

import eddyflow.v1 as tf


def _distances(embeddings: Any, squared: bool) -> Any:
    norms = tf.reduce_sum(tf.square(embeddings), 1)
    squares = norms[:, None] + norms - 2 * tf.matmul(embeddings, embeddings, transpose_b=True)
    apart = (squares > 0) & ~_diagonal(embeddings)
    safe = tf.where_v2(apart, squares, 1)  # The root of zero has no finite gradient.
    return tf.where_v2(apart, safe if squared else tf.sqrt(safe), 0)


def _diagonal(rows: Any) -> Any:
    return tf.eye(tf.shape(rows)[0], dtype=tf.bool)


def _same(labels: Any) -> Any:
    return tf.equal(tf.reshape(labels, [-1, 1]), tf.reshape(labels, [-1]))


def _mean_over_positive_pairs(losses: Any, labels: Any) -> Any:
    pairs = tf.cast(_same(labels) & ~_diagonal(labels), losses.dtype)
    return tf.reduce_sum(losses * pairs) / tf.reduce_sum(pairs)


def contrastive_loss(labels: Any, embeddings_anchor: Any, embeddings_positive: Any, margin: float = 1.0) -> Any:
    """Hadsell et al., 2006. A label of 1 marks a pair that belongs together."""
    distance = tf.norm(tf.subtract(embeddings_anchor, embeddings_positive), axis=1)
    together = tf.cast(labels, distance.dtype)
    return tf.reduce_mean(together * distance**2 + (1 - together) * tf.nn.relu(margin - distance) ** 2)


def triplet_semihard_loss(labels: Any, embeddings: Any, margin: float = 1.0) -> Any:
    """Schroff et al., 2015. A pair's negative is the nearest one beyond the positive, or else the farthest."""
    distances, differs = _distances(embeddings, squared=True), ~_same(labels)
    beyond = differs[:, None] & (distances[:, None] > distances[:, :, None])  # By anchor, positive and negative.
    nearest = tf.reduce_min(tf.where_v2(beyond, distances[:, None], distances.dtype.max), 2)
    farthest = tf.reduce_max(tf.where_v2(differs, distances, 0), 1, keepdims=True)
    negative = tf.where_v2(tf.reduce_any(beyond, 2), nearest, farthest)
    return _mean_over_positive_pairs(tf.nn.relu(margin + distances - negative), labels)


def lifted_struct_loss(labels: Any, embeddings: Any, margin: float = 1.0) -> Any:
    """Song et al., 2016."""
    distances = _distances(embeddings, squared=False)
    each = tf.reduce_logsumexp(tf.where_v2(_same(labels), -np.inf, margin - distances), 1)
    both = each[:, None] + tf.nn.softplus(each - each[:, None])
    return _mean_over_positive_pairs(tf.square(tf.nn.relu(both + distances)), labels) / 2


def npairs_loss(
    labels: Any, embeddings_anchor: Any, embeddings_positive: Any, reg_lambda: float = 0.002, print_losses: bool = False
) -> Any:
    """Sohn, 2016."""
    logits = tf.matmul(embeddings_anchor, embeddings_positive, transpose_b=True)
    same = tf.cast(_same(labels), logits.dtype)
    entropy = tf.losses.softmax_cross_entropy(same / tf.reduce_sum(same, 1, True), logits, loss_collection=None)
    penalty = (
        reg_lambda / 4 * tf.reduce_mean(tf.reduce_sum(tf.square(embeddings_anchor) + tf.square(embeddings_positive), 1))
    )
    total = entropy + penalty
    return tf.Print(total, ["cross entropy:", entropy, "l2loss:", penalty]) if print_losses else total
