"""Keras's HDF5 format: a group of arrays for each layer, with the configurations as JSON in attributes."""

from __future__ import annotations

import itertools
import json
import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.keras import __version__, optimizers
from eddyflow.keras.backend.sessions import batch_get_value, batch_set_value, get_value
from eddyflow.keras.borrowing import load_keras
from eddyflow.keras.engine.tracking import unique
from eddyflow.keras.saving import newer_configs
from eddyflow.keras.serialization import CustomObjectScope, as_json_type

_ATTRIBUTE_LIMIT = 64512  # Bytes. HDF5 allows 64 KiB, with its own header.
_OWN_WEIGHTS = "top_level_model_weights"  # As TensorFlow 2 calls them. 1.15 loses them.
_logger = logging.getLogger("tensorflow")


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def save_attributes_to_hdf5_group(group: Any, name: str, data: Sequence[str | bytes]) -> None:
    """Write a list of names, as `name0`, `name1` and so on if it is too long for one attribute."""
    names = np.array([tf.compat.as_bytes(each) for each in data], bytes)
    if names.itemsize > _ATTRIBUTE_LIMIT:
        raise RuntimeError(f"A name of more than {_ATTRIBUTE_LIMIT} bytes cannot be saved to an HDF5 file.")
    count = _ATTRIBUTE_LIMIT // max(names.itemsize, 1)
    if len(names) <= count:
        group.attrs[name] = names
        return
    for number, start in enumerate(range(0, len(names), count)):
        group.attrs[f"{name}{number}"] = names[start : start + count]


def load_attributes_from_hdf5_group(group: Any, name: str) -> list[str]:
    """The inverse of `save_attributes_to_hdf5_group`."""
    chunks = itertools.takewhile(group.attrs.__contains__, (f"{name}{number}" for number in itertools.count()))
    return [_text(each) for key in ([name] if name in group.attrs else chunks) for each in group.attrs[key]]


def _write_arrays(group: Any, variables: list[Any]) -> None:
    save_attributes_to_hdf5_group(group, "weight_names", [variable.name for variable in variables])
    for variable, value in zip(variables, batch_get_value(variables)):
        if variable.name not in group:
            group.create_dataset(variable.name, data=value)


def _read_arrays(group: Any) -> tuple[list[str], list[np.ndarray]]:
    names = load_attributes_from_hdf5_group(group, "weight_names")
    return names, [np.asarray(group[name]) for name in names]


def stored_order(layer: Any) -> list[Any]:
    """A layer's weights as files list them: the trainable ones first, even if the layer is a model."""
    return layer.trainable_weights + layer.non_trainable_weights


def _own_weights(model: Any) -> list[Any]:
    in_layers = {id(weight) for layer in model.layers for weight in layer.weights}
    return [weight for weight in model.weights if id(weight) not in in_layers]


def save_weights_to_hdf5_group(f: Any, layers: Sequence[Any]) -> None:
    """Write the layers' weights."""
    if len({layer.name for layer in layers}) < len(layers):
        raise ValueError(f"HDF5 files need distinct layer names, not {[layer.name for layer in layers]}.")
    save_attributes_to_hdf5_group(f, "layer_names", [layer.name for layer in layers])
    f.attrs["backend"], f.attrs["keras_version"] = b"tensorflow", __version__.encode()
    for layer in layers:
        _write_arrays(f.require_group(layer.name), stored_order(layer))


def save_weights(f: Any, model: Any) -> None:
    """Write the weights of a model's layers, and its own."""
    save_weights_to_hdf5_group(f, model.layers)
    if own := _own_weights(model):
        _write_arrays(f.create_group(_OWN_WEIGHTS), own)


def _likeness(order: list[Any], names: list[str], values: list[np.ndarray]) -> tuple[bool, bool, bool]:
    """How well stored arrays match these variables: in shapes, in the last part of their names, and in their layers."""

    def roles(full_names: list[str]) -> list[str]:
        return [re.sub(r"(_\d+)?:\d+$", "", name.rpartition("/")[2]) for name in full_names]

    def ranks(full_names: list[str]) -> list[int]:
        """Automatic names are numbered anew in each process, but in the same order."""
        keys = [re.sub(r"\d+", lambda number: number[0].zfill(9), name.rpartition("/")[0] + "/") for name in full_names]
        return [sorted(set(keys)).index(key) for key in keys]

    own = [variable.name for variable in order]
    fits = [tuple(variable.shape.as_list()) for variable in order] == [value.shape for value in values]
    return fits, roles(own) == roles(names), ranks(own) == ranks(names)


