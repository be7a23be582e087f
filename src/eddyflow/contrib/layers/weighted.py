"""Layers with weights: dense, convolutions and embeddings."""

from __future__ import annotations

import numbers
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.state.initializers import xavier_initializer
from eddyflow.contrib.arg_scope import add_arg_scope
from eddyflow.contrib.layers.utils import (
    Layer,
    channel_axis,
    channel_dimension,
    last_dimension,
    n_positive_integers,
    two_element_tuple,
    with_batch_and_channels,
)
from eddyflow.contrib.variables import model_variable
from eddyflow.graph import GraphKeys, Tensor

_XAVIER, _ZEROS, _RELU = xavier_initializer(), tf.zeros_initializer(), tf.nn.relu


@add_arg_scope
def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """A product with learned weights, then a bias or a normalizer, then an activation (by default ReLU)."""
    if not isinstance(num_outputs, (numbers.Integral, tf.Dimension)):
        raise ValueError(f"num_outputs must be an integer, not {num_outputs!r}")
    with tf.variable_scope(scope, "fully_connected", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        x = layer.inputs
        weights = layer.variable(
            "weights", [last_dimension(x.shape, 2), num_outputs], weights_initializer, weights_regularizer
        )
        y = tf.matmul(x, weights) if x.shape.ndims == 2 else tf.tensordot(x, weights, [[x.shape.ndims - 1], [0]])
        y.set_shape(x.shape[:-1].concatenate([num_outputs]))
        y = layer.shifted(y, normalizer_fn, normalizer_params, biases_initializer, biases_regularizer)
        return layer.finish(y, activation_fn)


def relu(*args: Any, activation_fn: Any = _RELU, **kwargs: Any) -> Tensor:
    """`fully_connected` with ReLU as its activation, whatever `arg_scope` says."""
    return fully_connected(*args, activation_fn=activation_fn, **kwargs)


def relu6(*args: Any, activation_fn: Any = tf.nn.relu6, **kwargs: Any) -> Tensor:
    """`fully_connected` with ReLU6 as its activation, whatever `arg_scope` says."""
    return fully_connected(*args, activation_fn=activation_fn, **kwargs)


def elu(*args: Any, activation_fn: Any = tf.nn.elu, **kwargs: Any) -> Tensor:
    """`fully_connected` with ELU as its activation, whatever `arg_scope` says."""
    return fully_connected(*args, activation_fn=activation_fn, **kwargs)


def linear(*args: Any, activation_fn: Any = None, **kwargs: Any) -> Tensor:
    """`fully_connected` with no activation, whatever `arg_scope` says."""
    return fully_connected(*args, activation_fn=activation_fn, **kwargs)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = _ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    """Add a learned bias to each channel, and apply an activation if one is given."""
    with tf.variable_scope(scope, "BiasAdd", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        return layer.finish(
            layer.shifted(layer.inputs, None, None, initializer, regularizer, data_format), activation_fn
        )


def _spatial_rank(x: Any, wanted: int | None) -> int:
    if x.shape.ndims not in ((3, 4, 5) if wanted is None else (wanted + 2,)):
        raise ValueError(
            f"This convolution needs an input of rank {wanted + 2 if wanted else '3, 4 or 5'}, "
            f"but its shape is {x.shape}"
        )
    return x.shape.ndims - 2


def _format(data_format: str | None, rank: int) -> str:
    return "".join(with_batch_and_channels("DHW"[-rank:], data_format, "N", "C"))


@add_arg_scope
def convolution(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    conv_dims: int | None = None,
) -> Any:
    """A convolution with learned filters, then a bias or a normalizer, then an activation (by default ReLU)."""
    with tf.variable_scope(scope, "Conv", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        rank = _spatial_rank(layer.inputs, conv_dims)
        shape = [
            *n_positive_integers(rank, kernel_size),
            channel_dimension(layer.inputs.shape, data_format),
            num_outputs,
        ]
        weights = layer.variable("weights", shape, weights_initializer, weights_regularizer)
        y = tf.nn.convolution(
            layer.inputs,
            weights,
            padding.upper(),
            n_positive_integers(rank, stride),
            n_positive_integers(rank, rate),
            ("conv1d", "Conv2D", "Conv3D")[rank - 1],
            _format(data_format, rank),
        )
        y = layer.shifted(y, normalizer_fn, normalizer_params, biases_initializer, biases_regularizer, data_format)
        return layer.finish(y, activation_fn)


@add_arg_scope
def convolution1d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    conv_dims: int | None = 1,
) -> Any:
    """The `convolution` layer for a batch of sequences."""
    return convolution(**locals())


@add_arg_scope
def convolution2d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    conv_dims: int | None = 2,
) -> Any:
    """The `convolution` layer for a batch of images."""
    return convolution(**locals())


@add_arg_scope
def convolution3d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    conv_dims: int | None = 3,
) -> Any:
    """The `convolution` layer for a batch of volumes."""
    return convolution(**locals())


