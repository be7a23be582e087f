"""A recursive filter along the depth of a [batch, depth, height, width, channels] tensor, and learning its decay."""

import numpy as np
import tensorflow as tf

volume = tf.constant(np.random.RandomState(0).randn(2, 30, 8, 8, 3), tf.float32)


def filtered(decay):
    def step(d, result):
        layer = decay * result[:, d - 1] + (1 - decay) * volume[:, d]
        # Native code turns this concat into a write of one layer.
        return d + 1, tf.concat([result[:, :d], layer[:, None], result[:, d + 1 :]], axis=1)

    return tf.while_loop(lambda d, _: d < tf.shape(volume)[1], step, [1, volume])[1]


decay = tf.Variable(0.2)
loss = tf.reduce_mean(tf.square(filtered(decay) - filtered(0.7)))
train = tf.train.GradientDescentOptimizer(0.2).minimize(loss)

with tf.Session() as session:
    session.run(decay.initializer)
    for _ in range(30):
        session.run(train)
    print(f"learnt decay {session.run(decay):.2f}")
