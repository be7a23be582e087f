"""`tf.keras.metrics`: Keras's functions, and classes that keep totals, which Keras runs as its stateful metrics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import backend as K

import eddyflow.v1 as tf
from eddyflow.api.layers.base import snake_case
from eddyflow.api.metrics.confusion import interpolated_pr_area
from eddyflow.api.nn.weighting import aligned
from eddyflow.keras import losses
from eddyflow.keras.base import Layer


def __getattr__(name: str) -> Any:
    if name in ("cosine_similarity", "kld", "KLD"):
        return getattr(losses, name)
    return CLASSES[name] if name in CLASSES else ours(getattr(keras.metrics, name))


def ours(function: Any) -> Any:
    """tf.keras's version of one of Keras's metrics or losses. Anything else stays as it is."""
    if getattr(function, "__module__", None) == keras.metrics.__name__ and function.__name__.endswith("accuracy"):
        return globals().get(function.__name__, function)
    return losses.ours(function)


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


def _weights_for(values: Any, sample_weight: Any) -> Any:
    return losses.weighted(tf.ones_like(values), 1 if sample_weight is None else sample_weight)


class Mean(Metric):
    def __init__(self, name: str = "mean", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total, self.count = self.add_weight("total"), self.add_weight("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = tf.cast(values, self.dtype)
        weights = _weights_for(values, sample_weight)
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


def _mean_of(
    class_name: str, function: Callable[..., Any], positions: str, finish: Callable[[Any], Any] = tf.identity
) -> Any:
    class Averaged(Mean):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._options = options = losses.by_position(positions.split(), args, kwargs)
            default = _DEFAULT_NAMES.get(class_name) or snake_case(class_name)
            super().__init__(options.pop("name", None) or default, options.pop("dtype", None))

        def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
            pair = tf.cast(y_true, self.dtype), tf.cast(y_pred, self.dtype)
            pair = pair if class_name.startswith("Sparse") else aligned(*pair)
            return super().update_state(function(*pair, **self._options), sample_weight)

        def result(self) -> Any:
            return finish(super().result())

        def get_config(self) -> dict[str, Any]:
            return {**super().get_config(), **self._options}

    Averaged.__name__ = Averaged.__qualname__ = class_name
    return Averaged


class _Counts(Metric):
    """Totals of true and false positives and negatives, with an entry for each threshold."""

    kinds: tuple[str, ...]
    top_k: int | None = None
    class_id: int | None = None

    def __init__(self, thresholds: Any = None, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self._config: dict[str, Any] = {"thresholds": thresholds}
        self.thresholds = np.ravel(0.5 if thresholds is None else thresholds).tolist()
        for kind in self.kinds:
            setattr(self, kind, self.add_weight(kind, [len(self.thresholds)]))

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        labels, scores = aligned(tf.cast(y_true, tf.bool), tf.cast(y_pred, self.dtype))
        weights = _weights_for(scores, sample_weight)
        if self.top_k is not None:
            chosen = tf.reduce_sum(tf.one_hot(tf.nn.top_k(scores, self.top_k).indices, tf.shape(scores)[-1]), -2)
            scores = tf.where(chosen > 0, scores, -np.inf + scores)
        parts = [x if self.class_id is None else x[..., self.class_id] for x in (labels, scores, weights)]
        labels, scores, weights = (tf.reshape(x, [-1]) for x in parts)
        guesses = scores > tf.constant(self.thresholds, self.dtype)[:, None]
        masks = {
            "true_positives": guesses & labels,
            "true_negatives": ~guesses & ~labels,
            "false_positives": guesses & ~labels,
            "false_negatives": ~guesses & labels,
        }
        return tf.group(
            [
                getattr(self, kind).assign_add(tf.reduce_sum(tf.cast(masks[kind], self.dtype) * weights, 1))
                for kind in self.kinds
            ]
        )

    def _share(self, hits: str, misses: str) -> Any:
        return tf.div_no_nan(getattr(self, hits), getattr(self, hits) + getattr(self, misses))

    def result(self) -> Any:
        """The total of one kind, or its share of two."""
        values = self._share(*self.kinds) if self.kinds[1:] else tf.identity(getattr(self, self.kinds[0]))
        return values[0] if len(self.thresholds) == 1 else values

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._config}


class Precision(_Counts):
    kinds = ("true_positives", "false_positives")

    def __init__(
        self,
        thresholds: Any = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(-np.inf if thresholds is None and top_k else thresholds, name, dtype)
        self.top_k, self.class_id = top_k, class_id
        self._config = {"thresholds": thresholds, "top_k": top_k, "class_id": class_id}


class Recall(Precision):
    kinds = ("true_positives", "false_negatives")


class AUC(_Counts):
    kinds = ("true_positives", "true_negatives", "false_positives", "false_negatives")
    _heights = {"interpolation": lambda a, b: (a + b) / 2, "minoring": tf.minimum, "majoring": tf.maximum}

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Any = None,
    ) -> None:
        self.curve, self.summation_method = curve.upper(), summation_method.lower()
        if self.curve not in ("ROC", "PR") or self.summation_method not in self._heights:
            raise ValueError(f"curve must be ROC or PR, and summation_method one of {list(self._heights)}")
        inner = np.linspace(0, 1, num_thresholds)[1:-1].tolist() if thresholds is None else sorted(thresholds)
        super().__init__([-K.epsilon(), *inner, 1 + K.epsilon()], name, dtype)
        self._config = {"curve": curve, "summation_method": summation_method, "thresholds": inner}

    def result(self) -> Any:
        if (self.curve, self.summation_method) == ("PR", "interpolation"):
            return interpolated_pr_area(self.true_positives, self.false_negatives, self.false_positives)
        recall = self._share(*Recall.kinds)
        x, y = (
            (self._share("false_positives", "true_negatives"), recall)
            if self.curve == "ROC"
            else (recall, self._share(*Precision.kinds))
        )
        return tf.reduce_sum((x[:-1] - x[1:]) * self._heights[self.summation_method](y[:-1], y[1:]))


class MeanIoU(Metric):
    def __init__(self, num_classes: int, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.num_classes = num_classes
        self.total_cm = self.add_weight("total_confusion_matrix", [num_classes] * 2, dtype=tf.float64)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        counts = tf.confusion_matrix(y_true, y_pred, self.num_classes, tf.float64, weights=sample_weight)
        return self.total_cm.assign_add(counts)

    def result(self) -> Any:
        counts = tf.cast(self.total_cm, self.dtype)
        both = tf.diag_part(counts)
        union = tf.reduce_sum(counts, 0) + tf.reduce_sum(counts, 1) - both
        return tf.div_no_nan(tf.reduce_sum(tf.div_no_nan(both, union)), tf.count_nonzero(union, dtype=self.dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes}


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Any:
    best = tf.argmax(y_pred, -1)
    return tf.cast(tf.equal(tf.reshape(tf.cast(y_true, best.dtype), tf.shape(best)), best), K.floatx())


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Any:
    return K.mean(tf.equal(tf.cast(y_true, y_pred.dtype), tf.cast(y_pred > threshold, y_pred.dtype)), -1)


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Any:
    return sparse_top_k_categorical_accuracy(tf.argmax(y_true, -1), y_pred, k)


def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Any:
    rows, labels = tf.reshape(y_pred, [-1, tf.shape(y_pred)[-1]]), tf.cast(tf.reshape(y_true, [-1]), tf.int32)
    return tf.reshape(tf.cast(tf.nn.in_top_k(rows, labels, k), K.floatx()), tf.shape(y_pred)[:-1])


_DEFAULT_NAMES = {"KLDivergence": "kullback_leibler_divergence", "LogCoshError": "logcosh"}
# For each mean: its function, and the arguments that it takes by position.
_MEANS: dict[str, tuple[Any, ...]] = {
    **{name: (function, f"name dtype {options}") for name, (function, options) in losses.FUNCTIONS.items()},
    "Accuracy": (tf.equal, "name dtype"),
    "BinaryAccuracy": (binary_accuracy, "name dtype threshold"),
    "CategoricalAccuracy": (keras.metrics.categorical_accuracy, "name dtype"),
    "SparseCategoricalAccuracy": (sparse_categorical_accuracy, "name dtype"),
    "TopKCategoricalAccuracy": (top_k_categorical_accuracy, "k name dtype"),
    "SparseTopKCategoricalAccuracy": (sparse_top_k_categorical_accuracy, "k name dtype"),
    "LogCoshError": (keras.losses.logcosh, "name dtype"),
    "RootMeanSquaredError": (tf.squared_difference, "name dtype", tf.sqrt),
}
CLASSES = {
    **{name: _mean_of(name, *entry) for name, entry in _MEANS.items()},
    **{
        name: type(name, (_Counts,), {"kinds": (snake_case(name),)})
        for name in ("TruePositives", "TrueNegatives", "FalsePositives", "FalseNegatives")
    },
    **{kind.__name__: kind for kind in (AUC, MeanIoU, Precision, Recall)},
}
