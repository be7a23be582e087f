"""`tf.keras.layers`: each Keras layer under tf.keras's rules, and the few that compute something else there."""

from __future__ import annotations

from functools import cache
from typing import Any

import keras
from keras import backend as K
from keras.utils.generic_utils import has_arg

import eddyflow.v1 as tf
from eddyflow.api.internal.framework import smart_cond, smart_constant_value
from eddyflow.keras import backend, initializers, recurrent
from eddyflow.keras.attention import AdditiveAttention, Attention
from eddyflow.keras.base import Layer, adapted
from eddyflow.keras.recurrent import AbstractRNNCell  # noqa: F401

_MERGES = {name.lower(): name for name in "Add Average Concatenate Dot Maximum Minimum Multiply Subtract".split()}


def Input(
    shape: Any = None,
    batch_size: int | None = None,
    name: str | None = None,
    dtype: Any = None,
    sparse: bool = False,
    tensor: Any = None,
    batch_shape: Any = None,
    ragged: bool = False,
) -> Any:
    if ragged:
        raise NotImplementedError("Ragged inputs are not supported.")
    if shape is not None and batch_shape is None:
        batch_shape = (batch_size, *tf.TensorShape(shape).as_list())
    return keras.Input(None, batch_shape, name, dtype and tf.as_dtype(dtype).name, sparse, tensor)


class InputLayer(keras.layers.InputLayer):
    def __init__(
        self,
        input_shape: Any = None,
        batch_size: int | None = None,
        dtype: Any = None,
        *args: Any,
        ragged: bool = False,
        **kwargs: Any,
    ) -> None:
        if ragged:
            raise NotImplementedError("Ragged inputs are not supported.")
        super().__init__(input_shape, batch_size, *args, dtype=dtype and tf.as_dtype(dtype).name, **kwargs)


def _reshaped(values: list[Any], shape: list[int]) -> list[Any]:
    return [None if value is None else tf.reshape(value, shape) for value in values]


