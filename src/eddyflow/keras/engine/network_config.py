"""A functional model's graph of calls as plain data, and back.

A Keras tensor is written as [layer name, which of the layer's calls in this model, which of that call's outputs]. An
input of a call has the call's other arguments as a fourth item.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow.graph import nest, static_value
from eddyflow.keras.engine.inputs import InputLayer
from eddyflow.keras.engine.nodes import KerasHistory, Node, as_own_layer
from eddyflow.keras.serialization import Config

if TYPE_CHECKING:
    from eddyflow.keras.engine.network import Network

_CONSTANT = "_CONSTANT_VALUE"  # In place of a layer's name, as in TensorFlow 2. The third item is then the value.


class _NotReady(Exception):
    """A call needs the output of one that comes later in the file."""


def _first_call_number(layer: Any) -> int:
    """A functional model's own definition counts as its call number 0."""
    return 1 if getattr(layer, "_is_graph_network", False) else 0


def _constant(value: Any, layer: Any) -> Any:
    if not tf.is_tensor(value):
        return value
    known = static_value(tf.convert_to_tensor(value))
    if known is None:
        raise NotImplementedError(
            f"The layer {layer.name} is called on {value}, which neither comes from an Input nor is a constant, so "
            "the model cannot be serialized. Compute that tensor inside a layer, or save only the weights."
        )
    return known.tolist()


def describe(model: Network) -> Config:
    """The result of `model.get_config()`."""
    own = set(model._nodes)
    calls = {layer: [node for node in layer._inbound_nodes if node in own] for layer in model._layers}
    numbers = {
        node: number for layer, nodes in calls.items() for number, node in enumerate(nodes, _first_call_number(layer))
    }

    def reference(origin: KerasHistory) -> list[Any]:
        return [origin.layer.name, numbers[origin.node], origin.tensor_index]

    def describe_call(node: Node) -> Any:
        def argument(value: Any) -> Any:
            origin = node.origins.get(id(value))
            return _constant(value, node.outbound_layer) if origin is None else reference(origin)

        def given(value: Any) -> list[Any]:
            place = argument(value) if id(value) in node.origins else [_CONSTANT, -1, argument(value)]
            return [*place, arguments]

        passed = {name: value for name, value in node.arguments.items() if not _is_learning_phase(value)}
        arguments = nest.map_structure(argument, passed)
        described = nest.map_structure(given, node.input_tensors)
        return described if nest.is_nested(node.input_tensors) else [described]

    def describe_ends(structure: Any, origins: list[Any]) -> Any:
        described = nest.pack_sequence_as(structure, [reference(origin) for origin in origins])
        return described if nest.is_nested(structure) else [described]

    layers = [
        {
            "name": layer.name,
            "class_name": type(layer).__name__,
            "config": layer.get_config(),
            "inbound_nodes": [describe_call(node) for node in nodes if node.origins],
        }
        for layer, nodes in calls.items()
    ]
    return {
        "name": model.name,
        "layers": layers,
        "input_layers": describe_ends(model._nested_inputs, model._input_origins),
        "output_layers": describe_ends(model._nested_outputs, model._output_origins),
    }


def _is_learning_phase(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.op.name == "keras_learning_phase"


def _is_reference(value: Any) -> bool:
    is_row = isinstance(value, (list, tuple)) and len(value) in (3, 4)
    return is_row and isinstance(value[0], str) and isinstance(value[1], int)


def _map_references(function: Callable[[Any], Any], data: Any) -> Any:
    if _is_reference(data):
        return function(data)
    if not nest.is_nested(data):
        return data
    return nest.like(data, [_map_references(function, child) for _, child in nest.children(data)])


class _Replay:
    """Makes the layers of a configuration, and calls each once its inputs exist."""

    def __init__(self, config: Config, custom_objects: dict[str, Any] | None) -> None:
        self.layers = {
            entry["name"]: as_own_layer(tf.keras.layers.deserialize(entry, custom_objects))
            for entry in config["layers"]
        }
        self.waiting = {entry["name"]: list(entry["inbound_nodes"]) for entry in config["layers"]}
        self.results: dict[str, list[Any]] = {
            name: [layer.output] if isinstance(layer, InputLayer) else [] for name, layer in self.layers.items()
        }
        self.nodes: list[Node] = []

    def tensor(self, reference: Any) -> Any:
        name, number, position = reference[:3]
        if name == _CONSTANT:
            return position
        if name not in self.layers:
            return reference  # An argument that only looks like one.
        # A sequential model may have had no inputs of its own when it was saved, or have none now.
        number = max(number - _first_call_number(self.layers[name]), 0)
        if number >= len(self.results[name]):
            if self.waiting[name] or not self.results[name] or not hasattr(self.layers[name], "layers"):
                raise _NotReady
            number = -1
        return nest.flatten(self.results[name][number])[position]

    def call(self, name: str, data: Any) -> None:
        arguments: dict[str, Any] = {}

        def given(reference: Any) -> Any:
            arguments.update(_map_references(self.tensor, reference[3]) if len(reference) == 4 else {})
            value = self.tensor(reference)
            is_array = reference[0] == _CONSTANT and isinstance(value, list)
            return tf.constant(value) if is_array and not hasattr(layer, "takes_lists") else value

        layer = self.layers[name]
        inputs = _map_references(given, data)
        is_single = isinstance(inputs, list) and len(inputs) == 1 and not hasattr(layer, "node_def")
        self.results[name].append(layer(inputs[0] if is_single else inputs, **arguments))
        self.nodes.append(layer._inbound_nodes[-1])

    def run(self) -> None:
        while any(self.waiting.values()):
            count = len(self.nodes)
            for name, calls in self.waiting.items():
                try:
                    while calls:
                        self.call(name, calls[0])
                        del calls[0]
                except _NotReady:
                    continue
            if len(self.nodes) == count:
                stuck = [name for name, calls in self.waiting.items() if calls]
                raise ValueError(f"The model's configuration is broken: no layer gives the inputs of {stuck}.")


def replay(config: Config, custom_objects: dict[str, Any] | None) -> tuple[Any, Any, list[Node]]:
    """The inputs, the outputs and all the calls of the model that `config` describes."""
    state = _Replay(config, custom_objects)
    state.run()
    inputs, outputs = (_map_references(state.tensor, config[side]) for side in ("input_layers", "output_layers"))
    return inputs, outputs, state.nodes
