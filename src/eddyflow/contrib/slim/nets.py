"""slim's VGG, AlexNet and ResNets, with the variable names of the published checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Tensor

slim = tf.contrib.slim


class Block(NamedTuple):
    """A stage of a ResNet: `unit_fn` is applied once for each entry of `args`."""

    scope: str
    unit_fn: Callable[..., Tensor]
    args: list[Any]


@contextmanager
def _network(scope: Any, default_name: str, inputs: Any, collected: list[Any], reuse: Any = None) -> Iterator[Any]:
    """Yields the network's name, and a function that gives the outputs of the `collected` layers so far."""
    with tf.variable_scope(scope, default_name, [inputs], reuse=reuse) as entered:
        collection = entered.original_name_scope + "_end_points"
        with slim.arg_scope(collected, outputs_collections=collection):
            yield entered.name, partial(slim.utils.convert_collection_to_dict, collection)


def _classifier(
    net: Any,
    name: str,
    end_points: Any,
    first_kernel: int,
    num_classes: int,
    is_training: Any,
    keep_prob: float,
    spatial_squeeze: bool,
    **last_options: Any,
) -> Any:
    for number, kernel in ((6, first_kernel), (7, 1)):
        net = slim.conv2d(net, 4096, kernel, padding="VALID", scope=f"fc{number}")
        net = slim.dropout(net, keep_prob, is_training=is_training, scope=f"dropout{number}")
    net = slim.conv2d(net, num_classes, 1, activation_fn=None, normalizer_fn=None, scope="fc8", **last_options)
    found = end_points()
    if spatial_squeeze:
        net = found[f"{name}/fc8"] = tf.squeeze(net, [1, 2], name="fc8/squeezed")
    return net, found


def _vgg(
    default_name: str,
    depths: tuple[int, ...],
    inputs: TensorInput,
    num_classes: int,
    is_training: TensorInput,
    dropout_keep_prob: float,
    spatial_squeeze: bool,
    scope: Any,
) -> Any:
    with _network(scope, default_name, inputs, [slim.conv2d, slim.max_pool2d]) as (name, end_points):
        net = inputs
        for stage, (depth, width) in enumerate(zip(depths, (64, 128, 256, 512, 512)), 1):
            net = slim.repeat(net, depth, slim.conv2d, width, 3, scope=f"conv{stage}")
            net = slim.max_pool2d(net, 2, scope=f"pool{stage}")
        return _classifier(net, name, end_points, 7, num_classes, is_training, dropout_keep_prob, spatial_squeeze)


def vgg_a(
    inputs: TensorInput,
    num_classes: int = 1000,
    is_training: TensorInput = True,
    dropout_keep_prob: float = 0.5,
    spatial_squeeze: bool = True,
    scope: Any = "vgg_a",
) -> tuple[Tensor, dict[str, Tensor]]:
    """The logits of the VGG network with 11 layers, and a dict of its layers' outputs."""
    return _vgg("vgg_a", (1, 1, 2, 2, 2), inputs, num_classes, is_training, dropout_keep_prob, spatial_squeeze, scope)


def vgg_16(
    inputs: TensorInput,
    num_classes: int = 1000,
    is_training: TensorInput = True,
    dropout_keep_prob: float = 0.5,
    spatial_squeeze: bool = True,
    scope: Any = "vgg_16",
) -> tuple[Tensor, dict[str, Tensor]]:
    """The logits of the VGG network with 16 layers, and a dict of its layers' outputs."""
    return _vgg("vgg_16", (2, 2, 3, 3, 3), inputs, num_classes, is_training, dropout_keep_prob, spatial_squeeze, scope)


def vgg_19(
    inputs: TensorInput,
    num_classes: int = 1000,
    is_training: TensorInput = True,
    dropout_keep_prob: float = 0.5,
    spatial_squeeze: bool = True,
    scope: Any = "vgg_19",
) -> tuple[Tensor, dict[str, Tensor]]:
    """The logits of the VGG network with 19 layers, and a dict of its layers' outputs."""
    return _vgg("vgg_19", (2, 2, 4, 4, 4), inputs, num_classes, is_training, dropout_keep_prob, spatial_squeeze, scope)


for _net in (vgg_a, vgg_16, vgg_19):
    _net.__dict__["default_image_size"] = 224


