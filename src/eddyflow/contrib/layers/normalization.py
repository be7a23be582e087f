"""Batch, layer, instance and group normalisation."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.internal.framework import smart_cond, smart_constant_value
from eddyflow.api.training.averages import assign_moving_average
from eddyflow.contrib.arg_scope import add_arg_scope
from eddyflow.contrib.layers.utils import Layer, channel_axis, channel_dimension
from eddyflow.contrib.variables import add_model_variable
from eddyflow.graph import GraphKeys, shapes


def _parameter(
    layer: Layer, name: str, shape: Any, initializers: Any = None, regularizers: Any = None, dtype: Any = None
) -> Any:
    default = tf.ones_initializer() if name in ("gamma", "moving_variance") else tf.zeros_initializer()
    is_statistic = name.startswith("moving")
    with tf.variable_scope(tf.get_variable_scope(), auxiliary_name_scope=False) as scope:
        if is_statistic:
            scope.set_partitioner(None)  # A moving average is assigned as a whole.
        return layer.variable(
            name,
            shape,
            (initializers or {}).get(name, default),
            (regularizers or {}).get(name),
            trainable=not is_statistic,
            dtype=dtype,
        )


def _offset_and_scale(layer: Layer, center: bool, scale: bool, *options: Any) -> list[Any]:
    return [
        _parameter(layer, name, *options) if wanted else None for name, wanted in (("beta", center), ("gamma", scale))
    ]


def _along(values: list[Any], axis: int, rank: int) -> list[Any]:
    """Vectors, reshaped to broadcast along `axis`."""
    shape = [-1] + [1] * (rank - 1 - axis % rank)
    return [value if value is None or len(shape) == 1 else tf.reshape(value, shape) for value in values]


def _fused(x: Any, beta: Any, gamma: Any, moving: list[Any], epsilon: float, data_format: str, is_training: Any) -> Any:
    """The output, mean and variance. The variance is the unbiased one."""
    beta = tf.zeros(moving[0].shape, moving[0].dtype.base_dtype) if beta is None else beta
    gamma = tf.ones(moving[0].shape, moving[0].dtype.base_dtype) if gamma is None else gamma
    flat = x.shape.ndims == 2
    images = tf.reshape(x, [-1, 1, 1, x.shape.dimension(1).value]) if flat else x
    options: dict[str, Any] = dict(epsilon=epsilon, data_format="NHWC" if flat else data_format)
    y, mean, variance = smart_cond(
        is_training,
        lambda: tf.nn.fused_batch_norm(images, gamma, beta, **options),
        lambda: tf.nn.fused_batch_norm(images, gamma, beta, moving[0], moving[1], is_training=False, **options),
    )
    return tf.reshape(y, tf.shape(x)) if flat else y, mean, variance


def _plain(
    x: Any,
    beta: Any,
    gamma: Any,
    moving: list[Any],
    epsilon: float,
    data_format: str,
    is_training: Any,
    batch_weights: Any,
) -> Any:
    axis, rank = channel_axis(data_format), x.shape.ndims
    others = [each for each in range(rank) if each != axis % rank]

    def of_batch() -> Any:
        if batch_weights is None:
            return list(tf.nn.moments(x, others))
        return list(tf.nn.weighted_moments(x, others, *_along([batch_weights], 0, rank)))

    mean, variance = smart_cond(is_training, of_batch, lambda: list(map(tf.identity, moving)))
    center, spread, offset, scale = _along([mean, variance, beta, gamma], axis, rank)
    return tf.nn.batch_normalization(x, center, spread, offset, scale, epsilon), mean, variance


def _with_updates(
    y: Any, moving: list[Any], batch: list[Any], decay: Any, zero_debias: bool, is_training: Any, collections: Any
) -> Any:
    """Put the moving averages' updates in `collections`, or if that is None make `y` wait for them."""
    if smart_constant_value(is_training) not in (None, True):
        return y
    updates = smart_cond(
        is_training,
        lambda: [
            assign_moving_average(moving[0], batch[0], decay, zero_debias),
            assign_moving_average(moving[1], batch[1], decay, False),
        ],
        lambda: moving,
    )
    if collections is None:
        with tf.control_dependencies(updates):
            return tf.identity(y)
    for update in updates:
        tf.add_to_collections(collections, update)
    return y


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> Any:
    """Normalize each channel by the batch's moments while training, and otherwise by their moving averages."""
    with tf.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse) as entered:
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        x = layer.inputs
        shape = [channel_dimension(x.shape, data_format)]
        is_ordinary = (
            updates_collections == GraphKeys.UPDATE_OPS and batch_weights is None and not zero_debias_moving_mean
        )
        if renorm or adjustment is not None:
            if not is_ordinary:
                raise ValueError(
                    "renorm and adjustment cannot be combined with batch_weights, updates_collections "
                    "or zero_debias_moving_mean"
                )
            options = {f"{name}_initializer": value for name, value in (param_initializers or {}).items()}
            options.update({f"{name}_regularizer": value for name, value in (param_regularizers or {}).items()})
            core = tf.layers.BatchNormalization(
                channel_axis(data_format),
                decay,
                epsilon,
                center,
                scale,
                renorm=renorm,
                trainable=trainable,
                renorm_clipping=renorm_clipping,
                renorm_momentum=renorm_decay,
                adjustment=adjustment,
                name=entered.name,
                _scope=entered,
                _reuse=reuse,
                **options,
            )
            y = core(x, training=is_training)
            for each in core.variables:
                add_model_variable(each)
            return layer.finish(y, activation_fn)

        is_fused = fused is not False and batch_weights is None and x.shape.ndims in (2, 4)
        wanted = {"beta": center, "gamma": scale, "moving_mean": True, "moving_variance": True}
        if is_ordinary and not (is_fused and x.shape.ndims == 2):
            wanted = {"gamma": scale, **wanted}  # The order in which TensorFlow makes them.
        dtype = tf.float32 if is_fused and x.dtype.base_dtype == tf.float16 else None
        made = {
            name: _parameter(layer, name, shape, param_initializers, param_regularizers, dtype)
            for name in wanted
            if wanted[name]
        }
        moving = [made["moving_mean"], made["moving_variance"]]
        arguments = x, made.get("beta"), made.get("gamma"), moving, epsilon, data_format, is_training
        y, *batch = _fused(*arguments) if is_fused else _plain(*arguments, batch_weights)
        variables = tf.get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
        count = len(variables)
        y = _with_updates(y, moving, batch, decay, zero_debias_moving_mean, is_training, updates_collections)
        for accumulator in variables[count:]:  # Those of the debiased mean.
            add_model_variable(accumulator)
        y.set_shape(x.shape)
        return layer.finish(y, activation_fn)


