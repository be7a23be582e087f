"""Metrics of a binary classifier, from its true and false positives and negatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.api.array.arrays import reshape
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.metrics.totals import Metric, matched, published, ratio, running, weights_for
from eddyflow.api.numerical.math import maximum, minimum
from eddyflow.api.numerical.reductions import argmin, reduce_all, reduce_sum
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.graph import Tensor, dtypes
from eddyflow.ops import cast, convert, ones_like, raw

_EPSILON = 1e-7
# The label and the prediction that each total counts.
_KINDS = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _counted(kind: str, labels: Tensor, guesses: Tensor, weights: Tensor, axis: Any = None) -> Tensor:
    label, guess = _KINDS[kind]
    return reduce_sum(
        cast((labels if label else ~labels) & (guesses if guess else ~guesses), dtypes.float32) * weights, axis
    )


def _total(kind: str, labels: Any, predictions: Any, weights: Any) -> Metric:
    labels, predictions = matched(cast(labels, dtypes.bool), cast(predictions, dtypes.bool))
    return running("count", _counted(kind, labels, predictions, weights_for(predictions, weights)))


def totals_at(thresholds: Any, kinds: Sequence[str], labels: Any, predictions: Any, weights: Any) -> list[Metric]:
    """A total of each kind, with an entry for each threshold."""
    labels, predictions = matched(cast(labels, dtypes.bool), cast(predictions, dtypes.float32))
    in_range = raw.Assert(reduce_all((predictions >= 0) & (predictions <= 1)), ["predictions must be in [0, 1]"])
    with control_dependencies([in_range]):
        guesses = reshape(predictions, [-1]) > np.array(thresholds, np.float32)[:, None]
    labels, weights = reshape(labels, [-1]), reshape(weights_for(predictions, weights), [-1])
    return [running(kind, _counted(kind, labels, guesses, weights, 1), [len(thresholds)]) for kind in kinds]


def _share(hits: Tensor, misses: Tensor) -> Tensor:
    return ratio(hits, hits + misses)


def running_share(
    kind: str,
    other: str,
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None,
    metrics_collections: Sequence[str] | None,
    updates_collections: Sequence[str] | None,
) -> Metric:
    """The running total of `kind` as a share of the totals of `kind` and `other`."""
    totals = []
    for each in (kind, other):
        with variable_scope(None, each):
            totals.append(_total(each, labels, predictions, weights))
    return published(_share, totals, metrics_collections, updates_collections)


def _damped_share(hits: Tensor, misses: Tensor) -> Tensor:
    return hits / (_EPSILON + hits + misses)


def true_positives(
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running weighted count of true labels predicted true: `(value, update)`."""
    with variable_scope(name, "true_positives", [predictions, labels, weights]):
        total = _total("true_positives", labels, predictions, weights)
        return published(convert, [total], metrics_collections, updates_collections)


