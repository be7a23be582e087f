"""`tf.keras.backend`: Keras's, but for the functions that tf.keras adds or computes in another way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keras import backend
from keras.backend import tensorflow_backend

import eddyflow.v1 as tf


def __getattr__(name: str) -> Any:
    return getattr(backend, name)


def get_graph() -> Any:
    return tf.get_default_graph()


def get_session(op_input_list: Any = ()) -> Any:
    return backend.get_session()


def function(inputs: Any, outputs: Any, updates: Any = None, **kwargs: Any) -> Any:
    """Unlike Keras's, this takes any nest of inputs and outputs."""
    flat = backend.function(tf.nest.flatten(inputs), tf.nest.flatten(outputs), updates, **kwargs)

    def call(values: Any) -> Any:
        both_listed = isinstance(inputs, (list, tuple)) and isinstance(values, (list, tuple))
        return tf.nest.pack_sequence_as(outputs, flat(values if both_listed else tf.nest.flatten(values)))

    return call


@contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    before = backend.learning_phase()
    backend.set_learning_phase(value)
    try:
        yield
    finally:
        tensorflow_backend._GRAPH_LEARNING_PHASES[get_graph()] = before


def _logits_behind(output: Any, op_type: str, from_logits: bool) -> Any:
    """The logits, if `output` is them or comes straight from them. Probabilities must be clipped, and logits not."""
    return output if from_logits else output.op.inputs[0] if output.op.type == op_type else None


def _clipped(probabilities: Any) -> Any:
    return tf.clip_by_value(probabilities, backend.epsilon(), 1 - backend.epsilon())


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    output = tf.convert_to_tensor(output)
    if (logits := _logits_behind(output, "Sigmoid", from_logits)) is not None:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    p, epsilon = _clipped(output), backend.epsilon()
    return -(target * tf.log(p + epsilon) + (1 - target) * tf.log(1 - p + epsilon))


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    output = tf.convert_to_tensor(output)
    if (logits := _logits_behind(output, "Softmax", from_logits)) is not None:
        return tf.nn.softmax_cross_entropy_with_logits_v2(target, logits, axis)
    return -tf.reduce_sum(target * tf.log(_clipped(output / tf.reduce_sum(output, axis, True))), axis)


def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    output = tf.convert_to_tensor(output)
    if (logits := _logits_behind(output, "Softmax", from_logits)) is None:
        logits = tf.log(_clipped(output))
    if axis != -1:
        axes = list(range(len(logits.shape)))
        classes = axes.pop(axis)
        logits = tf.transpose(logits, [*axes, classes])
    labels = tf.reshape(tf.cast(target, tf.int64), tf.shape(logits)[:-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Any:
    """Unlike Keras's, this interpolates between the centres of pixels."""
    like = backend.resize_images(x, height_factor, width_factor, data_format, interpolation)
    if interpolation == "nearest":
        return like
    first = data_format == "channels_first"
    x = tf.transpose(x, [0, 2, 3, 1]) if first else x
    x = tf.image.resize_bilinear(x, tf.shape(x)[1:3] * [height_factor, width_factor], half_pixel_centers=True)
    x = tf.transpose(x, [0, 3, 1, 2]) if first else x
    x.set_shape(like.shape)
    return x
