"""`tf.keras.losses`: functions that give each sample's loss, and classes that weight and reduce those."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.backend import numerics
from eddyflow.keras.backend.sessions import get_value
from eddyflow.keras.backend.settings import epsilon
from eddyflow.keras.reduction import Reduction, aligned, compute_weighted_loss
from eddyflow.keras.serialization import Config, deserialize_keras_object, resolve, serialize_keras_object


def _of_one_type(y_true: Any, y_pred: Any) -> tuple[tf.Tensor, tf.Tensor]:
    y_pred = tf.convert_to_tensor(y_pred)
    return tf.cast(y_true, y_pred.dtype.base_dtype), y_pred


def mean_squared_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of the squared differences along the last axis."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return tf.reduce_mean(tf.squared_difference(y_pred, y_true), -1)


def mean_absolute_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of the absolute differences along the last axis."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return tf.reduce_mean(tf.abs(y_pred - y_true), -1)


def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of the absolute differences, as percentages of the targets."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return 100.0 * tf.reduce_mean(tf.abs((y_true - y_pred) / tf.maximum(tf.abs(y_true), epsilon())), -1)


def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean squared difference of `log(1 + y)`."""
    return mean_squared_error(*(tf.log(tf.maximum(y, epsilon()) + 1.0) for y in _of_one_type(y_true, y_pred)))


def _margins(y_true: Any, y_pred: Any) -> tf.Tensor:
    """Labels that are all 0 or 1 stand for -1 and 1."""
    labels, y_pred = _of_one_type(y_true, y_pred)
    signs = tf.where_v2(tf.reduce_all(tf.equal(labels, 0) | tf.equal(labels, 1)), 2 * labels - 1, labels)
    return tf.maximum(1.0 - signs * y_pred, 0.0)


def hinge(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of `max(1 - y_true * y_pred, 0)`, for labels of -1 and 1, or of 0 and 1."""
    return tf.reduce_mean(_margins(y_true, y_pred), -1)


def squared_hinge(y_true: Any, y_pred: Any) -> tf.Tensor:
    """As `hinge`, with each term squared."""
    return tf.reduce_mean(tf.square(_margins(y_true, y_pred)), -1)


def categorical_hinge(y_true: Any, y_pred: Any) -> tf.Tensor:
    """How far the right class falls short of leading the best other one by 1."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return tf.maximum(0.0, tf.reduce_max((1.0 - y_true) * y_pred, -1) - tf.reduce_sum(y_true * y_pred, -1) + 1.0)


def huber_loss(y_true: Any, y_pred: Any, delta: float = 1.0) -> tf.Tensor:
    """For each element, half the squared error up to `delta`, and then a straight line."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    error = tf.abs(y_pred - y_true)
    near = tf.minimum(error, delta)
    return 0.5 * near * near + delta * (error - near)


def logcosh(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of `log(cosh(error))`."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    error = y_pred - y_true
    return tf.reduce_mean(error + tf.nn.softplus(-2.0 * error) - math.log(2.0), -1)


def _smoothed(y_true: tf.Tensor, amount: Any, classes: Any) -> tf.Tensor:
    if not tf.is_tensor(amount) and not amount:
        return y_true
    return y_true * (1 - amount) + amount / tf.cast(classes, y_true.dtype)


def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> tf.Tensor:
    """The mean cross-entropy of independent yes-or-no labels."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return tf.reduce_mean(numerics.binary_crossentropy(_smoothed(y_true, label_smoothing, 2), y_pred, from_logits), -1)


def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0
) -> tf.Tensor:
    """The cross-entropy of distributions over the last axis."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    smoothed = _smoothed(y_true, label_smoothing, tf.shape(y_pred)[-1])
    return numerics.categorical_crossentropy(smoothed, y_pred, from_logits)


def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1) -> tf.Tensor:
    """As `categorical_crossentropy`, with the number of each class for a label."""
    return numerics.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


def kullback_leibler_divergence(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The divergence of the predicted distribution from the true one."""
    y_true, y_pred = (tf.clip_by_value(y, epsilon(), 1) for y in _of_one_type(y_true, y_pred))
    return tf.reduce_sum(y_true * tf.log(y_true / y_pred), -1)


