"""Layers without weights, and the two that repeat another layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.internal.framework import smart_cond
from eddyflow.contrib.arg_scope import add_arg_scope
from eddyflow.contrib.layers.utils import (
    channel_axis,
    collect_named_outputs,
    n_positive_integers,
    with_batch_and_channels,
)
from eddyflow.contrib.variables import model_variable


def _pooled(
    kind: str,
    rank: int,
    inputs: Any,
    kernel_size: Any,
    stride: Any,
    padding: str,
    data_format: str,
    outputs_collections: Any,
    scope: Any,
) -> Any:
    with tf.name_scope(scope, f"{kind.title()}Pool{rank}D", [inputs]) as name:
        window, strides = (
            with_batch_and_channels(n_positive_integers(rank, sizes), data_format) for sizes in (kernel_size, stride)
        )
        function = getattr(tf.nn, f"{kind}_pool" if rank == 2 else f"{kind}_pool3d")
        outputs = function(inputs, window, strides, padding.upper(), data_format)
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def avg_pool2d(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 2,
    padding: str = "VALID",
    data_format: str = "NHWC",
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """The mean of each window of a batch of images, with a stride of two by default."""
    return _pooled("avg", 2, inputs, kernel_size, stride, padding, data_format, outputs_collections, scope)


@add_arg_scope
def avg_pool3d(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 2,
    padding: str = "VALID",
    data_format: str = "NDHWC",
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """The mean of each window of a batch of volumes, with a stride of two by default."""
    return _pooled("avg", 3, inputs, kernel_size, stride, padding, data_format, outputs_collections, scope)


@add_arg_scope
def max_pool2d(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 2,
    padding: str = "VALID",
    data_format: str = "NHWC",
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """The maximum of each window of a batch of images, with a stride of two by default."""
    return _pooled("max", 2, inputs, kernel_size, stride, padding, data_format, outputs_collections, scope)


@add_arg_scope
def max_pool3d(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 2,
    padding: str = "VALID",
    data_format: str = "NDHWC",
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """The maximum of each window of a batch of volumes, with a stride of two by default."""
    return _pooled("max", 3, inputs, kernel_size, stride, padding, data_format, outputs_collections, scope)


@add_arg_scope
def pool(
    inputs: Any,
    kernel_size: Any,
    pooling_type: str,
    padding: str = "VALID",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    stride: Any = 1,
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """The maximum or the mean of each window over any number of spatial axes."""
    with tf.name_scope(scope, f"{pooling_type.lower()}_pool", [inputs]) as name:
        inputs = tf.convert_to_tensor(inputs)
        window, rates, strides = (
            n_positive_integers(len(inputs.shape) - 2, sizes) for sizes in (kernel_size, dilation_rate, stride)
        )
        outputs = tf.nn.pool(inputs, window, pooling_type, padding, rates, strides, name, data_format)
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: Any = None,
) -> Any:
    """While training, keep each element with probability `keep_prob` and scale it up to make up for the rest."""
    with tf.variable_scope(scope, "Dropout", [inputs]) as entered:
        inputs = tf.convert_to_tensor(inputs)
        outputs = smart_cond(
            is_training,
            lambda: tf.nn.dropout(inputs, rate=1 - keep_prob, noise_shape=noise_shape, seed=seed),
            lambda: tf.identity(inputs),
        )
        return collect_named_outputs(outputs_collections, entered.name, outputs)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: Any = None) -> Any:
    """`inputs` with all axes but the first joined into one."""
    with tf.name_scope(scope, "Flatten", [inputs]) as name:
        return collect_named_outputs(outputs_collections, name, tf.layers.flatten(tf.convert_to_tensor(inputs)))


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """Each label as a vector of `num_classes` elements, with `on_value` at the label's position."""
    with tf.name_scope(scope, "OneHotEncoding", [labels, num_classes]) as name:
        return collect_named_outputs(outputs_collections, name, tf.one_hot(labels, num_classes, on_value, off_value))


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Any:
    """The softmax along the last axis, in a scope of its own."""
    with tf.variable_scope(scope, "softmax", [logits]):
        # Frozen graphs are addressed by this last op's name, such as "Predictions/Reshape_1".
        rows = tf.reshape(logits, [-1, logits.shape.dimension(-1).value or tf.shape(logits)[-1]])
        outputs = tf.reshape(tf.nn.softmax(rows), tf.shape(logits))
        outputs.set_shape(logits.shape)
        return outputs


