"""The accuracies: 1 for each sample that is predicted correctly, and 0 for the others."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.backend.settings import floatx


def accuracy(y_true: Any, y_pred: Any) -> tf.Tensor:
    """Whether each element equals its label."""
    y_true, y_pred = tf.convert_to_tensor(y_true), tf.convert_to_tensor(y_pred)
    y_pred.shape.assert_is_compatible_with(y_true.shape)
    return tf.cast(tf.equal(y_true, tf.cast(y_pred, y_true.dtype)), floatx())


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> tf.Tensor:
    """The share of the last axis in which being over `threshold` agrees with the label."""
    y_pred = tf.convert_to_tensor(y_pred)
    guesses = tf.cast(y_pred > tf.cast(threshold, y_pred.dtype), y_pred.dtype)
    return tf.reduce_mean(tf.cast(tf.equal(tf.cast(y_true, y_pred.dtype), guesses), floatx()), -1)


def categorical_accuracy(y_true: Any, y_pred: Any) -> tf.Tensor:
    """Whether the two are greatest at the same place of the last axis."""
    return tf.cast(tf.equal(tf.argmax(y_true, -1), tf.argmax(y_pred, -1)), floatx())


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> tf.Tensor:
    """Whether the prediction is greatest at the class that the label numbers."""
    y_true, best = tf.convert_to_tensor(y_true), tf.argmax(y_pred, -1)
    labels = tf.reshape(y_true, tf.shape(best))
    labels.set_shape(best.shape)
    return tf.cast(tf.equal(labels, tf.cast(best, y_true.dtype)), floatx())


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> tf.Tensor:
    """Whether the label's class is among the `k` likeliest."""
    return sparse_top_k_categorical_accuracy(tf.argmax(y_true, -1), y_pred, k)


def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> tf.Tensor:
    """Whether the class that the label numbers is among the `k` likeliest."""
    y_pred = tf.convert_to_tensor(y_pred)
    rows, labels = tf.reshape(y_pred, [-1, tf.shape(y_pred)[-1]]), tf.cast(tf.reshape(y_true, [-1]), tf.int32)
    hits = tf.reshape(tf.cast(tf.nn.in_top_k(tf.cast(rows, tf.float32), labels, k), floatx()), tf.shape(y_pred)[:-1])
    hits.set_shape(y_pred.shape[:-1])
    return hits
