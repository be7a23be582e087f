"""The layers that stand for what lies between a functional model's own: plain ops, losses and metrics."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf import json_format

import eddyflow.v1 as tf
from eddyflow.api.layers import base as tf_layers
from eddyflow.formats import protos
from eddyflow.formats.attrs import attr_from_proto
from eddyflow.graph import Operation, Tensor, definition, nest, static_value
from eddyflow.graph.clone import Cloner, producers, recorded_construct, used_tensors
from eddyflow.keras.backend.sessions import get_value
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.nodes import Node, call_context, history_of, tensors_in
from eddyflow.keras.serialization import Config

_PREFIX = "tf_op_layer_"


class TensorFlowOpLayer(Layer):
    """One op. `constants` are those of its inputs, by position, that do not come from an `Input`."""

    def __init__(
        self,
        node_def: Any,
        name: str,
        constants: dict[Any, Any] | None = None,
        trainable: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(trainable, _PREFIX + name.removeprefix(_PREFIX), dtype)
        if isinstance(node_def, dict):
            node_def = json_format.ParseDict(node_def, protos.NodeDef())
        elif isinstance(node_def, (str, bytes)):
            node_def = protos.NodeDef.FromString(tf.compat.as_bytes(node_def))
        self._op: Operation | None = node_def if isinstance(node_def, Operation) else None
        self._node_def = node_def
        vars(self)["constants"] = {int(position): value for position, value in (constants or {}).items()}
        self.built = True

    constants: dict[int, Any]

    @property
    def node_def(self) -> Any:
        return self._node_def if self._op is None else self._op.node_def

    def _constant(self, position: int, dtypes: list[Any]) -> Tensor:
        value = self.constants[position]
        if isinstance(value, Tensor) and value.graph is tf.get_default_graph():
            return value
        return tf.constant(get_value(value), dtypes[position])

    def call(self, inputs: Any) -> Any:
        given = iter(nest.flatten(inputs))
        count = len(nest.flatten(inputs)) + len(self.constants)
        original = self._op
        if original is None:
            op_type, attrs = self._node_def.op, dict(self._node_def.attr)
            dtypes = _input_dtypes(self._node_def)
        else:
            op_type, attrs, dtypes = original.type, original.attrs, [x.dtype.base_dtype for x in original.inputs]
        operands = [self._constant(k, dtypes) if k in self.constants else next(given) for k in range(count)]
        name = self._node_def.name.rpartition("/")[2]
        op = tf.get_default_graph().create_op(op_type, operands, name=name, attrs=attrs)
        if original is not None:
            op.gradient_override = original.gradient_override
            for new, old in zip(op.outputs, original.outputs):
                if new.dims is None:  # Only `set_shape` knew, as after a py_func.
                    new.set_shape(old.shape)
        return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs)

    def get_config(self) -> Config:
        if self._op is not None and (callable(self._op.gradient_override) or "PyFunc" in self._op.type):
            raise NotImplementedError(_cannot_serialize(f"the op '{self._op.name}', which runs Python,"))
        return {
            **super().get_config(),
            "name": self.name.removeprefix(_PREFIX),
            "node_def": json_format.MessageToDict(self.node_def),
            "constants": {position: _as_stored(value) for position, value in self.constants.items()},
        }


def _input_dtypes(node_def: Any) -> list[Any]:
    """The types of a stored op's inputs, which its constants have lost in JSON."""
    found = definition.find(node_def.op)
    if found is None:
        raise NotImplementedError(f"The op {node_def.op} is not supported")
    attrs = {name: attr.default for name, attr in found.spec.attrs.items()}
    attrs.update({name: attr_from_proto(value) for name, value in node_def.attr.items()})
    return [dtype for argument in found.spec.inputs for dtype in argument.dtypes(attrs)]


def _as_stored(constant: Any) -> Any:
    value = static_value(constant) if isinstance(constant, Tensor) else constant
    value = np.asarray(get_value(constant) if value is None else value)
    return value.astype(str) if value.dtype.kind in "OS" else value


def _cannot_serialize(what: str) -> str:
    return (
        f"A model with {what} between its layers cannot be serialized. Put it in a Lambda layer, or save the weights."
    )


class _OpsLayer(Layer):
    """All the ops from Keras tensors to one result, if a loop or a branch is among them."""

    def __init__(self, sources: list[Tensor], result: Tensor) -> None:
        super().__init__(name=_PREFIX + result.name.removesuffix(":0").replace(":", "_"), dtype=sources[0].dtype)
        vars(self).update(_sources=sources, _result=result, built=True)

    def call(self, inputs: Any) -> Any:
        cloner = Cloner(tf.get_default_graph(), dict(zip(vars(self)["_sources"], nest.flatten(inputs))))
        (result,) = cloner.rebuild([vars(self)["_result"]])
        return tf.identity(result)

    def get_config(self) -> Config:
        raise NotImplementedError(_cannot_serialize("a loop or branch"))


