"""slim's published networks: the variables that their checkpoints hold, their end points, and a small ResNet's output."""
import zlib

import numpy as np
import tensorflow as tf
from record import emit
from tensorflow.contrib.slim.nets import alexnet, resnet_v1, resnet_v2, vgg

slim = tf.contrib.slim


def summary(named):
    return [len(named), zlib.crc32(repr([(name, tensor.shape.as_list()) for name, tensor in named]).encode())]


for name, network, scope in [("vgg", vgg.vgg_16, vgg.vgg_arg_scope), ("alexnet", alexnet.alexnet_v2, alexnet.alexnet_v2_arg_scope),
                             ("v1", resnet_v1.resnet_v1_50, resnet_v1.resnet_arg_scope),
                             ("v2", resnet_v2.resnet_v2_50, resnet_v2.resnet_arg_scope)]:
    with tf.Graph().as_default(), slim.arg_scope(scope()):
        _, ends = network(tf.placeholder(tf.float32, [1, 224, 224, 3]), 10, is_training=False)
        emit(name, [summary([(v.op.name, v) for v in tf.global_variables()]), summary(list(ends.items()))])

rng = np.random.RandomState(0)
images = tf.constant(rng.randn(2, 17, 17, 1), tf.float32)
with slim.arg_scope(resnet_v1.resnet_arg_scope()):
    outputs = [resnet_v1.resnet_v1(images, [resnet_v1.resnet_v1_block(b, 1, 2, 2) for b in "ab"], 3, output_stride=4)[0],
               resnet_v2.resnet_v2(images, [resnet_v2.resnet_v2_block(b, 2, 2, 2) for b in "ab"], 3)[0]]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run([v.assign(rng.randn(*v.shape.as_list())) for v in tf.trainable_variables()])
    emit("outputs", sess.run(outputs), tol=1e-3)
