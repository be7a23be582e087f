"""`tf.keras.metrics`: Keras's functions, and classes that keep totals, which Keras runs as its stateful metrics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import backend as K

import eddyflow.v1 as tf
from eddyflow.api.layers.base import snake_case
from eddyflow.keras import losses
from eddyflow.keras.base import Layer


def __getattr__(name: str) -> Any:
    return CLASSES[name] if name in CLASSES else getattr(keras.metrics, name)


class Metric(Layer):
    """Subclasses make variables with `add_weight`, and define `update_state` and `result`."""

    def __init__(self, name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        self.stateful = self.built = True

    def add_weight(self, name: Any = None, shape: Any = (), *args: Any, **kwargs: Any) -> Any:
        return super().add_weight(name, shape, *args, **{"initializer": "zeros", **kwargs, "trainable": False})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with tf.control_dependencies(tf.nest.flatten(self.update_state(*args, **kwargs))):
            return tf.identity(self.result())

    def reset_states(self) -> None:
        K.batch_set_value([(weight, np.zeros(weight.shape.as_list())) for weight in self.weights])

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype}


class Mean(Metric):
    def __init__(self, name: str = "mean", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total, self.count = self.add_weight("total"), self.add_weight("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = tf.cast(values, self.dtype)
        weights = tf.ones_like(values) * tf.cast(1 if sample_weight is None else sample_weight, self.dtype)
        return tf.group(
            self.total.assign_add(tf.reduce_sum(values * weights)), self.count.assign_add(tf.reduce_sum(weights))
        )

    def result(self) -> Any:
        return tf.div_no_nan(self.total, self.count)


class Sum(Mean):
    def __init__(self, name: str = "sum", dtype: Any = None) -> None:
        super().__init__(name, dtype)

    def result(self) -> Any:
        return tf.identity(self.total)


def _mean_of(class_name: str, function: Callable[..., Any], finish: Callable[[Any], Any] = tf.identity) -> Any:
    class Averaged(Mean):
        def __init__(self, name: str = snake_case(class_name), dtype: Any = None, **options: Any) -> None:
            super().__init__(name, dtype)
            self._options = options

        def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
            values = function(tf.cast(y_true, self.dtype), tf.cast(y_pred, self.dtype), **self._options)
            return super().update_state(values, sample_weight)

        def result(self) -> Any:
            return finish(super().result())

        def get_config(self) -> dict[str, Any]:
            return {**super().get_config(), **self._options}

    Averaged.__name__ = Averaged.__qualname__ = class_name
    return Averaged


def _ratio(class_name: str, of_predicted: bool) -> Any:
    """Precision or recall: the mean of one side being positive, among those where the other side is."""

    class Ratio(Mean):
        def __init__(self, thresholds: float = 0.5, name: str = class_name.lower(), dtype: Any = None) -> None:
            super().__init__(name, dtype)
            self.thresholds = float(thresholds)

        def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
            predicted = tf.cast(y_pred, self.dtype) > self.thresholds
            sides = [
                tf.cast(side, self.dtype)
                for side in (tf.reshape(tf.cast(y_true, tf.bool), tf.shape(predicted)), predicted)
            ]
            return super().update_state(
                sides[not of_predicted], sides[of_predicted] * (1 if sample_weight is None else sample_weight)
            )

    Ratio.__name__ = Ratio.__qualname__ = class_name
    return Ratio


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Any:
    best = tf.argmax(y_pred, -1)
    return tf.cast(tf.equal(tf.reshape(tf.cast(y_true, best.dtype), tf.shape(best)), best), K.floatx())


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Any:
    return K.mean(tf.equal(tf.cast(y_true, y_pred.dtype), tf.cast(y_pred > threshold, y_pred.dtype)), -1)


_FUNCTIONS = {
    **losses.FUNCTIONS,
    "Accuracy": tf.equal,
    "BinaryAccuracy": binary_accuracy,
    "CategoricalAccuracy": keras.metrics.categorical_accuracy,
    "SparseCategoricalAccuracy": sparse_categorical_accuracy,
    "TopKCategoricalAccuracy": lambda y_true, y_pred, k=5: tf.nn.in_top_k(y_pred, tf.argmax(y_true, -1), k),
    "SparseTopKCategoricalAccuracy": lambda y_true, y_pred, k=5: tf.nn.in_top_k(
        y_pred, tf.cast(tf.reshape(y_true, [-1]), tf.int32), k
    ),
}
CLASSES = {name: _mean_of(name, function) for name, function in _FUNCTIONS.items()} | {
    "RootMeanSquaredError": _mean_of("RootMeanSquaredError", tf.squared_difference, tf.sqrt),
    "Precision": _ratio("Precision", True),
    "Recall": _ratio("Recall", False),
}
