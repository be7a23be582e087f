"""Copies of a model with new weights, in this graph or another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras import optimizers
from eddyflow.keras.engine.inputs import Input, InputLayer
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.network import call_again
from eddyflow.keras.engine.nodes import history_of
from eddyflow.keras.metrics import clone_metric
from eddyflow.keras.serialization import CustomObjectScope
from eddyflow.keras.training.model import Model
from eddyflow.keras.training.sequential import Sequential


def _has_config(model: Model) -> bool:
    return model._is_graph_network or isinstance(model, Sequential)


def _clone_layer(layer: Layer) -> Any:
    if isinstance(layer, Model):
        return clone_model(layer) if _has_config(layer) else _clone_subclassed(layer)
    with CustomObjectScope({type(each).__name__: type(each) for each in layer._family()[1:]}):
        return type(layer).from_config(layer.get_config())


def _as_input(tensor: Any, name: str) -> Any:
    origin = history_of(tensor)
    return tensor if origin and isinstance(origin.layer, InputLayer) else Input(tensor=tensor, name=name)


def _new_inputs(model: Model, input_tensors: Any) -> list[Any]:
    if input_tensors is None:
        return [InputLayer.from_config(layer.get_config()).output for layer in model._input_layers]
    given = model._in_input_order(input_tensors)
    return [_as_input(tensor, layer.name) for tensor, layer in zip(given, model._input_layers)]


def _clone_graph(model: Model, input_tensors: Any, clone_function: Callable[[Any], Any]) -> Model:
    inputs = _new_inputs(model, input_tensors)
    layers = {layer: clone_function(layer) for layer in model._layers if not isinstance(layer, InputLayer)}
    computed = {(origin.node, 0): tensor for origin, tensor in zip(model._input_origins, inputs)}
    nodes = []
    for node in filter(lambda node: node.origins, model._nodes):
        call_again(node, layers[node.outbound_layer], computed)
        nodes.append(layers[node.outbound_layer]._inbound_nodes[-1])
    outputs = [computed[origin.node, origin.tensor_index] for origin in model._output_origins]
    ends = nest.pack_sequence_as(model._nested_inputs, inputs), nest.pack_sequence_as(model._nested_outputs, outputs)
    if isinstance(model, Sequential):
        clone: Any = Sequential(name=model.name)
        clone._init_graph_network(*ends)
        clone._chain = [layers[layer] for layer in model._chain]
    else:
        clone = Model(*ends, name=model.name)
    clone._insert_in_order(nodes, [layer.name for layer in model._layers])
    return clone


def clone_model(model: Model, input_tensors: Any = None, clone_function: Callable[[Any], Any] | None = None) -> Model:
    """A functional or sequential model like this one. `clone_function` makes each layer, by default from its config."""
    if not isinstance(model, Model) or not _has_config(model):
        raise ValueError(f"Only functional and Sequential models can be cloned, and {model} is neither.")
    if clone_function is not None and not callable(clone_function):
        raise ValueError("Expected `clone_function` argument to be a callable.")
    if model._is_graph_network:
        return _clone_graph(model, input_tensors, clone_function or _clone_layer)
    assert isinstance(model, Sequential)
    layers = [(clone_function or _clone_layer)(layer) for layer in model._chain]
    if input_tensors is None or isinstance(input_tensors, dict):
        return Sequential(layers, model.name)
    given = nest.flatten(input_tensors)
    if len(given) != 1:
        raise ValueError("A Sequential model has one input, so its clone cannot take several `input_tensors`.")
    return Sequential([_as_input(given[0], "input_1"), *layers], model.name)


def _clone_subclassed(model: Model) -> Model:
    """An object of the same class with the same attributes, in which each layer is a new one."""
    clones: dict[int, Any] = {}

    def fresh(value: Any) -> Any:
        if isinstance(value, tf.Variable):
            raise ValueError(f"The model {model.name} cannot be cloned: it makes {value.name} outside `build`.")
        if isinstance(value, Layer):
            return clones[id(value)] if id(value) in clones else clones.setdefault(id(value), _clone_layer(value))
        return nest.map_structure(fresh, value) if nest.is_nested(value) else value

    clone = object.__new__(type(model))
    Model.__init__(clone, name=model.name, trainable=model.trainable)
    engine_names = {*vars(clone), *dir(Model), *Model._untracked, "sample_weight_mode", "_checkpoint", "_restoration"}
    has_build = type(model).build is not Model.build
    for name, value in vars(model).items():
        if name not in engine_names and not (has_build and isinstance(value, tf.Variable)):
            setattr(clone, name, fresh(value))
    return clone


def _clone_optimizer(original: Any, config: Any, iterations: Any) -> Any:
    if isinstance(original, optimizers.TFOptimizer):
        return optimizers.TFOptimizer(original.optimizer, iterations)
    optimizer = type(original).from_config(config or original.get_config())
    if iterations is not None:
        optimizer.iterations = iterations
    return optimizer


def clone_and_build_model(
    model: Model,
    input_tensors: Any = None,
    target_tensors: Any = None,
    custom_objects: dict[str, Any] | None = None,
    compile_clone: bool = True,
    in_place_reset: bool = False,
    optimizer_iterations: Any = None,
    optimizer_config: Any = None,
) -> Model:
    """A clone of any model, on these tensors and compiled as the original is. `model_to_estimator` calls this."""
    del in_place_reset  # TensorFlow resets a subclassed model itself. Here it is copied, and stays as it is.
    if compile_clone and model.optimizer is None:
        raise ValueError(
            "`compile_clone=True` copies the original model's compile settings, so compile the original first."
        )
    with CustomObjectScope(custom_objects or {}):
        clone = clone_model(model, input_tensors) if _has_config(model) else _clone_subclassed(model)
    if not clone.inputs and input_tensors is not None:
        is_single = isinstance(input_tensors, (list, tuple)) and len(input_tensors) == 1
        clone._set_inputs(input_tensors[0] if is_single else input_tensors)
    elif not clone.inputs and model.inputs:
        clone._set_inputs_like(model._input_structure)
    if compile_clone:
        given = model._arguments
        assert given is not None
        clone.compile(
            _clone_optimizer(model.optimizer, optimizer_config, optimizer_iterations),
            given.loss,
            nest.map_structure(clone_metric, given.metrics),
            given.loss_weights,
            given.sample_weight_mode,
            nest.map_structure(clone_metric, given.weighted_metrics),
            target_tensors,
        )
    return clone
