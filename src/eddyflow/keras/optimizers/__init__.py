"""`tf.keras.optimizers`."""

from __future__ import annotations

from typing import Any

from eddyflow.api.training import optimizer as tf_train
from eddyflow.keras import schedules
from eddyflow.keras.optimizers.base import Optimizer, TFOptimizer
from eddyflow.keras.optimizers.rules import SGD, Adadelta, Adagrad, Adam, Adamax, Ftrl, Nadam, RMSprop
from eddyflow.keras.serialization import Config, deserialize_keras_object, serialize_keras_object

_BY_NAME = {kind.__name__.lower(): kind for kind in (SGD, Adadelta, Adagrad, Adam, Adamax, Ftrl, Nadam, RMSprop)}


def serialize(optimizer: Any) -> Config:
    """An optimizer's class and configuration."""
    return serialize_keras_object(optimizer)


def deserialize(config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`. The stock optimizers' names may be in any case."""
    name = config["class_name"].rpartition(">")[2]
    if name.lower() in _BY_NAME and name not in (custom_objects or {}):
        config = {**config, "class_name": name.lower()}
    return deserialize_keras_object(config, _BY_NAME, custom_objects, "optimizer")


def get(identifier: Any) -> Any:
    """An optimizer from its name or configuration, or from one of `tf.train`."""
    if isinstance(identifier, str):
        return deserialize({"class_name": identifier, "config": {}})
    if isinstance(identifier, dict):
        return deserialize(identifier)
    if isinstance(identifier, tf_train.Optimizer):
        return TFOptimizer(identifier)
    if not hasattr(identifier, "get_updates") or isinstance(identifier, type):
        raise ValueError(f"Could not interpret optimizer identifier: {identifier!r}")
    return identifier
