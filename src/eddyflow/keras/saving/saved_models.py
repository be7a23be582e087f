"""`tf.keras.experimental.export_saved_model`: graphs for serving, training and evaluation, and the architecture."""

from __future__ import annotations

import json
import os
from importlib import import_module
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.saving.saved_models import TRAIN_OP_KEY
from eddyflow.api.saving.saved_models import get_variables_path as variables_prefix
from eddyflow.formats import atomic
from eddyflow.keras import optimizers
from eddyflow.keras.backend.settings import set_learning_phase
from eddyflow.keras.saving import checkpoints, hdf5
from eddyflow.keras.serialization import CustomObjectScope
from eddyflow.ops.paths import local_path

_ARCHITECTURE = os.path.join("assets", "saved_model.json")
_TRAINING = os.path.join("assets", "training_config.json")  # Ours alone, so that `load_model` can compile.
is_saved_model = tf.saved_model.contains_saved_model


def _signatures(model: Any, mode: str) -> dict[str, Any]:
    inputs = dict(zip(model.input_names, tf.nest.flatten(model.inputs)))
    outputs = dict(zip(model.output_names, model.outputs))
    if mode == "serve":
        return {"serving_default": tf.saved_model.predict_signature_def(inputs, outputs)}
    inputs.update({target.op.name: target for target in model.targets})
    metrics = {metric.name: metric for metric in model.metrics}
    for metric in model._reported_metrics:
        for weight in metric.weights:
            tf.add_to_collection(tf.GraphKeys.LOCAL_VARIABLES, weight)
    model_utils = tf.python.saved_model.model_utils
    exported = model_utils.export_outputs_for_mode(mode, predictions=outputs, loss=model.total_loss, metrics=metrics)
    return model_utils.build_all_signature_defs(inputs, exported, serving_only=False)


def _export_mode(builder: Any, model: Any, mode: str, prefix: str, specs: Any, custom_objects: Any) -> None:
    with tf.Graph().as_default(), tf.Session():
        set_learning_phase(mode == "train")
        inputs = specs and tf.nest.map_structure(lambda spec: tf.placeholder(spec.dtype, spec.shape, spec.name), specs)
        cloning = import_module("eddyflow.keras.cloning")  # It needs `Model`, which needs this module.
        step = None if mode == "serve" else tf.train.get_or_create_global_step()
        clone = cloning.clone_and_build_model(
            model, inputs, None, custom_objects, compile_clone=mode != "serve", optimizer_iterations=step
        )
        if mode == "train":  # Its checkpoint then has the optimizer's slots, even if the model has never trained.
            tf.add_to_collection(TRAIN_OP_KEY, clone._make_train_function().updates_op)
            checkpoints.load(clone, prefix)
            checkpoints.save(clone, prefix)
        signatures = _signatures(clone, mode)
        start = tf.group(tf.local_variables_initializer(), tf.tables_initializer())
        builder.add_meta_graph([mode], signatures, main_op=start, saver=checkpoints.saver_for(clone))


def export_saved_model(
    model: Any,
    saved_model_path: Any,
    custom_objects: dict[str, Any] | None = None,
    as_text: bool = False,
    input_signature: Any = None,
    serving_only: bool = False,
) -> None:
    """Write a SavedModel with the tag 'serve' and, for a compiled model, 'train' and 'eval'.

    A subclassed model is written without its architecture, so only a session can load it.
    """
    path = local_path(saved_model_path)
    if not model.built and input_signature is None:
        raise ValueError("The model must be built before it is exported. Call it, or give an `input_signature`.")
    has_config = model._is_graph_network or hasattr(model, "pop")
    architecture = model.to_json() if has_config else None
    specs = input_signature[0] if input_signature and len(input_signature) == 1 else input_signature
    if not model.built:
        model._set_inputs_like(specs)
    builder = tf.saved_model.Builder(path)
    checkpoints.save(model, variables_prefix(path))
    builder._has_saved_variables = True
    is_trained = not serving_only and model.optimizer is not None
    for mode in ("train", "eval", "serve") if is_trained else ("serve",):
        _export_mode(builder, model, mode, variables_prefix(path), specs, custom_objects)
    os.makedirs(os.path.join(path, "assets"), exist_ok=True)
    if architecture is not None:
        atomic.write_file(os.path.join(path, _ARCHITECTURE), architecture)
    if is_trained and not isinstance(model.optimizer, optimizers.TFOptimizer):
        atomic.write_file(os.path.join(path, _TRAINING), hdf5.training_config(model))
    builder.save(as_text)


def load_from_saved_model(
    saved_model_path: Any, custom_objects: dict[str, Any] | None = None, compile: bool = False
) -> Any:
    """The model that `export_saved_model` wrote, with its weights."""
    path = local_path(saved_model_path)
    if not os.path.exists(os.path.join(path, _ARCHITECTURE)):
        raise OSError(
            f"{path} has no {_ARCHITECTURE}, so it cannot be loaded as a Keras model. If it is a SavedModel, load it "
            "into a session with tf.saved_model.loader.load, or build the model in code and call `load_weights`."
        )
    with CustomObjectScope(custom_objects or {}):
        with open(os.path.join(path, _ARCHITECTURE), "rb") as file:
            model = tf.keras.layers.deserialize(json.load(file))
        if compile and os.path.exists(os.path.join(path, _TRAINING)):
            with open(os.path.join(path, _TRAINING), "rb") as file:
                hdf5.compile_from_config(model, json.load(file))
    checkpoints.load(model, variables_prefix(path))
    return model
