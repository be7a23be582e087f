"""Dense, Embedding, Lambda, dropout and noise, and the other plain layers that differ from Keras's."""

from __future__ import annotations

import math
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.layers.core import last_axis_product
from eddyflow.api.layers.input_spec import InputSpec
from eddyflow.api.layers.owned_variables import OwnedVariables
from eddyflow.graph import nest
from eddyflow.keras import activations, regularizers
from eddyflow.keras.backend.numerics import in_train_phase
from eddyflow.keras.backend.settings import floatx, normalize_data_format
from eddyflow.keras.bytecode import func_dump, func_load
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.shapes import as_shapes, as_tuples, map_shapes
from eddyflow.keras.layers.stock import Elementwise, StockLayer
from eddyflow.keras.serialization import Config, deserialize_keras_object, has_arg


class Dense(StockLayer):
    """`activation(inputs @ kernel + bias)` over the last axis."""

    supports_masking = True

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        if "input_dim" in kwargs:
            kwargs.setdefault("input_shape", (kwargs.pop("input_dim"),))
        super().__init__(**kwargs)
        self._keep(locals())
        self.units, self.input_spec = int(units), InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        dtype = tf.as_dtype(self.dtype or floatx())
        if not (dtype.is_floating or dtype.is_complex):
            raise TypeError(f"`Dense` computes in floating point, so its dtype cannot be {dtype}.")
        depth = tf.TensorShape(input_shape).as_list()[-1]
        if depth is None:
            raise ValueError("`Dense` needs a static size for its input's last axis, but that size is None.")
        self.input_spec = InputSpec(min_ndim=2, axes={-1: depth})
        self.kernel = self._weight("kernel", [depth, self.units])
        self.bias = self._weight("bias", [self.units]) if self.use_bias else None
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        inputs = tf.cast(inputs, self.dtype)
        if isinstance(inputs, tf.SparseTensor):
            outputs = tf.sparse.sparse_dense_matmul(inputs, self.kernel)
        else:
            outputs = last_axis_product(tf.convert_to_tensor(inputs), self.kernel)
        outputs = outputs if self.bias is None else tf.nn.bias_add(outputs, self.bias)
        return outputs if self.activation is None else self.activation(outputs)

    def compute_output_shape(self, input_shape: Any) -> tf.TensorShape:
        shape = tf.TensorShape(input_shape).with_rank_at_least(2)
        if shape.as_list()[-1] is None:
            raise ValueError(f"The last axis of the input shape {shape} needs a static size.")
        return shape[:-1].concatenate([self.units])


class Embedding(StockLayer):
    """Each integer's row of a table. With `mask_zero`, zeros are padding that later layers skip."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        activity_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        input_length: Any = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("input_shape", nest.flatten(input_length))
        super().__init__(**{**kwargs, "dtype": kwargs.get("dtype") or floatx()})
        self._keep(locals())
        self.supports_masking = mask_zero

    def build(self, input_shape: Any) -> None:
        del input_shape  # The table does not depend on it.
        self.embeddings = self._weight("embeddings", [self.input_dim, self.output_dim])
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        ids = inputs if inputs.dtype in (tf.int32, tf.int64) else tf.cast(inputs, tf.int32)
        return tf.nn.embedding_lookup(self.embeddings, ids)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        del mask  # Only the zeros count.
        return tf.not_equal(inputs, 0) if self.mask_zero else None

    def compute_output_shape(self, input_shape: Any) -> tf.TensorShape:
        shape = tf.TensorShape(input_shape)
        if self.input_length is not None:
            declared = tf.TensorShape([None, *nest.flatten(self.input_length)])
            if not shape.is_compatible_with(declared):
                raise ValueError(f"An input of shape {shape} does not fit input_length={self.input_length}.")
            shape = shape.merge_with(declared)
        return shape.concatenate([self.output_dim])


class Activation(Elementwise):
    """Applies an activation function."""

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(locals())

    def call(self, inputs: Any) -> Any:
        return self.activation(inputs)


class ReLU(Elementwise):
    """`tf.keras.activations.relu` as a layer."""

    supports_masking = False

    def __init__(
        self, max_value: float | None = None, negative_slope: float = 0, threshold: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        for name, value in (("max_value", max_value), ("negative_slope", negative_slope)):
            if value is not None and value < 0:
                raise ValueError(f"ReLU needs a `{name}` of 0 or more, and got {value}.")
        self._keep({"max_value": max_value, "negative_slope": negative_slope, "threshold": threshold})

    def call(self, inputs: Any) -> tf.Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class ActivityRegularization(Elementwise):
    """Passes its input on, and adds a penalty on it to the loss."""

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(activity_regularizer=regularizers.L1L2(l1, l2), **kwargs)
        self._keep(locals())


class Masking(Elementwise):
    """Masks and zeroes the steps in which every feature is `mask_value`."""

    def __init__(self, mask_value: Any = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(locals())

    def compute_mask(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        del mask  # Only the values count.
        return tf.reduce_any(tf.not_equal(inputs, self.mask_value), -1)

    def call(self, inputs: Any) -> tf.Tensor:
        return inputs * tf.cast(self.compute_mask(inputs), inputs.dtype)[..., None]


class Flatten(StockLayer):
    """Merges all the axes after the first, with the channels varying fastest."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep({"data_format": normalize_data_format(data_format)})
        self.input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> tf.Tensor:
        if self.data_format == "channels_first" and inputs.shape.ndims > 2:
            inputs = tf.transpose(inputs, [0, *range(2, inputs.shape.ndims), 1])
        shape = self.compute_output_shape(inputs.shape)
        width = shape.as_list()[1]
        outputs = tf.reshape(inputs, [-1, width] if width else [tf.shape(inputs)[0], -1])
        outputs.set_shape(shape)
        return outputs

    def compute_output_shape(self, input_shape: Any) -> tf.TensorShape:
        batch, *sizes = tf.TensorShape(input_shape).as_list()
        return tf.TensorShape([batch, None if None in sizes else math.prod(sizes)])


