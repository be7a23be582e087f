"""Metrics that are the mean of something."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.arrays import identity, reshape, stack
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.metrics.totals import Metric, collected, matched, published, ratio, running, weights_for
from eddyflow.api.nn.weighting import broadcast_weights
from eddyflow.api.numerical.math import equal, sqrt
from eddyflow.api.numerical.reductions import reduce_all, reduce_mean, reduce_sum
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.graph import DType, Tensor, dtypes
from eddyflow.ops import cast, raw


def _mean(
    values: Any,
    weights: Any,
    metrics_collections: Any,
    updates_collections: Any,
    name: Any,
    default_name: str,
    finish: Callable[[Tensor], Tensor] = lambda x: x,
) -> Metric:
    with variable_scope(name, default_name, [values, weights]):
        values = cast(values, dtypes.float32)
        weights = weights_for(values, weights)
        totals = [running("total", reduce_sum(values * weights)), running("count", reduce_sum(weights))]
        return published(lambda *pair: finish(ratio(*pair)), totals, metrics_collections, updates_collections)


def mean(
    values: Any, weights: Any = None, metrics_collections: Any = None, updates_collections: Any = None, name: Any = None
) -> Metric:
    """The running weighted mean of all elements of `values`: `(value, update)`."""
    return _mean(values, weights, metrics_collections, updates_collections, name, "mean")


def mean_tensor(
    values: Any, weights: Any = None, metrics_collections: Any = None, updates_collections: Any = None, name: Any = None
) -> Metric:
    """The running weighted mean of each element of `values` on its own: `(value, update)`."""
    with variable_scope(name, "mean", [values, weights]):
        values = cast(values, dtypes.float32)
        weights = weights_for(values, weights)
        totals = [
            running("total_tensor", values * weights, values.shape),
            running("count_tensor", weights, values.shape),
        ]
        return published(ratio, totals, metrics_collections, updates_collections)


def accuracy(
    labels: Any,
    predictions: Any,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running share of predictions that equal their labels: `(value, update)`."""
    labels, predictions = matched(labels, predictions)
    values = equal(cast(predictions, labels.dtype), labels)
    return _mean(values, weights, metrics_collections, updates_collections, name or "accuracy", "accuracy")


def mean_absolute_error(
    labels: Any,
    predictions: Any,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running mean of `abs(predictions - labels)`: `(value, update)`."""
    labels, predictions = matched(labels, predictions)
    values = abs(predictions - labels)
    return _mean(
        values, weights, metrics_collections, updates_collections, name or "mean_absolute_error", "mean_absolute_error"
    )


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running mean of `(predictions - labels) ** 2`: `(value, update)`."""
    labels, predictions = matched(labels, predictions)
    values = raw.SquaredDifference(labels, predictions)
    return _mean(
        values, weights, metrics_collections, updates_collections, name or "mean_squared_error", "mean_squared_error"
    )


def root_mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The square root of the running mean squared error: `(value, update)`."""
    labels, predictions = matched(labels, predictions)
    values = raw.SquaredDifference(labels, predictions)
    return _mean(
        values,
        weights,
        metrics_collections,
        updates_collections,
        name or "root_mean_squared_error",
        "root_mean_squared_error",
        finish=sqrt,
    )


def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The running mean of `abs(predictions - labels) / normalizer`: `(value, update)`."""
    labels, predictions = matched(labels, predictions)
    errors = raw.DivNoNan(abs(labels - predictions), matched(normalizer, predictions)[0])
    return mean(errors, weights, metrics_collections, updates_collections, name or "mean_relative_error")


def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The running mean of one minus the dot product of unit vectors along `dim`: `(value, update)`."""
    return _mean(
        reduce_sum(raw.Mul(*matched(labels, predictions)), [dim], True),
        weights,
        metrics_collections,
        updates_collections,
        name or "mean_cosine_distance",
        "mean",
        lambda similarity: 1 - similarity,
    )


def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The running share of `values` below `threshold`, from 0 to 1: `(value, update)`."""
    return mean(
        raw.Less(values, threshold),
        weights,
        metrics_collections,
        updates_collections,
        name or "percentage_below_threshold",
    )


def _class_pairs(labels: Any, predictions: Any, weights: Any, num_classes: int, dtype: DType) -> list[Tensor]:
    """The labels, predictions and weights as vectors. A label outside the classes is an error."""
    labels, predictions = (reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions))
    weights = broadcast_weights(reshape(cast(1 if weights is None else weights, dtype), [-1]), labels)
    return [_checked_classes(labels, num_classes, "labels"), predictions, weights]


def _checked_classes(ids: Tensor, num_classes: int, what: str) -> Tensor:
    with control_dependencies([raw.Assert(reduce_all((ids >= 0) & (ids < num_classes)), [f"`{what}` out of bound"])]):
        return identity(ids)


def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The update gives the accuracy of each class."""
    with variable_scope(name, "mean_accuracy", [predictions, labels, weights]):
        labels, predictions, weights = _class_pairs(labels, predictions, weights, num_classes, dtypes.float32)
        total, count = (
            running(label, raw.UnsortedSegmentSum(amounts, labels, num_classes), [num_classes])
            for label, amounts in (
                ("total", weights),
                ("count", weights * cast(equal(labels, predictions), dtypes.float32)),
            )
        )
        return collected(
            reduce_mean(ratio(count[0], total[0]), name="mean_accuracy"),
            ratio(count[1], total[1]),
            metrics_collections,
            updates_collections,
        )


def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The mean is over the classes that have occurred. The update gives the confusion matrix."""
    with variable_scope(name, "mean_iou", [predictions, labels, weights]):
        labels, predictions, weights = _class_pairs(labels, predictions, weights, num_classes, dtypes.float64)
        cells = stack([labels, _checked_classes(predictions, num_classes, "predictions")], 1)
        shape = [num_classes, num_classes]
        total, update = running("total_confusion_matrix", raw.ScatterNd(cells, weights, shape), shape)
        both = raw.DiagPart(total)
        union = reduce_sum(total, 0) + reduce_sum(total, 1) - both
        value = ratio(reduce_sum(ratio(both, union)), reduce_sum(cast(union > 0, dtypes.float64)))
        return collected(cast(value, dtypes.float32, "mean_iou"), update, metrics_collections, updates_collections)
