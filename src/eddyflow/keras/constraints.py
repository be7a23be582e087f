"""`tf.keras.constraints`: Keras's, which are the same."""

from __future__ import annotations

from typing import Any

from eddyflow.keras.borrowing import borrowed, load_keras
from eddyflow.keras.serialization import deserialize_keras_object, resolve, serialize_keras_object


def __getattr__(name: str) -> Any:
    return borrowed("constraints", name)


def serialize(constraint: Any) -> Any:
    """A constraint's class and configuration."""
    return serialize_keras_object(constraint)


def deserialize(config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`."""
    return deserialize_keras_object(config, vars(load_keras().constraints), custom_objects, "constraint")


def get(identifier: Any) -> Any:
    """A constraint from its name or configuration."""
    return resolve(identifier, deserialize, "constraint")