def _ops_after_keras_tensors(target: Tensor) -> list[Operation]:
    """The ops that lead from Keras tensors to `target`, in the order of their creation."""
    # Ops that are known to lead from none are remembered, so a program without any `Input` walks its graph only once.
    plain: set[Operation] = target.graph.extras.setdefault(_ops_after_keras_tensors, set())
    sources: dict[Operation, list[Operation]] = {}
    pending = [target.op]
    while pending:
        op = pending.pop()
        if op not in sources and op not in plain:
            stops = {tensor: tensor for tensor in used_tensors(op) if history_of(tensor)}
            sources[op] = [each for each in producers(op, stops) if each is not None]
            pending += sources[op]
    found: dict[Operation, None] = {}
    for op in sorted(sources, key=lambda op: op._id):
        if any(map(history_of, used_tensors(op))) or any(source in found for source in sources[op]):
            found[op] = None
        else:
            plain.add(op)
    return list(found)


def _add_op_layer(op: Operation) -> None:
    constants = {position: tensor for position, tensor in enumerate(op.inputs) if not history_of(tensor)}
    inputs = [tensor for tensor in op.inputs if history_of(tensor)]
    layer = TensorFlowOpLayer(op, op.name, constants, dtype=inputs[0].dtype if inputs else op.outputs[0].dtype)
    Node(layer, inputs, list(op.outputs))


def give_history(tensor: Any) -> bool:
    """Make `tensor` a Keras tensor if plain ops compute it from such. Returns whether it now is one."""
    if history_of(tensor) or not isinstance(tensor, Tensor) or tensor.op.block.parent is not None:
        return history_of(tensor) is not None
    ops = _ops_after_keras_tensors(tensor)
    if any(op.construct is not None or recorded_construct(op) is not None for op in ops):
        sources = list(dict.fromkeys(each for op in ops for each in used_tensors(op) if history_of(each)))
        Node(_OpsLayer(sources, tensor), sources, tensor)
        return True
    for op in ops:
        _add_op_layer(op)
    return bool(ops)


def connect_plain_ops(inputs: Any, arguments: dict[str, Any]) -> None:
    """Before a layer's call: make Keras tensors of those inputs and arguments that come from such."""
    if tf.get_default_graph().building.block.parent is None:
        for tensor in tensors_in([inputs, arguments]):
            give_history(tensor)


class AddLoss(Layer):
    """Makes its input a loss of the model. `Model.add_loss` adds it, so that the loss is saved with the layers."""

    def __init__(self, unconditional: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.unconditional = unconditional

    def call(self, inputs: Any) -> Any:
        self.add_loss(inputs, None if self.unconditional else inputs)
        return inputs

    def get_config(self) -> Config:
        return {**super().get_config(), "unconditional": self.unconditional}


class AddMetric(Layer):
    """Makes its input a metric of the model. `Model.add_metric` adds it."""

    def __init__(self, aggregation: str | None = None, metric_name: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.aggregation, self.metric_name = aggregation, metric_name

    def call(self, inputs: Any) -> Any:
        self.add_metric(inputs, self.aggregation, self.metric_name)
        return inputs

    def get_config(self) -> Config:
        return {**super().get_config(), "aggregation": self.aggregation, "metric_name": self.metric_name}


class TfLayersLayer(Layer):
    """Stands for a layer of `tf.layers` in a model."""

    def __init__(self, layer: tf_layers.Layer) -> None:
        super().__init__(layer.trainable, layer.name, layer.dtype)
        self.layer = layer
        if layer.batch_input_shape is not None:
            self._batch_input_shape = layer.batch_input_shape

    @staticmethod
    def of(layer: tf_layers.Layer) -> TfLayersLayer:
        """The one that stands for `layer`."""
        if "_in_keras" not in vars(layer):
            vars(layer)["_in_keras"] = TfLayersLayer(layer)
        return vars(layer)["_in_keras"]

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        takes = tf_layers.call_parameters(type(self.layer).call)
        return self.layer(inputs, *args, **{name: value for name, value in kwargs.items() if name in takes})

    def get_config(self) -> Config:
        raise NotImplementedError(_cannot_serialize(f"the layer {self.name} of tf.layers"))


def _record_tf_layers_call(layer: tf_layers.Layer, inputs: Any, outputs: Any, arguments: dict[str, Any]) -> None:
    if call_context.in_call or tf.get_default_graph().building.block.parent is not None:
        return
    if any([give_history(tensor) for tensor in tensors_in(inputs)]):
        stand_in = TfLayersLayer.of(layer)
        stand_in.built = True
        Node(stand_in, inputs, outputs, arguments)


tf_layers.CALL_OBSERVERS.append(_record_tf_layers_call)