def vgg_arg_scope(weight_decay: float = 0.0005, biases_initializer: Any = None) -> Any:
    """The `arg_scope` of layer defaults with which VGG is usually trained."""
    with slim.arg_scope(
        [slim.conv2d, slim.fully_connected],
        activation_fn=tf.nn.relu,
        weights_regularizer=slim.l2_regularizer(weight_decay),
        biases_initializer=biases_initializer or tf.zeros_initializer(),
    ):
        with slim.arg_scope([slim.conv2d], padding="SAME") as scope:
            return scope


def alexnet_v2_arg_scope(weight_decay: float = 0.0005) -> Any:
    """The `arg_scope` of layer defaults with which AlexNet is usually trained."""
    with slim.arg_scope(vgg_arg_scope(weight_decay, tf.constant_initializer(0.1))):
        with slim.arg_scope([slim.max_pool2d], padding="VALID") as scope:
            return scope


def alexnet_v2(
    inputs: Any,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: float = 0.5,
    spatial_squeeze: bool = True,
    scope: Any = "alexnet_v2",
) -> Any:
    """The logits of the one-tower AlexNet for images of 224 by 224 pixels, and a dict of its layers' outputs."""
    with _network(scope, "alexnet_v2", inputs, [slim.conv2d, slim.max_pool2d]) as (name, end_points):
        net = slim.max_pool2d(slim.conv2d(inputs, 64, 11, 4, padding="VALID", scope="conv1"), 3, scope="pool1")
        for stage, (width, kernel) in enumerate([(192, 5), (384, 3), (384, 3), (256, 3)], 2):
            net = slim.conv2d(net, width, kernel, scope=f"conv{stage}")
            net = slim.max_pool2d(net, 3, scope=f"pool{stage}") if stage in (2, 5) else net
        with slim.arg_scope(
            [slim.conv2d],
            weights_initializer=tf.truncated_normal_initializer(0.0, 0.005),
            biases_initializer=tf.constant_initializer(0.1),
        ):
            return _classifier(
                net,
                name,
                end_points,
                5,
                num_classes,
                is_training,
                dropout_keep_prob,
                spatial_squeeze,
                biases_initializer=tf.zeros_initializer(),
            )


def subsample(inputs: Any, factor: int, scope: Any = None) -> Any:
    """Every `factor`-th pixel of images in both directions."""
    return inputs if factor == 1 else slim.max_pool2d(inputs, 1, stride=factor, scope=scope)


def conv2d_same(inputs: Any, num_outputs: int, kernel_size: int, stride: int, rate: int = 1, scope: Any = None) -> Any:
    """A strided convolution whose padding does not depend on the input's size."""
    if stride != 1:
        before, odd = divmod((kernel_size - 1) * rate, 2)
        inputs = tf.pad(inputs, [[0, 0], [before, before + odd], [before, before + odd], [0, 0]])
    return slim.conv2d(
        inputs,
        num_outputs,
        kernel_size,
        stride=stride,
        rate=rate,
        padding="SAME" if stride == 1 else "VALID",
        scope=scope,
    )


@slim.add_arg_scope
def stack_blocks_dense(net: Any, blocks: Any, output_stride: Any = None, outputs_collections: Any = None) -> Any:
    """Apply the blocks' units. Once the strides multiply to `output_stride`, dilation takes their place."""
    reached, rate = 1, 1
    for block in blocks:
        with tf.variable_scope(block.scope, "block", [net]) as entered:
            for number, unit in enumerate(block.args, 1):
                stride, dilates = unit.get("stride", 1), reached == output_stride
                changes = {"stride": 1, "rate": rate} if dilates else {"rate": 1}
                with tf.variable_scope(f"unit_{number}", values=[net]):
                    net = block.unit_fn(net, **{**unit, **changes})
                reached, rate = (reached, rate * stride) if dilates else (reached * stride, rate)
            net = slim.utils.collect_named_outputs(outputs_collections, entered.name, net)
    if output_stride not in (None, reached):
        raise ValueError(f"These blocks cannot give an output stride of {output_stride}")
    return net


def resnet_arg_scope(
    weight_decay: float = 0.0001,
    batch_norm_decay: float = 0.997,
    batch_norm_epsilon: float = 1e-5,
    batch_norm_scale: bool = True,
) -> Any:
    """The `arg_scope` of layer defaults with which ResNet is usually trained."""
    normalizer = dict(
        decay=batch_norm_decay,
        epsilon=batch_norm_epsilon,
        scale=batch_norm_scale,
        updates_collections=tf.GraphKeys.UPDATE_OPS,
    )
    with (
        slim.arg_scope(
            [slim.conv2d],
            weights_regularizer=slim.l2_regularizer(weight_decay),
            activation_fn=tf.nn.relu,
            weights_initializer=slim.variance_scaling_initializer(),
            normalizer_fn=slim.batch_norm,
            normalizer_params=normalizer,
        ),
        slim.arg_scope([slim.batch_norm], **normalizer),
    ):
        with slim.arg_scope([slim.max_pool2d], padding="SAME") as scope:
            return scope