def _order_in_file(layer: Any, names: list[str], values: list[np.ndarray], version: str) -> list[Any]:
    """eddyflow 0.1.0 wrote a nested model's weights layer by layer, under Keras's version, whose own files do not."""
    orders = [stored_order(layer), layer.weights]
    if version != "2.2.4" or all(a is b for a, b in zip(*orders)):
        return orders[0]
    return max(orders, key=lambda order: _likeness(order, names, values))


def preprocess_weights_for_loading(
    layer: Any, weights: list[np.ndarray], original_keras_version: str = "2", original_backend: str | None = None
) -> list[np.ndarray]:
    """The weights of Keras 1, of Theano, or of a cuDNN layer for a plain one and back, as this layer lays them out."""
    fits = [tuple(variable.shape.as_list()) for variable in stored_order(layer)] == [value.shape for value in weights]
    version, backend = original_keras_version, original_backend
    is_recurrent = any(hasattr(each, "return_sequences") for each in getattr(layer, "_family", list)())
    if version.startswith("1") or backend == "theano" or (is_recurrent and not fits):
        return load_keras().engine.saving.preprocess_weights_for_loading(layer, weights, version[:1], backend)
    return weights


def _assignments(f: Any, group_name: str, layer: Any) -> list[tuple[Any, np.ndarray]]:
    version, backend = _text(f.attrs.get("keras_version", "1")), _text(f.attrs.get("backend", "tensorflow"))
    names, values = _read_arrays(f[group_name])
    variables = _order_in_file(layer, names, values, version)
    if all(a is b for a, b in zip(variables, stored_order(layer))):
        values = preprocess_weights_for_loading(layer, values, version, backend)
    if len(variables) != len(values):
        raise ValueError(
            f"The file holds {len(values)} weight(s) under '{group_name}', but layer '{layer.name}' has "
            f"{len(variables)}."
        )
    for variable, value in zip(variables, values):
        if not variable.shape.is_compatible_with(value.shape):
            raise ValueError(
                f'Layer "{layer.name}": weight {variable} has shape {variable.shape}, but the saved weight has shape '
                f"{value.shape}. The shapes are incompatible."
            )
    return list(zip(variables, values))


def _groups_with_weights(f: Any) -> list[str]:
    names = load_attributes_from_hdf5_group(f, "layer_names")
    return [name for name in names if load_attributes_from_hdf5_group(f[name], "weight_names")]


def load_weights_from_hdf5_group(f: Any, layers: Sequence[Any]) -> None:
    """Give the layers that have weights those of the file, in order. Nothing changes if one does not fit."""
    groups, weighted = _groups_with_weights(f), [layer for layer in layers if layer.weights]
    without_lambdas = [layer for layer in weighted if not isinstance(layer, tf.keras.layers.Lambda)]
    if len(groups) == len(without_lambdas) < len(weighted):
        _logger.warning("The file has no weights for the variables inside Lambda layers, which keep their values.")
        weighted = without_lambdas
    if len(groups) != len(weighted):
        raise ValueError(
            f"The file holds weights for {len(groups)} layers, but the model has {len(weighted)} layers with weights."
        )
    batch_set_value([pair for name, layer in zip(groups, weighted) for pair in _assignments(f, name, layer)])


def load_weights_from_hdf5_group_by_name(f: Any, layers: Sequence[Any], skip_mismatch: bool = False) -> None:
    """Give each layer the weights that the file has under its name, if any."""
    stored, assignments = set(load_attributes_from_hdf5_group(f, "layer_names")), []
    for layer in layers:
        try:
            assignments += _assignments(f, layer.name, layer) if layer.name in stored else []
        except ValueError as error:
            if not skip_mismatch:
                raise
            _logger.warning(f"Skipping a layer: {error}")
    batch_set_value(assignments)


