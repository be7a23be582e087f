"""Assertions, with TensorFlow 2's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Operation, Tensor

if TYPE_CHECKING:
    pass


def assert_equal(
    x: TensorInput, y: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x == y` everywhere."""
    return tf.assert_equal(x, y, None, summarize, message, name)


def assert_greater(
    x: TensorInput, y: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x > y` everywhere."""
    return tf.assert_greater(x, y, None, summarize, message, name)


def assert_less(
    x: TensorInput, y: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x < y` everywhere."""
    return tf.assert_less(x, y, None, summarize, message, name)


def assert_greater_equal(
    x: TensorInput, y: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x >= y` everywhere."""
    return tf.assert_greater_equal(x, y, None, summarize, message, name)


def assert_less_equal(
    x: TensorInput, y: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x <= y` everywhere."""
    return tf.assert_less_equal(x, y, None, summarize, message, name)


def assert_negative(
    x: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x < 0` everywhere."""
    return tf.assert_negative(x, None, summarize, message, name)


def assert_non_negative(
    x: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x >= 0` everywhere."""
    return tf.assert_non_negative(x, None, summarize, message, name)


def assert_non_positive(
    x: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x <= 0` everywhere."""
    return tf.assert_non_positive(x, None, summarize, message, name)


def assert_positive(
    x: TensorInput, message: str | None = None, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x > 0` everywhere."""
    return tf.assert_positive(x, None, summarize, message, name)


def assert_none_equal(
    x: TensorInput, y: TensorInput, summarize: int | None = None, message: str | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x != y` everywhere."""
    return tf.assert_none_equal(x, y, None, summarize, message, name)


def assert_near(
    x: TensorInput,
    y: TensorInput,
    rtol: TensorInput | None = None,
    atol: TensorInput | None = None,
    message: str | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `abs(x - y) < atol + rtol * abs(y)` everywhere."""
    return tf.assert_near(x, y, rtol, atol, None, summarize, message, name)


def assert_rank(x: TensorInput, rank: TensorInput, message: str | None = None, name: str | None = None) -> Operation:
    """An op that fails unless `x` has this rank."""
    return tf.assert_rank(x, rank, message=message, name=name)


def assert_rank_at_least(
    x: TensorInput, rank: TensorInput, message: str | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x` has at least this rank."""
    return tf.assert_rank_at_least(x, rank, message=message, name=name)


def assert_rank_in(
    x: TensorInput, ranks: Sequence[int], message: str | None = None, name: str | None = None
) -> Operation:
    """An op that fails unless `x` has one of these ranks."""
    return tf.assert_rank_in(x, ranks, message=message, name=name)


def assert_scalar(tensor: TensorInput, message: str | None = None, name: str | None = None) -> Tensor:
    """`tensor`, whose static shape must be that of a scalar."""
    return tf.assert_scalar(tensor, name, message)


def assert_all_finite(x: TensorInput, message: str, name: str | None = None) -> Tensor:
    """The value of `x`, or a failure if it holds a NaN or an infinity."""
    return tf.verify_tensor_all_finite(x, message, name)