def _transposed(
    rank: int,
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any,
    padding: str,
    data_format: str | None,
    activation_fn: Any,
    normalizer_fn: Any,
    normalizer_params: Any,
    weights_initializer: Any,
    weights_regularizer: Any,
    biases_initializer: Any,
    biases_regularizer: Any,
    reuse: Any,
    variables_collections: Any,
    outputs_collections: Any,
    trainable: bool,
    scope: Any,
) -> Any:
    with tf.variable_scope(scope, f"Conv{rank}d_transpose", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        x, padding = layer.inputs, padding.upper()
        _spatial_rank(x, rank)
        window, strides = n_positive_integers(rank, kernel_size), n_positive_integers(rank, stride)
        weights = layer.variable(
            "weights",
            [*window, num_outputs, channel_dimension(x.shape, data_format)],
            weights_initializer,
            weights_regularizer,
        )
        sizes = [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape.as_list())]
        grown = [
            size * step + (max(width - step, 0) if padding == "VALID" else 0)
            for size, step, width in zip(sizes[2 if channel_axis(data_format) == 1 else 1 :], strides, window)
        ]
        y = (tf.nn.conv2d_transpose if rank == 2 else tf.nn.conv3d_transpose)(
            x,
            weights,
            tf.stack(with_batch_and_channels(grown, data_format, sizes[0], int(num_outputs))),
            with_batch_and_channels(strides, data_format),
            padding,
            _format(data_format, rank),
        )
        y = layer.shifted(y, normalizer_fn, normalizer_params, biases_initializer, biases_regularizer, data_format)
        return layer.finish(y, activation_fn)


@add_arg_scope
def convolution2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """A transposed convolution of images with learned filters, then a bias or a normalizer, then an activation."""
    return _transposed(2, **locals())


@add_arg_scope
def convolution3d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """A transposed convolution of volumes with learned filters, then a bias or a normalizer, then an activation."""
    return _transposed(3, **locals())


@add_arg_scope
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    pointwise_initializer: Any = None,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """A depthwise convolution, and then a pointwise one unless `num_outputs` is None."""
    with tf.variable_scope(scope, "SeparableConv2d", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        channels, multiplier = channel_dimension(layer.inputs.shape, data_format, 4), int(depth_multiplier)
        depthwise = layer.variable(
            "depthwise_weights",
            [*two_element_tuple(kernel_size), channels, multiplier],
            weights_initializer,
            weights_regularizer,
        )
        options: dict[str, Any] = dict(
            strides=with_batch_and_channels(two_element_tuple(stride), data_format),
            padding=padding.upper(),
            rate=two_element_tuple(rate),
            data_format=data_format,
        )
        if num_outputs is None:
            y = tf.nn.depthwise_conv2d(layer.inputs, depthwise, **options)
        else:
            pointwise = layer.variable(
                "pointwise_weights",
                [1, 1, channels * multiplier, num_outputs],
                pointwise_initializer or weights_initializer,
                weights_regularizer,
            )
            y = tf.nn.separable_conv2d(layer.inputs, depthwise, pointwise, **options)
        y = layer.shifted(y, normalizer_fn, normalizer_params, biases_initializer, biases_regularizer, data_format)
        return layer.finish(y, activation_fn)


@add_arg_scope
def convolution2d_in_plane(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    activation_fn: Any = _RELU,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """One two-dimensional filter, applied to each channel alone."""
    with tf.variable_scope(scope, "ConvInPlane", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        weights = layer.variable(
            "weights", [*two_element_tuple(kernel_size), 1, 1], weights_initializer, weights_regularizer
        )
        filters = tf.tile(weights, [1, 1, last_dimension(layer.inputs.shape, 4), 1])
        y = tf.nn.depthwise_conv2d(layer.inputs, filters, [1, *two_element_tuple(stride), 1], padding)
        y = layer.shifted(y, normalizer_fn, normalizer_params, biases_initializer, biases_regularizer)
        return layer.finish(y, activation_fn)


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Any:
    """`unique` only saves lookups, and so is ignored."""
    del unique  # Looking each id up once gives the same rows.
    if not reuse and not (vocab_size and embed_dim):
        raise ValueError(f"Give vocab_size and embed_dim unless reusing; they are {vocab_size} and {embed_dim}")
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
        table = model_variable(
            "embeddings", shape=shape, initializer=initializer, regularizer=regularizer, trainable=trainable
        )
        return tf.nn.embedding_lookup(table, ids)


def legacy_fully_connected(
    x: Any,
    num_output_units: int,
    activation_fn: Any = None,
    weight_init: Any = _XAVIER,
    bias_init: Any = _ZEROS,
    name: str | None = None,
    weight_collections: Any = (GraphKeys.WEIGHTS,),
    bias_collections: Any = (GraphKeys.BIASES,),
    output_collections: Any = (GraphKeys.ACTIVATIONS,),
    trainable: bool = True,
    weight_regularizer: Any = None,
    bias_regularizer: Any = None,
) -> Any:
    """The first form of `fully_connected`: linear by default, with variables named `weights` and `bias`."""

    def variable(label: str, shape: list[int], initializer: Any, regularizer: Any, collections: Any) -> Any:
        keys = list(dict.fromkeys([GraphKeys.GLOBAL_VARIABLES, *(collections or ())]))
        return tf.get_variable(label, shape, x.dtype.base_dtype, initializer, regularizer, trainable, keys)

    with tf.variable_scope(name, "fully_connected", [x]):
        x = tf.convert_to_tensor(x)
        shape = [last_dimension(x.shape, min_rank=2), num_output_units]
        y = tf.tensordot(x, variable("weights", shape, weight_init, weight_regularizer, weight_collections), 1)
        if bias_init is not None:
            y = tf.nn.bias_add(y, variable("bias", shape[1:], bias_init, bias_regularizer, bias_collections))
        y = y if activation_fn is None else activation_fn(y)
        tf.add_to_collections([GraphKeys.ACTIVATIONS, *(output_collections or ())], y)
        return y


def legacy_relu(x: Any, num_output_units: int, **kwargs: Any) -> Any:
    """`legacy_fully_connected`, followed by a ReLU."""
    return legacy_fully_connected(x, num_output_units, **{"activation_fn": tf.nn.relu, **kwargs})
