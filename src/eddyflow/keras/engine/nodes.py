"""The record of a layer's call on Keras tensors: those that come from an `Input`, through layers."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras.backend.tensors import int_shape

if TYPE_CHECKING:
    from eddyflow.keras.engine.layer import Layer


class KerasHistory(NamedTuple):
    """Where a Keras tensor comes from: which output of which call of which layer."""

    layer: Layer
    node_index: int
    tensor_index: int

    @property
    def node(self) -> Node:
        return self.layer._inbound_nodes[self.node_index]


def history_of(value: Any) -> KerasHistory | None:
    """A Keras tensor's origin, and None for anything else."""
    history: Any = getattr(value, "_keras_history", None)
    return _from_keras().translated(history) if type(history) is tuple else history


def _from_keras() -> Any:
    return import_module("eddyflow.keras.mixing.from_keras")  # It defines a layer.


def as_own_layer(layer: Any) -> Any:
    """The stand-in for a layer of Keras 2.2.4, and anything else as it is."""
    is_of_keras = isinstance(layer, getattr(sys.modules.get("keras.engine.base_layer"), "Layer", ()))
    return _from_keras().stand_in(layer) if is_of_keras and not isinstance(layer, Connected) else layer


def original_of(layer: Any) -> Any:
    """The inverse of `as_own_layer`."""
    return vars(layer).get("_stands_for", layer)


def mask_of(value: Any) -> Any:
    """The mask that a layer gave a tensor, or None."""
    history: Any = getattr(value, "_keras_history", None)
    if type(history) is tuple and not hasattr(value, "_keras_mask"):  # Keras 2.2.4 keeps it with the call.
        masks = history[0]._inbound_nodes[history[1]].output_masks
        return masks[history[2]] if history[2] < len(masks) else None
    return getattr(value, "_keras_mask", None)


def set_mask(value: Any, mask: Any) -> None:
    """Let later layers find this mask on a tensor."""
    value._keras_mask = mask


def tensors_in(structure: Any) -> list[Any]:
    """The tensors among the leaves of a nest."""
    return [leaf for leaf in nest.flatten(structure) if tf.is_tensor(leaf)]


def _shapes(structure: Any) -> Any:
    return nest.map_structure(lambda leaf: int_shape(leaf) if tf.is_tensor(leaf) else None, structure)


class Node:
    """One call of `outbound_layer`. Making it marks the outputs as this call's."""

    def __init__(self, layer: Layer, inputs: Any, outputs: Any, arguments: dict[str, Any] | None = None) -> None:
        self.outbound_layer, self.arguments = layer, arguments or {}
        # Copies, since the caller may go on to change its lists.
        self.input_tensors, self.output_tensors = (nest.map_structure(lambda x: x, each) for each in (inputs, outputs))
        # A later call may mark the same tensors anew, as a model does with the outputs of its last layers.
        self.origins = {id(x): origin for x in nest.flatten([inputs, self.arguments]) if (origin := history_of(x))}
        journal = tf.get_default_graph().journal
        for origin in self.origins.values():
            journal.append(origin.layer._outbound_nodes, self)
        for position, output in enumerate(nest.flatten(outputs)):
            if tf.is_tensor(output):
                output._keras_history = KerasHistory(layer, len(layer._inbound_nodes), position)
        journal.append(layer._inbound_nodes, self)

    def _of_origins(self, field: int) -> Any:
        if not self.origins:
            return []
        return nest.map_structure(lambda x: self.origins.get(id(x), [None] * 3)[field], self.input_tensors)

    inbound_layers = property(lambda self: self._of_origins(0))
    node_indices = property(lambda self: self._of_origins(1))
    tensor_indices = property(lambda self: self._of_origins(2))
    input_shapes = property(lambda self: _shapes(self.input_tensors))
    output_shapes = property(lambda self: _shapes(self.output_tensors))
    output_masks = property(lambda self: [mask_of(output) for output in nest.flatten(self.output_tensors)])

    @property
    def parents(self) -> list[Node]:
        """The calls that gave this one's inputs and arguments."""
        return [origin.node for origin in self.origins.values()]

    def iterate_inbound(self) -> list[tuple[Layer, int, int, Any]]:
        """Each input with its origin."""
        return [(*self.origins[id(x)], x) for x in nest.flatten(self.input_tensors) if id(x) in self.origins]

    def get_config(self) -> dict[str, Any]:
        """The names of the layers at both ends, and which of their outputs are used."""
        return {
            "outbound_layer": self.outbound_layer.name,
            "inbound_layers": nest.map_structure(lambda layer: layer and layer.name, self.inbound_layers),
            "node_indices": self.node_indices,
            "tensor_indices": self.tensor_indices,
        }


