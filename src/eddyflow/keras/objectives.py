"""The losses and metrics of `Model.compile`, chosen and weighted as tf.keras does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from keras.engine import training

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras import losses, metrics


def revived(saved: Any, as_metric: bool = False) -> Any:
    """Loss and metric objects from their saved form, in which Keras has already looked up the class."""
    if isinstance(saved, dict) and saved.keys() == {"class_name", "config"}:
        if isinstance(saved["class_name"], str):
            raise ValueError(f"Unknown loss or metric {saved['class_name']}. Give it in custom_objects.")
        kind = saved["class_name"]
        if as_metric and issubclass(kind, losses.Loss):  # The two modules share some names.
            kind = metrics.CLASSES.get(kind.__name__, kind)
        return kind(**saved["config"])
    if isinstance(saved, dict):
        return {name: revived(item, as_metric) for name, item in saved.items()}
    return [revived(item, as_metric) for item in saved] if isinstance(saved, list) else saved


def with_accuracy_for(loss: Any, chosen: Any) -> Any:
    """Keras tells which accuracy is meant from the loss function, but cannot from a loss object."""
    kind = {
        losses.SparseCategoricalCrossentropy: metrics.SparseCategoricalAccuracy,
        losses.BinaryCrossentropy: metrics.BinaryAccuracy,
    }.get(type(loss))
    return nest.map_structure(lambda each: kind("acc") if kind and each in ("acc", "accuracy") else each, chosen)


def _objective(function: Any, is_loss: bool) -> Callable[..., Any]:
    def value(y_true: Any, y_pred: Any, weights: Any, mask: Any = None) -> Any:
        if mask is not None:
            weights = losses.weighted(tf.cast(mask, y_pred.dtype), 1 if weights is None else weights)
        if isinstance(function, losses.Loss):
            return tf.reduce_mean(function(y_true, y_pred, weights))
        if isinstance(function, metrics.Metric):
            return function(y_true, y_pred, **({} if weights is None else {"sample_weight": weights}))
        values = tf.convert_to_tensor(metrics.ours(function)(y_true, y_pred))
        values = values if values.dtype.is_floating else tf.to_float(values)
        if weights is None:
            return tf.reduce_mean(values)
        values = values[None] if values.rank == 0 else values
        if is_loss:
            return tf.reduce_mean(losses.weighted(values, weights))
        return tf.div_no_nan(*(tf.reduce_mean(losses.weighted(x, weights)) for x in (values, tf.ones_like(values))))

    return function and value


@contextmanager
def weighted_as_in_tf_keras(output_count: int) -> Iterator[None]:
    """Keras leaves masked steps and zero weights out of a loss's mean, where tf.keras counts them.

    It has no hook for this, so its function is replaced meanwhile. It asks for the losses first, then the metrics.
    """
    calls, stock = itertools.count(), training.weighted_masked_objective
    training.weighted_masked_objective = lambda function: _objective(function, next(calls) < output_count)
    try:
        yield
    finally:
        training.weighted_masked_objective = stock
