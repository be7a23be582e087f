"""Penalties on weights. A regularizer returns None where it adds nothing."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf

Regularizer = Callable[..., Any]


def _scaled(scale: Any, scope: str | None, default_name: str, penalty: Regularizer) -> Regularizer:
    if isinstance(scale, numbers.Integral) or (isinstance(scale, numbers.Real) and scale < 0):
        raise ValueError(f"A regularizer's scale must be a float that is not negative, but it is {scale!r}")

    def regularizer(weights: Any, name: str | None = None) -> Any:
        if isinstance(scale, numbers.Real) and scale == 0:
            return None
        with tf.name_scope(scope, default_name, [weights]) as name:
            factor = tf.convert_to_tensor(scale, weights.dtype.base_dtype, "scale")
            return tf.multiply(factor, penalty(weights), name=name)

    return regularizer


def l1_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """A function that gives `scale` times the sum of the absolute values of its weights."""
    return _scaled(scale, scope, "l1_regularizer", lambda weights: tf.reduce_sum(tf.abs(weights)))


def l2_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """A function that gives `scale` times half the sum of the squares of its weights."""
    return _scaled(scale, scope, "l2_regularizer", tf.nn.l2_loss)


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None) -> Regularizer:
    """A function that gives the sum of an L1 and an L2 penalty on its weights."""
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Any, scope: str | None = None) -> Any:
    """A function that gives the sum of the penalties of several regularizers."""
    members = [member for member in regularizer_list if member is not None]

    def regularizer(weights: Any) -> Any:
        with tf.name_scope(scope, "sum_regularizer", [weights]) as name:
            terms = [term for member in members if (term := member(weights)) is not None]
            return tf.add_n(terms, name=name) if terms else None

    return regularizer if members else None


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Any:
    """The sum of a regularizer's penalties on a list of weights, which is also recorded as a loss."""
    weights_list = weights_list or tf.get_collection(tf.GraphKeys.WEIGHTS)
    if not weights_list:
        raise ValueError("There are no weights to regularize: give weights_list, or fill GraphKeys.WEIGHTS.")
    with tf.name_scope("get_regularization_penalty", values=weights_list) as name:
        terms = [tf.constant(0.0) if term is None else term for term in map(regularizer, weights_list)]
        if any(term.shape.ndims != 0 for term in terms):
            raise ValueError("A regularizer must return a scalar.")
        total = tf.add_n(terms, name=name)
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
    return total
