"""The functions of the back end that tf.keras computes otherwise than Keras, or that its engine needs."""

from __future__ import annotations

from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.layers.core import by_mode
from eddyflow.keras.backend.settings import epsilon, learning_phase


def cast(x: Any, dtype: Any) -> Any:
    """`tf.cast`."""
    return tf.cast(x, dtype)


def _computed(value: Any) -> Any:
    return value() if callable(value) else value


def switch(condition: Any, then_expression: Any, else_expression: Any) -> Any:
    """One of two tensors, or of two functions' results. A condition with axes chooses along the leading ones."""
    condition = tf.cast(condition, tf.bool)
    if not condition.shape.ndims:
        return tf.cond(condition, lambda: _computed(then_expression), lambda: _computed(else_expression))
    chosen, other = tf.convert_to_tensor(_computed(then_expression)), _computed(else_expression)
    extra = chosen.shape.ndims - condition.shape.ndims
    if extra < 0:
        raise ValueError("`condition` has more dimensions than the two expressions that it chooses between.")
    return tf.where_v2(condition[(..., *[None] * extra)], chosen, other)


def training_flag(training: Any) -> Any:
    """A layer's `training` argument as a bool or a boolean tensor, where None stands for the learning phase."""
    training = learning_phase() if training is None else training
    return tf.cast(training, tf.bool) if tf.is_tensor(training) else bool(training)


def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    """`x` while training and `alt` otherwise. Either may be a function that gives the tensor."""
    return by_mode(training_flag(training), lambda: _computed(x), lambda: _computed(alt))


def in_test_phase(x: Any, alt: Any, training: Any = None) -> Any:
    """`alt` while training and `x` otherwise."""
    return in_train_phase(alt, x, training)


def dropout(x: Any, level: float, noise_shape: Any = None, seed: int | None = None) -> tf.Tensor:
    """Zeroes a share `level` of `x` and scales up the rest. NumPy gives the seed if none is given."""
    seed = np.random.randint(10**7) if seed is None else seed
    return tf.nn.dropout(x, noise_shape=noise_shape, seed=seed, rate=level)


def _logits_behind(output: tf.Tensor, activation: str) -> tf.Tensor | None:
    """The logits, if `output` comes straight from them. Those need no clipping."""
    while output.op.type == "Identity":
        output = output.op.inputs[0]
    return output.op.inputs[0] if output.op.type == activation else None


def _clipped(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(probabilities, epsilon(), 1 - epsilon())


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> tf.Tensor:
    """The cross-entropy of each element."""
    output = tf.convert_to_tensor(output)
    logits = output if from_logits else _logits_behind(output, "Sigmoid")
    if logits is not None:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    chance = _clipped(output)
    return -(target * tf.log(chance + epsilon()) + (1 - target) * tf.log(1 - chance + epsilon()))


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> tf.Tensor:
    """The cross-entropy of the distributions along `axis`."""
    output = tf.convert_to_tensor(output)
    logits = output if from_logits else _logits_behind(output, "Softmax")
    if logits is not None:
        return tf.nn.softmax_cross_entropy_with_logits_v2(target, logits, axis)
    return -tf.reduce_sum(target * tf.log(_clipped(output / tf.reduce_sum(output, axis, True))), axis)


def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> tf.Tensor:
    """As `categorical_crossentropy`, with the number of each class for a target."""
    output = tf.convert_to_tensor(output)
    logits = output if from_logits else _logits_behind(output, "Softmax")
    if logits is None:
        logits = tf.log(_clipped(output))
    if axis != -1:
        axes = list(range(len(logits.shape)))
        classes = axes.pop(axis)
        logits = tf.transpose(logits, [*axes, classes])
    labels = tf.reshape(tf.cast(target, tf.int64), tf.shape(logits)[:-1])
    labels.set_shape(logits.shape[:-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> tf.Tensor:
    """Enlarges images by whole factors, interpolating between the centres of pixels."""
    if data_format not in ("channels_first", "channels_last"):
        raise ValueError(f"Invalid `data_format` argument: {data_format}")
    if interpolation not in ("nearest", "bilinear"):
        raise ValueError("Unknown interpolation: choose 'nearest' or 'bilinear'.")
    if data_format == "channels_first":
        resized = resize_images(
            tf.transpose(x, [0, 2, 3, 1]), height_factor, width_factor, "channels_last", interpolation
        )
        return tf.transpose(resized, [0, 3, 1, 2])
    x = tf.convert_to_tensor(x)
    size = tf.shape(x)[1:3] * [height_factor, width_factor]
    if interpolation == "nearest":
        resized = tf.image.resize_nearest_neighbor(x, size)
    else:
        resized = tf.image.resize_bilinear(x, size, half_pixel_centers=True)
    batch, height, width, channels = x.shape.with_rank(4).as_list()
    resized.set_shape([batch, height and height * height_factor, width and width * width_factor, channels])
    return resized
