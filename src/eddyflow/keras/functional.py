"""Functional models as tf.keras has them: plain TensorFlow ops may stand between the layers."""

from __future__ import annotations

import re
from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.graph.clone import Cloner, recorded_construct, used_tensors
from eddyflow.keras.base import Layer, tensors_in


class TensorFlowOpLayer(Layer):
    """The ops that lead from layers' outputs to `result`. Called on other tensors, it copies them."""

    def __init__(self, result: Any) -> None:
        super().__init__(name="tf_op_layer_" + re.sub("[/:]", "_", result.name.removesuffix(":0")))
        self.built = True
        sources: dict[Any, None] = {}
        ops, pending = set(), [result]
        while pending:
            tensor = pending.pop()
            if hasattr(tensor, "_keras_history"):
                sources[tensor] = None
            elif tensor.op not in ops:
                ops.add(tensor.op)
                recorded = recorded_construct(tensor.op)
                pending += used_tensors(recorded.op if recorded else tensor.op)
        self._sources, self._result = list(sources), result
        self._connect(self._sources, result, None, {})

    def call(self, inputs: Any) -> Any:
        cloner = Cloner(self._result.graph, dict(zip(self._sources, nest.flatten(inputs))))
        (result,) = cloner.rebuild([self._result], also=lambda op: op.definition.has_state)
        return tf.identity(result) if result is self._result else result

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(
            f"A model with the plain op '{self._result.op.name}' between its layers cannot be "
            "serialized. Put the op in a Lambda layer, or save only the weights."
        )


def wrap_plain_ops(outputs: list[Any]) -> None:
    """Give each tensor on the way to `outputs` a layer that it comes from."""
    seen, pending = set(), list(outputs)

    def history(tensor: Any) -> Any:
        if not hasattr(tensor, "_keras_history"):
            TensorFlowOpLayer(tensor)
        return tensor._keras_history

    while pending:
        layer, number, _ = history(pending.pop())
        node = layer._inbound_nodes[number]
        if node not in seen:
            seen.add(node)
            for place, tensor in enumerate(node.input_tensors[: len(node.inbound_layers)]):
                if node.inbound_layers[place] is None:
                    node.inbound_layers[place], node.node_indices[place], node.tensor_indices[place] = history(tensor)
                pending.append(tensor)


def replay(model: Any, inputs: Any) -> list[Any]:
    """Call the model's layers on `inputs`, in the way that they were called when it was defined."""
    if isinstance(inputs, dict) and set(model.input_names) <= inputs.keys():
        inputs = [inputs[name] for name in model.input_names]
    given = nest.flatten(inputs)
    if len(given) != len(model.inputs):
        raise ValueError(f"The model {model.name} takes {len(model.inputs)} inputs, but got {len(given)}.")
    new = dict(zip(model.inputs, given))

    def renewed(structure: Any) -> Any:
        return nest.map_structure(lambda leaf: new.get(leaf, leaf) if tf.is_tensor(leaf) else leaf, structure)

    for depth in sorted(model._nodes_by_depth, reverse=True):
        for node in model._nodes_by_depth[depth]:
            if node.inbound_layers:
                flat = node.input_tensors
                structure = getattr(node, "structure", flat if len(flat) > 1 else flat[0])
                results = node.outbound_layer(renewed(structure), **renewed(node.arguments or {}))
                new.update(zip(node.output_tensors, tensors_in(results)))
    return renewed(model.outputs)
