"""Nested loops whose inner counter picks the layer. The graph has the same size for any number of layers."""

import numpy as np
import tensorflow as tf

import eddyflow

LAYERS = 5
groups = tf.constant(np.random.RandomState(0).randn(3, 8, 4), tf.float32)


def through_layers(k, cost):
    def layer(j, rows):
        return j + 1, rows + tf.layers.dense(rows, 4, tf.tanh, name=f"layer{eddyflow.index(j, LAYERS)}")

    rows = tf.while_loop(lambda j, _: j < LAYERS, layer, [0, groups[k]])[1]
    return k + 1, cost + tf.reduce_mean(tf.square(rows + groups[k]))  # Learns to negate its input.


tf.set_random_seed(0)
cost = tf.while_loop(lambda k, _: k < 3, through_layers, [0, 0.0])[1]
train = tf.train.AdamOptimizer(0.02).minimize(cost)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    costs = [session.run([cost, train])[0] for _ in range(100)]
    print("variables", *(f"{variable.op.name} {variable.shape}" for variable in tf.trainable_variables()))
    print(f"cost {costs[0]:.2f} -> {costs[-1]:.2f}")