def _resnets(version: int) -> SimpleNamespace:
    """Version 1 normalises and activates after each convolution, and version 2 before."""
    family = f"resnet_v{version}"
    unfinished = {"activation_fn": None} if version == 1 else {"activation_fn": None, "normalizer_fn": None}

    def bottleneck(
        inputs: Any,
        depth: int,
        depth_bottleneck: int,
        stride: int,
        rate: int = 1,
        outputs_collections: Any = None,
        scope: Any = None,
    ) -> Any:
        with tf.variable_scope(scope, f"bottleneck_v{version}", [inputs]) as entered:
            ready = inputs if version == 1 else slim.batch_norm(inputs, activation_fn=tf.nn.relu, scope="preact")
            if depth == slim.utils.last_dimension(inputs.shape, 4):
                shortcut = subsample(inputs, stride, "shortcut")
            else:
                shortcut = slim.conv2d(ready, depth, 1, stride=stride, scope="shortcut", **unfinished)
            net = slim.conv2d(ready, depth_bottleneck, 1, stride=1, scope="conv1")
            net = conv2d_same(net, depth_bottleneck, 3, stride, rate, "conv2")
            net = shortcut + slim.conv2d(net, depth, 1, stride=1, scope="conv3", **unfinished)
            return slim.utils.collect_named_outputs(
                outputs_collections, entered.name, tf.nn.relu(net) if version == 1 else net
            )

    unit = slim.add_arg_scope(bottleneck)

    def block(scope: str, base_depth: int, num_units: int, stride: int) -> Block:
        return Block(
            scope,
            unit,
            [
                dict(depth=4 * base_depth, depth_bottleneck=base_depth, stride=each)
                for each in [1] * (num_units - 1) + [stride]
            ],
        )

    def resnet(
        inputs: Any,
        blocks: Any,
        num_classes: int | None = None,
        is_training: Any = True,
        global_pool: bool = True,
        output_stride: int | None = None,
        include_root_block: bool = True,
        reuse: Any = None,
        scope: Any = None,
    ) -> Any:
        with (
            _network(scope, family, inputs, [slim.conv2d, unit, stack_blocks_dense], reuse) as (_, end_points),
            slim.arg_scope([slim.batch_norm], is_training=is_training),
        ):
            net = inputs
            if include_root_block:
                with slim.arg_scope([slim.conv2d], **({} if version == 1 else unfinished)):
                    net = slim.max_pool2d(conv2d_same(net, 64, 7, 2, scope="conv1"), 3, stride=2, scope="pool1")
            net = stack_blocks_dense(net, blocks, output_stride and output_stride / (4 if include_root_block else 1))
            if version == 2:
                net = slim.batch_norm(net, activation_fn=tf.nn.relu, scope="postnorm")
            if global_pool:
                net = tf.reduce_mean(net, [1, 2], keepdims=True, name="pool5")
            if num_classes is None:
                return net, end_points()
            net = slim.conv2d(net, num_classes, 1, activation_fn=None, normalizer_fn=None, scope="logits")
            return net, {**end_points(), "predictions": slim.softmax(net, scope="predictions")}

    def sized(layers: int, units: tuple[int, ...]) -> Callable[..., Any]:
        def network(
            inputs: Any,
            num_classes: int | None = None,
            is_training: Any = True,
            global_pool: bool = True,
            output_stride: int | None = None,
            reuse: Any = None,
            scope: Any = f"{family}_{layers}",
        ) -> Any:
            blocks = [block(f"block{i + 1}", 64 << i, count, 2 if i < 3 else 1) for i, count in enumerate(units)]
            return resnet(inputs, blocks, num_classes, is_training, global_pool, output_stride, True, reuse, scope)

        return network

    resnet.__dict__["default_image_size"] = 224
    sizes = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3), 200: (3, 24, 36, 3)}
    return SimpleNamespace(
        bottleneck=unit,
        resnet_arg_scope=resnet_arg_scope,
        **{family: resnet, f"{family}_block": block},
        **{f"{family}_{layers}": sized(layers, units) for layers, units in sizes.items()},
    )


resnet_v1, resnet_v2 = _resnets(1), _resnets(2)
