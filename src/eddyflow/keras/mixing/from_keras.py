"""Keras 2.2.4's layers in a model of tf.keras."""

from __future__ import annotations

import functools
from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import graph_of, nest
from eddyflow.keras.borrowing import load_keras
from eddyflow.keras.engine.inputs import InputLayer
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.nodes import KerasHistory, Node, call_context
from eddyflow.keras.engine.op_layers import give_history
from eddyflow.keras.engine.shapes import as_shapes, as_tuples
from eddyflow.keras.serialization import Config, has_arg


def forwarded(name: str) -> Any:
    """A stand-in's property that is the attribute of its `_stands_for`."""
    return property(
        lambda self: getattr(self._stands_for, name), lambda self, value: setattr(self._stands_for, name, value)
    )


@functools.cache
def named_as(base: Any, kind: Any) -> Any:
    """Files and summaries give the name of a layer's class, so a stand-in's class has the original's."""
    return type(kind.__name__, (base,), {"__module__": base.__module__, "_kind": kind})


class KerasLayer(Layer):
    """Stands for a layer or model of Keras, which keeps the weights, losses and updates."""

    _kind: Any
    _stands_for: Any
    name, trainable, stateful, built = map(forwarded, ("name", "trainable", "stateful", "built"))
    trainable_weights, non_trainable_weights = map(forwarded, ("trainable_weights", "non_trainable_weights"))
    supports_masking = forwarded("supports_masking")

    def __init__(self, layer: Any) -> None:
        first = layer
        while getattr(first, "_layers", None):
            first = first._layers[0]
        shape = getattr(first, "batch_input_shape", None)
        vars(self)["_stands_for"] = layer
        super().__init__(name=layer.name, dtype=getattr(first, "dtype", None), batch_input_shape=shape)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._stands_for, name)

    def _recorded(self, kind: str, mark: str) -> list[Any]:
        """A model of Keras lists only what its own inputs give, and keeps the rest with the inputs of each call."""
        layer = self._stands_for
        by_inputs = getattr(layer, f"_per_input_{kind}", {})
        conditional = {id(item) for key, items in by_inputs.items() if key is not None for item in items}
        found = []
        for item in {id(each): each for each in (*getattr(layer, kind), *getattr(layer, f"_{kind}", ()))}.values():
            converted = self._converted(item, kind)
            vars(converted)[mark] = id(item) not in conditional
            found.append(converted)
        return found

    def _converted(self, item: Any, kind: str) -> Any:
        known = self._own("_conversions", {})
        if id(item) not in known:
            value: Any = tf.assign(*item) if isinstance(item, tuple) else item
            value = value if isinstance(value, tf.Operation) else tf.convert_to_tensor(value)
            known[id(item)] = item, getattr(value, "op", value) if kind == "updates" else value
        return known[id(item)][1]

    @property
    def losses(self) -> list[Any]:
        return self._recorded("losses", "_unconditional_loss")

    @property
    def updates(self) -> list[Any]:
        return self._recorded("updates", "_unconditional_update") if self.trainable or self.stateful else []

    def build(self, input_shape: Any) -> None:
        self._stands_for.build(as_tuples(input_shape))
        self.built = True

    def _maybe_build(self, inputs: Any) -> None:
        """Keras does it in the call."""

    def call(self, inputs: Any, **kwargs: Any) -> Any:
        layer = self._stands_for
        for name in ("training", "mask"):
            if not has_arg(layer.call, name):
                kwargs.pop(name, None)
        outer = tf.get_default_graph().get_name_scope().rpartition("/")[0]
        with tf.get_default_graph().name_scope(outer and f"{outer}/"):  # Keras opens the layer's scope itself.
            return layer(list(inputs) if isinstance(inputs, tuple) else inputs, **kwargs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        takes_masks = self.supports_masking or type(self._stands_for).compute_mask is not _keras_layer().compute_mask
        return self._stands_for.compute_mask(inputs, mask) if takes_masks else None

    def compute_output_shape(self, input_shape: Any) -> Any:
        return as_shapes(self._stands_for.compute_output_shape(as_tuples(input_shape)))

    def get_config(self) -> Config:
        return self._stands_for.get_config()

    @classmethod
    def from_config(cls, config: Config) -> Any:
        return stand_in(cls._kind.from_config(config))


def _keras_layer() -> Any:
    return load_keras().layers.Layer


def stand_in(layer: Any) -> Any:
    """The one layer of tf.keras that stands for this one of Keras."""
    if "_in_tf_keras" not in vars(layer):
        if isinstance(layer, load_keras().layers.InputLayer):
            return translated((layer, 0, 0)).layer
        kind: Any = type(layer)
        vars(layer)["_in_tf_keras"] = named_as(KerasLayer, kind)(layer)
    return vars(layer)["_in_tf_keras"]


def _mirror(node: Any) -> None:
    """Record one of Keras's calls as ours too. Its outputs stay marked as Keras's."""
    layer, outputs = node.outbound_layer, node.output_tensors
    marks = [output._keras_history for output in outputs]
    if isinstance(layer, load_keras().layers.InputLayer):
        ours = InputLayer(input_tensor=outputs[0], sparse=layer.sparse, name=layer.name)
        vars(ours)["_stands_for"] = layer
    else:
        ours, inputs = stand_in(layer), node.input_tensors
        # A recurrent layer has its states and constants among the inputs too.
        repeated = ("initial_state", "constants") if len(inputs) > 1 else ()
        arguments = {name: value for name, value in (node.arguments or {}).items() if name not in repeated}
        for tensor in [] if call_context.in_call else inputs:
            give_history(tensor)
        with graph_of(outputs).as_default():
            Node(ours, inputs[0] if len(inputs) == 1 else inputs, outputs[0] if len(marks) == 1 else outputs, arguments)
    node._mirror = ours, len(ours._inbound_nodes) - 1
    vars(ours._inbound_nodes[-1])["_mirror"] = layer, layer._inbound_nodes.index(node)
    for output, mark in zip(outputs, marks):
        output._keras_history = mark


def translated(history: tuple[Any, int, int]) -> KerasHistory:
    """Where a tensor that Keras has marked comes from, in our records."""
    layer, node_index, tensor_index = history
    last = layer._inbound_nodes[node_index]
    pending, met = [last], set()
    while pending:  # Without recursion, since a model may be hundreds of layers deep.
        node = pending.pop()
        if hasattr(node, "_mirror"):
            continue
        if node in met:
            _mirror(node)
            continue
        met.add(node)
        marks = (getattr(x, "_keras_history", None) for x in nest.flatten(node.input_tensors))
        parents = (mark[0]._inbound_nodes[mark[1]] for mark in marks if type(mark) is tuple)
        pending += [node, *(parent for parent in parents if parent is not node)]
    ours, number = last._mirror
    return KerasHistory(ours, number, tensor_index)
