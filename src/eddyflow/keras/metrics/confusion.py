"""The metrics that count true and false positives and negatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.metrics.confusion import interpolated_pr_area
from eddyflow.keras.backend.settings import epsilon
from eddyflow.keras.metrics.base import Metric, weights_like
from eddyflow.keras.reduction import aligned
from eddyflow.keras.serialization import Config

# For each count: the label and the guess that it is for.
_CASES = {
    "true_positives": (True, True),
    "true_negatives": (False, False),
    "false_positives": (False, True),
    "false_negatives": (True, False),
}
_BELOW_ALL = -1e10


def _checked(thresholds: Any, default: float = 0.5) -> list[float]:
    if thresholds is None:
        return [default]
    listed = list(thresholds) if np.ndim(thresholds) else [thresholds]
    if invalid := [each for each in listed if each is None or not 0 <= each <= 1]:
        raise ValueError(f"These thresholds lie outside [0, 1]: {invalid}")
    return listed


class _Counts(Metric):
    """Each of `_kinds` is a variable with an entry for each threshold."""

    _kinds: tuple[str, ...] = tuple(_CASES)
    top_k: int | None = None
    class_id: int | None = None

    def __init__(self, thresholds: list[float], name: str | None, dtype: Any) -> None:
        super().__init__(name, dtype)
        self.thresholds = thresholds
        for kind in self._kinds:
            self._add_count(kind)

    def _add_count(self, kind: str) -> None:
        setattr(self, kind, self.add_weight(kind, [len(self.thresholds)]))

    def _count(self, kind: str) -> Any:
        return getattr(self, kind)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Operation:
        labels, scores = aligned(tf.cast(y_true, tf.bool), tf.cast(y_pred, self.dtype))
        scores.shape.assert_is_compatible_with(labels.shape)
        in_range = tf.reduce_all((scores >= 0) & (scores <= 1))
        with tf.control_dependencies([tf.Assert(in_range, ["predictions must be >= 0 and <= 1:", scores])]):
            weights = tf.identity(weights_like(scores, sample_weight))
        if self.top_k is not None:
            chosen = tf.reduce_sum(tf.one_hot(tf.nn.top_k(scores, self.top_k).indices, tf.shape(scores)[-1]), -2)
            scores = tf.where_v2(chosen > 0, scores, _BELOW_ALL)
        parts = [x if self.class_id is None else x[..., self.class_id] for x in (labels, scores, weights)]
        labels, scores, weights = (tf.reshape(x, [-1]) for x in parts)
        guesses = scores > tf.constant(self.thresholds, self.dtype)[:, None]
        updates = []
        for kind in self._kinds:
            label, guess = _CASES[kind]
            counted = tf.cast(tf.equal(labels, label) & tf.equal(guesses, guess), self.dtype)
            updates.append(self._count(kind).assign_add(tf.reduce_sum(counted * weights, 1)))
        return tf.group(updates)

    def _share(self, hits: str, misses: str) -> tf.Tensor:
        return tf.div_no_nan(self._count(hits), self._count(hits) + self._count(misses))

    def _by_threshold(self, values: tf.Tensor) -> tf.Tensor:
        return values[0] if len(self.thresholds) == 1 else values


class _Count(_Counts):
    def __init__(self, thresholds: Any = None, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(_checked(thresholds), name, dtype)
        self.init_thresholds = thresholds

    def _add_count(self, kind: str) -> None:
        del kind  # There is only one.
        self.accumulator = self.add_weight("accumulator", [len(self.thresholds)])

    def _count(self, kind: str) -> Any:
        del kind  # There is only one.
        return self.accumulator

    def result(self) -> tf.Tensor:
        return self._by_threshold(tf.identity(self.accumulator))

    def get_config(self) -> Config:
        return {**super().get_config(), "thresholds": self.init_thresholds}


class TruePositives(_Count):
    """The weight of the positive samples that are predicted over each threshold."""

    _kinds = ("true_positives",)


class TrueNegatives(_Count):
    """The weight of the negative samples that are not predicted over each threshold."""

    _kinds = ("true_negatives",)


class FalsePositives(_Count):
    """The weight of the negative samples that are predicted over each threshold."""

    _kinds = ("false_positives",)


class FalseNegatives(_Count):
    """The weight of the positive samples that are not predicted over each threshold."""

    _kinds = ("false_negatives",)


class _Share(_Counts):
    def __init__(
        self,
        thresholds: Any = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_checked(thresholds, 0.5 if top_k is None else _BELOW_ALL), name, dtype)
        self.init_thresholds, self.top_k, self.class_id = thresholds, top_k, class_id

    def result(self) -> tf.Tensor:
        return self._by_threshold(self._share(*self._kinds))

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "thresholds": self.init_thresholds,
            "top_k": self.top_k,
            "class_id": self.class_id,
        }


class Precision(_Share):
    """The share of the predicted positives that are positive."""

    _kinds = ("true_positives", "false_positives")


class Recall(_Share):
    """The share of the positives that are predicted."""

    _kinds = ("true_positives", "false_negatives")


class _AtRate(_Counts):
    """One of sensitivity and specificity, at the threshold that brings the other nearest to `value`."""

    def __init__(self, label: str, value: float, num_thresholds: int, name: str | None, dtype: Any) -> None:
        if not 0 <= value <= 1:
            raise ValueError(f"`{label}` has to lie between 0 and 1, inclusive.")
        if num_thresholds <= 0:
            raise ValueError("`num_thresholds` must be > 0.")
        super().__init__([0.5] if num_thresholds == 1 else np.linspace(0, 1, num_thresholds).tolist(), name, dtype)
        self.value, self.num_thresholds = value, num_thresholds

    def _rates(self) -> tuple[tf.Tensor, tf.Tensor]:
        return self._share("true_positives", "false_negatives"), self._share("true_negatives", "false_positives")

    def _where_nearest(self, wanted: tf.Tensor, fixed: tf.Tensor) -> tf.Tensor:
        return wanted[tf.argmin(tf.abs(fixed - self.value))]


class SensitivityAtSpecificity(_AtRate):
    """The share of the positives that are found, where that of the negatives is nearest to `specificity`."""

    def __init__(
        self, specificity: float, num_thresholds: int = 200, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__("specificity", specificity, num_thresholds, name, dtype)
        self.specificity = specificity

    def result(self) -> tf.Tensor:
        sensitivities, specificities = self._rates()
        return self._where_nearest(sensitivities, specificities)

    def get_config(self) -> Config:
        return {**super().get_config(), "num_thresholds": self.num_thresholds, "specificity": self.specificity}


class SpecificityAtSensitivity(_AtRate):
    """The share of the negatives that are found, where that of the positives is nearest to `sensitivity`."""

    def __init__(
        self, sensitivity: float, num_thresholds: int = 200, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__("sensitivity", sensitivity, num_thresholds, name, dtype)
        self.sensitivity = sensitivity

    def result(self) -> tf.Tensor:
        sensitivities, specificities = self._rates()
        return self._where_nearest(specificities, sensitivities)

    def get_config(self) -> Config:
        return {**super().get_config(), "num_thresholds": self.num_thresholds, "sensitivity": self.sensitivity}


_HEIGHTS = {"interpolation": lambda a, b: (a + b) / 2, "minoring": tf.minimum, "majoring": tf.maximum}


class AUC(_Counts):
    """The area under the ROC curve, or that of precision against recall, from counts at fixed thresholds."""

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Sequence[float] | None = None,
    ) -> None:
        if curve.upper() not in ("ROC", "PR"):
            raise ValueError(f'Invalid AUC curve value "{curve}".')
        if summation_method.lower() not in _HEIGHTS:
            raise ValueError(f'Invalid AUC summation method value "{summation_method}".')
        if thresholds is None and num_thresholds <= 1:
            raise ValueError("`num_thresholds` must be > 1.")
        inner = np.linspace(0, 1, num_thresholds)[1:-1].tolist() if thresholds is None else sorted(thresholds)
        super().__init__([-epsilon(), *inner, 1 + epsilon()], name, dtype)
        self.curve, self.summation_method, self.num_thresholds = curve.upper(), summation_method.lower(), len(inner) + 2

    def result(self) -> tf.Tensor:
        if (self.curve, self.summation_method) == ("PR", "interpolation"):
            return interpolated_pr_area(*map(self._count, ("true_positives", "false_negatives", "false_positives")))
        recall = self._share("true_positives", "false_negatives")
        if self.curve == "ROC":
            x, y = self._share("false_positives", "true_negatives"), recall
        else:
            x, y = recall, self._share("true_positives", "false_positives")
        return tf.reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[self.summation_method](y[:-1], y[1:]))

    def get_config(self) -> Config:
        own = {"num_thresholds": self.num_thresholds, "curve": self.curve, "summation_method": self.summation_method}
        return {**super().get_config(), **own, "thresholds": self.thresholds[1:-1]}


class MeanIoU(Metric):
    """The mean, over the classes that occur, of the intersection of labels and predictions over their union."""

    def __init__(self, num_classes: int, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.num_classes = num_classes
        self.total_cm = self.add_weight("total_confusion_matrix", [num_classes] * 2, dtype=tf.float64)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        labels, guesses = tf.reshape(y_true, [-1]), tf.reshape(y_pred, [-1])
        weights = tf.reshape(weights_like(tf.cast(y_true, tf.float64), sample_weight), [-1])
        return self.total_cm.assign_add(
            tf.confusion_matrix(labels, guesses, self.num_classes, tf.float64, weights=weights)
        )

    def result(self) -> tf.Tensor:
        counts = tf.cast(self.total_cm, self.dtype)
        both = tf.diag_part(counts)
        union = tf.reduce_sum(counts, 0) + tf.reduce_sum(counts, 1) - both
        return tf.div_no_nan(tf.reduce_sum(tf.div_no_nan(both, union)), tf.count_nonzero(union, dtype=self.dtype))

    def get_config(self) -> Config:
        return {**super().get_config(), "num_classes": self.num_classes}