def _normalized(x: Any, axes: list[int], beta: Any, gamma: Any, epsilon: float, name: str | None = None) -> Any:
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, axes, keep_dims=True), beta, gamma, epsilon, name)


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:
    """Normalize each example over its axes from `begin_norm_axis` on, with a learned offset and scale."""
    with tf.variable_scope(scope, "LayerNorm", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        x = layer.inputs
        rank, shape = x.shape.ndims, x.shape[begin_params_axis:]
        if not shape.is_fully_defined() or max(begin_norm_axis, begin_params_axis) >= rank:
            raise ValueError(
                f"begin_norm_axis and begin_params_axis must be axes of the input, with the sizes from "
                f"begin_params_axis on known, but its shape is {x.shape}"
            )
        beta, gamma = _offset_and_scale(layer, center, scale, shape)
        epsilon = 1e-3 if x.dtype.base_dtype == tf.float16 else 1e-12
        return layer.finish(_normalized(x, list(range(rank))[begin_norm_axis:], beta, gamma, epsilon), activation_fn)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    """Normalize each channel of each example over its spatial axes, with a learned offset and scale."""
    with tf.variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        x, axis = layer.inputs, channel_axis(data_format)
        parameters = _offset_and_scale(
            layer, center, scale, [channel_dimension(x.shape, data_format)], param_initializers
        )
        beta, gamma = _along(parameters, axis, x.shape.ndims)
        spatial = [each for each in range(1, x.shape.ndims) if each != axis % x.shape.ndims]
        return layer.finish(_normalized(x, spatial, beta, gamma, epsilon, "instancenorm"), activation_fn)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Any = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Any:
    """Normalize each example over groups of channels, with a learned offset and scale."""
    del mean_close_to_zero  # It picks a quicker formula for the same moments.
    with tf.variable_scope(scope, "GroupNorm", [inputs], reuse=reuse):
        layer = Layer(inputs, variables_collections, outputs_collections, trainable)
        x = layer.inputs
        rank = len(x.shape)
        axis, *reduced = (shapes.checked_axis(each, rank) for each in (channels_axis, *reduction_axes))
        channels = x.shape.dimension(axis).value
        if channels is None or channels % groups or axis in reduced:
            raise ValueError(
                f"channels_axis must not be a reduction axis, and its size must be a known multiple of "
                f"{groups} groups, but the input's shape is {x.shape}"
            )
        beta, gamma = _along(_offset_and_scale(layer, center, scale, [channels], param_initializers), axis, rank)
        sizes = tf.unstack(tf.shape(x))
        grouped = tf.reshape(x, [*sizes[:axis], groups, channels // groups, *sizes[axis + 1 :]])
        y = _normalized(grouped, [axis + 1, *(each + (each > axis) for each in reduced)], None, None, epsilon)
        y = tf.reshape(y, tf.shape(x))
        y = y if gamma is None else y * gamma
        return layer.finish(y if beta is None else y + beta, activation_fn)


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Any:
    """`inputs` divided by their L2 norm along `dim`."""
    with tf.variable_scope(scope, "UnitNorm", [inputs]):
        if not 0 <= dim < len(inputs.shape):
            raise ValueError(f"dim must be an axis of the input, counted from the front, not {dim}")
        return inputs / tf.sqrt(epsilon + tf.reduce_sum(tf.square(inputs), dim, keepdims=True))


def poincare_normalize(x: Any, axis: Any = 1, epsilon: float = 1e-5, name: str | None = None) -> Any:
    """Vectors along `axis`, shrunk where needed to a norm of at most `1 - epsilon` (Nickel and Kiela, 2017)."""
    with tf.name_scope(name, "poincare_normalize", [x]) as scope:
        x = tf.convert_to_tensor(x, name="x")
        inverse_norm = tf.rsqrt(tf.reduce_sum(tf.square(x), axis, keepdims=True))
        return tf.multiply(x, tf.minimum((1 - epsilon) * inverse_norm, 1), name=scope)