def load_weights(f: Any, model: Any, by_name: bool = False, skip_mismatch: bool = False) -> None:
    """Read a file of weights, or the weights of a whole model's file."""
    f = f["model_weights"] if "layer_names" not in f.attrs and "model_weights" in f else f
    if "layer_names" not in f.attrs and "layer_names0" not in f.attrs:
        raise ValueError("This HDF5 file has no `layer_names`, so it is not one of Keras's weight files.")
    if by_name:
        load_weights_from_hdf5_group_by_name(f, model.layers, skip_mismatch)
        return
    load_weights_from_hdf5_group(f, model.layers)
    if _OWN_WEIGHTS in f and (values := _read_arrays(f[_OWN_WEIGHTS])[1]):
        batch_set_value(zip(_own_weights(model), values, strict=True))


def _as_json(config: Any) -> bytes:
    return json.dumps(config, default=as_json_type).encode()


def training_config(model: Any) -> bytes:
    """The arguments of `compile`, as JSON."""
    names = ("loss", "metrics", "weighted_metrics", "sample_weight_mode", "loss_weights")
    config = {name: getattr(model._arguments, name) for name in names}
    config["loss_weights"] = tf.nest.map_structure(get_value, config["loss_weights"])
    return _as_json({"optimizer_config": optimizers.serialize(model.optimizer), **config})


def save_model(f: Any, model: Any, include_optimizer: bool = True) -> None:
    """Write the architecture, the weights and, if the model is compiled, how it trains."""
    f.attrs["keras_version"], f.attrs["backend"] = __version__.encode(), b"tensorflow"
    f.attrs["model_config"] = _as_json({"class_name": type(model).__name__, "config": model.get_config()})
    save_weights(f.create_group("model_weights"), model)
    if not include_optimizer or model.optimizer is None:
        return
    if isinstance(model.optimizer, optimizers.TFOptimizer):
        _logger.warning(
            "An optimizer of tf.train cannot be saved in HDF5, so compile the model again after loading it."
        )
        return
    f.attrs["training_config"] = training_config(model)
    if model.optimizer.weights:
        _write_arrays(f.create_group("optimizer_weights"), unique(model.optimizer.weights))


def _revived(saved: Any, deserialize: Any) -> Any:
    if isinstance(saved, dict) and "class_name" not in saved:
        return {name: _revived(item, deserialize) for name, item in saved.items()}
    if isinstance(saved, list):
        return [_revived(item, deserialize) for item in saved]
    if saved is None or saved in ("accuracy", "acc", "crossentropy", "ce"):
        return saved
    found = deserialize(saved)
    is_stock_name = isinstance(saved, str) and found.__module__.startswith("eddyflow.")
    return saved if is_stock_name else found


def compile_from_config(model: Any, stored: dict[str, Any]) -> None:
    """Compile the model as `training_config` says."""
    config = newer_configs.upgraded_training(stored)
    model.compile(
        optimizers.deserialize(config["optimizer_config"]),
        _revived(config["loss"], tf.keras.losses.deserialize),
        _revived(config.get("metrics"), tf.keras.metrics.deserialize),
        config.get("loss_weights"),
        config.get("sample_weight_mode"),
        _revived(config.get("weighted_metrics"), tf.keras.metrics.deserialize),
    )


def _load_optimizer_weights(f: Any, model: Any) -> None:
    if "optimizer_weights" not in f or not model.inputs:
        return
    names, values = _read_arrays(f["optimizer_weights"])
    model._make_train_function()
    try:
        model.optimizer.set_weights(newer_configs.optimizer_weights_in_order(model.optimizer, names, values))
    except ValueError as error:
        _logger.warning(f"The saved optimizer state does not fit, so training starts with a fresh optimizer: {error}")


def load_model(f: Any, custom_objects: dict[str, Any] | None = None, compile: bool = True) -> Any:
    """The inverse of `save_model`."""
    if "model_config" not in f.attrs:
        raise ValueError("No model found in config file. If it holds only weights, use `load_weights`.")
    with CustomObjectScope(custom_objects or {}):
        model = tf.keras.layers.deserialize(json.loads(_text(f.attrs["model_config"])))
        load_weights(f["model_weights"], model)
        if compile and "training_config" in f.attrs:
            compile_from_config(model, json.loads(_text(f.attrs["training_config"])))
            _load_optimizer_weights(f, model)
        elif compile:
            _logger.warning("The file does not say how to train the model, so it is loaded without being compiled.")
    return model