class CallContext(threading.local):
    """What the layer whose `call` is running passes on to those that it calls."""

    layer: Layer | None = None
    inputs: Any = None
    training: Any = None

    @property
    def in_call(self) -> bool:
        return self.layer is not None

    @contextmanager
    def enter(self, layer: Layer, inputs: Any, training: Any) -> Iterator[None]:
        """Surrounds one call."""
        outer = self.layer, self.inputs, self.training
        self.layer, self.inputs, self.training = layer, inputs, training
        try:
            yield
        finally:
            self.layer, self.inputs, self.training = outer


call_context = CallContext()


class Connected:
    """What a layer can tell of its calls."""

    name: str
    _inbound_nodes: list[Node]
    _outbound_nodes: list[Node]
    _plain_call: tuple[Any, Any] | None = None  # The inputs and outputs of a first call on other than Keras tensors.

    inbound_nodes = property(lambda self: self._inbound_nodes)
    outbound_nodes = property(lambda self: self._outbound_nodes)

    def _call_at(self, node_index: int, unused: type[Exception] = RuntimeError) -> tuple[Any, Any]:
        calls = [(node.input_tensors, node.output_tensors) for node in self._inbound_nodes]
        if not calls and self._plain_call is not None:
            calls = [self._plain_call]
        if not calls:
            raise unused(f"The layer {self.name} has never been called, so it has no inputs or outputs.")
        if node_index >= len(calls):
            raise ValueError(f"There is no node {node_index}: the layer's inbound nodes number {len(calls)}.")
        inputs, outputs = (_unwrapped(side) for side in calls[node_index])
        return inputs, outputs

    def get_input_at(self, node_index: int) -> Any:
        """The inputs of the call of this number."""
        return self._call_at(node_index)[0]

    def get_output_at(self, node_index: int) -> Any:
        """The outputs of the call of this number."""
        return self._call_at(node_index)[1]

    def get_input_shape_at(self, node_index: int) -> Any:
        """The shapes of `get_input_at`, as tuples."""
        return _shapes(self.get_input_at(node_index))

    def get_output_shape_at(self, node_index: int) -> Any:
        """The shapes of `get_output_at`, as tuples."""
        return _shapes(self.get_output_at(node_index))

    def get_input_mask_at(self, node_index: int) -> Any:
        """The masks of `get_input_at`."""
        return nest.map_structure(mask_of, self.get_input_at(node_index))

    def get_output_mask_at(self, node_index: int) -> Any:
        """The masks of `get_output_at`."""
        return nest.map_structure(mask_of, self.get_output_at(node_index))

    input = property(lambda self: self._call_at(0, AttributeError)[0])
    output = property(lambda self: self._call_at(0, AttributeError)[1])
    input_mask = property(lambda self: nest.map_structure(mask_of, self.input))
    output_mask = property(lambda self: nest.map_structure(mask_of, self.output))

    def _common_shape(self, side: int, label: str) -> Any:
        count = max(len(self._inbound_nodes), 1)
        first, *others = (_shapes(self._call_at(index, AttributeError)[side]) for index in range(count))
        if any(other != first for other in others):
            raise AttributeError(
                f"The calls of layer {self.name} differ in their {label} shape. Choose a call with "
                f"`get_{label}_shape_at(node_index)`."
            )
        return first

    @property
    def input_shape(self) -> Any:
        """The shapes of the inputs, which must be the same in every call."""
        return self._common_shape(0, "input")

    @property
    def output_shape(self) -> Any:
        """The shapes of the outputs, which must be the same in every call."""
        return self._common_shape(1, "output")


def _unwrapped(tensors: Any) -> Any:
    return tensors[0] if isinstance(tensors, list) and len(tensors) == 1 else tensors