def false_negatives(
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running weighted count of true labels predicted false: `(value, update)`."""
    with variable_scope(name, "false_negatives", [predictions, labels, weights]):
        total = _total("false_negatives", labels, predictions, weights)
        return published(convert, [total], metrics_collections, updates_collections)


def true_negatives(
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running weighted count of false labels predicted false: `(value, update)`."""
    with variable_scope(name, "true_negatives", [predictions, labels, weights]):
        total = _total("true_negatives", labels, predictions, weights)
        return published(convert, [total], metrics_collections, updates_collections)


def false_positives(
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running weighted count of false labels predicted true: `(value, update)`."""
    with variable_scope(name, "false_positives", [predictions, labels, weights]):
        total = _total("false_positives", labels, predictions, weights)
        return published(convert, [total], metrics_collections, updates_collections)


def precision(
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running share of true predictions whose label is true: `(value, update)`."""
    with variable_scope(name, "precision", [predictions, labels, weights]):
        return running_share(
            "true_positives", "false_positives", labels, predictions, weights, metrics_collections, updates_collections
        )


def recall(
    labels: TensorInput,
    predictions: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running share of true labels that are predicted true: `(value, update)`."""
    with variable_scope(name, "recall", [predictions, labels, weights]):
        return running_share(
            "true_positives", "false_negatives", labels, predictions, weights, metrics_collections, updates_collections
        )


def true_positives_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """`true_positives` for each threshold, where a prediction above it counts as true."""
    with variable_scope(name, "true_positives", [predictions, labels, weights]):
        totals = totals_at(thresholds, ["true_positives"], labels, predictions, weights)
        return published(convert, totals, metrics_collections, updates_collections)


def false_negatives_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """`false_negatives` for each threshold, where a prediction above it counts as true."""
    with variable_scope(name, "false_negatives", [predictions, labels, weights]):
        totals = totals_at(thresholds, ["false_negatives"], labels, predictions, weights)
        return published(convert, totals, metrics_collections, updates_collections)


def true_negatives_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """`true_negatives` for each threshold, where a prediction above it counts as true."""
    with variable_scope(name, "true_negatives", [predictions, labels, weights]):
        totals = totals_at(thresholds, ["true_negatives"], labels, predictions, weights)
        return published(convert, totals, metrics_collections, updates_collections)


def false_positives_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """`false_positives` for each threshold, where a prediction above it counts as true."""
    with variable_scope(name, "false_positives", [predictions, labels, weights]):
        totals = totals_at(thresholds, ["false_positives"], labels, predictions, weights)
        return published(convert, totals, metrics_collections, updates_collections)


def precision_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """`precision` for each threshold, where a prediction above it counts as true."""
    with variable_scope(name, "precision_at_thresholds", [predictions, labels, weights]):
        totals = totals_at(thresholds, ["true_positives", "false_positives"], labels, predictions, weights)
        return published(_damped_share, totals, metrics_collections, updates_collections)


def recall_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """`recall` for each threshold, where a prediction above it counts as true."""
    with variable_scope(name, "recall_at_thresholds", [predictions, labels, weights]):
        totals = totals_at(thresholds, ["true_positives", "false_negatives"], labels, predictions, weights)
        return published(_damped_share, totals, metrics_collections, updates_collections)


def covering(count: int) -> list[float]:
    """Evenly spaced thresholds, from just below 0 to just above 1."""
    return [-_EPSILON, *((i + 1) / (count - 1) for i in range(count - 2)), 1 + _EPSILON]


def interpolated_pr_area(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
    """The area if the counts, and not the precision, vary linearly between thresholds (Davis and Goadrich, 2006)."""
    guessed, gained = tp + fp, tp[:-1] - tp[1:]
    slope = ratio(gained, guessed[:-1] - guessed[1:])
    growth = raw.Select(guessed[1:] > 0, ratio(guessed[:-1], guessed[1:]), ones_like(gained))
    return reduce_sum(ratio(slope * (gained + (tp[1:] - slope * guessed[1:]) * raw.Log(growth)), (tp + fn)[1:]))


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: Any = None,
    summation_method: str = "trapezoidal",
    thresholds: Any = None,
) -> Metric:
    """The running area under the ROC or precision-recall curve, from `num_thresholds` points: `(value, update)`."""
    heights = {
        "minoring": minimum,
        "majoring": maximum,
        **dict.fromkeys(("trapezoidal", "careful_interpolation"), lambda a, b: (a + b) / 2),
    }
    if curve not in ("ROC", "PR") or summation_method not in heights:
        raise ValueError(f"curve must be ROC or PR, and summation_method one of {list(heights)}")

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return interpolated_pr_area(tp, fn, fp)
        found = (tp + 1e-6) / (tp + fn + 1e-6)
        x, y = (fp / (fp + tn + 1e-6), found) if curve == "ROC" else (found, (tp + 1e-6) / (tp + fp + 1e-6))
        return reduce_sum((x[:-1] - x[1:]) * heights[summation_method](y[:-1], y[1:]))

    with variable_scope(name, "auc", [labels, predictions, weights]):
        levels = covering(num_thresholds) if thresholds is None else [-_EPSILON, *sorted(thresholds), 1 + _EPSILON]
        totals = totals_at(levels, list(_KINDS), labels, predictions, weights)
        return published(area, totals, metrics_collections, updates_collections)


def _require_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"`{name}` has to lie between 0 and 1, inclusive.")


def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The running sensitivity at the threshold that comes nearest to `specificity`: `(value, update)`."""

    def sensitivity(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return (tp / (tp + fn + _EPSILON))[argmin(abs(tn / (tn + fp + _EPSILON) - specificity))]

    _require_fraction("specificity", specificity)
    with variable_scope(name, "sensitivity_at_specificity", [predictions, labels, weights]):
        totals = totals_at(covering(num_thresholds), list(_KINDS), labels, predictions, weights)
        return published(sensitivity, totals, metrics_collections, updates_collections)


def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The running specificity at the threshold that comes nearest to `sensitivity`: `(value, update)`."""

    def specificity(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        """At the highest threshold among those whose sensitivity is nearest."""
        return (tn / (tn + fp + _EPSILON))[::-1][argmin(abs(tp / (tp + fn + _EPSILON) - sensitivity)[::-1])]

    _require_fraction("sensitivity", sensitivity)
    with variable_scope(name, "specificity_at_sensitivity", [predictions, labels, weights]):
        totals = totals_at([*covering(num_thresholds)[:-1], 1 - _EPSILON], list(_KINDS), labels, predictions, weights)
        return published(specificity, totals, metrics_collections, updates_collections)
