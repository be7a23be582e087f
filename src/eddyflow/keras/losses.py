"""`tf.keras.losses`: Keras's functions with tf.keras's changes, and the classes that wrap them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import keras

import eddyflow.v1 as tf
from eddyflow.api.layers.base import snake_case
from eddyflow.keras import backend


def __getattr__(name: str) -> Any:
    if name in CLASSES:
        return CLASSES[name]
    return ours(getattr(keras.losses, "cosine" if name == "cosine_similarity" else name))


def get(identifier: Any) -> Any:
    return ours(keras.losses.get(identifier))


class Reduction:
    AUTO, NONE, SUM, SUM_OVER_BATCH_SIZE = "auto", "none", "sum", "sum_over_batch_size"


def _smoothed(y_true: Any, amount: float, classes: Any) -> Any:
    return y_true * (1 - amount) + amount / tf.cast(classes, y_true.dtype)


def _typed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking any values that can be tensors, and labels of any type."""

    @wraps(function)
    def loss(y_true: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
        y_pred = tf.convert_to_tensor(y_pred)
        return function(tf.cast(y_true, y_pred.dtype), y_pred, *args, **kwargs)

    return loss


@_typed
def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> Any:
    return tf.reduce_mean(backend.binary_crossentropy(_smoothed(y_true, label_smoothing, 2), y_pred, from_logits), -1)


@_typed
def categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> Any:
    return backend.categorical_crossentropy(
        _smoothed(y_true, label_smoothing, tf.shape(y_pred)[-1]), y_pred, from_logits
    )


def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1) -> Any:
    return backend.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


@_typed
def cosine_proximity(y_true: Any, y_pred: Any, axis: int = -1) -> Any:
    """Keras's has the opposite sign."""
    return tf.reduce_sum(tf.nn.l2_normalize(y_true, axis) * tf.nn.l2_normalize(y_pred, axis), axis)


def _signs(labels: Any) -> Any:
    """Labels that are all 0 or 1 stand for -1 and 1."""
    return tf.where_v2(tf.reduce_all(tf.equal(labels, 0) | tf.equal(labels, 1)), 2 * labels - 1, labels)


@_typed
def hinge(y_true: Any, y_pred: Any) -> Any:
    return keras.losses.hinge(_signs(y_true), y_pred)


@_typed
def squared_hinge(y_true: Any, y_pred: Any) -> Any:
    return keras.losses.squared_hinge(_signs(y_true), y_pred)


def _huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Any:
    return tf.losses.huber_loss(y_true, y_pred, delta=delta, loss_collection=None, reduction="none")


_FOR_STOCK = {
    stock: globals().get(stock.__name__) or _typed(stock)
    for stock in vars(keras.losses).values()
    if inspect.isfunction(stock) and "y_true" in inspect.signature(stock).parameters
}


def ours(function: Any) -> Any:
    """tf.keras's version of one of Keras's losses. Anything else stays as it is."""
    return _FOR_STOCK.get(function, function) if inspect.isfunction(function) else function


def weighted(values: Any, weights: Any) -> Any:
    """`values` times `weights`, whose axes line up with the leading ones."""
    weights = tf.cast(weights, values.dtype)
    if not weights.rank or values.rank is None:
        return values * weights
    extra = values.rank - weights.rank
    return values * (weights[..., 0] if extra < 0 else weights[(..., *[None] * extra)])


class Loss:
    """Subclasses give the loss of each sample in `call`."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = None) -> None:
        self.reduction, self.name = reduction, name

    def call(self, y_true: Any, y_pred: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `call`.")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        values = self.call(y_true, tf.convert_to_tensor(y_pred))
        if sample_weight is not None:
            values = weighted(values, sample_weight)
        if self.reduction == Reduction.NONE:
            return values
        return tf.reduce_sum(values) if self.reduction in (Reduction.SUM, "weighted_sum") else tf.reduce_mean(values)

    def get_config(self) -> dict[str, Any]:
        return {"reduction": self.reduction, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Loss:
        return cls(**config)


def by_position(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All the arguments of a call by name, where `names` are the positional parameters."""
    if len(args) > len(names):
        raise TypeError(f"Only {names} can be given by position")
    return dict(**dict(zip(names, args)), **kwargs)


def _loss_class(name: str, function: Callable[..., Any], option_names: str = "") -> Any:
    class Wrapped(Loss):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._options = by_position([*option_names.split(), "reduction", "name"], args, kwargs)
            super().__init__(
                self._options.pop("reduction", Reduction.AUTO), self._options.pop("name", snake_case(name))
            )

        def call(self, y_true: Any, y_pred: Any) -> Any:
            return function(y_true, y_pred, **self._options)

        def get_config(self) -> dict[str, Any]:
            return {**super().get_config(), **self._options}

    Wrapped.__name__ = Wrapped.__qualname__ = name
    return Wrapped


# For each class of both losses and metrics: its function, and the options that it takes by position.
FUNCTIONS: dict[str, tuple[Any, str]] = {
    **{
        name: (get(snake_case(name)), "")
        for name in """CategoricalHinge Hinge MeanAbsoluteError MeanAbsolutePercentageError MeanSquaredError
        MeanSquaredLogarithmicError Poisson SquaredHinge""".split()
    },
    "KLDivergence": (get("kld"), ""),
    "CosineSimilarity": (cosine_proximity, "axis"),
    "BinaryCrossentropy": (binary_crossentropy, "from_logits label_smoothing"),
    "CategoricalCrossentropy": (categorical_crossentropy, "from_logits label_smoothing"),
    "SparseCategoricalCrossentropy": (sparse_categorical_crossentropy, "from_logits"),
}
CLASSES = {
    name: _loss_class(name, *entry)
    for name, entry in {**FUNCTIONS, "Huber": (_huber, "delta"), "LogCosh": (get("logcosh"), "")}.items()
}


def for_compile(loss: Any) -> Any:
    """A loss as Keras's `compile` takes it. Keras knows its own functions, and checks targets by them."""
    return next((stock for stock, own in _FOR_STOCK.items() if own is loss), loss)
