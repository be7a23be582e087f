"""tf.keras's layers in a model of Keras 2.2.4."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow.graph import nest
from eddyflow.keras import layers
from eddyflow.keras.backend.tensors import int_shape
from eddyflow.keras.borrowing import load_keras
from eddyflow.keras.engine.inputs import InputLayer
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.nodes import Node, mask_of, set_mask
from eddyflow.keras.engine.shapes import as_shapes, as_tuples
from eddyflow.keras.layers import cells
from eddyflow.keras.mixing.from_keras import forwarded, named_as
from eddyflow.keras.serialization import MADE_BY_TF_KERAS, Config, has_arg, unmarked

_keras: Any = load_keras()
_layers: Any = _keras.layers


def _single(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


class TfKerasLayer(_layers.Layer):
    """Stands for a layer or model of tf.keras, which keeps the weights, losses and updates."""

    name, trainable, stateful = map(forwarded, ("name", "trainable", "stateful"))
    trainable_weights, non_trainable_weights = map(forwarded, ("trainable_weights", "non_trainable_weights"))
    weights, updates = map(forwarded, ("weights", "updates"))
    _kind: Any
    activity_regularizer = None  # The original applies its own.

    def __init__(self, layer: Any) -> None:
        self._stands_for = layer
        self._inbound_nodes: list[Any] = []
        self._outbound_nodes: list[Any] = []
        self.input_spec, self.supports_masking, self.built = None, True, True
        self._masks: dict[tuple[int, ...], Any] = {}
        self._shapes: dict[str, Any] = {}
        self._penalties: list[Any] = []
        first = layer
        while getattr(first, "_layers", None):
            first = first._layers[0]
        if hasattr(first, "_batch_input_shape"):
            self.batch_input_shape, self.dtype = first._batch_input_shape, first.dtype or _keras.backend.floatx()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._stands_for, name)

    @property
    def losses(self) -> list[Any]:
        conditional = [loss for loss in self._stands_for.losses if not getattr(loss, "_unconditional_loss", True)]
        return conditional + self.get_losses_for(None)

    def get_losses_for(self, inputs: Any) -> list[Any]:
        found = self._stands_for.get_losses_for(inputs)
        if inputs is not None:
            return found
        if len(found) != len(self._penalties):  # They are new tensors each time, which Keras would count again.
            self._penalties = found
        return list(self._penalties)

    def get_updates_for(self, inputs: Any) -> list[Any]:
        return self._stands_for.get_updates_for(inputs)

    def call(self, inputs: Any, mask: Any = None, like: Node | None = None, **kwargs: Any) -> Any:
        """`like` is a call whose Keras tensors `inputs` replace, if those were in a nest or in its other arguments."""
        given = nest.flatten(inputs)
        for tensor, each in zip(given, nest.flatten(mask)):
            if each is not None:
                set_mask(tensor, each)
        if like is not None:
            new = dict(zip(like.origins, given))
            inputs, kwargs = nest.map_structure(lambda x: new.get(id(x), x), (like.input_tensors, like.arguments))
        outputs = nest.flatten(self._stands_for(inputs, **kwargs))
        self._remember(given, outputs)
        return _single(outputs)

    def _remember(self, inputs: list[Any], outputs: list[Any]) -> None:
        self._masks[tuple(map(id, inputs))] = _single([mask_of(output) for output in outputs])
        self._shapes[str(_single([int_shape(x) for x in inputs]))] = _single([int_shape(x) for x in outputs])

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        del mask  # The call had it.
        return self._masks.get(tuple(map(id, nest.flatten(inputs))))

    def compute_output_shape(self, input_shape: Any) -> Any:
        if str(input_shape) in self._shapes:
            return self._shapes[str(input_shape)]
        return as_tuples(self._stands_for.compute_output_shape(as_shapes(input_shape)))

    def get_config(self) -> Config:
        return {**self._stands_for.get_config(), MADE_BY_TF_KERAS: True}

    @classmethod
    def from_config(cls, config: Config) -> Any:
        return stand_in(cls._kind.from_config(unmarked(config)))


class TfKerasCell(TfKerasLayer):
    """Stands for a cell of tf.keras, which Keras's `RNN` builds and runs without a `__call__`."""

    def build(self, input_shape: Any) -> None:
        step, *constants = as_shapes(input_shape if isinstance(input_shape, list) else [input_shape])
        cells.build_cell(self._stands_for, step, constants)

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        # Keras reads from the signature whether a cell takes constants.
        step = self._step_with_constants if has_arg(layer.call, "constants") else self._step
        object.__setattr__(self, "call", step)

    def _step(self, inputs: Any, states: Any, training: Any = None) -> Any:
        return self._step_with_constants(inputs, states, training)

    def _step_with_constants(self, inputs: Any, states: Any, training: Any = None, constants: Any = None) -> Any:
        output, new = cells.run_cell(self._stands_for, inputs, states, training=training, constants=constants)
        return output, nest.flatten(new)


