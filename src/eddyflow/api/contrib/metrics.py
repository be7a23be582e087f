"""tf.contrib.metrics: mostly tf.metrics with predictions before labels."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf


def _predictions_first(name: str) -> Callable[..., Any]:
    def metric(predictions: Any, labels: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(tf.metrics, name)(labels, predictions, *args, **kwargs)

    metric.__name__ = f"streaming_{name}"
    return metric


def __getattr__(name: str) -> Any:
    """Each `streaming_x` that is `tf.metrics.x`."""
    core = name.removeprefix("streaming_").replace("percentage_less", "percentage_below")
    core = core.replace("sparse_precision", "precision").replace("sparse_recall", "recall")
    # These four take other arguments, or give other results, than their namesakes.
    differs = core.endswith(("_top_k", "_negatives_at_thresholds", "_positives_at_thresholds", "mean_cosine_distance"))
    if not name.startswith("streaming_") or differs or core not in dir(tf.metrics):
        raise AttributeError(name)
    function = getattr(tf.metrics, core)
    return _predictions_first(core) if "labels" in inspect.signature(function).parameters else function


def streaming_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Any:
    hits = tf.cast(tf.nn.in_top_k(predictions, labels, k), tf.float32)
    return tf.metrics.mean(hits, weights, metrics_collections, updates_collections, name or f"recall_at_{k}")


def streaming_covariance(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Any:
    def covariance(n: Any, x: Any, y: Any, xy: Any, xx: Any, yy: Any) -> Any:
        return (xy - x * y / n) / (n - 1)

    return _of_moments(covariance, predictions, labels, weights, metrics_collections, updates_collections, name)


def streaming_pearson_correlation(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Any:
    def pearson_r(n: Any, x: Any, y: Any, xy: Any, xx: Any, yy: Any) -> Any:
        return (xy - x * y / n) / tf.sqrt((xx - x * x / n) * (yy - y * y / n))

    return _of_moments(pearson_r, predictions, labels, weights, metrics_collections, updates_collections, name)


def _of_moments(
    formula: Callable[..., Any],
    predictions: Any,
    labels: Any,
    weights: Any,
    metrics_collections: Any,
    updates_collections: Any,
    name: str | None,
) -> Any:
    """A metric of the weighted sums of 1, x, y, xy, xx and yy, which are kept in double precision."""
    with tf.variable_scope(name, formula.__name__, [predictions, labels]):
        x = tf.cast(predictions, tf.float64)
        y = tf.reshape(tf.cast(labels, tf.float64), tf.shape(x))
        weights = tf.cast(1.0 if weights is None else weights, tf.float64)
        batch = [tf.reduce_sum(weights * term) for term in (tf.ones_like(x), x, y, x * y, x * x, y * y)]
        sums = tf.Variable(
            tf.zeros([6], tf.float64), False, [tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.METRIC_VARIABLES], name="sums"
        )
        results = [tf.cast(formula(*tf.unstack(each)), tf.float32) for each in (sums, sums.assign_add(batch))]
    for collections, result in zip((metrics_collections, updates_collections), results):
        tf.add_to_collections(collections or (), result)
    return tuple(results)


def accuracy(predictions: Any, labels: Any, weights: Any = None, name: str | None = None) -> Any:
    """The accuracy of one batch."""
    if labels.dtype.is_floating or not labels.dtype.is_compatible_with(predictions.dtype):
        raise ValueError(
            f"Predictions and labels must have one integer, bool or string type, but have "
            f"{predictions.dtype.name} and {labels.dtype.name}"
        )
    with tf.name_scope(name, "accuracy", [predictions, labels]):
        hits = tf.cast(tf.equal(predictions, labels), tf.float32)
        weights = tf.ones_like(hits) * (1.0 if weights is None else weights)
        return tf.reduce_sum(hits * weights) / tf.reduce_sum(weights)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = "int32",
    name: str | None = None,
    weights: Any = None,
) -> Any:
    return tf.confusion_matrix(labels, predictions, num_classes, tf.as_dtype(dtype), name, weights)


def aggregate_metrics(*value_update_tuples: Any) -> tuple[list[Any], list[Any]]:
    values, updates = zip(*value_update_tuples)
    return list(values), list(updates)


def aggregate_metric_map(names_to_tuples: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    values, updates = aggregate_metrics(*names_to_tuples.values())
    return dict(zip(names_to_tuples, values)), dict(zip(names_to_tuples, updates))
