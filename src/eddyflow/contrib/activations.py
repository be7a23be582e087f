"""The activations of tf.contrib.nn and tf.contrib.sparsemax."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf

_SELU_FLOOR = -1.7580993408473766


def alpha_dropout(
    x: Any, keep_prob: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Any:
    """Dropout for SELU, which keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""
    if not tf.is_tensor(keep_prob) and not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be in (0, 1], not {keep_prob}")
    with tf.name_scope(name, "alpha_dropout", [x]):
        x = tf.convert_to_tensor(x)
        rate = 1 - tf.convert_to_tensor(keep_prob, x.dtype)
        draw = tf.random_uniform(tf.shape(x) if noise_shape is None else noise_shape, dtype=x.dtype, seed=seed)
        centred = tf.where_v2(draw >= rate, x, _SELU_FLOOR) - rate * _SELU_FLOOR
        return centred * tf.rsqrt((1 - rate) * (1 + rate * _SELU_FLOOR**2))


def scaled_softplus(x: Any, alpha: Any, clip: Any = None, name: str | None = None) -> Any:
    """`alpha * log(1 + exp(x / alpha))`, which nears the ReLU as `alpha` shrinks."""
    with tf.name_scope(name, "scaled_softplus", [x, alpha]):
        y = tf.nn.softplus(tf.convert_to_tensor(x) / alpha) * alpha
        return y if clip is None else tf.minimum(y, clip)


def sparsemax(logits: Any, name: str | None = None) -> Any:
    """The nearest point of the simplex to each row (Martins and Astudillo, 2016)."""
    with tf.name_scope(name, "sparsemax", [logits]):
        logits = tf.convert_to_tensor(logits)
        ranked = tf.sort(logits, direction="DESCENDING")
        # Each prefix of the ranking proposes a threshold, and the right one is the highest.
        thresholds = (tf.cumsum(ranked, -1) - 1) / tf.cumsum(tf.ones_like(ranked), -1)
        # An infinite logit leaves the whole row undefined. Multiplying by 0 turns it into NaN.
        undefined = 0 * tf.stop_gradient(ranked[..., :1])
        return tf.nn.relu(logits - tf.reduce_max(thresholds, -1, keepdims=True) + undefined)


def sparsemax_loss(logits: Any, sparsemax: Any, labels: Any, name: str | None = None) -> Any:
    """The loss that is to sparsemax what cross entropy is to softmax, for each row."""
    with tf.name_scope(name, "sparsemax_loss", [logits, sparsemax, labels]):
        p, q = tf.convert_to_tensor(sparsemax), tf.convert_to_tensor(labels)
        return tf.reduce_sum(tf.math.multiply_no_nan(logits, p - q) + (q * q - p * p) / 2, 1)