def stand_in(layer: Any) -> Any:
    """The one layer of Keras that stands for this one of tf.keras."""
    if isinstance(layer, InputLayer):
        return _translated(layer, 0)[0]
    if "_stands_for" in vars(layer):
        return layer._stands_for
    if "_in_keras" not in vars(layer):
        base: Any = TfKerasCell if hasattr(layer, "state_size") else TfKerasLayer
        kind: Any = type(layer)
        vars(layer)["_in_keras"] = named_as(base, kind)(layer)
    return vars(layer)["_in_keras"]


def revived(entry: Config, custom_objects: dict[str, Any] | None) -> Any:
    """The stand-in for the layer that a stand-in's class name and configuration describe."""
    return stand_in(layers.deserialize(entry, {**_keras.utils.get_custom_objects(), **(custom_objects or {})}))


def _mirror(node: Node) -> None:
    """Record one of our calls as Keras's too. Its outputs stay marked as ours."""
    layer, outputs = node.outbound_layer, nest.flatten(node.output_tensors)
    marks = [output._keras_history for output in outputs]
    if isinstance(layer, InputLayer):
        theirs = _layers.InputLayer(input_tensor=outputs[0], dtype=layer.dtype, sparse=layer.sparse, name=layer.name)
        theirs.is_placeholder = layer.is_placeholder
    else:
        tensors = {id(x): x for x in nest.flatten([node.input_tensors, node.arguments])}
        theirs, inputs = stand_in(layer), [tensors[key] for key in node.origins]
        arguments = dict(node.arguments)
        if isinstance(theirs, TfKerasLayer):
            theirs._remember(inputs, outputs)
            flat = node.input_tensors if isinstance(node.input_tensors, list) else [node.input_tensors]
            arguments = arguments if list(map(id, flat)) == list(node.origins) else {"like": node}
        masks, shapes = ([[each(x) for x in side] for side in (inputs, outputs)] for each in (mask_of, int_shape))
        theirs._add_inbound_node(inputs, outputs, *masks, *shapes, arguments)
        made = theirs._inbound_nodes[-1]
        made.inbound_layers, made.node_indices, made.tensor_indices = map(list, zip(*node.origins.values()))
    vars(node)["_mirror"] = theirs, len(theirs._inbound_nodes) - 1
    theirs._inbound_nodes[-1]._mirror = layer, layer._inbound_nodes.index(node)
    for output, mark in zip(outputs, marks):
        output._keras_history = mark


def _translated(layer: Any, node_index: int) -> tuple[Any, int]:
    if not isinstance(layer, Layer):
        return layer, node_index
    node: Any = layer._inbound_nodes[node_index]
    if not hasattr(node, "_mirror"):
        _mirror(node)
    return node._mirror


@contextmanager
def marked_for_keras(ends: list[Any]) -> Iterator[None]:
    """Within it, a model's inputs and outputs and all the calls that lead to them are in Keras's records."""
    marks = {x: x._keras_history for x in ends if hasattr(x, "_keras_history")}
    new = {x: (*_translated(*mark[:2]), mark[2]) for x, mark in marks.items()}
    pending, seen = [mark[:2] for mark in new.values()], set()
    while pending:
        layer, number = pending.pop()
        if layer is None or (node := layer._inbound_nodes[number]) in seen:
            continue
        seen.add(node)
        for place, source in enumerate(zip(node.inbound_layers, node.node_indices)):
            pending.append(_translated(*source))
            node.inbound_layers[place], node.node_indices[place] = pending[-1]
    for tensor, mark in new.items():
        tensor._keras_history = mark
    try:
        yield
    finally:
        for tensor, mark in marks.items():
            tensor._keras_history = mark
