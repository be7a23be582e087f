"""`tf.keras.Sequential`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.layers import base as tf_layers
from eddyflow.graph import nest
from eddyflow.keras.backend.settings import floatx
from eddyflow.keras.engine.inputs import Input, InputLayer, get_source_inputs
from eddyflow.keras.engine.layer import Layer, call_signature
from eddyflow.keras.engine.nodes import as_own_layer, call_context, history_of, mask_of, original_of
from eddyflow.keras.engine.op_layers import TfLayersLayer
from eddyflow.keras.engine.shapes import as_tuples
from eddyflow.keras.layers.core import Embedding, Lambda
from eddyflow.keras.serialization import Config, serialize_keras_object
from eddyflow.keras.training.model import Model


def _declared_input(layer: Any) -> tuple[Any, Any]:
    """The batch shape and type of input that a layer was given, or its first layer if it is a model."""
    while isinstance(layer, Model) and layer._layers:
        layer = layer._layers[0]
    return getattr(layer, "_batch_input_shape", None), layer.dtype


class Sequential(Model):
    """Layers that are called one after another. If the first has no `input_shape`, the first data gives it."""

    _untracked = Model._untracked | {"_chain"}
    _call_makes_masks = True
    _build_input_shape: Any = None

    def __init__(self, layers: Iterable[Any] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self.supports_masking = True
        self._chain: list[Layer] = []  # What was added, without the layers of `add_loss` and `add_metric`.
        for layer in [layers] if isinstance(layers, Layer) else layers or ():
            self.add(layer)

    @property
    def layers(self) -> list[Any]:
        """Without the input layer."""
        return [original_of(layer) for layer in self._sublayers() if not isinstance(layer, InputLayer)]

    def add(self, layer: Any) -> None:
        """Put a layer at the end."""
        origin = history_of(layer)
        if origin is not None and isinstance(origin.layer, InputLayer):
            layer = origin.layer
        layer = as_own_layer(layer)
        if isinstance(layer, tf_layers.Layer):
            layer = TfLayersLayer.of(layer)
        if not isinstance(layer, Layer):
            raise TypeError(f"A Sequential model holds only `Layer` instances, and {layer} is not one.")
        if isinstance(layer, InputLayer) and not self._chain:
            self._end_at(layer.output)
        elif self._is_graph_network:
            self._end_at(layer(self.outputs[0]))
        elif not self._chain and (declared := _declared_input(layer))[0] is not None:
            self._end_at(layer(Input(batch_shape=declared[0], dtype=declared[1], name=f"{layer.name}_input")))
        else:
            self._layers = [*self._layers, layer]
        if not isinstance(layer, InputLayer):
            self._chain.append(layer)
        self._call_again()

    def _call_again(self) -> None:
        """A model that data gave its inputs gets the outputs of the layers that it has now."""
        if not self._is_graph_network and self.inputs:
            self._planned_outputs = []
            self._set_inputs_like(self._input_structure)

    def _set_inputs_like(self, data: Any) -> None:
        """The stock layers compute on floats, so integers are cast for them as they are with an `input_shape`."""
        first = self._chain[0] if self._chain else None
        takes_any_type = isinstance(first, (Model, Embedding, Lambda)) or not type(first).__module__.startswith(
            "eddyflow."
        )
        if isinstance(data, (np.ndarray, tf.Tensor)) and not takes_any_type:
            kind = data.dtype if isinstance(data, np.ndarray) else np.dtype(data.dtype.as_numpy_dtype)
            data = tf.TensorSpec(data.shape, floatx()) if kind.kind in "biu" else data
        super()._set_inputs_like(data)

    def _end_at(self, output: Any) -> None:
        if len(nest.flatten(output)) != 1:
            raise TypeError(
                "This layer returns several tensors, and a Sequential model passes on only one. Build a "
                "functional model instead."
            )
        inputs = self.inputs if self._is_graph_network else get_source_inputs(nest.flatten(output)[0])
        self._init_graph_network(inputs, output)
        self.predict_function = None

    def pop(self) -> None:
        """Remove the last layer."""
        if not self._chain:
            raise TypeError("The model is empty, so it has no layer to pop.")
        self._chain.pop()
        if self._is_graph_network and self._chain:
            (before,) = self._output_origins[0].node.origins.values()
            output = nest.flatten(before.node.output_tensors)[before.tensor_index]
            output._keras_history = before
            self._end_at(output)
            return
        self._layers, self._is_graph_network = list(self._chain), False
        if not self._chain:
            self.built, self.inputs, self.outputs = False, [], []
            self._inbound_nodes.clear()
        self._call_again()

    def build(self, input_shape: Any = None) -> None:
        """Make the weights for inputs of this shape, which includes the batch."""
        if self._is_graph_network:
            return
        if input_shape is None and call_context.layer is not self:
            raise ValueError("You must provide an `input_shape` argument.")
        shapes = as_tuples(input_shape)
        self._build_input_shape = shapes if isinstance(shapes, tuple) else None
        if call_context.layer is not self:
            with self._on_trial():  # Outside the model's name scope, which TensorFlow's weights then lack.
                self.call(self._placeholders(input_shape))
            self.built = True
            self._set_inputs_like(self._placeholders(input_shape))
        self.built = True

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self._is_graph_network:
            return super().call(inputs, training, mask)
        for layer in self._chain:
            takes_mask = mask is not None and call_signature(layer.call).takes("mask")
            options = {"mask": mask} if takes_mask else {}
            inputs = layer(inputs, **options) if training is None else layer(inputs, training=training, **options)
            mask = mask_of(inputs)
        return inputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        with self._on_trial():
            return nest.map_structure(mask_of, self.call(inputs, mask=mask))

    def predict_proba(self, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        """`predict`, for a model whose outputs are probabilities."""
        return self.predict(x, batch_size, verbose)

    def predict_classes(self, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        """The likeliest class of each sample. With a single output, whether that is over a half."""
        chances = self.predict(x, batch_size, verbose)
        return chances.argmax(-1) if chances.shape[-1] > 1 else (chances > 0.5).astype("int32")

    def get_config(self) -> Config:
        layers = [serialize_keras_object(layer) for layer in self._chain]
        if self._is_graph_network and layers and "batch_input_shape" not in layers[0]["config"]:
            source, first = self._input_layers[0], self._chain[0]
            if _declared_input(first)[0] is None:
                layers = self._with_input(layers, source, first)
        config = {"name": self.name, "layers": layers}
        if self._build_input_shape:
            config["build_input_shape"] = self._build_input_shape
        return config

    @staticmethod
    def _with_input(layers: list[Config], source: Any, first: Layer) -> list[Config]:
        """TensorFlow gives the input's shape to the first layer, and so loses a type that differs from the layer's."""
        if source.dtype != first.dtype or source.sparse or isinstance(first, Model):
            return [serialize_keras_object(source), *layers]
        layers[0]["config"]["batch_input_shape"] = source._batch_input_shape
        return layers

    @classmethod
    def from_config(cls, config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
        config = config if isinstance(config, dict) else {"layers": config}  # Keras wrote a bare list before 2.2.3.
        model = cls(name=config.get("name"))
        for entry in config["layers"]:
            model.add(tf.keras.layers.deserialize(entry, custom_objects))
        if not model.inputs and config.get("build_input_shape"):
            model.build(config["build_input_shape"])
        return model