class _Noise(Elementwise):
    """Changes its input only while training."""

    def _disturbed(self, inputs: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def call(self, inputs: Any, training: Any = None) -> tf.Tensor:
        inputs = tf.convert_to_tensor(inputs)
        outputs = in_train_phase(lambda: self._disturbed(inputs), lambda: tf.identity(inputs), training)
        outputs.set_shape(inputs.shape)
        return outputs


def _numpy_seed() -> int:
    return np.random.randint(10**7)


class Dropout(_Noise):
    """While training, zeroes a share `rate` of the inputs and scales up the rest."""

    def __init__(self, rate: Any, noise_shape: Any = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(locals())

    def _get_noise_shape(self, inputs: Any) -> Any:
        """`noise_shape`, with the input's size wherever it has None."""
        if self.noise_shape is None or tf.is_tensor(self.noise_shape):
            return self.noise_shape
        return [tf.shape(inputs)[axis] if size is None else size for axis, size in enumerate(self.noise_shape)]

    def _disturbed(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.dropout(inputs, noise_shape=self._get_noise_shape(inputs), seed=self.seed, rate=self.rate)


class SpatialDropout1D(Dropout):
    """Drops whole channels of sequences."""

    def __init__(self, rate: Any, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.input_spec = InputSpec(ndim=3)

    def _get_noise_shape(self, inputs: Any) -> Any:
        return [tf.shape(inputs)[0], 1, tf.shape(inputs)[2]]


class SpatialDropout2D(Dropout):
    """Drops whole channels of images."""

    _spatial_axes = 2

    def __init__(self, rate: Any, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.data_format = normalize_data_format(data_format)
        if self.data_format == "channels_first":  # TensorFlow leaves it out, and so loads another layer than it saved.
            self._keep({"data_format": self.data_format})
        self.input_spec = InputSpec(ndim=self._spatial_axes + 2)

    def _get_noise_shape(self, inputs: Any) -> Any:
        sizes, ones = tf.shape(inputs), [1] * self._spatial_axes
        return [sizes[0], sizes[1], *ones] if self.data_format == "channels_first" else [sizes[0], *ones, sizes[-1]]


class SpatialDropout3D(SpatialDropout2D):
    """Drops whole channels of volumes."""

    _spatial_axes = 3


class GaussianNoise(_Noise):
    """While training, adds normal noise."""

    def __init__(self, stddev: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(locals())

    def _disturbed(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs + tf.random_normal(tf.shape(inputs), 0.0, self.stddev, inputs.dtype, _numpy_seed())


class GaussianDropout(_Noise):
    """While training, multiplies by normal noise around 1, with the variance that dropout at `rate` has."""

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(locals())

    def _disturbed(self, inputs: tf.Tensor) -> tf.Tensor:
        if not 0 < self.rate < 1:
            return tf.identity(inputs)
        deviation = math.sqrt(self.rate / (1 - self.rate))
        return inputs * tf.random_normal(tf.shape(inputs), 1.0, deviation, inputs.dtype, _numpy_seed())


class AlphaDropout(_Noise):
    """Dropout for `selu`, which keeps the mean and the variance (Klambauer et al., 2017)."""

    _SATURATION = -1.7580993408473766  # The limit of selu far below zero.

    def __init__(self, rate: float, noise_shape: Any = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep({"rate": rate})
        self.noise_shape, self.seed = noise_shape, seed

    def _disturbed(self, inputs: tf.Tensor) -> tf.Tensor:
        if not 0 < self.rate < 1:
            return tf.identity(inputs)
        seed = _numpy_seed() if self.seed is None else self.seed
        draws = tf.random_uniform(self.noise_shape or tf.shape(inputs), dtype=inputs.dtype, seed=seed)
        gain = ((1 - self.rate) * (1 + self.rate * self._SATURATION**2)) ** -0.5
        kept = tf.cast(draws >= self.rate, inputs.dtype)
        return gain * (inputs * kept + self._SATURATION * (1 - kept - self.rate))


class Lambda(Layer):
    """Applies a function. The variables that it makes are this layer's weights, and later calls use them again."""

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        vars(self).update(function=function, arguments=arguments or {}, mask=mask, _output_shape=output_shape)
        self.supports_masking = mask is not None
        self._owned = OwnedVariables()

    function: Callable[..., Any]
    arguments: dict[str, Any]
    mask: Any
    _output_shape: Any

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        wanted = {
            name: value for name, value in (("mask", mask), ("training", training)) if has_arg(self.function, name)
        }
        given = {name: value for name, value in wanted.items() if value is not None or name not in self.arguments}
        with self._owned.call():
            outputs = self.function(inputs, **{**self.arguments, **given})
        for variable in self._owned.variables:
            self._adopt(variable, variable.trainable)
            if not any(variable is each for each in self._tracked.values()):
                self._track_trackable(variable, variable.op.name.partition(f"{self.name}/")[2] or variable.op.name)
        self._set_unknown_shapes(inputs, outputs)
        return outputs

    def _set_unknown_shapes(self, inputs: Any, outputs: Any) -> None:
        """`output_shape` fills in what the ops do not know, as after a `py_func`."""
        tensors = [each for each in nest.flatten(outputs) if isinstance(each, tf.Tensor)]
        if self._output_shape is None or all(each.shape[1:].is_fully_defined() for each in tensors):
            return
        shapes = self.compute_output_shape(nest.map_structure(lambda x: x.shape, inputs))
        for tensor, shape in zip(tensors, nest.flatten(shapes)):
            if tensor.shape.is_compatible_with(shape):
                tensor.set_shape(shape)

    def compute_output_shape(self, input_shape: Any) -> Any:
        if self._output_shape is None:
            return super().compute_output_shape(input_shape)
        if callable(self._output_shape):
            return as_shapes(self._output_shape(as_tuples(input_shape)))
        batch = nest.flatten(as_shapes(input_shape))[0][:1]
        return map_shapes(batch.concatenate, self._output_shape)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def get_config(self) -> Config:
        config = super().get_config()
        for name, value in (("function", self.function), ("output_shape", self._output_shape), ("mask", self.mask)):
            if name != "mask" or value is not None:
                config.update(zip(_FUNCTION_KEYS[name], _stored_function(value)))
        return {**config, "arguments": self.arguments}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Lambda:
        config = dict(config)
        for name, keys in _FUNCTION_KEYS.items():
            stored, kind, module = (config.pop(key, None) for key in keys)
            config[name] = _loaded_function(stored, kind, module, custom_objects or {})
        config["arguments"] = {name: _loaded_argument(value) for name, value in (config.get("arguments") or {}).items()}
        return cls(**config)


_FUNCTION_KEYS = {
    "function": ("function", "function_type", "module"),
    "output_shape": ("output_shape", "output_shape_type", "output_shape_module"),
    "mask": ("mask", "mask_type", "mask_module"),
}


def _stored_function(value: Any) -> tuple[Any, str, str | None]:
    if isinstance(value, types.FunctionType):
        return func_dump(value), "lambda", value.__module__
    if callable(value):
        return value.__name__, "function", value.__module__
    return value, "raw", None


def _loaded_function(stored: Any, kind: str | None, module: str | None, custom_objects: dict[str, Any]) -> Any:
    if kind == "function":
        return deserialize_keras_object(stored, None, custom_objects, "function in Lambda layer")
    if kind != "lambda":
        return stored
    own_names = vars(sys.modules[module]) if module in sys.modules else {}
    return func_load(stored, globs={"K": tf.keras.backend, "np": np, "tf": tf, **own_names, **custom_objects})


def _loaded_argument(value: Any) -> Any:
    is_array = isinstance(value, dict) and value.get("type") == "ndarray"
    return np.array(value["value"]) if is_array else value
