"""Metrics of the `k` classes with the highest scores, against a set of labels for each example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.api.array.arrays import concat, reshape
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.metrics.totals import Metric, published, ratio, running
from eddyflow.api.nn.weighting import broadcast_weights
from eddyflow.api.numerical.math import equal, minimum
from eddyflow.api.numerical.reductions import reduce_any, reduce_sum
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, ones_like, raw, shape_of


def _label_sets(labels: Any, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The labels as a dense [..., count] tensor, and a mask of the entries that are labels and not padding."""
    if hasattr(labels, "dense_shape"):
        indices, values, shape = (convert(part) for part in (labels.indices, labels.values, labels.dense_shape))
        ids, real = (
            raw.ScatterNd(cast(indices, dtypes.int64), cast(x, dtypes.int64), cast(shape, dtypes.int64))
            for x in (values, ones_like(values))
        )
    else:
        ids = cast(labels, dtypes.int64)
        real = ones_like(ids)
    shape = concat([shape_of(chosen)[:-1], [-1]], 0)
    return reshape(ids, shape), reshape(real, shape) > 0


def _among(ids: Tensor, others: Tensor, counted: Any = True) -> Tensor:
    """Whether each of `ids` is one of the `counted` entries of `others`."""
    return reduce_any(equal(ids[..., None], others[..., None, :]) & counted, -1)


def _distinct(ids: Tensor) -> Tensor:
    """Whether each entry is the first with its value."""
    places = raw.Range(0, shape_of(ids)[-1], 1)
    return ~_among(ids, ids, places[:, None] > places)


def _suffix(k: Any, class_id: int | None = None) -> str:
    return f"_at_{'k' if k is None else k}" + ("" if class_id is None else f"_class{class_id}")


def _running_sum(name: str, values: Tensor, weights: Any) -> Metric:
    with name_scope(name) as scope:
        return running(
            scope,
            reduce_sum(values * broadcast_weights(cast(1 if weights is None else weights, dtypes.float64), values)),
        )


def _hits_and_misses(
    miss: str, labels: Any, predictions_idx: Any, k: int | None, class_id: int | None, weights: Any
) -> list[Any]:
    """Running totals of true positives and of `miss`, which is "false_positive" or "false_negative"."""
    chosen = cast(predictions_idx, dtypes.int64)
    ids, real = _label_sets(labels, chosen)
    if miss == "false_positive":
        subjects, hit, counted = chosen, _among(chosen, ids, real[..., None, :]), _distinct(chosen)
    else:
        subjects, hit, counted = ids, _among(ids, chosen), real & _distinct(ids)
    if class_id is not None:
        counted &= equal(subjects, class_id)
    return [
        _running_sum(label + _suffix(k, class_id), reduce_sum(cast(mask & counted, dtypes.float64), -1), weights)
        for label, mask in (("true_positive", hit), (miss, ~hit))
    ]


def _share_of_hits(hits: Tensor, misses: Tensor) -> Tensor:
    return hits / (hits + misses)


def precision_at_top_k(
    labels: TensorInput,
    predictions_idx: TensorInput,
    k: int | None = None,
    class_id: int | None = None,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """As `precision_at_k`, given the chosen classes in place of scores."""
    with name_scope(name, "precision" + _suffix(k, class_id), [predictions_idx, weights]):
        totals = _hits_and_misses("false_positive", labels, predictions_idx, k, class_id, weights)
        return published(_share_of_hits, totals, metrics_collections, updates_collections)


def precision_at_k(
    labels: TensorInput,
    predictions: TensorInput,
    k: int,
    class_id: int | None = None,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running share of the `k` best-scored classes that are labels: `(value, update)`."""
    with name_scope(name, "precision" + _suffix(k, class_id), [predictions, weights]) as scope:
        chosen = raw.TopKV2(predictions, k)[1]
        return precision_at_top_k(labels, chosen, k, class_id, weights, metrics_collections, updates_collections, scope)


def recall_at_top_k(
    labels: TensorInput,
    predictions_idx: TensorInput,
    k: int | None = None,
    class_id: int | None = None,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """As `recall_at_k`, given the chosen classes in place of scores."""
    with name_scope(name, "recall" + _suffix(k, class_id), [predictions_idx, weights]):
        totals = _hits_and_misses("false_negative", labels, predictions_idx, k, class_id, weights)
        return published(_share_of_hits, totals, metrics_collections, updates_collections)


def recall_at_k(
    labels: TensorInput,
    predictions: TensorInput,
    k: int,
    class_id: int | None = None,
    weights: TensorInput | None = None,
    metrics_collections: Sequence[str] | None = None,
    updates_collections: Sequence[str] | None = None,
    name: str | None = None,
) -> Metric:
    """The running share of the labels that are among the `k` best-scored classes: `(value, update)`."""
    with name_scope(name, "recall" + _suffix(k, class_id), [predictions, weights]) as scope:
        chosen = raw.TopKV2(predictions, k)[1]
        return recall_at_top_k(labels, chosen, k, class_id, weights, metrics_collections, updates_collections, scope)


def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: Any = None,
) -> Metric:
    """The running mean of each row's average precision over its `k` best classes: `(value, update)`."""
    if k < 1:
        raise ValueError(f"Invalid k={k}.")
    with name_scope(name, "average_precision" + _suffix(k), [predictions, weights]):
        predictions = convert(predictions)
        chosen = cast(raw.TopKV2(predictions, k)[1], dtypes.int64)
        ids, real = _label_sets(labels, chosen)
        real &= (ids >= 0) & (ids < cast(shape_of(predictions)[-1], dtypes.int64))
        totals = _average_precision_totals(chosen, ids, real, k, weights)
        return published(ratio, totals, metrics_collections, updates_collections)


def average_precision_at_top_k(
    labels: TensorInput,
    predictions_idx: TensorInput,
    weights: TensorInput | None = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """As `average_precision_at_k`, for rows of classes that are ranked already."""
    with name_scope(name, "average_precision_at_top_k", [predictions_idx, weights]):
        chosen = cast(predictions_idx, dtypes.int64)
        if (k := chosen.shape.dimension(-1).value) is None:
            raise ValueError("`predictions_idx` needs a static size for its last axis.")
        totals = _average_precision_totals(chosen, *_label_sets(labels, chosen), k, weights)
        return published(ratio, totals, metrics_collections, updates_collections)


def _average_precision_totals(chosen: Tensor, ids: Tensor, real: Tensor, k: int, weights: Any) -> list[Metric]:
    hits = cast(_among(chosen, ids, real[..., None, :]), dtypes.float64)
    precisions = reduce_sum(hits * raw.Cumsum(hits, -1) / np.arange(1.0, k + 1), -1)
    average = precisions / minimum(reduce_sum(cast(real, dtypes.float64), -1), k)
    most, total = _running_sum("max", ones_like(average), weights), _running_sum("total", average, weights)
    return [total, most]
