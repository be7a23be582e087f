"""`tf.keras.losses`: Keras's functions, and the classes that tf.keras wraps them in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
from keras import backend as K

import eddyflow.v1 as tf
from eddyflow.api.layers.base import snake_case


def __getattr__(name: str) -> Any:
    return CLASSES[name] if name in CLASSES else getattr(keras.losses, name)


class Reduction:
    AUTO, NONE, SUM, SUM_OVER_BATCH_SIZE = "auto", "none", "sum", "sum_over_batch_size"


def _smoothed(y_true: Any, y_pred: Any, amount: float, classes: Any) -> Any:
    return tf.cast(y_true, y_pred.dtype) * (1 - amount) + amount / tf.cast(classes, y_pred.dtype)


def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> Any:
    y_pred = tf.convert_to_tensor(y_pred)
    return K.mean(K.binary_crossentropy(_smoothed(y_true, y_pred, label_smoothing, 2), y_pred, from_logits), -1)


def categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> Any:
    y_pred = tf.convert_to_tensor(y_pred)
    return K.categorical_crossentropy(
        _smoothed(y_true, y_pred, label_smoothing, tf.shape(y_pred)[-1]), y_pred, from_logits
    )


def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1) -> Any:
    return K.sparse_categorical_crossentropy(*map(tf.convert_to_tensor, (y_true, y_pred)), from_logits, axis)


def _huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Any:
    return K.mean(tf.losses.huber_loss(y_true, y_pred, delta=delta, loss_collection=None, reduction="none"), -1)


class Loss:
    """Subclasses give the loss of each sample in `call`."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = None) -> None:
        self.reduction, self.name = reduction, name

    def call(self, y_true: Any, y_pred: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `call`.")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        y_pred = tf.convert_to_tensor(y_pred)
        values = self.call(tf.cast(y_true, y_pred.dtype), y_pred)
        if sample_weight is not None:
            weights = tf.cast(sample_weight, values.dtype)
            extra = values.shape.ndims - weights.shape.ndims
            values *= weights[..., 0] if extra < 0 else weights[(..., *[None] * extra)]
        if self.reduction == Reduction.NONE:
            return values
        return tf.reduce_sum(values) if self.reduction in (Reduction.SUM, "weighted_sum") else tf.reduce_mean(values)

    def get_config(self) -> dict[str, Any]:
        return {"reduction": self.reduction, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Loss:
        return cls(**config)


def _loss_class(name: str, function: Callable[..., Any], *option_names: str) -> Any:
    class Wrapped(Loss):
        def __init__(
            self, *args: Any, reduction: str = Reduction.AUTO, name: str = snake_case(name), **options: Any
        ) -> None:
            super().__init__(args[len(option_names)] if len(args) > len(option_names) else reduction, name)
            self._options = {**dict(zip(option_names, args)), **options}

        def call(self, y_true: Any, y_pred: Any) -> Any:
            return function(y_true, y_pred, **self._options)

        def get_config(self) -> dict[str, Any]:
            return {**super().get_config(), **self._options}

    Wrapped.__name__ = Wrapped.__qualname__ = name
    return Wrapped


FUNCTIONS: dict[str, Any] = {
    **{
        name: getattr(keras.losses, snake_case(name))
        for name in """CategoricalHinge Hinge MeanAbsoluteError
       MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogarithmicError Poisson SquaredHinge""".split()
    },
    "KLDivergence": keras.losses.kullback_leibler_divergence,
    "LogCosh": keras.losses.logcosh,
    "BinaryCrossentropy": binary_crossentropy,
    "CategoricalCrossentropy": categorical_crossentropy,
    "SparseCategoricalCrossentropy": sparse_categorical_crossentropy,
}
CLASSES = {
    name: _loss_class(name, function, *(["from_logits", "label_smoothing"] * ("entropy" in name)))
    for name, function in FUNCTIONS.items()
} | {"Huber": _loss_class("Huber", _huber, "delta")}


def per_sample(loss: Any) -> Any:
    """A loss as Keras's `compile` takes it. Keras knows its own functions, and checks targets by them."""
    if loss in (binary_crossentropy, categorical_crossentropy, sparse_categorical_crossentropy):
        return getattr(keras.losses, loss.__name__)
    if not isinstance(loss, Loss):
        return loss
    if loss.reduction not in (Reduction.AUTO, Reduction.SUM_OVER_BATCH_SIZE):
        raise NotImplementedError(f"Model.compile supports only averaged losses, not reduction={loss.reduction!r}.")
    return type(type(loss).__name__, (_PerSample,), {})(loss)  # A saved model records the class's name.


class _PerSample:
    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        return self.loss.call(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return self.loss.get_config()
