"""`tf.losses`: weighted, reduced losses that are kept in a collection."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow.api.array.arrays import identity
from eddyflow.api.framework.graphs import add_to_collection, get_collection
from eddyflow.api.framework.wrapping import either
from eddyflow.api.nn.activations import relu
from eddyflow.api.nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from eddyflow.api.nn.weighting import aligned, aligned_weights, broadcast_weights
from eddyflow.api.numerical.math import add_n, maximum, minimum, not_equal, square
from eddyflow.api.numerical.reductions import reduce_sum
from eddyflow.graph import GraphKeys, Tensor, TensorLike, dtypes, name_scope
from eddyflow.ops import cast, constant, convert, raw, shape_of

_LOSSES = GraphKeys.LOSSES


class Reduction:
    """The ways in which weighted losses are reduced to a result."""

    NONE = "none"
    SUM = "weighted_sum"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    MEAN = "weighted_mean"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return (
            cls.NONE,
            cls.SUM,
            cls.MEAN,
            cls.SUM_OVER_BATCH_SIZE,
            cls.SUM_OVER_NONZERO_WEIGHTS,
            cls.SUM_BY_NONZERO_WEIGHTS,
        )

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid Reduction Key {key}.")


_DEFAULT = Reduction.SUM_BY_NONZERO_WEIGHTS


def add_loss(loss: Any, loss_collection: Any = _LOSSES) -> None:
    """Record `loss` in a collection, where `get_total_loss` finds it."""
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: Any = _LOSSES) -> list[Any]:
    """The losses in a collection, by default those that `add_loss` recorded."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    """The list of the graph's regularization losses."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    """The sum of the graph's regularization losses."""
    losses = get_regularization_losses(scope)
    return add_n(losses, name=name) if losses else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the recorded losses, by default with the regularization losses."""
    return add_n(get_losses(scope) + (get_regularization_losses(scope) if add_regularization_losses else []), name=name)


def _nonzero(weights: Tensor) -> Tensor:
    return cast(not_equal(weights, 0), weights.dtype)


def compute_weighted_loss(
    losses: Any, weights: Any = 1.0, scope: str | None = None, loss_collection: Any = _LOSSES, reduction: str = _DEFAULT
) -> Tensor:
    """Computed in float32 whatever the type of `losses`, as in TensorFlow."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses = convert(losses)
        values = cast(losses, dtypes.float32)
        weights = broadcast_weights(cast(weights, dtypes.float32), values)
        loss = values * weights
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if reduction == Reduction.SUM_OVER_BATCH_SIZE:
            loss = raw.DivNoNan(loss, cast(raw.Size(values), dtypes.float32), name="value")
        elif reduction in (Reduction.MEAN, _DEFAULT):
            loss = raw.DivNoNan(loss, reduce_sum(_nonzero(weights) if reduction == _DEFAULT else weights), name="value")
        loss = cast(loss, losses.dtype)
        add_loss(loss, loss_collection)
        return loss


@contextmanager
def _operands(
    scope: str | None, default_name: str, labels: Any, predictions: Any, as_float32: bool = True
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Opens the name scope, and gives it with the labels and predictions in one type and shape."""
    if labels is None or predictions is None:
        raise ValueError(f"The labels and predictions of {default_name} must not be None.")
    with name_scope(scope, default_name, [predictions, labels]) as entered:
        predictions = cast(predictions, dtypes.float32) if as_float32 else convert(predictions)
        labels = cast(labels, predictions.dtype)
        predictions.shape.assert_is_compatible_with(labels.shape)
        yield entered, labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The loss `abs(predictions - labels)`, weighted, reduced and recorded."""
    with _operands(scope, "absolute_difference", labels, predictions) as (scope, y, p):
        return compute_weighted_loss(abs(p - y), weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The loss `(predictions - labels) ** 2`, weighted, reduced and recorded."""
    with _operands(scope, "mean_squared_error", labels, predictions) as (scope, y, p):
        return compute_weighted_loss(raw.SquaredDifference(p, y), weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
    dim: Any = None,
) -> Tensor:
    """The loss of one minus the dot product of unit vectors, weighted, reduced and recorded."""
    if (axis := either("axis", axis, "dim", dim)) is None:
        raise ValueError("You must specify 'axis'.")
    with _operands(scope, "cosine_distance_loss", labels, predictions) as (scope, y, p):
        return compute_weighted_loss(1 - reduce_sum(p * y, [axis], True), weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The loss `relu(1 - logits * (2 * labels - 1))`, weighted, reduced and recorded."""
    with _operands(scope, "hinge_loss", labels, logits) as (scope, y, p):
        return compute_weighted_loss(relu(1 - (2 * y - 1) * p), weights, scope, loss_collection, reduction)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """A loss that is quadratic for errors up to `delta` and linear beyond, weighted, reduced and recorded."""
    with _operands(scope, "huber_loss", labels, predictions) as (scope, y, p):
        distance = abs(p - y)
        near = minimum(distance, delta)
        return compute_weighted_loss(
            0.5 * near * near + (distance - near) * delta, weights, scope, loss_collection, reduction
        )


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The loss of cross entropy between binary labels and probabilities, weighted, reduced and recorded."""
    with _operands(scope, "log_loss", labels, predictions) as (scope, y, p):
        losses = -y * raw.Log(p + epsilon) - (1 - y) * raw.Log(1 - p + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any, predictions: Any, weights: Any = 1.0, scope: str | None = None, loss_collection: Any = _LOSSES
) -> Tensor:
    """A loss on how the differences between pairs of an example's predictions miss those of its labels."""
    with _operands(scope, "mean_pairwise_squared_error", labels, predictions) as (_, y, p):
        gaps, weights = p - y, cast(weights, dtypes.float32)
        axes = raw.Range(1, raw.Rank(gaps), 1)
        count = reduce_sum(_nonzero(broadcast_weights(weights, gaps)), axes, True)
        spread = raw.DivNoNan(reduce_sum(square(gaps), axes, True), maximum(count - 1, 0)) - raw.DivNoNan(
            square(reduce_sum(gaps, axes, True)), maximum(count * (count - 1), 0)
        )
        loss = identity(reduce_sum(2 * spread * weights), "value")
        add_loss(loss, loss_collection)
        return loss


def _smoothed(labels: Tensor, amount: Any, classes: Any) -> Tensor:
    return labels * (1 - amount) + amount / classes if isinstance(amount, TensorLike) or amount > 0 else labels


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The cross entropy of logits against binary labels, weighted, reduced and recorded."""
    with _operands(scope, "sigmoid_cross_entropy_loss", multi_class_labels, logits, False) as (scope, y, p):
        losses = sigmoid_cross_entropy_with_logits(labels=_smoothed(y, label_smoothing, 2), logits=p, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The cross entropy of logits against one-hot labels, weighted, reduced and recorded."""
    with _operands(scope, "softmax_cross_entropy_loss", onehot_labels, logits, False) as (scope, y, p):
        y = _smoothed(y, label_smoothing, cast(shape_of(y)[-1], y.dtype))
        losses = softmax_cross_entropy_with_logits(labels=y, logits=p, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The cross entropy of logits against class numbers, weighted, reduced and recorded."""
    if labels is None or logits is None:
        raise ValueError("labels and logits must not be None.")
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels, weights]) as scope:
        labels, logits = aligned(labels, logits, 1)
        losses = sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, aligned_weights(weights, labels), scope, loss_collection, reduction)
