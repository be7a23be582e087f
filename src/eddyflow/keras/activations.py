"""`tf.keras.activations`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.serialization import deserialize_keras_object, resolve, serialize_keras_object


def linear(x: Any) -> Any:
    """`x` as it is."""
    return x


def softmax(x: Any, axis: int = -1) -> tf.Tensor:
    """Scales the exponentials along `axis` so that they sum to 1."""
    x = tf.convert_to_tensor(x)
    if x.shape.ndims == 1:
        raise ValueError(f"softmax needs a batch axis and a class axis, but {x} has only one axis.")
    if x.shape.ndims == 2:
        return tf.nn.softmax(x, axis)
    # Not the op Softmax, in which the cross-entropies would find the logits: TensorFlow clips here.
    powers = tf.exp(x - tf.reduce_max(x, axis, keepdims=True))
    return powers / tf.reduce_sum(powers, axis, keepdims=True)


def relu(x: Any, alpha: float = 0.0, max_value: float | None = None, threshold: float = 0) -> tf.Tensor:
    """`x` from `threshold` up to `max_value`, with the slope `alpha` below."""
    x = tf.convert_to_tensor(x)
    if alpha and max_value is None and not threshold:
        return tf.nn.leaky_relu(x, alpha)
    if max_value == 6 and not threshold:
        above = tf.nn.relu6(x)
    else:
        above = x * tf.cast(x > threshold, x.dtype) if threshold else tf.nn.relu(x)
        above = above if max_value is None else tf.clip_by_value(above, 0.0, float(max_value))
    return above - alpha * tf.nn.relu(threshold - x) if alpha else above


def elu(x: Any, alpha: float = 1.0) -> tf.Tensor:
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""
    result = tf.nn.elu(x)
    return result if alpha == 1 else tf.where(result > 0, result, alpha * result)


def selu(x: Any) -> tf.Tensor:
    """The scaled `elu` that keeps activations normalized (Klambauer et al., 2017)."""
    return tf.nn.selu(x)


def softplus(x: Any) -> tf.Tensor:
    """`log(exp(x) + 1)`."""
    return tf.nn.softplus(x)


def softsign(x: Any) -> tf.Tensor:
    """`x / (abs(x) + 1)`."""
    return tf.nn.softsign(x)


def tanh(x: Any) -> tf.Tensor:
    """The hyperbolic tangent."""
    return tf.tanh(x)


def sigmoid(x: Any) -> tf.Tensor:
    """`1 / (1 + exp(-x))`."""
    return tf.sigmoid(x)


def hard_sigmoid(x: Any) -> tf.Tensor:
    """`0.2 * x + 0.5`, clipped to lie between 0 and 1."""
    return tf.clip_by_value(0.2 * tf.convert_to_tensor(x) + 0.5, 0.0, 1.0)


def exponential(x: Any) -> tf.Tensor:
    """`exp(x)`."""
    return tf.exp(x)


def swish(x: Any) -> tf.Tensor:
    """`x * sigmoid(x)`, which files from TensorFlow 2 name."""
    return x * tf.sigmoid(x)


def gelu(x: Any) -> tf.Tensor:
    """`x` times the normal distribution's function at `x`, which files from TensorFlow 2 name."""
    return 0.5 * x * (1 + tf.erf(x * 0.5**0.5))


_FUNCTIONS = (
    linear,
    softmax,
    relu,
    elu,
    selu,
    softplus,
    softsign,
    tanh,
    sigmoid,
    hard_sigmoid,
    exponential,
    swish,
    gelu,
)
_BY_NAME: dict[str, Callable[..., Any]] = {function.__name__: function for function in _FUNCTIONS}


def serialize(activation: Any) -> Any:
    """An activation's name, or the configuration of a layer that serves as one."""
    found = serialize_keras_object(activation)
    return "softmax" if found == "softmax_v2" else found


def deserialize(name: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`."""
    if isinstance(name, dict) and name.get("class_name") != "function":
        return tf.keras.layers.deserialize(name, custom_objects)
    known = {**_BY_NAME, "silu": swish, "softmax_v2": softmax, "relu6": tf.nn.relu6, "leaky_relu": tf.nn.leaky_relu}
    return deserialize_keras_object(name, known, custom_objects, "activation function")


def get(identifier: Any) -> Any:
    """An activation from its name. None is `linear`."""
    return resolve(identifier, deserialize, "activation function") or linear
