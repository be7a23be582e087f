"""Layers that apply another layer: to each step of a sequence, or in both directions."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.layers.input_spec import InputSpec
from eddyflow.graph import nest
from eddyflow.keras.backend.recurrence import rnn
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.nodes import as_own_layer, mask_of, set_mask
from eddyflow.keras.engine.shapes import as_shapes
from eddyflow.keras.layers.recurrent import TakesStates, split_inputs
from eddyflow.keras.serialization import Config, CustomObjectScope, serialize_keras_object


class Wrapper(Layer):
    """The base of layers that hold one other `layer`."""

    def __init__(self, layer: Layer, **kwargs: Any) -> None:
        layer = as_own_layer(layer)
        if not isinstance(layer, Layer):
            raise ValueError(f"Please initialize `{type(self).__name__}` layer with a `Layer` instance, not {layer}")
        super().__init__(**kwargs)
        self.layer = layer

    def build(self, input_shape: Any = None) -> None:
        if not self.layer.built and input_shape is not None:
            self.layer.build(input_shape)
            self.layer.built = True
        self.built = True

    def get_config(self) -> Config:
        return {**super().get_config(), "layer": serialize_keras_object(self.layer)}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        config = dict(config)
        return cls(tf.keras.layers.deserialize(config.pop("layer"), custom_objects), **config)


def _sizes(tensor: tf.Tensor) -> list[Any]:
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape.as_list())]


def _steps_as_samples(tensor: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tensor, [-1, *_sizes(tensor)[2:]])


class TimeDistributed(Wrapper):
    """Applies a layer to every step of a sequence, with the same weights."""

    supports_masking = _call_makes_masks = True

    def build(self, input_shape: Any = None) -> None:
        shape = tf.TensorShape(input_shape)
        if len(shape) < 3:
            raise ValueError(
                "`TimeDistributed` needs a batch axis, a time axis and at least one more, but the input shape is "
                f"{shape}."
            )
        self.input_spec = InputSpec(shape=[None, None, *shape[2:].as_list()])
        self._share_dtype_with(self.layer)
        super().build(shape[:1].concatenate(shape[2:]))

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> tf.Tensor:
        options = {} if training is None else {"training": training}
        if self.layer.stateful:  # Its states have a row for each sample, so the steps cannot pass for samples.
            return self._step_by_step(inputs, options, mask)
        samples = _steps_as_samples(inputs)
        set_mask(samples, None if mask is None else _steps_as_samples(mask))
        results = self.layer(samples, **options)

        def as_sequence(tensor: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tensor, [*_sizes(inputs)[:2], *_sizes(tensor)[1:]])

        def with_mask(result: tf.Tensor) -> tf.Tensor:
            output, own_mask = as_sequence(result), mask_of(result)
            if own_mask is not None:
                set_mask(output, as_sequence(own_mask))
            elif mask is not None:  # A step counts if anything in it does.
                set_mask(output, tf.reduce_any(mask, list(range(2, mask.shape.ndims))))
            return output

        return nest.map_structure(with_mask, results)

    def _step_by_step(self, inputs: tf.Tensor, options: dict[str, Any], mask: Any) -> tf.Tensor:
        outputs = rnn(lambda step, _: (self.layer(step, **options), []), inputs, [], unroll=True)[1]
        set_mask(outputs, mask)
        return outputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        with self._on_trial():
            return nest.map_structure(mask_of, self.call(inputs, mask=mask))

    def compute_output_shape(self, input_shape: Any) -> tf.TensorShape:
        shape = tf.TensorShape(input_shape)
        step = as_shapes(self.layer.compute_output_shape(shape[:1].concatenate(shape[2:])))
        return nest.map_structure(lambda each: shape[:2].concatenate(each[1:]), step)


_MERGES = {
    "concat": lambda a, b: tf.concat([a, b], -1),
    "sum": tf.add,
    "mul": tf.multiply,
    "ave": lambda a, b: (a + b) / 2,
}


def _copy_of(layer: Layer, **changes: Any) -> Any:
    layer = as_own_layer(layer)
    config = {**layer.get_config(), **changes}
    kinds = {type(each).__name__: type(each) for each in layer._family()[1:]}
    with CustomObjectScope(kinds):
        return type(layer).from_config(config)


class Bidirectional(Wrapper, TakesStates):
    """Runs copies of a recurrent layer in both directions, and merges their outputs. Masked steps give zeros."""

    supports_masking = True

    def __init__(
        self,
        layer: Any,
        merge_mode: str | None = "concat",
        weights: Any = None,
        backward_layer: Any = None,
        **kwargs: Any,
    ) -> None:
        if merge_mode is not None and merge_mode not in _MERGES:
            raise ValueError("Unknown `merge_mode`: choose 'sum', 'mul', 'ave', 'concat' or None.")
        if backward_layer is not None and not hasattr(backward_layer, "go_backwards"):
            raise ValueError(f"`backward_layer` need to be a recurrent `Layer` instance. You passed: {backward_layer}")
        super().__init__(layer, weights=weights, **kwargs)
        del self._tracked["layer"]  # Only its copies run.
        self._backward_config = None if backward_layer is None else serialize_keras_object(backward_layer)
        self.forward_layer = _copy_of(layer)
        self.backward_layer: Any = as_own_layer(backward_layer) or _copy_of(layer, go_backwards=not layer.go_backwards)
        self._check_layers()
        for direction, each in (("forward", self.forward_layer), ("backward", self.backward_layer)):
            each.name, each.zero_output_for_mask = f"{direction}_{each.name}", each.return_sequences
        self.merge_mode, self.stateful, self.input_spec = merge_mode, layer.stateful, layer.input_spec
        self.return_sequences, self.return_state = layer.return_sequences, layer.return_state

    def _check_layers(self) -> None:
        if self.forward_layer.go_backwards == self.backward_layer.go_backwards:
            raise ValueError("The two layers run in the same direction: set `go_backwards` on exactly one of them.")
        for name in ("stateful", "return_sequences", "return_state"):
            if getattr(self.forward_layer, name) != getattr(self.backward_layer, name):
                raise ValueError(f"The forward and backward layers have to agree on `{name}`.")

    @property
    def _both(self) -> tuple[Any, Any]:
        return self.forward_layer, self.backward_layer

    def _check_states(self, states: list[Any]) -> None:
        if len(states) % 2:
            raise ValueError(
                "Bidirectional takes `initial_state` as one list, the forward layer's states and then the "
                f"backward layer's, but got {states}"
            )

    def build(self, input_shape: Any = None) -> None:
        for layer in self._both:
            vars(layer)["_constant_shapes"] = self._constant_shapes
            self._share_dtype_with(layer)
            with tf.name_scope(layer.name):
                layer.build(input_shape)
        self.built = True

    def reset_states(self) -> None:
        """Zero the states of both directions."""
        for layer in self._both:
            layer.reset_states()

    def call(
        self, inputs: Any, training: Any = None, mask: Any = None, initial_state: Any = None, constants: Any = None
    ) -> Any:
        inputs, initial_state, constants = split_inputs(inputs, initial_state, constants, self._num_constants)
        half = len(initial_state or ()) // 2
        starts = (initial_state[:half], initial_state[half:]) if initial_state else (None, None)
        sequences: list[Any] = []
        states: list[Any] = []
        for layer, start in zip(self._both, starts):
            result = layer(
                inputs, initial_state=start, constants=constants, training=training, mask=nest.flatten(mask)[0]
            )
            output, *own_states = result if self.return_state else [result]
            sequences.append(output)
            states += own_states
        if self.return_sequences:
            sequences[1] = tf.reverse(sequences[1], [0 if getattr(self.layer, "time_major", False) else 1])
        merged = sequences if self.merge_mode is None else [_MERGES[self.merge_mode](*sequences)]
        return merged + states if self.return_state or self.merge_mode is None else merged[0]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        del inputs  # The mask of the sequence is enough.
        masks = [nest.flatten(mask)[0] if self.return_sequences else None] * (1 if self.merge_mode else 2)
        masks += [None] * sum(len(layer.states) for layer in self._both) if self.return_state else []
        return masks if len(masks) > 1 else masks[0]

    def compute_output_shape(self, input_shape: Any) -> Any:
        forward, backward = (nest.flatten(layer.compute_output_shape(input_shape)) for layer in self._both)
        shapes = [forward[0], backward[0]] if self.merge_mode is None else forward[:1]
        if self.merge_mode == "concat":
            shapes = [forward[0][:-1].concatenate([forward[0].as_list()[-1] + backward[0].as_list()[-1]])]
        shapes += forward[1:] + backward[1:]
        return shapes if len(shapes) > 1 else shapes[0]

    def get_config(self) -> Config:
        config = {**super().get_config(), "merge_mode": self.merge_mode}
        if self._num_constants:
            config["num_constants"] = self._num_constants
        if self._backward_config is not None:
            config["backward_layer"] = self._backward_config
        return config

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        config = dict(config)
        num_constants = config.pop("num_constants", None)
        if config.get("backward_layer") is not None:
            config["backward_layer"] = tf.keras.layers.deserialize(config["backward_layer"], custom_objects)
        layer = super().from_config(config, custom_objects)
        layer._num_constants = num_constants
        return layer
