"""`tf.keras.metrics`: functions that score each sample, and classes that keep totals over batches."""

from __future__ import annotations

from typing import Any

from eddyflow.keras import losses
from eddyflow.keras.metrics import confusion, functions, means
from eddyflow.keras.metrics.base import Mean, MeanMetricWrapper, MeanTensor, Metric, Sum, clone_metric
from eddyflow.keras.serialization import deserialize_keras_object, resolve, serialize_keras_object

_BY_NAME: dict[str, Any] = {
    # Every loss function serves as a metric too.
    **{
        name: value
        for name, value in vars(losses).items()
        if getattr(value, "__module__", None) == losses.__name__ and not isinstance(value, type)
    },
    **{
        name: value
        for module in (functions, means, confusion)
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
    },
    **{kind.__name__: kind for kind in (Mean, MeanMetricWrapper, MeanTensor, Sum)},
}


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name not in _BY_NAME:
        raise AttributeError(f"module 'tensorflow.keras.metrics' has no attribute '{name}'")
    return _BY_NAME[name]


def serialize(metric: Any) -> Any:
    """A function's name, or a metric object's class and configuration."""
    return serialize_keras_object(metric)


def deserialize(config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`."""
    return deserialize_keras_object(config, _BY_NAME, custom_objects, "metric function")


def get(identifier: Any) -> Any:
    """A metric from its name or configuration."""
    if identifier is None:
        raise ValueError("Could not interpret metric function identifier: None")
    return resolve(identifier, deserialize, "metric function")
