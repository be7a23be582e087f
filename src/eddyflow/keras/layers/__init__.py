"""`tf.keras.layers`. Each module is imported when one of its layers is first asked for."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from eddyflow.keras.serialization import Config, deserialize_keras_object, serialize_keras_object, unmarked

# In the order in which a name is looked for. Only the last imports Keras.
_MODULES: tuple[str, ...] = (
    "core",
    "normalization",
    "recurrent",
    "cells",
    "wrappers",
    "attention",
    "features",
    "convolutional_lstm",
    "cudnn",
    "borrowed",
)
_ENGINE = {
    "Layer": "engine.layer",
    "Input": "engine.inputs",
    "InputLayer": "engine.inputs",
    "TensorFlowOpLayer": "engine.op_layers",
    "AddLoss": "engine.op_layers",
    "AddMetric": "engine.op_layers",
    "InputSpec": "layers.core",
}


def __getattr__(name: str) -> Any:
    if name in _ENGINE:
        return getattr(import_module(f"eddyflow.keras.{_ENGINE[name]}"), name)
    for module_name in () if name.startswith("_") or name in _MODULES else _MODULES:
        module = import_module(f"{__name__}.{module_name}")
        if getattr(vars(module).get(name), "__module__", None) == module.__name__:
            return vars(module)[name]
    raise AttributeError(f"module 'tensorflow.keras.layers' has no attribute '{name}'")


class _Classes:
    """What the class names in a configuration stand for."""

    def get(self, name: str) -> Any:
        if name in ("Model", "Functional", "Sequential"):
            return getattr(import_module("eddyflow.keras.models"), name.replace("Functional", "Model"))
        if name == "Network":
            return import_module("eddyflow.keras.engine.network").Network
        if name in ("TFOpLambda", "SlicingOpLambda"):
            return getattr(import_module("eddyflow.keras.layers.function_calls"), name)
        try:
            return __getattr__(name.removesuffix("V1"))
        except AttributeError:
            return None


def serialize(layer: Any) -> Config:
    """A layer's class and configuration."""
    return serialize_keras_object(layer)


def deserialize(config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`. It also takes what tf.keras 2.x wrote, if that uses nothing that 1.15 lacks."""
    from eddyflow.keras.saving.newer_configs import upgraded_layer  # It needs the layers' classes.

    if isinstance(config, dict) and "config" in config:
        config = {**config, "config": unmarked(config["config"])}
    return deserialize_keras_object(upgraded_layer(config, _Classes()), _Classes(), custom_objects, "layer")