@add_arg_scope
def spatial_softmax(
    features: Any,
    temperature: Any = None,
    name: str | None = None,
    variables_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
) -> Any:
    """Each channel's expected position in [-1, 1] x [-1, 1], under a softmax over the image."""
    with tf.variable_scope(name, "spatial_softmax"):
        planes = features if channel_axis(data_format) == 1 else tf.transpose(features, [0, 3, 1, 2])
        start = tf.constant_initializer(1.0 if temperature is None else temperature)
        temperature = model_variable(
            "temperature", (), initializer=start, trainable=trainable, collections=variables_collections
        )
        height, width = tf.unstack(tf.shape(planes))[2:]
        grid = tf.meshgrid(tf.linspace(-1.0, 1.0, height), tf.linspace(-1.0, 1.0, width), indexing="ij")
        attention = tf.nn.softmax(tf.reshape(planes, [-1, height * width]) / temperature)
        points = tf.matmul(attention, tf.reshape(tf.stack(grid, -1), [-1, 2]))
        return tf.reshape(points, [-1, 2 * planes.shape.dimension(1).value])


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Any:
    """The maximum within each of `num_units` groups along `axis`."""
    with tf.variable_scope(scope, "MaxOut", [inputs]):
        inputs = tf.convert_to_tensor(inputs)
        channels = inputs.shape.dimension(axis).value
        sizes: list[tf.Tensor | int] = [*tf.unstack(tf.shape(inputs))]
        if channels % num_units:
            raise ValueError(f"The {channels} features are not a multiple of num_units, {num_units}")
        sizes[axis] = num_units
        return tf.reduce_max(tf.reshape(inputs, [*sizes, channels // num_units]), -1)


@add_arg_scope
def dense_to_sparse(tensor: Any, eos_token: Any = 0, outputs_collections: Any = None, scope: Any = None) -> Any:
    """A SparseTensor of the elements that differ from `eos_token`."""
    with tf.variable_scope(scope, "dense_to_sparse", [tensor]) as entered:
        tensor = tf.convert_to_tensor(tensor)
        indices = tf.where(tf.not_equal(tensor, tf.constant(eos_token, tensor.dtype)))
        outputs = tf.SparseTensor(indices, tf.gather_nd(tensor, indices), tf.shape(tensor, out_type=tf.int64))
        return collect_named_outputs(outputs_collections, entered.name, outputs)


@add_arg_scope
def images_to_sequence(
    inputs: Any, data_format: str = "NHWC", outputs_collections: Any = None, scope: Any = None
) -> Any:
    """Each row of each image as a sequence: [width, batch * height, channels]."""
    with tf.name_scope(scope, "ImagesToSequence", [inputs]) as name:
        columns = tf.transpose(inputs, [3, 0, 2, 1] if channel_axis(data_format) == 1 else [2, 0, 1, 3])
        outputs = tf.reshape(columns, [columns.shape[0], -1, columns.shape[3]])
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def sequence_to_images(
    inputs: Any,
    height: int,
    output_data_format: str = "channels_last",
    outputs_collections: Any = None,
    scope: Any = None,
) -> Any:
    """Rows as sequences, [width, batch * height, channels], put back together as a batch of images."""
    with tf.name_scope(scope, "SequenceToImages", [inputs]) as name:
        inputs = tf.convert_to_tensor(inputs)
        columns = tf.reshape(inputs, [inputs.shape[0], -1, height, inputs.shape[2]])
        outputs = tf.transpose(columns, [1, 3, 2, 0] if channel_axis(output_data_format) == 1 else [1, 2, 0, 3])
        return collect_named_outputs(outputs_collections, name, outputs)


def scale_gradient(inputs: Any, gradient_multiplier: Any) -> Any:
    """The value of `inputs`, with its gradient multiplied by `gradient_multiplier`."""
    outputs = tf.identity(inputs)
    outputs.op.gradient_override = lambda _op, grad: tf.convert_to_tensor(grad) * gradient_multiplier
    return outputs


def _chain(default_name: str, inputs: Any, layer: Callable[..., Any], arguments: Any, kwargs: dict[str, Any]) -> Any:
    scope = kwargs.pop("scope", None)
    with tf.variable_scope(scope, default_name, [inputs]):
        stem = scope or getattr(getattr(layer, "func", layer), "__name__", default_name.lower())
        outputs = tf.convert_to_tensor(inputs)
        for number, args in enumerate(arguments, 1):
            outputs = layer(outputs, *args, **kwargs, scope=f"{stem}_{number}")
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Apply `layer` several times in a row with the same arguments, each time in a numbered scope."""
    return _chain("Repeat", inputs, layer, [args] * repetitions, kwargs)


def stack(inputs: Any, layer: Callable[..., Any], stack_args: Any, **kwargs: Any) -> Any:
    """Apply `layer` once for each entry of `stack_args`, each time to the last result and in a numbered scope."""
    if not isinstance(stack_args, (list, tuple)):
        raise ValueError(f"stack_args must be a list or tuple, not {stack_args!r}")
    arguments = [args if isinstance(args, (list, tuple)) else [args] for args in stack_args]
    return _chain("Stack", inputs, layer, arguments, kwargs)


def inner_flatten(inputs: Any, new_rank: int, output_collections: Any = None, scope: Any = None) -> Any:
    """A dense or a sparse tensor with its last axes merged into one, so that it has `new_rank` axes."""
    with tf.name_scope(scope, "InnerFlatten", [inputs]) as name:
        x = tf.convert_to_tensor_or_sparse_tensor(inputs)
        x.shape.with_rank_at_least(new_rank)
        is_sparse = isinstance(x, tf.SparseTensor)
        sizes = x.dense_shape if is_sparse else tf.shape(x)
        with tf.control_dependencies([tf.assert_greater_equal(tf.size(sizes), new_rank)]):
            sizes = tf.concat([sizes[: new_rank - 1], [tf.reduce_prod(sizes[new_rank - 1 :])]], 0)
        flat = tf.sparse_reshape(x, sizes) if is_sparse else tf.reshape(x, sizes)
        if not is_sparse and x.shape.ndims is not None:
            flat.set_shape([*x.shape[: new_rank - 1], x.shape[new_rank - 1 :].num_elements()])
    return collect_named_outputs(output_collections, name, flat)