class BatchNormalization(adapted(keras.layers.BatchNormalization)):  # type: ignore[misc]
    """Its moving averages are plain ones, where Keras's are corrected for their start and the batch's size."""

    def __init__(self, axis: Any = -1, *args: Any, fused: bool | None = None, **kwargs: Any) -> None:
        axis, *others = tf.nest.flatten(axis)
        if others or kwargs.pop("renorm", False):
            raise NotImplementedError("For several axes or renorm, use tf.layers.BatchNormalization.")
        super().__init__(axis, *args, **kwargs)
        self.fused = fused

    def call(self, inputs: Any, training: Any = None) -> Any:
        training = K.learning_phase() if training is None else training
        training = tf.cast(training, tf.bool) if K.is_tensor(training) else training
        rank = inputs.shape.ndims
        others = [axis for axis in range(rank) if axis != self.axis % rank]
        moving = [self.moving_mean, self.moving_variance]
        mean, variance = smart_cond(
            training, lambda: list(tf.nn.moments(inputs, others)), lambda: list(map(tf.identity, moving))
        )
        if smart_constant_value(training) in (None, True):
            kept = variance
            if rank == 4 and self.fused is not False and self.axis % rank in (1, 3):  # The fused op's is unbiased.
                count = tf.cast(tf.size(inputs) // tf.size(mean), mean.dtype)
                kept = variance * count / tf.maximum(count - 1, 1)
            rate = (1 - self.momentum) * tf.cast(training, mean.dtype)
            self.add_update([old.assign_sub((old - new) * rate) for old, new in zip(moving, [mean, kept])])
        shape = [1 if axis in others else -1 for axis in range(rank)]
        statistics = _reshaped([mean, variance, self.beta, self.gamma], shape)
        outputs = tf.nn.batch_normalization(inputs, *statistics, self.epsilon)
        outputs.set_shape(inputs.shape)
        return outputs


class LayerNormalization(Layer):
    def __init__(
        self, axis: Any = -1, epsilon: float = 1e-3, center: bool = True, scale: bool = True, **kwargs: Any
    ) -> None:
        self._options = {name: kwargs.pop(name) for name in list(kwargs) if name.startswith(("beta_", "gamma_"))}
        super().__init__(**kwargs)
        self.axis, self.epsilon, self.center, self.scale = axis, epsilon, center, scale
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        sizes = tf.TensorShape(input_shape).as_list()
        self.axis = [axis % len(sizes) for axis in tf.nest.flatten(self.axis)]
        self._shape = [size if axis in self.axis else 1 for axis, size in enumerate(sizes)]

        def parameter(name: str, default: str) -> Any:
            initializer, regularizer, constraint = (
                self._options.get(f"{name}_{role}") for role in ("initializer", "regularizer", "constraint")
            )
            return self.add_weight(
                name,
                [sizes[axis] for axis in self.axis],
                None,
                initializer or default,
                regularizer,
                constraint=constraint,
            )

        self.gamma = parameter("gamma", "ones") if self.scale else None
        self.beta = parameter("beta", "zeros") if self.center else None
        self.built = True

    def call(self, inputs: Any) -> Any:
        beta, gamma = _reshaped([self.beta, self.gamma], self._shape)
        return tf.nn.batch_normalization(
            inputs, *tf.nn.moments(inputs, self.axis, keep_dims=True), beta, gamma, self.epsilon
        )

    def get_config(self) -> dict[str, Any]:
        options = {
            name: keras.utils.serialize_keras_object(value) if callable(value) else value
            for name, value in self._options.items()
        }
        return {
            **super().get_config(),
            **options,
            "axis": self.axis,
            "epsilon": self.epsilon,
            "center": self.center,
            "scale": self.scale,
        }


class Lambda(adapted(keras.layers.Lambda)):  # type: ignore[misc]
    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        known = {"mask": mask, "training": training}
        return self.function(
            inputs, **{**self.arguments, **{key: known[key] for key in known if has_arg(self.function, key)}}
        )

    def _sharpen(self, inputs: Any, results: list[Any]) -> None:
        if self._output_shape is not None:  # Without it, Keras would call the function once more.
            self._set_stock_shapes(inputs, results)


class UpSampling2D(adapted(keras.layers.UpSampling2D)):  # type: ignore[misc]
    def call(self, inputs: Any) -> Any:
        return backend.resize_images(inputs, self.size[0], self.size[1], self.data_format, self.interpolation)


class Bidirectional(adapted(keras.layers.Bidirectional)):  # type: ignore[misc]
    """Its masked steps give zeros."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if getattr(self.layer, "time_major", False):
            raise NotImplementedError("A bidirectional layer cannot be time_major. Transpose the input.")
        for layer in (self.forward_layer, self.backward_layer):
            layer.zero_output_for_mask = layer.return_sequences


@cache
def _layer_class(kind: Any) -> type:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if "cell" in kwargs:
            args = (kwargs.pop("cell"), *args)
        recurrent.Recurrent.__init__(self, *map(recurrent.as_keras_cells, args), **kwargs)
        if type(self.cell).__module__.startswith("keras."):  # Keras builds an LSTM's cell from its own classes.
            self.cell.__class__ = _layer_class(self.cell.__class__)

    if issubclass(kind, keras.layers.RNN):
        return type(kind.__name__, (recurrent.Recurrent, adapted(kind)), {"__init__": __init__, "__module__": __name__})
    if "Cell" in kind.__name__:
        return type(kind.__name__, (recurrent.Cell, adapted(kind)), {"__module__": __name__})
    return adapted(kind)


def __getattr__(name: str) -> Any:
    if name in _MERGES:
        return lambda inputs, *args, **kwargs: __getattr__(_MERGES[name])(*args, **kwargs)(inputs)
    found = getattr(keras.layers, "Conv3DTranspose" if name == "Convolution3DTranspose" else name)
    if not isinstance(found, type) or name.startswith("CuDNN"):
        raise AttributeError(name)
    if not issubclass(found, keras.layers.Layer):
        return found
    return globals().get(found.__name__) or _layer_class(found)


@cache
def classes() -> dict[str, Any]:
    """What names mean in a saved configuration."""
    stock = [name for name, value in vars(keras.layers).items() if isinstance(value, type) and "CuDNN" not in name]
    return {
        **{name: globals().get(name) or __getattr__(name) for name in stock},
        **initializers.CLASSES,
        **{kind.__name__: kind for kind in (AdditiveAttention, Attention, LayerNormalization)},
        "BatchNormalizationV1": BatchNormalization,
    }


def serialize(layer: Any) -> dict[str, Any]:
    return keras.layers.serialize(layer)