def poisson(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean negative log-likelihood of counts under the predicted rates, less a constant."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return tf.reduce_mean(y_pred - y_true * tf.log(y_pred + epsilon()), -1)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> tf.Tensor:
    """The cosine of the angle between the two. As in TensorFlow 1.15, it is not negated."""
    y_true, y_pred = _of_one_type(y_true, y_pred)
    return tf.reduce_sum(tf.nn.l2_normalize(y_true, axis) * tf.nn.l2_normalize(y_pred, axis), axis)


mse = MSE = mean_squared_error
mae = MAE = mean_absolute_error
mape = MAPE = mean_absolute_percentage_error
msle = MSLE = mean_squared_logarithmic_error
kld = KLD = kl_divergence = kullback_leibler_divergence
cosine = cosine_proximity = cosine_similarity
bce = BCE = binary_crossentropy
log_cosh = logcosh


class Loss:
    """Subclasses give the loss of each sample in `call`. Calling the object weights and reduces those."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = None) -> None:
        Reduction.validate(reduction)
        self.reduction, self.name = reduction, name

    def call(self, y_true: Any, y_pred: Any) -> tf.Tensor:
        """The loss of each sample."""
        raise NotImplementedError(f"{type(self).__name__} must define `call`.")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        name = "lambda" if self.name == "<lambda>" else self.name
        with tf.name_scope(name or type(self).__name__, values=[y_pred, y_true]):
            return compute_weighted_loss(self.call(y_true, y_pred), sample_weight, self.reduction)

    def get_config(self) -> Config:
        """The arguments that make this loss again."""
        return {"reduction": self.reduction, "name": self.name}

    @classmethod
    def from_config(cls, config: Config) -> Loss:
        """The inverse of `get_config`."""
        return cls(**config)


class LossFunctionWrapper(Loss):
    """The loss `fn(y_true, y_pred, **kwargs)`."""

    def __init__(
        self, fn: Callable[..., Any], reduction: str = Reduction.AUTO, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(reduction, name)
        self.fn, self._fn_kwargs = fn, kwargs

    def call(self, y_true: Any, y_pred: Any) -> tf.Tensor:
        if isinstance(y_true, tf.Tensor) and isinstance(y_pred, tf.Tensor):
            y_true, y_pred = aligned(y_true, y_pred)
        return self.fn(y_true, y_pred, **self._fn_kwargs)

    def get_config(self) -> Config:
        return {**super().get_config(), **{name: get_value(value) for name, value in self._fn_kwargs.items()}}


class MeanSquaredError(LossFunctionWrapper):
    """`mean_squared_error` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_squared_error") -> None:
        super().__init__(mean_squared_error, reduction, name)


class MeanAbsoluteError(LossFunctionWrapper):
    """`mean_absolute_error` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_absolute_error") -> None:
        super().__init__(mean_absolute_error, reduction, name)


class MeanAbsolutePercentageError(LossFunctionWrapper):
    """`mean_absolute_percentage_error` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_absolute_percentage_error") -> None:
        super().__init__(mean_absolute_percentage_error, reduction, name)


class MeanSquaredLogarithmicError(LossFunctionWrapper):
    """`mean_squared_logarithmic_error` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_squared_logarithmic_error") -> None:
        super().__init__(mean_squared_logarithmic_error, reduction, name)


class Hinge(LossFunctionWrapper):
    """`hinge` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "hinge") -> None:
        super().__init__(hinge, reduction, name)


class SquaredHinge(LossFunctionWrapper):
    """`squared_hinge` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "squared_hinge") -> None:
        super().__init__(squared_hinge, reduction, name)


class CategoricalHinge(LossFunctionWrapper):
    """`categorical_hinge` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "categorical_hinge") -> None:
        super().__init__(categorical_hinge, reduction, name)


class Poisson(LossFunctionWrapper):
    """`poisson` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "poisson") -> None:
        super().__init__(poisson, reduction, name)


class LogCosh(LossFunctionWrapper):
    """`logcosh` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "logcosh") -> None:
        super().__init__(logcosh, reduction, name)


class KLDivergence(LossFunctionWrapper):
    """`kullback_leibler_divergence` as a loss object."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "kullback_leibler_divergence") -> None:
        super().__init__(kullback_leibler_divergence, reduction, name)


class Huber(LossFunctionWrapper):
    """`huber_loss` as a loss object."""

    def __init__(self, delta: float = 1.0, reduction: str = Reduction.AUTO, name: str | None = "huber_loss") -> None:
        super().__init__(huber_loss, reduction, name, delta=delta)


class CosineSimilarity(LossFunctionWrapper):
    """`cosine_similarity` as a loss object."""

    def __init__(self, axis: int = -1, reduction: str = Reduction.AUTO, name: str | None = "cosine_similarity") -> None:
        super().__init__(cosine_similarity, reduction, name, axis=axis)


class BinaryCrossentropy(LossFunctionWrapper):
    """`binary_crossentropy` as a loss object."""

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0,
        reduction: str = Reduction.AUTO,
        name: str | None = "binary_crossentropy",
    ) -> None:
        super().__init__(binary_crossentropy, reduction, name, from_logits=from_logits, label_smoothing=label_smoothing)


class CategoricalCrossentropy(LossFunctionWrapper):
    """`categorical_crossentropy` as a loss object."""

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0,
        reduction: str = Reduction.AUTO,
        name: str | None = "categorical_crossentropy",
    ) -> None:
        super().__init__(
            categorical_crossentropy, reduction, name, from_logits=from_logits, label_smoothing=label_smoothing
        )


class SparseCategoricalCrossentropy(LossFunctionWrapper):
    """`sparse_categorical_crossentropy` as a loss object."""

    def __init__(
        self,
        from_logits: bool = False,
        reduction: str = Reduction.AUTO,
        name: str | None = "sparse_categorical_crossentropy",
    ) -> None:
        super().__init__(sparse_categorical_crossentropy, reduction, name, from_logits=from_logits)


def serialize(loss: Any) -> Any:
    """A function's name, or a loss object's class and configuration."""
    return serialize_keras_object(loss)


def deserialize(name: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`."""
    return deserialize_keras_object(name, {**globals(), "huber": huber_loss}, custom_objects, "loss function")


def get(identifier: Any) -> Any:
    """A loss from its name or configuration."""
    return resolve(identifier, deserialize, "loss function")
