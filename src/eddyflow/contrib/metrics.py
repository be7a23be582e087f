"""tf.contrib.metrics: mostly tf.metrics with predictions before labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.metrics import confusion
from eddyflow.api.metrics.totals import collected, metric_variable, published, ratio, running, weights_for
from eddyflow.graph import Tensor

streaming_percentage_less = tf.metrics.percentage_below
streaming_mean_tensor = tf.metrics.mean_tensor
streaming_mean = tf.metrics.mean


def streaming_accuracy(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.accuracy` with the predictions before the labels."""
    return tf.metrics.accuracy(labels, predictions, *args, **kwargs)


def streaming_auc(predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`tf.metrics.auc` with the predictions before the labels."""
    return tf.metrics.auc(labels, predictions, *args, **kwargs)


def streaming_false_negatives(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.false_negatives` with the predictions before the labels."""
    return tf.metrics.false_negatives(labels, predictions, *args, **kwargs)


def streaming_false_negatives_at_thresholds(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.false_negatives_at_thresholds` with the predictions before the labels."""
    return tf.metrics.false_negatives_at_thresholds(labels, predictions, *args, **kwargs)


def streaming_false_positives(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.false_positives` with the predictions before the labels."""
    return tf.metrics.false_positives(labels, predictions, *args, **kwargs)


def streaming_false_positives_at_thresholds(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.false_positives_at_thresholds` with the predictions before the labels."""
    return tf.metrics.false_positives_at_thresholds(labels, predictions, *args, **kwargs)


def streaming_mean_absolute_error(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.mean_absolute_error` with the predictions before the labels."""
    return tf.metrics.mean_absolute_error(labels, predictions, *args, **kwargs)


def streaming_mean_cosine_distance(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.mean_cosine_distance` with the predictions before the labels."""
    return tf.metrics.mean_cosine_distance(labels, predictions, *args, **kwargs)


def streaming_mean_iou(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.mean_iou` with the predictions before the labels."""
    return tf.metrics.mean_iou(labels, predictions, *args, **kwargs)


def streaming_mean_relative_error(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.mean_relative_error` with the predictions before the labels."""
    return tf.metrics.mean_relative_error(labels, predictions, *args, **kwargs)


def streaming_mean_squared_error(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.mean_squared_error` with the predictions before the labels."""
    return tf.metrics.mean_squared_error(labels, predictions, *args, **kwargs)


def streaming_precision(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.precision` with the predictions before the labels."""
    return tf.metrics.precision(labels, predictions, *args, **kwargs)


def streaming_precision_at_thresholds(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.precision_at_thresholds` with the predictions before the labels."""
    return tf.metrics.precision_at_thresholds(labels, predictions, *args, **kwargs)


def streaming_recall(predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`tf.metrics.recall` with the predictions before the labels."""
    return tf.metrics.recall(labels, predictions, *args, **kwargs)


def streaming_recall_at_thresholds(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.recall_at_thresholds` with the predictions before the labels."""
    return tf.metrics.recall_at_thresholds(labels, predictions, *args, **kwargs)


def streaming_root_mean_squared_error(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.root_mean_squared_error` with the predictions before the labels."""
    return tf.metrics.root_mean_squared_error(labels, predictions, *args, **kwargs)


def streaming_sensitivity_at_specificity(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.sensitivity_at_specificity` with the predictions before the labels."""
    return tf.metrics.sensitivity_at_specificity(labels, predictions, *args, **kwargs)


def streaming_sparse_average_precision_at_k(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.average_precision_at_k` with the predictions before the labels."""
    return tf.metrics.average_precision_at_k(labels, predictions, *args, **kwargs)


def streaming_sparse_precision_at_k(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.precision_at_k` with the predictions before the labels."""
    return tf.metrics.precision_at_k(labels, predictions, *args, **kwargs)


def streaming_sparse_recall_at_k(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.recall_at_k` with the predictions before the labels."""
    return tf.metrics.recall_at_k(labels, predictions, *args, **kwargs)


def streaming_specificity_at_sensitivity(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.specificity_at_sensitivity` with the predictions before the labels."""
    return tf.metrics.specificity_at_sensitivity(labels, predictions, *args, **kwargs)


def streaming_true_negatives(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.true_negatives` with the predictions before the labels."""
    return tf.metrics.true_negatives(labels, predictions, *args, **kwargs)


def streaming_true_negatives_at_thresholds(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.true_negatives_at_thresholds` with the predictions before the labels."""
    return tf.metrics.true_negatives_at_thresholds(labels, predictions, *args, **kwargs)


def streaming_true_positives(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.true_positives` with the predictions before the labels."""
    return tf.metrics.true_positives(labels, predictions, *args, **kwargs)


def streaming_true_positives_at_thresholds(
    predictions: TensorInput, labels: TensorInput, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """`tf.metrics.true_positives_at_thresholds` with the predictions before the labels."""
    return tf.metrics.true_positives_at_thresholds(labels, predictions, *args, **kwargs)


def streaming_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Any:
    """The running share of examples whose label is among the `k` best predictions: `(value, update)`."""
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
    """The running unbiased covariance of predictions and labels: `(value, update)`.

    Its variables are not named as in TensorFlow.
    """

    def covariance(n: Any, x: Any, y: Any, xy: Any, _xx: Any, _yy: Any) -> Any:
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
    """The running correlation coefficient of predictions and labels: `(value, update)`."""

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


def streaming_sparse_precision_at_top_k(top_k_predictions: Any, labels: Any, *args: Any, **kwargs: Any) -> Any:
    """`tf.metrics.precision_at_top_k`, with `k` taken from the shape of the predictions."""
    return tf.metrics.precision_at_top_k(labels, top_k_predictions, None, *args, **kwargs)


def sparse_recall_at_top_k(labels: Any, top_k_predictions: Any, *args: Any, **kwargs: Any) -> Any:
    """`tf.metrics.recall_at_top_k`, with `k` taken from the shape of the predictions."""
    return tf.metrics.recall_at_top_k(labels, top_k_predictions, None, *args, **kwargs)


def count(
    values: Any, weights: Any = None, metrics_collections: Any = None, updates_collections: Any = None, name: Any = None
) -> Any:
    """The running weighted number of `values`: `(value, update)`."""
    with tf.variable_scope(name, "count", [values, weights]):
        total = running("count", tf.reduce_sum(weights_for(tf.convert_to_tensor(values), weights)))
        return published(tf.identity, [total], metrics_collections, updates_collections)


def streaming_concat(
    values: Any,
    axis: int = 0,
    max_size: int | None = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Any:
    """All the batches so far, joined. The update gives their length."""
    with tf.variable_scope(name, "streaming_concat", [values]):
        values = tf.convert_to_tensor(values)
        sizes, axis = values.shape.as_list(), range(len(values.shape))[axis]
        sizes[axis] = 0
        array = metric_variable(sizes, values.dtype, validate_shape=False, name="array")
        joined = tf.concat([array, values], axis)[(*[slice(None)] * axis, slice(max_size))]
        update = tf.shape(tf.assign(array, joined, validate_shape=False))[axis]
        sizes[axis] = None
        return collected(tf.ensure_shape(array, sizes), update, metrics_collections, updates_collections)


def f1_score(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Any:
    """The best score at any threshold."""

    def best(tp: Any, fn: Any, fp: Any) -> Any:
        return tf.reduce_max(ratio(2 * tp, 2 * tp + fn + fp))

    with tf.variable_scope(name, "f1", [labels, predictions, weights]):
        kinds = ["true_positives", "false_negatives", "false_positives"]
        totals = confusion.totals_at(confusion.covering(num_thresholds), kinds, labels, predictions, weights)
        return published(best, totals, metrics_collections, updates_collections)


def cohen_kappa(
    labels: Any,
    predictions_idx: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Any:
    """The running agreement of predictions with labels beyond what chance would give: `(value, update)`."""

    def kappa(agreed: Any, by_label: Any, by_prediction: Any) -> Any:
        total = tf.reduce_sum(by_label)
        by_chance = ratio(tf.reduce_sum(by_label * by_prediction), total)
        return tf.div_no_nan(tf.reduce_sum(agreed) - by_chance, total - by_chance)

    with tf.variable_scope(name, "cohen_kappa", [labels, predictions_idx, weights]):
        counts = tf.confusion_matrix(labels, predictions_idx, num_classes, tf.float64, weights=weights)
        amounts = {"po": tf.diag_part(counts), "pe_row": tf.reduce_sum(counts, 1), "pe_col": tf.reduce_sum(counts, 0)}
        totals = [running(label, amount, [num_classes]) for label, amount in amounts.items()]
        return published(kappa, totals, metrics_collections, updates_collections)


def streaming_false_positive_rate(
    predictions: TensorInput,
    labels: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The running share of false labels that are predicted true: `(value, update)`."""
    with tf.variable_scope(name, "false_positive_rate", [predictions, labels, weights]):
        return confusion.running_share(
            "false_positives", "true_negatives", labels, predictions, weights, metrics_collections, updates_collections
        )


def streaming_false_negative_rate(
    predictions: TensorInput,
    labels: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The running share of true labels that are predicted false: `(value, update)`."""
    with tf.variable_scope(name, "false_negative_rate", [predictions, labels, weights]):
        return confusion.running_share(
            "false_negatives", "true_positives", labels, predictions, weights, metrics_collections, updates_collections
        )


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
    """The count of each pair of label (the row) and prediction (the column) in one batch."""
    return tf.confusion_matrix(labels, predictions, num_classes, tf.as_dtype(dtype), name, weights)


def aggregate_metrics(*value_update_tuples: Any) -> tuple[list[Any], list[Any]]:
    """The values and the updates of several `(value, update)` pairs, as two lists."""
    values, updates = zip(*value_update_tuples)
    return list(values), list(updates)


def aggregate_metric_map(names_to_tuples: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values and the updates of a dict of `(value, update)` pairs, as two dicts."""
    values, updates = aggregate_metrics(*names_to_tuples.values())
    return dict(zip(names_to_tuples, values)), dict(zip(names_to_tuples, updates))
