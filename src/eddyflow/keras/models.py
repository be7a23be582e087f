"""`tf.keras.models`."""

from __future__ import annotations

import json
from typing import Any

from eddyflow.keras import layers
from eddyflow.keras.cloning import clone_and_build_model, clone_model
from eddyflow.keras.saving.files import load_model, save_model
from eddyflow.keras.serialization import Config
from eddyflow.keras.training.model import Model
from eddyflow.keras.training.sequential import Sequential
from eddyflow.launch.shims.keras import load_yaml_safely


def model_from_config(config: Config, custom_objects: dict[str, Any] | None = None) -> Model:
    """A new model from its class name and configuration."""
    if isinstance(config, list):
        raise TypeError(
            "This config is a list, which `Sequential.from_config(config)` reads. `model_from_config` takes a dict."
        )
    return layers.deserialize(config, custom_objects)


def model_from_json(json_string: str, custom_objects: dict[str, Any] | None = None) -> Model:
    """A new model from the result of `to_json`."""
    return layers.deserialize(json.loads(json_string), custom_objects)


def model_from_yaml(yaml_string: str, custom_objects: dict[str, Any] | None = None) -> Model:
    """A new model from the result of `to_yaml`. It reads only plain data and tuples."""
    return layers.deserialize(load_yaml_safely(yaml_string), custom_objects)
